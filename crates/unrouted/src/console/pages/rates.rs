//! An exchange's message rates, and how far they can be trusted.

use maud::{Markup, html};
use unrouted_core::traffic::Flow;
use unrouted_core::{Destination, Name};

use crate::console::vhost_view::VhostView;
use crate::console::widgets::{self, UNKNOWN};
use crate::watch::rates::{AVERAGE_SECONDS, ExchangeFigures};

#[derive(Clone, Copy)]
pub(super) struct Rates {
    /// In messages per second. `None` while nothing is being counted, which is not the same as no
    /// traffic.
    figures: Option<ExchangeFigures>,
    counts_drops: bool,
    misses_publishers: bool,
    /// Whether it gets messages from other exchanges or from queues. The broker counts those only
    /// at the exchange that they were published to.
    is_fed_by_others: bool,
}

impl Rates {
    pub(super) fn of(view: &VhostView, exchange: &Name) -> Self {
        let status = view.status();
        let key = (view.vhost.clone(), exchange.clone());
        let figures = match &status.exchange_rates {
            Some(rates) if view.is_check_current() => {
                Some(rates.by_exchange.get(&key).copied().unwrap_or_default())
            }
            _ => None,
        };
        let object = Destination::exchange(exchange.clone());
        Self {
            figures,
            counts_drops: status.counts_by_exchange,
            misses_publishers: status.counts_by_channel || status.has_uncounted_node,
            is_fed_by_others: !view.outline.sources(&object).is_empty()
                || view.is_diversion_target(&object),
        }
    }

    /// Zero stands for a figure that is not known, so these are only for sorting and colours.
    pub(super) fn figures(self) -> ExchangeFigures {
        self.figures.unwrap_or_default()
    }

    pub(super) fn incoming(self) -> String {
        self.describe(self.figures.map(|it| it.incoming))
    }

    pub(super) fn routed(self) -> String {
        self.describe(self.figures.map(|it| it.routed))
    }

    pub(super) fn unroutable(self) -> String {
        if self.counts_drops {
            self.describe(self.figures.map(|it| it.unroutable))
        } else {
            UNKNOWN.into()
        }
    }

    fn describe(self, per_second: Option<f64>) -> String {
        let is_lower_bound = self.misses_publishers || self.is_fed_by_others;
        match per_second {
            None => UNKNOWN.into(),
            Some(0.0) if self.is_fed_by_others => "not counted".into(),
            Some(0.0) if self.misses_publishers => "none seen".into(),
            Some(rate) if is_lower_bound => at_least(rate),
            Some(rate) => widgets::rate(rate),
        }
    }
}

pub(super) fn at_least(per_second: f64) -> String {
    match per_second {
        ..0.05 => "> 0/s".into(),
        _ => format!("≥ {}", widgets::rate(per_second)),
    }
}

/// Whether messages have come in during the last seconds, and none was routed.
pub(super) fn routes_nothing(view: &VhostView, exchange: &Name) -> bool {
    let key = (view.vhost.clone(), exchange.clone());
    let flow = view.status().rates.flows.get(&key);
    view.is_check_current()
        && flow.is_some_and(|flow| flow.routed.is_empty() && is_losing(exchange, flow))
}

pub(super) fn is_losing(exchange: &Name, flow: &Flow) -> bool {
    let routes_nothing = flow.published > 0 && flow.routed.is_empty();
    // A direct reply passes the default exchange and reaches no queue, but it is not lost.
    flow.drops.total() > 0 || (routes_nothing && !exchange.is_empty())
}

/// Such as "the last 60 seconds". `None` if there are no rates.
pub(super) fn period(view: &VhostView) -> Option<String> {
    let seconds = view.status().exchange_rates.as_ref()?.seconds;
    let text = format!("the last {:.0} seconds", seconds.min(AVERAGE_SECONDS));
    view.is_check_current().then_some(text)
}

/// Says what the rates of a page cover.
pub(super) fn footnote(view: &VhostView) -> Markup {
    let status = view.status();
    html! {
        @if view.is_recording() {
            "A recording has no rates."
        } @else if let Some(period) = period(view) {
            "Rates are averaged over at most " (period) ". The broker counts a message only at the "
            "exchange that it is published to. So what an exchange gets from other exchanges, and "
            "as dead letters, is not counted."
            @if status.counts_by_channel {
                " Before RabbitMQ 4.0, the counts also miss channels that close within seconds."
            }
            @if status.has_uncounted_node {
                " One node is not counted now."
            }
            " The sign ≥ marks a rate that may be higher."
        } @else {
            "The rates are not counted yet."
        }
    }
}
