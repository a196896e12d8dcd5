//! A plain AMQP client that declares topologies and finds out where a real publish goes.

use std::time::Duration;

use amqprs::callbacks::{ChannelCallback, DefaultConnectionCallback};
use amqprs::channel::{
    BasicAckArguments, BasicCancelArguments, BasicConsumeArguments, BasicPublishArguments, Channel,
    ConfirmSelectArguments, ConsumerMessage, ExchangeBindArguments, ExchangeDeclareArguments,
    QueueBindArguments, QueueDeclareArguments, QueuePurgeArguments, QueueUnbindArguments,
};
use amqprs::connection::{Connection, OpenConnectionArguments};
use amqprs::error::Error as AmqpError;
use amqprs::{Ack, BasicProperties, Cancel, CloseChannel, FieldTable, FieldValue, Nack, Return};
use anyhow::{Context, Result};
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::timeout;

use crate::node::Node;

/// How long the broker may take to answer a publish, or to deliver the next message.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);

/// What the broker said about one mandatory publish.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Answer {
    /// The broker confirmed the message and did not return it.
    Confirmed,
    /// The message reached no queue.
    Returned,
    /// A queue refused the message.
    Nacked,
    /// The broker closed the channel, for example because the exchange does not exist.
    ChannelClosed,
}

/// Builds a field table from a JSON object. Integers become 64 bits wide, and `null` becomes void.
///
/// # Panics
/// If a name is longer than 255 bytes.
pub fn table(fields: &Value) -> FieldTable {
    let mut table = FieldTable::new();
    if let Value::Object(fields) = fields {
        for (name, value) in fields {
            let name = name.as_str().try_into().expect("a short name");
            table.insert(name, field_value(value));
        }
    }
    table
}

fn field_value(value: &Value) -> FieldValue {
    match value {
        Value::Null => FieldValue::V,
        Value::Bool(flag) => FieldValue::t(*flag),
        Value::Number(number) => match number.as_i64() {
            Some(integer) => FieldValue::l(integer),
            None => FieldValue::d(number.as_f64().unwrap_or_default()),
        },
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => {
            let items: Vec<FieldValue> = items.iter().map(field_value).collect();
            FieldValue::A(items.try_into().expect("a short array"))
        }
        Value::Object(_) => FieldValue::F(table(value)),
    }
}

/// Passes the broker's answers from the library's callbacks to [`Client::publish`].
struct AnswerForwarder(UnboundedSender<Answer>);

impl AnswerForwarder {
    fn forward(&self, answer: Answer) {
        // Sending fails only when the client is gone, and then nobody waits for the answer.
        let _ = self.0.send(answer);
    }
}

#[async_trait::async_trait]
impl ChannelCallback for AnswerForwarder {
    async fn close(&mut self, _: &Channel, _: CloseChannel) -> Result<(), AmqpError> {
        self.forward(Answer::ChannelClosed);
        Ok(())
    }

    async fn cancel(&mut self, _: &Channel, _: Cancel) -> Result<(), AmqpError> {
        Ok(())
    }

    async fn flow(&mut self, _: &Channel, active: bool) -> Result<bool, AmqpError> {
        Ok(active)
    }

    async fn publish_ack(&mut self, _: &Channel, _: Ack) {
        self.forward(Answer::Confirmed);
    }

    async fn publish_nack(&mut self, _: &Channel, _: Nack) {
        self.forward(Answer::Nacked);
    }

    async fn publish_return(&mut self, _: &Channel, _: Return, _: BasicProperties, _: Vec<u8>) {
        self.forward(Answer::Returned);
    }
}

/// One connection with one channel, which is opened again when the broker closes it.
pub struct Client {
    pub(crate) connection: Connection,
    channel: Channel,
    answers: UnboundedReceiver<Answer>,
}

/// Opens a channel in confirm mode, and returns it with the broker's answers to its publishes.
async fn open_channel(connection: &Connection) -> Result<(Channel, UnboundedReceiver<Answer>)> {
    let channel = connection.open_channel(None).await?;
    let (sender, answers) = unbounded_channel();
    channel.register_callback(AnswerForwarder(sender)).await?;
    let confirm_mode = ConfirmSelectArguments::default();
    channel.confirm_select(confirm_mode).await?;
    Ok((channel, answers))
}

