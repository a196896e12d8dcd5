//! An HTTP server for the answers that a real broker cannot be made to give.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread::JoinHandle;

/// Starts a server that answers one request with `reply`.
///
/// Returns the server's URL, and a thread that ends with the lines of the request's header.
pub(crate) fn answer_once(reply: &'static str) -> (String, JoinHandle<Vec<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let server = std::thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        let header = BufReader::new(&socket)
            .lines()
            .map(Result::unwrap)
            .take_while(|line| !line.is_empty())
            .collect();
        socket.write_all(reply.as_bytes()).unwrap();
        header
    });
    (url, server)
}
