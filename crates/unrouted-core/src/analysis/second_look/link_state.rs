//! What the tables of one node hold for one link at one moment.
//!
//! A *link* is one key and one destination of an exchange. It has a *row* in a table for each of
//! its bindings, which differ only in their arguments. A *role* names one of a node's tables by its
//! use, such as the listing or the topic trie.

use super::suspect::LinkSuspect;
use crate::model::name::Name;
use crate::model::node::{MetadataStore, Role};
use crate::model::snapshot::Snapshot;
use crate::model::topology::ExchangeType;
use crate::model::value::Table;
use crate::read::term::Term;

/// For each table, the sorted arguments of the link's rows. `None` if the table is not looked at.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct LinkState {
    pub(super) listing: Option<Vec<Table>>,
    pub(super) stored: Option<Vec<Table>>,
    /// The routing table. `None` also if the exchange routes with the listing.
    pub(super) routing: Option<Vec<Table>>,
    /// Whether the node's own router reaches the destination. It is asked only where the routing
    /// table could not be read.
    pub(super) router_reaches: Option<bool>,
    pub(super) ends: LinkEnds,
}

/// The link's exchange and destination. The durability is `None` for one that does not exist.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct LinkEnds {
    pub(super) exchange_type: Name,
    pub(super) source_durable: Option<bool>,
    pub(super) destination_durable: Option<bool>,
}

impl LinkState {
    /// What the first read saw on the node at this position.
    pub(super) fn in_first_read(snapshot: &Snapshot, link: &LinkSuspect, node: usize) -> Self {
        let Some(vhost) = snapshot.vhosts.get(&link.vhost) else {
            return Self::default();
        };
        let declared = vhost.bindings_from(&link.exchange);
        let view = snapshot.nodes[node].view(&link.vhost, &link.exchange, declared);
        let rows = |role| view.arguments_of_rows(role, (&link.key, &link.destination));

        let mut state = Self::default();
        if view.node.layout.listing {
            state.listing = Some(rows(Role::Listing));
        }
        if was_store_read(snapshot, link, node) {
            state.stored = Some(rows(Role::Stored));
        }
        match link.routing_tables[node] {
            // The exchange routes with the listing, whose rows are in `state.listing` already.
            Some(Role::Listing) => {}
            Some(role) => state.routing = Some(rows(role)),
            // Assume the fault, so that the node stops sampling once its router disproves it.
            None if link.only_asks_router => state.router_reaches = Some(false),
            None => {}
        }
        if let Some(exchange) = vhost.exchange(&link.exchange) {
            state.ends.exchange_type = exchange.type_name.clone().unwrap_or_default();
            state.ends.source_durable = exchange.durable;
        }
        state.ends.destination_durable = vhost.is_durable(&link.destination);
        state
    }

    pub(super) fn decode(term: &Term) -> Option<Self> {
        let Term::Map(fields) = term else {
            return None;
        };
        let mut state = Self::default();
        for (name, value) in fields {
            match name.as_atom()? {
                b"listing" | b"listing_of_any_key" => state.listing = Some(decode_rows(value)?),
                b"stored" | b"in_store" => state.stored = Some(decode_rows(value)?),
                b"trie" | b"index" | b"by_source" | b"ring" => {
                    state.routing = Some(decode_rows(value)?);
                }
                b"router" => state.router_reaches = value.as_flag(),
                b"type" => state.ends.exchange_type = value.as_name()?,
                b"source_durable" => state.ends.source_durable = value.as_flag(),
                b"destination_durable" => state.ends.destination_durable = value.as_flag(),
                _ => return None,
            }
        }
        Some(state)
    }

    pub(super) fn has_same_rows(&self, other: &Self) -> bool {
        self.listing == other.listing
            && self.stored == other.stored
            && self.routing == other.routing
    }

    /// The arguments of each binding that the node lists for the link.
    pub(super) fn listed(&self) -> &[Table] {
        self.listing.as_deref().unwrap_or_default()
    }
}

impl LinkEnds {
    pub(super) fn are_durable(&self) -> bool {
        self.source_durable == Some(true) && self.destination_durable == Some(true)
    }
}

fn was_store_read(snapshot: &Snapshot, link: &LinkSuspect, node: usize) -> bool {
    let layout = &snapshot.nodes[node].layout;
    match layout.store {
        Some(MetadataStore::Mnesia) => layout.durable,
        // The first read asks the Khepri store only about headers exchanges.
        Some(MetadataStore::Khepri) => {
            snapshot.exchange_type(&link.vhost, &link.exchange) == Some(ExchangeType::Headers)
        }
        None => false,
    }
}

fn decode_rows(term: &Term) -> Option<Vec<Table>> {
    let mut rows = decode_arguments(term)?;
    rows.sort();
    rows.dedup();
    Some(rows)
}

/// Decodes a list that has the arguments of several bindings.
pub(super) fn decode_arguments(list: &Term) -> Option<Vec<Table>> {
    let mut tables = Vec::new();
    for arguments in list.as_list()? {
        tables.push(arguments.as_table()?.sorted());
    }
    Some(tables)
}
