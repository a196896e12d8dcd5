//! The topic tables of RabbitMQ 4.3, as brokers built from the tags v4.3.0 (v4) and v4.3.5 (v5) held them.
//!
//! Damage that the samples lack is made by editing one captured row.

use serde_json::{Value, json};
use unrouted_core::explain::{Explainer, Question};
use unrouted_core::import::{Chosen, Importer, decode};
use unrouted_core::{Message, Outcome, Table};

use crate::dumps::{trie_files, truth};
use crate::support::{Ran, Run, data, read, set, text, texts, unrouted};

const V4: &str = "4.3.0-khepri";
const V5: &str = "4.3.5-khepri";

fn snapshot(broker: &str, state: &str) -> String {
    data(&format!("snapshots/{broker}-{state}.json.gz"))
}

#[test]
fn a_snapshot_gives_the_faults_that_publishes_showed() {
    for broker in [V4, V5] {
        let check = |state| unrouted("check").from([snapshot(broker, state)]).json();
        assert_eq!(
            check("damaged").exits(1).audit(),
            truth(&format!("dumps/{broker}/damaged")),
            "{broker}"
        );
        assert_eq!(
            check("healthy").exits(0).audit(),
            set::<&str>([]),
            "{broker}"
        );
    }
}

#[test]
fn explain_agrees_with_the_publishes() {
    for (broker, state) in [
        (V4, "healthy"),
        (V4, "damaged"),
        (V5, "healthy"),
        (V5, "damaged"),
    ] {
        let truth: Value =
            serde_json::from_str(&read(&format!("dumps/{broker}/{state}/truth.json"))).unwrap();
        // The headers that were sent to `match` are not recorded.
        for probe in truth["probes"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|probe| probe["exchange"] != "match")
        {
            let key = text(&probe["key"]).replace(['*', '#'], "any");
            let answer = unrouted("explain --vhost lab --exchange")
                .args([
                    text(&probe["exchange"]),
                    "--routing-key",
                    &key,
                    "--queue",
                    text(&probe["queue"]),
                ])
                .from([snapshot(broker, state)])
                .json();
            assert_eq!(
                answer.value()["reaches_intended"],
                probe["delivered"],
                "{broker} {state} {probe}"
            );
        }
    }
}

/// Checks the healthy dump with one piece of its edges or its bindings replaced.
fn check_edited(broker: &str, old: &str, new: &str) -> Ran {
    let file = |name: &str| read(&format!("dumps/{broker}/healthy/{name}"));
    let tables: String = trie_files(broker)
        .iter()
        .map(|name| file(name) + "\n")
        .collect();
    assert_eq!(tables.matches(old).count(), 1, "{old}");
    unrouted("check --from -")
        .stdin(file("list_bindings.txt") + &tables.replace(old, new))
        .json()
}

#[test]
fn a_count_that_is_too_low_makes_the_bindings_below_it_fragile() {
    for (broker, provisioning) in [(V4, "148338>"), (V5, "230083>")] {
        assert_eq!(
            check_edited(
                broker,
                &format!("{provisioning},2}}"),
                &format!("{provisioning},1}}")
            )
            .audit(),
            set([
                "fragile-binding lab events exact m.event.provisioning.completed",
                "fragile-binding lab events prov m.event.provisioning.#"
            ])
        );
    }
}

