//! Node access: two ways to run the same scripts on a cluster and get their pages back.

mod ctl;
mod dist;
mod membership;
mod script;

use std::time::Duration;

pub use ctl::Ctl;
pub use dist::Dist;
pub(crate) use membership::Membership;
pub(crate) use script::Job;
use unrouted_core::live::LiveError;

use crate::Error;

/// How much longer than the relay we wait, so that it is the relay that names a silent member.
const GRACE: Duration = Duration::from_secs(5);

/// Takes one page.
pub(crate) type Sink<'a> = &'a mut (dyn FnMut(&[u8]) -> Result<(), LiveError> + Send);

#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum NodeAccess {
    Dist(Dist),
    Ctl(Ctl),
}

impl NodeAccess {
    /// `timeout` bounds each silence, and not the whole job.
    pub(crate) async fn run(
        &self,
        job: Job<'_>,
        timeout: Duration,
        sink: Sink<'_>,
    ) -> Result<(), Error> {
        let payload = job.payload(timeout).map_err(LiveError::from)?;
        match self {
            Self::Dist(dist) => dist.run(&payload, timeout, sink).await,
            Self::Ctl(ctl) => ctl.run(&payload, timeout, sink).await,
        }
    }

    /// Linux allows 128 kB in one argument, which has to hold the scripts too, all in base64.
    pub(crate) fn largest_request(&self) -> usize {
        match self {
            Self::Dist(_) => usize::MAX,
            Self::Ctl(_) => 64 << 10,
        }
    }
}
