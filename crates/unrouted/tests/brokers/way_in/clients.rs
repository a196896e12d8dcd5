//! Publishes batch lines with real clients, and finds out where each message landed.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use unrouted_lab::Node;

use super::VHOST;
use crate::harness::admin;
use crate::support::{items, text, unrouted};

/// Debian's packages of the clients are installed for this interpreter only.
const PYTHON: &str = "/usr/bin/python3";

/// What the client of each line saw: `{"saw": ..., "detail": ...}`.
pub(super) async fn publish(node: &Node, lines: &[Value]) -> Vec<Value> {
    let has_protocol = |line: &&Value| line["protocol"].is_string();
    let for_python: Vec<&Value> = lines.iter().filter(has_protocol).collect();
    let mut from_python = run_python(node, &for_python).await.into_iter();
    let results = lines.iter().map(|line| {
        if has_protocol(&line) {
            from_python.next().unwrap()
        } else {
            publish_by_amqp091(node, line)
        }
    });
    results.collect()
}

async fn run_python(node: &Node, lines: &[&Value]) -> Vec<Value> {
    let mut child = Command::new(PYTHON)
        .arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/clients/publish.py"
        ))
        .arg(VHOST)
        .arg(port_of(node, "mqtt").await)
        .arg(port_of(node, "stomp").await)
        .arg(node.amqp_port.to_string())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("scripts/test installs Python and the clients");
    let input: String = lines.iter().map(|line| format!("{line}\n")).collect();
    let mut stdin = child.stdin.take().unwrap();
    std::thread::spawn(move || stdin.write_all(input.as_bytes()));
    let output = child.wait_with_output().unwrap();
    let stdout = String::from_utf8(output.stdout).unwrap();
    assert!(
        output.status.success(),
        "the clients failed after:\n{stdout}"
    );
    let parse = |line| serde_json::from_str(line).unwrap();
    stdout.lines().map(parse).collect()
}

async fn port_of(node: &Node, protocol: &str) -> String {
    let overview = admin::get(node, "overview").await;
    let mut listeners = items(&overview["listeners"]).iter();
    let listener = listeners.find(|listener| listener["protocol"] == protocol);
    listener.unwrap()["port"].to_string()
}

fn publish_by_amqp091(node: &Node, line: &Value) -> Value {
    let (user, password) = (text(&line["user"]), text(&line["password"]));
    let uri = format!(
        "amqp://{user}:{password}@127.0.0.1:{}/{VHOST}",
        node.amqp_port
    );
    let ran = unrouted("publish --batch - --amqp")
        .args([uri])
        .stdin(line.to_string())
        .json();
    let saw = match ran.lines().first().map(|answer| text(&answer["outcome"])) {
        Some("confirmed") => "accepted",
        Some("returned") => "unroutable",
        _ => "refused",
    };
    json!({"saw": saw, "detail": format!("{}{}", ran.stdout, ran.stderr)})
}

/// Empties every queue. The body of each message is the index of its line.
pub(super) async fn queues_of_each_line(node: &Node, lines: usize) -> Vec<BTreeSet<String>> {
    let mut reached = vec![BTreeSet::new(); lines];
    // Our AMQP 0-9-1 client cannot read the binary headers that the AMQP 1.0 plugin adds.
    let take_all = json!({"count": lines, "ackmode": "ack_requeue_false", "encoding": "auto"});
    for queue in items(&admin::get(node, &format!("queues/{VHOST}")).await) {
        let name = text(&queue["name"]);
        let path = format!("queues/{VHOST}/{}/get", admin::path_segment(name));
        for message in items(&admin::post(node, &path, take_all.clone()).await) {
            let index: usize = text(&message["payload"]).parse().unwrap();
            reached[index].insert(name.to_owned());
        }
    }
    reached
}
