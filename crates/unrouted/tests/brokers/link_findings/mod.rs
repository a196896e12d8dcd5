//! `check` and `probe` with real shovels and federation links.
//!
//! The vhost `up` is the upstream and the shovels' source, and `down` declares the links.

mod refused_keys;

use std::collections::BTreeSet;

use serde_json::{Value, json};
use unrouted_lab::Node;

use crate::harness::{
    RabbitVersion, TestBroker, TestClient, admin, api, check, declared_only, dist, on_versions,
};
use crate::support::{set, text, unrouted, until};

async fn declare_link(node: &Node, component: &str, name: &str, value: Value) {
    let path = format!("parameters/{component}/down/{name}");
    admin::put(node, &path, json!({"value": value})).await;
}

async fn federate(node: &Node, object: &str, upstream: &str) {
    let definition = json!({"federation-upstream": upstream});
    let policy = json!({"pattern": format!("^{object}$"), "definition": definition});
    admin::put(node, &format!("policies/down/{object}"), policy).await;
}

/// The URI of a vhost of this node, through its AMQP port.
fn uri(node: &Node, password: &str, vhost: &str) -> String {
    format!(
        "amqp://guest:{password}@127.0.0.1:{}/{vhost}",
        node.amqp_port
    )
}

async fn declare_healthy_links(node: &Node, up: &mut TestClient, down: &mut TestClient) {
    for (exchange, kind) in [
        ("events", "topic"),
        ("match", "headers"),
        ("idle", "direct"),
    ] {
        up.exchange(exchange, kind).await;
        down.exchange(exchange, kind).await;
    }
    down.bound_queue("events", "inbox", "a.#").await;
    let header = json!({"kind": "a"});
    down.bind_with("match", "inbox", "", &header).await;
    down.queue("jobs").await;
    up.exchange("out", "topic").await;
    up.bound_queue("amq.direct", "outbox", "k").await;

    let up_uri = uri(node, "guest", "up");
    declare_link(node, "federation-upstream", "good", json!({"uri": up_uri})).await;
    for object in ["events", "match", "idle", "jobs"] {
        federate(node, object, "good").await;
    }
    let from_queue = json!({
        "src-uri": up_uri, "src-queue": "outbox",
        "dest-uri": "amqp:///down", "dest-queue": "inbox",
    });
    declare_link(node, "shovel", "from-queue", from_queue).await;
    let from_exchange = json!({
        "src-uri": "amqp:///up", "src-exchange": "out", "src-exchange-key": "a.*",
        "dest-uri": "amqp:///down", "dest-exchange": "events",
    });
    declare_link(node, "shovel", "from-exchange", from_exchange).await;
}

async fn declare_broken_links(node: &Node, up: &mut TestClient, down: &mut TestClient) {
    let locked_out = json!({
        "src-uri": uri(node, "wrong-password", "up"), "src-queue": "outbox",
        "dest-uri": "amqp:///down", "dest-queue": "inbox",
    });
    declare_link(node, "shovel", "locked-out", locked_out).await;
    // This shovel runs at each try, until it publishes the message.
    up.queue("stuck").await;
    up.publish("", "stuck").await;
    let restarting = json!({
        "src-uri": "amqp:///up", "src-queue": "stuck", "reconnect-delay": 1,
        "dest-uri": "amqp:///down", "dest-exchange": "gone",
    });
    declare_link(node, "shovel", "restarting", restarting).await;

    let bad = json!({"uri": uri(node, "wrong-password", "up")});
    declare_link(node, "federation-upstream", "bad", bad).await;
    down.exchange("cut-off", "topic").await;
    down.queue("cut-off").await;
    federate(node, "cut-off", "bad").await;
    down.exchange("orphan", "topic").await;
    federate(node, "orphan", "misspelt").await;
}

/// Each finding as its link, and its exchange or queue.
fn links_of(findings: &[Value]) -> BTreeSet<String> {
    let line = |finding: &Value| {
        let fields = ["link", "exchange", "destination"];
        fields
            .map(|field| finding[field].as_str().unwrap_or("-"))
            .join(" ")
    };
    set(findings.iter().map(line))
}

