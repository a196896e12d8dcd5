//! Goes through the source queue once, and ends at the messages that were there at the start.
//!
//! Each message is moved, renewed or held. `sending` publishes the copies, and acks a message only
//! when its copy is confirmed.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};
use unrouted_core::phrase::count;
use unrouted_core::plan::replay::{ExactMessage, REPLAY_ID_HEADER, Replay, Wear};
use unrouted_publisher::Error as WireError;

use super::intake::{Handle, Intake, IntakeEvent};
use super::report::Replayed;
use super::sending::{Sending, Waiting};
use super::{ReplayOptions, SaveMessage};
use crate::amqp::properties;
use crate::gate::Gate;
use crate::gate::admission::BrokerMatch;
use crate::progress::{Observer, Progress, Stage};

/// How often freezes, progress and silence are looked at.
const TICK: Duration = Duration::from_millis(100);
/// A queue that has messages and gives us none for this long gives them to other consumers.
const STARVED_AFTER: Duration = Duration::from_secs(10);
/// A message that has not come after this long has expired, or another consumer has it.
const OVERDUE_AFTER: Duration = Duration::from_secs(2);
/// A channel can keep acks back from a quorum queue for a moment. The queue would count those
/// messages as returned if the channel closed at once.
const QUORUM_QUIET: Duration = Duration::from_millis(250);

/// A message that has been delivered to us, and is not acked yet.
pub(super) struct Taken {
    pub(super) handle: Handle,
    pub(super) wear: Wear,
    pub(super) message: ExactMessage,
}

pub(super) struct ReplayRun<'r> {
    pub(super) gate: &'r Gate,
    pub(super) options: &'r ReplayOptions,
    pub(super) plan: Replay<'r>,
    pub(super) intake: Intake,
    pub(super) sending: Sending,
    pub(super) report: Replayed,
    /// The messages to move, in their order.
    pub(super) backlog: VecDeque<Waiting>,
    pub(super) to_renew: VecDeque<Taken>,
    pub(super) save: Option<SaveMessage<'r>>,
    /// How many messages were ready at the start.
    pub(super) at_start: u64,
    pub(super) seen: u64,
    /// How many of those count towards [`ReplayOptions::count`].
    pub(super) counted: u64,
    /// Whether a message may have been delivered ahead of older ones.
    pub(super) has_seen_priority: bool,
    pub(super) was_last_redelivered: bool,
    pub(super) has_left_some: bool,
    /// The queue has said that it has no message for us.
    pub(super) is_exhausted: bool,
}

/// When things last happened, to tell the end of the queue from a broker that hangs.
struct Silence {
    last_event: Instant,
    last_delivery: Instant,
    has_asked_depth: bool,
}

