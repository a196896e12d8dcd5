//! Adds alarms and the signs of a partition to a snapshot.
//!
//! There are two signs. A split is a node that does not work together with other members. A
//! difference is an object that is not the same on all nodes. The first sign also adds a gap, which
//! records that the snapshot cannot be fully trusted.

use super::Snapshot;
use crate::model::cluster_state::{NodeStatus, ObjectDifference, Split, SplitKind};
use crate::model::gap::{Gap, GapKind};

impl Snapshot {
    /// Adds the alarms and partitions that the management API shows. The API shows none if its
    /// statistics are switched off.
    pub fn add_node_statuses(&mut self, nodes: Vec<NodeStatus>) {
        for node in nodes {
            if let Some(alarms) = node.alarms() {
                self.cluster_state.add_alarms(alarms);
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

    /// Adds a split, unless its node already has one. Callers add the most certain kind first.
    pub(crate) fn add_split(&mut self, split: Split) {
        self.add_partition_gap();
        let splits = &mut self.cluster_state.splits;
        if splits.iter().all(|earlier| earlier.node != split.node) {
            splits.push(split);
            splits.sort();
        }
    }

    pub(crate) fn add_difference(&mut self, difference: ObjectDifference) {
        self.add_partition_gap();
        let differences = &mut self.cluster_state.differences;
        let position = differences.partition_point(|earlier| *earlier < difference);
        differences.insert(position, difference);
    }

    /// Adds the gap for a partition, unless the cluster is already known to be partitioned. It must
    /// therefore be called before the split or the difference is added.
    fn add_partition_gap(&mut self) {
        if !self.cluster_state.is_partitioned() {
            let message = "the cluster is partitioned, so what was read from one node may not be \
                           true of the others. End the partition, and check again";
            self.gaps.push(Gap::new(GapKind::Undecided, message));
        }
    }
}
