//! Decodes the short rows into which `read.erl` turns the rows whose shape it knows.
//!
//! A short row is one tuple: the vhost, the exchange, and then the row's other fields in their
//! order. A destination is two fields, its kind and its name.

use super::RowDecoder;
use crate::model::node::Role;
use crate::model::topology::{Binding, Destination, DestinationKind};
use crate::read::runtime::BrokerTable;
use crate::read::term::Term;

impl RowDecoder<'_> {
    pub(super) fn short_row(
        &mut self,
        table: BrokerTable,
        vhost: &[u8],
        exchange: &[u8],
        fields: &[Term],
    ) -> Option<()> {
        // The broker no longer uses the default exchange's rows from before 3.8.
        if exchange.is_empty() {
            return Some(());
        }
        let exchange = self.exchange_id(vhost, exchange);
        match (table, fields) {
            (BrokerTable::TrieEdge | BrokerTable::KhepriTrie, [parent, word, target]) => {
                self.edge_of(exchange, [parent, word, target], None)
            }
            (BrokerTable::KhepriTrieV3, [parent, word, target, child_count]) => {
                self.edge_of(exchange, [parent, word, target], Some(child_count))
            }
            (BrokerTable::TrieNode, [node, edges, bindings]) => {
                self.set_counts(exchange, [node, edges, bindings])
            }
            (BrokerTable::TrieBinding, [node, kind, name, arguments]) => {
                let node = self.trie_node(exchange, node)?;
                let destination = self.short_destination(kind, name)?;
                let trie_rows = &mut self.rows.trie_rows;
                trie_rows.add_binding(Some(exchange), node, destination, arguments.as_table()?);
                Some(())
            }
            (_, [key, kind, name, arguments]) => {
                let binding = Binding::new(
                    self.interner.name(&key.as_bytes()?),
                    self.short_destination(kind, name)?,
                    arguments.as_table()?,
                );
                self.add_binding(exchange, binding, role_of(table)?);
                Some(())
            }
            _ => None,
        }
    }

    fn short_destination(&mut self, kind: &Term, name: &Term) -> Option<Destination> {
        let kind = match kind.as_atom()? {
            b"queue" => DestinationKind::Queue,
            b"exchange" => DestinationKind::Exchange,
            _ => return None,
        };
        let name = self.interner.name(&name.as_bytes()?);
        Some(Destination { kind, name })
    }
}

fn role_of(table: BrokerTable) -> Option<Role> {
    match table {
        BrokerTable::Route | BrokerTable::KhepriBinding => Some(Role::Listing),
        BrokerTable::DurableRoute => Some(Role::Stored),
        BrokerTable::IndexRoute
        | BrokerTable::KhepriIndexRoute
        | BrokerTable::KhepriBySourceKey => Some(Role::Index),
        BrokerTable::KhepriBySource => Some(Role::BySource),
        _ => None,
    }
}
