//! What becomes of a bridge that a killed repair has left standing.

use std::process::{Child, Output};

use serde_json::{Value, json};
use unrouted_lab::{Client, Node, Store};

use super::{NONE, Traffic, declared, has_no_gap, hit, is_clean, killed_after, repair};
use crate::support::{Scratch, eventually, text, unrouted};
use crate::{api, dist, on_versions, start};

on_versions!(a_bridge_that_was_left_does_no_harm_and_is_removed:
    on_3_10_8 = "3.10.8" Mnesia,
    on_3_13_7 = "3.13.7" Mnesia,
    on_4_2_5 = "4.2.5" Khepri);
async fn a_bridge_that_was_left_does_no_harm_and_is_removed(version: &str, store: Store) {
    let cluster = start(version, Some(store), 1).await;
    let node = &cluster.nodes()[0];
    a_cc_key_does_not_reach_the_alternate(node).await;
    a_bridge_does_not_outlive_its_exchange(node).await;
    a_ring_gets_its_queue_back_and_a_new_ring_does_not(node).await;
    an_exchange_that_is_replaced_during_the_read_gets_no_old_binding(node).await;
    bridges_of_the_first_release_are_finished(node).await;
    a_second_repair_finishes_what_was_built_during_its_read(node).await;
}

/// Declares a topic exchange with a queue of the same name, bound with `a.b`.
async fn declare(client: &mut Client, name: &str, arguments: &Value) {
    client.exchange(name, "topic", arguments).await.unwrap();
    client.queue(name, NONE).await.unwrap();
    client.bind(name, name, "a.b", NONE).await.unwrap();
}

/// A linked bridge for that binding, as the first release builds it.
async fn leave_bridge(node: &Node, client: &mut Client, source: &str, number: usize) {
    let bridge = format!("unrouted.bridge.{source}.{number}");
    let arguments = json!({
        "alternate-exchange": bridge,
        "x-internal-purpose": "unrouted-repair",
        "x-unrouted-source": source,
        "x-unrouted-stale": [],
    });
    let exchange =
        json!({"type": "topic", "durable": true, "internal": true, "arguments": arguments});
    node.api("PUT", &format!("exchanges/%2F/{bridge}"), Some(exchange))
        .await
        .unwrap();
    client.bind(&bridge, source, "a.b", NONE).await.unwrap();
    client
        .bind_exchange(source, &bridge, "#.a.b", NONE)
        .await
        .unwrap();
}

/// A repair through rabbitmqctl that is waiting after one of its calls.
struct Held {
    child: Child,
    scratch: Scratch,
    _home: Scratch,
}

impl Held {
    fn after(calls: usize, node: &Node) -> Self {
        let scratch = Scratch::new();
        let count = scratch.write("calls", "");
        let hold = scratch.write("hold", "");
        let ctl = node.ctl_path().display().to_string();
        let wait =
            format!("while [ -e {hold} ] && [ $(wc -l <{count}) -ge {calls} ]; do sleep 0.1; done");
        let script = scratch.write("held", format!("sh {ctl} \"$@\"; echo >>{count}; {wait}"));
        let source = vec![
            "--ctl".into(),
            format!("sh {script}"),
            "--timeout".into(),
            "5m".into(),
        ];
        let (child, _home) = repair(source).spawn();
        eventually("the repair is held", || {
            std::fs::read(&count).unwrap().len() == calls
        });
        Self {
            child,
            scratch,
            _home,
        }
    }

    fn finish(self) -> Output {
        std::fs::remove_file(self.scratch.path("hold")).unwrap();
        self.child.wait_with_output().unwrap()
    }
}

async fn a_cc_key_does_not_reach_the_alternate(node: &Node) {
    let mut client = Client::connect(node, "/").await.unwrap();
    declare(
        &mut client,
        "netted",
        &json!({"alternate-exchange": "amq.fanout"}),
    )
    .await;
    for (exchange, queue) in [("netted", "healthy"), ("amq.fanout", "strays")] {
        client.queue(queue, NONE).await.unwrap();
        client.bind(exchange, queue, "healthy", NONE).await.unwrap();
    }
    hit(node, "trie-binding", "netted", &("netted", "a.b")).await;
    killed_after(3, node, "netted", &[]);

    // `y.a.b` matches the link `#.a.b`, and no binding.
    let mut strays = async |key, cc| {
        client
            .reaches("netted", key, &json!({"CC": [cc]}), "strays")
            .await
            .unwrap()
    };
    assert!(!strays("healthy", "y.a.b").await);
    assert!(!strays("y.a.b", "healthy").await);
    assert!(!strays("a.b", "y.a.b").await);
    assert!(strays("unbound", "y.a.b").await);
    assert_eq!(
        (
            client.depth("healthy").await.unwrap(),
            client.depth("netted").await.unwrap()
        ),
        (2, 1)
    );
    repair(dist(node)).run().exits(0);
    is_clean(node);
}

