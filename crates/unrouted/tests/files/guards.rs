//! Refusals, freezes and the journal that records them. None of these needs a broker.
//!
//! A guard is a rule in the config file that refuses writes to a broker, or demands a reason for
//! them. A freeze stops all writes through unrouted to one broker, until a thaw. A refused write
//! exits with 4.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::{Scratch, data, text, unrouted};

const PUBLISH: &str = "publish --exchange x";
const BIND: &str = "bind --source x --destination q";
const WRITES: [&str; 5] = [
    PUBLISH,
    BIND,
    "unbind --source x --destination q",
    "delete-exchange --name x",
    "repair --apply",
];

/// A port of the test's own that never answers, and that shows whether it was contacted.
struct SilentBroker {
    listener: TcpListener,
    /// The URL holds a password, which must never reach the journal.
    url: String,
}

impl SilentBroker {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://admin:hunter2@{}", listener.local_addr().unwrap());
        Self { listener, url }
    }

    fn was_contacted(&self) -> bool {
        self.listener.accept().is_ok()
    }
}

fn journal_entries(path: &str) -> Vec<Value> {
    let ran = unrouted("journal --journal").args([path]).json().exits(0);
    ran.value()["entries"].as_array().unwrap().clone()
}

/// One field of each entry.
fn column<'a>(entries: &'a [Value], field: &str) -> Vec<&'a str> {
    entries.iter().map(|entry| text(&entry[field])).collect()
}

#[test]
fn a_read_only_or_frozen_connection_refuses_and_records_every_write() {
    let scratch = Scratch::new();
    let broker = SilentBroker::new();
    let url = &broker.url;
    // The guard must also recognise its broker under another spelling of the address.
    let respelt_url = url.replace("127.0.0.1", "localhost");
    for (mode, read_only) in [("read-only", false), ("open", true)] {
        let config = format!(
            "journal = 'j'
            [environments.prod]
            mode = '{mode}'
            [connections.eu]
            environment = 'prod'
            api = '{url}'
            read_only = {read_only}"
        );
        let config = scratch.write("config.toml", config);
        for write in WRITES {
            for source in [["--connection", "eu"], ["--api", &respelt_url]] {
                let run = unrouted(write).args(["--reason", "urgent", "--config", &config]);
                run.args(source)
                    .run()
                    .exits(4)
                    .says(&["refused:", "\"eu\""]);
            }
        }
    }
    assert!(!broker.was_contacted());

    let entries = journal_entries(&scratch.path("j"));
    // Two configs, five writes, and two ways to name the broker.
    assert_eq!(column(&entries, "outcome"), ["refused"; 20]);
    assert_eq!(column(&entries, "connection"), ["eu"; 20]);
    assert_eq!(column(&entries, "reason"), ["urgent"; 20]);
    let stored = std::fs::read(scratch.path("j")).unwrap();
    assert!(!String::from_utf8_lossy(&stored).contains("hunter2"));
}

#[test]
fn an_added_flag_does_not_make_a_command_another_broker() {
    let scratch = Scratch::new();
    let config = "journal = 'j'
        [connections.eu]
        ctl = 'false'
        read_only = true";
    let config = scratch.write("config.toml", config);
    let repair = |ctl| {
        unrouted("repair --apply --reason r")
            .args(["--config", &config, "--ctl", ctl])
            .run()
    };
    // `-q` does not change the broker, so the read-only guard of `eu` applies.
    repair("false -q").exits(4);
    // Another node is another broker, so the command is run, and fails.
    repair("false -n other@host").exits(2);
}

#[test]
fn a_config_that_is_not_understood_never_lifts_a_guard() {
    let scratch = Scratch::new();
    let broker = SilentBroker::new();
    let misspelt_mode = "[environments.prod]\nmode = 'readonly'";
    let unknown_environment = "[connections.eu]\nenvironment = 'prod'";
    let invalid_url = "[connections.eu]\napi = 'localhost'";
    let invalid_toml = "[connections";
    for config in [
        misspelt_mode,
        unknown_environment,
        invalid_url,
        invalid_toml,
    ] {
        scratch.write("unrouted/config.toml", config);
        unrouted(PUBLISH)
            .args(["--api", &broker.url])
            .env("XDG_CONFIG_HOME", scratch.path(""))
            .run()
            .exits(2)
            .says(&["config file", "not valid"]);
    }
    assert!(!broker.was_contacted());
}

