//! `check` finds every known kind of damage, and nothing in an undamaged vhost beside it.
//!
//! The fixture is the standard topology in `harness/fixture.rs`, and names such as `STARTED` are
//! its bindings. A case is one fault on one of those bindings, in a vhost of its own. The faults
//! are described in `unrouted_lab::Fault::ALL`. A fragile binding works now, but a restart or the
//! removal of a similar binding can break it.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use unrouted_lab::{Node, Reach};

use crate::harness::fixture::{
    self, BINDINGS, DEAD_STARTED, DIRECT, DONE, FANOUT, FaultCase, HEADERS, STARTED, WILDCARD, case,
};
use crate::harness::{
    RabbitVersion, TestBroker, TestClient, admin, check, check_every_way, dist, on_versions,
    repair_all,
};
use crate::support::{Ran, items, set, text, unrouted};

on_versions!(check_names_exactly_what_real_publishes_miss:
    on_3_8_19, on_3_10_8, on_3_13_7, on_3_13_7_khepri, on_4_1_3, on_4_2_5, on_4_2_5_mnesia);
async fn check_names_exactly_what_real_publishes_miss(version: RabbitVersion) {
    let broker = TestBroker::private(version).await;
    let node = broker.node();
    let cases = fixture::all_cases(version);
    let mut vhosts: Vec<String> = cases.iter().map(|case| case.vhost()).collect();
    vhosts.push("healthy".into());
    for vhost in &vhosts {
        fixture::declare(node, vhost).await;
    }
    assert_eq!(check(node).exits(0).value()["findings"], json!([]));

    fixture::damage(node, Reach::AllNodes, &cases).await;
    let ran = check_every_way(node).exits(1);
    assert_eq!(ran.value()["complete"], true);

    let mut expected = set(cases.iter().flat_map(damage_that_no_publish_shows));
    for vhost in &vhosts {
        assert_queues_are_empty(node, vhost).await;
        expected.extend(fixture::observed_damage(node, vhost).await);
    }
    assert_eq!(ran.damage_findings(), expected);
    for case in &cases {
        // Each fault must cause a finding in its own vhost, except `count-high`, which is harmless.
        let vhost = format!(" {} ", case.vhost());
        let did_harm = expected.iter().any(|finding| finding.contains(&vhost));
        assert!(
            did_harm || case.fault == "count-high",
            "{case:?} did no harm"
        );
    }

    example_keys_really_miss_their_queues(node, &ran).await;
    findings_say_where_the_key_breaks(&ran);
    for case in &cases {
        if case.fault.starts_with("count-") {
            a_count_that_is_too_low_lets_an_unbind_kill_a_neighbour(node, *case).await;
        }
    }

    // A restart rebuilds the routing tables, which fixes every fault.
    admin::restart(node).await;
    check(node).exits(0).finds_no_damage();
    if !version.uses_khepri() {
        // This binding was only in memory, so the restart has removed it.
        let not_on_disk = case("route-only", STARTED);
        let mut client = TestClient::connect(node, &not_on_disk.vhost()).await;
        let has_survived = STARTED.routes(&mut client).await;
        assert!(!has_survived, "the binding was wrongly called fragile");
    }
}

/// The findings for damage that has no effect yet, or whose binding is not listed either.
fn damage_that_no_publish_shows(case: &FaultCase) -> Vec<String> {
    let vhost = case.vhost();
    let binding = case.binding;
    match case.fault {
        // Both bindings share the count, because their keys differ only in the last word.
        "count-low" | "count-missing" => vec![
            STARTED.finding("fragile-binding", &vhost),
            DONE.finding("fragile-binding", &vhost),
        ],
        "route-only" => vec![binding.finding("fragile-binding", &vhost)],
        // The topic binding still routes, so a publish shows it as a stale route.
        "durable-only" if binding != STARTED => vec![binding.finding("dormant-binding", &vhost)],
        "listing-row" if binding == HEADERS => vec![binding.finding("dead-binding", &vhost)],
        _ => Vec::new(),
    }
}

