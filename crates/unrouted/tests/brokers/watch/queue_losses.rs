//! `check`, `watch` and a real Prometheus report what queues lose, and links that are down.

use serde_json::{Value, json};
use unrouted_lab::{Answer, Node};

use crate::harness::{
    Prometheus, RabbitVersion, TestBroker, TestClient, admin, declared_only, dist,
    kill_topic_binding, on_versions, repair_all,
};
use crate::support::{Scratch, Service, eventually, set, text, unrouted, until};

const VHOST: &str = "lossy";
const IGNORE_CACHE: &str = "--ignore queue-loses-messages:queue=cache";

/// The queues `kept` and `forwards` lose nothing.
async fn declare(node: &Node) -> TestClient {
    let mut client = TestClient::in_new_vhost(node, VHOST).await;
    let forwarding = json!({
        "x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "morgue",
    });
    for (queue, arguments) in [
        ("brief", json!({"x-message-ttl": 0})),
        ("cache", json!({"x-message-ttl": 0})),
        ("short", json!({"x-max-length": 5})),
        ("forwards", forwarding),
    ] {
        client.queue_with(queue, &arguments).await;
    }
    for queue in ["morgue", "doomed", "outbox"] {
        client.queue(queue).await;
    }
    client.bound_queue("amq.topic", "kept", "order.#").await;
    add_shovel(node, "runs", "amqp:///lossy").await;
    client
}

async fn add_shovel(node: &Node, name: &str, destination: &str) {
    let shovel = json!({
        "src-uri": "amqp:///lossy", "src-queue": "outbox",
        "dest-uri": destination, "dest-queue": "kept",
    });
    let path = format!("parameters/shovel/{VHOST}/{name}");
    admin::put(node, &path, json!({"value": shovel})).await;
}

fn start_watcher(node: &Node, history: &str) -> Service {
    let line = format!("watch --listen 127.0.0.1:0 --interval 1s --vhost {VHOST} {IGNORE_CACHE}");
    Service::start(
        unrouted(&line)
            .args(["--history", history])
            .args(dist(node)),
    )
}

async fn wait_for_metric(watcher: &Service, parts: &[&str], value: f64) {
    let what = format!("{parts:?} is {value}");
    until(&what, async || watcher.metric(parts).await == value).await;
}

fn row(finding: &Value) -> String {
    let queue = finding["destination"].as_str().unwrap_or("-");
    format!("{queue} {} {}", text(&finding["cause"]), finding["count"])
}

on_versions!(losses_and_links_reach_check_watch_and_prometheus: on_3_13_7, on_4_2_5);
async fn losses_and_links_reach_check_watch_and_prometheus(version: RabbitVersion) {
    let broker = TestBroker::shared_with_plugins(version).await;
    let node = broker.node();
    let mut client = declare(node).await;
    let scratch = Scratch::new();
    let history = scratch.path("history");
    let watcher = start_watcher(node, &history);
    let prometheus = Prometheus::scraping(&watcher);
    let at_zero = r#"unrouted_lost_messages_total{queue="brief"} == 0"#;
    prometheus.wait_for_series(at_zero, 1).await;

    let sent = [
        ("brief", 20),
        ("cache", 9),
        ("short", 20),
        ("forwards", 4),
        ("doomed", 7),
    ];
    for (queue, messages) in sent.into_iter().chain([("kept", 3)]) {
        for _ in 0..messages {
            client.publish("", queue).await;
        }
    }
    let lost = "unrouted_lost_messages_total";
    wait_for_metric(&watcher, &[lost, "brief", "expired"], 20.0).await;
    wait_for_metric(&watcher, &[lost, "short", "max-length"], 15.0).await;
    wait_for_metric(&watcher, &[lost, "cache", "ignored"], 9.0).await;
    wait_for_metric(&watcher, &["unrouted_stray_messages", "morgue"], 4.0).await;
    check_names_the_losses(node);

    admin::delete(node, &format!("queues/{VHOST}/doomed")).await;
    eventually("the deleted queue's finding names the user", || {
        watcher.events("finding-appeared").iter().any(|event| {
            event["cause"] == "queue-deleted" && text(&event["message"]).contains("by user")
        })
    });
    let grown = format!(r#"increase({lost}{{queue="doomed"}}[5m]) > 0"#);
    prometheus.wait_for_series(&grown, 1).await;
    let firing = r#"ALERTS{alertname="UnroutedQueueLosesMessages", queue!=""}"#;
    prometheus.wait_for_series(firing, 3).await;
    // On 3.13 this shovel makes each check wait for seconds, so it exists only briefly.
    let locked_out = format!("amqp://guest:wrong@127.0.0.1:{}/lossy", node.amqp_port);
    add_shovel(node, "broken", &locked_out).await;
    for state in [r#"{name="runs"} == 1"#, r#"{name="broken"} == 0"#] {
        let link = format!("unrouted_link_up{state}");
        prometheus.wait_for_series(&link, 1).await;
    }
    prometheus.wait_for_data_in_optional_panels().await;
    admin::delete(node, &format!("parameters/shovel/{VHOST}/broken")).await;

    drop(watcher);
    let watcher = start_watcher(node, &history);
    watcher.wait_for_checks(3).await;
    let in_queues = watcher.metric(&[lost, "queue=\""]).await;
    assert_eq!(in_queues, 20.0 + 15.0 + 9.0 + 7.0);
    repaired_drops_keep_their_cause(node, &watcher, &mut client).await;
}

fn check_names_the_losses(node: &Node) {
    let line = format!("check --vhost {VHOST} {IGNORE_CACHE}");
    let check = |source| {
        let ran = unrouted(&line).args(source).json().exits(0);
        let mut findings = ran.findings("queue-loses-messages");
        // The shared broker's counters also hold the losses of earlier tests.
        findings.retain(|finding| finding["vhost"] == VHOST);
        (set(findings.iter().map(row)), ran)
    };
    let expected = set(["brief expired 20", "short max-length 15"]);
    let (rows, ran) = check(dist(node));
    assert_eq!(rows, expected);
    ran.says(&["9 lost messages in queue", "are ignored"]);
    // The API shows a queue at rest some seconds after its last message.
    eventually("the API alone shows the same losses", || {
        let (rows, _) = check(declared_only(node));
        assert!(rows.is_subset(&expected), "{rows:?}");
        rows == expected
    });
}

async fn repaired_drops_keep_their_cause(node: &Node, watcher: &Service, client: &mut TestClient) {
    let causes = || {
        let mut events = watcher.events("finding-appeared");
        events.retain(|event| event["rule"] == "losing-messages" && event["severity"] == "warning");
        set(events.iter().map(|event| text(&event["cause"])))
    };
    kill_topic_binding(node, VHOST, "amq.topic", "kept", "order.#").await;
    let answer = client.publish("amq.topic", "order.created").await;
    assert_eq!(answer, Answer::Returned);
    wait_for_metric(watcher, &["unrouted_unroutable", "amq.topic"], 1.0).await;
    eventually("the drop is reported", || !causes().is_empty());
    repair_all(node);
    watcher.wait_for_checks(watcher.checks().await + 3).await;
    assert_eq!(causes(), set(["dead-binding"]));
    let check = unrouted(&format!("check --vhost {VHOST}")).args(dist(node));
    let ran = check.json().never_says("no-matching-binding");
    ran.says(&["the counters go back to before a repair of exchange"]);
}
