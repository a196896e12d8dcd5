//! `unbind` says whether other bindings still route the messages of the one that it removed.
//!
//! A dead binding is listed, but is missing from a node's routing table.

use crate::harness::{
    Flags, RabbitVersion, TestBroker, api, dist, kill_topic_binding, on_versions, repair_all,
};
use crate::support::{Ran, unrouted};

#[track_caller]
fn unbind(key: &str, access: &Flags) -> Ran {
    let line = format!("unbind --source events --destination q --routing-key {key} --reason r");
    unrouted(&line).args(access).run().exits(0)
}

on_versions!(an_unbind_says_which_messages_are_still_routed:
    on_3_8_19, on_3_10_8, on_3_13_7, on_4_1_3, on_4_2_5);
async fn an_unbind_says_which_messages_are_still_routed(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let mut client = broker.client().await;
    client.exchange("events", "topic").await;

    for access in [api(broker.node()), dist(broker.node())] {
        for key in ["m.created", "m.#", "m.*"] {
            client.bound_queue("events", "q", key).await;
        }

        unbind("m.created", &access)
            .says(&["DONE:", "are still routed to queue \"q\""])
            .never_says("no longer routed");
        assert!(client.reaches("events", "m.created", "q").await);

        unbind("m.#", &access).says(&["only some are still routed to queue \"q\""]);
        assert!(client.reaches("events", "m.created", "q").await);
        assert!(!client.reaches("events", "m.created.eu", "q").await);

        unbind("m.*", &access).says(&["are no longer routed to queue \"q\""]);
        assert!(!client.reaches("events", "m.created", "q").await);
    }
}

on_versions!(a_dead_binding_is_not_said_to_route_in_place_of_the_removed_one:
    on_3_8_19, on_3_10_8, on_3_13_7, on_4_1_3, on_4_2_5);
async fn a_dead_binding_is_not_said_to_route_in_place_of_the_removed_one(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.exchange("events", "topic").await;
    client.bound_queue("events", "q", "m.created").await;
    client.bind("events", "q", "m.#").await;
    kill_topic_binding(node, "/", "events", "q", "m.#").await;

    unbind("m.created", &dist(node)).says(&["are no longer routed", "queue \"q\" no longer gets"]);
    assert!(!client.reaches("events", "m.created", "q").await);
    repair_all(node);
}
