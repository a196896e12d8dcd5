//! Removing a binding in the console removes exactly that binding, and says what follows.
//!
//! Twins are bindings that differ only in the type of an argument. Node access is `--dist` or
//! `--ctl`, and only it shows the routing tables. Without it the twins look the same.

use amqprs::FieldValue;
use serde_json::{Value, json};
use unrouted_lab::Node;
use url::form_urlencoded::Serializer;

use super::client::ConsoleClient;
use super::serve;
use crate::harness::{RabbitVersion, TestBroker, TestClient, admin, api};
use crate::removals::{bind_twins, declare_chain, twin_types};
use crate::support::{Service, unrouted};

/// The number 3 in the two types that the broker calls `signedint` and `long`.
const TWIN_VALUES: [FieldValue; 2] = [FieldValue::I(3), FieldValue::l(3)];
/// The status of the redirect that follows a successful write.
const SEE_OTHER: u16 = 303;

#[tokio::test(flavor = "multi_thread")]
async fn the_console_says_what_a_removal_leaves_and_removes_no_other_twin() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.queue("q").await;
    client.bind("amq.topic", "q", "m.created").await;
    client.bind("amq.topic", "q", "m.#").await;
    declare_chain(&mut client.inner).await;
    bind_twins(&mut client.inner, TWIN_VALUES).await;

    without_node_access_no_twin_is_removed(node).await;
    let console = Service::start(serve(node));
    let guest = ConsoleClient::sign_in(&console, "guest").await;
    only_the_chosen_twin_is_removed(node, &guest, &mut client).await;
    the_effect_is_shown_before_and_after(node, &guest).await;
}

/// The address of the "Remove" link of a binding to the queue `q`.
fn unbind_path(exchange: &str, key: &str, arguments: Value) -> String {
    let binding = json!([key, "queue", "q", arguments]).to_string();
    let query = Serializer::new(String::new())
        .append_pair("exchange", exchange)
        .append_pair("binding", &binding)
        .finish();
    format!("/unbind?{query}")
}

fn unbind_twin_path(type_name: &str) -> String {
    unbind_path("amq.headers", "", json!([["n", {type_name: 3}]]))
}

async fn without_node_access_no_twin_is_removed(node: &Node) {
    let serve = unrouted("serve --listen 127.0.0.1:0 --interval 1s").args(api(node));
    let console = Service::start(serve);
    let guest = ConsoleClient::sign_in(&console, "guest").await;
    let path = unbind_twin_path("long");
    let form = guest.get(&path).await;
    form.has_status(400).shows("bindings look like this one");
    let refusal = guest.post(&path, "reason=r").await;
    refusal.has_status(403).shows("bindings look like this one");
}

async fn only_the_chosen_twin_is_removed(
    node: &Node,
    guest: &ConsoleClient,
    client: &mut TestClient,
) {
    let form = guest.get(&unbind_twin_path("signedint")).await;
    form.has_status(200).shows("signedint 3");
    for (chosen, remaining) in [("signedint", "[long]"), ("long", "[signedint]")] {
        bind_twins(&mut client.inner, TWIN_VALUES).await;
        let path = unbind_twin_path(chosen);
        guest.post(&path, "reason=r").await.has_status(SEE_OTHER);
        assert_eq!(twin_types(node).await, remaining);
        // A reload sends the same form again.
        assert_ne!(guest.post(&path, "reason=r").await.status, SEE_OTHER);
        assert_eq!(twin_types(node).await, remaining);
    }
}

async fn the_effect_is_shown_before_and_after(node: &Node, guest: &ConsoleClient) {
    // `declare_chain` made these exchanges auto-delete, so they all go with the last binding.
    let cascade = guest.get(&unbind_path("inner", "a.#", json!([]))).await;
    for exchange in ["inner", "middle", "outer"] {
        cascade.shows(&format!("&quot;{exchange}&quot;"));
    }
    for (exchange, key, effect) in [
        ("amq.topic", "m.created", "are still routed to queue"),
        ("amq.topic", "m.#", "are no longer routed to queue"),
        ("inner", "a.#", "are deleted too"),
    ] {
        let path = unbind_path(exchange, key, json!([]));
        guest.get(&path).await.has_status(200).shows(effect);
        guest.post(&path, "reason=r").await.has_status(SEE_OTHER);
        guest.get("/exchanges").await.has_status(200).shows(effect);
    }
    assert!(!admin::exists(node, "exchanges/%2F/outer").await);
}
