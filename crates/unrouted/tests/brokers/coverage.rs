//! What was not examined is named, and an earlier finding is not cleared without being looked for.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use unrouted_lab::{Answer, Client, Node, Reach, Store};

use crate::support::{Ran, Scratch, Service, eventually, set, text, texts, unrouted, until};
use crate::{api, check_every_way, dist, faults, on_versions, start, start_with};

on_versions!(a_busy_twin_does_not_hide_a_dead_binding:
    on_3_8_19 = "3.8.19" Mnesia,
    on_3_13_7 = "3.13.7" Mnesia,
    on_4_1_3 = "4.1.3" Khepri,
    on_4_2_5 = "4.2.5" Khepri);
async fn a_busy_twin_does_not_hide_a_dead_binding(version: &str, store: Store) {
    let cluster = start(version, Some(store), 1).await;
    let node = &cluster.nodes()[0];
    let mut damaged = vec![("trie-binding", "a")];
    // In 4.1's index twins share a row, so the twin itself kills and revives the binding.
    if version == "3.13.7" || version == "4.2.5" {
        damaged.push(("index-row", "run"));
    }
    let stop = Arc::new(AtomicBool::new(false));
    let mut twins = Vec::new();
    for (fault, queue) in damaged.iter().chain(&[("healthy", "a")]) {
        let vhost = faults::vhost_of(fault, queue);
        faults::declare(node, &vhost).await;
        twins.push(churn_twin(node.clone(), vhost, queue, stop.clone()));
    }
    faults::damage(node, Reach::AllNodes, &damaged).await;
    let twins: Vec<_> = twins.into_iter().map(tokio::spawn).collect();

    let found: Vec<Ran> = (0..3)
        .map(|_| unrouted("check").args(dist(node)).json())
        .collect();
    stop.store(true, Ordering::Relaxed);
    for twin in twins {
        twin.await.unwrap();
    }
    let mut dead = set::<&str>([]);
    for (fault, queue) in &damaged {
        dead.extend(faults::truth(node, &faults::vhost_of(fault, queue)).await);
    }
    assert_eq!(dead.len(), damaged.len());
    for ran in found {
        let ran = ran.exits(1);
        assert_eq!(
            (ran.audit(), &ran.value()["gaps"]),
            (dead.clone(), &json!([]))
        );
    }
}

/// Binds and unbinds, four times a second, a binding that differs from the queue's own in one argument.
async fn churn_twin(node: Node, vhost: String, queue: &str, stop: Arc<AtomicBool>) {
    let (exchange, _, key, _) = faults::BINDINGS
        .into_iter()
        .find(|binding| binding.1 == queue)
        .unwrap();
    let mut client = Client::connect(&node, &vhost).await.unwrap();
    let twin = json!({"twin": true});
    while !stop.load(Ordering::Relaxed) {
        client.bind(exchange, queue, key, &twin).await.unwrap();
        tokio::time::sleep(Duration::from_millis(125)).await;
        client.unbind(exchange, queue, key, &twin).await.unwrap();
        tokio::time::sleep(Duration::from_millis(125)).await;
    }
}

on_versions!(what_was_not_examined_never_passes: on_3_8_19 = "3.8.19" Mnesia, on_4_2_5 = "4.2.5" Khepri);
async fn what_was_not_examined_never_passes(version: &str, store: Store) {
    let mut options = unrouted_lab::Options::default();
    options.store = Some(store);
    options.configuration = vec![
        "collect_statistics_interval = 500".into(),
        "cluster_name = eu-west".into(),
    ];
    options.plugins = vec!["rabbitmq_shovel".into()];
    let cluster = start_with(version, 1, &options).await;
    let node = &cluster.nodes()[0];
    faults::declare(node, "trie-binding-a").await;
    each_verdict_names_the_cluster_and_what_it_leaves_out(node);
    a_snapshot_of_the_api_is_as_incomplete_as_its_check(node);
    a_diff_does_not_pass_over_removed_shovels_and_permissions(node).await;
    an_alarm_is_a_fault(node).await;
    a_watcher_clears_only_what_it_looked_for(node).await;
    a_node_without_counters_is_named(node).await;
}

