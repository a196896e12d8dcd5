//! The topic tables of RabbitMQ 4.3, from brokers built from the tags v4.3.0 (v4) and v4.3.5 (v5).
//!
//! In v4 all topic exchanges share one root, so a binding with the empty key applies to them all.
//! In the healthy samples, exchange `events` of vhost `lab` has such a binding to queue `other`.
//! For damage that the samples lack, a test edits one captured row.
//!
//! The trie is the routing table of a topic exchange: a tree with one edge for each word of a key.
//! v4 and v5 are two layouts of it. A dump is a table as `rabbitmqctl eval` prints it, and its
//! `truth.json` says which queues real publishes reached.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use unrouted_core::explain::{Explainer, Question};
use unrouted_core::import::{Chosen, Importer, decode};
use unrouted_core::{Message, Outcome, Table};

use crate::dumps::{trie_files, truth};
use crate::support::{Ran, Run, data, read, set, text, texts, unrouted};

const V4: &str = "4.3.0-khepri";
const V5: &str = "4.3.5-khepri";

/// The path of a snapshot. `state` is "healthy" or "damaged".
fn snapshot(broker: &str, state: &str) -> String {
    data(&format!("snapshots/{broker}-{state}.json.gz"))
}

fn healthy(broker: &str) -> String {
    snapshot(broker, "healthy")
}

fn healthy_as_text(broker: &str) -> String {
    let gzipped = std::fs::read(healthy(broker)).unwrap();
    decode("snapshot", gzipped).unwrap()
}

/// Explains a message with the empty key to `amq.topic`, which has no bindings of its own.
fn explain_empty_key(vhost: &str) -> Run {
    unrouted("explain --exchange amq.topic --routing-key= --vhost").args([vhost])
}

#[test]
fn a_snapshot_gives_the_faults_that_publishes_showed() {
    for broker in [V4, V5] {
        let check = |state| unrouted("check").from([snapshot(broker, state)]).json();
        let faults = truth(&format!("dumps/{broker}/damaged"));
        assert_eq!(
            check("damaged").exits(1).damage_findings(),
            faults,
            "{broker}"
        );
        assert_eq!(
            check("healthy").exits(0).damage_findings(),
            BTreeSet::new(),
            "{broker}"
        );
    }
}

#[test]
fn explain_agrees_with_the_publishes() {
    for broker in [V4, V5] {
        assert_explain_agrees(broker, "healthy");
        assert_explain_agrees(broker, "damaged");
    }
}

fn assert_explain_agrees(broker: &str, state: &str) {
    let recorded = read(&format!("dumps/{broker}/{state}/truth.json"));
    let recorded: Value = serde_json::from_str(&recorded).unwrap();
    for probe in recorded["probes"].as_array().unwrap() {
        // The headers that were sent to this exchange are not recorded.
        if probe["exchange"] == "match" {
            continue;
        }
        let key = text(&probe["key"]).replace(['*', '#'], "any");
        let answer = unrouted("explain --vhost lab")
            .args(["--exchange", text(&probe["exchange"])])
            .args(["--routing-key", &key])
            .args(["--queue", text(&probe["queue"])])
            .from([snapshot(broker, state)])
            .json()
            .value();
        assert_eq!(
            answer["reaches_intended"], probe["delivered"],
            "{broker} {state} {probe}"
        );
    }
}

/// Checks the healthy dump after replacing the one occurrence of `old` in its trie.
fn check_edited(broker: &str, old: &str, new: &str) -> Ran {
    let read_dump = |file: &str| read(&format!("dumps/{broker}/healthy/{file}"));
    let mut trie = String::new();
    for file in trie_files(broker) {
        trie += &read_dump(file);
        trie.push('\n');
    }
    assert_eq!(trie.matches(old).count(), 1, "{old}");
    let paste = read_dump("list_bindings.txt") + &trie.replace(old, new);
    unrouted("check --from -").stdin(paste).json()
}

