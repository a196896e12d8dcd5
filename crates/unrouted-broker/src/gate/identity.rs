//! Decides whether two descriptions mean the same broker.
//!
//! An [`Identity`] is such a description. It comes from the options, from a connection in the
//! config file (for its guard), or from a freeze in the journal.
//!
//! If the answer is not certain, it counts as yes when a guard is to be applied, and as no when a
//! freeze is to be lifted. The config file's brokers are never contacted to find out. Only the
//! broker that is to be written to is asked about itself.

mod address;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use unrouted_core::Snapshot;

use crate::amqp::{Amqp, Overview};
use crate::http::Api;
use crate::node::{DistPort, Membership, NodeAccess};
use address::{BrokerAddress, THIS_MACHINE};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Protocol {
    Api,
    Amqp,
    Dist,
}

/// The addresses and names that a broker is known by.
// A freeze stores this in the journal, so the names of the fields are part of that format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    /// The addresses that were given, and those that the broker has told of. Each is a host with
    /// either a port or a node's name.
    addresses: BTreeSet<BrokerAddress>,
    /// Only the addresses from the options or the config file. Behind a port-forward, an address
    /// that the broker tells of may lead to another broker from here.
    given: BTreeSet<BrokerAddress>,
    /// The hosts whose IP addresses have been looked up.
    #[serde(skip)]
    resolved_hosts: BTreeSet<String>,
    /// The protocols for which a port was given.
    protocols: BTreeSet<Protocol>,
    /// The command that runs rabbitmqctl. It is never stored, since it may hold an Erlang cookie.
    #[serde(skip)]
    command: Option<Vec<String>>,
    /// The cluster's names. There are several if the cluster was never named, or the addresses lead
    /// to several clusters.
    cluster_names: BTreeSet<String>,
    /// A cluster gets a random id when it is formed. An import of definitions can copy that id.
    cluster_ids: BTreeSet<String>,
    /// Whether `addresses` holds every port that the cluster listens on.
    knows_every_port: bool,
}

/// Collecting what is known.
impl Identity {
    /// A broker as the options or the config file describe it. Nothing is contacted.
    pub fn new(
        nodes: &[NodeAccess],
        api: Option<&Api>,
        amqp: Option<&Amqp>,
        cluster_name: Option<String>,
    ) -> Self {
        let mut identity = Self::default();
        identity.learn_cluster_name(cluster_name);
        if let Some(api) = api {
            let host = api.base.host_str().unwrap_or_default();
            let port = api.base.port_or_known_default().unwrap_or_default();
            identity.add_port(Protocol::Api, host, port);
        }
        if let Some(amqp) = amqp {
            let (host, port) = amqp.address();
            identity.add_port(Protocol::Amqp, host, port);
        }
        for node in nodes {
            identity.add_node_access(node);
        }
        identity.given = identity.addresses.clone();
        identity
    }

    fn add_node_access(&mut self, node: &NodeAccess) {
        match node {
            NodeAccess::Dist(dist) => match dist.address() {
                (host, DistPort::Fixed(port)) => self.add_port(Protocol::Dist, host, *port),
                (host, DistPort::OfNode(node_name)) => {
                    self.addresses.insert(BrokerAddress::new(host, node_name));
                }
            },
            NodeAccess::Ctl(ctl) => self.command = Some(ctl.words()),
        }
    }

    fn add_port(&mut self, protocol: Protocol, host: &str, port: u16) {
        self.protocols.insert(protocol);
        self.addresses.insert(BrokerAddress::new(host, port));
    }

    pub(super) fn learn_from(&mut self, snapshot: &Snapshot) {
        if let Some(name) = &snapshot.cluster {
            self.cluster_names.insert(name.lossy().into_owned());
        }
        for member in &snapshot.members {
            self.learn_member(&member.lossy());
        }
    }

    pub(super) fn learn_membership(&mut self, membership: &Membership) {
        self.cluster_names
            .extend(membership.all_names.iter().cloned());
        self.learn_cluster_id(membership.cluster_id.clone());
        for member in &membership.members {
            self.learn_member(member);
        }
    }

    pub(super) fn learn_cluster_id(&mut self, id: Option<String>) {
        if let Some(id) = id {
            self.cluster_ids.insert(id);
        }
    }

