//! White space at the edge of a name or of a key's word is invisible in most tools, and is compared like any byte.

use super::{Rule, Subject};
use crate::model::finding::Finding;
use crate::model::spelling::is_blank;
use crate::model::topology::ExchangeType;
use crate::routing::route::topic::words;

pub(super) const RULE: Rule = Rule {
    id: "stray-white-space",
    check,
};

const ADVICE: &str =
    "Remove it where the name is made, often a config value or a list split at commas.";

fn has_stray(text: &[u8]) -> bool {
    let is_plain = |byte: Option<&u8>| byte.is_none_or(u8::is_ascii_graphic);
    !(is_plain(text.first()) && is_plain(text.last()))
        && str::from_utf8(text).is_ok_and(|text| text.trim_matches(is_blank) != text)
}

fn check(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let warn =
        |what: String| subject.warning(&RULE, format!("{what} has stray white space"), ADVICE);
    let exchanges = subject
        .vhost
        .exchanges
        .keys()
        .filter(|name| has_stray(name))
        .map(|name| warn(format!("the name of exchange {name}")).at_exchange(name));
    let queues = subject
        .vhost
        .queues
        .keys()
        .filter(|name| has_stray(name))
        .map(|name| warn(format!("the name of queue {name}")).at_queues(&[name]));
    let keyed = subject
        .bindings_of(&[ExchangeType::Direct, ExchangeType::Topic])
        .filter(|(_, binding)| words(&binding.key).any(has_stray));
    let by_headers = subject
        .bindings_of(&[ExchangeType::Headers])
        .filter(|(_, binding)| {
            binding.arguments.iter().any(|(name, value)| {
                has_stray(name) || value.as_text().is_some_and(|text| has_stray(text))
            })
        });
    let bindings = keyed
        .chain(by_headers)
        .map(|(source, binding)| warn(format!("binding {binding}")).at_binding(source, binding));
    exchanges.chain(queues).chain(bindings).collect()
}