const UNMODELLED: &str = "shovels; federation links; permissions; losses inside queues.";

fn each_verdict_names_the_cluster_and_what_it_leaves_out(node: &Node) {
    let explain = "explain --vhost trie-binding-a --exchange events";
    for line in [
        "check",
        &format!("{explain} --routing-key m.other"),
        &format!("{explain} --keys m.other.#"),
    ] {
        let ran = unrouted(line)
            .args(dist(node))
            .run()
            .exits(0)
            .says(&[&format!("Not examined: {UNMODELLED}")]);
        assert!(
            ran.stdout
                .lines()
                .next()
                .unwrap()
                .ends_with("Cluster: \"eu-west\"."),
            "{}",
            ran.stdout
        );
    }
    unrouted("check --vhost /")
        .args(dist(node))
        .run()
        .exits(0)
        .says(&["every vhost but \"/\""]);
}

fn a_snapshot_of_the_api_is_as_incomplete_as_its_check(node: &Node) {
    let scratch = Scratch::new();
    let file = scratch.path("api.json");
    unrouted("snapshot --output")
        .args([&file])
        .args(api(node))
        .run()
        .exits(0);
    let live = unrouted("check").args(api(node)).json().exits(3);
    assert_eq!(
        unrouted("check").from([&file]).json().exits(3).value()["gaps"],
        live.value()["gaps"]
    );
    unrouted("check --declared-only")
        .from([&file])
        .run()
        .exits(0)
        .says(&["the counts of dropped messages"]);
}

async fn a_diff_does_not_pass_over_removed_shovels_and_permissions(node: &Node) {
    let scratch = Scratch::new();
    let save = |name: &str| {
        unrouted("snapshot --output")
            .args([scratch.path(name)])
            .args(dist(node))
            .run()
            .exits(0);
        scratch.path(name)
    };
    let mut client = Client::connect(node, "/").await.unwrap();
    for queue in ["from", "to"] {
        client.queue(queue, &Value::Null).await.unwrap();
    }
    let shovel = json!({"value": {"src-uri": "amqp://", "src-queue": "from", "dest-uri": "amqp://", "dest-queue": "to"}});
    node.api("PUT", "parameters/shovel/%2F/mover", Some(shovel))
        .await
        .unwrap();
    node.api(
        "PUT",
        "users/app",
        Some(json!({"password": "app", "tags": ""})),
    )
    .await
    .unwrap();
    node.api(
        "PUT",
        "permissions/%2F/app",
        Some(json!({"configure": "", "write": ".*", "read": ""})),
    )
    .await
    .unwrap();
    let before = save("before.json");
    unrouted("diff")
        .args([&before, &save("same.json")])
        .run()
        .exits(0)
        .says(&["SAME", "eu-west", UNMODELLED]);

    node.api("DELETE", "parameters/shovel/%2F/mover", None)
        .await
        .unwrap();
    node.api("DELETE", "permissions/%2F/app", None)
        .await
        .unwrap();
    let diff = unrouted("diff").args([&before, &save("after.json")]).run();
    diff.exits(3).says(&[
        "INCOMPLETE",
        "had 1 shovel and now has 0",
        "had 2 permissions and now has 1",
    ]);
}

