//! The evidence that every analysis starts from, and its file format.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use crate::analysis::traffic::{Counters, Traffic};
use crate::model::cluster_state::ClusterState;
use crate::model::coverage::{Gap, GapKind};
use crate::model::name::{Name, pairs};
use crate::model::phrase;
use crate::model::topology::{Destination, Vhost};
use crate::model::unmodelled::Unmodelled;
use crate::model::value::Table;
use crate::read::runtime::Node;

const FORMAT: &str = "unrouted-snapshot";
const FORMAT_VERSION: u32 = 1;

/// A topology, each node's routing state, and what could not be read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Snapshot {
    /// RFC 3339. Absent for imported files, which do not say.
    pub taken_at: Option<String>,
    pub cluster: Option<Name>,
    pub rabbitmq_version: Option<String>,
    /// What the management API said of the metadata store. A node that was read tells its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uses_khepri: Option<bool>,
    /// The cluster's nodes, read or not.
    pub members: Vec<Name>,
    pub gaps: Vec<Gap>,
    /// Limits of the source that do not make a check incomplete.
    pub notes: Vec<String>,
    pub(crate) rechecks: Vec<Recheck>,
    #[serde(with = "pairs")]
    pub vhosts: BTreeMap<Name, Vhost>,
    /// The nodes whose routing tables were read.
    pub nodes: Vec<Node>,
    #[serde(default, skip_serializing_if = "Traffic::is_empty")]
    pub traffic: Traffic,
    /// The nodes whose dropped messages `traffic` has by exchange. `None` if that is not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counted_nodes: Option<Vec<Name>>,
    /// The vhost that was asked for, if the others were left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) only_vhost: Option<Name>,
    #[serde(default, skip_serializing_if = "ClusterState::is_empty")]
    pub(crate) cluster_state: ClusterState,
    #[serde(default, skip_serializing_if = "Unmodelled::is_empty")]
    pub(crate) unmodelled: Unmodelled,
}

/// What a suspect was: the bindings that share a key and a destination, or a place in a topic trie.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Subject {
    Link(Name, Destination),
    Branch(Name),
}

/// What a second look at a suspect showed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Recheck {
    pub(crate) vhost: Name,
    pub(crate) exchange: Name,
    pub(crate) subject: Subject,
    /// Which of a link's bindings it is about. Without them it is about all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) arguments: Option<Table>,
    /// Clients changed it between two reads, so the first read proves nothing.
    pub(crate) changed: bool,
    /// The key that the nodes' own routers were asked about, and their answers.
    pub(crate) witness: Option<Name>,
    pub(crate) reached_on: Vec<Name>,
    pub(crate) missed_on: Vec<Name>,
}

impl Recheck {
    pub(crate) fn new(vhost: &Name, exchange: &Name, subject: Subject) -> Self {
        Self {
            vhost: vhost.clone(),
            exchange: exchange.clone(),
            subject,
            arguments: None,
            changed: false,
            witness: None,
            reached_on: Vec::new(),
            missed_on: Vec::new(),
        }
    }
}

#[derive(Serialize)]
struct File<'a> {
    format: &'a str,
    version: u32,
    #[serde(flatten)]
    snapshot: &'a Snapshot,
}

/// A vhost was asked for that the source does not hold.
#[derive(Debug, thiserror::Error)]
#[error("there is no vhost {wanted}; the source has {}", if present.is_empty() { "none".into() } else { phrase::list(present) })]
pub struct NoSuchVhost {
    wanted: Name,
    present: Vec<Name>,
}

