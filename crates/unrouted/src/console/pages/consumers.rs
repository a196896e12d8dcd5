//! The card of a queue's consumers.

use maud::{Markup, html};
use tokio::time::timeout;
use unrouted_broker::QueueConsumer;
use unrouted_core::phrase::count;
use unrouted_core::{Name, Queue};

use crate::console::connection::PATIENCE;
use crate::console::notice::Tone;
use crate::console::prose::prose;
use crate::console::request::PageRequest;
use crate::console::widgets::{self, badge};

const MAX_CONSUMERS: usize = 50;

pub(super) fn card(request: &PageRequest, name: &Name, queue: &Queue) -> Markup {
    html! {
        section #consumers .card.flush {
            h2 { "Consumers" }
            @match read(request, name) {
                Err(why) => { p .summary { "Who consumes is not known: " (prose(&why)) "." } }
                Ok(consumers) if !consumers.is_empty() => { (table(&consumers)) }
                Ok(_) => { p .summary { (none_listed(queue)) } }
            }
        }
    }
}

/// A check reads no clients, because that is expensive. So this asks the management API, with the
/// user's own account.
fn read(request: &PageRequest, queue: &Name) -> Result<Vec<QueueConsumer>, String> {
    if let Some(visit) = request.connection.recorded_visit() {
        let recorded = visit.consumers.iter().filter(|(name, _)| name == queue);
        return Ok(recorded.flat_map(|(_, all)| all.clone()).collect());
    }
    let (Some(live), Some(session)) = (request.connection.live(), request.session()) else {
        return Err("the console shows that only for a live broker".into());
    };
    if !request.is_check_current() {
        return Err("the broker cannot be read".into());
    }
    let asking = live
        .broker
        .consumers_of(&session.login, &request.vhost, queue);
    match request
        .console
        .block_on(async { timeout(PATIENCE, asking).await })
    {
        Ok(Ok(Some(consumers))) => Ok(consumers),
        Ok(Ok(None)) => Err("the management API has no list of this queue's consumers".into()),
        Ok(Err(error)) => Err(error.to_string()),
        Err(_) => Err("the management API did not answer in time".into()),
    }
}

fn none_listed(queue: &Queue) -> String {
    match queue.consumers {
        Some(counted @ 1..) => format!(
            "The management API lists no consumer, but the last check counted {}. One of the two \
             is a few seconds old.",
            count(counted as usize, "consumer")
        ),
        _ => "The management API lists no consumer.".into(),
    }
}

fn table(consumers: &[QueueConsumer]) -> Markup {
    html! {
        table {
            thead {
                tr {
                    th { "Tag" }
                    th { "User and connection" }
                    th .numeric { "Prefetch" }
                }
            }
            tbody {
                @for consumer in consumers.iter().take(MAX_CONSUMERS) {
                    (row(consumer))
                }
            }
        }
        @if consumers.len() > MAX_CONSUMERS {
            p .footnote { "And " (consumers.len() - MAX_CONSUMERS) " more." }
        }
    }
}

fn row(consumer: &QueueConsumer) -> Markup {
    let prefetch = match consumer.prefetch {
        0 => "no limit".into(),
        limit => widgets::number(limit as usize),
    };
    html! {
        tr {
            td {
                (widgets::name(&consumer.tag.as_str().into())) " "
                @if !consumer.is_active { (badge(Tone::Neutral, "waits for its turn")) " " }
                @if !consumer.acks { (badge(Tone::Warning, "does not acknowledge")) }
            }
            td {
                bdi { (consumer.user.as_deref().unwrap_or(widgets::UNKNOWN)) }
                small { (consumer.connection.as_deref().unwrap_or_default()) }
            }
            (widgets::number_cell("Prefetch", prefetch))
        }
    }
}
