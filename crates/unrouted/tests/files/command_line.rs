//! What every command shares: output, configuration, and failures that no broker can be made to show.

use std::net::TcpListener;

use crate::support::{Scratch, answer_once, data, unrouted};

#[test]
fn the_demo_shows_a_real_incident_verdict_first_and_coverage_last() {
    let ran = unrouted("demo").run().exits(0).says(&[
        "error[dead-binding]",
        "What to do:",
        "rabbit-2@localhost",
    ]);
    assert!(
        ran.stdout.starts_with("FAULT: ")
            && ran.stdout.lines().last().unwrap().starts_with("Examined: ")
    );
    assert!(!ran.stdout.contains('\x1b'));
    unrouted("demo")
        .env("CLICOLOR_FORCE", "1")
        .run()
        .says(&["\x1b[1m\x1b[31mFAULT:"]);
}

#[test]
fn names_cannot_drive_the_terminal() {
    let paste = "[{\"source_name\":\"x\",\"destination_name\":\"q\\u001b[2J\\n\",\"routing_key\":\"k\"}]\n\
        [{index_route,{{resource,<<\"/\">>,exchange,<<\"x\">>},<<\"other\">>},{resource,<<\"/\">>,queue,<<\"q\">>},[]}]";
    let ran = unrouted("check --from -")
        .stdin(paste)
        .env("CLICOLOR_FORCE", "1")
        .run()
        .exits(1)
        .says(&[r#""q\u{1b}[2J\n""#]);
    assert!(!ran.stdout.contains("\x1b[2J"));
}

#[test]
fn a_closed_pipe_is_quiet_and_keeps_the_verdict() {
    let (mut child, _home) = unrouted("check")
        .from([data("dumps/natural-3.13.7")])
        .spawn();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!(
        (output.status.code(), &output.stderr[..]),
        (Some(1), &b""[..])
    );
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
    check("ignore = [\"dead-binding\"]")
        .exits(0)
        .says(&["1 ignored finding"]);
    check("ignore = [\"dead-bindings\"]")
        .exits(2)
        .says(&["not a rule"]);
    check("[connections.eu]\nreadonly = true")
        .exits(2)
        .says(&["line 2", "readonly"]);
    assert!(
        !check("[connections.eu]\napi = \"http://u:hunter2@h")
            .exits(2)
            .stderr
            .contains("hunter2")
    );
}

#[test]
fn a_token_is_sent_as_a_bearer_and_a_proxys_page_is_not_taken_for_a_broker() {
    let (url, server) = answer_once("HTTP/1.1 200 OK\r\nContent-Length: 14\r\n\r\n<html>Sign in!");
    unrouted("check --api")
        .args([url])
        .env("UNROUTED_TOKEN", "abc")
        .run()
        .exits(2)
        .says(&["<html>Sign in!", "try:"]);
    assert!(
        server
            .join()
            .unwrap()
            .contains(&"authorization: Bearer abc".to_owned())
    );
}

#[test]
fn a_server_that_never_answers_times_out() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    unrouted("check --timeout 200ms --api")
        .args([url])
        .run()
        .exits(2)
        .says(&["timed out", "--timeout"]);
}

#[test]
fn a_connection_is_taken_from_either_kind_of_rabbitmqadmin_config() {
    for section in [
        "[default]\nport = 1\n[eu]\nhostname = \"127.0.0.1\"\nport = PORT\nusername = \"ops\"\npassword = \"50%25 @#;\"\npath_prefix = \"/mq/api\"",
        "[eu]\nbase_uri = \"http://127.0.0.1:PORT/mq\"\nusername = \"ops\"\npassword = \"50%25 @#;\"",
        "[DEFAULT]\r\nUsername: ops\r\n; the cluster\r\n[eu]\r\nhostname = 127.0.0.1\r\nport = PORT\r\npassword = 50%%25 @#;\r\npath_prefix = /mq\r\nssl = False",
    ] {
        let (url, server) = answer_once("HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n");
        let config = section.replace("PORT", url.rsplit(':').next().unwrap());
        unrouted("check --rabbitmqadmin eu --rabbitmqadmin-config")
            .file("conf", config)
            .run()
            .exits(2)
            .says(&["answered 503"]);
        let header = server.join().unwrap();
        assert_eq!(header[0], "GET /mq/api/overview HTTP/1.1");
        // "ops:50%25 @#;"
        assert!(
            header.contains(&"authorization: Basic b3BzOjUwJTI1IEAjOw==".into()),
            "{header:?}"
        );
    }
    let with = |config| {
        unrouted("check --rabbitmqadmin eu --rabbitmqadmin-config")
            .file("conf", config)
            .run()
            .exits(2)
    };
    with("[us]\nport = 1").says(&["no section \"eu\"; it has us"]);
    assert!(
        !with("[eu]\nhostname = \"h\"\npassword = \"hunter2")
            .says(&["not valid TOML"])
            .stderr
            .contains("hunter2")
    );
}
