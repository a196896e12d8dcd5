//! The books of one queue.
//!
//! Its shortfall by the broker's counts has three parts: an *offset* that is no loss, or is from
//! before the books began; what has been *booked*; and what is still *pending*.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::pending::Answers;
use super::profile::Profile;
use super::window::{Inflow, Sample, Window, slide, unacknowledged_deliveries};
use crate::model::traffic::{
    Contents, CountOrigin, CountedType, Moved, Place, QueueCounts, positive, signed,
};

/// MQTT clients consume from these queues, and no counter says how much from which.
const MQTT_PREFIX: &[u8] = b"mqtt-subscription-";
const OWN_PREFIXES: [&[u8]; 2] = [b"unrouted.firehose.", b"unrouted.events."];

/// Running totals of messages that have left queues without showing in any one queue's counts.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Unseen {
    /// Consumed through channels whose counts by queue are gone. Traffic can make it too low.
    pub(super) by_channels: i64,
    /// Consumed without a channel, or booked as lost with no place.
    pub(super) otherwise: i64,
    /// Dead letters that were booked with no place.
    pub(super) forwarded: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Existence {
    #[default]
    Exists,
    /// It has been deleted, and the broker still has its counts.
    Deleted,
    /// Its counts are gone too.
    Forgotten,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Account {
    pub(super) place: Place,
    pub(super) kind: Option<CountedType>,
    pub(super) existence: Existence,
    /// When the account was opened, or the queue was forgotten.
    pub(super) since: f64,
    pub(super) moved: Moved,
    pub(super) messages: u64,
    pub(super) incarnation: Option<u64>,
    /// What is pending may have gone with an earlier queue of this name.
    pub(super) was_deleted: bool,
    /// The counts include those of an earlier queue of this name.
    has_had_other_queue: bool,
    /// All its counts began at zero together.
    pub(super) is_from_zero: bool,
    pub(super) is_entered_from_zero: bool,
    /// `None` until the samples show it.
    pub(super) offset: Option<i64>,
    pub(super) offset_of_entered: Option<i64>,
    pub(super) booked: i64,
    booked_at: f64,
    /// The part of `booked` that was not sure, and may be a few too many.
    pub(super) estimated: i64,
    /// A part of `booked` has no reason.
    pub(super) has_unexplained: bool,
    /// The deliveries without an acknowledgement that are booked, or from before the books began.
    pub(super) returns_booked: i64,
    /// The dead letters that the bindings must have brought here, and those that they may have.
    pub(super) letters_received: u64,
    pub(super) letters_possible: u64,
    /// How much of the shortfall was there at the first read of all, and is not yet booked.
    pub(super) opening: u64,
    /// The totals when the account last had nothing pending.
    pub(super) unseen: Unseen,
    /// It has had consumers whose deliveries the API does not count, or may have had.
    pub(super) has_uncounted_consumers: bool,
    #[serde(skip)]
    pub(super) samples: Vec<Sample>,
    /// When the queue was last asked for its depth.
    #[serde(skip)]
    pub(super) asked_at: Option<f64>,
    #[serde(skip)]
    pub(super) answers: Answers,
    #[serde(skip)]
    pub(super) profile: Option<Arc<Profile>>,
    #[serde(skip)]
    pub(super) waiting: Option<Waiting>,
}

/// A shortfall without a reason, as it was first seen.
#[derive(Clone, Copy, Debug)]
pub(super) struct Waiting {
    pub(super) shortfall: u64,
    pub(super) since: f64,
    /// The number of the snapshot that was then the latest.
    pub(super) snapshot: u64,
}

impl Account {
    pub(super) fn from_zero(place: Place, now: f64, unseen: Unseen) -> Self {
        Self {
            place,
            since: now,
            is_from_zero: true,
            offset: Some(0),
            unseen,
            ..Self::default()
        }
    }

    /// Starts again from whatever the next samples show, because some of the counts are gone.
    pub(super) fn start_over(&mut self, counts: &QueueCounts) {
        let moved = counts.moved;
        self.samples.clear();
        self.is_from_zero = false;
        self.is_entered_from_zero = false;
        self.offset = None;
        self.offset_of_entered = None;
        self.booked = 0;
        self.estimated = 0;
        self.has_unexplained = false;
        self.returns_booked = unacknowledged_deliveries(moved, counts.contents);
        self.opening = 0;
        self.waiting = None;
        self.answers = Answers::default();
        if moved == Moved::default() && counts.movement == 0 {
            self.offset = counts.contents.map(|contents| -signed(contents.messages));
        }
    }

    pub(super) fn record(&mut self, now: f64, counts: &QueueCounts, origin: CountOrigin) {
        let is_another_queue = counts.incarnation != self.incarnation && self.incarnation.is_some();
        if counts.is_deleted || is_another_queue {
            // Older samples would show the account as balanced.
            if !self.was_deleted {
                self.samples.clear();
            }
            self.was_deleted = true;
            self.has_had_other_queue = true;
            self.is_entered_from_zero = false;
            self.offset_of_entered = None;
        }
        self.existence = match counts.is_deleted {
            true => Existence::Deleted,
            false => Existence::Exists,
        };
        self.kind = counts.kind.or(self.kind);
        self.incarnation = counts.incarnation;
        self.moved = counts.moved;
        if counts.has_consumers {
            self.has_uncounted_consumers = counts.moved.delivered + counts.moved.auto_acked == 0;
        }
        if counts.is_deleted {
            return self.record_absence(now, origin);
        }
        let Some(contents) = counts.contents else {
            return self.samples.clear();
        };
        self.messages = contents.messages;
        if contents.entered.is_some()
            && self.offset_of_entered.is_none()
            && counts.is_fresh
            && self.is_from_zero
            && !self.has_had_other_queue
        {
            self.offset_of_entered = Some(0);
            self.is_entered_from_zero = true;
        }
        let sample = Sample {
            at: now,
            moved: counts.moved,
            movement: counts.movement,
            contents,
            is_busy: counts.is_busy,
        };
        slide(&mut self.samples, sample, |sample| sample.at, origin);
        if contents.is_live {
            self.asked_at = Some(now);
            self.answers.add(self.apparent(), &sample);
        } else {
            self.answers = Answers::default();
        }
    }

    /// Records that the queue holds nothing, as it is not there.
    pub(super) fn record_absence(&mut self, now: f64, origin: CountOrigin) {
        let sample = Sample {
            at: now,
            moved: self.moved,
            movement: 0,
            contents: Contents {
                is_live: origin.can_ask_queues(),
                ..Contents::default()
            },
            is_busy: true,
        };
        slide(&mut self.samples, sample, |sample| sample.at, origin);
    }

    pub(super) fn kind(&self) -> Option<CountedType> {
        self.kind.or(self.profile.as_ref().map(|known| known.kind))
    }

    pub(super) fn is_own(&self) -> bool {
        OWN_PREFIXES.iter().any(|own| self.place.1.starts_with(own))
    }

    /// Whether its shortfall says anything. A stream keeps what is consumed.
    pub(super) fn has_books(&self) -> bool {
        self.offset.is_some()
            && !self.has_uncounted_consumers
            && !self.place.1.starts_with(MQTT_PREFIX)
            && !matches!(self.kind(), Some(CountedType::Stream | CountedType::Other))
    }

    pub(super) fn window(&self, origin: CountOrigin) -> Window<'_> {
        Window {
            samples: &self.samples,
            origin,
            kind: self.kind(),
            returns_booked: self.returns_booked,
        }
    }

    pub(super) fn booked(&self) -> u64 {
        positive(self.booked)
    }

    pub(super) fn book(&mut self, count: u64, now: f64) {
        self.booked += signed(count);
        self.booked_at = now;
        self.answers = Answers::default();
    }

    /// Books deaths. They are taken to be the oldest of what is pending. In a queue that keeps
    /// losing, some shortfall is always without a reason, but never the same messages.
    pub(super) fn book_deaths(&mut self, count: u64, now: f64) {
        self.book(count, now);
        if let Some(waiting) = &mut self.waiting {
            waiting.shortfall = waiting.shortfall.saturating_sub(count);
        }
        self.waiting.take_if(|waiting| waiting.shortfall == 0);
    }

    /// Takes a part of the shortfall by `Published` as no loss.
    pub(super) fn excuse(&mut self, count: u64) {
        self.offset = self.offset.map(|offset| offset + signed(count));
    }

    /// Sets an offset that is not known yet, and lowers one that is surely too high, because it
    /// would hide later losses. Returns by how much that of `Published` fell.
    pub(super) fn correct_offsets(&mut self, origin: CountOrigin) -> u64 {
        let corrected = |old: Option<i64>, inflow| {
            let upper = self.window(origin).bounds(inflow).upper;
            let Some((upper, _)) =
                upper.filter(|(_, at)| self.booked == 0 || *at >= self.booked_at)
            else {
                return old;
            };
            // What was booked too much must stay, or it would be booked again and again.
            let highest = upper - self.booked;
            Some(old.map_or(highest, |old| old.min(highest + self.estimated)))
        };
        let offset = corrected(self.offset, Inflow::Published);
        self.offset_of_entered = corrected(self.offset_of_entered, Inflow::Entered);
        let fall = self.offset.zip(offset).map_or(0, |(old, new)| old - new);
        self.offset = offset;
        positive(fall)
    }
}
