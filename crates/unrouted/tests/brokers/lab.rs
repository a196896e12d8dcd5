//! `unrouted lab`, as a user runs it.

use std::net::TcpStream;
use std::path::Path;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::support::{Run, eventually, set, text, unrouted};

/// The lab keeps its servers under the real home, so that they are installed once.
fn lab(line: &str) -> Run {
    std::env::vars()
        .filter(|(name, _)| !name.starts_with("UNROUTED_") || name == "UNROUTED_LAB_DIR")
        .fold(unrouted(line), |run, (name, value)| run.env(&name, value))
}

#[test]
fn the_lab_starts_breaks_on_request_and_leaves_nothing_behind() {
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let (mut child, _home) = lab("lab up --format json").spawn();
        let started: Value = serde_json::Deserializer::from_reader(child.stdout.as_mut().unwrap())
            .into_iter()
            .next()
            .unwrap()
            .unwrap();
        let [address, cookie] =
            ["dist", "cookie_file"].map(|field| text(&started["nodes"][0][field]));
        let check = || {
            unrouted("check --dist")
                .args([address, "--cookie-file", cookie])
                .json()
        };
        if signal == Signal::SIGINT {
            assert_eq!(check().exits(0).audit(), set::<&str>([]));
            let strays = || {
                unrouted("explain --exchange strays --dist")
                    .args([address, "--cookie-file", cookie])
                    .json()
                    .value()
            };
            eventually("traffic reaches the alternate exchange", || {
                strays()["trace"]["queues"][0]["ready"].as_u64() > Some(0)
            });
            let order = |line| lab(line).args(["--lab", text(&started["lab"])]).run();
            order("lab break restart").exits(2).says(&["--nodes 3"]);
            order("lab break trie-binding --queue nobody")
                .exits(2)
                .says(&["nothing was there to damage"]);
            order("lab break trie-binding").exits(0);
            assert_eq!(
                check().exits(1).audit(),
                set(["dead-binding / orders billing order.created.#"])
            );
        }

        kill(Pid::from_raw(child.id() as i32), signal).unwrap();
        assert_eq!(child.wait().unwrap().success(), signal == Signal::SIGINT);
        let is_gone = || {
            TcpStream::connect(address).is_err()
                && !Path::new(cookie)
                    .parent()
                    .unwrap()
                    .parent()
                    .unwrap()
                    .exists()
        };
        eventually("the lab is gone", is_gone);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_teaching_message_has_the_fate_that_it_is_said_to_have() {
    use unrouted_lab::Answer::{Confirmed, Nacked, Returned};
    let cluster = crate::start(crate::ANY, None, 1).await;
    let node = &cluster.nodes()[0];
    unrouted_lab::teaching::declare(node).await.unwrap();
    let mut client = unrouted_lab::Client::connect(node, "/").await.unwrap();
    let answers = unrouted_lab::teaching::publish_round(&mut client)
        .await
        .unwrap();
    assert_eq!(
        answers,
        [
            Confirmed, Confirmed, Confirmed, Returned, Confirmed, Returned, Confirmed, Nacked
        ]
    );
    for _ in 0..600 {
        if client.depth("dead-letters").await.unwrap() > 0 {
            break;
        }
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
    for queue in ["billing", "shipping", "strays", "printer", "dead-letters"] {
        assert_eq!(client.depth(queue).await.unwrap(), 1, "{queue}");
    }
}
