//! Finds exchanges that lead to no queue, so that every message to them is unroutable.
//!
//! An exchange whose subscribers come and go often has no bindings. So the finding is a warning
//! only if a binding from or to the exchange shows that messages are meant to pass through it.

use std::collections::BTreeSet;

use super::context::LintContext;
use crate::model::finding::{Finding, Severity};
use crate::model::name::Name;
use crate::model::rule::Rule;

const ADVICE: &str = "Bind a queue to the exchange. If nobody needs the exchange and it is not \
                      built in, delete it, so that a client that publishes to it gets an error \
                      instead of losing messages.";

pub(super) fn check(context: &LintContext<'_, '_>) -> Vec<Finding> {
    let mut bound_as_destination = BTreeSet::<&Name>::new();
    for (_, binding) in context.vhost.all_bindings() {
        if !binding.destination.is_queue() {
            bound_as_destination.insert(&binding.destination.name);
        }
    }
    // Alternate exchanges and dead-letter exchanges have rules of their own.
    let mut reported_elsewhere = BTreeSet::<&Name>::new();
    reported_elsewhere.extend(context.alternates.iter().map(|setting| setting.alternate));
    reported_elsewhere.extend(
        context
            .dead_letter_targets
            .iter()
            .map(|target| target.exchange),
    );

    let mut findings = Vec::new();
    for name in context.vhost.exchanges.keys() {
        if !context.is_dead_end(name) || reported_elsewhere.contains(name) {
            continue;
        }
        // A federation link binds its upstream exchange only when the downstream has a binding.
        if context.feeds_a_link(name) {
            continue;
        }
        let is_built_in = name.is_empty() || name.starts_with(b"amq.");
        // A binding to or from the exchange shows that it is meant to carry messages. A built-in
        // exchange without either is only unused, which is normal.
        let (severity, reason) = if bound_as_destination.contains(name) {
            (
                Severity::Warning,
                "although other exchanges route messages to it",
            )
        } else if context.vhost.bindings.contains_key(name) {
            (
                Severity::Warning,
                "because its bindings end at other exchanges that have no route to one",
            )
        } else if is_built_in {
            continue;
        } else {
            (Severity::Info, "because it has no bindings")
        };
        let message = format!("exchange {name} leads to no queue, {reason}");
        let finding = context.finding(Rule::DeadEndExchange, severity, message, ADVICE);
        findings.push(finding.at_exchange(name));
    }
    findings
}
