//! The state that all requests share.
//!
//! The *gate* is the only way to write to a broker. It applies the guards, and records each write
//! in the journal.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::RwLock;
use unrouted_broker::gate::Gate;
use unrouted_broker::history::History;
use unrouted_broker::{Broker, Rights};
use unrouted_core::Name;

use super::feed::StatusFeed;
use super::security::Exposure;
use super::sessions::{Sessions, UserSession};
use super::throttle::Throttle;
use crate::watch::WatchHandle;

/// What the console shows.
pub(crate) enum ConsoleSource {
    Live(Arc<LiveBroker>),
    /// Files or the demo. Nobody signs in, and nothing can be written.
    Recording {
        name: String,
    },
}

pub(crate) struct LiveBroker {
    pub(crate) broker: Broker,
    /// This gate has the console's own account, so no page may write with it. Writes use
    /// `PageRequest::gate`, which has the account of the signed-in user.
    pub(crate) gate: Gate,
    pub(crate) history: History,
    /// `None` if all vhosts are watched.
    pub(crate) only_vhost: Option<Name>,
}

pub(crate) struct Console {
    pub(super) source: ConsoleSource,
    pub(super) exposure: Exposure,
    pub(super) feed: StatusFeed,
    pub(super) sessions: Sessions,
    pub(super) throttle: Throttle,
    /// Each request holds a read lock while it runs. Shutdown waits for the write lock.
    pub(super) running_requests: Arc<RwLock<()>>,
    runtime: tokio::runtime::Handle,
}

impl Console {
    pub(crate) fn new(
        source: ConsoleSource,
        watcher: WatchHandle,
        exposure: Exposure,
        port: u16,
        session_lifetime: Duration,
    ) -> Self {
        Self {
            source,
            feed: StatusFeed::start(watcher),
            sessions: Sessions::new(&exposure, port, session_lifetime),
            exposure,
            throttle: Throttle::default(),
            running_requests: Arc::default(),
            runtime: tokio::runtime::Handle::current(),
        }
    }

    /// `None` for a recording.
    pub(super) fn live(&self) -> Option<&Arc<LiveBroker>> {
        match &self.source {
            ConsoleSource::Live(live) => Some(live),
            ConsoleSource::Recording { .. } => None,
        }
    }

    /// Lets a page, which runs on a blocking thread, call async code.
    pub(super) fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }

    /// The session's rights, or `None` if the broker no longer accepts its login.
    ///
    /// While the broker does not answer, the last known rights apply. People need the console most
    /// at such a time, and the broker still checks their writes.
    pub(super) fn current_rights(&self, session: &UserSession) -> Option<Arc<Rights>> {
        if session.claim_rights_reload()
            && let Ok(rights) = self.reload_rights(session)
        {
            return rights;
        }
        Some(session.cached_rights())
    }

    /// Asks the broker now. If it no longer accepts the login, the session ends.
    pub(super) fn reload_rights(
        &self,
        session: &UserSession,
    ) -> Result<Option<Arc<Rights>>, unrouted_broker::Error> {
        let Some(live) = self.live() else {
            return Ok(None);
        };
        let Some(rights) = self.block_on(live.broker.rights_of(&session.login))? else {
            self.sessions.end(session);
            return Ok(None);
        };
        let rights = Arc::new(rights);
        session.set_rights(Arc::clone(&rights));
        Ok(Some(rights))
    }
}
