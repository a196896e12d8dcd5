//! The list of a vhost's exchanges.
//!
//! `view.outline` is the chosen vhost's topology, with its policies applied and its dead bindings
//! known.

use maud::{Markup, html};
use unrouted_core::phrase::count;
use unrouted_core::plan::Change;
use unrouted_core::{Exchange, Name, Severity};

use super::key_tester;
use super::rates::{self, Rates};
use crate::console::layout::NavSection;
use crate::console::listing::{ListPage, Listing};
use crate::console::notice::Tone;
use crate::console::prose::{Prose, prose, sentence};
use crate::console::reply::{HtmlPage, PageResult};
use crate::console::vhost_view::VhostView;
use crate::console::widgets::{self, badge, flag, number_cell};

struct ExchangeRow<'a> {
    name: &'a Name,
    exchange: &'a Exchange,
    bindings: usize,
    rates: Rates,
}

pub(in crate::console) fn show(view: &VhostView) -> PageResult {
    let listing = Listing::new(view);
    let mut rows = matching_rows(view, &listing);
    sort(&mut rows, &listing.sort_key);
    let ListPage { rows, pager } = listing.page(rows);
    let body = html! {
        (widgets::heading_with_actions(
            "Exchanges",
            "Red rates mean that messages come in, and the exchange routes none of them.",
            listing.search_form("Search by name or type"),
        ))
        section #list .card.flush {
            @if rows.is_empty() {
                (widgets::empty("No exchange matches", "Try a shorter search, or another vhost."))
            } @else {
                (table(view, &listing, &rows))
            }
            (pager)
            p .footnote { (rates::footnote(view)) }
        }
    };
    Ok(HtmlPage::new(NavSection::Exchanges, "Exchanges", body).into())
}

fn matching_rows<'check>(
    view: &VhostView<'_, 'check>,
    listing: &Listing,
) -> Vec<ExchangeRow<'check>> {
    let vhost = view.outline.vhost();
    let mut rows = Vec::new();
    for (name, exchange) in view.outline.exchanges() {
        let type_name = exchange.type_name.as_deref().unwrap_or_default();
        if !listing.matches_name(name) && !listing.matches(&[type_name]) {
            continue;
        }
        // Every queue is bound to the default exchange, although no such binding is stored.
        let bindings = if name.is_empty() {
            vhost.queues.len()
        } else {
            vhost.bindings_from(name).len()
        };
        rows.push(ExchangeRow {
            name,
            exchange,
            bindings,
            rates: Rates::of(view, name),
        });
    }
    rows
}

fn sort(rows: &mut [ExchangeRow], key: &str) {
    // Built-in exchanges come last, because people rarely look for them. The sorts below are
    // stable, so this order also decides their ties.
    let is_built_in = |name: &Name| name.is_empty() || name.starts_with(b"amq.");
    rows.sort_by_key(|row| (is_built_in(row.name), row.name));
    match key {
        "type" => rows.sort_by_key(|row| &row.exchange.type_name),
        "bindings" => sort_descending(rows, |row| row.bindings as f64),
        "in" => sort_descending(rows, |row| row.rates.figures().incoming),
        "out" => sort_descending(rows, |row| row.rates.figures().routed),
        // "name", or an unknown key: the order above stays.
        _ => {}
    }
}

fn sort_descending(rows: &mut [ExchangeRow], number: fn(&ExchangeRow) -> f64) {
    rows.sort_by(|left, right| number(right).total_cmp(&number(left)));
}

fn table(view: &VhostView, listing: &Listing, rows: &[ExchangeRow]) -> Markup {
    html! {
        table {
            thead {
                tr {
                    (listing.text_column("Name", "name"))
                    (listing.text_column("Type", "type"))
                    th { "Flags" }
                    th { "Alternate exchange" }
                    (listing.number_column("Bindings", "bindings"))
                    (listing.number_column("In", "in"))
                    (listing.number_column("Out", "out"))
                    th { span .visually-hidden { "Actions" } }
                }
            }
            tbody {
                @for row in rows {
                    (table_row(view, row))
                }
            }
        }
    }
}

