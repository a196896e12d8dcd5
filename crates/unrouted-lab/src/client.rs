//! A plain AMQP client that sets topologies up and finds out where a real publish goes.

use std::time::Duration;

use amqprs::callbacks::{ChannelCallback, DefaultConnectionCallback};
use amqprs::channel::{
    BasicGetArguments, BasicPublishArguments, Channel, ConfirmSelectArguments,
    ExchangeBindArguments, ExchangeDeclareArguments, QueueBindArguments, QueueDeclareArguments,
    QueuePurgeArguments, QueueUnbindArguments,
};
use amqprs::connection::{Connection, OpenConnectionArguments};
use amqprs::error::Error as AmqpError;
use amqprs::{Ack, BasicProperties, Cancel, CloseChannel, FieldTable, FieldValue, Nack, Return};
use anyhow::{Context, Result};
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::Node;

/// What the broker said about one mandatory publish.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Answer {
    Confirmed,
    Returned,
    Nacked,
    ChannelClosed,
}

/// A field table from a JSON object: whole numbers are 64 bits wide, and `null` is void.
///
/// # Panics
/// If a name is longer than 255 bytes.
pub fn table(fields: &Value) -> FieldTable {
    fn field(value: &Value) -> FieldValue {
        match value {
            Value::Null => FieldValue::V,
            Value::Bool(flag) => FieldValue::t(*flag),
            Value::Number(number) => number.as_i64().map_or_else(
                || FieldValue::d(number.as_f64().unwrap_or_default()),
                FieldValue::l,
            ),
            Value::String(text) => text.as_str().into(),
            Value::Array(items) => FieldValue::A(
                items
                    .iter()
                    .map(field)
                    .collect::<Vec<_>>()
                    .try_into()
                    .expect("a short array"),
            ),
            Value::Object(_) => FieldValue::F(table(value)),
        }
    }
    let mut table = FieldTable::new();
    for (name, value) in fields.as_object().into_iter().flatten() {
        table.insert(
            name.as_str().try_into().expect("a short name"),
            field(value),
        );
    }
    table
}

struct Listener(UnboundedSender<Answer>);

#[async_trait::async_trait]
impl ChannelCallback for Listener {
    async fn close(&mut self, _: &Channel, _: CloseChannel) -> Result<(), AmqpError> {
        let _ = self.0.send(Answer::ChannelClosed);
        Ok(())
    }
    async fn cancel(&mut self, _: &Channel, _: Cancel) -> Result<(), AmqpError> {
        Ok(())
    }
    async fn flow(&mut self, _: &Channel, active: bool) -> Result<bool, AmqpError> {
        Ok(active)
    }
    async fn publish_ack(&mut self, _: &Channel, _: Ack) {
        let _ = self.0.send(Answer::Confirmed);
    }
    async fn publish_nack(&mut self, _: &Channel, _: Nack) {
        let _ = self.0.send(Answer::Nacked);
    }
    async fn publish_return(&mut self, _: &Channel, _: Return, _: BasicProperties, _: Vec<u8>) {
        let _ = self.0.send(Answer::Returned);
    }
}

/// One connection with one channel, which is opened again when the broker closes it.
pub struct Client {
    pub(crate) connection: Connection,
    channel: Channel,
    answers: UnboundedReceiver<Answer>,
}

async fn open_channel(connection: &Connection) -> Result<(Channel, UnboundedReceiver<Answer>)> {
    let (channel, (sender, answers)) = (connection.open_channel(None).await?, unbounded_channel());
    channel.register_callback(Listener(sender)).await?;
    channel
        .confirm_select(ConfirmSelectArguments::default())
        .await?;
    Ok((channel, answers))
}

impl Client {
    pub async fn connect(node: &Node, vhost: &str) -> Result<Self> {
        let mut arguments =
            OpenConnectionArguments::new("127.0.0.1", node.amqp_port, "guest", "guest");
        let connection = Connection::open(arguments.virtual_host(vhost).heartbeat(600)).await?;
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

    /// For what the methods here do not cover.
    pub async fn channel(&mut self) -> Result<&Channel> {
        if !self.channel.is_open() {
            (self.channel, self.answers) = open_channel(&self.connection).await?;
        }
        Ok(&self.channel)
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
        Ok(self
            .channel()
            .await?
            .queue_declare(declare)
            .await
            .map(drop)?)
    }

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

    /// Publishes one mandatory message and waits for the broker's last word on it.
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
        self.channel()
            .await?
            .basic_publish(properties, body.into(), publish)
            .await?;
        let mut next = async || {
            let answer = tokio::time::timeout(Duration::from_secs(60), self.answers.recv()).await;
            answer
                .ok()
                .flatten()
                .context("the broker did not answer a publish")
        };
        let answer = next().await?;
        match answer {
            Answer::Returned => drop(next().await?),
            // The library marks the channel closed only after it has told us.
            Answer::ChannelClosed => {
                (self.channel, self.answers) = open_channel(&self.connection).await?
            }
            _ => {}
        }
        Ok(answer)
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
        Ok(self
            .channel()
            .await?
            .queue_purge(QueuePurgeArguments::new(queue))
            .await?
            .unwrap_or_default())
    }

    pub async fn depth(&mut self, queue: &str) -> Result<u32> {
        let passive = QueueDeclareArguments::new(queue).passive(true).finish();
        Ok(self
            .channel()
            .await?
            .queue_declare(passive)
            .await?
            .map_or(0, |(_, messages, _)| messages))
    }

    /// Takes every message out of a queue.
    pub async fn drain(&mut self, queue: &str) -> Result<Vec<(BasicProperties, Vec<u8>)>> {
        let (channel, mut messages) = (self.channel().await?, Vec::new());
        while let Some((_, properties, body)) = channel
            .basic_get(BasicGetArguments::new(queue).no_ack(true).finish())
            .await?
        {
            messages.push((properties, body));
        }
        Ok(messages)
    }
}
