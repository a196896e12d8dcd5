//! Which address is used when flags, a connection and variables each give one.
//!
//! Every address is a port of the test's own. Every `--ctl` command is one that does not exist, so
//! the error shows which was chosen.
//!
//! A connection is a named set of addresses in the config file, and a variable is an environment
//! variable. The source is the broker or the files that a command reads.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;

use crate::support::{Run, Scratch, Service, answer_once, data, unrouted};

const BUSY: &str = "HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n";

/// The broker that the variables name. It never answers, and shows whether it was contacted.
struct ExportedBroker(TcpListener);

impl ExportedBroker {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    fn url(&self) -> String {
        format!("http://{}", self.0.local_addr().unwrap())
    }

    /// A command for which every variable that can name a source is set.
    fn command(&self, line: &str) -> Run {
        let address = self.0.local_addr().unwrap();
        unrouted(line)
            .env("UNROUTED_TIMEOUT", "2s")
            .env("UNROUTED_COOKIE", "cookie")
            .env("UNROUTED_DIST", address.to_string())
            .env("UNROUTED_CTL", "command-of-variable")
            .env("UNROUTED_API", self.url())
            .env("UNROUTED_AMQP", format!("amqp://{address}"))
            .env("UNROUTED_PROMETHEUS", self.url())
            .env("UNROUTED_FROM", data("dumps/3.13.7-mnesia/healthy"))
    }

    fn was_contacted(&self) -> bool {
        self.0.accept().is_ok()
    }
}

#[track_caller]
fn fails_with(command: Run, phrase: &str) {
    command.run().exits(2).says(&[phrase]);
}

#[test]
fn a_flag_overrides_every_variable_and_none_is_used_beside_it() {
    let exported = ExportedBroker::new();
    let unused_variables = [
        "UNROUTED_DIST",
        "UNROUTED_API",
        "UNROUTED_AMQP",
        "UNROUTED_PROMETHEUS",
        "UNROUTED_FROM",
    ];
    let ran = exported.command("check --ctl command-of-flag").run();
    ran.exits(2)
        .says(&["`command-of-flag`"])
        .says(&unused_variables);

    let (url, _server) = answer_once(BUSY);
    fails_with(exported.command("check --api").args([url]), "answered 503");

    let publish = exported.command("publish --exchange x --ctl command-of-flag");
    fails_with(publish, "Add --amqp or --api");

    // The variable names healthy files, so exit code 1 shows that the flag's files were read.
    let damaged = data("dumps/3.13.7-mnesia/damaged");
    exported.command("check").from([damaged]).run().exits(1);
    assert!(!exported.was_contacted());
}

#[test]
fn variables_name_the_source_when_nothing_else_does() {
    let exported = ExportedBroker::new();
    // Of all the variables, `UNROUTED_FROM` wins, and its files are healthy.
    assert_eq!(exported.command("check").run().exits(0).stderr, "");

    let command = |line| unrouted(line).env("UNROUTED_CTL", "command-of-variable");
    let connection_without_address = "[connections.eu]\nusername = 'ops'";
    let commands = [
        command("check"),
        command("check").env("UNROUTED_RABBITMQADMIN_CONFIG", "unread"),
        command("check --prometheus").args([exported.url()]),
        command("check --connection eu --config").file("config.toml", connection_without_address),
    ];
    for command in commands {
        let ran = command.run().exits(2).says(&["`command-of-variable`"]);
        assert!(!ran.stderr.contains("not using"), "{}", ran.stderr);
    }
}

