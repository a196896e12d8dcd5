use serde_json::{Value, json};
use unrouted_lab::{Client, Damage, Fault, Reach, teaching};

use super::browser::Browser;
use super::{add_user, serve};
use crate::support::Service;
use crate::{ANY, start};

#[tokio::test(flavor = "multi_thread")]
async fn an_incident_is_walked_from_the_marked_exchange_to_the_journal() {
    let cluster = start(ANY, None, 1).await;
    let node = &cluster.nodes()[0];
    teaching::declare(node).await.unwrap();
    add_user(node, "on-call", "administrator", ".*").await;
    let mut client = Client::connect(node, "/").await.unwrap();
    client
        .queue("graphs", &json!({"x-max-length": 1000}))
        .await
        .unwrap();
    client
        .exchange(
            "mail",
            "direct",
            &json!({"alternate-exchange": "undeliverable"}),
        )
        .await
        .unwrap();
    let config = "[environments.production]\nmode = 'open'\n[connections.eu-west]\nenvironment = 'production'";
    let console = Service::start(
        serve(node)
            .args(["--connection", "eu-west", "--config"])
            .file("config.toml", config),
    );
    let browser = Browser::start(&console).await;
    let walk = async {
        browser.open("/exchanges").await;
        browser.photograph("sign-in").await;
        browser.sign_in(&console, "on-call").await;
        browser.sees("#context", &["eu-west", "production"]).await;
        mend_a_missing_binding(&browser).await;
        assert!(
            client
                .reaches("metrics", "cpu", &Value::Null, "graphs")
                .await
                .unwrap()
        );

        let (exchange, queue, key) = teaching::TARGET;
        let fault = Fault::named("trie-binding").unwrap();
        node.damage(&[Damage {
            fault,
            reach: Reach::AllNodes,
            vhost: "/",
            exchange,
            queue,
            key,
        }])
        .await
        .unwrap();
        assert!(
            !client
                .reaches(exchange, "order.created.eu", &Value::Null, queue)
                .await
                .unwrap()
        );
        repair_a_dead_binding(&browser).await;
        assert!(
            client
                .reaches(exchange, "order.created.eu", &Value::Null, queue)
                .await
                .unwrap()
        );

        read_the_record(&browser).await;
        look_at_queues(&browser).await;
        move_about_the_graph(&browser).await;
    };
    tokio::select! { () = walk => {} never = teaching::keep_publishing(node) => match never {} }

    browser.open("/").await;
    node.signal("SIGKILL").unwrap();
    browser
        .sees("main", &["The broker cannot be read", "Unknown"])
        .await;
    browser.photograph("broker-away").await;
    drop(console);
    browser.sees("main", &["This page is out of date"]).await;
}

async fn mend_a_missing_binding(browser: &Browser) {
    browser.sees("#losing", &["metrics", "unroutable"]).await;
    browser.follow("Exchanges").await;
    browser
        .sees(".marked", &["metrics", "none routed on"])
        .await;
    assert!(!browser.text(".marked").await.contains("orders"));
    browser
        .sees(
            "tbody .alternate[title='Set by an argument']",
            &["strays", "undeliverable does not exist"],
        )
        .await;
    browser.click("[aria-label='Actions for amq.topic']").await;
    browser
        .sees(".menu[open] .off", &["Delete", "the broker's own"])
        .await;
    browser.click("[aria-label='Actions for metrics']").await;
    browser.photograph("exchanges").await;

    browser.follow("Trace a key").await;
    browser.fill("key", "cpu").await;
    browser.press("#trace").await;
    browser
        .sees("#tester", &["Unroutable", "No binding matches"])
        .await;
    browser.follow("Publish it").await;
    browser.sees("#prediction", &["Unroutable"]).await;
    browser.press("#submit").await;
    browser.sees("#answer", &["Returned", "312 NO_ROUTE"]).await;
    browser.photograph("returned").await;

    browser.press(".back").await;
    browser.follow("New binding").await;
    browser
        .sees("form.card", &["compares the whole key exactly"])
        .await;
    browser.fill("destination", "graphs").await;
    browser.fill("key", "cpu").await;
    browser.press("#submit").await;
    browser
        .sees("main", &["Done", "are now routed to queue \"graphs\""])
        .await;
    browser.photograph("bindings").await;
    browser.follow("Publish").await;
    browser.fill("key", "cpu").await;
    browser.sees("#prediction", &["Routed", "graphs"]).await;
    browser.press("#submit").await;
    browser
        .sees("#answer", &["Confirmed", "nor that a consumer got it"])
        .await;
    browser.photograph("confirmed").await;

    browser.open("/publish?exchange=jobs&key=export").await;
    browser.sees("#prediction", &["would reject it"]).await;
    browser.press("#submit").await;
    browser.sees("#answer", &["Refused", "nacked"]).await;
}

