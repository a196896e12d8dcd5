//! The distribution handshake of OTP 23 and later.
//!
//! We send our capabilities, and the node answers with a name for us and a *challenge*, a random
//! number. Each side then proves that it has the cookie, by a digest of the cookie and the other
//! side's challenge. A *creation* is a number that tells apart nodes that have had the same name.

use std::io;
use std::time::Duration;

use md5::{Digest, Md5};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use unrouted_core::escape;
use unrouted_core::term::Term;

use super::connection::{DistConnection, DistStream};
use crate::error::{Error, ErrorKind};
use crate::secret::Secret;

/// The capabilities that we announce, under the names that OTP gives them.
mod flags {
    const EXTENDED_REFERENCES: u64 = 0x4;
    const FUN_TAGS: u64 = 0x10;
    const NEW_FUN_TAGS: u64 = 0x80;
    const EXTENDED_PIDS_PORTS: u64 = 0x100;
    const EXPORT_PTR_TAG: u64 = 0x200;
    const BIT_BINARIES: u64 = 0x400;
    const NEW_FLOATS: u64 = 0x800;
    const SMALL_ATOM_TAGS: u64 = 0x4000;
    const UTF8_ATOMS: u64 = 0x1_0000;
    const MAP_TAG: u64 = 0x2_0000;
    const BIG_CREATION: u64 = 0x4_0000;
    const HANDSHAKE_23: u64 = 1 << 24;
    const UNLINK_ID: u64 = 1 << 25;
    /// The node chooses our name. It reuses such names, whereas each name of our own choice would
    /// cost it an atom for ever.
    const NAME_ME: u64 = 1 << 33;
    const V4_NC: u64 = 1 << 34;

    /// The flags that OTP 27 demands, plus small atoms and `NAME_ME`. Atom caches and fragments
    /// stay off.
    pub(super) const OURS: u64 = EXTENDED_REFERENCES
        | FUN_TAGS
        | NEW_FUN_TAGS
        | EXTENDED_PIDS_PORTS
        | EXPORT_PTR_TAG
        | BIT_BINARIES
        | NEW_FLOATS
        | SMALL_ATOM_TAGS
        | UTF8_ATOMS
        | MAP_TAG
        | BIG_CREATION
        | HANDSHAKE_23
        | UNLINK_ID
        | NAME_ME
        | V4_NC;
}

/// The host part of the name that the node gives us.
const OUR_HOST: &[u8] = b"unrouted";
const LONGEST_MESSAGE: usize = 1024;

/// Each message of the handshake starts with its length, and TLS uses more bytes for that.
#[derive(Clone, Copy)]
pub(super) enum Framing {
    Plain,
    Tls,
}

impl Framing {
    /// The part of a big-endian `u32` that is sent as the length.
    fn length_bytes(self) -> std::ops::Range<usize> {
        match self {
            Self::Plain => 2..4,
            Self::Tls => 0..4,
        }
    }
}

/// What the node tells us before either side has proved that it has the cookie.
struct Introduction {
    our_pid: Term<'static>,
    /// Escaped, for messages.
    node_name: String,
    challenge: u32,
}

struct Handshake {
    stream: Box<dyn DistStream>,
    framing: Framing,
}

/// Performs the handshake. `call_timeout` is for the calls that the connection makes later.
pub(super) async fn perform(
    stream: Box<dyn DistStream>,
    framing: Framing,
    cookie: &Secret,
    address: &str,
    call_timeout: Duration,
) -> Result<DistConnection, Error> {
    let mut handshake = Handshake { stream, framing };
    let introduced = handshake.introduce().await;
    let node = introduced.map_err(|error| introduction_failure(address, framing, error))?;

    let our_challenge = getrandom::u32().map_err(Error::no_random_numbers)?;
    let proof = handshake.prove_cookie(cookie, node.challenge, our_challenge);
    // A node says nothing about a wrong cookie. It only hangs up.
    if !matches!(proof.await, Ok(true)) {
        let name = node.node_name;
        return Err(Error::new(
            ErrorKind::CookieRefused,
            format!("node {name} at {address} refused the Erlang cookie"),
            "Use the node's own .erlang.cookie, which is usually in /var/lib/rabbitmq.",
        ));
    }
    tracing::debug!(node = node.node_name, "the node accepted the cookie");
    Ok(DistConnection::new(
        handshake.stream,
        node.our_pid,
        node.node_name,
        call_timeout,
    ))
}

