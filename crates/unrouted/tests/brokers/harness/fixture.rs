//! A standard topology with one binding of each kind, and the faults that can damage them.
//!
//! Tests call this topology the fixture. A case is one fault on one of its bindings. A dead binding
//! is listed, but is missing from a node's routing table. A stale route is the opposite: it routes,
//! but is not listed.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use unrouted_lab::{Damage, Fault, Node, Reach};

use super::admin;
use super::client::TestClient;
use super::version::RabbitVersion;
use crate::support::items;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct FixtureExchange {
    pub(crate) name: &'static str,
    pub(crate) kind: &'static str,
}

const fn exchange(name: &'static str, kind: &'static str) -> FixtureExchange {
    FixtureExchange { name, kind }
}

pub(crate) const EVENTS: FixtureExchange = exchange("events", "topic");
const JOBS: FixtureExchange = exchange("jobs", "direct");
const CAST: FixtureExchange = exchange("cast", "fanout");
const MATCH: FixtureExchange = exchange("match", "headers");

/// A binding with a queue of its own, so that a message in the queue proves that it routes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct FixtureBinding {
    pub(crate) exchange: FixtureExchange,
    pub(crate) queue: &'static str,
    pub(crate) key: &'static str,
    /// The routing key of a message that the binding matches.
    pub(crate) example_key: &'static str,
}

pub(crate) const STARTED: FixtureBinding = binding(EVENTS, "a", "m.event.prov.started");
/// A binding whose key differs from that of [`STARTED`] only in the last word.
pub(crate) const DONE: FixtureBinding = binding(EVENTS, "c", "m.event.prov.done");
pub(crate) const WILDCARD: FixtureBinding = binding(EVENTS, "d", "m.other.#").matching("m.other");
pub(crate) const EMPTY_KEY: FixtureBinding = binding(EVENTS, "empty", "");
pub(crate) const ODD_NAMES: FixtureBinding =
    binding(EVENTS, "odd \"é\" 'name'", "t.*..café").matching("t.1..café");
pub(crate) const DIRECT: FixtureBinding = binding(JOBS, "run", "run");
pub(crate) const FANOUT: FixtureBinding = binding(CAST, "cast", "");
pub(crate) const HEADERS: FixtureBinding = binding(MATCH, "match", "");

pub(crate) const BINDINGS: [FixtureBinding; 10] = [
    STARTED,
    DONE,
    WILDCARD,
    EMPTY_KEY,
    ODD_NAMES,
    DIRECT,
    binding(JOBS, "run-too", "run"),
    FANOUT,
    binding(CAST, "cast-too", "k").matching(""),
    HEADERS,
];

/// A binding whose key is also its example key.
pub(crate) const fn binding(
    exchange: FixtureExchange,
    queue: &'static str,
    key: &'static str,
) -> FixtureBinding {
    FixtureBinding {
        exchange,
        queue,
        key,
        example_key: key,
    }
}

/// The headers that the binding [`HEADERS`] matches.
pub(crate) fn matching_headers() -> Value {
    json!({"kind": "a", "n": 3})
}

impl FixtureBinding {
    /// The same binding with another example key.
    pub(crate) const fn matching(mut self, example_key: &'static str) -> Self {
        self.example_key = example_key;
        self
    }

    /// The binding's arguments. Those of the topic binding [`ODD_NAMES`] do not affect routing, but
    /// are part of its identity.
    pub(crate) fn arguments(self) -> Value {
        if self == HEADERS || self == ODD_NAMES {
            matching_headers()
        } else {
            Value::Null
        }
    }

    /// Whether a real publish of the example key reaches the binding's queue.
    pub(crate) async fn routes(self, client: &mut TestClient) -> bool {
        let headers = matching_headers();
        client
            .reaches_with(self.exchange.name, self.example_key, &headers, self.queue)
            .await
    }

    /// A finding about this binding, in the form that `Ran::damage_findings` uses.
    pub(crate) fn finding(self, rule: &str, vhost: &str) -> String {
        [rule, vhost, self.exchange.name, self.queue, self.key].join(" ")
    }
}

