//! Keeps a replay from overfilling a queue that has a length limit.
//!
//! Most such queues confirm a new message and push out their oldest, so the broker's answer is no
//! protection. The replay asks for the queue's depth, and sends only what fits.
//!
//! A queue that soon loses what no consumer takes has room for one message, and only while it is
//! empty and has a consumer. So if its consumers stop, at most that one message expires.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;
use unrouted_core::Name;
use unrouted_core::plan::replay::{QueueLimits, Target};

use crate::gate::outlet::QueueState;

/// How long consumers may take to make room for one more message.
const PATIENCE: Duration = Duration::from_secs(5);
const PAUSE_BETWEEN_QUESTIONS: Duration = Duration::from_millis(20);

/// What may still be sent to one queue, by its last known depth.
#[derive(Default)]
struct Room {
    messages: u64,
    bytes: u64,
    /// Since when the queue has had no room, and when it was last asked.
    waiting: Option<(Instant, Instant)>,
    stays_full: bool,
}

impl Room {
    fn fits(&self, limits: &QueueLimits, size: u64) -> bool {
        self.messages > 0 && (limits.max_bytes.is_none() || size <= self.bytes)
    }
}

pub(super) enum Fit<'t> {
    Fits,
    /// This queue's depth must be asked for first.
    Unknown(&'t QueueLimits),
    /// Consumers may have made room by then.
    NotBefore(Instant),
    Full(&'t QueueLimits),
    /// The message is larger than all that this queue may hold.
    TooLarge(&'t Name),
}

#[derive(Default)]
pub(super) struct Rooms(HashMap<Name, Room>);

impl Rooms {
    pub(super) fn fit<'t>(&mut self, target: &'t Target, size: u64) -> Fit<'t> {
        for limits in &target.bounded {
            let room = self.0.entry(limits.queue.clone()).or_default();
            if limits.max_bytes.is_some_and(|most| size > most) {
                return Fit::TooLarge(&limits.queue);
            }
            if room.stays_full {
                return Fit::Full(limits);
            }
            if !room.fits(limits, size) {
                return match room.waiting {
                    Some((_, asked)) if asked.elapsed() < PAUSE_BETWEEN_QUESTIONS => {
                        Fit::NotBefore(asked + PAUSE_BETWEEN_QUESTIONS)
                    }
                    _ => Fit::Unknown(limits),
                };
            }
        }
        Fit::Fits
    }

    pub(super) fn take(&mut self, target: &Target, size: u64) {
        for limits in &target.bounded {
            let room = self.0.entry(limits.queue.clone()).or_default();
            room.messages = room.messages.saturating_sub(1);
            room.bytes = room.bytes.saturating_sub(size);
        }
    }

    /// `size` is that of the next message. Other publishers use the room too, so the queue is asked
    /// again after `window` messages.
    pub(super) fn learn(
        &mut self,
        limits: &QueueLimits,
        state: QueueState,
        size: u64,
        window: u16,
    ) {
        let room = self.0.entry(limits.queue.clone()).or_default();
        let free = limits.max_length.map(|it| it.saturating_sub(state.ready));
        room.messages = free.unwrap_or(u64::MAX).min(window.into());
        if let Some(lost_after) = limits.lost_after.map(Duration::from_millis) {
            // After so long, the queue may be empty only because the last message has expired.
            let is_too_slow = room
                .waiting
                .is_some_and(|(since, _)| since.elapsed() > lost_after / 2);
            if is_too_slow || state.consumers == 0 {
                room.stays_full = true;
                return;
            }
            room.messages = room.messages.min((state.ready == 0).into());
        }
        // AMQP does not tell how many bytes a queue holds, unless it is empty.
        if state.ready == 0 {
            room.bytes = limits.max_bytes.unwrap_or(0);
        }
        if room.fits(limits, size) {
            room.waiting = None;
            return;
        }
        let since = room.waiting.map_or(Instant::now(), |(since, _)| since);
        room.waiting = Some((since, Instant::now()));
        room.stays_full = state.consumers == 0 || since.elapsed() > PATIENCE;
    }
}
