//! Reported losses that only live clients or the broker's counts can show.

use amqprs::BasicProperties;
use serde_json::{Value, json};
use unrouted_lab::{Answer, Node};

use super::application::Application;
use super::{explain, risk};
use crate::harness::{Flags, RabbitVersion, TestBroker, TestClient, admin, api, dist, on_versions};
use crate::support::{text, unrouted, until};

on_versions!(live_clients_and_counts_name_the_cause: on_3_13_7, on_4_2_5);
async fn live_clients_and_counts_name_the_cause(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    // The broker's statistics come seconds late, so all cases are set up before any is asked about.
    overfill_a_queue(node, &mut client).await;
    let mut applications = share_queues(node, &mut client).await;
    applications.extend(block_a_single_active_consumer(node, &mut client).await);
    let [careless, careful] = publish_with_and_without_confirms(node, &mut client).await;
    applications.push(careful);

    for source in [dist(node), api(node)] {
        let full = ["policy \"cap\"", "no dead-letter exchange"];
        wait_for_risk(&source, "clicks", "queue-full", &full).await;
        let sharing = [
            "\"metering\" (user \"guest\", host 127.0.0.1)",
            "\"log-shipper\"",
        ];
        wait_for_risk(&source, "notices", "competing-consumers", &sharing).await;
        let stuck = ["\"hung\"", "whole prefetch of 1", "1 waiting consumer"];
        wait_for_risk(&source, "postings", "single-active-consumer", &stuck).await;
        wait_for_step(&source, "meters", "without them").await;

        for twin in ["clicks.all", "notices.own", "postings.shared"] {
            let answer = explain(&source, twin).exits(0).value();
            for cause in [
                "queue-full",
                "competing-consumers",
                "single-active-consumer",
            ] {
                assert_eq!(risk(&answer, cause), None, "{twin}");
            }
        }
    }
    wait_for_step(&dist(node), "meters.safe", "it uses confirms").await;
    // The API does not say which channel publishes to which exchange, so the careless one must go.
    careless.close().await;
    wait_for_step(&api(node), "meters.safe", "it uses confirms").await;
    // Only the API has lasting counts for each queue.
    wait_for_risk(&api(node), "clicks", "queue-full", &["15 of 20 messages"]).await;
    for application in applications {
        application.close().await;
    }
}

async fn wait_for_risk(source: &Flags, queue: &str, cause: &str, phrases: &[&str]) {
    let what = format!("{queue} has the risk {cause} with {phrases:?} by {source:?}");
    until(&what, async || {
        let message = risk(&explain(source, queue).exits(0).value(), cause);
        message.is_some_and(|message| phrases.iter().all(|phrase| message.contains(phrase)))
    })
    .await;
}

/// Waits until a step for this exchange has the phrase, and names the exchange's publisher.
async fn wait_for_step(source: &Flags, exchange: &str, phrase: &str) {
    let what = format!("{exchange} has the step {phrase:?} by {source:?}");
    let publisher = format!("connection \"{exchange} sender\"");
    until(&what, async || {
        let explain = unrouted("explain --exchange").args([exchange]).args(source);
        let answer = explain.json().exits(0).value();
        let mut steps = answer["next_steps"].as_array().unwrap().iter().map(text);
        steps.any(|step| step.contains(phrase) && step.contains(&publisher))
    })
    .await;
}

async fn publish(client: &mut TestClient, queue: &str, messages: usize) {
    for _ in 0..messages {
        assert_eq!(client.publish("", queue).await, Answer::Confirmed);
    }
}

async fn overfill_a_queue(node: &Node, client: &mut TestClient) {
    let policy =
        json!({"pattern": "^clicks$", "apply-to": "queues", "definition": {"max-length": 5}});
    admin::put(node, "policies/%2F/cap", policy).await;
    for (queue, kept) in [("clicks", 5), ("clicks.all", 20)] {
        client.queue(queue).await;
        publish(client, queue, 20).await;
        assert_eq!(client.depth(queue).await, kept);
    }
}

/// Two services share "notices", and two replicas of one service share "notices.own".
async fn share_queues(node: &Node, client: &mut TestClient) -> Vec<Application> {
    let mut applications = Vec::new();
    for (queue, names) in [
        ("notices", ["metering", "log-shipper"]),
        ("notices.own", ["mailer-1", "mailer-2"]),
    ] {
        client.queue(queue).await;
        let first = Application::consuming(node, names[0], queue, 0).await;
        let second = Application::consuming(node, names[1], queue, 0).await;
        publish(client, queue, 10).await;
        let both_have_half = async || first.waiting() == 5 && second.waiting() == 5;
        until("each consumer has half of the messages", both_have_half).await;
        applications.extend([first, second]);
    }
    applications
}

async fn block_a_single_active_consumer(node: &Node, client: &mut TestClient) -> Vec<Application> {
    let mut applications = Vec::new();
    for (queue, arguments, processed) in [
        ("postings", json!({"x-single-active-consumer": true}), 0),
        ("postings.shared", Value::Null, 9),
    ] {
        client.queue_with(queue, &arguments).await;
        // The twin's consumers are replicas, so that they do not compete as services.
        let names = match processed {
            0 => ["hung", "healthy"],
            _ => ["poster-1", "poster-2"],
        };
        let hung = Application::consuming(node, names[0], queue, 1).await;
        let mut healthy = Application::consuming(node, names[1], queue, 1).await;
        publish(client, queue, 10).await;
        for _ in 0..processed {
            healthy.take_and_acknowledge().await;
        }
        assert_eq!(client.depth(queue).await, 9 - processed);
        assert_eq!(healthy.waiting(), 0);
        applications.extend([hung, healthy]);
    }
    applications
}

async fn publish_with_and_without_confirms(
    node: &Node,
    client: &mut TestClient,
) -> [Application; 2] {
    let careless = Application::connect(node, "meters sender").await;
    let careful = Application::connect(node, "meters.safe sender").await;
    careful.use_confirms().await;
    for (exchange, publisher) in [("meters", &careless), ("meters.safe", &careful)] {
        client.exchange(exchange, "fanout").await;
        client.bound_queue(exchange, "readings", "").await;
        publisher
            .send(exchange, "", BasicProperties::default())
            .await;
    }
    [careless, careful]
}
