//! The form that gives an exchange a safety net for its unroutable messages, or removes it.
//!
//! The *net* is an alternate exchange and a queue, which a policy attaches to the exchange.

use std::num::{NonZeroU32, NonZeroU64};

use maud::{Markup, html};
use unrouted_broker::gate::Caught;
use unrouted_core::plan::catch::{Capacity, CatchRequest};
use unrouted_core::{Destination, Name};

use crate::console::answer::{Answer, Detail};
use crate::console::fields::{self, ButtonStyle, ReasonNeed};
use crate::console::layout::NavSection;
use crate::console::notice::{Notice, Tone};
use crate::console::params::Params;
use crate::console::problem::Problem;
use crate::console::prose::sentence;
use crate::console::reply::{FormResult, HtmlPage, PageResult};
use crate::console::vhost_view::VhostView;
use crate::console::widgets;

const UNDO_TITLE: &str = "Remove the safety net";
/// The field and the label of each limit of the net's queue.
const MESSAGES: (&str, &str) = ("max-length", "Most messages");
const BYTES: (&str, &str) = ("max-length-bytes", "Most bytes");

pub(in crate::console) fn show(view: &VhostView) -> PageResult {
    let exchange = view.params().name("exchange");
    view.require_exchange(&exchange)?;
    let is_undo = view.params().has("undo");
    let title = if is_undo { UNDO_TITLE } else { "Catch" };
    let subtitle = html! {
        "A safety net keeps the unroutable messages of exchange "
        (widgets::exchange(view, &exchange)) " in a queue, so that you can replay them."
    };
    let body = html! {
        (widgets::back_to_exchange(view, &exchange))
        (widgets::heading(title, subtitle))
        @match plan(view) {
            Ok(caught) if caught.steps.is_empty() => { (nothing_to_do(view, &caught)) }
            Ok(caught) => {
                (fields::writes_off_notice(view))
                (form(view, &caught))
            }
            Err(problem) => { (problem.notice) }
        }
        @if !is_undo {
            (limits_form(view, &exchange))
        }
    };
    Ok(HtmlPage::new(NavSection::Exchanges, title, body).into())
}

fn read_request(params: &Params) -> Result<CatchRequest, Problem> {
    if params.has("undo") {
        return Ok(CatchRequest::Undo);
    }
    let messages = fields::read_number(params, MESSAGES.0, MESSAGES.1)?;
    let bytes = fields::read_number(params, BYTES.0, BYTES.1)?;
    let bytes = bytes.map_or(Capacity::DEFAULT.bytes, NonZeroU64::get);
    if bytes > Capacity::MOST_BYTES {
        return Err(Problem::bad_request(
            "That is more bytes than a broker can hold. Enter a smaller limit.",
        ));
    }
    Ok(CatchRequest::Set(Capacity {
        messages: messages.map_or(Capacity::DEFAULT.messages, NonZeroU32::get),
        bytes,
    }))
}

fn plan(view: &VhostView) -> Result<Caught, Problem> {
    let exchange = view.params().name("exchange");
    let request = read_request(view.params())?;
    let snapshot = &view.check.snapshot;
    Ok(Caught::planned(snapshot, &view.vhost, &exchange, request)?)
}

fn nothing_to_do(view: &VhostView, caught: &Caught) -> Markup {
    let plan = &caught.plan;
    if plan.undo {
        return widgets::empty_card("No safety net", "The last check found none to remove.");
    }
    let undo = view.exchange_link("/catch", &plan.exchange);
    html! {
        section .card.narrow {
            h2 { "This exchange has a safety net" }
            p {
                "By the last check, its unroutable messages go to queue "
                (widgets::queue(view, &plan.queue)) "."
            }
            .actions { a .button href=(undo.with("undo", b"1")) { (UNDO_TITLE) } }
        }
    }
}

fn form(view: &VhostView, caught: &Caught) -> Markup {
    let plan = &caught.plan;
    let mut action = view.exchange_link("/catch", &plan.exchange);
    for field in ["undo", MESSAGES.0, BYTES.0] {
        if let Some(value) = view.params().get(field) {
            action = action.with(field, &value);
        }
    }
    let (label, style) = match plan.undo {
        true => (UNDO_TITLE, ButtonStyle::Danger),
        false => ("Catch unroutable messages", ButtonStyle::Primary),
    };
    html! {
        form #catch .card.narrow method="post" action=(action) {
            h2 { "What will change" }
            ol .steps {
                @for step in &caught.steps {
                    li { (sentence(step)) }
                }
            }
            @for note in &plan.notes {
                p .warning-text { (sentence(note)) }
            }
            p .muted { "Your account needs the policymaker tag." }
            (fields::shown(&caught.steps))
            (fields::reason(view, ReasonNeed::Required))
            .actions {
                (fields::submit(view, label, style))
                a .button href=(view.exchange_link("/bindings", &plan.exchange)) { "Cancel" }
            }
        }
    }
}

fn limits_form(view: &VhostView, exchange: &Name) -> Markup {
    let params = view.params();
    let default = |limit: u64| format!("By default {}.", widgets::number(limit as usize));
    html! {
        form #limits .card.narrow action="/catch" {
            (view.exchange_link("/catch", exchange).hidden_fields())
            details open[params.has(MESSAGES.0)] {
                summary { "Limits of the queue" }
                (fields::text(
                    params,
                    MESSAGES.0,
                    MESSAGES.1,
                    &default(Capacity::DEFAULT.messages.into()),
                ))
                (fields::text(params, BYTES.0, BYTES.1, &default(Capacity::DEFAULT.bytes)))
                .actions { button { "Plan with these limits" } }
            }
        }
    }
}

pub(in crate::console) fn submit(view: &VhostView) -> FormResult {
    let params = view.params();
    if params.has(fields::SHOWN_FIELD) && !fields::was_shown(params, &plan(view)?.steps) {
        return Err(Problem::changed_since_shown());
    }
    let exchange = params.name("exchange");
    let mut gate = view.gate()?;
    let catching = gate.catch(&view.vhost, &exchange, read_request(params)?, &|_| {});
    let caught = view.console.block_on(catching)?;
    view.wait_for_new_check();

    let net = &caught.plan.queue;
    if let Some(doubt) = &caught.doubt {
        let notice = Notice::new(Tone::Warning, "Done, but not verified", doubt);
        return Ok(Answer::new(notice, Detail::Nothing));
    }
    let (text, next) = if caught.plan.undo {
        let text = format!("You removed the safety net of exchange {exchange}.");
        (text, Destination::exchange(exchange))
    } else {
        let text = format!("The unroutable messages of exchange {exchange} go to queue {net}.");
        (text, Destination::queue(net.clone()))
    };
    let notice = Notice::new(Tone::Good, "Done", text);
    Ok(Answer::new(
        notice,
        Detail::Redirect(view.object_link(&next)),
    ))
}
