//! Every known kind of damage, each in a vhost of its own, beside an undamaged twin.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use unrouted_lab::{Client, Damage, Fault, Node, Reach, Store};

use crate::support::{set, text, texts, unrouted};
use crate::{check_every_way, dist, on_versions, start};

/// Exchange, queue, key, and a key that only this binding matches. Each binding has a queue of its own.
pub(crate) const BINDINGS: [(&str, &str, &str, &str); 10] = [
    (
        "events",
        "a",
        "m.event.prov.started",
        "m.event.prov.started",
    ),
    ("events", "c", "m.event.prov.done", "m.event.prov.done"),
    ("events", "d", "m.other.#", "m.other"),
    ("events", "empty", "", ""),
    ("events", "odd \"é\" 'name'", "t.*..café", "t.1..café"),
    ("jobs", "run", "run", "run"),
    ("jobs", "run-too", "run", "run"),
    ("cast", "cast", "", ""),
    ("cast", "cast-too", "k", ""),
    ("match", "match", "", ""),
];

pub(crate) fn headers() -> Value {
    json!({"kind": "a", "n": 3})
}

pub(crate) async fn declare(node: &Node, vhost: &str) {
    node.add_vhost(vhost).await.unwrap();
    let mut client = Client::connect(node, vhost).await.unwrap();
    for (name, kind) in [
        ("events", "topic"),
        ("jobs", "direct"),
        ("cast", "fanout"),
        ("match", "headers"),
    ] {
        client.exchange(name, kind, &Value::Null).await.unwrap();
    }
    for (exchange, queue, key, _) in BINDINGS {
        client.queue(queue, &Value::Null).await.unwrap();
        let arguments = if exchange == "match" || key.contains('é') {
            headers()
        } else {
            Value::Null
        };
        client.bind(exchange, queue, key, &arguments).await.unwrap();
    }
}

/// The faults that a version can have, each with the queue whose binding it hits.
pub(crate) fn faults(version: &str, store: Store) -> Vec<(&'static str, &'static str)> {
    let mut faults = vec![
        ("trie-binding", "a"),
        ("trie-binding", "empty"),
        ("trie-binding", BINDINGS[4].1),
    ];
    faults
        .extend(["first-edge", "middle-edge", "last-edge", "stale-trie"].map(|fault| (fault, "a")));
    if store == Store::Mnesia {
        faults.extend(
            ["pruned", "count-missing", "count-low", "count-high"].map(|fault| (fault, "a")),
        );
        faults.extend(
            ["a", "run", "cast", "match"]
                .into_iter()
                .flat_map(|queue| [("durable-only", queue), ("route-only", queue)]),
        );
    } else {
        faults.extend(["a", "run", "cast", "match"].map(|queue| ("listing-row", queue)));
        match version {
            "4.2.5" => faults.extend([
                ("count-low", "a"),
                ("count-high", "a"),
                ("source-row", "cast"),
            ]),
            _ => faults.push(("index-row", "cast")),
        }
    }
    if !matches!(version, "3.8.19" | "3.10.8") {
        faults.extend([("index-row", "run"), ("stale-index", "run")]);
    }
    faults
}

pub(crate) fn vhost_of(fault: &str, queue: &str) -> String {
    format!("{fault}-{}", queue.split(' ').next().unwrap())
}

pub(crate) async fn damage(node: &Node, reach: Reach, faults: &[(&str, &str)]) {
    let vhosts: Vec<String> = faults
        .iter()
        .map(|(fault, queue)| vhost_of(fault, queue))
        .collect();
    let damages = faults.iter().zip(&vhosts).map(|((fault, queue), vhost)| {
        let (exchange, queue, key, _) = BINDINGS
            .into_iter()
            .find(|binding| binding.1 == *queue)
            .unwrap();
        Damage {
            fault: Fault::named(fault).unwrap(),
            reach,
            vhost,
            exchange,
            queue,
            key,
        }
    });
    node.damage(&damages.collect::<Vec<_>>()).await.unwrap();
}

