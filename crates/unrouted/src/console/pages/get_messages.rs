//! The "Get messages" form of a queue, and the page that shows the messages.

use maud::{Markup, html};
use unrouted_broker::gate::{GetMode, Got};
use unrouted_core::{Name, Queue};

use crate::console::answer::{Answer, Detail};
use crate::console::fields::{self, ButtonStyle, ReasonNeed};
use crate::console::layout::NavSection;
use crate::console::notice::{Notice, Tone};
use crate::console::params::Params;
use crate::console::problem::Problem;
use crate::console::reply::{FormResult, HtmlPage, PageResult};
use crate::console::request::PageRequest;
use crate::console::vhost_view::VhostView;
use crate::console::{message, widgets};

const MAX_MESSAGES: usize = 100;

/// This page needs no check, because it may hold the only copy of the messages.
pub(in crate::console) fn show(request: &PageRequest) -> PageResult {
    let name = request.params().name("name");
    let subtitle = html! { "From queue " (widgets::queue(request, &name)) };
    let body = html! {
        (widgets::back_to_queue(request, &name))
        (widgets::heading("Messages", subtitle))
        @if let Some(Detail::Messages(messages)) = request.answer_detail() {
            // They never change and can be large, so a refresh leaves them out.
            #messages .stack data-kept {
                @if !request.browser.is_refresh() {
                    @for got in messages {
                        (message::card(got, got.body.len()))
                    }
                }
            }
        } @else {
            (fields::writes_off_notice(request))
            (form(request, &name))
        }
    };
    Ok(HtmlPage::new(NavSection::Queues, "Messages", body).into())
}

pub(super) fn form(request: &PageRequest, name: &Name) -> Markup {
    let queue = request.checked_queue(name).cloned().unwrap_or_default();
    // A link must not be able to choose a mode that removes.
    let sent = request.sent.as_ref().map(|form| &form.params);
    let mode = sent.and_then(|params| read_mode(params).ok());
    let how_many = sent.map_or("1".into(), |params| params.text("count"));
    html! {
        form #get .card.narrow method="post" action=(request.link("/get").with("name", name)) {
            h2 { "Get messages" }
            @if has_type(&queue, "stream") {
                p { "You cannot get messages from a stream. Read it with a consumer." }
            } @else {
                (warning(&queue))
                (mode_choices(mode.unwrap_or(GetMode::Requeue)))
                .if-removing {
                    (Notice::new(Tone::Bad, "This removes the messages for good", "The next page \
                        may then hold their only copy. Give a reason."))
                }
                label .field {
                    span { "How many" }
                    input type="number" name="count" value=(how_many) min="1" max=(MAX_MESSAGES)
                        required;
                }
                (fields::reason(request, ReasonNeed::RequiredIfGuarded))
                .actions { (fields::submit(request, button_label(), ButtonStyle::Primary)) }
            }
        }
    }
}

fn button_label() -> Markup {
    html! {
        span .unless-removing { "Get messages" }
        span .if-removing { "Remove messages" }
    }
}

pub(super) fn has_type(queue: &Queue, type_name: &str) -> bool {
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

fn mode_choices(chosen: GetMode) -> Markup {
    html! {
        fieldset {
            legend .visually-hidden { "Mode" }
            @for mode in GetMode::ALL {
                label .check {
                    input type="radio" name="mode" value=(mode.name())
                        checked[mode == chosen] data-removes[mode.removes()];
                    span {
                        span .bad-text[mode.removes()] { (mode_label(mode)) }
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

pub(in crate::console) fn submit(view: &VhostView) -> FormResult {
    let queue = view.params().name("name");
    let mode = read_mode(view.params())?;
    let how_many = read_count(view.params())?;
    let mut gate = view.gate()?;
    let getting = gate.get(&view.vhost, &queue, mode, how_many);
    let (messages, summary) = view.console.block_on(getting)?;
    view.connection.feed.note_moved_messages();
    let notice = result_notice(&messages, &summary);
    Ok(Answer::new(notice, Detail::Messages(messages)))
}

fn result_notice(messages: &[Got], summary: &str) -> Notice {
    if messages.is_empty() {
        let text = "The queue was empty, or its consumers held all of its messages.";
        Notice::new(Tone::Info, "No message was ready", text)
    } else if messages.iter().any(|message| message.may_be_only_copy) {
        Notice::new(Tone::Warning, "Copy what you need now", summary)
            .and("The console does not store them.")
    } else {
        Notice::new(Tone::Info, "Given back to the queue", summary)
    }
}

fn read_mode(params: &Params) -> Result<GetMode, Problem> {
    let name = params.text("mode");
    let mode = GetMode::ALL.into_iter().find(|mode| mode.name() == name);
    mode.ok_or_else(|| Problem::bad_request("No mode was chosen. Choose a mode such as Requeue."))
}

fn read_count(params: &Params) -> Result<usize, Problem> {
    match params.text("count").parse() {
        Ok(how_many @ 1..=MAX_MESSAGES) => Ok(how_many),
        _ => Err(Problem::bad_request(format!(
            "The number of messages must be from 1 to {MAX_MESSAGES}."
        ))),
    }
}
