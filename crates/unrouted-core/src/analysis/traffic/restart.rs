//! Tells from two reads whether RabbitMQ has started again within one Erlang VM, as after `stop_app`.
//!
//! That resets every counter while the VM's uptime goes on. The drop counters alone do not show it, since they may
//! have passed their old values by the next read.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Node access tells the incarnation. The Prometheus plugin does not, and has the other signs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RestartSigns {
    pub(super) incarnation: Option<u64>,
    /// Counters, by name, that only a start of RabbitMQ lowers.
    pub(super) counters: BTreeMap<String, u64>,
    /// How often the plugin has been read since it started.
    pub(super) scrapes: u64,
    pub(super) khepri_term: Option<u64>,
}

impl RestartSigns {
    pub(super) fn show_restart_since(&self, before: &Self) -> bool {
        if let (Some(now), Some(before)) = (self.incarnation, before.incarnation) {
            return now != before;
        }
        let has_fallen = |(name, now): (&String, &u64)| {
            before.counters.get(name).is_some_and(|before| now < before)
        };
        // Each alone has another cause: the plugin was enabled again, or another node was restarted.
        let plugin_restarted = self.scrapes < before.scrapes;
        let khepri_voted = self
            .khepri_term
            .zip(before.khepri_term)
            .is_some_and(|(now, before)| now > before);
        self.counters.iter().any(has_fallen) || (plugin_restarted && khepri_voted)
    }
}
