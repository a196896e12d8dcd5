//! Speaks AMQP 0-9-1 on one connection. All publishing is on its first channel.
//!
//! This module is public only for the `unrouted` tool. It is not part of the library's interface.
//!
//! It uses a codec and no client library. The available libraries either match returns to the
//! wrong publish, or do not ask to be told of a blocked connection and cannot close one.
//!
//! The *sequence header* numbers each message, because a return does not say which publish it
//! belongs to.

mod encode;
mod handshake;
mod requests;
mod transport;
mod verbatim;

use std::collections::BTreeMap;
use std::time::Duration;

use amq_protocol::protocol::{AMQPClass, basic, channel, confirm, connection};
pub use amq_protocol::{protocol, types};
pub use encode::{short, table};
use handshake::Limits;
pub use requests::{Consumed, Delivery, require_open_channel};
use transport::{FRAME_OVERHEAD, FrameKind, Transport};
use verbatim::Unfinished;
pub use verbatim::{Arrival, Incoming, Received, Verbatim};

use crate::error::Error;
use crate::ledger::{BrokerReply, ConfirmFrame, ConfirmKind};
use crate::message::{Message, SEQUENCE_HEADER};
use crate::options::Options;

/// The number of the channel that every connection opens.
pub const CHANNEL: u16 = 1;
/// How many bytes may wait to be written. Further messages stay in the publisher's queue, where a
/// deadline can still stop them.
const MAX_BACKLOG: usize = 256 << 10;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// What the broker tells a publisher.
pub(crate) enum BrokerEvent {
    Confirm(ConfirmFrame),
    Returned {
        reply: BrokerReply,
        /// The value of the message's sequence header, if it has one.
        sequence: Option<u64>,
    },
    ChannelClosed(BrokerReply),
    Blocked(String),
    Unblocked,
}

/// An open connection with its channel.
pub struct Connection {
    transport: Transport,
    limits: Limits,
    cluster_name: Option<String>,
    /// By channel.
    unfinished: BTreeMap<u16, Unfinished>,
}

impl Connection {
    /// Connects, logs in and opens the channel in confirm mode, within the options' deadline.
    pub async fn open(options: &Options) -> Result<Self, Error> {
        let open = async {
            let mut connection = Self::open_channel(options).await?;
            let select = confirm::AMQPMethod::Select(confirm::Select { nowait: false });
            connection.call(AMQPClass::Confirm(select)).await?;
            Ok(connection)
        };
        within_deadline(options, open).await
    }

    /// Like [`Self::open`], but without confirms. A transaction needs such a channel.
    pub async fn open_plain(options: &Options) -> Result<Self, Error> {
        within_deadline(options, Self::open_channel(options)).await
    }

    async fn open_channel(options: &Options) -> Result<Self, Error> {
        let mut transport = Transport::connect(options).await?;
        let cluster_name = handshake::read_greeting(&mut transport).await?;
        let limits = handshake::log_in(&mut transport, options).await?;
        let mut connection = Self {
            transport,
            limits,
            cluster_name,
            unfinished: BTreeMap::new(),
        };
        let open = channel::AMQPMethod::Open(channel::Open {});
        connection.call(AMQPClass::Channel(open)).await?;
        Ok(connection)
    }

    /// Asks for the name of the broker's cluster, which the broker tells before any login.
    ///
    /// If a name is `expected` and the broker gives a different one, the account is never sent.
    /// Otherwise this logs in and out, because a broker logs a warning about a client that only
    /// disconnects. The name is returned even if that login fails.
    pub async fn ask_cluster_name(
        options: &Options,
        expected: Option<&str>,
    ) -> Result<Option<String>, Error> {
        let greet = async {
            let mut transport = Transport::connect(options).await?;
            let name = handshake::read_greeting(&mut transport).await?;
            Ok((transport, name))
        };
        let (mut transport, name) = within_deadline(options, greet).await?;
        if expected.is_none() || expected == name.as_deref() {
            let login = handshake::log_in(&mut transport, options);
            if within_deadline(options, login).await.is_ok() {
                let _ = tokio::time::timeout(CLOSE_TIMEOUT, handshake::log_out(transport)).await;
            }
        }
        Ok(name)
    }

    /// The name of the broker's cluster.
    pub fn cluster_name(&self) -> Option<&str> {
        self.cluster_name.as_deref()
    }

    /// Sends a request on the channel and waits for its answer.
    pub async fn call(&mut self, request: AMQPClass) -> Result<(), Error> {
        self.queue_method(request)?;
        loop {
            match self.transport.next_method().await? {
                AMQPClass::Channel(channel::AMQPMethod::Close(close)) => {
                    return Err(Error::refused(close.reply_code, close.reply_text));
                }
                // A notice such as `connection.blocked` is not the answer.
                AMQPClass::Connection(_) => {}
                _ => return Ok(()),
            }
        }
    }

