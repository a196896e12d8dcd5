//! A watcher does not clear an earlier finding that it has not looked for.
//!
//! A watcher is a running `unrouted watch`. It records findings in a history file, and clears a
//! finding when a later check shows that the problem is gone.

use std::collections::BTreeSet;

use unrouted_lab::{Answer, Node, Reach};

use crate::harness::fixture::{self, DEAD_STARTED};
use crate::harness::{TestClient, admin, dist, repair_all};
use crate::support::{Scratch, Service, eventually, set, text, unrouted};

/// Starts a watcher on the history, and waits until it has checked twice.
async fn start_watcher(node: &Node, history: &str, flags: &str) -> Service {
    let line = format!("watch --listen 127.0.0.1:0 --interval 1s {flags} --history");
    let watcher = Service::start(unrouted(&line).args([history]).args(dist(node)));
    watcher.wait_for_checks(2).await;
    watcher
}

/// The values of one field in all events with this name.
fn field_of_events(watcher: &Service, event: &str, field: &str) -> BTreeSet<String> {
    let events = watcher.events(event);
    set(events.iter().filter_map(|event| event[field].as_str()))
}

fn wait_for_note(watcher: &Service, phrase: &str) {
    eventually(&format!("a note says {phrase:?}"), || {
        let notes = watcher.events("note");
        notes
            .iter()
            .any(|note| text(&note["message"]).contains(phrase))
    });
}

/// The node's cluster must be called `eu-west`, and have the standard topology of
/// `harness/fixture.rs` in the vhost of [`DEAD_STARTED`].
pub(super) async fn a_watcher_clears_only_what_it_looked_for(node: &Node) {
    let scratch = Scratch::new();
    let history = scratch.path("history");

    // The first watcher records a dead binding, and a lost message in another vhost.
    fixture::damage(node, Reach::AllNodes, &[DEAD_STARTED]).await;
    let first = start_watcher(node, &history, "").await;
    let mut client = TestClient::connect(node, "/").await;
    assert_eq!(client.publish("amq.topic", "miss").await, Answer::Returned);
    eventually("the lost message is reported", || {
        field_of_events(&first, "finding-appeared", "exchange").contains("amq.topic")
    });
    // When one more check has ended, the history has the finding too.
    first.wait_for_checks(first.checks().await + 1).await;
    drop(first);

    // Each of these watchers does not look for the dead binding, so it must not clear it.
    for flags in [
        "--vhost /",
        "--declared-only",
        "--ignore dead-binding,losing-messages",
    ] {
        let narrow = start_watcher(node, &history, flags).await;
        let cleared = narrow.events("finding-cleared");
        assert!(cleared.is_empty(), "{flags}: {cleared:?}");
        let dead_bindings = narrow.metric(&["unrouted_findings", "dead-binding"]).await;
        assert_eq!(dead_bindings, 0.0, "{flags}");
    }

    let last = start_watcher(node, &history, "").await;
    assert_eq!(
        field_of_events(&last, "finding-appeared", "rule"),
        set(["dead-binding", "losing-messages"])
    );

    // To the watcher, a new cluster name means another cluster behind the same address.
    admin::rabbitmqctl(node, &["set_cluster_name", "staging"]).await;
    wait_for_note(&last, "staging");
    admin::rabbitmqctl(node, &["set_cluster_name", "eu-west"]).await;
    wait_for_note(&last, "to cluster \"eu-west");

    repair_all(node);
    eventually("the dead binding is cleared", || {
        field_of_events(&last, "finding-cleared", "rule").contains("dead-binding")
    });
    // The repair fixes only the binding, so the finding about the lost message must stay.
    assert!(!field_of_events(&last, "finding-cleared", "exchange").contains("amq.topic"));
}
