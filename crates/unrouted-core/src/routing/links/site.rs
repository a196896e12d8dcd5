//! Whether an address in a link leads to this cluster or to another broker.
//!
//! Names are only compared, never looked up. So a load balancer in front of this cluster counts as
//! another broker.

use std::fmt;
use std::net::IpAddr;

use crate::model::links::BrokerAddress;
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;

/// Where one end of a link is. `Display` writes words such as `vhost "a" at eu.example.com:5672`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Site<'a> {
    /// This vhost of this cluster. The snapshot may lack the vhost.
    Here(&'a Name),
    /// Another broker. Of several addresses, this is the first.
    Elsewhere(&'a BrokerAddress),
    /// This cluster or another, such as `localhost` in a file, which names no listeners.
    Undecided(&'a BrokerAddress),
    /// The addresses could not be read.
    Unread,
}

impl<'a> Site<'a> {
    /// The site of an end that connects to one of `addresses`. It is undecided unless they all lead
    /// to the same vhost here, or all to other brokers.
    pub(crate) fn of(snapshot: &Snapshot, addresses: &'a [BrokerAddress]) -> Self {
        let Some((first, others)) = addresses.split_first() else {
            return Self::Unread;
        };
        let site = Self::of_address(snapshot, first);
        let agrees = |other| match (site, Self::of_address(snapshot, other)) {
            (Self::Here(left), Self::Here(right)) => left == right,
            (Self::Elsewhere(_), Self::Elsewhere(_)) => true,
            _ => false,
        };
        if others.iter().all(agrees) {
            site
        } else {
            Self::Undecided(first)
        }
    }

    /// An address without a host means this cluster. Any other is compared with the *listeners*,
    /// which are the nodes' open ports. If those were not read, only the host is compared.
    fn of_address(snapshot: &Snapshot, address: &'a BrokerAddress) -> Self {
        let Some((host, port)) = &address.host_and_port else {
            return Self::Here(&address.vhost);
        };
        let listeners = &snapshot.links.listeners;
        let likeness = if listeners.is_empty() {
            likeness_without_ports(snapshot, host)
        } else {
            let on_this_port = listeners.iter().filter(|listener| listener.port == *port);
            let likenesses = on_this_port.map(|listener| likeness(host, &listener.node));
            likenesses.max().unwrap_or(HostLikeness::Different)
        };
        match likeness {
            HostLikeness::Same => Self::Here(&address.vhost),
            HostLikeness::Perhaps => Self::Undecided(address),
            HostLikeness::Different => Self::Elsewhere(address),
        }
    }

    /// The vhost, on whichever broker it is.
    pub(crate) fn vhost(self) -> Option<&'a Name> {
        match self {
            Self::Here(vhost) => Some(vhost),
            Self::Elsewhere(address) | Self::Undecided(address) => Some(&address.vhost),
            Self::Unread => None,
        }
    }

    pub(crate) fn is_here(self) -> bool {
        matches!(self, Self::Here(_))
    }

    /// Also true if the addresses could not be read.
    pub(crate) fn may_be_here(self) -> bool {
        !matches!(self, Self::Elsewhere(_))
    }
}

impl fmt::Display for Site<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Here(vhost) => write!(f, "vhost {vhost}"),
            Self::Elsewhere(address) | Self::Undecided(address) => {
                write!(f, "vhost {}", address.vhost)?;
                match &address.host_and_port {
                    Some((host, port)) => write!(f, " at {}:{port}", host.escape_debug()),
                    None => Ok(()),
                }
            }
            Self::Unread => f.write_str("an address that could not be read"),
        }
    }
}

/// Whether a host in an address is the machine of a node.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum HostLikeness {
    Different,
    Perhaps,
    Same,
}

/// Compares a host with the names of the nodes and the cluster, when the listeners were not read.
/// The result is never `Same`: even the right host may be another broker on the same machine.
fn likeness_without_ports(snapshot: &Snapshot, host: &str) -> HostLikeness {
    let mut nodes = snapshot.members.iter().chain(&snapshot.cluster);
    if is_loopback(host) || nodes.any(|node| likeness(host, node) != HostLikeness::Different) {
        HostLikeness::Perhaps
    } else {
        HostLikeness::Different
    }
}

/// Compares a host with the part of a node's name after the `@`. A link runs on a node of the
/// cluster, so for it a loopback address is that node's machine.
fn likeness(host: &str, node: &Name) -> HostLikeness {
    let node = node.lossy().to_ascii_lowercase();
    let node_host = node.rsplit('@').next().unwrap_or_default();
    if is_loopback(host) || host == node_host {
        HostLikeness::Same
    } else if is_in_a_domain(host, node_host) || is_in_a_domain(node_host, host) {
        // Each data centre may have a host of this short name.
        HostLikeness::Perhaps
    } else {
        HostLikeness::Different
    }
}

/// Whether `long` is `short` with a domain added.
fn is_in_a_domain(long: &str, short: &str) -> bool {
    let rest = long.strip_prefix(short);
    rest.is_some_and(|domain| domain.starts_with('.'))
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}
