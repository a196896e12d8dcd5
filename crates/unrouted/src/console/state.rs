//! The state that all requests share.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{RwLock, watch};

use super::connection::{Connection, ConnectionSetup};
use super::params::Params;
use super::security::Exposure;
use super::sessions::Sessions;

/// What a console is started with.
#[derive(Default)]
pub(crate) struct Connections {
    /// There is at least one.
    pub(crate) served: Vec<ConnectionSetup>,
    /// The names of the connections that were asked for, but could not be set up.
    pub(crate) unserved: Vec<String>,
    /// Whether an address that names no connection means the first one.
    pub(crate) has_default: bool,
}

pub(crate) struct Console {
    pub(super) exposure: Exposure,
    pub(super) connections: Vec<Arc<Connection>>,
    pub(super) unserved: Vec<String>,
    has_default: bool,
    /// Each request and each replay holds a read lock while it runs. Shutdown waits for the write
    /// lock.
    pub(super) running_requests: Arc<RwLock<()>>,
    /// A replay stops when this becomes true.
    pub(super) is_stopping: watch::Sender<bool>,
    runtime: tokio::runtime::Handle,
}

impl Console {
    pub(crate) fn new(
        connections: Connections,
        exposure: Exposure,
        port: u16,
        session_lifetime: Duration,
    ) -> Self {
        let start = |setup: ConnectionSetup| {
            let sessions = Sessions::new(&exposure, port, setup.id.as_deref(), session_lifetime);
            Arc::new(Connection::start(setup, sessions))
        };
        Self {
            connections: connections.served.into_iter().map(start).collect(),
            unserved: connections.unserved,
            has_default: connections.has_default,
            exposure,
            running_requests: Arc::default(),
            is_stopping: watch::Sender::new(false),
            runtime: tokio::runtime::Handle::current(),
        }
    }

    /// The connection that a request is for. `None` if it names none of ours.
    pub(super) fn connection_for(&self, params: &Params) -> Option<&Arc<Connection>> {
        let Some(wanted) = params.get("connection") else {
            return self.has_default.then(|| &self.connections[0]);
        };
        let mut all = self.connections.iter();
        all.find(|connection| connection.id.as_deref().is_some_and(|id| wanted == *id))
    }

    pub(super) fn has_several(&self) -> bool {
        self.connections.len() + self.unserved.len() > 1
    }

    /// Lets a page, which runs on a blocking thread, call async code.
    pub(super) fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }
}
