//! A cluster whose nodes do not share one state is never called healthy, and is not changed.

use serde_json::{Value, json};
use unrouted_lab::{Answer, Client, Node, Reach, Store};

use crate::console::{Script, serve};
use crate::support::{Service, eventually, set, text, texts, unrouted, until};
use crate::{check_every_way, dist, faults, start};

const VHOST: &str = "trie-binding-a";

/// With a wrong cookie for each other, the nodes cannot connect again.
async fn cut(node: &Node, others: &[Node]) {
    for other in others {
        let cut = format!(
            "erlang:set_cookie('{0}', wrong), erlang:disconnect_node('{0}').",
            other.name
        );
        node.ctl(&["eval", &cut]).await.unwrap();
    }
}

async fn connect(node: &Node, others: &[Node]) {
    for other in others {
        let connect = format!(
            "erlang:set_cookie('{0}', erlang:get_cookie()), net_adm:ping('{0}').",
            other.name
        );
        node.ctl(&["eval", &connect]).await.unwrap();
    }
}

fn explain(node: &Node, key: &str) -> crate::support::Ran {
    unrouted("explain --exchange events --vhost")
        .args([VHOST, "--routing-key", key])
        .args(dist(node))
        .json()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_split_mnesia_cluster_is_reported_from_either_side_and_left_alone_on_3_13_7() {
    let cluster = start("3.13.7", Some(Store::Mnesia), 2).await;
    let (nodes, none) = (cluster.nodes(), Value::Null);
    faults::declare(&nodes[0], VHOST).await;
    let watcher =
        Service::start(unrouted("watch --listen 127.0.0.1:0 --interval 1s").args(dist(&nodes[1])));
    assert_eq!(
        unrouted("check")
            .args(dist(&nodes[1]))
            .json()
            .exits(0)
            .value()["findings"],
        json!([])
    );
    explain(&nodes[0], "m.other").exits(0);

    cut(&nodes[1], &nodes[..1]).await;
    connect(&nodes[1], &nodes[..1]).await;
    // Nothing differs yet, and every message through the second node is lost all the same.
    let mut second = Client::connect(&nodes[1], VHOST).await.unwrap();
    assert_ne!(
        second
            .publish("events", "m.other", &none, b"")
            .await
            .unwrap(),
        Answer::Returned
    );
    for node in nodes {
        let found = unrouted("check")
            .args(dist(node))
            .json()
            .exits(1)
            .findings("partition");
        assert_eq!(texts(&found[0]["nodes"]), [&nodes[0].name, &nodes[1].name]);
    }

    let mut first = Client::connect(&nodes[0], VHOST).await.unwrap();
    first
        .unbind("events", "c", "m.event.prov.done", &none)
        .await
        .unwrap();
    first.queue("late", &none).await.unwrap();
    first.bind("events", "late", "late", &none).await.unwrap();
    second.exchange("elsewhere", "topic", &none).await.unwrap();
    let policy = json!({"pattern": "^late$", "definition": {"max-length": 5}});
    nodes[0]
        .api("PUT", &format!("policies/{VHOST}/short"), Some(policy))
        .await
        .unwrap();
    faults::damage(&nodes[0], Reach::OneNode, &[("trie-binding", "a")]).await;
    assert!(
        first
            .reaches("events", "late", &none, "late")
            .await
            .unwrap()
    );
    assert_eq!(
        second.publish("events", "late", &none, b"").await.unwrap(),
        Answer::Returned
    );

    for ran in [
        check_every_way(&nodes[0]),
        unrouted("check").args(dist(&nodes[1])).json(),
    ] {
        let ran = ran.exits(1).says(&[
            r#"Queue \"late\" in vhost \"trie-binding-a\" is missing on rabbit-1@localhost"#,
            r#"Exchange \"elsewhere\" in vhost \"trie-binding-a\" is missing on rabbit-0@localhost"#,
            r#"Policy \"short\" in vhost \"trie-binding-a\" is missing on rabbit-1@localhost"#,
            r#"Binding \"m.event.prov.done\" -> queue \"c\" of exchange \"events\""#,
        ]);
        assert_eq!(ran.value()["complete"], false);
        assert_eq!(
            ran.audit(),
            set(["dead-binding trie-binding-a events a m.event.prov.started"])
        );
        assert!(!ran.stdout.contains("unrouted repair"), "{}", ran.stdout);
    }
    unrouted("check --declared-only")
        .args(dist(&nodes[0]))
        .run()
        .exits(1)
        .says(&["the cluster is partitioned"]);
    unrouted("check --ignore partition,dead-binding")
        .args(dist(&nodes[0]))
        .run()
        .exits(3);
    for node in nodes {
        let answer = explain(node, "m.other").exits(3).value();
        assert_eq!(
            (text(&answer["outcome"]), text(&answer["hints"][0]["cause"])),
            ("unknown", "partition")
        );
        assert_eq!(
            explain(node, "late").exits(1).value()["hints"][0]["cause"],
            "partition"
        );

        let plan = unrouted("repair")
            .args(dist(node))
            .json()
            .exits(1)
            .says(&["partitioned"]);
        assert_eq!(plan.value()["jobs"], json!([]));
        unrouted("repair --apply --reason test")
            .args(dist(node))
            .run()
            .exits(4)
            .says(&["partitioned"]);
    }
    let bind = format!(
        "bind --vhost {VHOST} --source events --destination c --routing-key k --reason test"
    );
    unrouted(&bind)
        .args(dist(&nodes[0]))
        .run()
        .exits(4)
        .says(&["partitioned"]);
    assert!(
        !first
            .reaches("events", "m.event.prov.done", &none, "c")
            .await
            .unwrap(),
        "its owner removed it"
    );

    until("the watcher reports it", async || {
        watcher.metric(&["unrouted_findings", "partition"]).await == 1.0
    })
    .await;
    assert_eq!(watcher.get("/health").await.0, 503);
    let console = Service::start(serve(&nodes[0]));
    let visitor = Script::sign_in(&console, "guest").await;
    for page in [
        "/",
        "/findings",
        "/routing?vhost=trie-binding-a&through=events&key=m.other&test=1",
    ] {
        assert!(
            visitor
                .get(page)
                .await
                .1
                .contains("he cluster is partitioned"),
            "{page}"
        );
    }

    nodes[1].ctl(&["stop_app"]).await.unwrap();
    nodes[1].ctl(&["start_app"]).await.unwrap();
    assert!(
        unrouted("check")
            .args(dist(&nodes[0]))
            .json()
            .findings("partition")
            .is_empty()
    );
    let is_cleared = async || {
        watcher
            .events("finding-cleared")
            .iter()
            .any(|event| event["rule"] == "partition")
    };
    until("the watcher clears it", is_cleared).await;
    unrouted("repair --apply --reason test")
        .args(dist(&nodes[0]))
        .run()
        .exits(0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_khepri_minority_is_reported_and_left_alone_on_4_2_5() {
    let cluster = start("4.2.5", Some(Store::Khepri), 3).await;
    let (nodes, none) = (cluster.nodes(), Value::Null);
    faults::declare(&nodes[0], VHOST).await;
    unrouted("check").args(dist(&nodes[2])).run().exits(0);

    cut(&nodes[2], &nodes[..2]).await;
    // If the leader was cut off, a change fails until the majority has elected another.
    let unbind = async || {
        Client::connect(&nodes[0], VHOST)
            .await?
            .unbind("events", "d", "m.other.#", &none)
            .await
    };
    until("the majority takes a change", async || {
        unbind().await.is_ok()
    })
    .await;
    check_every_way(&nodes[2]).exits(1).says(&[
        "partition",
        "rabbit-2@localhost cannot reach",
        "no majority",
    ]);
    assert_eq!(
        explain(&nodes[2], "m.other").exits(3).value()["hints"][0]["cause"],
        "partition"
    );
    unrouted("repair --apply --reason test")
        .args(dist(&nodes[2]))
        .run()
        .exits(4)
        .says(&["no majority"]);
    // The majority cannot tell a node that is cut off from one that is down.
    unrouted("check")
        .args(dist(&nodes[0]))
        .run()
        .exits(3)
        .says(&["rabbit-2@localhost was not read", "cut off"]);
    let bind = format!("bind --vhost {VHOST} --source events --destination c --routing-key new");
    let bound = unrouted(&bind)
        .args(dist(&nodes[0]))
        .json()
        .exits(3)
        .value();
    assert_eq!(
        (text(&bound["outcome"]), text(&bound["gaps"][0]["node"])),
        ("unverified", nodes[2].name.as_str())
    );

    connect(&nodes[2], &nodes[..2]).await;
    eventually("the minority has caught up", || {
        unrouted("check").args(dist(&nodes[2])).run().code == 0
    });
    explain(&nodes[2], "m.other").exits(1);
}
