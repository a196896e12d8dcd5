//! Makes up witnesses. A witness is an example message that a given binding matches.
//!
//! An *overlay* says how routing differs from the declared bindings, such as by lacking one.

use super::{Audit, BindingFault, Defect};
use crate::model::name::{MAX_NAME_BYTES, Name};
use crate::model::topology::{Binding, ExchangeType};
use crate::model::value::{Table, Value};
use crate::routing::route::{Message, Overlay, Router, headers, topic};

/// Ways to fill in a topic pattern, the simplest first: the word for a wildcard, and how many of
/// that word stand for a `#`.
const FILLINGS: [(&str, usize); 6] = [
    ("x", 1),
    ("x", 0),
    ("x", 2),
    ("unrouted", 1),
    ("unrouted", 7),
    ("q", 3),
];

#[derive(Clone, Debug)]
pub(crate) struct Witness {
    pub(crate) key: Name,
    pub(crate) headers: Table,
}

impl Witness {
    fn with_key(key: Name) -> Self {
        Self {
            key,
            headers: Table::default(),
        }
    }

    pub(crate) fn message<'m>(&'m self, exchange: &'m [u8]) -> Message<'m> {
        Message {
            exchange,
            routing_key: &self.key,
            headers: &self.headers,
        }
    }
}

/// A key for a topic pattern. Each `*` becomes `filler`, and each `#` becomes `hash_words` of them.
pub(crate) fn fill(pattern: &[u8], filler: &[u8], hash_words: usize) -> Name {
    let mut words = Vec::new();
    for word in topic::words(pattern) {
        match word {
            b"#" => words.extend(std::iter::repeat_n(filler, hash_words)),
            b"*" => words.push(filler),
            literal => words.push(literal),
        }
    }
    words.join(&b'.').into()
}

/// Messages that the binding matches, the simplest first.
///
/// They differ enough that other bindings are unlikely to match them all.
pub(crate) fn candidates(kind: Option<ExchangeType>, binding: &Binding) -> Vec<Witness> {
    match kind {
        Some(ExchangeType::Topic) => topic_candidates(&binding.key),
        Some(ExchangeType::Headers) => headers_candidates(binding),
        // The binding's key is a weight, and says nothing about the messages that it gets.
        Some(ExchangeType::ConsistentHash) => Vec::new(),
        _ => vec![Witness::with_key(binding.key.clone())],
    }
}

/// The first of the [`candidates`].
pub(crate) fn simplest(kind: Option<ExchangeType>, binding: &Binding) -> Option<Witness> {
    candidates(kind, binding).into_iter().next()
}

fn topic_candidates(pattern: &Name) -> Vec<Witness> {
    let longest_key = MAX_NAME_BYTES.max(pattern.len());
    let mut keys = Vec::new();
    for (filler, hash_words) in FILLINGS {
        let key = fill(pattern, filler.as_bytes(), hash_words);
        if key.len() <= longest_key && topic::matches(pattern, &key) {
            keys.push(key);
        }
    }
    keys.dedup();
    keys.into_iter().map(Witness::with_key).collect()
}

fn headers_candidates(binding: &Binding) -> Vec<Witness> {
    let mut wanted = Vec::new();
    for (name, value) in headers::conditions(&binding.arguments) {
        // A void value asks only that the header is present.
        let value = match value {
            Value::Void => Value::text("(any value)"),
            exact => exact.clone(),
        };
        wanted.push((name.clone(), value));
    }
    let with_headers = |headers: Vec<(Name, Value)>| Witness {
        key: binding.key.clone(),
        headers: headers.into(),
    };
    // With `x-match` any, each header alone is a witness. Otherwise one witness needs them all.
    if headers::XMatch::of(&binding.arguments).any {
        wanted
            .into_iter()
            .map(|header| with_headers(vec![header]))
            .collect()
    } else {
        vec![with_headers(wanted)]
    }
}

/// The witness that depends most on this binding: if possible, no other route takes it to the
/// binding's destination. `without_binding` has an overlay for each way of routing in which to test
/// that.
pub(crate) fn most_specific(
    router: &Router<'_>,
    exchange: &Name,
    binding: &Binding,
    without_binding: &[&Overlay],
) -> Option<Witness> {
    let times_it_arrives = |witness: &Witness| {
        let message = witness.message(exchange);
        let routes = without_binding
            .iter()
            .map(|overlay| router.follow(&message, overlay));
        routes
            .filter(|route| route.reaches(&binding.destination))
            .count()
    };
    candidates(router.kind(exchange), binding)
        .into_iter()
        .min_by_key(times_it_arrives)
}

impl Audit<'_> {
    /// A message that shows the fault. If the nodes were asked a second time about a key, the
    /// message has that key.
    pub(crate) fn witness(&self, router: &Router<'_>, fault: &BindingFault) -> Option<Witness> {
        let as_declared = Overlay::default();
        // A dead binding is absent from the routing of its nodes. For every other defect the
        // declared bindings are used, from which a stale route is absent.
        let without_binding: Vec<&Overlay> = if fault.defect == Defect::Dead {
            fault
                .nodes
                .iter()
                .map(|node| &self.overlays[*node])
                .collect()
        } else {
            vec![&as_declared]
        };
        let mut witness = most_specific(router, &fault.exchange, &fault.binding, &without_binding)?;
        if let Some(recheck) = self.recheck(fault)
            && let Some(asked_key) = &recheck.witness
        {
            witness.key = asked_key.clone();
        }
        Some(witness)
    }
}
