//! The switch that freezes a broker, so that `unrouted` refuses every write to it, and thaws it.
//!
//! A *recording* is a console that shows files or the demo, and has no broker.

use maud::{Markup, html};
use unrouted_broker::gate::Action;
use unrouted_broker::journal::Entry;

use crate::console::fields::{self, ButtonStyle, ReasonNeed};
use crate::console::notice::{Notice, Tone};
use crate::console::problem::Problem;
use crate::console::reply::{HtmlPage, PageReply, PageResult};
use crate::console::request::{PageRequest, WriteAccess};
use crate::console::widgets;
use crate::render::journal::freeze_in_doubt;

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
        form .card.narrow method="post" action=(request.link("/freeze")) {
            (about_freezes())
            (fields::reason(request, ReasonNeed::Optional))
            .actions { (fields::submit(request, "Freeze", ButtonStyle::Danger)) }
        }
    }
}

fn thaw_form(request: &PageRequest, freeze: &Entry) -> Markup {
    html! {
        form .card.narrow method="post" action=(request.link("/thaw")) {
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

pub(in crate::console) fn freeze(request: &PageRequest) -> PageResult {
    let mut gate = request.administrator_gate(Action::Freeze, None)?;
    request.console.block_on(gate.freeze())?;
    let notice = Notice::new(Tone::Good, "Frozen", "Every write is now refused.");
    Ok(PageReply::Redirect(request.link("/freeze"), notice))
}

pub(in crate::console) fn thaw(request: &PageRequest) -> PageResult {
    const CONFIG_APPLIES: &str = "Writes are allowed, unless the config file forbids them.";
    let mut gate = request.administrator_gate(Action::Thaw, None)?;
    let was_frozen = request.console.block_on(gate.thaw())?;
    // A thaw lifts only the freezes that are certainly this broker's. One that is left may belong
    // to another broker.
    let notice = match gate.guard_status()?.freeze {
        Some(freeze) => Notice::new(Tone::Warning, "Still frozen", freeze_in_doubt(&freeze)),
        None if was_frozen => Notice::new(Tone::Good, "Thawed", CONFIG_APPLIES),
        None => Notice::new(Tone::Good, "The broker was not frozen", CONFIG_APPLIES),
    };
    Ok(PageReply::Redirect(request.link("/freeze"), notice))
}
