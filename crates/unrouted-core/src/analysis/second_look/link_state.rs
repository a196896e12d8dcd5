//! What one node holds for a link, which is a key and a destination, at one moment.

use super::suspect::LinkSuspect;
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::ExchangeType;
use crate::model::value::Table;
use crate::read::runtime::{Role, Store};
use crate::read::term::Term;

/// A table is given as the sorted arguments of its rows, and is `None` if it is not looked at.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct LinkState {
    pub(super) listing: Option<Vec<Table>>,
    pub(super) stored: Option<Vec<Table>>,
    /// The table that the exchange routes with, unless that is the listing.
    pub(super) routing: Option<Vec<Table>>,
    /// Whether the node's own router reaches the destination. It is asked where a table could not be read.
    pub(super) router: Option<bool>,
    pub(super) ends: Ends,
}

/// What stands at a link's two ends. An end that does not exist has no durability.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Ends {
    pub(super) exchange_type: Name,
    pub(super) source_durable: Option<bool>,
    pub(super) destination_durable: Option<bool>,
}

impl LinkState {
    /// What the first read saw on a node.
    pub(super) fn first(snapshot: &Snapshot, link: &LinkSuspect, node: usize) -> Self {
        let Some(vhost) = snapshot.vhosts.get(&link.vhost) else {
            return Self::default();
        };
        let view = snapshot.nodes[node].view(
            &link.vhost,
            &link.exchange,
            vhost.bindings_from(&link.exchange),
        );
        let layout = &view.node.layout;
        let rows = |role| view.arguments_of_rows(role, (&link.key, &link.destination));
        let has_read_store = match layout.store {
            Some(Store::Mnesia) => layout.durable,
            // The first read asks the Khepri store only about headers exchanges.
            Some(Store::Khepri) => {
                snapshot.exchange_type(&link.vhost, &link.exchange) == Some(ExchangeType::Headers)
            }
            None => false,
        };
        let exchange = vhost.exchange(&link.exchange);
        Self {
            listing: layout.listing.then(|| rows(Role::Listing)),
            stored: has_read_store.then(|| rows(Role::Stored)),
            routing: link.roles[node]
                .filter(|role| *role != Role::Listing)
                .map(rows),
            router: (link.is_blind && link.roles[node].is_none()).then_some(false),
            ends: Ends {
                exchange_type: exchange
                    .and_then(|exchange| exchange.type_name.clone())
                    .unwrap_or_default(),
                source_durable: exchange.and_then(|exchange| exchange.durable),
                destination_durable: vhost.is_durable(&link.destination),
            },
        }
    }

    pub(super) fn decode(term: &Term) -> Option<Self> {
        let Term::Map(fields) = term else { return None };
        let mut state = Self::default();
        for (what, value) in fields {
            match what.as_atom()? {
                b"listing" | b"listing_of_any_key" => state.listing = Some(decode_rows(value)?),
                b"stored" | b"in_store" => state.stored = Some(decode_rows(value)?),
                b"trie" | b"index" | b"by_source" | b"ring" => {
                    state.routing = Some(decode_rows(value)?)
                }
                b"router" => state.router = value.as_flag(),
                b"type" => state.ends.exchange_type = value.as_name()?,
                b"source_durable" => state.ends.source_durable = value.as_flag(),
                b"destination_durable" => state.ends.destination_durable = value.as_flag(),
                _ => return None,
            }
        }
        Some(state)
    }

    pub(super) fn tables(&self) -> [&Option<Vec<Table>>; 3] {
        [&self.listing, &self.stored, &self.routing]
    }
}

impl Ends {
    pub(super) fn are_durable(&self) -> bool {
        self.source_durable == Some(true) && self.destination_durable == Some(true)
    }
}

fn decode_rows(term: &Term) -> Option<Vec<Table>> {
    let mut rows: Vec<Table> = term
        .as_list()?
        .iter()
        .map(|arguments| Some(arguments.as_table()?.sorted()))
        .collect::<Option<_>>()?;
    rows.sort();
    rows.dedup();
    Some(rows)
}
