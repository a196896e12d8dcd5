//! `*` and `#` are wildcards only as whole words of a topic binding. Anywhere else they match just themselves.

use super::{Rule, Subject};
use crate::model::finding::Finding;
use crate::model::name::Name;
use crate::model::topology::ExchangeType;
use crate::routing::route::topic::{is_wildcard, words};

pub(super) const RULE: Rule = Rule {
    id: "literal-wildcard",
    check,
};

fn check(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let has_sign = |text: &[u8]| text.iter().any(|byte| b"*#".contains(byte));
    // `room#7` is a name. A sign at either end of a word was meant to match.
    let is_meant = |word: &&[u8]| {
        [b"*", b"#"]
            .iter()
            .any(|sign| word.starts_with(*sign) || word.ends_with(*sign))
    };
    let mut findings = Vec::new();
    for (source, binding) in subject
        .bindings_of(&[ExchangeType::Direct, ExchangeType::Topic])
        .filter(|(_, binding)| has_sign(&binding.key))
    {
        let is_topic = subject.router.kind(source) == Some(ExchangeType::Topic);
        let Some(word) = words(&binding.key)
            .filter(|word| !(is_topic && is_wildcard(word)))
            .find(is_meant)
            .map(Name::from)
        else {
            continue;
        };
        let (why, advice) = match is_topic {
            true => (
                format!("the wildcard in the word {word} is not a whole word"),
                "Part the words with dots, and let `*` or `#` stand alone.",
            ),
            false => (
                "the exchange is direct".to_owned(),
                "Bind each key that is wanted, or use a topic exchange.",
            ),
        };
        findings.push(
            subject
                .warning(
                    &RULE,
                    format!("binding {binding} is matched literally there, because {why}"),
                    advice,
                )
                .at_binding(source, binding),
        );
    }
    findings
}
