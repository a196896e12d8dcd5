//! The mark that a probe or a sample leaves on the broker while it has switched tracing on.
//!
//! The broker does not say who switched tracing on, and a journal can be lost. So we declare an internal exchange
//! first, and delete it when tracing is off again. The run's exclusive queue has the same name, and goes with its
//! connection. A mark without that queue is from a run that was cut off.

use serde::{Deserialize, Serialize};

use crate::model::name::Name;
use crate::model::topology::Vhost;

const PREFIX: &str = "unrouted.firehose.";

/// A probe or a sample has switched tracing on in a vhost on this node, and has not put it back yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TracingMark {
    pub node: Name,
    /// Whether the node traces the vhost now. `None` if the source did not tell.
    pub is_on: Option<bool>,
}

impl TracingMark {
    /// The name of the mark's exchange, and of the run's queue.
    pub fn name(node: &Name) -> Name {
        [PREFIX.as_bytes(), node].concat().into()
    }

    /// The node that an internal exchange of this name is the mark for.
    pub fn node_of(exchange: &Name) -> Option<Name> {
        exchange.strip_prefix(PREFIX.as_bytes()).map(Name::from)
    }
}

impl Vhost {
    /// Moves the marks from `exchanges` to `tracing`. They are no part of the user's topology.
    pub fn separate_tracing_marks(&mut self) {
        self.exchanges
            .retain(|name, exchange| match TracingMark::node_of(name) {
                Some(node) if exchange.internal == Some(true) => {
                    self.tracing.push(TracingMark { node, is_on: None });
                    false
                }
                _ => true,
            });
    }
}
