//! Requests that only the `unrouted` tool makes: to read messages, and to publish step by step, as
//! in a transaction that it rolls back.

use amq_protocol::frame::AMQPFrame;
use amq_protocol::protocol::basic::{self, AMQPMethod};
use amq_protocol::protocol::{AMQPClass, BasicProperties, channel, queue};
use amq_protocol::types::{FieldTable, ShortString};

use super::{Connection, Incoming, Received};
use crate::error::Error;
use crate::message::Message;

/// A message from a queue. The broker holds it for us until we ack or reject it, or disconnect.
pub struct Delivery {
    pub envelope: basic::GetOk,
    pub properties: BasicProperties,
    pub body: Vec<u8>,
}

/// What a consumer receives next.
#[non_exhaustive]
pub enum Consumed {
    /// A message begins. Its headers follow.
    RoutingKey(String),
    Headers(FieldTable),
    /// The answer to [`Connection::ask_queue_length`].
    QueueLength(u32),
}

impl Connection {
    /// Gets the next message of a queue, without acking it. Returns `None` if none is ready.
    pub async fn get(&mut self, queue: ShortString) -> Result<Option<Delivery>, Error> {
        let get = basic::Get {
            queue,
            no_ack: false,
        };
        self.queue_method(AMQPClass::Basic(AMQPMethod::Get(get)))?;
        let mut delivery = Delivery {
            envelope: basic::GetOk::default(),
            properties: BasicProperties::default(),
            body: Vec::new(),
        };
        // The broker sends `GetEmpty`, or else `GetOk`, a header frame and any body frames. The
        // header frame gives the body's size, so read until it has come and the body is complete.
        let mut body_size = None;
        while body_size.is_none_or(|size| (delivery.body.len() as u64) < size) {
            match self.wait_for_frame().await? {
                AMQPFrame::Method(_, AMQPClass::Basic(AMQPMethod::GetEmpty(_))) => return Ok(None),
                AMQPFrame::Method(_, AMQPClass::Basic(AMQPMethod::GetOk(envelope))) => {
                    delivery.envelope = envelope;
                }
                AMQPFrame::Header(_, header) => {
                    body_size = Some(header.body_size);
                    delivery.properties = header.properties;
                }
                AMQPFrame::Body(_, part) => delivery.body.extend(part),
                _ => {}
            }
        }
        Ok(Some(delivery))
    }

    /// As [`Self::get`], also for a key or properties that are not UTF-8.
    pub async fn get_verbatim(&mut self, queue: ShortString) -> Result<Option<Received>, Error> {
        let get = basic::Get {
            queue,
            no_ack: false,
        };
        self.queue_method(AMQPClass::Basic(AMQPMethod::Get(get)))?;
        loop {
            match self.wait_for_incoming().await? {
                Incoming::Message(message) => return Ok(Some(message)),
                Incoming::Method(_, AMQPClass::Basic(AMQPMethod::GetEmpty(_))) => return Ok(None),
                Incoming::Method(_, method) => require_open_channel(&method)?,
            }
        }
    }

    /// Sends methods that have no answer, and waits until the broker has processed them.
    pub async fn tell(
        &mut self,
        methods: impl IntoIterator<Item = AMQPClass>,
    ) -> Result<(), Error> {
        for method in methods {
            self.queue_method(method)?;
        }
        // A channel works in order, so the answer to this harmless request comes after them.
        let qos = AMQPMethod::Qos(basic::Qos::default());
        self.call(AMQPClass::Basic(qos)).await
    }

    /// Opens the channel again after the broker has closed it. It has no confirms and no
    /// transaction then.
    pub async fn reopen_plain(&mut self) -> Result<(), Error> {
        let close_ok = channel::AMQPMethod::CloseOk(channel::CloseOk {});
        self.queue_method(AMQPClass::Channel(close_ok))?;
        let open = channel::AMQPMethod::Open(channel::Open {});
        self.call(AMQPClass::Channel(open)).await
    }

    /// Queues a publish. It is written when the connection next waits for the broker.
    pub fn enqueue(&mut self, message: &Message) -> Result<(), Error> {
        message.validate(self.limits.frame_size)?;
        self.publish(message, None)
    }

    /// Waits for the confirm of the only message in flight. Returns true for an ack, and false for
    /// a nack.
    pub async fn next_confirm(&mut self) -> Result<bool, Error> {
        loop {
            match self.wait_for_frame().await? {
                AMQPFrame::Method(_, AMQPClass::Basic(AMQPMethod::Ack(_))) => return Ok(true),
                AMQPFrame::Method(_, AMQPClass::Basic(AMQPMethod::Nack(_))) => return Ok(false),
                _ => {}
            }
        }
    }

    /// Waits for the next message, and returns its headers. Its body is thrown away as it arrives.
    /// It is safe to cancel.
    pub async fn next_headers(&mut self) -> Result<FieldTable, Error> {
        loop {
            if let AMQPFrame::Header(_, header) = self.wait_for_frame().await? {
                return Ok(header.properties.headers().clone().unwrap_or_default());
            }
        }
    }

    /// Asks how many messages are ready in a queue. The answer comes among the deliveries.
    pub fn ask_queue_length(&mut self, name: &str) -> Result<(), Error> {
        let declare = queue::Declare {
            queue: super::short(name)?,
            passive: true,
            ..Default::default()
        };
        self.queue_method(AMQPClass::Queue(queue::AMQPMethod::Declare(declare)))
    }

    /// Bodies are thrown away. It is safe to cancel.
    pub async fn next_consumed(&mut self) -> Result<Consumed, Error> {
        loop {
            match self.wait_for_frame().await? {
                AMQPFrame::Method(_, AMQPClass::Basic(AMQPMethod::Deliver(deliver))) => {
                    return Ok(Consumed::RoutingKey(deliver.routing_key.to_string()));
                }
                AMQPFrame::Header(_, header) => {
                    let headers = header.properties.headers().clone();
                    return Ok(Consumed::Headers(headers.unwrap_or_default()));
                }
                AMQPFrame::Method(_, AMQPClass::Queue(queue::AMQPMethod::DeclareOk(answer))) => {
                    return Ok(Consumed::QueueLength(answer.message_count));
                }
                _ => {}
            }
        }
    }

    /// Waits for the next frame. It is an error if the broker closes the channel.
    async fn wait_for_frame(&mut self) -> Result<AMQPFrame, Error> {
        let frame = self.transport.wait_for_frame().await?;
        if let AMQPFrame::Method(_, method) = &frame {
            require_open_channel(method)?;
        }
        Ok(frame)
    }
}

/// Fails with the broker's reason if this is the method by which it closes a channel.
pub fn require_open_channel(method: &AMQPClass) -> Result<(), Error> {
    match method {
        AMQPClass::Channel(channel::AMQPMethod::Close(close)) => {
            Err(Error::refused(close.reply_code, &close.reply_text))
        }
        _ => Ok(()),
    }
}
