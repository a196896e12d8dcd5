//! Chooses ports for programs that cannot choose their own.

use std::net::{TcpListener, UdpSocket};
use std::ops::Range;
use std::sync::Mutex;

/// The range lies below the ports of lab nodes, and below those that the kernel gives to outgoing
/// connections.
const TEST_PORTS: Range<u16> = 16_000..24_000;

/// A loopback port on which nothing listens, and which no other test will get.
pub(crate) fn free_port() -> u16 {
    // Holding the UDP port with the same number tells other tests that the TCP port is taken.
    static MARKERS: Mutex<Vec<UdpSocket>> = Mutex::new(Vec::new());
    loop {
        let port = fastrand::u16(TEST_PORTS);
        if let Ok(marker) = UdpSocket::bind(("127.0.0.1", port))
            && TcpListener::bind(("127.0.0.1", port)).is_ok()
        {
            MARKERS.lock().unwrap().push(marker);
            return port;
        }
    }
}