impl Snapshot {
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        serde_json::to_writer(
            &mut out,
            &File {
                format: FORMAT,
                version: FORMAT_VERSION,
                snapshot: self,
            },
        )?;
        out.write_all(b"\n")
    }

    /// Whether a JSON object with this `format` and `version` is a snapshot; an error if it is too new.
    pub(crate) fn recognises(format: Option<&str>, version: Option<u64>) -> Result<bool, String> {
        match version {
            _ if format != Some(FORMAT) => Ok(false),
            Some(version) if version == u64::from(FORMAT_VERSION) => Ok(true),
            Some(version) => Err(format!(
                "this is a snapshot of format {version}, and this release reads format {FORMAT_VERSION}; upgrade unrouted"
            )),
            None => Err("the snapshot does not state its format version".into()),
        }
    }

    /// Sorts what the analyses search by bisection. A file may have been edited.
    pub(crate) fn restore_order(&mut self) {
        self.vhosts
            .values_mut()
            .flat_map(|vhost| vhost.bindings.values_mut())
            .for_each(|bindings| bindings.sort());
        self.nodes.iter_mut().for_each(Node::restore_order);
    }

    pub fn vhost(&self, name: &Name) -> Result<&Vhost, NoSuchVhost> {
        let missing = || NoSuchVhost {
            wanted: name.clone(),
            present: self.vhosts.keys().cloned().collect(),
        };
        self.vhosts.get(name).ok_or_else(missing)
    }

    /// Takes in one read of the nodes' counters. `notes` say what they lack.
    pub fn set_counters(&mut self, nodes: &[Counters], notes: impl IntoIterator<Item = String>) {
        self.traffic = Traffic::of(nodes);
        self.counted_nodes = Some(
            nodes
                .iter()
                .filter(|own| own.notes.is_empty())
                .map(|own| own.node.clone())
                .collect(),
        );
        self.notes.extend(notes);
    }

    /// Whether this can be the cluster of that name. One that was never named answers with `rabbit@HOST` of whichever
    /// node is asked, so it goes by each member's name.
    pub fn may_be_cluster(&self, name: &Name) -> bool {
        let Some(own) = &self.cluster else {
            return true;
        };
        let without_domain = |node: &Name| {
            node.lossy()
                .split('.')
                .next()
                .unwrap_or_default()
                .to_ascii_lowercase()
        };
        let are_unnamed = own.contains(&b'@') && name.contains(&b'@');
        let may_be_member = self.members.is_empty()
            || self
                .members
                .iter()
                .any(|member| without_domain(member) == without_domain(name));
        own == name || (are_unnamed && may_be_member)
    }

    /// The vhost that a command means when none is named: the only one there is, or `/`.
    pub fn default_vhost(&self) -> Name {
        self.vhosts
            .keys()
            .next()
            .filter(|_| self.vhosts.len() == 1)
            .cloned()
            .unwrap_or_else(|| "/".into())
    }

    /// Whether the two differ at most in their time, their traffic and their queues' counts.
    pub fn routes_like(&self, other: &Self) -> bool {
        let bare = |queue: &crate::model::topology::Queue| crate::model::topology::Queue {
            ready: None,
            unacknowledged: None,
            consumers: None,
            ..queue.clone()
        };
        let are_alike = |(own, other): (&Vhost, &Vhost)| {
            (
                &own.exchanges,
                &own.bindings,
                &own.policies,
                &own.operator_policies,
            ) == (
                &other.exchanges,
                &other.bindings,
                &other.policies,
                &other.operator_policies,
            ) && own.queues.keys().eq(other.queues.keys())
                && own
                    .queues
                    .values()
                    .map(bare)
                    .eq(other.queues.values().map(bare))
        };
        (&self.gaps, &self.nodes, &self.rechecks) == (&other.gaps, &other.nodes, &other.rechecks)
            && self.cluster_state == other.cluster_state
            && self.vhosts.keys().eq(other.vhosts.keys())
            && self
                .vhosts
                .values()
                .zip(other.vhosts.values())
                .all(are_alike)
    }

    /// Leaves only what is declared.
    pub fn forget_routing_tables(&mut self) {
        self.nodes.clear();
        self.gaps
            .retain(|gap| !matches!(gap.kind, GapKind::UnreadTables | GapKind::UnknownLayout));
    }

    /// Forgets every vhost but one. A vhost that exists and could not be read stays as its gap.
    pub fn keep_only(&mut self, name: &Name) -> Result<(), NoSuchVhost> {
        if !self.gaps.iter().any(|gap| gap.vhost.as_ref() == Some(name)) {
            self.vhost(name)?;
        }
        self.retain_vhosts(|vhost| vhost == name);
        self.only_vhost = Some(name.clone());
        Ok(())
    }

    pub fn retain_vhosts(&mut self, keep: impl Fn(&Name) -> bool) {
        self.vhosts.retain(|vhost, _| keep(vhost));
        self.gaps.retain(|gap| gap.vhost.as_ref().is_none_or(&keep));
        self.rechecks.retain(|recheck| keep(&recheck.vhost));
        self.cluster_state.retain_vhosts(&keep);
        self.unmodelled.retain_vhosts(&keep);
        self.traffic.flows.retain(|(vhost, _), _| keep(vhost));
        self.nodes
            .iter_mut()
            .for_each(|node| node.vhosts.retain(|vhost, _| keep(vhost)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_goes_by_its_name_or_else_by_its_members() {
        let cluster = |name: &str| Snapshot {
            cluster: Some(name.into()),
            members: vec!["rabbit@a".into(), "rabbit@b".into()],
            ..Snapshot::default()
        };
        assert!(cluster("eu").may_be_cluster(&"eu".into()));
        assert!(!cluster("eu").may_be_cluster(&"us".into()));
        assert!(!cluster("eu").may_be_cluster(&"rabbit@a".into()));
        assert!(cluster("rabbit@a.example.com").may_be_cluster(&"rabbit@b.example.com".into()));
        assert!(!cluster("rabbit@a.example.com").may_be_cluster(&"rabbit@staging".into()));
    }
}
