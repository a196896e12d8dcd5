//! The lab's AMQP client in a shorter form, in which any error fails the test.

use amqprs::channel::{
    BasicConsumeArguments, BasicPublishArguments, Channel, ConsumerMessage,
    ExchangeDeclareArguments, QueueBindArguments, QueueDeclareArguments,
};
use amqprs::{BasicProperties, FieldTable, FieldValue};
use serde_json::Value;
use tokio::sync::mpsc::UnboundedReceiver;
use unrouted_lab::{Answer, Client, Node};

use crate::support::until;

const EMPTY_TABLE: &Value = &Value::Null;

/// A field table with exact AMQP types, which JSON cannot express.
pub(crate) fn field_table<const N: usize>(fields: [(&str, FieldValue); N]) -> FieldTable {
    let mut table = FieldTable::new();
    for (name, value) in fields {
        table.insert(name.try_into().unwrap(), value);
    }
    table
}

/// A connection to one vhost. Each method that ends in `_with` also takes arguments or headers.
pub(crate) struct TestClient {
    pub(crate) inner: Client,
}

impl TestClient {
    pub(crate) async fn connect(node: &Node, vhost: &str) -> Self {
        let inner = Client::connect(node, vhost).await.unwrap();
        Self { inner }
    }

    /// Creates the vhost, and connects to it.
    pub(crate) async fn in_new_vhost(node: &Node, vhost: &str) -> Self {
        node.add_vhost(vhost).await.unwrap();
        Self::connect(node, vhost).await
    }

    pub(crate) async fn channel(&mut self) -> &Channel {
        self.inner.channel().await.unwrap()
    }

    /// Closes the channel, and waits until the broker has agreed.
    pub(crate) async fn close_channel(&mut self) {
        self.channel().await.clone().close().await.unwrap();
    }

    /// Declares a durable exchange.
    pub(crate) async fn exchange(&mut self, name: &str, kind: &str) {
        self.exchange_with(name, kind, EMPTY_TABLE).await;
    }

    pub(crate) async fn exchange_with(&mut self, name: &str, kind: &str, arguments: &Value) {
        self.inner.exchange(name, kind, arguments).await.unwrap();
    }

    /// Declares an exchange that has other flags than `durable`.
    pub(crate) async fn declare_exchange(&mut self, declare: &mut ExchangeDeclareArguments) {
        let channel = self.channel().await;
        channel.exchange_declare(declare.finish()).await.unwrap();
    }

    /// Declares a durable queue.
    pub(crate) async fn queue(&mut self, name: &str) {
        self.queue_with(name, EMPTY_TABLE).await;
    }

    pub(crate) async fn queue_with(&mut self, name: &str, arguments: &Value) {
        self.inner.queue(name, arguments).await.unwrap();
    }

    /// Declares a queue that has other flags than `durable`.
    pub(crate) async fn declare_queue(&mut self, declare: &mut QueueDeclareArguments) {
        let channel = self.channel().await;
        channel.queue_declare(declare.finish()).await.unwrap();
    }

    /// Declares a durable queue, and binds it.
    pub(crate) async fn bound_queue(&mut self, exchange: &str, queue: &str, key: &str) {
        self.queue(queue).await;
        self.bind(exchange, queue, key).await;
    }

    pub(crate) async fn bind(&mut self, exchange: &str, queue: &str, key: &str) {
        self.bind_with(exchange, queue, key, EMPTY_TABLE).await;
    }

    pub(crate) async fn bind_with(
        &mut self,
        exchange: &str,
        queue: &str,
        key: &str,
        arguments: &Value,
    ) {
        let bound = self.inner.bind(exchange, queue, key, arguments).await;
        bound.unwrap();
    }

    /// Binds with arguments that have exact AMQP types.
    pub(crate) async fn bind_typed(
        &mut self,
        exchange: &str,
        queue: &str,
        key: &str,
        arguments: FieldTable,
    ) {
        let mut bind = QueueBindArguments::new(queue, exchange, key);
        bind.arguments = arguments;
        self.channel().await.queue_bind(bind).await.unwrap();
    }

