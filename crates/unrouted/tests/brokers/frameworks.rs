//! A gate that was generated from a broker stays green when real Celery and STOMP clients restart.

use std::process::Stdio;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};
use unrouted_lab::Node;

use crate::harness::{RabbitVersion, TestBroker, admin, dist, on_versions};
use crate::support::{Scratch, items, text, unrouted, until};

const VHOST: &str = "frameworks";

/// A Celery worker and a STOMP subscriber, as the pod of this name would run them.
struct Application {
    _worker: Child,
    _subscriber: TcpStream,
}

async fn queue_names(node: &Node) -> Vec<String> {
    let queues = admin::get(node, &format!("queues/{VHOST}")).await;
    items(&queues)
        .iter()
        .map(|it| text(&it["name"]).to_owned())
        .collect()
}

async fn start_application(node: &Node, pod: &str) -> Application {
    let worker = Command::new("/usr/bin/python3")
        .args([
            "-m",
            "celery",
            "--broker",
            &format!("{}/{VHOST}", node.amqp_uri()),
        ])
        .args([
            "worker",
            "--pool=solo",
            "--task-events",
            &format!("--hostname=celery@{pod}"),
        ])
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap();

    let overview = admin::get(node, "overview").await;
    let mut listeners = items(&overview["listeners"]).iter();
    let port = &listeners.find(|it| it["protocol"] == "stomp").unwrap()["port"];
    let mut subscriber = TcpStream::connect(format!("127.0.0.1:{port}"))
        .await
        .unwrap();
    let frames = format!(
        "CONNECT\naccept-version:1.2\nhost:{VHOST}\nlogin:guest\npasscode:guest\n\n\0\
         SUBSCRIBE\nid:0\ndestination:/topic/news\nreceipt:subscribed\n\n\0"
    );
    subscriber.write_all(frames.as_bytes()).await.unwrap();
    let mut answers = Vec::new();
    while !String::from_utf8_lossy(&answers).contains("RECEIPT") {
        assert_ne!(subscriber.read_buf(&mut answers).await.unwrap(), 0);
    }

    until("the worker has declared its queues", async || {
        let bindings = admin::get(node, &format!("bindings/{VHOST}")).await;
        let has_binding_from = |source| items(&bindings).iter().any(|it| it["source"] == source);
        has_binding_from("celery")
            && has_binding_from("celeryev")
            && has_binding_from("celery.pidbox")
    })
    .await;
    Application {
        _worker: worker,
        _subscriber: subscriber,
    }
}

on_versions!(a_generated_gate_stays_green_when_clients_restart: on_3_13_7);
async fn a_generated_gate_stays_green_when_clients_restart(version: RabbitVersion) {
    let broker = TestBroker::shared_with_plugins(version).await;
    let node = broker.node();
    admin::add_vhost(node, VHOST).await;
    let live = |line: &str| unrouted(line).args(dist(node)).args(["--vhost", VHOST]);
    let application = start_application(node, "pod-a").await;

    let scratch = Scratch::new();
    let contracts = scratch.write("routes.toml", live("contracts").run().exits(0).stdout);
    let [before, after] = ["before.json", "after.json"].map(|name| scratch.path(name));
    live("snapshot").args(["--output", &before]).run().exits(0);
    let export = admin::get(node, &format!("definitions/{VHOST}")).await;
    let export = scratch.write("export.json", export.to_string());
    let old_queues = queue_names(node).await;
    assert_eq!(old_queues.len(), 4, "{old_queues:?}");

    drop(application);
    until("the clients' queues are gone", async || {
        queue_names(node).await == ["celery"]
    })
    .await;
    let repair = live("repair --apply --reason test").args(["--expect", &before]);
    repair.args(["--amqp", &node.amqp_uri()]).run().exits(0);
    assert_eq!(queue_names(node).await, ["celery"]);

    let application = start_application(node, "pod-b").await;
    for expected in [&contracts, &before, &export] {
        let gate = live("check --fail-on warning").args(["--expect", expected]);
        gate.run().exits(0);
    }
    live("snapshot").args(["--output", &after]).run().exits(0);
    unrouted("diff").args([&before, &after]).run().exits(0);

    drop(application);
    admin::delete(node, &format!("queues/{VHOST}/celery")).await;
    for expected in [&contracts, &before, &export] {
        live("check").args(["--expect", expected]).run().exits(1);
    }
    admin::delete(node, &format!("vhosts/{VHOST}")).await;
}
