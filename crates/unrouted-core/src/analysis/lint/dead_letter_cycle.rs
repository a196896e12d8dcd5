//! Finds dead letters that come back to a queue that they have left.
//!
//! RabbitMQ drops such a message unless a consumer rejected it somewhere in the cycle. A cycle in
//! which only some queues have a TTL is the usual way to retry, so it has severity `info`.

use std::collections::BTreeSet;

use super::context::LintContext;
use super::set_by_policy;
use crate::analysis::audit::witness;
use crate::model::digraph::cycles;
use crate::model::finding::{Finding, Severity};
use crate::model::name::Name;
use crate::model::phrase::named;
use crate::model::rule::Rule;
use crate::model::topology::Destination;
use crate::model::value::Table;
use crate::routing::dead_letter::DeadLetterTarget;
use crate::routing::policy::SetBy;
use crate::routing::route::{DECLARED, Message, Router};

/// The most bindings of one queue for which an example key is followed.
const MAX_KEYS_PER_QUEUE: usize = 20;
/// To find the other queues of a policy takes a pass over all queues for each cycle.
const MAX_CYCLES_EXPLAINED: usize = 20;

/// A message in a queue. Its routing key decides where it goes as a dead letter.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct QueuedMessage {
    queue: Name,
    key: Name,
}

pub(super) fn check(context: &LintContext<'_, '_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut reported_delay_queues = BTreeSet::new();
    for cycle in queue_cycles(context) {
        let with_ttl: Vec<Name> = cycle
            .iter()
            .filter(|queue| context.has_ttl(queue))
            .cloned()
            .collect();
        let kind = CycleKind::of(&cycle, &with_ttl);
        // Many work queues can share one delay queue for retries. One finding is enough for them.
        if kind == CycleKind::Retry && !reported_delay_queues.insert(with_ttl) {
            continue;
        }
        let mut finding = describe(context, &cycle, kind);
        // A queue that gets its own dead letters may be the dead-letter queue of a policy whose
        // pattern fits that queue too.
        if let [queue] = &cycle[..]
            && findings.len() < MAX_CYCLES_EXPLAINED
            && let Some(too_wide) = TooWidePolicy::of(context, queue)
        {
            too_wide.explain(queue, &mut finding);
        }
        findings.push(finding);
    }
    findings
}

/// Each cycle once, starting with the queue whose name sorts first.
fn queue_cycles(context: &LintContext<'_, '_>) -> BTreeSet<Vec<Name>> {
    let mut starts = Vec::new();
    for target in &context.dead_letter_targets {
        for key in example_keys(context, target) {
            starts.push(QueuedMessage {
                queue: target.queue.clone(),
                key,
            });
        }
    }

    let mut found = BTreeSet::new();
    for cycle in cycles(starts, |message| {
        after_dead_lettering(context.router, message)
    }) {
        let mut queues: Vec<Name> = cycle.into_iter().map(|message| message.queue).collect();
        let first = (0..queues.len()).min_by_key(|position| &queues[*position]);
        queues.rotate_left(first.unwrap_or_default());
        found.insert(queues);
    }
    found
}

/// Routing keys that the messages in a queue may have.
fn example_keys(context: &LintContext<'_, '_>, target: &DeadLetterTarget<'_>) -> Vec<Name> {
    // A dead-letter routing key replaces the message's key, so any one key will do.
    if target.key.is_some() {
        return vec![target.queue.clone()];
    }
    let router = context.router;
    let bindings = router.bindings_to(&Destination::queue(target.queue.clone()));
    if bindings.len() > MAX_KEYS_PER_QUEUE {
        context.mark_unfinished(&[Rule::DeadLetterCycle]);
    }
    let mut keys = Vec::new();
    for (source, binding) in bindings.iter().take(MAX_KEYS_PER_QUEUE) {
        if let Some(example) = witness::simplest(router.kind(source), binding) {
            keys.push(example.key);
        }
    }
    if keys.is_empty() {
        // Clients publish to such a queue through the default exchange, with its name as the key.
        keys.push(target.queue.clone());
    }
    keys
}

/// Where the message is after its queue has dead-lettered it: one copy for each queue it reaches.
fn after_dead_lettering(router: &Router<'_>, message: &QueuedMessage) -> Vec<QueuedMessage> {
    let Some(target) = router.dead_letter_target(&message.queue) else {
        return Vec::new();
    };
    let letter = target.letter(&Message {
        exchange: b"",
        routing_key: &message.key,
        headers: &Table::default(),
    });
    let queues = letter.route(router, &DECLARED).queues;
    queues
        .into_iter()
        .map(|queue| QueuedMessage {
            queue: queue.clone(),
            key: letter.key.clone(),
        })
        .collect()
}