async fn assert_queues_are_empty(node: &Node, vhost: &str) {
    let mut client = TestClient::connect(node, vhost).await;
    for binding in BINDINGS {
        let depth = client.depth(binding.queue).await;
        assert_eq!(depth, 0, "a check put a message into {}", binding.queue);
    }
}

async fn example_keys_really_miss_their_queues(node: &Node, ran: &Ran) {
    for finding in ran.findings("dead-binding") {
        let mut client = TestClient::connect(node, text(&finding["vhost"])).await;
        let exchange = text(&finding["exchange"]);
        let key = text(&finding["witness_key"]);
        let headers = &finding["witness_headers"];
        let queue = text(&finding["destination"]);
        let reaches = client.reaches_with(exchange, key, headers, queue).await;
        assert!(!reaches, "{finding}");
        assert_eq!(finding["still_carried"], false, "{finding}");
        assert_eq!(finding["confirmed"], true, "{finding}");
    }
}

fn findings_say_where_the_key_breaks(ran: &Ran) {
    let findings = ran.findings("dead-binding");
    // The key is `m.event.prov.started`. A missing edge has the position of its word, from 0. A
    // missing binding has the position after the last word.
    let breaks_at = |fault| {
        let vhost = case(fault, STARTED).vhost();
        let is_the_damaged_binding =
            |finding: &&Value| finding["vhost"] == vhost && finding["destination"] == STARTED.queue;
        &findings.iter().find(is_the_damaged_binding).unwrap()["breaks_at"]
    };
    assert_eq!(
        *breaks_at("middle-edge"),
        json!({"position": 2, "word": "prov", "missing": "edge"})
    );
    assert_eq!(
        *breaks_at("trie-binding"),
        json!({"position": 4, "word": "started", "missing": "binding"})
    );
}

/// Shows why `check` calls a binding fragile if the routing table counts too few keys beside it:
/// removing one of those keys kills the binding. A count that is too high does no harm.
async fn a_count_that_is_too_low_lets_an_unbind_kill_a_neighbour(node: &Node, case: FaultCase) {
    let mut client = TestClient::connect(node, &case.vhost()).await;
    let similar_key = "m.event.prov.passing";
    client.bind("events", WILDCARD.queue, similar_key).await;
    client.unbind("events", WILDCARD.queue, similar_key).await;
    client.unbind("events", STARTED.queue, STARTED.key).await;

    let has_survived = DONE.routes(&mut client).await;
    assert_eq!(has_survived, case.fault == "count-high", "{case:?}");
}

on_versions!(a_fault_on_one_node_is_reported_for_that_node_alone: on_3_10_8, on_3_13_7, on_4_2_5);
async fn a_fault_on_one_node_is_reported_for_that_node_alone(version: RabbitVersion) {
    let broker = TestBroker::shared_cluster(version, 3).await;
    let [first, damaged, third] = broker.nodes() else {
        unreachable!()
    };
    let mut cases = vec![DEAD_STARTED, case("middle-edge", STARTED)];
    if version.is_at_least(3, 11) {
        cases.push(case("index-row", DIRECT));
    }
    if version.uses_khepri() {
        cases.extend([case("listing-row", STARTED), case("source-row", FANOUT)]);
    } else {
        cases.extend([case("durable-only", STARTED), case("first-edge", STARTED)]);
    }
    for case in &cases {
        fixture::declare(first, &case.vhost()).await;
    }
    check(first).exits(0);

    fixture::damage(damaged, Reach::OneNode, &cases).await;
    let mut expected = BTreeSet::new();
    for case in &cases {
        let vhost = case.vhost();
        assert!(fixture::observed_damage(third, &vhost).await.is_empty());
        expected.extend(fixture::observed_damage(damaged, &vhost).await);
    }
    for ran in [check_every_way(first), check(damaged)] {
        assert_eq!(ran.damage_findings(), expected);
        for finding in [ran.findings("dead-binding"), ran.findings("stale-route")].concat() {
            assert_eq!(finding["nodes"], json!([damaged.name]));
        }
    }

    let paths = unrouted("paths --exchange events --vhost").args([DEAD_STARTED.vhost()]);
    let paths = paths.args(dist(first)).json().exits(0).value();
    let nodes_that_route = items(&paths["paths"])
        .iter()
        .filter(|path| path["destination"] == STARTED.queue)
        .map(|path| text(&path["node"]));
    assert_eq!(set(nodes_that_route), set([&first.name, &third.name]));

    // The restart also makes the cluster fit for the next test.
    admin::restart(damaged).await;
    check(first).exits(0).finds_no_damage();
}

