//! Reading links, permissions and clients from a live broker.

mod clients;
mod links;

use serde_json::Value;
use unrouted_lab::Node;

use crate::harness::{Flags, admin};
use crate::support::{Scratch, items, unrouted};

const VHOST: &str = "reading";
/// The password of every user in these tests.
const SECRET: &str = "hunter2";

/// The snapshot of [`VHOST`]. Neither it nor the log may hold the secret or a hash.
#[track_caller]
fn snapshot(source: Flags) -> Value {
    let scratch = Scratch::new();
    let path = scratch.path("snapshot.json");
    let saving = unrouted("snapshot --vhost").args([VHOST, "--output", &path]);
    let ran = saving.args(source).env("RUST_LOG", "trace").run();
    let ran = ran.never_says(SECRET);
    assert!(matches!(ran.code, 0 | 3), "{}", ran.stderr);
    let text = std::fs::read_to_string(path).unwrap();
    assert!(!text.contains(SECRET), "{text}");
    assert!(!text.contains("password_hash"), "{text}");
    serde_json::from_str(&text).unwrap()
}

fn vhost(snapshot: &Value) -> &Value {
    &snapshot["vhosts"][0][1]
}

/// The item of a list that has this value in this field.
#[track_caller]
fn find<'a>(list: &'a Value, field: &str, value: &str) -> &'a Value {
    let found = items(list).iter().find(|item| item[field] == value);
    found.unwrap_or_else(|| panic!("{list} has no {field} {value}"))
}

/// Adds a user who has this tag and name, and returns the flags to read the API as that user.
async fn api_as(node: &Node, tag: &str) -> Flags {
    admin::set_user(node, tag, SECRET, tag).await;
    admin::permit(node, tag, VHOST, ".*").await;
    let url = node.api_url();
    let url = url.replace("guest:guest", &format!("{tag}:{SECRET}"));
    vec!["--api".into(), url]
}
