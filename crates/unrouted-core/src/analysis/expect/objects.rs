//! Expected exchanges, queues, bindings and policies against those that are there.

use super::Expected;
use crate::analysis::diff::{Difference, Object, ObjectChange, changes};
use crate::model::coverage::{Gap, GapKind};
use crate::model::finding::{Finding, Identity, Severity};
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Destination, Vhost};

/// Adds one file's objects to those of the others. What lasts only as long as one connection is not expected back.
pub(super) fn merge(all: &mut Vhost, mut part: Vhost) {
    let fleeting: Vec<Name> = part
        .queues
        .keys()
        .filter(|queue| part.is_fleeting(queue))
        .cloned()
        .collect();
    let is_fleeting = |to: &Destination| to.is_queue() && fleeting.binary_search(&to.name).is_ok();
    part.queues
        .retain(|queue, _| fleeting.binary_search(queue).is_err());
    for (source, bindings) in part.bindings {
        let known = all.bindings.entry(source).or_default();
        known.extend(
            bindings
                .into_iter()
                .filter(|binding| !is_fleeting(&binding.destination)),
        );
        known.sort();
        known.dedup();
    }
    all.bindings.retain(|_, bindings| !bindings.is_empty());
    all.exchanges.append(&mut part.exchanges);
    all.queues.append(&mut part.queues);
    all.policies.append(&mut part.policies);
    all.operator_policies.append(&mut part.operator_policies);
    all.default_queue_type = part.default_queue_type.or(all.default_queue_type.take());
    all.known = Vhost::nothing().known;
}

impl Expected {
    /// How each vhost that was read departs from what is expected of it.
    pub(crate) fn departures(&self, snapshot: &Snapshot, gaps: &mut Vec<Gap>) -> Vec<ObjectChange> {
        let (nothing, mut departures) = (Vhost::nothing(), Vec::new());
        for (name, expected) in &self.vhosts {
            if snapshot.coverage().hides_vhost(name) {
                let message = format!(
                    "vhost {name} was not read, so it is not known whether it has what is expected"
                );
                gaps.push(Gap::new(GapKind::UnreadVhost, message).in_vhost(name));
                continue;
            }
            departures.extend(changes(
                name,
                expected,
                snapshot.vhosts.get(name).unwrap_or(&nothing),
                gaps,
            ));
        }
        departures
    }
}

pub(super) fn compare(
    expected: &Expected,
    snapshot: &Snapshot,
    findings: &mut Vec<Finding>,
    gaps: &mut Vec<Gap>,
) {
    let is_reported = |change: &ObjectChange| {
        let is_fleeting = || {
            let queue = change.target().filter(Destination::is_queue);
            queue
                .zip(snapshot.vhosts.get(&change.vhost))
                .is_some_and(|(queue, vhost)| vhost.is_fleeting(&queue.name))
        };
        change.change != Difference::Added || (expected.report_extra && !is_fleeting())
    };
    findings.extend(
        expected
            .departures(snapshot, gaps)
            .into_iter()
            .filter(is_reported)
            .map(finding),
    );
}

/// Whether a comparison looks at the object of an earlier finding.
pub(super) fn could_report(expected: &Expected, finding: &Identity) -> bool {
    let Some(vhost) = expected.vhosts.get(&finding.vhost) else {
        return false;
    };
    let exchange = finding.exchange.clone().unwrap_or_default();
    let destination = finding.destination.clone().unwrap_or_default();
    match finding.rule.as_str() {
        "missing-exchange" | "different-exchange" => vhost.exchanges.contains_key(&exchange),
        "missing-queue" | "different-queue" => vhost.queues.contains_key(&destination),
        "missing-binding" => vhost.bindings_from(&exchange).iter().any(|binding| {
            binding.destination.name == destination
                && finding.routing_key.as_ref() == Some(&binding.key)
        }),
        "missing-policy" | "different-policy" => {
            !vhost.policies.is_empty() || !vhost.operator_policies.is_empty()
        }
        _ => expected.report_extra,
    }
}

fn finding(change: ObjectChange) -> Finding {
    let [missing, different, extra] = match change.object {
        Object::Exchange => ["missing-exchange", "different-exchange", "extra-exchange"],
        Object::Queue => ["missing-queue", "different-queue", "extra-queue"],
        Object::Binding => ["missing-binding", "", "extra-binding"],
        Object::Policy | Object::OperatorPolicy => {
            ["missing-policy", "different-policy", "extra-policy"]
        }
    };
    let (rule, severity, what, advice) = match change.change {
        Difference::Removed if missing == "missing-policy" => (
            missing,
            Severity::Error,
            "is expected, and is not there",
            "Set the policy again.",
        ),
        Difference::Removed => (
            missing,
            Severity::Error,
            "is expected, and is not there",
            "`unrouted repair` with the same --expect declares what is missing.",
        ),
        Difference::Changed => (
            different,
            Severity::Error,
            "is not as expected",
            "Change whichever is out of date. An exchange or a queue changes only by being deleted and declared anew.",
        ),
        Difference::Added => (
            extra,
            Severity::Warning,
            "is there, and is not expected",
            "Remove it, or add it to what is expected.",
        ),
    };
    let mut finding = Finding::new(
        rule,
        severity,
        &change.vhost,
        format!("{} {what}", change.subject()),
        advice,
    );
    finding.details = (change.fields.iter())
        .map(|field| {
            format!(
                "Its {} is {}, and {} is expected.",
                field.field, field.after, field.before
            )
        })
        .collect();
    match (change.object, &change.binding) {
        (_, Some(binding)) => finding.at_binding(&change.name, binding),
        (Object::Exchange, _) => finding.at_exchange(&change.name),
        (Object::Queue, _) => finding.at_destination(&Destination::queue(change.name)),
        _ => finding,
    }
}
