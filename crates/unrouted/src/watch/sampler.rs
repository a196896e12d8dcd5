//! Names the keys that are dropped, and explains each.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use unrouted_broker::gate::{Bounds, Sampled, Stray};
use unrouted_core::explain::{Explainer, Hint, Question};
use unrouted_core::phrase::count;
use unrouted_core::{Message, Name, Outcome, Snapshot};

use super::{Event, Handle};
use crate::exit;
use crate::source::{AuthorOptions, Source};

pub(crate) const MOST_MESSAGES: u64 = 10_000;
/// Tracing copies every message, so a broker that keeps losing some is left in peace for this long.
const REST: Duration = Duration::from_secs(600);

#[derive(Serialize)]
pub(crate) struct Explained<'e> {
    #[serde(flatten)]
    pub(crate) stray: &'e Stray,
    pub(crate) hints: Vec<Hint>,
}

impl Explained<'_> {
    pub(crate) fn headline(&self) -> String {
        let Stray {
            exchange,
            routing_key,
            user,
            connection,
            messages,
            ..
        } = self.stray;
        format!(
            "{} with key {routing_key} to exchange {exchange} reached no queue, from user {user} on {connection}",
            count(*messages as usize, "message")
        )
    }
}

pub(crate) fn explain<'e>(
    sampled: &'e Sampled,
    snapshot: &Snapshot,
    vhost: &Name,
) -> Vec<Explained<'e>> {
    let explainer = Explainer::new(snapshot);
    let explained = |stray: &'e Stray| {
        let message = Message {
            exchange: &stray.exchange,
            routing_key: &stray.routing_key,
            headers: &stray.headers,
        };
        let mut explanation = explainer.explain(&Question {
            vhost,
            message,
            intended: None,
        });
        if explanation.outcome == Outcome::Routed && explanation.hints.is_empty() {
            let doubt = "By the declared bindings it is routed. One may be dead, which `check` with node access or `probe` shows.";
            explanation
                .hints
                .push(Hint::plain("declared-but-dropped", doubt.into()));
        }
        Explained {
            stray,
            hints: explanation.hints,
        }
    };
    sampled.strays.iter().map(explained).collect()
}

/// Samples whenever drops are seen. It ends at an interruption, once tracing is as it was.
pub(crate) async fn keep_sampling(
    mut handle: Handle,
    source: &Source,
    author: AuthorOptions,
    duration: Duration,
    announce: impl Fn(&Event),
) -> Result<()> {
    if let Err(error) = source.gate(author.clone())?.restore_tracing(None).await {
        announce(&Event::new(
            "note",
            format!("the tracing of earlier samples was not put back: {error}"),
        ));
    }
    let mut interruption = std::pin::pin!(exit::interruption());
    loop {
        let is_losing = |status: &super::Status| {
            status.examined.is_some()
                && status.chart.back().is_some_and(|point| point.cluster > 0.0)
        };
        let status = tokio::select! {
            status = handle.status.wait_for(is_losing) => status?.clone(),
            () = &mut interruption => return Ok(()),
        };
        let Some(examined) = &status.examined else {
            continue;
        };
        let mut losing = BTreeMap::<&Name, BTreeSet<&Name>>::new();
        for ((vhost, exchange), _) in status
            .rates
            .flows
            .iter()
            .filter(|(_, flow)| flow.drops.total() > 0)
        {
            losing.entry(vhost).or_default().insert(exchange);
        }
        let anywhere = source.chosen_vhost(&examined.snapshot);
        if losing.is_empty() {
            losing.insert(&anywhere, BTreeSet::new());
        }
        for (vhost, exchanges) in losing {
            let mut is_interrupted = false;
            let stop = async {
                interruption.as_mut().await;
                is_interrupted = true;
            };
            let bounds = Bounds {
                duration,
                messages: MOST_MESSAGES,
            };
            match source
                .gate(author.clone())?
                .sample(vhost, &Vec::from_iter(exchanges), bounds, stop)
                .await
            {
                Ok(sampled) => explain(&sampled, &examined.snapshot, vhost)
                    .iter()
                    .for_each(|own| {
                        announce(
                            &Event::new("dropped-key", own.headline())
                                .with(json!(own))
                                .with(json!({"vhost": vhost, "node": sampled.node})),
                        );
                    }),
                Err(error) => announce(&Event::new(
                    "note",
                    format!("no sample of vhost {vhost}: {error}"),
                )),
            }
            if is_interrupted {
                return Ok(());
            }
        }
        tokio::select! {
            () = tokio::time::sleep(REST) => {}
            () = &mut interruption => return Ok(()),
        }
    }
}
