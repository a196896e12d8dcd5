//! The list of a vhost's queues.
//!
//! `view.outline` is the chosen vhost's topology, with its policies applied and its dead bindings
//! known.

use std::cmp::Reverse;

use maud::{Markup, html};
use unrouted_core::phrase::count;
use unrouted_core::{Destination, Name, Queue};

use crate::console::layout::NavSection;
use crate::console::listing::{ListPage, Listing};
use crate::console::notice::Tone;
use crate::console::reply::{HtmlPage, PageResult};
use crate::console::vhost_view::VhostView;
use crate::console::widgets::{self, badge, flag, number_cell, optional_number};

pub(in crate::console) fn show(view: &VhostView) -> PageResult {
    let listing = Listing::new(view);
    let all = view.outline.vhost().queues.iter();
    let mut queues: Vec<(&Name, &Queue)> =
        all.filter(|(name, _)| listing.matches_name(name)).collect();
    match listing.sort_key.as_str() {
        "ready" => queues.sort_by_key(|(_, queue)| Reverse(queue.ready)),
        "unacknowledged" => queues.sort_by_key(|(_, queue)| Reverse(queue.unacknowledged)),
        "consumers" => queues.sort_by_key(|(_, queue)| Reverse(queue.consumers)),
        // The queues are already sorted by name.
        _ => {}
    }
    let ListPage { rows, pager } = listing.page(queues);
    let body = html! {
        (widgets::heading_with_actions(
            "Queues",
            "The counts are from the last check. The broker updates them every few seconds.",
            listing.search_form("Search by name"),
        ))
        section #list .card.flush {
            @if !rows.is_empty() {
                (table(view, &listing, &rows))
            } @else if listing.is_searching() {
                (widgets::empty("No queue matches", "Try a shorter search, or another vhost."))
            } @else {
                (widgets::empty(
                    "No queues",
                    "The last check found no queue in this vhost. Try another vhost.",
                ))
            }
            (pager)
        }
    };
    Ok(HtmlPage::new(NavSection::Queues, "Queues", body).into())
}

fn table(view: &VhostView, listing: &Listing, queues: &[(&Name, &Queue)]) -> Markup {
    html! {
        table {
            thead {
                tr {
                    (listing.text_column("Name", "name"))
                    th { "Type" }
                    th .numeric { "Bindings" }
                    (listing.number_column("Ready", "ready"))
                    (listing.number_column("Unacknowledged", "unacknowledged"))
                    (listing.number_column("Consumers", "consumers"))
                }
            }
            tbody {
                @for (name, queue) in queues {
                    (row(view, name, queue))
                }
            }
        }
    }
}

fn row(view: &VhostView, name: &Name, queue: &Queue) -> Markup {
    let bindings = view.outline.sources(&Destination::queue(name.clone()));
    let dead_bindings = bindings
        .iter()
        .filter(|(source, binding)| !view.outline.dead_on(source, binding).is_empty())
        .count();
    html! {
        tr data-key=(name) {
            td .wide {
                (widgets::queue(view, name))
                @if dead_bindings > 0 {
                    " " (badge(Tone::Bad, count(dead_bindings, "dead binding")))
                }
            }
            td { (type_and_flags(queue)) }
            (number_cell("Bindings", widgets::number(bindings.len())))
            (number_cell("Ready", optional_number(queue.ready)))
            (number_cell("Unacknowledged", optional_number(queue.unacknowledged)))
            (number_cell("Consumers", optional_number(queue.consumers)))
        }
    }
}

pub(super) fn type_and_flags(queue: &Queue) -> Markup {
    html! {
        @if let Some(type_name) = &queue.type_name {
            (widgets::name_text(type_name)) " "
        }
        (flag("durable", queue.durable))
        (flag("auto-delete", queue.auto_delete))
        (flag("exclusive", queue.exclusive))
        @if queue.outage.is_some() {
            (badge(Tone::Bad, "down"))
        }
    }
}
