//! Finds arguments whose name is almost one that RabbitMQ knows.
//!
//! RabbitMQ stores any argument without an error, and acts only on exact names.

use std::fmt::Display;

use super::context::LintContext;
use crate::model::finding::Finding;
use crate::model::rule::Rule;
use crate::model::spelling::{ArgumentTypo, EXCHANGE_ARGUMENTS, QUEUE_ARGUMENTS, argument_typos};
use crate::model::topology::ExchangeType;
use crate::model::value::Table;

const DECLARE_AGAIN: &str = "Set the value with a policy, if a policy can set it. Otherwise \
                             delete the queue or exchange and declare it with the right \
                             argument, because arguments cannot be changed. That also deletes \
                             its bindings and a queue's messages, so first stop its publishers \
                             and let consumers empty the queue.";
const BIND_AGAIN: &str = "Add a binding with the right argument, and then remove this one.";

pub(super) fn check(context: &LintContext<'_, '_>) -> Vec<Finding> {
    let mut findings = Vec::new();

    for (name, exchange) in &context.vhost.exchanges {
        let Some(arguments) = &exchange.arguments else {
            continue;
        };
        for message in messages(
            format_args!("exchange {name}"),
            arguments,
            &EXCHANGE_ARGUMENTS,
        ) {
            let finding = context.warning(Rule::MisspeltArgument, message, DECLARE_AGAIN);
            findings.push(finding.at_exchange(name));
        }
    }
    for (name, queue) in &context.vhost.queues {
        let Some(arguments) = &queue.arguments else {
            continue;
        };
        for message in messages(format_args!("queue {name}"), arguments, &QUEUE_ARGUMENTS) {
            let finding = context.warning(Rule::MisspeltArgument, message, DECLARE_AGAIN);
            findings.push(finding.at_queues(&[name]));
        }
    }
    for (source, binding) in context.bindings_of(&[ExchangeType::Headers]) {
        // A header that is really called `match` is an ordinary condition. So an argument counts as
        // a misspelt `x-match` only if the binding has a value that `x-match` could have.
        if !has_value_of_x_match(&binding.arguments) {
            continue;
        }
        let destination = &binding.destination;
        for message in messages(
            format_args!("the binding to {destination}"),
            &binding.arguments,
            &["x-match"],
        ) {
            let finding = context.warning(Rule::MisspeltArgument, message, BIND_AGAIN);
            findings.push(finding.at_binding(source, binding));
        }
    }
    findings
}

/// A message for each argument that looks like one of the `known` names.
fn messages(owner: impl Display, arguments: &Table, known: &[&'static str]) -> Vec<String> {
    let mut messages = Vec::new();
    for ArgumentTypo { given, meant, .. } in argument_typos(arguments, known) {
        messages.push(format!(
            "{owner} has the argument {given}, which RabbitMQ does not know; \"{meant}\" was \
             probably meant"
        ));
    }
    messages
}

fn has_value_of_x_match(arguments: &Table) -> bool {
    arguments
        .iter()
        .filter_map(|(_, value)| value.as_text())
        .any(|text| text.starts_with(b"any") || text.starts_with(b"all"))
}
