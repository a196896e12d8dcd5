//! Everything that was read from a cluster or from files. Every analysis starts from it.
//!
//! "The source" is where the data came from: a live cluster, or files. The topology is what has
//! been declared, and each node routes with tables that it derives from that. A gap is something
//! that could not be read or decided.

mod links;
mod partitions;
mod restrict;
mod settings;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use crate::model::cluster_state::ClusterState;
use crate::model::drop_timeline::DropTimeline;
use crate::model::file_fault::FileFault;
use crate::model::gap::{Gap, GapKind};
use crate::model::links::ClusterLinks;
use crate::model::name::{Name, pairs};
use crate::model::node::{MetadataStore, Node};
use crate::model::permissions::Accounts;
use crate::model::phrase::named;
use crate::model::protocols::ProtocolSettings;
use crate::model::recheck::Recheck;
use crate::model::topology::{Binding, Exchange, ExchangeType, Extent, Vhost};
use crate::model::traffic::{Counters, QueueCounters, Traffic};
use crate::model::unmodelled::Unmodelled;
use crate::model::version::series;

/// The `format` field of a snapshot file.
pub(crate) const FORMAT: &str = "unrouted-snapshot";
/// The `version` field of a snapshot file.
pub(crate) const FORMAT_VERSION: u64 = 1;

/// A topology, each node's routing tables, and what could not be read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Snapshot {
    /// When the cluster was read, in RFC 3339. `None` for imported files, which give no time.
    pub taken_at: Option<String>,
    pub cluster: Option<Name>,
    pub rabbitmq_version: Option<String>,
    /// Whether the management API said that the metadata store is Khepri. For a node that was
    /// read, ask [`Node::store`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uses_khepri: Option<bool>,
    /// All the cluster's nodes, including those that were not read.
    pub members: Vec<Name>,
    pub gaps: Vec<Gap>,
    /// Limits of the source that do not make a check incomplete.
    pub notes: Vec<String>,
    /// What a second read of each possible fault showed.
    pub(crate) rechecks: Vec<Recheck>,
    #[serde(with = "pairs")]
    pub vhosts: BTreeMap<Name, Vhost>,
    /// The nodes whose routing tables were read.
    pub nodes: Vec<Node>,
    #[serde(default, skip_serializing_if = "Traffic::is_empty")]
    pub traffic: Traffic,
    /// The nodes for which `traffic` has the dropped messages of each exchange, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counted_nodes: Option<Vec<Name>>,
    /// The vhost and name of each exchange that was repaired in the time that `traffic` covers.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) repaired_exchanges: BTreeSet<(Name, Name)>,
    /// When the drops in `traffic` were counted. Only a watcher knows that.
    #[serde(skip)]
    pub drop_timeline: Option<DropTimeline>,
    /// A few reads of the queues' counters, each with its seconds since the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) queue_counters: Vec<(f64, QueueCounters)>,
    /// The vhost that was asked for, if the others were left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) only_vhost: Option<Name>,
    /// The exchanges whose bindings were read, if not all were. Such a snapshot is never stored.
    #[serde(skip)]
    pub(crate) only_bindings_of: Option<BTreeSet<Name>>,
    #[serde(default, skip_serializing_if = "ClusterState::is_empty")]
    pub(crate) cluster_state: ClusterState,
    #[serde(default, skip_serializing_if = "ClusterLinks::is_unread")]
    pub(crate) links: ClusterLinks,
    #[serde(default, skip_serializing_if = "Accounts::is_unread")]
    pub(crate) accounts: Accounts,
    /// `None` without node access.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) protocols: Option<ProtocolSettings>,
    /// The counts of shovels and other objects, in a snapshot that does not hold them.
    #[serde(default, skip_serializing_if = "Unmodelled::is_empty")]
    pub(crate) unmodelled: Unmodelled,
    /// What is wrong with the definitions from which the snapshot was made.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) file_faults: Vec<FileFault>,
}

#[derive(Serialize)]
struct SnapshotFile<'a> {
    format: &'a str,
    version: u64,
    #[serde(flatten)]
    snapshot: &'a Snapshot,
}

/// A vhost was asked for that the source does not have.
#[derive(Debug)]
pub struct NoSuchVhost {
    wanted: Name,
    present: Vec<Name>,
}

impl fmt::Display for NoSuchVhost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "there is no vhost {}; ", self.wanted)?;
        if self.present.is_empty() {
            f.write_str("the broker or the files show no vhosts")
        } else {
            write!(f, "found only {}", named("vhost", &self.present))
        }
    }
}

impl std::error::Error for NoSuchVhost {}