    /// Closes the connection. It waits only briefly for the broker's answer.
    pub async fn close(self) {
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, handshake::log_out(self.transport)).await;
    }

    pub(crate) fn frame_size(&self) -> usize {
        self.limits.frame_size
    }

    /// Whether another message may be queued for writing.
    pub(crate) fn has_room(&self) -> bool {
        self.transport.backlog() < MAX_BACKLOG
    }

    fn queue_method(&mut self, method: AMQPClass) -> Result<(), Error> {
        self.queue_on(CHANNEL, method)
    }

    /// Queues a message for writing. `sequence` is the value for its sequence header.
    pub(crate) fn publish(
        &mut self,
        message: &Message,
        sequence: Option<u64>,
    ) -> Result<(), Error> {
        if let Some(verbatim) = &message.verbatim {
            return self.publish_verbatim(message.exchange.as_bytes(), verbatim, &message.body);
        }
        for frame in &encode::publish(message, sequence)? {
            self.transport.queue(frame)?;
        }
        self.queue_body(&message.body);
        Ok(())
    }

    fn queue_body(&mut self, body: &[u8]) {
        for part in body.chunks(self.limits.frame_size - FRAME_OVERHEAD) {
            self.transport.queue_raw(FrameKind::Body, CHANNEL, &[part]);
        }
    }

    /// Opens the channel again after the broker has closed it. Publishes may follow at once,
    /// because the broker handles a channel's frames in order.
    pub fn reopen_channel(&mut self) -> Result<(), Error> {
        let close_ok = channel::AMQPMethod::CloseOk(channel::CloseOk {});
        let open = channel::AMQPMethod::Open(channel::Open {});
        let select = confirm::AMQPMethod::Select(confirm::Select { nowait: true });
        self.queue_method(AMQPClass::Channel(close_ok))?;
        self.queue_method(AMQPClass::Channel(open))?;
        self.queue_method(AMQPClass::Confirm(select))
    }

    /// Waits until bytes have been read, or all queued bytes written. It is safe to cancel.
    pub async fn transfer(&mut self) -> Result<(), Error> {
        self.transport.transfer().await
    }

    /// The next event in the bytes that have arrived. This does not wait for more.
    pub(crate) fn next_event(&mut self) -> Result<Option<BrokerEvent>, Error> {
        while let Some(incoming) = self.next_incoming()? {
            let event = match incoming {
                Incoming::Method(_, method) => Self::event_of_method(method),
                Incoming::Message(message) => event_of_message(message),
            };
            if event.is_some() {
                return Ok(event);
            }
        }
        Ok(None)
    }

    fn event_of_method(method: AMQPClass) -> Option<BrokerEvent> {
        let event = match method {
            AMQPClass::Basic(basic::AMQPMethod::Ack(ack)) => BrokerEvent::Confirm(ConfirmFrame {
                kind: ConfirmKind::Ack,
                tag: ack.delivery_tag,
                multiple: ack.multiple,
            }),
            AMQPClass::Basic(basic::AMQPMethod::Nack(nack)) => BrokerEvent::Confirm(ConfirmFrame {
                kind: ConfirmKind::Nack,
                tag: nack.delivery_tag,
                multiple: nack.multiple,
            }),
            AMQPClass::Channel(channel::AMQPMethod::Close(close)) => {
                BrokerEvent::ChannelClosed(BrokerReply {
                    code: close.reply_code,
                    text: close.reply_text.to_string(),
                })
            }
            AMQPClass::Connection(connection::AMQPMethod::Blocked(blocked)) => {
                BrokerEvent::Blocked(blocked.reason.to_string())
            }
            AMQPClass::Connection(connection::AMQPMethod::Unblocked(_)) => BrokerEvent::Unblocked,
            // Such as the broker's answer to `reopen_channel`.
            _ => return None,
        };
        Some(event)
    }
}

fn event_of_message(message: Received) -> Option<BrokerEvent> {
    let Arrival::Returned { code, text } = message.arrival else {
        return None;
    };
    Some(BrokerEvent::Returned {
        reply: BrokerReply { code, text },
        sequence: sequence_of(&message.verbatim),
    })
}

fn sequence_of(message: &Verbatim) -> Option<u64> {
    let (_, properties) = basic::parse_properties(&message.properties[..]).ok()?;
    let headers = properties.headers().as_ref()?;
    let sequence = headers.inner().get(SEQUENCE_HEADER)?.as_long_long_int()?;
    Some(sequence as u64)
}

async fn within_deadline<T>(
    options: &Options,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let deadline = options.deadline;
    match tokio::time::timeout(deadline, work).await {
        Ok(result) => result,
        Err(_) => Err(Error::Connection(format!("timed out after {deadline:?}"))),
    }
}
