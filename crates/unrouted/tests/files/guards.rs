//! Refusals, which need no broker, and the journal that records them.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::{Scratch, data, text, unrouted};

const WRITES: [&str; 5] = [
    "publish --exchange x",
    "bind --source x --destination q",
    "unbind --source x --destination q",
    "delete-exchange --name x",
    "repair --apply",
];

/// A port that never answers, so that any contact would show.
fn silent_broker() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("http://admin:hunter2@{}", listener.local_addr().unwrap());
    (listener, url)
}

fn entries(journal: &str) -> Vec<Value> {
    unrouted("journal --journal")
        .args([journal])
        .json()
        .exits(0)
        .value()["entries"]
        .as_array()
        .unwrap()
        .clone()
}

#[test]
fn a_read_only_or_frozen_connection_refuses_and_records_every_write() {
    let (scratch, (listener, url)) = (Scratch::new(), silent_broker());
    for (mode, frozen) in [("read-only", false), ("open", true)] {
        let config = format!(
            "journal = \"j\"\n[environments.prod]\nmode = \"{mode}\"\n[connections.eu]\nenvironment = \"prod\"\napi = {url:?}\nread_only = {frozen}"
        );
        let config = scratch.write("config.toml", config);
        for write in WRITES {
            for source in [
                ["--connection", "eu"],
                ["--api", &url.replace("127.0.0.1", "localhost")],
            ] {
                unrouted(write)
                    .args(["--reason", "urgent", "--config", &config])
                    .args(source)
                    .run()
                    .exits(4)
                    .says(&["refused:", "\"eu\""]);
            }
        }
    }
    assert!(listener.accept().is_err());
    let entries = entries(&scratch.path("j"));
    assert_eq!(entries.len(), 20);
    assert!(entries.iter().all(|entry| json!([
        entry["outcome"],
        entry["connection"],
        entry["reason"]
    ]) == json!(["refused", "eu", "urgent"])));
    assert!(
        !String::from_utf8_lossy(&std::fs::read(scratch.path("j")).unwrap()).contains("hunter2")
    );
}

#[test]
fn an_added_flag_does_not_make_a_command_another_broker() {
    let scratch = Scratch::new();
    let config = scratch.write(
        "config.toml",
        "journal = \"j\"\n[connections.eu]\nctl = \"false\"\nread_only = true",
    );
    let repair = |ctl| {
        unrouted("repair --apply --reason r")
            .args(["--config", &config, "--ctl", ctl])
            .run()
    };
    repair("false -q").exits(4);
    repair("false -n other@host").exits(2);
}

#[test]
fn a_config_that_is_not_understood_never_lifts_a_guard() {
    let (scratch, (listener, url)) = (Scratch::new(), silent_broker());
    let configs = [
        "[environments.prod]\nmode = \"readonly\"",
        "[connections.eu]\nenvironment = \"prod\"",
        "[connections.eu]\napi = \"localhost\"",
        "[connections",
    ];
    for config in configs {
        scratch.write("unrouted/config.toml", config);
        unrouted(WRITES[0])
            .args(["--api", &url])
            .env("XDG_CONFIG_HOME", scratch.path(""))
            .run()
            .exits(2)
            .says(&["config file", "not valid"]);
    }
    assert!(listener.accept().is_err());
}

#[test]
fn an_emptied_config_file_stops_writes_and_is_mentioned_by_reads() {
    let scratch = Scratch::new();
    let run = |line: &str| {
        unrouted(line)
            .args(["--ctl", "no-such-program"])
            .env("XDG_CONFIG_HOME", scratch.path(""))
    };
    for emptied in ["", "\n \n", "# Managed by our deployment\n"] {
        scratch.write("unrouted/config.toml", emptied);
        for write in WRITES.into_iter().chain(["freeze"]) {
            run(write)
                .args(["--reason", "r"])
                .run()
                .exits(2)
                .says(&["config.toml is empty", "`format = 1`"]);
        }
        run("check")
            .from([data("dumps/3.13.7-mnesia/healthy")])
            .run()
            .exits(0)
            .says(&["holds no settings"]);
    }
    run(WRITES[1])
        .args(["--config", "/dev/null"])
        .run()
        .says(&["cannot run `no-such-program`"]);
    scratch.write("unrouted/config.toml", "format = 1");
    run(WRITES[1]).run().says(&["cannot run `no-such-program`"]);
}

#[test]
fn a_connection_is_thawed_only_from_the_config_file_that_froze_it() {
    let scratch = Scratch::new();
    let [(_first, production), (_second, staging)] = [silent_broker(), silent_broker()];
    let run = |line: &str, url: &str| {
        let run = unrouted(line).args([
            "--connection",
            "main",
            "--timeout",
            "100ms",
            "--reason",
            "r",
            "--config",
        ]);
        let run = run.file("config.toml", format!("[connections.main]\napi = {url:?}"));
        run.env("UNROUTED_JOURNAL", scratch.path("j")).run()
    };
    run("freeze", &production).exits(0);
    run("thaw", &staging)
        .exits(3)
        .says(&["still frozen", "--entry 1"]);
    run(WRITES[0], &production).exits(4);
    run("thaw", &production).exits(0).says(&["is thawed"]);
    run("freeze", &production).exits(0);
    run("thaw --entry 4", &staging)
        .exits(0)
        .says(&["is thawed"]);
}

