//! The distribution handshake of OTP 23 and later.

use std::io;
use std::time::Duration;

use md5::{Digest, Md5};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use unrouted_core::escape;

use super::link::{Link, Stream};
use crate::{Error, Secret};

/// The flags that OTP 27 demands, small atoms, and a name given by the node. A node reuses such names, whereas
/// each name of our own would cost it an atom for good. Atom caches and fragments stay off.
const FLAGS: u64 = {
    let (references, funs, pids, exports, bits, floats) = (0x4, 0x90, 0x100, 0x200, 0x400, 0x800);
    let (small_atoms, utf8_atoms, maps, big_creation) = (0x4000, 0x1_0000, 0x2_0000, 0x4_0000);
    let (handshake_23, unlink_id, name_me, v4_identifiers) = (1 << 24, 1 << 25, 1 << 33, 1 << 34);
    let terms = references
        | funs
        | pids
        | exports
        | bits
        | floats
        | small_atoms
        | utf8_atoms
        | maps
        | big_creation;
    terms | handshake_23 | unlink_id | name_me | v4_identifiers
};
const HOST: &[u8] = b"unrouted";
const LONGEST: usize = 1024;

/// Each message starts with its length: two bytes of it, but four over TLS.
#[derive(Clone, Copy)]
pub(super) enum Framing {
    Plain = 2,
    Tls = 4,
}

struct Greeting {
    stream: Box<dyn Stream>,
    framing: Framing,
}

impl Greeting {
    async fn send(&mut self, parts: &[&[u8]]) -> io::Result<()> {
        let message = parts.concat();
        let length = (message.len() as u32).to_be_bytes();
        self.stream
            .write_all(&[&length[4 - self.framing as usize..], &message].concat())
            .await?;
        self.stream.flush().await
    }

    async fn receive(&mut self) -> io::Result<Vec<u8>> {
        let mut length = [0; 4];
        self.stream
            .read_exact(&mut length[4 - self.framing as usize..])
            .await?;
        let length = Some(u32::from_be_bytes(length) as usize)
            .filter(|length| *length <= LONGEST)
            .ok_or_else(foreign)?;
        let mut message = vec![0; length];
        self.stream.read_exact(&mut message).await?;
        Ok(message)
    }

    /// Returns our name and creation, the node's name, and its challenge.
    async fn introduce(&mut self) -> io::Result<(Vec<u8>, u32, Vec<u8>, u32)> {
        self.send(&[
            b"N",
            &FLAGS.to_be_bytes(),
            &[0; 4],
            &(HOST.len() as u16).to_be_bytes(),
            HOST,
        ])
        .await?;
        let status = self.receive().await?;
        let refused = || {
            io::Error::other(format!(
                "it answered \"{}\"",
                escape(status.get(1..).unwrap_or_default())
            ))
        };
        let named = status.strip_prefix(b"snamed:").ok_or_else(refused)?;
        let (name, creation) = named
            .get(2..)
            .and_then(<[u8]>::split_last_chunk)
            .ok_or_else(foreign)?;
        let challenge = self.receive().await?;
        match challenge.split_at_checked(19) {
            Some(([b'N', _, _, _, _, _, _, _, _, a, b, c, d, ..], node)) => Ok((
                name.to_vec(),
                u32::from_be_bytes(*creation),
                node.to_vec(),
                u32::from_be_bytes([*a, *b, *c, *d]),
            )),
            _ => Err(foreign()),
        }
    }
}

fn foreign() -> io::Error {
    io::Error::other("it answered in some other protocol")
}

pub(super) async fn greet(
    stream: Box<dyn Stream>,
    framing: Framing,
    cookie: &Secret,
    address: &str,
    patience: Duration,
) -> Result<Link, Error> {
    let mut greeting = Greeting { stream, framing };
    let (name, creation, node, challenge) = greeting.introduce().await.map_err(|error| {
        let cause = if error.kind() == io::ErrorKind::UnexpectedEof {
            "it closed the connection".into()
        } else {
            error.to_string()
        };
        let advice = match framing {
            Framing::Plain => {
                "Check that this is the distribution port (25672, not 5672 or 15672). Add --dist-tls if the nodes talk \
                 over TLS; use --ctl for Erlang older than 23."
            }
            Framing::Tls => crate::tls::ADVICE,
        };
        Error::new(format!("{address} did not complete an Erlang handshake: {cause}"), advice)
    })?;

    let cookie = cookie.reveal();
    let digest = |challenge: u32| Md5::digest(format!("{cookie}{challenge}"));
    let ours = getrandom::u32().map_err(|error| {
        Error::new(
            format!("no random numbers: {error}"),
            "Check the system's random source.",
        )
    })?;
    let sent = greeting
        .send(&[b"r", &ours.to_be_bytes(), &digest(challenge)])
        .await;
    // A node says nothing about a wrong cookie: it hangs up.
    match (sent, greeting.receive().await) {
        (Ok(()), Ok(answer)) if answer.strip_prefix(b"a") == Some(&digest(ours)[..]) => Ok(
            Link::new(greeting.stream, &name, creation, escape(&node), patience),
        ),
        _ => Err(Error::new(
            format!(
                "node {} at {address} refused the Erlang cookie",
                escape(&node)
            ),
            "Give --cookie-file the node's own .erlang.cookie, usually in /var/lib/rabbitmq.",
        )),
    }
}
