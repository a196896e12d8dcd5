//! The switch that freezes a broker, so that `unrouted` refuses every write to it, and thaws it.
//!
//! A *recording* is a console that shows files or the demo, and has no broker.

use maud::{Markup, html};
use unrouted_broker::gate::Action;
use unrouted_broker::journal::Entry;

use crate::console::answer::{Answer, Detail};
use crate::console::fields::{self, ButtonStyle, ReasonNeed};
use crate::console::notice::{Notice, Tone};
use crate::console::problem::Problem;
use crate::console::reply::{FormResult, HtmlPage, PageResult};
use crate::console::request::{PageRequest, WriteAccess};
use crate::console::widgets;

pub(in crate::console) fn show(request: &PageRequest) -> PageResult {
    let guards = match &request.write_access {
        WriteAccess::Known(guards) => guards,
        WriteAccess::Recording => return Err(Problem::only_a_recording()),
        WriteAccess::JournalFailed(error) => {
            let advice = "The journal holds the freezes, so the console cannot freeze or thaw \
                          without it. Show this message to the person who runs this console.";
            return Err(Problem::bad_request(error).and(advice));
        }
    };
    let (title, form) = match &guards.freeze {
        Some(freeze) => ("Thaw", thaw_form(request, freeze)),
        None => ("Freeze", freeze_form(request)),
    };
    let subtitle = html! { "Connection " strong { (guards.connection) } ", in every vhost" };
    let body = html! {
        (widgets::heading(title, subtitle))
        @if guards.frozen_by_config {
            (Notice::new(
                Tone::Warning,
                "The config file freezes this connection",
                "To allow writes, ask the person who runs this console to remove read_only = true \
                 from that file and restart the console.",
            ))
        }
        (form)
    };
    Ok(HtmlPage::without_section(title, body).into())
}

fn freeze_form(request: &PageRequest) -> Markup {
    html! {
        form #freeze .card.narrow method="post" action=(request.link("/freeze")) {
            (about_freezes())
            (fields::reason(request, ReasonNeed::Optional))
            .actions { (fields::submit(request, "Freeze", ButtonStyle::Danger)) }
        }
    }
}

fn thaw_form(request: &PageRequest, freeze: &Entry) -> Markup {
    html! {
        form #thaw .card.narrow method="post" action=(request.link("/thaw")) {
            // A refresh keeps this field, so that the form never lifts a newer freeze.
            input type="hidden" name="entry" value=(freeze.id) data-kept;
            p {
                strong { bdi { (freeze.actor) } }
                " froze this broker at " (widgets::time(&freeze.time)) " UTC."
                @if let Some(reason) = &freeze.reason {
                    " Reason: " (reason)
                }
            }
            (about_freezes())
            (fields::reason(request, ReasonNeed::Required))
            .actions { (fields::submit(request, "Thaw", ButtonStyle::Primary)) }
        }
    }
}

fn about_freezes() -> Markup {
    html! {
        p {
            "While a broker is frozen, unrouted refuses every write to it and records the attempt. "
            "This applies to administrators too, in this console and on every command line that "
            "uses the same journal. Your applications are not affected."
        }
        p .muted { "To freeze or thaw, your account needs the administrator tag." }
    }
}

pub(in crate::console) fn freeze(request: &PageRequest) -> FormResult {
    let mut gate = request.administrator_gate(Action::Freeze, None)?;
    request.console.block_on(gate.freeze())?;
    let notice = Notice::new(Tone::Good, "Frozen", "You froze this broker.");
    Ok(Answer::new(
        notice,
        Detail::Redirect(request.link("/freeze")),
    ))
}

pub(in crate::console) fn thaw(request: &PageRequest) -> FormResult {
    let mut gate = request.administrator_gate(Action::Thaw, None)?;
    // A script names no freeze, and lifts all.
    let shown: Option<i64> = fields::read_number(request.params(), "entry", "entry")?;
    let is_shown = |freeze: &Entry| shown.is_none_or(|id| id == freeze.id);
    let has_lifted = request.console.block_on(gate.thaw_chosen(is_shown))?;
    let notice = match gate.guard_status()?.freeze {
        // A thaw lifts only the freezes that are certainly this broker's.
        Some(freeze) if is_shown(&freeze) => still_frozen(&freeze).and(
            "That may be another broker, so the freeze was not lifted. Lift it where it was made.",
        ),
        Some(freeze) => still_frozen(&freeze).and(
            "That is not the freeze which your form showed, so it was not lifted. Read its reason \
             before you lift it.",
        ),
        None if has_lifted => Notice::new(Tone::Good, "Thawed", "You lifted the freeze."),
        None => Notice::new(
            Tone::Info,
            "The broker was not frozen",
            "Nothing was changed.",
        ),
    };
    Ok(Answer::new(
        notice,
        Detail::Redirect(request.link("/freeze")),
    ))
}

fn still_frozen(freeze: &Entry) -> Notice {
    let text = format!(
        "User {:?} froze {:?} at {}.",
        freeze.actor, freeze.connection, freeze.time
    );
    Notice::new(Tone::Warning, "Still frozen", text)
}
