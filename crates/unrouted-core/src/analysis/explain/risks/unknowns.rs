//! The risks of settings that are not what the user may think: not read, ambiguous, or not applied.

use std::collections::BTreeSet;

use super::reached_queue::ReachedQueue;
use super::{Risk, RiskCause};
use crate::model::name::Name;
use crate::model::phrase::{list, list_or};
use crate::model::topology::Extent;
use crate::routing::policy::Setting;

pub(super) fn risks(queue: &ReachedQueue<'_, '_>) -> Vec<Risk> {
    let mut risks = ineffective_policies(queue);
    if let Some(message) = ambiguity(queue).or_else(|| unread(queue)) {
        risks.push(queue.risk(RiskCause::UnknownSettings, message));
    }
    risks
}

fn ineffective_policies(queue: &ReachedQueue<'_, '_>) -> Vec<Risk> {
    let router = queue.router();
    let Some(target) = router.queue_policy_target(&queue.stay.queue) else {
        return Vec::new();
    };
    let mut risks = Vec::new();
    for ineffective in router.policies.ineffective(target) {
        if ineffective.lost.is_empty() {
            continue;
        }
        let message = format!(
            "Queue {} does not get {} from {} {}. The policy does not apply at all, because a {} \
             queue does not support {}. Run `unrouted check` to see how to fix that.",
            queue.label,
            list(&ineffective.lost),
            ineffective.policy_kind,
            ineffective.policy.name,
            ineffective.queue_type,
            list(&ineffective.unsupported)
        );
        risks.push(queue.risk(RiskCause::PolicyNotApplied, message));
    }
    risks
}

/// The message for a queue whose settings depend on which of several policies applies.
fn ambiguity(queue: &ReachedQueue<'_, '_>) -> Option<String> {
    let settings = &queue.settings;
    let contenders_by_setting = [
        ("TTL", contenders(&settings.ttl)),
        ("expiry", contenders(&settings.expires)),
        ("length limit", contenders(&settings.max_length)),
        ("size limit", contenders(&settings.max_bytes)),
        ("delivery limit", contenders(&settings.delivery_limit)),
        ("maximum age", contenders(&settings.max_age)),
        (
            "dead-letter exchange",
            contenders(&settings.dead_letter_exchange),
        ),
    ];
    let mut ambiguous = Vec::new();
    let mut policies: BTreeSet<&Name> = BTreeSet::new();
    for (setting, contenders) in contenders_by_setting {
        if !contenders.is_empty() {
            ambiguous.push(setting);
            policies.extend(contenders);
        }
    }
    if ambiguous.is_empty() {
        return None;
    }
    Some(format!(
        "It is not known whether policy {} applies to queue {}, and that decides its {}. Look up \
         the queue's policy in the management UI.",
        list_or(policies),
        queue.label,
        list(ambiguous)
    ))
}

/// The policies of which it is not known which one gives the setting. Empty if that is known.
fn contenders<'s, 'a, T>(setting: &'s Setting<'a, T>) -> &'s [&'a Name] {
    match setting {
        Setting::Ambiguous(policies) => policies,
        _ => &[],
    }
}

/// The message for a queue whose TTL or limits could come from something that was not read.
fn unread(queue: &ReachedQueue<'_, '_>) -> Option<String> {
    let label = &queue.label;
    let settings = &queue.settings;
    let may_have_limits = settings.max_bytes == Setting::Unseen || settings.ttl == Setting::Unseen;
    if !may_have_limits {
        return None;
    }
    let lacks_policies = queue.router().vhost.known.policies == Extent::Unread;
    let unread = match (&queue.queue.arguments, lacks_policies) {
        (None, true) => "its arguments and the policies",
        (None, false) => "its arguments",
        (Some(_), _) => "the policies",
    };
    Some(format!(
        "Queue {label} may have a TTL or a limit that is not shown, because {unread} were not \
         read. Look up the queue in the management UI."
    ))
}
