//! Writes `unrouted_lost_messages_total` so that Prometheus sees the first loss of each series.
//!
//! `increase()` needs two samples. So a series that Prometheus has not seen is shown to it as 0
//! once. Other readers, such as `curl`, always get the true counts.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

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

pub(crate) fn encode(status: &LossStatus, encoder: &mut DescriptorEncoder) -> fmt::Result {
    let help = "Messages that were lost after they had reached a queue";
    let mut family =
        encoder.encode_descriptor("unrouted_lost_messages", help, None, MetricType::Counter)?;
    for (series, count) in status.counts.iter().flat_map(|counts| counts.iter()) {
        let mut labels = match &series.place {
            Some((vhost, queue)) => vec![("vhost", vhost.as_str()), ("queue", queue.as_str())],
            None => vec![("attributed", "false")],
        };
        labels.push(("reason", &series.reason));
        if series.is_ignored {
            labels.push(("ignored", "true"));
        }
        family
            .encode_family(&labels)?
            .encode_counter::<NoLabelSet, _, u64>(count, None)?;
    }
    Ok(())
}
