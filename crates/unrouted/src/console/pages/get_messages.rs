//! The "Get messages" form of a queue, and the page that shows the messages.

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{Markup, html};
use unrouted_broker::gate::{GetMode, Got};
use unrouted_core::phrase::count;
use unrouted_core::{Name, Queue};

use crate::console::fields::{self, ButtonStyle, ReasonNeed};
use crate::console::layout::NavSection;
use crate::console::notice::{Notice, Tone};
use crate::console::params::Params;
use crate::console::problem::Problem;
use crate::console::reply::{HtmlPage, PageResult};
use crate::console::vhost_view::VhostView;
use crate::console::widgets::{self, badge};

const MAX_MESSAGES: usize = 100;

pub(super) fn form(view: &VhostView, name: &Name, queue: &Queue) -> Markup {
    html! {
        form #get .card method="post" action=(view.link("/get").with("name", name)) {
            h2 { "Get messages" }
            @if has_type(queue, "stream") {
                p { "You cannot get messages from a stream. Read it with a consumer." }
            } @else {
                (warning(queue))
                (mode_choices())
                label .field {
                    span { "How many" }
                    input type="number" name="count" value="1" min="1" max=(MAX_MESSAGES) required;
                }
                (fields::reason(view, ReasonNeed::RequiredIfGuarded))
                .actions { (fields::submit(view, "Get messages", ButtonStyle::Primary)) }
            }
        }
    }
}

fn has_type(queue: &Queue, type_name: &str) -> bool {
    queue
        .type_name
        .as_ref()
        .is_some_and(|name| name == type_name)
}

fn warning(queue: &Queue) -> Markup {
    html! {
        p {
            strong { "Every mode changes the queue. " }
            "The first two put the messages back and mark them as redelivered, which counts "
            "towards a quorum queue's delivery limit. The last two remove the messages, and need "
            "a reason."
            @if has_type(queue, "quorum") {
                strong {
                    " This is a quorum queue. A message that is near its delivery limit is not put "
                    "back, but replaced by a copy at the end of the queue."
                }
            }
        }
    }
}

fn mode_choices() -> Markup {
    html! {
        fieldset {
            legend .visually-hidden { "Mode" }
            @for mode in GetMode::ALL {
                label .check {
                    input type="radio" name="mode" value=(mode.name())
                        checked[mode == GetMode::Requeue];
                    span {
                        (mode_label(mode))
                        span .muted { ": " (mode.consequence()) }
                    }
                }
            }
        }
    }
}

fn mode_label(mode: GetMode) -> &'static str {
    match mode {
        GetMode::Requeue => "Requeue",
        GetMode::RejectAndRequeue => "Reject and requeue",
        GetMode::Remove => "Acknowledge",
        // `RejectAndRemove`.
        _ => "Reject",
    }
}

pub(in crate::console) fn submit(view: &VhostView) -> PageResult {
    let queue = view.params().name("name");
    let mode = read_mode(view.params())?;
    let how_many = read_count(view.params())?;
    let mut gate = view.gate()?;
    let getting = gate.get(&view.vhost, &queue, mode, how_many);
    let (messages, summary) = view.console.block_on(getting)?;

    let subtitle = html! { "From queue " (widgets::queue(view, &queue)) };
    let body = html! {
        a .back href=(view.link("/queue").with("name", &queue)) { (widgets::name_text(&queue)) }
        (widgets::heading("Messages", subtitle))
        @if messages.is_empty() {
            (widgets::empty_card(
                "No message was ready",
                "The queue is empty, or its consumers hold all of its messages.",
            ))
        } @else if messages.iter().any(|message| message.may_be_only_copy) {
            (Notice::new(Tone::Warning, "Copy what you need now", summary)
                .and("The console keeps no copy."))
        } @else {
            (Notice::new(Tone::Info, "Given back to the queue", summary))
        }
        @for message in &messages {
            (message_card(message))
        }
    };
    Ok(HtmlPage::new(NavSection::Queues, "Messages", body).into())
}

fn read_mode(params: &Params) -> Result<GetMode, Problem> {
    let name = params.text("mode");
    let mode = GetMode::ALL.into_iter().find(|mode| mode.name() == name);
    mode.ok_or_else(|| {
        Problem::bad_request("No mode was chosen. Go back, and choose a mode such as Requeue.")
    })
}

fn read_count(params: &Params) -> Result<usize, Problem> {
    match params.text("count").parse() {
        Ok(how_many @ 1..=MAX_MESSAGES) => Ok(how_many),
        _ => Err(Problem::bad_request(format!(
            "The number of messages must be from 1 to {MAX_MESSAGES}."
        ))),
    }
}

fn message_card(message: &Got) -> Markup {
    let text = displayable_text(&message.body);
    html! {
        section .card.message {
            p {
                "Exchange " code { (widgets::exchange_title(&message.exchange)) }
                ", key " code { (message.routing_key) }
                ", " (count(message.body.len(), "byte")) " "
                @if message.redelivered {
                    (badge(Tone::Warning, "redelivered")) " "
                }
                @if text.is_none() {
                    (badge(Tone::Neutral, "base64"))
                }
            }
            @for (name, value) in &message.properties {
                small { (name) ": " code { (value) } }
            }
            @if !message.headers.is_empty() {
                small { "headers: " code { (message.headers) } }
            }
            pre {
                // A browser drops the first line break in `pre`. This one protects the body's own.
                "\n"
                @if let Some(text) = text {
                    (text)
                } @else {
                    (BASE64_STANDARD.encode(&message.body))
                }
            }
        }
    }
}

/// The body as text, if a browser shows it unchanged. Browsers change or drop most control
/// characters, and the page may hold the only copy of the message.
fn displayable_text(body: &[u8]) -> Option<&str> {
    let text = str::from_utf8(body).ok()?;
    let is_safe = |character: char| !character.is_control() || matches!(character, '\n' | '\t');
    text.chars().all(is_safe).then_some(text)
}
