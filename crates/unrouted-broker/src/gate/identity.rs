//! Whether two descriptions mean the same broker. For a guard a doubt counts as yes, and for a thaw as no.
//!
//! The config file's brokers are never contacted to find out. What the target says about itself is used.

use std::collections::BTreeSet;
use std::net::{IpAddr, UdpSocket};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use unrouted_core::Snapshot;

use crate::amqp::Overview;
use crate::node::Membership;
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
    /// Those of the addresses that were given. The others were learnt, and behind a port-forward may be anyone's.
    given: BTreeSet<(String, String)>,
    #[serde(skip)]
    resolved: BTreeSet<String>,
    protocols: BTreeSet<Protocol>,
    /// Never stored, since it may hold a cookie.
    #[serde(skip)]
    command: Option<Vec<String>>,
    /// More than one when the options lead to different clusters.
    cluster_names: BTreeSet<String>,
    /// Drawn when a cluster is formed. An import of definitions can copy one.
    cluster_ids: BTreeSet<String>,
    /// Every port of the cluster is among the addresses.
    knows_every_port: bool,
}

fn plain(host: &str) -> String {
    let host = host
        .trim_matches(['[', ']'])
        .trim_end_matches('.')
        .to_lowercase();
    let is_here = host
        .parse::<IpAddr>()
        .is_ok_and(|address| address.to_canonical().is_loopback() || address.is_unspecified());
    if is_here { LOOPBACK.into() } else { host }
}

/// Words that are added at the end change nothing, unless they choose a node.
fn is_same_command(left: &[String], right: &[String]) -> bool {
    let added = left.strip_prefix(right).or(right.strip_prefix(left));
    added.is_some_and(|words| {
        !words
            .iter()
            .any(|word| word == "-n" || word.starts_with("--node"))
    })
}

