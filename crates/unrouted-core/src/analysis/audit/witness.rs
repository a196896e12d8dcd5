//! A message that a given binding matches.

use crate::model::name::{MAX_NAME_BYTES, Name};
use crate::model::topology::{Binding, ExchangeType};
use crate::model::value::{Table, Value};
use crate::routing::route::{Message, Overlay, Router, headers, topic};

#[derive(Clone, Debug)]
pub(crate) struct Witness {
    pub(crate) key: Name,
    pub(crate) headers: Table,
}

impl Witness {
    pub(crate) fn message<'m>(&'m self, exchange: &'m [u8]) -> Message<'m> {
        Message {
            exchange,
            routing_key: &self.key,
            headers: &self.headers,
        }
    }
}

/// A key that the pattern matches, with `filler` for each `*` and so many of them for each `#`.
pub(crate) fn fill(pattern: &[u8], filler: &[u8], hash_words: usize) -> Name {
    let words = topic::words(pattern).flat_map(|word| match word {
        b"#" => vec![filler; hash_words],
        b"*" => vec![filler],
        literal => vec![literal],
    });
    words.collect::<Vec<_>>().join(&b'.').into()
}

/// Messages that the binding matches, the plainest first. Other bindings are likely to miss one of them.
pub(crate) fn candidates(kind: Option<ExchangeType>, binding: &Binding) -> Vec<Witness> {
    let keyed = |key| Witness {
        key,
        headers: Table::default(),
    };
    match kind {
        Some(ExchangeType::Topic) => {
            let fillings = [
                ("x", 1),
                ("x", 0),
                ("x", 2),
                ("unrouted", 1),
                ("unrouted", 7),
                ("q", 3),
            ];
            let keys = fillings
                .map(|(filler, hash_words)| fill(&binding.key, filler.as_bytes(), hash_words));
            let mut keys: Vec<Name> = keys
                .into_iter()
                .filter(|key| topic::matches(&binding.key, key))
                .collect();
            keys.retain(|key| key.len() <= MAX_NAME_BYTES.max(binding.key.len()));
            keys.dedup();
            keys.into_iter().map(keyed).collect()
        }
        Some(ExchangeType::Headers) => {
            let header = |(name, value): &(Name, Value)| {
                (
                    name.clone(),
                    if *value == Value::Void {
                        Value::text("(any value)")
                    } else {
                        value.clone()
                    },
                )
            };
            let all: Vec<_> = headers::conditions(&binding.arguments)
                .map(header)
                .collect();
            let sets = if headers::Mode::of(&binding.arguments).any {
                all.into_iter().map(|one| vec![one]).collect()
            } else {
                vec![all]
            };
            sets.into_iter()
                .map(|set| Witness {
                    key: binding.key.clone(),
                    headers: set.into(),
                })
                .collect()
        }
        Some(ExchangeType::ConsistentHash) => Vec::new(),
        _ => vec![keyed(binding.key.clone())],
    }
}

/// A message that the binding matches and that, if there is one, reaches its destination no other way.
pub(crate) fn sole(
    router: &Router<'_>,
    exchange: &Name,
    binding: &Binding,
    without_it: &[&Overlay],
) -> Option<Witness> {
    let mut candidates = candidates(router.kind(exchange), binding);
    let carriers = |witness: &Witness| {
        let carried = |overlay: &&&Overlay| {
            router
                .follow(&witness.message(exchange), overlay)
                .reaches(&binding.destination)
        };
        without_it.iter().filter(carried).count()
    };
    let best = (0..candidates.len()).min_by_key(|place| carriers(&candidates[*place]))?;
    Some(candidates.swap_remove(best))
}
