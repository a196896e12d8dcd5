//! Finds headers bindings that no message can match.
//!
//! A *condition* is an argument of the binding that RabbitMQ compares with a header. A *skipped*
//! argument starts with `x-`, and is not compared.

use super::context::LintContext;
use crate::model::finding::Finding;
use crate::model::rule::Rule;
use crate::model::topology::{Binding, ExchangeType};
use crate::routing::route::headers::{XMatch, conditions, skipped};

pub(super) fn check(context: &LintContext<'_, '_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (source, binding) in context.bindings_of(&[ExchangeType::Headers]) {
        if let Some(finding) = check_binding(context, binding) {
            findings.push(finding.at_binding(source, binding));
        }
    }
    findings
}

fn check_binding(context: &LintContext<'_, '_>, binding: &Binding) -> Option<Finding> {
    let warning = |reason: &str, advice: &str| {
        let message = format!("binding {binding} matches no message: {reason}");
        context.warning(Rule::HeadersMatchNothing, message, advice)
    };
    let arguments = &binding.arguments;
    let one_match_is_enough = XMatch::of(arguments).any;
    let condition_count = conditions(arguments).count();
    let bcc_condition_count = conditions(arguments)
        .filter(|(name, _)| name == "BCC")
        .count();

    if one_match_is_enough && condition_count == 0 {
        return Some(match skipped(arguments).next() {
            Some((name, _)) => warning(
                &format!("RabbitMQ ignores the header {name}, which starts with `x-`"),
                "Bind with `x-match: any-with-x` instead, or rename the header. `any-with-x` \
                 needs RabbitMQ 3.10 or later.",
            ),
            None => warning(
                "`x-match: any` needs at least one header to compare",
                "Add a header to the binding's arguments, or use `x-match: all` to get every \
                 message.",
            ),
        });
    }
    // A condition on BCC is never met. With `x-match: all` one such condition is enough to match
    // nothing. With `any`, the binding still works if it has another condition.
    let has_another_way_to_match = one_match_is_enough && bcc_condition_count < condition_count;
    if bcc_condition_count > 0 && !has_another_way_to_match {
        return Some(warning(
            "RabbitMQ removes the BCC header before it compares headers",
            "Match on another header.",
        ));
    }
    None
}
