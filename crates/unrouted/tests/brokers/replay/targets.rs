//! Each message goes where it belongs and nowhere else, or stays.

use amqprs::channel::{BasicConsumeArguments, BasicQosArguments};
use serde_json::{Value, json};

use super::{apply, declare_with_dead_letters, let_expire, plan, take_numbers};
use crate::harness::raw_client::{EXPIRATION, RawClient, RawMessage, USER_ID, sized};
use crate::harness::{
    RabbitVersion, TestBroker, TestClient, admin, amqp, dist, kill_topic_binding, on_versions,
    repair_all,
};
use crate::support::{items, set, text, unrouted, until};

fn obstacles(report: &Value) -> std::collections::BTreeSet<String> {
    let causes = items(&report["groups"])
        .iter()
        .map(|it| &it["obstacle"]["cause"]);
    set(causes.filter_map(Value::as_str))
}

on_versions!(a_dead_letter_goes_only_to_the_queue_that_it_died_in: on_3_8_19, on_3_13_7, on_4_2_5);
async fn a_dead_letter_goes_only_to_the_queue_that_it_died_in(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.queue("dead").await;
    for queue in ["gone", "billing"] {
        declare_with_dead_letters(&mut client, queue, "dead", json!({})).await;
    }
    client.bind("amq.topic", "billing", "#").await;
    client.bound_queue("amq.topic", "audit", "#").await;
    client.queue("copied").await;
    admin::set_user(node, "shop", "secret", "").await;
    admin::permit(node, "shop", "/", ".*").await;

    // The first message has nowhere to go, and must not hold up the others.
    let_expire(node, "gone", "dead", 0..1).await;
    admin::delete(node, "queues/%2F/gone").await;
    let with_cc = sized(b'A', &sized(b'S', b"copied"));
    let sent = [
        RawMessage::persistent("order.paid", 1).with_header("CC", with_cc.clone()),
        // This key is also the name of a queue.
        RawMessage::persistent("audit", 2).with(EXPIRATION, "600000"),
        RawMessage::persistent("order.paid", 3).with(USER_ID, "shop"),
    ];
    let mut raw = RawClient::log_in(node, "shop", "secret");
    raw.publish("amq.topic", sent.clone());
    raw.reject_all("billing");
    client.wait_for_depth("dead", 4).await;
    client.purge("audit").await;

    let planned = plan(node, "--queue dead").run().exits(1);
    planned.says(&[
        "move 3 of the 4",
        "x-unrouted-cc",
        "user_id moves",
        "is not restored",
    ]);
    plan(node, "--queue dead --apply").run().exits(4);
    let report = apply(node, "--queue dead").json().exits(1).value();
    assert_eq!(
        (&report["replayed"], &report["left"]),
        (&json!(3), &json!(1))
    );
    assert_eq!(obstacles(&report), set(["missing-queue"]));

    let arrived = raw.take_all("billing");
    let key_and_body = |message: &RawMessage| (message.key.clone(), message.body.clone());
    assert!(
        arrived
            .iter()
            .map(key_and_body)
            .eq(sent.iter().map(key_and_body))
    );
    assert_eq!(arrived[0].header("x-unrouted-cc"), Some(&with_cc[..]));
    assert_eq!(arrived[1].properties.get(&EXPIRATION), None);
    let user = arrived[2].header("x-unrouted-user-id");
    assert_eq!(user, Some(&sized(b'S', b"shop")[..]));
    for other in ["audit", "copied"] {
        assert_eq!(client.depth(other).await, 0, "{other}");
    }
    let exchanges = admin::get(node, "exchanges").await.to_string();
    assert!(!exchanges.contains("unrouted.replay"), "{exchanges}");

    apply(node, "--queue dead --to-queue audit").run().exits(0);
    assert_eq!(take_numbers(&mut client, "audit").await, [0]);
}

