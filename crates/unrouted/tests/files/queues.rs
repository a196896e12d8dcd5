//! A queue's type and effective settings are worked out from files as the broker would.
//!
//! Topologies are in the short form of `crate::topology`: each entry declares an exchange ("x"), a
//! queue ("q"), a binding to a queue ("b") or to an exchange ("e"), or a policy ("p").

use serde_json::{Value, json};

use crate::support::{Ran, Run, Scratch, text, texts, unrouted};
use crate::topology::{definitions, on_topology};

/// Explains a message that the default exchange routes to queue "q".
const TO_QUEUE: &str = "explain --exchange= --routing-key q";

fn on_file(file: &Value, command: &str) -> Run {
    unrouted(command)
        .args(["--from"])
        .file("definitions.json", file.to_string())
}

fn on_version(version: &str, entries: &Value, command: &str) -> Run {
    let mut file = definitions(entries);
    file["rabbit_version"] = json!(version);
    on_file(&file, command)
}

/// A definitions file whose vhost has this default queue type.
fn with_default_type(queue_type: &str, entries: &Value) -> Value {
    let mut file = definitions(entries);
    file["vhosts"][0]["metadata"] = json!({"default_queue_type": queue_type});
    file
}

/// A definitions file in which queue "q" has the operator policy "cap".
fn with_operator_policy(definition: &Value, entries: &Value) -> Value {
    let mut file = definitions(entries);
    file["parameters"] = json!([{
        "component": "operator_policy",
        "vhost": "/",
        "name": "cap",
        "value": {"pattern": "^q$", "apply-to": "queues", "priority": 0, "definition": definition},
    }]);
    file
}

/// Queue "q" has a policy that sends its dead letters to queue "morgue", and has one more key.
fn dead_letter_policy(queue_type: &str, other_key: &str) -> Value {
    let value = match other_key {
        "queue-leader-locator" => json!("balanced"),
        _ => json!(5),
    };
    json!([
        ["q", "q", {"x-queue-type": queue_type}],
        ["b", "amq.fanout", "morgue", ""],
        ["p", "net", "^q$", 1, {"dead-letter-exchange": "amq.fanout", other_key: value}]
    ])
}

/// What `explain` says about the first queue that the message reaches.
fn explained_queue(run: Run) -> Value {
    run.json().exits(0).value()["trace"]["queues"][0].clone()
}

/// The sentences in which `explain` gives the first queue's settings, joined into one text.
fn remarks(run: Run) -> String {
    match explained_queue(run).get("remarks") {
        Some(remarks) => texts(remarks).join("; "),
        None => String::new(),
    }
}

fn check_against(actual: &Value, expected: &Value) -> Run {
    on_file(actual, "check")
        .args(["--expect"])
        .file("wanted.json", expected.to_string())
}

fn plan_repair(actual: &Value, expected_file: &str, expected: &str) -> Ran {
    on_file(actual, "repair --declared-only")
        .args(["--expect"])
        .file(expected_file, expected)
        .run()
}

#[test]
fn one_unsupported_key_keeps_the_whole_policy_from_applying() {
    for (version, queue_type, key, applies) in [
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
        let case = format!("{version} {queue_type} {key}");
        let topology = dead_letter_policy(queue_type, key);
        let explained = explained_queue(on_version(version, &topology, TO_QUEUE));
        assert_eq!(explained["dead_letters"]["kept"], applies, "{case}");

        let findings = on_version(version, &topology, "check")
            .json()
            .exits(0)
            .findings("ineffective-policy");
        assert_eq!(findings.len(), if applies { 0 } else { 1 }, "{case}");
        for finding in findings {
            assert_eq!(finding["severity"], "warning");
            assert_eq!(finding["destination"], "q");
            let phrase = format!("does not support \"{key}\"");
            assert!(text(&finding["message"]).contains(&phrase), "{finding}");
        }
    }
}

