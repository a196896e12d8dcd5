//! An open distribution connection: remote calls, and the pages that arrive while one runs.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use unrouted_core::live::LiveError;
use unrouted_core::term::{Term, decode_prefix};

use crate::Error;
use crate::node::Sink;

const PASS_THROUGH: u8 = 112;
const SEND: i128 = 2;
const SEND_TO_NAME: i128 = 6;
const LARGEST_FRAME: u32 = 256 << 20;

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

pub(super) struct Link {
    stream: BufReader<Box<dyn Stream>>,
    pid: Term<'static>,
    node: String,
    patience: Duration,
}

impl Link {
    pub(super) fn new(stream: Box<dyn Stream>, name: &[u8], creation: u32, node: String, patience: Duration) -> Self {
        Self { stream: BufReader::new(stream), pid: Term::pid(name, creation), node, patience }
    }

    pub(super) fn pid(&self) -> Term<'static> {
        self.pid.clone()
    }

    /// Calls a function through the node's `rex` server, and returns the encoded `{rex, Result}`.
    pub(super) async fn call(
        &mut self,
        module: &str,
        function: &str,
        arguments: Vec<Term<'_>>,
        sink: Sink<'_>,
    ) -> Result<Vec<u8>, Error> {
        let call =
            [Term::atom("call"), Term::atom(module), Term::atom(function), Term::List(arguments), Term::atom("user")];
        let to_rex = Term::tuple([Term::Integer(SEND_TO_NAME), self.pid(), Term::atom(""), Term::atom("rex")]);
        self.send(&to_rex, &Term::tuple([self.pid(), Term::tuple(call)])).await?;
        loop {
            let frame = match tokio::time::timeout(self.patience, self.receive()).await {
                Ok(frame) => frame.map_err(|error| self.lost(&error))?,
                Err(_) => return Err(self.silent()),
            };
            let (_, message) = decode_prefix(frame.get(1..).unwrap_or_default()).map_err(LiveError::from)?;
            if message.is_empty() {
                continue;
            }
            let (term, _) = decode_prefix(message).map_err(LiveError::from)?;
            if let Some([relay, Term::Binary(page)]) = term.as_record("page") {
                // Asked for first, so that the node makes the next page while this one is decoded.
                self.send(&Term::tuple([Term::Integer(SEND), Term::atom(""), relay.clone()]), &Term::atom("next"))
                    .await?;
                sink(page)?;
            } else if term.as_record::<1>("rex").is_some() {
                return Ok(message.to_vec());
            }
        }
    }

    /// TLS needs its goodbye, or the node logs an error.
    pub(super) async fn close(mut self) {
        let _ = tokio::time::timeout(self.patience, self.stream.shutdown()).await;
    }

    async fn send(&mut self, control: &Term<'_>, message: &Term<'_>) -> Result<(), Error> {
        let body = [&[PASS_THROUGH][..], &control.encode(), &message.encode()].concat();
        match tokio::time::timeout(self.patience, self.write_frame(&body)).await {
            Ok(written) => written.map_err(|error| self.lost(&error)),
            Err(_) => Err(self.silent()),
        }
    }

    async fn write_frame(&mut self, body: &[u8]) -> io::Result<()> {
        self.stream.write_all(&[&(body.len() as u32).to_be_bytes(), body].concat()).await?;
        self.stream.flush().await
    }

    /// The next frame that is not a tick.
    async fn receive(&mut self) -> io::Result<Vec<u8>> {
        loop {
            match self.stream.read_u32().await? {
                0 => self.write_frame(&[]).await?,
                length if length > LARGEST_FRAME => {
                    return Err(io::Error::other("it sent a frame of more than 256 MiB"));
                }
                length => {
                    let mut frame = vec![0; length as usize];
                    self.stream.read_exact(&mut frame).await?;
                    return Ok(frame);
                }
            }
        }
    }

    fn lost(&self, error: &io::Error) -> Error {
        Error::new(
            format!("lost the connection to node {}: {error}", self.node),
            "Try again, or through another member.",
        )
    }

    fn silent(&self) -> Error {
        let cause =
            format!("node {} timed out: no answer for {}", self.node, humantime::format_duration(self.patience));
        Error::new(cause, "Try another member, or raise --timeout.")
    }
}
