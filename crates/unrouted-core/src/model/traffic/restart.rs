//! Detects that RabbitMQ started again within one Erlang VM, as it does after `stop_app`.
//!
//! Such a restart resets every counter, while the VM's uptime keeps growing. The drop counters
//! alone do not show it, because they may have passed their old values by the next read.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Values that a restart changes. Our script on a node gives `incarnation`. The Prometheus plugin
/// gives only the other signs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RestartSigns {
    /// A number that changes whenever RabbitMQ starts.
    pub(crate) incarnation: Option<u64>,
    /// Counters, by name, that fall only when RabbitMQ starts.
    pub(crate) counters: BTreeMap<String, u64>,
    /// How often the plugin has been read since it started.
    pub(crate) scrapes: u64,
    /// The Raft term of the Khepri store, which grows with each election.
    pub(crate) khepri_term: Option<u64>,
}

impl RestartSigns {
    /// Whether these signs show that RabbitMQ has started again since `earlier` was read.
    pub(crate) fn show_restart_since(&self, earlier: &Self) -> bool {
        if let (Some(now), Some(before)) = (self.incarnation, earlier.incarnation) {
            return now != before;
        }
        for (name, now) in &self.counters {
            if earlier.counters.get(name).is_some_and(|old| now < old) {
                return true;
            }
        }
        // One of these two signs is not enough. The plugin also restarts when it is enabled again,
        // and Khepri also holds an election when another node restarts.
        let plugin_restarted = self.scrapes < earlier.scrapes;
        let had_election = match (self.khepri_term, earlier.khepri_term) {
            (Some(now), Some(before)) => now > before,
            _ => false,
        };
        plugin_restarted && had_election
    }
}
