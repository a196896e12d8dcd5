//! `watch` and `sample` against what publishers really lose.

mod files;
mod tracing;

use amqprs::BasicProperties;
use amqprs::channel::{BasicConsumeArguments, BasicPublishArguments};
use serde_json::{Value, json};
use unrouted_lab::{Answer, Client, Node, Store};

use crate::support::{Scratch, Service, set, text, unrouted, until};
use crate::{api, dist, on_versions, start_with};

/// Everything that the exposition format has to escape.
const ODD: &str = "a\"},b=\\ 9";
const DROPS: &str = "unrouted_unroutable_messages_total";

on_versions!(losses_are_counted_and_diagnosed: #[ignore = "slow"] on_3_8_19 = "3.8.19" Mnesia, on_3_13_7 = "3.13.7" Mnesia, on_4_2_5 = "4.2.5" Khepri);

async fn losses_are_counted_and_diagnosed(version: &str, store: Store) {
    let mut options = unrouted_lab::Options::default();
    (options.store, options.configuration) = (
        Some(store),
        vec!["collect_statistics_interval = 500".into()],
    );
    let cluster = start_with(version, 1, &options).await;
    let node = &cluster.nodes()[0];
    totals_are_what_was_lost(node, version).await;
    each_cause_is_named(node).await;
    a_sample_names_the_key_and_its_sender(node).await;
    a_sample_sees_what_the_default_exchange_drops(node).await;
    a_stalled_broker_is_never_healthy(node).await;
}

/// Returns the publisher, whose channel is still open.
async fn lose(node: &Node, exchange: &str, dropped: usize, returned: usize) -> Client {
    let mut client = Client::connect(node, "/").await.unwrap();
    for _ in 0..returned {
        assert_eq!(
            client
                .publish(exchange, "miss", &Value::Null, b"")
                .await
                .unwrap(),
            Answer::Returned
        );
    }
    for _ in 0..dropped {
        let publish = BasicPublishArguments::new(exchange, "miss");
        client
            .channel()
            .await
            .unwrap()
            .basic_publish(BasicProperties::default(), Vec::new(), publish)
            .await
            .unwrap();
    }
    // A channel works in order, so this answer means that all of them were routed.
    client.depth("sink").await.unwrap();
    client
}

async fn totals_are_what_was_lost(node: &Node, version: &str) {
    let (mut client, scratch) = (Client::connect(node, "/").await.unwrap(), Scratch::new());
    client.queue("sink", &Value::Null).await.unwrap();
    for exchange in ["brief", ODD] {
        client
            .exchange(exchange, "topic", &Value::Null)
            .await
            .unwrap();
    }
    let plugin = vec![
        "--prometheus".into(),
        format!("http://127.0.0.1:{}", node.prometheus_port),
    ];
    let watch = |way: usize| {
        let run = unrouted("watch --listen 127.0.0.1:0 --interval 1s --history")
            .args([scratch.path(&way.to_string())]);
        Service::start(run.args(api(node)).args(&[dist(node), plugin.clone()][way]))
    };
    let count = async |watchers: &[Service], part: &str, [dropped, returned]: [f64; 2]| {
        for (watcher, (kind, lost)) in watchers
            .iter()
            .flat_map(|own| [(own, ("dropped", dropped)), (own, ("returned", returned))])
        {
            let what = format!("{lost} are counted as {kind} {part}");
            until(&what, async || {
                watcher.metric(&[DROPS, kind, part]).await == lost
            })
            .await;
        }
    };

    let watchers = [0, 1].map(watch);
    let _lasting = lose(node, ODD, 5, 3).await;
    count(&watchers, r#"exchange="a\"},b=\\ 9""#, [5.0, 3.0]).await;
    for _ in 0..20 {
        lose(node, "brief", 7, 2).await;
    }
    if version.starts_with("3.8") {
        // Its totals come from what channels report now and then, which a brief one never does.
        return;
    }
    count(&watchers, "", [145.0, 43.0]).await;

    drop(watchers);
    lose(node, "brief", 10, 1).await;
    let watchers = [0, 1].map(watch);
    count(&watchers, "", [155.0, 44.0]).await;
    if version.starts_with('4') {
        count(&watchers, "brief", [150.0, 41.0]).await;
    }
    let recorded = || {
        let history = unrouted("history --history")
            .args([scratch.path("0")])
            .json()
            .exits(0)
            .value();
        history["drops"]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| row["dropped"].as_u64().unwrap())
            .sum::<u64>()
    };
    assert_eq!(recorded(), 155);

    // The trigger fails every write, as a full disk does.
    let history = rusqlite::Connection::open(scratch.path("0")).unwrap();
    history
        .execute_batch(
            "CREATE TRIGGER no_room BEFORE INSERT ON memory BEGIN SELECT raise(FAIL, 'full'); END",
        )
        .unwrap();
    lose(node, "brief", 20, 0).await;
    count(&watchers, "", [175.0, 44.0]).await;
    assert_eq!(recorded(), 155);
    history.execute_batch("DROP TRIGGER no_room").unwrap();
    until(
        "the history has the drops that it could not take before",
        async || recorded() == 175,
    )
    .await;

    // The counters start again at zero, and pass their old values before the next read. The VM's uptime goes on.
    drop(watchers);
    for command in ["stop_app", "start_app"] {
        node.ctl(&[command]).await.unwrap();
    }
    let _lasting = lose(node, "brief", 200, 50).await;
    count(&[0, 1].map(watch), "", [375.0, 94.0]).await;
}

async fn each_cause_is_named(node: &Node) {
    node.add_vhost("causes").await.unwrap();
    let (mut client, none) = (Client::connect(node, "causes").await.unwrap(), Value::Null);
    let full = json!({"x-max-length": 0, "x-overflow": "reject-publish"});
    client.exchange("net", "fanout", &none).await.unwrap();
    for (name, key, exchange, queue) in [
        ("fine", "k", &none, &json!({"x-message-ttl": 0})),
        ("missed", "other", &none, &none),
        (
            "caught",
            "other",
            &json!({"alternate-exchange": "net"}),
            &none,
        ),
        ("idle", "k", &none, &none),
        ("held", "k", &none, &none),
        ("full", "k", &none, &full),
    ] {
        client.exchange(name, "direct", exchange).await.unwrap();
        client.queue(name, queue).await.unwrap();
        client.bind(name, name, key, &none).await.unwrap();
        if name == "caught" {
            client.bind("net", "fine", "", &none).await.unwrap();
        }
        client.publish(name, "k", &none, b"").await.unwrap();
    }
    client
        .channel()
        .await
        .unwrap()
        .basic_consume_rx(BasicConsumeArguments::new("held", ""))
        .await
        .unwrap();

    let wanted = [
        "missed no-matching-binding",
        "caught alternate-exchange",
        "idle no-consumer",
        "held unacknowledged",
        "full queue-rejects",
    ];
    until(
        "each exchange has its cause, and the healthy one none",
        async || {
            let findings = unrouted("check --vhost causes")
                .args(dist(node))
                .json()
                .findings("losing-messages");
            set(findings
                .iter()
                .map(|own| format!("{} {}", text(&own["exchange"]), text(&own["cause"]))))
                == set(wanted)
        },
    )
    .await;
}

async fn a_sample_names_the_key_and_its_sender(node: &Node) {
    let (mut client, none) = (Client::connect(node, "/").await.unwrap(), Value::Null);
    client
        .bind("brief", "sink", "orders.#", &none)
        .await
        .unwrap();
    let (mut sampling, _home) =
        unrouted("sample --exchange brief --messages 4 --duration 2m --format json")
            .args(api(node))
            .spawn();
    while sampling.try_wait().unwrap().is_none() {
        assert_eq!(
            client
                .publish("brief", "order.created", &none, b"card 4111")
                .await
                .unwrap(),
            Answer::Returned
        );
        assert_eq!(
            client
                .publish("brief", "orders.created", &none, b"")
                .await
                .unwrap(),
            Answer::Confirmed
        );
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
    let output = sampling.wait_with_output().unwrap();
    let sampled: Value = serde_json::from_slice(&output.stdout).unwrap();
    let [stray] = &sampled["strays"].as_array().unwrap()[..] else {
        panic!("{sampled}")
    };
    assert_eq!(
        (output.status.code(), &stray["routing_key"], &stray["user"]),
        (Some(1), &json!("order.created"), &json!("guest"))
    );
    assert!(
        text(&stray["connection"]).contains("127.0.0.1")
            && text(&stray["hints"][0]["message"]).contains("orders.#"),
        "{stray}"
    );
    assert!(!sampled.to_string().contains("card"));
    assert_eq!(
        node.api("GET", "vhosts/%2F", None).await.unwrap()["tracing"],
        false
    );
}

async fn a_sample_sees_what_the_default_exchange_drops(node: &Node) {
    let mut client = Client::connect(node, "/").await.unwrap();
    for (key, answer, exit) in [
        ("sink", Answer::Confirmed, 0),
        ("no-such-queue", Answer::Returned, 1),
    ] {
        let sample = unrouted("sample --exchange= --messages 4 --duration 2m --format json");
        let (mut sampling, _home) = sample.args(api(node)).spawn();
        while sampling.try_wait().unwrap().is_none() {
            assert_eq!(
                client.publish("", key, &Value::Null, b"").await.unwrap(),
                answer
            );
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
        let output = sampling.wait_with_output().unwrap();
        let sampled: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(
            (output.status.code(), &sampled["unroutable"]),
            (Some(exit), &json!(4 * exit)),
            "{sampled}"
        );
    }
}

async fn a_stalled_broker_is_never_healthy(node: &Node) {
    let watcher = Service::start(
        unrouted("watch --listen 127.0.0.1:0 --interval 1s --timeout 2s --vhost /")
            .args(dist(node)),
    );
    for (signal, status, complete, event) in [
        ("SIGCONT", 200, 1.0, None),
        ("SIGSTOP", 503, 0.0, Some("broker-away")),
        ("SIGCONT", 200, 1.0, Some("broker-back")),
    ] {
        node.signal(signal).unwrap();
        until("health follows the broker", async || {
            watcher.get("/health").await.0 == status
        })
        .await;
        assert_eq!(watcher.metric(&["unrouted_check_complete"]).await, complete);
        until("it is said", async || {
            event.is_none_or(|event| !watcher.events(event).is_empty())
        })
        .await;
        assert_eq!(watcher.get("/healthz").await.0, 200);
    }
}
