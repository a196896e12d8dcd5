//! Throwaway RabbitMQ nodes on loopback, and ways to break their bindings.
//!
//! `unrouted lab` and the tests both use this crate. It shares no code with the product's
//! transports, so what it observes is independent evidence. It is the only code that writes to a
//! broker's tables, and it writes only to nodes that it started.

mod client;
mod cluster;
mod damage;
mod eval;
mod incident;
mod install;
mod load;
mod node;
mod node_files;
mod options;
mod ports;
mod preload;
mod supervised;
pub mod teaching;

pub use client::{Answer, Client, table};
pub use cluster::{Cluster, running};
pub use damage::{Damage, Fault, Reach};
pub use incident::{Incident, restart_incident, restart_under_clients};
pub use install::Server;
pub use load::{binding_key, load};
pub use node::Node;
pub use options::{Options, Store};
