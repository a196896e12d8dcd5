//! Finds headers bindings that match every message, because `x-match: all` has nothing to compare.

use super::context::LintContext;
use crate::model::finding::{Finding, Severity};
use crate::model::rule::Rule;
use crate::model::topology::{Binding, ExchangeType};
use crate::routing::route::headers::{XMatch, conditions, skipped};

pub(super) fn check(context: &LintContext<'_, '_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (source, binding) in context.bindings_of(&[ExchangeType::Headers]) {
        let has_condition = conditions(&binding.arguments).next().is_some();
        if !has_condition && !XMatch::of(&binding.arguments).any {
            findings.push(describe(context, binding).at_binding(source, binding));
        }
    }
    findings
}

fn describe(context: &LintContext<'_, '_>, binding: &Binding) -> Finding {
    // `skipped` gives the `x-` arguments, which RabbitMQ does not compare with headers.
    let (reason, advice) = match skipped(&binding.arguments).next() {
        Some((name, _)) => (
            format!("RabbitMQ ignores the header {name}, which starts with `x-`"),
            "Bind with `x-match: all-with-x` instead, or rename the header. `all-with-x` needs \
             RabbitMQ 3.10 or later.",
        ),
        None if binding.key.is_empty() => (
            "it has no header to compare".to_owned(),
            "Add a header to the binding's arguments, unless it should get every message.",
        ),
        None => (
            "it has no header to compare, and a headers exchange ignores the key".to_owned(),
            "Put the header and its value in the binding's arguments, not in its key.",
        ),
    };
    // A binding with no key and no arguments is probably meant to get every message.
    let severity = if binding.key.is_empty() && binding.arguments.is_empty() {
        Severity::Info
    } else {
        Severity::Warning
    };
    let message = format!("binding {binding} matches every message: {reason}");
    context.finding(Rule::HeadersMatchEverything, severity, message, advice)
}
