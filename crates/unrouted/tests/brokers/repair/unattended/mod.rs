//! `watch --repair` on real brokers. Its budget and its back-off are tested without one.
//!
//! A dead binding is listed, but is missing from a node's routing table. A bridge is a temporary
//! exchange that carries a binding's messages while a repair removes and adds that binding.

mod holding_back;
mod interrupted;
mod restarts;

use serde_json::Value;
use unrouted_lab::Node;

use crate::harness::{TestJournal, dist};
use crate::support::{Run, Service, text, until};

fn watch_and_repair(journal: &TestJournal, node: &Node) -> Run {
    let watch = journal.command("watch --listen 127.0.0.1:0 --repair --reason test");
    watch.args(dist(node))
}

/// Waits for an event about this exchange whose message has the phrase, and returns it.
async fn wait_for_event(watcher: &Service, name: &str, exchange: &str, phrase: &str) -> Value {
    let find = || {
        let mut events = watcher.events(name).into_iter();
        events
            .find(|event| event["exchange"] == exchange && text(&event["message"]).contains(phrase))
    };
    let what = format!("the watcher prints {name} for {exchange}, with {phrase:?}");
    until(&what, async || find().is_some()).await;
    find().unwrap()
}
