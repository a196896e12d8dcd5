//! A command reaches the broker that was meant, and no other.

use serde_json::{Value, json};
use unrouted_lab::{Client, Node};

use crate::support::{Run, Scratch, text, unrouted, until};
use crate::{ANY, api, ctl, dist, start};

const NONE: &Value = &Value::Null;
const BIND: &str = "bind --source amq.direct --destination q --routing-key k";
const PUBLISH: &str = "publish --exchange amq.fanout --body b";

fn amqp(node: &Node) -> Vec<String> {
    vec!["--amqp".into(), node.amqp_uri()]
}

struct Journal(Scratch);

impl Journal {
    fn run(&self, line: &str, ways: &[Vec<String>]) -> Run {
        unrouted(line)
            .args(ways.concat())
            .env("UNROUTED_JOURNAL", self.0.path("journal"))
            .env("UNROUTED_REASON", "r")
    }

    fn entries(&self) -> Vec<Value> {
        self.run("journal", &[]).json().value()["entries"]
            .as_array()
            .unwrap()
            .clone()
    }
}

/// With a queue that gets whatever `PUBLISH` sends.
async fn prepared(node: &Node) -> Client {
    let mut client = Client::connect(node, "/").await.unwrap();
    client.queue("q", NONE).await.unwrap();
    client.bind("amq.fanout", "q", "", NONE).await.unwrap();
    client
}

#[tokio::test(flavor = "multi_thread")]
async fn two_brokers_are_never_taken_for_one() {
    let (production, lab) = tokio::join!(start(ANY, None, 2), start(ANY, None, 1));
    let [meant, neighbour] = production.nodes() else {
        unreachable!()
    };
    let other = &lab.nodes()[0];
    let mut clients = [prepared(meant).await, prepared(other).await];

    // So far both have the same name, and a node of the same name.
    a_thaw_lifts_only_its_own_freeze(meant, other);
    let journal = Journal(Scratch::new());
    journal
        .run(BIND, &[dist(meant), api(other)])
        .run()
        .exits(4)
        .says(&["two clusters that are both called"]);

    meant
        .api("PUT", "cluster-name", Some(json!({"name": "production"})))
        .await
        .unwrap();
    a_thaw_lifts_only_its_own_freeze(meant, other);
    mixed_addresses_are_refused(meant, other);
    a_hidden_listener_is_not_guessed(meant).await;
    a_refused_login_is_journalled(meant);
    for client in &mut clients {
        assert_eq!(client.depth("q").await.unwrap(), 0);
        assert!(!client.reaches("amq.direct", "k", NONE, "q").await.unwrap());
    }

    every_verdict_names_the_cluster(meant);

    // What `lab up` tells people to export.
    let exported = |line| {
        let run = journal
            .run(line, &[ctl(meant)])
            .env("UNROUTED_DIST", other.dist_address());
        run.env("UNROUTED_COOKIE_FILE", other.cookie_file())
            .env("UNROUTED_API", other.api_url())
    };
    assert_eq!(
        exported("snapshot --output -").run().exits(0).value()["cluster"],
        "production"
    );
    exported(BIND).run().exits(0);
    assert!(
        clients[0]
            .reaches("amq.direct", "k", NONE, "q")
            .await
            .unwrap()
    );
    assert!(
        !clients[1]
            .reaches("amq.direct", "k", NONE, "q")
            .await
            .unwrap()
    );

    // Without a name, each node of a cluster answers with its own.
    meant
        .api("DELETE", "global-parameters/cluster_name", None)
        .await
        .unwrap();
    let name = async |node: &Node| node.api("GET", "cluster-name", None).await.unwrap();
    until("each node has its own name", async || {
        text(&name(neighbour).await["name"]).starts_with("rabbit-1@")
    })
    .await;
    journal
        .run(PUBLISH, &[api(meant), amqp(neighbour)])
        .run()
        .exits(0);
    journal
        .run(PUBLISH, &[dist(meant), api(neighbour)])
        .run()
        .exits(0);
    journal
        .run(PUBLISH, &[api(meant), amqp(other)])
        .run()
        .exits(4);
    journal.run("freeze", &[api(meant)]).run().exits(0);
    journal
        .run("thaw", &[dist(neighbour)])
        .run()
        .exits(0)
        .says(&["is thawed"]);
    assert_eq!(clients[0].depth("q").await.unwrap(), 2);
}

