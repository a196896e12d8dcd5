//! Hints for a key that nearly matches a binding of a direct or topic exchange.
//!
//! A *hop* is one exchange that the message passes. The *intended* queue is the one that the user
//! says the message is meant for. `key_mismatch.rs` names the mistake and proposes other keys. This
//! file chooses the bindings to compare, and keeps a hint only if a proposed key removes the miss.

use super::alignment::Wildcards;
use super::cause::HintCause;
use super::context::{HintContext, HintGoal, compared_hops};
use super::delays::end_of_wait;
use super::fixes::NO_CHANGE;
use super::hint::{Fix, Hint, HintRank};
use super::key_mismatch::{KeyComparison, KeyMismatch, Proposal};
use super::lookups::{bindings_between, bindings_near};
use super::reserved::{Reservation, is_super_stream};
use crate::analysis::explain::journey::JourneyOutcome;
use crate::model::name::Name;
use crate::model::phrase::{agree, named};
use crate::model::topology::{Binding, Destination, ExchangeType};
use crate::routing::route::{DECLARED, Hop, Overlay, Route};

const MAX_HINTS_PER_EXCHANGE: usize = 3;
/// At most this many bindings of the intended queue are compared with the key.
const MAX_INTENDED_BINDINGS: usize = 200;
/// The search ends when so many bindings are known to be near.
const MAX_NEAR_BINDINGS: usize = 6;
/// A link may lead from any queue to the intended one, so a few other bindings are tried too.
const MAX_OTHER_BINDINGS: usize = 4;

/// A binding that the key nearly matches.
pub(super) struct NearBinding<'a> {
    pub(super) binding: &'a Binding,
    pub(super) mismatch: KeyMismatch,
}

impl NearBinding<'_> {
    fn order(&self) -> (HintRank, u32) {
        (self.mismatch.rank, self.mismatch.distance)
    }

    /// Whether both are equally likely, and would need different keys.
    pub(super) fn rivals(&self, other: &Self) -> bool {
        self.order() == other.order()
            && self.mismatch.cause == other.mismatch.cause
            && self.mismatch.keys_to_publish.first() != other.mismatch.keys_to_publish.first()
    }
}

/// The hints for each hop of a route that the message takes with its own key.
pub(super) fn hints(context: &HintContext<'_, '_>, route: &Route<'_>) -> Vec<Hint> {
    let mut hints = Vec::new();
    for hop in compared_hops(route) {
        // If an alternate exchange catches the message, only a hop without a match can be at fault.
        if context.goal != HintGoal::PastAlternate || hop.matched.is_empty() {
            hints.extend(hints_for_hop(context, hop));
        }
    }
    hints
}

/// The hints for a key that passes the delay queues, and only then fails to match.
pub(super) fn hints_after_a_wait(context: &HintContext<'_, '_>) -> Vec<Hint> {
    // `Stays` means that the journey adds nothing to the first queues.
    if context.itinerary.outcome == JourneyOutcome::Stays {
        return Vec::new();
    }
    let waiting = context
        .local_stays()
        .filter(|stay| end_of_wait(stay).is_some());
    let Some(last) = waiting.max_by_key(|stay| stay.delay_ms) else {
        return Vec::new();
    };
    let Some(target) = context.router.dead_letter_target(&last.queue) else {
        return Vec::new();
    };
    let letter = target.letter(&last.message.as_message());
    // If the queue replaces the key, the publisher's key cannot be the mistake.
    if letter.key[..] != *context.message.routing_key {
        return Vec::new();
    }
    let mut hints = hints(context, &letter.route(context.router, &DECLARED));
    for hint in &mut hints {
        let start = format!(
            "The message keeps its key when it expires in queue {}. ",
            last.queue
        );
        hint.begin_with(&start);
    }
    hints
}

/// Of the bindings that would help on the message's first route, the one most like its key.
pub(super) fn nearest_binding<'a>(context: &HintContext<'_, 'a>) -> Option<&'a Binding> {
    let mut nearest = Vec::new();
    for hop in context.compared_hops() {
        let mut near = near_bindings(context, hop, context.message.routing_key).into_iter();
        nearest.extend(near.find(|near| context.would_help(hop, near.binding)));
    }
    let nearest = nearest.into_iter().min_by_key(NearBinding::order)?;
    Some(nearest.binding)
}

