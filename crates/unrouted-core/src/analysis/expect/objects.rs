//! Compares the expected exchanges, queues, bindings, policies and links with those that exist.
//!
//! A queue is *temporary* if it is exclusive or the broker chose its name. Any other queue is
//! *lasting*.

use std::collections::BTreeSet;

use super::Expected;
use crate::analysis::diff::{BeforeAndAfter, Difference, Object, ObjectChange, object_changes};
use crate::model::coverage::{Gap, GapKind};
use crate::model::exclusions::PassedOver;
use crate::model::finding::{Finding, Identity, Involved, Severity};
use crate::model::links::Links;
use crate::model::name::Name;
use crate::model::rule::Rule;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, Destination, Vhost};

const FEDERATION_OBJECT_ADVICE: &str = "A federation link declares this for itself, so do not \
    declare it. Run `unrouted check` on the downstream broker, and look at the link and at the \
    bindings of the federated exchange there.";

/// Adds the objects of one file to those of the files before it.
pub(super) fn merge(all: &mut Vhost, mut added: Vhost) {
    // A queue that lasts only as long as one connection is not expected, nor are its bindings.
    let queue_names = added.queues.keys();
    // Those with generated names are passed over later, with a note.
    let temporary: BTreeSet<Name> = queue_names
        .filter(|queue| added.is_temporary_queue(queue))
        .filter(|queue| !Destination::queue((*queue).clone()).has_generated_name())
        .cloned()
        .collect();
    let is_lasting = |binding: &Binding| {
        !(binding.destination.is_queue() && temporary.contains(&binding.destination.name))
    };
    added.queues.retain(|queue, _| !temporary.contains(queue));

    for (source, bindings) in added.bindings {
        let merged = all.bindings.entry(source).or_default();
        merged.extend(bindings.into_iter().filter(is_lasting));
        merged.sort();
        merged.dedup();
    }
    all.bindings.retain(|_, bindings| !bindings.is_empty());
    all.exchanges.append(&mut added.exchanges);
    all.queues.append(&mut added.queues);
    all.policies.append(&mut added.policies);
    all.operator_policies.append(&mut added.operator_policies);
    merge_links(&mut all.links, added.links);
    if added.default_queue_type.is_some() {
        all.default_queue_type = added.default_queue_type;
    }
    // A file that lists no policies expects none. It has not failed to read them.
    all.known = Vhost::known_empty().known;
}

/// A file that lists no links expects none. A shovel that deletes itself is not expected.
fn merge_links(all: &mut Links, added: Links) {
    let shovels = added.shovels.into_iter().flatten();
    let lasting = shovels.filter(|shovel| !shovel.is_temporary);
    all.shovels.get_or_insert_default().extend(lasting);
    let upstreams = added.upstreams.into_iter().flatten();
    all.upstreams.get_or_insert_default().extend(upstreams);
    all.upstream_sets.extend(added.upstream_sets);
    all.unreadable.extend(added.unreadable);
}

pub(super) fn has_links(vhost: &Vhost) -> bool {
    let links = &vhost.links;
    links.shovels.iter().flatten().next().is_some()
        || links.upstreams.iter().flatten().next().is_some()
        || !links.upstream_sets.is_empty()
}

/// The gap for expected links that cannot be compared, if there are any.
fn gap_for_unread_links(name: &Name, expected: &Links, actual: &Links) -> Option<Gap> {
    fn is_unread<T>(expected: Option<&Vec<T>>, actual: Option<&Vec<T>>) -> bool {
        actual.is_none() && expected.is_some_and(|expected| !expected.is_empty())
    }
    if !is_unread(expected.shovels.as_ref(), actual.shovels.as_ref())
        && !is_unread(expected.upstreams.as_ref(), actual.upstreams.as_ref())
    {
        return None;
    }
    let message = format!(
        "it is not known whether vhost {name} has the expected shovels and federation upstreams, \
         because they were not read. Use node access, an administrator's account or a \
         definitions export"
    );
    Some(Gap::new(GapKind::Undecided, message).in_vhost(name))
}

