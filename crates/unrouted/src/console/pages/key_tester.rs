//! The key tester: a form that describes a message, and the way that this message would take.

use maud::{Markup, html};
use unrouted_core::{Destination, ExchangeType, Finding, Name};

use super::publish::ROUTING_FIELDS;
use crate::console::link::PageLink;
use crate::console::params::Params;
use crate::console::problem::Problem;
use crate::console::question::{self, EXPIRATION_LABEL, Traced};
use crate::console::request::PageRequest;
use crate::console::vhost_view::VhostView;
use crate::console::widgets::DEFAULT_EXCHANGE;
use crate::console::{explanation, fields};

/// An empty "Publish through" field means "any exchange", so a link needs another name for the
/// default exchange. No client may declare this one.
const DEFAULT_EXCHANGE_ALIAS: &str = "amq.default";
/// The value of `test` when Enter has sent the form.
pub(super) const IF_DESCRIBED: &str = "if-described";
const PROTOCOLS: [(&str, &str); 4] = [
    ("", "AMQP 0-9-1, with the exchange and the key"),
    ("mqtt", "MQTT"),
    ("stomp", "STOMP"),
    ("amqp10", "AMQP 1.0"),
];

/// Opens the key tester at an exchange. If the finding has an example key, that is traced at once.
pub(super) fn link(request: &PageRequest, exchange: &Name, finding: Option<&Finding>) -> PageLink {
    let link = request
        .link("/routing")
        .with("through", name_or_alias(exchange));
    // The link carries no headers, so it cannot trace an example that needs them.
    if let Some(finding) = finding
        && let Some(key) = &finding.witness_key
        && finding.witness_headers.is_none()
    {
        return link.with("key", key).with("test", b"1");
    }
    link
}

fn name_or_alias(exchange: &Name) -> &[u8] {
    if exchange.is_empty() {
        DEFAULT_EXCHANGE_ALIAS.as_bytes()
    } else {
        exchange
    }
}

/// The exchange under "Publish through". `None` if the field is empty, which means any exchange.
pub(super) fn start(view: &VhostView) -> Option<Name> {
    let name = view.params().name("through");
    let is_title_of_default =
        name == *DEFAULT_EXCHANGE && !view.outline.has(&Destination::exchange(name.clone()));
    if name.is_empty() {
        None
    } else if name == *DEFAULT_EXCHANGE_ALIAS || is_title_of_default {
        Some(Name::default())
    } else {
        Some(name)
    }
}

/// `None` until the user has asked for a trace.
pub(super) fn answer(view: &VhostView) -> Option<Result<Traced, Problem>> {
    let params = view.params();
    let has_address = params.has_non_empty("address");
    // Enter in "Publish through" only chooses an exchange. To trace the empty key, press Trace.
    let is_described = has_address || params.has_non_empty("key") || params.has_non_empty("name");
    if params.get("test")? == *IF_DESCRIBED && !is_described {
        return None;
    }
    Some(match start(view) {
        None if !has_address => Err(Problem::bad_request(
            "Choose an exchange under \"Publish through\", or give another protocol's address.",
        )),
        exchange => question::trace(view, params, &exchange.unwrap_or_default()),
    })
}

pub(super) fn card(view: &VhostView, answer: Option<&Result<Traced, Problem>>) -> Markup {
    let params = view.params();
    let start = start(view);
    let exchange_type = start.as_ref().and_then(|it| view.outline.matching(it));
    let key_hint = match &start {
        Some(exchange) => fields::routing_key_hint(exchange, exchange_type),
        None => "First choose an exchange under \"Publish through\".",
    };
    let can_publish = matches!(answer, Some(Ok(_))) && !params.has_non_empty("address");
    html! {
        section #tester .card {
            h2 { "Key tester" }
            (fields::text(params, "key", "Routing key", key_hint))
            (message_fields(params, exchange_type))
            (publisher_fields(params))
            (time_field(view))
            .actions {
                button #trace .primary name="test" value="1" { "Trace" }
                @if let Some(exchange) = &start && can_publish {
                    a .button href=(publish_link(view, exchange)) { "Publish it" }
                }
            }
            #trace-result {
                @if let Some(result) = answer {
                    (explanation::show(view, result))
                }
            }
        }
    }
}

fn has_any(params: &Params, fields: &[&str]) -> bool {
    fields.iter().any(|field| params.has_non_empty(field))
}

fn message_fields(params: &Params, exchange_type: Option<ExchangeType>) -> Markup {
    // `name` is the field of a header's name.
    let is_open = exchange_type == Some(ExchangeType::Headers)
        || has_any(params, &["name", "meant", "meant-vhost", "expiration"]);
    html! {
        details #message-fields open[is_open] {
            summary { "Headers, and the queue that should get the message" }
            (fields::typed_rows(params, "Headers"))
            (fields::text(
                params,
                "meant",
                "Meant for queue",
                "If the message misses this queue, the tester suggests the smallest fix.",
            ))
            (fields::text(
                params,
                "meant-vhost",
                "Vhost of that queue",
                "Only if a shovel or federation should take the message to another vhost.",
            ))
            (fields::text(params, "expiration", EXPIRATION_LABEL, ""))
        }
    }
}

fn publisher_fields(params: &Params) -> Markup {
    html! {
        details #publisher-fields open[has_any(params, &["user", "protocol", "address"])] {
            summary { "The publisher's user, and another protocol's address" }
            (fields::text(params, "user", "User", "Its permissions are then checked."))
            (fields::select(params, "protocol", "Protocol", &PROTOCOLS))
            (fields::text(
                params,
                "address",
                "Address",
                "The topic, destination or address, as the client writes it. It takes the place \
                 of the exchange and the key.",
            ))
            (fields::text(params, "subject", "Subject", "For AMQP 1.0, if the address has no key."))
            (fields::text(params, "client-id", "Client id", "For MQTT's topic permissions."))
        }
    }
}

fn time_field(view: &VhostView) -> Markup {
    let params = view.params();
    html! {
        @if view.connection.history().is_some() {
            details #time-fields open[params.has_non_empty("at")] {
                summary { "A time in the past" }
                (fields::text(
                    params,
                    "at",
                    "Time",
                    "Such as 14:02, 2026-03-01 14:02:07, or 2h for two hours ago. Without a zone \
                     it is UTC.",
                ))
            }
        }
    }
}

/// Opens the publish form with the tester's key and headers.
fn publish_link(view: &VhostView, exchange: &Name) -> PageLink {
    let mut link = view.exchange_link("/publish", exchange);
    for field in ROUTING_FIELDS {
        for value in view.params().all(field) {
            link = link.and(field, value);
        }
    }
    link
}
