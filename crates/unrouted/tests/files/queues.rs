//! A queue's type and effective settings, as files give them.

use serde_json::{Value, json};

use crate::support::{Ran, Run, Scratch, text, texts, unrouted};
use crate::topology::{definitions, on};

fn on_version(version: &str, entries: &Value, line: &str) -> Run {
    let mut file = definitions(entries);
    file["rabbit_version"] = json!(version);
    unrouted(line)
        .args(["--from"])
        .file("definitions.json", file.to_string())
}

fn with_default(kind: &str, entries: &Value) -> String {
    let mut file = definitions(entries);
    file["vhosts"][0]["metadata"] = json!({"default_queue_type": kind});
    file.to_string()
}

const TO_QUEUE: &str = "explain --exchange= --routing-key q";

fn queue_step(run: Run) -> Value {
    run.json().exits(0).value()["trace"]["queues"][0].clone()
}

fn remarks(run: Run) -> String {
    queue_step(run)
        .get("remarks")
        .map(texts)
        .unwrap_or_default()
        .join("; ")
}

fn dead_letter_policy(kind: &str, more: (&str, Value)) -> Value {
    json!([
        ["q", "q", {"x-queue-type": kind}],
        ["b", "amq.fanout", "morgue", ""],
        ["p", "net", "^q$", 1, {"dead-letter-exchange": "amq.fanout", more.0: more.1}]
    ])
}

#[test]
fn one_unsupported_key_keeps_the_whole_policy_from_applying() {
    for (version, kind, key, applies) in [
        ("4.2.5", "classic", "delivery-limit", false),
        ("4.2.5", "quorum", "delivery-limit", true),
        ("3.9.29", "classic", "delivery-limit", true),
        ("3.13.7", "quorum", "ha-mode", false),
        ("3.13.7", "classic", "ha-mode", true),
        ("3.8.19", "quorum", "message-ttl", false),
        ("3.10.8", "quorum", "message-ttl", true),
        ("3.12.6", "classic", "target-group-size", true),
        ("3.12.7", "classic", "target-group-size", false),
        ("3.13.7", "classic", "queue-leader-locator", false),
        ("4.0.0-rc.1", "classic", "queue-leader-locator", true),
    ] {
        let topology = dead_letter_policy(kind, (key, json!(5)));
        let kept =
            queue_step(on_version(version, &topology, TO_QUEUE))["dead_letters"]["kept"].clone();
        assert_eq!(kept, applies, "{version} {kind} {key}");
        let findings = on_version(version, &topology, "check")
            .json()
            .exits(0)
            .findings("ineffective-policy");
        assert_eq!(
            findings.len(),
            usize::from(!applies),
            "{version} {kind} {key}"
        );
        for finding in findings {
            assert_eq!(
                [&finding["severity"], &finding["destination"]],
                ["warning", "q"]
            );
            assert!(
                text(&finding["message"]).contains(&format!("does not support \"{key}\"")),
                "{finding}"
            );
        }
    }
}

#[test]
fn explain_names_the_policy_that_would_have_led_to_the_intended_queue() {
    let cause = |kind| {
        let topology = dead_letter_policy(kind, ("delivery-limit", json!(5)));
        on(&topology, TO_QUEUE)
            .args(["--queue", "morgue"])
            .json()
            .exits(1)
            .value()["hints"][0]["cause"]
            .clone()
    };
    assert_eq!(
        [cause("classic"), cause("quorum")],
        ["ineffective-policy", "only-dead-lettered"]
    );
}

#[test]
fn a_policy_that_does_not_apply_hides_nothing_and_ties_with_nothing() {
    for priority in [1, 2] {
        let topology = json!([
            ["q", "q"],
            ["b", "amq.fanout", "morgue", ""],
            ["p", "for-quorum", "^q$", priority, {"dead-letter-exchange": "amq.direct", "delivery-limit": 5}],
            ["p", "for-classic", "^q$", 1, {"dead-letter-exchange": "amq.fanout"}]
        ]);
        assert_eq!(
            on(&topology, "check").json().exits(0).value()["findings"],
            json!([])
        );
        assert_eq!(
            queue_step(on(&topology, TO_QUEUE))["dead_letters"]["queues"],
            json!(["morgue"])
        );
    }
}

#[test]
fn a_wide_pattern_is_only_mentioned_when_the_policy_holds_nothing_for_that_type() {
    let severity = |other: &str| {
        let queues = [("q", "quorum"), ("r", other)]
            .map(|(name, kind)| json!(["q", name, {"x-queue-type": kind}]));
        let topology = json!([queues[0], queues[1], ["p", "ha", ".*", 0, {"ha-mode": "all"}]]);
        on_version("3.13.7", &topology, "check")
            .json()
            .findings("ineffective-policy")[0]["severity"]
            .clone()
    };
    assert_eq!(
        [severity("classic"), severity("quorum")],
        ["info", "warning"]
    );
}

