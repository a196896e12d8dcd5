//! A setting that `explain` calls a risk really loses a message.

use amqprs::BasicProperties;
use amqprs::channel::QueueDeclareArguments;
use serde_json::{Value, json};
use unrouted_lab::{Answer, Node};

use super::application::{Application, Requeue};
use super::{explain, risk};
use crate::harness::{RabbitVersion, TestBroker, TestClient, admin, api, dist, on_versions};
use crate::support::{unrouted, until};

on_versions!(each_risk_of_a_setting_is_real: on_3_13_7, on_4_2_5);
async fn each_risk_of_a_setting_is_real(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let mut trial = Trial {
        node: broker.node(),
        client: broker.client().await,
    };
    trial.declare("plain", json!({})).await;
    trial.publish("plain").await;

    trial.messages_expire().await;
    trial.queues_are_deleted().await;
    trial.full_queues_reject().await;
    trial.dead_letters_are_dropped().await;
    trial.the_delivery_limit_removes(version).await;
    trial.a_stream_forgets().await;

    let consumer = Application::consuming(trial.node, "reader", "plain", 0).await;
    until("the twin's message arrives", async || {
        consumer.waiting() == 1
    })
    .await;
    let answer = explain(&dist(trial.node), "plain").exits(0).value();
    assert_eq!(answer["risks"], json!([]));
    consumer.close().await;
}

struct Trial<'n> {
    node: &'n Node,
    client: TestClient,
}