#[test]
fn explain_names_the_policy_that_would_have_led_to_the_intended_queue() {
    let first_cause = |queue_type| {
        let answer = on_topology(&dead_letter_policy(queue_type, "delivery-limit"), TO_QUEUE)
            .args(["--queue", "morgue"])
            .json()
            .exits(1)
            .value();
        answer["hints"][0]["cause"].clone()
    };
    assert_eq!(first_cause("classic"), "ineffective-policy");
    assert_eq!(first_cause("quorum"), "only-dead-lettered");
}

#[test]
fn a_policy_that_does_not_apply_hides_nothing_and_ties_with_nothing() {
    let for_quorum = json!({"dead-letter-exchange": "amq.direct", "delivery-limit": 5});
    // "q" is classic, so "for-quorum" does not apply, whether its priority is equal or higher.
    for priority in [1, 2] {
        let topology = json!([
            ["q", "q"],
            ["b", "amq.fanout", "morgue", ""],
            ["p", "for-quorum", "^q$", priority, for_quorum],
            ["p", "for-classic", "^q$", 1, {"dead-letter-exchange": "amq.fanout"}]
        ]);
        let report = on_topology(&topology, "check").json().exits(0).value();
        assert_eq!(report["findings"], json!([]));
        let explained = explained_queue(on_topology(&topology, TO_QUEUE));
        assert_eq!(explained["dead_letters"]["queues"], json!(["morgue"]));
    }
}

#[test]
fn a_mirroring_policy_is_only_info_for_a_quorum_queue_if_it_serves_classic_queues() {
    let severity_beside = |other_type: &str| {
        let topology = json!([
            ["q", "q", {"x-queue-type": "quorum"}],
            ["q", "r", {"x-queue-type": other_type}],
            ["p", "ha", ".*", 0, {"ha-mode": "all"}],
        ]);
        let report = on_version("3.13.7", &topology, "check").json();
        report.findings("ineffective-policy")[0]["severity"].clone()
    };
    assert_eq!(severity_beside("classic"), "info");
    assert_eq!(severity_beside("quorum"), "warning");
}

#[test]
fn an_unsupported_key_also_keeps_an_operator_policy_from_applying() {
    let queue = json!([["q", "q"]]);
    let unsupported = with_operator_policy(&json!({"max-length": 5, "delivery-limit": 3}), &queue);
    on_file(&unsupported, "check")
        .run()
        .says(&["operator policy \"cap\" does not apply"]);
    assert!(!remarks(on_file(&unsupported, TO_QUEUE)).contains("beyond"));

    let supported = with_operator_policy(&json!({"max-length": 5}), &queue);
    assert!(remarks(on_file(&supported, TO_QUEUE)).contains("beyond 5 messages"));
}

#[test]
fn each_setting_names_what_sets_it() {
    let topology = json!([
        ["q", "q", {"x-queue-type": "quorum", "x-message-ttl": 10, "x-max-length": 9}],
        ["p", "p", "^q$", 0, {"message-ttl": 20, "max-length": 8, "expires": 60000}]
    ]);
    let file = with_operator_policy(&json!({"max-length": 7}), &topology);
    let explained = explained_queue(on_file(&file, TO_QUEUE));
    assert_eq!(
        texts(&explained["remarks"]),
        [
            "messages expire after 10 ms (set by an argument)",
            "beyond 7 messages it pushes out its oldest messages (set by operator policy \"cap\")",
            "it is deleted with its messages after 60000 ms without use (set by policy \"p\")",
            "it removes a message that is requeued too often: its delivery limit is 20 (set by \
             RabbitMQ's default)",
        ]
    );
}

fn quorum_remarks(version: &str, arguments: &Value, policy: &Value) -> String {
    let mut arguments = arguments.clone();
    arguments["x-queue-type"] = json!("quorum");
    let topology = json!([["q", "q", arguments], ["p", "p", "^q$", 0, policy]]);
    remarks(on_version(version, &topology, TO_QUEUE))
}

#[test]
fn a_quorum_queue_has_no_delivery_limit_before_4_0_or_with_a_negative_one() {
    let nothing = json!({});
    let negative = json!({"x-delivery-limit": -1});
    assert_eq!(quorum_remarks("3.13.7", &nothing, &nothing), "");
    assert_eq!(quorum_remarks("4.2.5", &negative, &nothing), "");
    let with_policy = quorum_remarks("4.2.5", &negative, &json!({"delivery-limit": 50}));
    assert!(with_policy.contains("limit is 50"));
}

