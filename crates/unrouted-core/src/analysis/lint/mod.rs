//! Ways in which a topology loses messages although the broker does what it was told. One rule a file.

mod dangling_binding;
mod dead_end_alternate;
mod dead_end_dead_letter_exchange;
mod dead_end_exchange;
mod dead_letter_cycle;
mod headers_match_everything;
mod headers_match_nothing;
mod hidden_policy;
mod ineffective_policy;
mod leaky_hop;
mod literal_wildcard;
mod missing_alternate;
mod missing_dead_letter_exchange;
mod misspelt_argument;
mod policy_tie;
mod redundant_binding;
mod shared_empty_key;
mod stray_white_space;
mod subject;
mod tracing_left_on;
mod transient_exchange;
mod transient_queues_on_topic;
mod twin_bindings;
mod unfinished_repair;
mod unmatched_dead_letter_key;

use std::collections::BTreeSet;

use crate::analysis::audit::Audit;
use crate::model::finding::Finding;
use crate::routing::route::Router;
use subject::Subject;

struct Rule {
    id: &'static str,
    check: fn(&Subject<'_, '_>) -> Vec<Finding>,
}

const RULES: [Rule; 25] = [
    missing_alternate::RULE,
    dead_end_alternate::RULE,
    missing_dead_letter_exchange::RULE,
    dead_end_dead_letter_exchange::RULE,
    unmatched_dead_letter_key::RULE,
    dead_letter_cycle::RULE,
    misspelt_argument::RULE,
    dead_end_exchange::RULE,
    dangling_binding::RULE,
    literal_wildcard::RULE,
    stray_white_space::RULE,
    headers_match_everything::RULE,
    headers_match_nothing::RULE,
    policy_tie::RULE,
    hidden_policy::RULE,
    ineffective_policy::RULE,
    transient_exchange::RULE,
    transient_queues_on_topic::RULE,
    twin_bindings::RULE,
    shared_empty_key::RULE,
    unfinished_repair::RULE,
    tracing_left_on::RULE,
    redundant_binding::RULE,
    leaky_hop::IMPASSABLE,
    leaky_hop::LEAKY,
];

/// The rules that conclude something from a binding's absence.
const NEED_EVERY_BINDING: [&str; 6] = [
    dead_end_alternate::RULE.id,
    dead_end_dead_letter_exchange::RULE.id,
    dead_end_exchange::RULE.id,
    unmatched_dead_letter_key::RULE.id,
    leaky_hop::IMPASSABLE.id,
    leaky_hop::LEAKY.id,
];

pub(crate) fn ids() -> impl Iterator<Item = &'static str> {
    RULES.iter().map(|rule| rule.id)
}

pub(crate) struct Linted {
    pub(crate) findings: Vec<Finding>,
    /// The rules that gave up before they had seen everything.
    pub(crate) unfinished: BTreeSet<crate::model::rule::Rule>,
}

pub(crate) fn lint<'a>(audit: &Audit<'a>, router: &Router<'a>) -> Linted {
    let subject = Subject::new(audit, router);
    // A repair's bridge is odd by design, and `unfinished-repair` says that it is there.
    let bridges: Vec<_> = crate::analysis::bridge::Bridge::all(audit.vhost)
        .map(|bridge| bridge.name)
        .collect();
    let is_of_a_bridge = |finding: &Finding| {
        finding
            .exchange
            .as_ref()
            .is_some_and(|exchange| bridges.contains(&exchange))
    };
    let lacks_bindings = !audit
        .snapshot
        .coverage()
        .queues_with_hidden_bindings(audit.name)
        .is_empty();
    let (skipped, rules): (Vec<&Rule>, Vec<&Rule>) = RULES
        .iter()
        .partition(|rule| lacks_bindings && NEED_EVERY_BINDING.contains(&rule.id));
    for rule in skipped {
        subject.give_up(rule);
    }
    let findings = rules
        .iter()
        .flat_map(|rule| (rule.check)(&subject))
        .filter(|finding| !is_of_a_bridge(finding));
    Linted {
        findings: findings.collect(),
        unfinished: subject
            .unfinished
            .take()
            .into_iter()
            .filter_map(crate::model::rule::Rule::from_id)
            .collect(),
    }
}