on_versions!(faults_that_clients_cause_alone_are_found: on_3_8_19, on_4_1_3, on_4_2_5);
async fn faults_that_clients_cause_alone_are_found(version: RabbitVersion) {
    const EXCHANGES: [&str; 3] = ["amq.direct", "amq.fanout", "amq.topic"];
    // On 3.8 the unbind leaves a hash ring that no repair can fix, so that broker is not shared.
    let is_repairable = version.number != "3.8.19";
    let broker = if is_repairable {
        TestBroker::shared(version).await
    } else {
        TestBroker::private(version).await
    };
    let node = broker.node();
    let extra_argument = json!({"extra": 1});

    // Each exchange gets two similar bindings to the same queue.
    let mut client = broker.client().await;
    client.exchange("ring", "x-consistent-hash").await;
    client.bound_queue("ring", "q", "1").await;
    client.bind("ring", "q", "10").await;
    for exchange in EXCHANGES {
        client.bind(exchange, "q", "k").await;
        client.bind_with(exchange, "q", "k", &extra_argument).await;
    }
    check(node).exits(0).finds_no_damage();

    // Removing the second binding of a pair can kill the first.
    let mut expected = BTreeSet::new();
    client.unbind("ring", "q", "10").await;
    if !client.reaches("ring", "k", "q").await {
        expected.insert("dead-binding / ring q 1".to_owned());
    }
    for exchange in EXCHANGES {
        client
            .unbind_with(exchange, "q", "k", &extra_argument)
            .await;
        if !client.reaches(exchange, "k", "q").await {
            expected.insert(format!("dead-binding / {exchange} q k"));
        }
    }
    // Every version breaks the ring. 4.1 also breaks the direct and the fanout binding.
    let dead_binding_count = if version.number == "4.1.3" { 3 } else { 1 };
    assert_eq!(expected.len(), dead_binding_count);
    assert_eq!(check_every_way(node).exits(1).damage_findings(), expected);
    if is_repairable {
        repair_all(node);
    }
}

on_versions!(an_unknown_table_layout_falls_back_on_the_brokers_router: on_3_10_8, on_4_2_5);
async fn an_unknown_table_layout_falls_back_on_the_brokers_router(version: RabbitVersion) {
    let broker = TestBroker::private(version).await;
    let node = broker.node();
    let unknown_layout = case("foreign-row", STARTED);
    let dead_binding = case("middle-edge", STARTED);
    fixture::declare(node, &unknown_layout.vhost()).await;
    fixture::declare(node, &dead_binding.vhost()).await;

    fixture::damage(node, Reach::OneNode, &[unknown_layout]).await;
    check(node)
        .exits(3)
        .says(&["unknown-layout", "of_a_later_release"])
        .finds_no_damage();

    fixture::damage(node, Reach::OneNode, &[dead_binding]).await;
    assert_eq!(
        check_every_way(node).exits(1).damage_findings(),
        fixture::observed_damage(node, &dead_binding.vhost()).await
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dead_binding_says_whether_another_still_carries_its_key() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    let mut client = fixture::declare(node, &DEAD_STARTED.vhost()).await;
    // This second binding takes the keys of `STARTED` to the same queue.
    client.bind("events", STARTED.queue, "m.event.#").await;
    fixture::damage(node, Reach::AllNodes, &[DEAD_STARTED]).await;

    let finding = &check(node).exits(1).findings("dead-binding")[0];
    assert_eq!(finding["still_carried"], true);
    let example_key = text(&finding["witness_key"]);
    assert!(client.reaches("events", example_key, STARTED.queue).await);
    repair_all(node);
}