fn with_operator_policy(definition: &Value, entries: &Value, line: &str) -> Run {
    let mut file = definitions(entries);
    let value =
        json!({"pattern": "^q$", "apply-to": "queues", "priority": 0, "definition": definition});
    file["parameters"] =
        json!([{"component": "operator_policy", "vhost": "/", "name": "cap", "value": value}]);
    unrouted(line)
        .args(["--from"])
        .file("definitions.json", file.to_string())
}

#[test]
fn an_operator_policy_is_void_in_the_same_way() {
    let queue = json!([["q", "q"]]);
    let void = json!({"max-length": 5, "delivery-limit": 3});
    with_operator_policy(&void, &queue, "check")
        .run()
        .says(&["operator policy \"cap\" does not apply"]);
    assert!(!remarks(with_operator_policy(&void, &queue, TO_QUEUE)).contains("beyond"));
    assert!(
        remarks(with_operator_policy(
            &json!({"max-length": 5}),
            &queue,
            TO_QUEUE
        ))
        .contains("beyond 5 messages")
    );
}

#[test]
fn each_setting_names_what_sets_it() {
    let topology = json!([
        ["q", "q", {"x-queue-type": "quorum", "x-message-ttl": 10, "x-max-length": 9}],
        ["p", "p", "^q$", 0, {"message-ttl": 20, "max-length": 8, "expires": 60000}]
    ]);
    assert_eq!(
        texts(
            &queue_step(with_operator_policy(
                &json!({"max-length": 7}),
                &topology,
                TO_QUEUE
            ))["remarks"]
        ),
        [
            "messages expire after 10 ms (set by an argument)",
            "beyond 7 messages it pushes out its oldest (set by operator policy \"cap\")",
            "it is deleted with its messages after 60000 ms without use (set by policy \"p\")",
            "its delivery limit is 20 (set by RabbitMQ's default)",
        ]
    );
}

#[test]
fn a_quorum_queue_follows_its_own_rules() {
    let said = |version, mut arguments: Value, definition: Value| {
        arguments["x-queue-type"] = json!("quorum");
        remarks(on_version(
            version,
            &json!([["q", "q", arguments], ["p", "p", "^q$", 0, definition]]),
            TO_QUEUE,
        ))
    };
    assert_eq!(said("3.13.7", json!({}), json!({})), "");
    assert_eq!(
        said("4.2.5", json!({"x-delivery-limit": -1}), json!({})),
        ""
    );
    assert!(
        said(
            "4.2.5",
            json!({"x-delivery-limit": -1}),
            json!({"delivery-limit": 50})
        )
        .contains("limit is 50")
    );
    assert!(
        said("3.13.7", json!({"x-expires": 10}), json!({"expires": 20})).contains("after 20 ms")
    );
    assert!(
        said("4.2.5", json!({"x-expires": 10}), json!({"expires": 20})).contains("after 10 ms")
    );
    let limited = |mode| json!({"x-max-length": 1, "x-overflow": mode});
    assert!(said("4.2.5", limited("reject-publish"), json!({})).contains("it rejects"));
    assert!(said("4.2.5", limited("reject-publish-dlx"), json!({})).contains("pushes out"));
    assert!(
        said(
            "4.2.5",
            limited("reject-publish"),
            json!({"overflow": "drop-head"})
        )
        .contains("pushes out")
    );
}

#[test]
fn policies_that_tie_over_a_limit_leave_it_open_whether_the_queue_rejects() {
    let full = json!({"max-length": 0, "overflow": "reject-publish"});
    let topology =
        json!([["q", "q"], ["p", "a", "^q$", 0, full], ["p", "b", "^q$", 0, {"message-ttl": 5}]]);
    assert_eq!(
        queue_step(on(&topology, TO_QUEUE))["would_reject"],
        Value::Null
    );
}

#[test]
fn an_mqtt_qos_0_queue_takes_no_limits() {
    let step = |kind| {
        let definition =
            json!({"max-length": 0, "overflow": "reject-publish", "dead-letter-exchange": "gone"});
        let topology = json!([["q", "q", {}, {"type": kind}], ["p", "p", ".*", 0, definition]]);
        let missing = on(&topology, "check")
            .json()
            .findings("missing-dead-letter-exchange")
            .len();
        (
            queue_step(on(&topology, TO_QUEUE))["would_reject"].clone(),
            missing,
        )
    };
    assert_eq!(step("rabbit_mqtt_qos0_queue"), (json!(false), 0));
    assert_eq!(step("classic"), (json!(true), 1));
}

#[test]
fn a_queue_without_a_type_has_its_vhosts_default() {
    let void = |default, overrides: Value| {
        let topology =
            json!([["q", "q", {}, overrides], ["p", "p", "^q$", 0, {"delivery-limit": 5}]]);
        let check =
            unrouted("check --from").file("definitions.json", with_default(default, &topology));
        check.json().findings("ineffective-policy").len()
    };
    assert_eq!(void("quorum", json!({})), 0);
    assert_eq!(void("undefined", json!({})), 1);
    for classic in [
        json!({"durable": false}),
        json!({"auto_delete": true}),
        json!({"type": "classic"}),
    ] {
        assert_eq!(void("quorum", classic), 1);
    }
}

