//! Near misses of a message that only an alternate exchange catches.
//!
//! Such a message is routed, so the publisher sees no error. But it is often there by mistake.

use super::context::HintContext;
use super::hint::Hint;
use super::{headers, keys, super_streams};
use crate::analysis::explain::{Explainer, Question};
use crate::model::name::Name;
use crate::routing::route::{Outcome, Route};

impl Explainer<'_> {
    /// Whether the declared bindings route the message only by way of an alternate exchange.
    pub fn is_caught_by_alternate(&self, question: &Question<'_>) -> bool {
        self.prepared(question.vhost)
            .is_some_and(|prepared| is_caught(&prepared.router.route(&question.message)))
    }
}

/// Whether the message is routed, and would reach no queue without alternate exchanges.
pub(super) fn is_caught(route: &Route<'_>) -> bool {
    let uses_alternate = route.hops.iter().any(|hop| hop.alternate.is_some());
    if !uses_alternate || route.outcome() != Outcome::Routed {
        return false;
    }
    // Follow only bindings from the first exchange. If they lead to a queue, the message needs no
    // alternate exchange. One pass is enough, because the hops are in the order of their visits:
    // each comes after one that leads to it.
    let mut reached_by_bindings = foldhash::HashSet::<&Name>::default();
    reached_by_bindings.insert(route.hops[0].exchange);
    for hop in &route.hops {
        if !reached_by_bindings.contains(hop.exchange) {
            continue;
        }
        for binding in &hop.matched {
            if binding.destination.is_queue() {
                return false;
            }
            reached_by_bindings.insert(&binding.destination.name);
        }
    }
    true
}

pub(super) fn hints(context: &HintContext<'_, '_>) -> Vec<Hint> {
    let mut hops = context.route.hops.iter();
    let Some((alternate, _)) = hops.find_map(|hop| hop.alternate) else {
        return Vec::new();
    };
    let mut hints = keys::hints(context, context.route);
    hints.extend(headers::hints(context));
    hints.extend(super_streams::hints(context));
    for hint in &mut hints {
        let start = format!("Only the alternate exchange {alternate} catches the message. ");
        hint.begin_with(&start);
    }
    hints
}
