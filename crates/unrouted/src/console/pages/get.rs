//! Getting messages from a queue.

use base64::prelude::{BASE64_STANDARD, Engine};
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
    let most = params
        .text("count")
        .parse()
        .ok()
        .filter(|most| (1..=MOST).contains(most));
    let most = most.ok_or_else(|| Problem::mistake(format!("get from 1 to {MOST} messages")))?;
    let (got, fate) = view
        .console
        .wait(view.gate()?.get(&view.vhost, &name, mode, most))?;
    let body = html! {
        a .back href=(view.link("/queue").with("name", &*name)) { (widgets::plain(&name)) }
        (widgets::heading("Messages", html! { "From queue " (widgets::queue(view, &name)) }, html! {}))
        @if got.is_empty() { section .card { (widgets::empty("No message was ready", "The queue is empty, or its consumers hold everything.")) } }
        @else if mode.removes() { (Notice::new(Tone::Doubtful, "Copy what you need now", fate).and("The console keeps no copy.")) }
        @else { (Notice::new(Tone::Notable, "Handed back to the queue", fate)) }
        @for own in &got { (message(own)) }
    };
    Ok(Page::new(Section::Queues, "Messages", body).into())
}

fn message(got: &Got) -> Markup {
    // A page would change or drop other control characters, and this may be the only copy.
    let text = str::from_utf8(&got.body)
        .ok()
        .filter(|text| !text.contains(|own: char| own.is_control() && own != '\n' && own != '\t'));
    html! {
        section .card.message {
            p {
                "Exchange " code { (widgets::exchange_title(&got.exchange)) } ", key " code { (got.routing_key) } ", " (count(got.body.len(), "byte")) " "
                @if got.redelivered { (badge(Tone::Doubtful, "redelivered")) " " }
                @if text.is_none() { (badge(Tone::Plain, "base64")) }
            }
            @for (name, value) in &got.properties { small { (name) ": " code { (value) } } }
            @if !got.headers.is_empty() { small { "headers: " code { (got.headers) } } }
            pre { "\n" (text.map_or_else(|| BASE64_STANDARD.encode(&got.body), String::from)) }
        }
    }
}
