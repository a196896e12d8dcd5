//! `explain` against what real brokers did.

use std::io::{BufRead, BufReader, Write};

use serde_json::{Value, json};

use crate::support::{Scratch, agrees_with_broker, data, read, text, texts, unrouted};
use crate::topology::on;

#[test]
fn every_recorded_message_gets_the_queues_that_it_really_reached() {
    for version in ["3.10.8", "4.2.5"] {
        let cases = format!("recordings/{version}/cases.jsonl");
        let ran = unrouted("explain --batch")
            .args([data(&cases)])
            .from([data(&format!("recordings/{version}/definitions.json"))])
            .json();
        let answers = ran.exits(0).says(&["read as void"]).lines();
        assert_eq!(answers.len(), 1500);
        for (case, answer) in read(&cases).lines().zip(&answers) {
            agrees_with_broker(&serde_json::from_str(case).unwrap(), answer);
        }
    }
}

#[test]
fn every_reported_problem_gets_its_cause_as_the_first_hint() {
    let causes = [
        (
            "alternate-argument-misspelt",
            "misspelt-argument",
            "\"alternate_exchange\"",
        ),
        (
            "alternate-on-default-exchange",
            "alternate-on-default-exchange",
            "never uses",
        ),
        (
            "amq-default-spelled-out",
            "amq-default",
            "publish to exchange \"\"",
        ),
        (
            "audit-binding-hides-the-miss",
            "alternate-suppressed",
            "\"#\" -> queue \"audit\"",
        ),
        (
            "dead-letter-keeps-its-key",
            "dead-letter-path",
            "keeps its own key, \"thumbnails\"",
        ),
        (
            "default-exchange-key-is-not-a-queue",
            "default-exchange",
            "publish with key \"mailer\"",
        ),
        ("empty-key-on-direct", "empty-key", "\"shipping_labels\""),
        (
            "hash-on-direct",
            "wildcard-on-direct",
            "with key \"invoice.sent\"",
        ),
        ("header-number-vs-string", "header-type", "the number 7"),
        (
            "mqtt-slash-in-amqp-key",
            "separator",
            "publish with key \"lobby.screen\"",
        ),
        (
            "policy-overshadowed",
            "hidden-policy",
            "policy \"provider-default\" hides",
        ),
        (
            "queue-in-other-vhost",
            "other-vhost",
            "connect to vhost \"/\"",
        ),
        ("queue-name-trailing-space", "white-space", "\"payroll \""),
        (
            "reply-queue-gone",
            "default-exchange",
            "no queue \"reply_5f0c\"",
        ),
        (
            "second-binding-not-restored",
            "no-matching-binding",
            "with key \"ITEM_REMOVED\"",
        ),
        (
            "star-is-one-word",
            "too-many-words",
            "\"depot.north.#.scanned\"",
        ),
        (
            "task-name-as-key",
            "no-matching-binding",
            "publish with key \"shop\"",
        ),
        (
            "wildcard-in-published-key",
            "wildcard-in-key",
            "publish with key \"till.4\"",
        ),
        ("x-header-any-matches-nothing", "x-header", "any-with-x"),
    ];
    assert_eq!(
        std::fs::read_dir(data("reports")).unwrap().count(),
        causes.len()
    );
    for (report, cause, culprit) in causes {
        let mut case: Value =
            serde_json::from_str(&read(&format!("reports/{report}/case.json"))).unwrap();
        case["queue"] = case["intended_queue"].clone();
        let run = unrouted("explain --batch -")
            .from([data(&format!("reports/{report}/definitions.json"))])
            .stdin(case.to_string());
        let answer = run.json().exits(0).value();
        assert_eq!(
            (&answer["queues"], text(&answer["hints"][0]["cause"])),
            (&case["queues"], cause),
            "{report}: {}",
            answer["hints"]
        );
        assert!(
            text(&answer["hints"][0]["message"]).contains(culprit),
            "{report}: {}",
            answer["hints"][0]
        );
    }
}

