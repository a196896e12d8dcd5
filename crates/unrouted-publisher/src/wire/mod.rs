//! AMQP 0-9-1 on one connection with one channel. Not part of the interface: it is public for `unrouted` alone.
//!
//! Built on a bare codec, because the client libraries at hand either pair returns with the wrong publish, or
//! do not ask to be told of a blocked connection and cannot let go of one.

mod encode;
mod greeting;
mod plain;
mod transport;

use amq_protocol::frame::AMQPFrame;
use amq_protocol::protocol::{AMQPClass, basic, channel, confirm, connection};
use amq_protocol::types::AMQPValue;
pub use amq_protocol::{protocol, types};
pub use encode::{short, table};
pub use plain::Delivery;
use transport::Transport;

use crate::ledger::{Confirm, Reply};
use crate::{Error, Message, Options, SEQUENCE_HEADER};

const CHANNEL: u16 = 1;
/// How much may wait to be written. Beyond it messages stay with their tickets, where a deadline can still stop them.
const BACKLOG: usize = 256 << 10;
const GOODBYE: std::time::Duration = std::time::Duration::from_secs(2);

pub(crate) enum Event {
    Confirm(Confirm, u64, bool),
    /// With the stamp of the message, if it has one.
    Returned(Reply, Option<u64>),
    ChannelClosed(Reply),
    Blocked(String),
    Unblocked,
}

/// An open connection with its channel.
pub struct Connection {
    transport: Transport,
    frame_size: usize,
    cluster_name: Option<String>,
    /// A return whose header frame is still to come.
    returning: Option<Reply>,
}

fn refused(reply_code: u16, reply_text: impl ToString) -> Error {
    Error::Refused {
        reply_code,
        reply_text: reply_text.to_string(),
    }
}

impl Options {
    /// Host, port, user and vhost.
    #[doc(hidden)]
    pub fn address(&self) -> (&str, u16, &str, &str) {
        (&self.host, self.port, &self.user, &self.vhost)
    }
}

impl Connection {
    /// Connects, logs in and opens the channel in confirm mode, within the options' deadline.
    pub async fn open(options: &Options) -> Result<Self, Error> {
        Self::open_with(
            options,
            Some(AMQPClass::Confirm(confirm::AMQPMethod::Select(
                confirm::Select { nowait: false },
            ))),
        )
        .await
    }

    /// The same without confirms, which a transaction rules out.
    pub async fn open_plain(options: &Options) -> Result<Self, Error> {
        Self::open_with(options, None).await
    }

    async fn open_with(options: &Options, mode: Option<AMQPClass>) -> Result<Self, Error> {
        let open = async {
            let mut transport = Transport::connect(options).await?;
            let (frame_size, cluster_name) = greeting::greet(&mut transport, options).await?;
            let mut connection = Self {
                transport,
                frame_size,
                cluster_name,
                returning: None,
            };
            connection
                .call(AMQPClass::Channel(channel::AMQPMethod::Open(
                    channel::Open {},
                )))
                .await?;
            if let Some(mode) = mode {
                connection.call(mode).await?;
            }
            Ok(connection)
        };
        let late = |_| Error::Connection(format!("timed out after {:?}", options.deadline));
        tokio::time::timeout(options.deadline, open)
            .await
            .map_err(late)?
    }

    /// What the broker calls its cluster.
    pub fn cluster_name(&self) -> Option<&str> {
        self.cluster_name.as_deref()
    }

    /// Sends a request on the channel and waits for its answer.
    pub async fn call(&mut self, request: AMQPClass) -> Result<(), Error> {
        self.transport.queue(&AMQPFrame::Method(CHANNEL, request))?;
        loop {
            match self.transport.next_method().await? {
                AMQPClass::Channel(channel::AMQPMethod::Close(close)) => {
                    return Err(refused(close.reply_code, close.reply_text));
                }
                AMQPClass::Connection(_) => {}
                _ => return Ok(()),
            }
        }
    }

