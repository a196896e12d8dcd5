//! Samples the broker's firehose when messages are lost, and explains each dropped key.
//!
//! The *firehose* is a copy of every published message, which the broker makes while tracing is on.
//! A *sample* listens to it for a short time. A *stray* is a group of sampled messages that reached
//! no queue, and that share an exchange, a key and a user.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use tracing::{info, warn};
use unrouted_broker::gate::{Bounds, GateError, Sampled, Stray};
use unrouted_core::explain::{Explainer, Hint, HintCause, Question};
use unrouted_core::phrase::count;
use unrouted_core::{Message, Name, Outcome, Snapshot};

use super::events::{Event, EventKind};
use super::status::{WatchHandle, WatchStatus};
use crate::source::{AuthorOptions, Source};
use crate::unrouted_message::hints_for_unrouted;
use crate::{clock, error_advice};

/// A sample ends when it has seen this many messages.
pub(crate) const MAX_MESSAGES: u64 = 10_000;
const MAX_CAUGHT_KEYS: usize = 200;
/// The pause between samples. Tracing copies every message, which is expensive for the broker.
const PAUSE: Duration = Duration::from_secs(600);

/// A key that a sample saw match no binding, with the reasons that `explain` gives.
#[derive(Serialize)]
pub(crate) struct DroppedKey<'s> {
    #[serde(flatten)]
    pub(crate) stray: &'s Stray,
    pub(crate) hints: Vec<Hint>,
}

impl DroppedKey<'_> {
    pub(crate) fn headline(&self) -> String {
        self.describe("reached no queue")
    }

    pub(crate) fn describe(&self, what_happened: &str) -> String {
        let stray = self.stray;
        format!(
            "{} with key {} to exchange {} {what_happened}. The sender is user {} on connection {}",
            count(stray.messages as usize, "message"),
            stray.routing_key,
            stray.exchange,
            stray.user,
            stray.connection
        )
    }
}

/// Explains each key that a sample of `vhost` saw dropped.
pub(crate) fn explain<'s>(
    sampled: &'s Sampled,
    snapshot: &Snapshot,
    vhost: &Name,
) -> Vec<DroppedKey<'s>> {
    let explainer = Explainer::new(snapshot);
    let mut keys = Vec::new();
    for stray in &sampled.strays {
        let explanation = explainer.explain(&question_about(stray, vhost));
        let should_have_routed = explanation.outcome == Outcome::Routed;
        let mut hints = hints_for_unrouted(&explanation);
        if should_have_routed && hints.is_empty() {
            let message = "The declared bindings route this key to a queue, so one of them may \
                be dead. Run `unrouted check` with --dist or --ctl, or `unrouted probe`.";
            hints.push(Hint::of(HintCause::DeclaredButDropped, message.into()));
        }
        keys.push(DroppedKey { stray, hints });
    }
    keys
}

/// Explains the largest groups of sampled messages that only an alternate exchange has caught.
pub(crate) fn explain_caught<'s>(
    sampled: &'s Sampled,
    snapshot: &Snapshot,
    vhost: &Name,
) -> Vec<DroppedKey<'s>> {
    let explainer = Explainer::new(snapshot);
    let mut keys = Vec::new();
    for stray in &sampled.routed {
        let question = question_about(stray, vhost);
        if keys.len() < MAX_CAUGHT_KEYS && explainer.is_caught_by_alternate(&question) {
            let mut hints = explainer.explain(&question).hints;
            // An alarm blocks publishers. It does not explain why a key matched no binding.
            hints.retain(|hint| !hint.is(HintCause::ResourceAlarm));
            keys.push(DroppedKey { stray, hints });
        }
    }
    keys
}

fn question_about<'q>(stray: &'q Stray, vhost: &'q Name) -> Question<'q> {
    Question {
        vhost,
        message: Message {
            exchange: &stray.exchange,
            routing_key: &stray.routing_key,
            headers: &stray.headers,
        },
        intended: None,
    }
}

