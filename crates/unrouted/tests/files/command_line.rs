//! What every command shares: output, the config file, and failures that no broker can be made to
//! show.
//!
//! A verdict is the first line of a report.

use std::net::TcpListener;

use crate::support::{Ran, Scratch, answer_once, data, unrouted};

const WITH_A_DEAD_BINDING: &str = "dumps/natural-3.13.7";

#[test]
fn the_demo_shows_a_real_incident_with_the_verdict_first() {
    let ran = unrouted("demo").run().exits(0);
    assert!(ran.stdout.starts_with("FAULT: "));
    assert!(ran.stdout.lines().last().unwrap().starts_with("Examined: "));
    ran.says(&["error[dead-binding]", "What to do:", "rabbit-2@localhost"]);
}

#[test]
fn colour_is_used_only_where_it_is_wanted() {
    assert!(!unrouted("demo").run().stdout.contains('\x1b'));
    let forced = unrouted("demo").env("CLICOLOR_FORCE", "1").run();
    forced.says(&["\x1b[1m\x1b[31mFAULT:"]);
}

#[test]
fn a_name_cannot_send_commands_to_the_terminal() {
    let listing = r#"[{"source_name":"x","destination_name":"q\u001b[2J\n","routing_key":"k"}]"#;
    // The routing table lacks the listed binding, so a finding prints the queue's name.
    let table = r#"[{index_route,{{resource,<<"/">>,exchange,<<"x">>},<<"other">>},
                     {resource,<<"/">>,queue,<<"q">>},[]}]"#;
    let ran = unrouted("check --from -")
        .stdin(format!("{listing}\n{table}"))
        .env("CLICOLOR_FORCE", "1")
        .run()
        .exits(1)
        .says(&[r#""q\u{1b}[2J\n""#]);
    assert!(!ran.stdout.contains("\x1b[2J"));
}

#[test]
fn a_closed_pipe_prints_no_error_and_keeps_the_exit_code() {
    let (mut child, _home) = unrouted("check").from([data(WITH_A_DEAD_BINDING)]).spawn();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(output.stderr, b"");
}

fn check_with_config(config: &str) -> Ran {
    unrouted("check --config")
        .file("config.toml", config)
        .from([data(WITH_A_DEAD_BINDING)])
        .run()
}

#[test]
fn the_config_file_can_ignore_a_rule_but_not_a_misspelt_one() {
    check_with_config(r#"ignore = ["dead-binding"]"#)
        .exits(0)
        .says(&["1 ignored finding"]);
    check_with_config(r#"ignore = ["dead-bindings"]"#)
        .exits(2)
        .says(&["not a rule"]);
}

#[test]
fn a_misplaced_url_is_quoted_without_its_password() {
    const URL: &str = "http://ops:hunter2@127.0.0.1:1";
    let assert_hidden = |ran: Ran| {
        assert!(!ran.stderr.contains("hunter2"), "{}", ran.stderr);
        ran.exits(2).says(&["http://...@127.0.0.1:1"]);
    };
    for before in [
        "",
        "check",
        "check --format",
        "losses --since",
        "check --from",
        "check --verbose --from",
        "check --connection",
    ] {
        for url in [URL, r#"http://ops:hunter2"\@127.0.0.1:1"#] {
            assert_hidden(unrouted(before).args([url]).run());
        }
    }
    for variable in ["UNROUTED_FROM", "UNROUTED_CONNECTION", "UNROUTED_TIMEOUT"] {
        assert_hidden(unrouted("check").env(variable, URL).run());
    }
    // A watcher would otherwise record the URL, as a program that it cannot run.
    let ran = unrouted("watch --ctl").args([URL]).run().exits(2);
    assert!(!format!("{}{}", ran.stdout, ran.stderr).contains("hunter2"));
    ran.says(&["starts with a URL"]);

    let ran = unrouted("check http://127.0.0.1:1").run();
    ran.exits(2).says(&["'http://127.0.0.1:1'"]);
}

#[test]
fn a_mistake_in_the_config_file_is_named_by_its_line_without_quoting_a_password() {
    check_with_config("[connections.eu]\nreadonly = true")
        .exits(2)
        .says(&["line 2", "readonly"]);
    let ran = check_with_config("[connections.eu]\napi = \"http://u:hunter2@h").exits(2);
    assert!(!ran.stderr.contains("hunter2"));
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
    let request = server.join().unwrap();
    assert!(request.contains(&"authorization: Bearer abc".to_owned()));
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
fn the_cause_of_an_error_is_printed_once() {
    let missing = Scratch::new().path("no-such-program");
    let ran = unrouted("check --ctl").args([missing]).run().exits(2);
    assert_eq!(ran.stderr.matches("os error").count(), 1, "{}", ran.stderr);
    ran.says(&["try:", "--ctl"]);
}

#[test]
fn a_connection_is_taken_from_either_kind_of_rabbitmqadmin_config() {
    let toml_with_host = r#"
        [default]
        port = 1
        [eu]
        hostname = "127.0.0.1"
        port = PORT
        username = "ops"
        password = "50%25 @#;"
        path_prefix = "/mq/api""#;
    let toml_with_uri = r#"
        [eu]
        base_uri = "http://127.0.0.1:PORT/mq"
        username = "ops"
        password = "50%25 @#;""#;
    let ini = "[DEFAULT]\r\nUsername: ops\r\n; the cluster\r\n\
               [eu]\r\nhostname = 127.0.0.1\r\nport = PORT\r\npassword = 50%%25 @#;\r\n\
               path_prefix = /mq\r\nssl = False";
    // The account "ops:50%25 @#;" in base64.
    let authorization = "authorization: Basic b3BzOjUwJTI1IEAjOw==".to_owned();

    for config in [toml_with_host, toml_with_uri, ini] {
        let (url, server) = answer_once("HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n");
        let (_, port) = url.rsplit_once(':').unwrap();
        check_with_rabbitmqadmin_config(&config.replace("PORT", port)).says(&["answered 503"]);
        let request = server.join().unwrap();
        assert_eq!(request[0], "GET /mq/api/overview HTTP/1.1");
        assert!(request.contains(&authorization), "{request:?}");
    }
}

#[test]
fn a_mistake_in_rabbitmqadmins_config_is_named_without_quoting_a_password() {
    check_with_rabbitmqadmin_config("[us]\nport = 1").says(&["no section \"eu\"; the file has us"]);
    let unclosed_quote = "[eu]\nhostname = \"h\"\npassword = \"hunter2";
    let ran = check_with_rabbitmqadmin_config(unclosed_quote).says(&["not valid TOML"]);
    assert!(!ran.stderr.contains("hunter2"));
}

/// No test here gets further than its first request, so each exits 2.
#[track_caller]
fn check_with_rabbitmqadmin_config(config: &str) -> Ran {
    unrouted("check --rabbitmqadmin eu --rabbitmqadmin-config")
        .file("conf", config)
        .run()
        .exits(2)
}
