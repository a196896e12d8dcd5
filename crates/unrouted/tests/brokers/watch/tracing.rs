//! Tracing that a killed sample has left on is reported, and can be switched off from anywhere.

use std::process::Child;

use serde_json::{Value, json};
use unrouted_lab::Node;

use crate::support::{Run, Scratch, text, unrouted, until};
use crate::{ANY, api, dist, start};

#[tokio::test(flavor = "multi_thread")]
async fn tracing_that_was_left_on_is_reported_and_put_back() {
    let cluster = start(ANY, None, 2).await;
    let [first, second] = cluster.nodes() else {
        unreachable!()
    };
    a_deleted_vhost_holds_up_no_other(first).await;
    another_node_says_what_it_cannot_reach(first, second).await;
    a_new_journal_is_enough(first).await;
    only_what_we_left_on_is_reported(first, second).await;
}

/// A sample that is running. It is killed when it is dropped.
struct Sample(
    Child,
    #[allow(dead_code, reason = "it is the sample's home")] Scratch,
);

impl Sample {
    async fn start(node: &Node, vhost: &str, journal: &Scratch) -> Self {
        node.add_vhost(vhost).await.unwrap();
        let (child, home) = through(
            node,
            &format!("sample --vhost {vhost} --duration 10m"),
            journal,
        )
        .spawn();
        let sample = Self(child, home);
        until("it traces", async || {
            is_tracing(node, vhost).await && has_queue(node, vhost).await
        })
        .await;
        sample
    }
}

impl Drop for Sample {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

async fn leave_tracing_on(node: &Node, vhost: &str, journal: &Scratch) {
    drop(Sample::start(node, vhost, journal).await);
    until("its queue has gone", async || !has_queue(node, vhost).await).await;
}

fn through(node: &Node, line: &str, journal: &Scratch) -> Run {
    unrouted(line).args(api(node)).args([
        "--amqp",
        &node.amqp_uri(),
        "--journal",
        &journal.path("journal"),
    ])
}

async fn is_tracing(node: &Node, vhost: &str) -> bool {
    node.api("GET", &format!("vhosts/{vhost}"), None)
        .await
        .unwrap()["tracing"]
        == true
}

async fn has_queue(node: &Node, vhost: &str) -> bool {
    node.api("GET", &format!("queues/{vhost}"), None)
        .await
        .unwrap()
        != json!([])
}

async fn switch_by_hand(node: &Node, vhost: &str, tracing: bool) {
    node.api(
        "PUT",
        &format!("vhosts/{vhost}"),
        Some(json!({"tracing": tracing})),
    )
    .await
    .unwrap();
}

fn findings(source: Vec<String>) -> Vec<Value> {
    unrouted("check")
        .args(source)
        .json()
        .findings("tracing-left-on")
}

async fn a_deleted_vhost_holds_up_no_other(node: &Node) {
    let journal = Scratch::new();
    for vhost in ["a-deleted", "b-deleted", "kept"] {
        leave_tracing_on(node, vhost, &journal).await;
    }
    for vhost in ["a-deleted", "b-deleted"] {
        node.api("DELETE", &format!("vhosts/{vhost}"), None)
            .await
            .unwrap();
    }
    let restore = || through(node, "probe --restore", &journal);
    restore()
        .run()
        .exits(0)
        .says(&["as it was in vhost \"kept\"", "\"a-deleted\" was deleted"]);
    assert!(!is_tracing(node, "kept").await);
    assert!(node.api("GET", "vhosts/a-deleted", None).await.is_err());

    // The node keeps the setting under the name.
    node.add_vhost("a-deleted").await.unwrap();
    assert!(is_tracing(node, "a-deleted").await);
    restore()
        .args(dist(node))
        .run()
        .exits(0)
        .says(&["\"a-deleted\" and \"b-deleted\""]);
    node.add_vhost("b-deleted").await.unwrap();
    assert!(!is_tracing(node, "a-deleted").await && !is_tracing(node, "b-deleted").await);
    restore()
        .run()
        .exits(0)
        .says(&["no probe or sample that was cut off"]);
}

async fn another_node_says_what_it_cannot_reach(traced: &Node, other: &Node) {
    let journal = Scratch::new();
    leave_tracing_on(traced, "far", &journal).await;
    let restore = || through(other, "probe --restore", &journal);
    restore()
        .run()
        .exits(2)
        .says(&["may still be on in vhost \"far\"", &traced.name, "--dist"]);
    assert!(is_tracing(traced, "far").await);

    switch_by_hand(other, "far", true).await;
    restore().args(dist(other)).run().exits(0);
    assert!(!is_tracing(traced, "far").await);
    assert!(
        is_tracing(other, "far").await,
        "somebody else's tracing was switched off"
    );
}

async fn a_new_journal_is_enough(node: &Node) {
    for (command, code) in [
        ("probe --restore", 0),
        ("sample --vhost new --duration 1s", 3),
        ("probe --vhost new", 3),
    ] {
        leave_tracing_on(node, "new", &Scratch::new()).await;
        let ran = through(node, command, &Scratch::new()).run().exits(code);
        assert!(!is_tracing(node, "new").await, "{command}");
        assert!(!ran.stdout.contains("tracing-left-on"), "{}", ran.stdout);
        assert!(
            !node
                .api("GET", "exchanges/new", None)
                .await
                .unwrap()
                .to_string()
                .contains("unrouted"),
            "{command}"
        );
    }
}

async fn only_what_we_left_on_is_reported(node: &Node, other: &Node) {
    let journal = Scratch::new();
    let sources = [dist(node), api(node), dist(other), api(other)];
    node.add_vhost("theirs").await.unwrap();
    switch_by_hand(node, "theirs", true).await;
    leave_tracing_on(node, "theirs", &journal).await;
    let running = Sample::start(node, "ours", &journal).await;
    for source in sources.clone() {
        assert_eq!(findings(source), [] as [Value; 0]);
    }

    drop(running);
    until("its queue has gone", async || {
        !has_queue(node, "ours").await
    })
    .await;
    let saved = journal.path("snapshot.json");
    unrouted("snapshot --output")
        .args([&saved])
        .args(dist(other))
        .run()
        .exits(0);
    for source in sources.into_iter().chain([vec!["--from".into(), saved]]) {
        let [finding] = &findings(source.clone())[..] else {
            panic!("not one finding with {source:?}")
        };
        assert_eq!(
            [text(&finding["severity"]), text(&finding["vhost"])],
            ["warning", "ours"]
        );
        assert_eq!(finding["nodes"], json!([node.name]));
        assert_eq!(
            finding["details"].is_array(),
            source == api(other),
            "{finding}"
        );
    }

    switch_by_hand(node, "ours", false).await;
    for source in [dist(other), api(node)] {
        assert_eq!(findings(source), [] as [Value; 0]);
    }
    through(node, "probe --restore", &journal).run().exits(0);
    assert_eq!(findings(api(other)), [] as [Value; 0]);
    assert!(is_tracing(node, "theirs").await);
}
