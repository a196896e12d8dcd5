use maud::{Markup, html};
use unrouted_core::Name;
use unrouted_publisher::{Message, Outcome};

use crate::console::layout::Section;
use crate::console::reply::{Page, Problem, Reply};
use crate::console::visit::View;
use crate::console::widgets::{self, Notice, Tone};
use crate::console::{fields, route};
use crate::direct_reply;

const INTERNAL: &str = "Only other exchanges may route into it. The broker would close the channel with 403, so nothing will be sent. Publish to an exchange that is bound to it.";

pub(in crate::console) fn form(view: &View<'_, '_>) -> Result<Reply, Problem> {
    let key = view.params.get("key").unwrap_or_default();
    if str::from_utf8(&key).is_ok_and(|key| !key.contains(['\n', '\r', '\0'])) {
        page(view, None)
    } else {
        Err(Problem::mistake(format!(
            "a browser would change the key {key}, and the message would go elsewhere. Use `unrouted publish`"
        )))
    }
}

pub(in crate::console) fn submit(view: &View<'_, '_>) -> Result<Reply, Problem> {
    page(view, (!view.params.has("predict")).then(|| send(view)))
}

fn send(view: &View<'_, '_>) -> Result<Notice, Problem> {
    let (exchange, params) = (view.params.get("exchange").unwrap_or_default(), view.params);
    let (key, headers) = (
        fields::read_short(params, "key", "the routing key")?,
        fields::read_table(params)?,
    );
    let text = |name: &Name| {
        String::from_utf8(name.to_vec())
            .map_err(|_| Problem::mistake(format!("{name} is not UTF-8")))
    };
    // A browser sends each line end of a text area as CRLF, whatever was typed.
    let mut message = Message::new(
        text(&exchange)?,
        text(&key)?,
        params.text("body").replace("\r\n", "\n"),
    );
    message.properties.persistent = params.has("persistent");
    message.properties.content_type = params.filled("content-type");
    let is_direct_reply = direct_reply::is_one(&message);
    let gate = view.gate()?;
    view.console.wait(async {
        let mut publishing = gate
            .publish(
                &view.vhost,
                format!("publish to exchange {exchange} with key {key}"),
                true,
            )
            .await?;
        let sent = publishing.send(&view.vhost, message, &headers).await;
        let recorded = publishing
            .finish(sent.as_ref().err().map(ToString::to_string))
            .await;
        let notice = match sent? {
            Ok(receipt) if is_direct_reply => answer(&receipt.await).and(direct_reply::CAVEAT),
            Ok(receipt) => answer(&receipt.await),
            Err((_, why)) => Notice::new(Tone::Bad, "Not sent", why),
        };
        Ok(recorded
            .err()
            .into_iter()
            .fold(notice, |notice, error| notice.and(&error.to_string())))
    })
}

fn answer(outcome: &Outcome) -> Notice {
    let reply = outcome.failure().map(|failure| {
        failure
            .reply_code
            .map_or(failure.reply_text.clone(), |code| {
                format!("{code} {}", failure.reply_text)
            })
    });
    let reply = reply.unwrap_or_default();
    match outcome {
        Outcome::Confirmed => Notice::new(
            Tone::Good,
            "Confirmed",
            "The broker accepted it and did not return it. That does not say that a queue has it, nor that a consumer got it.",
        ),
        Outcome::Returned(_) => Notice::new(
            Tone::Bad,
            "Returned",
            format!("No queue took it. The broker replied {reply}"),
        ),
        Outcome::Nacked(_) => Notice::new(
            Tone::Bad,
            "Refused",
            "The broker nacked it: a queue is full, or its node is down. Other queues that it was routed to keep their copies.",
        ),
        Outcome::ChannelError(_) => Notice::new(
            Tone::Bad,
            "The broker closed the channel",
            format!("No queue took it. The broker replied {reply}"),
        ),
        _ => Notice::new(Tone::Doubtful, "No answer", outcome.to_string()),
    }
}

fn prediction(view: &View<'_, '_>, exchange: &Name) -> Markup {
    html! {
        section #prediction .card aria-live="polite" {
            h2 { "Predicted route" }
            @match route::explain(view, exchange) {
                Ok(explanation) => (route::show(view, &explanation)),
                Err(problem) => (problem.notice),
            }
        }
    }
}

fn page(view: &View<'_, '_>, result: Option<Result<Notice, Problem>>) -> Result<Reply, Problem> {
    // An exchange may be newer than the last check, and then the broker has the last word.
    let (name, params) = (view.params.get("exchange").unwrap_or_default(), view.params);
    let exchange = view
        .outline
        .vhost()
        .exchange(&name)
        .cloned()
        .unwrap_or_default();
    let action = view.link("/publish").with("exchange", &*name);
    let about = html! { "To exchange " (widgets::exchange(view, &name)) ", over AMQP with confirms and " code { "mandatory" } ". This is a real message." };
    let body = html! {
        a .back href=(view.link("/bindings").with("exchange", &*name)) { (widgets::exchange_title(&name)) }
        (widgets::heading("Publish", about, html! {}))
        #answer { @match &result { Some(Ok(notice)) => (notice), Some(Err(problem)) => (problem.notice), None => {} } }
        @if exchange.internal == Some(true) { (Notice::new(Tone::Doubtful, "This exchange is internal", INTERNAL)) } @else {
            (fields::forewarning(view))
            @if name.is_empty() { (Notice::new(Tone::Notable, "This tests the consumer, and not the routing", "The default exchange puts the message straight into the queue that the key names, past every binding.")) }
            .pair {
                form .card method="post" action=(action) data-predicts {
                    (fields::text(params, "key", "Routing key", fields::key_hint(&name, view.outline.matching(&name))))
                    (fields::typed_rows(params, "Headers"))
                    (fields::checkbox("persistent", "Persistent: durable queues keep it on disk", params.has("persistent")))
                    label .field {
                        span { "Content type" }
                        input .name name="content-type" value=(params.get("content-type").map_or("text/plain".into(), |own| own.lossy().into_owned()));
                    }
                    // A parser drops a line end that comes first.
                    label .field { span { "Body" } textarea .name name="body" rows="5" { "\n" (params.text("body")) } }
                    (fields::reason(view, view.is_guarded()))
                    .actions {
                        // First, so that Enter in a field never publishes.
                        button name="predict" formnovalidate disabled[view.standing.is_none()] { "Predict the route" }
                        (fields::submit(view, "Publish", false))
                    }
                }
                (prediction(view, &name))
            }
        }
    };
    Ok(Page::new(Section::Exchanges, "Publish", body)
        .despite(result.and_then(Result::err).as_ref())
        .into())
}
