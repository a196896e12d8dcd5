//! Small random topologies, and the brute force that contracts, diffs and lints are compared with.

use std::collections::BTreeSet;
use std::ops::Range;

use proptest::prelude::*;
use serde_json::{Value, json};
use unrouted_core::import::{Chosen, Importer};
use unrouted_core::{Message, Name, Router, Snapshot, Table};

pub(crate) const EXCHANGES: [&str; 4] = ["x0", "x1", "x2", "x3"];
pub(crate) const QUEUES: [&str; 3] = ["q0", "q1", "q2"];
/// A topic pattern of up to three words. A choice that stands twice is twice as likely.
pub(crate) const PATTERN: &str = r"((a|b|a|b|\*|#|)\.){0,2}(a|b|\*|#|#|)";
/// The most words in one of the [`short_keys`].
pub(crate) const MAX_KEY_WORDS: usize = 4;

#[derive(Clone, Debug)]
pub(crate) struct RandomTopology {
    /// One for each of the [`EXCHANGES`].
    pub(crate) exchanges: Vec<RandomExchange>,
    pub(crate) bindings: Vec<RandomBinding>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct RandomExchange {
    pub(crate) kind: &'static str,
    /// The number in the alternate exchange's name. "x4" does not exist.
    pub(crate) alternate: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RandomBinding {
    /// A position in [`EXCHANGES`].
    pub(crate) source: usize,
    /// A position in [`QUEUES`] followed by [`EXCHANGES`].
    pub(crate) destination: usize,
    pub(crate) key: String,
    /// The value that the header "h" must have, or 0 for a binding without arguments.
    pub(crate) header: u8,
}

pub(crate) fn topology() -> impl Strategy<Value = RandomTopology> {
    // "topic" stands four times, so that most exchanges are topic exchanges.
    let kinds = vec![
        "topic", "topic", "topic", "topic", "direct", "fanout", "headers",
    ];
    // 3 exchanges in 10 have an alternate. The range includes "x4", which does not exist.
    let alternate = prop::option::weighted(0.3, 0..EXCHANGES.len() + 1);
    let exchange = (prop::sample::select(kinds), alternate)
        .prop_map(|(kind, alternate)| RandomExchange { kind, alternate });
    let exchanges = prop::collection::vec(exchange, EXCHANGES.len());
    (exchanges, bindings(0..14)).prop_map(|(exchanges, bindings)| RandomTopology {
        exchanges,
        bindings,
    })
}

pub(crate) fn bindings(how_many: Range<usize>) -> impl Strategy<Value = Vec<RandomBinding>> {
    let sources = 0..EXCHANGES.len();
    let destinations = 0..QUEUES.len() + EXCHANGES.len();
    let fields = (sources, destinations, PATTERN, 0..3u8);
    let binding = fields.prop_map(|(source, destination, key, header)| RandomBinding {
        source,
        destination,
        key,
        header,
    });
    prop::collection::vec(binding, how_many)
}

impl RandomTopology {
    pub(crate) fn snapshot(&self) -> Snapshot {
        let exchanges = self.exchanges.iter().zip(EXCHANGES);
        let exchanges: Value = exchanges
            .map(|(exchange, name)| exchange.to_json(name))
            .collect();
        let queues = QUEUES
            .map(|name| json!({"vhost": "/", "name": name, "durable": true, "arguments": {}}));
        let bindings: Value = self.bindings.iter().map(RandomBinding::to_json).collect();
        import(&json!({"exchanges": exchanges, "queues": queues, "bindings": bindings}))
    }
}

impl RandomExchange {
    fn to_json(self, name: &str) -> Value {
        let arguments = match self.alternate {
            Some(number) => json!({"alternate-exchange": format!("x{number}")}),
            None => json!({}),
        };
        json!({
            "vhost": "/",
            "name": name,
            "type": self.kind,
            "durable": true,
            "arguments": arguments,
        })
    }
}

impl RandomBinding {
    fn to_json(&self) -> Value {
        let (destination_type, destination) = match QUEUES.get(self.destination) {
            Some(queue) => ("queue", *queue),
            None => ("exchange", EXCHANGES[self.destination - QUEUES.len()]),
        };
        let arguments = match self.header {
            0 => json!({}),
            value => json!({"h": value}),
        };
        json!({
            "vhost": "/",
            "source": EXCHANGES[self.source],
            "destination": destination,
            "destination_type": destination_type,
            "routing_key": self.key,
            "arguments": arguments,
        })
    }
}

pub(crate) fn import(definitions: &Value) -> Snapshot {
    let mut importer = Importer::default();
    let bytes = definitions.to_string().into_bytes();
    importer.add("definitions", bytes, Chosen::ByName).unwrap();
    importer.finish(None).unwrap()
}

pub(crate) fn router(snapshot: &Snapshot) -> Router<'_> {
    Router::new(snapshot, &Name::from("/")).unwrap()
}

/// Every short key, the shortest first. The words are those that a pattern can have, and "z".
pub(crate) fn short_keys() -> Vec<String> {
    const WORDS: [&str; 6] = ["a", "b", "z", "", "*", "#"];
    let mut keys = vec![String::new()];
    let mut same_length: Vec<String> = WORDS.map(String::from).into();
    for _ in 0..MAX_KEY_WORDS {
        // The key of one empty word is the empty key, which is in `keys` already.
        keys.extend(same_length.iter().filter(|key| !key.is_empty()).cloned());
        same_length = same_length
            .iter()
            .flat_map(|key| WORDS.map(|word| format!("{key}.{word}")))
            .collect();
    }
    keys
}

/// The empty key has no words.
pub(crate) fn words(key: &str) -> Vec<&str> {
    if key.is_empty() {
        Vec::new()
    } else {
        key.split('.').collect()
    }
}

/// Topic matching, written apart from the library's.
pub(crate) fn matches(pattern: &[&str], key: &[&str]) -> bool {
    match (pattern, key) {
        ([], _) => key.is_empty(),
        (["#", pattern @ ..], _) => (0..=key.len()).any(|taken| matches(pattern, &key[taken..])),
        ([wanted, pattern @ ..], [word, key @ ..]) => {
            (*wanted == "*" || wanted == word) && matches(pattern, key)
        }
        _ => false,
    }
}

/// The queues that the router sends one message to.
pub(crate) fn reached_queues(
    router: &Router<'_>,
    exchange: &str,
    key: &str,
    headers: &Table,
) -> BTreeSet<String> {
    let route = router.route(&Message {
        exchange: exchange.as_bytes(),
        routing_key: key.as_bytes(),
        headers,
    });
    let queues = route.queues().iter();
    queues.map(|queue| queue.lossy().into_owned()).collect()
}

/// Headers in which "h" has this value.
pub(crate) fn headers_with(value: u8) -> Table {
    Table::from_json(json!({"h": value}).as_object().unwrap())
}