on_versions!(filters_choose_and_a_message_that_keeps_failing_stays: on_3_13_7);
async fn filters_choose_and_a_message_that_keeps_failing_stays(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.queue("dead").await;
    for queue in ["a", "b"] {
        declare_with_dead_letters(&mut client, queue, "dead", json!({})).await;
    }
    client.bind("amq.fanout", "b", "").await;
    let_expire(node, "a", "dead", 0..5).await;
    let mut raw = RawClient::connect(node);
    let numbered = RawMessage::persistent("us.paid", 7).with_header("n", vec![b'b', 3]);
    let others = [("eu.paid", 5), ("eu.sent", 6)].map(|(key, it)| RawMessage::persistent(key, it));
    raw.publish("amq.fanout", others.into_iter().chain([numbered]));
    raw.reject_all("b");
    client.wait_for_depth("dead", 8).await;

    for (filter, selected) in [
        ("--origin a", 5),
        ("--cause rejected", 3),
        ("--routing-key *.paid", 2),
        ("--header n:int=3", 1),
        ("--header n=3", 0),
        ("--older-than 1h", 0),
        ("--newer-than 1h --origin b", 3),
    ] {
        let report = plan(node, &format!("--queue dead {filter}"))
            .json()
            .exits(0)
            .value();
        assert_eq!(report["not_selected"], 8 - selected, "{filter}");
    }
    apply(node, "--queue dead --count 2 --rate 50")
        .run()
        .exits(0);
    assert_eq!(take_numbers(&mut client, "a").await, [0, 1]);

    for _ in 0..3 {
        apply(node, "--queue dead --routing-key eu.sent")
            .run()
            .exits(0);
        raw.reject_all("b");
        client.wait_for_depth("dead", 6).await;
    }
    let report = apply(node, "--queue dead").json().exits(1).value();
    assert_eq!(obstacles(&report), set(["replayed-too-often"]));
    assert_eq!(take_numbers(&mut client, "a").await, [2, 3, 4]);
    assert_eq!(take_numbers(&mut client, "b").await, [5, 7]);
    apply(node, "--queue dead --max-replays 4").run().exits(0);
    assert_eq!(take_numbers(&mut client, "b").await, [6]);
}

on_versions!(a_message_stays_if_it_would_expire_into_a_cycle: on_3_13_7);
async fn a_message_stays_if_it_would_expire_into_a_cycle(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    let brief = json!({"x-message-ttl": 50});
    client.queue("parking").await;
    declare_with_dead_letters(&mut client, "waiting", "parking", brief.clone()).await;
    declare_with_dead_letters(&mut client, "work", "waiting", brief).await;
    let_expire(node, "work", "parking", 0..5).await;

    let report = apply(node, "--queue parking --to-queue work")
        .json()
        .exits(1)
        .value();
    assert_eq!(obstacles(&report), set(["would-expire"]));
    // From the queue that they last died in, they expire straight into the source.
    apply(node, "--queue parking").run().exits(0);
    client.wait_for_depth("parking", 5).await;
}

on_versions!(a_target_with_a_short_ttl_gets_only_what_its_consumer_takes: on_3_13_7);
async fn a_target_with_a_short_ttl_gets_only_what_its_consumer_takes(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.queue("source").await;
    client
        .queue_with("brief", &json!({"x-message-ttl": 4000}))
        .await;
    let fill = || {
        RawClient::connect(node).publish("", (0..10).map(|it| RawMessage::persistent("source", it)))
    };
    let line = "--queue source --to-queue brief";
    let moved = |exit| apply(node, line).json().exits(exit).value()["replayed"].clone();

    let mut healthy = TestClient::connect(node, "/").await;
    let _deliveries = healthy.consume("brief").await;
    let is_counted = async || admin::get(node, "queues/%2F/brief").await["consumers"] == 1;
    until("the API shows the consumer", is_counted).await;
    fill();
    assert_eq!(moved(0), 10);

    // The API goes on showing a consumer for some seconds.
    healthy.close_channel().await;
    client.purge("brief").await;
    fill();
    assert_eq!(moved(1), 0);

    // This consumer takes one message and never acks it. The second one waits, and the rest stay.
    let channel = healthy.channel().await;
    channel
        .basic_qos(BasicQosArguments::new(0, 1, false))
        .await
        .unwrap();
    let _stuck = channel
        .basic_consume_rx(BasicConsumeArguments::new("brief", ""))
        .await
        .unwrap();
    until("the replay sees the consumer", async || moved(1) != 0).await;
    assert_eq!(client.depth("source").await, 8);
}

