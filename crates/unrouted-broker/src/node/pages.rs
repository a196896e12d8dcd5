//! What both kinds of node access share about receiving a script's pages.
//!
//! A *page* is one encoded piece of a script's output. The *relay* (`relay.erl`) is the script that
//! starts a job on the cluster's members and passes their pages on to us.

use std::time::Duration;

use unrouted_core::live::LiveError;

/// Takes one encoded page.
pub(crate) type PageSink<'a> = &'a mut (dyn FnMut(&[u8]) -> Result<(), LiveError> + Send);

/// We wait this much longer for a page than the relay does, so that the relay has time to say which
/// member is silent.
pub(super) const EXTRA_WAIT: Duration = Duration::from_secs(5);
