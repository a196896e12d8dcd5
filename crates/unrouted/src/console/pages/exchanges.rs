use maud::{Markup, html};
use unrouted_core::plan::Change;
use unrouted_core::{Exchange, Name, Severity};

use super::rates::Rates;
use crate::console::layout::Section;
use crate::console::listing::Listing;
use crate::console::reply::{Page, Problem, Reply};
use crate::console::visit::View;
use crate::console::widgets::{self, Tone, badge, sentence};

struct Row<'r> {
    name: &'r Name,
    exchange: &'r Exchange,
    bindings: usize,
    rates: Option<Rates>,
}

pub(in crate::console) fn show(view: &View<'_, '_>) -> Result<Reply, Problem> {
    let (listing, vhost) = (Listing::new(view), view.outline.vhost());
    let found = view.outline.exchanges().filter(|(name, own)| {
        listing.admits(&[name, own.type_name.as_deref().unwrap_or_default()])
    });
    let bindings = |name: &Name| {
        if name.is_empty() {
            vhost.queues.len()
        } else {
            vhost.bindings_from(name).len()
        }
    };
    let mut rows: Vec<Row> = found
        .map(|(name, exchange)| Row {
            name,
            exchange,
            bindings: bindings(name),
            rates: Rates::of(view, name),
        })
        .collect();
    // The broker's own exchanges are rarely the ones that are looked for.
    rows.sort_by_key(|row| {
        (
            row.name.is_empty() || row.name.starts_with(b"amq."),
            row.name,
        )
    });
    let figure = |row: &Row| match (listing.sort.as_str(), row.rates.unwrap_or_default()) {
        ("bindings", _) => row.bindings as f64,
        ("in", rates) => rates.arriving,
        ("out", rates) => rates.routed,
        _ => 0.0,
    };
    rows.sort_by(|left, right| figure(right).total_cmp(&figure(left)));
    if listing.sort == "type" {
        rows.sort_by_key(|row| &row.exchange.type_name);
    }
    let (rows, pager) = listing.page(rows);
    let body = html! {
        (widgets::heading("Exchanges", "Where messages enter. A marked pair of rates means that they arrive and none is routed on.", listing.search("Search by name or type")))
        section #list .card.flush data-live {
            @if rows.is_empty() { (widgets::empty("No exchange matches", "Try fewer letters, or another vhost.")) } @else {
                table {
                    thead { tr {
                        (listing.column("Name", "name", false)) (listing.column("Type", "type", false)) th { "Flags" } th { "Alternate exchange" }
                        (listing.column("Bindings", "bindings", true)) (listing.column("In", "in", true)) (listing.column("Out", "out", true))
                        th { span .unseen { "Actions" } }
                    } }
                    tbody { @for own in &rows { (row(view, own)) } }
                }
            }
            (pager)
        }
    };
    Ok(Page::new(Section::Exchanges, "Exchanges", body).into())
}

fn row(
    view: &View<'_, '_>,
    Row {
        name,
        exchange,
        bindings,
        rates,
    }: &Row<'_>,
) -> Markup {
    let is_marked = rates.is_some_and(|rates| rates.routes_none(name));
    let faults = view
        .findings()
        .filter(|own| {
            own.severity == Severity::Error
                && own.vhost == view.vhost
                && own.exchange.as_ref() == Some(name)
        })
        .count();
    let shown =
        |rate: fn(Rates) -> f64| rates.map_or("–".into(), |rates| widgets::rate(rate(rates)));
    html! {
        tr .marked[is_marked] {
            td {
                (widgets::exchange(view, name))
                @if faults > 0 { " " a href=(view.link("/findings").with("q", &***name)) { (badge(Tone::Bad, unrouted_core::phrase::count(faults, "fault"))) } }
                @if is_marked { " " (badge(Tone::Bad, "none routed on")) }
            }
            td { (type_name(exchange)) }
            td { (flags(exchange)) }
            td { (alternate(view, name)) }
            td .figure { (widgets::number(Some(*bindings as u64))) }
            td .figure.rate { (shown(|rates| rates.arriving)) }
            td .figure.rate { (shown(|rates| rates.routed)) }
            td .figure {
                details .menu {
                    summary aria-label=(format!("Actions for {}", widgets::exchange_title(name))) { "⋯" }
                    .items {
                        a href=(view.link("/publish").with("exchange", &***name)) { "Publish" }
                        a href=(view.link("/bindings").with("exchange", &***name)) { "Bindings" }
                        a href=(super::findings::trace_link(view, name, None)) { "Trace a key" }
                        @match why_undeletable(name) {
                            Some(why) => span .off aria-disabled="true" { "Delete" small { (why) } },
                            None => a .bad-text href=(view.link("/delete-exchange").with("exchange", &***name)) { "Delete" },
                        }
                    }
                }
            }
        }
    }
}

pub(super) fn why_undeletable(name: &Name) -> Option<String> {
    Change::DeleteExchange {
        name: name.clone(),
        only_if_unused: true,
    }
    .forbidden()
    .map(|why| sentence(&why))
}

pub(super) fn type_name(exchange: &Exchange) -> String {
    exchange
        .type_name
        .as_ref()
        .map_or("unknown type".into(), widgets::plain)
}

pub(super) fn flags(exchange: &Exchange) -> Markup {
    let flags = [
        ("durable", exchange.durable),
        ("transient", exchange.durable.map(|durable| !durable)),
        ("auto-delete", exchange.auto_delete),
        ("internal", exchange.internal),
    ];
    html! { @for (flag, is_set) in flags { @if is_set == Some(true) { (badge(Tone::Plain, flag)) " " } } }
}

pub(super) fn alternate(view: &View<'_, '_>, name: &Name) -> Markup {
    html! {
        @match view.outline.alternate(name) {
            Ok(None) => span .muted { "none" },
            Err(why) => span .muted title=(sentence(&why)) { "not known" },
            Ok(Some(alternate)) => span .alternate title=(format!("Set by {}", alternate.set_by)) {
                @if alternate.exists { (widgets::exchange(view, &alternate.exchange)) }
                @else { (widgets::name(&alternate.exchange)) " " (badge(Tone::Bad, "does not exist")) }
                span .unseen { ", set by " (alternate.set_by) }
            },
        }
    }
}
