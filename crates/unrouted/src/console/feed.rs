//! Follows the watcher, and indexes each new check in the background so that no page waits for it.
//!
//! To *index* a check is to prepare the `Explainer` from which pages look up routes and bindings.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use unrouted_core::explain::{Explainer, Outline};
use unrouted_core::{Destination, Name};

use crate::watch::{CheckedSnapshot, WatchHandle, WatchStatus};

/// The broker updates the counts of a queue every five seconds.
const UNTIL_COUNTS_ARE_NEW: Duration = Duration::from_millis(6500);

/// The hosts by which links may know a cluster, each with its AMQP port if that is known.
type LinkAddresses = Arc<[(String, Option<u16>)]>;

self_cell::self_cell!(
    /// A check, together with the index that borrows its snapshot.
    pub(super) struct IndexedCheck {
        owner: Arc<CheckedSnapshot>,
        #[not_covariant]
        dependent: Index,
    }
);

pub(super) struct Index<'check> {
    pub(super) explainer: Explainer<'check>,
    /// Each alternate exchange and each first target of dead letters, with its vhost.
    pub(super) diversion_targets: BTreeSet<(Name, Destination)>,
}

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
    counts_changed: Arc<Notify>,
    pub(super) link_addresses: LinkAddresses,
}

impl StatusFeed {
    pub(super) fn start(watcher: WatchHandle, link_addresses: Vec<(String, Option<u16>)>) -> Self {
        let (sender, latest) = watch::channel(IndexedStatus::default());
        let link_addresses = LinkAddresses::from(link_addresses);
        let counts_changed = Arc::new(Notify::new());
        let statuses = watcher.status.clone();
        tokio::spawn(follow(statuses, sender, Arc::clone(&link_addresses)));
        tokio::spawn(check_late_counts(
            watcher.clone(),
            Arc::clone(&counts_changed),
        ));
        Self {
            watcher,
            latest,
            counts_changed,
            link_addresses,
        }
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

    /// Asks for a check now, and for another when the broker has surely updated its counts.
    pub(super) fn note_moved_messages(&self) {
        self.watcher.request_check();
        self.counts_changed.notify_one();
    }
}

async fn check_late_counts(watcher: WatchHandle, counts_changed: Arc<Notify>) {
    loop {
        counts_changed.notified().await;
        sleep(UNTIL_COUNTS_ARE_NEW).await;
        watcher.request_check();
    }
}

/// Passes on each status with its index, until the watcher ends.
async fn follow(
    mut statuses: watch::Receiver<WatchStatus>,
    sender: watch::Sender<IndexedStatus>,
    addresses: LinkAddresses,
) {
    loop {
        let status = statuses.borrow_and_update().clone();
        let previous = sender.borrow().check.clone();
        let check = reuse_or_index(&status, previous, Arc::clone(&addresses)).await;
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
    addresses: LinkAddresses,
) -> Option<Arc<IndexedCheck>> {
    let check = status.checked.clone()?;
    if let Some(previous) = previous
        && Arc::ptr_eq(&check, previous.borrow_owner())
    {
        return Some(previous);
    }
    let indexing = spawn_blocking(move || Arc::new(index(check, &addresses)));
    indexing.await.ok()
}

fn index(check: Arc<CheckedSnapshot>, addresses: &LinkAddresses) -> IndexedCheck {
    IndexedCheck::new(check, |check| {
        let explainer = Explainer::new(&check.snapshot).known_as(addresses);
        let mut diversion_targets = BTreeSet::new();
        for vhost in check.snapshot.vhosts.keys() {
            if let Some(outline) = explainer.outline(vhost) {
                outline.prepare();
                let targets = find_diversion_targets(outline).into_iter();
                diversion_targets.extend(targets.map(|target| (vhost.clone(), target)));
            }
        }
        Index {
            explainer,
            diversion_targets,
        }
    })
}

fn find_diversion_targets(outline: Outline) -> Vec<Destination> {
    let mut targets = Vec::new();
    for (exchange, _) in outline.exchanges() {
        if let Ok(Some(alternate)) = outline.alternate(exchange) {
            targets.push(Destination::exchange(alternate.exchange));
        }
    }
    for queue in outline.vhost().queues.keys() {
        if let Ok(Some(target)) = outline.dead_letters(queue) {
            if target.exchange.is_empty() {
                targets.extend(target.key.map(Destination::queue));
            }
            targets.push(Destination::exchange(target.exchange));
        }
    }
    targets
}
