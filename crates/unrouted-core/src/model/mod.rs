//! What every other layer speaks of: names, values, topologies, snapshots, coverage and findings.

pub(crate) mod changes;
pub(crate) mod clients;
pub(crate) mod cluster_state;
pub(crate) mod coverage;
pub(crate) mod digraph;
pub(crate) mod drop_timeline;
pub(crate) mod finding;
pub(crate) mod gap;
pub(crate) mod ignore;
pub(crate) mod links;
pub(crate) mod name;
pub(crate) mod node;
pub(crate) mod permissions;
pub mod phrase;
pub(crate) mod protocols;
pub(crate) mod queue_type;
pub(crate) mod recheck;
pub(crate) mod rule;
pub(crate) mod snapshot;
pub(crate) mod spelling;
pub(crate) mod topology;
pub(crate) mod tracing_mark;
pub(crate) mod traffic;
pub(crate) mod unmodelled;
pub(crate) mod value;
pub(crate) mod version;
