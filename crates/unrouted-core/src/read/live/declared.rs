//! Decodes the exchanges, queues and policies that the reading script sends.
//!
//! The script is `read.erl` in `unrouted-broker`, and sends one tuple, or row, for each object. A
//! function that returns `Option` gives `None` for data that it does not understand.

use std::collections::BTreeMap;

use crate::model::name::Name;
use crate::model::topology::{Applied, Exchange, Outage, Policy, Queue, Vhost};
use crate::read::term::Term;

/// The full name of an exchange or a queue.
pub(super) struct ResourceName {
    pub(super) vhost: Name,
    pub(super) name: Name,
}

impl ResourceName {
    pub(super) fn decode(resource: &Term) -> Option<Self> {
        let (vhost, _, name) = resource.as_resource()?;
        Some(Self {
            vhost: vhost.into(),
            name: name.into(),
        })
    }
}

pub(super) struct QueueRow {
    pub(super) resource: ResourceName,
    /// The queue, whose `outage` does not yet take account of nodes that are down.
    pub(super) queue: Queue,
    /// The nodes that hold the queue. The queue works only while a majority of them is running.
    pub(super) members: Vec<Name>,
}

pub(super) fn decode_exchange(row: &Term) -> Option<(ResourceName, Exchange)> {
    let [
        resource,
        type_name,
        durable,
        auto_delete,
        internal,
        arguments,
        policy,
    ] = row.as_tuple()?;
    let exchange = Exchange {
        type_name: Some(type_name.as_name()?),
        durable: durable.as_flag(),
        auto_delete: auto_delete.as_flag(),
        internal: internal.as_flag(),
        arguments: Some(arguments.as_table()?.sorted()),
        policy: applied_policy(policy),
    };
    Some((ResourceName::decode(resource)?, exchange))
}

pub(super) fn decode_queue(row: &Term) -> Option<QueueRow> {
    let [
        resource,
        durable,
        auto_delete,
        exclusive,
        arguments,
        node,
        policy,
        state,
        module,
        members,
    ] = row.as_tuple()?;
    let node = if node.is_atom("none") {
        None
    } else {
        node.as_name()
    };
    let members = queue_members(members, node.as_ref());
    let has_stopped = state.is_atom("stopped") || state.is_atom("crashed");
    let queue = Queue {
        type_name: Some(queue_type(module)?),
        durable: durable.as_flag(),
        auto_delete: auto_delete.as_flag(),
        exclusive: exclusive.as_flag(),
        arguments: Some(arguments.as_table()?.sorted()),
        policy: applied_policy(policy),
        node,
        outage: has_stopped.then_some(Outage::Stopped),
        ready: None,
        unacknowledged: None,
        consumers: None,
    };
    Some(QueueRow {
        resource: ResourceName::decode(resource)?,
        queue,
        members,
    })
}

fn queue_type(module: &Term) -> Option<Name> {
    // On 3.8 with its feature flags off, the script cannot get the field. All queues are classic.
    if module.is_atom("EXIT") {
        return Some("classic".into());
    }
    Some(short_queue_type(module.as_atom()?))
}

/// `quorum` for the module `rabbit_quorum_queue`.
pub(crate) fn short_queue_type(module: &[u8]) -> Name {
    let short_name = module
        .strip_prefix(b"rabbit_")
        .and_then(|rest| rest.strip_suffix(b"_queue"));
    short_name.unwrap_or(module).into()
}

/// The nodes that hold a queue. A replicated queue has a list or a map of members. Any other queue
/// has only its own node.
fn queue_members(members: &Term, node: Option<&Name>) -> Vec<Name> {
    match members {
        Term::List(members) if !members.is_empty() => {
            members.iter().filter_map(Term::as_name).collect()
        }
        Term::Map(members) => members
            .iter()
            .filter_map(|(member, _)| member.as_name())
            .collect(),
        _ => node.into_iter().cloned().collect(),
    }
}

fn applied_policy(policy: &Term) -> Applied {
    match policy.field("name").and_then(Term::as_name) {
        Some(name) => Applied::Policy(name),
        None => Applied::Nothing,
    }
}

/// Gives a vhost its default queue type, if the script could read that.
pub(super) fn set_default_queue_type(row: &Term, vhosts: &mut BTreeMap<Name, Vhost>) -> Option<()> {
    let [vhost, type_name] = row.as_tuple()?;
    if let Some(vhost) = vhosts.get_mut(&vhost.as_name()?)
        && !type_name.is_atom("unread")
    {
        vhost.set_default_queue_type(&type_name.as_name()?);
    }
    Some(())
}

/// The name of a policy's vhost, and the policy.
pub(super) fn decode_policy(row: &Term) -> Option<(Name, Policy)> {
    let text = |key| row.field(key).and_then(Term::as_name);
    let priority = match row.field("priority") {
        Some(Term::Float(priority)) => *priority,
        Some(Term::Integer(priority)) => *priority as f64,
        _ => 0.0,
    };
    let apply_to = match text("apply-to") {
        Some(objects) if &objects != "undefined" => objects,
        _ => "all".into(),
    };
    let policy = Policy {
        name: text("name")?,
        pattern: text("pattern")?,
        apply_to,
        priority,
        definition: row.field("definition")?.as_untyped_table()?.sorted(),
    };
    Some((text("vhost")?, policy))
}