impl ReplayRun<'_> {
    pub(super) async fn run(
        mut self,
        stop: impl Future<Output = ()>,
        observer: Observer<'_>,
    ) -> Replayed {
        let ended = match self.go_through_queue(stop, observer).await {
            Ok(()) => self.give_back().await,
            Err(error) => Err(error),
        };
        if let Err(error) = ended {
            self.lose_source(&error);
        }
        self.close_outlet().await;
        self.intake.close().await;

        let mut report = self.report;
        report.groups = self.plan.groups;
        report.groups.sort_by_key(|it| std::cmp::Reverse(it.count));
        if self.plan.without_time > 0 {
            let messages = count(self.plan.without_time as usize, "message");
            let note = format!("{messages} had no time, and so matched no age");
            report.notes.push(note);
        }
        report
    }

    async fn go_through_queue(
        &mut self,
        stop: impl Future<Output = ()>,
        observer: Observer<'_>,
    ) -> Result<(), WireError> {
        let mut stop = std::pin::pin!(stop);
        let mut is_interrupted = false;
        let mut next_tick = Instant::now() + TICK;
        let mut silence = Silence {
            last_event: Instant::now(),
            last_delivery: Instant::now(),
            has_asked_depth: false,
        };
        let wanted = self.at_start.min(self.options.count.unwrap_or(u64::MAX));
        if wanted > 0 {
            let prefetch = wanted.min(self.sending.window.into());
            self.intake.start(self.at_start, prefetch as u16)?;
        }
        loop {
            self.take_events(&mut silence)?;
            if self.take_answers() {
                silence.last_event = Instant::now();
            }
            let goes_on = self.wants_more() || self.must_pass_over_the_rest();
            self.intake.is_stopped = self.is_exhausted || !goes_on;
            let is_overdue = silence.last_event.elapsed() >= OVERDUE_AFTER;
            // Acks go first, because sending may have to wait for an answer.
            self.intake.flush(is_overdue)?;
            let resume_at = self.send_what_may_go().await;
            self.intake.flush(is_overdue)?;
            let is_quiet =
                !self.plan.source.is_quorum() || silence.last_event.elapsed() >= QUORUM_QUIET;
            if self.is_idle() && self.intake.has_ended() && is_quiet {
                return Ok(());
            }
            if Instant::now() >= next_tick {
                next_tick = Instant::now() + TICK;
                observer(Progress::new(Stage::Replaying, self.seen, self.at_start));
                self.heed_freeze();
                self.heed_silence(&mut silence)?;
                continue;
            }
            tokio::select! {
                transferred = self.intake.transfer() => transferred?,
                transferred = self.sending.transfer() => {
                    if let Err(error) = transferred {
                        self.lose_outlet(&error.to_string());
                    }
                }
                () = sleep_until(resume_at.unwrap_or(next_tick).min(next_tick)) => {}
                () = &mut stop, if !is_interrupted => {
                    is_interrupted = true;
                    self.halt("it was interrupted".into());
                }
            }
        }
    }

    fn take_events(&mut self, silence: &mut Silence) -> Result<(), WireError> {
        let unsure_acks = self.intake.unsure_acks;
        while let Some(event) = self.intake.next_event()? {
            silence.last_event = Instant::now();
            match event {
                IntakeEvent::Message {
                    handle,
                    is_redelivered,
                    received,
                } => {
                    silence.last_delivery = silence.last_event;
                    match properties::decode(received) {
                        Some(message) => self.take(handle, is_redelivered, message),
                        None => self.take_unreadable(handle),
                    }
                }
                IntakeEvent::Depth(ready) => {
                    silence.has_asked_depth = false;
                    if ready == 0 {
                        // The rest has expired, or other consumers have it.
                        self.is_exhausted = true;
                    } else if silence.last_delivery.elapsed() > STARVED_AFTER {
                        self.halt("the queue gives its messages to other consumers".into());
                    }
                }
                IntakeEvent::OutOfChannels => self
                    .halt("the broker allows too few channels to pass over more messages".into()),
            }
        }
        if self.intake.unsure_acks != unsure_acks {
            silence.last_event = Instant::now();
        }
        Ok(())
    }

    fn wants_more(&self) -> bool {
        self.seen < self.at_start && !self.has_enough() && !self.is_halted()
    }

    /// A quorum queue puts a message that is given back behind those that were given back before.
    /// So to hold only the first of those would change their order.
    fn must_pass_over_the_rest(&self) -> bool {
        self.plan.source.is_quorum()
            && self.was_last_redelivered
            && self.intake.expects_more()
            && self.has_left_some
            && !self.is_halted()
    }

    pub(super) fn has_enough(&self) -> bool {
        self.options.count.is_some_and(|most| self.counted >= most)
    }

    pub(super) fn is_halted(&self) -> bool {
        self.report.stopped_because.is_some()
    }

    /// Moves no further message. The first reason stays.
    pub(super) fn halt(&mut self, why: String) {
        self.report.stopped_because.get_or_insert(why);
    }

    fn is_idle(&self) -> bool {
        self.backlog.is_empty() && self.to_renew.is_empty() && self.sending.in_flight() == 0
    }

    fn take(&mut self, handle: Handle, is_redelivered: bool, message: ExactMessage) {
        let taken = Taken {
            handle,
            wear: self.plan.source.wear(&message, is_redelivered),
            message,
        };
        self.was_last_redelivered = is_redelivered;
        self.has_seen_priority |= self.plan.source.may_have_preferred(&taken.message);
        let id = taken.message.text_header(REPLAY_ID_HEADER);
        let has_come_back = id.is_some_and(|id| id.starts_with(self.sending.run_id.as_bytes()));
        if has_come_back || !self.wants_more() {
            return self.leave(taken);
        }
        self.seen += 1;
        let Some(decision) = self.plan.decide(&taken.message) else {
            self.report.not_selected += 1;
            return self.leave(taken);
        };
        // Messages that cannot go must not use up the count, run after run.
        let only_saves = self.save.is_some() && !self.options.apply;
        self.counted += u64::from(decision.target.is_some() || only_saves);
        if let Some(save) = &mut self.save
            && let Err(error) = save(&self.plan.copy_to_save(taken.message.clone(), &decision))
        {
            self.halt(format!("a message could not be saved: {error}"));
        }
        match decision.target.clone() {
            Some(target) if self.options.apply => self.enqueue(taken, &decision, target),
            _ => self.leave(taken),
        }
    }

    fn take_unreadable(&mut self, handle: Handle) {
        if self.wants_more() {
            self.seen += 1;
            self.report.unreadable += 1;
        }
        self.intake.hold(handle);
    }

    /// Leaves a message in the source, in the way that is safe for it.
    pub(super) fn leave(&mut self, taken: Taken) {
        self.has_left_some = true;
        match taken.wear {
            Wear::Harmless => self.intake.hold(taken.handle),
            Wear::NearLimit | Wear::AtLimit => self.to_renew.push_back(taken),
        }
    }

    /// Keeps a copy of a message that the source is about to drop.
    pub(super) fn rescue(&mut self, taken: Taken) {
        if taken.wear == Wear::AtLimit {
            let copy = self.plan.source.renewal(taken.message);
            self.report.rescued.push(copy);
        }
    }

    fn heed_freeze(&mut self) {
        if self.is_halted() {
            return;
        }
        match self.gate.refusal_by_freeze(BrokerMatch::Possible) {
            Ok(None) => {}
            Ok(Some(refusal)) => self.halt(refusal.why),
            Err(error) => self.halt(error.to_string()),
        }
    }

    fn heed_silence(&mut self, silence: &mut Silence) -> Result<(), WireError> {
        let timeout = self.gate.broker.timeout;
        if !self.is_idle() {
            silence.last_delivery = Instant::now();
        }
        if self.sending.in_flight() > 0 {
            if self.sending.silent_for() > timeout {
                self.lose_outlet(&format!("no confirm came for {timeout:?}"));
                silence.last_event = Instant::now();
            }
        } else if !self.backlog.is_empty() && self.intake.unsure_acks == 0 {
            // It waits for its turn or for room, and not for the broker.
            silence.last_event = Instant::now();
        } else if silence.last_event.elapsed() > timeout.max(2 * OVERDUE_AFTER) {
            let why = format!("the broker sent nothing for {timeout:?}");
            return Err(WireError::Connection(why));
        }
        let is_starved = self.is_idle() && silence.last_event.elapsed() >= TICK;
        if is_starved && self.intake.is_consuming() && !silence.has_asked_depth {
            silence.has_asked_depth = true;
            self.intake.ask_depth()?;
        }
        Ok(())
    }
}
