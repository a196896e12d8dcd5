//! Where real messages end, past their first queue. `two_clusters` has the random topologies, and
//! these are the cases that they cannot hold.

mod running_shovels;

use serde_json::{Value, json};
use unrouted_lab::Node;

use crate::harness::{
    RabbitVersion, TestBroker, TestClient, admin, dist, kill_topic_binding, on_versions, repair_all,
};
use crate::support::{Ran, eventually, items, unrouted, until};
use crate::two_clusters::{remove_links, wait_for_links};

/// Explains a message that is published straight to a queue of the vhost `/`.
fn explain(node: &Node, queue: &str) -> Ran {
    let run = unrouted("explain --vhost /").args(["--exchange", "", "--routing-key", queue]);
    run.args(dist(node)).json()
}

fn last_ending(ran: &Ran) -> Value {
    items(&ran.value()["journey"]["steps"]).last().unwrap()["ending"].clone()
}

fn delay(ttl: u64, exchange: &str, key: &str) -> Value {
    json!({"x-message-ttl": ttl, "x-dead-letter-exchange": exchange, "x-dead-letter-routing-key": key})
}

async fn add_shovel(node: &Node, name: &str, mut value: Value) {
    value["src-uri"] = json!("amqp://");
    if value["dest-uri"].is_null() {
        value["dest-uri"] = json!("amqp://");
    }
    admin::put(
        node,
        &format!("parameters/shovel/%2F/{name}"),
        json!({"value": value}),
    )
    .await;
}