impl Trial<'_> {
    async fn declare(&mut self, queue: &str, arguments: Value) {
        self.client.queue_with(queue, &arguments).await;
    }

    async fn publish(&mut self, queue: &str) {
        assert_eq!(self.client.publish("", queue).await, Answer::Confirmed);
    }

    #[track_caller]
    fn assert_risk(&self, queue: &str, cause: &str) {
        for source in [dist(self.node), api(self.node)] {
            let answer = explain(&source, queue).value();
            assert!(risk(&answer, cause).is_some(), "{queue}: {answer}");
        }
    }

    async fn wait_until_empty(&mut self, queue: &str) {
        let what = format!("queue {queue} is empty");
        until(&what, async || self.client.depth(queue).await == 0).await;
    }

    async fn messages_expire(&mut self) {
        self.declare("brief", json!({"x-message-ttl": 50})).await;
        self.assert_risk("brief", "message-ttl");
        self.publish("brief").await;
        self.wait_until_empty("brief").await;

        self.declare("patient", json!({})).await;
        let explain = unrouted("explain --exchange= --routing-key patient --expiration 50");
        let answer = explain.args(dist(self.node)).json().value();
        assert!(risk(&answer, "message-expiration").is_some(), "{answer}");
        // The second message has no expiration, and is the one that stays.
        let sender = Application::connect(self.node, "sender").await;
        let expiring = BasicProperties::default().with_expiration("50").finish();
        sender.send("", "patient", expiring).await;
        sender.close().await;
        self.publish("patient").await;
        let one_is_left = async || self.client.depth("patient").await == 1;
        until("the first message has expired", one_is_left).await;
    }

    async fn queues_are_deleted(&mut self) {
        for (cause, mut declare) in [
            (
                "queue-expires",
                QueueDeclareArguments::durable_client_named("queue-expires"),
            ),
            (
                "auto-delete",
                QueueDeclareArguments::durable_client_named("auto-delete")
                    .auto_delete(true)
                    .finish(),
            ),
            (
                "exclusive-queue",
                QueueDeclareArguments::new("exclusive-queue")
                    .exclusive(true)
                    .finish(),
            ),
        ] {
            let mut owner = Application::connect(self.node, "owner").await;
            owner.channel.queue_declare(declare.finish()).await.unwrap();
            owner.consume(cause, 0, &Value::Null).await;
            // The policy comes after the consumer, so that a slow test cannot lose the queue early.
            let policy = json!({"pattern": "^queue-expires$", "definition": {"expires": 200}});
            admin::put(self.node, "policies/%2F/short-lived", policy).await;
            self.publish(cause).await;
            self.assert_risk(cause, cause);
            owner.close().await;
            let path = format!("queues/%2F/{cause}");
            until("the queue is gone", async || {
                !admin::exists(self.node, &path).await
            })
            .await;
        }
    }

    /// `explain` exits with 1 exactly when the next publish gets a nack.
    async fn full_queues_reject(&mut self) {
        for (queue_type, capacity) in [("classic", 1), ("quorum", 2)] {
            let arguments = json!({
                "x-queue-type": queue_type,
                "x-max-length": 1,
                "x-overflow": "reject-publish",
            });
            self.declare(queue_type, arguments).await;
            for _ in 0..capacity {
                explain(&dist(self.node), queue_type).exits(0);
                self.publish(queue_type).await;
            }
            for source in [dist(self.node), api(self.node)] {
                let is_fault = async || explain(&source, queue_type).code == 1;
                until("the count of ready messages is known", is_fault).await;
            }
            self.assert_risk(queue_type, "queue-full");
            assert_eq!(self.client.publish("", queue_type).await, Answer::Nacked);
        }

        self.declare("small", json!({"x-max-length-bytes": 10}))
            .await;
        self.assert_risk("small", "size-limit");
        for body in [b"the first", b"the later"] {
            self.client
                .publish_with("", "small", &Value::Null, body)
                .await;
        }
        assert_eq!(self.client.take_bodies("small").await, [b"the later"]);
    }

    async fn dead_letters_are_dropped(&mut self) {
        self.declare("orphan", json!({"x-dead-letter-exchange": "amq.direct"}))
            .await;
        self.assert_risk("orphan", "dead-letter-unroutable");

        // The default exchange sends each dead letter back, by its own key.
        self.declare(
            "cycle",
            json!({"x-dead-letter-exchange": "", "x-max-length": 1}),
        )
        .await;
        self.assert_risk("cycle", "dead-letter-cycle");
        for body in [b"first", b"later"] {
            self.client
                .publish_with("", "cycle", &Value::Null, body)
                .await;
        }
        // A rejected message may go round, so it comes again. The first message does not.
        let mut consumer = Application::consuming(self.node, "worker", "cycle", 1).await;
        consumer.take_and_reject(Requeue::No).await;
        assert_eq!(consumer.take().await.content.unwrap(), b"later");
        assert_eq!(self.client.depth("cycle").await, 0);
        consumer.close().await;
    }

    async fn the_delivery_limit_removes(&mut self, version: RabbitVersion) {
        let has_default = version.is_at_least(4, 0);
        self.declare("invoices", json!({"x-queue-type": "quorum"}))
            .await;
        let mut queues = vec![("invoices", has_default)];
        if has_default {
            let unlimited = json!({"x-queue-type": "quorum", "x-delivery-limit": -1});
            self.declare("unlimited", unlimited).await;
            queues.push(("unlimited", false));
        }
        for (queue, is_limited) in queues {
            for source in [dist(self.node), api(self.node)] {
                let answer = explain(&source, queue).exits(0).value();
                assert_eq!(
                    risk(&answer, "delivery-limit").is_some(),
                    is_limited,
                    "{answer}"
                );
            }
            self.client
                .publish_with("", queue, &Value::Null, b"first")
                .await;
            let mut consumer = Application::consuming(self.node, "worker", queue, 1).await;
            for _ in 0..21 {
                consumer.take_and_reject(Requeue::Yes).await;
            }
            // A requeued message can come after the next one, but not after the one after that.
            let mut bodies = Vec::new();
            for marker in [b"later", b"final"] {
                self.client
                    .publish_with("", queue, &Value::Null, marker)
                    .await;
                while bodies.last() != Some(&marker.to_vec()) {
                    bodies.push(consumer.take_and_acknowledge().await);
                }
            }
            consumer.close().await;
            assert_eq!(bodies.contains(&b"first".to_vec()), !is_limited, "{queue}");
        }
    }

    async fn a_stream_forgets(&mut self) {
        let arguments = json!({
            "x-queue-type": "stream",
            "x-max-length-bytes": 2000,
            "x-stream-max-segment-size-bytes": 500,
        });
        self.declare("log", arguments).await;
        self.assert_risk("log", "retention");
        for number in 0..20 {
            self.client
                .publish_with("", "log", &Value::Null, &[number; 600])
                .await;
        }
        until("the stream has lost its first message", async || {
            let mut reader = Application::connect(self.node, "reader").await;
            reader
                .consume("log", 1, &json!({"x-stream-offset": "first"}))
                .await;
            let oldest = reader.take().await.content.unwrap();
            reader.close().await;
            oldest[0] > 0
        })
        .await;
    }
}
