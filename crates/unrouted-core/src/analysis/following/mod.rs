//! Turns the events of a cluster's nodes into one ordered list of changes, with its gaps.
//!
//! Events arrive as *pages* from our script on each node, or one by one from the *event exchange*,
//! to which a plugin publishes them.

mod clock;
mod exchanges;
mod held;
mod known;
mod members;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use clock::Moment;

use crate::model::changes::{Action, Change, Followed, Interruption, News, Object};
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::Vhost;
use crate::model::value::{Table, Value};
use crate::read::events::{self, BrokerEvent};
use crate::read::live::event_pages::{EventPage, EventRound};
use crate::read::live::{LiveError, Page};
use clock::{NodeClock, TOLERANCE_MS};
use held::Held;
use known::{Check, Known};
use members::Members;

/// Takes a broker's events, and gives them out as [`News`]. Its memory is bounded.
pub struct Following {
    only_vhost: Option<Name>,
    members: Members,
    clocks: BTreeMap<Name, NodeClock>,
    held: Held,
    known: Known,
    /// A check waits here until the changes that it may contain have been given out.
    next_check: Option<Check>,
    /// For the event exchange: every event that it took before this time has arrived.
    drained_ms: Option<i64>,
    last_followed: Option<Followed>,
}

impl Following {
    pub fn new(only_vhost: Option<Name>, now_ms: i64) -> Self {
        Self {
            only_vhost,
            members: Members::new(now_ms),
            clocks: BTreeMap::new(),
            held: Held::default(),
            known: Known::default(),
            next_check: None,
            drained_ms: None,
            last_followed: None,
        }
    }

    /// Takes a page that has just arrived from a node.
    pub fn accept(&mut self, page: &[u8], now: Moment) -> Result<(), LiveError> {
        Page::open(page, |page| {
            match EventPage::decode(page)? {
                EventPage::Members(members) => {
                    self.clocks.retain(|node, _| members.contains(node));
                    self.set_members(&members, now.wall_ms);
                }
                EventPage::Events(round) => self.add_round(&page.node, round, now),
                EventPage::Ended { why, dropped } => {
                    // The node may come back on another machine.
                    if why.may_be_outage() {
                        self.clocks.remove(&page.node);
                    }
                    self.interrupt(Some(&page.node), why, dropped);
                }
                EventPage::Lease => {}
            }
            Some(())
        })
    }

    fn add_round(&mut self, node: &Name, round: EventRound, now: Moment) {
        let clock = self.clocks.entry(node.clone()).or_default();
        let correction = clock.correction(Moment::new(round.sent_ms, round.steady_ms), now);
        let ours = |time_ms: i64| time_ms.saturating_add(correction).max(0);
        let mut interruption = None;
        let mut dropped = round.dropped;
        for fields in &round.events {
            let added = fields.as_ref().and_then(|fields| {
                let kind = fields.get("event").and_then(Value::as_text)?;
                let time_ms = ours(events::timestamp(fields)?);
                let event = events::decode(kind, fields, time_ms)?;
                Some(self.add(event, Some(node), time_ms))
            });
            match added {
                Some(true) => {}
                Some(false) => dropped += 1,
                None => interruption = Some(Interruption::Unreadable),
            }
        }
        if dropped > 0 {
            interruption = Some(Interruption::Overflow);
        }
        match interruption {
            Some(why) => self.interrupt(Some(node), why, dropped),
            None => {
                let span = Followed::new(ours(round.from_ms), ours(round.until_ms));
                self.members.advance(node, span, Some(&round.peers));
            }
        }
    }

    /// Takes a message that has just arrived from the event exchange. Returns false if it is not
    /// understood, or had to be dropped.
    pub fn accept_message(&mut self, routing_key: &[u8], headers: &Table, now_ms: i64) -> bool {
        // The message does not name its node, so that node's clock is not known. A time that
        // cannot be right is replaced by ours.
        let earliest = self.drained_ms.unwrap_or(now_ms) - TOLERANCE_MS;
        let time_ms = match events::timestamp(headers) {
            Some(time_ms) if (earliest..=now_ms).contains(&time_ms) => time_ms,
            _ => now_ms,
        };
        let Some(event) = events::decode(routing_key, headers, time_ms) else {
            self.interrupt(None, Interruption::Unreadable, 0);
            return false;
        };
        let was_added = self.add(event, None, time_ms);
        if !was_added {
            self.interrupt(None, Interruption::Overflow, 1);
        }
        was_added
    }

    /// Every message that the event exchange took before this time has been accepted.
    pub fn drained(&mut self, until_ms: i64) {
        self.drained_ms = Some(until_ms);
    }

    pub fn set_members(&mut self, members: &[Name], now_ms: i64) {
        self.members.set(members, now_ms);
    }

