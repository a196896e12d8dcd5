//! Contracts, diffs and lints against brute force: the router, asked about every short key on random topologies.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use unrouted_core::diff::{Direction, diff};
use unrouted_core::import::{Chosen, Importer};
use unrouted_core::{
    Expected, Message, Name, Report, Router, Snapshot, Table, check, draft_contracts,
};

const EXCHANGES: [&str; 4] = ["x0", "x1", "x2", "x3"];
const QUEUES: [&str; 3] = ["q0", "q1", "q2"];
const PATTERN: &str = r"((a|b|a|b|\*|#|)\.){0,2}(a|b|\*|#|#|)";

/// Type and alternate of each exchange; and source, destination, key and header of each binding.
type Topology = (
    Vec<(&'static str, Option<usize>)>,
    Vec<(usize, usize, String, u8)>,
);

fn topology() -> impl Strategy<Value = Topology> {
    let kind = prop::sample::select(vec![
        "topic", "topic", "topic", "topic", "direct", "fanout", "headers",
    ]);
    (
        prop::collection::vec((kind, prop::option::weighted(0.3, 0..5usize)), 4),
        bindings(0..14),
    )
}

fn bindings(
    how_many: std::ops::Range<usize>,
) -> impl Strategy<Value = Vec<(usize, usize, String, u8)>> {
    prop::collection::vec((0..4usize, 0..7usize, PATTERN, 0..3u8), how_many)
}

fn snapshot((exchanges, bindings): &Topology) -> Snapshot {
    let exchanges = EXCHANGES.iter().zip(exchanges).map(|(name, (kind, alternate))| {
        let arguments = alternate.map_or(json!({}), |other| json!({"alternate-exchange": format!("x{other}")}));
        json!({"vhost": "/", "name": name, "type": kind, "durable": true, "arguments": arguments})
    });
    let bindings = bindings.iter().map(|(source, to, key, header)| {
        let (kind, name) = QUEUES.get(*to).map_or_else(|| ("exchange", EXCHANGES[to - 3]), |queue| ("queue", queue));
        let arguments = if *header == 0 { json!({}) } else { json!({"h": header}) };
        json!({"vhost": "/", "source": EXCHANGES[*source], "destination": name, "destination_type": kind, "routing_key": key, "arguments": arguments})
    });
    let queues =
        QUEUES.map(|name| json!({"vhost": "/", "name": name, "durable": true, "arguments": {}}));
    load(
        &json!({"exchanges": exchanges.collect::<Value>(), "queues": queues, "bindings": bindings.collect::<Value>()}),
    )
}

fn load(definitions: &Value) -> Snapshot {
    let mut importer = Importer::default();
    importer
        .add(
            "definitions",
            definitions.to_string().into_bytes(),
            Chosen::ByName,
        )
        .unwrap();
    importer.finish(None).unwrap()
}

/// Every key of up to four words over all the words that a pattern can name and one that none does, the shortest first.
fn short_keys() -> Vec<String> {
    const WORDS: [&str; 6] = ["a", "b", "z", "", "*", "#"];
    let mut level: Vec<String> = WORDS.map(String::from).into();
    let mut keys = vec![String::new()];
    for _ in 0..4 {
        keys.extend(level.iter().filter(|key| !key.is_empty()).cloned());
        level = level
            .iter()
            .flat_map(|key| WORDS.map(|word| format!("{key}.{word}")))
            .collect();
    }
    keys
}

fn words(key: &str) -> Vec<&str> {
    key.split('.').skip(usize::from(key.is_empty())).collect()
}

fn matches(pattern: &[&str], key: &[&str]) -> bool {
    match (pattern, key) {
        ([], _) => key.is_empty(),
        (["#", rest @ ..], _) => (0..=key.len()).any(|taken| matches(rest, &key[taken..])),
        ([word, rest @ ..], [own, others @ ..]) => {
            (*word == "*" || word == own) && matches(rest, others)
        }
        _ => false,
    }
}

fn reached(router: &Router<'_>, exchange: &str, key: &str, headers: &Table) -> BTreeSet<String> {
    let route = router.route(&Message {
        exchange: exchange.as_bytes(),
        routing_key: key.as_bytes(),
        headers,
    });
    route
        .queues()
        .iter()
        .map(|queue| queue.lossy().into_owned())
        .collect()
}

fn judged(snapshot: &Snapshot, contracts: String) -> Report {
    let (mut expected, mut report) = (Expected::default(), check(snapshot, &[]));
    expected
        .add("routes.toml", contracts.into_bytes(), Chosen::ByName, None)
        .unwrap();
    expected.check(snapshot, &mut report);
    report
}

fn header(value: u8) -> Table {
    Table::from_json(json!({"h": value}).as_object().unwrap())
}

proptest! {
    #![proptest_config(Config { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_contract_fails_exactly_when_some_key_breaks_it_and_names_a_shortest(topology in topology(), pattern in PATTERN, value in 1..3u8) {
        let (snapshot, headers) = (snapshot(&topology), header(value));
        let router = Router::new(&snapshot, &"/".into()).unwrap();
        let report = judged(&snapshot, format!("[[route]]\nexchange = 'x0'\nkeys = '{pattern}'\nheaders = {{ h = {value} }}\nreaches = ['q0']\nnever = ['q1']\nonly = true"));
        prop_assert!(report.complete, "{:?}", report.gaps);
        for queue in QUEUES {
            let breaks = |key: &str| matches(&words(&pattern), &words(key)) && reached(&router, "x0", key, &headers).contains(queue) != (queue == "q0");
            let finding = report.findings.iter().find(|own| own.rule == "broken-route" && own.destination == Some(queue.into()));
            let witness = finding.map(|own| own.witness_key.as_ref().unwrap().lossy().into_owned());
            prop_assert!(witness.as_deref().is_none_or(breaks), "{witness:?} breaks nothing for {queue}");
            let shortest = short_keys().into_iter().find(|key| breaks(key)).map(|key| words(&key).len());
            prop_assert_eq!(witness.map(|key| words(&key).len()).filter(|length| *length <= 4), shortest, "{}", queue);
        }
    }

    #[test]
    fn a_diff_has_exactly_the_effects_that_some_key_shows(before in topology(), other in topology(), added in bindings(0..3), dropped in 0..3usize, swapped in 0..12usize) {
        let mut after = before.clone();
        after.1.truncate(before.1.len().saturating_sub(dropped));
        after.1.extend(added);
        if swapped < 4 {
            after.0[swapped] = other.0[swapped];
        }
        let sides = [snapshot(&before), snapshot(&after)];
        let (routers, found) = (sides.each_ref().map(|side| Router::new(side, &"/".into()).unwrap()), diff(&sides[0], &sides[1]));
        let shown = |exchange: &str, key: &str, headers: &Table| {
            let [old, new] = routers.each_ref().map(|router| reached(router, exchange, key, headers));
            let lost = old.difference(&new).map(|queue| (queue.clone(), Direction::Lost));
            lost.chain(new.difference(&old).map(|queue| (queue.clone(), Direction::Gained))).collect::<Vec<_>>()
        };
        for effect in &found.effects {
            let real = shown(&effect.exchange.lossy(), &effect.witness_key.lossy(), &effect.witness_headers.clone().unwrap_or_default());
            prop_assert!(real.contains(&(effect.queue.lossy().into_owned(), effect.effect)), "{effect}");
        }
        for (key, headers) in short_keys().iter().take(260).flat_map(|key| [Table::default(), header(1), header(2)].map(|headers| (key, headers))) {
            for exchange in EXCHANGES {
                for (queue, direction) in shown(exchange, key, &headers) {
                    let is_reported = found.effects.iter().any(|own| own.exchange == *exchange && own.queue == *queue && own.effect == direction);
                    prop_assert!(is_reported, "{exchange} {key:?} {headers} {queue} {direction:?}");
                }
            }
        }
    }

    #[test]
    fn removing_every_redundant_binding_changes_no_route(bound in bindings(0..30)) {
        let bound: BTreeSet<_> = bound.into_iter().map(|(_, to, key, _)| (0, to % 2, key, 0)).collect();
        let before: Topology = (vec![("topic", None); 4], bound.into_iter().collect());
        let report = check(&snapshot(&before), &[]);
        let is_redundant = |to: usize, key: &str| report.findings.iter().any(|own| own.rule == "redundant-binding" && own.destination == Some(QUEUES[to].into()) && own.routing_key == Some(key.into()));
        let mut after = before.clone();
        after.1.retain(|(_, to, key, _)| !is_redundant(*to, key));
        let sides = [snapshot(&before), snapshot(&after)];
        let routers = sides.each_ref().map(|side| Router::new(side, &"/".into()).unwrap());
        for key in short_keys() {
            let [old, new] = routers.each_ref().map(|router| reached(router, "x0", &key, &Table::default()));
            prop_assert_eq!(old, new, "{}", key);
        }
    }

    #[test]
    fn a_topology_keeps_the_contracts_drafted_from_it(topology in topology()) {
        let snapshot = snapshot(&topology);
        let (text, contracts) = draft_contracts(&snapshot);
        prop_assume!(contracts > 0);
        let report = judged(&snapshot, text);
        prop_assert!(report.complete && report.findings.iter().all(|own| own.rule != "broken-route"), "{report:?}");
        prop_assert_eq!(report.counts.contracts, contracts);
    }
}

#[test]
fn patterns_built_to_explode_are_not_decided_and_never_pass() {
    let bind = |key: String| json!({"vhost": "/", "source": "amq.topic", "destination": "q", "destination_type": "queue", "routing_key": key});
    // Together these match every key, and telling so means remembering where each of the last 30 `a`s stood.
    let keys = (0..30).map(|stars| vec!["*"; stars].join(".")).chain([
        ["*"; 30].join(".") + ".#",
        format!("#.a.{}", ["*"; 28].join(".")),
    ]);
    let snapshot = load(
        &json!({"queues": [{"vhost": "/", "name": "q"}], "bindings": keys.map(bind).collect::<Value>()}),
    );
    let report = judged(
        &snapshot,
        "[[route]]\nexchange = 'amq.topic'\nkeys = '#'\nreaches = ['q']".into(),
    );
    assert!(
        !report.complete && report.gaps[0].message.contains("not decided"),
        "{:?}",
        report.gaps
    );
    assert_eq!(report.gaps[0].vhost, Some(Name::from("/")));
}