impl Expected {
    /// Whether the difference is about the internal queue of a federation link, or a binding to it.
    fn is_federation_object(&self, difference: &ObjectChange) -> bool {
        match (self.vhosts.get(&difference.vhost), difference.target()) {
            (Some(vhost), Some(target)) => vhost.is_federation_object(&target),
            _ => false,
        }
    }

    /// How the snapshot differs from the expected objects, by vhost. An object that is expected and
    /// missing is `Removed`, and one that exists and is not expected is `Added`.
    pub(crate) fn differences(
        &self,
        snapshot: &Snapshot,
        gaps: &mut Vec<Gap>,
    ) -> Vec<ObjectChange> {
        let empty = Vhost::absent();
        let mut differences = Vec::new();
        for (name, expected) in &self.vhosts {
            if snapshot.coverage().hides_vhost(name) {
                let message = format!(
                    "vhost {name} was not read, so it is not known whether it has the expected \
                     objects. Use node access, an account that may see that vhost, or a file that \
                     holds it"
                );
                gaps.push(Gap::new(GapKind::UnreadVhost, message).in_vhost(name));
                continue;
            }
            let vhosts = BeforeAndAfter {
                before: expected,
                after: snapshot.vhosts.get(name).unwrap_or(&empty),
            };
            differences.extend(object_changes(name, vhosts, gaps));
            gaps.extend(gap_for_unread_links(
                name,
                &expected.links,
                &vhosts.after.links,
            ));
        }
        differences
    }
}

/// A finding for each object that is missing or differs. With `report_extra`, also one for each
/// lasting object that is not expected.
pub(super) fn findings(
    expected: &Expected,
    snapshot: &Snapshot,
    gaps: &mut Vec<Gap>,
    passed_over: &mut PassedOver,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for difference in expected.differences(snapshot, gaps) {
        let is_extra = difference.change == Difference::Added;
        if is_extra && (!expected.report_extra || comes_and_goes(snapshot, &difference)) {
            continue;
        }
        if difference.is_passed_over(&expected.exclusions, passed_over) {
            continue;
        }
        let is_federation_object = expected.is_federation_object(&difference);
        let mut finding = finding(difference);
        if is_federation_object {
            finding.advice = FEDERATION_OBJECT_ADVICE.into();
        }
        findings.push(finding);
    }
    findings
}

/// Whether the object is a temporary queue, one that federation declared, or a binding to either.
fn comes_and_goes(snapshot: &Snapshot, difference: &ObjectChange) -> bool {
    let (Some(target), Some(vhost)) = (difference.target(), snapshot.vhosts.get(&difference.vhost))
    else {
        return false;
    };
    vhost.is_federation_object(&target)
        || target.is_queue() && vhost.is_temporary_queue(&target.name)
}

/// Whether a comparison with these objects looks at the object of an earlier finding.
pub(super) fn could_report(expected: &Expected, rule: Rule, finding: &Identity) -> bool {
    let Some(vhost) = expected.vhosts.get(&finding.vhost) else {
        return false;
    };
    let exchange = finding.exchange.clone().unwrap_or_default();
    let destination = finding.destination.clone().unwrap_or_default();
    match rule {
        Rule::MissingExchange | Rule::DifferentExchange => vhost.exchanges.contains_key(&exchange),
        Rule::MissingQueue | Rule::DifferentQueue => vhost.queues.contains_key(&destination),
        Rule::MissingBinding => vhost.bindings_from(&exchange).iter().any(|binding| {
            binding.destination.name == destination
                && finding.routing_key.as_ref() == Some(&binding.key)
        }),
        Rule::MissingPolicy | Rule::DifferentPolicy => {
            // For policies and links, any expected one counts. Their names are not compared.
            !vhost.policies.is_empty() || !vhost.operator_policies.is_empty()
        }
        Rule::MissingLink | Rule::DifferentLink => has_links(vhost),
        // These are the rules about extra objects.
        _ => expected.report_extra,
    }
}

