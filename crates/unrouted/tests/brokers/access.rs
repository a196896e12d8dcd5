//! Each way to reach a broker works, and says why when it does not.
//!
//! The ways are `--dist` (Erlang distribution), `--ctl` (a rabbitmqctl command) and `--api` (the
//! management API).

use std::fs;

use serde_json::json;
use unrouted_lab::{Node, Options};

use crate::harness::{RabbitVersion, TestBroker, admin, api, ctl, dist};
use crate::support::{Ran, Scratch, free_port, unrouted};

fn cookie_of(node: &Node) -> String {
    fs::read_to_string(node.cookie_file()).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_is_found_by_its_name_through_epmd() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    let check_node = |name: &str| {
        unrouted(&format!("check --dist {name}"))
            .env("UNROUTED_COOKIE", cookie_of(node))
            .env("ERL_EPMD_PORT", node.epmd_port.to_string())
            .run()
    };

    check_node(&node.name)
        .exits(0)
        .says(&["no fault", &node.name]);
    let unknown_node = check_node("stranger@localhost");
    unknown_node.exits(2).says(&["no node named `stranger`"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_healthy_broker_is_checked_with_two_runs_of_rabbitmqctl_over_ssh() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let scratch = Scratch::new();
    let runs = scratch.path("runs");
    // Like ssh, this script drops the host, joins the other words, and gives them to a shell.
    let ssh = scratch.write("ssh", format!("echo >>{runs}; shift; exec sh -c \"$*\""));
    let command = format!("sh {ssh} host {}", broker.node().ctl_path().display());

    unrouted("check --ctl").args([command]).run().exits(0);
    // One reads the topology and the tables, and one the counters of the queues.
    assert_eq!(fs::read_to_string(&runs).unwrap().lines().count(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cookie_file_is_found_beside_the_config_file() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    let scratch = Scratch::new();
    scratch.write("cookie", cookie_of(node));
    let address = node.dist_address();
    let config = format!("[connections.lab]\ndist = {address:?}\ncookie_file = \"cookie\"\n");

    unrouted("check --connection lab --config")
        .args([scratch.write("config.toml", config)])
        .run()
        .exits(0);
}

#[tokio::test(flavor = "multi_thread")]
async fn dist_says_why_it_cannot_connect() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    let failed_check = |port: u16, cookie: &str| {
        unrouted(&format!("check --timeout 30s --dist 127.0.0.1:{port}"))
            .env("UNROUTED_COOKIE", cookie)
            .run()
            .exits(2)
    };

    failed_check(node.dist_port, "hunter2")
        .says(&["refused the Erlang cookie", "--cookie-file"])
        .never_says("hunter2");
    // The AMQP port is the wrong one, so the error names the usual distribution port, 25672.
    failed_check(node.amqp_port, &cookie_of(node))
        .says(&["did not complete an Erlang handshake", "25672"]);
    failed_check(free_port(), &cookie_of(node)).says(&["cannot connect", "refused", "try:"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_api_says_why_it_cannot_connect() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    let failed_check = |port: u16| {
        let line = format!("check --api http://127.0.0.1:{port}");
        unrouted(&line).run().exits(2)
    };

    failed_check(free_port()).says(&["cannot connect", "try:"]);
    failed_check(node.prometheus_port).says(&["404", "management port"]);
    unrouted("check")
        .args(api(node))
        .env("UNROUTED_PASSWORD", "hunter2")
        .run()
        .exits(2)
        .says(&["refused the login", "try:"])
        .never_says("hunter2");
}

#[tokio::test(flavor = "multi_thread")]
async fn ctl_says_why_it_cannot_read() {
    fn failed_check(command: &str) -> Ran {
        unrouted("check --ctl").args([command]).run().exits(2)
    }
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    let rabbitmqctl = format!("sh {}", node.ctl_path().display());
    let scratch = Scratch::new();
    let truncating = scratch.write("truncating", format!("{rabbitmqctl} \"$@\" | head -n 12"));

    failed_check(&format!("{rabbitmqctl} -n absent@localhost"))
        .says(&["unable to perform an operation", "try:"]);
    failed_check("no-such-program").says(&["cannot run `no-such-program`"]);
    // `true` succeeds and prints nothing, which must not pass as an empty broker.
    failed_check("true").says(&["stopped before the end"]);
    failed_check(&format!("sh {truncating}")).says(&["stopped before the end"]);
    let unknown_vhost = unrouted("check --vhost nowhere").args(ctl(node)).run();
    unknown_vhost.exits(2).says(&["no vhost \"nowhere\""]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_snapshot_has_types_and_versions_and_no_secrets() {
    let mut options = Options::default();
    options.configuration = vec!["management.path_prefix = /mq".into()];
    let broker = TestBroker::private_with(RabbitVersion::any(), options).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.queue("q").await;
    let arguments = json!({"n": 3, "s": "3", "v": null});
    client.bind_with("amq.match", "q", "", &arguments).await;
    let secret_uri = "\"amqp://user:hunter2@elsewhere\"";
    admin::rabbitmqctl(node, &["set_global_parameter", "upstream", secret_uri]).await;
    let policy = r#"{"alternate-exchange":"amq.fanout"}"#;
    let set_policy = [
        "set_policy",
        "--apply-to=exchanges",
        "strays",
        "^amq",
        policy,
    ];
    admin::rabbitmqctl(node, &set_policy).await;

    let users = admin::rabbitmqctl(node, &["export_definitions", "-"]).await;
    let guest = &serde_json::from_str::<serde_json::Value>(&users).unwrap()["users"][0];

    let snapshot = |source| unrouted("snapshot --output -").args(source).run().exits(0);
    let through_dist = snapshot(dist(node)).says(&[
        r#"[["n",{"long":3}],["s",{"longstr":"3"}],["v","void"]]"#,
        r#""policy":{"policy":"strays"}"#,
        r#""cluster":"unrouted-lab""#,
    ]);
    let through_api = snapshot(vec!["--api".into(), format!("{}/mq", node.api_url())]);
    for saved in [through_dist, through_api] {
        let value = saved.value();
        assert_eq!(value["format"], "unrouted-snapshot");
        assert_eq!(value["version"], 1);
        assert!(value["taken_at"].is_string());
        assert!(value["rabbitmq_version"].is_string());
        for secret in [
            "hunter2",
            "guest:guest",
            guest["password_hash"].as_str().unwrap(),
            &cookie_of(node),
        ] {
            assert!(!saved.stdout.contains(secret), "{secret} is in a snapshot");
        }
    }
}
