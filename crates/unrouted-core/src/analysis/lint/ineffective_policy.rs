//! Finds policies that match a queue's name and still do not apply to it.
//!
//! If the queue's type does not support one of a policy's keys, RabbitMQ skips the whole policy.

use std::collections::{BTreeMap, BTreeSet};

use super::context::LintContext;
use crate::model::finding::{Finding, Involved, Severity, ShortList};
use crate::model::name::Name;
use crate::model::phrase::{agree, list, list_or, named};
use crate::model::rule::Rule;
use crate::model::topology::Destination;
use crate::routing::policy::{IneffectivePolicy, PolicyKind, PolicyTarget};

/// One finding is made for each policy and type of queue.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PolicyAndQueueType<'a> {
    policy_kind: PolicyKind,
    policy: &'a Name,
    queue_type: &'a [u8],
}

/// The queues of one type to which one policy does not apply.
struct SkippedPolicy<'a> {
    /// Why the policy does not apply to the first queue. The reason is the same for the others.
    reason: IneffectivePolicy<'a>,
    queues: Vec<&'a Name>,
    /// The policy's supported keys that one of the queues does not get from another policy.
    lost: BTreeSet<&'a Name>,
}

pub(super) fn check(context: &LintContext<'_, '_>) -> Vec<Finding> {
    let mut skipped_policies = BTreeMap::new();
    for (name, queue) in &context.vhost.queues {
        let object = PolicyTarget::queue(name, queue, context.vhost);
        for reason in context.router.policies.ineffective(object) {
            // A policy is replaced if the one that applies instead has all its supported keys. That
            // is no fault: one policy for each queue type, all with the same pattern, is the right
            // way to set up a vhost with several types.
            if reason.is_replaced() || context.is_own_object(&Destination::queue(name.clone())) {
                continue;
            }
            let group = PolicyAndQueueType {
                policy_kind: reason.policy_kind,
                policy: &reason.policy.name,
                queue_type: reason.queue_type.name(),
            };
            let lost = reason.lost.clone();
            let skipped = skipped_policies.entry(group).or_insert(SkippedPolicy {
                reason,
                queues: Vec::new(),
                lost: BTreeSet::new(),
            });
            skipped.queues.push(name);
            skipped.lost.extend(lost);
        }
    }
    skipped_policies
        .values()
        .map(|skipped| skipped.finding(context))
        .collect()
}

impl SkippedPolicy<'_> {
    fn finding(&self, context: &LintContext<'_, '_>) -> Finding {
        // If these queues lose nothing and others use the policy, its pattern is only too wide.
        let severity = if self.lost.is_empty() && self.fits_some_queue(context) {
            Severity::Info
        } else {
            Severity::Warning
        };
        let mut finding = context.finding(
            Rule::IneffectivePolicy,
            severity,
            self.message(),
            self.advice(),
        );
        if context.router.policies.release.is_none() {
            let caveat = "The RabbitMQ version is not known, so the rules of the newest version \
                          were used. An older version may apply the policy. To be sure, check \
                          the running broker.";
            finding.details.push(caveat.into());
        }
        // A baseline recognises the finding by its one queue, or else by the policy and its queues.
        if self.queues.len() == 1 {
            finding.at_queues(&self.queues)
        } else {
            finding.involving(self.involved())
        }
    }

    fn message(&self) -> String {
        let reason = &self.reason;
        let mut message = format!(
            "{} {} does not apply to {}, because a {} queue does not support {}",
            reason.policy_kind,
            reason.policy.name,
            named("queue", &self.queues),
            reason.queue_type,
            list_or(&reason.unsupported)
        );
        if !self.lost.is_empty() {
            message += &format!(", so it does not set {} either", list_or(&self.lost));
        }
        message
    }

    fn advice(&self) -> String {
        let reason = &self.reason;
        let unsupported = list(&reason.unsupported);
        if self.lost.is_empty() {
            let needs = agree(self.queues.len(), "this queue needs", "these queues need");
            return format!(
                "If {needs} {unsupported}, use another queue type. If not, make the policy's \
                 pattern narrower."
            );
        }
        format!(
            "Give the {} queues their own {} without {unsupported}. Check its values first: a \
             limit or a TTL also removes messages that are already in a queue.",
            reason.queue_type, reason.policy_kind
        )
    }

    fn involved(&self) -> Involved {
        let reason = &self.reason;
        Involved::IneffectivePolicy {
            policy: reason.policy.name.clone(),
            is_operator_policy: reason.policy_kind == PolicyKind::Operator,
            queues: ShortList::of(self.queues.iter().copied()),
            queue_type: reason.queue_type.name().into(),
            unsupported: ShortList::of(reason.unsupported.iter().copied()),
            lost: ShortList::of(self.lost.iter().copied()),
        }
    }

    fn fits_some_queue(&self, context: &LintContext<'_, '_>) -> bool {
        let policies = &context.router.policies;
        context.vhost.queues.iter().any(|(name, queue)| {
            let object = PolicyTarget::queue(name, queue, context.vhost);
            policies.fits(self.reason.policy_kind, self.reason.policy, object)
        })
    }
}
