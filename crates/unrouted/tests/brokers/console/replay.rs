//! Someone on call follows a row of Losses until the messages are in their queue.

use serde_json::{Value, json};
use unrouted_lab::Node;

use super::browser::Browser;
use super::serve;
use crate::harness::raw_client::{RawClient, RawMessage};
use crate::harness::{RabbitVersion, TestBroker, TestClient, admin, on_versions};
use crate::support::Service;

on_versions!(a_loss_leads_to_the_replayed_messages: on_3_13_7, on_4_2_5);

async fn a_loss_leads_to_the_replayed_messages(version: RabbitVersion) {
    let broker = TestBroker::private(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.exchange("orders", "topic").await;
    client.bound_queue("orders", "billing", "order.#").await;
    client
        .queue_with("baskets", &json!({"x-max-length": 2}))
        .await;
    // This loss is from before the console's start, so only the broker's counters have it.
    publish(&mut client, "", "baskets", 7).await;

    let console = Service::start(serve(node));
    let browser = Browser::start(&console).await;
    browser.sign_in(&console, "guest").await;
    let earlier = ["5\t", "baskets", "max-length"];
    browser.sees("#earlier-losses tbody", &earlier).await;
    browser.sees("#unroutable", &["averaged over"]).await;
    assert_eq!(browser.text("#losses > table").await, "");

    publish(&mut client, "orders", "payment.received", 4).await;
    browser
        .sees("#losses > table", &["4\t", "orders", "unroutable"])
        .await;
    browser.screenshot("losses").await;
    browser.follow("Catch").await;
    browser.sees("#catch", &["confirm"]).await;
    browser.screenshot("catch").await;
    browser.fill("reason", "until billing is bound").await;
    browser.submit().await;
    browser.sees("h1", &["unrouted.catch.orders"]).await;

    let caught = publish(&mut client, "orders", "payment.received", 30).await;
    publish(&mut client, "orders", "refund.asked", 2).await;
    add_the_binding_that_the_look_asks_for(&browser).await;
    replay_the_payments(&browser, &mut client).await;
    browser.follow("billing").await;
    browser.sees("#facts", &["Ready\n30"]).await;
    browser
        .sees("#history", &["payment.received", "by guest"])
        .await;
    assert_eq!(client.take_bodies("billing").await, caught);
    // The refunds have nowhere to go, and one payment came after the look.
    assert_eq!(client.depth("unrouted.catch.orders").await, 3);

    nothing_goes_where_the_look_did_not_say(&browser, &mut client).await;
    only_the_chosen_dead_letters_move_until_a_stop(node, &browser, &mut client).await;
}

/// Returns the bodies, which are numbers.
async fn publish(client: &mut TestClient, exchange: &str, key: &str, count: usize) -> Vec<Vec<u8>> {
    let bodies: Vec<Vec<u8>> = (0..count).map(|it| format!("body {it}").into()).collect();
    for body in &bodies {
        client.publish_with(exchange, key, &Value::Null, body).await;
    }
    bodies
}

async fn look(browser: &Browser, queue: &str, phrases: &[&str]) {
    browser.open(&format!("/queue?name={queue}")).await;
    browser.click_through("#start-look").await;
    browser.sees("#groups", phrases).await;
}

async fn add_the_binding_that_the_look_asks_for(browser: &Browser) {
    let groups = ["30 messages", "2 messages", "They stay here"];
    look(browser, "unrouted.catch.orders", &groups).await;
    assert_eq!(browser.text("#start-replay").await, "");
    browser.click(".groups summary").await;
    browser.wait_for_refresh().await;
    browser.sees(".groups", &["body 0", "body 2"]).await;
    browser.screenshot("look").await;

    browser.follow("Add a binding").await;
    assert_eq!(browser.value("key").await, "payment.received");
    browser.fill("destination", "billing").await;
    browser.submit().await;
    browser.sees("#answer", &["Done"]).await;
}

async fn replay_the_payments(browser: &Browser, client: &mut TestClient) {
    look(
        browser,
        "unrouted.catch.orders",
        &["would go to queue billing"],
    )
    .await;
    // One more is caught, which the look has not shown.
    let key = "payment.received";
    client.unbind("orders", "billing", key).await;
    client.publish("orders", key).await;
    client.bind("orders", "billing", key).await;
    browser.fill("rate", "5").await;
    browser.fill("reason", "billing is bound again").await;
    browser.click_through("#start-replay").await;
    browser
        .sees("#progress", &["Replaying", "of 33 messages"])
        .await;
    browser.screenshot("replaying").await;
    browser
        .sees("#replay", &["Replayed", "Moved 30 to queue billing"])
        .await;
    browser.screenshot("replayed").await;
    browser.reload().await;
}

async fn nothing_goes_where_the_look_did_not_say(browser: &Browser, client: &mut TestClient) {
    client.bound_queue("orders", "refunds", "refund.#").await;
    look(
        browser,
        "unrouted.catch.orders",
        &["would go to queue refunds"],
    )
    .await;
    client.bind("orders", "billing", "refund.#").await;
    browser.click(".groups > li:first-child [name=group]").await;
    browser.click(".groups > li:last-child [name=group]").await;
    browser.fill("reason", "refunds are bound").await;
    browser.click_through("#start-replay").await;
    browser
        .sees("#replay", &["would now go somewhere else"])
        .await;
    assert_eq!(browser.text("#replay .good").await, "");
    assert_eq!(client.depth("refunds").await, 0);
    // The late payment was in this look, and its route is unchanged.
    assert_eq!(client.depth("billing").await, 1);
}

async fn only_the_chosen_dead_letters_move_until_a_stop(
    node: &Node,
    browser: &Browser,
    client: &mut TestClient,
) {
    client.exchange("failed", "fanout").await;
    client.bound_queue("failed", "dead", "").await;
    let policy = json!({"pattern": "^work$", "definition": {"dead-letter-exchange": "failed"}});
    admin::put(node, "policies/%2F/failing", policy).await;
    client.bound_queue("orders", "work", "job.#").await;
    let mut raw = RawClient::connect(node);
    // As a pattern, the first key would match the second too.
    raw.publish("orders", vec![RawMessage::persistent("job.other", ""); 3]);
    raw.publish("orders", vec![RawMessage::persistent("job.*", ""); 500]);
    raw.reject_all("work");
    client.wait_for_depth("dead", 503).await;

    browser.open("/queue?name=dead").await;
    browser
        .sees("#page", &["Dead letters and caught messages"])
        .await;
    look(
        browser,
        "dead",
        &["500 messages rejected", "3 messages rejected"],
    )
    .await;
    browser.click(".groups > li:first-child [name=group]").await;
    browser.fill("rate", "2").await;
    browser.fill("reason", "the worker is fixed").await;
    browser.click_through("#start-replay").await;
    browser.sees("#progress", &["of 503 messages"]).await;
    browser.click_through("#stop").await;
    browser.sees("#replay", &["Stopped"]).await;

    let moved = raw.take_all("work");
    assert!(!moved.is_empty() && moved.iter().all(|it| it.key == b"job.*"));
    client.wait_for_depth("dead", 503 - moved.len()).await;
}
