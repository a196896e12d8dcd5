//! Pages that stay open while the broker changes. None is reloaded, and none may stay as it was.

use unrouted_lab::Node;

use super::browser::Browser;
use super::client::ConsoleClient;
use super::{serve, serve_without_regular_checks};
use crate::harness::{
    RabbitVersion, TestBroker, TestClient, TestJournal, admin, api, dist, kill_topic_binding,
    on_versions, prometheus_plugin,
};
use crate::support::{Service, unrouted, until};

on_versions!(an_open_page_follows_the_broker: on_3_13_7, on_4_2_5);

async fn an_open_page_follows_the_broker(version: RabbitVersion) {
    let broker = TestBroker::private(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.exchange("orders", "topic").await;
    client.bound_queue("orders", "billing", "order.paid").await;
    client.bound_queue("orders", "shipping", "order.sent").await;
    client.bound_queue("orders", "audit", "order.read").await;
    counts_follow_the_consoles_own_writes(node).await;
    a_first_rate_replaces_not_counted_yet(node).await;

    let journal = TestJournal::new();
    let console = Service::start(serve(node).args(["--journal", &journal.path()]));
    let browser = Browser::start(&console).await;
    browser.sign_in(&console, "guest").await;
    a_trace_follows_its_binding(&browser, &mut client).await;

    browser.open("/repair").await;
    browser.sees("#plan", &["Nothing to repair"]).await;
    kill_topic_binding(node, "/", "orders", "shipping", "order.sent").await;
    browser
        .sees("#page", &["order.sent", "Repair 1 exchange"])
        .await;
    assert!(!browser.text("#page").await.contains("Nothing to repair"));

    the_answer_to_a_form_shows_a_freeze_and_an_outage(node, &browser, &journal).await;
    browser.open("/findings").await;
    browser.sees("main", &["The broker cannot be read"]).await;
    assert_eq!(browser.text(".badge.good").await, "");

    browser.forget_cookies().await;
    browser.sees("#alerts", &["Your session has ended"]).await;
}

async fn counts_follow_the_consoles_own_writes(node: &Node) {
    let console = Service::start(serve_without_regular_checks(node));
    let browser = Browser::start(&console).await;
    browser.sign_in(&console, "guest").await;
    // The first rate needs a second poll, and the watcher's own early checks are over by then.
    browser.sees("#unroutable", &["averaged over"]).await;
    browser
        .open("/publish?exchange=orders&key=order.read")
        .await;
    browser.submit().await;
    browser.open("/queue?name=audit").await;
    browser.sees("#facts", &["Ready\n1"]).await;

    browser.click("[value=ack_requeue_false]").await;
    browser.fill("reason", "a test").await;
    browser.submit().await;
    browser.open("/queue?name=audit").await;
    browser.sees("#facts", &["Ready\n0"]).await;
}

async fn a_first_rate_replaces_not_counted_yet(node: &Node) {
    let serve = unrouted("serve --listen 127.0.0.1:0 --declared-only");
    let console = Service::start(serve.args(api(node)).args(prometheus_plugin(node)));
    let guest = ConsoleClient::sign_in(&console, "guest").await;
    let has_rate = async || {
        let overview = guest.get("/").await;
        let has_rate = overview.text.contains("averaged over");
        if !has_rate {
            overview.shows("Not counted yet").never_shows("<h1>OK");
            overview.never_shows("no counter shows");
        }
        has_rate
    };
    until("the overview has a rate", has_rate).await;
}

async fn a_trace_follows_its_binding(browser: &Browser, client: &mut TestClient) {
    browser
        .open("/routing?through=orders&key=order.paid&test=1")
        .await;
    browser
        .sees("#trace-result .notice.good", &["Routed"])
        .await;
    browser.type_into("#graph", "+").await;
    let zoom = "return document.querySelector('#graph svg').viewBox.baseVal.width";
    let zoomed = browser.run_script(zoom).await;
    browser.fill("key", "half.typed").await;

    client.unbind("orders", "billing", "order.paid").await;
    assert!(!client.reaches("orders", "order.paid", "billing").await);
    let explained = ["Unroutable", "when guest removed it", "Add this binding"];
    browser.sees("#trace-result", &explained).await;
    assert_eq!(browser.text("#trace-result .good").await, "");
    assert!(!browser.text("#graph").await.contains("order.paid"));
    // What the user was doing is not disturbed.
    assert_eq!(browser.run_script(zoom).await, zoomed);
    assert_eq!(browser.value("key").await, "half.typed");
}

async fn the_answer_to_a_form_shows_a_freeze_and_an_outage(
    node: &Node,
    browser: &Browser,
    journal: &TestJournal,
) {
    browser
        .open("/publish?exchange=orders&key=order.read")
        .await;
    browser.submit().await;
    browser.sees("#answer", &["Confirmed"]).await;
    browser.fill("body", "still being written").await;
    journal.command("freeze").args(dist(node)).run().exits(0);
    browser.sees("#context", &["frozen"]).await;
    browser.sees("#page", &["Writes are off"]).await;
    browser.sees("#prediction .good", &["Routed"]).await;

    admin::stop_app(node).await;
    browser
        .sees("#alerts", &["The broker cannot be read"])
        .await;
    browser.fill("key", "order.read").await;
    browser.wait_for_refresh().await;
    browser
        .sees("#prediction", &["Unknown", "out of date"])
        .await;
    assert_eq!(browser.text("#prediction .good").await, "");
    assert_eq!(browser.value("body").await, "still being written");
    browser.screenshot("publish-in-an-outage").await;
}
