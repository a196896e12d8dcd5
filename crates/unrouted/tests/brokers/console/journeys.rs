//! A journey in the console, when links lead into a vhost that the user may not see.

use serde_json::json;

use super::client::ConsoleClient;
use super::{add_user, serve};
use crate::harness::{RabbitVersion, TestBroker, TestClient, admin};
use crate::support::{Service, until};

/// The addresses of the key tester and of the publish form, less the key.
const FORMS: [&str; 2] = [
    "/routing?vhost=%2F&through=orders&test=1&key=",
    "/publish?vhost=%2F&exchange=orders&key=",
];
/// Every name in the hidden vhost has this word in it.
const SECRET: &str = "hush";

#[tokio::test(flavor = "multi_thread")]
async fn a_journey_names_nothing_in_a_hidden_vhost() {
    let broker = TestBroker::shared_with_plugins(RabbitVersion::any()).await;
    let node = broker.node();
    let mut open = broker.client().await;
    open.exchange("orders", "direct").await;
    open.bound_queue("orders", "pushed", "pushed").await;
    open.bound_queue("orders", "pulled", "pulled").await;
    let mut hidden = TestClient::in_new_vhost(node, "hush").await;
    hidden.exchange("hush-orders", "direct").await;
    hidden
        .bound_queue("hush-orders", "hush-copies", "federated")
        .await;
    hidden.queue("hush-inbox").await;

    // One shovel is declared on each side.
    let shovel = |queue| {
        json!({"value": {
            "src-uri": "amqp:///%2F", "src-queue": queue,
            "dest-uri": "amqp:///hush", "dest-queue": "hush-inbox",
        }})
    };
    admin::put(node, "parameters/shovel/%2F/push", shovel("pushed")).await;
    admin::put(node, "parameters/shovel/hush/hush-pull", shovel("pulled")).await;
    let policy = json!({"pattern": "^hush-orders$", "definition": {"federation-upstream": "up"}});
    let upstream = json!({"value": {"uri": "amqp:///%2F", "exchange": "orders"}});
    admin::put(node, "parameters/federation-upstream/hush/up", upstream).await;
    admin::put(node, "policies/hush/hush-federate", policy).await;
    add_user(node, "reader", "management", "^$").await;
    let console = Service::start(serve(node));

    let guest = ConsoleClient::sign_in(&console, "guest").await;
    for (key, queue) in [
        ("pushed", "hush-inbox"),
        ("pulled", "hush-inbox"),
        ("federated", "hush-copies"),
    ] {
        let page = format!("{}{key}&meant={queue}", FORMS[0]);
        let arrives = async || guest.get(&page).await.text.contains("<h3>Journey");
        until("the console has read the link", arrives).await;
        guest.get(&format!("{}{key}", FORMS[0])).await.shows(queue);
    }

    let reader = ConsoleClient::sign_in(&console, "reader").await;
    for form in FORMS {
        for key in ["pushed", "pulled"] {
            let page = reader.get(&format!("{form}{key}")).await;
            // The broker names a federation link's queue after the downstream vhost. That queue is
            // in the reader's own vhost, so the graph shows it, and only the answer is examined.
            let (_, answer) = page.text.rsplit_once("class=\"notice").unwrap();
            assert!(answer.contains("<h3>Journey"), "{answer}");
            assert!(!answer.contains(SECRET), "{answer}");
        }
        let page = reader.get(&format!("{form}federated")).await;
        page.has_status(200)
            .never_shows("hush-copies")
            .never_shows("hush-federate");
    }
    admin::delete(node, "parameters/shovel/%2F/push").await;
    admin::delete(node, "vhosts/hush").await;
}
