//! Exchanges, queues and policies, as the reading script projects them.

use std::collections::BTreeMap;

use crate::model::name::Name;
use crate::model::topology::{Applied, Exchange, Outage, Policy, Queue, Vhost};
use crate::read::term::Term;

fn applied(policy: &Term) -> Applied {
    policy
        .field("name")
        .and_then(Term::as_name)
        .map_or(Applied::Nothing, Applied::Policy)
}

/// The vhost and the name in a resource.
pub(super) fn address(resource: &Term) -> Option<(Name, Name)> {
    resource
        .as_resource()
        .map(|(vhost, _, name)| (vhost.into(), name.into()))
}

pub(super) fn exchange(row: &Term) -> Option<((Name, Name), Exchange)> {
    let [
        resource,
        kind,
        durable,
        auto_delete,
        internal,
        arguments,
        policy,
    ] = row.as_tuple()?;
    let exchange = Exchange {
        type_name: Some(kind.as_name()?),
        durable: durable.as_flag(),
        auto_delete: auto_delete.as_flag(),
        internal: internal.as_flag(),
        arguments: Some(arguments.as_table()?.sorted()),
        policy: applied(policy),
    };
    Some((address(resource)?, exchange))
}

/// A queue, and the nodes of which it needs a majority. Its outage is provisional until it is known which are down.
pub(super) fn queue(row: &Term) -> Option<((Name, Name), Queue, Vec<Name>)> {
    let [
        resource,
        durable,
        auto_delete,
        exclusive,
        arguments,
        home,
        policy,
        state,
        module,
        members,
    ] = row.as_tuple()?;
    // A 3.8 node with its feature flags off has only classic queues, in a record without this field.
    let module = if module.is_atom("EXIT") {
        b"classic"
    } else {
        module.as_atom()?
    };
    let kind = module
        .strip_prefix(b"rabbit_")
        .and_then(|rest| rest.strip_suffix(b"_queue"))
        .unwrap_or(module);
    let home = home.as_name().filter(|_| !home.is_atom("none"));
    let members = match members {
        Term::List(members) if !members.is_empty() => {
            members.iter().filter_map(Term::as_name).collect()
        }
        Term::Map(members) => members
            .iter()
            .filter_map(|(member, _)| member.as_name())
            .collect(),
        _ => Vec::from_iter(home.clone()),
    };
    let queue = Queue {
        type_name: Some(kind.into()),
        durable: durable.as_flag(),
        auto_delete: auto_delete.as_flag(),
        exclusive: exclusive.as_flag(),
        arguments: Some(arguments.as_table()?.sorted()),
        policy: applied(policy),
        node: home,
        outage: (state.is_atom("stopped") || state.is_atom("crashed")).then_some(Outage::Stopped),
        ready: None,
        unacknowledged: None,
        consumers: None,
    };
    Some((address(resource)?, queue, members))
}

/// Gives a vhost its default queue type, if it was listed.
pub(super) fn default_queue_type(row: &Term, vhosts: &mut BTreeMap<Name, Vhost>) -> Option<()> {
    let [vhost, kind] = row.as_tuple()?;
    if let Some(vhost) = vhosts.get_mut(&vhost.as_name()?)
        && !kind.is_atom("unread")
    {
        vhost.set_default_queue_type(&kind.as_name()?);
    }
    Some(())
}

pub(super) fn policy(row: &Term) -> Option<(Name, Policy)> {
    let text = |key| row.field(key).and_then(Term::as_name);
    let priority = match row.field("priority") {
        Some(Term::Float(priority)) => *priority,
        Some(Term::Integer(priority)) => *priority as f64,
        _ => 0.0,
    };
    let policy = Policy {
        name: text("name")?,
        pattern: text("pattern")?,
        apply_to: text("apply-to")
            .filter(|to| to != "undefined")
            .unwrap_or_else(|| "all".into()),
        priority,
        definition: row.field("definition")?.as_untyped_table()?.sorted(),
    };
    Some((text("vhost")?, policy))
}