/// The dead bindings and stale routes that real publishes through a node show.
pub(crate) async fn truth(node: &Node, vhost: &str) -> BTreeSet<String> {
    let listing = node
        .api("GET", &format!("bindings/{vhost}"), None)
        .await
        .unwrap();
    let mut client = Client::connect(node, vhost).await.unwrap();
    let mut wrong = BTreeSet::new();
    for (exchange, queue, key, probe) in BINDINGS {
        let listed = listing
            .as_array()
            .unwrap()
            .iter()
            .any(|b| b["source"] == exchange && b["destination"] == queue);
        match (
            listed,
            client
                .reaches(exchange, probe, &headers(), queue)
                .await
                .unwrap(),
        ) {
            (true, false) => wrong.insert(format!("dead-binding {vhost} {exchange} {queue} {key}")),
            (false, true) => wrong.insert(format!("stale-route {vhost} {exchange} {queue} {key}")),
            _ => false,
        };
    }
    wrong
}

/// What no publish can show yet, or what is missing from the listing too.
fn latent(fault: &str, queue: &str) -> Vec<String> {
    let (rule, queues) = match (fault, queue) {
        ("count-low" | "count-missing", _) => ("fragile-binding", vec!["a", "c"]),
        ("route-only", _) => ("fragile-binding", vec![queue]),
        ("durable-only", "run" | "cast" | "match") => ("dormant-binding", vec![queue]),
        ("listing-row", "match") => ("dead-binding", vec![queue]),
        _ => ("", vec![]),
    };
    let bindings = BINDINGS
        .into_iter()
        .filter(|binding| queues.contains(&binding.1));
    bindings
        .map(|(exchange, own, key, _)| {
            format!("{rule} {} {exchange} {own} {key}", vhost_of(fault, queue))
        })
        .collect()
}

on_versions!(check_names_exactly_what_real_publishes_miss:
    on_3_8_19 = "3.8.19" Mnesia, on_3_10_8 = "3.10.8" Mnesia, on_3_13_7 = "3.13.7" Mnesia, on_3_13_7_khepri = "3.13.7" Khepri,
    on_4_1_3 = "4.1.3" Khepri, on_4_2_5 = "4.2.5" Khepri, on_4_2_5_mnesia = "4.2.5" Mnesia);
async fn check_names_exactly_what_real_publishes_miss(version: &str, store: Store) {
    let cluster = start(version, Some(store), 1).await;
    let (node, faults) = (&cluster.nodes()[0], faults(version, store));
    let vhosts: Vec<String> = faults
        .iter()
        .map(|(fault, queue)| vhost_of(fault, queue))
        .chain(["healthy".into()])
        .collect();
    for vhost in &vhosts {
        declare(node, vhost).await;
    }
    assert_eq!(
        unrouted("check").args(dist(node)).json().exits(0).value()["findings"],
        json!([])
    );

    damage(node, Reach::AllNodes, &faults).await;
    let ran = check_every_way(node).exits(1);
    assert_eq!(ran.value()["complete"], true);
    let mut expected = set(faults
        .iter()
        .flat_map(|(fault, queue)| latent(fault, queue)));
    for vhost in &vhosts {
        let mut client = Client::connect(node, vhost).await.unwrap();
        for (_, queue, ..) in BINDINGS {
            assert_eq!(
                client.depth(queue).await.unwrap(),
                0,
                "a check put a message into {queue}"
            );
        }
        expected.extend(truth(node, vhost).await);
    }
    assert_eq!(ran.audit(), expected);
    for (fault, queue) in faults.iter().filter(|(fault, _)| *fault != "count-high") {
        assert!(
            expected
                .iter()
                .any(|line| line.contains(&format!(" {} ", vhost_of(fault, queue)))),
            "{fault} did no harm"
        );
    }

    for finding in ran.findings("dead-binding") {
        let mut client = Client::connect(node, text(&finding["vhost"]))
            .await
            .unwrap();
        let [exchange, key, queue] =
            ["exchange", "witness_key", "destination"].map(|field| text(&finding[field]));
        assert!(
            !client
                .reaches(exchange, key, &finding["witness_headers"], queue)
                .await
                .unwrap(),
            "{finding}"
        );
        assert_eq!(
            (&finding["still_carried"], &finding["confirmed"]),
            (&json!(false), &json!(true)),
            "{finding}"
        );
    }
    let breaks_at = |vhost: &str| {
        ran.findings("dead-binding")
            .into_iter()
            .find(|f| f["vhost"] == vhost && f["destination"] == "a")
            .unwrap()["breaks_at"]
            .clone()
    };
    assert_eq!(
        breaks_at("middle-edge-a"),
        json!({"position": 2, "word": "prov", "missing": "edge"})
    );
    assert_eq!(
        breaks_at("trie-binding-a"),
        json!({"position": 4, "word": "started", "missing": "binding"})
    );

    fragile_bindings_really_die(node, &vhosts).await;
    node.ctl(&["stop_app"]).await.unwrap();
    node.ctl(&["start_app"]).await.unwrap();
    assert_eq!(
        unrouted("check").args(dist(node)).json().exits(0).audit(),
        set::<&str>([]),
        "a restart cures every fault"
    );
    if store == Store::Mnesia {
        let mut client = Client::connect(node, "route-only-a").await.unwrap();
        assert!(
            !client
                .reaches("events", BINDINGS[0].2, &Value::Null, "a")
                .await
                .unwrap(),
            "it was not fragile"
        );
    }
}

