//! A full disk is an error, and stops a write before it reaches the broker.
//!
//! The journal is the file that records each write and each refusal. A limit on the size of files
//! stands in for the full disk.

use unrouted_lab::teaching;

use crate::harness::{RabbitVersion, TestBroker, TestJournal, api, dist};
use crate::support::{unrouted, unrouted_under};

#[tokio::test(flavor = "multi_thread")]
async fn a_write_whose_journal_entry_does_not_fit_changes_nothing() {
    const UNBIND: &str =
        "unbind --source orders --destination billing --routing-key order.created.#";
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    teaching::declare(node).await.unwrap();
    let journal = TestJournal::new();
    let first_write = journal.command("bind --source metrics --destination billing");
    first_write.args(api(node)).run().exits(0);

    let unbind_with_file_limit = |blocks: usize, reason: &str| {
        // With SIGXFSZ ignored, a write beyond the limit fails and does not kill the command.
        unrouted_under(&format!("trap '' XFSZ; ulimit -f {blocks}"), UNBIND)
            .args(["--reason", reason, "--journal", &journal.path()])
            .args(api(node))
            .run()
            .exits(2)
            .says(&["cannot use the journal"]);
    };
    unbind_with_file_limit(0, "x");
    // With 40 kB the journal opens, and only the entry does not fit.
    unbind_with_file_limit(80, &"x".repeat(100_000));
    let mut client = broker.client().await;
    assert!(
        client
            .reaches("orders", "order.created.eu", "billing")
            .await
    );

    let without_limit = journal.command(UNBIND).args(["--reason", "test"]);
    without_limit.args(api(node)).run().exits(0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_snapshot_that_does_not_fit_is_an_error() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    unrouted("snapshot --output /dev/full")
        .args(dist(broker.node()))
        .run()
        .exits(2)
        .says(&["No space left"]);
}
