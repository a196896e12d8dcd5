//! Adds one list's objects to a vhost. Where inputs disagree, the one that was merged first wins.
//!
//! A list holds the objects of one kind from one input file. Its extent says how complete it is,
//! and `vhost.known` keeps the best extent for each kind.

use super::bindings;
use crate::model::topology::{Applied, Exchange, Extent, Policy, Queue, Vhost};
use crate::read::import::columns::ObjectKind;
use crate::read::import::fields::{ImportedObject, SourceFormat};
use crate::read::import::object_list::ObjectList;

/// Adds `objects`, which are those that `list` had in this vhost.
pub(super) fn add(
    vhost: &mut Vhost,
    objects: Vec<ImportedObject>,
    list: &ObjectList,
    notes: &mut Vec<String>,
) {
    let mut bindings = Vec::new();
    for object in objects {
        match object {
            ImportedObject::Exchange(name, exchange) => {
                fill_exchange(vhost.exchanges.entry(name).or_default(), exchange);
            }
            ImportedObject::Queue(name, queue) => {
                fill_queue(vhost.queues.entry(name).or_default(), queue);
            }
            ImportedObject::Binding(binding) => bindings.push(binding),
            ImportedObject::Policy(policy) => add_policy(&mut vhost.policies, policy),
            ImportedObject::OperatorPolicy(policy) => {
                add_policy(&mut vhost.operator_policies, policy)
            }
        }
    }
    bindings::add(vhost, bindings, list, notes);

    // Every list of policies is merged before those of operator policies.
    match list.kind {
        ObjectKind::Policies if vhost.known.policies == Extent::Unread => {
            vhost.lacks_operator_policies = list.format == SourceFormat::Listing;
        }
        ObjectKind::OperatorPolicies => vhost.lacks_operator_policies = false,
        _ => {}
    }
    let extent = match list.kind {
        ObjectKind::Exchanges => &mut vhost.known.exchanges,
        ObjectKind::Queues => &mut vhost.known.queues,
        ObjectKind::Bindings => &mut vhost.known.bindings,
        ObjectKind::Policies => &mut vhost.known.policies,
        // `known` has no extent for operator policies.
        ObjectKind::OperatorPolicies => return,
    };
    *extent = list.extent.max(*extent);
}

fn add_policy(policies: &mut Vec<Policy>, new: Policy) {
    if policies.iter().all(|merged| merged.name != new.name) {
        policies.push(new);
    }
}

fn fill_exchange(merged: &mut Exchange, new: Exchange) {
    fill(&mut merged.type_name, new.type_name);
    fill(&mut merged.durable, new.durable);
    fill(&mut merged.auto_delete, new.auto_delete);
    fill(&mut merged.internal, new.internal);
    fill(&mut merged.arguments, new.arguments);
    fill_applied_policy(&mut merged.policy, new.policy);
}

fn fill_queue(merged: &mut Queue, new: Queue) {
    fill(&mut merged.type_name, new.type_name);
    fill(&mut merged.durable, new.durable);
    fill(&mut merged.auto_delete, new.auto_delete);
    fill(&mut merged.exclusive, new.exclusive);
    fill(&mut merged.arguments, new.arguments);
    fill(&mut merged.node, new.node);
    fill(&mut merged.outage, new.outage);
    fill(&mut merged.ready, new.ready);
    fill(&mut merged.unacknowledged, new.unacknowledged);
    fill(&mut merged.consumers, new.consumers);
    fill_applied_policy(&mut merged.policy, new.policy);
}

/// Sets a field that no earlier input gave.
fn fill<T>(merged: &mut Option<T>, new: Option<T>) {
    if merged.is_none() {
        *merged = new;
    }
}

fn fill_applied_policy(merged: &mut Applied, new: Applied) {
    if *merged == Applied::Unreported {
        *merged = new;
    }
}
