//! Finds `*` and `#` in binding keys where they are ordinary characters.
//!
//! They are wildcards only on a topic exchange, and only as a word of their own.

use super::context::LintContext;
use crate::model::finding::Finding;
use crate::model::name::Name;
use crate::model::rule::Rule;
use crate::model::topology::{Binding, ExchangeType};
use crate::routing::route::topic::{is_wildcard, words};

pub(super) fn check(context: &LintContext<'_, '_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (source, binding) in context.bindings_of(&[ExchangeType::Direct, ExchangeType::Topic]) {
        if !binding.key.iter().any(is_wildcard_character) {
            continue;
        }
        let finding = if context.router.kind(source) == Some(ExchangeType::Topic) {
            check_topic_binding(context, binding)
        } else {
            check_direct_binding(context, binding)
        };
        if let Some(finding) = finding {
            findings.push(finding.at_binding(source, binding));
        }
    }
    findings
}

fn check_topic_binding(context: &LintContext<'_, '_>, binding: &Binding) -> Option<Finding> {
    let word = words(&binding.key).find(|word| looks_like_pattern(word) && !is_wildcard(word))?;
    let message = format!(
        "the word {} in binding {binding} is not a wildcard, so it matches only itself",
        Name::from(word)
    );
    let advice = "If you meant a wildcard, bind with a key in which `*` or `#` is a word of its \
                  own. Dots separate the words.";
    Some(context.warning(Rule::LiteralWildcard, message, advice))
}

fn check_direct_binding(context: &LintContext<'_, '_>, binding: &Binding) -> Option<Finding> {
    if !words(&binding.key).any(looks_like_pattern) {
        return None;
    }
    let message = format!(
        "binding {binding} matches only that exact key, because a direct exchange has no wildcards"
    );
    let advice = "Add a binding for each key that you need, or use a topic exchange.";
    Some(context.warning(Rule::LiteralWildcard, message, advice))
}

/// `order*` was meant as a pattern, but `room#7` is only a name.
fn looks_like_pattern(word: &[u8]) -> bool {
    word.first().is_some_and(is_wildcard_character)
        || word.last().is_some_and(is_wildcard_character)
}

fn is_wildcard_character(byte: &u8) -> bool {
    matches!(byte, b'*' | b'#')
}