on_versions!(rare_journeys_end_as_explained: on_3_13_7, on_4_2_5);
async fn rare_journeys_end_as_explained(version: RabbitVersion) {
    let broker = TestBroker::shared_with_plugins(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    a_deleted_delay_queue_passes_nothing_on(node, &mut client).await;
    a_full_queue_rejects_a_dead_letter(node, &mut client).await;
    a_cycle_through_a_shovel_depends_on_the_version(node, &mut client, version).await;
    an_overruled_cc_header_routes_again_after_a_shovel(node, &mut client).await;
    running_shovels::follow_what_they_really_do(node, &mut client).await;
    a_message_waits_for_a_shovel_that_is_down(node, &mut client).await;
    remove_links(node).await;
}

async fn a_deleted_delay_queue_passes_nothing_on(node: &Node, client: &mut TestClient) {
    client.queue("mail").await;
    let mut arguments = delay(2500, "", "mail");
    arguments["x-expires"] = json!(2000);
    // On a slow machine, the queue can be gone before it is used.
    until(
        "a message is explained and published while its queue exists",
        async || {
            client.queue_with("mail.wait", &arguments).await;
            let ran = explain(node, "mail.wait");
            client.queue_with("mail.wait", &arguments).await;
            client.publish("", "mail.wait").await;
            ran.value()["outcome"] == "routed" && last_ending(&ran.exits(1)) == "queue-deleted"
        },
    )
    .await;
    // This twin is published later with the same time to live, so it is the last that can arrive.
    client
        .queue_with("mail.kept", &delay(2500, "", "mail"))
        .await;
    explain(node, "mail.kept").exits(0);
    client
        .publish_with("", "mail.kept", &json!({}), b"twin")
        .await;
    client.wait_for_depth("mail", 1).await;
    assert_eq!(client.take_bodies("mail").await, [b"twin"]);
}

async fn a_full_queue_rejects_a_dead_letter(node: &Node, client: &mut TestClient) {
    let limit = json!({
        "x-max-length": 1,
        "x-overflow": "reject-publish-dlx",
        "x-dead-letter-exchange": "",
        "x-dead-letter-routing-key": "overflow",
    });
    client.queue_with("small", &limit).await;
    client.queue("overflow").await;
    client
        .queue_with("small.wait", &delay(1, "", "small"))
        .await;
    for queue in ["small", "overflow"] {
        eventually("the journey ends where there is room", || {
            let answer = explain(node, "small.wait").exits(0).value();
            items(&answer["onward"]).last().unwrap()["queue"] == queue
        });
        client.publish("", "small.wait").await;
        client.wait_for_depth(queue, 1).await;
    }
}

async fn a_cycle_through_a_shovel_depends_on_the_version(
    node: &Node,
    client: &mut TestClient,
    version: RabbitVersion,
) {
    client.exchange("round", "fanout").await;
    client.queue_with("one", &delay(20, "round", "")).await;
    client.queue_with("two", &delay(20, "", "three")).await;
    client.queue("three").await;
    client.bind("round", "two", "").await;
    client.bound_queue("round", "laps", "").await;
    add_shovel(
        node,
        "back",
        json!({"src-queue": "three", "dest-queue": "one"}),
    )
    .await;
    wait_for_links(node, 1).await;
    let answer = explain(node, "one").value();
    let steps = items(&answer["journey"]["steps"]);
    let loops = steps.iter().any(|step| step["ending"] == "loops");
    assert_eq!(loops, version.is_at_least(4, 0));

    client.publish("", "one").await;
    if loops {
        client.wait_for_depth("laps", 5).await;
    } else {
        assert_eq!(
            steps.iter().filter(|step| step["queue"] == "laps").count(),
            2
        );
        // By the time that a second message has made its two laps, the first would have made more.
        client.wait_for_depth("laps", 2).await;
        client.publish("", "one").await;
        client.wait_for_depth("laps", 4).await;
        client.publish("", "one").await;
        client.wait_for_depth("laps", 6).await;
        assert_eq!(client.depth("laps").await, 6);
    }
    remove_links(node).await;
}

async fn an_overruled_cc_header_routes_again_after_a_shovel(node: &Node, client: &mut TestClient) {
    client.exchange("far", "direct").await;
    client.bound_queue("far", "copied", "cc").await;
    client.queue("moved").await;
    client
        .queue_with("moved.wait", &delay(1, "", "moved"))
        .await;
    add_shovel(
        node,
        "on",
        json!({"src-queue": "moved", "dest-exchange": "far"}),
    )
    .await;
    wait_for_links(node, 1).await;
    let headers = json!({"CC": ["cc"]});
    let line =
        json!({"exchange": "", "routing_key": "moved.wait", "headers": headers, "queue": "copied"});
    let run = unrouted("explain --vhost / --batch -").args(dist(node));
    assert_eq!(
        run.stdin(line.to_string()).json().value()["reaches_intended"],
        true
    );
    client.publish_with("", "moved.wait", &headers, b"").await;
    client.wait_for_depth("copied", 1).await;
}

async fn a_message_waits_for_a_shovel_that_is_down(node: &Node, client: &mut TestClient) {
    client.queue("stuck").await;
    let refused = format!("amqp://nobody:wrong@127.0.0.1:{}", node.amqp_port);
    let shovel = json!({"src-queue": "stuck", "dest-uri": refused, "dest-queue": "never"});
    add_shovel(node, "refused", shovel).await;
    eventually("the shovel is known to be down", || {
        let ran = explain(node, "stuck");
        ran.code == 1 && ran.value()["hints"][0]["cause"] == "link-down"
    });
    client.publish("", "stuck").await;
    assert_eq!(client.depth("stuck").await, 1);
}

on_versions!(a_dead_binding_further_on_drops_the_message: on_3_13_7);
async fn a_dead_binding_further_on_drops_the_message(version: RabbitVersion) {
    let broker = TestBroker::shared_with_plugins(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.exchange("jobs", "topic").await;
    client.bound_queue("jobs", "work", "job.#").await;
    client.bound_queue("jobs", "other", "other").await;
    client.queue_with("wait", &delay(1, "jobs", "job.a")).await;
    explain(node, "wait").exits(0);

    kill_topic_binding(node, "/", "jobs", "work", "job.#").await;
    assert!(!client.reaches("jobs", "job.a", "work").await);
    let ran = explain(node, "wait").exits(1);
    assert_eq!(ran.value()["hints"][0]["cause"], "dead-binding");
    repair_all(node);
}
