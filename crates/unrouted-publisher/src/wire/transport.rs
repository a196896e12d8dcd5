//! Moves frames into and out of a socket, and handles heartbeats.
//!
//! Reading never waits for writing. A broker that blocks a connection stops reading from it, and
//! we must still receive its notice of that.

use std::future::poll_fn;
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use amq_protocol::frame::{AMQPFrame, gen_frame, parse_frame};
use amq_protocol::protocol::{AMQPClass, connection};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;

use crate::error::Error;
use crate::options::Options;

/// The first bytes that a client sends.
const PROTOCOL_HEADER: &[u8] = b"AMQP\0\0\x09\x01";
/// A frame starts with its type (1 byte), its channel (2) and the size of its payload (4).
const FRAME_PREFIX: usize = 7;
/// The bytes of a frame that are not its payload: the prefix and the end marker.
pub(super) const FRAME_OVERHEAD: usize = FRAME_PREFIX + 1;
/// The most bytes that we send in one frame.
pub(super) const MAX_FRAME: usize = 128 << 10;
/// A broker adds headers to a message, and then sends them in one frame whatever was agreed.
const MAX_INCOMING_FRAME: usize = 2 * MAX_FRAME;
const FRAME_END: u8 = 0xce;
/// Ticks are half a heartbeat apart, so this allows two heartbeats of silence.
const MAX_SILENT_TICKS: u8 = 4;
/// After a large message, the write buffer shrinks back to this size.
const KEPT_CAPACITY: usize = 1 << 20;

/// A TCP connection, with or without TLS.
trait ByteStream: AsyncRead + AsyncWrite + Unpin + Send + Sync {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync> ByteStream for T {}

/// The kinds of frame that make up a message, with AMQP's numbers for them.
#[derive(Clone, Copy)]
pub(super) enum FrameKind {
    Method = 1,
    Header = 2,
    Body = 3,
}

/// A complete frame that has not been parsed.
pub(super) struct RawFrame<'f> {
    /// `None` for any other kind, such as a heartbeat.
    pub(super) kind: Option<FrameKind>,
    pub(super) channel: u16,
    bytes: &'f [u8],
}

impl<'f> RawFrame<'f> {
    pub(super) fn payload(&self) -> &'f [u8] {
        &self.bytes[FRAME_PREFIX..self.bytes.len() - 1]
    }

    /// A `connection.close` becomes an error with the broker's reason.
    pub(super) fn parse(&self) -> Result<AMQPFrame, Error> {
        let (_, frame) = parse_frame(self.bytes).map_err(|_| invalid_frame())?;
        match frame {
            AMQPFrame::Method(_, AMQPClass::Connection(connection::AMQPMethod::Close(close))) => {
                Err(Error::refused(close.reply_code, close.reply_text))
            }
            frame => Ok(frame),
        }
    }
}

pub(super) struct Transport {
    stream: Box<dyn ByteStream>,
    outgoing: Vec<u8>,
    /// How many bytes of `outgoing` the stream has taken.
    written: usize,
    /// Whether the stream has been flushed since the last write. TLS may hold bytes back until
    /// then.
    is_flushed: bool,
    incoming: Box<[u8]>,
    /// The part of `incoming` that has been read and not yet parsed.
    unparsed: Range<usize>,
    heartbeat_ticks: Interval,
    /// The ticks since the broker last sent anything.
    silent_ticks: u8,
}

impl Transport {
    pub(super) async fn connect(options: &Options) -> Result<Self, Error> {
        let stream = open_stream(options).await?;
        let period = Duration::from_secs(options.heartbeat.into()) / 2;
        let mut heartbeat_ticks = interval_at(Instant::now() + period, period);
        heartbeat_ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok(Self {
            stream,
            outgoing: PROTOCOL_HEADER.into(),
            written: 0,
            is_flushed: true,
            incoming: vec![0; MAX_INCOMING_FRAME].into(),
            unparsed: 0..0,
            heartbeat_ticks,
            silent_ticks: 0,
        })
    }

    /// How many bytes have been queued since the write buffer was last empty.
    pub(super) fn backlog(&self) -> usize {
        self.outgoing.len()
    }

    /// Adds a frame to the write buffer. [`Self::transfer`] writes it.
    pub(super) fn queue(&mut self, frame: &AMQPFrame) -> Result<(), Error> {
        let buffer = std::mem::take(&mut self.outgoing);
        let encoded = gen_frame(frame)(buffer.into()).map_err(|error| {
            Error::Connection(format!(
                "cannot encode an AMQP frame: {error}. This is a bug in unrouted-publisher, so \
                 please report it"
            ))
        })?;
        self.outgoing = encoded.write;
        Ok(())
    }

    /// Adds a frame without the codec. Its payload is `parts`, one after the other.
    pub(super) fn queue_raw(&mut self, kind: FrameKind, channel: u16, parts: &[&[u8]]) {
        let size = parts.iter().map(|part| part.len() as u32).sum::<u32>();
        self.outgoing.push(kind as u8);
        self.outgoing.extend_from_slice(&channel.to_be_bytes());
        self.outgoing.extend_from_slice(&size.to_be_bytes());
        for part in parts {
            self.outgoing.extend_from_slice(part);
        }
        self.outgoing.push(FRAME_END);
    }

    /// Waits until bytes have been read, or all queued bytes written. It is safe to cancel.
    pub(super) async fn transfer(&mut self) -> Result<(), Error> {
        poll_fn(|context| self.poll_transfer(context)).await
    }

