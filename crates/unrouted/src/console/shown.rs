//! The watcher's latest state, indexed before any page asks for it.

use std::sync::Arc;

use tokio::sync::watch;
use unrouted_core::explain::{Explainer, Outline};

use crate::watch::{Examined, Handle, Status};

self_cell::self_cell!(
    pub(super) struct Index {
        owner: Arc<Examined>,
        #[not_covariant]
        dependent: Explainer,
    }
);

#[derive(Clone, Default)]
pub(super) struct Shown {
    pub(super) status: Status,
    /// Of the status's last check.
    pub(super) index: Option<Arc<Index>>,
}

pub(super) struct Feed {
    watcher: Handle,
    shown: watch::Receiver<Shown>,
}

fn index(examined: Arc<Examined>) -> Arc<Index> {
    Arc::new(Index::new(examined, |examined| {
        let explainer = Explainer::new(&examined.snapshot);
        examined
            .snapshot
            .vhosts
            .keys()
            .filter_map(|vhost| explainer.outline(vhost))
            .for_each(Outline::prepare);
        explainer
    }))
}

impl Feed {
    pub(super) fn start(watcher: Handle) -> Self {
        let (mut changes, (sender, shown)) =
            (watcher.status.clone(), watch::channel(Shown::default()));
        tokio::spawn(async move {
            loop {
                let (status, known) = (
                    changes.borrow_and_update().clone(),
                    sender.borrow().index.clone(),
                );
                let index = match (status.examined.clone(), known) {
                    (Some(examined), Some(known))
                        if Arc::ptr_eq(&examined, known.borrow_owner()) =>
                    {
                        Some(known)
                    }
                    (examined, _) => tokio::task::spawn_blocking(|| examined.map(index))
                        .await
                        .ok()
                        .flatten(),
                };
                let outdated = sender.send_replace(Shown { status, index });
                // Freeing a large snapshot would hold up every request.
                tokio::task::spawn_blocking(|| drop(outdated));
                if changes.changed().await.is_err() {
                    return;
                }
            }
        });
        Self { watcher, shown }
    }

    pub(super) fn now(&self) -> Shown {
        self.shown.borrow().clone()
    }

    /// Ends when pages show what was true at the call, or that the broker is away.
    pub(super) async fn refresh(&self) {
        self.watcher.refresh().await;
        let attempts = self.watcher.now().attempts;
        let _ = self
            .shown
            .clone()
            .wait_for(|shown| shown.status.attempts >= attempts)
            .await;
    }
}
