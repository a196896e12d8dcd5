//! The page of one exchange: its rates and its bindings.
//!
//! `view.outline` is the chosen vhost's topology, with its policies applied and its dead bindings
//! known.

use maud::{Markup, html};
use unrouted_core::{Binding, Destination, Name};

use super::rates::{self, Rates};
use super::{exchanges, key_tester, remove};
use crate::console::layout::NavSection;
use crate::console::listing::{ListPage, Listing};
use crate::console::reply::{HtmlPage, PageResult};
use crate::console::vhost_view::VhostView;
use crate::console::widgets;

const MAX_INCOMING_BINDINGS: usize = 20;

pub(in crate::console) fn show(view: &VhostView) -> PageResult {
    let name = view.params().name("exchange");
    view.require_exchange(&name)?;
    let body = html! {
        a .back href=(view.link("/exchanges")) { "Exchanges" }
        (heading(view, &name))
        (facts(view, &name))
        @if name.is_empty() {
            (default_exchange_card())
        } @else {
            (outgoing_bindings(view, &name))
        }
        (incoming_bindings(view, &name))
    };
    let title = widgets::exchange_title(&name);
    Ok(HtmlPage::new(NavSection::Exchanges, &title, body).into())
}

pub(super) fn default_exchange_card() -> Markup {
    widgets::empty_card(
        "Nothing can be bound to the default exchange",
        "It routes a message only to the queue whose name is the routing key.",
    )
}

fn heading(view: &VhostView, name: &Name) -> Markup {
    let exchange = view.exchange(name);
    let title = html! { bdi .name { (widgets::exchange_title(name)) } };
    let subtitle = html! {
        (exchanges::type_name(&exchange)) " exchange " (exchanges::flags(&exchange))
    };
    let actions = html! {
        a .button href=(key_tester::link(view, name, None)) { "Trace a key" }
        a .button href=(view.exchange_link("/publish", name)) { "Publish" }
        @if exchanges::why_undeletable(name).is_none() {
            a .button href=(view.exchange_link("/delete-exchange", name)) { "Delete" }
        }
        @if !name.is_empty() {
            a .button href=(view.exchange_link("/catch", name)) { "Catch" }
            a .button.primary href=(view.exchange_link("/bind", name)) { "New binding" }
        }
    };
    widgets::heading_with_actions(title, subtitle, actions)
}

fn facts(view: &VhostView, name: &Name) -> Markup {
    let rates = Rates::of(view, name);
    let is_losing = rates.figures().unroutable > 0.0;
    html! {
        dl #facts .facts {
            div {
                dt { "In" }
                dd .big { (rates.incoming()) }
            }
            div {
                dt { "Out" }
                dd .big { (rates.routed()) }
            }
            div {
                dt { "Unroutable" }
                dd .big.bad-text[is_losing] { (rates.unroutable()) }
            }
            div {
                dt { "Alternate exchange" }
                dd { (exchanges::alternate(view, name)) }
            }
        }
        small { (rates::footnote(view)) }
    }
}

fn outgoing_bindings(view: &VhostView, exchange: &Name) -> Markup {
    let listing = Listing::new(view);
    let ListPage { rows, pager } = listing.page(sorted_matches(view, exchange, &listing));
    html! {
        section .card.flush {
            header {
                h2 { "Bindings" }
                (listing.search_form("Search by key or destination"))
            }
            #list {
                @if !rows.is_empty() {
                    (table(view, exchange, &listing, &rows))
                } @else if listing.is_searching() {
                    (widgets::empty("No binding matches", "Try a shorter search."))
                } @else {
                    (widgets::empty(
                        "No bindings",
                        "A message that matches no binding is unroutable, unless an alternate \
                         exchange takes it.",
                    ))
                }
                (pager)
            }
        }
    }
}

fn sorted_matches<'check>(
    view: &VhostView<'_, 'check>,
    exchange: &Name,
    listing: &Listing,
) -> Vec<&'check Binding> {
    let all = view.outline.vhost().bindings_from(exchange);
    let mut bindings: Vec<&Binding> = all
        .iter()
        .filter(|binding| listing.matches(&[&binding.key, &binding.destination.name]))
        .collect();
    match listing.sort_key.as_str() {
        "destination" => bindings.sort_by_key(|binding| &binding.destination.name),
        // Dead bindings come first: `dead_on` lists nodes for them, and `false` sorts before
        // `true`.
        "state" => bindings
            .sort_by_cached_key(|binding| view.outline.dead_on(exchange, binding).is_empty()),
        // The bindings are already sorted by key.
        _ => {}
    }
    bindings
}

fn table(view: &VhostView, exchange: &Name, listing: &Listing, bindings: &[&Binding]) -> Markup {
    html! {
        table {
            thead {
                tr {
                    (listing.text_column("Matches", "name"))
                    (listing.text_column("Destination", "destination"))
                    (listing.text_column("State", "state"))
                    th { span .visually-hidden { "Actions" } }
                }
            }
            tbody {
                @for binding in bindings {
                    (row(view, exchange, binding))
                }
            }
        }
    }
}

fn row(view: &VhostView, exchange: &Name, binding: &Binding) -> Markup {
    html! {
        tr data-key=(binding) {
            td .wide { (widgets::binding_pattern(view.outline.matching(exchange), binding)) }
            td {
                span .muted { (binding.destination.kind.as_str()) " " }
                (widgets::object(view, &binding.destination))
            }
            td { (widgets::binding_state(view, exchange, binding)) }
            td .numeric.last {
                a href=(remove::unbind_link(view, exchange, binding)) { "Remove" }
            }
        }
    }
}

fn incoming_bindings(view: &VhostView, name: &Name) -> Markup {
    let incoming = view.outline.sources(&Destination::exchange(name.clone()));
    if incoming.is_empty() {
        return html! {};
    }
    html! {
        section .card {
            h2 { "Exchanges that route to this exchange" }
            ul .plain-list {
                @for (source, binding) in incoming.iter().take(MAX_INCOMING_BINDINGS) {
                    li {
                        (widgets::exchange(view, source)) " "
                        (widgets::binding_pattern(view.outline.matching(source), binding))
                    }
                }
                (widgets::more_items(incoming.len(), MAX_INCOMING_BINDINGS))
            }
        }
    }
}
