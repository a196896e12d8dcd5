//! An exchange's message rates, over the watcher's last few polls.
//!
//! A *poll* is one read of the broker's message counters.

use unrouted_core::Name;

use crate::console::request::PageRequest;

/// In messages per second.
#[derive(Clone, Copy, Default)]
pub(super) struct Rates {
    pub(super) incoming: f64,
    /// Each copy of a message counts, so `routed` can be higher than `incoming`.
    pub(super) routed: f64,
    /// `None` if the broker's counters do not say which exchange dropped a message.
    pub(super) unroutable: Option<f64>,
}

impl Rates {
    /// `None` while nothing is being counted, which is not the same as no traffic.
    pub(super) fn of(request: &PageRequest, exchange: &Name) -> Option<Self> {
        let status = request.status();
        let seconds = status.rates.seconds.filter(|seconds| *seconds > 0.0)?;
        if !request.is_check_current() {
            return None;
        }
        let key = (request.vhost.clone(), exchange.clone());
        let flow = status.rates.flows.get(&key);
        let published = flow.map_or(0, |flow| flow.published);
        let routed: u64 = flow.map_or(0, |flow| flow.routed.values().sum());
        let dropped = flow.map_or(0, |flow| flow.drops.total());
        Some(Self {
            incoming: published as f64 / seconds,
            routed: routed as f64 / seconds,
            unroutable: status
                .counts_by_exchange
                .then_some(dropped as f64 / seconds),
        })
    }

    /// Whether messages come in and none is routed.
    pub(super) fn routes_nothing(self, exchange: &Name) -> bool {
        // A direct reply passes the default exchange and reaches no queue, but it is not lost.
        // So on that exchange only a counted drop shows a loss.
        let may_be_replies = exchange.is_empty() && self.unroutable.is_none_or(|rate| rate == 0.0);
        self.incoming > 0.0 && self.routed == 0.0 && !may_be_replies
    }
}
