//! A look at a queue's messages, or a replay of them, that runs beside the requests.
//!
//! A *look* takes every message and gives it back, to sort the messages into groups. Both can take
//! long, so a page shows their progress.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::{Notify, watch};
use unrouted_broker::gate::{Gate, ReplayOptions, Replayed};
use unrouted_broker::{Progress, Stage};
use unrouted_core::Name;

use super::problem::Problem;
use crate::batch::saving;
use crate::clock;

static NEXT_NUMBER: AtomicU64 = AtomicU64::new(1);

pub(super) struct ReplayJob {
    /// A later job has a higher number.
    pub(super) number: u64,
    pub(super) vhost: Name,
    pub(super) options: ReplayOptions,
    /// `None` until the first messages are taken.
    progress: watch::Sender<Option<Progress>>,
    stop: Notify,
    ending: OnceLock<Ending>,
}

pub(super) struct Ending {
    /// Seconds since 1970.
    pub(super) time: i64,
    pub(super) result: Result<Replayed, Problem>,
}

impl ReplayJob {
    pub(super) fn new(vhost: Name, options: ReplayOptions) -> Self {
        Self {
            number: NEXT_NUMBER.fetch_add(1, Ordering::Relaxed),
            vhost,
            options,
            progress: watch::Sender::new(None),
            stop: Notify::new(),
            ending: OnceLock::new(),
        }
    }

    /// Runs until the job has ended. It stops early if `shutdown` ends.
    pub(super) async fn run(&self, mut gate: Gate, shutdown: impl Future<Output = ()>) {
        let stop = async {
            tokio::select! {
                () = shutdown => {}
                () = self.stop.notified() => {}
            }
        };
        let observe = |progress: Progress| {
            if progress.stage == Stage::Replaying {
                self.progress.send_replace(Some(progress));
            }
        };
        let replaying = gate.replay(&self.vhost, &self.options, None, stop, &observe);
        let mut result = replaying.await.map_err(Problem::from);
        if let Ok(report) = &mut result
            && !report.rescued.is_empty()
        {
            // A page may be closed, so the only copies go into a file.
            let note = saving::keep_rescued(&report.rescued, &self.vhost);
            let advice = "That file is on the console's machine, so tell the person who runs it";
            report.notes.push(format!("{note}. {advice}"));
        }
        let time = clock::now();
        self.ending.get_or_init(|| Ending { time, result });
        self.progress.send_modify(|_| {});
    }

    /// The copies that are on their way still get their answers.
    pub(super) fn stop(&self) {
        self.stop.notify_one();
    }

    pub(super) async fn until_ended(&self) {
        let mut changes = self.progress.subscribe();
        // `self` holds the sender, so this cannot fail.
        let _ = changes.wait_for(|_| !self.is_running()).await;
    }

    pub(super) fn progress(&self) -> Option<Progress> {
        *self.progress.borrow()
    }

    pub(super) fn ending(&self) -> Option<&Ending> {
        self.ending.get()
    }

    pub(super) fn is_running(&self) -> bool {
        self.ending().is_none()
    }
}