async fn a_bridge_does_not_outlive_its_exchange(node: &Node) {
    let mut client = Client::connect(node, "/").await.unwrap();
    let cases = [
        ("gone", None),
        ("fanned", Some("fanout")),
        ("same", Some("topic")),
        ("ring", Some("x-consistent-hash")),
    ];
    for (name, new_type) in cases {
        declare(&mut client, name, NONE).await;
        leave_bridge(node, &mut client, name, 0).await;
        node.api("DELETE", &format!("exchanges/%2F/{name}"), None)
            .await
            .unwrap();
        if let Some(new_type) = new_type {
            client.exchange(name, new_type, NONE).await.unwrap();
        }
    }
    let mut expected = declared(node).await;
    expected.retain(|row| !row.contains("unrouted.bridge."));
    for source in [dist(node), api(node)] {
        let findings = unrouted("check")
            .args(source)
            .json()
            .findings("unfinished-repair");
        assert_eq!(findings.len(), cases.len());
        assert!(
            findings
                .iter()
                .all(|finding| text(&finding["advice"]).contains("carries no messages"))
        );
    }

    repair(dist(node))
        .args(["--exchange", "gone"])
        .run()
        .exits(0)
        .says(&["has been deleted"]);
    let ran = repair(dist(node)).json().exits(0);
    assert_eq!(
        ran.value()["jobs"][0]["discarded"][0]["destination"],
        "fanned"
    );
    assert_eq!(declared(node).await, expected);
    assert!(
        !client
            .reaches("fanned", "a.b", NONE, "fanned")
            .await
            .unwrap()
    );
    is_clean(node);
}

async fn a_ring_gets_its_queue_back_and_a_new_ring_does_not(node: &Node) {
    let mut client = Client::connect(node, "/").await.unwrap();
    for name in ["kept-ring", "new-ring"] {
        client
            .exchange(name, "x-consistent-hash", NONE)
            .await
            .unwrap();
        for (queue, weight) in [("stays", "1"), ("falls", "1"), ("falls", "10")] {
            client.queue(queue, NONE).await.unwrap();
            client.bind(name, queue, weight, NONE).await.unwrap();
        }
        // This takes the queue out of the ring, while its other binding stays listed.
        client.unbind(name, "falls", "10", NONE).await.unwrap();
        killed_after(3, node, name, &[]);
    }
    // As if it had been killed between its unbind and its bind.
    client
        .unbind("kept-ring", "falls", "1", NONE)
        .await
        .unwrap();
    node.api("DELETE", "exchanges/%2F/new-ring", None)
        .await
        .unwrap();
    client
        .exchange("new-ring", "x-consistent-hash", NONE)
        .await
        .unwrap();
    client.bind("new-ring", "stays", "1", NONE).await.unwrap();

    repair(dist(node)).run().exits(0);
    for (name, gets_a_share) in [("new-ring", false), ("kept-ring", true)] {
        for key in 0..40 {
            client
                .publish(name, &key.to_string(), NONE, b"")
                .await
                .unwrap();
        }
        assert_eq!(
            client.purge("falls").await.unwrap() > 0,
            gets_a_share,
            "{name}"
        );
    }
    is_clean(node);
}

async fn an_exchange_that_is_replaced_during_the_read_gets_no_old_binding(node: &Node) {
    let mut client = Client::connect(node, "/").await.unwrap();
    declare(&mut client, "swapped", NONE).await;
    hit(node, "trie-binding", "swapped", &("swapped", "a.b")).await;
    let held = Held::after(2, node);
    node.api("DELETE", "exchanges/%2F/swapped", None)
        .await
        .unwrap();
    client.exchange("swapped", "fanout", NONE).await.unwrap();
    let expected = declared(node).await;

    let output = held.finish();
    assert_eq!(declared(node).await, expected, "{output:?}");
    assert!(
        !client
            .reaches("swapped", "a.b", NONE, "swapped")
            .await
            .unwrap()
    );
}

async fn bridges_of_the_first_release_are_finished(node: &Node) {
    let mut client = Client::connect(node, "/").await.unwrap();
    for name in ["unbound", "crowded"] {
        declare(&mut client, name, NONE).await;
    }
    let before = declared(node).await;
    // It was killed between its unbind and its bind.
    leave_bridge(node, &mut client, "unbound", 0).await;
    client
        .unbind("unbound", "unbound", "a.b", NONE)
        .await
        .unwrap();
    for number in 0..3 {
        leave_bridge(node, &mut client, "crowded", number).await;
    }

    let messages = vec![
        ("unbound", "a.b", Value::Null),
        ("crowded", "a.b", Value::Null),
    ];
    let traffic = Traffic::start(std::slice::from_ref(node), messages).await;
    let ran = repair(dist(node)).run();
    let rounds = traffic.stop().await;
    ran.exits(0);
    assert_eq!(
        (
            client.depth("unbound").await.unwrap(),
            client.depth("crowded").await.unwrap()
        ),
        (rounds, rounds)
    );
    assert_eq!(declared(node).await, before);
}

async fn a_second_repair_finishes_what_was_built_during_its_read(node: &Node) {
    let mut client = Client::connect(node, "/").await.unwrap();
    declare(&mut client, "raced", NONE).await;
    hit(node, "trie-binding", "raced", &("raced", "a.b")).await;
    let before = declared(node).await;
    let traffic = Traffic::start(
        std::slice::from_ref(node),
        vec![("raced", "a.b", Value::Null)],
    )
    .await;

    // It is held between its first read and its second look.
    let second = Held::after(1, node);
    killed_after(5, node, "raced", &[]);
    let output = second.finish();
    let rounds = traffic.stop().await;

    assert_eq!(output.status.code(), Some(0), "{output:?}");
    assert_eq!(declared(node).await, before);
    has_no_gap(&mut client, "raced", rounds).await;
}
