//! An open distribution connection: remote calls, and the pages that arrive while one runs.
//!
//! The *relay* (`relay.erl`) is the script that starts a job on the cluster's members and passes
//! their pages on to us. A *page* is one encoded piece of a script's output. In Erlang, `rex` is
//! the server for remote calls, and a *creation* is a number in each pid that tells apart nodes
//! that have had the same name.

use std::io;
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use unrouted_core::live::LiveError;
use unrouted_core::term::{Term, decode_prefix};

use super::pace::NetworkPace;
use crate::error::{Error, ErrorKind};
use crate::node::pages::PageSink;

/// The first byte of each frame. A control term and a message follow it.
const PASS_THROUGH: u8 = 112;
// The operations that a control term starts with.
const SEND: i128 = 2;
const SEND_TO_NAME: i128 = 6;
const SEND_TRACED: i128 = 12;
/// An encoded pid ends with its id, its serial and its node's creation, in this many bytes.
const PID_NUMBERS: usize = 12;
const LARGEST_FRAME: u32 = 256 << 20;

/// A socket, with or without TLS.
pub(super) trait DistStream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> DistStream for T {}

pub(super) struct DistConnection {
    stream: BufReader<Box<dyn DistStream>>,
    our_pid: Term<'static>,
    node_name: String,
    /// How long any one read or write may take.
    timeout: Duration,
    pace: NetworkPace,
}

impl DistConnection {
    pub(super) fn new(
        stream: Box<dyn DistStream>,
        our_pid: Term<'static>,
        node_name: String,
        timeout: Duration,
    ) -> Self {
        Self {
            stream: BufReader::new(stream),
            our_pid,
            node_name,
            timeout,
            pace: NetworkPace::default(),
        }
    }

