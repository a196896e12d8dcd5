//! A question reads only what it needs, and gets the answer that a read of everything gives.

use serde_json::{Value, json};
use unrouted_lab::Node;

use crate::harness::{
    RabbitVersion, TestBroker, TestClient, ctl, dist, kill_topic_binding, on_versions, repair_all,
};
use crate::support::{items, set, text, unrouted};

on_versions!(a_narrow_read_gives_the_answer_of_a_whole_one: on_3_8_19, on_3_13_7, on_4_1_3, on_4_2_5);
async fn a_narrow_read_gives_the_answer_of_a_whole_one(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    for (name, kind) in [
        ("front", "fanout"),
        ("orders", "topic"),
        ("sorting", "direct"),
    ] {
        client.exchange(name, kind).await;
    }
    client.exchange("failed", "topic").await;
    client.exchange("unrelated", "topic").await;
    client.bind_exchange("front", "orders", "").await;
    client.bind_exchange("orders", "sorting", "order.#").await;
    client
        .queue_with("billing", &json!({"x-dead-letter-exchange": "failed"}))
        .await;
    client.bind("sorting", "billing", "order.paid").await;
    client.bound_queue("failed", "parked", "#").await;
    client.bound_queue("unrelated", "other", "#").await;
    let mut elsewhere = TestClient::in_new_vhost(node, "elsewhere").await;
    elsewhere.exchange("orders", "topic").await;
    elsewhere.bound_queue("orders", "refunds", "refund.#").await;

    let routed = explain_both_ways(node, "--exchange sorting --routing-key order.paid", 0);
    assert_eq!(
        routed.as_deref(),
        Some(r#"the bindings of all but exchanges "failed" and "sorting""#)
    );
    explain_both_ways(node, "--exchange front --routing-key order.paid", 0);
    // The hint for this miss is in another vhost.
    assert_eq!(
        explain_both_ways(node, "--exchange orders --routing-key refund.due", 1),
        None
    );

    a_change_sees_what_leads_to_its_exchange(node, &mut client).await;

    kill_topic_binding(node, "elsewhere", "orders", "refunds", "refund.#").await;
    let check = |vhost| {
        unrouted("check --vhost")
            .args([vhost])
            .args(dist(node))
            .json()
    };
    check("/").finds_no_damage();
    assert_eq!(check("elsewhere").findings("dead-binding").len(), 1);
    unrouted("explain --vhost elsewhere --exchange orders --routing-key refund.due")
        .args(dist(node))
        .run()
        .exits(1);
    repair_all(node);
}

/// Compares `--dist`, which reads narrowly, with `--ctl`, which does not. Returns what the first
/// says that it left out.
#[track_caller]
fn explain_both_ways(node: &Node, question: &str, exit_code: i32) -> Option<String> {
    let [mut narrow, mut whole] = [dist(node), ctl(node)].map(|source| {
        let explain = unrouted(&format!("explain {question}")).args(source);
        explain.json().exits(exit_code).value()
    });
    let omissions = narrow["trace"]["not_examined"].as_array_mut().unwrap();
    let position = omissions
        .iter()
        .position(|it| it["kind"] == "other-exchanges");
    let left_out = position.map(|position| text(&omissions.remove(position)["message"]).into());
    for answer in [&mut narrow, &mut whole] {
        answer["trace"]["taken_at"] = Value::Null;
    }
    assert_eq!(narrow, whole);
    left_out
}

async fn a_change_sees_what_leads_to_its_exchange(node: &Node, client: &mut TestClient) {
    let binding = "--source sorting --destination other --routing-key order.sent --reason test";
    for (command, is_bound) in [("bind", true), ("unbind", false)] {
        let change = unrouted(&format!("{command} --vhost / {binding}")).args(dist(node));
        let answer = change.json().exits(0).value();
        let exchanges = items(&answer["effects"])
            .iter()
            .map(|effect| text(&effect["exchange"]));
        assert_eq!(set(exchanges), set(["front", "orders", "sorting"]));
        assert_eq!(
            client.reaches("front", "order.sent", "other").await,
            is_bound
        );
    }
}
