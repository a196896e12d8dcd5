//! One broker or recording that the console shows, with the people who are signed in to it.
//!
//! Connections share no session, so signing in to one gives nothing of another.
//!
//! The *gate* is the only way to write to a broker. It applies the guards, and records each write
//! in the journal.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::http::HeaderMap;
use serde::Deserialize;
use tempfile::TempDir;
use tokio::time::timeout;
use unrouted_broker::gate::{Gate, Replayed};
use unrouted_broker::{Broker, QueueConsumer, Rights};
use unrouted_core::losses::Losses;
use unrouted_core::{Ignores, Name};

use super::feed::StatusFeed;
use super::link::PageLink;
use super::params::Params;
use super::sent_forms::SentForms;
use super::sessions::{Sessions, UserSession};
use super::throttle::Throttle;
use crate::clock;
use crate::timeline::cache::TimelineCache;
use crate::watch::WatchHandle;

/// How long a page waits for a small answer from the broker. It must be able to say that the broker
/// hangs.
pub(super) const PATIENCE: Duration = Duration::from_secs(3);

pub(crate) struct ConnectionSetup {
    /// What addresses call it. `None` if the console has no other connection.
    pub(crate) id: Option<String>,
    pub(crate) source: ConsoleSource,
    pub(crate) watcher: WatchHandle,
    pub(crate) ignores: Ignores,
}

/// What a connection shows.
pub(crate) enum ConsoleSource {
    Live(Box<LiveBroker>),
    /// Files or the demo. Nobody signs in, and nothing can be written.
    Recording {
        name: String,
        visit: Option<Box<RecordedVisit>>,
    },
}

pub(crate) struct LiveBroker {
    pub(crate) broker: Broker,
    /// This gate has the console's own account, so no page may write with it. Writes use
    /// `PageRequest::gate`, which has the account of the signed-in user.
    pub(crate) gate: Gate,
    pub(crate) history: PathBuf,
    /// `None` if all vhosts are watched.
    pub(crate) only_vhost: Option<Name>,
    pub(crate) earlier_losses: Arc<OnceLock<EarlierLosses>>,
}

/// What the broker's counters held soon after the console had started.
pub(crate) struct EarlierLosses {
    /// Seconds since 1970.
    pub(crate) time: i64,
    pub(crate) losses: Losses,
}

/// What the demo has recorded of a broker, besides a snapshot.
#[derive(Deserialize)]
pub(crate) struct RecordedVisit {
    /// When the recording ends, in seconds since 1970.
    pub(super) time: i64,
    /// The consumers of each queue that has some.
    pub(super) consumers: Vec<(Name, Vec<QueueConsumer>)>,
    /// For some queues: a look at their messages, and the replay that followed.
    pub(super) replays: Vec<(Replayed, Replayed)>,
    /// The history is a file in this folder.
    #[serde(skip)]
    pub(crate) history: Option<(TempDir, PathBuf)>,
}

#[derive(Clone)]
pub(super) struct SignedInUser {
    pub(super) session: Arc<UserSession>,
    pub(super) rights: Arc<Rights>,
}

pub(super) struct Connection {
    pub(super) id: Option<String>,
    pub(super) source: ConsoleSource,
    pub(super) ignores: Ignores,
    pub(super) feed: StatusFeed,
    pub(super) timelines: TimelineCache,
    pub(super) sessions: Sessions,
    pub(super) throttle: Throttle,
    /// The forms that came without a session. They wait for their senders to sign in.
    pub(super) unsent_forms: SentForms,
}

impl Connection {
    pub(super) fn start(setup: ConnectionSetup, sessions: Sessions) -> Self {
        let link_addresses = match &setup.source {
            ConsoleSource::Live(live) => live.broker.link_addresses(),
            ConsoleSource::Recording { .. } => Vec::new(),
        };
        Self {
            id: setup.id,
            source: setup.source,
            ignores: setup.ignores,
            feed: StatusFeed::start(setup.watcher, link_addresses),
            timelines: TimelineCache::default(),
            sessions,
            throttle: Throttle::default(),
            unsent_forms: SentForms::default(),
        }
    }

    /// `None` for a recording.
    pub(super) fn live(&self) -> Option<&LiveBroker> {
        match &self.source {
            ConsoleSource::Live(live) => Some(live),
            ConsoleSource::Recording { .. } => None,
        }
    }

    pub(super) fn recorded_visit(&self) -> Option<&RecordedVisit> {
        match &self.source {
            ConsoleSource::Live(_) => None,
            ConsoleSource::Recording { visit, .. } => visit.as_deref(),
        }
    }

    /// `None` for a recording that has no history.
    pub(super) fn history(&self) -> Option<&Path> {
        if let Some(live) = self.live() {
            return Some(&live.history);
        }
        let (_, path) = self.recorded_visit()?.history.as_ref()?;
        Some(path)
    }

    /// Seconds since 1970. The time stands still at the end of a recording.
    pub(super) fn now(&self) -> i64 {
        self.recorded_visit()
            .map_or_else(clock::now, |visit| visit.time)
    }

    /// Its name among several connections.
    pub(super) fn title(&self) -> &str {
        match &self.source {
            ConsoleSource::Live(_) => self.id.as_deref().unwrap_or("this broker"),
            ConsoleSource::Recording { name, .. } => name,
        }
    }

    pub(super) fn link(&self, path: &str) -> PageLink {
        let link = PageLink::new(path, Params::default());
        match &self.id {
            Some(id) => link.with("connection", id.as_bytes()),
            None => link,
        }
    }

    /// The user whose session a request's cookie names.
    ///
    /// While the broker does not answer, the last known rights apply. People need the console most
    /// at such a time, and the broker still checks their writes.
    pub(super) async fn signed_in_user(
        self: &Arc<Self>,
        headers: &HeaderMap,
    ) -> Option<SignedInUser> {
        let session = self.sessions.find(headers)?;
        if session.claim_rights_reload() {
            let connection = Arc::clone(self);
            let asker = Arc::clone(&session);
            // The task goes on if the page stops waiting, so that a slow answer counts too.
            let reload = tokio::spawn(async move { connection.reload_rights(&asker).await });
            if let Ok(Ok(Ok(None))) = timeout(PATIENCE, reload).await {
                return None;
            }
        }
        let rights = session.cached_rights();
        Some(SignedInUser { session, rights })
    }

    /// Asks the broker now. If it no longer accepts the login, the session ends.
    pub(super) async fn reload_rights(
        &self,
        session: &UserSession,
    ) -> Result<Option<Arc<Rights>>, unrouted_broker::Error> {
        let Some(live) = self.live() else {
            return Ok(None);
        };
        let Some(rights) = live.broker.rights_of(&session.login).await? else {
            self.sessions.end(session);
            return Ok(None);
        };
        let rights = Arc::new(rights);
        session.set_rights(Arc::clone(&rights));
        Ok(Some(rights))
    }
}