#[test]
fn a_wrong_row_on_the_root_is_found_though_v4_names_no_exchange_for_it() {
    for (broker, before, exchange) in [(V4, "<<>>,", "amq.topic"), (V5, "<<>>,\n   ", "events")] {
        let row = |queue| format!(r#"{before}{{resource,<<"lab">>,queue,<<"{queue}">>}}"#);
        assert_eq!(
            check_edited(broker, &row("other"), &row("prov")).audit(),
            set([
                "dead-binding lab events other ".into(),
                format!("stale-route lab {exchange} prov ")
            ])
        );
    }
}

#[test]
fn the_empty_key_is_a_risk_only_on_v4() {
    let warnings = |broker| {
        unrouted("check")
            .from([snapshot(broker, "healthy")])
            .json()
            .findings("shared-empty-key")
    };
    assert_eq!([V4, V5].map(|broker| warnings(broker).len()), [1, 0]);
}

/// In the healthy samples, queue `other` of vhost `lab` is bound to exchange `events` with the empty key.
fn empty_key(vhost: &str) -> Run {
    unrouted("explain --exchange amq.topic --routing-key= --vhost").args([vhost])
}

#[test]
fn on_v4_the_empty_key_reaches_the_bindings_of_other_exchanges() {
    for source in [
        snapshot(V4, "healthy"),
        data(&format!("dumps/{V4}/healthy")),
    ] {
        let answer = empty_key("lab").from([&source]).json().exits(0).value();
        assert_eq!(
            (texts(&answer["queues"]), text(&answer["hints"][0]["cause"])),
            (vec!["other"], "shared-empty-key")
        );
        unrouted("explain --exchange amq.topic --routing-key a --vhost lab")
            .from([&source])
            .run()
            .exits(1);
        unrouted("explain --exchange amq.direct --routing-key= --vhost lab")
            .from([&source])
            .run()
            .exits(1);
    }
    assert_eq!(
        empty_key("lab")
            .from([snapshot(V5, "healthy")])
            .json()
            .exits(1)
            .value()["outcome"],
        "unroutable"
    );
}

#[test]
fn on_v4_the_empty_key_reaches_other_vhosts() {
    let answer = empty_key("/")
        .from([snapshot(V4, "healthy")])
        .json()
        .exits(0)
        .value();
    assert_eq!(
        (text(&answer["outcome"]), texts(&answer["queues"])),
        ("routed", vec!["other"])
    );
    assert_eq!(
        answer["trace"]["departures"][0]["other_vhosts"],
        json!([{"vhost": "lab", "queue": "other"}])
    );
    // The intended queue is one of the vhost that was asked about.
    empty_key("/")
        .args(["--queue", "other"])
        .from([snapshot(V4, "healthy")])
        .run()
        .exits(1)
        .says(&[
            "routed to queue \"other\" in vhost \"lab\", and not to queue \"other\"",
            "topic_binding_projection_v5",
        ]);
    assert_eq!(
        empty_key("/")
            .from([snapshot(V5, "healthy")])
            .json()
            .exits(1)
            .value()["outcome"],
        "unroutable"
    );

    let survey = unrouted("explain --exchange amq.topic --keys # --vhost /")
        .from([snapshot(V4, "healthy")])
        .json();
    assert!(!texts(&survey.says(&["another vhost"]).value()["dropped"]).contains(&""));
}

fn snapshot_text(broker: &str) -> String {
    decode(
        "snapshot",
        std::fs::read(snapshot(broker, "healthy")).unwrap(),
    )
    .unwrap()
}

#[test]
fn on_v4_the_empty_key_goes_on_through_an_exchange_of_another_vhost() {
    let edited = snapshot_text(V4).replace(
        r#""shared_root":[{"kind":"queue","name":"other"}]"#,
        r#""shared_root":[{"kind":"exchange","name":"cast"}]"#,
    );
    let answer = empty_key("/")
        .args(["--from", "-"])
        .stdin(edited)
        .json()
        .value();
    assert_eq!(
        answer["trace"]["departures"][0]["other_vhosts"],
        json!([{"vhost": "lab", "queue": "audit"}])
    );
}

#[test]
fn on_v4_a_match_in_another_vhost_keeps_the_empty_key_from_the_alternate() {
    let with_alternate = |broker| {
        let mut file: Value = serde_json::from_str(&snapshot_text(broker)).unwrap();
        let vhost = &mut file["vhosts"][0][1];
        vhost["queues"] = json!([["strays", {"arguments": [], "policy": "nothing"}]]);
        vhost["bindings"] = json!([["amq.fanout", [["", "queue", "strays", []]]]]);
        let topic = vhost["exchanges"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .find(|own| own[0] == "amq.topic")
            .unwrap();
        topic[1]["arguments"] = json!([["alternate-exchange", {"longstr": "amq.fanout"}]]);
        let tables = json!({"exchanges": [["amq.fanout", {"listing": "as-declared", "by_source": "as-declared"}]]});
        file["nodes"][0]["vhosts"]
            .as_array_mut()
            .unwrap()
            .push(json!(["/", tables]));
        file.to_string()
    };
    let explain = |broker| {
        empty_key("/")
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
    };
    check(V4)
        .run()
        .exits(1)
        .says(&["broken-route", "share the empty key"]);
    check(V5).run().exits(0);
}

#[test]
fn on_v4_the_empty_key_breaks_a_contract_that_bars_the_queue() {
    let contract =
        "[[route]]\nvhost = 'lab'\nexchange = 'amq.topic'\nkeys = '#'\nnever = ['other']";
    let check = |broker| {
        unrouted("check --expect")
            .file("routes.toml", contract)
            .from([snapshot(broker, "healthy")])
    };
    assert_eq!(
        check(V4).json().exits(1).findings("broken-route")[0]["witness_key"],
        ""
    );
    check(V5).run().exits(0);
}

#[test]
fn a_reader_is_not_told_of_queues_in_a_vhost_that_it_may_not_see() {
    let mut importer = Importer::default();
    importer
        .add("snapshot", snapshot_text(V4).into_bytes(), Chosen::ByName)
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
