//! `--all-connections` where no broker is needed, and the formats for passing a report on.
//! `brokers/all_connections.rs` has the real clusters.

use std::io::Write;
use std::net::TcpListener;

use serde_json::json;

use crate::support::{Run, free_port, items, set, text, unrouted};
use crate::topology::on_topology;

fn with_config(line: &str, config: &str) -> Run {
    unrouted(line)
        .args(["--config"])
        .file("config.toml", config)
}

fn connection(name: &str, port: u16) -> String {
    format!("[connections.{name}]\napi = \"http://guest:guest@127.0.0.1:{port}\"\n")
}

/// The stand-in answers nobody until all have called, so one after the other would time out.
#[test]
fn thirty_connections_are_read_side_by_side() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        let waiting: Vec<_> = listener.incoming().take(30).collect();
        let mut answered = Vec::new();
        for mut socket in waiting.into_iter().chain(listener.incoming()).flatten() {
            let _ = socket.write_all(b"HTTP/1.1 418 Teapot\r\ncontent-length: 0\r\n\r\n");
            answered.push(socket);
        }
    });
    let config: String = (0..30)
        .map(|n| connection(&format!("c{n}"), port))
        .collect();
    let ran = with_config("check --all-connections --timeout 20s", &config).json();
    let answers = ran.exits(2).never_says("timed out").value();
    assert_eq!(items(&answers["connections"]).len(), 30);
}

#[test]
fn an_environment_chooses_its_connections_and_each_has_its_own_error() {
    let config = format!(
        "[environments.prod]\nmode = \"open\"\n{}environment = \"prod\"\n{}\
         [connections.no-cookie]\nenvironment = \"prod\"\ndist = \"127.0.0.1:{}\"\n\
         cookie_file = \"missing\"\n[connections.only-a-guard]\nenvironment = \"prod\"\n",
        connection("away", free_port()),
        connection("other", free_port()),
        free_port()
    );
    for command in ["check", "losses"] {
        let ran = with_config(&format!("{command} --environment prod"), &config).json();
        let answers = ran
            .exits(2)
            .says(&["\"only-a-guard\", which has no address"])
            .value();
        let answers = items(&answers["connections"]);
        assert_eq!(
            set(answers.iter().map(|it| text(&it["name"]))),
            set(["away", "no-cookie"])
        );
        assert_eq!(answers[0]["exit"], 2);
        assert!(text(&answers[1]["error"]["message"]).contains("missing"));
    }
    let watch = with_config("watch --environment prod --listen 127.0.0.1:0", &config).run();
    watch.exits(2).says(&["connection \"no-cookie\""]);
}

#[test]
fn options_for_one_broker_are_refused() {
    let config = connection("eu", free_port());
    for (line, cause) in [
        (
            "check --all-connections --connection eu",
            "Leave out --connection",
        ),
        ("check --all-connections --from x", "Leave out --connection"),
        ("check --all-connections --baseline x", "for one cluster"),
        (
            "check --all-connections --format sarif",
            "text, json or markdown",
        ),
        ("check --all-connections --environment prod", "contradict"),
        ("check --environment prdo", "\"prdo\""),
        ("losses --all-connections --history x", "one cluster"),
        (
            "watch --all-connections --history x --listen 127.0.0.1:0",
            "one cluster",
        ),
    ] {
        with_config(line, &config).run().exits(2).says(&[cause]);
    }
    let none = with_config("check --all-connections", "format = 1").run();
    none.exits(2).says(&["no config file defines a connection"]);
}

#[test]
fn json_has_an_error_object_when_the_command_could_not_run() {
    for command in ["check", "losses"] {
        let api = format!("http://127.0.0.1:{}", free_port());
        let answer = unrouted(command)
            .args(["--api", &api])
            .json()
            .exits(2)
            .value();
        assert_eq!(answer["complete"], false);
        assert!(text(&answer["error"]["advice"]).contains("--api"));
    }
}

#[test]
fn names_stay_text_in_markdown() {
    let topology = json!([["b", "amq.direct", "<b>|[x](y)*_`@all\n# z", "a.#"]]);
    let ran = on_topology(&topology, "check --format markdown")
        .run()
        .exits(0);
    insta::assert_snapshot!(ran.stdout);
}
