//! The books of a cluster, from one read of its counters to the next.
//!
//! *Elsewhere* is all queues that have no account, such as those that came and went between two
//! reads. Their shortfall is what the cluster's totals have beyond the accounts.

mod recording;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::account::{Account, Existence, Unseen, Waiting};
use super::arrivals::PathBooks;
use super::claims::Deaths;
use super::profile::Profiles;
use super::report::{Loss, Reason, merged};
use super::settle::Settling;
use super::window::{full_span, median};
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::traffic::{
    CountOrigin, DeathCounter, Moved, NodeDeaths, Place, QueueCounters, positive, signed,
};

/// The longest that a watcher takes from one snapshot to the next.
const SETTINGS_WAIT_SECONDS: f64 = 330.0;

/// Books for every queue of a cluster. They can be stored, and continued later.
///
/// They have no unroutable messages, which [`Ledger`](crate::analysis::traffic::Ledger) counts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Books {
    pub(super) accounts: Vec<Account>,
    pub(super) paths: Vec<PathBooks>,
    /// The last read, without its queues.
    pub(super) last: QueueCounters,
    /// Each node's counters when it was last read, the most recent first.
    nodes: Vec<NodeDeaths>,
    /// The deaths since the books began, and those of them that are booked.
    died: Vec<(DeathCounter, u64)>,
    placed: Vec<(DeathCounter, u64)>,
    /// The counts of the accounts whose queues the broker has forgotten.
    forgotten: Moved,
    pub(super) unseen: Unseen,
    /// What was booked with no place, which is part of `unseen`.
    pub(super) booked_without_place: Unseen,
    /// The part of the shortfall elsewhere that is booked or is no loss. `None` until it is known.
    pub(super) offset_elsewhere: Option<i64>,
    /// The nodes' count of deleted queues when nothing was pending elsewhere.
    pub(super) deleted_queues: u64,
    /// Whether all that the counters held at the first read has been booked.
    pub(super) is_past_opening: bool,
    /// The nodes that restarted between the last two reads.
    #[serde(skip)]
    pub(super) just_restarted: Vec<Name>,
    #[serde(skip)]
    pub(super) moments: Vec<Moment>,
    /// Since when some of each counter's deaths have waited for a busy queue to show them.
    #[serde(skip)]
    pub(super) held_since: BTreeMap<DeathCounter, f64>,
    /// Where the account of each queue is, unless the broker has forgotten the queue.
    #[serde(skip)]
    pub(super) positions: BTreeMap<Place, usize>,
    #[serde(skip)]
    pub(super) profiles: Profiles,
    #[serde(skip)]
    pub(super) settings: SettingsRead,
}

/// The cluster's figures at one read.
#[derive(Clone, Debug)]
pub(super) struct Moment {
    pub(super) at: f64,
    pub(super) died: Deaths,
    pub(super) unseen: Unseen,
    /// The most that `unseen.by_channels` can be.
    pub(super) most_by_channels: i64,
    /// The shortfall elsewhere, which traffic during the read can only lower.
    pub(super) elsewhere: Option<i64>,
    /// All that was routed and consumed.
    pub(super) traffic: i64,
}

/// Which snapshot the profiles are from.
#[derive(Clone, Debug, Default)]
pub(super) struct SettingsRead {
    /// Grows with each new snapshot.
    pub(super) number: u64,
    taken_at: Option<String>,
    pub(super) only_vhost: Option<Name>,
    pub(super) vhosts: Vec<Name>,
    /// No later snapshot will come.
    pub(super) is_final: bool,
}

/// What one read added to the books.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct NewLosses {
    /// Lost since the books began, and most of it within the last four reads.
    pub recent: Vec<Loss>,
    /// Lost at an unknown time before the books began.
    pub earlier: Vec<Loss>,
}

impl Books {
    /// Adds one read of the counters, taken at `now` seconds, and books what has become certain.
    ///
    /// `snapshot` is the latest one, for the queues' settings. If it is of one vhost, so are the
    /// rows.
    pub fn observe(
        &mut self,
        now: f64,
        read: &QueueCounters,
        snapshot: Option<&Snapshot>,
    ) -> NewLosses {
        if let Some(snapshot) = snapshot {
            self.learn_settings(snapshot);
        }
        self.record(now, read);
        let settled = Settling::run(self, now);
        let mut new = NewLosses {
            recent: merged(settled.recent),
            earlier: merged(settled.earlier),
        };
        for loss in new.earlier.iter_mut().chain(&mut new.recent) {
            // What is still pending will be booked by a later read. Only a shortfall that no
            // counter explains can have a part that never will.
            loss.at_least &= loss.reason == Reason::Unexplained && loss.queue.is_some();
        }
        new
    }

    /// Whether a shortfall waits for a newer snapshot, to show the settings of its queue.
    pub fn wants_snapshot(&self) -> bool {
        self.accounts.iter().any(|account| {
            let is_waiting = |waiting: Waiting| waiting.snapshot == self.settings.number;
            account.waiting.is_some_and(is_waiting)
                || (self.awaits_settings(account) && account.pending(self.last.origin).sure > 0)
        })
    }

