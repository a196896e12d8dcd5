//! The console against a real broker, through a real browser and through plain HTTP.
//!
//! Every account in these tests has its name as its password.

mod access;
pub(crate) mod browser;
pub(crate) mod client;
mod connections;
mod forms;
mod guards;
mod incident;
mod journeys;
mod markup;
mod messages;
mod open_pages;
mod removals;
mod replay;
mod screens;
mod tester;

use serde_json::Value;
use unrouted_lab::Node;

use crate::harness::{TestJournal, admin, api, dist};
use crate::support::{Run, text, unrouted};

/// A console with node access, which checks the broker every second.
pub(crate) fn serve(node: &Node) -> Run {
    unrouted("serve --listen 127.0.0.1:0 --interval 1s")
        .args(api(node))
        .args(dist(node))
}

/// A console with node access that makes no check by itself, so a test sees which checks it asks
/// for.
fn serve_without_regular_checks(node: &Node) -> Run {
    unrouted("serve --listen 127.0.0.1:0 --interval 1h")
        .args(api(node))
        .args(dist(node))
}

/// `pattern` matches what the user may configure, write and read in the vhost `/`.
async fn add_user(node: &Node, name: &str, tags: &str, pattern: &str) {
    admin::set_user(node, name, name, tags).await;
    admin::permit(node, name, "/", pattern).await;
}

/// Each entry of the journal as `actor action outcome`, oldest first.
fn journal_lines(journal: &TestJournal) -> Vec<String> {
    let line = |entry: &Value| {
        let fields = ["actor", "action", "outcome"].map(|field| text(&entry[field]));
        fields.join(" ")
    };
    journal.entries("").iter().map(line).collect()
}

/// The path and the fields of one form for each kind of write, on the teaching topology. The
/// broker itself checks a user's permission for all but the last.
const WRITES: [(&str, &str); 8] = [
    ("/publish?exchange=orders", "key=order.created.eu"),
    ("/bind?exchange=orders", "destination=billing&key=new"),
    (
        "/unbind?exchange=orders",
        "binding=%5B%22order.created.%23%22,%22queue%22,%22billing%22,%5B%5D%5D",
    ),
    ("/delete-exchange?exchange=metrics", ""),
    ("/get?name=billing", "mode=ack_requeue_false&count=1"),
    ("/replay?name=billing", ""),
    ("/catch?exchange=metrics", ""),
    ("/repair", ""),
];