    fn poll_transfer(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Error>> {
        // Read first. The bytes may hold confirms, or the reason why writing is about to fail.
        if self.poll_read(context)?.is_ready() {
            return Poll::Ready(Ok(()));
        }
        self.handle_heartbeats(context)?;
        self.poll_write(context)
    }

    /// Is ready when it has read some bytes.
    fn poll_read(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Error>> {
        // Move the unparsed bytes to the front, to make room behind them.
        self.incoming.copy_within(self.unparsed.clone(), 0);
        self.unparsed = 0..self.unparsed.len();
        let mut free_space = ReadBuf::new(&mut self.incoming[self.unparsed.end..]);
        ready!(Pin::new(&mut self.stream).poll_read(context, &mut free_space))?;
        let length = free_space.filled().len();
        if length == 0 {
            return Poll::Ready(Err(closed_by_peer()));
        }
        self.unparsed.end += length;
        self.silent_ticks = 0;
        Poll::Ready(Ok(()))
    }

    /// Queues our heartbeat when one is due. Fails if the broker has been silent for too long.
    fn handle_heartbeats(&mut self, context: &mut Context<'_>) -> Result<(), Error> {
        while self.heartbeat_ticks.poll_tick(context).is_ready() {
            self.silent_ticks += 1;
            if self.silent_ticks > MAX_SILENT_TICKS {
                let reason = "the broker stopped sending heartbeats";
                return Err(Error::Connection(reason.into()));
            }
            // The broker takes any bytes as a sign of life, so queued ones make a heartbeat
            // needless.
            if self.outgoing.is_empty() {
                self.queue(&AMQPFrame::Heartbeat)?;
            }
        }
        Ok(())
    }

    /// Is ready when it has written the last queued byte. With nothing to write, it is pending.
    fn poll_write(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let had_bytes = self.written < self.outgoing.len();
        while self.written < self.outgoing.len() {
            let rest = &self.outgoing[self.written..];
            let length = ready!(Pin::new(&mut self.stream).poll_write(context, rest))?;
            if length == 0 {
                return Poll::Ready(Err(closed_by_peer()));
            }
            self.written += length;
            self.is_flushed = false;
        }
        self.outgoing.clear();
        self.outgoing.shrink_to(KEPT_CAPACITY);
        self.written = 0;
        if !self.is_flushed {
            self.is_flushed = Pin::new(&mut self.stream).poll_flush(context)?.is_ready();
        }
        // If an idle connection were ready too, the caller's loop would spin. The read and the
        // heartbeat timer in `poll_transfer` wake the task.
        if had_bytes {
            Poll::Ready(Ok(()))
        } else {
            Poll::Pending
        }
    }

    /// The next complete frame that has arrived. This does not wait for more bytes.
    pub(super) fn next_raw_frame(&mut self) -> Result<Option<RawFrame<'_>>, Error> {
        let bytes = &self.incoming[self.unparsed.clone()];
        let Some(&[kind, channel_high, channel_low, ref size @ ..]) =
            bytes.first_chunk::<FRAME_PREFIX>()
        else {
            return Ok(None);
        };
        let length = u32::from_be_bytes(*size) as usize + FRAME_OVERHEAD;
        if length > MAX_INCOMING_FRAME {
            let reason = "the other end does not speak AMQP 0-9-1";
            return Err(Error::Connection(reason.into()));
        }
        let Some(bytes) = bytes.get(..length) else {
            return Ok(None);
        };
        if bytes.last() != Some(&FRAME_END) {
            return Err(invalid_frame());
        }
        self.unparsed.start += length;
        let mut kinds = [FrameKind::Method, FrameKind::Header, FrameKind::Body].into_iter();
        Ok(Some(RawFrame {
            kind: kinds.find(|known| *known as u8 == kind),
            channel: u16::from_be_bytes([channel_high, channel_low]),
            bytes,
        }))
    }

    /// Waits for the next frame, and writes queued bytes meanwhile. It is safe to cancel.
    pub(super) async fn wait_for_frame(&mut self) -> Result<AMQPFrame, Error> {
        loop {
            if let Some(frame) = self.next_raw_frame()? {
                return frame.parse();
            }
            self.transfer().await?;
        }
    }

    /// Waits for the next method frame, and skips any other frame.
    pub(super) async fn next_method(&mut self) -> Result<AMQPClass, Error> {
        loop {
            if let AMQPFrame::Method(_, method) = self.wait_for_frame().await? {
                return Ok(method);
            }
        }
    }
}

async fn open_stream(options: &Options) -> Result<Box<dyn ByteStream>, Error> {
    if options.wants_tls && options.tls.is_none() {
        let reason = "an amqps:// URI needs a TLS configuration. Give one with `Options::tls`";
        return Err(Error::Options(reason.into()));
    }
    let socket = TcpStream::connect((options.host.as_str(), options.port)).await?;
    socket.set_nodelay(true)?;
    let Some(config) = &options.tls else {
        return Ok(Box::new(socket));
    };
    let name = options.server_name.as_ref().unwrap_or(&options.host);
    let name = ServerName::try_from(name.clone()).map_err(|error| {
        Error::Options(format!(
            "{name:?} cannot be used as the TLS server name ({error}). Give the host name or IP \
             address that is in the broker's certificate"
        ))
    })?;
    let connector = TlsConnector::from(config.clone());
    Ok(Box::new(connector.connect(name, socket).await?))
}

pub(super) fn invalid_frame() -> Error {
    Error::Connection("the other end sent a frame that is not valid AMQP 0-9-1".into())
}

fn closed_by_peer() -> Error {
    Error::Connection("the other end closed the connection".into())
}