fn plan(held: &str, name: &str, expected: &str) -> Ran {
    unrouted("repair --declared-only --from")
        .file("held.json", held)
        .args(["--expect"])
        .file(name, expected)
        .run()
}

#[test]
fn the_plan_shows_type_and_durability() {
    let held = with_default("quorum", &json!([]));
    let wanted = json!([["q", "a"], ["q", "b", {}, {"durable": false}], ["q", "c", {"x-queue-type": "stream"}]]);
    plan(&held, "wanted.json", &definitions(&wanted).to_string()).says(&[
        "queue \"a\" (durable, quorum by the vhost's default)",
        "queue \"b\" (transient, classic)",
        "queue \"c\" (durable, stream)",
    ]);
}

#[test]
fn a_queue_is_not_declared_while_file_and_broker_disagree_about_the_default() {
    let held = with_default("classic", &json!([]));
    let ran = plan(
        &held,
        "wanted.json",
        &with_default("quorum", &json!([["q", "a"]])),
    );
    assert!(
        !ran.exits(1)
            .says(&["different default types"])
            .stdout
            .contains("PLAN")
    );
}

#[test]
fn an_expected_queue_without_a_type_is_compared_under_the_brokers_default() {
    let check = |kind| {
        let held = with_default("quorum", &json!([["q", "q", {"x-queue-type": kind}]]));
        let expected = definitions(&json!([["q", "q"]])).to_string();
        unrouted("check --from")
            .file("held.json", held)
            .args(["--expect"])
            .file("wanted.json", expected)
            .run()
    };
    check("quorum").exits(0);
    check("classic").exits(1).says(&[
        "different-queue",
        "Its type is \"classic\", and \"quorum\" is expected",
    ]);
}

#[test]
fn the_topology_operators_queue_is_durable_and_its_vhost_has_a_default() {
    let manifest =
        |kind, spec| format!("apiVersion: rabbitmq.com/v1beta1\nkind: {kind}\nspec: {spec}\n");
    let manifests = [
        manifest("Vhost", "{name: /, defaultQueueType: quorum}"),
        manifest("Queue", "{name: a}"),
        manifest("Queue", "{name: b, durable: false}"),
    ];
    plan(
        &definitions(&json!([])).to_string(),
        "wanted.yaml",
        &manifests.join("---\n"),
    )
    .says(&[
        "queue \"a\" (durable, quorum by the vhost's default)",
        "queue \"b\" (transient, classic)",
    ]);
}

#[test]
fn only_a_file_that_is_named_for_operator_policies_holds_them() {
    let origin = |path: &str| {
        let scratch = Scratch::new();
        let policy =
            json!({"vhost": "/", "name": "p", "pattern": "^q$", "definition": {"max-length": 5}});
        let policies = scratch.write(path, json!([policy]).to_string());
        let queues = scratch.write("queues.json", definitions(&json!([["q", "q"]])).to_string());
        remarks(unrouted(TO_QUEUE).from([policies, queues]))
    };
    for path in [
        "operator/policies.json",
        "operator-policies/policies.json",
        "topology-operator-policies.json",
    ] {
        assert!(origin(path).contains("set by policy"), "{path}");
    }
    for path in ["operator-policies.json", "dump/list_operator_policies.json"] {
        assert!(origin(path).contains("set by operator policy"), "{path}");
    }
}

#[test]
fn a_transient_exchange_is_a_risk_only_where_the_store_may_be_mnesia() {
    let topology = json!([["x", "x", "topic", {}, {"durable": false}], ["b", "x", "q", "k"]]);
    let severities = |version| {
        let findings = on_version(version, &topology, "check")
            .json()
            .findings("transient-exchange");
        findings
            .iter()
            .map(|finding| text(&finding["severity"]).to_owned())
            .collect::<Vec<_>>()
            .join("")
    };
    assert_eq!(
        ["3.13.7", "4.1.3", "4.2.5", "4.3.5"].map(severities),
        ["warning", "warning", "info", ""]
    );
}

#[test]
fn a_queue_that_is_older_than_its_vhosts_default_matches_an_export_that_states_no_type() {
    let check = |arguments: Value| {
        let expected = with_default("quorum", &json!([["q", "q"]]));
        let mut held: Value = serde_json::from_str(&expected).unwrap();
        held["queues"][0]["type"] = json!("classic");
        held["queues"][0]["node"] = json!("rabbit@a");
        held["queues"][0]["arguments"] = arguments;
        unrouted("check --from")
            .file("held.json", held.to_string())
            .args(["--expect"])
            .file("export.json", expected)
            .json()
    };
    check(json!({})).exits(0);
    assert_eq!(
        check(json!({"x-queue-type": "classic"}))
            .exits(1)
            .findings("different-queue")
            .len(),
        1
    );
}
