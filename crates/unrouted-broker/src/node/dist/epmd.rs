//! Asks a host's port mapper where a node listens.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::Error;

const PORT_PLEASE: u8 = 122;
const PORT_RESPONSE: u8 = 119;

pub(super) async fn port_of(name: &str, host: &str, timeout: Duration) -> Result<u16, Error> {
    let epmd = std::env::var("ERL_EPMD_PORT")
        .ok()
        .and_then(|port| port.parse().ok())
        .unwrap_or(4369);
    let failed = |cause: String| {
        Error::new(
            format!("cannot ask epmd at {host}:{epmd}: {cause}"),
            "Give the distribution port itself, as in --dist HOST:25672.",
        )
    };
    let mut socket = super::dial(host, epmd, timeout).await.map_err(failed)?;
    let exchange = async {
        let length = (name.len() as u16 + 1).to_be_bytes();
        socket
            .write_all(&[&length[..], &[PORT_PLEASE], name.as_bytes()].concat())
            .await?;
        match [socket.read_u8().await?, socket.read_u8().await?] {
            [PORT_RESPONSE, 0] => socket.read_u16().await.map(Some),
            [PORT_RESPONSE, _] => Ok(None),
            _ => Err(io::Error::other("the answer is not epmd's")),
        }
    };
    let answer = tokio::time::timeout(timeout, exchange)
        .await
        .map_err(|_| failed("timed out".into()))?;
    answer
        .map_err(|error| failed(error.to_string()))?
        .ok_or_else(|| {
            Error::new(
                format!("epmd at {host} knows no node named `{name}`"),
                "`epmd -names` on that host lists the nodes that are running.",
            )
        })
}
