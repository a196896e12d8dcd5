//! An exchange's messages a second, over the watcher's last few polls.

use unrouted_core::Name;

use crate::console::visit::Visit;

#[derive(Clone, Copy, Default)]
pub(super) struct Rates {
    pub(super) arriving: f64,
    /// Copies, of which one message can make several.
    pub(super) routed: f64,
    /// `None` where the source does not tie drops to exchanges.
    pub(super) unroutable: Option<f64>,
}

impl Rates {
    /// `None` while nothing is being counted, which is not the same as no traffic.
    pub(super) fn of(visit: &Visit<'_>, exchange: &Name) -> Option<Self> {
        let (status, traffic) = (&visit.shown.status, &visit.shown.status.rates);
        let seconds = traffic
            .seconds
            .filter(|seconds| *seconds > 0.0 && status.current().is_ok())?;
        let flow = traffic.flows.get(&(visit.vhost.clone(), exchange.clone()));
        let counts = flow.map_or([0; 3], |flow| {
            [
                flow.published,
                flow.routed.values().sum(),
                flow.drops.total(),
            ]
        });
        let [arriving, routed, unroutable] = counts.map(|count| count as f64 / seconds);
        Some(Self {
            arriving,
            routed,
            unroutable: status.is_attributing.then_some(unroutable),
        })
    }

    /// A direct reply goes through the default exchange to no queue, so there only a counted drop is a loss.
    pub(super) fn routes_none(self, exchange: &Name) -> bool {
        let may_be_replies = exchange.is_empty() && self.unroutable.is_none_or(|rate| rate == 0.0);
        self.arriving > 0.0 && self.routed == 0.0 && !may_be_replies
    }
}
