//! What every command shares: output, configuration, and failures that no broker can be made to show.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::support::{Scratch, data, unrouted};

#[test]
fn the_demo_shows_a_real_incident_verdict_first_and_coverage_last() {
    let ran = unrouted("demo").run().exits(0).says(&["error[dead-binding]", "What to do:", "rabbit-2@localhost"]);
    assert!(ran.stdout.starts_with("FAULT: ") && ran.stdout.lines().last().unwrap().starts_with("Examined: "));
    assert!(!ran.stdout.contains('\x1b'));
    unrouted("demo").env("CLICOLOR_FORCE", "1").run().says(&["\x1b[1m\x1b[31mFAULT:"]);
}

#[test]
fn a_snapshot_of_format_1_opens_whole() {
    let saved = unrouted("snapshot --output -").from([data("format-1/snapshot.json")]).run().exits(0);
    let stored: serde_json::Value = serde_json::from_str(&crate::support::read("format-1/snapshot.json")).unwrap();
    assert_eq!(saved.value(), stored);
    assert_eq!(
        unrouted("check").from([data("format-1/snapshot.json")]).json().exits(1).findings("dead-binding").len(),
        1
    );
}

#[test]
fn names_cannot_drive_the_terminal() {
    let paste = "[{\"source_name\":\"x\",\"destination_name\":\"q\\u001b[2J\\n\",\"routing_key\":\"k\"}]\n\
        [{index_route,{{resource,<<\"/\">>,exchange,<<\"x\">>},<<\"other\">>},{resource,<<\"/\">>,queue,<<\"q\">>},[]}]";
    let ran =
        unrouted("check --from -").stdin(paste).env("CLICOLOR_FORCE", "1").run().exits(1).says(&[r#""q\u{1b}[2J\n""#]);
    assert!(!ran.stdout.contains("\x1b[2J"));
}

#[test]
fn a_closed_pipe_is_quiet_and_keeps_the_verdict() {
    let (mut child, _home) = unrouted("check").from([data("dumps/natural-3.13.7")]).spawn();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(1), &b""[..]));
}

#[test]
fn a_config_file_that_does_not_parse_stops_the_program() {
    let scratch = Scratch::new();
    let check = |config: &str| {
        unrouted("check --config")
            .args([scratch.write("config.toml", config)])
            .from([data("dumps/natural-3.13.7")])
            .run()
    };
    check("ignore = [\"dead-binding\"]").exits(0).says(&["1 ignored finding"]);
    check("ignore = [\"dead-bindings\"]").exits(2).says(&["not a rule"]);
    check("[connections.eu]\nreadonly = true").exits(2).says(&["line 2", "readonly"]);
    assert!(!check("[connections.eu]\napi = \"http://u:hunter2@h").exits(2).stderr.contains("hunter2"));
}

/// Answers one request, and returns its header.
fn answer_once(reply: &'static str) -> (String, std::thread::JoinHandle<Vec<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let server = std::thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        let header = BufReader::new(&socket).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        socket.write_all(reply.as_bytes()).unwrap();
        header
    });
    (url, server)
}

#[test]
fn a_token_is_sent_as_a_bearer_and_a_proxys_page_is_not_taken_for_a_broker() {
    let (url, server) = answer_once("HTTP/1.1 200 OK\r\nContent-Length: 14\r\n\r\n<html>Sign in!");
    unrouted("check --api").args([url]).env("UNROUTED_TOKEN", "abc").run().exits(2).says(&["<html>Sign in!", "try:"]);
    assert!(server.join().unwrap().contains(&"authorization: Bearer abc".to_owned()));
}

#[test]
fn a_server_that_never_answers_times_out() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    unrouted("check --timeout 200ms --api").args([url]).run().exits(2).says(&["timed out", "--timeout"]);
}
