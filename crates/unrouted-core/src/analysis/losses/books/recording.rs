//! Takes one read into the books, and notices what was reset, deleted or declared again.

use std::collections::BTreeMap;

use super::{Books, Moment, add_to, count_of};
use crate::analysis::losses::account::{Account, Existence, Unseen};
use crate::analysis::losses::window::{Inflow, slide};
use crate::model::name::Name;
use crate::model::traffic::{
    Contents, CountOrigin, CountedType, Moved, NodeDeaths, QueueCounters, QueueCounts, positive,
    signed,
};

/// For so long, other nodes can keep the counts of a deleted queue.
const KEEP_FORGOTTEN_SECONDS: f64 = 150.0;
const MOST_FORGOTTEN: usize = 10_000;
const MOST_NODES: usize = 100;

impl Books {
    pub(in crate::analysis::losses) fn record(&mut self, now: f64, read: &QueueCounters) {
        let is_first = self.nodes.is_empty() && self.last.origin == CountOrigin::Nowhere;
        self.just_restarted = self.add_deaths(read);
        let restarted = self.just_restarted.len();
        let names = |read: &QueueCounters| -> Vec<Name> {
            let mut names: Vec<_> = read.nodes.iter().map(|node| node.node.clone()).collect();
            names.sort();
            names
        };
        let has_changed = !is_first
            && (restarted > 0
                || read.origin != self.last.origin
                || names(read) != names(&self.last));
        let is_all_new = restarted > 0 && restarted == read.nodes.len();
        if is_first || is_all_new {
            self.accounts.clear();
            self.unseen = Unseen::default();
            self.booked_without_place = Unseen::default();
            self.offset_elsewhere = (!read.predates_restart).then_some(0);
            self.deleted_queues = 0;
        } else if has_changed {
            self.offset_elsewhere = None;
        }
        if has_changed {
            self.accounts
                .retain(|account| account.existence != Existence::Forgotten);
            self.forgotten = Moved::default();
            self.moments.clear();
            self.paths.clear();
        }
        let is_partly_reset = has_changed && !is_all_new;
        self.add_queues(now, read, is_first, is_partly_reset);
        self.last = QueueCounters {
            queues: Vec::new(),
            ..read.clone()
        };
        self.add_moment(now, read);
        if is_partly_reset {
            for account in &mut self.accounts {
                account.unseen = self.unseen;
            }
        }
    }

    /// Adds how much each node's counters have grown. Returns the nodes that have restarted.
    fn add_deaths(&mut self, read: &QueueCounters) -> Vec<Name> {
        let mut restarted = Vec::new();
        for node in &read.nodes {
            let position = self.nodes.iter().position(|old| old.node == node.node);
            let mut before = position.map(|position| self.nodes.remove(position));
            if before.take_if(|old| has_restarted(old, node)).is_some() {
                restarted.push(node.node.clone());
            }
            let before = before.and_then(|old| old.deaths);
            for (counter, count) in node.deaths.iter().flatten() {
                let old = count_of(before.as_deref().unwrap_or_default(), *counter);
                // The counters of a plugin start again when the plugin does.
                let growth = count.checked_sub(old).unwrap_or(*count);
                add_to(&mut self.died, *counter, growth);
            }
            let mut node = node.clone();
            node.deaths = node.deaths.or(before);
            self.nodes.insert(0, node);
        }
        self.nodes.truncate(MOST_NODES.max(read.nodes.len()));
        restarted
    }

