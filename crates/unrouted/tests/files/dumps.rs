//! Checks of table dumps, compared with what real publishes reached when the dumps were taken.
//!
//! A dump is a routing table as `rabbitmqctl eval` prints it. The `truth.json` beside it lists the
//! test publishes (`probes`) and the faults that were caused (`injected`). The trie is the routing
//! table of a topic exchange: a tree with one edge for each word of a key.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Ran, Scratch, data, read, set, text, texts, unrouted};

pub(crate) const BROKERS: [&str; 7] = [
    "3.8.19-mnesia",
    "3.13.7-mnesia",
    "4.1.3-khepri",
    "4.2.2-khepri",
    "4.2.5-khepri",
    "4.3.0-khepri",
    "4.3.5-khepri",
];

/// The findings that a folder's `truth.json` calls for, in the form of [`Ran::damage_findings`].
pub(crate) fn truth(folder: &str) -> BTreeSet<String> {
    let truth: Value = serde_json::from_str(&read(&format!("{folder}/truth.json"))).unwrap();
    let mut findings = BTreeSet::new();
    for probe in truth["probes"].as_array().unwrap() {
        if probe["delivered"] == false {
            let exchange = text(&probe["exchange"]);
            let queue = text(&probe["queue"]);
            let key = text(&probe["key"]);
            findings.insert(format!("dead-binding lab {exchange} {queue} {key}"));
        }
    }
    for fault in truth["injected"].as_array().unwrap() {
        // Each fault is `[kind, exchange, queue, key]`.
        if fault[0] == "stale_trie" {
            let exchange = text(&fault[1]);
            let queue = text(&fault[2]);
            let key = text(&fault[3]);
            findings.insert(format!("stale-route lab {exchange} {queue} {key}"));
        }
    }
    findings
}

/// The files that hold the topic trie of one of the [`BROKERS`].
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

/// The paths of a broker's trie files. `state` is "healthy" or "damaged".
fn trie_paths(broker: &str, state: &str) -> Vec<String> {
    let files = trie_files(broker).iter();
    files
        .map(|file| data(&format!("dumps/{broker}/{state}/{file}")))
        .collect()
}

fn healthy_mnesia_path(file: &str) -> String {
    data(&format!("dumps/3.13.7-mnesia/healthy/{file}"))
}

#[test]
fn a_folder_of_dumps_gives_the_faults_that_publishes_showed() {
    let check = |folder: &str| unrouted("check").from([data(folder)]).json();
    for broker in BROKERS {
        let damaged = format!("dumps/{broker}/damaged");
        assert_eq!(
            check(&damaged).exits(1).damage_findings(),
            truth(&damaged),
            "{broker}"
        );

        let healthy = format!("dumps/{broker}/healthy");
        assert_eq!(
            check(&healthy).exits(0).damage_findings(),
            BTreeSet::new(),
            "{broker}"
        );
    }
}

