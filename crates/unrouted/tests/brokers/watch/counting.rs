//! A watcher counts each lost message once, across its own restarts and those of the broker.
//!
//! A watcher is a running `unrouted watch`. Its history is the SQLite file in which it records what
//! it sees. A lost message matches no binding: it is returned if it is mandatory, and otherwise
//! dropped.

use unrouted_lab::{Answer, Node, Options};

use crate::harness::{
    RabbitVersion, TestBroker, TestClient, admin, api, dist, on_versions, prometheus_plugin,
};
use crate::support::{Scratch, Service, eventually, items, unrouted, until};

/// An exchange name with every character that Prometheus's text format must escape.
const ODD_EXCHANGE: &str = "a\"},b=\\ 9";
const ODD_LABEL: &str = r#"exchange="a\"},b=\\ 9""#;
/// Every line contains the empty string, so this label selects all exchanges.
const ALL_EXCHANGES: &str = "";
const HISTORIES: [&str; 2] = ["through-node", "through-plugin"];

#[derive(Clone, Copy)]
struct Losses {
    dropped: usize,
    returned: usize,
}

fn losses(dropped: usize, returned: usize) -> Losses {
    Losses { dropped, returned }
}

/// Publishes messages that match no binding. Returns the publisher, whose channel is still open.
async fn lose(node: &Node, exchange: &str, losses: Losses) -> TestClient {
    let mut client = TestClient::connect(node, "/").await;
    for _ in 0..losses.returned {
        assert_eq!(client.publish(exchange, "miss").await, Answer::Returned);
    }
    for _ in 0..losses.dropped {
        client.send(exchange, "miss", Default::default(), b"").await;
    }
    // A channel works in order, so after this answer the broker has routed all the messages.
    client.depth("sink").await;
    client
}

/// Two watchers. One reads the counters from the node, and one from the Prometheus plugin.
struct Watchers([Service; 2]);

impl Watchers {
    fn start(node: &Node, histories: &Scratch) -> Self {
        let start = |history: &str, counters| {
            let watch = unrouted("watch --listen 127.0.0.1:0 --interval 1s --history");
            let watch = watch.args([histories.path(history)]);
            Service::start(watch.args(api(node)).args(counters))
        };
        Self([
            start(HISTORIES[0], dist(node)),
            start(HISTORIES[1], prometheus_plugin(node)),
        ])
    }

    /// Waits until both count exactly these losses in the metrics whose line contains `label`.
    async fn wait_for(&self, label: &str, losses: Losses) {
        for watcher in &self.0 {
            for (kind, expected) in [("dropped", losses.dropped), ("returned", losses.returned)] {
                let series = ["unrouted_unroutable_messages_total", kind, label];
                let what = format!("{expected} messages are counted as {kind} {label}");
                until(&what, async || {
                    watcher.metric(&series).await == expected as f64
                })
                .await;
            }
        }
    }
}

fn recorded_drops(history: &str) -> u64 {
    let ran = unrouted("history --history").args([history]).json();
    let report = ran.exits(0).value();
    let rows = items(&report["drops"]).iter();
    rows.map(|row| row["dropped"].as_u64().unwrap()).sum()
}

fn wait_for_recorded_drops(histories: &Scratch, dropped: u64) {
    for history in HISTORIES {
        eventually(&format!("{history} has {dropped} drops"), || {
            recorded_drops(&histories.path(history)) == dropped
        });
    }
}

// The test reads the node's totals, so it needs a private broker.
on_versions!(the_totals_are_what_was_lost: on_3_8_19, on_3_13_7, on_4_2_5);
async fn the_totals_are_what_was_lost(version: RabbitVersion) {
    let mut options = Options::default();
    options.configuration = vec!["collect_statistics_interval = 500".into()];
    let broker = TestBroker::private_with(version, options).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.queue("sink").await;
    client.exchange("brief", "topic").await;
    client.exchange(ODD_EXCHANGE, "topic").await;
    let histories = Scratch::new();

    let watchers = Watchers::start(node, &histories);
    let _open_channel = lose(node, ODD_EXCHANGE, losses(5, 3)).await;
    watchers.wait_for(ODD_LABEL, losses(5, 3)).await;
    if !version.is_at_least(3, 9) {
        // 3.8 has only the numbers that channels report now and then. A brief channel never does.
        return;
    }

    // Channels that close at once are counted too.
    for _ in 0..20 {
        lose(node, "brief", losses(7, 2)).await;
    }
    // Each expected total is the sum of all losses so far: here 5 + 20 * 7, and 3 + 20 * 2.
    watchers.wait_for(ALL_EXCHANGES, losses(145, 43)).await;

    // A new watcher counts what was lost while none ran.
    drop(watchers);
    lose(node, "brief", losses(10, 1)).await;
    let watchers = Watchers::start(node, &histories);
    watchers.wait_for(ALL_EXCHANGES, losses(155, 44)).await;
    if version.is_at_least(4, 0) {
        // The totals without the 5 and 3 of `ODD_EXCHANGE`.
        watchers.wait_for("brief", losses(150, 41)).await;
    }
    wait_for_recorded_drops(&histories, 155);

    // A history that cannot be written for a while gets the missing drops later.
    let history = histories.path(HISTORIES[0]);
    let database = rusqlite::Connection::open(&history).unwrap();
    let fail_every_write =
        "CREATE TRIGGER no_room BEFORE INSERT ON memory BEGIN SELECT raise(FAIL, 'full'); END";
    database.execute_batch(fail_every_write).unwrap();
    lose(node, "brief", losses(20, 0)).await;
    watchers.wait_for(ALL_EXCHANGES, losses(175, 44)).await;
    assert_eq!(recorded_drops(&history), 155);
    database.execute_batch("DROP TRIGGER no_room").unwrap();
    wait_for_recorded_drops(&histories, 175);

    // After a restart the counters begin at zero. Here they pass their old values before the next
    // read, and the Erlang VM's uptime goes on, so neither shows that there was a restart.
    drop(watchers);
    admin::restart(node).await;
    let _open_channel = lose(node, "brief", losses(200, 50)).await;
    let watchers = Watchers::start(node, &histories);
    watchers.wait_for(ALL_EXCHANGES, losses(375, 94)).await;
}
