//! One address of a broker, spelt so that two spellings of it compare as equal.

use std::net::{IpAddr, UdpSocket};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Stands for every name and IP address of this machine.
pub(super) const THIS_MACHINE: &str = "localhost";
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

/// A host with a port or a node's name. The journal stores it as the pair `[host, port]`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "(String, String)", into = "(String, String)")]
pub(super) struct BrokerAddress {
    pub(super) host: String,
    /// A number, or a node's name before its `@`. Such a name stands for the node's distribution
    /// port, which Erlang's port mapper knows.
    pub(super) port: String,
}

impl BrokerAddress {
    pub(super) fn new(host: &str, port: impl ToString) -> Self {
        Self {
            host: normalize_host(host),
            port: port.to_string(),
        }
    }

    /// The address of a node with a name such as `rabbit@host`.
    pub(super) fn of_node(node: &str) -> Option<Self> {
        let (name, host) = node.split_once('@')?;
        Some(Self::new(host, name))
    }

    /// `None` for the address of a node.
    pub(super) fn port_number(&self) -> Option<u16> {
        self.port.parse().ok()
    }
}

impl From<(String, String)> for BrokerAddress {
    fn from((host, port): (String, String)) -> Self {
        Self { host, port }
    }
}

impl From<BrokerAddress> for (String, String) {
    fn from(address: BrokerAddress) -> Self {
        (address.host, address.port)
    }
}

fn normalize_host(host: &str) -> String {
    let host = host
        .trim_matches(['[', ']'])
        .trim_end_matches('.')
        .to_lowercase();
    match host.parse::<IpAddr>() {
        Ok(ip) if ip.to_canonical().is_loopback() || ip.is_unspecified() => THIS_MACHINE.into(),
        _ => host,
    }
}

/// The host's IP addresses, and [`THIS_MACHINE`] if one of them is ours. A host that cannot be
/// looked up has none.
pub(super) async fn aliases_of(host: &str) -> Vec<String> {
    let lookup = tokio::net::lookup_host((host, 0));
    let Ok(Ok(found)) = tokio::time::timeout(LOOKUP_TIMEOUT, lookup).await else {
        return Vec::new();
    };
    let mut aliases = Vec::new();
    for address in found {
        // A socket can be bound only to an address of this machine.
        if UdpSocket::bind(address).is_ok() {
            aliases.push(THIS_MACHINE.to_owned());
        }
        aliases.push(normalize_host(&address.ip().to_string()));
    }
    aliases
}
