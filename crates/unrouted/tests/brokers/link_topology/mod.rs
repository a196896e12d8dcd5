//! Contracts, `diff` and `graph` on a broker whose shovel and federation link really run.

use serde_json::json;
use unrouted_lab::Node;

use crate::harness::admin::{delete, get, put};
use crate::harness::{RabbitVersion, TestBroker, TestClient, dist, on_versions, save_snapshot};
use crate::support::{Ran, Scratch, items, unrouted, until};

const CONTRACTS: &str = "
[[route]]
vhost = '/'
exchange = 'tills'
keys = 'receipt.*'
queue_vhost = 'office'
reaches = ['receipts']
";

/// Queue "outbox" takes `receipt.#` from "tills", and a shovel moves it to exchange "hq". The one
/// in vhost "office" is federated from that, and sends `receipt.*` to queue "receipts".
async fn declare_links(node: &Node, home: &mut TestClient, office: &mut TestClient) {
    home.exchange("tills", "topic").await;
    home.exchange("hq", "topic").await;
    home.bound_queue("tills", "outbox", "receipt.#").await;
    office.exchange("hq", "topic").await;
    office.bound_queue("hq", "receipts", "receipt.*").await;

    let shovel = json!({
        "src-uri": "amqp://", "src-queue": "outbox", "dest-uri": "amqp://", "dest-exchange": "hq",
    });
    put(
        node,
        "parameters/shovel/%2F/to-hq",
        json!({"value": shovel}),
    )
    .await;
    set_upstream(node, 1000).await;
    let policy = json!({"pattern": "^hq$", "definition": {"federation-upstream": "home"}});
    put(node, "policies/office/federate", policy).await;
}

/// Another prefetch count restarts the link, and changes nothing that decides a route.
async fn set_upstream(node: &Node, prefetch: u32) {
    let upstream = json!({"value": {"uri": "amqp:///%2F", "prefetch-count": prefetch}});
    put(node, "parameters/federation-upstream/office/home", upstream).await;
}

/// Waits until the link has one internal exchange, other than `previous`, and returns its name.
async fn internal_exchange(node: &Node, previous: &str) -> String {
    let mut name = String::new();
    until("the link has bound its internal exchange", async || {
        let bindings = get(node, "exchanges/%2F/hq/bindings/source").await;
        let [binding] = items(&bindings) else {
            return false;
        };
        binding["destination"]
            .as_str()
            .unwrap()
            .clone_into(&mut name);
        let links = get(node, "federation-links").await;
        name != previous && items(&links).iter().any(|link| link["status"] == "running")
    })
    .await;
    name
}

fn check(node: &Node, contracts: &str) -> Ran {
    unrouted("check --expect")
        .file("routes.toml", contracts)
        .args(dist(node))
        .json()
}

fn diff(before: &str, node: &Node, scratch: &Scratch) -> Ran {
    let after = scratch.path("after.json");
    save_snapshot(dist(node), &after);
    unrouted("diff").args([before, &after]).json()
}

on_versions!(contracts_and_diffs_agree_with_where_links_take_real_messages: on_3_13_7, on_4_2_5);
async fn contracts_and_diffs_agree_with_where_links_take_real_messages(version: RabbitVersion) {
    let broker = TestBroker::shared_with_plugins(version).await;
    let node = broker.node();
    let mut home = broker.client().await;
    let mut office = TestClient::in_new_vhost(node, "office").await;
    declare_links(node, &mut home, &mut office).await;
    let first_exchange = internal_exchange(node, "").await;

    // The messages keep their order, so the first is known to be lost when the second arrives.
    let too_wide = check(node, &CONTRACTS.replace("receipt.*", "receipt.#")).exits(1);
    assert_eq!(
        too_wide.findings("broken-route")[0]["witness_key"],
        "receipt"
    );
    home.publish("tills", "receipt").await;
    home.publish("tills", "receipt.paid").await;
    office.wait_for_depth("receipts", 1).await;
    assert_eq!(office.purge("receipts").await, 1);
    check(node, CONTRACTS).exits(0);

    let graph = unrouted("graph --format mermaid").args(dist(node)).run();
    graph
        .exits(0)
        .says(&["shovel to-hq", "federation home"])
        .never_says("(down)");

    let scratch = Scratch::new();
    let before = scratch.path("before.json");
    save_snapshot(dist(node), &before);
    set_upstream(node, 500).await;
    internal_exchange(node, &first_exchange).await;
    diff(&before, node, &scratch).exits(0);

    delete(node, "parameters/shovel/%2F/to-hq").await;
    let without_shovel = diff(&before, node, &scratch).exits(1).value();
    assert_eq!(
        without_shovel["effects"],
        json!([{
            "vhost": "/", "exchange": "tills", "queue": "receipts", "queue_vhost": "office",
            "effect": "lost", "witness_key": "receipt.x",
        }])
    );
    check(node, CONTRACTS).exits(1);
    home.publish("tills", "receipt.x").await;
    home.wait_for_depth("outbox", 1).await;
    assert_eq!(office.depth("receipts").await, 0);
}
