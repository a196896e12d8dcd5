//! Brings a snapshot forward in time, by applying the changes that the broker has told of.
//!
//! Applying a change twice does no harm. Dead bindings give no event, so the snapshot keeps those
//! that it has, and a binding that is declared later is taken to route on every node.

mod links;
mod listed;
mod subject;
mod tables;

use foldhash::HashMap;

pub use subject::{Subject, made_by_repairs};

use crate::analysis::diff::{
    BeforeAndAfter, Difference, Object as Kind, ObjectChange, object_changes,
};
use crate::model::changes::{Action, Change, Object};
use crate::model::links::LinkComponent;
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Applied, Binding, Destination, Policy, Vhost};

impl Snapshot {
    /// Removes the counts of messages and the clients, which were true only during the read.
    pub fn forget_counts(&mut self) {
        self.traffic = Default::default();
        self.counted_nodes = None;
        self.repaired_exchanges.clear();
        for vhost in self.vhosts.values_mut() {
            vhost.clients = Default::default();
            for queue in vhost.queues.values_mut() {
                queue.ready = None;
                queue.unacknowledged = None;
                queue.consumers = None;
            }
        }
    }

    /// Applies the changes from the time of the snapshot's own read, oldest first. The read may or
    /// may not have seen each of them, so only the last change of an object counts.
    pub fn catch_up(&mut self, changes: &[Change]) {
        let mut last = HashMap::default();
        for (position, change) in changes.iter().enumerate() {
            last.insert(change.subject(), position);
        }
        let mut positions: Vec<usize> = last.into_values().collect();
        positions.sort_unstable();
        for position in positions {
            self.apply(&changes[position]);
        }
    }

    /// Applies one change. A change in a vhost that was not read is ignored.
    pub fn apply(&mut self, change: &Change) {
        let vhost_name = &change.vhost;
        let is_deleted = change.action == Action::Deleted;
        if change.object == Object::Vhost {
            if is_deleted {
                self.retain_vhosts(|vhost| vhost != vhost_name);
            } else if self
                .only_vhost
                .as_ref()
                .is_none_or(|only| only == vhost_name)
            {
                let entry = self.vhosts.entry(vhost_name.clone());
                entry.or_insert_with(Vhost::absent);
            }
            return;
        }
        let Some(vhost) = self.vhosts.get_mut(vhost_name) else {
            return;
        };
        match &change.object {
            Object::Binding { source, binding } if is_deleted => {
                if let Some(declared) = declared_as(vhost, source, binding) {
                    let declared = declared.clone();
                    tables::unbind(self, vhost_name, source, &declared);
                }
            }
            Object::Binding { source, binding } => {
                // The default exchange's bindings are implied by the queues.
                if !source.is_empty() && declared_as(vhost, source, binding).is_none() {
                    tables::bind(self, vhost_name, source, binding);
                }
            }
            Object::Queue { name, .. } if is_deleted => {
                vhost.queues.remove(name);
                self.unbind_all_of(vhost_name, &Destination::queue(name.clone()));
            }
            Object::Exchange { name, .. } if is_deleted => {
                vhost.exchanges.remove(name);
                self.unbind_all_of(vhost_name, &Destination::exchange(name.clone()));
            }
            Object::Queue { name, definition } => {
                let mut queue = definition.as_deref().cloned().unwrap_or_default();
                let known = vhost.queues.get(name);
                // The broker also tells of a queue whose process has only restarted.
                if known.is_none() || queue.arguments.is_some() {
                    queue.node = queue.node.or_else(|| known?.node.clone());
                    vhost.queues.insert(name.clone(), queue);
                    note_new_federation_links(vhost);
                }
            }
            Object::Exchange { name, definition } => {
                let exchange = definition.clone().unwrap_or_default();
                if !vhost.exchanges.contains_key(name) || exchange.arguments.is_some() {
                    vhost.exchanges.insert(name.clone(), exchange);
                    note_new_federation_links(vhost);
                }
            }
            Object::Policy { name, definition } => {
                replace_policy(&mut vhost.policies, name, definition.as_ref());
                forget_applied_policies(vhost);
            }
            Object::OperatorPolicy { name, definition } => {
                replace_policy(&mut vhost.operator_policies, name, definition.as_ref());
            }
            Object::Link(link) => {
                links::replace(&mut vhost.links, link);
                if link.component != LinkComponent::Shovel {
                    note_new_federation_links(vhost);
                }
            }
            Object::Vhost => {}
        }
    }

