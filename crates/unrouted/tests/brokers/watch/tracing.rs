//! Tracing that a killed sample has left on is reported, and can be switched off from anywhere.
//!
//! Tracing is the broker's setting that copies each published message to `amq.rabbitmq.trace`.
//! `sample` and `probe` switch it on while they run. Node access is `--dist` or `--ctl`, and only
//! it shows the routing tables.

use serde_json::{Value, json};
use unrouted_lab::Node;

use crate::harness::admin::{self, is_tracing};
use crate::harness::{
    Flags, RabbitVersion, TestBroker, TestJournal, amqp, api, dist, from_file, save_snapshot,
};
use crate::support::{Background, Run, Scratch, unrouted, until};

// The steps leave tracing on in some vhosts, so they take turns on a private cluster.
#[tokio::test(flavor = "multi_thread")]
async fn tracing_that_was_left_on_is_reported_and_switched_off() {
    let broker = TestBroker::private_cluster(RabbitVersion::any(), 2).await;
    let [first, second] = broker.nodes() else {
        unreachable!()
    };
    a_deleted_vhost_does_not_block_the_others(first).await;
    another_node_says_what_it_cannot_reach(first, second).await;
    a_command_with_a_new_journal_still_switches_it_off(first).await;
    only_tracing_that_we_left_on_is_reported(first, second).await;
}

/// Prepares a command that has no node access.
fn command(line: &str, node: &Node, journal: &TestJournal) -> Run {
    journal.command(line).args(api(node)).args(amqp(node))
}

async fn has_a_queue(node: &Node, vhost: &str) -> bool {
    admin::get(node, &format!("queues/{vhost}")).await != json!([])
}

/// Creates the vhost, starts a sample in it, and waits until the sample traces.
async fn start_sample(node: &Node, vhost: &str, journal: &TestJournal) -> Background {
    admin::add_vhost(node, vhost).await;
    let line = format!("sample --vhost {vhost} --duration 10m");
    let sample = Background::start(command(&line, node, journal));
    until("the sample traces", async || {
        is_tracing(node, vhost).await && has_a_queue(node, vhost).await
    })
    .await;
    sample
}

async fn kill_sample(sample: Background, node: &Node, vhost: &str) {
    drop(sample);
    until("its queue is gone", async || {
        !has_a_queue(node, vhost).await
    })
    .await;
}

async fn leave_tracing_on(node: &Node, vhost: &str, journal: &TestJournal) {
    let sample = start_sample(node, vhost, journal).await;
    kill_sample(sample, node, vhost).await;
}

/// Changes a vhost's settings as an operator would, without us.
async fn set_as_operator(node: &Node, vhost: &str, settings: Value) {
    admin::put(node, &format!("vhosts/{vhost}"), settings).await;
}

fn tracing_findings(source: &Flags) -> Vec<Value> {
    let ran = unrouted("check").args(source).json();
    ran.findings("tracing-left-on")
}

#[track_caller]
fn assert_nothing_is_reported(sources: &[Flags]) {
    for source in sources {
        let findings = tracing_findings(source);
        assert!(findings.is_empty(), "{source:?}: {findings:?}");
    }
}

async fn a_deleted_vhost_does_not_block_the_others(node: &Node) {
    let journal = TestJournal::new();
    for vhost in ["a-deleted", "b-deleted", "kept"] {
        leave_tracing_on(node, vhost, &journal).await;
    }
    admin::delete(node, "vhosts/a-deleted").await;
    admin::delete(node, "vhosts/b-deleted").await;
    let restore = || command("probe --restore", node, &journal);

    let ran = restore().run().exits(0);
    ran.says(&["as it was in vhost \"kept\"", "\"a-deleted\" was deleted"]);
    assert!(!is_tracing(node, "kept").await);
    assert!(!admin::exists(node, "vhosts/a-deleted").await);

    // The node remembers the setting by name, so a new vhost with the same name is traced.
    admin::add_vhost(node, "a-deleted").await;
    assert!(is_tracing(node, "a-deleted").await);
    let with_node_access = restore().args(dist(node)).run().exits(0);
    with_node_access.says(&["\"a-deleted\" and \"b-deleted\""]);
    admin::add_vhost(node, "b-deleted").await;
    assert!(!is_tracing(node, "a-deleted").await);
    assert!(!is_tracing(node, "b-deleted").await);

    let nothing_left = restore().run().exits(0);
    nothing_left.says(&["no probe or sample that was cut off"]);
}

async fn another_node_says_what_it_cannot_reach(traced: &Node, other: &Node) {
    let journal = TestJournal::new();
    leave_tracing_on(traced, "far", &journal).await;
    let restore = || command("probe --restore", other, &journal);

    let ran = restore().run().exits(2);
    ran.says(&["may still be on in vhost \"far\"", &traced.name, "--dist"]);
    assert!(is_tracing(traced, "far").await);

    // Tracing is a setting of each node. What an operator switches on elsewhere must stay on.
    set_as_operator(other, "far", json!({"tracing": true})).await;
    restore().args(dist(other)).run().exits(0);
    assert!(!is_tracing(traced, "far").await);
    assert!(is_tracing(other, "far").await);
}

async fn a_command_with_a_new_journal_still_switches_it_off(node: &Node) {
    // The vhost has no traffic and no bindings, so `sample` and `probe` exit with 3, incomplete.
    for (line, exit_code) in [
        ("probe --restore", 0),
        ("sample --vhost new --duration 1s", 3),
        ("probe --vhost new", 3),
    ] {
        leave_tracing_on(node, "new", &TestJournal::new()).await;
        let ran = command(line, node, &TestJournal::new()).run();
        let ran = ran.exits(exit_code);

        assert!(!is_tracing(node, "new").await, "{line}");
        assert!(!ran.stdout.contains("tracing-left-on"), "{}", ran.stdout);
        let exchanges = admin::get(node, "exchanges/new").await.to_string();
        assert!(!exchanges.contains("unrouted"), "{line}: {exchanges}");
    }
}

async fn only_tracing_that_we_left_on_is_reported(node: &Node, other: &Node) {
    let journal = TestJournal::new();
    let mut sources = vec![dist(node), api(node), dist(other), api(other)];

    // Tracing that was on before our sample is not ours, and a running sample has left nothing.
    admin::add_vhost(node, "theirs").await;
    set_as_operator(node, "theirs", json!({"tracing": true})).await;
    leave_tracing_on(node, "theirs", &journal).await;
    let sample = start_sample(node, "ours", &journal).await;
    assert_nothing_is_reported(&sources);

    kill_sample(sample, node, "ours").await;
    let scratch = Scratch::new();
    let snapshot = scratch.path("snapshot.json");
    save_snapshot(dist(other), &snapshot);
    sources.push(from_file(&snapshot));
    for source in &sources {
        let [finding] = &tracing_findings(source)[..] else {
            panic!("expected one finding with {source:?}")
        };
        assert_eq!(finding["severity"], "warning");
        assert_eq!(finding["vhost"], "ours");
        assert_eq!(finding["nodes"], json!([node.name]));
        // Another node's API cannot show the setting itself, and the details say so.
        let cannot_see_the_setting = *source == api(other);
        assert_eq!(
            finding["details"].is_array(),
            cannot_see_the_setting,
            "{finding}"
        );
    }

    set_as_operator(node, "ours", json!({"tracing": false})).await;
    assert_nothing_is_reported(&[dist(other), api(node)]);
    command("probe --restore", node, &journal).run().exits(0);
    assert_nothing_is_reported(&[api(other)]);
    assert!(is_tracing(node, "theirs").await);
}