fn a_thaw_lifts_only_its_own_freeze(meant: &Node, other: &Node) {
    let journal = Journal(Scratch::new());
    for (frozen_by, thawed_by) in [
        (api(meant), dist(meant)),
        (dist(meant), api(meant)),
        (api(meant), amqp(meant)),
    ] {
        journal.run("freeze", &[frozen_by]).run().exits(0);
        for way in [api(other), dist(other), amqp(other)] {
            assert!(
                !journal
                    .run("thaw", &[way])
                    .run()
                    .stdout
                    .contains("is thawed")
            );
        }
        journal
            .run(PUBLISH, &[api(meant)])
            .run()
            .exits(4)
            .says(&["froze this broker"]);
        journal
            .run("thaw", &[thawed_by])
            .run()
            .exits(0)
            .says(&["is thawed", "allowed"]);
    }
}

fn every_verdict_names_the_cluster(node: &Node) {
    let journal = Journal(Scratch::new());
    let binding = "--source amq.topic --destination q --routing-key named";
    for (line, way) in [
        (format!("bind {binding} --dry-run"), api(node)),
        (format!("bind {binding}"), amqp(node)),
        (format!("unbind {binding}"), dist(node)),
        ("publish --exchange amq.topic".into(), amqp(node)),
        ("repair".into(), dist(node)),
        ("repair --apply".into(), dist(node)),
        ("sample --duration 100ms".into(), api(node)),
        ("probe".into(), api(node)),
        ("freeze".into(), amqp(node)),
        ("thaw".into(), api(node)),
    ] {
        let ways = [way];
        let ran = journal.run(&line, &ways).run();
        assert!(
            ran.stdout
                .lines()
                .next()
                .is_some_and(|first| first.ends_with(" Cluster: \"production\".")),
            "{ran:?}"
        );
        // The binding is gone by now.
        if !line.starts_with("unbind") {
            assert_eq!(
                journal.run(&line, &ways).json().value()["cluster"],
                "production",
                "{line}"
            );
        }
    }
    for line in [
        "publish --batch -",
        "publish --batch - --dry-run",
        "probe --restore",
    ] {
        journal
            .run(line, &[api(node)])
            .stdin(r#"{"exchange": "amq.topic", "routing_key": "k"}"#)
            .run()
            .says(&["Cluster: \"production\"."]);
    }
}

fn mixed_addresses_are_refused(meant: &Node, other: &Node) {
    let journal = Journal(Scratch::new());
    let mixtures = [
        [api(meant), amqp(other)],
        [dist(meant), amqp(other)],
        [dist(other), api(meant)],
    ];
    let writes = [
        PUBLISH,
        BIND,
        "delete-exchange --name x",
        "repair --apply",
        "probe",
        "sample",
    ];
    for ways in &mixtures {
        for write in writes {
            journal.run(write, ways).run().exits(4).says(&[
                "\"production\"",
                "\"unrouted-lab\"",
                "Nothing was changed",
            ]);
        }
    }
    journal.run(BIND, &[ctl(meant), api(other)]).run().exits(4);
    let config = format!(
        "[connections.eu]\namqp = {:?}\ncluster_name = 'production'",
        other.amqp_uri()
    );
    let forwarded = journal
        .run(PUBLISH, &[])
        .args(["--connection", "eu", "--config"])
        .file("config.toml", config);
    forwarded.run().exits(4).says(&["`cluster_name`"]);
    let outcomes: Vec<Value> = journal
        .entries()
        .iter()
        .map(|entry| entry["outcome"].clone())
        .collect();
    assert_eq!(outcomes, vec!["refused"; mixtures.len() * writes.len() + 2]);

    for (node, exit) in [(meant, 0), (other, 2)] {
        let config = format!(
            "[connections.eu]\napi = {:?}\ncluster_name = 'production'",
            node.api_url()
        );
        let check =
            unrouted("check --declared-only --connection eu --config").file("config.toml", config);
        check.run().exits(exit).says(&["\"production\""]);
    }

    unrouted("check")
        .args(dist(other))
        .args(api(meant))
        .run()
        .exits(2)
        .says(&["but the API to cluster \"production\""]);

    // A way that is down, and that the write does not use, does not stop it.
    let not_the_api = vec![
        "--api".into(),
        format!("http://127.0.0.1:{}", meant.prometheus_port),
    ];
    journal
        .run("repair --apply", &[dist(meant), not_the_api])
        .run()
        .exits(0);
}

async fn a_hidden_listener_is_not_guessed(node: &Node) {
    node.api(
        "PUT",
        "users/app",
        Some(json!({"password": "app", "tags": "management"})),
    )
    .await
    .unwrap();
    let everything = json!({"configure": ".*", "write": ".*", "read": ".*"});
    node.api("PUT", "permissions/%2F/app", Some(everything))
        .await
        .unwrap();
    let journal = Journal(Scratch::new());
    let as_app = |line, ways: &[_]| {
        journal
            .run(line, ways)
            .env("UNROUTED_USERNAME", "app")
            .env("UNROUTED_PASSWORD", "app")
    };
    for write in [PUBLISH, BIND] {
        as_app(write, &[api(node)])
            .run()
            .exits(2)
            .says(&["shows no listeners", "--amqp"]);
    }
    let binding = "--source amq.topic --destination q";
    let bind = format!("bind {binding}");
    let unbind = format!("unbind {binding}");
    as_app(&bind, &[api(node), amqp(node)]).run().exits(0);
    as_app(&unbind, &[api(node), dist(node)]).run().exits(0);
}

fn a_refused_login_is_journalled(node: &Node) {
    let journal = Journal(Scratch::new());
    let wrong = |line, way| {
        let run = journal
            .run(line, &[way])
            .env("UNROUTED_PASSWORD", "hunter2")
            .env("UNROUTED_COOKIE", "hunter2");
        run.run().exits(2);
        let entry = journal.entries().pop().unwrap();
        assert!(!entry.to_string().contains("hunter2"));
        assert!(
            text(&entry["summary"]).to_lowercase().contains("refused"),
            "{entry}"
        );
        format!("{} {}", text(&entry["action"]), text(&entry["outcome"]))
    };
    for way in [api(node), amqp(node)] {
        assert_eq!(wrong(BIND, way.clone()), "bind failed");
        assert_eq!(wrong(PUBLISH, way), "publish failed");
    }
    assert_eq!(wrong("probe", api(node)), "probe failed");
    assert_eq!(wrong("sample", api(node)), "sample failed");
    assert_eq!(
        wrong("repair --apply", vec!["--dist".into(), node.dist_address()]),
        "repair failed"
    );
    assert_eq!(journal.entries().len(), 7);
}

/// How many of our writes wait on the node for the lock that all of them take.
async fn waiting_writes(node: &Node) -> String {
    let count = "length([P || P <- processes(), {current_stacktrace, Stack} <- [process_info(P, current_stacktrace)],
        lists:keymember(global, 1, Stack), lists:keymember(erl_eval, 1, Stack)]).";
    node.ctl(&["eval", count]).await.unwrap().trim().into()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_over_dist_does_not_get_the_messages_of_one_that_was_killed() {
    let cluster = start(ANY, None, 1).await;
    let node = &cluster.nodes()[0];
    let mut client = prepared(node).await;
    let hold =
        "register(holder, spawn(fun() -> global:set_lock({unrouted_write, self()}, [node()]),
        receive release -> ok end end)).";
    node.ctl(&["eval", hold]).await.unwrap();

    // The first run's script gives up after its timeout, and tells that to a name which the second run has by then.
    let (mut killed, _home) = unrouted(BIND)
        .args(["--timeout", "12s"])
        .args(dist(node))
        .spawn();
    until("the first run waits", async || {
        waiting_writes(node).await == "1"
    })
    .await;
    killed.kill().unwrap();
    killed.wait().unwrap();
    let (next, _home) = unrouted(BIND).args(dist(node)).spawn();
    until("both runs wait", async || waiting_writes(node).await == "2").await;
    until("the first run's script has ended", async || {
        waiting_writes(node).await != "2"
    })
    .await;
    node.ctl(&["eval", "holder ! release."]).await.unwrap();

    let output = next.wait_with_output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    assert!(client.reaches("amq.direct", "k", NONE, "q").await.unwrap());
}
