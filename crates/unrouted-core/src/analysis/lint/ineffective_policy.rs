//! A policy with one key that a queue's type does not support does not apply to that queue at all.

use super::subject::{grouped, named};
use super::{Rule, Subject};
use crate::model::finding::{Finding, Involved, Severity, ShortList};
use crate::model::name::Name;
use crate::model::phrase::list;
use crate::routing::policy::{Ineffective, Object, PolicyKind};

pub(super) const RULE: Rule = Rule {
    id: "ineffective-policy",
    check,
};

fn check(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let mut cases = Vec::new();
    for (name, queue) in &subject.vhost.queues {
        for case in subject
            .router
            .policies
            .ineffective(Object::queue(name, queue, subject.vhost))
        {
            // A policy for each type, with the same pattern, is how a mixed vhost is meant to be set up.
            if !case.is_replaced() {
                cases.push((
                    (case.policy_kind, &case.policy.name, case.queue_type.name()),
                    (name, case),
                ));
            }
        }
    }
    grouped(cases)
        .into_values()
        .map(|cases| describe(subject, &cases))
        .collect()
}

/// The cases share their policy and their queue type.
fn describe(subject: &Subject<'_, '_>, cases: &[(&Name, Ineffective<'_>)]) -> Finding {
    let queues: Vec<&Name> = cases.iter().map(|(queue, _)| *queue).collect();
    let case = &cases[0].1;
    let kind = case.queue_type;
    let unsupported = list(&case.unsupported);
    let mut message = format!(
        "{} {} does not apply to {}, because a {kind} queue does not support {unsupported}",
        case.policy_kind,
        case.policy.name,
        named("queue", &queues),
    );
    let mut lost: Vec<&Name> = cases
        .iter()
        .flat_map(|(_, case)| &case.lost)
        .copied()
        .collect();
    lost.sort();
    lost.dedup();
    if !lost.is_empty() {
        message += &format!(", so it does not set {} either", list(&lost));
    }
    // With nothing in it for this type, a policy that serves other queues only has a wide pattern.
    let severity = if lost.is_empty() && fits_some_queue(subject, case) {
        Severity::Info
    } else {
        Severity::Warning
    };
    let advice = if lost.is_empty() {
        "If these queues need the setting, they need another type. If not, narrow the policy's pattern.".to_owned()
    } else {
        format!(
            "Give the {kind} queues their own {} without {unsupported}. Check its values first: a limit or a TTL \
             also removes messages that are already in a queue.",
            case.policy_kind
        )
    };
    let mut finding = subject
        .finding(&RULE, severity, message, advice)
        .at_queues(&queues);
    if queues.len() > 1 {
        finding = finding.involving(Involved::IneffectivePolicy {
            policy: case.policy.name.clone(),
            is_operator_policy: case.policy_kind == PolicyKind::Operator,
            queues: ShortList::of(queues),
            queue_type: kind.name().into(),
            unsupported: ShortList::of(case.unsupported.iter().copied()),
            lost: ShortList::of(lost),
        });
    }
    if subject.router.policies.release.is_none() {
        finding.details.push(
            "The source does not say its RabbitMQ version, so the newest one's rules were used."
                .into(),
        );
    }
    finding
}

fn fits_some_queue(subject: &Subject<'_, '_>, case: &Ineffective<'_>) -> bool {
    subject.vhost.queues.iter().any(|(name, queue)| {
        subject.router.policies.fits(
            case.policy_kind,
            case.policy,
            Object::queue(name, queue, subject.vhost),
        )
    })
}
