//! Which address is used when flags, a connection and variables each give one. Every address is a stand-in's.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use crate::support::{Run, Scratch, Service, answer_once, data, unrouted};

const BUSY: &str = "HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n";

/// A port that never answers, so that any contact would show.
struct Stranger(TcpListener);

impl Stranger {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    fn url(&self) -> String {
        format!("http://{}", self.0.local_addr().unwrap())
    }

    /// Each variable that can name a source, with a value that leads here.
    fn variables(&self) -> [(&'static str, String); 6] {
        let address = self.0.local_addr().unwrap();
        [
            ("UNROUTED_DIST", address.to_string()),
            ("UNROUTED_CTL", "command-of-variable".into()),
            ("UNROUTED_API", self.url()),
            ("UNROUTED_AMQP", format!("amqp://{address}")),
            ("UNROUTED_PROMETHEUS", self.url()),
            ("UNROUTED_FROM", data("dumps/3.13.7-mnesia/healthy")),
        ]
    }

    fn exported(&self, line: &str) -> Run {
        let run = unrouted(line)
            .env("UNROUTED_TIMEOUT", "2s")
            .env("UNROUTED_COOKIE", "cookie");
        self.variables()
            .into_iter()
            .fold(run, |run, (name, value)| run.env(name, value))
    }

    fn was_contacted(&self) -> bool {
        self.0.accept().is_ok()
    }
}

#[test]
fn a_flag_beats_every_variable_and_none_is_added_beside_it() {
    let stranger = Stranger::new();
    let names = [
        "UNROUTED_DIST",
        "UNROUTED_API",
        "UNROUTED_AMQP",
        "UNROUTED_PROMETHEUS",
        "UNROUTED_FROM",
    ];
    stranger
        .exported("check --ctl command-of-flag")
        .run()
        .exits(2)
        .says(&["`command-of-flag`"])
        .says(&names);
    let (url, _server) = answer_once(BUSY);
    stranger
        .exported("check --api")
        .args([url])
        .run()
        .exits(2)
        .says(&["answered 503"]);
    stranger
        .exported("publish --exchange x --ctl command-of-flag")
        .run()
        .exits(2)
        .says(&["Add --amqp or --api"]);
    stranger
        .exported("check")
        .from([data("dumps/3.13.7-mnesia/damaged")])
        .run()
        .exits(1);
    assert!(!stranger.was_contacted());
}

#[test]
fn variables_name_the_source_when_nothing_else_does() {
    let stranger = Stranger::new();
    assert_eq!(stranger.exported("check").run().exits(0).stderr, "");
    let by_variable = |line| unrouted(line).env("UNROUTED_CTL", "command-of-variable");
    let runs = [
        by_variable("check"),
        by_variable("check").env("UNROUTED_RABBITMQADMIN_CONFIG", "unread"),
        by_variable("check --prometheus").args([stranger.url()]),
        by_variable("check --connection eu --config")
            .file("config.toml", "[connections.eu]\nusername = 'ops'"),
    ];
    for run in runs {
        assert!(
            !run.run()
                .exits(2)
                .says(&["`command-of-variable`"])
                .stderr
                .contains("not using")
        );
    }
}

#[test]
fn a_connection_beats_every_variable_and_a_flag_beats_it() {
    let stranger = Stranger::new();
    let scratch = Scratch::new();
    let config = format!(
        "[connections.eu]\nctl = 'command-of-eu'\n[connections.lab]\napi = '{}'",
        stranger.url()
    );
    let config = scratch.write("config.toml", config);
    let exported = |line| stranger.exported(line).env("UNROUTED_CONFIG", &config);
    for (run, used) in [
        (exported("check --connection eu"), "`command-of-eu`"),
        (
            exported("check").env("UNROUTED_CONNECTION", "eu"),
            "`command-of-eu`",
        ),
        (
            exported("check --connection eu").env("UNROUTED_CONNECTION", "lab"),
            "`command-of-eu`",
        ),
        (
            exported("check --connection eu").env("UNROUTED_RABBITMQADMIN", "lab"),
            "`command-of-eu`",
        ),
        (exported("diff @eu @eu"), "`command-of-eu`"),
        (
            exported("check --connection eu --ctl command-of-flag"),
            "`command-of-flag`",
        ),
        (
            exported("publish --exchange x --ctl command-of-flag")
                .env("UNROUTED_CONNECTION", "lab"),
            "Add --amqp",
        ),
        (
            exported("check --connection eu --rabbitmqadmin-config conf"),
            "needs --rabbitmqadmin SECTION",
        ),
        (
            exported("check --connection eu --rabbitmqadmin lab"),
            "give only one",
        ),
    ] {
        run.run().exits(2).says(&[used]);
    }

    let (url, _server) = answer_once(BUSY);
    let section = format!("[eu]\nbase_uri = '{url}'");
    let borrowed =
        exported("check --rabbitmqadmin eu --rabbitmqadmin-config").file("conf", section);
    borrowed
        .env("UNROUTED_CONNECTION", "lab")
        .run()
        .exits(2)
        .says(&["answered 503"]);
    assert!(!stranger.was_contacted());
}

#[test]
fn a_flag_that_replaces_a_variables_connection_does_not_lift_its_guard() {
    let stranger = Stranger::new();
    let publish = |read_only: bool| {
        let config = format!("[connections.eu]\nctl = 'command-of-eu'\nread_only = {read_only}");
        let run = unrouted("publish --exchange x --ctl command-of-flag --config")
            .file("config.toml", config);
        run.env("UNROUTED_CONNECTION", "eu")
            .env("UNROUTED_API", stranger.url())
            .run()
    };
    publish(true).exits(4).says(&["\"eu\""]);
    publish(false).exits(2).says(&["Add --amqp"]);
}

#[test]
fn secrets_from_variables_still_apply() {
    let stranger = Stranger::new();
    let scratch = Scratch::new();
    let of_variable = scratch.write("variable", "of-variable");
    scratch.write("connection", "of-connection");
    let own_token = "token_file = 'connection'";
    for (line, setting, is_address_exported, token) in [
        ("check --api URL", "", true, "of-variable"),
        ("check --connection eu", "", true, "of-variable"),
        ("diff @eu @eu", "", true, "of-variable"),
        ("check --connection eu", own_token, false, "of-variable"),
        ("check --connection eu", own_token, true, "of-connection"),
        ("diff @eu @eu", own_token, false, "of-connection"),
    ] {
        let (url, server) = answer_once(BUSY);
        let config = scratch.write(
            "config.toml",
            format!("[connections.eu]\napi = '{url}'\n{setting}"),
        );
        let line = line.replace("URL", &url);
        let run = if is_address_exported {
            stranger.exported(&line)
        } else {
            unrouted(&line)
        };
        run.env("UNROUTED_CONFIG", config)
            .env("UNROUTED_TOKEN_FILE", &of_variable)
            .run()
            .says(&["answered 503"]);
        assert!(
            server
                .join()
                .unwrap()
                .contains(&format!("authorization: Bearer {token}")),
            "{line} {setting}"
        );
    }
}

#[test]
fn a_watcher_uses_the_token_that_is_in_the_file_now() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (tell, told) = mpsc::channel();
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let header = BufReader::new(&socket)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty());
            for token in header.filter_map(|line| {
                line.strip_prefix("authorization: Bearer ")
                    .map(String::from)
            }) {
                let _ = tell.send(token);
            }
            let _ = socket.write_all(BUSY.as_bytes());
        }
    });
    let scratch = Scratch::new();
    let file = scratch.write("token", "first\n");
    let watch = unrouted("watch --listen 127.0.0.1:0 --interval 1s --api").args([
        &url,
        "--token-file",
        &file,
    ]);
    let _watcher = Service::start(watch);
    assert_eq!(told.recv().unwrap(), "first");
    scratch.write("token", "second\n");
    told.try_iter().for_each(drop);
    // A request or two may have been under way.
    assert!(told.iter().take(4).any(|token| token == "second"));
}
