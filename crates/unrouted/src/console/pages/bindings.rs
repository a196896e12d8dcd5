//! One exchange, and its bindings.

use maud::{Markup, html};
use unrouted_core::{Binding, Destination, Name};

use super::rates::Rates;
use super::{exchanges, remove};
use crate::console::layout::Section;
use crate::console::listing::Listing;
use crate::console::reply::{Page, Problem, Reply};
use crate::console::visit::View;
use crate::console::widgets;

pub(super) const DEFAULT_EXCHANGE: &str = "Nothing can be bound to the default exchange. It routes to every queue by that queue's name, and in no other way.";
const MOST_FEEDERS: usize = 20;

pub(in crate::console) fn show(view: &View<'_, '_>) -> Result<Reply, Problem> {
    let (name, exchange) = view.exchange()?;
    let own = |path| view.link(path).with("exchange", &*name);
    let actions = html! {
        a .button href=(super::findings::trace_link(view, &name, None)) { "Trace a key" }
        a .button href=(own("/publish")) { "Publish" }
        @match exchanges::why_undeletable(&name) {
            Some(why) => button disabled title=(why) { "Delete" },
            None => a .button href=(own("/delete-exchange")) { "Delete" },
        }
        @if !name.is_empty() { a .button.primary href=(own("/bind")) { "New binding" } }
    };
    let feeders = view.outline.sources(&Destination::exchange(name.clone()));
    let title = widgets::exchange_title(&name);
    let body = html! {
        a .back href=(view.link("/exchanges")) { "Exchanges" }
        (widgets::heading(html! { bdi .name { (title) } }, html! { (exchanges::type_name(&exchange)) " exchange " (exchanges::flags(&exchange)) }, actions))
        dl #facts .facts data-live {
            @let rates = Rates::of(view, &name);
            @for (label, rate) in [("In", rates.map(|own| own.arriving)), ("Out", rates.map(|own| own.routed)), ("Unroutable", rates.and_then(|own| own.unroutable))] {
                div { dt { (label) } dd .big.bad-text[label == "Unroutable" && rate > Some(0.0)] { (rate.map_or("–".into(), widgets::rate)) } }
            }
            div { dt { "Alternate exchange" } dd { (exchanges::alternate(view, &name)) } }
        }
        @if name.is_empty() { section .card { (widgets::empty("No bindings to make", DEFAULT_EXCHANGE)) } } @else { (table(view, &name)) }
        @if !feeders.is_empty() {
            section .card {
                h2 { "Exchanges that route into it" }
                ul .plain-list {
                    @for (source, binding) in feeders.iter().take(MOST_FEEDERS) {
                        li { (widgets::exchange(view, source)) " " (widgets::criterion(view.outline.matching(source), binding)) }
                    }
                    @if feeders.len() > MOST_FEEDERS { li .muted { "And " (feeders.len() - MOST_FEEDERS) " more." } }
                }
            }
        }
    };
    Ok(Page::new(Section::Exchanges, title, body).into())
}

fn table(view: &View<'_, '_>, exchange: &Name) -> Markup {
    let (listing, kind) = (Listing::new(view), view.outline.matching(exchange));
    let all = view.outline.vhost().bindings_from(exchange).iter();
    let mut rows: Vec<&Binding> = all
        .filter(|binding| listing.admits(&[&binding.key, &binding.destination.name]))
        .collect();
    match listing.sort.as_str() {
        "destination" => rows.sort_by_key(|binding| &binding.destination.name),
        "state" => {
            rows.sort_by_cached_key(|binding| view.outline.dead_on(exchange, binding).is_empty())
        }
        _ => {}
    }
    let (rows, pager) = listing.page(rows);
    html! {
        section .card.flush {
            header { h2 { "Bindings" } (listing.search("Search by key or destination")) }
            #list data-live {
                @if rows.is_empty() && listing.is_searching() { (widgets::empty("No binding matches", "Try fewer letters.")) }
                @else if rows.is_empty() { (widgets::empty("No bindings", "Whatever is published here is unroutable, unless an alternate exchange takes it.")) }
                @else {
                    table {
                        thead { tr {
                            (listing.column("Matches", "name", false)) (listing.column("Destination", "destination", false))
                            (listing.column("State", "state", false)) th { span .unseen { "Actions" } }
                        } }
                        tbody {
                            @for binding in rows {
                                tr {
                                    td { (widgets::criterion(kind, binding)) }
                                    td { span .muted { (binding.destination.kind.as_str()) " " } (widgets::object(view, &binding.destination)) }
                                    td { (widgets::health(view, exchange, binding)) }
                                    td .figure { a href=(remove::unbind_link(view, exchange, binding)) { "Remove" } }
                                }
                            }
                        }
                    }
                }
                (pager)
            }
        }
    }
}
