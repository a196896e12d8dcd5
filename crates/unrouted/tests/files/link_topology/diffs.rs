//! `diff` compares links, and follows them to the queues that gain or lose messages.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{export, federated_stock, shovel, tills, upstream_with_link_objects};
use crate::support::{Ran, items, set, text, unrouted};

fn diff(before: &Value, after: &Value) -> Ran {
    unrouted("diff --fail-on effect")
        .file("before.json", before.to_string())
        .file("after.json", after.to_string())
        .json()
}

/// Each effect as `effect exchange>queue key`.
fn effects(ran: &Ran) -> BTreeSet<String> {
    let describe = |effect: &Value| {
        let [direction, exchange, queue, key] =
            ["effect", "exchange", "queue", "witness_key"].map(|field| text(&effect[field]));
        format!("{direction} {exchange}>{queue} {key}")
    };
    set(items(&ran.value()["effects"]).iter().map(describe))
}

#[test]
fn the_same_links_are_no_change() {
    let linked = tills(&[shovel(&json!({}))]);
    assert_eq!(
        diff(&linked, &linked).exits(0).value()["changes"],
        json!([])
    );
}

#[test]
fn a_new_password_is_no_change() {
    let with_password = |password: &str| {
        let uri = format!("amqp://robot:{password}@mq.example.com");
        tills(&[shovel(&json!({"dest-uri": uri}))])
    };
    let ran = diff(&with_password("old"), &with_password("new")).exits(0);
    assert_eq!(ran.value()["changes"], json!([]));
}

#[test]
fn the_queues_behind_a_removed_shovel_lose_their_messages() {
    let ran = diff(&tills(&[shovel(&json!({}))]), &tills(&[])).exits(1);
    assert_eq!(
        ran.value()["changes"],
        json!([{"vhost": "/", "object": "shovel", "change": "removed", "name": "to-hq"}])
    );
    assert_eq!(
        effects(&ran),
        set([
            "lost tills>receipts receipt.x",
            "lost tills>fraud receipt.void"
        ])
    );
    assert_eq!(ran.value()["complete"], true);
}

#[test]
fn a_changed_key_is_shown_with_what_it_does() {
    let rewriting = shovel(&json!({"dest-exchange-key": "receipt.all"}));
    let ran = diff(&tills(&[shovel(&json!({}))]), &tills(&[rewriting])).exits(1);
    assert_eq!(
        ran.value()["changes"][0]["fields"],
        json!([{
            "field": "destination",
            "before": r#"exchange "hq" with each message's own key"#,
            "after": r#"exchange "hq" with key "receipt.all""#,
        }])
    );
    assert_eq!(
        effects(&ran),
        set([
            "gained tills>receipts receipt",
            "lost tills>fraud receipt.void",
        ])
    );
}

#[test]
fn a_binding_that_a_shovel_makes_up_for_is_no_loss() {
    let bound = export(
        &json!([
            ["x", "tills", "topic"],
            ["q", "outbox"],
            ["b", "tills", "hq", "a.*"]
        ]),
        &[],
    );
    let entries = json!([
        ["x", "tills", "topic"],
        ["q", "hq"],
        ["b", "tills", "outbox", "a.*"]
    ]);
    let mut to_queue = shovel(&json!({"dest-queue": "hq"}));
    to_queue["value"]
        .as_object_mut()
        .unwrap()
        .remove("dest-exchange");

    let shovelled = diff(&bound, &export(&entries, &[to_queue]));
    assert_eq!(
        effects(&shovelled),
        set(["gained tills>outbox a.x", "gained >hq outbox"])
    );
    let unshovelled = diff(&bound, &export(&entries, &[]));
    assert_eq!(
        effects(&unshovelled),
        set(["gained tills>outbox a.x", "lost tills>hq a.x"])
    );
}

#[test]
fn a_downstream_binding_decides_what_comes_from_the_upstream() {
    let before = federated_stock("amqp:///%2F", "count.#");
    let ran = diff(&before, &federated_stock("amqp:///%2F", "count.*")).exits(1);
    let value = ran.value();
    let mut from_upstream = items(&value["effects"]).iter();
    assert_eq!(
        from_upstream.find(|effect| effect["vhost"] == "/").unwrap(),
        &json!({
            "vhost": "/",
            "exchange": "stock",
            "queue": "counts",
            "queue_vhost": "office",
            "effect": "lost",
            "witness_key": "count",
        })
    );
}

#[test]
fn a_change_to_a_link_with_another_broker_is_never_called_harmless() {
    let remote = json!({"dest-uri": "amqp://mq.example.com"});
    let without_shovel = diff(&tills(&[shovel(&remote)]), &tills(&[]));
    without_shovel.exits(3).says(&["mq.example.com:5672"]);

    let federated = federated_stock("amqp://mq.example.com", "#");
    let mut without_policy = federated.clone();
    without_policy["policies"] = json!([]);
    diff(&federated, &without_policy)
        .exits(3)
        .says(&["the federation of exchange"]);
    diff(&federated, &federated).exits(0);
}

#[test]
fn a_restart_of_a_federation_link_is_no_change_on_its_upstream() {
    let before = upstream_with_link_objects("A", "count.*");
    let restarted = diff(&before, &upstream_with_link_objects("B", "count.*")).exits(0);
    assert_eq!(restarted.value()["changes"], json!([]));

    let narrowed = diff(&before, &upstream_with_link_objects("B", "count.done")).exits(1);
    assert_eq!(
        effects(&narrowed),
        set(["lost stock>federation: stock -> far count.x"])
    );
}

#[test]
fn an_address_that_only_one_side_can_place_is_no_change() {
    let export = federated_stock("amqp://localhost/%2F", "#");
    let saved = unrouted("snapshot --output - --from -").stdin(export.to_string());
    let mut snapshot = saved.run().exits(0).value();
    snapshot["links"] = json!({
        "declared_elsewhere": [],
        "listeners": [{"node": "rabbit@localhost", "port": 5672}],
    });
    diff(&export, &snapshot).exits(0);
}
