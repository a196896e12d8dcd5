//! Which object a change is about, and whether unrouted itself made the change.

use foldhash::HashMap;

use crate::model::changes::{Action, Change, Object};
use crate::model::name::Name;
use crate::model::topology::Destination;

/// The starts of the names of the queues and exchanges that unrouted declares for a short time.
const OWN_PREFIXES: [&[u8]; 3] = [BRIDGE_PREFIX, b"unrouted.firehose.", b"unrouted.events."];
const BRIDGE_PREFIX: &[u8] = b"unrouted.bridge.";
/// An interrupted repair leaves its bridge. What its user changes much later is no part of it.
const LONGEST_REPAIR_MS: i64 = 600_000;

/// Equal for two changes of the same object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subject {
    vhost: Name,
    noun: &'static str,
    name: Name,
    /// The arguments are JSON, because the management API does not give their types.
    binding: Option<(Name, Destination, String)>,
}

impl Change {
    pub fn subject(&self) -> Subject {
        let binding = match &self.object {
            Object::Binding { binding, .. } => Some((
                binding.key.clone(),
                binding.destination.clone(),
                binding.arguments.to_json().to_string(),
            )),
            _ => None,
        };
        Subject {
            vhost: self.vhost.clone(),
            noun: self.object.noun(),
            name: self.name().clone(),
            binding,
        }
    }

    /// Whether the object is one of unrouted's temporary ones, or a binding of such an object.
    pub fn is_of_own_object(&self) -> bool {
        let is_own = |name: &Name| OWN_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
        match &self.object {
            Object::Binding { source, binding } => {
                is_own(source) || is_own(&binding.destination.name)
            }
            Object::Queue { name, .. } | Object::Exchange { name, .. } => is_own(name),
            _ => false,
        }
    }
}

/// For each change, whether a repair made it. `changes` are oldest first.
///
/// A repair declares a bridge exchange first, and deletes it last. It acts under a user name of its
/// own, so that user's changes in between are the repair's.
pub fn made_by_repairs(changes: &[Change]) -> Vec<bool> {
    let mut bridges: HashMap<(&Name, &Name), &Change> = HashMap::default();
    let mut marks = Vec::with_capacity(changes.len());
    for change in changes {
        let is_bridge = matches!(change.object, Object::Exchange { .. })
            && change.name().starts_with(BRIDGE_PREFIX);
        let key = (&change.vhost, change.name());
        if is_bridge && change.action == Action::Declared {
            bridges.insert(key, change);
        } else if is_bridge {
            bridges.remove(&key);
        }
        let is_beside_bridge = bridges.values().any(|bridge| {
            bridge.vhost == change.vhost
                && bridge.user == change.user
                && change.time_ms - bridge.time_ms <= LONGEST_REPAIR_MS
        });
        marks.push(is_bridge || is_beside_bridge);
    }
    marks
}
