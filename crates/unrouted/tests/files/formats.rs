//! Files that users have stored open in every release with nothing lost. A newer format is refused.
//!
//! Format 1 is the first released version of each stored file. Its samples are in
//! `tests/data/format-1`.

use serde_json::Value;

use crate::support::{Run, Scratch, Service, data, read, text, unrouted};

fn stored_json(file: &str) -> Value {
    serde_json::from_str(&read(&format!("format-1/{file}"))).unwrap()
}

/// Opening a database can write to it, so each test works on a copy.
fn copy_of_history(scratch: &Scratch) -> String {
    let bytes = std::fs::read(data("format-1/history.sqlite")).unwrap();
    scratch.write("history.sqlite", bytes)
}

#[test]
fn a_snapshot_of_format_1_opens_with_nothing_lost() {
    let path = data("format-1/snapshot.json");
    let saved_again = unrouted("snapshot --output -").from([&path]).run().exits(0);
    assert_eq!(saved_again.value(), stored_json("snapshot.json"));

    let checked = unrouted("check").from([&path]).json().exits(1);
    assert_eq!(checked.findings("dead-binding").len(), 1);
}

#[test]
fn a_history_of_format_1_opens_with_nothing_lost() {
    let scratch = Scratch::new();
    let path = copy_of_history(&scratch);
    let shown = unrouted("history --since 2026-01-01 --history")
        .args([&path])
        .json()
        .exits(0)
        .value();
    assert_eq!(shown, stored_json("history.json"));

    let events = shown["events"].as_array().unwrap();
    let dead_binding = events
        .iter()
        .find(|event| event["rule"] == "dead-binding")
        .unwrap();
    unrouted("explain --exchange orders --routing-key order.created.eu --queue billing --history")
        .args([&path, "--at", text(&dead_binding["since"])])
        .run()
        .exits(1)
        .says(&["was dead on rabbit-0@localhost since"]);
}

#[test]
fn one_watcher_and_no_second_can_continue_a_history_of_format_1() {
    let scratch = Scratch::new();
    let path = copy_of_history(&scratch);
    let watch = || unrouted("watch --listen 127.0.0.1:0 --ctl false --history").args([&path]);
    let _first_watcher = Service::start(watch());
    watch()
        .run()
        .exits(2)
        .says(&["another `watch` or `serve` writes the history"]);
}

#[test]
fn a_history_of_a_newer_format_is_refused() {
    let scratch = Scratch::new();
    let path = copy_of_history(&scratch);
    rusqlite::Connection::open(&path)
        .unwrap()
        .pragma_update(None, "user_version", 3)
        .unwrap();
    let refused = unrouted("history --history").args([path]).run().exits(2);
    refused.says(&["format 3", "upgrade unrouted"]);
}

#[test]
fn a_config_of_format_1_opens_with_nothing_lost() {
    let scratch = Scratch::new();
    let config = scratch.write("config.toml", read("format-1/config.toml"));
    for secret_file in ["password", "cookie", "token"] {
        scratch.write(secret_file, "secret");
    }
    for (connection, refusal) in [
        ("production", "read-only environment"),
        ("staging", "guarded environment"),
        ("local", "frozen"),
    ] {
        unrouted("publish --exchange x --body b --config")
            .args([&config, "--connection", connection])
            .run()
            .exits(4)
            .says(&[refusal]);
    }
    let journal = unrouted("journal --journal")
        .args([scratch.path("journal.sqlite")])
        .json()
        .value();
    assert_eq!(journal["entries"][2]["connection"], "local");
}

#[test]
fn a_config_of_a_newer_format_is_refused() {
    let config = "format = 2\nnovelty = true";
    assert_refuses_format_2(unrouted("journal --config").file("newer.toml", config));
}

#[track_caller]
fn assert_refuses_format_2(command: Run) {
    command
        .run()
        .exits(2)
        .says(&["format 2", "upgrade unrouted"]);
}
