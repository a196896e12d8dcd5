//! Reserves loopback ports for a lab, so that two labs never choose the same one.
//!
//! A marker is a UDP socket that shows other processes that the TCP port of the same number is
//! taken.

use std::net::{TcpListener, UdpSocket};
use std::ops::Range;

use anyhow::{Result, bail};

/// The range lies below the ports that the kernel gives to outgoing connections.
const LAB_PORTS: Range<u16> = 26_000..32_000;
const ATTEMPTS: usize = 1000;

/// TCP ports that no other lab will choose until this value is dropped.
///
/// A node leaves its ports unbound while it boots or restarts, so a free TCP port proves nothing.
/// Each lab therefore holds the UDP port with the same number, which other processes see too.
#[derive(Default)]
pub(crate) struct ReservedPorts {
    markers: Vec<UdpSocket>,
}

impl ReservedPorts {
    pub(crate) fn reserve(&mut self) -> Result<u16> {
        for _ in 0..ATTEMPTS {
            let port = fastrand::u16(LAB_PORTS);
            let Ok(marker) = UdpSocket::bind(("127.0.0.1", port)) else {
                continue;
            };
            if is_free(port) {
                self.markers.push(marker);
                return Ok(port);
            }
        }
        bail!(
            "the lab found no free port on 127.0.0.1 in the range {LAB_PORTS:?}. Stop a lab that \
             you no longer need, and try again"
        )
    }
}

/// Whether a program could listen on this TCP port now.
pub(crate) fn is_free(port: u16) -> bool {
    TcpListener::bind(("127.0.0.1", port)).is_ok()
}
