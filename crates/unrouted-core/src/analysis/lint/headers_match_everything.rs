//! With `x-match: all` and nothing to compare, a headers binding takes every message.

use super::{Rule, Subject};
use crate::model::finding::{Finding, Severity};
use crate::model::topology::ExchangeType;
use crate::routing::route::headers::{Mode, conditions, skipped};

pub(super) const RULE: Rule = Rule {
    id: "headers-match-everything",
    check,
};

fn check(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let is_open = |arguments| !Mode::of(arguments).any && conditions(arguments).next().is_none();
    let open = subject
        .bindings_of(&[ExchangeType::Headers])
        .filter(|(_, binding)| is_open(&binding.arguments));
    open.map(|(source, binding)| {
        let (why, advice) = match skipped(&binding.arguments).next() {
            Some((name, _)) => (
                format!("{name} starts with `x-` and is skipped"),
                "Use `x-match: all-with-x`, or rename the header.",
            ),
            None if binding.key.is_empty() => (
                "it has no condition".to_owned(),
                "Add a condition, unless it is meant as a catch-all.",
            ),
            None => (
                "it has no condition, and a headers exchange ignores the key".to_owned(),
                "Put the condition in the arguments.",
            ),
        };
        // With nothing at all written on it, it is more likely a deliberate catch-all.
        let severity = if binding.key.is_empty() && binding.arguments.is_empty() {
            Severity::Info
        } else {
            Severity::Warning
        };
        subject
            .finding(
                &RULE,
                severity,
                format!("binding {binding} matches every message: {why}"),
                advice,
            )
            .at_binding(source, binding)
    })
    .collect()
}