    pub(super) fn learn_cluster_name(&mut self, name: Option<String>) {
        if let Some(name) = name {
            self.cluster_names.insert(name);
        }
    }

    fn learn_member(&mut self, node: &str) {
        if let Some(address) = BrokerAddress::of_node(node) {
            self.addresses.insert(address);
        }
    }

    /// Adds each listener's port, both on its node's host and on every host known so far.
    pub(super) fn learn_listeners(&mut self, overview: &Overview) {
        let known_hosts = self.hosts();
        for listener in &overview.listeners {
            for host in &known_hosts {
                self.addresses
                    .insert(BrokerAddress::new(host, listener.port));
            }
            if let Some(node) = BrokerAddress::of_node(&listener.node) {
                self.addresses
                    .insert(BrokerAddress::new(&node.host, listener.port));
                self.addresses.insert(node);
            }
        }
        self.knows_every_port = !overview.listeners.is_empty();
        self.learn_cluster_name(overview.cluster_name.clone());
    }

    /// Adds each host's IP addresses, so that a machine's name and its address match.
    pub(super) async fn resolve_hosts(&mut self) {
        for host in self.hosts() {
            if host == THIS_MACHINE || self.resolved_hosts.contains(&host) {
                continue;
            }
            self.resolved_hosts.insert(host.clone());
            let ports = self.ports_on(&host);
            for alias in address::aliases_of(&host).await {
                for port in &ports {
                    self.addresses.insert(BrokerAddress::new(&alias, port));
                }
            }
        }
    }
}

/// Reading what is known.
impl Identity {
    /// A name for the broker in the journal. It never holds an account.
    pub fn label(&self) -> String {
        if let Some(label) = self.labels().into_iter().next() {
            return label;
        }
        // Only the program is named, because the arguments of a command may hold a cookie.
        let program = self.command.as_ref().and_then(|words| words.first());
        program.cloned().unwrap_or_default()
    }

    /// Every [label](Self::label) that the broker could have: its addresses, then its names.
    pub(super) fn labels(&self) -> Vec<String> {
        let mut labels = Vec::new();
        for address in &self.addresses {
            labels.push(format!("{}:{}", address.host, address.port));
        }
        labels.extend(self.cluster_names.iter().cloned());
        labels
    }

    pub(super) fn cluster_name(&self) -> Option<&str> {
        self.cluster_names.first().map(String::as_str)
    }

    fn has_cluster_name(&self) -> bool {
        !self.cluster_names.is_empty()
    }

    fn hosts(&self) -> BTreeSet<String> {
        self.addresses
            .iter()
            .map(|address| address.host.clone())
            .collect()
    }

    fn ports_on(&self, host: &str) -> Vec<String> {
        self.addresses
            .iter()
            .filter(|address| address.host == host)
            .map(|address| address.port.clone())
            .collect()
    }

    fn port_numbers(&self) -> BTreeSet<u16> {
        self.addresses
            .iter()
            .filter_map(BrokerAddress::port_number)
            .collect()
    }

    /// The addresses that are node names, such as `rabbit@host`.
    fn members(&self) -> BTreeSet<&BrokerAddress> {
        self.addresses
            .iter()
            .filter(|address| address.port_number().is_none())
            .collect()
    }
}

/// Comparing two brokers. A doubt must refuse a write, so little is enough to apply a guard or a
/// freeze (`matches`, then `may_match`). Lifting a freeze needs proof (`is_proven_same`, or
/// `is_same_connection` if both were named by one connection).
impl Identity {
    /// Whether `other` has all of this broker's addresses, and its command.
    pub(super) fn is_listed_in(&self, other: &Self) -> bool {
        self.addresses.is_subset(&other.addresses)
            && (self.command.is_none() || self.command == other.command)
    }

    /// Whether they share an address, a command or a cluster name. That is enough to apply a
    /// guard or a freeze, but not to lift a freeze.
    pub(super) fn matches(&self, other: &Self) -> bool {
        let shares_command = match (&self.command, &other.command) {
            (Some(ours), Some(theirs)) => is_same_command(ours, theirs),
            _ => false,
        };
        shares_command
            || overlap(&self.addresses, &other.addresses)
            || overlap(&self.cluster_names, &other.cluster_names)
    }