impl Identity {
    pub fn new(
        nodes: &[NodeAccess],
        api: Option<&Api>,
        amqp: Option<&Amqp>,
        cluster_name: Option<String>,
    ) -> Self {
        let mut identity = Self {
            cluster_names: cluster_name.into_iter().collect(),
            ..Self::default()
        };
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
                    (host, Err(name)) => {
                        identity.addresses.extend([(plain(host), name.to_owned())])
                    }
                },
                NodeAccess::Ctl(ctl) => identity.command = Some(ctl.words()),
            }
        }
        identity.given = identity.addresses.clone();
        identity
    }

    fn add(&mut self, protocol: Protocol, host: &str, port: u16) {
        self.protocols.insert(protocol);
        self.addresses.insert((plain(host), port.to_string()));
    }

    /// An address for the journal, without any account.
    pub fn label(&self) -> String {
        // The arguments of a command may hold a cookie.
        self.labels()
            .next()
            .or_else(|| self.command.as_ref()?.first().cloned())
            .unwrap_or_default()
    }

    /// Every [label](Self::label) that some way to this broker would have.
    pub(super) fn labels(&self) -> impl Iterator<Item = String> {
        self.addresses
            .iter()
            .map(|(host, port)| format!("{host}:{port}"))
            .chain(self.cluster_names.iter().cloned())
    }

    pub(super) fn learn_from(&mut self, snapshot: &Snapshot) {
        self.learn_cluster_name(
            snapshot
                .cluster
                .as_ref()
                .map(|name| name.lossy().into_owned()),
        );
        snapshot
            .members
            .iter()
            .for_each(|member| self.learn_member(&member.lossy()));
    }

    pub(super) fn has_cluster_name(&self) -> bool {
        !self.cluster_names.is_empty()
    }

    pub(super) fn cluster_name(&self) -> Option<&str> {
        self.cluster_names.first().map(String::as_str)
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
        self.cluster_ids.extend(id);
    }

    pub(super) fn learn_cluster_name(&mut self, name: Option<String>) {
        self.cluster_names.extend(name);
    }

    /// Takes in a node, by a name such as `rabbit@host`.
    pub(super) fn learn_member(&mut self, node: &str) {
        self.addresses.extend(
            node.split_once('@')
                .map(|(name, host)| (plain(host), name.to_owned())),
        );
    }

    pub(super) fn learn_listeners(&mut self, overview: &Overview) {
        let reached: Vec<String> = self
            .addresses
            .iter()
            .map(|(host, _)| host.clone())
            .collect();
        for listener in &overview.listeners {
            self.learn_member(&listener.node);
            let hosts = reached
                .iter()
                .cloned()
                .chain(listener.node.split_once('@').map(|(_, host)| plain(host)));
            self.addresses
                .extend(hosts.map(|host| (host, listener.port.to_string())));
        }
        self.knows_every_port = !overview.listeners.is_empty();
        self.learn_cluster_name(overview.cluster_name.clone());
    }

    /// Adds each host's IP addresses, so that a name and an address of one machine are not taken for two.
    pub(super) async fn resolve(&mut self) {
        let hosts: BTreeSet<String> = self
            .addresses
            .iter()
            .map(|(host, _)| host.clone())
            .collect();
        for host in hosts.into_iter().filter(|host| host != LOOPBACK) {
            if !self.resolved.insert(host.clone()) {
                continue;
            }
            let found = tokio::time::timeout(
                Duration::from_secs(2),
                tokio::net::lookup_host((host.as_str(), 0)),
            )
            .await;
            let ports: Vec<String> = self
                .addresses
                .iter()
                .filter(|(own, _)| *own == host)
                .map(|(_, port)| port.clone())
                .collect();
            for address in found.into_iter().flatten().flatten() {
                // Only an address of this machine can be bound.
                let here = UdpSocket::bind(address)
                    .is_ok()
                    .then(|| LOOPBACK.to_owned());
                for alias in here.into_iter().chain([plain(&address.ip().to_string())]) {
                    self.addresses
                        .extend(ports.iter().map(|port| (alias.clone(), port.clone())));
                }
            }
        }
    }

    /// Whether every way to this broker is one that the other lists.
    pub(super) fn is_within(&self, other: &Self) -> bool {
        self.addresses.is_subset(&other.addresses)
            && (self.command.is_none() || self.command == other.command)
    }

    /// The same address, the same command, or the same cluster name. It is enough to apply a guard, not to lift one.
    pub(super) fn is_surely(&self, other: &Self) -> bool {
        !self.addresses.is_disjoint(&other.addresses)
            || self
                .command
                .iter()
                .zip(&other.command)
                .any(|(own, other)| is_same_command(own, other))
            || !self.cluster_names.is_disjoint(&other.cluster_names)
    }

    /// They share a host. Only this machine is expected to run several brokers, and there other ports tell them apart.
    pub(super) fn may_be(&self, other: &Self) -> bool {
        let hosts = |identity: &Self| {
            identity
                .addresses
                .iter()
                .map(|(host, _)| host.clone())
                .collect::<BTreeSet<_>>()
        };
        let is_told_apart = self.knows_every_port || !self.protocols.is_disjoint(&other.protocols);
        let is_named_apart = self.has_cluster_name() && other.has_cluster_name();
        !is_named_apart
            && hosts(self)
                .intersection(&hosts(other))
                .any(|host| host != LOOPBACK || !is_told_apart)
    }

    /// Whether it is safe to lift the other's freeze. Two brokers can share a name, a forwarded port or a node's name,
    /// so what the brokers have said comes first, and must agree in more than one point.
    pub(super) fn is_proven(&self, other: &Self) -> bool {
        if !self.has_cluster_name() || !other.has_cluster_name() {
            return self.shares_given_address(other);
        }
        if self.contradicts(other) {
            return false;
        }
        let shares_name = !self.cluster_names.is_disjoint(&other.cluster_names);
        let shares_id = !self.cluster_ids.is_disjoint(&other.cluster_ids);
        let shares_address = !self.addresses.is_disjoint(&other.addresses);
        let shares_member = !self.members().is_disjoint(&other.members());
        // The members of a cluster without a name each answer with their own.
        (shares_name && (shares_id || shares_address)) || (shares_id && shares_member)
    }

    /// The same for two uses of one connection's name. Its cluster may have been rebuilt, which is what a freeze is
    /// for. But two config files can give one name to different brokers.
    pub(super) fn is_same_connection(&self, other: &Self) -> bool {
        if !self.given.is_empty() && !other.given.is_empty() {
            return self.shares_given_address(other);
        }
        !self.contradicts(other) && !differ(&self.cluster_names, &other.cluster_names)
    }

    /// Whether they share at most what unrelated brokers do, such as the node `rabbit@localhost`.
    pub(super) fn is_disproven(&self, other: &Self) -> bool {
        differ(&self.cluster_names, &other.cluster_names)
            && self.contradicts(other)
            && !self.shares_given_address(other)
    }

    fn shares_given_address(&self, other: &Self) -> bool {
        // The first release did not record which were given.
        let theirs = if other.given.is_empty() {
            &other.addresses
        } else {
            &other.given
        };
        !self.given.is_disjoint(theirs)
    }

    fn contradicts(&self, other: &Self) -> bool {
        let has_other_ports = self.knows_every_port
            && other.knows_every_port
            && differ(&self.ports(), &other.ports());
        has_other_ports
            || differ(&self.cluster_ids, &other.cluster_ids)
            || differ(&self.members(), &other.members())
    }

    fn members(&self) -> BTreeSet<&(String, String)> {
        self.addresses
            .iter()
            .filter(|(_, port)| port.parse::<u16>().is_err())
            .collect()
    }

    fn ports(&self) -> BTreeSet<u16> {
        self.addresses
            .iter()
            .filter_map(|(_, port)| port.parse().ok())
            .collect()
    }
}

