//! The series of the metric `unrouted_lost_messages_total`.
//!
//! A *series* is a metric with one set of label values. Only a limited number of queues get one of
//! their *own*. The losses of the others, and those whose queue is not known, are summed by reason.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use unrouted_core::losses::Loss;
use unrouted_core::{Cause, Ignores, Name};

/// A queue that has lost nothing for this many seconds may lose its series, to make room.
const IDLE_SECONDS: i64 = 3600;

/// The field names are part of the history's format.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct LossLabels {
    /// The vhost and the queue. `None` for a sum.
    pub(crate) place: Option<(String, String)>,
    pub(crate) reason: String,
    pub(crate) is_ignored: bool,
}

impl LossLabels {
    fn new(vhost: Option<&Name>, queue: Option<&Name>, reason: &str, ignores: &Ignores) -> Self {
        let place = vhost.zip(queue);
        Self {
            place: place.map(|(vhost, queue)| (vhost.lossy().into(), queue.lossy().into())),
            reason: reason.into(),
            is_ignored: ignores.covers_loss(vhost, queue, reason),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Series {
    labels: LossLabels,
    count: u64,
    last_loss_at: i64,
}

/// Each series that has counted a loss, sorted by its labels.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct LossSeries(Vec<Series>);

impl LossSeries {
    pub(super) fn add(&mut self, now: i64, loss: &Loss, ignores: &Ignores, max_own: usize) {
        let reason = loss.reason.id();
        let mut labels = LossLabels::new(loss.vhost.as_ref(), loss.queue.as_ref(), reason, ignores);
        if labels.place.is_some() && self.find(&labels).is_err() && !self.make_room(now, max_own) {
            labels.place = None;
        }
        let position = self.find(&labels).unwrap_or_else(|position| {
            let new = Series {
                labels,
                count: 0,
                last_loss_at: now,
            };
            self.0.insert(position, new);
            position
        });
        let series = &mut self.0[position];
        series.count = series.count.saturating_add(loss.count);
        series.last_loss_at = now;
    }

    /// Ends the quietest series until at most `max_own` are left. An earlier run may have had more.
    pub(super) fn limit(&mut self, max_own: usize) {
        while self.own().count() > max_own
            && let Some((position, _)) = self.quietest()
        {
            self.0.remove(position);
        }
    }

    /// Every series with its count. As far as there is room, those that are `likely` to count a
    /// loss are listed at zero, as the sums always are. Prometheus then sees their first increase.
    pub(super) fn list(
        &self,
        likely: &[(Name, Name, Cause)],
        ignores: &Ignores,
        max_own: usize,
    ) -> BTreeMap<LossLabels, u64> {
        let mut listed = BTreeMap::new();
        for cause in Cause::OF_QUEUE_LOSS {
            listed.insert(LossLabels::new(None, None, cause.id(), ignores), 0);
        }
        for series in &self.0 {
            listed.insert(series.labels.clone(), series.count);
        }
        let most = listed.len() + max_own.saturating_sub(self.own().count());
        for (vhost, queue, cause) in likely {
            if listed.len() >= most {
                break;
            }
            let labels = LossLabels::new(Some(vhost), Some(queue), cause.id(), ignores);
            listed.entry(labels).or_insert(0);
        }
        listed
    }

    /// The count of a series that ends is not added to a sum, where it would look like a new loss.
    fn make_room(&mut self, now: i64, max_own: usize) -> bool {
        if self.own().count() < max_own {
            return true;
        }
        match self.quietest() {
            Some((position, last_loss_at)) if now - last_loss_at >= IDLE_SECONDS => {
                self.0.remove(position);
                true
            }
            _ => false,
        }
    }

    fn find(&self, labels: &LossLabels) -> Result<usize, usize> {
        self.0.binary_search_by(|series| series.labels.cmp(labels))
    }

    fn own(&self) -> impl Iterator<Item = (usize, &Series)> {
        let all = self.0.iter().enumerate();
        all.filter(|(_, series)| series.labels.place.is_some())
    }

    /// The position of the queue's series whose last loss is the oldest, and the time of that loss.
    fn quietest(&self) -> Option<(usize, i64)> {
        let last_losses = self.own().map(|(at, series)| (at, series.last_loss_at));
        last_losses.min_by_key(|(_, time)| *time)
    }
}
