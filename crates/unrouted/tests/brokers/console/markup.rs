//! HTML in a name, a key or a body is shown as text on every page.

use serde_json::json;
use unrouted_lab::Node;

use super::browser::Browser;
use super::client::ConsoleClient;
use super::serve;
use crate::harness::{RabbitVersion, TestBroker, TestClient, admin, kill_topic_binding};
use crate::support::Service;

/// Unless it is escaped, this breaks out of an attribute, a text area and an SVG title.
const MARKUP: &str = "'\"></textarea></title></svg><i id=injected>&amp;<script>injected=1</script>";

#[tokio::test(flavor = "multi_thread")]
async fn names_keys_and_bodies_full_of_markup_stay_text() {
    let broker = TestBroker::private(RabbitVersion::any()).await;
    declare_with_markup_everywhere(broker.node()).await;
    let console = Service::start(serve(broker.node()));
    let browser = Browser::start(&console).await;
    browser.sign_in(&console, "guest").await;

    assert_stays_text(&browser, "#losing").await;
    for section in ["Exchanges", "Findings", "Repair", "Timeline", "Routing"] {
        browser.follow(section).await;
        assert_stays_text(&browser, "main").await;
    }
    trace_and_publish(&browser).await;
    get_the_message(&browser).await;
    remove_a_binding(&browser).await;
    export_the_journal(&console).await;
}

/// The vhost, its exchange, its queue and their arguments are all called [`MARKUP`].
async fn declare_with_markup_everywhere(node: &Node) {
    let mut client = TestClient::in_new_vhost(node, MARKUP).await;
    let alternate = json!({"alternate-exchange": format!("{MARKUP}2")});
    client.exchange_with(MARKUP, "topic", &alternate).await;
    let dead_letters = json!({
        "x-dead-letter-exchange": MARKUP,
        "x-dead-letter-routing-key": MARKUP,
    });
    client.queue_with(MARKUP, &dead_letters).await;
    client
        .bind_with(MARKUP, MARKUP, MARKUP, &json!({MARKUP: MARKUP}))
        .await;
    let dead_key = format!("{MARKUP}.dead");
    client.bind(MARKUP, MARKUP, &dead_key).await;
    kill_topic_binding(node, MARKUP, MARKUP, MARKUP, &dead_key).await;
}

async fn assert_stays_text(browser: &Browser, selector: &str) {
    browser
        .sees(selector, &["<script>injected=1</script>"])
        .await;
    // If the browser had taken `MARKUP` as HTML, its `id` or its script would define `injected`.
    assert_eq!(
        browser.run_script("return typeof injected").await,
        "undefined"
    );
    // These are console.js, refresh.js and graph.js.
    assert_eq!(
        browser.run_script("return document.scripts.length").await,
        3
    );
}

async fn trace_and_publish(browser: &Browser) {
    browser.fill("through", MARKUP).await;
    browser.fill("key", MARKUP).await;
    browser.click_through("#trace").await;
    assert_stays_text(browser, "#trace-result").await;
    assert_stays_text(browser, "#graph .lit").await;
    browser.screenshot("markup").await;

    browser.follow("Publish it").await;
    for field in ["name", "value", "body"] {
        browser.fill(field, MARKUP).await;
    }
    browser.fill("reason", &format!("=1+1{MARKUP}")).await;
    browser.submit().await;
    browser.sees("#answer", &["Confirmed"]).await;
    let body = "return document.querySelector('textarea').value";
    assert_eq!(browser.run_script(body).await, MARKUP);
    assert_stays_text(browser, "#prediction").await;
}

async fn get_the_message(browser: &Browser) {
    browser.follow("Queues").await;
    browser.click_through("tbody a").await;
    assert_stays_text(browser, "#dead-letters").await;
    browser.submit().await;
    assert_eq!(browser.text("pre").await, MARKUP);
    assert_stays_text(browser, ".message p").await;
}

async fn remove_a_binding(browser: &Browser) {
    let encoded = admin::path_segment(MARKUP);
    let search = format!("/bindings?vhost={encoded}&exchange={encoded}&q={encoded}");
    browser.open(&search).await;
    assert_stays_text(browser, "#list").await;
    browser.follow("Remove").await;
    assert_stays_text(browser, "form.card").await;
    browser.fill("reason", "tidying").await;
    browser.submit().await;
    assert_stays_text(browser, ".notice.good").await;
    browser.follow("Journal").await;
    assert_stays_text(browser, "#list").await;
}

async fn export_the_journal(console: &Service) {
    const VHOST_COLUMN: usize = 4;
    const REASON_COLUMN: usize = 6;
    let guest = ConsoleClient::sign_in(console, "guest").await;
    let path = format!("/journal.csv?vhost={}", admin::path_segment(MARKUP));
    let export = guest.get(&path).await.text;
    let mut reader = csv::Reader::from_reader(export.as_bytes());
    let entries: Vec<csv::StringRecord> = reader.records().map(Result::unwrap).collect();
    let publish = &entries[0];
    assert_eq!(&publish[VHOST_COLUMN], MARKUP);
    // The apostrophe stops a spreadsheet from running the reason as a formula.
    assert_eq!(publish[REASON_COLUMN], format!("'=1+1{MARKUP}"));
}