fn table_row(view: &VhostView, row: &ExchangeRow) -> Markup {
    let routes_nothing = rates::routes_nothing(view, row.name);
    html! {
        tr .marked[routes_nothing] data-key=(row.name) {
            td .wide {
                (widgets::exchange(view, row.name))
                (faults_badge(view, row.name))
                @if routes_nothing {
                    " " (badge(Tone::Bad, "routes no messages"))
                }
            }
            td { (type_name(row.exchange)) }
            td { (flags(row.exchange)) }
            td data-label="Alternate exchange" { (alternate(view, row.name)) }
            (number_cell("Bindings", widgets::number(row.bindings)))
            td .numeric.rate data-label="In" { (row.rates.incoming()) }
            td .numeric.rate data-label="Out" { (row.rates.routed()) }
            td .numeric.last { (actions_menu(view, row.name)) }
        }
    }
}

fn faults_badge(view: &VhostView, exchange: &Name) -> Markup {
    let faults = view
        .visible_findings()
        .filter(|finding| finding.severity == Severity::Error && finding.vhost == view.vhost)
        .filter(|finding| finding.exchange.as_ref() == Some(exchange))
        .count();
    html! {
        @if faults > 0 {
            " "
            a href=(view.link("/findings").with("q", exchange)) {
                (badge(Tone::Bad, count(faults, "fault")))
            }
        }
    }
}

fn actions_menu(view: &VhostView, name: &Name) -> Markup {
    let label = format!("Actions for {}", widgets::exchange_title(name));
    html! {
        details .menu {
            summary aria-label=(label) { "⋯" }
            .items {
                a href=(view.exchange_link("/publish", name)) { "Publish" }
                a href=(view.exchange_link("/bindings", name)) { "Bindings" }
                a href=(key_tester::link(view, name, None)) { "Trace a key" }
                @if !name.is_empty() {
                    a href=(view.exchange_link("/bind", name)) { "New binding" }
                    a href=(view.exchange_link("/catch", name)) { "Catch unroutable messages" }
                }
                @if let Some(why) = why_undeletable(name) {
                    span .disabled aria-disabled="true" {
                        "Delete"
                        small { (why) }
                    }
                } @else {
                    a .bad-text href=(view.exchange_link("/delete-exchange", name)) { "Delete" }
                }
            }
        }
    }
}

/// `None` if the broker lets clients delete an exchange of this name.
pub(super) fn why_undeletable(name: &Name) -> Option<Prose> {
    let deletion = Change::DeleteExchange {
        name: name.clone(),
        only_if_unused: true,
    };
    Some(sentence(&deletion.forbidden()?))
}

pub(super) fn type_name(exchange: &Exchange) -> String {
    match &exchange.type_name {
        Some(name) => widgets::name_text(name),
        None => "unknown type".into(),
    }
}

pub(super) fn flags(exchange: &Exchange) -> Markup {
    html! {
        (flag("durable", exchange.durable))
        (flag("transient", exchange.durable.map(|durable| !durable)))
        (flag("auto-delete", exchange.auto_delete))
        (flag("internal", exchange.internal))
    }
}

/// An exchange's alternate exchange. It also says which argument or policy sets it.
pub(super) fn alternate(view: &VhostView, name: &Name) -> Markup {
    let alternate = match view.outline.alternate(name) {
        Ok(Some(alternate)) => alternate,
        Ok(None) => return html! { span .muted { "none" } },
        Err(why) => return html! { "not known" small { (sentence(&why)) } },
    };
    html! {
        span .alternate {
            @if alternate.exists {
                (widgets::exchange(view, &alternate.exchange))
            } @else {
                (widgets::name(&alternate.exchange)) " " (badge(Tone::Bad, "does not exist"))
            }
            small { "Set by " (prose(&alternate.set_by)) }
        }
    }
}