#[test]
fn a_quorum_queue_expires_by_its_policy_before_4_0_and_by_the_smaller_value_since() {
    let argument = json!({"x-expires": 10});
    let policy = json!({"expires": 20});
    assert!(quorum_remarks("3.13.7", &argument, &policy).contains("after 20 ms"));
    assert!(quorum_remarks("4.2.5", &argument, &policy).contains("after 10 ms"));
}

#[test]
fn a_quorum_queue_prefers_its_policys_overflow_and_does_not_know_reject_publish_dlx() {
    let when_full = |overflow, policy: Value| {
        let arguments = json!({"x-max-length": 1, "x-overflow": overflow});
        quorum_remarks("4.2.5", &arguments, &policy)
    };
    assert!(when_full("reject-publish", json!({})).contains("it rejects"));
    assert!(when_full("reject-publish-dlx", json!({})).contains("pushes out"));
    assert!(when_full("reject-publish", json!({"overflow": "drop-head"})).contains("pushes out"));
}

#[test]
fn policies_that_tie_over_a_limit_leave_it_open_whether_the_queue_rejects() {
    let topology = json!([
        ["q", "q"],
        ["p", "a", "^q$", 0, {"max-length": 0, "overflow": "reject-publish"}],
        ["p", "b", "^q$", 0, {"message-ttl": 5}],
    ]);
    let explained = explained_queue(on_topology(&topology, TO_QUEUE));
    assert_eq!(explained["would_reject"], Value::Null);
}

#[test]
fn an_mqtt_qos_0_queue_ignores_limits_and_dead_letter_settings() {
    let policy =
        json!({"max-length": 0, "overflow": "reject-publish", "dead-letter-exchange": "gone"});
    for (queue_type, obeys_policy) in [("rabbit_mqtt_qos0_queue", false), ("classic", true)] {
        let topology = json!([["q", "q", {}, {"type": queue_type}], ["p", "p", ".*", 0, policy]]);
        let ran = on_topology(&topology, TO_QUEUE).json();
        let answer = ran.exits(i32::from(obeys_policy)).value();
        let explained = &answer["trace"]["queues"][0];
        assert_eq!(explained["would_reject"], obeys_policy, "{queue_type}");
        let report = on_topology(&topology, "check").json();
        let findings = report.findings("missing-dead-letter-exchange");
        assert_eq!(findings.len(), usize::from(obeys_policy), "{queue_type}");
    }
}

#[test]
fn a_dead_letter_exchange_is_advised_only_for_a_queue_that_can_have_one() {
    let is_advised = |queue_type| {
        let topology = json!([["q", "q", {}, {"type": queue_type}]]);
        let explained = explained_queue(on_topology(&topology, TO_QUEUE));
        text(&explained["dead_letters"]["summary"])
            .contains("give the queue a dead-letter exchange")
    };
    assert!(is_advised("classic"));
    assert!(is_advised("quorum"));
    assert!(!is_advised("stream"));
    assert!(!is_advised("rabbit_mqtt_qos0_queue"));
}

#[test]
fn a_queue_without_a_type_has_its_vhosts_default() {
    // A delivery limit is an ineffective policy for a classic queue, but not for a quorum queue.
    let ineffective_policies = |default_type, fields: Value| {
        let topology = json!([["q", "q", {}, fields], ["p", "p", "^q$", 0, {"delivery-limit": 5}]]);
        let report = on_file(&with_default_type(default_type, &topology), "check").json();
        report.findings("ineffective-policy").len()
    };
    assert_eq!(ineffective_policies("quorum", json!({})), 0);
    assert_eq!(ineffective_policies("undefined", json!({})), 1);
    for makes_it_classic in [
        json!({"durable": false}),
        json!({"auto_delete": true}),
        json!({"type": "classic"}),
    ] {
        assert_eq!(ineffective_policies("quorum", makes_it_classic), 1);
    }
}

