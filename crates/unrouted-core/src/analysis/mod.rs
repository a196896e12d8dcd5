//! Questions about a snapshot. Each is answered with findings, an explanation or a picture.

pub(crate) mod across_links;
mod advancing;
pub(crate) mod audit;
pub(crate) mod bridge;
pub mod changes;
pub(crate) mod check;
pub(crate) mod cluster;
pub mod diff;
pub(crate) mod expect;
pub mod explain;
pub(crate) mod following;
pub(crate) mod graph;
pub(crate) mod links;
pub(crate) mod lint;
/// Only re-exports: the types for a live read are defined in `read::live` and `second_look`.
pub mod live;
pub mod losses;
pub mod probe;
pub(crate) mod second_look;
pub mod traffic;
pub(crate) mod upgrade;
