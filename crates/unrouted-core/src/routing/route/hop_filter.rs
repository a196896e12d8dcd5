//! The filter by which federation limits a message's hops and breaks its cycles
//! (`rabbit_federation_util:should_forward`, the same from 3.8 to 4.3).
//!
//! Each link adds an entry to the header `x-received-from`. The filter is applied twice: upstream
//! by the link's `x-federation-upstream` exchange, and downstream by the link itself.
//!
//! Messages flow from the *upstream* to the *downstream*. A *hop* here is the passage of one link.

use crate::model::name::Name;
use crate::model::topology::Exchange;
use crate::model::value::{Table, Value};

const RECEIVED_FROM: &str = "x-received-from";

#[derive(Clone, Copy, Debug)]
pub(crate) struct HopFilter<'a> {
    pub(crate) max_hops: u64,
    /// The downstream's cluster and vhost. A link older than 3.8.9 does not give the vhost.
    pub(crate) downstream: Option<(&'a Name, &'a Name)>,
}

/// Why federation does not forward a message.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum HopRefusal {
    /// The message has passed as many links as `max-hops` allows.
    TooManyHops,
    /// The message has been in the downstream vhost before.
    AlreadySeen,
}

impl<'a> HopFilter<'a> {
    /// The filter of an `x-federation-upstream` exchange. `None` if its arguments were not read.
    pub(crate) fn of(exchange: &'a Exchange) -> Option<Self> {
        let arguments = exchange.arguments.as_ref()?;
        let max_hops = arguments.get("x-max-hops")?.as_integer()?;
        let cluster = text(arguments, "x-downstream-name");
        Some(Self {
            max_hops: u64::try_from(max_hops).unwrap_or(0),
            downstream: cluster.zip(text(arguments, "x-downstream-vhost")),
        })
    }

    /// `None` if a message with these headers is forwarded.
    pub(crate) fn refusal(self, headers: &Table) -> Option<HopRefusal> {
        // A message without this header has passed no link, and is always forwarded.
        let entries = received_from(headers)?;
        if entries.len() as u64 >= self.max_hops {
            Some(HopRefusal::TooManyHops)
        } else if entries.iter().any(|entry| self.names_downstream(entry)) {
            Some(HopRefusal::AlreadySeen)
        } else {
            None
        }
    }

    /// Whether an entry of `x-received-from` names the downstream's cluster and vhost.
    fn names_downstream(self, entry: &Value) -> bool {
        let Value::Table(entry) = entry else {
            return false;
        };
        let origin = text(entry, "cluster-name").zip(text(entry, "vhost"));
        origin.is_some() && origin == self.downstream
    }
}

/// Whether an `x-federation-upstream` exchange passes a message to its bindings. `None` if that
/// depends on arguments that were not read.
pub(crate) fn passes(exchange: Option<&Exchange>, headers: &Table) -> Option<bool> {
    // A message that has passed no link is forwarded whatever the arguments are.
    if received_from(headers).is_none() {
        return Some(true);
    }
    Some(HopFilter::of(exchange?)?.refusal(headers).is_none())
}

/// The headers of a message after a link has brought it from an exchange in this cluster and vhost.
pub(crate) fn after_hop(headers: &Table, cluster: &Name, vhost: &Name) -> Table {
    let entry = Table::default()
        .with("cluster-name", Value::text(cluster.clone()))
        .with("vhost", Value::text(vhost.clone()));
    let mut entries = vec![Value::Table(entry)];
    entries.extend_from_slice(received_from(headers).unwrap_or_default());
    // The broker removes `BCC` before any consumer gets a message.
    let received = headers.iter().filter(|(name, _)| name != "BCC").cloned();
    Table::from_iter(received).with(RECEIVED_FROM, Value::Array(entries))
}

fn received_from(headers: &Table) -> Option<&[Value]> {
    match headers.get(RECEIVED_FROM)? {
        Value::Array(entries) => Some(entries),
        _ => None,
    }
}

fn text<'t>(table: &'t Table, field: &str) -> Option<&'t Name> {
    match table.get(field)? {
        Value::LongStr(text) => Some(text),
        _ => None,
    }
}
