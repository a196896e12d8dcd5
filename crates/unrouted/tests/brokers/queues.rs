//! Queue types and settings against what the broker really does with a queue.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};
use unrouted_lab::{Answer, Client, Node, Options, Store};

use crate::support::{Scratch, free_port, text, unrouted, until};
use crate::{api, dist, on_versions, start_with};

on_versions!(queues_are_modelled_as_the_broker_treats_them:
    on_3_8_19 = "3.8.19" Mnesia,
    on_3_10_8 = "3.10.8" Mnesia,
    on_3_13_7 = "3.13.7" Mnesia,
    on_4_1_3 = "4.1.3" Khepri,
    on_4_2_5 = "4.2.5" Khepri);
async fn queues_are_modelled_as_the_broker_treats_them(version: &str, store: Store) {
    let is_old = matches!(version, "3.8.19" | "3.10.8");
    let mqtt_port = free_port();
    let mut options = Options::default();
    options.store = Some(store);
    if !is_old {
        options.plugins = vec!["rabbitmq_mqtt".into()];
        options.configuration = vec![format!("mqtt.listeners.tcp.1 = 127.0.0.1:{mqtt_port}")];
    }
    let cluster = start_with(version, 1, &options).await;
    let node = &cluster.nodes()[0];
    the_policies_that_are_called_ineffective_are_those_that_the_broker_leaves_out(node, version)
        .await;
    dead_letters_go_where_explain_says(node).await;
    if !is_old {
        a_restored_queue_is_what_its_application_declares(node).await;
        an_mqtt_qos_0_queue_takes_no_limits(node, mqtt_port).await;
    }
    a_transient_exchange_is_reported_only_if_a_restart_removes_it(node).await;
}

async fn set_policy(
    node: &Node,
    vhost: &str,
    name: &str,
    pattern: &str,
    definition: Value,
) -> bool {
    let policy = json!({"pattern": pattern, "apply-to": "queues", "definition": definition});
    node.api("PUT", &format!("policies/{vhost}/{name}"), Some(policy))
        .await
        .is_ok()
}

/// The export does not say which policy applies, so the answer from it rests on our rules alone.
async fn sources(node: &Node, scratch: &Scratch) -> [Vec<String>; 3] {
    let export = node.api("GET", "definitions", None).await.unwrap();
    [
        dist(node),
        api(node),
        vec![
            "--from".into(),
            scratch.write("export.json", export.to_string()),
        ],
    ]
}

async fn the_policies_that_are_called_ineffective_are_those_that_the_broker_leaves_out(
    node: &Node,
    version: &str,
) {
    node.add_vhost("keys").await.unwrap();
    let mut client = Client::connect(node, "keys").await.unwrap();
    let kinds = if version == "3.8.19" {
        &["classic", "quorum"][..]
    } else {
        &["classic", "quorum", "stream"]
    };
    let keys = json!({
        "delivery-limit": 5, "message-ttl": 60000, "ha-mode": "all", "queue-mode": "lazy", "max-age": "1D",
        "queue-leader-locator": "client-local", "max-in-memory-length": 5, "target-group-size": 1,
    });
    let mut matched = Vec::new();
    for (key, value) in keys.as_object().unwrap() {
        for kind in kinds {
            client
                .queue(&format!("{key}.{kind}"), &json!({"x-queue-type": kind}))
                .await
                .unwrap();
        }
        // A release refuses the keys that it does not know.
        if set_policy(
            node,
            "keys",
            key,
            &format!("^{key}[.]"),
            json!({key: value, "max-length-bytes": 9000}),
        )
        .await
        {
            matched.extend(kinds.iter().map(|kind| format!("{key}.{kind}")));
        }
    }
    let listing = node
        .ctl(&["-q", "list_queues", "-p", "keys", "name", "policy"])
        .await
        .unwrap();
    let without_policy = listing
        .lines()
        .filter_map(|line| line.strip_suffix('\t'))
        .map(String::from);
    let left_out: BTreeSet<String> = without_policy
        .filter(|queue| matched.contains(queue))
        .collect();
    assert!(
        !left_out.is_empty() && left_out.len() < matched.len(),
        "{listing}"
    );

    let scratch = Scratch::new();
    for source in sources(node, &scratch).await {
        let findings = unrouted("check --vhost keys")
            .args(&source)
            .json()
            .findings("ineffective-policy");
        let reported: BTreeSet<String> = findings
            .iter()
            .map(|finding| text(&finding["destination"]).into())
            .collect();
        assert_eq!(reported, left_out, "{source:?}");
    }
    node.api("DELETE", "vhosts/keys", None).await.unwrap();
}