/// The bindings of a hop that nearly match `key`, the likeliest first.
pub(super) fn near_bindings<'a>(
    context: &HintContext<'_, 'a>,
    hop: &Hop<'_>,
    key: &[u8],
) -> Vec<NearBinding<'a>> {
    let wildcards = match hop.kind {
        Some(ExchangeType::Topic) => Wildcards::Active,
        Some(ExchangeType::Direct) => Wildcards::Literal,
        _ => return Vec::new(),
    };
    let mut near = Vec::new();
    for binding in bindings_to_compare(context, hop, key) {
        let comparison = KeyComparison::new(hop.exchange, binding, key, wildcards);
        if let Some(mismatch) = comparison.diagnose() {
            near.push(NearBinding { binding, mismatch });
        }
    }
    if is_super_stream(context.router, hop.exchange) {
        near.retain(|near| is_misspelt_name(&near.mismatch));
    }
    near.sort_by_key(NearBinding::order);
    near
}

/// Only such a mistake shows which partition of a super stream was meant.
fn is_misspelt_name(mismatch: &KeyMismatch) -> bool {
    mismatch.rank == HintRank::SmallMistake
        && matches!(
            mismatch.cause,
            HintCause::Case | HintCause::WhiteSpace | HintCause::OneWordOff
        )
}

/// The bindings that nearly match the key, and those of the intended queue.
fn bindings_to_compare<'a>(
    context: &HintContext<'_, 'a>,
    hop: &Hop<'_>,
    key: &[u8],
) -> Vec<&'a Binding> {
    let mut bindings = if key == context.message.routing_key {
        context.bindings_near_key(hop.exchange)
    } else {
        bindings_near(context.router, hop.exchange, key)
    };
    if let Some(queue) = &context.intended_here {
        let to_intended = bindings_between(context.router, hop.exchange, queue);
        bindings.extend(to_intended.take(MAX_INTENDED_BINDINGS));
    }
    bindings.retain(|binding| !hop.matched.contains(binding));
    bindings
}

/// A hint for each of the likeliest bindings. Bindings that are rivals share one hint.
fn hints_for_hop(context: &HintContext<'_, '_>, hop: &Hop<'_>) -> Vec<Hint> {
    let mut remaining = confirmed_bindings(context, hop);
    let mut hints = Vec::new();
    while !remaining.is_empty() && hints.len() < MAX_HINTS_PER_EXCHANGE {
        let near = remaining.remove(0);
        let rivals = remaining.extract_if(.., |other| near.rivals(other));
        let rival_keys: Vec<&Name> = rivals.map(|rival| &rival.binding.key).collect();
        hints.push(hint(context, hop.exchange, near, &rival_keys));
    }
    hints
}

/// The near bindings of the best rank that would remove the miss, one for each binding key.
fn confirmed_bindings<'a>(context: &HintContext<'_, 'a>, hop: &Hop<'_>) -> Vec<NearBinding<'a>> {
    let mut confirmed: Vec<NearBinding> = Vec::new();
    let mut others_tried = 0;
    for near in near_bindings(context, hop, context.message.routing_key) {
        let best_rank = confirmed.first().map(|best| best.mismatch.rank);
        let is_less_likely = best_rank.is_some_and(|rank| rank < near.mismatch.rank);
        if is_less_likely || confirmed.len() == MAX_NEAR_BINDINGS {
            break;
        }
        let mut known_keys = confirmed.iter().map(|known| &known.binding.key);
        if known_keys.any(|key| *key == near.binding.key) {
            continue;
        }
        // A binding that does not lead towards the intended queue counts only by way of a link.
        if !context.would_help(hop, near.binding) {
            if others_tried == MAX_OTHER_BINDINGS || !may_lead_to_link(context, hop, near.binding) {
                continue;
            }
            others_tried += 1;
        }
        if proposal_works(context, hop.exchange, &near) {
            confirmed.push(near);
        }
    }
    confirmed
}

