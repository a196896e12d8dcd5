//! Table dumps, judged against what real publishes reached when they were taken.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Scratch, data, read, set, text, texts, unrouted};

pub(crate) const BROKERS: [&str; 7] = [
    "3.8.19-mnesia",
    "3.13.7-mnesia",
    "4.1.3-khepri",
    "4.2.2-khepri",
    "4.2.5-khepri",
    "4.3.0-khepri",
    "4.3.5-khepri",
];

pub(crate) fn truth(folder: &str) -> BTreeSet<String> {
    let truth: Value = serde_json::from_str(&read(&format!("{folder}/truth.json"))).unwrap();
    let line = |rule, [exchange, queue, key]: [&Value; 3]| {
        format!(
            "{rule} lab {} {} {}",
            text(exchange),
            text(queue),
            text(key)
        )
    };
    let missed = truth["probes"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|probe| probe["delivered"] == false);
    let stale = truth["injected"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|fault| fault[0] == "stale_trie");
    let dead = missed.map(|probe| {
        line(
            "dead-binding",
            [&probe["exchange"], &probe["queue"], &probe["key"]],
        )
    });
    dead.chain(stale.map(|fault| line("stale-route", [&fault[1], &fault[2], &fault[3]])))
        .collect()
}

pub(crate) fn trie_files(broker: &str) -> &'static [&'static str] {
    match broker {
        "4.1.3-khepri" => &["rabbit_khepri_topic_trie.txt"],
        "4.2.2-khepri" => &["rabbit_khepri_topic_trie_v2.txt"],
        "4.2.5-khepri" => &["rabbit_khepri_topic_trie_v3.txt"],
        "4.3.0-khepri" => &[
            "rabbit_khepri_topic_trie_v4.txt",
            "rabbit_khepri_topic_binding_v4.txt",
        ],
        "4.3.5-khepri" => &[
            "rabbit_khepri_topic_trie_v5.txt",
            "rabbit_khepri_topic_binding_v5.txt",
        ],
        _ => &[
            "rabbit_topic_trie_edge.txt",
            "rabbit_topic_trie_binding.txt",
        ],
    }
}

#[test]
fn a_folder_of_dumps_gives_the_faults_that_publishes_showed() {
    for broker in BROKERS {
        let damaged = format!("dumps/{broker}/damaged");
        assert_eq!(
            unrouted("check")
                .from([data(&damaged)])
                .json()
                .exits(1)
                .audit(),
            truth(&damaged),
            "{broker}"
        );
        let healthy = unrouted("check")
            .from([data(&format!("dumps/{broker}/healthy"))])
            .json()
            .exits(0);
        assert_eq!(healthy.audit(), set::<&str>([]), "{broker}");
    }
}

#[test]
fn the_trie_and_any_listing_of_bindings_are_enough() {
    for broker in BROKERS {
        for listing in ["list_bindings.txt", "bindings.json", "definitions.json"] {
            let check = |state| {
                let files = trie_files(broker)
                    .iter()
                    .chain([&listing])
                    .map(|file| data(&format!("dumps/{broker}/{state}/{file}")));
                unrouted("check").from(files).json()
            };
            let mut expected = truth(&format!("dumps/{broker}/damaged"));
            expected.retain(|line| line.contains(" events "));
            assert_eq!(
                check("damaged").exits(1).audit(),
                expected,
                "{broker} {listing}"
            );
            assert_eq!(
                check("healthy")
                    .exits(0)
                    .says(&["no routing table for", "jobs"])
                    .audit(),
                set::<&str>([])
            );
        }
    }
}

