//! The form that publishes a real message, and predicts its route while the user types.

use maud::{Markup, html};
use unrouted_broker::gate::Gate;
use unrouted_core::{Name, Table};
use unrouted_publisher::{Message, Outcome};

use crate::console::answer::{Answer, Detail};
use crate::console::fields::{self, ButtonStyle, ReasonNeed};
use crate::console::layout::NavSection;
use crate::console::notice::{Notice, Tone};
use crate::console::params::Params;
use crate::console::problem::Problem;
use crate::console::reply::{FormResult, HtmlPage, PageResult};
use crate::console::vhost_view::VhostView;
use crate::console::widgets;
use crate::console::{explanation, question};
use crate::direct_reply;

/// The fields that the predicted route depends on.
pub(super) const ROUTING_FIELDS: [&str; 5] = ["key", "name", "type", "value", "meant"];

pub(in crate::console) fn show(view: &VhostView) -> PageResult {
    let key = view.params().name("key");
    if !survives_a_text_input(&key) {
        return Err(Problem::bad_request(format!(
            "The console cannot publish with the key {key}. A browser would change the key, \
             because it has a line break, a NUL or bytes that are not UTF-8. Use another key, or \
             try the command line."
        )));
    }
    Ok(page(view).into())
}

/// A browser removes or replaces line breaks, NUL and bytes that are not UTF-8.
fn survives_a_text_input(key: &Name) -> bool {
    str::from_utf8(key).is_ok_and(|key| !key.contains(['\n', '\r', '\0']))
}

pub(in crate::console) fn submit(view: &VhostView) -> FormResult {
    // "Predict the route" sends the same form, and must not publish.
    if view.params().has("predict") {
        return Ok(Detail::Nothing.into());
    }
    let notice = publish(view)?;
    view.connection.feed.note_moved_messages();
    Ok(Answer::new(notice, Detail::Nothing))
}

/// Returns the broker's answer.
fn publish(view: &VhostView) -> Result<Notice, Problem> {
    let params = view.params();
    let exchange = params.name("exchange");
    let key = fields::read_name(params, "key", "the routing key")?;
    let headers = fields::read_table(params)?;
    let message = read_message(params, &exchange, &key)?;
    let description = format!("publish to exchange {exchange} with key {key}");
    let sending = send(view.gate()?, &view.vhost, description, message, &headers);
    view.console.block_on(sending)
}

fn read_message(params: &Params, exchange: &Name, key: &Name) -> Result<Message, Problem> {
    // A browser sends each line break of a text area as CRLF, whatever was typed.
    let body = params.text("body").replace("\r\n", "\n");
    let mut message = Message::new(require_utf8(exchange)?, require_utf8(key)?, body);
    message.properties.persistent = params.has("persistent");
    message.properties.content_type = params.non_blank("content-type");
    Ok(message)
}

fn require_utf8(name: &Name) -> Result<String, Problem> {
    String::from_utf8(name.to_vec()).map_err(|_| {
        Problem::bad_request(format!(
            "The console cannot publish with the exchange or key {name}, because it is not UTF-8. \
             Use an exchange and a key that are plain text."
        ))
    })
}

async fn send(
    gate: Gate,
    vhost: &Name,
    description: String,
    message: Message,
    headers: &Table,
) -> Result<Notice, Problem> {
    let is_direct_reply = direct_reply::is_direct_reply(&message);
    let is_single_message = true;
    let mut publishing = gate.publish(vhost, description, is_single_message).await?;
    let sent = publishing.send(vhost, message, headers).await;
    // The journal entry must be completed also if sending failed.
    let send_error = sent.as_ref().err().map(ToString::to_string);
    let recorded = publishing.finish(send_error).await;

    // `?` returns a failure to send. The `Err` arm is a message that the gate chose not to send.
    let mut answer = match sent? {
        Ok(receipt) if is_direct_reply => describe(&receipt.await).and(direct_reply::CAVEAT),
        Ok(receipt) => describe(&receipt.await),
        Err((_reply_code, why)) => Notice::new(Tone::Bad, "Not sent", why),
    };
    if let Err(error) = recorded {
        answer = answer.and(&error.to_string());
    }
    Ok(answer)
}

