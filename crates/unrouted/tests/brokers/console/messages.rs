//! The console shows a message, and a queue's settings, as they are.

use serde_json::json;

use super::browser::Browser;
use super::client::ConsoleClient;
use super::serve;
use crate::harness::raw_client::{RawClient, RawMessage, sized};
use crate::harness::{RabbitVersion, TestBroker, admin};
use crate::support::Service;

const HINDI: &str = "नमस्ते";
const THAI: &str = "สวัสดีที่นี่";

#[tokio::test(flavor = "multi_thread")]
async fn a_dead_letter_and_its_queue_are_readable() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.queue("dead").await;
    client.queue("large").await;
    let to_default_exchange = json!({"x-dead-letter-exchange": ""});
    client.queue_with(HINDI, &to_default_exchange).await;
    let key = json!({"pattern": HINDI, "definition": {"dead-letter-routing-key": "dead"}});
    admin::put(node, "policies/%2F/keys", key).await;

    let minus_one_and_a_half = [&b"D\x01"[..], &(-15_i32).to_be_bytes()].concat();
    let message = RawMessage::persistent(HINDI, "{\r\n  \"paid\": true\r\n}")
        .with_header("price", minus_one_and_a_half)
        .with_header("greeting", sized(b'S', THAI.as_bytes()));
    let mut raw = RawClient::connect(node);
    raw.publish("", [message]);
    raw.reject_all(HINDI);
    raw.publish(
        "",
        vec![RawMessage::persistent("large", "x".repeat(9 << 20)); 3],
    );
    client.wait_for_depth("dead", 1).await;
    let _deliveries = client.consume(HINDI).await;

    let console = Service::start(serve(node));
    let guest = ConsoleClient::sign_in(&console, "guest").await;
    let browser = Browser::start(&console).await;
    browser.sign_in(&console, "guest").await;
    browser.follow("Queues").await;
    browser.follow(HINDI).await;
    let settings = [
        "dead-letter-exchange\n\"\"\nSet by an argument",
        "dead-letter-routing-key\n\"dead\"\nSet by policy \"keys\"",
    ];
    browser.sees("#settings", &settings).await;
    browser
        .sees("#consumers", &["guest", "does not acknowledge"])
        .await;

    browser.open("/queue?name=dead").await;
    browser.submit().await;
    let this_year = format!("time\n{}-", jiff::Timestamp::now().strftime("%Y"));
    let shown = [
        "price\n-1.5",
        THAI,
        HINDI,
        "reason\n\"rejected\"",
        &this_year,
    ];
    browser.sees("#messages", &shown).await;
    browser
        .sees("#messages", &["\"paid\": true", "Lines end in CRLF"])
        .await;
    assert!(!browser.text("#messages").await.contains("\\u{"));
    browser.screenshot("dead-letter").await;

    let get = async |fields| guest.post("/get?name=large", fields).await;
    let all = get("mode=ack_requeue_true&count=3").await;
    all.shows("2 messages put back")
        .shows("have reached 16 MiB");
    get("mode=ack_requeue_true&count=2")
        .await
        .never_shows("16 MiB");

    get("mode=ack_requeue_false&count=1").await.has_status(403);
    let refusals = guest.get("/journal?outcome=refused").await;
    refusals.shows("and remove it: refused");
}