async fn repair_a_dead_binding(browser: &Browser) {
    browser.follow("Overview").await;
    browser.sees("#verdict", &["Fault", "1 dead binding"]).await;
    browser.photograph("overview").await;
    browser.follow("Findings").await;
    browser.sees(".finding .paths", &["does not route"]).await;
    assert_eq!(browser.text(".words .broken").await, "billing");
    browser.photograph("findings").await;
    browser.follow("Trace a key").await;
    browser
        .sees("#graph .dead.lit", &["order.created.# (dead)"])
        .await;
    browser.sees("#graph .queue.lit", &["strays"]).await;
    browser.sees("#tester", &["Real path on", "strays"]).await;
    browser.photograph("routing").await;
    browser.click("#theme").await;
    browser.photograph("routing-dark").await;
    browser.click("#theme").await;

    browser.follow("Findings").await;
    browser.follow("Plan a repair").await;
    browser
        .sees(".job", &["order.created.#", "\"billing\" gains"])
        .await;
    browser.photograph("repair-plan").await;
    browser.force("#submit").await;
    browser.sees("main", &["Refused", "needs a reason"]).await;
    browser.open("/repair").await;
    browser.fill("reason", "billing gets no orders").await;
    browser.press("#submit").await;
    browser
        .sees("main", &["Repaired", "Verified on every node"])
        .await;
    browser.photograph("repaired").await;
}

async fn read_the_record(browser: &Browser) {
    browser.follow("Timeline").await;
    browser.fill("q", "is listed but").await;
    browser.keys("[name=q]", "\n").await;
    browser
        .sees(".timeline", &["finding appeared", "finding cleared"])
        .await;
    browser.open("/timeline").await;
    browser.photograph("timeline").await;
    browser.follow("Journal").await;
    browser.photograph("journal").await;
    assert_eq!(
        browser.text("tbody .badge").await,
        "applied\nrefused\nnacked\nconfirmed\napplied\nreturned"
    );
    browser.click("[name=action] [value=repair]").await;
    browser.press("#filter").await;
    assert_eq!(browser.text("tbody bdi").await, "on-call\non-call");
    browser
        .sees("tbody", &["Reason: billing gets no orders"])
        .await;
}

async fn look_at_queues(browser: &Browser) {
    browser.follow("Queues").await;
    browser.photograph("queues").await;
    browser.follow("thumbnails").await;
    browser
        .sees(
            "#dead-letters",
            &["To exchange failed", "set by an argument"],
        )
        .await;
    browser.photograph("queue").await;
    browser.follow("Publish").await;
    browser
        .sees(
            "main",
            &[
                "tests the consumer, and not the routing",
                "the key is the name of a queue",
            ],
        )
        .await;
    for (queue, source) in [
        ("strays", "(no routing key)"),
        ("printer", "matched on headers"),
    ] {
        browser.open(&format!("/queue?name={queue}")).await;
        browser.sees("#sources", &[source]).await;
    }
    browser.sees("#get", &["not a peek"]).await;
    browser.press("#submit").await;
    browser
        .sees("main", &["1 message put back", "matches on a header"])
        .await;
    browser.photograph("messages").await;
}

async fn move_about_the_graph(browser: &Browser) {
    browser.follow("Routing").await;
    browser.photograph("graph").await;
    let drawn = browser.text("#graph .name").await;
    assert!(
        drawn.contains("orders") && !drawn.contains("amq.") && !drawn.contains("(default)"),
        "{drawn}"
    );
    let view = async || {
        browser
            .run("return document.querySelector('#graph svg').getAttribute('viewBox')")
            .await
    };
    let fitted = view().await;
    browser.keys("#graph", "+").await;
    assert_ne!(view().await, fitted);
    browser.click("[data-zoom=fit]").await;
    assert_eq!(view().await, fitted);
    browser.keys("#find", "refund").await;
    assert_eq!(browser.text("#graph .found .name").await, "refunds");
    browser.press("[name=default]").await;
    browser.press("[name=built-in]").await;
    browser.sees("#graph", &["(default)", "amq.topic"]).await;
    browser.keys("#find", "refunds").await;
    browser.press("#graph .queue.found").await;
    browser.sees("h1", &["refunds"]).await;
}
