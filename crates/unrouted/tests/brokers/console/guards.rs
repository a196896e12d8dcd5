use serde_json::{Value, json};
use unrouted_lab::{Client, Node, teaching};

use super::browser::Browser;
use super::{Script, journal, serve};
use crate::support::{Scratch, Service, unrouted};
use crate::{ANY, api, dist, start};

/// Every kind of write.
pub(super) const WRITES: [(&str, &str); 6] = [
    ("/publish?exchange=orders", "key=order.created.eu"),
    ("/bind?exchange=orders", "destination=billing&key=new"),
    (
        "/unbind?exchange=orders",
        "binding=%5B%22order.created.%23%22,%22queue%22,%22billing%22,%5B%5D%5D",
    ),
    ("/delete-exchange?exchange=metrics", ""),
    ("/get?name=billing", "mode=ack_requeue_false&count=1"),
    ("/repair", ""),
];

fn serve_in(node: &Node, journal: &str, mode: &str, frozen: bool) -> Service {
    let config = format!(
        "[environments.live]\nmode = '{mode}'\n[connections.eu]\nenvironment = 'live'\nread_only = {frozen}\napi = '{}'",
        node.api_url()
    );
    Service::start(
        serve(node)
            .args(["--journal", journal, "--config"])
            .file("config.toml", config),
    )
}

async fn refuses_everything(console: &Service, journal_path: &str, why: &str) {
    let (script, before) = (
        Script::sign_in(console, "guest").await,
        journal(journal_path).len(),
    );
    for (path, fields) in WRITES {
        let (status, page) = script.post(path, &format!("{fields}&reason=urgent")).await;
        assert!(
            status == 403 && page.contains(why),
            "{path} gave {status}: {page}"
        );
    }
    let recorded = [
        "publish",
        "bind",
        "unbind",
        "delete-exchange",
        "get",
        "repair",
    ]
    .map(|action| format!("guest {action} refused"));
    assert_eq!(journal(journal_path)[before..], recorded);
}

#[tokio::test(flavor = "multi_thread")]
async fn each_guard_refuses_an_administrator_and_records_it() {
    let (cluster, scratch) = (start(ANY, None, 1).await, Scratch::new());
    let (node, path) = (&cluster.nodes()[0], scratch.path("journal.sqlite"));
    teaching::declare(node).await.unwrap();
    let mut client = Client::connect(node, "/").await.unwrap();
    client
        .publish("", "billing", &Value::Null, b"the only one")
        .await
        .unwrap();
    node.api(
        "PUT",
        "exchanges/%2F/inner",
        Some(json!({"type": "fanout", "internal": true})),
    )
    .await
    .unwrap();
    let before = node.api("GET", "definitions", None).await.unwrap();

    let console = serve_in(node, &path, "guarded", false);
    let browser = Browser::start(&console).await;
    for (mode, frozen, why) in [
        ("read-only", false, "read-only environment"),
        ("open", true, "frozen"),
    ] {
        let console = serve_in(node, &path, mode, frozen);
        refuses_everything(&console, &path, why).await;
        browser.sign_in(&console, "guest").await;
        browser.follow("Queues").await;
        browser.follow("billing").await;
        browser.press("#submit").await;
        browser.sees("main", &["Refused", why]).await;
    }

    browser.sign_in(&console, "guest").await;
    browser.follow("Freeze").await;
    browser.press("#submit").await;
    browser.sees("#context", &["frozen"]).await;
    browser.photograph("frozen").await;
    refuses_everything(&console, &path, "froze this broker").await;
    let bind = || {
        unrouted("bind --source jobs --destination billing --reason test --journal").args([&path])
    };
    bind()
        .args(dist(node))
        .run()
        .exits(4)
        .says(&["froze this broker"]);
    browser.force("#submit").await;
    browser.sees("main", &["Refused", "needs a reason"]).await;
    browser.follow("Thaw").await;
    browser.fill("reason", "the upgrade is done").await;
    browser.press("#submit").await;
    browser.sees("main", &["Thawed"]).await;
    unrouted("freeze --journal")
        .args([&path])
        .args(dist(node))
        .run()
        .exits(0);
    bind().args(api(node)).run().exits(4);
    browser.sees("#context", &["frozen"]).await;
    unrouted("thaw --reason done --journal")
        .args([&path])
        .args(api(node))
        .run()
        .exits(0)
        .says(&["allowed"]);

    browser
        .open("/publish?exchange=orders&key=order.created.eu")
        .await;
    browser.force("#submit").await;
    browser
        .sees("#answer", &["Refused", "guarded environment"])
        .await;
    assert_eq!(node.api("GET", "definitions", None).await.unwrap(), before);
    assert_eq!(client.depth("billing").await.unwrap(), 1);
    browser.fill("reason", "a test").await;
    browser.press("#submit").await;
    browser.sees("#answer", &["Confirmed"]).await;
    browser.open("/publish?exchange=inner").await;
    browser
        .sees(
            "main",
            &["This exchange is internal", "nothing will be sent"],
        )
        .await;

    drop(console);
    let console = serve_in(node, &path, "open", false);
    let browser = Browser::start(&console).await;
    browser.sign_in(&console, "guest").await;
    removals_show_their_effect_and_need_a_reason(&browser, &mut client).await;
    an_empty_headers_binding_is_warned_of(&browser, &mut client).await;
    awkward_names_and_messages_lose_nothing(
        node,
        &Script::sign_in(&console, "guest").await,
        &mut client,
    )
    .await;
}