    /// Whether earlier reads have shown signs of a loss that is neither booked nor ruled out.
    pub fn has_unbooked_losses(&self) -> bool {
        let may_lose_letters = self.profiles.may_lose_letters();
        let deaths = self.unplaced_earlier();
        deaths.keys().any(|it| may_lose_letters || !it.forwarded)
            || self.accounts.iter().any(|account| {
                let keeps_answering_short = account.has_books() && account.answers.short > 1;
                keeps_answering_short || account.waiting.is_some()
            })
            || self.wants_snapshot()
    }

    pub(super) fn learn_settings(&mut self, snapshot: &Snapshot) {
        if snapshot.taken_at.is_some() && snapshot.taken_at == self.settings.taken_at {
            return;
        }
        self.profiles = Profiles::of(snapshot);
        self.settings.number += 1;
        self.settings.vhosts = snapshot.vhosts.keys().cloned().collect();
        self.settings.taken_at = snapshot.taken_at.clone();
        self.settings.only_vhost = snapshot.only_vhost.clone();
    }

    /// Whether every queue has had the time to show the deaths of the first moment.
    pub(super) fn is_window_full(&self) -> bool {
        match &self.moments[..] {
            [first, _, _, .., last] => last.at - first.at >= full_span(self.last.origin),
            _ => false,
        }
    }

    pub(super) fn unplaced_now(&self) -> Deaths {
        self.unplaced_at(self.moments.last())
    }

    /// The deaths that are not booked, although every queue's samples include them.
    pub(super) fn unplaced_earlier(&self) -> Deaths {
        if self.settings.is_final || self.is_window_full() {
            self.unplaced_at(self.moments.first())
        } else {
            Deaths::new()
        }
    }

    pub(super) fn unplaced_before_last_read(&self) -> Deaths {
        self.unplaced_at(self.moments.iter().rev().nth(1))
    }

    fn unplaced_at(&self, moment: Option<&Moment>) -> Deaths {
        let mut deaths = moment.map(|it| it.died.clone()).unwrap_or_default();
        for (counter, count) in &mut deaths {
            *count = count.saturating_sub(count_of(&self.placed, *counter));
        }
        deaths.retain(|_, count| *count > 0);
        deaths
    }

    /// The shortfall of the queues without an account that is not booked yet.
    pub(super) fn pending_elsewhere(&self) -> Option<i64> {
        let figures = self.moments.iter().filter_map(|moment| moment.elsewhere);
        Some(median(figures.collect())? - self.offset_elsewhere?)
    }

    pub(super) fn mark_placed(&mut self, counter: DeathCounter, count: u64) {
        add_to(&mut self.placed, counter, count);
    }

    /// Whether the queue is too new to be in a snapshot, and a later one should have it.
    pub(super) fn awaits_settings(&self, account: &Account) -> bool {
        let age = self.moments.last().map_or(0.0, |it| it.at - account.since);
        account.profile.is_none()
            && account.existence == Existence::Exists
            && !self.settings.is_final
            && self.is_shown(&account.place.0)
            && age < SETTINGS_WAIT_SECONDS
    }

    pub(super) fn is_shown(&self, vhost: &Name) -> bool {
        let only_vhost = self.settings.only_vhost.as_ref();
        only_vhost.is_none_or(|only| only == vhost)
    }

    /// How much of a queue's shortfall may have been consumed, or is booked with no place.
    pub(super) fn doubt(&self, account: &Account) -> u64 {
        // Traffic during one read raises the figure for a moment.
        let recent = self.moments.iter().rev().take(5);
        let by_channels = recent.map(|moment| moment.most_by_channels).min();
        self.doubt_with(account, by_channels.unwrap_or(0))
    }

    /// What may be left of [`Self::doubt`] after a read during which nothing is consumed.
    pub(super) fn least_doubt(&self, account: &Account) -> u64 {
        self.doubt_with(account, self.unseen.by_channels)
    }

    fn doubt_with(&self, account: &Account, by_channels: i64) -> u64 {
        let mut doubt = positive(self.unseen.otherwise - account.unseen.otherwise);
        let had_consumers = account.moved.delivered + account.moved.auto_acked > 0;
        let may_lack_counts = match self.last.origin {
            _ if account.existence == Existence::Forgotten => true,
            CountOrigin::Agent => had_consumers,
            _ => false,
        };
        if may_lack_counts {
            doubt += positive(by_channels - account.unseen.by_channels);
        }
        if account.profile.as_ref().is_none_or(|it| it.may_hand_on()) {
            doubt += positive(self.unseen.forwarded - account.unseen.forwarded);
        }
        doubt
    }

    /// Whether the management agent may have missed this many acknowledgements, where no total
    /// shows how many it did miss. Every two minutes, it can miss five seconds of closed channels.
    pub(super) fn is_within_error(&self, account: &Account, shortfall: u64) -> bool {
        let shortfall = shortfall + account.booked();
        let has_total = self.last.origin == CountOrigin::Agent && self.last.totals.is_some();
        !self.last.origin.is_exact() && !has_total && shortfall <= account.moved.consumed() / 16
    }
}

fn count_of(counts: &[(DeathCounter, u64)], wanted: DeathCounter) -> u64 {
    let found = counts.iter().find(|(counter, _)| *counter == wanted);
    found.map_or(0, |(_, count)| *count)
}

fn add_to(counts: &mut Vec<(DeathCounter, u64)>, counter: DeathCounter, more: u64) {
    let more = positive(signed(more));
    match counts.iter_mut().find(|(known, _)| *known == counter) {
        Some((_, count)) => *count += more,
        None => counts.push((counter, more)),
    }
}
