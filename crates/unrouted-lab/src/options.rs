//! The choices that a caller has when it starts a lab.
//!
//! A lab is a throwaway RabbitMQ cluster on loopback.

use std::path::PathBuf;

/// The database in which RabbitMQ keeps its exchanges, queues and bindings.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Store {
    /// The default before RabbitMQ 4.2. It was removed in 4.3.
    Mnesia,
    /// Available from RabbitMQ 3.13, and the default from 4.2.
    Khepri,
}

/// How the nodes of a lab are configured.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// `None` means the version's own default.
    pub store: Option<Store>,
    /// A folder with `ca.pem`, `server.pem` and `server.key`. With it, the nodes use TLS, and every
    /// TLS port asks for a client certificate.
    pub tls: Option<PathBuf>,
    /// More lines for `rabbitmq.conf`.
    pub configuration: Vec<String>,
    /// More plugins. Management, Prometheus and the consistent hash exchange are always enabled.
    pub plugins: Vec<String>,
}
