//! Lets Prometheus see the first loss of each series of `unrouted_lost_messages_total`.
//!
//! `increase()` needs two samples. So a series that Prometheus has not seen is shown to it as 0
//! once. Other readers, such as `curl`, always get the true counts.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::LossStatus;
use super::series::LossLabels;

type Counts = Arc<BTreeMap<LossLabels, u64>>;

/// The series of Prometheus's last scrape. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct LastScrape(Arc<Mutex<Option<Counts>>>);

impl LastScrape {
    /// Sets the counts of new series to 0. The first scrape of a run changes nothing, because its
    /// series may be from an earlier run, where a 0 would look like a reset.
    pub(crate) fn start_new_series_at_zero(&self, status: &mut LossStatus) {
        let Some(counts) = &mut status.counts else {
            return;
        };
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(seen) = last.replace(Arc::clone(counts)) else {
            return;
        };
        for (labels, count) in Arc::make_mut(counts) {
            if !seen.contains_key(labels) {
                *count = 0;
            }
        }
    }
}
