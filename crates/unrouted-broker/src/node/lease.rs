//! Keeps a relay alive that was started through rabbitmqctl.
//!
//! The *relay* is our script on the node. A command such as `kubectl exec` gives no way to send it
//! anything, and can leave it running when we end. So it has a *lease*: it ends unless it is
//! renewed in time. Every other job through the same command renews it, at no further cost.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;
use unrouted_core::term::{Term, decode_prefix};

/// Clones share the lease.
#[derive(Clone, Default)]
pub(super) struct Lease(Arc<Mutex<Option<Held>>>);

struct Held {
    /// The process on the node that takes the renewals, as an encoded pid.
    watchdog: Vec<u8>,
    renewed: Instant,
}

impl Lease {
    /// How long a lease lasts. With the default timeout, that is more than the watcher's longest
    /// pause between two reads.
    pub(super) fn duration(timeout: Duration) -> Duration {
        timeout.saturating_mul(6).max(Duration::from_secs(30))
    }

    /// Takes the lease, if this is the relay's page about it.
    pub(super) fn take_from(&self, page: &[u8]) -> bool {
        if let Ok((Term::Tuple(fields), _)) = decode_prefix(page)
            && let [_, tag, Term::Handle(watchdog)] = &fields[..]
            && tag.is_atom("lease")
        {
            *self.lock() = Some(Held {
                watchdog: watchdog.to_vec(),
                renewed: Instant::now(),
            });
            return true;
        }
        false
    }

    pub(super) fn end(&self) {
        *self.lock() = None;
    }

    /// The pid to send `renew` to, or an atom if there is no lease.
    pub(super) fn watchdog(&self) -> Term<'static> {
        match &*self.lock() {
            Some(held) => Term::Handle(held.watchdog.clone().into()),
            None => Term::atom("none"),
        }
    }

    /// A job that began at this time has succeeded.
    pub(super) fn renewed(&self, at: Instant) {
        if let Some(held) = &mut *self.lock() {
            held.renewed = held.renewed.max(at);
        }
    }

    /// How long ago it was renewed.
    pub(super) fn age(&self) -> Option<Duration> {
        self.lock().as_ref().map(|held| held.renewed.elapsed())
    }

    fn lock(&self) -> MutexGuard<'_, Option<Held>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