#[test]
fn each_nodes_real_route_stands_beside_the_declared_one() {
    let explain = |state, line| {
        unrouted(line)
            .from([data(&format!("dumps/3.13.7-mnesia/{state}"))])
            .args(["--vhost", "lab"])
    };
    let run = "explain --exchange jobs --routing-key run --queue exact";
    assert_eq!(
        texts(&explain("healthy", run).json().exits(0).value()["queues"]),
        ["exact", "other"]
    );
    let answer = explain("damaged", run).json().exits(1).value();
    assert_eq!(
        (texts(&answer["queues"]), text(&answer["hints"][0]["cause"])),
        (vec!["other"], "dead-binding")
    );
    assert_eq!(
        answer["trace"]["hops"][0]["matched"][0]["dead_on"],
        json!(["the dumped node"])
    );
    explain(
        "damaged",
        "explain --exchange events --routing-key m.event.x",
    )
    .run()
    .exits(1)
    .says(&["UNROUTABLE:", "Real path on"]);
    explain("damaged", "explain --exchange events --routing-key old.key")
        .run()
        .exits(0)
        .says(&["\"other\"", "which is not listed"]);
}

#[test]
fn plugin_types_go_as_far_as_can_be_known() {
    let topology = json!([
        ["x", "later", "x-delayed-message", {"x-delayed-type": "topic"}], ["b", "later", "a", "a.*"],
        ["x", "ring", "x-consistent-hash"], ["b", "ring", "a", "1"], ["b", "ring", "b", "1"],
        ["x", "history", "x-recent-history"], ["b", "history", "a", "k"],
        ["x", "odd", "x-lvc"], ["b", "odd", "a", "a.b"],
        ["x", "front", "fanout"], ["b", "front", "b", ""], ["e", "front", "odd", ""],
    ]);
    let explain = |exchange| {
        on(&topology, "explain --routing-key a.b --exchange")
            .args([exchange])
            .json()
    };
    assert_eq!(
        texts(&explain("later").exits(0).says(&["proves nothing"]).value()["queues"]),
        ["a"]
    );
    assert_eq!(texts(&explain("history").exits(0).value()["queues"]), ["a"]);
    let ring = explain("ring").exits(0).value();
    assert_eq!(
        (&ring["queues"], &ring["candidates"]),
        (&json!([]), &json!(["a", "b"]))
    );
    for exchange in ["odd", "front"] {
        assert_eq!(
            explain(exchange).exits(3).says(&["x-lvc"]).value()["outcome"],
            "unknown"
        );
    }
}

#[test]
fn a_policy_tie_is_ambiguous_only_where_it_matters() {
    let topology = json!([
        ["x", "x", "direct"], ["b", "x", "q", "k"], ["x", "ae", "fanout"], ["b", "ae", "strays", ""],
        ["p", "one", "^x$", 0, {"alternate-exchange": "ae"}], ["p", "two", "^(?!amq)x", 0, {"max-length": 1}],
    ]);
    on(&topology, "explain --exchange x --routing-key k")
        .run()
        .exits(0);
    on(&topology, "explain --exchange x --routing-key other")
        .run()
        .exits(3)
        .says(&["UNKNOWN:", "ambiguous", "\"one\"", "\"two\""]);
}

#[test]
fn each_queue_says_whether_it_would_reject_and_where_its_dead_letters_go() {
    let topology = json!([
        ["q", "full", {"x-max-length": 0, "x-overflow": "reject-publish"}], ["q", "retried", {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "plain"}],
        ["q", "stranded", {"x-dead-letter-exchange": "amq.direct"}],
        ["b", "amq.fanout", "full", ""], ["b", "amq.fanout", "plain", ""], ["b", "amq.fanout", "retried", ""], ["b", "amq.fanout", "stranded", ""],
    ]);
    let answer = on(&topology, "explain --exchange amq.fanout")
        .json()
        .exits(0)
        .value();
    let facts = |queue: &Value| {
        json!([
            queue["name"],
            queue["would_reject"],
            queue["dead_letters"]["kept"],
            queue["dead_letters"]["queues"]
        ])
    };
    assert_eq!(
        answer["trace"]["queues"]
            .as_array()
            .unwrap()
            .iter()
            .map(facts)
            .collect::<Value>(),
        json!([
            ["full", true, false, []],
            ["plain", false, false, []],
            ["retried", false, true, ["plain"]],
            ["stranded", false, false, []]
        ])
    );
}