fn finding(difference: ObjectChange) -> Finding {
    let rule = rule_for(&difference);
    let object = difference.subject();
    let message = match difference.change {
        Difference::Removed => format!("{object} is expected, but does not exist"),
        Difference::Changed => format!("{object} is not as expected"),
        Difference::Added => format!("{object} exists, but is not expected"),
    };
    let severity = match difference.change {
        Difference::Removed | Difference::Changed => Severity::Error,
        Difference::Added => Severity::Warning,
    };

    let mut finding = Finding::new(rule, severity, &difference.vhost, message, advice_for(rule));
    for field in &difference.fields {
        finding.details.push(format!(
            "Its {} is {}, and {} is expected.",
            field.field, field.after, field.before
        ));
    }

    let name = difference.name;
    if let Some(binding) = &difference.binding {
        return finding.at_binding(&name, binding);
    }
    match difference.object {
        Object::Exchange | Object::Binding => finding.at_exchange(&name),
        Object::Queue => finding.at_destination(&Destination::queue(name)),
        Object::Policy => finding.involving(Involved::Policy(name)),
        Object::OperatorPolicy => finding.involving(Involved::OperatorPolicy(name)),
        Object::Shovel => finding.involving(Involved::Shovel(name)),
        Object::StaticShovel => finding.involving(Involved::StaticShovel(name)),
        Object::Upstream => finding.involving(Involved::Upstream(name)),
        Object::UpstreamSet => finding.involving(Involved::UpstreamSet(name)),
    }
}

fn rule_for(difference: &ObjectChange) -> Rule {
    use Difference::{Added, Changed, Removed};
    match (difference.object, difference.change) {
        (Object::Exchange, Removed) => Rule::MissingExchange,
        (Object::Exchange, Changed) => Rule::DifferentExchange,
        (Object::Exchange, Added) => Rule::ExtraExchange,
        (Object::Queue, Removed) => Rule::MissingQueue,
        (Object::Queue, Changed) => Rule::DifferentQueue,
        (Object::Queue, Added) => Rule::ExtraQueue,
        // A binding with other arguments is another binding, so none is ever changed.
        (Object::Binding, Removed | Changed) => Rule::MissingBinding,
        (Object::Binding, Added) => Rule::ExtraBinding,
        (Object::Policy | Object::OperatorPolicy, Removed) => Rule::MissingPolicy,
        (Object::Policy | Object::OperatorPolicy, Changed) => Rule::DifferentPolicy,
        (Object::Policy | Object::OperatorPolicy, Added) => Rule::ExtraPolicy,
        (
            Object::Shovel | Object::StaticShovel | Object::Upstream | Object::UpstreamSet,
            change,
        ) => match change {
            Removed => Rule::MissingLink,
            Changed => Rule::DifferentLink,
            Added => Rule::ExtraLink,
        },
    }
}

fn advice_for(rule: Rule) -> &'static str {
    match rule {
        Rule::MissingExchange | Rule::MissingQueue | Rule::MissingBinding => {
            "For a plan that declares what is missing, run `unrouted repair` with the same \
             --expect."
        }
        Rule::MissingPolicy => {
            "Set the policy in the management UI, or with `rabbitmqctl \
            set_policy` (`set_operator_policy` for an operator policy). If it is no longer \
            wanted, remove it from the file of expected objects."
        }
        Rule::DifferentExchange | Rule::DifferentQueue => {
            "If the file of expected objects is out of date, correct it. On the broker, the only \
             way to change an exchange or a queue is to delete it and declare it again. That \
             deletes its bindings, and the messages of a queue."
        }
        Rule::MissingLink => {
            "Declare it with its credentials, with `rabbitmqctl set_parameter` (a static shovel \
             belongs in the broker's config file). If it is no longer wanted, remove it from the \
             file of expected objects."
        }
        Rule::DifferentLink => {
            "If the file of expected objects is out of date, correct it. If \
            not, declare it as expected with `rabbitmqctl set_parameter` (a static shovel is \
            changed in the broker's config file)."
        }
        Rule::ExtraLink => {
            "Add it to the file of expected objects, or remove it from the broker if nobody needs \
             the messages that it moves."
        }
        Rule::DifferentPolicy => {
            "If the file of expected objects is out of date, correct it. If not, change the \
             policy in the management UI, or with `rabbitmqctl set_policy` (`set_operator_policy` \
             for an operator policy)."
        }
        // These are the rules about extra objects.
        _ => {
            "Add it to the file of expected objects, or remove it from the broker if nobody needs \
             it. Deleting a queue deletes its messages."
        }
    }
}
