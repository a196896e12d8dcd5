//! The lints: ways in which a topology loses messages although RabbitMQ does what it was told.
//!
//! Each lint is a file with a `check` function. To add one, give it a [`Rule`], list it below,
//! and describe it in `docs/rules.md`.

mod context;
mod dangling_binding;
mod dead_end_alternate;
mod dead_end_dead_letter_exchange;
mod dead_end_exchange;
mod dead_letter_cycle;
mod headers_match_everything;
mod headers_match_nothing;
mod hidden_policy;
mod ineffective_policy;
mod keys_on_fanout;
mod leaky_hop;
mod links;
mod literal_wildcard;
mod missing_alternate;
mod missing_dead_letter_exchange;
mod misspelt_argument;
mod policy_tie;
mod redundant_binding;
mod set_by_policy;
mod shared_empty_key;
mod stray_white_space;
mod tracing_left_on;
mod transient_exchange;
mod transient_queues_on_topic;
mod twin_bindings;
mod unfinished_repair;
mod unmatched_dead_letter_key;

use std::collections::BTreeSet;

use crate::analysis::audit::Audit;
use crate::analysis::bridge::Bridge;
use crate::model::finding::Finding;
use crate::model::name::Name;
use crate::model::rule::Rule;
use crate::routing::links::LinkIndex;
use crate::routing::route::Router;
use context::LintContext;
pub(super) use set_by_policy::set_by_policy;

type Lint = fn(&LintContext<'_, '_>) -> Vec<Finding>;

const LINTS: &[Lint] = &[
    dangling_binding::check,
    dead_letter_cycle::check,
    headers_match_everything::check,
    headers_match_nothing::check,
    hidden_policy::check,
    ineffective_policy::check,
    keys_on_fanout::check,
    literal_wildcard::check,
    missing_alternate::check,
    missing_dead_letter_exchange::check,
    misspelt_argument::check,
    policy_tie::check,
    redundant_binding::check,
    shared_empty_key::check,
    stray_white_space::check,
    tracing_left_on::check,
    transient_exchange::check,
    transient_queues_on_topic::check,
    twin_bindings::check,
    unfinished_repair::check,
];

/// The lints that report a binding as absent, each with its rules. These lints would be wrong while
/// the broker hides bindings, as old releases do for a queue whose node is down.
const LINTS_THAT_NEED_EVERY_BINDING: &[(Lint, &[Rule])] = &[
    (dead_end_alternate::check, &[Rule::DeadEndAlternate]),
    (
        dead_end_dead_letter_exchange::check,
        &[Rule::DeadEndDeadLetterExchange],
    ),
    (dead_end_exchange::check, &[Rule::DeadEndExchange]),
    (leaky_hop::check, &[Rule::ImpassableHop, Rule::LeakyHop]),
    (
        unmatched_dead_letter_key::check,
        &[Rule::UnmatchedDeadLetterKey],
    ),
];

pub(crate) struct LintResults {
    pub(crate) findings: Vec<Finding>,
    /// The rules that did not look at everything.
    pub(crate) unfinished: BTreeSet<Rule>,
}

/// Runs every lint on the audit's vhost.
pub(crate) fn lint<'a>(
    audit: &Audit<'a>,
    router: &Router<'a>,
    links: &LinkIndex<'a>,
) -> LintResults {
    let context = LintContext::new(audit, router, links);
    let mut findings = Vec::new();
    for lint in LINTS {
        findings.extend(lint(&context));
    }

    let coverage = audit.snapshot.coverage();
    let has_every_binding = coverage.queues_with_hidden_bindings(audit.name).is_empty();
    for (lint, rules) in LINTS_THAT_NEED_EVERY_BINDING {
        if has_every_binding {
            findings.extend(lint(&context));
        } else {
            context.mark_unfinished(rules);
        }
    }

    // A repair's bridge, which is a temporary exchange, would trip several lints.
    // `unfinished-repair` already reports it.
    let bridges: Vec<&Name> = Bridge::all(audit.vhost).map(|bridge| bridge.name).collect();
    findings.retain(|finding| {
        let mut ends = finding.exchange.iter().chain(&finding.destination);
        !ends.any(|name| bridges.contains(&name))
    });
    findings.retain(|finding| !context.is_about_own_object(finding));
    LintResults {
        findings,
        unfinished: context.into_unfinished(),
    }
}