on_versions!(a_full_target_loses_nothing: on_3_13_7, on_4_2_5);
async fn a_full_target_loses_nothing(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    let mut raw = RawClient::connect(node);
    for (number, limits) in [
        json!({"x-max-length": 5}),
        json!({"x-max-length": 5, "x-queue-type": "quorum"}),
        json!({"x-max-length": 5, "x-overflow": "reject-publish"}),
        json!({"x-max-length-bytes": 10}),
        json!({"x-max-length-bytes": 10, "x-overflow": "reject-publish"}),
        json!({"x-message-ttl": 1000}),
    ]
    .into_iter()
    .enumerate()
    {
        let (source, target) = (format!("source{number}"), format!("target{number}"));
        client.queue(&source).await;
        client.queue_with(&target, &limits).await;
        raw.publish("", (10..40).map(|it| RawMessage::persistent(&source, it)));
        let line = format!("--queue {source} --to-queue {target}");
        let report = apply(node, &line).json().exits(1).value();

        let mut all = take_numbers(&mut client, &target).await;
        let fit = if limits["x-message-ttl"].is_null() {
            5
        } else {
            0
        };
        assert_eq!(
            (all.len(), &report["replayed"]),
            (fit, &json!(fit)),
            "{limits}"
        );
        all.extend(take_numbers(&mut client, &source).await);
        assert_eq!(all, Vec::from_iter(10..40), "{limits}");
    }

    // With a consumer, all of them fit in turn.
    raw.publish("", (0..30).map(|it| RawMessage::persistent("source0", it)));
    let mut deliveries = client.consume("target0").await;
    apply(node, "--queue source0 --to-queue target0")
        .run()
        .exits(0);
    for number in 0..30 {
        let body = deliveries.recv().await.unwrap().content.unwrap();
        assert_eq!(body, number.to_string().as_bytes());
    }
}

on_versions!(a_caught_message_waits_until_its_exchange_routes_it_safely: on_3_13_7, on_4_2_5);
async fn a_caught_message_waits_until_its_exchange_routes_it_safely(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.bound_queue("amq.fanout", "strays", "").await;
    let netted = json!({"alternate-exchange": "amq.fanout"});
    client.exchange_with("orders", "topic", &netted).await;
    client.queue("billing").await;
    // This exchange has given its message to `audit` before `orders` could not route it.
    client.exchange("front", "fanout").await;
    client.bound_queue("front", "audit", "").await;
    client.bind_exchange("front", "orders", "").await;
    let mut raw = RawClient::connect(node);
    raw.publish("front", [RawMessage::persistent("paid", 0)]);
    raw.publish("amq.fanout", [RawMessage::persistent("paid", 1)]);
    raw.publish("orders", [RawMessage::persistent("paid", 2)]);
    let with_node_access = || {
        let replay = unrouted("replay --queue strays --apply --reason test");
        replay
            .args(dist(node))
            .args(amqp(node))
            .json()
            .exits(1)
            .value()
    };

    let causes = obstacles(&with_node_access());
    assert_eq!(causes, set(["still-unroutable", "unknown-origin"]));
    client.bind("orders", "billing", "paid").await;
    kill_topic_binding(node, "/", "orders", "billing", "paid").await;
    assert!(obstacles(&with_node_access()).contains("dead-binding"));
    repair_all(node);
    let report = with_node_access();
    assert_eq!(
        obstacles(&report),
        set(["unknown-origin", "would-duplicate"])
    );
    let moved = items(&report["groups"])
        .iter()
        .find(|it| it["replayed"] == 1);
    assert_eq!(text(&moved.unwrap()["to_exchange"]), "orders");

    assert_eq!(take_numbers(&mut client, "billing").await, [2]);
    assert_eq!(take_numbers(&mut client, "audit").await, [0]);
    assert_eq!(take_numbers(&mut client, "strays").await, [0, 1]);
}
