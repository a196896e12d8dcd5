//! The whole text and JSON of the commands that need a broker.

use serde_json::Value;
use unrouted_lab::{Client, Reach};

use crate::support::{Scratch, Transcript, eventually, unrouted};
use crate::{api, dist, faults, start};

const VHOST: &str = "trie-binding-a";

/// In this order, each round leaves the broker as it found it.
const COMMANDS: [&str; 15] = [
    "probe --exchange events",
    "repair --apply",
    "repair --apply --reason 'after a restart'",
    "probe --exchange events",
    "probe --restore",
    "sample --duration 1s",
    "publish --exchange events --routing-key m.other --body hello",
    "publish --exchange events --routing-key m.others --body hello",
    "publish --exchange nowhere --body hello",
    "bind --source old --destination run --routing-key k",
    "unbind --source old --destination run --routing-key k --reason 'it has moved'",
    "delete-exchange --name old --reason 'it is not used'",
    "freeze --reason 'an upgrade'",
    "publish --exchange events --body hello",
    "thaw --reason 'the upgrade is done'",
];

#[tokio::test(flavor = "multi_thread")]
async fn every_write_on_4_2_5() {
    let cluster = start("4.2.5", None, 1).await;
    let node = &cluster.nodes()[0];
    faults::declare(node, VHOST).await;
    let mut client = Client::connect(node, VHOST).await.unwrap();
    let scratch = Scratch::new();
    eventually("the API has its first statistics", || {
        !unrouted("check")
            .args(api(node))
            .run()
            .stdout
            .contains("alarms")
    });

    for format in ["text", "json"] {
        client
            .exchange("old", "direct", &Value::Null)
            .await
            .unwrap();
        faults::damage(node, Reach::AllNodes, &[("trie-binding", "a")]).await;
        let mut transcript = Transcript::default();
        for command in COMMANDS {
            transcript.run_with(&format!("{command} --format {format}"), |run| {
                // With node access a probe also reports the counters, which lag by some seconds.
                let node_access = if command.starts_with("probe") {
                    Vec::new()
                } else {
                    dist(node)
                };
                let run = run
                    .args(node_access)
                    .args(api(node))
                    .env("UNROUTED_VHOST", VHOST);
                run.env("UNROUTED_JOURNAL", scratch.path(format))
                    .env("UNROUTED_ACTOR", "operator")
            });
        }
        let filters = vec![
            (r"\d{4}-\d\d-\d\dT[\d:.]+Z", "TIME"),
            (r"(127\.0\.0\.1|localhost):\d+", "ADDRESS"),
            (r"unrouted\.bridge\.[0-9a-f]{8}", "unrouted.bridge.ID"),
        ];
        insta::with_settings!({filters => filters}, {
            insta::assert_snapshot!(format!("every_write_as_{format}"), transcript.text());
        });
    }
}