/// Whether a link leads on from this binding to the intended queue. It tests whether the miss would
/// go away if the binding matched the message's key. Without this test, a proposed key could seem
/// to confirm the binding when it really works through another one.
fn may_lead_to_link(context: &HintContext<'_, '_>, hop: &Hop<'_>, binding: &Binding) -> bool {
    let same_key = Binding {
        key: context.key(),
        ..binding.clone()
    };
    let add_it = |overlay: Overlay| overlay.with_binding(hop.exchange, same_key.clone());
    context.removes_miss(&context.message, &add_it)
}

/// Whether one of the proposed keys removes the miss, as the message's key or as a binding's.
fn proposal_works(context: &HintContext<'_, '_>, exchange: &Name, near: &NearBinding<'_>) -> bool {
    let mut keys_to_publish = near.mismatch.keys_to_publish.iter();
    if keys_to_publish.any(|key| context.removes_miss(&context.with_key(key), NO_CHANGE)) {
        return true;
    }
    near.mismatch.keys_to_bind.iter().any(|key| {
        let changed = with_binding_key(near.binding, key);
        let add_it = |overlay: Overlay| overlay.with_binding(exchange, changed.clone());
        context.removes_miss(&context.message, &add_it)
    })
}

fn with_binding_key(binding: &Binding, key: &[u8]) -> Binding {
    Binding {
        key: key.into(),
        ..binding.clone()
    }
}

/// The hint for one near binding, with the fixes that are safe to offer. `rival_keys` are the keys
/// of the bindings that are just as near. If there are any, no key is the obvious one.
fn hint(
    context: &HintContext<'_, '_>,
    exchange: &Name,
    near: NearBinding<'_>,
    rival_keys: &[&Name],
) -> Hint {
    let destination = &near.binding.destination;
    let is_obvious = rival_keys.is_empty() && near.mismatch.proposal != Proposal::OtherMeaning;
    let mut by_key = None;
    if is_obvious {
        by_key = fix_by_key(context, &near.mismatch);
    }
    // A new binding keeps the meaning of the key, so it also suits a queue that the user names.
    let mut by_binding = None;
    if is_obvious || context.intended_here.as_ref() == Some(destination) {
        by_binding = fix_by_binding(context, exchange, &near);
    }

    let mut problem = near.mismatch.problem;
    if !rival_keys.is_empty() {
        let are = agree(rival_keys.len(), "is", "are");
        let bindings = named("binding", rival_keys);
        problem += &format!(" The {bindings} {are} just as similar to the key.");
    }
    let advice = match Reservation::of(context.router, destination) {
        Some(reservation) if is_obvious => reservation.advice(destination),
        _ if is_obvious => "Correct the key or the binding.".to_owned(),
        _ => "If the key is a mistake, correct the publisher. If it is right, the queue that \
              should get it needs a binding for it."
            .to_owned(),
    };
    let advice = near.mismatch.advice.unwrap_or(advice);
    let fixes = [by_key, by_binding];
    Hint::new(near.mismatch.rank, near.mismatch.cause, problem, fixes)
        .with_distance(near.mismatch.distance)
        .or_advice(&advice)
}

fn fix_by_key(context: &HintContext<'_, '_>, mismatch: &KeyMismatch) -> Option<Fix> {
    mismatch.keys_to_publish.iter().find_map(|key| {
        let mut summary = format!("publish with key {}", Name::from(key.as_slice()));
        if mismatch.proposal == Proposal::Example {
            summary += " and the right word in place of \"x\"";
        }
        context.try_key_as(key, summary)
    })
}

fn fix_by_binding(
    context: &HintContext<'_, '_>,
    exchange: &Name,
    near: &NearBinding<'_>,
) -> Option<Fix> {
    // A pattern also takes other keys. Some of those may wait in a delay queue today, and would
    // then arrive twice.
    let may_delay = context
        .delay_index()
        .may_delay(&Destination::exchange(exchange.clone()));
    let keys = near.mismatch.keys_to_bind.iter();
    keys.filter(|key| !may_delay || *key == context.message.routing_key)
        .find_map(|key| context.try_binding(exchange, &with_binding_key(near.binding, key)))
}
