//! Compares contracts, diffs and lints with brute force: the router, asked about every short key
//! on random topologies.
//!
//! A *contract* says which queues must, or must not, get a set of keys. An *effect* of a diff is a
//! queue that gains or loses keys. A *witness* is the example key that shows either.

mod model;

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use unrouted_core::diff::{Direction, Effect, diff};
use unrouted_core::import::Chosen;
use unrouted_core::{
    Expected, Finding, Name, Report, Router, Snapshot, Table, check, draft_contracts,
};

use model::{
    EXCHANGES, MAX_KEY_WORDS, PATTERN, QUEUES, RandomBinding, RandomExchange, RandomTopology,
    bindings, headers_with, import, matches, reached_queues, router, short_keys, topology, words,
};

/// How many of the short keys a diff is tried with: all keys of up to three words, and a few of
/// four.
const KEYS_FOR_A_DIFF: usize = 260;

proptest! {
    #![proptest_config(Config {
        cases: 150,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_contract_fails_exactly_when_some_key_breaks_it_and_names_a_shortest(
        topology in topology(),
        pattern in PATTERN,
        // The value of header "h". A random binding asks for 1, for 2, or for no header.
        header in 1..3u8,
    ) {
        assert_contract_agrees_with_router(&topology.snapshot(), &pattern, header);
    }

    #[test]
    fn a_diff_has_exactly_the_effects_that_some_key_shows(
        before in topology(),
        other in topology(),
        added in bindings(0..3),
        removed in 0..3usize,
        replaced_exchange in 0..3 * EXCHANGES.len(),
    ) {
        let mut after = before.clone();
        after.bindings.truncate(before.bindings.len().saturating_sub(removed));
        after.bindings.extend(added);
        // In one case of three, `replaced_exchange` is a valid position. That exchange then gets
        // the type and the alternate that it has in `other`.
        if let Some(replacement) = other.exchanges.get(replaced_exchange) {
            after.exchanges[replaced_exchange] = *replacement;
        }
        assert_diff_agrees_with_router(&before.snapshot(), &after.snapshot());
    }

    #[test]
    fn removing_every_redundant_binding_changes_no_route(bindings in bindings(0..30)) {
        assert_redundant_bindings_can_go(on_one_topic_exchange(bindings));
    }

    #[test]
    fn a_topology_keeps_the_contracts_drafted_from_it(topology in topology()) {
        let snapshot = topology.snapshot();
        let (text, contracts) = draft_contracts(&snapshot);
        prop_assume!(contracts > 0);
        let report = check_contracts(&snapshot, &text);
        let is_broken = |finding: &Finding| finding.rule == "broken-route";
        prop_assert!(report.complete, "{report:?}");
        prop_assert!(!report.findings.iter().any(is_broken), "{report:?}");
        prop_assert_eq!(report.counts.contracts, contracts);
    }
}

#[test]
fn patterns_built_to_explode_are_not_decided_and_never_pass() {
    // Together these keys match every key: 0 to 29 words, and 30 or more. The last key adds
    // nothing, but it makes the search remember which of the last 29 words were "a". That is too
    // many states, so even this true contract is not decided.
    let stars = |number: usize| vec!["*"; number].join(".");
    let mut keys: Vec<String> = (0..30).map(stars).collect();
    keys.push(format!("{}.#", stars(30)));
    keys.push(format!("#.a.{}", stars(28)));
    let binding = |key: &String| {
        json!({
            "vhost": "/",
            "source": "amq.topic",
            "destination": "q",
            "destination_type": "queue",
            "routing_key": key,
        })
    };
    let bindings: Value = keys.iter().map(binding).collect();
    let snapshot = import(&json!({"queues": [{"vhost": "/", "name": "q"}], "bindings": bindings}));

    let contract = "[[route]]\nexchange = 'amq.topic'\nkeys = '#'\nreaches = ['q']";
    let report = check_contracts(&snapshot, contract);
    assert!(!report.complete);
    assert!(
        report.gaps[0].message.contains("not decided"),
        "{:?}",
        report.gaps
    );
    assert_eq!(report.gaps[0].vhost, Some(Name::from("/")));
}

fn check_contracts(snapshot: &Snapshot, contracts: &str) -> Report {
    let mut expected = Expected::default();
    expected
        .add("routes.toml", contracts.into(), Chosen::ByName, None)
        .unwrap();
    let mut report = check(snapshot, &[]);
    expected.check(snapshot, &mut report);
    report
}