async fn fragile_bindings_really_die(node: &Node, vhosts: &[String]) {
    let none = Value::Null;
    for vhost in vhosts.iter().filter(|vhost| vhost.starts_with("count-")) {
        let mut client = Client::connect(node, vhost).await.unwrap();
        client
            .bind("events", "d", "m.event.prov.passing", &none)
            .await
            .unwrap();
        client
            .unbind("events", "d", "m.event.prov.passing", &none)
            .await
            .unwrap();
        client
            .unbind("events", "a", BINDINGS[0].2, &none)
            .await
            .unwrap();
        assert_eq!(
            client
                .reaches("events", BINDINGS[1].2, &none, "c")
                .await
                .unwrap(),
            vhost == "count-high-a",
            "{vhost}"
        );
    }
}

on_versions!(a_fault_on_one_node_is_reported_for_that_node_alone:
    #[ignore = "slow, and 3.13.7 runs the same store"] on_3_10_8 = "3.10.8" Mnesia,
    #[ignore = "slow, and the restart test reads a Mnesia cluster"] on_3_13_7 = "3.13.7" Mnesia,
    on_4_2_5 = "4.2.5" Khepri);
async fn a_fault_on_one_node_is_reported_for_that_node_alone(version: &str, store: Store) {
    let cluster = start(version, Some(store), 3).await;
    let nodes = cluster.nodes();
    let mut faults = vec![("trie-binding", "a"), ("middle-edge", "a")];
    faults.extend((version != "3.10.8").then_some(("index-row", "run")));
    faults.extend(if store == Store::Khepri {
        [("listing-row", "a"), ("source-row", "cast")]
    } else {
        [("durable-only", "a"), ("first-edge", "a")]
    });
    for (fault, queue) in &faults {
        declare(&nodes[0], &vhost_of(fault, queue)).await;
    }
    unrouted("check").args(dist(&nodes[0])).run().exits(0);

    damage(&nodes[1], Reach::OneNode, &faults).await;
    let mut expected = BTreeSet::new();
    for (fault, queue) in &faults {
        assert!(truth(&nodes[2], &vhost_of(fault, queue)).await.is_empty());
        expected.extend(truth(&nodes[1], &vhost_of(fault, queue)).await);
    }
    for ran in [
        check_every_way(&nodes[0]),
        unrouted("check").args(dist(&nodes[1])).json(),
    ] {
        assert_eq!(ran.audit(), expected);
        for finding in [ran.findings("dead-binding"), ran.findings("stale-route")].concat() {
            assert_eq!(texts(&finding["nodes"]), [&nodes[1].name]);
        }
    }
    let paths = unrouted("paths --vhost trie-binding-a --exchange events")
        .args(dist(&nodes[0]))
        .json()
        .exits(0)
        .value();
    let holders = paths["paths"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|path| path["destination"] == "a")
        .map(|path| text(&path["node"]));
    assert_eq!(set(holders), set([&nodes[0].name, &nodes[2].name]));
}

