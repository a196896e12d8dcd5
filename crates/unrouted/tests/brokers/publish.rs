//! `publish` sends what it was given, and reports the broker's true answer.
//!
//! Most tests use the lab's example topology, `unrouted_lab::teaching`.

use amqprs::BasicProperties;
use amqprs::channel::ExchangeDeclareArguments;
use serde_json::{Value, json};
use unrouted_lab::{table, teaching};

use crate::harness::{
    RabbitVersion, TestBroker, TestClient, TestJournal, admin, amqp, api, dist, on_versions,
};
use crate::support::{Run, text, unrouted};

/// A broker with the lab's example topology.
async fn broker_with_examples() -> TestBroker {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    teaching::declare(broker.node()).await.unwrap();
    broker
}

fn publish(broker: &TestBroker, journal: &TestJournal, flags: &str) -> Run {
    let command = journal.command(&format!("publish {flags}"));
    command.args(api(broker.node()))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_confirmed_message_arrives_with_its_body_and_properties() {
    let broker = broker_with_examples().await;
    let journal = TestJournal::new();

    let ran = publish(
        &broker,
        &journal,
        "--exchange reports --persistent --message-id m1",
    )
    .args(["--header", "format=pdf", "--header", "n:int=3"])
    .stdin(*b"\x00\xff")
    .run();
    assert_eq!(
        ran.exits(0).stdout,
        "confirmed: the broker accepted it and did not return it. Cluster: \"unrouted-lab\".\n"
    );
    assert_eq!(journal.outcomes(), ["confirmed"]);

    let (properties, body) = broker.client().await.take_only_message("printer").await;
    assert_eq!(body, b"\x00\xff");
    // Delivery mode 2 is persistent.
    assert_eq!(properties.delivery_mode(), Some(2));
    assert_eq!(properties.content_type().unwrap(), "text/plain");
    assert_eq!(properties.message_id().unwrap(), "m1");
    let headers = table(&json!({"format": "pdf", "n": 3}));
    assert_eq!(properties.headers(), Some(&headers));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_message_that_no_queue_takes_gets_the_brokers_own_answer() {
    let broker = broker_with_examples().await;
    let journal = TestJournal::new();
    let answer_to = |flags| publish(&broker, &journal, flags).json().exits(1).value();

    let misspelt = answer_to("--exchange jobs --routing-key resise");
    assert_eq!(misspelt["outcome"], "returned");
    // 312 is AMQP's NO_ROUTE.
    assert_eq!(misspelt["reply_code"], 312);
    assert_eq!(misspelt["hints"][0]["cause"], "one-word-off");

    let to_a_full_queue = answer_to("--exchange jobs --routing-key export");
    assert_eq!(to_a_full_queue["outcome"], "nacked");
    assert_eq!(to_a_full_queue["reply_code"], Value::Null);
    assert_eq!(to_a_full_queue["hints"][0], Value::Null);

    let to_no_exchange = answer_to("--exchange nowhere");
    assert_eq!(to_no_exchange["outcome"], "channel-error");
    assert_eq!(to_no_exchange["reply_code"], 404);
    assert_eq!(to_no_exchange["hints"][0], Value::Null);

    assert_eq!(journal.outcomes(), ["returned", "nacked", "channel-error"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_message_for_an_internal_exchange_is_refused() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let mut inner = ExchangeDeclareArguments::new("inner", "fanout");
    broker
        .client()
        .await
        .declare_exchange(inner.internal(true))
        .await;
    let journal = TestJournal::new();

    let through_api = publish(&broker, &journal, "--exchange inner")
        .run()
        .exits(1);
    through_api.says(&["not sent, because exchange \"inner\" is internal"]);
    assert_eq!(journal.outcomes(), ["refused"]);

    // AMQP alone cannot show that the exchange is internal, so the broker is the one to refuse.
    let through_amqp = unrouted("publish --exchange inner").args(amqp(broker.node()));
    through_amqp.run().exits(1).says(&["403", "internal"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn node_access_alone_is_not_enough_to_publish() {
    let broker = broker_with_examples().await;
    let publish = unrouted("publish --exchange orders").args(dist(broker.node()));
    publish.run().exits(2).says(&["--amqp"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn each_line_of_a_batch_gets_its_own_answer() {
    let broker = broker_with_examples().await;
    let journal = TestJournal::new();
    let mut lines = String::new();
    for round in 0..100 {
        for (exchange, key) in [
            ("orders", "order.created"),
            ("metrics", "cpu"),
            ("jobs", "export"),
            ("gone", ""),
        ] {
            let line = json!({"exchange": exchange, "routing_key": key, "body": {"n": round}});
            lines += &format!("{line}\n");
        }
    }

    let batch = publish(&broker, &journal, "--batch -").stdin(lines);
    let answers = batch.json().exits(1).lines();
    let outcomes: Vec<&str> = answers.iter().map(|line| text(&line["outcome"])).collect();
    let one_round = ["confirmed", "returned", "nacked", "channel-error"];
    assert_eq!(outcomes, one_round.repeat(100));
    assert_eq!(journal.outcomes(), ["mixed"]);

    let body_of = |round| json!({"n": round}).to_string().into_bytes();
    let expected: Vec<Vec<u8>> = (0..100).map(body_of).collect();
    assert_eq!(broker.client().await.take_bodies("billing").await, expected);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_stops_at_a_line_that_cannot_be_read() {
    let broker = broker_with_examples().await;
    let journal = TestJournal::new();

    publish(&broker, &journal, "--batch -")
        // CSV: a header, a message for `printer`, a line with too few cells, and another message.
        .stdin("exchange,routing_key\n,printer\nbroken\n,printer\n")
        .run()
        .exits(2)
        .says(&["line 3 and those after it were not sent"]);
    assert_eq!(broker.client().await.depth("printer").await, 1);
    assert_eq!(journal.outcomes(), ["mixed"]);
}

on_versions!(a_reply_to_a_requester_that_has_gone_is_not_said_to_be_in_a_queue: on_4_2_5);
async fn a_reply_to_a_requester_that_has_gone_is_not_said_to_be_in_a_queue(version: RabbitVersion) {
    const REPLY_TO: &str = "amq.rabbitmq.reply-to";
    let broker = TestBroker::shared(version).await;
    let mut responder = broker.client().await;
    responder.queue("requests").await;
    let mut requester = broker.client().await;
    let _replies = requester.consume(REPLY_TO).await;
    let properties = BasicProperties::default().with_reply_to(REPLY_TO).finish();
    requester.send("", "requests", properties, b"").await;
    requester.close_channel().await;
    responder.wait_for_depth("requests", 1).await;
    let (request, _body) = responder.take_only_message("requests").await;
    let reply_key = request.reply_to().unwrap().as_str();

    // Both keys are confirmed. Only the reply gets the warning; `requests` is a real queue.
    for key in [reply_key, "requests"] {
        let single = unrouted("publish --exchange= --body b --routing-key").args([key]);
        let line = json!({"exchange": "", "routing_key": key, "body": "b"});
        let batch = unrouted("publish --batch -").stdin(line.to_string());
        for command in [single, batch] {
            let ran = command.args(amqp(broker.node())).run();
            let ran = ran.exits(0).says(&["confirmed"]);
            assert!(!ran.stdout.contains("queue"), "{}", ran.stdout);
            let has_warned = ran.stderr.contains("after the requester has gone");
            assert_eq!(has_warned, key == reply_key, "{}", ran.stderr);
        }
    }
}

on_versions!(the_only_vhost_is_used_if_none_is_named: on_3_8_19, on_3_13_7, on_4_2_5);
async fn the_only_vhost_is_used_if_none_is_named(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = TestClient::in_new_vhost(node, "shop").await;
    client.bound_queue("amq.direct", "q", "k").await;
    admin::delete(node, "vhosts/%2F").await;

    let publish = unrouted("publish --exchange amq.direct --routing-key k --body only");
    publish.args(api(node)).run().exits(0);
    assert_eq!(client.depth("q").await, 1);
}
