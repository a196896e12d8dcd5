//! Whether two descriptions mean the same broker. A doubt counts as yes, because that only ever adds a guard.
//!
//! The config file's brokers are never contacted to find out. What the target says about itself is used.

use std::collections::BTreeSet;
use std::net::{IpAddr, UdpSocket};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use unrouted_core::Snapshot;

use crate::amqp::Overview;
use crate::{Amqp, Api, NodeAccess};

const LOOPBACK: &str = "localhost";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Protocol {
    Api,
    Amqp,
    Dist,
}

/// The names that a broker goes by.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    /// Host and port. A node's name stands for a port that epmd knows.
    addresses: BTreeSet<(String, String)>,
    #[serde(skip)]
    resolved: BTreeSet<String>,
    protocols: BTreeSet<Protocol>,
    /// Never stored, since it may hold a cookie.
    #[serde(skip)]
    command: Option<Vec<String>>,
    /// More than one when the options lead to different clusters.
    cluster_names: BTreeSet<String>,
    /// Every port of the cluster is among the addresses.
    knows_every_port: bool,
}

fn plain(host: &str) -> String {
    let host = host.trim_matches(['[', ']']).trim_end_matches('.').to_lowercase();
    let is_here =
        host.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback() || address.is_unspecified());
    if is_here { LOOPBACK.into() } else { host }
}

/// Words that are added at the end change nothing, unless they choose a node.
fn is_same_command(left: &[String], right: &[String]) -> bool {
    let added = left.strip_prefix(right).or(right.strip_prefix(left));
    added.is_some_and(|words| !words.iter().any(|word| word == "-n" || word.starts_with("--node")))
}

impl Identity {
    pub fn new(nodes: &[NodeAccess], api: Option<&Api>, amqp: Option<&Amqp>, cluster_name: Option<String>) -> Self {
        let mut identity = Self { cluster_names: cluster_name.into_iter().collect(), ..Self::default() };
        if let Some(api) = api {
            identity.add(
                Protocol::Api,
                api.base.host_str().unwrap_or_default(),
                api.base.port_or_known_default().unwrap_or_default(),
            );
        }
        if let Some((host, port)) = amqp.map(Amqp::address) {
            identity.add(Protocol::Amqp, host, port);
        }
        for node in nodes {
            match node {
                NodeAccess::Dist(dist) => match dist.address() {
                    (host, Ok(port)) => identity.add(Protocol::Dist, host, port),
                    (host, Err(name)) => identity.addresses.extend([(plain(host), name.to_owned())]),
                },
                NodeAccess::Ctl(ctl) => identity.command = Some(ctl.words()),
            }
        }
        identity
    }

    fn add(&mut self, protocol: Protocol, host: &str, port: u16) {
        self.protocols.insert(protocol);
        self.addresses.insert((plain(host), port.to_string()));
    }

    /// An address for the journal, without any account.
    pub fn label(&self) -> String {
        // The arguments of a command may hold a cookie.
        self.labels().next().or_else(|| self.command.as_ref()?.first().cloned()).unwrap_or_default()
    }

    /// Every [label](Self::label) that some way to this broker would have.
    pub(super) fn labels(&self) -> impl Iterator<Item = String> {
        self.addresses.iter().map(|(host, port)| format!("{host}:{port}")).chain(self.cluster_names.iter().cloned())
    }

    pub(super) fn learn_from(&mut self, snapshot: &Snapshot) {
        self.learn_cluster_name(snapshot.cluster.as_ref().map(|name| name.lossy().into_owned()));
        snapshot.members.iter().for_each(|member| self.learn_member(&member.lossy()));
    }

    pub(super) fn has_cluster_name(&self) -> bool {
        !self.cluster_names.is_empty()
    }

    pub(super) fn learn_cluster_name(&mut self, name: Option<String>) {
        self.cluster_names.extend(name);
    }

    /// Takes in a node, by a name such as `rabbit@host`.
    pub(super) fn learn_member(&mut self, node: &str) {
        self.addresses.extend(node.split_once('@').map(|(name, host)| (plain(host), name.to_owned())));
    }

    pub(super) fn learn_listeners(&mut self, overview: &Overview) {
        let reached: Vec<String> = self.addresses.iter().map(|(host, _)| host.clone()).collect();
        for listener in &overview.listeners {
            self.learn_member(&listener.node);
            let hosts = reached.iter().cloned().chain(listener.node.split_once('@').map(|(_, host)| plain(host)));
            self.addresses.extend(hosts.map(|host| (host, listener.port.to_string())));
        }
        self.knows_every_port = !overview.listeners.is_empty();
        self.learn_cluster_name(overview.cluster_name.clone());
    }

    /// Adds each host's IP addresses, so that a name and an address of one machine are not taken for two.
    pub(super) async fn resolve(&mut self) {
        let hosts: BTreeSet<String> = self.addresses.iter().map(|(host, _)| host.clone()).collect();
        for host in hosts.into_iter().filter(|host| host != LOOPBACK) {
            if !self.resolved.insert(host.clone()) {
                continue;
            }
            let found = tokio::time::timeout(Duration::from_secs(2), tokio::net::lookup_host((host.as_str(), 0))).await;
            let ports: Vec<String> =
                self.addresses.iter().filter(|(own, _)| *own == host).map(|(_, port)| port.clone()).collect();
            for address in found.into_iter().flatten().flatten() {
                // Only an address of this machine can be bound.
                let here = UdpSocket::bind(address).is_ok().then(|| LOOPBACK.to_owned());
                for alias in here.into_iter().chain([plain(&address.ip().to_string())]) {
                    self.addresses.extend(ports.iter().map(|port| (alias.clone(), port.clone())));
                }
            }
        }
    }

    /// Whether every way to this broker is one that the other lists.
    pub(super) fn is_within(&self, other: &Self) -> bool {
        self.addresses.is_subset(&other.addresses) && (self.command.is_none() || self.command == other.command)
    }

    /// The same address, the same command, or the same cluster name.
    pub(super) fn is_surely(&self, other: &Self) -> bool {
        !self.addresses.is_disjoint(&other.addresses)
            || self.command.iter().zip(&other.command).any(|(own, other)| is_same_command(own, other))
            || !self.cluster_names.is_disjoint(&other.cluster_names)
    }

    /// They share a host. Only this machine is expected to run several brokers, and there other ports tell them apart.
    pub(super) fn may_be(&self, other: &Self) -> bool {
        let hosts = |identity: &Self| identity.addresses.iter().map(|(host, _)| host.clone()).collect::<BTreeSet<_>>();
        let is_told_apart = self.knows_every_port || !self.protocols.is_disjoint(&other.protocols);
        let is_named_apart = self.has_cluster_name() && other.has_cluster_name();
        !is_named_apart && hosts(self).intersection(&hosts(other)).any(|host| host != LOOPBACK || !is_told_apart)
    }
}
