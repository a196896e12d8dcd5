//! Makes the change that a bind, unbind or delete form asks for.
//!
//! The *gate* is the only way to write to a broker. It applies the guards, and records each write
//! in the journal.

use unrouted_broker::gate::Changed;
use unrouted_broker::journal::WriteOutcome;
use unrouted_core::Name;
use unrouted_core::plan::{Change, Plan};

use crate::console::answer::{Answer, Detail};
use crate::console::notice::{Notice, Tone};
use crate::console::reply::FormResult;
use crate::console::request::PageRequest;

pub(super) fn apply(request: &PageRequest, change: Change) -> FormResult {
    let mut gate = request.gate()?;
    let changing = gate.change(&request.vhost, change, |_plan| {}, &|_progress| {});
    Ok(answer(request, request.console.block_on(changing)?))
}

/// The gate refuses if the change would now remove something else than `shown` does.
pub(super) fn apply_as_shown(request: &PageRequest, shown: &Plan) -> FormResult {
    let mut gate = request.gate()?;
    let changed = request.console.block_on(gate.change_as_shown(shown))?;
    Ok(answer(request, changed))
}

/// Redirects to the page that shows the effect of the change.
fn answer(request: &PageRequest, changed: Changed) -> Answer {
    request.wait_for_new_check();

    let (tone, title) = match WriteOutcome::from_id(changed.outcome) {
        Some(WriteOutcome::Applied) => (Tone::Good, "Done"),
        Some(WriteOutcome::Unverified) => (Tone::Warning, "Done, but not verified"),
        // The outcome is `Failed`: the broker's state after the change differs from the plan.
        _ => (
            Tone::Bad,
            "The broker accepted the change, but the result is not as planned",
        ),
    };
    // An unbind can also remove the exchange, if that is auto-delete.
    let exchange = request.params().name("exchange");
    let next = if exchange_still_exists(request, &exchange) {
        request.exchange_link("/bindings", &exchange)
    } else {
        request.link("/exchanges")
    };
    let notice = Notice::new(tone, title, changed.summary);
    Answer::new(notice, Detail::Redirect(next))
}

/// Looks at the console's latest check, because the request holds the one from before the change.
fn exchange_still_exists(request: &PageRequest, exchange: &Name) -> bool {
    let Some(check) = request.connection.feed.latest().status.checked else {
        return false;
    };
    let vhost = check.snapshot.vhost(&request.vhost);
    vhost.is_ok_and(|vhost| vhost.exchange(exchange).is_some())
}
