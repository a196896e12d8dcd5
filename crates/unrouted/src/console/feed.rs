//! Follows the watcher, and indexes each new check in the background so that no page waits for it.
//!
//! To *index* a check is to prepare the `Explainer` from which pages look up routes and bindings.

use std::sync::Arc;

use tokio::sync::watch;
use tokio::task::spawn_blocking;
use unrouted_core::explain::Explainer;

use crate::watch::{CheckedSnapshot, WatchHandle, WatchStatus};

self_cell::self_cell!(
    /// A check, together with the `Explainer` that borrows its snapshot.
    pub(super) struct IndexedCheck {
        owner: Arc<CheckedSnapshot>,
        #[not_covariant]
        dependent: Explainer,
    }
);

/// The watcher's status, as pages use it. Cheap to clone.
#[derive(Clone, Default)]
pub(super) struct IndexedStatus {
    pub(super) status: WatchStatus,
    /// The last check in `status`, if there is one.
    pub(super) check: Option<Arc<IndexedCheck>>,
}

pub(super) struct StatusFeed {
    watcher: WatchHandle,
    latest: watch::Receiver<IndexedStatus>,
}

impl StatusFeed {
    pub(super) fn start(watcher: WatchHandle) -> Self {
        let (sender, latest) = watch::channel(IndexedStatus::default());
        tokio::spawn(follow(watcher.status.clone(), sender));
        Self { watcher, latest }
    }

    pub(super) fn latest(&self) -> IndexedStatus {
        self.latest.borrow().clone()
    }

    /// Asks for a new check. Returns when pages show its result, or that the broker cannot be read.
    pub(super) async fn refresh(&self) {
        self.watcher.refresh().await;
        // The watcher has now tried the check. Pages show it only once it is indexed, so wait for
        // an indexed status that counts as many attempts.
        let attempts = self.watcher.latest_status().attempts;
        let mut latest = self.latest.clone();
        // An error means that the watcher has ended, so there is nothing to wait for.
        let _ = latest
            .wait_for(|indexed| indexed.status.attempts >= attempts)
            .await;
    }
}

/// Passes on each status with its index, until the watcher ends.
async fn follow(mut statuses: watch::Receiver<WatchStatus>, sender: watch::Sender<IndexedStatus>) {
    loop {
        let status = statuses.borrow_and_update().clone();
        let previous = sender.borrow().check.clone();
        let check = reuse_or_index(&status, previous).await;
        let outdated = sender.send_replace(IndexedStatus { status, check });
        // Freeing a large snapshot on this thread would delay every request.
        spawn_blocking(|| drop(outdated));
        if statuses.changed().await.is_err() {
            return;
        }
    }
}

/// The index of the status's last check. `previous` is reused if it is of the same check, because
/// the status also changes when only the rates are new. `None` before the first check, or if
/// indexing panicked.
async fn reuse_or_index(
    status: &WatchStatus,
    previous: Option<Arc<IndexedCheck>>,
) -> Option<Arc<IndexedCheck>> {
    let check = status.checked.clone()?;
    if let Some(previous) = previous
        && Arc::ptr_eq(&check, previous.borrow_owner())
    {
        return Some(previous);
    }
    spawn_blocking(|| Arc::new(index(check))).await.ok()
}

fn index(check: Arc<CheckedSnapshot>) -> IndexedCheck {
    IndexedCheck::new(check, |check| {
        let explainer = Explainer::new(&check.snapshot);
        for vhost in check.snapshot.vhosts.keys() {
            if let Some(outline) = explainer.outline(vhost) {
                outline.prepare();
            }
        }
        explainer
    })
}