    /// For the event exchange: all events of the node from this time have been accepted.
    pub fn confirm(&mut self, node: &Name, span: Followed) {
        self.members.advance(node, span, None);
    }

    /// Events of this node, or of every node, may be missed from the time that it has reached.
    pub fn interrupt(&mut self, node: Option<&Name>, why: Interruption, dropped: u64) {
        let nodes = match node {
            Some(node) => vec![node.clone()],
            None => self.members.names(),
        };
        for node in &nodes {
            self.held.expect_nothing_from(node);
            self.members.interrupt(node, why, dropped);
        }
        if why == Interruption::ConnectionLost {
            self.clocks.clear();
            self.drained_ms = None;
        }
    }

    /// Returns false if there is no room for the event.
    fn add(&mut self, event: BrokerEvent, node: Option<&Name>, time_ms: i64) -> bool {
        match event {
            BrokerEvent::Change(mut change) if self.is_watched(&change) => {
                change.node = node.cloned();
                return self.held.add(*change);
            }
            BrokerEvent::PermissionCleared { vhost, user } => {
                self.held.permission_cleared(vhost, user, time_ms);
            }
            _ => {}
        }
        true
    }

    fn is_watched(&self, change: &Change) -> bool {
        let is_ours = match &change.object {
            Object::Queue { name, .. } => Vhost::is_event_queue(name),
            Object::Binding { binding, .. } => {
                binding.destination.is_queue() && Vhost::is_event_queue(&binding.destination.name)
            }
            _ => false,
        };
        let only_vhost = self.only_vhost.as_ref();
        !is_ours && only_vhost.is_none_or(|vhost| *vhost == change.vhost)
    }

    /// Takes a snapshot that was read between these times. It tells which binds change nothing,
    /// and why a queue may go.
    pub fn checked(
        &mut self,
        snapshot: Arc<dyn AsRef<Snapshot> + Send + Sync>,
        began_ms: i64,
        ended_ms: i64,
    ) {
        // With frequent checks, a newer one would always replace it before its turn.
        self.next_check.get_or_insert(Check {
            snapshot,
            began_ms,
            ended_ms,
        });
    }

    /// The changes that every followed node has caught up with, and the spans up to there.
    pub fn news(&mut self, now_ms: i64) -> News {
        self.members.give_up_on_silent_nodes();
        let reached_ms = self.drained_ms.or(self.members.complete_until());
        self.news_until(reached_ms.unwrap_or(now_ms).saturating_sub(TOLERANCE_MS))
    }

    /// The last news, with every change that is still held back.
    pub fn finish(&mut self) -> News {
        self.news_until(i64::MAX)
    }

    fn news_until(&mut self, until_ms: i64) -> News {
        let (released, until_ms) = self.held.release(until_ms);
        let all_since = self.members.all_followed_since();
        let mut news = News::default();
        let mut released = released.into_iter();
        while let Some(mut change) = released.next() {
            if all_since.is_some_and(|since| self.known.is_repeat(&change, since)) {
                continue;
            }
            self.add_reasons(&mut change, all_since);
            if let Some(since) = all_since {
                let later = released.as_slice().iter().chain(self.held.changes());
                news.changes.extend(exchanges::untold_removals(
                    &change,
                    later,
                    &self.known,
                    since,
                ));
            }
            self.known.add(&change);
            news.changes.push(change);
        }
        let has_its_changes = |check: &mut Check| check.ended_ms + TOLERANCE_MS <= until_ms;
        if let Some(check) = self.next_check.take_if(has_its_changes) {
            self.known.adopt(check);
        }

        if let (Some(since), Some(complete)) = (all_since, self.members.complete_until()) {
            let followed = Followed::new(since, complete.min(until_ms));
            let has_grown = self
                .last_followed
                .is_none_or(|last| followed.until_ms > last.until_ms);
            if followed.until_ms > since && has_grown {
                self.last_followed = Some(followed);
                news.followed.push(followed);
            }
        }
        news.missed = std::mem::take(&mut self.members.missed);
        news
    }

    fn add_reasons(&self, change: &mut Change, all_since: Option<i64>) {
        if change.action != Action::Deleted || !change.reasons.is_empty() {
            return;
        }
        let reasons = match &change.object {
            Object::Queue { name, .. } => {
                // A queue that the broker deletes by itself was also declared on the node that
                // tells so.
                let since = match &change.node {
                    Some(node) => self.members.followed(node).map(|span| span.from_ms),
                    None => all_since,
                };
                since.map(|since| self.known.reasons(&change.vhost, name, since))
            }
            _ => all_since.map(|since| exchanges::reasons(change, &self.known, since)),
        };
        change.reasons = reasons.unwrap_or_default();
    }
}