async fn removals_show_their_effect_and_need_a_reason(browser: &Browser, client: &mut Client) {
    browser.sees("#verdict", &["OK"]).await;
    browser.open("/queue?name=billing").await;
    browser.click("[value=ack_requeue_false]").await;
    browser.press("#submit").await;
    browser.sees("main", &["Refused", "needs a reason"]).await;
    browser.open("/queue?name=billing").await;
    browser.click("[value=ack_requeue_false]").await;
    browser.fill("reason", "poison").await;
    browser.press("#submit").await;
    browser
        .sees("main", &["1 message removed for good", "the only one"])
        .await;
    assert_eq!(client.depth("billing").await.unwrap(), 1);

    browser.open("/bindings?exchange=reports").await;
    browser.follow("Remove").await;
    browser.sees(".effects", &["\"printer\" loses"]).await;
    browser.photograph("unbind").await;
    browser.force("#submit").await;
    browser.sees("main", &["Refused", "needs a reason"]).await;
    assert!(
        client
            .reaches("reports", "", &json!({"format": "pdf"}), "printer")
            .await
            .unwrap()
    );
    browser.fill("reason", "no more paper").await;
    browser.press("#submit").await;
    browser.sees("main", &["Done", "No bindings"]).await;
    assert!(
        !client
            .reaches("reports", "", &json!({"format": "pdf"}), "printer")
            .await
            .unwrap()
    );

    browser.open("/delete-exchange?exchange=jobs").await;
    browser.sees(".effects", &["\"thumbnails\" loses"]).await;
    browser.photograph("delete").await;
    browser.fill("reason", "replaced").await;
    browser.press("#submit").await;
    browser.sees("main", &["Refused", "is in use"]).await;
    browser.click("[name=only-if-unused]").await;
    browser.press("#submit").await;
    browser.sees("main", &["Done"]).await;
    assert!(!browser.text("#list").await.contains("jobs"));
    browser.follow("Journal").await;
    browser
        .sees(
            "tbody tr:first-child",
            &["deliberately also if it is in use", "Reason: replaced"],
        )
        .await;
}

async fn an_empty_headers_binding_is_warned_of(browser: &Browser, client: &mut Client) {
    browser.open("/bind?exchange=").await;
    browser.sees("main", &["Nothing can be bound"]).await;
    browser.open("/bind?exchange=reports").await;
    browser.fill("destination", "printer").await;
    browser.press("#submit").await;
    browser
        .sees(
            "main",
            &["Nothing has been created yet", "will match every message"],
        )
        .await;
    browser.photograph("bind").await;
    assert!(
        !client
            .reaches("reports", "", &Value::Null, "printer")
            .await
            .unwrap()
    );
    browser.fill("name", "pages").await;
    browser.keys("[name=type]", "int").await;
    browser.fill("value", "3").await;
    browser.press("#submit").await;
    browser.sees("main", &["Done"]).await;
    assert!(
        client
            .reaches("reports", "", &json!({"pages": 3}), "printer")
            .await
            .unwrap()
    );
    assert!(
        !client
            .reaches("reports", "", &json!({"pages": "3"}), "printer")
            .await
            .unwrap()
    );
}

async fn awkward_names_and_messages_lose_nothing(
    node: &Node,
    script: &Script,
    client: &mut Client,
) {
    let exchange = |name| json!({"vhost": "/", "name": name, "type": "fanout", "durable": true, "auto_delete": false, "arguments": {}});
    node.api(
        "POST",
        "definitions",
        Some(json!({"exchanges": [exchange("x\ny"), exchange("xy")]})),
    )
    .await
    .unwrap();
    assert_eq!(
        script
            .post("/delete-exchange?exchange=x%0Ay", "reason=odd")
            .await
            .0,
        403
    );
    unrouted("delete-exchange --reason odd --name")
        .args(["x\ny"])
        .args(api(node))
        .args(dist(node))
        .run()
        .exits(0);
    node.api("GET", "exchanges/%2F/xy", None).await.unwrap();

    let take = async || {
        script
            .post(
                "/get?name=refunds",
                "mode=ack_requeue_false&count=9&reason=odd",
            )
            .await
    };
    client
        .publish("", "refunds", &Value::Null, b"a\r\n\0")
        .await
        .unwrap();
    assert!(take().await.1.contains("YQ0KAA=="));
    client
        .publish("", "refunds", &Value::Null, b"good")
        .await
        .unwrap();
    let publish = r#"{ok, C} = amqp_connection:start({amqp_params_direct, none, none, <<"/">>, node(), none, []}),
        {ok, Channel} = amqp_connection:open_channel(C),
        amqp_channel:call(Channel, {'basic.publish', 0, <<>>, <<"refunds">>, false, false},
            {amqp_msg, rabbit_basic:properties([{correlation_id, <<255>>}]), <<>>}),
        amqp_connection:close(C)."#;
    node.ctl(&["eval", publish]).await.unwrap();
    assert_eq!(take().await.0, 502);
    let depth = async || {
        Client::connect(node, "/")
            .await
            .unwrap()
            .depth("refunds")
            .await
            .unwrap()
    };
    crate::support::until("both are in the queue again", async || depth().await == 2).await;
}
