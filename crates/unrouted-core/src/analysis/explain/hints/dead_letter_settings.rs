//! Hints for a dead-letter exchange that an argument or a policy tries to set, without effect.
//!
//! The *intended* queue is the one that the user says the message is meant for. A queue's *target*
//! is its dead-letter exchange and key.

use super::cause::HintCause;
use super::context::HintContext;
use super::fixes::NO_CHANGE;
use super::hint::{Fix, Hint, HintRank};
use crate::model::name::Name;
use crate::model::phrase::list;
use crate::model::spelling::{QUEUE_ARGUMENTS, argument_typos};
use crate::model::topology::Policy;
use crate::routing::dead_letter::DeadLetterTarget;
use crate::routing::policy::{
    DEAD_LETTER_EXCHANGE, DEAD_LETTER_KEY, HiddenPolicy, SetBy, SettingName,
};
use crate::routing::route::Message;

/// A hint for a queue without a dead-letter exchange, if an argument or a policy tries to give it
/// one that would lead to the intended queue.
pub(super) fn setting_has_no_effect(
    context: &HintContext<'_, '_>,
    queue: &Name,
    arrived: &Message<'_>,
) -> Option<Hint> {
    let arguments = context.router.vhost.queues.get(queue)?.arguments.as_ref()?;
    let typo = argument_typos(arguments, &QUEUE_ARGUMENTS)
        .into_iter()
        .find(|typo| typo.meant == DEAD_LETTER_EXCHANGE.argument);
    match typo {
        Some(typo) => misspelt_argument(context, queue, arrived, typo.given, typo.value.as_text()?),
        None => ineffective_policy(context, queue, arrived)
            .or_else(|| hidden_policy(context, queue, arrived)),
    }
}

fn misspelt_argument(
    context: &HintContext<'_, '_>,
    queue: &Name,
    arrived: &Message<'_>,
    argument: &Name,
    exchange: &Name,
) -> Option<Hint> {
    let target = DeadLetterTarget {
        queue,
        exchange,
        origin: SetBy::Argument,
        key: None,
    };
    if !would_succeed(context, target, arrived) {
        return None;
    }
    let problem = format!(
        "Queue {queue} drops its dead letters, because it has no dead-letter exchange. The broker \
         ignores its argument {argument}, because the correct name is \"x-dead-letter-exchange\"."
    );
    let summary = format!("set \"dead-letter-exchange\" to {exchange} with a policy");
    Some(small_mistake(HintCause::MisspeltArgument, problem, summary))
}

/// A hint if a policy would set a target that works, but does not apply at all, because the
/// queue's type does not support another of its keys.
fn ineffective_policy(
    context: &HintContext<'_, '_>,
    queue: &Name,
    arrived: &Message<'_>,
) -> Option<Hint> {
    let router = context.router;
    for ineffective in router
        .policies
        .ineffective(router.queue_policy_target(queue)?)
    {
        let Some(target) = target_by_policy(queue, ineffective.policy) else {
            continue;
        };
        let mut lost_keys = ineffective.lost.iter();
        let is_lost = lost_keys.any(|key| *key == DEAD_LETTER_EXCHANGE.policy);
        if !is_lost || !would_succeed(context, target, arrived) {
            continue;
        }
        let unsupported = list(&ineffective.unsupported);
        let problem = format!(
            "Queue {queue} drops its dead letters. Policy {} would give it the dead-letter \
             exchange {}, but that policy does not apply: a {} queue does not support \
             {unsupported}.",
            ineffective.policy.name, target.exchange, ineffective.queue_type
        );
        let summary = format!(
            "give queue {queue} a policy with the dead-letter exchange and without {unsupported}"
        );
        return Some(small_mistake(
            HintCause::IneffectivePolicy,
            problem,
            summary,
        ));
    }
    None
}

/// A hint if a policy would set a target that works, but loses to another policy.
fn hidden_policy(
    context: &HintContext<'_, '_>,
    queue: &Name,
    arrived: &Message<'_>,
) -> Option<Hint> {
    let router = context.router;
    let HiddenPolicy { hidden, winner } = router
        .policies
        .hidden_policy(router.queue_policy_target(queue)?, DEAD_LETTER_EXCHANGE)?;
    let target = target_by_policy(queue, hidden)?;
    if !would_succeed(context, target, arrived) {
        return None;
    }
    let problem = format!(
        "Queue {queue} drops its dead letters. Policy {} would give it the dead-letter exchange \
         {}, but policy {} hides that policy: only one policy applies to a queue.",
        hidden.name, target.exchange, winner.name
    );
    let summary = format!(
        "give policy {} the settings of both policies, and a priority above {}",
        hidden.name, winner.priority
    );
    Some(small_mistake(HintCause::HiddenPolicy, problem, summary))
}

/// Where a queue's dead letters would go if this policy applied to it.
fn target_by_policy<'p>(queue: &'p Name, policy: &'p Policy) -> Option<DeadLetterTarget<'p>> {
    let value_of = |setting: SettingName| policy.definition.get(setting.policy)?.as_text();
    Some(DeadLetterTarget {
        queue,
        exchange: value_of(DEAD_LETTER_EXCHANGE)?,
        origin: SetBy::Policy(&policy.name),
        key: value_of(DEAD_LETTER_KEY),
    })
}

/// Whether the dead letter would reach the intended queue if its queue had this target.
/// `arrived` is the message as it enters that queue.
fn would_succeed(
    context: &HintContext<'_, '_>,
    target: DeadLetterTarget<'_>,
    arrived: &Message<'_>,
) -> bool {
    context.succeeds_inside_broker(&target.letter(arrived).message(), NO_CHANGE)
}

fn small_mistake(cause: HintCause, problem: String, fix_summary: String) -> Hint {
    let fix = Some(Fix::new(fix_summary));
    Hint::new(HintRank::SmallMistake, cause, problem, [fix])
}
