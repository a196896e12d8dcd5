//! A repair avoids the harm that a plain unbind and bind would do.
//!
//! A bridge is a temporary exchange that carries a binding's messages while a repair removes and
//! adds that binding. The fault `trie-binding` makes a topic binding dead: still listed, but
//! missing from the routing table. Twins are bindings that differ only in their arguments. In one
//! round, the test's publisher sends each of its messages once.

use amqprs::channel::{ExchangeDeclareArguments, QueueDeclareArguments, QueueUnbindArguments};
use amqprs::{DecimalValue, FieldValue};
use serde_json::json;

use super::publisher::{RepeatedMessage, SteadyPublisher, assert_has_every_round};
use super::steps::{damage, listed_objects, repair};
use crate::harness::{
    RabbitVersion, TestBroker, admin, api, dist, field_table, on_versions, repair_all,
};
use crate::support::items;

on_versions!(an_auto_delete_exchange_and_typed_arguments_survive: on_3_13_7, on_4_1_3);
async fn an_auto_delete_exchange_and_typed_arguments_survive(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    // The exchange's only binding leads to an exclusive queue, and JSON would change its types.
    let arguments = field_table([
        ("byte", FieldValue::b(3)),
        ("decimal", FieldValue::D(DecimalValue::new(1, 11))),
        ("void", FieldValue::V),
        ("raw", FieldValue::x(vec![255].try_into().unwrap())),
    ]);
    let mut client = broker.client().await;
    let mut exchange = ExchangeDeclareArguments::new("fleeting", "topic");
    client.declare_exchange(exchange.auto_delete(true)).await;
    let mut queue = QueueDeclareArguments::new("own");
    client.declare_queue(queue.exclusive(true)).await;
    client
        .bind_typed("fleeting", "own", "k", arguments.clone())
        .await;
    damage(node, "trie-binding", "fleeting", "own", "k").await;
    let before = listed_objects(node).await;

    repair_all(node);
    assert_eq!(listed_objects(node).await, before);
    assert!(client.reaches("fleeting", "k", "own").await);

    // The application's own unbind must still find the binding. The exchange then deletes itself.
    let mut unbind = QueueUnbindArguments::new("own", "fleeting", "k");
    unbind.arguments = arguments;
    client.channel().await.queue_unbind(unbind).await.unwrap();
    assert!(!admin::exists(node, "exchanges/%2F/fleeting").await);
    repair_all(node).says(&["nothing to repair"]);
}

on_versions!(an_alternate_exchange_gets_exactly_what_it_got_before: on_3_13_7, on_4_1_3);
async fn an_alternate_exchange_gets_exactly_what_it_got_before(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    let alternate = json!({"alternate-exchange": "amq.fanout"});
    client.exchange_with("netted", "topic", &alternate).await;
    client.bound_queue("netted", "dead", "a.b").await;
    client.bound_queue("netted", "other", "z.a.b").await;
    client.bound_queue("amq.fanout", "strays", "").await;
    damage(node, "trie-binding", "netted", "dead", "a.b").await;
    // `--exchange netted` must leave this damage for the second repair.
    client.bind("amq.topic", "dead", "elsewhere").await;
    damage(node, "trie-binding", "amq.topic", "dead", "elsewhere").await;
    let before = listed_objects(node).await;

    // Both keys end in the dead key, so both enter the bridge. Only the second has a binding.
    let messages = vec![
        RepeatedMessage::to("netted", "y.a.b"),
        RepeatedMessage::to("netted", "z.a.b"),
    ];
    let publisher = SteadyPublisher::start(broker.nodes(), messages).await;
    let ran = repair(dist(node)).args(["--exchange", "netted"]).json();
    let rounds = publisher.stop().await;

    assert_eq!(items(&ran.exits(0).value()["jobs"]).len(), 1);
    assert_has_every_round(&mut client, "strays", rounds).await;
    assert_has_every_round(&mut client, "other", rounds).await;
    assert!(client.reaches("netted", "a.b", "dead").await);
    repair_all(node);
    assert_eq!(listed_objects(node).await, before);
}

on_versions!(a_binding_that_its_twins_removal_killed_is_repaired: on_3_13_7, on_4_1_3);
async fn a_binding_that_its_twins_removal_killed_is_repaired(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    // Each exchange gets two bindings to `q`, and loses the second. That kills the first on a hash
    // ring, and before 4.2 also on a direct exchange with Khepri.
    client.exchange("hashed", "x-consistent-hash").await;
    client.bound_queue("hashed", "q", "1").await;
    client.bind("hashed", "q", "10").await;
    client.unbind("hashed", "q", "10").await;
    let twin = json!({"twin": true});
    client.bind("amq.direct", "q", "k").await;
    client.bind_with("amq.direct", "q", "k", &twin).await;
    client.unbind_with("amq.direct", "q", "k", &twin).await;
    let before = listed_objects(node).await;

    repair_all(node);
    assert_eq!(listed_objects(node).await, before);
    assert!(client.reaches("hashed", "any", "q").await);
    assert!(client.reaches("amq.direct", "k", "q").await);
}

on_versions!(a_repair_needs_an_exchange_that_exists: on_3_13_7);
async fn a_repair_needs_an_exchange_that_exists(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();

    let misspelt = repair(dist(node)).args(["--exchange", "amq.topc"]).run();
    misspelt.exits(2).says(&["no exchange \"amq.topc\""]);
    let through_api = repair(api(node)).args(["--exchange", "amq.topc"]).run();
    through_api.exits(2).says(&["no exchange \"amq.topc\""]);
}
