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
const SEND_TRACED: i128 = 12;
/// An encoded pid ends with its id, its serial and its node's creation, in this many bytes.
const PID_NUMBERS: usize = 12;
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
    pub(super) fn new(
        stream: Box<dyn Stream>,
        name: &[u8],
        creation: u32,
        node: String,
        patience: Duration,
    ) -> Self {
        Self {
            stream: BufReader::new(stream),
            pid: Term::pid(name, creation),
            node,
            patience,
        }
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
        let call = [
            Term::atom("call"),
            Term::atom(module),
            Term::atom(function),
            Term::List(arguments),
            Term::atom("user"),
        ];
        let to_rex = Term::tuple([
            Term::Integer(SEND_TO_NAME),
            self.pid(),
            Term::atom(""),
            Term::atom("rex"),
        ]);
        self.send(&to_rex, &Term::tuple([self.pid(), Term::tuple(call)]))
            .await?;
        loop {
            let frame = match tokio::time::timeout(self.patience, self.receive()).await {
                Ok(frame) => frame.map_err(|error| self.lost(&error))?,
                Err(_) => return Err(self.silent()),
            };
            let (control, message) =
                decode_prefix(frame.get(1..).unwrap_or_default()).map_err(LiveError::from)?;
            if message.is_empty() {
                continue;
            }
            let (term, _) = decode_prefix(message).map_err(LiveError::from)?;
            if !self.is_recipient(&control) {
                // An earlier run's relay may have missed that its client has gone, and would keep its locks.
                if let Some([relay, _]) = term.as_record("page") {
                    self.send_to(
                        relay,
                        &Term::tuple([Term::atom("nodedown"), Term::atom("gone")]),
                    )
                    .await?;
                }
            } else if let Some([relay, Term::Binary(page)]) = term.as_record("page") {
                // Asked for first, so that the node makes the next page while this one is decoded.
                self.send_to(relay, &Term::atom("next")).await?;
                sink(page)?;
            } else if term.as_record::<1>("rex").is_some() {
                return Ok(message.to_vec());
            }
        }
    }

    /// A node gives the name of a closed connection to the next one, with another creation. It routes by name alone,
    /// so what the script of a stopped run still sends arrives here.
    fn is_recipient(&self, control: &Term<'_>) -> bool {
        let Term::Tuple(fields) = control else {
            return false;
        };
        let [
            Term::Integer(SEND | SEND_TRACED),
            _,
            Term::Handle(recipient),
            ..,
        ] = &fields[..]
        else {
            return false;
        };
        let Term::Handle(own) = &self.pid else {
            return false;
        };
        // The name in front of the numbers has several encodings.
        recipient.last_chunk::<PID_NUMBERS>() == own.last_chunk()
    }

    /// TLS needs its goodbye, or the node logs an error.
    pub(super) async fn close(mut self) {
        let _ = tokio::time::timeout(self.patience, self.stream.shutdown()).await;
    }

    async fn send_to(&mut self, process: &Term<'_>, message: &Term<'_>) -> Result<(), Error> {
        self.send(
            &Term::tuple([Term::Integer(SEND), Term::atom(""), process.clone()]),
            message,
        )
        .await
    }

    async fn send(&mut self, control: &Term<'_>, message: &Term<'_>) -> Result<(), Error> {
        let body = [&[PASS_THROUGH][..], &control.encode(), &message.encode()].concat();
        match tokio::time::timeout(self.patience, self.write_frame(&body)).await {
            Ok(written) => written.map_err(|error| self.lost(&error)),
            Err(_) => Err(self.silent()),
        }
    }

    async fn write_frame(&mut self, body: &[u8]) -> io::Result<()> {
        self.stream
            .write_all(&[&(body.len() as u32).to_be_bytes(), body].concat())
            .await?;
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
        let cause = format!(
            "node {} timed out: no answer for {}",
            self.node,
            humantime::format_duration(self.patience)
        );
        Error::new(cause, "Try another member, or raise --timeout.")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAME: &[u8] = b"reused@unrouted";

    fn frame(recipient: &Term<'_>, message: &Term<'_>) -> Vec<u8> {
        let control = Term::tuple([Term::Integer(SEND), Term::atom(""), recipient.clone()]);
        let body = [&[PASS_THROUGH][..], &control.encode(), &message.encode()].concat();
        [&(body.len() as u32).to_be_bytes()[..], &body].concat()
    }

    #[tokio::test]
    async fn a_call_takes_neither_the_pages_nor_the_result_of_an_earlier_run() {
        let (ours, mut node) = tokio::io::duplex(1 << 16);
        let mut link = Link::new(
            Box::new(ours),
            NAME,
            8,
            "rabbit@host".into(),
            Duration::from_secs(60),
        );
        let earlier = Term::pid(NAME, 7);
        let old_relay = Term::pid(b"old@host", 1);
        let new_relay = Term::pid(b"new@host", 1);
        let page = |relay: &Term<'static>, text| {
            Term::tuple([Term::atom("page"), relay.clone(), Term::binary(text)])
        };
        let result = |atom| Term::tuple([Term::atom("rex"), Term::atom(atom)]);
        let frames = [
            frame(&earlier, &page(&old_relay, b"old")),
            frame(&earlier, &result("abandoned")),
            frame(&link.pid(), &page(&new_relay, b"new")),
            frame(&link.pid(), &result("finished")),
        ];
        node.write_all(&frames.concat()).await.unwrap();

        let mut pages = Vec::new();
        let mut keep = |page: &[u8]| {
            pages.push(page.to_vec());
            Ok(())
        };
        let answer = link
            .call("erl_eval", "exprs", Vec::new(), &mut keep)
            .await
            .unwrap();
        assert_eq!(answer, result("finished").encode());
        assert_eq!(pages, [b"new"]);

        drop(link);
        let mut sent = Vec::new();
        node.read_to_end(&mut sent).await.unwrap();
        let dismissal = frame(
            &old_relay,
            &Term::tuple([Term::atom("nodedown"), Term::atom("gone")]),
        );
        assert!(sent.ends_with(&[dismissal, frame(&new_relay, &Term::atom("next"))].concat()));
    }
}
