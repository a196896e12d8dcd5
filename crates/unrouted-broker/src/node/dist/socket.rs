//! A TCP connection to a node or to its port mapper.

use std::io;
use std::time::Duration;

use tokio::net::TcpStream;

pub(super) async fn dial(host: &str, port: u16, timeout: Duration) -> io::Result<TcpStream> {
    tracing::debug!(host, port, "connecting");
    let socket = within(timeout, TcpStream::connect((host, port))).await?;
    socket.set_nodelay(true)?;
    Ok(socket)
}

pub(super) async fn within<T>(
    timeout: Duration,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let Ok(result) = tokio::time::timeout(timeout, work).await else {
        let message = format!("timed out after {}", humantime::format_duration(timeout));
        return Err(io::Error::new(io::ErrorKind::TimedOut, message));
    };
    result
}