/// First restores the tracing that an earlier sample may have left on. Then, whenever the watcher
/// sees drops, it samples each vhost that has them, announces the dropped keys, and waits for
/// [`PAUSE`].
///
/// It returns when `stop` is ready, after it has switched tracing back as it was.
pub(crate) async fn keep_sampling(
    mut handle: WatchHandle,
    source: &Source,
    author: AuthorOptions,
    duration: Duration,
    announce: impl Fn(&Event),
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let report_failure = |message: String| {
        warn!("{message}");
        announce(&Event::new(clock::now(), EventKind::Note, message));
    };
    if let Err(error) = source.gate(author.clone())?.restore_tracing(None).await {
        report_failure(format!(
            "tracing may still be on from an earlier sample, and could not be restored: {error}. \
             To try again, run `unrouted probe --restore` with the same broker and journal"
        ));
    }
    let mut interruption = std::pin::pin!(stop);
    loop {
        let status = tokio::select! {
            status = handle.status.wait_for(is_losing_messages) => status?.clone(),
            () = &mut interruption => return Ok(()),
        };
        // `is_losing_messages` has made sure that there is a check.
        let Some(checked) = &status.checked else {
            continue;
        };
        let default_vhost = source.chosen_vhost(&checked.snapshot);
        for (vhost, exchanges) in exchanges_to_sample(&status, &default_vhost) {
            // An interruption only ends the sample early. We return after the sample, so that it
            // can switch tracing back first.
            let mut is_interrupted = false;
            let stop = async {
                interruption.as_mut().await;
                is_interrupted = true;
            };
            let bounds = Bounds {
                duration,
                messages: MAX_MESSAGES,
            };
            info!(%vhost, "sampling, because messages are being lost");
            let mut gate = source.gate(author.clone())?;
            match gate.sample(vhost, &exchanges, bounds, stop).await {
                Ok(sampled) => {
                    for key in explain(&sampled, &checked.snapshot, vhost) {
                        announce(&dropped_key_event(&key, vhost, &sampled.node));
                    }
                }
                Err(error) => report_failure(cannot_sample(vhost, &error)),
            }
            if is_interrupted {
                return Ok(());
            }
        }
        tokio::select! {
            () = tokio::time::sleep(PAUSE) => {}
            () = &mut interruption => return Ok(()),
        }
    }
}

fn cannot_sample(vhost: &Name, error: &GateError) -> String {
    // A refusal already holds its advice.
    let advice = match error {
        GateError::Failed(error) => format!("{} ", error_advice::for_error(error)),
        _ => String::new(),
    };
    format!(
        "cannot sample vhost {vhost}: {error}. {advice}If messages are still being lost in ten \
         minutes, the watcher tries again"
    )
}

/// Also requires a finished check, because explaining a key needs its snapshot.
fn is_losing_messages(status: &WatchStatus) -> bool {
    let last_poll = status.chart.back();
    // `cluster` is the rate of unroutable messages in all that is watched.
    status.checked.is_some() && last_poll.is_some_and(|point| point.cluster > 0.0)
}

/// The exchanges that are losing messages, by vhost. If none is known, the result is
/// `default_vhost` with an empty list, which stands for all of its exchanges.
fn exchanges_to_sample<'s>(
    status: &'s WatchStatus,
    default_vhost: &'s Name,
) -> BTreeMap<&'s Name, Vec<&'s Name>> {
    let mut losing = BTreeMap::<_, Vec<_>>::new();
    for ((vhost, exchange), flow) in &status.rates.flows {
        if flow.drops.total() > 0 {
            losing.entry(vhost).or_default().push(exchange);
        }
    }
    if losing.is_empty() {
        losing.insert(default_vhost, Vec::new());
    }
    losing
}

pub(crate) fn dropped_key_event(key: &DroppedKey<'_>, vhost: &Name, node: &Name) -> Event {
    Event::new(clock::now(), EventKind::DroppedKey, key.headline())
        .with_fields(json!(key))
        .with_fields(json!({"vhost": vhost, "node": node}))
}
