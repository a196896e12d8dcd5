//! Finds white space at the start or the end of a name, a word of a key, or a header.
//!
//! Most tools do not show it, but RabbitMQ compares it like any other character.

use super::context::LintContext;
use crate::model::finding::Finding;
use crate::model::rule::Rule;
use crate::model::spelling::is_blank;
use crate::model::topology::ExchangeType;
use crate::model::value::Table;
use crate::routing::route::topic::words;

const ADVICE: &str = "Remove the white space in the application or file that declares this. It \
                      often comes from a config value, or a list that is split at commas. \
                      RabbitMQ treats it as part of the text, so the same text without it does \
                      not match.";

pub(super) fn check(context: &LintContext<'_, '_>) -> Vec<Finding> {
    let warning = |what: String| {
        let message = format!("{what} starts or ends with white space");
        context.warning(Rule::StrayWhiteSpace, message, ADVICE)
    };
    let mut findings = Vec::new();
    for name in context.vhost.exchanges.keys() {
        if has_stray_space(name) {
            findings.push(warning(format!("the name of exchange {name}")).at_exchange(name));
        }
    }
    for name in context.vhost.queues.keys() {
        if has_stray_space(name) {
            findings.push(warning(format!("the name of queue {name}")).at_queues(&[name]));
        }
    }
    for (source, binding) in context.bindings_of(&[ExchangeType::Direct, ExchangeType::Topic]) {
        if words(&binding.key).any(has_stray_space) {
            let finding = warning(format!("a word in the key of binding {binding}"));
            findings.push(finding.at_binding(source, binding));
        }
    }
    for (source, binding) in context.bindings_of(&[ExchangeType::Headers]) {
        if has_stray_space_in_header(&binding.arguments) {
            let finding = warning(format!("a header's name or value in binding {binding}"));
            findings.push(finding.at_binding(source, binding));
        }
    }
    findings
}

fn has_stray_space_in_header(arguments: &Table) -> bool {
    arguments.iter().any(|(name, value)| {
        has_stray_space(name) || value.as_text().is_some_and(|text| has_stray_space(text))
    })
}

fn has_stray_space(text: &[u8]) -> bool {
    // Nearly all names have visible ASCII at both ends, and then need no decoding.
    if text.first().is_none_or(u8::is_ascii_graphic) && text.last().is_none_or(u8::is_ascii_graphic)
    {
        return false;
    }
    str::from_utf8(text).is_ok_and(|text| text.trim_matches(is_blank) != text)
}
