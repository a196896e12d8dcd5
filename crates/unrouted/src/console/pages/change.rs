//! Makes the change that a bind, unbind or delete form asks for.
//!
//! The *gate* is the only way to write to a broker. It applies the guards, and records each write
//! in the journal.

use unrouted_broker::journal::WriteOutcome;
use unrouted_core::Name;
use unrouted_core::plan::Change;

use crate::console::notice::{Notice, Tone};
use crate::console::reply::{PageReply, PageResult};
use crate::console::request::PageRequest;

/// Sends the change through the gate, and redirects to the page that shows its effect.
pub(super) fn apply(request: &PageRequest, change: Change) -> PageResult {
    let mut gate = request.gate()?;
    let changing = gate.change(&request.vhost, change, |_plan| {}, &|_progress| {});
    let changed = request.console.block_on(changing)?;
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
    Ok(PageReply::Redirect(next, notice))
}

/// Looks at the console's latest check, because the request holds the one from before the change.
fn exchange_still_exists(request: &PageRequest, exchange: &Name) -> bool {
    let Some(check) = request.console.feed.latest().status.checked else {
        return false;
    };
    let vhost = check.snapshot.vhost(&request.vhost);
    vhost.is_ok_and(|vhost| vhost.exchange(exchange).is_some())
}
