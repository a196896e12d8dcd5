//! `catch` keeps an exchange's unroutable messages, and changes nothing else.

use serde_json::{Value, json};
use unrouted_lab::{Answer, Node, teaching};

use crate::harness::{RabbitVersion, TestBroker, TestClient, admin, api, dist, on_versions};
use crate::support::{Run, items, unrouted};

fn write(node: &Node, line: &str) -> Run {
    unrouted(&format!("{line} --reason test")).args(api(node))
}

/// Everything that is declared, with the policy that each exchange has.
async fn declared(node: &Node) -> Vec<Value> {
    let mut objects = Vec::new();
    for list in [
        "policies",
        "bindings",
        "exchanges?columns=name,policy",
        "queues?columns=name",
    ] {
        objects.extend_from_slice(items(&admin::get(node, list).await));
    }
    objects
}

async fn publish_events(client: &mut TestClient, numbers: std::ops::Range<u8>, answer: Answer) {
    for number in numbers {
        let body = [number];
        let answered = client
            .publish_with("metrics", "cpu", &Value::Null, &body)
            .await;
        assert_eq!(answered, answer);
    }
}

on_versions!(the_labs_story_ends_with_every_event_in_its_queue_once: on_3_13_7, on_4_2_5);
async fn the_labs_story_ends_with_every_event_in_its_queue_once(version: RabbitVersion) {
    const BIND: &str = "bind --source metrics --destination refunds --routing-key";
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    teaching::declare(node).await.unwrap();
    let mut client = broker.client().await;
    write(node, &format!("{BIND} cpus")).run().exits(0);
    publish_events(&mut client, 0..1, Answer::Returned).await;

    let before = declared(node).await;
    let plan = unrouted("catch --exchange metrics").args(dist(node)).run();
    plan.exits(0)
        .says(&["PLAN:", "no longer a return", "some other queue takes"]);
    unrouted("catch --exchange metrics --apply")
        .args(api(node))
        .run()
        .exits(4);
    assert_eq!(declared(node).await, before);
    write(node, "catch --exchange metrics --apply")
        .run()
        .exits(0);
    publish_events(&mut client, 0..20, Answer::Confirmed).await;

    let replay = || write(node, "replay --queue unrouted.catch.metrics --apply").run();
    replay().exits(1).says(&["\"cpus\""]);
    write(node, &format!("{BIND} cpu")).run().exits(0);
    publish_events(&mut client, 20..30, Answer::Confirmed).await;
    let undo = || write(node, "catch --exchange metrics --undo --apply").run();
    undo().exits(4).says(&["still holds 20 messages"]);
    replay().exits(0);
    undo().exits(0);

    let events: Vec<u8> = client.take_bodies("refunds").await.concat();
    assert_eq!(events, Vec::from_iter((20..30).chain(0..20)));
    client.unbind("metrics", "refunds", "cpu").await;
    assert_eq!(declared(node).await, before);
    publish_events(&mut client, 0..1, Answer::Returned).await;
}

on_versions!(the_net_keeps_the_present_policy_and_touches_nothing_else: on_3_8_19, on_4_2_5);
async fn the_net_keeps_the_present_policy_and_touches_nothing_else(version: RabbitVersion) {
    const ODD: &str = "a.b+(é)$";
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    for exchange in [ODD, "axbb(é)", "a.b+(é)$.more"] {
        client.exchange(exchange, "topic").await;
    }
    // This policy would also make the caught messages expire at once.
    let definition = json!({"message-ttl": 0});
    let for_all = json!({"pattern": "", "priority": 7, "definition": definition});
    admin::put(node, "policies/%2F/all", for_all).await;
    let before = declared(node).await;
    let catch = |more: &str| write(node, &format!("catch --apply --exchange {ODD} {more}"));

    let report = catch("--max-length 2").json().exits(0).value();
    let net = format!("unrouted.catch.{ODD}");
    assert_eq!(report["other_policy"], "all");
    let policy = admin::get(node, &format!("policies/%2F/{}", admin::path_segment(&net))).await;
    assert_eq!(
        policy["definition"],
        json!({"message-ttl": 0, "alternate-exchange": net})
    );
    let after = declared(node).await;
    let changed: Vec<&Value> = before.iter().filter(|it| !after.contains(it)).collect();
    assert_eq!(changed, [&json!({"name": ODD, "policy": "all"})]);
    for answer in [Answer::Confirmed, Answer::Confirmed, Answer::Nacked] {
        assert_eq!(client.publish(ODD, "key").await, answer);
    }
    assert_eq!(client.publish("axbb(é)", "key").await, Answer::Returned);
    catch("").run().exits(0).says(&["OK:"]);
    assert_eq!(client.purge(&net).await, 2);
    catch("--undo").run().exits(0);
    assert_eq!(declared(node).await, before);

    let cap = json!({"pattern": "", "apply-to": "queues", "definition": {"max-length": 3}});
    admin::put(node, "operator-policies/%2F/cap", cap).await;
    let plan = unrouted("catch --exchange amq.topic").args(api(node)).run();
    plan.exits(0).says(&["max-length = 3"]);

    let own = json!({"alternate-exchange": "amq.fanout"});
    client.exchange_with("netted", "topic", &own).await;
    let refused = write(node, "catch --apply --exchange netted").run();
    refused
        .exits(4)
        .says(&["already has the alternate exchange"]);
    write(node, "catch --apply --exchange=").run().exits(4);
    write(node, "catch --apply --exchange absent")
        .run()
        .exits(2);
}