async fn an_alarm_is_a_fault(node: &Node) {
    let mut client = Client::connect(node, "trie-binding-a").await.unwrap();
    node.ctl(&["set_disk_free_limit", "1000000GB"])
        .await
        .unwrap();
    eventually("the API shows the alarm", || {
        unrouted("check --declared-only").args(api(node)).run().code == 1
    });
    let alarms = check_every_way(node).exits(1).findings("resource-alarm");
    assert_eq!(
        (text(&alarms[0]["cause"]), texts(&alarms[0]["nodes"])),
        ("disk", vec![node.name.as_str()])
    );
    let explain =
        unrouted("explain --vhost trie-binding-a --exchange events --routing-key m.other");
    explain
        .args(dist(node))
        .run()
        .says(&["but an alarm blocks publishers", "Free disk space"]);
    let line = json!({"vhost": "trie-binding-a", "exchange": "events", "routing_key": "m.other"});
    let batch = unrouted("explain --batch -")
        .stdin(line.to_string())
        .args(dist(node))
        .run();
    batch.says(&[
        "1 routed as meant, 0 not. Cluster: \"eu-west\".",
        "A disk alarm on",
        UNMODELLED,
    ]);

    node.ctl(&["set_disk_free_limit", "1MB"]).await.unwrap();
    assert_eq!(
        client
            .publish("events", "m.other", &Value::Null, b"")
            .await
            .unwrap(),
        Answer::Confirmed
    );
    assert!(
        unrouted("check")
            .args(dist(node))
            .json()
            .exits(0)
            .findings("resource-alarm")
            .is_empty()
    );
}

async fn a_watcher_clears_only_what_it_looked_for(node: &Node) {
    let scratch = Scratch::new();
    let watch = async |options: &str| {
        let line = format!("watch --listen 127.0.0.1:0 --interval 1s {options} --history");
        let watcher = Service::start(
            unrouted(&line)
                .args([scratch.path("history")])
                .args(dist(node)),
        );
        until("it has checked twice", async || {
            watcher.metric(&["unrouted_checks_total"]).await >= 2.0
        })
        .await;
        watcher
    };
    let rules = |watcher: &Service, event| {
        set(watcher
            .events(event)
            .iter()
            .map(|event| text(&event["rule"])))
    };
    faults::damage(node, Reach::AllNodes, &[("trie-binding", "a")]).await;
    let first = watch("").await;
    let mut client = Client::connect(node, "/").await.unwrap();
    assert_eq!(
        client
            .publish("amq.topic", "miss", &Value::Null, b"")
            .await
            .unwrap(),
        Answer::Returned
    );
    let is_diagnosed = async || {
        first
            .events("finding-appeared")
            .iter()
            .any(|event| event["exchange"] == "amq.topic")
    };
    until("the loss is found", is_diagnosed).await;
    drop(first);

    for options in [
        "--vhost /",
        "--declared-only",
        "--ignore dead-binding,losing-messages",
    ] {
        let narrow = watch(options).await;
        assert_eq!(
            rules(&narrow, "finding-cleared"),
            set::<&str>([]),
            "{options}"
        );
        assert_eq!(
            narrow.metric(&["unrouted_findings", "dead-binding"]).await,
            0.0,
            "{options}"
        );
    }
    let last = watch("").await;
    assert_eq!(
        rules(&last, "finding-appeared"),
        set(["dead-binding", "losing-messages"])
    );

    // To the watcher, a new name is another cluster behind the same address.
    node.ctl(&["set_cluster_name", "staging"]).await.unwrap();
    let has_noticed = async || {
        last.events("note")
            .iter()
            .any(|note| text(&note["message"]).contains("staging"))
    };
    until("it notices the other cluster", has_noticed).await;
    node.ctl(&["set_cluster_name", "eu-west"]).await.unwrap();
    until("it is back", async || {
        last.events("note")
            .iter()
            .any(|note| text(&note["message"]).contains("to cluster \"eu-west"))
    })
    .await;
    unrouted("repair --apply --reason test")
        .args(dist(node))
        .run()
        .exits(0);
    until("the repair is seen", async || {
        rules(&last, "finding-cleared").contains("dead-binding")
    })
    .await;
    assert!(
        last.events("finding-cleared")
            .iter()
            .all(|event| event["exchange"] != "amq.topic")
    );
}

async fn a_node_without_counters_is_named(node: &Node) {
    node.ctl(&[
        "eval",
        "application:set_env(rabbit, collect_statistics, none).",
    ])
    .await
    .unwrap();
    let ran = unrouted("check").args(dist(node)).run().exits(0);
    ran.says(&[
        "keeps no counters by exchange",
        "Not examined: the counts of dropped messages",
    ]);
}
