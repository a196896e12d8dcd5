//! The key tester and the graph: a journey through a link, a user, an MQTT topic, and the past.

use serde_json::json;

use super::browser::Browser;
use super::client::ConsoleClient;
use super::{add_user, serve};
use crate::harness::{RabbitVersion, TestBroker, TestClient, admin};
use crate::support::{Service, until};

#[tokio::test(flavor = "multi_thread")]
async fn the_tester_and_the_graph_follow_the_whole_journey() {
    let broker = TestBroker::shared_with_plugins(RabbitVersion::any()).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.exchange("devices", "topic").await;
    client.exchange("later", "fanout").await;
    client.bind_exchange("amq.topic", "devices", "till.#").await;
    let delay = json!({"x-message-ttl": 1, "x-dead-letter-exchange": "later"});
    client.queue_with("delay", &delay).await;
    client.bind("devices", "delay", "till.paid").await;
    client.bound_queue("devices", "other", "till.other").await;
    client.bound_queue("later", "outbox", "").await;
    client.queue("receipts").await;
    let shovel = json!({"value": {
        "src-uri": "amqp://", "src-queue": "outbox",
        "dest-uri": "amqp://", "dest-queue": "receipts",
    }});
    admin::put(node, "parameters/shovel/%2F/onward", shovel).await;
    add_user(node, "reader", "management", "^$").await;
    client.publish("amq.topic", "till.paid").await;
    client.wait_for_depth("receipts", 1).await;

    let console = Service::start(serve(node));
    let browser = Browser::start(&console).await;
    browser.sign_in(&console, "guest").await;
    browser.follow("Routing").await;
    browser.sees("#graph", &["amq.topic", "till.#"]).await;
    an_mqtt_topic_is_followed_to_its_last_queue(&browser).await;
    a_users_permissions_are_checked(&console, &browser).await;
    a_removed_binding_still_routes_in_the_past(&browser, &mut client).await;
    a_new_queue_is_never_said_to_have_gone(&console, &mut client).await;
    admin::delete(node, "parameters/shovel/%2F/onward").await;
}

async fn an_mqtt_topic_is_followed_to_its_last_queue(browser: &Browser) {
    browser.click("#publisher-fields summary").await;
    browser.click("[name=protocol] [value=mqtt]").await;
    browser.fill("address", "till/paid").await;
    browser.click_through("#trace").await;
    browser.sees("#way-in", &["amq.topic", "till.paid"]).await;
    browser
        .sees("#trace-result", &["Journey", "receipts"])
        .await;
    browser
        .sees("#graph .edge.lit", &["dead letters", "shovel onward"])
        .await;
    let queues = browser.text("#graph .queue.lit .name").await;
    assert_eq!(queues, "delay\noutbox\nreceipts");
    browser.screenshot("journey").await;
}

async fn a_users_permissions_are_checked(console: &Service, browser: &Browser) {
    let as_user = |user| format!("/routing?through=devices&key=till.other&test=1&user={user}");
    browser.open(&as_user("reader")).await;
    browser.sees("#trace-result", &["Refused", "refused"]).await;
    browser.open(&as_user("guest")).await;
    browser.sees("#trace-result", &["Routed", "allowed"]).await;

    let reader = ConsoleClient::sign_in(console, "reader").await;
    reader.get(&as_user("reader")).await.shows("The way in");
    let of_another = reader.get(&as_user("guest")).await;
    of_another
        .shows("Only an administrator")
        .never_shows("The way in");
}

async fn a_removed_binding_still_routes_in_the_past(browser: &Browser, client: &mut TestClient) {
    browser.open("/timeline").await;
    // By then the console has checked the broker while it follows the broker's events.
    browser.wait_for_refresh().await;
    client.unbind("devices", "other", "till.other").await;
    browser
        .sees(".timeline", &["was removed", "by guest"])
        .await;
    browser.follow("Trace its key just before").await;
    browser
        .sees("#trace-result", &["From the history", "Routed"])
        .await;
    browser.sees("#graph .lit", &["till.other"]).await;
    browser.screenshot("past").await;

    browser.fill("at", "").await;
    browser.click_through("#trace").await;
    browser.sees("#trace-result", &["Unroutable"]).await;
}

/// The history has the queue some seconds before a check does.
async fn a_new_queue_is_never_said_to_have_gone(console: &Service, client: &mut TestClient) {
    let guest = ConsoleClient::sign_in(console, "guest").await;
    client.bound_queue("devices", "fresh", "fresh").await;
    until("the new queue gets the key", async || {
        let page = guest.get("/routing?through=devices&key=fresh&test=1").await;
        page.never_shows("does not show when it went")
            .text
            .contains("Routed")
    })
    .await;
}
