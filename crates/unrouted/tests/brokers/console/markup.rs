use serde_json::{Value, json};
use unrouted_lab::{Client, Damage, Fault, Reach};
use url::form_urlencoded::byte_serialize;

use super::browser::Browser;
use super::{Script, serve};
use crate::support::Service;
use crate::{ANY, start};

/// Breaks out of text, an attribute, a text area and an SVG title, if anything lets it.
const MARKUP: &str = "'\"></textarea></title></svg><i id=injected>&amp;<script>injected=1</script>";

#[tokio::test(flavor = "multi_thread")]
async fn names_keys_and_bodies_full_of_markup_stay_text() {
    let cluster = start(ANY, None, 1).await;
    let (node, encoded) = (
        &cluster.nodes()[0],
        byte_serialize(MARKUP.as_bytes())
            .collect::<String>()
            .replace('+', "%20"),
    );
    node.add_vhost(MARKUP).await.unwrap();
    let mut client = Client::connect(node, MARKUP).await.unwrap();
    client
        .exchange(
            MARKUP,
            "topic",
            &json!({"alternate-exchange": format!("{MARKUP}2")}),
        )
        .await
        .unwrap();
    client
        .queue(
            MARKUP,
            &json!({"x-dead-letter-exchange": MARKUP, "x-dead-letter-routing-key": MARKUP}),
        )
        .await
        .unwrap();
    client
        .bind(MARKUP, MARKUP, MARKUP, &json!({MARKUP: MARKUP}))
        .await
        .unwrap();
    let (fault, reach, dead) = (
        Fault::named("trie-binding").unwrap(),
        Reach::AllNodes,
        format!("{MARKUP}.dead"),
    );
    client
        .bind(MARKUP, MARKUP, &dead, &Value::Null)
        .await
        .unwrap();
    node.damage(&[Damage {
        fault,
        reach,
        vhost: MARKUP,
        exchange: MARKUP,
        queue: MARKUP,
        key: &dead,
    }])
    .await
    .unwrap();
    let console = Service::start(serve(node));
    let browser = Browser::start(&console).await;
    let stays_text = async |selector: &str| {
        browser
            .sees(selector, &["<script>injected=1</script>"])
            .await;
        assert_eq!(
            browser
                .run("return [typeof injected, document.scripts.length]")
                .await,
            json!(["undefined", 2])
        );
    };

    browser.sign_in(&console, "guest").await;
    stays_text("#losing").await;
    for section in ["Exchanges", "Findings", "Repair", "Timeline", "Routing"] {
        browser.follow(section).await;
        stays_text("main").await;
    }
    browser.fill("through", MARKUP).await;
    browser.fill("key", MARKUP).await;
    browser.press("#trace").await;
    stays_text("#trace-result").await;
    stays_text("#graph .lit").await;
    browser.photograph("markup").await;
    browser.follow("Publish it").await;
    for field in ["name", "value", "body"] {
        browser.fill(field, MARKUP).await;
    }
    browser.fill("reason", &format!("=1+1{MARKUP}")).await;
    browser.press("#submit").await;
    browser.sees("#answer", &["Confirmed"]).await;
    assert_eq!(
        browser
            .run("return document.querySelector('textarea').value")
            .await,
        MARKUP
    );
    stays_text("#prediction").await;

    browser.follow("Queues").await;
    browser.press("tbody a").await;
    stays_text("#dead-letters").await;
    browser.press("#submit").await;
    assert_eq!(browser.text("pre").await, MARKUP);
    stays_text(".message p").await;
    browser
        .open(&format!(
            "/bindings?vhost={encoded}&exchange={encoded}&q={encoded}"
        ))
        .await;
    stays_text("#list").await;
    browser.follow("Remove").await;
    stays_text("form.card").await;
    browser.fill("reason", "tidying").await;
    browser.press("#submit").await;
    stays_text(".notice.good").await;
    browser.follow("Journal").await;
    stays_text("#list").await;

    let (_, csv) = Script::sign_in(&console, "guest")
        .await
        .get(&format!("/journal.csv?vhost={encoded}"))
        .await;
    let rows: Vec<csv::StringRecord> = csv::Reader::from_reader(csv.as_bytes())
        .records()
        .map(Result::unwrap)
        .collect();
    assert_eq!(
        (&rows[0][4], &rows[0][6]),
        (MARKUP, &*format!("'=1+1{MARKUP}"))
    );
}