impl Snapshot {
    /// Writes a snapshot file, which is one line of JSON.
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        let file = SnapshotFile {
            format: FORMAT,
            version: FORMAT_VERSION,
            snapshot: self,
        };
        serde_json::to_writer(&mut out, &file)?;
        out.write_all(b"\n")
    }

    pub fn vhost(&self, name: &Name) -> Result<&Vhost, NoSuchVhost> {
        self.vhosts.get(name).ok_or_else(|| NoSuchVhost {
            wanted: name.clone(),
            present: self.vhosts.keys().cloned().collect(),
        })
    }

    /// The vhost that a command means when it names none: the only vhost, or else `/`.
    pub fn default_vhost(&self) -> Name {
        match self.vhosts.keys().next() {
            Some(only) if self.vhosts.len() == 1 => only.clone(),
            _ => "/".into(),
        }
    }

    /// Stores one read of the nodes' counters. `notes` say what the counters lack.
    pub fn set_counters(&mut self, nodes: &[Counters], notes: impl IntoIterator<Item = String>) {
        self.traffic = Traffic::of(nodes);
        let repaired = nodes.iter().flat_map(|node| &node.repaired_exchanges);
        self.repaired_exchanges = repaired.cloned().collect();
        // A node has a note if it does not count drops by exchange.
        let complete = nodes.iter().filter(|counters| counters.notes.is_empty());
        self.counted_nodes = Some(complete.map(|counters| counters.node.clone()).collect());
        self.notes.extend(notes);
    }

    /// Whether this snapshot can be of the cluster called `name`. It can if its own cluster's name
    /// is unknown or equal.
    ///
    /// A cluster that was never given a name answers with `rabbit@HOST` of the node that is asked.
    /// So if both names have that form, it is enough that `name` may be one of the members.
    pub fn may_be_cluster(&self, name: &Name) -> bool {
        let Some(cluster) = &self.cluster else {
            return true;
        };
        if cluster == name {
            return true;
        }
        let both_are_node_names = cluster.contains(&b'@') && name.contains(&b'@');
        both_are_node_names && self.may_have_member(name)
    }

    /// Whether the node is a member, or the members are not known.
    fn may_have_member(&self, node: &Name) -> bool {
        let wanted = without_domain(node);
        let mut members = self.members.iter().map(without_domain);
        self.members.is_empty() || members.any(|member| member == wanted)
    }

    /// Whether the two have the same topology, links, permissions, routing tables, gaps, rechecks
    /// and cluster state. Nothing else is compared, such as their time, their traffic, their
    /// clients, their queues' counts or the error of a link that does not run.
    pub fn routes_like(&self, other: &Self) -> bool {
        let mut vhost_pairs = self.vhosts.values().zip(other.vhosts.values());
        self.gaps == other.gaps
            && self.nodes == other.nodes
            && self.rechecks == other.rechecks
            && self.cluster_state == other.cluster_state
            && self.links.without_errors() == other.links.without_errors()
            && self.accounts == other.accounts
            && self.protocols == other.protocols
            && self.vhosts.keys().eq(other.vhosts.keys())
            && vhost_pairs.all(|(left, right)| left.routes_like(right))
    }

    /// Removes the nodes' routing tables and the gaps about them. What is declared stays.
    pub fn forget_routing_tables(&mut self) {
        self.nodes.clear();
        self.gaps
            .retain(|gap| !matches!(gap.kind, GapKind::UnreadTables | GapKind::UnknownLayout));
    }

    /// Removes every vhost but one. If that vhost exists but could not be read, its gap stays.
    pub fn keep_only(&mut self, name: &Name) -> Result<(), NoSuchVhost> {
        let has_gap = self.gaps.iter().any(|gap| gap.vhost.as_ref() == Some(name));
        // A vhost with a gap may exist although the snapshot lacks it.
        if !has_gap {
            // This call is only for its error, if there is no such vhost.
            self.vhost(name)?;
        }
        self.retain_vhosts(|vhost| vhost == name);
        self.only_vhost = Some(name.clone());
        Ok(())
    }

    /// Removes the bindings and the rows of every other exchange.
    pub(crate) fn keep_only_bindings_of(&mut self, exchanges: &BTreeSet<Name>) {
        for vhost in self.vhosts.values_mut() {
            vhost.bindings.retain(|name, _| exchanges.contains(name));
        }
        for tables in self
            .nodes
            .iter_mut()
            .flat_map(|node| node.vhosts.values_mut())
        {
            tables.exchanges.retain(|name, _| exchanges.contains(name));
        }
        self.only_bindings_of = Some(exchanges.clone());
    }

    /// Removes everything about the vhosts for which `keep` returns false.
    pub fn retain_vhosts(&mut self, keep: impl Fn(&Name) -> bool) {
        self.retain_shovels(&keep);
        self.vhosts.retain(|vhost, _| keep(vhost));
        self.gaps.retain(|gap| gap.vhost.as_ref().is_none_or(&keep));
        self.rechecks.retain(|recheck| keep(&recheck.vhost));
        self.cluster_state.retain_vhosts(&keep);
        self.unmodelled.retain_vhosts(&keep);
        self.file_faults.retain(|fault| keep(&fault.vhost));
        self.traffic.flows.retain(|(vhost, _), _| keep(vhost));
        self.repaired_exchanges.retain(|(vhost, _)| keep(vhost));
        for (_, read) in &mut self.queue_counters {
            read.retain_vhosts(&keep);
        }
        for node in &mut self.nodes {
            node.vhosts.retain(|vhost, _| keep(vhost));
        }
    }

    /// Sorts the lists on which the analyses use binary search. A file may have been edited.
    pub(crate) fn restore_order(&mut self) {
        for vhost in self.vhosts.values_mut() {
            for bindings in vhost.bindings.values_mut() {
                bindings.sort();
            }
            vhost.permissions.restore_order();
            vhost.clients.restore_order();
        }
        for node in &mut self.nodes {
            node.restore_order();
        }
    }

    /// Adds a node's routing tables.
    ///
    /// A binding that any node lists counts as declared. The result is therefore the same,
    /// whichever node the topology was read from.
    pub(crate) fn add_node(&mut self, mut node: Node) {
        for (vhost_name, vhost_tables) in &mut node.vhosts {
            let Some(vhost) = self.vhosts.get_mut(vhost_name) else {
                continue;
            };
            for (exchange, tables) in &mut vhost_tables.exchanges {
                let declared = vhost.bindings_from(exchange);
                let listed = tables.listing.resolve(declared);
                if !contains_all(declared, listed) {
                    // The declared bindings are about to grow. Earlier nodes whose rows only refer
                    // to them need their own copy first.
                    for earlier in &mut self.nodes {
                        if let Some(tables) = earlier.existing_tables_mut(vhost_name, exchange) {
                            tables.copy_shared_rows(declared);
                        }
                    }
                    let mut union = [declared, listed].concat();
                    union.sort();
                    union.dedup();
                    vhost.bindings.insert(exchange.clone(), union);
                }
                tables.share_rows_with(vhost.bindings_from(exchange));
            }
        }
        self.nodes.push(node);
    }

    /// The metadata store, if a node or the API showed it, or if the version allows only one.
    pub(crate) fn metadata_store(&self) -> Option<MetadataStore> {
        if let Some(store) = self.nodes.iter().find_map(|node| node.layout.store) {
            return Some(store);
        }
        // Without an answer from the API, the version decides. Before 4.0 Khepri was at most
        // experimental, and 4.3 has no Mnesia. The versions between can have either.
        match (
            self.uses_khepri,
            self.rabbitmq_version.as_deref().and_then(series),
        ) {
            (Some(true), _) => Some(MetadataStore::Khepri),
            (Some(false), _) => Some(MetadataStore::Mnesia),
            (None, Some(series)) if series < (4, 0) => Some(MetadataStore::Mnesia),
            (None, Some(series)) if series >= (4, 3) => Some(MetadataStore::Khepri),
            (None, _) => None,
        }
    }

    /// An exchange's declared type. If the source did not give it, the type is inferred from the
    /// table that holds the exchange's rows.
    pub(crate) fn exchange_type(&self, vhost: &Name, exchange: &[u8]) -> Option<ExchangeType> {
        let topology = self.vhosts.get(vhost)?;
        let declared = topology.exchange(exchange);
        if let Some(kind) = declared.and_then(Exchange::kind) {
            return Some(kind);
        }
        // The exchange does not exist, whatever rows it has left behind.
        if declared.is_none() && topology.known.exchanges == Extent::Whole {
            return None;
        }
        self.nodes
            .iter()
            .filter_map(|node| node.existing_tables(vhost, exchange))
            .find_map(|tables| tables.implied_exchange_type())
    }
}

