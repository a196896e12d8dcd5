//! Finds the likely causes of a miss, and ranks them.
//!
//! Each family of causes has a file with a `hints` function. To add a cause, give it a variant in
//! `cause.rs`, report it from its family's file, and list it in `docs/hints.md`.
//!
//! A *miss* is a message that reaches no queue, or not the one that the user named. Build a fix
//! with a `try_` method from `fixes.rs`, which tests that it works and keeps the message's intent.

mod alignment;
mod alternates;
mod caught;
mod cause;
mod context;
mod dead_letter_settings;
mod dead_letters;
mod default_exchange;
mod delays;
mod entry;
mod fate;
mod fixes;
mod footprint;
mod headers;
mod hint;
mod index;
mod intent;
mod key_mismatch;
mod keys;
mod lookups;
mod miss;
mod nodes;
mod patterns;
mod redeclare;
mod removed;
mod reserved;
mod route_end;
mod stop;
mod super_streams;
mod word_mismatch;

use std::collections::BTreeSet;

pub use cause::HintCause;
pub(super) use delays::DelayIndex;
pub(super) use entry::other_vhosts;
pub use footprint::Footprint;
pub(super) use hint::HintRank;
pub use hint::{Fix, Hint};
pub(super) use index::HintIndex;
pub use miss::Miss;
pub use removed::Restoration;

use super::doubts::describe_doubt;
use super::journey::{Ending, Itinerary, JourneyOutcome};
use super::prepared_vhost::PreparedVhost;
use super::routes::ClusterRoutes;
use super::{Details, Explainer, Question};
use crate::routing::route::Outcome;
use context::{HintContext, HintGoal};

const MAX_HINTS: usize = 5;

/// The hints for one message, the likeliest cause first.
pub(super) fn hints<'a>(
    explainer: &Explainer<'a>,
    prepared: &PreparedVhost<'a>,
    question: &Question<'_>,
    details: &Details<'_>,
    routes: &ClusterRoutes<'_>,
    itinerary: &Itinerary<'_, 'a>,
) -> Vec<Hint> {
    let context = HintContext::new(explainer, prepared, question, details, routes, itinerary);
    let mut hints = nodes::hints(&context, routes);
    for hop in &routes.declared.hops {
        if let Some(doubt) = describe_doubt(&prepared.router, hop) {
            hints.push(Hint::of(HintCause::Undecidable, doubt));
        }
    }
    hints.extend(mistakes(&context));
    keep_likeliest(&mut hints);
    hints
}

/// The mistakes in the message or in the declared topology, if the declared bindings miss.
fn mistakes(context: &HintContext<'_, '_>) -> Vec<Hint> {
    if context.goal == HintGoal::PastAlternate {
        return caught::hints(context);
    }
    let outcome = context.itinerary.outcome;
    let gets_there = matches!(outcome, JourneyOutcome::Arrives | JourneyOutcome::Leaves);
    if gets_there || context.route.outcome() == Outcome::Unknown {
        return Vec::new();
    }
    // A link that is down may be the way that was meant, and a second way would bring the message
    // twice. So only mistakes in the key are looked for.
    if needs_a_link_that_is_down(context.itinerary) && !context.succeeds(context.route) {
        return keys::hints(context, context.route);
    }
    // A delay queue on the way is deleted before the message expires in it. The journey reports
    // that, and the bindings are right.
    if context.local_stays().any(|stay| {
        stay.ending == Some(Ending::QueueDeleted) && context.is_delay_queue_on_the_way(&stay.queue)
    }) {
        return Vec::new();
    }
    let mut hints = keys::hints_after_a_wait(context);
    // The first route is right, so the message can only be lost after it.
    if context.succeeds(context.route) {
        return hints;
    }
    let about_dead_letters = dead_letters::hints(context);
    let is_for_dead_letters = dead_letters::is_only_way(context, &about_dead_letters);
    hints.extend(about_dead_letters);
    // A dead letter or a link can already bring the message to the intended queue, so a second
    // way would bring it twice.
    if context
        .itinerary
        .stays
        .iter()
        .any(|stay| stay.is_intended && stay.via.is_some())
    {
        return hints;
    }
    let mut on_first_route = mistakes_on_first_route(context);
    if is_for_dead_letters {
        dead_letters::withhold_direct_ways(context, &mut on_first_route);
    }
    on_first_route.append(&mut hints);
    on_first_route
}

/// The mistakes between the publish and the first queues, before any expiry or link.
fn mistakes_on_first_route(context: &HintContext<'_, '_>) -> Vec<Hint> {
    let mut hints = entry::hints(context);
    hints.extend(keys::hints(context, context.route));
    hints.extend(headers::hints(context));
    hints.extend(super_streams::hints(context));
    hints.extend(alternates::hints(context));
    if !context.moves_towards_intended() {
        hints.extend(stop::hints(context));
    }
    hints
}

fn needs_a_link_that_is_down(itinerary: &Itinerary<'_, '_>) -> bool {
    let mut endings = itinerary.steps.iter().filter_map(|step| step.ending);
    itinerary.outcome == JourneyOutcome::Blocked
        && endings.any(|ending| matches!(ending, Ending::WaitsForLink | Ending::LinkDown))
}

/// Puts the likeliest cause first, drops repeated hints and fixes, and cuts the list to what a
/// reader can use.
pub(super) fn keep_likeliest(hints: &mut Vec<Hint>) {
    hints.sort_by_key(|hint| (hint.rank, hint.distance));
    let mut seen_messages = BTreeSet::new();
    hints.retain(|hint| seen_messages.insert(hint.message.clone()));
    hints.truncate(MAX_HINTS);
    let mut seen_fixes = BTreeSet::new();
    for hint in hints {
        // A hint keeps all its fixes if at least one of them is in no earlier hint.
        let known = seen_fixes.len();
        seen_fixes.extend(hint.fixes.iter().map(|fix| fix.summary.clone()));
        let has_new_fix = seen_fixes.len() > known;
        if !has_new_fix && !hint.fixes.is_empty() {
            hint.replace_fixes_with_advice();
        }
    }
}