on_versions!(faults_that_clients_cause_alone_are_found: on_3_8_19 = "3.8.19" Mnesia, on_4_1_3 = "4.1.3" Khepri, on_4_2_5 = "4.2.5" Khepri);
async fn faults_that_clients_cause_alone_are_found(version: &str, store: Store) {
    let cluster = start(version, Some(store), 1).await;
    let (node, none, twin) = (&cluster.nodes()[0], Value::Null, json!({"extra": 1}));
    let mut client = Client::connect(node, "/").await.unwrap();
    client.queue("q", &none).await.unwrap();
    client
        .exchange("ring", "x-consistent-hash", &none)
        .await
        .unwrap();
    let pairs = [
        ("ring", "1", "10", &none),
        ("amq.direct", "k", "k", &twin),
        ("amq.fanout", "k", "k", &twin),
        ("amq.topic", "k", "k", &twin),
    ];
    for (exchange, key, other_key, arguments) in pairs {
        client.bind(exchange, "q", key, &none).await.unwrap();
        client
            .bind(exchange, "q", other_key, arguments)
            .await
            .unwrap();
    }
    assert_eq!(
        unrouted("check").args(dist(node)).json().exits(0).audit(),
        set::<&str>([])
    );

    let mut expected = BTreeSet::new();
    for (exchange, key, other_key, arguments) in pairs {
        client
            .unbind(exchange, "q", other_key, arguments)
            .await
            .unwrap();
        if !client.reaches(exchange, "k", &none, "q").await.unwrap() {
            expected.insert(format!("dead-binding / {exchange} q {key}"));
        }
    }
    assert_eq!(expected.len(), if version == "4.1.3" { 3 } else { 1 });
    assert_eq!(check_every_way(node).exits(1).audit(), expected);
}

on_versions!(an_unknown_layout_falls_back_on_the_brokers_router: on_3_10_8 = "3.10.8" Mnesia, on_4_2_5 = "4.2.5" Khepri);
async fn an_unknown_layout_falls_back_on_the_brokers_router(version: &str, store: Store) {
    let cluster = start(version, Some(store), 1).await;
    let node = &cluster.nodes()[0];
    for vhost in ["foreign-row-a", "middle-edge-a"] {
        declare(node, vhost).await;
    }
    damage(node, Reach::OneNode, &[("foreign-row", "a")]).await;
    assert_eq!(
        unrouted("check")
            .args(dist(node))
            .json()
            .exits(3)
            .says(&["unknown-layout", "of_a_later_release"])
            .audit(),
        set::<&str>([])
    );

    damage(node, Reach::OneNode, &[("middle-edge", "a")]).await;
    assert_eq!(
        check_every_way(node).exits(1).audit(),
        truth(node, "middle-edge-a").await
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dead_binding_says_whether_another_still_carries_its_key() {
    let cluster = start(crate::ANY, None, 1).await;
    let node = &cluster.nodes()[0];
    declare(node, "trie-binding-a").await;
    let mut client = Client::connect(node, "trie-binding-a").await.unwrap();
    client
        .bind("events", "a", "m.event.#", &Value::Null)
        .await
        .unwrap();
    damage(node, Reach::AllNodes, &[("trie-binding", "a")]).await;

    let finding = &unrouted("check")
        .args(dist(node))
        .json()
        .exits(1)
        .findings("dead-binding")[0];
    assert_eq!(finding["still_carried"], true);
    assert!(
        client
            .reaches("events", text(&finding["witness_key"]), &Value::Null, "a")
            .await
            .unwrap()
    );
}
