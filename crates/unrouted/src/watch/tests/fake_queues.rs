//! The counters of a fake broker's queues, whose messages all expire.

use serde_json::{Value, json};
use unrouted_core::losses::QueueCounters;
use unrouted_core::{Name, Queue, Snapshot, Table};

use super::fake_broker::{NODES, healthy};

/// A classic queue in vhost `/`, on the first node.
#[derive(Default)]
pub(super) struct ScriptedQueue {
    pub(super) name: &'static str,
    /// Since the first node started.
    pub(super) expired: u64,
    /// The messages that the queue holds.
    pub(super) waiting: u64,
    pub(super) is_deleted: bool,
}

/// The healthy cluster, with these queues added. Each has a TTL.
pub(super) fn with_expiring_queues(names: &[&'static str]) -> (Snapshot, Vec<ScriptedQueue>) {
    let mut snapshot = healthy();
    let vhost = snapshot.vhosts.get_mut(&Name::from("/")).unwrap();
    let arguments = json!({"x-message-ttl": 1000});
    let mut queues = Vec::new();
    for name in names {
        let mut queue = Queue::default();
        queue.type_name = Some("classic".into());
        queue.arguments = arguments.as_object().map(Table::from_json);
        vhost.queues.insert(Name::from(*name), queue);
        queues.push(ScriptedQueue {
            name,
            ..ScriptedQueue::default()
        });
    }
    (snapshot, queues)
}

/// `nodes` has the name and the incarnation of each node that answers. `stamp` differs in each read.
pub(super) fn counters(
    nodes: &[(&str, u64)],
    queues: &[ScriptedQueue],
    stamp: u64,
) -> QueueCounters {
    let expired: u64 = queues.iter().map(|queue| queue.expired).sum();
    let routed = expired + queues.iter().map(|queue| queue.waiting).sum::<u64>();
    let node = |(name, incarnation): &(&str, u64)| {
        let deaths = if *name == NODES[0] { expired } else { 0 };
        json!({
            "node": name,
            "restart_signs": {"incarnation": incarnation},
            "deaths": [[{"death": "expired", "type": "classic"}, deaths]],
        })
    };
    let home = nodes.iter().find(|(name, _)| *name == NODES[0]);
    let mut counts = Vec::new();
    for queue in queues {
        if let Some((_, incarnation)) = home {
            counts.push(queue.counts(*incarnation, stamp));
        }
    }
    let mut unread = NODES.to_vec();
    unread.retain(|member| nodes.iter().all(|(name, _)| name != member));
    let read = json!({
        "origin": "node",
        "version": "4.2.5",
        "nodes": nodes.iter().map(node).collect::<Vec<_>>(),
        "unread": unread,
        "totals": {
            "routed": if home.is_some() { routed } else { 0 },
            "deleted_queues": queues.iter().filter(|queue| queue.is_deleted).count(),
        },
        "queues": counts,
    });
    serde_json::from_value(read).unwrap()
}

impl ScriptedQueue {
    fn counts(&self, incarnation: u64, stamp: u64) -> Value {
        let published = self.expired + self.waiting;
        let contents = json!({"messages": self.waiting, "is_live": true, "stamp": stamp});
        json!({
            "place": ["/", self.name],
            "type": "classic",
            "moved": {"published": published},
            "contents": (!self.is_deleted).then_some(contents),
            "is_deleted": self.is_deleted,
            "incarnation": incarnation,
        })
    }
}