impl Client {
    /// Connects as `guest`.
    pub async fn connect(node: &Node, vhost: &str) -> Result<Self> {
        let mut arguments =
            OpenConnectionArguments::new("127.0.0.1", node.amqp_port, "guest", "guest");
        // The heartbeat is in seconds.
        arguments.virtual_host(vhost).heartbeat(600);
        let connection = Connection::open(&arguments).await?;
        connection
            .register_callback(DefaultConnectionCallback)
            .await?;
        let (channel, answers) = open_channel(&connection).await?;
        Ok(Self {
            connection,
            channel,
            answers,
        })
    }

    /// The open channel, for operations that have no method here.
    ///
    /// Do not call its `basic_get`. In amqprs 2.1 that can panic if the broker answers quickly.
    pub async fn channel(&mut self) -> Result<&Channel> {
        if !self.channel.is_open() {
            self.reopen_channel().await?;
        }
        Ok(&self.channel)
    }

    async fn reopen_channel(&mut self) -> Result<()> {
        (self.channel, self.answers) = open_channel(&self.connection).await?;
        Ok(())
    }

    /// Declares a durable exchange.
    pub async fn exchange(&mut self, name: &str, kind: &str, arguments: &Value) -> Result<()> {
        let declare = ExchangeDeclareArguments::new(name, kind)
            .durable(true)
            .arguments(table(arguments))
            .finish();
        Ok(self.channel().await?.exchange_declare(declare).await?)
    }

    /// Declares a durable queue.
    pub async fn queue(&mut self, name: &str, arguments: &Value) -> Result<()> {
        let declare = QueueDeclareArguments::new(name)
            .durable(true)
            .arguments(table(arguments))
            .finish();
        self.channel().await?.queue_declare(declare).await?;
        Ok(())
    }

    /// Binds a queue to an exchange.
    pub async fn bind(
        &mut self,
        exchange: &str,
        queue: &str,
        key: &str,
        arguments: &Value,
    ) -> Result<()> {
        let bind = QueueBindArguments::new(queue, exchange, key)
            .arguments(table(arguments))
            .finish();
        Ok(self.channel().await?.queue_bind(bind).await?)
    }

    /// Binds the exchange `destination` to the exchange `source`.
    pub async fn bind_exchange(
        &mut self,
        source: &str,
        destination: &str,
        key: &str,
        arguments: &Value,
    ) -> Result<()> {
        let bind = ExchangeBindArguments::new(destination, source, key)
            .arguments(table(arguments))
            .finish();
        Ok(self.channel().await?.exchange_bind(bind).await?)
    }

    /// Removes a queue's binding.
    pub async fn unbind(
        &mut self,
        exchange: &str,
        queue: &str,
        key: &str,
        arguments: &Value,
    ) -> Result<()> {
        let unbind = QueueUnbindArguments::new(queue, exchange, key)
            .arguments(table(arguments))
            .finish();
        Ok(self.channel().await?.queue_unbind(unbind).await?)
    }

    /// Publishes one mandatory message and waits for the broker's final answer.
    pub async fn publish(
        &mut self,
        exchange: &str,
        key: &str,
        headers: &Value,
        body: &[u8],
    ) -> Result<Answer> {
        let properties = BasicProperties::default()
            .with_headers(table(headers))
            .finish();
        let publish = BasicPublishArguments::new(exchange, key)
            .mandatory(true)
            .finish();
        self.publish_message(publish, properties, body).await
    }

    /// The same as [`Self::publish`], with any properties. The broker confirms an unroutable
    /// message that is not mandatory.
    pub async fn publish_message(
        &mut self,
        publish: BasicPublishArguments,
        properties: BasicProperties,
        body: &[u8],
    ) -> Result<Answer> {
        let channel = self.channel().await?;
        channel
            .basic_publish(properties, body.into(), publish)
            .await?;

        let answer = self.next_answer().await?;
        match answer {
            // A confirm follows each return. Skip that confirm, or the next publish would take it
            // for its own answer.
            Answer::Returned => {
                self.next_answer().await?;
            }
            // The library marks a channel closed only after its callback, so `is_open` may be late.
            Answer::ChannelClosed => self.reopen_channel().await?,
            Answer::Confirmed | Answer::Nacked => {}
        }
        Ok(answer)
    }

