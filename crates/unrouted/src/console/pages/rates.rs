//! An exchange's messages a second, over the watcher's last few polls.

use unrouted_core::Name;

use crate::console::visit::Visit;

#[derive(Clone, Copy, Default)]
pub(super) struct Rates {
    pub(super) arriving: f64,
    /// Copies, of which one message can make several.
    pub(super) routed: f64,
    pub(super) unroutable: f64,
}

impl Rates {
    /// `None` while nothing is being counted, which is not the same as no traffic.
    pub(super) fn of(visit: &Visit<'_>, exchange: &Name) -> Option<Self> {
        let (status, traffic) = (&visit.shown.status, &visit.shown.status.rates);
        let seconds = traffic.seconds.filter(|seconds| *seconds > 0.0 && status.current().is_ok())?;
        let rates = traffic.flows.get(&(visit.vhost.clone(), exchange.clone())).map(|flow| {
            let [arriving, routed, unroutable] =
                [flow.published, flow.routed.values().sum(), flow.drops.total()].map(|count| count as f64 / seconds);
            Self { arriving, routed, unroutable }
        });
        Some(rates.unwrap_or_default())
    }

    pub(super) fn routes_none(self) -> bool {
        self.arriving > 0.0 && self.routed == 0.0
    }
}