async fn dead_letters_go_where_explain_says(node: &Node) {
    node.add_vhost("net").await.unwrap();
    let mut client = Client::connect(node, "net").await.unwrap();
    let none = Value::Null;
    client.queue("morgue", &none).await.unwrap();
    client
        .bind("amq.fanout", "morgue", "", &none)
        .await
        .unwrap();
    for kind in ["classic", "quorum"] {
        client
            .queue(
                &format!("work.{kind}"),
                &json!({"x-queue-type": kind, "x-max-length": 1}),
            )
            .await
            .unwrap();
    }
    let definition = json!({"dead-letter-exchange": "amq.fanout", "delivery-limit": 5});
    assert!(set_policy(node, "net", "net", "^work", definition).await);
    for queue in ["work.classic", "work.classic", "work.quorum", "work.quorum"] {
        client
            .publish("", queue, &none, queue.as_bytes())
            .await
            .unwrap();
    }
    // The classic queue dead-letters before it confirms, so its letter is there once the quorum queue's is.
    let mut letters = Vec::new();
    for _ in 0..600 {
        letters.extend(
            client
                .drain("morgue")
                .await
                .unwrap()
                .into_iter()
                .map(|(_, body)| body),
        );
        if letters.contains(&b"work.quorum".to_vec()) {
            break;
        }
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
    }
    let scratch = Scratch::new();
    for source in sources(node, &scratch).await {
        for queue in ["work.classic", "work.quorum"] {
            let answer = unrouted("explain --vhost net --exchange= --routing-key")
                .args([queue])
                .args(&source)
                .json();
            let was_kept = letters.contains(&queue.as_bytes().to_vec());
            assert_eq!(
                answer.value()["trace"]["queues"][0]["dead_letters"]["kept"],
                was_kept,
                "{queue} {source:?}"
            );
        }
    }
}

async fn a_restored_queue_is_what_its_application_declares(node: &Node) {
    for (vhost, default, source) in [
        ("by-node", "quorum", dist(node)),
        ("by-api", "quorum", api(node)),
        ("plain", "classic", api(node)),
    ] {
        if default == "quorum" {
            node.api(
                "PUT",
                &format!("vhosts/{vhost}"),
                Some(json!({"default_queue_type": default})),
            )
            .await
            .unwrap();
            let everything = json!({"configure": ".*", "write": ".*", "read": ".*"});
            node.api(
                "PUT",
                &format!("permissions/{vhost}/guest"),
                Some(everything),
            )
            .await
            .unwrap();
        } else {
            node.add_vhost(vhost).await.unwrap();
        }
        let scratch = Scratch::new();
        let queues = json!([
            {"vhost": vhost, "name": "orders", "durable": true},
            {"vhost": vhost, "name": "brief", "durable": true, "auto_delete": true},
        ]);
        let expected = scratch.write("expected.json", json!({"queues": queues}).to_string());
        let command = |line: &str| {
            unrouted(line)
                .args(["--declared-only", "--vhost", vhost, "--expect", &expected])
                .args(&source)
        };
        command("repair")
            .run()
            .says(&[&format!("queue \"orders\" (durable, {default}")]);
        command("repair --apply --reason test")
            .run()
            .exits(0)
            .says(&["REPAIRED"]);
        for (queue, kind) in [("orders", default), ("brief", "classic")] {
            assert_eq!(
                node.api("GET", &format!("queues/{vhost}/{queue}"), None)
                    .await
                    .unwrap()["type"],
                kind
            );
        }
        Client::connect(node, vhost)
            .await
            .unwrap()
            .queue("orders", &Value::Null)
            .await
            .unwrap();
        command("check").run().exits(0);
    }
}

/// Connects with MQTT 3.1.1 and a clean session, and subscribes to the topic `t` with QoS 0.
fn subscribe(port: u16) -> TcpStream {
    let mut socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
    socket
        .set_read_timeout(Some(std::time::Duration::from_secs(120)))
        .unwrap();
    socket
        .write_all(b"\x10\x1b\0\x04MQTT\x04\xc2\0\0\0\x01c\0\x05guest\0\x05guest")
        .unwrap();
    socket.read_exact(&mut [0; 4]).unwrap();
    socket.write_all(b"\x82\x06\0\x01\0\x01t\0").unwrap();
    socket.read_exact(&mut [0; 5]).unwrap();
    socket
}

async fn an_mqtt_qos_0_queue_takes_no_limits(node: &Node, port: u16) {
    assert!(
        set_policy(
            node,
            "%2F",
            "none",
            ".*",
            json!({"max-length": 0, "overflow": "reject-publish"})
        )
        .await
    );
    let mut subscriber = subscribe(port);
    let mut client = Client::connect(node, "/").await.unwrap();
    assert_eq!(
        client
            .publish("amq.topic", "t", &Value::Null, b"!")
            .await
            .unwrap(),
        Answer::Confirmed
    );
    let mut packet = [0; 6];
    subscriber.read_exact(&mut packet).unwrap();
    assert_eq!(&packet, b"\x30\x04\0\x01t!");
    for source in [dist(node), api(node)] {
        let answer = unrouted("explain --vhost / --exchange amq.topic --routing-key t")
            .args(source)
            .json();
        assert_eq!(
            answer.says(&["MQTT QoS 0"]).value()["trace"]["queues"][0]["would_reject"],
            false
        );
    }
}

async fn a_transient_exchange_is_reported_only_if_a_restart_removes_it(node: &Node) {
    let path = "exchanges/net/brief";
    node.api(
        "PUT",
        path,
        Some(json!({"type": "fanout", "durable": false})),
    )
    .await
    .unwrap();
    Client::connect(node, "net")
        .await
        .unwrap()
        .bind("brief", "morgue", "", &Value::Null)
        .await
        .unwrap();
    let reported = [dist(node), api(node)].map(|source| {
        !unrouted("check --vhost net")
            .args(source)
            .json()
            .findings("transient-exchange")
            .is_empty()
    });
    node.ctl(&["stop_app"]).await.unwrap();
    node.ctl(&["start_app"]).await.unwrap();
    until("the API is back", async || {
        node.api("GET", "exchanges/net", None).await.is_ok()
    })
    .await;
    let is_gone = node.api("GET", path, None).await.is_err();
    assert_eq!(reported, [is_gone; 2]);
}
