//! Shows one message from a queue. The page may hold its only copy, so nothing is left out.

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{Markup, html};
use unrouted_broker::gate::Got;
use unrouted_core::phrase::count;
use unrouted_core::{Table, Value};

use super::notice::Tone;
use super::prose::with_marks;
use super::widgets::{self, badge};
use crate::clock;

/// The end of the year 9999. A larger timestamp is in another unit than seconds.
const LATEST_TIME: u64 = 253_402_207_199;

/// `body_bytes` is the size of the complete body, of which `message` may have only the start.
pub(super) fn card(message: &Got, body_bytes: usize) -> Markup {
    html! {
        section .card.message {
            p {
                "Exchange " code { (widgets::exchange_title(&message.exchange)) }
                ", key " code { (with_marks(&message.routing_key.to_string())) }
                ", " (count(body_bytes, "byte")) " "
                @if message.redelivered {
                    (badge(Tone::Warning, "redelivered"))
                }
            }
            dl .fields {
                @for (name, value) in &message.properties {
                    dt { (name) }
                    dd {
                        @match value.parse() {
                            Ok(seconds) if *name == "timestamp" => { (timestamp(seconds)) }
                            _ => { code { (value) } }
                        }
                    }
                }
                @if !message.headers.is_empty() {
                    dt { "headers" }
                    dd { (table(&message.headers)) }
                }
            }
            (body(&message.body))
            @if message.body.len() < body_bytes {
                small { "These are the first " (count(message.body.len(), "byte")) " of the body." }
            }
        }
    }
}

fn table(fields: &Table) -> Markup {
    html! {
        dl .fields {
            @for (name, field) in fields.iter() {
                dt { (widgets::name(name)) }
                dd { (value(field)) }
            }
        }
    }
}

fn value(field: &Value) -> Markup {
    match field {
        Value::Table(fields) if !fields.is_empty() => table(fields),
        // Such as `x-death`, which has a table for each queue that the message has died in.
        Value::Array(items) if items.iter().any(|item| matches!(item, Value::Table(_))) => html! {
            ol .tables {
                @for item in items {
                    li { (value(item)) }
                }
            }
        },
        Value::Timestamp(seconds) => timestamp(*seconds),
        other => html! { code { (with_marks(&other.to_string())) } },
    }
}

fn timestamp(seconds: u64) -> Markup {
    if seconds > LATEST_TIME {
        return html! { code { (seconds) } };
    }
    html! {
        (widgets::time(&clock::to_rfc3339(seconds as i64))) " UTC "
        span .muted { "(" (seconds) ")" }
    }
}

fn body(bytes: &[u8]) -> Markup {
    let as_base64 = || html! { pre { (BASE64_STANDARD.encode(bytes)) } };
    let Some(text) = displayable_text(bytes) else {
        return html! {
            small { "The body is not plain text, so it is shown as base64." }
            (as_base64())
        };
    };
    html! {
        // A browser drops the first line break in `pre`. This one protects the body's own.
        pre { "\n" (text) }
        @if text.contains('\r') {
            details {
                summary { "Lines end in CRLF, which a browser does not keep. Show the exact bytes" }
                small { "As base64:" }
                (as_base64())
            }
        }
    }
}

/// Browsers change or drop most control characters.
fn displayable_text(body: &[u8]) -> Option<&str> {
    let text = str::from_utf8(body).ok()?;
    let is_safe = |character: char| !character.is_control() || matches!(character, '\n' | '\t');
    let mut lines = text.split("\r\n");
    lines.all(|line| line.chars().all(is_safe)).then_some(text)
}