/// Creates the vhost with all the [`BINDINGS`], and returns a client of it.
pub(crate) async fn declare(node: &Node, vhost: &str) -> TestClient {
    let mut client = TestClient::in_new_vhost(node, vhost).await;
    for exchange in [EVENTS, JOBS, CAST, MATCH] {
        client.exchange(exchange.name, exchange.kind).await;
    }
    for binding in BINDINGS {
        let exchange = binding.exchange.name;
        client.queue(binding.queue).await;
        client
            .bind_with(exchange, binding.queue, binding.key, &binding.arguments())
            .await;
    }
    client
}

/// The dead bindings and stale routes that real publishes through this node show.
pub(crate) async fn observed_damage(node: &Node, vhost: &str) -> BTreeSet<String> {
    let listing = admin::get(node, &format!("bindings/{vhost}")).await;
    let mut client = TestClient::connect(node, vhost).await;
    let mut findings = BTreeSet::new();
    for binding in BINDINGS {
        let is_listed = items(&listing).iter().any(|listed| {
            listed["source"] == binding.exchange.name && listed["destination"] == binding.queue
        });
        let routes = binding.routes(&mut client).await;
        if is_listed && !routes {
            findings.insert(binding.finding("dead-binding", vhost));
        } else if routes && !is_listed {
            findings.insert(binding.finding("stale-route", vhost));
        }
    }
    findings
}

/// One of the lab's faults, and the binding that it damages.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FaultCase {
    pub(crate) fault: &'static str,
    pub(crate) binding: FixtureBinding,
}

/// The most common fault: [`STARTED`] is dead. Its vhost is `trie-binding-a`.
pub(crate) const DEAD_STARTED: FaultCase = case("trie-binding", STARTED);

pub(crate) const fn case(fault: &'static str, binding: FixtureBinding) -> FaultCase {
    FaultCase { fault, binding }
}

impl FaultCase {
    /// Each case has its own vhost, named after the fault and the first word of the queue's name.
    pub(crate) fn vhost(self) -> String {
        let first_word = self.binding.queue.split(' ').next().unwrap();
        format!("{}-{first_word}", self.fault)
    }
}

/// Every fault that this version can have, on each kind of binding that it can affect.
pub(crate) fn all_cases(version: RabbitVersion) -> Vec<FaultCase> {
    let mut cases = vec![
        DEAD_STARTED,
        case("trie-binding", EMPTY_KEY),
        case("trie-binding", ODD_NAMES),
        case("first-edge", STARTED),
        case("middle-edge", STARTED),
        case("last-edge", STARTED),
        case("stale-trie", STARTED),
    ];
    let one_of_each_kind = [STARTED, DIRECT, FANOUT, HEADERS];
    if version.uses_khepri() {
        for binding in one_of_each_kind {
            cases.push(case("listing-row", binding));
        }
        if version.is_at_least(4, 2) {
            cases.push(case("count-low", STARTED));
            cases.push(case("count-high", STARTED));
            cases.push(case("source-row", FANOUT));
        } else {
            cases.push(case("index-row", FANOUT));
        }
    } else {
        for fault in ["pruned", "count-missing", "count-low", "count-high"] {
            cases.push(case(fault, STARTED));
        }
        for binding in one_of_each_kind {
            cases.push(case("durable-only", binding));
            cases.push(case("route-only", binding));
        }
    }
    if version.is_at_least(3, 11) {
        cases.push(case("index-row", DIRECT));
        cases.push(case("stale-index", DIRECT));
    }
    cases
}

/// Applies each case in its own vhost, which [`declare`] must have created.
pub(crate) async fn damage(node: &Node, reach: Reach, cases: &[FaultCase]) {
    let vhosts: Vec<String> = cases.iter().map(|case| case.vhost()).collect();
    let mut damages = Vec::new();
    for (case, vhost) in cases.iter().zip(&vhosts) {
        damages.push(Damage {
            fault: Fault::named(case.fault).unwrap(),
            reach,
            vhost,
            exchange: case.binding.exchange.name,
            queue: case.binding.queue,
            key: case.binding.key,
        });
    }
    node.damage(&damages).await.unwrap();
}