    pub(crate) async fn bind_exchange(&mut self, source: &str, destination: &str, key: &str) {
        let bound = self
            .inner
            .bind_exchange(source, destination, key, EMPTY_TABLE);
        bound.await.unwrap();
    }

    pub(crate) async fn unbind(&mut self, exchange: &str, queue: &str, key: &str) {
        self.unbind_with(exchange, queue, key, EMPTY_TABLE).await;
    }

    pub(crate) async fn unbind_with(
        &mut self,
        exchange: &str,
        queue: &str,
        key: &str,
        arguments: &Value,
    ) {
        let unbound = self.inner.unbind(exchange, queue, key, arguments).await;
        unbound.unwrap();
    }

    /// Publishes an empty mandatory message, and returns the broker's answer.
    pub(crate) async fn publish(&mut self, exchange: &str, key: &str) -> Answer {
        self.publish_with(exchange, key, EMPTY_TABLE, b"").await
    }

    pub(crate) async fn publish_with(
        &mut self,
        exchange: &str,
        key: &str,
        headers: &Value,
        body: &[u8],
    ) -> Answer {
        let answer = self.inner.publish(exchange, key, headers, body).await;
        answer.unwrap()
    }

    /// Publishes a message that is not mandatory, and does not wait for the confirm.
    ///
    /// Do not call [`Self::publish`] afterwards: it would take this confirm for its own answer.
    pub(crate) async fn send(
        &mut self,
        exchange: &str,
        key: &str,
        properties: BasicProperties,
        body: &[u8],
    ) {
        let address = BasicPublishArguments::new(exchange, key);
        let channel = self.channel().await;
        let sent = channel.basic_publish(properties, body.into(), address);
        sent.await.unwrap();
    }

    /// Whether a real publish puts a message into the queue. The queue is emptied.
    pub(crate) async fn reaches(&mut self, exchange: &str, key: &str, queue: &str) -> bool {
        self.reaches_with(exchange, key, EMPTY_TABLE, queue).await
    }

    pub(crate) async fn reaches_with(
        &mut self,
        exchange: &str,
        key: &str,
        headers: &Value,
        queue: &str,
    ) -> bool {
        let reaches = self.inner.reaches(exchange, key, headers, queue).await;
        reaches.unwrap()
    }

    /// Empties a queue, and returns how many messages it had.
    pub(crate) async fn purge(&mut self, queue: &str) -> usize {
        self.inner.purge(queue).await.unwrap() as usize
    }

    pub(crate) async fn depth(&mut self, queue: &str) -> usize {
        self.inner.depth(queue).await.unwrap() as usize
    }

    /// Waits until a queue has at least this many messages.
    pub(crate) async fn wait_for_depth(&mut self, queue: &str, depth: usize) {
        let what = format!("queue {queue} has {depth} messages");
        until(&what, async || self.depth(queue).await >= depth).await;
    }

    /// Takes the only message out of a queue, and returns its properties and body.
    pub(crate) async fn take_only_message(&mut self, queue: &str) -> (BasicProperties, Vec<u8>) {
        let mut messages = self.inner.drain(queue).await.unwrap();
        assert_eq!(messages.len(), 1, "the number of messages in {queue}");
        messages.remove(0)
    }

    /// Takes every message out of a queue, and returns the bodies in order.
    pub(crate) async fn take_bodies(&mut self, queue: &str) -> Vec<Vec<u8>> {
        let messages = self.inner.drain(queue).await.unwrap();
        messages.into_iter().map(|(_, body)| body).collect()
    }

    /// Starts a consumer that needs no acknowledgements.
    pub(crate) async fn consume(&mut self, queue: &str) -> UnboundedReceiver<ConsumerMessage> {
        let consume = BasicConsumeArguments::new(queue, "")
            .manual_ack(false)
            .finish();
        let channel = self.channel().await;
        let (_tag, deliveries) = channel.basic_consume_rx(consume).await.unwrap();
        deliveries
    }
}
