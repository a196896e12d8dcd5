//! A client with a connection name and without confirms, as many applications are.

use amqprs::BasicProperties;
use amqprs::channel::{
    BasicAckArguments, BasicConsumeArguments, BasicPublishArguments, BasicQosArguments,
    BasicRejectArguments, Channel, ConfirmSelectArguments, ConsumerMessage,
};
use amqprs::connection::{Connection, OpenConnectionArguments};
use serde_json::Value;
use tokio::sync::mpsc::UnboundedReceiver;
use unrouted_lab::Node;

use crate::support::until;

pub(super) struct Application {
    connection: Connection,
    pub(super) channel: Channel,
    deliveries: Option<UnboundedReceiver<ConsumerMessage>>,
}

impl Application {
    pub(super) async fn connect(node: &Node, name: &str) -> Self {
        let mut arguments =
            OpenConnectionArguments::new("127.0.0.1", node.amqp_port, "guest", "guest");
        arguments.connection_name(name).heartbeat(600);
        let connection = Connection::open(&arguments).await.unwrap();
        let channel = connection.open_channel(None).await.unwrap();
        Self {
            connection,
            channel,
            deliveries: None,
        }
    }

    /// Connects and consumes, with its name as the consumer tag.
    pub(super) async fn consuming(node: &Node, name: &str, queue: &str, prefetch: u16) -> Self {
        let mut application = Self::connect(node, name).await;
        application.consume(queue, prefetch, &Value::Null).await;
        application
    }

    pub(super) async fn consume(&mut self, queue: &str, prefetch: u16, arguments: &Value) {
        let limit = BasicQosArguments::new(0, prefetch, false);
        self.channel.basic_qos(limit).await.unwrap();
        let mut consume = BasicConsumeArguments::new(queue, self.connection.connection_name());
        consume.arguments = unrouted_lab::table(arguments);
        let (_tag, deliveries) = self.channel.basic_consume_rx(consume).await.unwrap();
        self.deliveries = Some(deliveries);
    }

    /// How many deliveries have arrived and were not taken yet.
    pub(super) fn waiting(&self) -> usize {
        self.deliveries.as_ref().unwrap().len()
    }

    pub(super) async fn take(&mut self) -> ConsumerMessage {
        until("a delivery arrives", async || self.waiting() > 0).await;
        self.deliveries.as_mut().unwrap().recv().await.unwrap()
    }

    /// Returns the body.
    pub(super) async fn take_and_acknowledge(&mut self) -> Vec<u8> {
        let message = self.take().await;
        let ack = BasicAckArguments::new(message.deliver.unwrap().delivery_tag(), false);
        self.channel.basic_ack(ack).await.unwrap();
        message.content.unwrap_or_default()
    }

    pub(super) async fn take_and_reject(&mut self, requeue: Requeue) {
        let tag = self.take().await.deliver.unwrap().delivery_tag();
        let reject = BasicRejectArguments::new(tag, requeue == Requeue::Yes);
        self.channel.basic_reject(reject).await.unwrap();
    }

    pub(super) async fn use_confirms(&self) {
        let confirms = ConfirmSelectArguments::default();
        self.channel.confirm_select(confirms).await.unwrap();
    }

    pub(super) async fn send(&self, exchange: &str, key: &str, properties: BasicProperties) {
        let address = BasicPublishArguments::new(exchange, key);
        let sent = self.channel.basic_publish(properties, Vec::new(), address);
        sent.await.unwrap();
    }

    pub(super) async fn close(self) {
        self.channel.close().await.unwrap();
        self.connection.close().await.unwrap();
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Requeue {
    Yes,
    No,
}
