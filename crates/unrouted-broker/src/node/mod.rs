//! Node access: runs our Erlang scripts on a cluster, over Erlang distribution or rabbitmqctl.
//!
//! A *job* says which scripts to run, and on which nodes. Their output comes back in encoded
//! pieces, called *pages*.

mod ctl;
mod dist;
mod follow;
mod lease;
mod membership;
mod pages;
mod script;

use std::time::{Duration, Instant};

use unrouted_core::live::LiveError;

pub use ctl::Ctl;
pub use dist::Dist;
pub(crate) use dist::DistPort;
pub(crate) use follow::lock;
pub(crate) use membership::Membership;
use pages::PageSink;
pub(crate) use script::NodeJob;

use crate::error::Error;

/// A way to run scripts on a cluster's nodes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum NodeAccess {
    Dist(Dist),
    Ctl(Ctl),
}

impl NodeAccess {
    /// Runs a job, and gives each page to `sink`. `timeout` limits how long a node may send
    /// nothing, and not the whole job.
    pub(crate) async fn run(
        &self,
        job: NodeJob<'_>,
        timeout: Duration,
        sink: PageSink<'_>,
    ) -> Result<(), Error> {
        let payload = job.payload(timeout).map_err(LiveError::from)?;
        let started = Instant::now();
        let result = match self {
            Self::Dist(dist) => dist.run(script::RELAY, &payload, timeout, sink).await,
            Self::Ctl(ctl) => ctl.run(script::RELAY, &payload, timeout, sink).await,
        };
        tracing::debug!(
            job = job.name(),
            took = ?started.elapsed(),
            succeeded = result.is_ok(),
            "ran a script on the cluster"
        );
        result
    }

    /// The most bytes that one job's request may have.
    pub(crate) fn largest_request(&self) -> usize {
        match self {
            Self::Dist(_) => usize::MAX,
            // Linux allows 128 kB in one argument. The request and the scripts must fit into it
            // together, in base64.
            Self::Ctl(_) => 64 << 10,
        }
    }

    /// Asks which cluster the node is in. `job` is [`NodeJob::Identify`] or
    /// [`NodeJob::IdentifyAll`].
    pub(crate) async fn membership(
        &self,
        job: NodeJob<'_>,
        timeout: Duration,
    ) -> Result<Membership, Error> {
        let mut membership = Membership::default();
        self.run(job, timeout, &mut |page| membership.accept(page))
            .await?;
        // Every node that answers gives a name, so the output must have been cut short.
        if membership.all_names.is_empty() {
            return Err(LiveError::Unfinished.into());
        }
        Ok(membership)
    }
}
