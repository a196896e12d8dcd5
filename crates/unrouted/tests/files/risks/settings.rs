//! Each setting that can lose a message is a risk, which names the place that sets it.

use serde_json::{Value, json};

use super::{TO_QUEUE, assert_risk, causes};
use crate::support::{items, unrouted};
use crate::topology::{definitions, on_topology};

fn explain(topology: &Value) -> Value {
    on_topology(topology, TO_QUEUE).json().exits(0).value()
}

fn explain_file(file: &Value) -> Value {
    let run = unrouted(TO_QUEUE).args(["--from", "-"]);
    run.stdin(file.to_string()).json().exits(0).value()
}

#[test]
fn a_plain_queue_has_no_risk_and_a_short_answer() {
    let topology = json!([["q", "q"]]);
    let answer = explain(&topology);
    assert_eq!(answer["risks"], json!([]));
    assert_eq!(items(&answer["next_steps"]).len(), 3);

    let ran = on_topology(&topology, TO_QUEUE).run().exits(0);
    let ran = ran.says(&["ROUTED:", "confirms", "not read"]);
    assert!(ran.stdout.lines().count() < 20, "{}", ran.stdout);
}

#[test]
fn each_argument_that_can_lose_the_message_is_named() {
    for (arguments, cause, phrase) in [
        (
            json!({"x-message-ttl": 90000}),
            "message-ttl",
            "waits 1 min 30 s",
        ),
        (
            json!({"x-message-ttl": 0}),
            "message-ttl",
            "can take it at once",
        ),
        (
            json!({"x-expires": 15000}),
            "queue-expires",
            "x-expires = 15000",
        ),
        (
            json!({"x-max-length": 5}),
            "length-limit",
            "pushes out the oldest",
        ),
        (
            json!({"x-max-length-bytes": 2000}),
            "size-limit",
            "2,000 bytes",
        ),
        (
            json!({"x-max-length": 5, "x-overflow": "reject-publish"}),
            "length-limit",
            "gets a nack",
        ),
        (
            json!({"x-queue-type": "quorum", "x-delivery-limit": 3}),
            "delivery-limit",
            "x-delivery-limit = 3",
        ),
        (
            json!({"x-queue-type": "stream", "x-max-age": "7D"}),
            "retention",
            "x-max-age = 7D",
        ),
        (
            json!({"x-queue-type": "stream", "x-max-length-bytes": 9000}),
            "retention",
            "more than 9,000 bytes",
        ),
        (
            json!({"x-single-active-consumer": true}),
            "single-active-consumer",
            "If that one is stuck",
        ),
        (
            json!({"x-dead-letter-exchange": "gone"}),
            "dead-letter-unroutable",
            "\"gone\" does not exist",
        ),
    ] {
        let answer = explain(&json!([["q", "q", arguments]]));
        assert_eq!(causes(&answer), [cause], "{arguments}");
        assert_risk(&answer, cause, &[phrase]);
    }
}

#[test]
fn a_queue_that_does_not_last_is_a_risk() {
    for (fields, cause) in [
        (json!({"auto_delete": true}), "auto-delete"),
        (json!({"durable": false}), "transient-queue"),
        (
            json!({"durable": false, "auto_delete": true}),
            "auto-delete",
        ),
    ] {
        assert_eq!(causes(&explain(&json!([["q", "q", {}, fields]]))), [cause]);
    }
}

#[test]
fn the_smallest_limit_names_its_policy_or_operator_policy() {
    let mut file = definitions(&json!([
        ["q", "q", {"x-max-length": 50}],
        ["p", "all", "", 0, {"max-length": 20, "message-ttl": 1000}],
    ]));
    file["parameters"] = json!([{
        "component": "operator_policy",
        "vhost": "/",
        "name": "cap",
        "value": {"pattern": "", "apply-to": "queues", "priority": 0, "definition": {"max-length": 9}},
    }]);
    let answer = explain_file(&file);
    assert_risk(&answer, "length-limit", &["= 9 in operator policy \"cap\""]);
    assert_risk(&answer, "message-ttl", &["= 1000 in policy \"all\""]);
}

#[test]
fn a_messages_own_expiration_decides_if_it_is_shorter_and_never_in_a_stream() {
    let with_expiration = |arguments: Value| {
        let run = on_topology(&json!([["q", "q", arguments]]), TO_QUEUE);
        run.args(["--expiration", "5000"]).json().exits(0).value()
    };
    let shorter = with_expiration(json!({"x-message-ttl": 9000}));
    assert_eq!(causes(&shorter), ["message-expiration"]);
    let longer = with_expiration(json!({"x-message-ttl": 1000}));
    assert_eq!(causes(&longer), ["message-ttl"]);
    let stream = with_expiration(json!({"x-queue-type": "stream"}));
    assert_eq!(stream["risks"], json!([]));
}

#[test]
fn the_default_delivery_limit_depends_on_the_version() {
    let on_version = |version: Value, arguments: Value| {
        let mut file = definitions(&json!([["q", "q", arguments]]));
        file["rabbit_version"] = version;
        explain_file(&file)
    };
    let quorum = json!({"x-queue-type": "quorum"});
    let new = on_version(json!("4.0.0"), quorum.clone());
    let phrases = ["default delivery limit of 20", "no dead-letter exchange"];
    assert_risk(&new, "delivery-limit", &phrases);
    let unknown = on_version(Value::Null, quorum.clone());
    assert_risk(
        &unknown,
        "delivery-limit",
        &["if the broker is RabbitMQ 4.0"],
    );

    assert_eq!(on_version(json!("3.13.7"), quorum)["risks"], json!([]));
    let unlimited = json!({"x-queue-type": "quorum", "x-delivery-limit": -1});
    assert_eq!(on_version(json!("4.2.5"), unlimited)["risks"], json!([]));
}