#[test]
fn a_connection_overrides_every_variable_and_a_flag_overrides_it() {
    let exported = ExportedBroker::new();
    let scratch = Scratch::new();
    let config = format!(
        "[connections.eu]
        ctl = 'command-of-eu'
        [connections.lab]
        api = '{}'",
        exported.url()
    );
    let config = scratch.write("config.toml", config);
    let command = |line| exported.command(line).env("UNROUTED_CONFIG", &config);

    for uses_eu in [
        command("check --connection eu"),
        command("check").env("UNROUTED_CONNECTION", "eu"),
        command("check --connection eu").env("UNROUTED_CONNECTION", "lab"),
        command("check --connection eu").env("UNROUTED_RABBITMQADMIN", "lab"),
        command("diff @eu @eu"),
    ] {
        fails_with(uses_eu, "`command-of-eu`");
    }

    let check = command("check --connection eu --ctl command-of-flag");
    fails_with(check, "`command-of-flag`");
    let publish = command("publish --exchange x --ctl command-of-flag");
    fails_with(publish.env("UNROUTED_CONNECTION", "lab"), "Add --amqp");

    let without_section = command("check --connection eu --rabbitmqadmin-config conf");
    fails_with(without_section, "needs --rabbitmqadmin SECTION");
    let two_connections = command("check --connection eu --rabbitmqadmin lab");
    fails_with(two_connections, "give only one");

    let (url, _server) = answer_once(BUSY);
    let from_rabbitmqadmin = command("check --rabbitmqadmin eu --rabbitmqadmin-config")
        .file("conf", format!("[eu]\nbase_uri = '{url}'"))
        .env("UNROUTED_CONNECTION", "lab");
    fails_with(from_rabbitmqadmin, "answered 503");
    assert!(!exported.was_contacted());
}

#[test]
fn a_flag_that_replaces_a_variables_connection_does_not_lift_its_guard() {
    let exported = ExportedBroker::new();
    let publish = |setting: &str| {
        let config = format!("[connections.eu]\nctl = 'command-of-eu'\n{setting}");
        unrouted("publish --exchange x --ctl command-of-flag --config")
            .file("config.toml", config)
            .env("UNROUTED_CONNECTION", "eu")
            .env("UNROUTED_API", exported.url())
    };
    publish("read_only = true").run().exits(4).says(&["\"eu\""]);
    fails_with(publish("read_only = false"), "Add --amqp");
}

/// A variable's token is used, unless the connection has its own and either is named with `@` or
/// replaces addresses that variables give.
#[test]
fn secrets_from_variables_still_apply() {
    let exported = ExportedBroker::new();
    let scratch = Scratch::new();
    let file_of_variable = scratch.write("variable", "of-variable");
    scratch.write("connection", "of-connection");
    let token_setting = "token_file = 'connection'";
    for (line, setting, are_addresses_exported, expected_token) in [
        ("check --api URL", "", true, "of-variable"),
        ("check --connection eu", "", true, "of-variable"),
        ("diff @eu @eu", "", true, "of-variable"),
        ("check --connection eu", token_setting, false, "of-variable"),
        (
            "check --connection eu",
            token_setting,
            true,
            "of-connection",
        ),
        ("diff @eu @eu", token_setting, false, "of-connection"),
    ] {
        let (url, server) = answer_once(BUSY);
        let config = format!("[connections.eu]\napi = '{url}'\n{setting}");
        let line = line.replace("URL", &url);
        let command = if are_addresses_exported {
            exported.command(&line)
        } else {
            unrouted(&line)
        };
        command
            .env("UNROUTED_CONFIG", scratch.write("config.toml", config))
            .env("UNROUTED_TOKEN_FILE", &file_of_variable)
            .run()
            .says(&["answered 503"]);
        let request = server.join().unwrap();
        let expected = format!("authorization: Bearer {expected_token}");
        assert!(request.contains(&expected), "{line} {setting}");
    }
}

/// Answers one request with 503, and returns its bearer token.
fn take_token(mut socket: TcpStream) -> Option<String> {
    let mut token = None;
    for line in BufReader::new(&socket).lines().map_while(Result::ok) {
        if line.is_empty() {
            break;
        }
        if let Some(value) = line.strip_prefix("authorization: Bearer ") {
            token = Some(value.to_owned());
        }
    }
    let _ = socket.write_all(BUSY.as_bytes());
    token
}

#[test]
fn a_watcher_uses_the_token_that_is_in_the_file_now() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (sender, tokens) = mpsc::channel();
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            if let Some(token) = take_token(socket) {
                let _ = sender.send(token);
            }
        }
    });
    let scratch = Scratch::new();
    let token_file = scratch.write("token", "first\n");
    let watch = unrouted("watch --listen 127.0.0.1:0 --interval 1s");
    let _watcher = Service::start(watch.args(["--api", &url, "--token-file", &token_file]));
    assert_eq!(tokens.recv().unwrap(), "first");

    scratch.write("token", "second\n");
    // Discard the tokens that have arrived so far.
    while tokens.try_recv().is_ok() {}
    // A few requests with the old token may have been under way.
    assert!(tokens.iter().take(4).any(|token| token == "second"));
}
