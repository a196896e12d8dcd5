//! The publisher and the consumer of a case.

use std::time::Duration;

use amqprs::BasicProperties;
use amqprs::channel::{
    BasicAckArguments, BasicCancelArguments, BasicConsumeArguments, BasicPublishArguments,
    BasicQosArguments, BasicRejectArguments, ConsumerMessage,
};
use tokio::sync::mpsc::UnboundedReceiver;
use unrouted_lab::{Answer, Node};

use super::mix::Case;
use super::topology::{BODY, entry_exchange};
use crate::harness::TestClient;

const MESSAGES_OF_A_SHORT_CHANNEL: u64 = 7;

/// Waits between two messages. The time varies, so that no queue keeps step with the polls.
pub(super) async fn pause() {
    tokio::time::sleep(Duration::from_millis(fastrand::u64(100..900))).await;
}

pub(super) struct Publisher {
    pub(super) client: TestClient,
    address: BasicPublishArguments,
    has_short_channels: bool,
    sent: u64,
}

impl Publisher {
    pub(super) async fn connect(nodes: &[Node], case: &Case) -> Self {
        Self {
            client: TestClient::connect(&nodes[case.publisher_node], case.vhost).await,
            address: BasicPublishArguments::new(entry_exchange(case), &case.name),
            has_short_channels: case.has_short_channels,
            sent: 0,
        }
    }

    /// Returns when the broker has confirmed all the messages.
    pub(super) async fn publish(&mut self, messages: u64) {
        self.publish_with(messages, BasicProperties::default())
            .await;
    }

    pub(super) async fn publish_with(&mut self, messages: u64, properties: BasicProperties) {
        for _ in 0..messages {
            let client = &mut self.client.inner;
            let answer = client.publish_message(self.address.clone(), properties.clone(), BODY);
            assert_eq!(answer.await.unwrap(), Answer::Confirmed);
            self.sent += 1;
            if self.has_short_channels && self.sent.is_multiple_of(MESSAGES_OF_A_SHORT_CHANNEL) {
                self.client.close_channel().await;
            }
        }
    }
}

/// What a consumer does with a delivery.
#[derive(Clone, Copy)]
pub(super) enum Reply {
    Ack,
    Requeue,
    Reject,
}

/// A consumer that acknowledges by hand.
pub(super) struct Consumer<'c> {
    client: &'c mut TestClient,
    tag: String,
    deliveries: UnboundedReceiver<ConsumerMessage>,
}

impl<'c> Consumer<'c> {
    pub(super) async fn start(client: &'c mut TestClient, queue: &str, prefetch: u16) -> Self {
        let channel = client.channel().await;
        let limit = BasicQosArguments::new(0, prefetch, false);
        channel.basic_qos(limit).await.unwrap();
        let consume = BasicConsumeArguments::new(queue, "");
        let (tag, deliveries) = channel.basic_consume_rx(consume).await.unwrap();
        Self {
            client,
            tag,
            deliveries,
        }
    }

    pub(super) async fn next(&mut self) -> ConsumerMessage {
        let next = tokio::time::timeout(Duration::from_secs(120), self.deliveries.recv());
        next.await.expect("no message was delivered").unwrap()
    }

    pub(super) async fn reply(&mut self, message: &ConsumerMessage, reply: Reply) {
        let tag = message.deliver.as_ref().unwrap().delivery_tag();
        let channel = self.client.channel().await;
        let reject = |requeue| channel.basic_reject(BasicRejectArguments::new(tag, requeue));
        let sent = match reply {
            Reply::Ack => channel.basic_ack(BasicAckArguments::new(tag, false)).await,
            Reply::Requeue => reject(true).await,
            Reply::Reject => reject(false).await,
        };
        sent.unwrap();
    }

    pub(super) async fn reply_to_next(&mut self, deliveries: u64, reply: Reply) {
        for _ in 0..deliveries {
            let message = self.next().await;
            self.reply(&message, reply).await;
        }
    }

    /// With one command, for every delivery so far.
    pub(super) async fn acknowledge_all(&mut self) {
        let channel = self.client.channel().await;
        let all = BasicAckArguments::new(0, true);
        channel.basic_ack(all).await.unwrap();
    }

    pub(super) async fn cancel(self) {
        let cancel = BasicCancelArguments::new(&self.tag);
        let channel = self.client.channel().await;
        channel.basic_cancel(cancel).await.unwrap();
    }
}
