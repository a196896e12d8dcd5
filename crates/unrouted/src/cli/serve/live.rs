//! Starts a watcher for each broker that the console shows.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use unrouted_broker::Broker;
use unrouted_broker::gate::Gate;
use unrouted_broker::history::History;
use unrouted_core::{Ignores, Name};

use crate::checking::{Criteria, CriteriaOptions};
use crate::console::connection::{ConnectionSetup, ConsoleSource, EarlierLosses, LiveBroker};
use crate::console::state::Connections;
use crate::error_text::describe;
use crate::source::{AuthorOptions, NamedSource, Source};
use crate::watch::{WatchHandle, WatchOptions, Watcher};
use crate::{clock, fleet, render};

/// How long one of several brokers may take to say who it is. Its name in the config file says the
/// most, and every write asks again.
const TIME_TO_IDENTIFY: Duration = Duration::from_secs(3);
const PAUSE_AFTER_FAILED_COUNT: Duration = Duration::from_secs(60);

pub(super) async fn watch_one(
    source: &Source,
    criteria: Criteria,
    options: &WatchOptions,
) -> Result<ConnectionSetup> {
    let mut gate = open_gate(source)?;
    gate.identify_broker().await;
    start_watcher(source, gate, criteria, options)
}

/// A connection that cannot be set up keeps no other from being shown.
pub(super) async fn watch_all(
    sources: Vec<NamedSource>,
    criteria: &CriteriaOptions,
    options: &WatchOptions,
) -> Result<Connections> {
    let mut identifying = JoinSet::new();
    for NamedSource { name, source } in sources {
        identifying.spawn(async move {
            let opened = async {
                let source = source?;
                let mut gate = open_gate(&source)?;
                let _ = timeout(TIME_TO_IDENTIFY, gate.identify_broker()).await;
                Ok((source, gate))
            };
            (name, opened.await)
        });
    }
    let mut opened: Vec<(String, Result<(Source, Gate)>)> = identifying.join_all().await;
    opened.sort_by(|left, right| left.0.cmp(&right.0));

    let mut connections = Connections::default();
    for (name, opened) in opened {
        let started = opened.and_then(|(source, gate)| {
            start_watcher(&source, gate, criteria.resolve(&source)?, options)
        });
        match started.with_context(|| format!("connection {name:?}")) {
            Ok(setup) => connections.served.push(setup),
            Err(error) => {
                render::remark("not watched", describe(&error));
                connections.unserved.push(name);
            }
        }
    }
    ensure!(
        !connections.served.is_empty(),
        "no connection could be set up. Correct the errors above"
    );
    Ok(connections)
}

fn open_gate(source: &Source) -> Result<Gate> {
    ensure!(
        source.broker("the console")?.api.is_some(),
        "the console needs the management API to check the accounts that people sign in with. {}",
        match source.label() {
            Some(_) => "Add `api` to the connection",
            None => "Add --api",
        }
    );
    source.gate(AuthorOptions::default())
}

fn start_watcher(
    source: &Source,
    gate: Gate,
    criteria: Criteria,
    options: &WatchOptions,
) -> Result<ConnectionSetup> {
    let live = LiveBroker {
        broker: source.broker("the console")?.clone(),
        gate,
        history: options.history.path(source)?,
        only_vhost: source.vhost.clone(),
        earlier_losses: Arc::default(),
    };
    let ignores = Ignores::new(&criteria.ignore);
    // `None` if `unrouted watch` already writes this history. The pages then show what that records.
    let history_writer = History::open_to_write(&live.history)?;
    let writes_history = history_writer.is_some();
    let (mut watcher, handle) =
        Watcher::new(options.settings(source, criteria, history_writer)?)?;
    if writes_history {
        watcher.listen_through(Ok(live.gate.clone()));
    }
    let counting = count_earlier_losses(
        live.broker.clone(),
        live.only_vhost.clone(),
        handle.clone(),
        Arc::clone(&live.earlier_losses),
    );
    // Each has its own thread, so that decoding a large broker delays no page and no poll.
    fleet::spawn(async move || counting.await)?;
    // The console announces no events, and never asks the watcher to stop.
    fleet::spawn(async move || watcher.run(|_| {}, std::future::pending()).await)?;
    Ok(ConnectionSetup {
        id: source.label().map(String::from),
        source: ConsoleSource::Live(Box::new(live)),
        watcher: handle,
        ignores,
    })
}

/// A watcher counts only from its start. This asks once what the broker's counters hold from
/// before.
async fn count_earlier_losses(
    broker: Broker,
    vhost: Option<Name>,
    mut watcher: WatchHandle,
    result: Arc<OnceLock<EarlierLosses>>,
) {
    while watcher
        .status
        .wait_for(|it| it.current().is_ok())
        .await
        .is_ok()
    {
        match broker.losses(vhost.as_ref(), &|_| {}).await {
            Ok(losses) => {
                let time = clock::now();
                result.get_or_init(|| EarlierLosses { time, losses });
                return;
            }
            Err(error) => tracing::warn!(%error, "cannot count the earlier losses"),
        }
        sleep(PAUSE_AFTER_FAILED_COUNT).await;
    }
}