#[test]
fn the_plan_shows_type_and_durability() {
    let actual = with_default_type("quorum", &json!([]));
    let expected = definitions(&json!([
        ["q", "a"],
        ["q", "b", {}, {"durable": false}],
        ["q", "c", {"x-queue-type": "stream"}],
    ]));
    plan_repair(&actual, "wanted.json", &expected.to_string()).says(&[
        "queue \"a\" (durable, quorum by the vhost's default)",
        "queue \"b\" (transient, classic)",
        "queue \"c\" (durable, stream)",
    ]);
}

#[test]
fn a_queue_is_not_declared_while_file_and_broker_disagree_about_the_default() {
    let actual = with_default_type("classic", &json!([]));
    let expected = with_default_type("quorum", &json!([["q", "a"]]));
    let ran = plan_repair(&actual, "wanted.json", &expected.to_string())
        .exits(1)
        .says(&["different default types"]);
    assert!(!ran.stdout.contains("PLAN"));
}

#[test]
fn an_expected_queue_without_a_type_is_compared_under_the_brokers_default() {
    let expected = definitions(&json!([["q", "q"]]));
    let check = |queue_type| {
        let actual =
            with_default_type("quorum", &json!([["q", "q", {"x-queue-type": queue_type}]]));
        check_against(&actual, &expected).run()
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
    let actual = definitions(&json!([]));
    plan_repair(&actual, "wanted.yaml", &manifests.join("---\n")).says(&[
        "queue \"a\" (durable, quorum by the vhost's default)",
        "queue \"b\" (transient, classic)",
    ]);
}

#[test]
fn only_a_file_that_is_named_for_operator_policies_holds_them() {
    let policies =
        json!([{"vhost": "/", "name": "p", "pattern": "^q$", "definition": {"max-length": 5}}]);
    let queues = definitions(&json!([["q", "q"]]));
    let remarks_with_policies_in = |path: &str| {
        let scratch = Scratch::new();
        let files = [
            scratch.write(path, policies.to_string()),
            scratch.write("queues.json", queues.to_string()),
        ];
        remarks(unrouted(TO_QUEUE).from(files))
    };
    for path in [
        "operator/policies.json",
        "operator-policies/policies.json",
        "topology-operator-policies.json",
    ] {
        let remarks = remarks_with_policies_in(path);
        assert!(remarks.contains("set by policy"), "{path}");
    }
    for path in ["operator-policies.json", "dump/list_operator_policies.json"] {
        let remarks = remarks_with_policies_in(path);
        assert!(remarks.contains("set by operator policy"), "{path}");
    }
}

#[test]
fn a_transient_exchange_is_a_risk_only_where_the_store_may_be_mnesia() {
    let topology = json!([["x", "x", "topic", {}, {"durable": false}], ["b", "x", "q", "k"]]);
    let severities = |version| -> Value {
        let report = on_version(version, &topology, "check").json();
        let findings = report.findings("transient-exchange").into_iter();
        findings
            .map(|finding| finding["severity"].clone())
            .collect()
    };
    // Such an exchange survives a restart on Khepri. The file does not name its store, so the
    // version decides: Mnesia is assumed before 4.2, and Khepri after it.
    assert_eq!(severities("3.13.7"), json!(["warning"]));
    assert_eq!(severities("4.1.3"), json!(["warning"]));
    assert_eq!(severities("4.2.5"), json!(["info"]));
    assert_eq!(severities("4.3.5"), json!([]));
}

#[test]
fn a_queue_that_is_older_than_its_vhosts_default_matches_an_export_that_states_no_type() {
    let export = with_default_type("quorum", &json!([["q", "q"]]));
    let check = |arguments: Value| {
        // The broker's queue is classic, although the vhost's default is quorum. Without a type
        // argument it may be older than that default. With one, it was made classic on purpose.
        let mut actual = export.clone();
        actual["queues"][0]["type"] = json!("classic");
        actual["queues"][0]["node"] = json!("rabbit@a");
        actual["queues"][0]["arguments"] = arguments;
        check_against(&actual, &export).json()
    };
    check(json!({})).exits(0);
    let declared_as_classic = check(json!({"x-queue-type": "classic"})).exits(1);
    assert_eq!(declared_as_classic.findings("different-queue").len(), 1);
}
