//! Shovels that set an expiration, or that go on running after their objects were deleted.

use serde_json::{Value, json};
use unrouted_lab::Node;

use super::add_shovel;
use crate::harness::{TestClient, admin, check, declared_only, dist};
use crate::support::{Ran, eventually, unrouted};
use crate::two_clusters::{remove_links, wait_for_links};

fn explain(node: &Node, exchange: &str, queue: &str) -> Ran {
    let line = format!("explain --vhost / --exchange {exchange} --routing-key k --queue {queue}");
    unrouted(&line).args(dist(node)).run()
}

fn links_of(report: &Ran, rule: &str) -> Vec<Value> {
    let findings = report.findings(rule);
    findings.iter().map(|one| one["link"].clone()).collect()
}

pub(super) async fn follow_what_they_really_do(node: &Node, client: &mut TestClient) {
    remove_links(node).await;
    let to_late = json!({"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "late"});
    client.queue_with("timed", &to_late).await;
    client.queue("late").await;
    for name in ["unbound", "deleted", "timed"] {
        client.exchange(name, "topic").await;
        let mut shovel = json!({"src-exchange": name, "src-exchange-key": "#", "dest-queue": name});
        if name == "timed" {
            shovel["dest-publish-properties"] = json!({"expiration": "50"});
        }
        add_shovel(node, name, shovel).await;
    }
    wait_for_links(node, 3).await;
    for (exchange, queue) in [
        ("unbound", "unbound"),
        ("deleted", "deleted"),
        ("timed", "late"),
    ] {
        explain(node, exchange, queue).exits(0);
        client.publish(exchange, "k").await;
        client.wait_for_depth(queue, 1).await;
    }
    let healthy = check(node);
    assert!(links_of(&healthy, "link-down").is_empty());
    assert!(links_of(&healthy, "dead-end-link").is_empty());

    admin::delete(node, "exchanges/%2F/unbound").await;
    client.exchange("unbound", "topic").await;
    admin::delete(node, "queues/%2F/deleted").await;
    client.purge("unbound").await;
    client
        .publish_with("unbound", "k", &json!({}), b"lost")
        .await;
    let lost = explain(node, "unbound", "unbound").exits(1);
    lost.says(&["has lost its binding", "restart_shovel"]);
    let names_both = |report: Ran| {
        links_of(&report, "link-down") == ["unbound"]
            && links_of(&report, "dead-end-link") == ["deleted"]
    };
    assert!(names_both(check(node).exits(1)));
    eventually("the management API shows both faults", || {
        names_both(unrouted("check").args(declared_only(node)).json())
    });

    admin::rabbitmqctl(node, &["restart_shovel", "unbound"]).await;
    eventually("the restarted shovel is followed", || {
        explain(node, "unbound", "unbound").code == 0
    });
    client
        .publish_with("unbound", "k", &json!({}), b"moved")
        .await;
    client.wait_for_depth("unbound", 1).await;
    assert_eq!(client.take_bodies("unbound").await, [b"moved"]);
    remove_links(node).await;
}
