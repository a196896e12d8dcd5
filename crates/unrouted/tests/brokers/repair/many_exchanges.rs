//! The repairs of several exchanges share their requests, and still fail one by one.

use super::steps::{RepairStep, assert_is_repaired, damage};
use crate::harness::{RabbitVersion, TestBroker, on_versions};
use crate::support::{Scratch, unrouted};

const EXCHANGES: [&str; 4] = ["a", "b", "c", "d"];

on_versions!(one_request_repairs_several_exchanges: on_3_13_7, on_4_2_5);
async fn one_request_repairs_several_exchanges(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    for deleted_meanwhile in [None, Some("b")] {
        for exchange in EXCHANGES {
            client.exchange(exchange, "topic").await;
            client.bound_queue(exchange, "q", "k").await;
            damage(node, "trie-binding", exchange, "q", "k").await;
        }
        let scratch = Scratch::new();
        let runs = scratch.path("runs");
        let rabbitmqctl = node.ctl_path();
        let mut script = format!("sh {rabbitmqctl:?} \"$@\"\necho >>{runs}\n");
        if let Some(exchange) = deleted_meanwhile {
            let step = RepairStep::CheckBridge as usize;
            script += &format!(
                "[ $(wc -l <{runs}) -ne {step} ] || sh {rabbitmqctl:?} eval \
                 'rabbit_exchange:delete({{resource, <<\"/\">>, exchange, <<\"{exchange}\">>}}, \
                 false, <<>>).'"
            );
        }
        let ctl = format!("sh {}", scratch.write("counting-ctl", script));
        let ran = unrouted("repair --apply --reason test --ctl")
            .args([ctl])
            .run();

        if deleted_meanwhile.is_some() {
            ran.says(&["did not finish the change"]);
        } else {
            ran.exits(0);
            // A last read and the list of bridges follow.
            assert_eq!(
                std::fs::read(&runs).unwrap().len(),
                RepairStep::RemoveBridge as usize + 2
            );
        }
        for exchange in EXCHANGES
            .into_iter()
            .filter(|it| Some(*it) != deleted_meanwhile)
        {
            assert!(client.reaches(exchange, "k", "q").await, "{exchange}");
        }
        assert_is_repaired(node);
    }
}