    pub(super) fn our_pid(&self) -> Term<'static> {
        self.our_pid.clone()
    }

    /// Calls a function through the node's `rex` server, and returns the encoded `{rex, Result}`.
    pub(super) async fn call(
        &mut self,
        module: &str,
        function: &str,
        arguments: Vec<Term<'_>>,
        sink: PageSink<'_>,
    ) -> Result<Vec<u8>, Error> {
        let group_leader = Term::atom("user");
        let call = Term::tuple([
            Term::atom("call"),
            Term::atom(module),
            Term::atom(function),
            Term::List(arguments),
            group_leader,
        ]);
        // The control term is `{operation, sender, unused, recipient's name}`.
        let to_rex = Term::tuple([
            Term::Integer(SEND_TO_NAME),
            self.our_pid(),
            Term::atom(""),
            Term::atom("rex"),
        ]);
        let request = Term::tuple([self.our_pid(), call]);
        self.send(&to_rex, &request).await?;
        self.await_result(sink).await
    }

    /// Waits for the call's result, and gives `sink` the pages that arrive before it. Messages that
    /// were meant for an earlier connection are not passed on.
    async fn await_result(&mut self, sink: PageSink<'_>) -> Result<Vec<u8>, Error> {
        loop {
            let frame = self.receive().await?;
            // Skip the `PASS_THROUGH` byte.
            let body = frame.get(1..).unwrap_or_default();
            let (control, encoded_message) = decode_prefix(body).map_err(LiveError::from)?;
            // Some operations, such as a link between processes, have only a control term.
            if encoded_message.is_empty() {
                continue;
            }
            let (message, _) = decode_prefix(encoded_message).map_err(LiveError::from)?;
            if !self.is_for_us(&control) {
                self.dismiss_old_relay(&message).await?;
            } else if let Some([relay, Term::Binary(page)]) = message.as_record("page") {
                // We ask first, so that the node makes the next page while this one is decoded.
                let request = match self.pace.is_slow() {
                    true => "next_packed",
                    false => "next",
                };
                self.send_to(relay, &Term::atom(request)).await?;
                sink(page)?;
            } else if message.as_record::<1>("rex").is_some() {
                return Ok(encoded_message.to_vec());
            }
        }
    }

    /// Whether a message is addressed to this connection's pid.
    ///
    /// A node gives the name of a closed connection to the next one, and only the creation differs.
    /// It routes by name alone, so what the script of a stopped run still sends arrives here.
    fn is_for_us(&self, control: &Term<'_>) -> bool {
        let Term::Tuple(fields) = control else {
            return false;
        };
        // The control term of a send to a pid starts with `{operation, unused, recipient}`.
        let [Term::Integer(SEND | SEND_TRACED), _, recipient, ..] = &fields[..] else {
            return false;
        };
        let (Term::Handle(recipient), Term::Handle(our_pid)) = (recipient, &self.our_pid) else {
            return false;
        };
        // Only the numbers are compared, because the name in front of them has several encodings.
        recipient.last_chunk::<PID_NUMBERS>() == our_pid.last_chunk()
    }

    /// Tells the relay of an earlier run to stop. It may have missed that its client has gone, and
    /// would then keep its locks.
    async fn dismiss_old_relay(&mut self, its_message: &Term<'_>) -> Result<(), Error> {
        let Some([relay, _]) = its_message.as_record("page") else {
            return Ok(());
        };
        // The relay gives up at `nodedown` (see `RELAY_SETUP`), so we imitate that message.
        let dismissal = Term::tuple([Term::atom("nodedown"), Term::atom("gone")]);
        self.send_to(relay, &dismissal).await
    }

    /// Shuts the stream down. If TLS is only cut off, the node logs an error.
    pub(super) async fn close(mut self) {
        let _ = tokio::time::timeout(self.timeout, self.stream.shutdown()).await;
    }

    async fn send_to(&mut self, process: &Term<'_>, message: &Term<'_>) -> Result<(), Error> {
        let control = Term::tuple([Term::Integer(SEND), Term::atom(""), process.clone()]);
        self.send(&control, message).await
    }

    async fn send(&mut self, control: &Term<'_>, message: &Term<'_>) -> Result<(), Error> {
        let body = [&[PASS_THROUGH][..], &control.encode(), &message.encode()].concat();
        match tokio::time::timeout(self.timeout, self.write_frame(&body)).await {
            Ok(written) => written.map_err(|error| self.connection_lost(error)),
            Err(_) => Err(self.timed_out()),
        }
    }

    async fn receive(&mut self) -> Result<Vec<u8>, Error> {
        match tokio::time::timeout(self.timeout, self.read_frame()).await {
            Ok(frame) => frame.map_err(|error| self.connection_lost(error)),
            Err(_) => Err(self.timed_out()),
        }
    }

    async fn write_frame(&mut self, body: &[u8]) -> io::Result<()> {
        let length = (body.len() as u32).to_be_bytes();
        self.stream.write_all(&[&length, body].concat()).await?;
        self.stream.flush().await
    }

    /// The next frame that is not empty. An empty one is a tick, which asks whether we are alive.
    async fn read_frame(&mut self) -> io::Result<Vec<u8>> {
        let mut length = self.stream.read_u32().await?;
        while length == 0 {
            self.write_frame(&[]).await?;
            length = self.stream.read_u32().await?;
        }
        if length > LARGEST_FRAME {
            return Err(io::Error::other("it sent a frame of more than 256 MiB"));
        }
        let mut frame = vec![0; length as usize];
        let started = Instant::now();
        self.stream.read_exact(&mut frame).await?;
        self.pace.record(frame.len(), started.elapsed());
        Ok(frame)
    }

    fn connection_lost(&self, error: io::Error) -> Error {
        Error::new(
            ErrorKind::ConnectionLost,
            format!("lost the connection to node {}: {error}", self.node_name),
            "Check the node and any port-forward, or connect to another node of the cluster. If \
             this was a write, check the broker before you repeat it.",
        )
        .caused_by(error)
    }

    fn timed_out(&self) -> Error {
        let timeout = humantime::format_duration(self.timeout);
        Error::new(
            ErrorKind::TimedOut,
            format!("node {} timed out: no answer for {timeout}", self.node_name),
            "Connect to another node of the cluster. If this was a write, the node may still carry \
             it out.",
        )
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
        let mut connection = DistConnection::new(
            Box::new(ours),
            Term::pid(NAME, 8),
            "rabbit@host".into(),
            Duration::from_secs(60),
        );
        // The earlier run had our name, with creation 7 where ours is 8.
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
            frame(&connection.our_pid(), &page(&new_relay, b"new")),
            frame(&connection.our_pid(), &result("finished")),
        ];
        node.write_all(&frames.concat()).await.unwrap();

        let mut pages = Vec::new();
        let mut keep = |page: &[u8]| {
            pages.push(page.to_vec());
            Ok(())
        };
        let answer = connection
            .call("erl_eval", "exprs", Vec::new(), &mut keep)
            .await
            .unwrap();
        assert_eq!(answer, result("finished").encode());
        assert_eq!(pages, [b"new"]);

        drop(connection);
        let mut sent = Vec::new();
        node.read_to_end(&mut sent).await.unwrap();
        // After the call itself, we told the old relay to stop and asked the new one for more.
        let dismissal = frame(
            &old_relay,
            &Term::tuple([Term::atom("nodedown"), Term::atom("gone")]),
        );
        assert!(sent.ends_with(&[dismissal, frame(&new_relay, &Term::atom("next"))].concat()));
    }
}
