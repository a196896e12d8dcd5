//! What `unrouted` needs beyond confirmed publishing: a publish that it rolls back, and the headers of deliveries.

use amq_protocol::frame::AMQPFrame;
use amq_protocol::protocol::{AMQPClass, basic, channel};
use amq_protocol::types::FieldTable;

use super::{Connection, refused};
use crate::{Error, Message};

impl Connection {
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
            match self.transport.next_frame()? {
                Some(AMQPFrame::Header(_, header)) => {
                    return Ok(header.properties.headers().clone().unwrap_or_default());
                }
                Some(AMQPFrame::Method(_, AMQPClass::Channel(channel::AMQPMethod::Close(close)))) => {
                    return Err(refused(close.reply_code, close.reply_text));
                }
                Some(_) => {}
                None => self.transport.exchange_bytes().await?,
            }
        }
    }
}