/// `rabbit@a` for `rabbit@A.example.com`.
fn without_domain(node: &Name) -> String {
    let name = node.lossy();
    let first_part = name.split('.').next().unwrap_or_default();
    first_part.to_ascii_lowercase()
}

fn contains_all(sorted: &[Binding], wanted: &[Binding]) -> bool {
    // The two are equal on a healthy node, and that test is the faster one.
    sorted == wanted
        || wanted
            .iter()
            .all(|binding| sorted.binary_search(binding).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_is_known_by_its_name_or_else_by_its_members() {
        let cluster = |name: &str| Snapshot {
            cluster: Some(name.into()),
            members: vec!["rabbit@a".into(), "rabbit@b".into()],
            ..Snapshot::default()
        };
        let named = cluster("eu");
        assert!(named.may_be_cluster(&"eu".into()));
        assert!(!named.may_be_cluster(&"us".into()));
        assert!(!named.may_be_cluster(&"rabbit@a".into()));

        // A cluster without a name of its own answers with the name of a node. `b` is a member, and
        // `staging` is not.
        let unnamed = cluster("rabbit@a.example.com");
        assert!(unnamed.may_be_cluster(&"rabbit@b.example.com".into()));
        assert!(!unnamed.may_be_cluster(&"rabbit@staging".into()));
    }
}
