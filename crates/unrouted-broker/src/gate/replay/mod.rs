//! Shows where the messages of a queue would go, or moves them there.
//!
//! Even a plan takes every message and gives it back. So it passes the gate too, as a get.

mod ending;
mod intake;
mod own_exchanges;
mod report;
mod room;
mod run;
mod sending;

use std::collections::VecDeque;
use std::num::{NonZeroU32, NonZeroU64};

use serde_json::json;
use unrouted_core::phrase::count;
use unrouted_core::plan::replay::{ExactMessage, Replay, ReplayRequest, Unreplayable};
use unrouted_core::{Name, Snapshot};
use unrouted_publisher::Error as WireError;

use super::outlet::Outlet;
use super::refusal::{RefusalKind, WriteRefusal};
use super::renewing::cannot_renew;
use super::{Gate, GateError, Intent, new_run_id};
use crate::error::{Error, ErrorKind};
use crate::journal::Selection;
use crate::journal::action::Action;
use crate::journal::outcome::WriteOutcome;
use crate::progress::Observer;
use intake::Intake;
use own_exchanges::OwnExchanges;
pub use report::Replayed;
use run::ReplayRun;
use sending::Sending;

/// With a rate, no more messages are taken at once than are sent in so many seconds.
const SECONDS_TAKEN_AHEAD: u32 = 5;

#[derive(Clone, Debug)]
pub struct ReplayOptions {
    pub request: ReplayRequest,
    /// False for a plan.
    pub apply: bool,
    /// Ends after so many messages that can be moved.
    pub count: Option<u64>,
    /// Messages in a second.
    pub rate: Option<NonZeroU32>,
    /// The most messages that a crash can duplicate.
    pub window: u16,
}

impl ReplayOptions {
    pub const DEFAULT_WINDOW: u16 = 256;
    pub const DEFAULT_MAX_REPLAYS: NonZeroU64 = NonZeroU64::new(3).unwrap();
}

/// Is given a copy of each selected message, addressed to where it belongs.
pub type SaveMessage<'s> = &'s mut (dyn FnMut(&ExactMessage) -> std::io::Result<()> + Send);

impl Gate {
    /// If `stop` becomes ready, the copies in flight still get their answers.
    #[doc(hidden)]
    pub async fn replay(
        &mut self,
        vhost: &Name,
        options: &ReplayOptions,
        save: Option<SaveMessage<'_>>,
        stop: impl Future<Output = ()>,
        observer: Observer<'_>,
    ) -> Result<Replayed, GateError> {
        let result = self.try_replay(vhost, options, save, stop, observer).await;
        self.record_early_failure(result)
    }

