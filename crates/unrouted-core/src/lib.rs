//! The analyses behind `unrouted`. Nothing here touches a socket, a file or a clock.
//!
//! Every source becomes a [`Snapshot`]: a live cluster through [`live`], files through [`import`].
//! [`check`] looks for faults in a snapshot, and a [`Router`] says where a message would go.

mod analysis;
#[cfg(test)]
mod layer_tests;
mod model;
pub mod plan;
mod read;
mod routing;

pub use analysis::changes;
pub use analysis::diff;
pub use analysis::explain;
pub use analysis::live;
pub use analysis::losses;
pub use analysis::probe;
pub use analysis::traffic;
pub use model::phrase;
pub use read::import;
pub use read::term;

pub use analysis::audit::{Path, paths};
pub use analysis::check::{Counts, NodeSummary, Report, check, rule_ids};
pub use analysis::expect::{Expected, draft_contracts, draft_contracts_excluding};
pub use analysis::graph::{Graph, GraphOptions, NoSuchObject};
pub use analysis::upgrade::{BadVersion, TargetVersion};
pub use model::cluster_state::NodeStatus;
pub use model::coverage::{Coverage, Omission, Scope};
pub use model::exclusions::Exclusions;
pub use model::finding::{Break, Cost, Finding, Identity, Location, Missing, Severity};
pub use model::gap::{Gap, GapKind};
pub use model::ignore::{BadIgnore, Ignores};
pub use model::name::{MAX_NAME_BYTES, Name, escape};
pub use model::node::Node;
pub use model::rule::{Cause, Rule};
pub use model::snapshot::{NoSuchVhost, Snapshot};
pub use model::topology::{
    Applied, Binding, Destination, DestinationKind, Exchange, ExchangeType, Extent, Known, Outage,
    Policy, Queue, Vhost,
};
pub use model::tracing_mark::TracingMark;
pub use model::value::{Real, Table, Value};
pub use routing::route::{Message, Outcome, Route, Router};
