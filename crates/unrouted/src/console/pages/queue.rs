use maud::{Markup, html};
use unrouted_core::{Destination, Name};

use super::{get, queues};
use crate::console::layout::Section;
use crate::console::listing::Listing;
use crate::console::reply::{Page, Problem, Reply};
use crate::console::visit::View;
use crate::console::widgets::{self, Tone, badge};

pub(in crate::console) fn show(view: &View<'_, '_>) -> Result<Reply, Problem> {
    let name = view.params.get("name").unwrap_or_default();
    let missing = || {
        Problem::not_found(format!(
            "The last check found no queue {name} in vhost {}.",
            view.vhost
        ))
    };
    let queue = view.outline.vhost().queues.get(&name).ok_or_else(missing)?;
    let body = html! {
        a .back href=(view.link("/queues")) { "Queues" }
        (widgets::heading(widgets::name(&name), html! { (queues::kind(queue)) @if let Some(node) = &queue.node { " on " (widgets::name(node)) } }, html! {}))
        dl #facts .facts data-live {
            @for (label, figure) in [("Ready", queue.ready), ("Unacknowledged", queue.unacknowledged), ("Consumers", queue.consumers)] {
                div { dt { (label) } dd .big { (widgets::number(figure)) } }
            }
        }
        (sources(view, &name))
        .pair {
            div {
                section #dead-letters .card { h2 { "Dead letters" } (dead_letters(view, &name)) }
                section .card {
                    h2 { "Publish to this queue" }
                    p { "This goes through the default exchange, so it tests the consumer and not the routing." }
                    .actions { a .button href=(view.link("/publish").with("exchange", "").with("key", &*name)) { "Publish" } }
                }
            }
            (get::form(view, &name, queue))
        }
    };
    Ok(Page::new(Section::Queues, widgets::plain(&name), body).into())
}

fn sources(view: &View<'_, '_>, name: &Name) -> Markup {
    let (rows, pager) = Listing::new(view).page(
        view.outline
            .sources(&Destination::queue(name.clone()))
            .to_vec(),
    );
    html! {
        section #sources .card.flush data-live {
            h2 { "Where its messages come from" }
            table {
                thead { tr { th { "Exchange" } th { "Matches" } th { "State" } } }
                tbody {
                    @for (source, binding) in rows {
                        tr {
                            td { (widgets::exchange(view, source)) }
                            td { (widgets::criterion(view.outline.matching(source), binding)) }
                            td { (widgets::health(view, source, binding)) }
                        }
                    }
                    tr { td { (widgets::exchange(view, &Name::default())) } td { code { (widgets::name(name)) } } td .muted { "every queue has this" } }
                }
            }
            (pager)
        }
    }
}

fn dead_letters(view: &View<'_, '_>, name: &Name) -> Markup {
    html! {
        @match view.outline.dead_letters(name) {
            Err(why) => p { "Not known: " (why) "." },
            Ok(None) => p { "It has no dead-letter exchange. What expires, is rejected or is pushed out is dropped." },
            Ok(Some(target)) => {
                p {
                    "To exchange " (widgets::exchange(view, &target.exchange))
                    @match &target.key { Some(key) => { " with key " code { (widgets::name(key)) } } None => " with their own keys" }
                    ", set by " (target.set_by) "."
                    @if !target.exists { " " (badge(Tone::Bad, "it does not exist, so they are dropped")) }
                }
                p .muted { "A dead letter has left this queue. An unroutable message was never in one." }
            }
        }
    }
}
