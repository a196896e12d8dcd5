//! What a snapshot holds of consumers, publishers and counts decides the risks and the next steps.

use serde_json::{Value, json};

use super::{TO_QUEUE, assert_phrases, assert_risk, causes};
use crate::support::{Run, Scratch, unrouted};
use crate::topology::on_topology;

/// Explains from a snapshot of queue "q", which has these counts, and these clients in its vhost.
fn explain(arguments: &Value, counts: &Value, clients: &Value) -> Run {
    let scratch = Scratch::new();
    let path = scratch.path("snapshot.json");
    let save = on_topology(&json!([["q", "q", arguments]]), "snapshot --output");
    save.args([&path]).run().exits(0);
    let mut snapshot: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let vhost = &mut snapshot["vhosts"][0][1];
    vhost["clients"] = clients.clone();
    for (field, count) in counts.as_object().unwrap() {
        vhost["queues"][0][1][field] = count.clone();
    }
    let run = unrouted(TO_QUEUE).args(["--from", "-"]);
    run.stdin(snapshot.to_string())
}

fn with_clients(clients: &Value) -> Value {
    let run = explain(&json!({}), &json!({}), clients);
    run.json().exits(0).value()
}

fn connection(name: &str) -> Value {
    json!({"given_name": name, "user": "app", "host": "10.0.0.7", "protocol": "AMQP 0-9-1"})
}

fn consumer(name: &str) -> Value {
    json!({
        "queue": "q",
        "connection": connection(name),
        "tag": name,
        "prefetch": 2,
        "acks": true,
        "is_active": true,
        "is_link": false,
    })
}

#[test]
fn services_compete_for_a_queue_and_replicas_do_not() {
    let services = json!({"consumers": [consumer("metering"), consumer("log-shipper")]});
    let phrases = [
        "only one of them",
        "connection \"metering\" (user \"app\", host 10.0.0.7)",
        "\"log-shipper\"",
    ];
    assert_risk(&with_clients(&services), "competing-consumers", &phrases);

    let replicas = with_clients(&json!({"consumers": [consumer("mail-1"), consumer("mail-2")]}));
    assert_eq!(replicas["risks"], json!([]));
    assert_phrases(&replicas["next_steps"][2], &["\"mail-2\"", "take turns"]);
}

#[test]
fn a_queue_without_a_consumer_is_a_risk_only_if_that_is_known() {
    assert_eq!(
        causes(&with_clients(&json!({"consumers": []}))),
        ["no-consumer"]
    );
    let unread = with_clients(&json!({}));
    assert_eq!(unread["risks"], json!([]));
    assert_phrases(&unread["next_steps"][2], &["not read"]);
}

#[test]
fn a_single_active_consumer_is_a_risk_while_it_holds_its_whole_prefetch() {
    let holding = |messages| {
        let mut waiting = consumer("worker-2");
        waiting["is_active"] = json!(false);
        let run = explain(
            &json!({"x-single-active-consumer": true}),
            &json!({"ready": 9, "unacknowledged": messages}),
            &json!({"consumers": [consumer("worker-1"), waiting]}),
        );
        run.json().exits(0).value()
    };
    let phrases = [
        "\"worker-1\"",
        "whole prefetch of 2",
        "1 waiting consumer gets nothing",
    ];
    assert_risk(&holding(2), "single-active-consumer", &phrases);
    assert_eq!(holding(1)["risks"], json!([]));
}

#[test]
fn full_consumers_are_a_risk_only_while_messages_wait() {
    let with_ready = |ready| {
        let counts = json!({"ready": ready, "unacknowledged": 2});
        let run = explain(&json!({}), &counts, &json!({"consumers": [consumer("a")]}));
        run.json().exits(0).value()
    };
    assert_eq!(causes(&with_ready(7)), ["prefetch-full"]);
    assert_eq!(with_ready(0)["risks"], json!([]));
}

#[test]
fn a_full_queue_gives_the_count_of_messages_that_it_pushed_out() {
    let with_ready = |ready| {
        let activity = json!({
            "queue": "q",
            "published": 20,
            "delivered": 0,
            "delivered_without_ack": 0,
            "redelivered": 0,
            "acknowledged": 0,
        });
        let clients = json!({"consumers": [], "queue_activity": [activity]});
        let run = explain(
            &json!({"x-max-length": 5}),
            &json!({"ready": ready}),
            &clients,
        );
        run.json().exits(0).value()
    };
    assert_risk(
        &with_ready(5),
        "queue-full",
        &["15 of 20 messages were pushed out"],
    );
    assert_eq!(causes(&with_ready(4)), ["no-consumer", "length-limit"]);
}

