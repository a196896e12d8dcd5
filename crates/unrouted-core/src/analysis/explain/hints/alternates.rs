//! Hints for an alternate exchange that was meant to catch the message, and does not.
//!
//! A *hop* is one exchange that the message passes. The *intended* queue is the one that the user
//! says the message is meant for. Each `try_` method of the context gives a fix only if it works
//! and does no harm.

use super::cause::HintCause;
use super::context::HintContext;
use super::hint::{Fix, Hint, HintRank};
use super::reserved::Reservation;
use crate::model::name::Name;
use crate::model::phrase::{agree, named};
use crate::model::spelling::{EXCHANGE_ARGUMENTS, argument_typos, is_typo};
use crate::model::topology::Exchange;
use crate::model::value::Value;
use crate::routing::policy::{ALTERNATE, HiddenPolicy, PolicyTarget, SetBy};
use crate::routing::route::{Hop, Overlay};

pub(super) fn hints(context: &HintContext<'_, '_>) -> Vec<Hint> {
    let hops = context.compared_hops();
    hops.filter_map(|hop| hint_for_hop(context, hop)).collect()
}

/// At most one hint, for one of three cases. The message went to an alternate exchange, which is
/// missing or matches nothing. Or the exchange has an alternate exchange, but a match kept the
/// message from it. Or nothing matched, and an attempt to set an alternate exchange had no effect.
fn hint_for_hop(context: &HintContext<'_, '_>, hop: &Hop<'_>) -> Option<Hint> {
    // `hop.alternate` is set only if the message was passed to the alternate exchange.
    if let Some((alternate, set_by)) = hop.alternate {
        return if context.router.may_have_exchange(alternate) {
            alternate_also_misses(context, hop.exchange, alternate, set_by)
        } else {
            Some(alternate_missing(context, hop.exchange, alternate, set_by))
        };
    }
    if let Some((alternate, _)) = context.router.alternate(hop.exchange).name() {
        return alternate_suppressed(context, hop, alternate);
    }
    if !hop.matched.is_empty() {
        return None;
    }
    let (name, exchange) = context.router.vhost.exchange_entry(hop.exchange)?;
    misspelt_argument(context, name, exchange).or_else(|| hidden_policy(context, name, exchange))
}

/// The rank of a hint about an alternate exchange.
///
/// With an intended queue, the alternate exchange is the cause only if fixing it leads there.
/// Without one, a mistake in the key is likelier.
fn rank(context: &HintContext<'_, '_>, fix: Option<&Fix>) -> HintRank {
    match (&context.intended_here, fix) {
        (Some(_), Some(_)) => HintRank::SmallMistake,
        (Some(_), None) => HintRank::Unlikely,
        (None, _) => HintRank::FailedFallback,
    }
}

fn alternate_missing(
    context: &HintContext<'_, '_>,
    exchange: &Name,
    alternate: &Name,
    set_by: SetBy<'_>,
) -> Hint {
    let names = context.router.vhost.exchanges.keys();
    let mut similar_names = names.filter(|name| is_typo(name, alternate));
    let fix = similar_names.find_map(|name| {
        let summary = match set_by {
            SetBy::Policy(policy) => {
                format!("make {name} the alternate exchange in policy {policy}")
            }
            _ => format!("make {name} the alternate exchange"),
        };
        context.try_alternate(exchange, name, summary)
    });
    let mut rank = rank(context, fix.as_ref());
    // If nothing leads from this exchange to the intended queue, the missing alternate exchange may
    // be the link. So the hint ranks as a failed fallback or better, even without a fix.
    if !context.leads_to_intended(exchange) {
        // The smaller rank is the likelier one.
        rank = rank.min(HintRank::FailedFallback);
    }
    let problem = format!(
        "No binding of exchange {exchange} matches, and its alternate exchange {alternate} (set by \
         {set_by}) does not exist."
    );
    let advice = format!("Declare exchange {alternate}, and bind a queue to it.");
    Hint::new(rank, HintCause::AlternateMissing, problem, [fix]).or_advice(&advice)
}