    fn add_queues(&mut self, now: f64, read: &QueueCounters, is_first: bool, is_reset: bool) {
        let origin = read.origin;
        let mut open = BTreeMap::new();
        let mut gone = Vec::new();
        for account in self.accounts.drain(..) {
            if account.existence != Existence::Forgotten {
                open.insert(account.place.clone(), account);
            } else if now - account.since < KEEP_FORGOTTEN_SECONDS {
                gone.push(account);
            }
        }
        let mut newly_gone = Vec::new();
        self.positions.clear();
        for counts in &read.queues {
            let mut known = open.remove(&counts.place);
            let is_earlier_queue =
                |old: &mut Account| !is_reset && was_replaced(old, counts, origin);
            let earlier = known.take_if(is_earlier_queue);
            let must_start_over = match &known {
                Some(account) => has_fallen(account.moved, counts.moved),
                // Other nodes may still have the counts of the earlier queue.
                None if !origin.is_exact() && read.nodes.len() > 1 => {
                    let mut before = gone.iter().chain(&earlier);
                    counts.predates_restart || before.any(|old| old.place == counts.place)
                }
                None => counts.predates_restart,
            };
            newly_gone.extend(earlier);
            let mut account =
                known.unwrap_or_else(|| Account::from_zero(counts.place.clone(), now, self.unseen));
            if is_reset || must_start_over {
                account.start_over(counts);
                account.since = now;
                self.offset_elsewhere = None;
            }
            if let Some(profile) = self.profiles.queues.get(&counts.place) {
                account.profile = Some(profile.clone());
            }
            account.record(now, counts, origin);
            if is_first {
                // A depth from the statistics can be too low, which would make this too high.
                let last = account.samples.last();
                let shortfall = last.and_then(|last| last.shortfall(Inflow::Published));
                account.opening = positive(shortfall.unwrap_or(0));
            }
            self.positions
                .insert(counts.place.clone(), self.accounts.len());
            self.accounts.push(account);
        }
        // Without a node, its queues may only seem to be gone.
        if !is_reset && read.unread.is_empty() {
            newly_gone.extend(open.into_values());
        }
        for mut account in newly_gone {
            self.forgotten.published += account.moved.published;
            if account.kind() != Some(CountedType::Stream) {
                self.forgotten.acked += account.moved.consumed();
            }
            // Only a consumer that came after its last read can have had its messages.
            if account.moved.delivered + account.moved.auto_acked == 0 {
                account.unseen.by_channels = self.unseen.by_channels;
            }
            account.existence = Existence::Forgotten;
            account.was_deleted = true;
            account.since = now;
            gone.push(account);
        }
        gone.drain(..gone.len().saturating_sub(MOST_FORGOTTEN));
        for mut account in gone {
            account.record_absence(now, origin);
            self.accounts.push(account);
        }
    }

    fn add_moment(&mut self, now: f64, read: &QueueCounters) {
        let mut published = signed(self.forgotten.published);
        let mut consumed = signed(self.forgotten.acked);
        let mut movement = 0;
        for (counts, account) in read.queues.iter().zip(&self.accounts) {
            published += signed(counts.moved.published);
            movement += signed(counts.movement);
            if account.kind() != Some(CountedType::Stream) {
                consumed += signed(counts.moved.consumed());
            }
        }
        let totals = read.totals.unwrap_or_default();
        let without_channel = signed(totals.consumed_without_channel);
        let most_by_channels = signed(totals.consumed) - consumed;
        let least_by_channels = most_by_channels - signed(totals.consumed_meanwhile);
        // The figure changes only when a read rules it out, so one still read makes it exact.
        let by_channels = self.unseen.by_channels;
        self.unseen = Unseen {
            by_channels: by_channels.clamp(least_by_channels, most_by_channels),
            otherwise: without_channel + self.booked_without_place.otherwise,
            forwarded: self.booked_without_place.forwarded,
        };
        let left = most_by_channels + without_channel + signed(totals.consumed_by_mqtt);
        let routed = totals.routed.map(signed);
        let moment = Moment {
            at: now,
            died: self.died.iter().copied().collect(),
            unseen: self.unseen,
            most_by_channels,
            elsewhere: routed.map(|routed| routed - published - movement - left),
            traffic: routed.unwrap_or(0) + signed(totals.consumed),
        };
        slide(&mut self.moments, moment, |moment| moment.at, read.origin);
    }
}

fn has_restarted(old: &NodeDeaths, new: &NodeDeaths) -> bool {
    if new.restart_signs.show_restart_since(&old.restart_signs) {
        return true;
    }
    // The API's uptime is some seconds old.
    let has_fallen = |(new, old): (u64, u64)| new + 10 < old;
    new.restart_signs.incarnation.is_none() && new.seconds.zip(old.seconds).is_some_and(has_fallen)
}

fn has_fallen(old: Moved, new: Moved) -> bool {
    new.published < old.published || new.consumed() < old.consumed()
}

/// Whether the counts are those of a new queue, and began again.
fn was_replaced(account: &Account, counts: &QueueCounts, origin: CountOrigin) -> bool {
    let has_fallen = has_fallen(account.moved, counts.moved);
    if origin.is_exact() {
        return has_fallen && account.was_deleted;
    }
    if let (Some(old), Some(new)) = (account.incarnation, counts.incarnation) {
        return old != new;
    }
    // Counts also fall when statistics are reset, but then the messages stay.
    let has_fewer = |contents: Contents| contents.messages < account.messages;
    counts.moved.published < account.moved.published / 2 && counts.contents.is_some_and(has_fewer)
}
