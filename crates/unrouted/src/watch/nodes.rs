//! Notices nodes that join, leave, restart or change their version.
//!
//! The field names of these types are part of the history's format. Times are seconds since 1970.
//!
//! A *poll* reads the counters of every node that answers, with the node's version and uptime.

use serde::{Deserialize, Serialize};
use serde_json::json;
use unrouted_core::Name;
use unrouted_core::traffic::Counters;

use super::events::{Event, EventKind};

/// For this many seconds after a node left or restarted, that is taken as the cause of a new fault.
const CAUSE_SECONDS: i64 = 600;
/// A node is forgotten when it has not answered for this many seconds.
const FORGET_SECONDS: i64 = 7 * 24 * 3600;
/// An uptime may be this many seconds lower than expected without a restart. Reads take time.
const UPTIME_TOLERANCE: i64 = 60;

/// A node stopped answering, or restarted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct NodeChange {
    pub(super) node: Name,
    pub(super) time: i64,
    /// False if the node has only stopped answering so far.
    pub(super) is_restart: bool,
}

/// A node as it was when it last answered.
#[derive(Serialize, Deserialize)]
struct KnownNode {
    name: Name,
    version: Option<String>,
    uptime: Option<u64>,
    /// Changes whenever RabbitMQ starts on the node.
    incarnation: Option<u64>,
    seen_at: i64,
    /// The node has stopped answering since `seen_at`, and an event has said so.
    is_away: bool,
}

impl KnownNode {
    fn new(now: i64, read: &Counters) -> Self {
        Self {
            name: read.node.clone(),
            version: read.version.clone(),
            uptime: read.uptime,
            incarnation: read.incarnation,
            seen_at: now,
            is_away: false,
        }
    }

    /// When the node restarted, if `read` shows that it has.
    fn restart_time(&self, now: i64, read: &Counters) -> Option<i64> {
        if let (Some(old_uptime), Some(uptime)) = (self.uptime, read.uptime) {
            // The node restarted if its uptime fell, or grew much less than the time that passed.
            let expected = old_uptime as i64 + (now - self.seen_at);
            if uptime < old_uptime || uptime as i64 + UPTIME_TOLERANCE < expected {
                return Some(now - uptime as i64);
            }
        }
        // RabbitMQ can also restart within its Erlang VM. Then the uptime does not tell when.
        match (self.incarnation, read.incarnation) {
            (Some(old), Some(new)) if old != new => Some(now),
            _ => None,
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct KnownNodes {
    known: Vec<KnownNode>,
    /// The last time that any node stopped answering or restarted.
    latest: Option<NodeChange>,
}

impl KnownNodes {
    /// Takes in a poll, and returns an event for each change of a node.
    pub(super) fn observe(&mut self, now: i64, reads: &[Counters]) -> Vec<Event> {
        // The management API's counters name no node.
        let reads: Vec<&Counters> = reads.iter().filter(|read| !read.node.is_empty()).collect();
        let is_first_poll = self.known.is_empty();
        let mut events = Vec::new();
        for read in &reads {
            match self.known.iter().position(|known| known.name == read.node) {
                Some(index) => {
                    let before = self.known.remove(index);
                    events.extend(self.compare(now, &before, read));
                }
                // At the first poll every node is new to us, but none has just joined.
                None if is_first_poll => {}
                None => events.push(node_event(now, EventKind::NodeJoined, &read.node, "joined")),
            }
            self.known.push(KnownNode::new(now, read));
        }
        // If no node answered, the fault may be in our own connection.
        if !reads.is_empty() {
            events.extend(self.mark_missing_nodes(now, &reads));
        }
        self.known
            .retain(|known| now - known.seen_at < FORGET_SECONDS);
        events
    }

    /// The events for a node that is already known. A restart is reported in place of "answers
    /// again", and is kept as the latest change.
    fn compare(&mut self, now: i64, before: &KnownNode, read: &Counters) -> Vec<Event> {
        let node = &read.node;
        let mut events = Vec::new();
        if let Some(time) = before.restart_time(now, read) {
            self.latest = Some(NodeChange {
                node: node.clone(),
                time,
                is_restart: true,
            });
            events.push(node_event(now, EventKind::NodeRestarted, node, "restarted"));
        } else if before.is_away {
            events.push(node_event(now, EventKind::NodeBack, node, "answers again"));
        }
        if let (Some(old), Some(new)) = (&before.version, &read.version)
            && old != new
        {
            let what = format!("changed from RabbitMQ {old} to {new}");
            events.push(node_event(now, EventKind::NodeChangedVersion, node, &what));
        }
        events
    }

    /// Reports each known node that this poll lacks, once, and keeps that as the latest change.
    fn mark_missing_nodes(&mut self, now: i64, reads: &[&Counters]) -> Vec<Event> {
        let mut events = Vec::new();
        for known in &mut self.known {
            let has_answered = reads.iter().any(|read| read.node == known.name);
            if has_answered || known.is_away {
                continue;
            }
            known.is_away = true;
            self.latest = Some(NodeChange {
                node: known.name.clone(),
                time: now,
                is_restart: false,
            });
            let what = "no longer answers. Check that it is running and can be reached";
            events.push(node_event(now, EventKind::NodeLeft, &known.name, what));
        }
        events
    }

    /// The last change of a node, if it is recent enough to have caused a new fault.
    pub(super) fn recent_change(&self, now: i64) -> Option<&NodeChange> {
        let latest = self.latest.as_ref();
        latest.filter(|change| now - change.time <= CAUSE_SECONDS)
    }
}

fn node_event(now: i64, kind: EventKind, node: &Name, what: &str) -> Event {
    let message = format!("node {} {what}", node.bare());
    Event::new(now, kind, message).with_fields(json!({"node": node}))
}
