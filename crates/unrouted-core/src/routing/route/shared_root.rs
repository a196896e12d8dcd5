//! The root that all topic exchanges share in the v4 topic tables of RabbitMQ 4.3.
//!
//! A topic binding with the empty key is stored on that root. So every topic exchange of every
//! vhost routes the empty key to all such bindings (`rabbit_db_topic_exchange:match`). Such a match
//! also keeps the message from the alternate exchange.
//!
//! The topic tables are a tree with one branch for each word of a key, and *v4* is one version of
//! their layout. An [`Overlay`] says how one node routes differently from the declared bindings,
//! with one *patch* for each exchange.

use std::sync::Arc;

use super::Router;
use super::overlay::Overlay;
use crate::model::name::Name;
use crate::model::node::Node;
use crate::model::topology::{Binding, Destination, ExchangeType};
use crate::model::value::Table;

impl Overlay {
    /// Adds to each topic exchange the bindings that it gets only from this node's shared root.
    pub(crate) fn with_shared_root(
        mut self,
        node: &Node,
        vhost: &Name,
        router: &Router<'_>,
    ) -> Self {
        let mut in_this_vhost = Vec::new();
        let mut in_other_vhosts = Vec::new();
        for (name, tables) in &node.vhosts {
            for destination in &tables.shared_root {
                if name == vhost {
                    in_this_vhost.push(Binding::new("", destination.clone(), Table::default()));
                } else {
                    in_other_vhosts.push((name.clone(), destination.clone()));
                }
            }
        }
        if in_this_vhost.is_empty() && in_other_vhosts.is_empty() {
            return self;
        }
        in_this_vhost.sort();
        in_other_vhosts.sort();
        let in_other_vhosts: Arc<[(Name, Destination)]> = in_other_vhosts.into();

        for exchange in &router.exchanges {
            if exchange.kind != Some(ExchangeType::Topic) {
                continue;
            }
            let declared = router.vhost.bindings_from(exchange.name);
            let patch = self.patch(exchange.name);
            for binding in &in_this_vhost {
                // A binding that this exchange declares itself, or already has as an extra, is not
                // one that it gets only from the shared root.
                let same_key_and_destination = Binding::twins_in(declared, binding.link());
                let is_declared = !same_key_and_destination.is_empty();
                if !is_declared && !patch.extra.contains(binding) {
                    patch.extra.push(binding.clone());
                    patch.shared.push(binding.destination.clone());
                }
            }
            patch.foreign = Arc::clone(&in_other_vhosts);
        }
        self
    }
}
