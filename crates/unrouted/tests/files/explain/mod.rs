//! `explain` gives the routes that real brokers took, and says where it cannot know them.
//!
//! A hint is a reason that `explain` gives why a message misses a queue.
//!
//! Topologies are in the short form of `crate::topology`: each entry declares an exchange ("x"), a
//! queue ("q"), a binding to a queue ("b") or to an exchange ("e"), or a policy ("p").

mod batch;
mod times;

use serde_json::{Value, json};

use crate::support::{agrees_with_broker, data, read, text, texts, unrouted};
use crate::topology::on_topology;

#[test]
fn every_recorded_message_gets_the_queues_that_it_really_reached() {
    for version in ["3.10.8", "4.2.5"] {
        let cases = format!("recordings/{version}/cases.jsonl");
        let definitions = format!("recordings/{version}/definitions.json");
        let answers = unrouted("explain --batch")
            .args([data(&cases)])
            .from([data(&definitions)])
            .json()
            .exits(0)
            .says(&["read as void"])
            .lines();
        // Each recording has 1,500 messages.
        assert_eq!(answers.len(), 1500);
        for (case, answer) in read(&cases).lines().zip(&answers) {
            agrees_with_broker(&serde_json::from_str(case).unwrap(), answer);
        }
    }
}

/// A problem that somebody reported in public, and the first hint that it must get.
struct PublicReport {
    /// The folder in `tests/data/reports`.
    folder: &'static str,
    cause: &'static str,
    phrase: &'static str,
}

const PUBLIC_REPORTS: &[PublicReport] = &[
    PublicReport {
        folder: "alternate-argument-misspelt",
        cause: "misspelt-argument",
        phrase: "\"alternate_exchange\"",
    },
    PublicReport {
        folder: "alternate-on-default-exchange",
        cause: "alternate-on-default-exchange",
        phrase: "never uses",
    },
    PublicReport {
        folder: "amq-default-spelled-out",
        cause: "amq-default",
        phrase: "publish to exchange \"\"",
    },
    PublicReport {
        folder: "audit-binding-hides-the-miss",
        cause: "alternate-suppressed",
        phrase: "\"#\" -> queue \"audit\"",
    },
    PublicReport {
        folder: "dead-letter-keeps-its-key",
        cause: "dead-letter-path",
        phrase: "keeps its own key, \"thumbnails\"",
    },
    PublicReport {
        folder: "default-exchange-key-is-not-a-queue",
        cause: "default-exchange",
        phrase: "publish with key \"mailer\"",
    },
    PublicReport {
        folder: "empty-key-on-direct",
        cause: "empty-key",
        phrase: "\"shipping_labels\"",
    },
    PublicReport {
        folder: "hash-on-direct",
        cause: "wildcard-on-direct",
        phrase: "with key \"invoice.sent\"",
    },
    PublicReport {
        folder: "header-number-vs-string",
        cause: "header-type",
        phrase: "the number 7",
    },
    PublicReport {
        folder: "mqtt-slash-in-amqp-key",
        cause: "separator",
        phrase: "publish with key \"lobby.screen\"",
    },
    PublicReport {
        folder: "policy-overshadowed",
        cause: "hidden-policy",
        phrase: "policy \"provider-default\" hides",
    },
    PublicReport {
        folder: "queue-in-other-vhost",
        cause: "other-vhost",
        phrase: "connect to vhost \"/\"",
    },
    PublicReport {
        folder: "queue-name-trailing-space",
        cause: "white-space",
        phrase: "\"payroll \"",
    },
    PublicReport {
        folder: "reply-queue-gone",
        cause: "default-exchange",
        phrase: "no queue \"reply_5f0c\"",
    },
    PublicReport {
        folder: "second-binding-not-restored",
        cause: "no-matching-binding",
        phrase: "with key \"ITEM_REMOVED\"",
    },
    PublicReport {
        folder: "star-is-one-word",
        cause: "too-many-words",
        phrase: "\"depot.north.#.scanned\"",
    },
    PublicReport {
        folder: "task-name-as-key",
        cause: "no-matching-binding",
        phrase: "publish with key \"shop\"",
    },
    PublicReport {
        folder: "wildcard-in-published-key",
        cause: "wildcard-in-key",
        phrase: "publish with key \"till.4\"",
    },
    PublicReport {
        folder: "x-header-any-matches-nothing",
        cause: "x-header",
        phrase: "any-with-x",
    },
];

