//! What `unrouted` needs beyond confirmed publishing: a publish that it rolls back, and reading messages.

use amq_protocol::frame::AMQPFrame;
use amq_protocol::protocol::{AMQPClass, BasicProperties, basic, channel};
use amq_protocol::types::{FieldTable, ShortString};

use super::{CHANNEL, Connection, refused};
use crate::{Error, Message};

/// A message that the broker holds for us until it is settled, or the connection goes.
pub struct Delivery {
    pub envelope: basic::GetOk,
    pub properties: BasicProperties,
    pub body: Vec<u8>,
}

impl Connection {
    /// `None` if no message is ready.
    pub async fn get(&mut self, queue: ShortString) -> Result<Option<Delivery>, Error> {
        let get = AMQPClass::Basic(basic::AMQPMethod::Get(basic::Get {
            queue,
            no_ack: false,
        }));
        self.transport.queue(&AMQPFrame::Method(CHANNEL, get))?;
        let (mut delivery, mut size) = (
            Delivery {
                envelope: basic::GetOk::default(),
                properties: BasicProperties::default(),
                body: Vec::new(),
            },
            u64::MAX,
        );
        while (delivery.body.len() as u64) < size {
            match self.next_frame().await? {
                AMQPFrame::Method(_, AMQPClass::Basic(basic::AMQPMethod::GetEmpty(_))) => {
                    return Ok(None);
                }
                AMQPFrame::Method(_, AMQPClass::Basic(basic::AMQPMethod::GetOk(envelope))) => {
                    delivery.envelope = envelope
                }
                AMQPFrame::Header(_, header) => {
                    (size, delivery.properties) = (header.body_size, header.properties)
                }
                AMQPFrame::Body(_, part) => delivery.body.extend(part),
                _ => {}
            }
        }
        Ok(Some(delivery))
    }

    /// Sends methods that have no answer, and waits until the channel has got past them.
    pub async fn tell(
        &mut self,
        methods: impl IntoIterator<Item = AMQPClass>,
    ) -> Result<(), Error> {
        methods
            .into_iter()
            .try_for_each(|method| self.transport.queue(&AMQPFrame::Method(CHANNEL, method)))?;
        self.call(AMQPClass::Basic(basic::AMQPMethod::Qos(
            basic::Qos::default(),
        )))
        .await
    }

    async fn next_frame(&mut self) -> Result<AMQPFrame, Error> {
        loop {
            match self.transport.next_frame()? {
                Some(AMQPFrame::Method(
                    _,
                    AMQPClass::Channel(channel::AMQPMethod::Close(close)),
                )) => {
                    return Err(refused(close.reply_code, close.reply_text));
                }
                Some(frame) => return Ok(frame),
                None => self.transport.exchange_bytes().await?,
            }
        }
    }

    /// Queues a publish. It leaves with the next call or wait.
    pub fn enqueue(&mut self, message: &Message) -> Result<(), Error> {
        message.validate(self.frame_size)?;
        self.publish(message, None)
    }

    /// With confirms on and one message in flight: whether it was acked.
    pub async fn next_confirm(&mut self) -> Result<bool, Error> {
        loop {
            match self.transport.next_method().await? {
                AMQPClass::Basic(basic::AMQPMethod::Ack(_)) => return Ok(true),
                AMQPClass::Basic(basic::AMQPMethod::Nack(_)) => return Ok(false),
                AMQPClass::Channel(channel::AMQPMethod::Close(close)) => {
                    return Err(refused(close.reply_code, close.reply_text));
                }
                _ => {}
            }
        }
    }

    /// The headers of the next delivery. Its body is dropped as it arrives. Safe to cancel.
    pub async fn next_headers(&mut self) -> Result<FieldTable, Error> {
        loop {
            if let AMQPFrame::Header(_, header) = self.next_frame().await? {
                return Ok(header.properties.headers().clone().unwrap_or_default());
            }
        }
    }
}
