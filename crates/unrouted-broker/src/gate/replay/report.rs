//! What a replay would do, or has done.

use serde::{Deserialize, Serialize};
use unrouted_core::Name;
use unrouted_core::phrase::count;
use unrouted_core::plan::replay::{ExactMessage, Group};

use crate::journal::outcome::WriteOutcome;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Replayed {
    /// False for a plan.
    pub applied: bool,
    pub vhost: Name,
    pub queue: Name,
    /// How many messages a queue has confirmed.
    pub replayed: u64,
    /// How many of the messages that were there at the start are still there.
    pub left: u64,
    /// The messages that the filters have selected, the largest group first.
    pub groups: Vec<Group>,
    pub not_selected: u64,
    /// How many messages could not be decoded, and so are in no group.
    pub unreadable: u64,
    /// How many of the messages at the start expired, or went to other consumers, unseen.
    pub missed: u64,
    /// How many messages were near their delivery limit, and are now copies at the queue's end.
    pub renewed: u64,
    /// How many messages may be both in the queue and where they were sent.
    pub in_doubt: u64,
    /// Why it did not go through all the messages that were asked for.
    pub stopped_because: Option<String>,
    pub notes: Vec<String>,
    /// Copies of messages that the queue may have dropped. The caller must keep them.
    #[serde(skip)]
    pub rescued: Vec<ExactMessage>,
}

impl Replayed {
    /// How many selected messages have nowhere to go, or were not moved after all.
    pub fn stuck(&self) -> u64 {
        let stuck_in = |group: &Group| match (self.applied, &group.obstacle) {
            (false, None) => 0,
            _ => group.count - group.replayed,
        };
        self.groups.iter().map(stuck_in).sum::<u64>() + self.unreadable
    }

    pub fn has_moved_all(&self) -> bool {
        self.stuck() + self.missed == 0
    }

    pub(super) fn outcome(&self) -> WriteOutcome {
        if self.in_doubt > 0 {
            WriteOutcome::Unknown
        } else if self.stopped_because.is_some() || (self.applied && !self.has_moved_all()) {
            WriteOutcome::Mixed
        } else {
            WriteOutcome::Applied
        }
    }

    /// For the journal.
    pub(super) fn summary(&self) -> String {
        let messages = |number: u64| count(number as usize, "message");
        let mut parts = vec![
            format!("moved {}", messages(self.replayed)),
            format!("left {} in the queue", messages(self.left)),
        ];
        if self.renewed > 0 {
            let renewed = messages(self.renewed);
            parts.push(format!(
                "replaced {renewed} near the delivery limit by copies"
            ));
        }
        if self.in_doubt > 0 {
            parts.push(format!("may have duplicated {}", messages(self.in_doubt)));
        }
        if let Some(why) = &self.stopped_because {
            parts.push(format!("stopped early, because {why}"));
        }
        parts.join("; ")
    }
}
