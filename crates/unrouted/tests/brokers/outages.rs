//! What cannot be read is named, and never passes.

use serde_json::{Value, json};
use unrouted_lab::{Answer, Client, Options, Store};

use crate::support::{set, texts, unrouted};
use crate::{ANY, api, check_every_way, dist, on_versions, start, start_with};

on_versions!(a_member_that_is_down_is_named_with_its_queues:
    #[ignore = "slow, and 3.13.7 runs the same store"] on_3_10_8 = "3.10.8" Mnesia,
    on_3_13_7 = "3.13.7" Mnesia,
    #[ignore = "slow, and 3.13.7 runs the same relay"] on_4_2_5 = "4.2.5" Khepri);
async fn a_member_that_is_down_is_named_with_its_queues(version: &str, store: Store) {
    let mut cluster = start(version, Some(store), 3).await;
    let (nodes, none) = (cluster.nodes().to_vec(), Value::Null);
    let mut client = Client::connect(&nodes[2], "/").await.unwrap();
    for (queue, arguments) in [
        ("homed", json!({})),
        ("replicated", json!({"x-queue-type": "quorum"})),
    ] {
        client.queue(queue, &arguments).await.unwrap();
        client.bind("amq.topic", queue, queue, &none).await.unwrap();
    }
    unrouted("check").args(dist(&nodes[0])).run().exits(0);

    nodes[2].signal("SIGSTOP").unwrap();
    let frozen = unrouted("check --timeout 3s").args(dist(&nodes[0])).run();
    let unreachable = unrouted("check --timeout 1s").args(dist(&nodes[2])).run();
    nodes[2].signal("SIGCONT").unwrap();
    frozen.exits(3).says(&[
        "INCOMPLETE",
        "node rabbit-2@localhost was not read: it stopped answering",
    ]);
    unreachable.exits(2).says(&["timed out", "try:"]);

    nodes[2].ctl(&["stop_app"]).await.unwrap();
    let stopped = check_every_way(&nodes[0])
        .exits(3)
        .says(&["rabbit-2@localhost was not read"]);
    assert_eq!(stopped.audit(), set(["queue-down / amq.topic homed homed"]));
    assert_eq!(
        texts(&stopped.findings("queue-down")[0]["nodes"]),
        [&nodes[2].name]
    );
    let mut client = Client::connect(&nodes[0], "/").await.unwrap();
    assert_ne!(
        client
            .publish("amq.topic", "homed", &none, b"")
            .await
            .unwrap(),
        Answer::Confirmed
    );
    unrouted("check")
        .args(dist(&nodes[2]))
        .run()
        .exits(2)
        .says(&["RabbitMQ is not running", "try:"]);

    cluster.kill(2);
    let dead = unrouted("check").args(dist(&nodes[1])).json().exits(3);
    assert_eq!(
        (&dead.value()["complete"], &dead.value()["gaps"][0]["node"]),
        (&json!(false), &json!(nodes[2].name))
    );
    unrouted("check --declared-only")
        .args(api(&nodes[0]))
        .run()
        .exits(3)
        .says(&["rabbit-2@localhost is down"]);

    cluster.revive(2).await.unwrap();
    assert_eq!(
        unrouted("check")
            .args(dist(&nodes[0]))
            .json()
            .exits(0)
            .audit(),
        set::<&str>([])
    );
}

on_versions!(the_api_needs_only_a_monitoring_account:
    on_3_8_19 = "3.8.19" Mnesia,
    #[ignore = "slow, and an older and a newer version run"] on_3_10_8 = "3.10.8" Mnesia,
    on_4_2_5 = "4.2.5" Khepri);
async fn the_api_needs_only_a_monitoring_account(version: &str, store: Store) {
    let cluster = start(version, Some(store), 1).await;
    let node = &cluster.nodes()[0];
    crate::faults::declare(node, "odd/é 50%").await;
    let put = async |path: &str, body| node.api("PUT", path, Some(body)).await.unwrap();
    let nothing = json!({"configure": "^$", "write": "^$", "read": "^$"});
    put(
        "users/watcher",
        json!({"password": "p@ss:word", "tags": "monitoring"}),
    )
    .await;
    put("permissions/%2F/watcher", nothing.clone()).await;
    let url = format!(
        "http://watcher:p%40ss%3Aword@127.0.0.1:{}/api/",
        node.http_port
    );
    let check = |line| unrouted(line).args(["--api", &url]).json();

    let partial = check("check --declared-only")
        .exits(3)
        .says(&["no permission"]);
    assert_eq!(partial.value()["gaps"][0]["vhost"], "odd/é 50%");
    assert!(!partial.stdout.contains("ss:word") && !partial.stdout.contains("ss%3Aword"));
    check("check --declared-only --vhost /").exits(0);
    check("check --declared-only --vhost nowhere")
        .exits(2)
        .says(&["no vhost \"nowhere\""]);

    put("permissions/odd%2F%C3%A9%2050%25/watcher", nothing).await;
    let counts = check("check --declared-only").exits(0).value()["counts"].clone();
    assert_eq!(
        counts,
        unrouted("check").args(dist(node)).json().value()["counts"]
    );
    assert_eq!(counts["bindings"], 10);
    check("check").exits(3).says(&["--declared-only"]);

    put(
        "users/watcher",
        json!({"password": "p@ss:word", "tags": "management"}),
    )
    .await;
    check("check --declared-only")
        .exits(3)
        .says(&["monitoring"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plugin_exchange_and_a_stopped_vhost_are_named() {
    let mut options = Options::default();
    options.plugins = vec!["rabbitmq_jms_topic_exchange".into()];
    let cluster = start_with(ANY, 1, &options).await;
    let (node, none) = (&cluster.nodes()[0], Value::Null);
    let mut client = Client::connect(node, "/").await.unwrap();
    client.queue("q", &none).await.unwrap();
    client
        .exchange("selectors", "x-jms-topic", &none)
        .await
        .unwrap();
    client
        .bind(
            "selectors",
            "q",
            "k",
            &json!({"rjms_erlang_selector": "true."}),
        )
        .await
        .unwrap();
    unrouted("check")
        .args(dist(node))
        .run()
        .exits(3)
        .says(&["\"selectors\"", "x-jms-topic"]);
    unrouted("check --ignore plugin-exchange")
        .args(dist(node))
        .run()
        .exits(0)
        .says(&["x-jms-topic"]);

    node.add_vhost("halted").await.unwrap();
    node.ctl(&[
        "eval",
        "rabbit_vhost_sup_sup:stop_and_delete_vhost(<<\"halted\">>).",
    ])
    .await
    .unwrap();
    unrouted("check --ignore plugin-exchange")
        .args(dist(node))
        .run()
        .exits(3)
        .says(&["vhost \"halted\" is not running"]);
}
