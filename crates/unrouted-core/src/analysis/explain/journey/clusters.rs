//! The clusters through which an explainer may follow a message, and which address leads to which.
//!
//! The *home* cluster is the one that the message is published to. Clusters are numbered from it.

use std::net::IpAddr;
use std::sync::Arc;

use crate::analysis::explain::Explainer;
use crate::analysis::explain::prepared_vhost::PreparedVhost;
use crate::model::links::BrokerAddress;
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::routing::links::{LinkIndex, Site};

pub(super) const HOME: usize = 0;

/// AMQP's ports without and with TLS.
const DEFAULT_PORTS: [u16; 2] = [5672, 5671];

/// A cluster that was read through a connection in the config file.
pub(in crate::analysis::explain) struct OtherCluster<'a> {
    connection: String,
    explainer: Explainer<'a>,
}

/// One vhost of one cluster.
#[derive(Clone, Copy)]
pub(super) struct Place<'e, 'a> {
    pub(super) cluster: usize,
    /// `None` in the home cluster.
    pub(super) connection: Option<&'e str>,
    pub(super) snapshot: &'a Snapshot,
    pub(super) prepared: &'e PreparedVhost<'a>,
}

impl<'a> Place<'_, 'a> {
    pub(super) fn vhost(self) -> &'a Name {
        self.prepared.name
    }

    pub(super) fn is(self, other: Self) -> bool {
        self.cluster == other.cluster && self.vhost() == other.vhost()
    }

    /// The name by which federation knows the cluster. A file may give none.
    pub(super) fn cluster_name(self) -> Name {
        let name = self.snapshot.cluster.clone();
        name.unwrap_or_else(|| self.connection.unwrap_or_default().into())
    }
}

/// The cluster at one end of a link.
#[derive(Clone, Copy)]
pub(super) struct Located {
    pub(super) cluster: usize,
    /// False if the link's address may also lead to another broker.
    pub(super) is_certain: bool,
}

impl<'a> Explainer<'a> {
    /// Names the hosts by which links know this explainer's own cluster. A host without a port
    /// stands for each AMQP port that the cluster listens on.
    pub fn known_as(mut self, addresses: &[(String, Option<u16>)]) -> Self {
        self.addresses.extend_from_slice(addresses);
        self.wiring = Arc::default();
        self
    }

    /// Lets journeys go on in another cluster. `connection` is the name that answers show for it,
    /// and `addresses` are as for [`Self::known_as`].
    pub fn with_cluster(
        mut self,
        connection: &str,
        addresses: &[(String, Option<u16>)],
        snapshot: &'a Snapshot,
    ) -> Self {
        self.other_clusters.push(OtherCluster {
            connection: connection.to_owned(),
            explainer: Explainer::new(snapshot).known_as(addresses),
        });
        self.wiring = Arc::default();
        self
    }

    /// Says whether the caller could still read another cluster. If so, [`Self::plainly_routed`]
    /// leaves a message that goes to an unread broker to [`Self::explain`], which names that broker.
    pub fn expecting_clusters(mut self, expects_clusters: bool) -> Self {
        self.expects_clusters = expects_clusters;
        self
    }

    /// The links that are declared in this explainer's own cluster, also in hidden vhosts.
    pub(crate) fn links(&self) -> &LinkIndex<'a> {
        self.links.get_or_init(|| LinkIndex::new(self.snapshot))
    }

    pub(super) fn cluster_count(&self) -> usize {
        self.other_clusters.len() + 1
    }

    pub(super) fn cluster(&self, cluster: usize) -> &Self {
        match cluster.checked_sub(1) {
            Some(other) => &self.other_clusters[other].explainer,
            None => self,
        }
    }

    pub(super) fn connection(&self, cluster: usize) -> Option<&str> {
        Some(&self.other_clusters[cluster.checked_sub(1)?].connection)
    }

    /// `None` if the vhost was not read, or is hidden from this explainer.
    pub(super) fn place(&self, cluster: usize, vhost: &[u8]) -> Option<Place<'_, 'a>> {
        let explainer = self.cluster(cluster);
        Some(Place {
            cluster,
            connection: self.connection(cluster),
            snapshot: explainer.snapshot,
            prepared: explainer.prepared(vhost)?,
        })
    }

    /// The cluster that `site` leads to, for a link that cluster `declared_in` declares. `None` for
    /// an unread broker.
    pub(super) fn locate(&self, declared_in: usize, site: Site<'_>) -> Option<Located> {
        let certainly = |cluster| Located {
            cluster,
            is_certain: true,
        };
        let address = match site {
            Site::Here(_) => return Some(certainly(declared_in)),
            Site::Elsewhere(address) | Site::Undecided(address) => address,
            Site::Unread => return None,
        };
        let mut clusters = 0..self.cluster_count();
        if let Some(cluster) = clusters.find(|cluster| self.cluster(*cluster).is_at(address)) {
            return Some(certainly(cluster));
        }
        // No cluster is known to have this address. It may still be the link's own cluster.
        site.may_be_here().then_some(Located {
            cluster: declared_in,
            is_certain: false,
        })
    }

    /// Whether the address is one that the caller gave for this cluster, or that of a node.
    fn is_at(&self, address: &BrokerAddress) -> bool {
        let Some((host, port)) = &address.host_and_port else {
            return false;
        };
        let listeners = &self.snapshot.links.listeners;
        // If the listeners were not read, the default ports are assumed.
        let listens = if listeners.is_empty() {
            DEFAULT_PORTS.contains(port)
        } else {
            listeners.iter().any(|listener| listener.port == *port)
        };
        let is_given = self.addresses.iter().any(|(given_host, given_port)| {
            is_same_host(given_host, host) && given_port.map_or(listens, |given| given == *port)
        });
        // `Site` also counts a loopback address as here. But the link may run in another cluster,
        // where that address means its own machine.
        let site = Site::of(self.snapshot, std::slice::from_ref(address));
        is_given || (site.is_here() && !is_loopback(host))
    }
}

/// Names are only compared, never looked up.
pub(super) fn is_same_host(left: &str, right: &str) -> bool {
    let brackets = ['[', ']'];
    let is_equal = left
        .trim_matches(brackets)
        .eq_ignore_ascii_case(right.trim_matches(brackets));
    is_equal || (is_loopback(left) && is_loopback(right))
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}
