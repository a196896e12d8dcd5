//! The ways into a broker, and what each says when it is barred.

use std::net::TcpListener;

use serde_json::{Value, json};
use unrouted_lab::{Client, Options};

use crate::support::{Scratch, unrouted};
use crate::{ANY, api, ctl, dist, start, start_with};

#[tokio::test(flavor = "multi_thread")]
async fn every_way_in_works_and_says_why_when_it_does_not() {
    let cluster = start(ANY, None, 1).await;
    let (node, scratch) = (&cluster.nodes()[0], Scratch::new());
    let cookie = std::fs::read_to_string(node.cookie_file()).unwrap();
    let by_name = |name| {
        unrouted("check --dist")
            .args([name])
            .env("UNROUTED_COOKIE", &cookie)
            .env("ERL_EPMD_PORT", node.epmd_port.to_string())
            .run()
    };
    by_name(node.name.as_str())
        .exits(0)
        .says(&["OK:", &node.name]);
    by_name("stranger@localhost")
        .exits(2)
        .says(&["no node named `stranger`"]);

    // As ssh does, this joins the words and hands them to a shell.
    let count = scratch.path("invocations");
    let remote = scratch.write("ssh", format!("echo >>{count}; shift; exec sh -c \"$*\""));
    unrouted("check --ctl")
        .args([format!("sh {remote} host {}", node.ctl_path().display())])
        .run()
        .exits(0);
    assert_eq!(
        std::fs::read_to_string(&count).unwrap().lines().count(),
        1,
        "a healthy cluster takes one invocation"
    );

    std::fs::copy(node.cookie_file(), scratch.path("cookie")).unwrap();
    let config = scratch.write(
        "config.toml",
        format!(
            "[connections.lab]\ndist = {:?}\ncookie_file = \"cookie\"\n",
            node.dist_address()
        ),
    );
    unrouted("check --connection lab --config")
        .args([&config])
        .run()
        .exits(0);

    let with_cookie = |address: String, cookie: &str| {
        unrouted("check --timeout 5s --dist")
            .args([address])
            .env("UNROUTED_COOKIE", cookie)
            .run()
            .exits(2)
    };
    let wrong = with_cookie(node.dist_address(), "hunter2")
        .says(&["refused the Erlang cookie", "--cookie-file"]);
    assert!(!wrong.stderr.contains("hunter2"));
    with_cookie(format!("127.0.0.1:{}", node.amqp_port), &cookie)
        .says(&["did not complete an Erlang handshake", "25672"]);
    let closed = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    with_cookie(closed.to_string(), &cookie).says(&["cannot connect", "refused", "try:"]);

    unrouted("check --api")
        .args([format!("http://{closed}")])
        .run()
        .exits(2)
        .says(&["cannot connect", "try:"]);
    let login = unrouted("check")
        .args(api(node))
        .env("UNROUTED_PASSWORD", "hunter2")
        .run()
        .exits(2)
        .says(&["refused the login", "try:"]);
    assert!(!login.stderr.contains("hunter2"));
    unrouted("check --api")
        .args([format!("http://127.0.0.1:{}", node.prometheus_port)])
        .run()
        .exits(2)
        .says(&["404", "management port"]);

    let other_node = format!("sh {} -n absent@localhost", node.ctl_path().display());
    unrouted("check --ctl")
        .args([other_node])
        .run()
        .exits(2)
        .says(&["unable to perform an operation", "try:"]);
    unrouted("check --ctl no-such-program")
        .run()
        .exits(2)
        .says(&["cannot run `no-such-program`"]);
    unrouted("check --ctl true")
        .run()
        .exits(2)
        .says(&["stopped before the end"]);
    let cut = scratch.write(
        "cut",
        format!("sh {} \"$@\" | head -n 12", node.ctl_path().display()),
    );
    unrouted("check --ctl")
        .args([format!("sh {cut}")])
        .run()
        .exits(2)
        .says(&["stopped before the end"]);
    unrouted("check --vhost nowhere")
        .args(ctl(node))
        .run()
        .exits(2)
        .says(&["no vhost \"nowhere\""]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_snapshot_has_types_and_versions_and_no_secrets() {
    let mut options = Options::default();
    options.configuration = vec!["management.path_prefix = /mq".into()];
    let cluster = start_with(ANY, 1, &options).await;
    let node = &cluster.nodes()[0];
    let mut client = Client::connect(node, "/").await.unwrap();
    client.queue("q", &Value::Null).await.unwrap();
    client
        .bind("amq.match", "q", "", &json!({"n": 3, "s": "3", "v": null}))
        .await
        .unwrap();
    node.ctl(&[
        "set_global_parameter",
        "upstream",
        "\"amqp://user:hunter2@elsewhere\"",
    ])
    .await
    .unwrap();
    node.ctl(&[
        "set_policy",
        "--apply-to",
        "exchanges",
        "strays",
        "^amq",
        r#"{"alternate-exchange":"amq.fanout"}"#,
    ])
    .await
    .unwrap();

    let saved = unrouted("snapshot --output -")
        .args(dist(node))
        .run()
        .exits(0);
    saved.says(&[
        r#"[["n",{"long":3}],["s",{"longstr":"3"}],["v","void"]]"#,
        r#""policy":{"policy":"strays"}"#,
        r#""cluster":"unrouted-lab""#,
    ]);
    let prefixed = vec!["--api".to_owned(), format!("{}/mq", node.api_url())];
    for source in [dist(node), prefixed] {
        let saved = unrouted("snapshot --output -").args(source).run().exits(0);
        let value = saved.value();
        assert_eq!(
            (&value["format"], &value["version"]),
            (&json!("unrouted-snapshot"), &json!(1))
        );
        assert!(value["taken_at"].is_string() && value["rabbitmq_version"].is_string());
        for secret in [
            "hunter2",
            "guest",
            &std::fs::read_to_string(node.cookie_file()).unwrap(),
        ] {
            assert!(!saved.stdout.contains(secret), "{secret}");
        }
    }
}

/// Erlang's own linter, on the scripts as they are put together.
#[tokio::test(flavor = "multi_thread")]
async fn the_erlang_scripts_pass_erl_lint() {
    let cluster = start(ANY, None, 1).await;
    let crates = format!("{}/..", env!("CARGO_MANIFEST_DIR"));
    let scripts = format!("{crates}/unrouted-broker/src/node/scripts");
    let read = |path: String| std::fs::read_to_string(path).unwrap();
    let mut sources = vec![
        (
            "Emit, MustPack, Payload",
            read(format!("{scripts}/relay.erl")) + ".",
        ),
        (
            "Faults",
            read(format!("{crates}/unrouted-lab/src/damage.erl")),
        ),
    ];
    for entry in std::fs::read_dir(&scripts)
        .unwrap()
        .flatten()
        .filter(|entry| {
            !["relay.erl", "prelude.erl"].contains(&entry.file_name().to_str().unwrap())
        })
    {
        // Each job uses only part of the prelude.
        let job = format!(
            "{},\n_ = [IsEntry, Request, Exists, Layout, TrieTables, InStore, Ring, Exchanges, Queues, Peers],\n{}.",
            read(format!("{scripts}/prelude.erl")),
            read(entry.path().display().to_string())
        );
        sources.push(("IsEntry, MustPack, Relay, Request", job));
    }
    let scratch = Scratch::new();
    for (given, source) in sources {
        let module = scratch.write(
            "script.erl",
            format!("-module(script).\n-export([run/1]).\nrun({{{given}}}) ->\n{source}\n"),
        );
        let lint =
            format!("{{ok, Forms}} = epp:parse_file({module:?}, []), erl_lint:module(Forms).");
        assert_eq!(
            cluster.nodes()[0]
                .ctl(&["eval", &lint])
                .await
                .unwrap()
                .trim(),
            "{ok,[]}",
            "{}",
            source.lines().last().unwrap()
        );
    }
}
