//! Every kind of change is told alike through `--dist`, `--ctl` and the event exchange.

use amqprs::channel::{BasicCancelArguments, BasicConsumeArguments, QueueDeclareArguments};
use amqprs::channel::{ExchangeDeleteArguments, QueueDeleteArguments};
use serde_json::json;
use unrouted_lab::Node;

use super::{Watcher, broker_with_event_exchange, event_exchange};
use crate::harness::admin::{delete, put};
use crate::harness::{RabbitVersion, TestClient, ctl, dist, on_versions};
use crate::support::{Scratch, text, unrouted, until};

const PASSWORD: &str = "n0t-for-the-history";

const EXPECTED: [&str; 14] = [
    r#"{"n": 3, "s": "café"} of exchange "x" was removed by user "guest""#,
    r#""gone" of exchange "x" was removed by user "guest", because its queue was deleted"#,
    r#"queue "gone" was deleted by user "guest""#,
    r#"exchange "y" was deleted by user "guest""#,
    r#"queue "idle" was deleted, because it was unused for too long (x-expires)"#,
    r#"queue "used" was deleted, because its last consumer left (auto-delete)"#,
    r#"queue "mine" was deleted, because its connection closed (exclusive)"#,
    r#", policy "p" was set by user "guest""#,
    r#", policy "p" was deleted by user "guest""#,
    r#"operator policy "p" was set by user "guest""#,
    r#"operator policy "p" was deleted by user "guest""#,
    r#"federation upstream "up" was set by user "guest""#,
    r#"federation upstream set "ups" was set by user "guest""#,
    r#"shovel "move" was set by user "guest""#,
];