async fn assert_probes_stay_on_their_side(node: &Node, up: &mut TestClient, down: &mut TestClient) {
    let probe = |line: &str| unrouted(line).args(api(node)).run();
    probe("probe --fail-on warning --vhost up").exits(0);
    probe("probe --fail-on warning --vhost down").exits(0);
    let delivered = probe("probe --deliver --vhost up").exits(3);
    delivered.says(&[
        "would carry a real message",
        "\"outbox\"",
        "federation: events",
    ]);

    // Each link keeps its order, so a probe would have arrived before these messages.
    up.publish("events", "a.b").await;
    up.publish_with("match", "", &json!({"kind": "a"}), b"")
        .await;
    up.publish("out", "a.b").await;
    up.publish("amq.direct", "k").await;
    down.wait_for_depth("inbox", 4).await;
    let bodies = down.take_bodies("inbox").await;
    assert_eq!(bodies, vec![Vec::<u8>::new(); 4]);
}

/// Stops the plugins, and starts them again with a static shovel whose queue does not exist.
async fn assert_stopped_plugins_are_named(node: &Node, version: RabbitVersion) {
    let plugins = if version.is_at_least(4, 2) {
        "[rabbitmq_shovel, rabbitmq_exchange_federation, rabbitmq_queue_federation]"
    } else {
        "[rabbitmq_shovel, rabbitmq_federation]"
    };
    admin::eval(node, &format!("rabbit:stop_apps({plugins}).")).await;
    let findings = check(node).exits(1).findings("link-down");
    assert_eq!(findings.len(), 6);
    for finding in &findings {
        assert!(text(&finding["message"]).contains("plugin"), "{finding}");
    }
    let start = format!(
        r#"application:set_env(rabbitmq_shovel, shovels, [{{static, [
               {{source, [{{protocol, amqp091}}, {{uris, ["amqp:///up"]}}, {{queue, <<"none">>}}]}},
               {{destination, [{{protocol, amqp091}}, {{uris, ["amqp:///down"]}}]}}]}}]),
           [begin rabbit_boot_steps:run_boot_steps([Plugin]), ok = application:start(Plugin) end
            || Plugin <- {plugins}]."#
    );
    admin::eval(node, &start).await;
}

on_versions!(healthy_links_pass_and_broken_ones_are_named: on_3_13_7, on_4_2_5);
async fn healthy_links_pass_and_broken_ones_are_named(version: RabbitVersion) {
    let broker = TestBroker::last_use_with_plugins(version).await;
    let node = broker.node();
    let mut up = TestClient::in_new_vhost(node, "up").await;
    let mut down = TestClient::in_new_vhost(node, "down").await;

    declare_healthy_links(node, &mut up, &mut down).await;
    // The links may still be starting. On a slow machine that is a gap, but it is never a fault.
    until("the links are known to run", async || {
        let report = check(node);
        assert_eq!(report.findings("link-down"), &[] as &[Value]);
        report.code == 0
    })
    .await;
    for scope in ["", "--vhost up", "--vhost down"] {
        let command = || unrouted(&format!("check --fail-on warning {scope}"));
        command().args(dist(node)).run().exits(0);
        command().args(declared_only(node)).run().exits(0);
    }
    assert_probes_stay_on_their_side(node, &mut up, &mut down).await;

    assert_stopped_plugins_are_named(node, version).await;
    declare_broken_links(node, &mut up, &mut down).await;
    let mut expected = set([
        "static - -",
        "locked-out - -",
        "restarting - -",
        "bad cut-off -",
        "bad - cut-off",
        "- - -",
    ]);
    until("every broken link has failed", async || {
        links_of(&check(node).exits(1).findings("link-down")) == expected
    })
    .await;
    // The API does not show static shovels.
    expected.remove("static - -");
    let report = unrouted("check").args(declared_only(node)).json();
    let report = report.exits(1).never_says("wrong-password");
    assert_eq!(links_of(&report.findings("link-down")), expected);
    let dead_ends = report.findings("dead-end-link");
    assert_eq!(links_of(&dead_ends), set(["restarting - -"]));
    assert!(text(&dead_ends[0]["message"]).contains("\"gone\""));
}
