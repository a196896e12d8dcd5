//! The v4 topic tables of 4.3 have one root for all exchanges, and a binding with the empty key hangs on it.
//!
//! So every topic exchange of every vhost routes the empty key to all of those bindings
//! (`rabbit_db_topic_exchange:match`). Such a match also keeps the message from the alternate exchange.

use std::sync::Arc;

use super::{Overlay, Router};
use crate::model::name::Name;
use crate::model::topology::{Binding, Destination, ExchangeType};
use crate::model::value::Table;
use crate::read::runtime::Node;

/// The destinations on one node's root that are in other vhosts, each with its vhost.
pub(crate) type Foreign = Arc<[(Name, Destination)]>;

/// The part of a route that leaves its vhost. A router knows one vhost, so its caller has to follow it.
#[derive(Clone, Debug)]
pub(crate) struct Crossing<'r> {
    pub(crate) destinations: &'r [(Name, Destination)],
    /// Vhost and name, sorted.
    pub(crate) queues: Vec<(Name, Name)>,
    /// Whether every destination has been followed to its end.
    pub(crate) is_followed: bool,
}

impl Overlay {
    /// Gives each topic exchange the rows on this node's shared root that are not its own.
    pub(crate) fn with_shared_root(
        mut self,
        node: &Node,
        vhost: &Name,
        router: &Router<'_>,
    ) -> Self {
        let mut own = Vec::new();
        let mut foreign = Vec::new();
        for (name, tables) in &node.vhosts {
            for destination in &tables.shared_root {
                if name == vhost {
                    own.push(Binding::new("", destination.clone(), Table::default()));
                } else {
                    foreign.push((name.clone(), destination.clone()));
                }
            }
        }
        if own.is_empty() && foreign.is_empty() {
            return self;
        }
        own.sort();
        foreign.sort();
        let foreign = Foreign::from(foreign);
        for hub in router
            .hubs
            .iter()
            .filter(|hub| hub.kind == Some(ExchangeType::Topic))
        {
            let declared = router.vhost.bindings_from(hub.name);
            let patch = self.patch(hub.name);
            for row in &own {
                if Binding::twins_in(declared, row.link()).is_empty() && !patch.extra.contains(row)
                {
                    patch.extra.push(row.clone());
                    patch.shared.push(row.destination.clone());
                }
            }
            patch.foreign = Arc::clone(&foreign);
        }
        self
    }
}