/// Both are known, and have nothing in common.
fn differ<T: Ord>(left: &BTreeSet<T>, right: &BTreeSet<T>) -> bool {
    !left.is_empty() && !right.is_empty() && left.is_disjoint(right)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Ctl, Login, Tls};

    fn by_api(address: &str) -> Identity {
        let api = Api::new(&format!("http://{address}"), Tls::default(), |_, _| {
            Login::Token(String::new().into())
        });
        Identity::new(&[], Some(&api.unwrap()), None, None)
    }

    fn by_command(command: &str) -> Identity {
        Identity::new(
            &[NodeAccess::Ctl(Ctl::parse(command).unwrap())],
            None,
            None,
            None,
        )
    }

    /// After the API has told of a node that listens on 5672.
    fn answered(address: &str, name: &str, node: &str, id: Option<&str>) -> Identity {
        let overview = json!({"cluster_name": name, "listeners": [{"node": node, "protocol": "amqp", "port": 5672}]});
        let mut identity = by_api(address);
        identity.learn_listeners(&serde_json::from_value(overview).unwrap());
        identity.learn_cluster_id(id.map(String::from));
        identity
    }

    #[test]
    fn an_address_is_the_same_however_it_is_spelt() {
        for spelling in [
            "localhost:1",
            "LOCALHOST.:1",
            "127.0.0.2:1",
            "[::1]:1",
            "0.0.0.0:1",
        ] {
            assert!(
                by_api(spelling).is_surely(&by_api("127.0.0.1:1")),
                "{spelling}"
            );
        }
        assert!(!by_api("localhost:2").is_surely(&by_api("localhost:1")));
    }

    #[test]
    fn a_command_is_the_same_unless_it_chooses_another_node() {
        assert!(by_command("ssh mq rabbitmqctl -q").is_surely(&by_command("ssh mq rabbitmqctl")));
        assert!(
            !by_command("ssh mq rabbitmqctl -n b@mq").is_surely(&by_command("ssh mq rabbitmqctl"))
        );
        assert!(
            !json!(by_command("rabbitmqctl --erlang-cookie hunter2"))
                .to_string()
                .contains("hunter2")
        );
    }

    #[test]
    fn another_port_leaves_a_doubt_on_another_machine_until_the_names_differ() {
        assert!(by_api("mq:1").may_be(&by_api("mq:2")));
        assert!(!by_api("mq:1").may_be(&by_api("other:1")));
        assert!(!by_api("localhost:1").may_be(&by_api("localhost:2")));
        assert!(
            !answered("mq:1", "eu", "a@mq", None).may_be(&answered("mq:2", "us", "b@mq", None))
        );
    }

    #[test]
    fn what_two_brokers_can_share_proves_nothing() {
        let frozen = answered("localhost:1", "eu", "rabbit@a", Some("id"));
        for (shared, other) in [
            (
                "the forwarded port",
                answered("localhost:1", "us", "rabbit@b", None),
            ),
            (
                "the listener and the node's name",
                answered("localhost:2", "us", "rabbit@a", None),
            ),
            ("the name", answered("localhost:2", "eu", "rabbit@b", None)),
            (
                "all but the id",
                answered("localhost:1", "eu", "rabbit@a", Some("other")),
            ),
            (
                "imported definitions",
                answered("localhost:2", "eu", "rabbit@b", Some("id")),
            ),
            ("a port that was only learnt", by_api("localhost:5672")),
        ] {
            assert!(other.is_surely(&frozen), "{shared}");
            assert!(!other.is_proven(&frozen), "{shared}");
        }
    }

    #[test]
    fn one_broker_is_proven_by_another_way_and_while_it_is_down() {
        let frozen = answered("localhost:1", "eu", "rabbit@a", Some("id"));
        assert!(answered("mq:2", "eu", "rabbit@a", None).is_proven(&frozen));
        assert!(answered("mq:2", "renamed", "rabbit@a", Some("id")).is_proven(&frozen));
        assert!(by_api("localhost:1").is_proven(&frozen));
        assert!(frozen.is_proven(&by_api("localhost:1")));

        let of_first_release =
            json!({"addresses": [["localhost", "1"]], "protocols": ["api"], "cluster_names": []});
        assert!(frozen.is_proven(&serde_json::from_value(of_first_release).unwrap()));
    }

    #[test]
    fn another_name_disproves_only_with_a_second_difference_and_by_another_address() {
        let frozen = answered("localhost:1", "eu", "rabbit@a", Some("id"));
        assert!(answered("localhost:2", "us", "rabbit@b", None).is_disproven(&frozen));
        assert!(!answered("localhost:2", "renamed", "rabbit@a", None).is_disproven(&frozen));
        assert!(!answered("localhost:2", "eu", "rabbit@b", Some("rebuilt")).is_disproven(&frozen));
        assert!(!answered("localhost:1", "us", "rabbit@b", Some("rebuilt")).is_disproven(&frozen));
    }

    #[test]
    fn a_connection_stays_itself_when_its_cluster_is_rebuilt() {
        let frozen = answered("mq:1", "eu", "rabbit@blue", Some("id"));
        assert!(answered("mq:1", "eu", "rabbit@green", Some("new")).is_same_connection(&frozen));
        assert!(!by_api("staging:1").is_same_connection(&frozen));
        assert!(by_command("rabbitmqctl").is_same_connection(&by_command("rabbitmqctl")));
    }
}