#[derive(Clone, Copy, PartialEq)]
enum CycleKind {
    EveryQueueHasTtl,
    NoQueueHasTtl,
    /// Only some of the queues have a TTL. Those are the delay queues.
    Retry,
}

impl CycleKind {
    fn of(queues: &[Name], queues_with_ttl: &[Name]) -> Self {
        if queues_with_ttl.len() == queues.len() {
            Self::EveryQueueHasTtl
        } else if queues_with_ttl.is_empty() {
            Self::NoQueueHasTtl
        } else {
            Self::Retry
        }
    }
}

fn describe(context: &LintContext<'_, '_>, cycle: &[Name], kind: CycleKind) -> Finding {
    let (severity, consequence, advice) = match kind {
        CycleKind::EveryQueueHasTtl => (
            Severity::Warning,
            "so a message that expires in each of these queues is dropped",
            "Make one of these queues dead-letter to a queue that has no message TTL.",
        ),
        CycleKind::NoQueueHasTtl => (
            Severity::Warning,
            "so a message that is always rejected loops without a pause",
            "Make one of these queues dead-letter to a queue that has no dead-letter exchange.",
        ),
        CycleKind::Retry => (
            Severity::Info,
            "which is the usual way to retry a message",
            "Make sure that the consumer stops retrying after some attempts.",
        ),
    };
    let mut path: Vec<String> = cycle.iter().map(Name::to_string).collect();
    path.push(cycle[0].to_string());
    let targets = cycle
        .iter()
        .filter_map(|queue| context.router.dead_letter_target(queue));
    let message = format!(
        "dead-lettered messages move in a cycle of queues, {}{}, {consequence}",
        path.join(" -> "),
        set_by_policy(targets.map(|target| target.origin))
    );
    let mut finding = context.finding(Rule::DeadLetterCycle, severity, message, advice);
    let ttl_origin = set_by_policy(cycle.iter().filter_map(|queue| context.ttl_origin(queue)));
    if !ttl_origin.is_empty() {
        let detail = format!("Messages in this cycle have a TTL{ttl_origin}.");
        finding.details.push(detail);
    }
    finding.at_queues(&[&cycle[0]])
}

/// A policy that sends the dead letters of some queues to one more queue that it applies to.
struct TooWidePolicy<'a> {
    policy: &'a Name,
    pattern: &'a Name,
    other_queues: Vec<&'a Name>,
}

impl<'a> TooWidePolicy<'a> {
    /// Finds the policy by which `queue` gets its own dead letters. `None` if no policy sets its
    /// dead-letter exchange, or if that policy sends it the dead letters of no other queue.
    fn of(context: &LintContext<'_, 'a>, queue: &Name) -> Option<Self> {
        let router = context.router;
        let origin = router.dead_letter_target(queue)?.origin;
        let SetBy::Policy(name) = origin else {
            return None;
        };
        let mut policies = context.vhost.policies.iter();
        let policy = policies.find(|policy| policy.name == *name)?;

        let mut other_queues = Vec::new();
        for target in &context.dead_letter_targets {
            if target.queue == queue || target.origin != origin {
                continue;
            }
            let ends_in_queue = |key| {
                let queue_name = target.queue.clone();
                let copies = after_dead_lettering(
                    router,
                    &QueuedMessage {
                        queue: queue_name,
                        key,
                    },
                );
                copies.iter().any(|copy| copy.queue == *queue)
            };
            if example_keys(context, target).into_iter().any(ends_in_queue) {
                other_queues.push(target.queue);
            }
        }
        if other_queues.is_empty() {
            return None;
        }
        Some(Self {
            policy: name,
            pattern: &policy.pattern,
            other_queues,
        })
    }

    fn explain(&self, queue: &Name, finding: &mut Finding) {
        let Self {
            policy, pattern, ..
        } = self;
        finding.details.push(format!(
            "The pattern {pattern} of policy {policy} also fits queue {queue}, which gets the dead \
             letters of {}.",
            named("queue", &self.other_queues)
        ));
        finding.advice = format!(
            "Change the pattern of policy {policy} so that it does not fit queue {queue}, or give \
             that queue a policy of its own with a higher priority. The queue then loses the \
             other settings of policy {policy} too."
        );
    }
}