    /// Whether they share a host, and nothing tells them apart. Use it after [`Self::matches`] has
    /// found no shared address or cluster name.
    ///
    /// No name is shared at that point, so two clusters that both have a name are different. Ports
    /// tell brokers apart only on this machine, the only one that is expected to run several.
    pub(super) fn may_match(&self, other: &Self) -> bool {
        if self.has_cluster_name() && other.has_cluster_name() {
            return false;
        }
        // They share no address, so any ports that we know differ. That means something only if we
        // know all of our ports, or if both give a port for the same protocol.
        let can_compare_ports = self.knows_every_port || overlap(&self.protocols, &other.protocols);
        self.hosts()
            .intersection(&other.hosts())
            .any(|host| host != THIS_MACHINE || !can_compare_ports)
    }

    /// Whether it is safe to lift the freeze of `other`.
    ///
    /// If either has no cluster name, they must share an address that was given. Otherwise nothing
    /// may contradict, and they must share a cluster name and an id, a cluster name and an address,
    /// or an id and a member. Two brokers can share a name, a forwarded port or a node's name.
    pub(super) fn is_proven_same(&self, other: &Self) -> bool {
        if !self.has_cluster_name() || !other.has_cluster_name() {
            return self.shares_given_address(other);
        }
        if self.contradicts(other) {
            return false;
        }
        let shares_name = overlap(&self.cluster_names, &other.cluster_names);
        let shares_id = overlap(&self.cluster_ids, &other.cluster_ids);
        let shares_address = overlap(&self.addresses, &other.addresses);
        let shares_member = overlap(&self.members(), &other.members());
        // With an id and a member in common, the names need not agree: each member of an unnamed
        // cluster answers with its own.
        (shares_name && (shares_id || shares_address)) || (shares_id && shares_member)
    }

    /// Whether two uses of one connection name mean the same connection.
    ///
    /// Two config files can give one name to different brokers. But the cluster behind a
    /// connection may have been rebuilt during a freeze, so the given addresses count first.
    pub(super) fn is_same_connection(&self, other: &Self) -> bool {
        // `given` is empty for a connection that has only a rabbitmqctl command, and for a freeze
        // from the first release. The two then count as the same unless something differs.
        if !self.given.is_empty() && !other.given.is_empty() {
            return self.shares_given_address(other);
        }
        !self.contradicts(other) && !known_to_differ(&self.cluster_names, &other.cluster_names)
    }

    /// Whether they are certainly two brokers, even if both have a node such as `rabbit@localhost`.
    /// That takes different cluster names, no given address in common, and a difference in ports,
    /// ids or members.
    pub(super) fn is_proven_different(&self, other: &Self) -> bool {
        known_to_differ(&self.cluster_names, &other.cluster_names)
            && self.contradicts(other)
            && !self.shares_given_address(other)
    }

    fn shares_given_address(&self, other: &Self) -> bool {
        // A freeze from the first release does not say which of its addresses were given.
        if other.given.is_empty() {
            overlap(&self.given, &other.addresses)
        } else {
            overlap(&self.given, &other.given)
        }
    }

    /// Whether their ports, their cluster ids or their members show two different clusters.
    fn contradicts(&self, other: &Self) -> bool {
        let have_different_ports = self.knows_every_port
            && other.knows_every_port
            && known_to_differ(&self.port_numbers(), &other.port_numbers());
        have_different_ports
            || known_to_differ(&self.cluster_ids, &other.cluster_ids)
            || known_to_differ(&self.members(), &other.members())
    }
}

/// Whether two rabbitmqctl commands reach the same node. Words that one command adds at the end
/// make no difference, unless they choose a node.
fn is_same_command(left: &[String], right: &[String]) -> bool {
    let Some(added_words) = left.strip_prefix(right).or(right.strip_prefix(left)) else {
        return false;
    };
    let chooses_node = |word: &String| word == "-n" || word.starts_with("--node");
    !added_words.iter().any(chooses_node)
}

fn overlap<T: Ord>(left: &BTreeSet<T>, right: &BTreeSet<T>) -> bool {
    !left.is_disjoint(right)
}

/// Whether both sets are known, and have nothing in common.
fn known_to_differ<T: Ord>(left: &BTreeSet<T>, right: &BTreeSet<T>) -> bool {
    !left.is_empty() && !right.is_empty() && left.is_disjoint(right)
}