    async fn try_replay(
        &mut self,
        vhost: &Name,
        options: &ReplayOptions,
        save: Option<SaveMessage<'_>>,
        stop: impl Future<Output = ()>,
        observer: Observer<'_>,
    ) -> Result<Replayed, GateError> {
        let queue = &options.request.source;
        let intent = intent_of(vhost, options);
        let amqp = self.admit_over_amqp(&intent).await?;
        let snapshot = self.read_vhost(vhost, observer).await?;
        // A freeze that comes meanwhile may name this broker by another address.
        self.identity.resolve_hosts().await;
        self.admit_after_read(&intent, &snapshot).await?;
        let now = crate::clock::now_ms().unsigned_abs() / 1000;
        let plan = Replay::new(&snapshot, vhost, &options.request, amqp.user(), now)
            .map_err(cannot_replay)?;
        let delivery_limit = plan.source.delivery_limit();
        let is_quorum = plan.source.is_quorum();
        let may_publish = options.apply || delivery_limit.is_some();
        if may_publish {
            self.require_no_alarm(&intent, &snapshot)?;
        }

        let failure = |error: WireError| amqp.failure(&error);
        let connection = amqp.options(vhost, self.broker.timeout)?;
        let window = window_for(options, delivery_limit);
        let mut intake = Intake::open(&connection, queue, window)
            .await
            .map_err(failure)?;
        let mut outlet = None;
        if may_publish {
            outlet = Some(Outlet::open(&connection).await.map_err(failure)?);
        }
        if delivery_limit.is_some() {
            let tried = self.with_timeout(intake.try_default_exchange()).await;
            tried.map_err(|error| cannot_renew(failure(error)))?;
        }
        let state = self
            .with_timeout(intake.queue_state())
            .await
            .map_err(failure)?;

        let mut notes = self.notes_on_earlier_runs(vhost, options)?;
        if state.consumers > 0 {
            notes.push(format!(
                "the queue has {}. What those hold or take meanwhile is not seen",
                count(state.consumers as usize, "other consumer")
            ));
        }
        let details = json!({
            "queue": queue,
            "to_queue": options.request.to_queue,
            "messages": state.ready,
            "window": window,
        });
        let run_id = new_run_id()?;
        let own_exchanges = OwnExchanges::new(&snapshot.vhosts[vhost], queue, &run_id);
        let entry = self.record_start(&intent, details)?;
        let run = ReplayRun {
            gate: self,
            options,
            plan,
            intake,
            sending: Sending::new(outlet, own_exchanges, window, run_id),
            report: Replayed {
                applied: options.apply,
                vhost: vhost.clone(),
                queue: queue.clone(),
                notes,
                ..Replayed::default()
            },
            backlog: VecDeque::new(),
            to_renew: VecDeque::new(),
            save: save.map(|save| save as SaveMessage<'_>),
            at_start: state.ready,
            seen: 0,
            counted: 0,
            has_seen_priority: false,
            was_last_redelivered: false,
            has_left_some: false,
            is_exhausted: false,
        };
        let mut report = run.run(stop, observer).await;
        if report.left > 0 {
            let may_be_reordered = is_quorum && report.stopped_because.is_some();
            let note = note_on_looking(delivery_limit, may_be_reordered);
            report.notes.push(note);
        }

        // The report may hold the only copy of a message, so a failure here must not replace it.
        let summary = format!("{}: {}", intent.description, report.summary());
        if let Err(error) = self.journal.conclude(entry, report.outcome(), &summary) {
            report.notes.push(error.to_string());
        }
        Ok(report)
    }

    fn require_no_alarm(&self, intent: &Intent, snapshot: &Snapshot) -> Result<(), GateError> {
        if !Replay::has_alarm(snapshot) {
            return Ok(());
        }
        let why = "the broker has a memory or disk alarm and blocks publishers, so no copy of a \
                   message could be published. End the alarm first";
        Err(self.refuse(intent, WriteRefusal::new(RefusalKind::Other, why)))
    }

    /// Tells of the duplicates that earlier replays of the queue may have made. A replay that moves
    /// messages closes the entries of those that were killed.
    fn notes_on_earlier_runs(
        &self,
        vhost: &Name,
        options: &ReplayOptions,
    ) -> Result<Vec<String>, Error> {
        let mut earlier = self.entries(Selection {
            action: Some(Action::Replay.name().into()),
            vhost: Some(vhost.lossy().into()),
            ..Selection::default()
        })?;
        earlier.retain(|entry| entry.details["queue"] == json!(options.request.source));
        let mut notes = Vec::new();
        for (position, entry) in earlier.iter().enumerate() {
            let how = match WriteOutcome::from_id(&entry.outcome) {
                Some(WriteOutcome::Started) => "was cut off, or is still running",
                Some(WriteOutcome::Unknown) if position + 1 == earlier.len() => {
                    "did not get an answer for every message"
                }
                _ => continue,
            };
            let window = entry.details["window"].as_u64().unwrap_or(0);
            notes.push(format!(
                "the replay that user {:?} started at {} {how}. Up to {} of it may still be in \
                 this queue although a copy has arrived, and would then be duplicated",
                entry.actor,
                entry.time,
                count(window as usize, "message")
            ));
            if options.apply && entry.outcome == WriteOutcome::Started.id() {
                self.journal.mark_interrupted(entry.id)?;
            }
        }
        Ok(notes)
    }
}

fn intent_of(vhost: &Name, options: &ReplayOptions) -> Intent {
    let queue = &options.request.source;
    if !options.apply {
        let description = format!("look at the messages of queue {queue}");
        return Intent::new(Action::Get, Some(vhost), description);
    }
    let mut description = format!("replay the messages of queue {queue}");
    if let Some(target) = &options.request.to_queue {
        description += &format!(" to queue {target}");
    }
    Intent::new(Action::Replay, Some(vhost), description)
}

fn window_for(options: &ReplayOptions, delivery_limit: Option<u64>) -> u16 {
    // Such a queue drops whatever we have taken when we are killed.
    if delivery_limit == Some(0) {
        return 1;
    }
    let by_rate = options
        .rate
        .map(|it| it.get().saturating_mul(SECONDS_TAKEN_AHEAD));
    let by_rate = by_rate.and_then(|messages| u16::try_from(messages).ok());
    options.window.min(by_rate.unwrap_or(u16::MAX)).max(1)
}

fn note_on_looking(delivery_limit: Option<u64>, may_be_reordered: bool) -> String {
    let place = match may_be_reordered {
        true => "may have another place, because the command stopped early",
        false => "keeps its place",
    };
    let mut on_looking = format!(
        "each message that was looked at and stays is now marked as redelivered, and {place}"
    );
    if let Some(limit) = delivery_limit {
        on_looking += &format!(
            ". That counts towards the queue's delivery limit of {limit}. A message that would \
             reach the limit is replaced by a copy at the end of the queue"
        );
    }
    on_looking
}

fn cannot_replay(error: Unreplayable) -> Error {
    let (kind, advice) = match error {
        Unreplayable::NoSuchQueue(..) => (ErrorKind::NoSuchObject, "Check the name and the vhost."),
        Unreplayable::Stream(_) => (
            ErrorKind::InvalidRequest,
            "A stream keeps its messages, so let its consumer read again from an earlier offset.",
        ),
        Unreplayable::SameQueue(_) => (ErrorKind::InvalidRequest, "Name another target."),
        Unreplayable::UnknownLimits(_) => (
            ErrorKind::NotPermitted,
            "Use an account with the `monitoring` or `policymaker` tag, or node access.",
        ),
    };
    Error::new(kind, error.to_string(), advice).caused_by(error)
}