    async fn next_answer(&mut self) -> Result<Answer> {
        let answer = timeout(ANSWER_TIMEOUT, self.answers.recv()).await;
        let answer = answer.ok().flatten();
        answer.context(
            "the broker did not answer a publish. Check that the lab's nodes are running, and try \
             again",
        )
    }

    /// Whether a real publish puts a message into this queue. The queue is emptied.
    pub async fn reaches(
        &mut self,
        exchange: &str,
        key: &str,
        headers: &Value,
        queue: &str,
    ) -> Result<bool> {
        self.purge(queue).await?;
        self.publish(exchange, key, headers, b"").await?;
        Ok(self.purge(queue).await? > 0)
    }

    /// Empties a queue, and returns how many messages it had.
    pub async fn purge(&mut self, queue: &str) -> Result<u32> {
        let purge = QueuePurgeArguments::new(queue);
        let purged = self.channel().await?.queue_purge(purge).await?;
        Ok(purged.unwrap_or_default())
    }

    /// How many messages are ready in a queue.
    pub async fn depth(&mut self, queue: &str) -> Result<u32> {
        ready_messages(self.channel().await?, queue).await
    }

    /// Takes every message out of a queue, and returns their properties and bodies in order.
    ///
    /// The messages are taken with a consumer, so the broker then deletes an auto-delete queue that
    /// had messages.
    pub async fn drain(&mut self, queue: &str) -> Result<Vec<(BasicProperties, Vec<u8>)>> {
        let mut messages = Vec::new();
        let mut ready = self.depth(queue).await?;
        while ready > 0 {
            for message in self.consume(queue, ready as usize).await? {
                let properties = message.basic_properties.unwrap_or_default();
                messages.push((properties, message.content.unwrap_or_default()));
            }
            // Counting the messages of a queue that has deleted itself fails and closes the
            // channel, so the count gets a channel of its own.
            let (channel, _) = open_channel(&self.connection).await?;
            ready = ready_messages(&channel, queue).await.unwrap_or(0);
        }
        Ok(messages)
    }

    /// Consumes until `wanted` messages have arrived, or until the queue stops delivering.
    async fn consume(&self, queue: &str, wanted: usize) -> Result<Vec<ConsumerMessage>> {
        // This consumer acknowledges only what it has received, and has a channel of its own.
        // Closing that channel gives the queue back any message that arrives after the cancel.
        let (channel, _) = open_channel(&self.connection).await?;
        let consume = BasicConsumeArguments::new(queue, "");
        let (consumer_tag, mut deliveries) = channel.basic_consume_rx(consume).await?;
        let mut received = Vec::new();
        while received.len() < wanted {
            let next_batch = deliveries.recv_many(&mut received, wanted);
            match timeout(ANSWER_TIMEOUT, next_batch).await {
                // The remaining messages have expired, or another consumer has taken them.
                Ok(0) | Err(_) => break,
                // Acknowledge each batch at once, because a quorum queue stops delivering while too
                // many messages are unacknowledged.
                Ok(_) => acknowledge_all(&channel, &received).await?,
            }
        }
        let cancel = BasicCancelArguments::new(&consumer_tag);
        channel.basic_cancel(cancel).await?;
        channel.close().await?;
        Ok(received)
    }
}

async fn ready_messages(channel: &Channel, queue: &str) -> Result<u32> {
    let passive = QueueDeclareArguments::new(queue).passive(true).finish();
    let declared = channel.queue_declare(passive).await?;
    Ok(declared.map_or(0, |(_name, messages, _consumers)| messages))
}

/// Acknowledges the last of these messages, and with it all earlier ones.
async fn acknowledge_all(channel: &Channel, messages: &[ConsumerMessage]) -> Result<()> {
    let last = messages.last().and_then(|last| last.deliver.as_ref());
    let tag = last
        .context("a delivery has no tag. This is a bug in the lab, so please report it")?
        .delivery_tag();
    Ok(channel.basic_ack(BasicAckArguments::new(tag, true)).await?)
}
