//! The mark that a probe or a sample leaves on the broker while it has tracing switched on.
//!
//! A probe publishes test messages, and a sample records the keys that publishers send. A run is
//! one probe or one sample.
//!
//! The broker does not record who switched tracing on, and our journal can be lost. So a run first
//! declares an internal exchange as its mark, and deletes it when tracing is off again.
//!
//! The run also has an exclusive queue of the same name, which the broker deletes when the run's
//! connection closes. A mark without that queue was therefore left by a run that was interrupted.

use serde::{Deserialize, Serialize};

use crate::model::name::Name;

const PREFIX: &str = "unrouted.firehose.";

/// A probe or a sample has switched tracing on for a vhost on one node, and not yet off again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TracingMark {
    pub node: Name,
    /// Whether the node traces the vhost now. `None` if that was not read.
    pub is_on: Option<bool>,
}

impl TracingMark {
    /// The name of the mark's exchange, and of the run's queue.
    pub fn name(node: &Name) -> Name {
        [PREFIX.as_bytes(), node].concat().into()
    }

    /// The node's name, if `exchange` has the form of a mark's name.
    pub fn node_of(exchange: &Name) -> Option<Name> {
        exchange.strip_prefix(PREFIX.as_bytes()).map(Name::from)
    }
}
