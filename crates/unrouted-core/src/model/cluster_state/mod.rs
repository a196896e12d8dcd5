//! What holds for a cluster as a whole: whether its nodes share one state, and whether an alarm blocks publishers.

mod findings;

use serde::{Deserialize, Serialize};

pub(crate) use findings::{ALARM, PARTITION};

use crate::model::coverage::{Gap, GapKind};
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ClusterState {
    /// `None` if no node told.
    alarms: Option<Vec<Alarm>>,
    splits: Vec<Split>,
    /// Confirmed by a second look.
    differences: Vec<Difference>,
    /// How the first read's nodes disagreed. Only a second look makes that a split or a difference.
    #[serde(skip)]
    pub(crate) suspects: Vec<Disagreement>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Alarm {
    pub(crate) resource: Resource,
    pub(crate) node: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Resource {
    Memory,
    Disk,
}

/// A node that does not work with some other members.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Split {
    pub(crate) node: Name,
    pub(crate) kind: SplitKind,
    pub(crate) others: Vec<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum SplitKind {
    /// The node says so itself. Mnesia does not always notice.
    Reported,
    /// The others are known to run, and its metadata store does not work with theirs.
    Apart,
    /// Without the others Khepri has no majority.
    Minority,
}

/// Something of which every node holds a copy.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct SharedObject {
    pub(crate) kind: SharedKind,
    pub(crate) vhost: Name,
    pub(crate) name: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum SharedKind {
    Vhost,
    Exchange,
    Queue,
    Policy,
    OperatorPolicy,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Difference {
    pub(crate) object: SharedObject,
    /// If every node has the object, its settings differ.
    pub(crate) missing_on: Vec<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Disagreement {
    /// About which members work together.
    Peers,
    Object(SharedObject),
}

/// One entry of the management API's `nodes`.
#[derive(Clone, Debug, Deserialize)]
pub struct NodeStatus {
    name: Name,
    #[serde(default)]
    partitions: Vec<Name>,
    mem_alarm: Option<bool>,
    disk_free_alarm: Option<bool>,
}

impl ClusterState {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn was_read(&self) -> bool {
        self.alarms.is_some()
    }

    pub(crate) fn is_partitioned(&self) -> bool {
        !self.splits.is_empty() || !self.differences.is_empty()
    }

    pub(crate) fn is_troubled(&self) -> bool {
        self.is_partitioned()
            || self
                .alarms
                .as_ref()
                .is_some_and(|alarms| !alarms.is_empty())
    }

    /// What one node knows of the cluster's alarms. Its publishers are blocked by any of them.
    pub(crate) fn add_alarms(&mut self, alarms: impl IntoIterator<Item = Alarm>) {
        let known = self.alarms.get_or_insert_default();
        known.extend(alarms);
        known.sort();
        known.dedup();
    }

    pub(crate) fn retain_vhosts(&mut self, keep: impl Fn(&Name) -> bool) {
        self.differences
            .retain(|difference| keep(&difference.object.vhost));
        self.suspects.retain(|suspect| match suspect {
            Disagreement::Peers => true,
            Disagreement::Object(object) => keep(&object.vhost),
        });
    }

    /// Any other undecided gap of the whole cluster is about routing tables, which a partition puts in doubt too.
    pub(crate) fn is_partition_gap(&self, gap: &Gap) -> bool {
        self.is_partitioned() && gap.kind == GapKind::Undecided && gap.vhost.is_none()
    }
}

impl Snapshot {
    /// Why no answer holds for the whole cluster, if its nodes do not share one state.
    pub fn partition(&self) -> Option<String> {
        let state = &self.cluster_state;
        state.is_partitioned().then(|| state.partition_in_words())
    }

    /// Takes in the alarms and partitions that the management API shows. With statistics off it shows none.
    pub fn add_node_statuses(&mut self, nodes: Vec<NodeStatus>) {
        for node in nodes {
            for (resource, alarm) in [
                (Resource::Memory, node.mem_alarm),
                (Resource::Disk, node.disk_free_alarm),
            ] {
                if let Some(is_raised) = alarm {
                    self.cluster_state.add_alarms(is_raised.then(|| Alarm {
                        resource,
                        node: node.name.clone(),
                    }));
                }
            }
            if !node.partitions.is_empty() {
                self.add_split(Split {
                    node: node.name,
                    kind: SplitKind::Reported,
                    others: node.partitions,
                });
            }
        }
    }

    /// One split a node is enough, and the first is the surest.
    pub(crate) fn add_split(&mut self, split: Split) {
        self.add_partition_gap();
        let splits = &mut self.cluster_state.splits;
        if splits.iter().all(|known| known.node != split.node) {
            splits.push(split);
            splits.sort();
        }
    }

    pub(crate) fn add_difference(&mut self, difference: Difference) {
        self.add_partition_gap();
        let differences = &mut self.cluster_state.differences;
        let place = differences.partition_point(|known| *known < difference);
        differences.insert(place, difference);
    }

    fn add_partition_gap(&mut self) {
        if !self.cluster_state.is_partitioned() {
            let message =
                "the cluster is partitioned, so what one node holds need not be true of the others";
            self.gaps.push(Gap::new(GapKind::Undecided, message));
        }
    }
}