/// The contract promises the keys to "q0", and to no other queue.
fn assert_contract_agrees_with_router(snapshot: &Snapshot, pattern: &str, header: u8) {
    let contract = format!(
        "[[route]]\nexchange = 'x0'\nkeys = '{pattern}'\nheaders = {{ h = {header} }}\n\
         reaches = ['q0']\nnever = ['q1']\nonly = true"
    );
    let report = check_contracts(snapshot, &contract);
    assert!(report.complete, "{:?}", report.gaps);

    let router = router(snapshot);
    let headers = headers_with(header);
    for queue in QUEUES {
        let must_arrive = queue == "q0";
        let breaks_contract = |key: &str| {
            matches(&words(pattern), &words(key))
                && reached_queues(&router, "x0", key, &headers).contains(queue) != must_arrive
        };
        let shortest = short_keys().into_iter().find(|key| breaks_contract(key));
        let fewest_words = shortest.map(|key| words(&key).len());

        let finding = report.findings.iter().find(|finding| {
            finding.rule == "broken-route" && finding.destination == Some(queue.into())
        });
        let Some(finding) = finding else {
            assert_eq!(fewest_words, None, "no finding for {queue}");
            continue;
        };
        let witness = finding.witness_key.as_ref().unwrap().lossy();
        assert!(
            breaks_contract(&witness),
            "{witness:?} breaks nothing for {queue}"
        );
        match fewest_words {
            Some(fewest) => assert_eq!(words(&witness).len(), fewest, "{queue}"),
            // No short key breaks the contract, so the witness must be a longer one.
            None => assert!(words(&witness).len() > MAX_KEY_WORDS, "{queue}"),
        }
    }
}

/// The routers of two snapshots.
struct Routers<'a> {
    before: Router<'a>,
    after: Router<'a>,
}

impl Routers<'_> {
    /// The queues that lose or gain one message.
    fn effects(&self, exchange: &str, key: &str, headers: &Table) -> Vec<(String, Direction)> {
        let before = reached_queues(&self.before, exchange, key, headers);
        let after = reached_queues(&self.after, exchange, key, headers);
        let lost = before
            .difference(&after)
            .map(|queue| (queue.clone(), Direction::Lost));
        let gained = after
            .difference(&before)
            .map(|queue| (queue.clone(), Direction::Gained));
        lost.chain(gained).collect()
    }

    /// Whether the effect's witness really shows it.
    fn confirm(&self, effect: &Effect) -> bool {
        let headers = effect.witness_headers.clone().unwrap_or_default();
        let real = self.effects(
            &effect.exchange.lossy(),
            &effect.witness_key.lossy(),
            &headers,
        );
        real.contains(&(effect.queue.lossy().into_owned(), effect.effect))
    }
}

fn assert_diff_agrees_with_router(before: &Snapshot, after: &Snapshot) {
    let reported = diff(before, after).effects;
    let routers = Routers {
        before: router(before),
        after: router(after),
    };
    for effect in &reported {
        assert!(routers.confirm(effect), "{effect}");
    }

    let assert_reported = |exchange: &str, key: &str, headers: &Table| {
        for (queue, direction) in routers.effects(exchange, key, headers) {
            let is_reported = reported.iter().any(|effect| {
                effect.exchange == *exchange && effect.queue == *queue && effect.effect == direction
            });
            assert!(
                is_reported,
                "{exchange} {key:?} {headers} {queue} {direction:?}"
            );
        }
    };
    let header_sets = [Table::default(), headers_with(1), headers_with(2)];
    for key in &short_keys()[..KEYS_FOR_A_DIFF] {
        for headers in &header_sets {
            for exchange in EXCHANGES {
                assert_reported(exchange, key, headers);
            }
        }
    }
}

/// The keys of these bindings, from the topic exchange "x0" to two queues, so that many overlap.
fn on_one_topic_exchange(bindings: Vec<RandomBinding>) -> RandomTopology {
    let distinct: BTreeSet<RandomBinding> = bindings
        .into_iter()
        .map(|binding| RandomBinding {
            source: 0,
            destination: binding.destination % 2,
            key: binding.key,
            header: 0,
        })
        .collect();
    let topic = RandomExchange {
        kind: "topic",
        alternate: None,
    };
    RandomTopology {
        exchanges: vec![topic; EXCHANGES.len()],
        bindings: distinct.into_iter().collect(),
    }
}

fn assert_redundant_bindings_can_go(mut topology: RandomTopology) {
    let before = topology.snapshot();
    let findings = check(&before, &[]).findings;
    let is_redundant = |binding: &RandomBinding| {
        findings.iter().any(|finding| {
            finding.rule == "redundant-binding"
                && finding.destination == Some(QUEUES[binding.destination].into())
                && finding.routing_key == Some(binding.key.as_str().into())
        })
    };
    topology.bindings.retain(|binding| !is_redundant(binding));
    let after = topology.snapshot();

    let routers = Routers {
        before: router(&before),
        after: router(&after),
    };
    for key in short_keys() {
        assert_eq!(routers.effects("x0", &key, &Table::default()), [], "{key}");
    }
}