#[test]
fn every_reported_problem_gets_its_cause_as_the_first_hint() {
    let folders = std::fs::read_dir(data("reports")).unwrap();
    assert_eq!(folders.count(), PUBLIC_REPORTS.len());
    for report in PUBLIC_REPORTS {
        let folder = format!("reports/{}", report.folder);
        let mut case: Value = serde_json::from_str(&read(&format!("{folder}/case.json"))).unwrap();
        case["queue"] = case["intended_queue"].clone();
        let answer = unrouted("explain --batch -")
            .from([data(&format!("{folder}/definitions.json"))])
            .stdin(case.to_string())
            .json()
            .exits(0)
            .value();
        let hint = &answer["hints"][0];
        assert_eq!(answer["queues"], case["queues"], "{folder}");
        assert_eq!(hint["cause"], report.cause, "{folder}: {}", answer["hints"]);
        assert!(
            text(&hint["message"]).contains(report.phrase),
            "{folder}: {hint}"
        );
    }
}

#[test]
fn each_nodes_real_route_is_shown_beside_the_declared_one() {
    let explain = |state, message| {
        unrouted(&format!("explain --vhost lab {message}"))
            .from([data(&format!("dumps/3.13.7-mnesia/{state}"))])
    };
    let job = "--exchange jobs --routing-key run --queue exact";

    let healthy = explain("healthy", job).json().exits(0).value();
    assert_eq!(texts(&healthy["queues"]), ["exact", "other"]);

    let damaged = explain("damaged", job).json().exits(1).value();
    assert_eq!(texts(&damaged["queues"]), ["other"]);
    assert_eq!(damaged["hints"][0]["cause"], "dead-binding");
    let first_match = &damaged["trace"]["hops"][0]["matched"][0];
    assert_eq!(first_match["dead_on"], json!(["the dumped node"]));

    explain("damaged", "--exchange events --routing-key m.event.x")
        .run()
        .exits(1)
        .says(&["UNROUTABLE:", "Real path on"]);
    // A stale route: the binding is not listed, but the message does reach a queue.
    explain("damaged", "--exchange events --routing-key old.key")
        .run()
        .exits(0)
        .says(&["\"other\"", "which is not listed"]);
}

#[test]
fn plugin_exchanges_are_followed_as_far_as_their_routing_is_known() {
    let topology = json!([
        ["x", "later", "x-delayed-message", {"x-delayed-type": "topic"}],
        ["b", "later", "a", "a.*"],
        ["x", "ring", "x-consistent-hash"],
        ["b", "ring", "a", "1"],
        ["b", "ring", "b", "1"],
        ["x", "history", "x-recent-history"],
        ["b", "history", "a", "k"],
        ["x", "odd", "x-lvc"],
        ["b", "odd", "a", "a.b"],
        ["x", "front", "fanout"],
        ["b", "front", "b", ""],
        ["e", "front", "odd", ""],
    ]);
    let explain = |exchange| {
        on_topology(&topology, "explain --routing-key a.b --exchange")
            .args([exchange])
            .json()
    };

    let delayed = explain("later").exits(0).says(&["proves nothing"]).value();
    assert_eq!(texts(&delayed["queues"]), ["a"]);

    let history = explain("history").exits(0).value();
    assert_eq!(texts(&history["queues"]), ["a"]);

    // A hash ring picks one of its queues, so both are only candidates.
    let ring = explain("ring").exits(0).value();
    assert_eq!(ring["queues"], json!([]));
    assert_eq!(ring["candidates"], json!(["a", "b"]));

    // The routing of `x-lvc` is not known, and "front" leads into it.
    for exchange in ["odd", "front"] {
        let answer = explain(exchange).exits(3).says(&["x-lvc"]).value();
        assert_eq!(answer["outcome"], "unknown");
    }
}