#[test]
fn the_trie_and_any_listing_of_bindings_are_enough_to_check_topic_exchanges() {
    for broker in BROKERS {
        let mut topic_faults = truth(&format!("dumps/{broker}/damaged"));
        // `events` is the topic exchange with the faults.
        topic_faults.retain(|finding| finding.contains(" events "));

        for listing in ["list_bindings.txt", "bindings.json", "definitions.json"] {
            let check = |state| {
                unrouted("check")
                    .from(trie_paths(broker, state))
                    .from([data(&format!("dumps/{broker}/{state}/{listing}"))])
                    .json()
            };
            let damaged = check("damaged").exits(1);
            assert_eq!(
                damaged.damage_findings(),
                topic_faults,
                "{broker} {listing}"
            );

            let healthy = check("healthy")
                .exits(0)
                .says(&["no routing table for", "jobs"]);
            assert_eq!(healthy.damage_findings(), BTreeSet::new());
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
    assert_eq!(finding["destination"], "q0000");
    assert_eq!(texts(&finding["nodes"]), ["r10", "r11", "r12"]);
}

#[test]
fn a_file_or_a_folder_can_name_the_node() {
    let file_for_each_node = Scratch::new();
    let folder_for_each_node = Scratch::new();
    for (node, state) in [
        ("node-1", "healthy"),
        ("node-2", "damaged"),
        ("node-3", "healthy"),
    ] {
        let folder = format!("dumps/3.13.7-mnesia/{state}");
        let edges = read(&format!("{folder}/rabbit_topic_trie_edge.txt"));
        let bindings = read(&format!("{folder}/rabbit_topic_trie_binding.txt"));
        file_for_each_node.write(&format!("{node}.txt"), format!("{bindings}{edges}"));
        folder_for_each_node.write(&format!("{node}/edges.txt"), edges);
        folder_for_each_node.write(&format!("{node}/bindings.txt"), bindings);
    }
    for scratch in [file_for_each_node, folder_for_each_node] {
        let dead = unrouted("check")
            .from([scratch.path(""), healthy_mnesia_path("list_bindings.txt")])
            .json()
            .exits(1)
            .findings("dead-binding");
        // The damaged sample has three dead topic bindings.
        assert_eq!(dead.len(), 3);
        for finding in dead {
            assert_eq!(finding["nodes"], json!(["node-2"]));
        }
    }
}

#[test]
fn paths_rebuilds_keys_by_walking_the_trie() {
    for broker in BROKERS {
        let output = unrouted("paths")
            .from(trie_paths(broker, "damaged"))
            .json()
            .exits(0)
            .value();
        let paths = output["paths"].as_array().unwrap();
        let keys = set(paths.iter().map(|path| text(&path["routing_key"])));

        let mut expected = set(["", "cast.*", "n.*.done", "old.key", "t.café"]);
        if broker == "4.3.0-khepri" {
            // In trie v4 the row of the empty key names no exchange. Only a listing shows which.
            expected.remove("");
        }
        assert_eq!(keys, expected, "{broker}");
    }
}

#[test]
fn paths_needs_routing_tables() {
    unrouted("paths")
        .from([data("listings/4.2.5/definitions.json")])
        .run()
        .exits(2)
        .says(&["no routing tables"]);
}

#[test]
fn half_of_the_files_that_a_check_needs_never_passes() {
    let check = |files: [&str; 2]| unrouted("check").from(files.map(healthy_mnesia_path)).run();
    check(["list_bindings.txt", "rabbit_topic_trie_edge.txt"])
        .exits(3)
        .says(&["needs both", "rabbit_topic_trie_binding"]);
    check([
        "rabbit_topic_trie_edge.txt",
        "rabbit_topic_trie_binding.txt",
    ])
    .exits(3)
    .says(&["no listing of its bindings"]);
    check(["list_bindings.txt", "rabbit_khepri_topic_trie.txt"])
        .exits(3)
        .says(&["are empty"]);
}

#[test]
fn an_exchange_that_lost_all_of_its_trie_is_not_skipped() {
    let scratch = Scratch::new();
    let empty_trie = [
        scratch.write("rabbit_topic_trie_edge.txt", "[]\n"),
        scratch.write("rabbit_topic_trie_binding.txt", "[]\n"),
    ];
    let check_with = |file| {
        unrouted("check")
            .from(&empty_trie)
            .from([healthy_mnesia_path(file)])
            .json()
    };

    // A listing of bindings does not give the types of the exchanges. Definitions do.
    check_with("list_bindings.txt")
        .exits(3)
        .says(&["If it is a topic exchange"]);
    let dead = check_with("definitions.json")
        .exits(1)
        .findings("dead-binding");
    // The trie is empty, so all seven topic bindings are dead.
    assert_eq!(dead.len(), 7);
}

/// Checks an exchange with bindings to the queues `a` and `b`. `buckets` has the number and the
/// queue of each bucket in its hash ring.
fn check_ring(buckets: &[(u8, &str)]) -> Ran {
    let mut entries = Vec::new();
    for (number, queue) in buckets {
        entries.push(format!(
            r#"{number} => {{resource,<<"/">>,queue,<<"{queue}">>}}"#
        ));
    }
    let entries = entries.join(",");
    let exchange = r#"{resource,<<"/">>,exchange,<<"x">>}"#;
    // The last field says that the ring has two buckets, which must be numbered 0 and 1.
    let ring = format!("[{{chx_hash_ring,{exchange},#{{{entries}}},2}}]");
    let listing = "source_name\tdestination_name\trouting_key\nx\ta\t1\nx\tb\t1\n";
    unrouted("check --from -")
        .stdin(format!("{listing}{ring}"))
        .json()
}

#[test]
fn a_ring_is_broken_if_a_bucket_has_no_destination() {
    assert_eq!(
        check_ring(&[(0, "a"), (1, "b")]).damage_findings(),
        BTreeSet::new()
    );
    assert_eq!(
        check_ring(&[(0, "a"), (5, "b")]).damage_findings(),
        set(["broken-ring / x - -", "dead-binding / x b 1"])
    );
}