#[test]
fn a_retry_loop_is_a_risk_only_if_a_message_can_enter_it_without_a_rejection() {
    let retry_loop = |mut arguments: Value| {
        arguments["x-dead-letter-exchange"] = json!("");
        arguments["x-dead-letter-routing-key"] = json!("retry");
        let back = json!({
            "x-message-ttl": 5000,
            "x-dead-letter-exchange": "",
            "x-dead-letter-routing-key": "q",
        });
        explain(&json!([["q", "q", arguments], ["q", "retry", back]]))
    };
    assert_eq!(retry_loop(json!({}))["risks"], json!([]));
    let limited = retry_loop(json!({"x-max-length": 100}));
    let phrases = ["that no consumer has rejected", "back to queue \"q\""];
    assert_risk(&limited, "dead-letter-cycle", &phrases);
}

#[test]
fn a_risk_says_where_the_dead_letter_can_be_found() {
    let answer = explain(&json!([
        ["q", "q", {"x-max-length": 5, "x-dead-letter-exchange": "amq.fanout"}],
        ["b", "amq.fanout", "morgue", ""],
    ]));
    assert_risk(&answer, "length-limit", &["to queue \"morgue\""]);
}

#[test]
fn a_queue_after_a_delay_has_its_risks_and_the_delay_itself_is_none() {
    let delay = json!({"x-message-ttl": 5000, "x-dead-letter-exchange": "amq.fanout"});
    let answer = explain(&json!([
        ["q", "q", delay],
        ["b", "amq.fanout", "work", ""],
        ["p", "cap", "^work$", 0, {"max-length": 5}],
    ]));
    assert_eq!(causes(&answer), ["length-limit"]);
    assert_eq!(answer["risks"][0]["queue"], "work");
}

#[test]
fn a_queue_that_rejects_the_message_is_a_fault_unless_another_that_is_meant_takes_it() {
    let with_limit = |limit, intended: &str| {
        let topology = json!([
            ["b", "amq.fanout", "full", ""],
            ["b", "amq.fanout", "q", ""],
            ["p", "cap", "^full$", 0, {"max-length": limit, "overflow": "reject-publish"}],
        ]);
        on_topology(&topology, "explain --exchange amq.fanout --queue")
            .args([intended])
            .run()
    };
    with_limit(0, "full")
        .exits(1)
        .says(&["REJECTED:"])
        .never_says("PARTLY");
    with_limit(0, "q").exits(0).says(&[
        "PARTLY REJECTED:",
        "A copy still goes to queue \"q\"",
        "policy \"cap\"",
        "[queue-full]",
    ]);
    with_limit(5, "q")
        .exits(0)
        .says(&["ROUTED:", "Queue \"full\" gets a copy"]);
}

#[test]
fn one_policy_on_many_queues_is_written_out_only_a_few_times() {
    let mut entries = vec![json!(["p", "cap", "", 0, {"max-length": 5}])];
    for number in 0..40 {
        entries.push(json!(["b", "amq.fanout", format!("q{number}"), ""]));
    }
    let explain = || on_topology(&entries.clone().into(), "explain --exchange amq.fanout");
    let ran = explain().run().exits(0).says(&["and 32 more"]);
    assert_eq!(ran.stdout.matches("[length-limit]").count(), 4);
    assert_eq!(causes(&explain().json().value()).len(), 40);
}

#[test]
fn a_shovel_is_a_risk_if_it_acknowledges_early_or_competes_with_the_intended_queue() {
    let with_ack_mode = |mode, intended| {
        let mut file = definitions(&json!([["q", "q"], ["q", "far"]]));
        let shovel = json!({
            "src-uri": "amqp://",
            "src-queue": "q",
            "dest-uri": "amqp://",
            "dest-queue": "far",
            "ack-mode": mode,
        });
        file["parameters"] =
            json!([{"component": "shovel", "vhost": "/", "name": "mover", "value": shovel}]);
        let run = unrouted(TO_QUEUE).args(["--queue", intended, "--from", "-"]);
        run.stdin(file.to_string()).json().exits(0).value()
    };
    assert_eq!(with_ack_mode("on-confirm", "far")["risks"], json!([]));
    assert_risk(
        &with_ack_mode("no-ack", "far"),
        "link-ack-mode",
        &["\"mover\"", "no-ack"],
    );
    assert_risk(
        &with_ack_mode("on-confirm", "q"),
        "competing-link",
        &["\"mover\""],
    );
}

#[test]
fn a_policy_that_does_not_apply_or_ties_is_a_risk() {
    let ineffective = json!({"dead-letter-exchange": "amq.fanout", "delivery-limit": 5});
    let answer = explain(&json!([["q", "q"], ["p", "net", "^q$", 0, ineffective]]));
    assert_risk(&answer, "policy-not-applied", &["policy \"net\""]);

    let tie = json!([
        ["q", "q"],
        ["p", "a", "^q$", 0, {"message-ttl": 5}],
        ["p", "b", "^q$", 0, {"message-ttl": 9}],
    ]);
    assert_risk(
        &explain(&tie),
        "unknown-settings",
        &["\"a\" or \"b\"", "TTL"],
    );
}