#[test]
fn an_emptied_config_file_stops_writes_and_is_mentioned_by_reads() {
    let scratch = Scratch::new();
    let command = |line: &str| {
        unrouted(line)
            .args(["--ctl", "no-such-program"])
            .env("XDG_CONFIG_HOME", scratch.path(""))
    };
    for emptied in ["", "\n \n", "# Managed by our deployment\n"] {
        scratch.write("unrouted/config.toml", emptied);
        for write in WRITES.into_iter().chain(["freeze"]) {
            let ran = command(write).args(["--reason", "r"]).run();
            ran.exits(2).says(&["config.toml is empty", "`format = 1`"]);
        }
        let check = command("check").from([data("dumps/3.13.7-mnesia/healthy")]);
        check.run().exits(0).says(&["holds no settings"]);
    }

    // With no guards on purpose, a write gets as far as running the command.
    let tried_the_command = ["cannot run `no-such-program`"];
    command(BIND)
        .args(["--config", "/dev/null"])
        .run()
        .says(&tried_the_command);
    scratch.write("unrouted/config.toml", "format = 1");
    command(BIND).run().says(&tried_the_command);
}

#[test]
fn a_connection_is_thawed_only_from_the_config_file_that_froze_it() {
    let scratch = Scratch::new();
    let production = SilentBroker::new();
    let staging = SilentBroker::new();
    // Both config files call their broker "main", and they share a journal.
    let run = |line: &str, broker: &SilentBroker| {
        let config = format!("[connections.main]\napi = '{}'", broker.url);
        unrouted(&format!(
            "{line} --connection main --timeout 100ms --reason r --config"
        ))
        .file("config.toml", config)
        .env("UNROUTED_JOURNAL", scratch.path("j"))
        .run()
    };
    run("freeze", &production).exits(0);
    run("thaw", &staging)
        .exits(3)
        .says(&["still frozen", "--entry 1"]);
    run(PUBLISH, &production).exits(4);
    run("thaw", &production).exits(0).says(&["is thawed"]);

    run("freeze", &production).exits(0);
    // `--entry` lifts a freeze from any config file. The second freeze is the journal's entry 4.
    run("thaw --entry 4", &staging)
        .exits(0)
        .says(&["is thawed"]);
}

#[test]
fn a_command_that_fails_names_no_broker_to_freeze_or_thaw() {
    let scratch = Scratch::new();
    let config = "journal = 'j'
        [connections.eu]
        ctl = 'false'";
    let config = scratch.write("config.toml", config);
    let run = |line: &str| {
        unrouted(line)
            .args(["--reason", "r", "--config", &config])
            .run()
    };
    run("freeze --connection eu").exits(0);
    for line in ["freeze --ctl false", "thaw --ctl false"] {
        run(line)
            .exits(2)
            .says(&["does not say which broker is meant", "--connection"]);
    }
    run("thaw --connection eu").exits(0).says(&["is thawed"]);
}

#[test]
fn what_no_broker_allows_is_refused_with_the_reason() {
    let broker = SilentBroker::new();
    for (line, why) in [
        (
            "bind --source= --destination q",
            "routes to every queue by its name",
        ),
        (
            "bind --source x --destination= --destination-type exchange",
            "default exchange",
        ),
        ("delete-exchange --name= --reason r", "part of every vhost"),
        (
            "delete-exchange --name amq.topic --reason r",
            "the broker's own",
        ),
    ] {
        unrouted(line)
            .args(["--api", &broker.url])
            .run()
            .exits(4)
            .says(&[why]);
    }
}