impl Handshake {
    /// Sends our flags, and reads the name that the node gives us and its challenge.
    async fn introduce(&mut self) -> io::Result<Introduction> {
        let flags = flags::OURS.to_be_bytes();
        let no_creation = [0; 4];
        let host_length = (OUR_HOST.len() as u16).to_be_bytes();
        self.send(&[b"N", &flags, &no_creation, &host_length, OUR_HOST])
            .await?;

        // `s` starts a status message, and `named:` says that the node has chosen a name for us.
        let status = self.receive().await?;
        let Some(name_and_creation) = status.strip_prefix(b"snamed:") else {
            let answer = escape(status.get(1..).unwrap_or_default());
            return Err(io::Error::other(format!("it answered \"{answer}\"")));
        };
        let our_pid = parse_our_pid(name_and_creation).ok_or_else(other_protocol)?;

        let message = self.receive().await?;
        let (challenge, node_name) = parse_challenge(&message).ok_or_else(other_protocol)?;
        Ok(Introduction {
            our_pid,
            node_name: escape(node_name),
            challenge,
        })
    }

    /// Answers the node's challenge, and returns whether the node's answer to ours is right.
    async fn prove_cookie(
        &mut self,
        cookie: &Secret,
        node_challenge: u32,
        our_challenge: u32,
    ) -> io::Result<bool> {
        let cookie = cookie.reveal();
        let digest = |challenge: u32| Md5::digest(format!("{cookie}{challenge}"));
        // `r` starts our reply, and `a` starts the node's acknowledgement.
        self.send(&[b"r", &our_challenge.to_be_bytes(), &digest(node_challenge)])
            .await?;
        let answer = self.receive().await?;
        Ok(answer.strip_prefix(b"a") == Some(&digest(our_challenge)[..]))
    }

    async fn send(&mut self, parts: &[&[u8]]) -> io::Result<()> {
        let message = parts.concat();
        let length = (message.len() as u32).to_be_bytes();
        let frame = [&length[self.framing.length_bytes()], &message].concat();
        self.stream.write_all(&frame).await?;
        self.stream.flush().await
    }

    async fn receive(&mut self) -> io::Result<Vec<u8>> {
        let mut length = [0; 4];
        let sent_part = &mut length[self.framing.length_bytes()];
        self.stream.read_exact(sent_part).await?;
        let length = u32::from_be_bytes(length) as usize;
        if length > LONGEST_MESSAGE {
            return Err(other_protocol());
        }
        let mut message = vec![0; length];
        self.stream.read_exact(&mut message).await?;
        Ok(message)
    }
}

/// Makes our pid from the name and the creation that the node gave us.
fn parse_our_pid(name_and_creation: &[u8]) -> Option<Term<'static>> {
    let (_name_length, rest) = name_and_creation.split_first_chunk::<2>()?;
    let (name, creation) = rest.split_last_chunk()?;
    Some(Term::pid(name, u32::from_be_bytes(*creation)))
}

/// Returns the challenge and the node's name.
fn parse_challenge(message: &[u8]) -> Option<(u32, &[u8])> {
    let rest = message.strip_prefix(b"N")?;
    let (_flags, rest) = rest.split_first_chunk::<8>()?;
    let (challenge, rest) = rest.split_first_chunk()?;
    let (_creation, rest) = rest.split_first_chunk::<4>()?;
    let (_name_length, name) = rest.split_first_chunk::<2>()?;
    Some((u32::from_be_bytes(*challenge), name))
}

fn other_protocol() -> io::Error {
    io::Error::other("it answered in some other protocol")
}

fn introduction_failure(address: &str, framing: Framing, error: io::Error) -> Error {
    let cause = match error.kind() {
        io::ErrorKind::UnexpectedEof => "it closed the connection".into(),
        _ => error.to_string(),
    };
    let message = format!("{address} did not complete an Erlang handshake: {cause}");
    let failure = match framing {
        Framing::Plain => Error::new(
            ErrorKind::DistUnreachable,
            message,
            "Check that this is the distribution port (25672, not 5672 or 15672), and whether the \
             nodes use TLS. The node must run Erlang 23 or later.",
        ),
        Framing::Tls => Error::new(ErrorKind::Tls, message, crate::tls::ADVICE),
    };
    failure.caused_by(error)
}