#[test]
fn a_count_that_is_too_low_makes_the_bindings_below_it_fragile() {
    let fragile = set([
        "fragile-binding lab events exact m.event.provisioning.completed",
        "fragile-binding lab events prov m.event.provisioning.#",
    ]);
    // Each piece is the end of the id of the trie node `m.event.provisioning`, and its count.
    assert_eq!(
        check_edited(V4, "148338>,2}", "148338>,1}").damage_findings(),
        fragile
    );
    assert_eq!(
        check_edited(V5, "230083>,2}", "230083>,1}").damage_findings(),
        fragile
    );
}

#[test]
fn a_wrong_row_on_the_root_is_found_though_v4_names_no_exchange_for_it() {
    // `empty_key` is the empty key as each dump prints it, with the white space after it.
    for (broker, empty_key, exchange) in [(V4, "<<>>,", "amq.topic"), (V5, "<<>>,\n   ", "events")]
    {
        // The edit points the empty key's row at `prov`. So the binding to `other` is dead, and the
        // row is a stale route, which on v4 is reported for `amq.topic`.
        let row = |queue| format!(r#"{empty_key}{{resource,<<"lab">>,queue,<<"{queue}">>}}"#);
        let expected = set([
            "dead-binding lab events other ".into(),
            format!("stale-route lab {exchange} prov "),
        ]);
        assert_eq!(
            check_edited(broker, &row("other"), &row("prov")).damage_findings(),
            expected
        );
    }
}

#[test]
fn the_empty_key_is_a_risk_only_on_v4() {
    let check = |broker| unrouted("check").from([healthy(broker)]).json();
    assert_eq!(check(V4).findings("shared-empty-key").len(), 1);
    assert_eq!(check(V5).findings("shared-empty-key").len(), 0);
}

#[test]
fn on_v4_the_empty_key_reaches_the_bindings_of_other_exchanges() {
    for source in [healthy(V4), data(&format!("dumps/{V4}/healthy"))] {
        let answer = explain_empty_key("lab")
            .from([&source])
            .json()
            .exits(0)
            .value();
        assert_eq!(texts(&answer["queues"]), ["other"]);
        assert_eq!(answer["hints"][0]["cause"], "shared-empty-key");

        // Other keys and other types of exchange are not affected.
        for command_line in [
            "explain --exchange amq.topic --routing-key a --vhost lab",
            "explain --exchange amq.direct --routing-key= --vhost lab",
        ] {
            unrouted(command_line).from([&source]).run().exits(1);
        }
    }
}

#[test]
fn on_v5_the_empty_key_stays_in_its_exchange() {
    for vhost in ["lab", "/"] {
        let answer = explain_empty_key(vhost).from([healthy(V5)]).json().exits(1);
        assert_eq!(answer.value()["outcome"], "unroutable");
    }
}

#[test]
fn on_v4_the_empty_key_reaches_other_vhosts() {
    let answer = explain_empty_key("/")
        .from([healthy(V4)])
        .json()
        .exits(0)
        .value();
    assert_eq!(answer["outcome"], "routed");
    assert_eq!(texts(&answer["queues"]), ["other"]);
    assert_eq!(
        answer["trace"]["departures"][0]["other_vhosts"],
        json!([{"vhost": "lab", "queue": "other"}])
    );

    // `--queue` means the queue of that name in the vhost that was asked about.
    explain_empty_key("/")
        .args(["--queue", "other"])
        .from([healthy(V4)])
        .run()
        .exits(1)
        .says(&[
            "goes to queue \"other\" in vhost \"lab\", but not to queue \"other\"",
            "topic_binding_projection_v5",
        ]);

    let survey = unrouted("explain --exchange amq.topic --keys # --vhost /")
        .from([healthy(V4)])
        .json()
        .says(&["another vhost"])
        .value();
    assert!(!texts(&survey["dropped"]).contains(&""));
}

#[test]
fn on_v4_the_empty_key_goes_on_through_an_exchange_of_another_vhost() {
    let edited = healthy_as_text(V4).replace(
        r#""shared_root":[{"kind":"queue","name":"other"}]"#,
        r#""shared_root":[{"kind":"exchange","name":"cast"}]"#,
    );
    let answer = explain_empty_key("/")
        .args(["--from", "-"])
        .stdin(edited)
        .json()
        .value();
    assert_eq!(
        answer["trace"]["departures"][0]["other_vhosts"],
        json!([{"vhost": "lab", "queue": "audit"}])
    );
}

/// The healthy snapshot, in which `amq.topic` of vhost `/` now has the alternate exchange
/// `amq.fanout`, which is bound to a new queue `strays`.
fn with_alternate(broker: &str) -> String {
    let mut file: Value = serde_json::from_str(&healthy_as_text(broker)).unwrap();
    // A snapshot stores each map as a list of `[name, value]`.
    let vhost = &mut file["vhosts"][0][1];
    vhost["queues"] = json!([["strays", {"arguments": [], "policy": "nothing"}]]);
    vhost["bindings"] = json!([["amq.fanout", [["", "queue", "strays", []]]]]);

    let exchanges = vhost["exchanges"].as_array_mut().unwrap();
    let topic = exchanges
        .iter_mut()
        .find(|entry| entry[0] == "amq.topic")
        .unwrap();
    topic[1]["arguments"] = json!([["alternate-exchange", {"longstr": "amq.fanout"}]]);

    let fanout_tables = json!({"listing": "as-declared", "by_source": "as-declared"});
    let vhosts_on_node = file["nodes"][0]["vhosts"].as_array_mut().unwrap();
    vhosts_on_node.push(json!(["/", {"exchanges": [["amq.fanout", fanout_tables]]}]));
    file.to_string()
}

#[test]
fn on_v4_a_match_in_another_vhost_keeps_the_empty_key_from_the_alternate() {
    let explain = |broker| {
        explain_empty_key("/")
            .args(["--queue", "strays", "--from", "-"])
            .stdin(with_alternate(broker))
            .run()
    };
    explain(V4)
        .exits(1)
        .says(&["keeps the message from the alternate exchange \"amq.fanout\""]);
    explain(V5).exits(0);

    let contract =
        "[[route]]\nvhost = '/'\nexchange = 'amq.topic'\nkeys = '#'\nreaches = ['strays']";
    let check = |broker| {
        unrouted("check --from - --expect")
            .file("routes.toml", contract)
            .stdin(with_alternate(broker))
            .run()
    };
    check(V4)
        .exits(1)
        .says(&["broken-route", "share the empty key"]);
    check(V5).exits(0);
}

#[test]
fn on_v4_the_empty_key_breaks_a_contract_that_forbids_the_queue() {
    let contract =
        "[[route]]\nvhost = 'lab'\nexchange = 'amq.topic'\nkeys = '#'\nnever = ['other']";
    let check = |broker| {
        unrouted("check --expect")
            .file("routes.toml", contract)
            .from([healthy(broker)])
            .json()
    };
    let broken = check(V4).exits(1).findings("broken-route");
    assert_eq!(broken[0]["witness_key"], "");
    check(V5).exits(0);
}

#[test]
fn a_user_is_not_told_of_queues_in_a_vhost_that_they_may_not_see() {
    let mut importer = Importer::default();
    importer
        .add("snapshot", healthy_as_text(V4).into_bytes(), Chosen::ByName)
        .unwrap();
    let snapshot = importer.finish(None).unwrap();
    let message = Message {
        exchange: b"amq.topic",
        routing_key: b"",
        headers: &Table::default(),
    };
    let question = Question {
        vhost: b"/",
        message,
        intended: None,
    };
    let answer = Explainer::new(&snapshot)
        .restricted(|vhost| vhost == b"/")
        .explain(&question);
    assert_eq!(answer.outcome, Outcome::Unknown);
    let json = serde_json::to_string(&answer).unwrap();
    assert!(
        !json.contains("\"lab") && !json.contains("\"other"),
        "{json}"
    );
}