#[test]
fn a_dump_for_each_node_gives_findings_for_each_node() {
    let ran = unrouted("check")
        .from([data("dumps/natural-3.13.7")])
        .json()
        .exits(1);
    let [finding] = &ran.findings("dead-binding")[..] else {
        panic!("{ran:?}")
    };
    assert_eq!(
        (text(&finding["destination"]), texts(&finding["nodes"])),
        ("q0000", vec!["r10", "r11", "r12"])
    );

    let table = |state, name| {
        read(&format!(
            "dumps/3.13.7-mnesia/{state}/rabbit_topic_trie_{name}.txt"
        ))
    };
    let (files, folders) = (Scratch::new(), Scratch::new());
    for (node, state) in [
        ("node-1", "healthy"),
        ("node-2", "damaged"),
        ("node-3", "healthy"),
    ] {
        files.write(
            &format!("{node}.txt"),
            table(state, "binding") + &table(state, "edge"),
        );
        folders.write(&format!("{node}/edges.txt"), table(state, "edge"));
        folders.write(&format!("{node}/bindings.txt"), table(state, "binding"));
    }
    for scratch in [files, folders] {
        let ran = unrouted("check")
            .from([
                scratch.path(""),
                data("dumps/3.13.7-mnesia/healthy/list_bindings.txt"),
            ])
            .json()
            .exits(1);
        assert_eq!(
            ran.findings("dead-binding")
                .iter()
                .map(|finding| finding["nodes"].clone())
                .collect::<Vec<_>>(),
            vec![json!(["node-2"]); 3]
        );
    }
}

#[test]
fn paths_rebuilds_keys_by_walking_the_trie() {
    for broker in BROKERS {
        let files = trie_files(broker)
            .iter()
            .map(|file| data(&format!("dumps/{broker}/damaged/{file}")));
        let paths = unrouted("paths").from(files).json().exits(0).value();
        let keys = paths["paths"]
            .as_array()
            .unwrap()
            .iter()
            .map(|path| text(&path["routing_key"]));
        let mut expected = set(["", "cast.*", "n.*.done", "old.key", "t.café"]);
        if broker == "4.3.0-khepri" {
            // On v4 the row of the empty key names no exchange, so it takes a listing to place it.
            expected.remove("");
        }
        assert_eq!(set(keys), expected, "{broker}");
    }
    unrouted("paths")
        .from([data("listings/4.2.5/definitions.json")])
        .run()
        .exits(2)
        .says(&["no routing tables"]);
}

#[test]
fn half_of_what_an_audit_needs_never_passes() {
    let file = |name| data(&format!("dumps/3.13.7-mnesia/healthy/{name}.txt"));
    let check = |names: &[&'static str]| {
        unrouted("check")
            .from(names.iter().copied().map(file))
            .run()
            .exits(3)
    };
    check(&["list_bindings", "rabbit_topic_trie_edge"])
        .says(&["needs both", "rabbit_topic_trie_binding"]);
    check(&["rabbit_topic_trie_edge", "rabbit_topic_trie_binding"])
        .says(&["no listing of its bindings"]);
    check(&["list_bindings", "rabbit_khepri_topic_trie"]).says(&["are empty"]);
}

#[test]
fn an_exchange_whose_whole_trie_is_gone_is_not_passed_over() {
    let scratch = Scratch::new();
    let tables = ["edge", "binding"]
        .map(|name| scratch.write(&format!("rabbit_topic_trie_{name}.txt"), "[]\n"));
    let beside = |name: &str| {
        unrouted("check")
            .from(&tables)
            .from([data(&format!("dumps/3.13.7-mnesia/healthy/{name}"))])
            .json()
    };
    beside("list_bindings.txt")
        .exits(3)
        .says(&["if it is a topic exchange"]);
    assert_eq!(
        beside("definitions.json")
            .exits(1)
            .findings("dead-binding")
            .len(),
        7
    );
}

#[test]
fn a_ring_is_judged_by_who_owns_its_buckets() {
    let check = |buckets: &[(u8, &str)]| {
        let buckets: Vec<String> = buckets
            .iter()
            .map(|(n, queue)| format!(r#"{n} => {{resource,<<"/">>,queue,<<"{queue}">>}}"#))
            .collect();
        let ring = format!(
            r#"[{{chx_hash_ring,{{resource,<<"/">>,exchange,<<"x">>}},#{{{}}},2}}]"#,
            buckets.join(",")
        );
        unrouted("check --from -")
            .stdin(format!(
                "source_name\tdestination_name\trouting_key\nx\ta\t1\nx\tb\t1\n{ring}"
            ))
            .json()
            .audit()
    };
    assert_eq!(check(&[(0, "a"), (1, "b")]), set::<&str>([]));
    assert_eq!(
        check(&[(0, "a"), (5, "b")]),
        set(["broken-ring / x - -", "dead-binding / x b 1"])
    );
}
