//! Someone on call works through an incident in the browser, from the first sign to the journal.
//!
//! The exchanges and queues come from the lab's example topology, `unrouted_lab::teaching`. A dead
//! binding is listed, but is missing from a node's routing table.

use serde_json::json;
use unrouted_lab::teaching;

use super::browser::Browser;
use super::{add_user, serve};
use crate::harness::{RabbitVersion, TestBroker, kill_topic_binding};
use crate::support::Service;

const CONFIG: &str = "
[environments.production]
mode = 'open'
[connections.eu-west]
environment = 'production'
";

#[tokio::test(flavor = "multi_thread")]
async fn an_incident_is_found_fixed_and_recorded_in_the_browser() {
    let broker = TestBroker::private(RabbitVersion::any()).await;
    let node = broker.node();
    teaching::declare(node).await.unwrap();
    add_user(node, "on-call", "administrator", ".*").await;
    let mut client = broker.client().await;
    client
        .queue_with("graphs", &json!({"x-max-length": 1000}))
        .await;
    let missing_alternate = json!({"alternate-exchange": "undeliverable"});
    client
        .exchange_with("mail", "direct", &missing_alternate)
        .await;
    let serve = serve(node).args(["--connection", "eu-west", "--config"]);
    let console = Service::start(serve.file("config.toml", CONFIG));
    let browser = Browser::start(&console).await;

    let work = async {
        browser.open("/exchanges").await;
        browser.screenshot("sign-in").await;
        browser.sign_in(&console, "on-call").await;
        browser.sees("#context", &["eu-west", "production"]).await;

        find_the_exchange_that_loses_messages(&browser).await;
        trace_and_publish_an_unroutable_key(&browser).await;
        add_the_missing_binding(&browser).await;
        assert!(client.reaches("metrics", "cpu", "graphs").await);
        publish_to_a_full_queue(&browser).await;

        let (exchange, queue, key) = teaching::TARGET;
        kill_topic_binding(node, "/", exchange, queue, key).await;
        assert!(!client.reaches(exchange, "order.created.eu", queue).await);
        find_the_dead_binding(&browser).await;
        repair_the_dead_binding(&browser).await;
        assert!(client.reaches(exchange, "order.created.eu", queue).await);

        read_the_timeline(&browser).await;
        read_the_journal(&browser).await;
        look_at_queues(&browser).await;
        explore_the_graph(&browser).await;
    };
    tokio::select! {
        () = work => {}
        never = teaching::keep_publishing(node) => match never {},
    }

    // An open page notices by itself when the broker goes, and when the console goes.
    browser.open("/").await;
    node.signal("SIGKILL").unwrap();
    browser
        .sees("main", &["The broker cannot be read", "Unknown"])
        .await;
    browser.screenshot("broker-away").await;
    drop(console);
    browser.sees("main", &["This page is out of date"]).await;
}

async fn find_the_exchange_that_loses_messages(browser: &Browser) {
    browser.sees("#losing", &["metrics", "unroutable"]).await;
    browser.follow("Exchanges").await;
    browser
        .sees(".marked", &["metrics", "routes no messages"])
        .await;
    assert!(!browser.text(".marked").await.contains("orders"));
    let alternates = [
        "strays",
        "undeliverable does not exist",
        "Set by an argument",
    ];
    browser.sees("tbody .alternate", &alternates).await;
    // The broker counts a message only at its first exchange, and on 3.13 only by channel.
    let rates_of = |exchange| format!("[data-key='\"{exchange}\"'] .rate");
    browser.sees(&rates_of("logistics"), &["not counted"]).await;
    browser.sees(&rates_of("metrics"), &["/s"]).await;
    browser.click("[aria-label='Actions for amq.topic']").await;
    browser
        .sees(".menu[open] .disabled", &["Delete", "cannot be deleted"])
        .await;
    browser.click("[aria-label='Actions for metrics']").await;
    browser.screenshot("exchanges").await;
}

async fn trace_and_publish_an_unroutable_key(browser: &Browser) {
    browser.follow("Trace a key").await;
    browser.fill("key", "cpu").await;
    browser.click_through("#trace").await;
    browser
        .sees("#tester", &["Unroutable", "No binding matches"])
        .await;
    browser.follow("Publish it").await;
    browser.sees("#prediction", &["Unroutable"]).await;
    browser.submit().await;
    browser.sees("#answer", &["Returned", "312 NO_ROUTE"]).await;
    browser.screenshot("returned").await;
}

async fn add_the_missing_binding(browser: &Browser) {
    browser.click_through(".back").await;
    browser.follow("New binding").await;
    browser
        .sees("form.card", &["must equal this key exactly"])
        .await;
    browser.fill("destination", "graphs").await;
    browser.fill("key", "cpu").await;
    browser.submit().await;
    browser
        .sees("main", &["Done", "are now routed to queue \"graphs\""])
        .await;
    browser.screenshot("bindings").await;

    browser.follow("Publish").await;
    browser.fill("key", "cpu").await;
    browser.sees("#prediction", &["Routed", "graphs"]).await;
    browser.submit().await;
    browser
        .sees("#answer", &["Confirmed", "does not prove"])
        .await;
    browser.screenshot("confirmed").await;
}

async fn publish_to_a_full_queue(browser: &Browser) {
    browser.open("/publish?exchange=jobs&key=export").await;
    browser.sees("#prediction", &["would reject it"]).await;
    browser.submit().await;
    browser.sees("#answer", &["Refused", "nacked"]).await;
}

