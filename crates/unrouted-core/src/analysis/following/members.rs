//! Keeps track of which members of the cluster are followed, and up to which time.

use std::collections::BTreeMap;

use crate::model::changes::{Followed, Interruption, Missed};
use crate::model::name::Name;

/// A node that is this far behind the others no longer holds their changes up.
const SILENCE_MS: i64 = 5000;
/// Nodes notice at slightly different times that one of them has come or gone. A disagreement that
/// lasts longer than this is a partition.
const PARTITION_MS: i64 = 3000;

enum State {
    Followed(Followed),
    Missed(Missed),
}

pub(super) struct Members {
    started_ms: i64,
    states: BTreeMap<Name, State>,
    /// The latest time that any node has reached.
    newest_ms: i64,
    /// No span of the whole cluster begins before this, when a missed member was forgotten.
    forgotten_ms: i64,
    /// The spans that began or ended, until they are taken.
    pub(super) missed: Vec<Missed>,
}

impl Members {
    pub(super) fn new(started_ms: i64) -> Self {
        Self {
            started_ms,
            states: BTreeMap::new(),
            newest_ms: i64::MIN,
            forgotten_ms: i64::MIN,
            missed: Vec::new(),
        }
    }

    pub(super) fn names(&self) -> Vec<Name> {
        self.states.keys().cloned().collect()
    }

    pub(super) fn set(&mut self, members: &[Name], now_ms: i64) {
        let is_first_list = self.states.is_empty();
        let known_until = self.complete_until().unwrap_or(now_ms);
        for (_, state) in self
            .states
            .extract_if(.., |node, _| !members.contains(node))
        {
            // The queues of a forgotten node go without an event.
            self.forgotten_ms = now_ms;
            if let State::Missed(mut missed) = state {
                missed.until_ms = Some(now_ms.max(missed.from_ms));
                self.missed.push(missed);
            }
        }
        for node in members {
            if self.states.contains_key(node) {
                continue;
            }
            let mut missed = Missed::new(node.clone(), known_until, Interruption::Joined);
            if is_first_list {
                missed.from_ms = self.started_ms;
                missed.why = Interruption::NotYetFollowed;
            } else {
                self.missed.push(missed.clone());
            }
            self.states.insert(node.clone(), State::Missed(missed));
        }
    }

    /// The node has passed on every event of this time. `peers` are the nodes that it works with.
    pub(super) fn advance(&mut self, node: &Name, round: Followed, peers: Option<&[Name]>) {
        self.newest_ms = self.newest_ms.max(round.until_ms);
        let is_late = self.newest_ms.saturating_sub(round.until_ms) > SILENCE_MS / 2;
        let is_split = peers.is_some_and(|peers| self.lacks_a_running_member(peers));
        let Some(state) = self.states.get_mut(node) else {
            return;
        };
        match state {
            State::Followed(followed) if is_split => {
                if round.until_ms.saturating_sub(followed.until_ms) > PARTITION_MS {
                    self.interrupt(node, Interruption::Partition, 0);
                }
            }
            State::Followed(followed) => followed.until_ms = followed.until_ms.max(round.until_ms),
            State::Missed(_) if is_split => self.interrupt(node, Interruption::Partition, 0),
            State::Missed(_) if is_late => {}
            State::Missed(missed) => {
                let from_ms = round.from_ms.max(missed.from_ms);
                missed.until_ms = Some(from_ms);
                self.missed.push(missed.clone());
                *state = State::Followed(Followed::new(from_ms, round.until_ms.max(from_ms)));
            }
        }
    }

    fn lacks_a_running_member(&self, peers: &[Name]) -> bool {
        let mut absent = self.states.iter().filter(|(node, _)| !peers.contains(node));
        // Of two sides that lack each other, one stays followed, which keeps the other missed.
        absent.any(|(_, state)| matches!(state, State::Followed(_)))
    }

    /// A span keeps its first reason, unless the new one says more.
    pub(super) fn interrupt(&mut self, node: &Name, why: Interruption, dropped: u64) {
        let Some(state) = self.states.get_mut(node) else {
            return;
        };
        match state {
            State::Followed(followed) => {
                let mut missed = Missed::new(node.clone(), followed.until_ms, why);
                missed.dropped = dropped;
                self.missed.push(missed.clone());
                *state = State::Missed(missed);
            }
            State::Missed(missed) => {
                missed.dropped = missed.dropped.saturating_add(dropped);
                if missed.why == Interruption::NotYetFollowed
                    || (why.may_be_outage() && !missed.why.may_be_outage())
                {
                    missed.why = why;
                    self.missed.push(missed.clone());
                }
            }
        }
    }

    pub(super) fn give_up_on_silent_nodes(&mut self) {
        for node in self.names() {
            if let Some(followed) = self.followed(&node)
                && self.newest_ms.saturating_sub(followed.until_ms) > SILENCE_MS
            {
                self.interrupt(&node, Interruption::Silent, 0);
            }
        }
    }

    pub(super) fn followed(&self, node: &Name) -> Option<Followed> {
        match self.states.get(node)? {
            State::Followed(followed) => Some(*followed),
            State::Missed(_) => None,
        }
    }

    /// The time that every followed node has reached. `None` if none is followed.
    pub(super) fn complete_until(&self) -> Option<i64> {
        let followed = self.states.keys().filter_map(|node| self.followed(node));
        followed.map(|followed| followed.until_ms).min()
    }

    /// Since when every member is followed.
    pub(super) fn all_followed_since(&self) -> Option<i64> {
        let mut since = None;
        for node in self.states.keys() {
            since = since.max(Some(self.followed(node)?.from_ms.max(self.forgotten_ms)));
        }
        since
    }
}
