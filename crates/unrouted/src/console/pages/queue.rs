//! The page of one queue: its counts, bindings, settings, consumers, history and messages.
//!
//! `view.outline` is the chosen vhost's topology, with its policies applied and its dead bindings
//! known.

use std::collections::BTreeSet;

use maud::{Markup, html};
use unrouted_core::explain::Diversion;
use unrouted_core::{Binding, Destination, Name, Queue};

use super::{consumers, get_messages, queues, replay, timeline};
use crate::console::layout::NavSection;
use crate::console::listing::{ListPage, Listing};
use crate::console::notice::Tone;
use crate::console::problem::Problem;
use crate::console::prose::{prose, sentence};
use crate::console::reply::{HtmlPage, PageResult};
use crate::console::vhost_view::VhostView;
use crate::console::widgets::{self, badge};

pub(in crate::console) fn show(view: &VhostView) -> PageResult {
    let name = view.params().name("name");
    let Some(queue) = view.outline.vhost().queues.get(&name) else {
        return Err(Problem::not_found(format!(
            "The last check found no queue {name} in vhost {}. Check the name and the vhost. A \
             new queue appears after the next check. If it was deleted, the timeline says when.",
            view.vhost
        )));
    };
    let can_replay = !get_messages::has_type(queue, "stream");
    let holds_diverted = gets_diverted_messages(view, &name);
    let body = html! {
        a .back href=(view.link("/queues")) { "Queues" }
        (heading(&name, queue))
        dl #facts .facts {
            (fact("Ready", queue.ready))
            (fact("Unacknowledged", queue.unacknowledged))
            (fact("Consumers", queue.consumers))
        }
        @if can_replay && holds_diverted {
            (replay::card(view, &name))
        }
        (bindings_card(view, &name))
        .pair {
            div {
                (settings_card(view, &name))
                (dead_letters_card(view, &name))
                (consumers::card(view, &name, queue))
            }
            div {
                (get_messages::form(view, &name))
                (other_actions_card(view, &name, can_replay && !holds_diverted))
            }
        }
        (timeline::queue_card(view, &name))
    };
    Ok(HtmlPage::new(NavSection::Queues, &widgets::name_text(&name), body).into())
}

/// Whether an alternate exchange or a dead-letter exchange leads to the queue.
fn gets_diverted_messages(view: &VhostView, queue: &Name) -> bool {
    let mut pending = vec![Destination::queue(queue.clone())];
    let mut seen = BTreeSet::new();
    while let Some(object) = pending.pop() {
        if view.is_diversion_target(&object) {
            return true;
        }
        for (source, _) in view.outline.sources(&object) {
            if seen.insert(*source) {
                pending.push(Destination::exchange((*source).clone()));
            }
        }
    }
    false
}

fn heading(name: &Name, queue: &Queue) -> Markup {
    let subtitle = html! {
        (queues::type_and_flags(queue))
        @if let Some(node) = &queue.node {
            " on " (widgets::name(node))
        }
    };
    widgets::heading(widgets::name(name), subtitle)
}

fn fact(label: &str, value: Option<u64>) -> Markup {
    html! {
        div {
            dt { (label) }
            dd .big { (widgets::optional_number(value)) }
        }
    }
}

fn bindings_card(view: &VhostView, queue: &Name) -> Markup {
    let bindings = view.outline.sources(&Destination::queue(queue.clone()));
    let ListPage { rows, pager } = Listing::new(view).page(bindings.to_vec());
    let default_exchange = Name::default();
    html! {
        section #sources .card.flush {
            h2 { "Where its messages come from" }
            table {
                thead {
                    tr {
                        th { "Exchange" }
                        th { "Matches" }
                        th { "State" }
                    }
                }
                tbody {
                    @for (source, binding) in rows {
                        (binding_row(view, source, binding))
                    }
                    tr {
                        td { (widgets::exchange(view, &default_exchange)) }
                        td { code { (widgets::name(queue)) } }
                        td .muted { "every queue has this binding" }
                    }
                }
            }
            (pager)
        }
    }
}

fn binding_row(view: &VhostView, source: &Name, binding: &Binding) -> Markup {
    html! {
        tr {
            td { (widgets::exchange(view, source)) }
            td { (widgets::binding_pattern(view.outline.matching(source), binding)) }
            td { (widgets::binding_state(view, source, binding)) }
        }
    }
}

fn settings_card(view: &VhostView, queue: &Name) -> Markup {
    let settings = view.outline.effective_settings(queue);
    html! {
        section #settings .card {
            h2 { "Settings in force" }
            @if settings.is_empty() {
                p { "No argument and no policy sets a limit, an expiry or a dead-letter exchange." }
            }
            dl .fields {
                @for setting in &settings {
                    dt { (setting.name) }
                    @if let Some(value) = &setting.value {
                        dd { (prose(value)) small { "Set by " (prose(&setting.origin)) } }
                    } @else {
                        dd { "not known" small { (sentence(&setting.origin)) } }
                    }
                }
            }
        }
    }
}

fn dead_letters_card(view: &VhostView, queue: &Name) -> Markup {
    html! {
        section #dead-letters .card {
            h2 { "Dead letters" }
            @match view.outline.dead_letters(queue) {
                Ok(Some(target)) => {
                    (dead_letter_target(view, &target))
                }
                Ok(None) => {
                    p {
                        "This queue has no dead-letter exchange. It drops messages that expire, "
                        "are rejected, or are pushed out by a length limit. To keep them, set \
                         dead-letter-exchange in a policy for this queue, and bind a queue to \
                         that exchange."
                    }
                }
                Err(why) => {
                    p { "The dead-letter exchange is not known: " (prose(&why)) "." }
                }
            }
        }
    }
}

fn dead_letter_target(view: &VhostView, target: &Diversion) -> Markup {
    html! {
        p {
            "Dead letters go to exchange " (widgets::exchange(view, &target.exchange))
            @if let Some(key) = &target.key {
                " with key " code { (widgets::name(key)) }
            } @else {
                " with their own keys"
            }
            "."
            @if !target.exists {
                " " (badge(Tone::Bad, "the exchange does not exist, so they are dropped"))
            }
        }
        p .muted {
            "A dead letter is a message that this queue gave up: it expired, was rejected, or \
             went over a length or delivery limit. "
            "An unroutable message is not a dead letter, because it never reached a queue."
        }
    }
}

fn other_actions_card(view: &VhostView, queue: &Name, offers_replay: bool) -> Markup {
    let default_exchange = Name::default();
    let link = view
        .exchange_link("/publish", &default_exchange)
        .with("key", queue);
    html! {
        section .card {
            h2 { "Publish to this queue" }
            p { "This uses the default exchange, so it tests the consumer and not the routing." }
            .actions { a .button href=(link) { "Publish" } }
            @if offers_replay {
                h2 { "Send its messages elsewhere" }
                p {
                    "No alternate exchange and no dead-letter exchange leads here now. You can "
                    "still replay what the queue holds."
                }
                .actions { a .button href=(view.link("/replay").with("name", queue)) { "Replay" } }
            }
        }
    }
}
