//! A guard stops a write, by whichever address the command names the broker.
//!
//! A guard is a rule in the config file that refuses writes to a broker, or demands a reason for
//! them. A refused write exits with 4.

use unrouted_lab::Node;

use crate::harness::{RabbitVersion, TestBroker, amqp, api, ctl, dist};
use crate::support::{Run, Scratch, free_port, unrouted};

const BIND: &str = "bind --source amq.direct --destination q --routing-key guarded";
const PUBLISH: &str = "publish --exchange amq.direct --routing-key guarded";
const REPAIR: &str = "repair --apply --reason r";

/// Prepares a command whose config file puts the connection `eu` into an environment of this mode.
///
/// `settings` are the lines of that connection, and may go on to declare another.
fn with_config(line: &str, mode: &str, settings: &str) -> Run {
    let config = format!(
        "journal = 'journal.sqlite'
         [environments.prod]
         mode = '{mode}'
         [connections.eu]
         environment = 'prod'
         {settings}"
    );
    unrouted(line)
        .args(["--config"])
        .file("config.toml", config)
}

/// The node's API, written differently from how the commands give it.
fn api_setting(node: &Node) -> String {
    format!("api = 'http://localhost:{}/'", node.http_port)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_read_only_connection_is_recognised_by_every_address_of_its_broker() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.queue("q").await;

    // Each setting identifies the test's broker: by one of its addresses, or by its cluster name.
    for settings in [
        api_setting(node),
        format!("amqp = '{}'", node.amqp_uri()),
        format!("dist = '{}'", node.dist_address()),
        "ctl = 'elsewhere'\ncluster_name = 'unrouted-lab'".to_owned(),
    ] {
        for access in [api(node), amqp(node), dist(node)] {
            with_config(BIND, "read-only", &settings)
                .args(access)
                .args(["--reason", "r"])
                .run()
                .exits(4)
                .says(&["\"eu\"", "read-only"]);
        }
        let publish = with_config(PUBLISH, "read-only", &settings);
        publish.args(amqp(node)).run().exits(4);
    }
    let repair = with_config(REPAIR, "read-only", &api_setting(node));
    repair.args(ctl(node)).run().exits(4);
    assert!(!client.reaches("amq.direct", "guarded", "q").await);
}

#[tokio::test(flavor = "multi_thread")]
async fn naming_an_unguarded_connection_does_not_lift_the_guard_of_the_address() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    let run_as_dev = |line, eu: &str, dev: &str, access| {
        with_config(
            line,
            "read-only",
            &format!("{eu}\n[connections.dev]\n{dev}"),
        )
        .args(["--connection", "dev"])
        .args(access)
        .run()
    };

    // In both runs, `dev` has no guard, but the address flag leads to the broker of `eu`.
    let eu_by_dist = format!("dist = '{}'", node.dist_address());
    run_as_dev(PUBLISH, &eu_by_dist, "ctl = 'elsewhere'", amqp(node)).exits(4);
    let dev_by_amqp = format!("amqp = 'amqp://localhost:{}'", free_port());
    run_as_dev(REPAIR, &api_setting(node), &dev_by_amqp, dist(node)).exits(4);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_guarded_connection_needs_a_reason_and_an_open_one_does_not() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let mut client = broker.client().await;
    client.queue("q").await;
    let settings = api_setting(broker.node());
    let command = |line, mode| with_config(line, mode, &settings).args(["--connection", "eu"]);

    command(BIND, "guarded").run().exits(4).says(&["--reason"]);
    assert!(!client.reaches("amq.direct", "guarded", "q").await);

    command(BIND, "guarded")
        .args(["--reason", "r"])
        .run()
        .exits(0);
    command(PUBLISH, "open").run().exits(0);
    assert_eq!(client.depth("q").await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_guard_of_another_broker_does_not_apply() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let mut client = broker.client().await;
    client.bound_queue("amq.direct", "q", "guarded").await;
    let another_broker = format!("api = 'http://localhost:{}'", free_port());

    let publish = with_config(PUBLISH, "read-only", &another_broker);
    publish.args(api(broker.node())).run().exits(0);
    assert_eq!(client.depth("q").await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_written_without_a_journal() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let mut client = broker.client().await;
    client.bound_queue("amq.direct", "q", "guarded").await;
    let scratch = Scratch::new();
    let not_a_database = scratch.write("journal", "text ".repeat(100));

    unrouted(PUBLISH)
        .args(api(broker.node()))
        .args(["--journal", &not_a_database])
        .run()
        .exits(2)
        .says(&["Nothing is written to a broker without the journal"]);
    assert_eq!(client.depth("q").await, 0);
}
