//! Getting messages from a queue.

use maud::{Markup, html};
use unrouted_broker::gate::{GetMode, Got};
use unrouted_core::phrase::count;
use unrouted_core::{Name, Queue};

use crate::console::fields;
use crate::console::layout::Section;
use crate::console::reply::{Page, Problem, Reply};
use crate::console::visit::View;
use crate::console::widgets::{self, Notice, Tone, badge};

const MOST: usize = 100;

fn label(mode: GetMode) -> &'static str {
    match mode {
        GetMode::Requeue => "Requeue",
        GetMode::RejectAndRequeue => "Reject and requeue",
        GetMode::Remove => "Acknowledge",
        _ => "Reject",
    }
}

pub(super) fn form(view: &View<'_, '_>, name: &Name, queue: &Queue) -> Markup {
    let is = |kind: &str| queue.type_name.as_ref().is_some_and(|own| own == kind);
    html! {
        form #get .card method="post" action=(view.link("/get").with("name", &**name)) {
            h2 { "Get messages" }
            @if is("stream") { p { "A stream gives nothing to a get. Read it with a consumer." } } @else {
                p {
                    strong { "This is not a peek. " }
                    "Two modes put messages back marked redelivered, which counts towards a quorum queue's delivery limit, and two remove them, which needs a reason."
                    @if is("quorum") { strong { " This is a quorum queue: at its limit, a message that is put back is dropped or dead-lettered." } }
                }
                fieldset {
                    legend .unseen { "Mode" }
                    @for mode in GetMode::ALL {
                        label .check {
                            input type="radio" name="mode" value=(mode.name()) checked[mode == GetMode::Requeue];
                            span { (label(mode)) span .muted { ": " (mode.consequence()) } }
                        }
                    }
                }
                label .field { span { "How many" } input type="number" name="count" value="1" min="1" max=(MOST) required; }
                (fields::reason(view, view.is_guarded()))
                .actions { (fields::submit(view, "Get messages", false)) }
            }
        }
    }
}

pub(in crate::console) fn submit(view: &View<'_, '_>) -> Result<Reply, Problem> {
    let (params, name) = (view.params, view.params.get("name").unwrap_or_default());
    let mode = GetMode::ALL
        .into_iter()
        .find(|mode| mode.name() == params.text("mode"))
        .ok_or_else(|| Problem::mistake("choose a mode"))?;
    let most = params.text("count").parse().ok().filter(|most| (1..=MOST).contains(most));
    let most = most.ok_or_else(|| Problem::mistake(format!("get from 1 to {MOST} messages")))?;
    let got = view.console.wait(view.gate()?.get(&view.vhost, &name, mode, most))?;
    let summary = format!("{} {}.", count(got.len(), "message"), mode.consequence());
    let body = html! {
        a .back href=(view.link("/queue").with("name", &*name)) { (widgets::plain(&name)) }
        (widgets::heading("Messages", html! { "From queue " (widgets::queue(view, &name)) }, html! {}))
        @if got.is_empty() { section .card { (widgets::empty("No message was ready", "The queue is empty, or its consumers hold everything.")) } }
        @else if mode.removes() { (Notice::new(Tone::Doubtful, "Copy what you need now", summary + " The console keeps no copy.")) }
        @else { (Notice::new(Tone::Notable, "They are in the queue again", summary)) }
        @for own in &got { (message(own)) }
    };
    Ok(Page::new(Section::Queues, "Messages", body).into())
}

fn message(got: &Got) -> Markup {
    let is_text = got.payload_encoding == "string";
    let shown_bytes = if is_text { got.payload.len() } else { got.payload.len() / 4 * 3 };
    html! {
        section .card.message {
            p {
                "Exchange " code { (widgets::exchange_title(&got.exchange.as_str().into())) } ", key " code { (got.routing_key) } ", " (count(got.payload_bytes, "byte")) " "
                @if got.redelivered { (badge(Tone::Doubtful, "redelivered")) " " }
                @if !is_text { (badge(Tone::Plain, "base64")) " " }
                @if shown_bytes < got.payload_bytes { (badge(Tone::Plain, "only the start is shown")) }
            }
            @if got.properties.as_object().is_some_and(|fields| !fields.is_empty()) { p .muted.name { (got.properties) } }
            pre { "\n" (got.payload) }
        }
    }
}