#[test]
fn a_publisher_without_confirms_is_the_first_step_and_one_with_them_is_a_late_one() {
    let steps = |assurance, exchanges: Value| {
        let channel = json!({
            "connection": connection("meter"),
            "assurance": assurance,
            "exchanges": exchanges,
            "is_link": false,
        });
        with_clients(&json!({"publishers": [channel]}))["next_steps"].take()
    };
    let phrases = ["to the default exchange without them", "\"meter\""];
    assert_phrases(&steps("nothing", json!([""]))[0], &phrases);
    let phrases = ["\"meter\"", "it uses confirms"];
    assert_phrases(&steps("confirms", json!([""]))[2], &phrases);
    assert_phrases(&steps("nothing", json!(["other"]))[0], &["No open channel"]);
    assert_phrases(
        &steps("nothing", Value::Null)[0],
        &["in this vhost without them", "has just started"],
    );
}

#[test]
fn the_steps_say_whether_anything_arrives_at_the_exchange() {
    let silent = with_clients(&json!({"published_to_exchanges": []}));
    assert_phrases(&silent["next_steps"][1], &["show no message"]);
    let busy = with_clients(&json!({"published_to_exchanges": [["", 12]]}));
    assert_phrases(&busy["next_steps"][2], &["has counted 12 messages"]);
}

#[test]
fn a_clients_name_cannot_write_to_the_terminal() {
    let mut loud = consumer("a\u{1b}[2Jb");
    loud["connection"]["host"] = json!("h\u{1b}[2J");
    explain(&json!({}), &json!({}), &json!({"consumers": [loud]}))
        .run()
        .exits(0)
        .says(&["[2J"])
        .never_says("\u{1b}");
}

#[test]
fn a_standby_consumer_does_not_compete_and_the_active_one_is_named() {
    let holding = |messages| {
        let mut active = consumer("hung");
        active["prefetch"] = json!(0);
        let mut waiting = consumer("standby");
        waiting["is_active"] = json!(false);
        let run = explain(
            &json!({"x-single-active-consumer": true}),
            &json!({"ready": 0, "unacknowledged": messages}),
            &json!({"consumers": [active, waiting]}),
        );
        run.json().exits(0).never_says("its own queue").value()
    };
    let phrases = ["\"hung\"", "holds 10 unacknowledged messages"];
    assert_risk(&holding(10), "single-active-consumer", &phrases);
    let idle = holding(0);
    assert_eq!(idle["risks"], json!([]));
    assert_phrases(
        &idle["next_steps"][2],
        &["Only the one on connection \"hung\""],
    );
}

#[test]
fn a_message_does_not_wait_in_a_queue_that_keeps_nothing() {
    for setting in ["x-message-ttl", "x-max-length", "x-max-length-bytes"] {
        let with_value = |value| {
            let run = explain(
                &json!({setting: value}),
                &json!({}),
                &json!({"consumers": []}),
            );
            run.args(["--queue", "q"]).json().value()
        };
        let dropped = with_value(0);
        assert_eq!(dropped["hints"][0]["cause"], "dropped-onward");
        assert!(!dropped.to_string().contains("the message waits there"));
        assert_risk(&with_value(9), "no-consumer", &["the message waits there"]);
    }
}

#[test]
fn a_classic_queue_rejects_at_its_size_limit_and_a_quorum_queue_above_it() {
    let holding = |kind, bytes| {
        let activity = json!({
            "queue": "q",
            "published": 1,
            "delivered": 0,
            "delivered_without_ack": 0,
            "redelivered": 0,
            "acknowledged": 0,
            "ready_bytes": bytes,
        });
        let arguments =
            json!({"x-queue-type": kind, "x-max-length-bytes": 10, "x-overflow": "reject-publish"});
        explain(
            &arguments,
            &json!({}),
            &json!({"queue_activity": [activity]}),
        )
        .run()
    };
    holding("classic", 10)
        .exits(1)
        .says(&["REJECTED", "holds 10 bytes"]);
    holding("classic", 9).exits(0).says(&["holds 9"]);
    holding("quorum", 11)
        .exits(1)
        .says(&["REJECTED", "holds 11 bytes"]);
    holding("quorum", 10).exits(0);
}

#[test]
fn a_count_of_zero_is_not_called_unread() {
    let channel = json!({
        "connection": connection("meter"),
        "assurance": "nothing",
        "exchanges": [""],
        "is_link": false,
    });
    let counted = with_clients(&json!({"publishers": [channel], "published_to_exchanges": []}));
    assert_phrases(&counted["next_steps"][1], &["count is still 0"]);
    let unread = with_clients(&json!({"publishers": [channel]}));
    assert_phrases(&unread["next_steps"][1], &["No count was read"]);
}
