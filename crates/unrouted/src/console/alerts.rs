//! What stands above every page: why it may be out of date, and what came of a form.

use maud::{Markup, html};
use unrouted_core::GapKind;

use super::notice::{Notice, Tone};
use super::request::PageRequest;
use super::sent_forms::SentForm;
use super::widgets;
use crate::clock;

/// `refresh.js` shows one of these when it cannot update the page.
pub(super) fn for_failed_refresh() -> Markup {
    let offline = "The console does not answer. The page keeps trying to reach it. If this lasts, \
        check your network, and that the console is still running.";
    html! {
        #offline hidden { (Notice::new(Tone::Bad, "This page is out of date", offline)) }
        #signed-out .notice.bad role="alert" hidden {
            strong { "Your session has ended" }
            p {
                "This page is no longer updated. "
                // In another tab, so that what was typed or fetched here stays.
                a #sign-in-again target="_blank" { "Sign in again in another tab" }
                ", and it goes on with all that you have typed."
            }
        }
        #cannot-update hidden {}
    }
}

pub(super) fn about_broker(request: &PageRequest) -> Markup {
    // Before the first check, the page itself says what is wrong.
    let Some(check) = request.last_check() else {
        return html! {};
    };
    if let Err(why) = request.status().current() {
        let age = format!(
            "This page shows the check from {}.",
            clock::to_rfc3339(check.time)
        );
        return html! { (Notice::new(Tone::Bad, "The broker cannot be read", why).and(&age)) };
    }
    let unread_nodes = request
        .visible_gaps()
        .filter(|gap| gap.kind == GapKind::UnreadNode);
    html! {
        @if let Some(partition) = check.snapshot.partition() {
            (Notice::new(Tone::Bad, "The cluster is partitioned", partition)
                .and("What this page shows may hold for only one side."))
        }
        @for gap in unread_nodes {
            (Notice::new(Tone::Warning, "A node was not read", &gap.message))
        }
    }
}

pub(super) fn answer(request: &PageRequest) -> Markup {
    // A background refresh in another tab must not take the answer away.
    let redirected = match request.session() {
        Some(session) if !request.browser.is_refresh() => session.take_redirected_form(),
        _ => None,
    };
    let form = request.sent.as_ref().or(redirected.as_ref());
    html! {
        #answer data-kept {
            @if let Some(form) = form {
                (dated_notice(form))
            }
        }
    }
}

fn dated_notice(form: &SentForm) -> Markup {
    html! {
        @if let Some(answer) = form.answer.get() && let Some(notice) = &answer.notice {
            (notice)
            small { "This is the answer to your form at " (widgets::time_of_day(answer.time)) "." }
        }
    }
}