    /// Says goodbye, without waiting long for the answer.
    pub async fn close(mut self) {
        let close = connection::Close {
            reply_code: 200,
            reply_text: "OK".into(),
            class_id: 0,
            method_id: 0,
        };
        let goodbye = async {
            self.transport.queue(&AMQPFrame::Method(
                0,
                AMQPClass::Connection(connection::AMQPMethod::Close(close)),
            ))?;
            while !matches!(
                self.transport.next_method().await?,
                AMQPClass::Connection(connection::AMQPMethod::CloseOk(_))
            ) {}
            Ok::<_, Error>(())
        };
        let _ = tokio::time::timeout(GOODBYE, goodbye).await;
    }

    pub(crate) fn frame_size(&self) -> usize {
        self.frame_size
    }

    pub(crate) fn has_room(&self) -> bool {
        self.transport.backlog() < BACKLOG
    }

    pub(crate) fn publish(&mut self, message: &Message, stamp: Option<u64>) -> Result<(), Error> {
        encode::publish(message, stamp)?
            .iter()
            .try_for_each(|frame| self.transport.queue(frame))?;
        message
            .body
            .chunks(self.frame_size - transport::FRAMING)
            .for_each(|part| self.transport.queue_body(CHANNEL, part));
        Ok(())
    }

    /// A channel works in order, so publishes may follow at once.
    pub(crate) fn reopen_channel(&mut self) -> Result<(), Error> {
        let methods = [
            AMQPClass::Channel(channel::AMQPMethod::CloseOk(channel::CloseOk {})),
            AMQPClass::Channel(channel::AMQPMethod::Open(channel::Open {})),
            AMQPClass::Confirm(confirm::AMQPMethod::Select(confirm::Select {
                nowait: true,
            })),
        ];
        methods
            .into_iter()
            .try_for_each(|method| self.transport.queue(&AMQPFrame::Method(CHANNEL, method)))
    }

    /// Waits until bytes have moved in either direction. Safe to cancel.
    pub(crate) async fn exchange_bytes(&mut self) -> Result<(), Error> {
        self.transport.exchange_bytes().await
    }

    /// The next event among the bytes that have arrived.
    pub(crate) fn next_event(&mut self) -> Result<Option<Event>, Error> {
        use basic::AMQPMethod as Basic;
        while let Some(frame) = self.transport.next_frame()? {
            let event =
                match frame {
                    AMQPFrame::Method(_, AMQPClass::Basic(Basic::Ack(ack))) => {
                        Some(Event::Confirm(Confirm::Ack, ack.delivery_tag, ack.multiple))
                    }
                    AMQPFrame::Method(_, AMQPClass::Basic(Basic::Nack(nack))) => Some(
                        Event::Confirm(Confirm::Nack, nack.delivery_tag, nack.multiple),
                    ),
                    AMQPFrame::Method(_, AMQPClass::Basic(Basic::Return(back))) => {
                        self.returning = Some((back.reply_code, back.reply_text.to_string()));
                        None
                    }
                    AMQPFrame::Header(_, header) => {
                        let stamp = header
                            .properties
                            .headers()
                            .as_ref()
                            .and_then(|headers| headers.inner().get(SEQUENCE_HEADER));
                        let stamp = stamp
                            .and_then(AMQPValue::as_long_long_int)
                            .map(|stamp| stamp as u64);
                        self.returning
                            .take()
                            .map(|reply| Event::Returned(reply, stamp))
                    }
                    AMQPFrame::Method(_, AMQPClass::Channel(channel::AMQPMethod::Close(close))) => {
                        Some(Event::ChannelClosed((
                            close.reply_code,
                            close.reply_text.to_string(),
                        )))
                    }
                    AMQPFrame::Method(
                        _,
                        AMQPClass::Connection(connection::AMQPMethod::Blocked(blocked)),
                    ) => Some(Event::Blocked(blocked.reason.to_string())),
                    AMQPFrame::Method(
                        _,
                        AMQPClass::Connection(connection::AMQPMethod::Unblocked(_)),
                    ) => Some(Event::Unblocked),
                    _ => None,
                };
            if event.is_some() {
                return Ok(event);
            }
        }
        Ok(None)
    }
}