fn describe(outcome: &Outcome) -> Notice {
    let not_routed = || {
        let reply = broker_reply(outcome);
        format!("No queue took the message. The broker replied {reply}")
    };
    match outcome {
        Outcome::Confirmed => Notice::new(
            Tone::Good,
            "Confirmed",
            "The broker accepted the message and did not return it. This does not prove that a \
             queue has it, or that a consumer got it.",
        ),
        Outcome::Returned(_) => Notice::new(Tone::Bad, "Returned", not_routed())
            .and("Check the key and the headers. \"Predicted route\" on this page may show why."),
        Outcome::Nacked(_) => Notice::new(
            Tone::Bad,
            "Refused",
            "The broker nacked the message, usually because a queue is full or its node is down. \
             Other queues that the message was routed to keep their copies. Check the queues \
             before you publish again, because a queue that has a copy would get a duplicate.",
        ),
        Outcome::ChannelError(_) => {
            Notice::new(Tone::Bad, "The broker closed the channel", not_routed())
                .and("Fix the cause that this reply names, and then publish again.")
        }
        // `Outcome::Unknown`: the time ran out, or the channel or the connection was lost.
        _ => Notice::new(Tone::Warning, "No answer", outcome.to_string()),
    }
}

/// Such as "312 NO_ROUTE".
fn broker_reply(outcome: &Outcome) -> String {
    let Some(failure) = outcome.failure() else {
        return String::new();
    };
    match failure.reply_code {
        Some(code) => format!("{code} {}", failure.reply_text),
        None => failure.reply_text.clone(),
    }
}

fn page(view: &VhostView) -> HtmlPage {
    // The exchange need not be in the last check: it may be newer. The broker then decides.
    let exchange = view.params().name("exchange");
    let subtitle = html! {
        "This sends a real message to exchange " (widgets::exchange(view, &exchange))
        ", over AMQP with confirms and " code { "mandatory" } "."
    };
    let body = html! {
        (widgets::back_to_exchange(view, &exchange))
        (widgets::heading("Publish", subtitle))
        @if view.exchange(&exchange).internal == Some(true) {
            (internal_exchange_notice())
        } @else {
            (fields::writes_off_notice(view))
            @if exchange.is_empty() {
                (default_exchange_notice())
            }
            .pair {
                (form(view, &exchange))
                (prediction(view, &exchange))
            }
        }
    };
    HtmlPage::new(NavSection::Exchanges, "Publish", body)
}

fn internal_exchange_notice() -> Notice {
    Notice::new(
        Tone::Warning,
        "This exchange is internal",
        "Only other exchanges may route to it. The broker would close the channel with 403, so \
         nothing will be sent. Publish to an exchange that routes to this one.",
    )
}

fn default_exchange_notice() -> Notice {
    Notice::new(
        Tone::Info,
        "This tests the consumer, and not the routing",
        "The default exchange uses none of your bindings. It puts the message directly into the \
         queue whose name is the key.",
    )
}

fn form(view: &VhostView, exchange: &Name) -> Markup {
    let params = view.params();
    let key_hint = fields::routing_key_hint(exchange, view.outline.matching(exchange));
    html! {
        form #publish .card method="post" action=(view.exchange_link("/publish", exchange))
            data-predicts {
            (fields::text(params, "key", "Routing key", key_hint))
            (fields::typed_rows(params, "Headers"))
            (fields::checkbox(params, "persistent", "Persistent: durable queues keep it on disk"))
            (content_fields(params))
            (fields::reason(view, ReasonNeed::RequiredIfGuarded))
            .actions {
                // Enter presses a form's first button. This one is first, so Enter never publishes.
                button name="predict" formnovalidate disabled[view.is_recording()] {
                    "Predict the route"
                }
                (fields::submit(view, "Publish", ButtonStyle::Primary))
            }
        }
    }
}

fn content_fields(params: &Params) -> Markup {
    let content_type = params.get("content-type").unwrap_or("text/plain".into());
    html! {
        label .field {
            span { "Content type" }
            input .name name="content-type" value=(content_type.lossy());
        }
        label .field {
            span { "Body" }
            // A browser drops the first line break here. This one protects the body's own.
            textarea .name name="body" rows="5" { "\n" (params.text("body")) }
        }
    }
}

fn prediction(view: &VhostView, exchange: &Name) -> Markup {
    // `refresh.js` sends what the form holds now in the field `typed`.
    let mut params = Params::default();
    match view.browser.params.get("typed") {
        Some(typed) => params.add_encoded(&typed),
        None => params.clone_from(view.params()),
    }
    // A real message is sent now, by this user and over AMQP, whatever a link may say.
    params.keep_only(&ROUTING_FIELDS);
    html! {
        section #prediction .card aria-live="polite" {
            h2 { "Predicted route" }
            (explanation::show(view, &question::trace(view, &params, exchange)))
        }
    }
}