/// A hint if the alternate exchange matches nothing either. With an intended queue, there is a hint
/// only if some key could lead from the alternate exchange to that queue.
fn alternate_also_misses(
    context: &HintContext<'_, '_>,
    exchange: &Name,
    alternate: &Name,
    set_by: SetBy<'_>,
) -> Option<Hint> {
    let mut hops = context.route.hops.iter();
    let at_alternate = hops.find(|hop| hop.exchange == alternate)?;
    let is_relevant = context.intended_here.is_none() || context.leads_to_intended(alternate);
    if !is_relevant || !at_alternate.matched.is_empty() {
        return None;
    }
    let message = format!(
        "No binding of exchange {exchange} matches, and no binding of its alternate exchange \
         {alternate} (set by {set_by}) matches either. To catch every message, use a fanout \
         exchange with a bound queue as the alternate exchange."
    );
    Some(Hint::of(HintCause::AlternateAlsoMisses, message).with_rank(HintRank::FailedFallback))
}

/// A hint if a binding matches, and so keeps the message from an alternate exchange that would
/// route it as intended.
fn alternate_suppressed(
    context: &HintContext<'_, '_>,
    hop: &Hop<'_>,
    alternate: &Name,
) -> Option<Hint> {
    let exchange = hop.exchange;
    let without_the_matches = |mut overlay: Overlay| {
        for binding in &hop.matched {
            overlay = overlay.without_binding(exchange, binding);
        }
        overlay
    };
    if !context.removes_miss(&context.message, &without_the_matches) {
        return None;
    }
    let bindings = named("binding", &hop.matched);
    let problem = format!(
        "Exchange {exchange} does not pass the message to its alternate exchange {alternate}, \
         because the {bindings} {}. An alternate exchange is used only if no binding matches. A \
         catch-all binding counts as a match, and so does one that leads to no queue.",
        agree(hop.matched.len(), "matches", "match")
    );
    // A link or a client would only add its binding again.
    let is_owned_by_link_or_client = hop.matched.iter().any(|binding| {
        matches!(
            Reservation::of(context.router, &binding.destination),
            Some(Reservation::OfLink | Reservation::OfClient)
        )
    });
    let mut fix = None;
    if !is_owned_by_link_or_client {
        let summary = format!("remove or narrow the {bindings}");
        fix = context.try_change(summary, &without_the_matches);
    }
    let rank = match context.intended_here {
        Some(_) => HintRank::SmallMistake,
        None => HintRank::FailedFallback,
    };
    let hint = Hint::new(rank, HintCause::AlternateSuppressed, problem, [fix]);
    Some(hint.or_advice(
        "To get the message anyway, bind the queue that should get it to the \
                         exchange at which the binding matches.",
    ))
}

fn misspelt_argument(
    context: &HintContext<'_, '_>,
    name: &Name,
    exchange: &Exchange,
) -> Option<Hint> {
    let typo = argument_typos(exchange.arguments.as_ref()?, &EXCHANGE_ARGUMENTS)
        .into_iter()
        .find(|typo| typo.meant == ALTERNATE.argument)?;
    let given = typo.given;
    let Value::LongStr(alternate) = typo.value else {
        return None;
    };
    let problem = format!(
        "No binding of exchange {name} matches, and it has no alternate exchange. The broker \
         ignores its argument {given}, because the correct name is \"alternate-exchange\"."
    );
    let summary = format!("set \"alternate-exchange\" to {alternate} with a policy");
    let fix = context.try_alternate(name, alternate, summary);
    let rank = rank(context, fix.as_ref());
    let advice = format!(
        "Set \"alternate-exchange\" with a policy, and check the bindings of exchange {alternate}."
    );
    Some(Hint::new(rank, HintCause::MisspeltArgument, problem, [fix]).or_advice(&advice))
}

/// A hint if a policy would set an alternate exchange, but loses to a policy that sets none.
fn hidden_policy(context: &HintContext<'_, '_>, name: &Name, exchange: &Exchange) -> Option<Hint> {
    let target = PolicyTarget::exchange(name, exchange);
    let HiddenPolicy { hidden, winner } =
        context.router.policies.hidden_policy(target, ALTERNATE)?;
    let alternate = hidden.definition.get(ALTERNATE.policy)?.as_text()?;
    let problem = format!(
        "No binding of exchange {name} matches, and it has no alternate exchange. Policy {} would \
         give it the alternate exchange {alternate}, but policy {} hides that policy: only one \
         policy applies to an exchange.",
        hidden.name, winner.name
    );
    let summary = format!("add \"alternate-exchange\" to policy {}", winner.name);
    let fix = context.try_alternate(name, alternate, summary);
    let rank = rank(context, fix.as_ref());
    let advice = format!(
        "Add \"alternate-exchange\" to policy {}, and check the bindings of exchange {alternate}.",
        winner.name
    );
    Some(Hint::new(rank, HintCause::HiddenPolicy, problem, [fix]).or_advice(&advice))
}
