//! The state of a cluster as a whole: whether it is partitioned, and which alarms it has.
//!
//! A partition shows as a [`Split`] or as an [`ObjectDifference`]. A live cluster changes while it
//! is read, so nodes that disagree are asked again, which is called the second look. A gap is
//! something that could not be read or decided.

use serde::{Deserialize, Serialize};

use crate::model::gap::{Gap, GapKind};
use crate::model::name::Name;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ClusterState {
    /// `None` if no node reported its alarms. Sorted.
    alarms: Option<Vec<Alarm>>,
    /// At most one for each node, sorted.
    pub(crate) splits: Vec<Split>,
    /// The differences that a second look has confirmed, sorted.
    pub(crate) differences: Vec<ObjectDifference>,
    /// How the nodes disagreed in the first read. That read may have caught a change halfway, so
    /// only a second look turns these into splits and differences.
    #[serde(skip)]
    pub(crate) unconfirmed: Vec<Disagreement>,
}

/// A node has run out of a resource, so RabbitMQ blocks publishers on every node.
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

/// A sign of a partition: `node` does not work together with the members in `others`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Split {
    pub(crate) node: Name,
    pub(crate) kind: SplitKind,
    pub(crate) others: Vec<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum SplitKind {
    /// The node reports the partition itself. Mnesia does not always notice one.
    Reported,
    /// The members in `others` are running, but this node's metadata store is not connected to
    /// theirs.
    Apart,
    /// The node cannot reach the others, and without them Khepri has no majority.
    Minority,
}

/// An object of which every node holds a copy.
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

/// An object that is not the same on all nodes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ObjectDifference {
    pub(crate) object: SharedObject,
    /// Empty if every node has the object, and its settings differ.
    pub(crate) missing_on: Vec<Name>,
}

/// What the nodes disagreed about in one read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Disagreement {
    /// Which members work together.
    Peers,
    Object(SharedObject),
}

/// One entry of the management API's `nodes`.
#[derive(Clone, Debug, Deserialize)]
pub struct NodeStatus {
    pub(super) name: Name,
    #[serde(default)]
    pub(super) partitions: Vec<Name>,
    mem_alarm: Option<bool>,
    disk_free_alarm: Option<bool>,
}

impl ClusterState {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether any node reported its alarms, even if it had none.
    pub(crate) fn was_read(&self) -> bool {
        self.alarms.is_some()
    }

    pub(crate) fn is_partitioned(&self) -> bool {
        !self.splits.is_empty() || !self.differences.is_empty()
    }

    /// Whether the cluster is partitioned or has an alarm.
    pub(crate) fn is_troubled(&self) -> bool {
        self.is_partitioned() || !self.alarms().is_empty()
    }

    pub(crate) fn alarms(&self) -> &[Alarm] {
        self.alarms.as_deref().unwrap_or_default()
    }

    /// Adds the alarms that one node knows of. An empty list records that the alarms were read.
    pub(crate) fn add_alarms(&mut self, alarms: impl IntoIterator<Item = Alarm>) {
        let all_alarms = self.alarms.get_or_insert_default();
        all_alarms.extend(alarms);
        all_alarms.sort();
        all_alarms.dedup();
    }

    pub(crate) fn retain_vhosts(&mut self, keep: impl Fn(&Name) -> bool) {
        self.differences
            .retain(|difference| keep(&difference.object.vhost));
        self.unconfirmed.retain(|disagreement| match disagreement {
            Disagreement::Peers => true,
            Disagreement::Object(object) => keep(&object.vhost),
        });
    }

    /// Whether a gap is put down to a partition: the cluster is partitioned, and the gap is
    /// undecided and names no vhost.
    ///
    /// That also matches such gaps that the partition did not cause. They are about routing tables,
    /// which cannot be trusted in a partition either.
    pub(crate) fn is_partition_gap(&self, gap: &Gap) -> bool {
        self.is_partitioned() && gap.kind == GapKind::Undecided && gap.vhost.is_none()
    }
}

impl NodeStatus {
    /// `None` if the API does not show the node's alarms.
    pub(super) fn alarms(&self) -> Option<Vec<Alarm>> {
        if self.mem_alarm.is_none() && self.disk_free_alarm.is_none() {
            return None;
        }
        let alarm = |resource| Alarm {
            resource,
            node: self.name.clone(),
        };
        let mut alarms = Vec::new();
        if self.mem_alarm == Some(true) {
            alarms.push(alarm(Resource::Memory));
        }
        if self.disk_free_alarm == Some(true) {
            alarms.push(alarm(Resource::Disk));
        }
        Some(alarms)
    }
}
