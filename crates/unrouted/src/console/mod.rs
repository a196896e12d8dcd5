//! The web console: pages made on the server, from what one watcher has read, with every write through the gate.
//!
//! A request passes `server`, `protect` and `routes`, and is answered by a function in `pages`. Those are plain
//! blocking functions, each on a thread that a closed tab cannot cancel.

mod fields;
mod layout;
mod listing;
mod pages;
mod params;
mod protect;
mod reply;
mod route;
mod routes;
mod server;
mod sessions;
mod shown;
mod throttle;
mod visit;
mod widgets;

use std::time::Duration;

use unrouted_broker::Broker;
use unrouted_broker::gate::Gate;
use unrouted_broker::history::History;

pub(crate) use protect::Exposure;
pub(crate) use server::{Door, serve};

use crate::watch::Handle;
use sessions::Sessions;
use shown::Feed;
use throttle::Throttle;

pub(crate) enum Backing {
    Live(Box<Live>),
    /// Files, by what to call them. There is nobody to sign in to, and nothing to write to.
    Recording(String),
}

pub(crate) struct Live {
    pub(crate) broker: Broker,
    /// Never used as it is, but only on behalf of someone who has signed in.
    pub(crate) gate: Gate,
    pub(crate) history: History,
    /// The only one that is watched.
    pub(crate) vhost: Option<unrouted_core::Name>,
}

pub(crate) struct Console {
    backing: Backing,
    exposure: Exposure,
    feed: Feed,
    sessions: Sessions,
    throttle: Throttle,
    runtime: tokio::runtime::Handle,
}

impl Console {
    pub(crate) fn new(
        backing: Backing,
        watcher: Handle,
        exposure: Exposure,
        port: u16,
        session_lifetime: Duration,
    ) -> Self {
        Self {
            backing,
            exposure,
            feed: Feed::start(watcher),
            sessions: Sessions::new(port, session_lifetime),
            throttle: Throttle::default(),
            runtime: tokio::runtime::Handle::current(),
        }
    }

    fn live(&self) -> Option<&Live> {
        if let Backing::Live(live) = &self.backing {
            Some(live)
        } else {
            None
        }
    }

    fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }
}
