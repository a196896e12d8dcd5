//! Receives and publishes messages byte for byte.
//!
//! The codec takes only UTF-8 in keys and properties, and sorts the fields of a table. A broker
//! delivers whatever its publishers sent, so the frames of a message are taken apart here.

use amq_protocol::frame::AMQPFrame;
use amq_protocol::protocol::AMQPClass;

use super::transport::{FRAME_OVERHEAD, FrameKind, RawFrame, invalid_frame};
use super::{CHANNEL, Connection};
use crate::error::Error;
use crate::message::MAX_SHORT_STRING;

// The class and the method with which the payload of a method frame starts.
const PUBLISH: [u8; 4] = [0, 60, 0, 40];
const RETURN: [u8; 4] = [0, 60, 0, 50];
const DELIVER: [u8; 4] = [0, 60, 0, 60];
const GET_OK: [u8; 4] = [0, 60, 0, 71];
/// A header frame starts with the class and two unused bytes. The size of the body follows.
const HEADER_START: [u8; 4] = [0, 60, 0, 0];
const BYTES_BEFORE_PROPERTIES: usize = HEADER_START.len() + size_of::<u64>();
const MANDATORY: u8 = 1;

/// A message's routing key and properties, as they stand in its frames.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Verbatim {
    pub routing_key: Vec<u8>,
    /// The flags that say which properties are set, and then their values.
    pub properties: Vec<u8>,
}

/// What the broker sends next.
#[allow(clippy::exhaustive_enums, reason = "not in the library's interface")]
pub enum Incoming {
    /// A method without a message, and its channel.
    Method(u16, AMQPClass),
    Message(Received),
}

pub struct Received {
    pub channel: u16,
    pub arrival: Arrival,
    pub exchange: Vec<u8>,
    pub verbatim: Verbatim,
    pub body: Vec<u8>,
}

/// Why the broker sends a message.
#[allow(clippy::exhaustive_enums, reason = "not in the library's interface")]
pub enum Arrival {
    /// It comes from a queue. The broker holds it until we ack or reject it, or close the channel.
    Delivered { tag: u64, redelivered: bool },
    /// We published it, and it reached no queue.
    Returned { code: u16, text: String },
}

/// A message of which more frames must come.
pub(super) struct Unfinished {
    message: Received,
    /// `None` until the header frame has come.
    body_size: Option<u64>,
}

impl Connection {
    /// The highest number that a channel may have.
    pub fn highest_channel(&self) -> u16 {
        self.limits.highest_channel
    }

    /// Queues a method for any channel. It is written by [`Self::transfer`].
    pub fn queue_on(&mut self, channel: u16, method: AMQPClass) -> Result<(), Error> {
        self.transport.queue(&AMQPFrame::Method(channel, method))
    }

    /// Queues a mandatory publish on the first channel.
    pub fn publish_verbatim(
        &mut self,
        exchange: &[u8],
        verbatim: &Verbatim,
        body: &[u8],
    ) -> Result<(), Error> {
        verbatim.validate(self.limits.frame_size)?;
        let unused_ticket = [0, 0];
        let method = [
            &PUBLISH[..],
            &unused_ticket,
            &[short_length("the exchange's name", exchange)?],
            exchange,
            &[short_length("the routing key", &verbatim.routing_key)?],
            &verbatim.routing_key,
            &[MANDATORY],
        ];
        self.transport
            .queue_raw(FrameKind::Method, CHANNEL, &method);
        let body_size = (body.len() as u64).to_be_bytes();
        let header = [&HEADER_START[..], &body_size, &verbatim.properties];
        self.transport
            .queue_raw(FrameKind::Header, CHANNEL, &header);
        self.queue_body(body);
        Ok(())
    }

