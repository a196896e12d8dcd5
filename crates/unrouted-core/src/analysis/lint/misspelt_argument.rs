//! The broker stores any argument, and gives a meaning only to those that are spelt exactly.

use super::{Rule, Subject};
use crate::model::finding::Finding;
use crate::model::spelling::{EXCHANGE_ARGUMENTS, QUEUE_ARGUMENTS, misspelt};
use crate::model::topology::ExchangeType;
use crate::model::value::Table;

pub(super) const RULE: Rule = Rule {
    id: "misspelt-argument",
    check,
};

fn check(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let slips = |owner: &dyn Fn() -> String, arguments: Option<&Table>, known: &[&'static str]| {
        let finding = |(given, _, meant)| {
            let message = format!(
                "{} has the argument {given}, which the broker does not know; \"{meant}\" was probably meant",
                owner()
            );
            subject.warning(
                &RULE,
                message,
                "Arguments cannot be changed: set it with a policy where there is one, or declare the object anew.",
            )
        };
        arguments
            .into_iter()
            .flat_map(|arguments| misspelt(arguments, known))
            .map(finding)
            .collect::<Vec<_>>()
    };
    let mut findings = Vec::new();
    for (name, exchange) in &subject.vhost.exchanges {
        let found = slips(
            &|| format!("exchange {name}"),
            exchange.arguments.as_ref(),
            &EXCHANGE_ARGUMENTS,
        );
        findings.extend(found.into_iter().map(|finding| finding.at_exchange(name)));
    }
    for (name, queue) in &subject.vhost.queues {
        let found = slips(
            &|| format!("queue {name}"),
            queue.arguments.as_ref(),
            &QUEUE_ARGUMENTS,
        );
        findings.extend(found.into_iter().map(|finding| finding.at_queues(&[name])));
    }
    for (source, binding) in subject.bindings_of(&[ExchangeType::Headers]) {
        // A header that is really called `match` is a condition like any other.
        let found = slips(
            &|| format!("the binding to {}", binding.destination),
            Some(&binding.arguments),
            &["x-match"],
        );
        let names_a_mode = binding
            .arguments
            .iter()
            .filter_map(|(_, value)| value.as_text())
            .any(|mode| mode.starts_with(b"any") || mode.starts_with(b"all"));
        findings.extend(
            found
                .into_iter()
                .filter(|_| names_a_mode)
                .map(|finding| finding.at_binding(source, binding)),
        );
    }
    findings
}