#[test]
fn a_batch_reads_the_same_as_json_lines_and_as_csv() {
    let (scratch, topology) = (
        Scratch::new(),
        json!([["b", "amq.topic", "q", "a.#"], ["b", "amq.match", "h", "", {"n": 3}]]),
    );
    let csv = "exchange,routing_key,headers,note\namq.topic,a.b,,\"two\nlines\"\namq.topic,A.b,,\namq.match,,\"{\"\"n\"\":3}\",5\" disk\n";
    let files = [
        "{\"exchange\":\"amq.topic\",\"routing_key\":\"a.b\",\"time\":1}\n\n{\"exchange\":\"amq.topic\",\"routing_key\":\"A.b\"}\n{\"exchange\":\"amq.match\",\"routing_key\":\"\",\"headers\":{\"n\":3}}".into(),
        csv.as_bytes().to_vec(),
        format!("\u{feff}Failed events\n\n{}", csv.replace(',', ";").replace("routing_key", "Routing Key")).replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>(),
    ];
    for file in files {
        let explain = || on(&topology, "explain --batch").args([scratch.write("batch", &file)]);
        assert_eq!(
            explain()
                .json()
                .exits(0)
                .lines()
                .iter()
                .map(|line| line["queues"].clone())
                .collect::<Value>(),
            json!([["q"], [], ["h"]])
        );
        explain()
            .run()
            .exits(0)
            .says(&["3 lines: 2 routed as meant, 1 not", "1  case"]);
    }
}

#[test]
fn a_bad_line_keeps_its_place_and_the_rest_are_answered() {
    let scratch = Scratch::new();
    let good = r#"{"exchange":"","routing_key":"q"}"#;
    let batch = scratch.write(
        "batch",
        [good, r#"{"exchange":"x"}"#, "{\"exchange\":", good].join("\n"),
    );
    let ran = on(&json!([["q", "q"]]), "explain --batch")
        .args([batch])
        .json()
        .exits(2)
        .says(&[
            "line 2: missing field `routing_key`",
            "line 3: the JSON is cut short",
        ]);
    assert_eq!(
        ran.lines()
            .iter()
            .map(|line| text(&line["outcome"]))
            .collect::<Vec<_>>(),
        ["routed", "unknown", "unknown", "routed"]
    );
    let unusable = [
        ("hello\n", "not recognised"),
        ("", "no messages"),
        ("exchange,routing_key\n", "no messages"),
        ("exchange,routing_key\r,q\r", "carriage return"),
    ];
    for (file, cause) in unusable {
        on(&json!([]), "explain --batch")
            .args([scratch.write("unusable", file)])
            .run()
            .exits(2)
            .says(&[cause]);
    }
}

#[test]
fn a_batch_on_stdin_is_answered_line_by_line() {
    let (mut child, _home) = unrouted("explain --format json --batch -")
        .from([data("reports/hash-on-direct/definitions.json")])
        .spawn();
    let (mut questions, mut answers) = (
        child.stdin.take().unwrap(),
        BufReader::new(child.stdout.take().unwrap()).lines(),
    );
    for (key, outcome) in [("#", "\"routed\""), ("a", "\"unroutable\"")] {
        writeln!(
            questions,
            "{}",
            json!({"exchange": "billing", "routing_key": key})
        )
        .unwrap();
        assert!(answers.next().unwrap().unwrap().contains(outcome));
    }
    drop(questions);
    assert!(child.wait().unwrap().success());
}
