//! Finds the likely causes of a miss, and ranks them.
//!
//! Each family of causes has a file with a `hints` function. To add a cause, give it a variant in
//! `cause.rs`, report it from its family's file, and list it in `docs/explain.md`.
//!
//! A *miss* is a message that reaches no queue, or not the one that the user named. Offer a fix
//! only after the router has shown that it works. The `try_` methods of `HintContext` test a fix on
//! every node, and then build it. Three files test and build a `Fix` themselves: `alternates.rs`
//! tests the removal of bindings on every node, while `dead_letters.rs` and, for another vhost,
//! `entry.rs` test only by the declared bindings.

mod alignment;
mod alternates;
mod cause;
mod context;
mod dead_letters;
mod default_exchange;
mod entry;
mod headers;
mod hint;
mod key_mismatch;
mod keys;
mod nodes;
mod stop;

use std::collections::BTreeSet;

pub use cause::HintCause;
pub(super) use entry::other_vhosts;
pub(super) use hint::HintRank;
pub use hint::{Fix, Hint};

use super::doubts::describe_doubt;
use super::prepared_vhost::PreparedVhost;
use super::routes::ClusterRoutes;
use super::{Explainer, Question};
use crate::routing::route::Outcome;
use context::HintContext;

const MAX_HINTS: usize = 5;

/// The hints for one message, the likeliest cause first.
pub(super) fn hints<'a>(
    explainer: &Explainer<'a>,
    prepared: &PreparedVhost<'a>,
    question: &Question<'_>,
    routes: &ClusterRoutes<'_>,
) -> Vec<Hint> {
    let declared = &routes.declared;
    let context = HintContext::new(explainer, prepared, question, routes);

    let mut hints = nodes::hints(&context, routes);
    for hop in &declared.hops {
        if let Some(doubt) = describe_doubt(&prepared.router, hop) {
            hints.push(Hint::of(HintCause::Undecidable, doubt));
        }
    }
    // The families below look for a mistake in the message or in the declared topology. So they
    // apply only if the declared bindings are known to miss.
    if !context.succeeds(declared) && declared.outcome() != Outcome::Unknown {
        hints.extend(entry::hints(&context));
        hints.extend(keys::hints(&context));
        hints.extend(headers::hints(&context));
        hints.extend(alternates::hints(&context));
        hints.extend(dead_letters::hints(&context));
        hints.extend(stop::hints(&context));
    }
    keep_likeliest(&mut hints);
    hints
}

/// Puts the likeliest cause first, drops repeats, and cuts the list to what a reader can use.
pub(super) fn keep_likeliest(hints: &mut Vec<Hint>) {
    hints.sort_by_key(|hint| (hint.rank, hint.distance));
    let mut seen_messages = BTreeSet::new();
    hints.retain(|hint| seen_messages.insert(hint.message.clone()));
    hints.truncate(MAX_HINTS);
}
