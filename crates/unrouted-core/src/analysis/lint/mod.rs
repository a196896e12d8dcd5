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
use crate::model::ignore::Ignores;
use crate::model::name::Name;
use crate::model::rule::Rule;
use crate::routing::links::LinkIndex;
use crate::routing::route::Router;
use context::LintContext;
pub(super) use set_by_policy::set_by_policy;

type Lint = fn(&LintContext<'_, '_>) -> Vec<Finding>;

/// The lints that only pass once over some objects. They also run if their rules are ignored, so
/// that the report can count what is ignored.
const PLAIN_LINTS: &[(Lint, &[Rule])] = &[
    (dangling_binding::check, &[Rule::DanglingBinding]),
    (dead_end_alternate::check, &[Rule::DeadEndAlternate]),
    (
        dead_end_dead_letter_exchange::check,
        &[Rule::DeadEndDeadLetterExchange],
    ),
    (dead_end_exchange::check, &[Rule::DeadEndExchange]),
    (
        headers_match_everything::check,
        &[Rule::HeadersMatchEverything],
    ),
    (headers_match_nothing::check, &[Rule::HeadersMatchNothing]),
    (keys_on_fanout::check, &[Rule::KeysOnFanout]),
    (literal_wildcard::check, &[Rule::LiteralWildcard]),
    (missing_alternate::check, &[Rule::MissingAlternate]),
    (
        missing_dead_letter_exchange::check,
        &[Rule::MissingDeadLetterExchange],
    ),
    (misspelt_argument::check, &[Rule::MisspeltArgument]),
    (shared_empty_key::check, &[Rule::SharedEmptyKey]),
    (stray_white_space::check, &[Rule::StrayWhiteSpace]),
    (tracing_left_on::check, &[Rule::TracingLeftOn]),
    (transient_exchange::check, &[Rule::TransientExchange]),
    (
        transient_queues_on_topic::check,
        &[Rule::TransientQueuesOnTopic],
    ),
    (twin_bindings::check, &[Rule::TwinBindings]),
    (unfinished_repair::check, &[Rule::UnfinishedRepair]),
];

/// The lints that follow keys or match policies. They do not run if their rules are ignored.
const SEARCHING_LINTS: &[(Lint, &[Rule])] = &[
    (dead_letter_cycle::check, &[Rule::DeadLetterCycle]),
    (hidden_policy::check, &[Rule::HiddenPolicy]),
    (ineffective_policy::check, &[Rule::IneffectivePolicy]),
    (leaky_hop::check, &[Rule::ImpassableHop, Rule::LeakyHop]),
    (policy_tie::check, &[Rule::PolicyTie]),
    (redundant_binding::check, &[Rule::RedundantBinding]),
    (
        unmatched_dead_letter_key::check,
        &[Rule::UnmatchedDeadLetterKey],
    ),
];

/// The rules that report a binding as absent. They would be wrong while the broker hides bindings,
/// as old releases do for a queue whose node is down.
const NEED_EVERY_BINDING: &[Rule] = &[
    Rule::DeadEndAlternate,
    Rule::DeadEndDeadLetterExchange,
    Rule::DeadEndExchange,
    Rule::ImpassableHop,
    Rule::LeakyHop,
    Rule::UnmatchedDeadLetterKey,
];

pub(crate) struct LintResults {
    pub(crate) findings: Vec<Finding>,
    /// The rules that did not look at everything.
    pub(crate) unfinished: BTreeSet<Rule>,
    /// The rules that did not run, because they are ignored.
    pub(crate) skipped: BTreeSet<Rule>,
}

/// Runs every lint on the audit's vhost.
pub(crate) fn lint<'a>(
    audit: &Audit<'a>,
    router: &Router<'a>,
    links: &LinkIndex<'a>,
    ignores: &Ignores,
) -> LintResults {
    let is_ignored = |rule: &&Rule| ignores.covers_rule(**rule, Some(audit.name));
    let searching = SEARCHING_LINTS.iter().flat_map(|(_, rules)| *rules);
    let skipped: BTreeSet<Rule> = searching.filter(is_ignored).copied().collect();
    let context = LintContext::new(audit, router, links, &skipped);
    let coverage = audit.snapshot.coverage();
    let has_every_binding = coverage.queues_with_hidden_bindings(audit.name).is_empty();
    let mut findings = Vec::new();
    for (lint, rules) in PLAIN_LINTS.iter().chain(SEARCHING_LINTS) {
        if !has_every_binding && rules.iter().any(|rule| NEED_EVERY_BINDING.contains(rule)) {
            context.mark_unfinished(rules);
        } else if rules.iter().any(|rule| context.wants(*rule)) {
            findings.extend(lint(&context));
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
        skipped,
    }
}
