//! The analyses behind `unrouted`. Nothing here touches a socket, a file or a clock.
//!
//! Every source becomes a [`Snapshot`]: a live cluster through [`live`], files through [`import`].
//! [`check`] audits one, and a [`Router`] says where a message would go.

mod audit;
mod check;
mod cluster_state;
mod coverage;
mod dead_letter;
pub mod diff;
mod digraph;
mod expect;
pub mod explain;
mod finding;
mod graph;
pub mod import;
mod keyset;
mod lint;
pub mod live;
mod name;
pub mod phrase;
pub mod plan;
mod policy;
pub mod probe;
mod queue;
mod route;
mod runtime;
mod snapshot;
mod spelling;
pub mod term;
mod topology;
mod tracing;
pub mod traffic;
mod unmodelled;
mod value;

pub use audit::{Path, paths};
pub use check::{Counts, NodeSummary, Report, check, rule_ids};
pub use cluster_state::NodeStatus;
pub use coverage::{Coverage, Gap, GapKind, Omission, Scope};
pub use expect::{Expected, draft_contracts};
pub use finding::{Break, Cost, Finding, Identity, Location, Missing, Severity};
pub use graph::{Graph, GraphOptions, NoSuchObject};
pub use name::{MAX_NAME_BYTES, Name, escape};
pub use route::{Message, Outcome, Route, Router};
pub use runtime::Node;
pub use snapshot::{NoSuchVhost, Snapshot};
pub use topology::{
    Applied, Binding, Destination, DestinationKind, Exchange, ExchangeType, Extent, Known, Outage,
    Policy, Queue, Vhost,
};
pub use tracing::TracingMark;
pub use value::{Real, Table, Value};
