//! Asks epmd, Erlang's port mapper, on which port a node listens.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::socket::{dial, within};
use crate::error::{Error, ErrorKind};

const DEFAULT_PORT: u16 = 4369;
const PORT_REQUEST: u8 = 122;
const PORT_RESPONSE: u8 = 119;
const FOUND: u8 = 0;

/// `name` is the part of the node's name before the `@`.
pub(super) async fn port_of(name: &str, host: &str, timeout: Duration) -> Result<u16, Error> {
    let epmd_port = epmd_port();
    let failed = |error: io::Error| {
        Error::new(
            ErrorKind::DistUnreachable,
            format!("cannot ask epmd at {host}:{epmd_port} for the node's port: {error}"),
            "epmd is Erlang's port mapper. Check the host, and that the node is running. Or give \
             the node's distribution port in place of its name, as in HOST:25672.",
        )
        .caused_by(error)
    };
    let socket = dial(host, epmd_port, timeout).await.map_err(failed)?;
    let port = within(timeout, ask(socket, name)).await.map_err(failed)?;
    port.ok_or_else(|| {
        Error::new(
            ErrorKind::DistUnreachable,
            format!("epmd at {host} knows no node named `{name}`"),
            "Run `epmd -names` on that host to list the nodes that are running.",
        )
    })
}

/// Erlang's own tools read the same variable.
fn epmd_port() -> u16 {
    let configured = std::env::var("ERL_EPMD_PORT").unwrap_or_default();
    configured.parse().unwrap_or(DEFAULT_PORT)
}

/// The node's port. `None` if epmd knows no node with this name.
async fn ask(mut socket: TcpStream, name: &str) -> io::Result<Option<u16>> {
    // The length also counts the `PORT_REQUEST` byte.
    let length = (name.len() as u16 + 1).to_be_bytes();
    let request = [&length[..], &[PORT_REQUEST], name.as_bytes()].concat();
    socket.write_all(&request).await?;

    let tag = socket.read_u8().await?;
    let result = socket.read_u8().await?;
    if tag != PORT_RESPONSE {
        return Err(io::Error::other("the program on that port is not epmd"));
    }
    if result != FOUND {
        return Ok(None);
    }
    Ok(Some(socket.read_u16().await?))
}
