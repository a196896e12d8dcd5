//! Turns the rows of a node's routing tables into a [`Node`](crate::model::node::Node).
//!
//! Pages from a live node and dumps from a file both come through here.

mod broker_table;
mod builder;
mod rows;
mod trie;

pub(crate) use broker_table::BrokerTable;
pub(crate) use builder::NodeBuilder;
