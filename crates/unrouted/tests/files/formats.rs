//! What users have stored opens whole in every release, and a newer format is refused by name.

use serde_json::{Value, json};

use crate::support::{Scratch, data, read, unrouted};

#[test]
fn a_snapshot_of_format_1_opens_whole() {
    let saved = unrouted("snapshot --output -")
        .from([data("format-1/snapshot.json")])
        .run()
        .exits(0);
    assert_eq!(
        saved.value(),
        serde_json::from_str::<Value>(&read("format-1/snapshot.json")).unwrap()
    );
    let checked = unrouted("check")
        .from([data("format-1/snapshot.json")])
        .json()
        .exits(1);
    assert_eq!(checked.findings("dead-binding").len(), 1);
}

#[test]
fn a_history_of_format_1_opens_whole() {
    let scratch = Scratch::new();
    let path = scratch.write(
        "history.sqlite",
        std::fs::read(data("format-1/history.sqlite")).unwrap(),
    );
    let shown = unrouted("history --since 2026-01-01 --history")
        .args([&path])
        .json()
        .exits(0)
        .value();
    assert_eq!(
        shown,
        serde_json::from_str::<Value>(&read("format-1/history.json")).unwrap()
    );
    let events = shown["events"].as_array().unwrap();
    let died = events
        .iter()
        .find(|event| event["rule"] == "dead-binding")
        .unwrap()["since"]
        .as_str()
        .unwrap();
    let explain = unrouted(
        "explain --exchange orders --routing-key order.created.eu --queue billing --history",
    );
    explain
        .args([&path, "--at", died])
        .run()
        .exits(1)
        .says(&["was dead on rabbit-0@localhost since"]);

    // A watcher goes on from the counts and the findings that it finds there, and is alone in that.
    let watch = || unrouted("watch --listen 127.0.0.1:0 --ctl false --history").args([&path]);
    let _watcher = crate::support::Service::start(watch());
    watch()
        .run()
        .exits(2)
        .says(&["another `watch` or `serve` writes the history"]);

    let newer = scratch.write(
        "newer.sqlite",
        std::fs::read(data("format-1/history.sqlite")).unwrap(),
    );
    rusqlite::Connection::open(&newer)
        .unwrap()
        .pragma_update(None, "user_version", 2)
        .unwrap();
    unrouted("history --history")
        .args([newer])
        .run()
        .exits(2)
        .says(&["format 2", "upgrade unrouted"]);
}

#[test]
fn a_config_of_format_1_opens_whole() {
    let scratch = Scratch::new();
    let config = scratch.write("config.toml", read("format-1/config.toml"));
    for (connection, why) in [
        ("production", "read-only environment"),
        ("staging", "guarded environment"),
        ("local", "frozen"),
    ] {
        for secret in ["password", "cookie", "token"] {
            scratch.write(secret, "secret");
        }
        let publish = unrouted("publish --exchange x --body b --config").args([
            &config,
            "--connection",
            connection,
        ]);
        publish.run().exits(4).says(&[why]);
    }
    let entries = unrouted("journal --journal")
        .args([scratch.path("journal.sqlite")])
        .json()
        .value();
    assert_eq!(entries["entries"][2]["connection"], json!("local"));

    let newer = scratch.write("newer.toml", "format = 2\nnovelty = true");
    unrouted("journal --config")
        .args([newer])
        .run()
        .exits(2)
        .says(&["format 2", "upgrade unrouted"]);
}