    /// Whether the snapshot has the object that a change is about.
    pub fn has_object_of(&self, change: &Change) -> bool {
        let Some(vhost) = self.vhosts.get(&change.vhost) else {
            return false;
        };
        let has_policy =
            |policies: &[Policy]| policies.iter().any(|policy| policy.name == *change.name());
        match &change.object {
            Object::Binding { source, binding } => declared_as(vhost, source, binding).is_some(),
            Object::Queue { name, .. } => vhost.queues.contains_key(name),
            Object::Exchange { name, .. } => vhost.exchange(name).is_some(),
            Object::Policy { .. } => has_policy(&vhost.policies),
            Object::OperatorPolicy { .. } => has_policy(&vhost.operator_policies),
            Object::Link(link) => links::definition(&vhost.links, link).is_some(),
            Object::Vhost => true,
        }
    }

    /// An object of `vhost` in which this replayed snapshot differs from one that a check has
    /// `found` at the same moment. It proves that a change was missed.
    pub fn first_disagreement(&self, found: &Self, vhost: &Name) -> Option<ObjectChange> {
        let vhosts = BeforeAndAfter {
            before: self.vhosts.get(vhost)?,
            after: found.vhosts.get(vhost)?,
        };
        let differences = object_changes(vhost, vhosts, &mut Vec::new());
        differences.into_iter().find(|difference| {
            // An event need not give every field of a queue, an exchange or a link.
            let is_policy = matches!(difference.object, Kind::Policy | Kind::OperatorPolicy);
            let is_own = difference
                .as_change(0)
                .is_some_and(|it| it.is_of_own_object());
            (difference.change != Difference::Changed || is_policy) && !is_own
        })
    }

    /// Removes the bindings that the broker removes together with a queue or an exchange.
    fn unbind_all_of(&mut self, vhost_name: &Name, object: &Destination) {
        let mut gone = Vec::new();
        for (source, binding) in self.vhosts[vhost_name].all_bindings() {
            if binding.destination == *object || (!object.is_queue() && *source == object.name) {
                gone.push((source.clone(), binding.clone()));
            }
        }
        for (source, binding) in gone {
            tables::unbind(self, vhost_name, &source, &binding);
        }
    }
}

/// The declared binding that a change means. The management API loses the types of arguments.
fn declared_as<'v>(vhost: &'v Vhost, source: &Name, binding: &Binding) -> Option<&'v Binding> {
    let twins = Binding::twins_in(vhost.bindings_from(source), binding.link());
    twins.iter().find(|twin| {
        twin.arguments == binding.arguments
            || (!vhost.known.argument_types
                && twin.arguments.to_json() == binding.arguments.to_json())
    })
}

fn replace_policy(policies: &mut Vec<Policy>, name: &Name, definition: Option<&Policy>) {
    policies.retain(|policy| policy.name != *name);
    policies.extend(definition.cloned());
    policies.sort_by(|left, right| left.name.cmp(&right.name));
}

/// No event says which policy applies after a change.
fn forget_applied_policies(vhost: &mut Vhost) {
    for exchange in vhost.exchanges.values_mut() {
        exchange.policy = Applied::Unreported;
    }
    for queue in vhost.queues.values_mut() {
        queue.policy = Applied::Unreported;
    }
    note_new_federation_links(vhost);
}

/// A link may have started since the nodes listed theirs, so one that is not listed may run.
fn note_new_federation_links(vhost: &mut Vhost) {
    let links = &mut vhost.links;
    links.federation_is_partial |= links.upstreams.as_ref().is_some_and(|all| !all.is_empty());
}
