//! `unrouted lab` as a user runs it, and the lab's own client.
//!
//! A lab is a throwaway RabbitMQ on this machine, with example messages and ways to break bindings.

use std::net::TcpStream;
use std::path::Path;

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use unrouted_lab::Answer::{Confirmed, Nacked, Returned};
use unrouted_lab::teaching;

use crate::harness::{RabbitVersion, TestBroker, on_versions};
use crate::support::{Background, Ran, Run, eventually, interruptible, set, text, unrouted};

/// Prepares a command with the real home and environment, where the servers are installed.
fn lab_command(line: &str) -> Run {
    let mut run = interruptible(line);
    for (name, value) in std::env::vars() {
        if !name.starts_with("UNROUTED_") || name == "UNROUTED_LAB_DIR" {
            run = run.env(&name, value);
        }
    }
    run
}

/// A running `unrouted lab up`.
struct RunningLab {
    process: Background,
    id: String,
    dist_address: String,
    cookie_file: String,
}

impl RunningLab {
    fn start() -> Self {
        let mut process = Background::start(lab_command("lab up --format json"));
        let description: Value = loop {
            process.wait_for_lines(1);
            if let Ok(complete) = serde_json::from_str(&process.stdout) {
                break complete;
            }
        };
        let node = &description["nodes"][0];
        Self {
            process,
            id: text(&description["lab"]).into(),
            dist_address: text(&node["dist"]).into(),
            cookie_file: text(&node["cookie_file"]).into(),
        }
    }

    /// Runs a command with node access, and asks for JSON.
    fn read(&self, line: &str) -> Ran {
        unrouted(line)
            .args(["--dist", &self.dist_address])
            .args(["--cookie-file", &self.cookie_file])
            .json()
    }

    fn break_bindings(&self, how: &str) -> Ran {
        lab_command(&format!("lab break {how} --lab {}", self.id)).run()
    }

    fn wait_until_nothing_is_left(&self) {
        // The cookie file is two levels below the lab's folder.
        let lab_folder = Path::new(&self.cookie_file).ancestors().nth(2).unwrap();
        eventually("the lab's files are removed", || !lab_folder.exists());
        eventually("the lab's node has stopped", || {
            TcpStream::connect(&self.dist_address).is_err()
        });
    }
}

#[test]
fn the_lab_starts_breaks_on_request_and_cleans_up_after_ctrl_c() {
    let mut lab = RunningLab::start();
    lab.read("check").exits(0).finds_no_damage();
    eventually("traffic reaches the alternate exchange", || {
        let explanation = lab.read("explain --exchange strays").value();
        explanation["trace"]["queues"][0]["ready"].as_u64() > Some(0)
    });

    // This lab has one node, and the restart fault needs three.
    lab.break_bindings("restart").exits(2).says(&["--nodes 3"]);
    let missing_binding = lab.break_bindings("trie-binding --queue nobody");
    missing_binding.exits(2).says(&["found nothing to damage"]);
    lab.break_bindings("trie-binding").exits(0);
    assert_eq!(
        lab.read("check").exits(1).damage_findings(),
        set(["dead-binding / orders billing order.created.#"])
    );

    lab.process.signal(Signal::SIGINT);
    assert!(lab.process.wait().success());
    lab.wait_until_nothing_is_left();
}

#[test]
fn the_lab_leaves_nothing_behind_after_kill_9() {
    let mut lab = RunningLab::start();
    lab.process.signal(Signal::SIGKILL);
    lab.process.dies_of(Signal::SIGKILL);
    lab.wait_until_nothing_is_left();
}

#[tokio::test(flavor = "multi_thread")]
async fn each_example_message_does_what_the_lab_says() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    teaching::declare(node).await.unwrap();
    let mut client = broker.client().await;

    let answers = teaching::publish_round(&mut client.inner).await.unwrap();
    // One answer for each of `teaching::MESSAGES`, in order.
    let expected = [
        Confirmed, Confirmed, Confirmed, Returned, Confirmed, Returned, Confirmed, Nacked,
    ];
    assert_eq!(answers, expected);
    client.wait_for_depth("dead-letters", 1).await;
    for queue in ["billing", "shipping", "strays", "printer", "dead-letters"] {
        assert_eq!(client.depth(queue).await, 1, "{queue}");
    }
}

on_versions!(drain_returns_every_message_once_and_in_order: on_3_8_19, on_3_13_7, on_4_2_5);
async fn drain_returns_every_message_once_and_in_order(version: RabbitVersion) {
    // A quorum queue delivers at most 2,000 messages before it waits for acknowledgements.
    let mut bodies: Vec<Vec<u8>> = (0..2500).map(|n: u32| n.to_string().into()).collect();
    // The first and the last message have an empty body, and must be returned too.
    bodies[0].clear();
    bodies[2499].clear();
    let broker = TestBroker::shared(version).await;

    for kind in ["classic", "quorum"] {
        let mut client = broker.client().await;
        client
            .queue_with(kind, &json!({"x-queue-type": kind}))
            .await;
        for body in &bodies {
            client.send("", kind, Default::default(), body).await;
        }
        client.wait_for_depth(kind, bodies.len()).await;

        assert!(client.take_bodies(kind).await == bodies, "{kind}");
        assert!(client.take_bodies(kind).await.is_empty(), "{kind}");
    }
}
