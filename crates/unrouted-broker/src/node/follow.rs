//! Follows the event stream of every member, through one node.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use unrouted_core::Name;
use unrouted_core::changes::{Following, Interruption};
use unrouted_core::live::LiveError;

use super::lease::Lease;
use super::script::{self, FOLLOW_RELAY};
use super::{Ctl, NodeAccess, NodeJob};
use crate::clock;
use crate::error::{Error, ErrorKind};

impl NodeAccess {
    /// Gives the events of every member to `following`, until the connection fails. It changes
    /// nothing on the broker, and what it starts there ends when this future is dropped.
    pub async fn follow(
        &self,
        vhost: Option<&Name>,
        timeout: Duration,
        following: &Mutex<Following>,
    ) -> Error {
        let accept = |page: &[u8]| lock(following).accept(page, clock::moment());
        let result = match self {
            Self::Dist(dist) => {
                let payload = script::follow_payload(vhost, None, timeout);
                dist.run(FOLLOW_RELAY, &payload, timeout, &mut |page| accept(page))
                    .await
            }
            Self::Ctl(ctl) => self.follow_through(ctl, vhost, timeout, accept).await,
        };
        lock(following).interrupt(None, Interruption::ConnectionLost, 0);
        result.err().unwrap_or_else(|| {
            Error::new(
                ErrorKind::ConnectionLost,
                "the node's stream of events ended",
                "Check that the node is running.",
            )
        })
    }

    async fn follow_through(
        &self,
        ctl: &Ctl,
        vhost: Option<&Name>,
        timeout: Duration,
        accept: impl Fn(&[u8]) -> Result<(), LiveError> + Send + Sync,
    ) -> Result<(), Error> {
        let duration = Lease::duration(timeout);
        let payload = script::follow_payload(vhost, Some(duration), timeout);
        // An earlier relay may still be running, and must not be renewed.
        ctl.lease.end();
        let mut has_lease = false;
        let mut sink = |page: &[u8]| {
            has_lease = has_lease || ctl.lease.take_from(page);
            accept(page)
        };
        let keep_renewing = async {
            loop {
                tokio::time::sleep(duration / 12).await;
                if ctl.lease.age() > Some(duration / 4 * 3) {
                    // If this fails, the lease runs out and the stream ends.
                    let _ = self.membership(NodeJob::Identify, timeout).await;
                }
            }
        };
        let result = tokio::select! {
            result = ctl.run(FOLLOW_RELAY, &payload, timeout, &mut sink) => result,
            result = keep_renewing => result,
        };
        ctl.lease.end();
        result
    }
}

pub(crate) fn lock(following: &Mutex<Following>) -> MutexGuard<'_, Following> {
    following.lock().unwrap_or_else(PoisonError::into_inner)
}
