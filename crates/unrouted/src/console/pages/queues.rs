use std::cmp::Reverse;

use maud::{Markup, html};
use unrouted_core::{Destination, Queue};

use crate::console::layout::Section;
use crate::console::listing::Listing;
use crate::console::reply::{Page, Problem, Reply};
use crate::console::visit::View;
use crate::console::widgets::{self, Tone, badge, number};

pub(in crate::console) fn show(view: &View<'_, '_>) -> Result<Reply, Problem> {
    let listing = Listing::new(view);
    let mut rows: Vec<_> = view
        .outline
        .vhost()
        .queues
        .iter()
        .filter(|(name, _)| listing.admits(&[name]))
        .collect();
    rows.sort_by_key(|(_, queue)| match listing.sort.as_str() {
        "ready" => Reverse(queue.ready),
        "unacknowledged" => Reverse(queue.unacknowledged),
        "consumers" => Reverse(queue.consumers),
        _ => Reverse(None),
    });
    let (rows, pager) = listing.page(rows);
    let body = html! {
        (widgets::heading("Queues", "Where routing ends. The counts are from the last check.", listing.search("Search by name")))
        section #list .card.flush data-live {
            @if rows.is_empty() && listing.is_searching() { (widgets::empty("No queue matches", "Try fewer letters, or another vhost.")) }
            @else if rows.is_empty() { (widgets::empty("No queues", "Without one, every message in this vhost is unroutable.")) }
            @else {
                table {
                    thead { tr {
                        (listing.column("Name", "name", false)) th { "Type" } th .figure { "Bindings" } (listing.column("Ready", "ready", true))
                        (listing.column("Unacknowledged", "unacknowledged", true)) (listing.column("Consumers", "consumers", true))
                    } }
                    tbody {
                        @for (name, queue) in rows {
                            @let sources = view.outline.sources(&Destination::queue(name.clone()));
                            @let dead = sources.iter().filter(|(source, binding)| !view.outline.dead_on(source, binding).is_empty()).count();
                            tr {
                                td { (widgets::queue(view, name)) @if dead > 0 { " " (badge(Tone::Bad, unrouted_core::phrase::count(dead, "dead binding"))) } }
                                td { (kind(queue)) }
                                @for figure in [Some(sources.len() as u64), queue.ready, queue.unacknowledged, queue.consumers] { td .figure { (number(figure)) } }
                            }
                        }
                    }
                }
            }
            (pager)
        }
    };
    Ok(Page::new(Section::Queues, "Queues", body).into())
}

pub(super) fn kind(queue: &Queue) -> Markup {
    let flags = [
        ("durable", queue.durable),
        ("auto-delete", queue.auto_delete),
        ("exclusive", queue.exclusive),
    ];
    html! {
        @if let Some(kind) = &queue.type_name { (widgets::plain(kind)) " " }
        @for (flag, is_set) in flags { @if is_set == Some(true) { (badge(Tone::Plain, flag)) " " } }
        @if queue.outage.is_some() { (badge(Tone::Bad, "down")) }
    }
}
