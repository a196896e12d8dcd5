//! The complete text and JSON of the commands that need a broker, compared with reviewed copies
//! (insta snapshots).
//!
//! The commands run on the standard topology in `harness/fixture.rs`, with the one dead binding of
//! `DEAD_STARTED`.

use unrouted_lab::{Node, Reach};

use crate::harness::fixture::{self, DEAD_STARTED};
use crate::harness::{RabbitVersion, TestBroker, TestJournal, admin, api, dist};
use crate::support::{Transcript, until};

/// In this order, the commands repair the damage and leave nothing behind, so they can run again.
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

fn run_all_commands(node: &Node, format: &str) -> Transcript {
    let journal = TestJournal::new();
    let mut transcript = Transcript::default();
    for command in COMMANDS {
        transcript.run_with(&format!("{command} --format {format}"), |mut run| {
            // With node access, a probe also reports the counters, which lag by some seconds.
            if !command.starts_with("probe") {
                run = run.args(dist(node));
            }
            run.args(api(node))
                .env("UNROUTED_VHOST", DEAD_STARTED.vhost())
                .env("UNROUTED_JOURNAL", journal.path())
                .env("UNROUTED_ACTOR", "operator")
        });
    }
    transcript
}

#[tokio::test(flavor = "multi_thread")]
async fn every_write_prints_what_its_snapshot_holds_on_4_2_5() {
    let broker = TestBroker::private(RabbitVersion::for_test("on_4_2_5")).await;
    let node = broker.node();
    let mut client = fixture::declare(node, &DEAD_STARTED.vhost()).await;
    until("the API has its first statistics", async || {
        admin::get(node, "nodes").await[0]["mem_alarm"].is_boolean()
    })
    .await;

    for format in ["text", "json"] {
        client.exchange("old", "direct").await;
        fixture::damage(node, Reach::AllNodes, &[DEAD_STARTED]).await;
        let transcript = run_all_commands(node, format);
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