#[test]
fn a_policy_tie_is_ambiguous_only_where_it_matters() {
    let topology = json!([
        ["x", "x", "direct"],
        ["b", "x", "q", "k"],
        ["x", "ae", "fanout"],
        ["b", "ae", "strays", ""],
        ["p", "one", "^x$", 0, {"alternate-exchange": "ae"}],
        ["p", "this and that", "^(?!amq)x", 0, {"max-length": 1}],
    ]);
    // The policies tie, and only one sets an alternate exchange. That matters only to a key that
    // matches no binding.
    on_topology(&topology, "explain --exchange x --routing-key k")
        .run()
        .exits(0);
    on_topology(&topology, "explain --exchange x --routing-key other")
        .run()
        .exits(3)
        .says(&["UNKNOWN:", "ambiguous", "\"one\" or \"this and that\""]);
}

#[test]
fn each_queue_says_whether_it_would_reject_and_where_its_dead_letters_go() {
    let topology = json!([
        ["q", "full", {"x-max-length": 0, "x-overflow": "reject-publish"}],
        ["q", "retried", {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "plain"}],
        ["q", "stranded", {"x-dead-letter-exchange": "amq.direct"}],
        ["b", "amq.fanout", "full", ""],
        ["b", "amq.fanout", "plain", ""],
        ["b", "amq.fanout", "retried", ""],
        ["b", "amq.fanout", "stranded", ""],
    ]);
    let answer = on_topology(&topology, "explain --exchange amq.fanout")
        .json()
        .exits(0)
        .value();
    let mut found = Vec::new();
    for queue in answer["trace"]["queues"].as_array().unwrap() {
        found.push(json!({
            "name": queue["name"],
            "rejects": queue["would_reject"],
            "keeps_dead_letters": queue["dead_letters"]["kept"],
            "in": queue["dead_letters"]["queues"],
        }));
    }
    let expected = json!([
        {"name": "full", "rejects": true, "keeps_dead_letters": false, "in": []},
        {"name": "plain", "rejects": false, "keeps_dead_letters": false, "in": []},
        {"name": "retried", "rejects": false, "keeps_dead_letters": true, "in": ["plain"]},
        {"name": "stranded", "rejects": false, "keeps_dead_letters": false, "in": []},
    ]);
    assert_eq!(Value::from(found), expected);
}

#[test]
fn an_answer_for_many_keys_says_when_no_routing_table_was_read() {
    const WARNING: &str = "No routing table was read";
    let without_tables = data("recordings/4.2.5/definitions.json");
    let with_tables = data("format-1/snapshot.json");
    for (source, is_warned) in [(without_tables, true), (with_tables, false)] {
        let pattern = unrouted("explain --exchange amq.topic --keys #").from([&source]);
        let batch = unrouted("explain --batch -")
            .from([&source])
            .stdin(r#"{"exchange": "amq.topic", "routing_key": "k"}"#);
        for ran in [pattern.run(), batch.run()] {
            assert_eq!(ran.stdout.contains(WARNING), is_warned, "{ran:?}");
        }
    }
}

#[test]
fn the_answer_for_a_pattern_names_the_nodes_that_do_not_route_as_declared() {
    let explain = |state: &str| {
        unrouted("explain --vhost lab --exchange events --keys m.event.#")
            .from([data(&format!("dumps/3.13.7-mnesia/{state}"))])
    };
    let warning = "differ from the declared bindings";
    explain("damaged").run().says(&[warning]);
    let damaged = explain("damaged").json().value();
    assert_eq!(texts(&damaged["differing_nodes"]).len(), 1);

    assert!(!explain("healthy").run().stdout.contains(warning));
    let healthy = explain("healthy").json().value();
    assert_eq!(healthy["differing_nodes"], json!([]));
    assert_eq!(texts(&healthy["nodes"]).len(), 1);
}