#[test]
fn a_command_that_fails_names_no_broker_to_freeze_or_thaw() {
    let scratch = Scratch::new();
    let config = scratch.write(
        "config.toml",
        "journal = \"j\"\n[connections.eu]\nctl = \"false\"",
    );
    let run = |line: &str| {
        unrouted(line)
            .args(["--reason", "r", "--config", &config])
            .run()
    };
    run("freeze --connection eu").exits(0);
    for switch in ["freeze --ctl false", "thaw --ctl false"] {
        run(switch).exits(2).says(&["does not tell which it is"]);
    }
    run("thaw --connection eu").exits(0).says(&["is thawed"]);
}

#[test]
fn what_no_broker_allows_is_refused_with_the_reason() {
    let (_listener, url) = silent_broker();
    let refused = |arguments: &[&str], why| {
        unrouted("")
            .args(arguments)
            .args(["--api", &url])
            .run()
            .exits(4)
            .says(&[why])
    };
    refused(
        &["bind", "--source", "", "--destination", "q"],
        "routes to every queue by its name",
    );
    refused(
        &[
            "bind",
            "--source",
            "x",
            "--destination",
            "",
            "--destination-type",
            "exchange",
        ],
        "default exchange",
    );
    refused(
        &["delete-exchange", "--name", "", "--reason", "r"],
        "part of every vhost",
    );
    refused(
        &["delete-exchange", "--name", "amq.topic", "--reason", "r"],
        "the broker's own",
    );
    refused(&["repair", "--apply", "--reason", " "], "needs --reason");
}

#[test]
fn several_processes_share_one_journal_and_its_text_stays_text() {
    let (scratch, (_listener, url)) = (Scratch::new(), silent_broker());
    let (journal, reason) = (
        scratch.path("new/folder/journal.sqlite"),
        "=1+1'); DROP TABLE entries; --\x1b[2J",
    );
    let writers: Vec<_> = (0..8)
        .map(|number| {
            unrouted("delete-exchange --name amq.x --actor")
                .args([
                    &format!("a{number}"),
                    "--reason",
                    reason,
                    "--api",
                    &url,
                    "--journal",
                    &journal,
                ])
                .spawn()
        })
        .collect();
    for (mut writer, _home) in writers {
        assert_eq!(writer.wait().unwrap().code(), Some(4));
    }
    assert_eq!(
        entries(&journal)
            .iter()
            .map(|entry| text(&entry["reason"]))
            .collect::<Vec<_>>(),
        [reason; 8]
    );
    let show = |line: &str| {
        unrouted(line)
            .args(["--journal", &journal])
            .env("CLICOLOR_FORCE", "1")
            .run()
            .exits(0)
    };
    assert_eq!(
        show("journal --actor a3 --since 1h --format csv")
            .says(&[",'=1+1');"])
            .stdout
            .lines()
            .count(),
        2
    );
    assert!(!show("journal").stdout.contains("\x1b[2J"));
    assert_eq!(show("journal --outcome applied").stdout, "");
}

#[test]
fn a_journal_of_format_1_opens_whole_and_a_newer_one_is_refused() {
    let (scratch, mut bytes) = (
        Scratch::new(),
        std::fs::read(data("format-1/journal.sqlite")).unwrap(),
    );
    let stored = entries(&scratch.write("journal", &bytes));
    assert_eq!(
        stored
            .iter()
            .map(|entry| text(&entry["action"]))
            .collect::<Vec<_>>(),
        ["repair", "publish", "unbind", "delete-exchange"]
    );
    assert_eq!(
        stored[0]["details"]["rebind"][0]["routing_key"],
        "order.created.#"
    );
    // SQLite keeps `user_version` here.
    bytes[63] = 2;
    unrouted("journal --journal")
        .args([scratch.write("newer", bytes)])
        .run()
        .exits(2)
        .says(&["format 2"]);
}

#[test]
fn a_repair_can_be_planned_from_files_and_not_applied_to_them() {
    let repair = |line, state| {
        unrouted(line)
            .from([data(&format!("dumps/3.13.7-mnesia/{state}"))])
            .run()
    };
    repair("repair", "damaged").exits(1).says(&[
        "PLAN: repair 2 exchanges",
        "dead       \"m.event.#\"",
        "stale      \"old.key\"",
    ]);
    repair("repair", "healthy")
        .exits(0)
        .says(&["nothing to repair"]);
    repair("repair", "healthy/rabbit_topic_trie_edge.txt")
        .exits(3)
        .says(&["INCOMPLETE"]);
    repair("repair --apply --reason r", "damaged")
        .exits(2)
        .says(&["needs a broker"]);
}

#[test]
fn a_live_suspect_that_was_read_only_once_is_not_repaired() {
    let mut snapshot: Value =
        serde_json::from_slice(&std::fs::read(data("format-1/snapshot.json")).unwrap()).unwrap();
    let plan = |snapshot: &Value| {
        unrouted("repair --from -")
            .stdin(snapshot.to_string())
            .run()
    };
    plan(&snapshot).exits(1).says(&["PLAN:"]);
    snapshot["rechecks"] = json!([]);
    plan(&snapshot)
        .exits(3)
        .says(&["no second look has confirmed"]);
}