on_versions!(each_change_is_told_once_with_its_user: on_3_8_19, on_3_13_7, on_4_2_5);
async fn each_change_is_told_once_with_its_user(version: RabbitVersion) {
    let broker = broker_with_event_exchange(version, 1).await;
    let node = broker.node();
    let watchers = [dist(node), ctl(node), event_exchange(node)].map(Watcher::start);
    let elsewhere = Watcher::start([dist(node), vec!["--vhost".into(), "/".into()]].concat());
    for watcher in watchers.iter().chain([&elsewhere]) {
        watcher.wait_until_followed(1).await;
    }

    change_queues_and_bindings(node).await;
    change_parameters(node).await;
    for watcher in &watchers {
        for words in EXPECTED {
            watcher.wait_for(words).await;
        }
    }
    delete(node, "vhosts/shop").await;

    for watcher in &watchers {
        watcher
            .wait_for(r#"vhost "shop" was deleted by user "guest""#)
            .await;
        let sentences = watcher.sentences();
        let times = |words: &str| sentences.iter().filter(|it| it.contains(words)).count();
        assert_eq!(times(r#""café"} of exchange "x" was declared"#), 1);
        assert_eq!(times(r#"of exchange "y" was removed by user "guest""#), 1);
        assert_eq!(times(r#"policy "p" was set"#), 2);
        assert_eq!(times("unrouted.events."), 0);
        // RabbitMQ 3.8 gives no sign that it has begun to delete a vhost.
        let with_vhost = r#"queue "kept" was deleted by user "guest", because its vhost"#;
        assert_eq!(times(with_vhost), usize::from(version.is_at_least(3, 10)));
        for change in watcher.service.events("object-changed") {
            assert_eq!(change.get("lacks_detail"), None, "{change}");
            assert!(!change.to_string().contains(PASSWORD));
        }
        assert!(watcher.history().contains(EXPECTED[0]));
        for file in ["history", "history-wal"] {
            let bytes = std::fs::read(watcher.files.path(file)).unwrap_or_default();
            assert!(!String::from_utf8_lossy(&bytes).contains(PASSWORD));
        }
    }
    assert_eq!(elsewhere.sentences(), [""; 0]);

    // The queue on the event exchange is no change and no finding.
    let [by_dist, _, by_exchange] = &watchers;
    let differences = by_dist.service.events("topology-changed");
    assert!(!json!(differences).to_string().contains("unrouted.events."));
    let check = unrouted("check").args(dist(node)).run();
    assert!(
        !check.stdout.contains("unrouted.events."),
        "{}",
        check.stdout
    );
    let journal = unrouted("journal").args(["--journal", &by_exchange.files.path("journal")]);
    assert!(
        journal
            .run()
            .stdout
            .contains("listen to the event exchange")
    );

    a_read_only_broker_gets_no_queue(node).await;
}

async fn change_queues_and_bindings(node: &Node) {
    let mut client = TestClient::in_new_vhost(node, "shop").await;
    client.exchange("x", "headers").await;
    client.queue("kept").await;
    let arguments = json!({"n": 3, "s": "café"});
    client.bind_with("x", "kept", "", &arguments).await;
    client.bind_with("x", "kept", "", &arguments).await;
    client.unbind_with("x", "kept", "", &arguments).await;

    client.bound_queue("x", "gone", "z").await;
    client.exchange("y", "topic").await;
    client.bind("y", "kept", "#").await;
    client.queue_with("idle", &json!({"x-expires": 100})).await;
    let mut auto_delete = QueueDeclareArguments::new("used");
    client
        .declare_queue(auto_delete.durable(true).auto_delete(true))
        .await;
    let channel = client.channel().await;
    channel
        .queue_delete(QueueDeleteArguments::new("gone"))
        .await
        .unwrap();
    channel
        .exchange_delete(ExchangeDeleteArguments::new("y"))
        .await
        .unwrap();
    let consume = BasicConsumeArguments::new("used", "");
    let (tag, _messages) = channel.basic_consume_rx(consume).await.unwrap();
    channel
        .basic_cancel(BasicCancelArguments::new(&tag))
        .await
        .unwrap();
    // The connection closes when the client is dropped.
    client
        .declare_queue(QueueDeclareArguments::new("mine").exclusive(true))
        .await;
}

async fn change_parameters(node: &Node) {
    for kind in ["policies", "operator-policies"] {
        let path = format!("{kind}/shop/p");
        put(
            node,
            &path,
            json!({"pattern": "^z", "definition": {"max-length": 5}}),
        )
        .await;
        delete(node, &path).await;
    }
    let uri = format!("amqp://guest:{PASSWORD}@{}/shop", amqp_endpoint(node));
    let shovel = json!({
        "src-uri": uri, "src-queue": "kept", "dest-uri": [uri], "dest-exchange": "x",
        "dest-publish-properties": {"expiration": "5"},
    });
    for (path, value) in [
        ("federation-upstream/shop/up", json!({"uri": uri})),
        (
            "federation-upstream-set/shop/ups",
            json!([{"upstream": "up"}]),
        ),
        ("shovel/shop/move", shovel),
    ] {
        put(node, &format!("parameters/{path}"), json!({"value": value})).await;
    }
}

fn amqp_endpoint(node: &Node) -> String {
    let uri = url::Url::parse(&node.amqp_uri()).unwrap();
    format!("{}:{}", uri.host_str().unwrap(), uri.port().unwrap())
}

async fn a_read_only_broker_gets_no_queue(node: &Node) {
    let files = Scratch::new();
    let config = format!(
        "[connections.eu]\napi = {:?}\nread_only = true\n",
        node.api_url()
    );
    let config = files.write("config.toml", config);
    let watcher = Watcher::start(
        ["--config", &config, "--connection", "eu"]
            .map(String::from)
            .into(),
    );
    until("a note says why the history is not exact", async || {
        let notes = watcher.service.events("note");
        let mut messages = notes.iter().map(|note| text(&note["message"]));
        messages.any(|it| it.contains("only as exact as the checks") && it.contains("read_only"))
    })
    .await;
    let queues = node.api("GET", "queues/%2F", None).await.unwrap();
    // It is that of the other watcher.
    assert_eq!(queues.as_array().unwrap().len(), 1);
}