    /// The next method or complete message in the bytes that have arrived. This does not wait.
    pub fn next_incoming(&mut self) -> Result<Option<Incoming>, Error> {
        while let Some(frame) = self.transport.next_raw_frame()? {
            let channel = frame.channel;
            match (frame.kind, self.unfinished.get_mut(&channel)) {
                (Some(FrameKind::Method), _) => match start_of_message(&frame) {
                    Some(message) => {
                        let body_size = None;
                        self.unfinished
                            .insert(channel, Unfinished { message, body_size });
                    }
                    None => match frame.parse()? {
                        AMQPFrame::Method(_, method) => {
                            return Ok(Some(Incoming::Method(channel, method)));
                        }
                        _ => return Err(invalid_frame()),
                    },
                },
                (Some(FrameKind::Header), Some(unfinished)) => {
                    let mut payload = Payload(frame.payload());
                    payload.take::<4>();
                    let body_size = payload.take().ok_or_else(invalid_frame)?;
                    unfinished.body_size = Some(u64::from_be_bytes(body_size));
                    unfinished.message.verbatim.properties = payload.0.to_vec();
                }
                (Some(FrameKind::Body), Some(unfinished)) => {
                    unfinished.message.body.extend_from_slice(frame.payload());
                }
                // Only a heartbeat may come outside a message.
                _ => drop(frame.parse()?),
            }
            if self
                .unfinished
                .get(&channel)
                .is_some_and(Unfinished::is_whole)
            {
                let finished = self.unfinished.remove(&channel);
                return Ok(finished.map(|it| Incoming::Message(it.message)));
            }
        }
        Ok(None)
    }

    /// Waits for the next method or message, and writes queued bytes meanwhile. It is safe to
    /// cancel.
    pub async fn wait_for_incoming(&mut self) -> Result<Incoming, Error> {
        loop {
            if let Some(incoming) = self.next_incoming()? {
                return Ok(incoming);
            }
            self.transfer().await?;
        }
    }
}

impl Verbatim {
    /// Refuses what the broker would close the whole connection for.
    pub(crate) fn validate(&self, frame_size: usize) -> Result<(), Error> {
        short_length("the routing key", &self.routing_key)?;
        if FRAME_OVERHEAD + BYTES_BEFORE_PROPERTIES + self.properties.len() > frame_size {
            return Err(Error::InvalidMessage(format!(
                "its headers and properties do not fit in a frame of {frame_size} bytes"
            )));
        }
        Ok(())
    }
}

impl Unfinished {
    fn is_whole(&self) -> bool {
        let received = self.message.body.len() as u64;
        self.body_size.is_some_and(|size| received >= size)
    }
}

fn short_length(what: &str, text: &[u8]) -> Result<u8, Error> {
    u8::try_from(text.len()).map_err(|_| {
        Error::InvalidMessage(format!("{what} has more than {MAX_SHORT_STRING} bytes"))
    })
}

/// `None` unless the frame's method is one that a message follows.
fn start_of_message(frame: &RawFrame<'_>) -> Option<Received> {
    let mut payload = Payload(frame.payload());
    let arrival = match payload.take()? {
        RETURN => Arrival::Returned {
            code: u16::from_be_bytes(payload.take()?),
            text: String::from_utf8_lossy(payload.short_string()?).into_owned(),
        },
        method @ (DELIVER | GET_OK) => {
            if method == DELIVER {
                let _consumer_tag = payload.short_string()?;
            }
            Arrival::Delivered {
                tag: u64::from_be_bytes(payload.take()?),
                redelivered: payload.take()? != [0],
            }
        }
        _ => return None,
    };
    Some(Received {
        channel: frame.channel,
        arrival,
        exchange: payload.short_string()?.to_vec(),
        verbatim: Verbatim {
            routing_key: payload.short_string()?.to_vec(),
            properties: Vec::new(),
        },
        body: Vec::new(),
    })
}

/// The part of a frame's payload that has not been read yet.
struct Payload<'p>(&'p [u8]);

impl<'p> Payload<'p> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn short_string(&mut self) -> Option<&'p [u8]> {
        let [length] = self.take()?;
        self.0.split_off(..usize::from(length))
    }
}