#[test]
fn a_blank_reason_is_refused_with_the_flag_that_gives_one() {
    let broker = SilentBroker::new();
    unrouted("repair --apply")
        .args(["--reason", " ", "--api", &broker.url])
        .run()
        .exits(4)
        .says(&["needs a reason", "--reason"]);
}

#[test]
fn several_processes_share_one_journal_and_its_text_stays_text() {
    let scratch = Scratch::new();
    let broker = SilentBroker::new();
    let journal = scratch.path("new/folder/journal.sqlite");
    // Unless it is escaped, this reason is code to a spreadsheet, to SQLite and to a terminal.
    let reason = "=1+1'); DROP TABLE entries; --\x1b[2J";

    let mut writers = Vec::new();
    for number in 0..8 {
        // Deleting an `amq.` exchange is always refused, so each process only writes to the
        // journal.
        let line = format!("delete-exchange --name amq.x --actor a{number}");
        let options = [
            "--reason",
            reason,
            "--api",
            &broker.url,
            "--journal",
            &journal,
        ];
        writers.push(unrouted(&line).args(options).spawn());
    }
    for (mut writer, _home) in writers {
        assert_eq!(writer.wait().unwrap().code(), Some(4));
    }
    assert_eq!(column(&journal_entries(&journal), "reason"), [reason; 8]);

    let show = |line: &str| {
        unrouted(line)
            .args(["--journal", &journal])
            .env("CLICOLOR_FORCE", "1")
            .run()
            .exits(0)
    };
    let csv = show("journal --actor a3 --since 1h --format csv").says(&[",'=1+1');"]);
    // The header, and the one entry of `a3`.
    assert_eq!(csv.stdout.lines().count(), 2);
    assert!(!show("journal").stdout.contains("\x1b[2J"));
    assert_eq!(show("journal --outcome applied").stdout, "");
}

#[test]
fn a_journal_of_format_1_opens_completely_and_a_newer_one_is_refused() {
    /// The last byte of `user_version` in a SQLite file.
    const FORMAT_OFFSET: usize = 63;

    let scratch = Scratch::new();
    let mut bytes = std::fs::read(data("format-1/journal.sqlite")).unwrap();
    let entries = journal_entries(&scratch.write("journal", &bytes));
    assert_eq!(
        column(&entries, "action"),
        ["repair", "publish", "unbind", "delete-exchange"]
    );
    let repaired_key = &entries[0]["details"]["rebind"][0]["routing_key"];
    assert_eq!(repaired_key, "order.created.#");

    bytes[FORMAT_OFFSET] = 2;
    let newer = scratch.write("newer", bytes);
    unrouted("journal --journal")
        .args([newer])
        .run()
        .exits(2)
        .says(&["format 2"]);
}

#[test]
fn the_journal_says_which_zone_it_took_for_a_time_of_day() {
    let ran = unrouted("journal --since 14:02").env("TZ", "UTC").run();
    ran.exits(0).says(&["note:", "14:02", "UTC"]);
}

#[test]
fn a_repair_can_be_planned_from_files_and_not_applied_to_them() {
    let repair = |line, dump| {
        let files = data(&format!("dumps/3.13.7-mnesia/{dump}"));
        unrouted(line).from([files]).run()
    };
    repair("repair", "damaged").exits(1).says(&[
        "PLAN: fix the bindings of 2 exchanges",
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
fn a_fault_that_was_read_only_once_from_a_live_broker_is_not_repaired() {
    let stored = std::fs::read(data("format-1/snapshot.json")).unwrap();
    let mut snapshot: Value = serde_json::from_slice(&stored).unwrap();
    let plan = |snapshot: &Value| {
        unrouted("repair --from -")
            .stdin(snapshot.to_string())
            .run()
    };
    plan(&snapshot).exits(1).says(&["PLAN:"]);
    // `rechecks` holds the results of the second read.
    snapshot["rechecks"] = json!([]);
    plan(&snapshot)
        .exits(3)
        .says(&["no second read has confirmed"]);
}
