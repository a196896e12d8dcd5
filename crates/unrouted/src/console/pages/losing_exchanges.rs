//! The overview's card of the exchanges that are losing messages now.

use std::collections::BTreeMap;

use maud::{Markup, html};
use unrouted_core::{Finding, Name, Severity};

use super::key_tester;
use super::rates::{self, Rates, is_losing};
use crate::console::notice::Tone;
use crate::console::prose::sentence;
use crate::console::vhost_view::VhostView;
use crate::console::widgets::{self, badge};

const MAX_EXCHANGES: usize = 12;

struct LosingExchange<'a> {
    name: &'a Name,
    /// Empty if only the counters show the loss.
    findings: Vec<&'a Finding>,
    rates: Rates,
}

impl LosingExchange<'_> {
    /// The finding that the card shows.
    fn first_finding(&self) -> Option<&Finding> {
        self.findings.first().copied()
    }

    /// Messages per second. Zero if it is not known.
    fn unroutable(&self) -> f64 {
        self.rates.figures().unroutable
    }

    fn shows_error(&self) -> bool {
        self.first_finding()
            .is_some_and(|finding| finding.severity == Severity::Error)
    }
}

/// The chosen vhost's exchanges that lose messages. Those with an error come first, and then those
/// with the highest rate.
fn losing_exchanges<'a>(view: &'a VhostView) -> Vec<LosingExchange<'a>> {
    let mut findings_by_exchange = BTreeMap::<&Name, Vec<&Finding>>::new();
    for finding in view.visible_findings() {
        if finding.vhost == view.vhost
            && (finding.severity == Severity::Error || warns_of_loss(finding))
            && let Some(exchange) = &finding.exchange
        {
            findings_by_exchange
                .entry(exchange)
                .or_default()
                .push(finding);
        }
    }
    // The counters can show a loss that no finding explains yet. Such an exchange gets an empty
    // list.
    for ((vhost, exchange), flow) in &view.status().rates.flows {
        if *vhost == view.vhost && is_losing(exchange, flow) {
            findings_by_exchange.entry(exchange).or_default();
        }
    }

    let mut exchanges = Vec::new();
    for (name, findings) in findings_by_exchange {
        exchanges.push(LosingExchange {
            name,
            findings,
            rates: Rates::of(view, name),
        });
    }
    exchanges.sort_by(|left, right| {
        let errors_first = right.shows_error().cmp(&left.shows_error());
        errors_first.then(right.unroutable().total_cmp(&left.unroutable()))
    });
    exchanges
}

/// A finding has a cause if it says why messages are lost or rejected.
pub(super) fn warns_of_loss(finding: &Finding) -> bool {
    finding.severity == Severity::Warning && finding.cause.is_some()
}

fn nothing_found(view: &VhostView) -> Markup {
    let by_checks = "The last check shows no loss at an exchange.";
    if view.is_recording() {
        widgets::empty("None found", by_checks)
    } else if !view.is_check_current() {
        widgets::empty("Not known", "The broker cannot be read now.")
    } else if rates::period(view).is_none() {
        let text = format!("{by_checks} The broker's counters have not been read twice yet.");
        widgets::empty("Not counted yet", text)
    } else if !view.status().counts_by_exchange {
        let text = format!(
            "{by_checks} To count dropped messages by exchange, the console needs node access or \
             the Prometheus plugin, and the nodes must be running. Ask the person who runs this \
             console to check both."
        );
        widgets::empty("Not counted by exchange", text)
    } else {
        widgets::empty(
            "None found",
            "No check and no counter shows a loss at an exchange.",
        )
    }
}

pub(super) fn card(view: &VhostView) -> Markup {
    let exchanges = losing_exchanges(view);
    html! {
        section #losing .card {
            div {
                h2 { "Exchanges losing messages" }
                small {
                    "In vhost " (widgets::name(&view.vhost)) ", by the last check"
                    @if let Some(period) = rates::period(view) { " and " (period) }
                    "."
                }
            }
            @if exchanges.is_empty() {
                (nothing_found(view))
            }
            ul .losses {
                @for exchange in exchanges.iter().take(MAX_EXCHANGES) {
                    (exchange_item(view, exchange))
                }
                @if exchanges.len() > MAX_EXCHANGES {
                    li {
                        a href=(view.link("/findings")) {
                            "And " (exchanges.len() - MAX_EXCHANGES) " more."
                        }
                    }
                }
            }
        }
    }
}

fn exchange_item(view: &VhostView, exchange: &LosingExchange) -> Markup {
    let finding = exchange.first_finding();
    let description = match finding {
        Some(finding) => sentence(&finding.message),
        None => sentence("Messages reach no queue."),
    };
    html! {
        li {
            div {
                (widgets::exchange(view, exchange.name))
                @if exchange.unroutable() > 0.0 {
                    @let rate = exchange.rates.unroutable();
                    " " (badge(Tone::Bad, format!("{rate} unroutable")))
                }
                small {
                    (description)
                    @if exchange.findings.len() > 1 {
                        " "
                        a href=(view.link("/findings").with("q", exchange.name)) {
                            "And " (exchange.findings.len() - 1) " more."
                        }
                    }
                }
            }
            a .button href=(key_tester::link(view, exchange.name, finding)) {
                "Trace a key"
            }
        }
    }
}
