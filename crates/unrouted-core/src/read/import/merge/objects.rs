//! Adds one list's objects to a vhost. Where inputs disagree, the one that was merged first wins.

use super::bindings;
use crate::model::topology::{Applied, Exchange, Policy, Queue, Vhost};
use crate::read::import::columns::ObjectKind;
use crate::read::import::fields::ImportedObject;
use crate::read::import::object_list::ObjectList;

/// `objects` are those that `list` had in this vhost.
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

    let extent = match list.kind {
        ObjectKind::Exchanges => &mut vhost.known.exchanges,
        ObjectKind::Queues => &mut vhost.known.queues,
        ObjectKind::Bindings => &mut vhost.known.bindings,
        ObjectKind::Policies => &mut vhost.known.policies,
        ObjectKind::OperatorPolicies => return,
    };
    *extent = list.extent.max(*extent);
}

fn add_policy(policies: &mut Vec<Policy>, new: Policy) {
    if policies.iter().all(|known| known.name != new.name) {
        policies.push(new);
    }
}

fn fill_exchange(known: &mut Exchange, new: Exchange) {
    fill(&mut known.type_name, new.type_name);
    fill(&mut known.durable, new.durable);
    fill(&mut known.auto_delete, new.auto_delete);
    fill(&mut known.internal, new.internal);
    fill(&mut known.arguments, new.arguments);
    fill_applied_policy(&mut known.policy, new.policy);
}

fn fill_queue(known: &mut Queue, new: Queue) {
    fill(&mut known.type_name, new.type_name);
    fill(&mut known.durable, new.durable);
    fill(&mut known.auto_delete, new.auto_delete);
    fill(&mut known.exclusive, new.exclusive);
    fill(&mut known.arguments, new.arguments);
    fill(&mut known.node, new.node);
    fill(&mut known.outage, new.outage);
    fill(&mut known.ready, new.ready);
    fill(&mut known.unacknowledged, new.unacknowledged);
    fill(&mut known.consumers, new.consumers);
    fill_applied_policy(&mut known.policy, new.policy);
}

/// Sets a field that no earlier input gave.
fn fill<T>(known: &mut Option<T>, new: Option<T>) {
    if known.is_none() {
        *known = new;
    }
}

fn fill_applied_policy(known: &mut Applied, new: Applied) {
    if *known == Applied::Unreported {
        *known = new;
    }
}
