//! Each report names its cluster and what it did not examine.
//!
//! A verdict is the first line of a report. `DEAD_STARTED` is a fault on the standard topology in
//! `harness/fixture.rs`, and its vhost is `trie-binding-a`.

use serde_json::json;
use unrouted_lab::{Answer, Node, Options};

use super::watcher::a_watcher_clears_only_what_it_looked_for;
use crate::harness::fixture::{self, DEAD_STARTED};
use crate::harness::{
    RabbitVersion, TestBroker, TestClient, admin, api, check, check_every_way, declared_only, dist,
    on_versions, save_snapshot,
};
use crate::support::{Scratch, eventually, unrouted};

const NEVER_EXAMINED: &str = "permissions; losses inside queues.";
const EXPLAIN: &str = "explain --vhost trie-binding-a --exchange events";

// These steps change settings of the whole node, so they take turns on one private broker.
on_versions!(what_was_not_examined_never_passes: on_3_8_19, on_4_2_5);
async fn what_was_not_examined_never_passes(version: RabbitVersion) {
    let mut options = Options::default();
    options.configuration = vec![
        "collect_statistics_interval = 500".into(),
        "cluster_name = eu-west".into(),
    ];
    options.plugins = vec!["rabbitmq_shovel".into()];
    let broker = TestBroker::private_with(version, options).await;
    let node = broker.node();
    fixture::declare(node, &DEAD_STARTED.vhost()).await;

    each_verdict_names_the_cluster_and_what_it_leaves_out(node);
    a_snapshot_of_the_api_is_as_incomplete_as_its_check(node);
    a_diff_notices_removed_shovels_and_permissions(node).await;
    a_resource_alarm_is_a_fault(node).await;
    a_watcher_clears_only_what_it_looked_for(node).await;
    a_node_without_counters_is_named(node).await;
}

fn each_verdict_names_the_cluster_and_what_it_leaves_out(node: &Node) {
    for line in [
        "check",
        &format!("{EXPLAIN} --routing-key m.other"),
        &format!("{EXPLAIN} --keys m.other.#"),
    ] {
        let ran = unrouted(line).args(dist(node)).run().exits(0);
        let verdict = ran.stdout.lines().next().unwrap();
        assert!(verdict.ends_with("Cluster: \"eu-west\"."), "{verdict}");
        // Only `check` counts the losses inside queues. RabbitMQ 3.8 cannot show them all.
        let left_out = match line {
            "check" if ran.stdout.contains("(3.8.") => "permissions; some losses inside queues.",
            "check" => "permissions.",
            _ if line.contains("--keys") => NEVER_EXAMINED,
            _ => &format!("the bindings of all but exchange \"events\"; {NEVER_EXAMINED}"),
        };
        ran.says(&[&format!("Not examined: {left_out}")]);
    }
    let one_vhost = unrouted("check --vhost /").args(dist(node)).run();
    one_vhost.exits(0).says(&["every vhost but \"/\""]);
}

fn a_snapshot_of_the_api_is_as_incomplete_as_its_check(node: &Node) {
    let scratch = Scratch::new();
    let snapshot = scratch.path("api.json");
    save_snapshot(api(node), &snapshot);

    // The API shows no routing tables, so both checks exit with 3, incomplete.
    let live = unrouted("check").args(api(node)).json().exits(3);
    let saved = unrouted("check").from([&snapshot]).json().exits(3);
    assert_eq!(saved.value()["gaps"], live.value()["gaps"]);
    let declared = unrouted("check --declared-only").from([&snapshot]).run();
    declared.exits(0).says(&["the counts of dropped messages"]);
}

async fn a_diff_notices_removed_shovels_and_permissions(node: &Node) {
    let mut client = TestClient::connect(node, "/").await;
    client.queue("from").await;
    client.queue("to").await;
    let shovel = json!({"value": {
        "src-uri": "amqp://",
        "src-queue": "from",
        "dest-uri": "amqp://",
        "dest-queue": "to",
    }});
    admin::put(node, "parameters/shovel/%2F/mover", shovel).await;
    admin::set_user(node, "app", "app", "").await;
    admin::permit(node, "app", "/", ".*").await;

    let scratch = Scratch::new();
    let before = scratch.path("before.json");
    save_snapshot(dist(node), &before);
    let diff_with_now = |name: &str| {
        let now = scratch.path(name);
        save_snapshot(dist(node), &now);
        unrouted("diff").args([&before, &now]).run()
    };
    let unchanged = diff_with_now("same.json").exits(0);
    unchanged.says(&["SAME", "eu-west", NEVER_EXAMINED]);

    admin::delete(node, "parameters/shovel/%2F/mover").await;
    admin::delete(node, "permissions/%2F/app").await;
    diff_with_now("after.json")
        .exits(1)
        .says(&["shovel \"mover\"", "had 2 permissions and now has 1"]);
}

async fn a_resource_alarm_is_a_fault(node: &Node) {
    let vhost = DEAD_STARTED.vhost();
    let mut client = TestClient::connect(node, &vhost).await;
    // No disk has this much free space, so the node raises its disk alarm.
    admin::rabbitmqctl(node, &["set_disk_free_limit", "1000000GB"]).await;
    eventually("the API shows the alarm", || {
        unrouted("check").args(declared_only(node)).run().code == 1
    });

    let alarms = check_every_way(node).exits(1).findings("resource-alarm");
    assert_eq!(alarms[0]["cause"], "disk");
    assert_eq!(alarms[0]["nodes"], json!([node.name]));
    unrouted(&format!("{EXPLAIN} --routing-key m.other"))
        .args(dist(node))
        .run()
        .says(&["but an alarm blocks publishers", "Free disk space"]);
    let line = json!({"vhost": vhost, "exchange": "events", "routing_key": "m.other"});
    let batch = unrouted("explain --batch -").stdin(line.to_string());
    batch.args(dist(node)).run().says(&[
        "1 routed as meant, 0 not. Cluster: \"eu-west\".",
        "A disk alarm on",
        NEVER_EXAMINED,
    ]);

    admin::rabbitmqctl(node, &["set_disk_free_limit", "1MB"]).await;
    assert_eq!(client.publish("events", "m.other").await, Answer::Confirmed);
    assert!(check(node).exits(0).findings("resource-alarm").is_empty());
}

async fn a_node_without_counters_is_named(node: &Node) {
    admin::eval(
        node,
        "application:set_env(rabbit, collect_statistics, none).",
    )
    .await;
    unrouted("check").args(dist(node)).run().exits(0).says(&[
        "keeps no counters by exchange",
        "Not examined: the counts of dropped messages",
    ]);
}
