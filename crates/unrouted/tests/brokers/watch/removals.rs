//! A live `explain` names what has gone by the history, and its fix brings the message back.

use amqprs::FieldValue;
use amqprs::channel::QueueDeclareArguments;
use serde_json::{Value, json};
use unrouted_lab::Node;

use crate::harness::{
    RabbitVersion, TestBroker, admin, api, dist, field_table, kill_topic_binding, on_versions,
    repair_all,
};
use crate::support::{Run, Scratch, Service, data, eventually, items, text, unrouted, until};

/// Starts a watcher, and waits for a check that began after it has started to follow events.
async fn watch(node: &Node, history: &str, more: &str) -> Service {
    let line = format!("watch --listen 127.0.0.1:0 --interval 2s {more} --history");
    let watcher = Service::start(
        unrouted(&line)
            .args([history])
            .args(dist(node))
            .args(api(node)),
    );
    eventually("the watcher follows the node", || {
        !watcher.events("changes-followed").is_empty()
    });
    watcher.wait_for_checks(watcher.checks().await + 2).await;
    watcher
}

fn with_history(line: &str, history: &str) -> Run {
    unrouted(line).args(["--history", history])
}

fn removal_hint(answer: &Value) -> &Value {
    let hint = &answer["hints"][0];
    assert_eq!(hint["cause"], "removed", "{answer}");
    hint
}

on_versions!(what_has_gone_is_named_and_offered_back: on_3_13_7, on_4_2_5);
async fn what_has_gone_is_named_and_offered_back(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.exchange("orders", "topic").await;
    client.bound_queue("orders", "billing", "payment.#").await;
    client.bound_queue("orders", "audit", "audit.#").await;
    client.exchange("reports", "headers").await;
    let arguments = || field_table([("pages", FieldValue::s(3))]);
    client
        .bind_typed("reports", "billing", "", arguments())
        .await;
    let scratch = Scratch::new();
    let history = scratch.path("history");
    let watcher = watch(node, &history, "").await;
    let explain = |line: &str, history: &str| {
        with_history(&format!("explain {line}"), history)
            .args(dist(node))
            .json()
    };
    let payment = "--exchange orders --routing-key payment.made";
    let report = "--exchange reports --header pages:short=3";
    explain(payment, &history).exits(0).never_says("removed");

    client.unbind("orders", "billing", "payment.#").await;
    let mut unbind = amqprs::channel::QueueUnbindArguments::new("billing", "reports", "");
    unbind.arguments = arguments();
    client.channel().await.queue_unbind(unbind).await.unwrap();
    admin::delete(node, "queues/%2F/audit").await;
    assert!(!client.reaches("orders", "payment.made", "billing").await);
    until("the history has the last removal", async || {
        let shown = with_history("history --queue audit", &history).run();
        shown.stdout.contains("was deleted by user")
    })
    .await;

    let answer = explain("--exchange orders --routing-key audit.x", &history)
        .exits(1)
        .value();
    let message = text(&removal_hint(&answer)["message"]);
    assert!(message.contains("when guest deleted it"), "{message}");
    assert!(
        message.contains("declare queue \"audit\" again"),
        "{message}"
    );
    let other_key = explain("--exchange orders --routing-key refund.made", &history);
    other_key.exits(1).never_says("removed");

    // A history that cannot be used changes nothing but for a note.
    let foreign = std::fs::read(data("format-1/journal.sqlite")).unwrap();
    let unusable = [
        scratch.write("journal", foreign),
        scratch.write("text", "text"),
        scratch.path("none"),
    ];
    for path in &unusable {
        let ran = explain(payment, path).exits(1);
        ran.says(&["is not used"]).never_says("was bound");
    }
    assert!(!std::fs::exists(scratch.path("none")).unwrap());

    for question in [payment, report] {
        let answer = explain(question, &history).exits(1).value();
        let hint = removal_hint(&answer);
        assert!(
            text(&hint["message"]).contains("when guest removed it"),
            "{hint}"
        );
        let words = shell_words::split(text(&hint["fixes"][0]["command"])).unwrap();
        unrouted("")
            .args(&words[1..])
            .args(dist(node))
            .run()
            .exits(0);
        explain(question, &history).exits(0);
    }
    assert!(client.reaches("orders", "payment.made", "billing").await);
    assert!(
        client
            .reaches_with("reports", "", &json!({"pages": 3}), "billing")
            .await
    );

    // Each kind of change is replayed as the next check finds it, or the answer would be unknown.
    client
        .queue_with("replicated", &json!({"x-queue-type": "quorum"}))
        .await;
    let mut private = QueueDeclareArguments::exclusive_server_named();
    client.declare_queue(&mut private).await;
    client.bind_exchange("reports", "orders", "").await;
    admin::delete(node, "exchanges/%2F/reports").await;
    let policy = json!({"pattern": "^replicated$", "priority": 1, "definition": {"max-length": 5}});
    admin::put(node, "policies/%2F/short", policy).await;
    watcher.wait_for_checks(watcher.checks().await + 3).await;
    let shown = with_history("history", &history).json().value();
    let events = items(&shown["events"]).iter();
    let times: Vec<i64> = events
        .filter_map(|event| event["time_ms"].as_i64())
        .collect();
    let at = |time: i64| {
        let line = format!("explain --exchange= --routing-key billing --at {time}");
        with_history(&line, &history).run()
    };
    for time in &times[times.len() - 6..] {
        at(*time)
            .exits(0)
            .says(&["on the broker's events", "agrees"]);
    }
}

on_versions!(a_history_keeps_sampled_keys_and_shows_a_repair_as_such: on_3_13_7);
async fn a_history_keeps_sampled_keys_and_shows_a_repair_as_such(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.exchange("orders", "topic").await;
    client.bound_queue("orders", "billing", "payment.#").await;
    let scratch = Scratch::new();
    let history = scratch.path("history");
    let _watcher = watch(node, &history, "--sample 1s").await;
    let shown = |filter: &str| {
        with_history(&format!("history {filter}"), &history)
            .run()
            .exits(0)
    };

    let mut publisher = broker.client().await;
    let publish = async {
        loop {
            publisher.publish("orders", "paymant.made").await;
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
    };
    let sampled = until("the history has the dropped key", async || {
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        shown("--exchange orders").stdout.contains("dropped-key")
    });
    tokio::select! {
        () = publish => {}
        () = sampled => {}
    }
    shown("--exchange orders").says(&["paymant.made"]);
    shown("--exchange other").never_says("paymant.made");

    kill_topic_binding(node, "/", "orders", "billing", "payment.#").await;
    repair_all(node);
    eventually("the history has the repair", || {
        shown("--queue billing")
            .stdout
            .matches("as a step of a repair")
            .count()
            >= 2
    });
    let changes = shown("").stdout;
    let mut changes = changes.lines().filter(|line| line.contains("-changed "));
    assert!(
        changes.all(|line| line.ends_with("as a step of a repair") && !line.contains("bridge"))
    );
}