async fn find_the_dead_binding(browser: &Browser) {
    browser.follow("Overview").await;
    browser.sees("#verdict", &["Fault", "1 dead binding"]).await;
    browser.screenshot("overview").await;
    browser.follow("Findings").await;
    browser.sees(".finding .paths", &["does not route"]).await;
    assert_eq!(browser.text(".words .broken").await, "billing");
    browser.screenshot("findings").await;

    browser.follow("Trace a key").await;
    browser
        .sees("#graph .dead.lit", &["order.created.# (dead)"])
        .await;
    browser.sees("#graph .queue.lit", &["strays"]).await;
    browser.sees("#tester", &["Real path on", "strays"]).await;
    // This picture is docs/console.png.
    browser.screenshot("routing").await;
    browser.click("#theme").await;
    assert_eq!(
        browser.run_script("return localStorage.theme").await,
        "dark"
    );
    browser.click("#theme").await;
}

async fn repair_the_dead_binding(browser: &Browser) {
    browser.follow("Findings").await;
    browser.follow("Plan a repair").await;
    browser
        .sees(".job", &["order.created.#", "\"billing\" gains"])
        .await;
    browser.screenshot("repair-plan").await;
    browser.submit_without_validation().await;
    browser.sees("main", &["Refused", "needs a reason"]).await;

    browser.fill("reason", "billing gets no orders").await;
    browser.submit().await;
    browser
        .sees("main", &["Repaired", "Verified on every node"])
        .await;
    browser.screenshot("repaired").await;
}

async fn read_the_timeline(browser: &Browser) {
    browser.follow("Timeline").await;
    browser.fill("q", "is listed but").await;
    browser.type_into("[name=q]", "\n").await;
    browser
        .sees(".timeline", &["finding appeared", "finding cleared"])
        .await;
    // The search finds what the page shows, and not what the history stores.
    browser.open("/timeline?q=Finding+Cleared").await;
    browser.sees(".timeline", &["No longer true"]).await;
    browser.open("/timeline?q=by+on-call").await;
    browser
        .sees(".timeline", &["by on-call", "was declared"])
        .await;
    browser.open("/timeline").await;
    browser.screenshot("timeline").await;
}

async fn read_the_journal(browser: &Browser) {
    browser.follow("Journal").await;
    browser.screenshot("journal").await;
    // Newest first: the repair, its try without a reason, two publishes, the bind, and a publish.
    let outcomes = browser.text("tbody .badge").await;
    assert_eq!(
        outcomes,
        "applied\nrefused\nnacked\nconfirmed\napplied\nreturned"
    );
    browser.click("[name=action] [value=repair]").await;
    browser.click_through("#filter").await;
    assert_eq!(browser.text("tbody bdi").await, "on-call\non-call");
    browser
        .sees("tbody", &["Reason: billing gets no orders"])
        .await;
    for search in ["Publish+to+exchange", "PUBLISH+TO"] {
        browser.open(&format!("/journal?q={search}")).await;
        assert_eq!(
            browser.text("tbody .badge").await,
            "nacked\nconfirmed\nreturned"
        );
    }
}

async fn look_at_queues(browser: &Browser) {
    browser.follow("Queues").await;
    browser.screenshot("queues").await;
    browser.follow("thumbnails").await;
    browser
        .sees("#dead-letters", &["go to exchange failed"])
        .await;
    browser
        .sees("#settings", &["message-ttl", "Set by an argument"])
        .await;
    browser.screenshot("queue").await;
    browser.follow("Publish").await;
    browser
        .sees("main", &["tests the consumer, and not the routing"])
        .await;
    browser
        .sees("main", &["the key is the name of a queue"])
        .await;

    browser.open("/queue?name=strays").await;
    browser.sees("#sources", &["(no routing key)"]).await;
    browser.open("/queue?name=printer").await;
    browser.sees("#sources", &["matched on headers"]).await;
    browser
        .sees("#get", &["Every mode changes the queue"])
        .await;
    browser.submit().await;
    browser
        .sees("main", &["1 message put back", "reaches queue \"printer\""])
        .await;
    browser.screenshot("messages").await;
}

async fn explore_the_graph(browser: &Browser) {
    browser.follow("Routing").await;
    browser.screenshot("graph").await;
    let names = browser.text("#graph .name").await;
    assert!(names.contains("orders"), "{names}");
    assert!(!names.contains("amq."), "{names}");
    assert!(!names.contains("(default)"), "{names}");

    let view_box = async || {
        let script = "return document.querySelector('#graph svg').getAttribute('viewBox')";
        browser.run_script(script).await
    };
    browser.click("[data-zoom=fit]").await;
    let fitted = view_box().await;
    browser.type_into("#graph", "+").await;
    assert_ne!(view_box().await, fitted);
    browser.click("[data-zoom=fit]").await;
    assert_eq!(view_box().await, fitted);

    browser.type_into("#find", "refund").await;
    assert_eq!(browser.text("#graph .found .name").await, "refunds");
    browser.click_through("[name=default]").await;
    browser.click_through("[name=built-in]").await;
    browser.sees("#graph", &["(default)", "amq.topic"]).await;
    browser.type_into("#find", "refunds").await;
    browser.click_through("#graph .queue.found").await;
    browser.sees("h1", &["refunds"]).await;
}
