//! Frames in and out of a socket, with heartbeats. Reading never waits for writing, or a blocked broker would
//! keep us from hearing that it is blocked.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use amq_protocol::frame::{AMQPFrame, gen_frame, parse_frame};
use amq_protocol::protocol::{AMQPClass, connection};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Interval, MissedTickBehavior, interval_at};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;

use crate::{Error, Options};

/// The bytes of a frame that are not its payload: seven before and one after.
pub(super) const FRAMING: usize = 8;
/// The most that we send or take in one frame.
pub(super) const LARGEST_FRAME: usize = 128 << 10;
const BODY_FRAME: u8 = 3;
const FRAME_END: u8 = 0xce;
/// Ticks are half a heartbeat apart, so this is two heartbeats.
const SILENT_TICKS: u8 = 4;

trait Stream: AsyncRead + AsyncWrite + Unpin + Send + Sync {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync> Stream for T {}

pub(super) struct Transport {
    stream: Box<dyn Stream>,
    outgoing: Vec<u8>,
    written: usize,
    /// TLS may hold written bytes back until it is flushed.
    is_flushed: bool,
    incoming: Box<[u8]>,
    /// The part of `incoming` that has been read and not yet parsed.
    unparsed: std::ops::Range<usize>,
    ticks: Interval,
    silent_ticks: u8,
}

impl Transport {
    pub(super) async fn connect(options: &Options) -> Result<Self, Error> {
        if options.wants_tls && options.tls.is_none() {
            return Err(Error::Options(
                "an amqps:// URI needs a TLS configuration".into(),
            ));
        }
        let socket = TcpStream::connect((options.host.as_str(), options.port)).await?;
        socket.set_nodelay(true)?;
        let stream: Box<dyn Stream> = match &options.tls {
            None => Box::new(socket),
            Some(config) => {
                let name = ServerName::try_from(
                    options
                        .server_name
                        .as_ref()
                        .unwrap_or(&options.host)
                        .clone(),
                );
                let name = name.map_err(|error| Error::Options(error.to_string()))?;
                Box::new(
                    TlsConnector::from(config.clone())
                        .connect(name, socket)
                        .await?,
                )
            }
        };
        let period = Duration::from_secs(options.heartbeat.into()) / 2;
        let mut ticks = interval_at(tokio::time::Instant::now() + period, period);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let incoming = vec![0; 2 * LARGEST_FRAME].into();
        Ok(Self {
            stream,
            outgoing: b"AMQP\0\0\x09\x01".into(),
            written: 0,
            is_flushed: true,
            incoming,
            unparsed: 0..0,
            ticks,
            silent_ticks: 0,
        })
    }

    pub(super) fn backlog(&self) -> usize {
        self.outgoing.len()
    }

    pub(super) fn queue(&mut self, frame: &AMQPFrame) -> Result<(), Error> {
        let written = gen_frame(frame)(std::mem::take(&mut self.outgoing).into());
        self.outgoing = written
            .map_err(|error| Error::Connection(format!("a frame cannot be written: {error}")))?
            .write;
        Ok(())
    }

    /// The codec would want a copy of the body.
    pub(super) fn queue_body(&mut self, channel: u16, part: &[u8]) {
        for bytes in [
            &[BODY_FRAME][..],
            &channel.to_be_bytes(),
            &(part.len() as u32).to_be_bytes(),
            part,
            &[FRAME_END],
        ] {
            self.outgoing.extend_from_slice(bytes);
        }
    }

    pub(super) async fn exchange_bytes(&mut self) -> Result<(), Error> {
        poll_fn(|context| match self.poll_once(context) {
            Ok(false) => Poll::Pending,
            moved => Poll::Ready(moved.map(drop)),
        })
        .await
    }

    fn poll_once(&mut self, context: &mut Context<'_>) -> Result<bool, Error> {
        // What has arrived comes first: it may hold confirms, or the reason why writing is about to fail.
        if self.poll_read(context)? {
            return Ok(true);
        }
        while self.ticks.poll_tick(context).is_ready() {
            self.silent_ticks += 1;
            if self.silent_ticks > SILENT_TICKS {
                return Err(Error::Connection(
                    "the broker has missed its heartbeats".into(),
                ));
            }
            if self.outgoing.is_empty() {
                self.queue(&AMQPFrame::Heartbeat)?;
            }
        }
        self.poll_write(context)
    }

    fn poll_read(&mut self, context: &mut Context<'_>) -> Result<bool, Error> {
        self.incoming.copy_within(self.unparsed.clone(), 0);
        self.unparsed = 0..self.unparsed.len();
        let mut room = ReadBuf::new(&mut self.incoming[self.unparsed.end..]);
        if Pin::new(&mut self.stream)
            .poll_read(context, &mut room)?
            .is_pending()
        {
            return Ok(false);
        }
        if room.filled().is_empty() {
            return Err(Error::Connection("the other end closed it".into()));
        }
        self.unparsed.end += room.filled().len();
        self.silent_ticks = 0;
        Ok(true)
    }

    fn poll_write(&mut self, context: &mut Context<'_>) -> Result<bool, Error> {
        let mut is_drained = false;
        while self.written < self.outgoing.len() {
            match Pin::new(&mut self.stream).poll_write(context, &self.outgoing[self.written..])? {
                Poll::Ready(0) => return Err(Error::Connection("the other end closed it".into())),
                Poll::Ready(length) => {
                    (self.written, self.is_flushed) = (self.written + length, false)
                }
                Poll::Pending => return Ok(false),
            }
            is_drained = true;
        }
        self.outgoing.clear();
        self.outgoing.shrink_to(1 << 20);
        self.written = 0;
        self.is_flushed =
            self.is_flushed || Pin::new(&mut self.stream).poll_flush(context)?.is_ready();
        Ok(is_drained)
    }

    /// The next whole frame that has arrived. A `connection.close` is an error with the broker's reason.
    pub(super) fn next_frame(&mut self) -> Result<Option<AMQPFrame>, Error> {
        let foreign = || Error::Connection("the other end does not speak AMQP 0-9-1".into());
        let bytes = &self.incoming[self.unparsed.clone()];
        let Some([_, _, _, size @ ..]) = bytes.first_chunk::<7>() else {
            return Ok(None);
        };
        let length = Some(u32::from_be_bytes(*size) as usize)
            .filter(|size| *size <= LARGEST_FRAME)
            .ok_or_else(foreign)?
            + FRAMING;
        let Some(frame) = bytes.get(..length) else {
            return Ok(None);
        };
        let (_, frame) = parse_frame(frame)
            .map_err(|_| Error::Connection("a frame cannot be decoded as AMQP 0-9-1".into()))?;
        self.unparsed.start += length;
        match frame {
            AMQPFrame::Method(_, AMQPClass::Connection(connection::AMQPMethod::Close(close))) => {
                Err(super::refused(close.reply_code, close.reply_text))
            }
            frame => Ok(Some(frame)),
        }
    }

    pub(super) async fn next_method(&mut self) -> Result<AMQPClass, Error> {
        loop {
            match self.next_frame()? {
                Some(AMQPFrame::Method(_, method)) => return Ok(method),
                Some(_) => {}
                None => self.exchange_bytes().await?,
            }
        }
    }
}
