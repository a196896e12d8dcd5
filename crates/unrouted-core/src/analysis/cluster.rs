//! The findings about a whole cluster: a partition, and an alarm that blocks publishers.
//!
//! A *split* is one sign of a partition: a node, and the other nodes that it is apart from.

use std::collections::BTreeSet;

use crate::model::cluster_state::{
    Alarm, ClusterState, ObjectDifference, Resource, SharedKind, Split, SplitKind,
};
use crate::model::finding::{Finding, Severity};
use crate::model::name::Name;
use crate::model::phrase::{agree, count, list};
use crate::model::rule::{Cause, Rule};
use crate::model::snapshot::Snapshot;

const MAX_DIFFERENCES_SHOWN: usize = 10;

impl Snapshot {
    /// Says that the cluster is partitioned, and which nodes are apart. `None` if it is not.
    pub fn partition(&self) -> Option<String> {
        if !self.cluster_state.is_partitioned() {
            return None;
        }
        Some(self.cluster_state.partition_message())
    }
}

impl ClusterState {
    /// The finding for a partition, or `None` if there is none. Its details include
    /// `one_sided_bindings`: a sentence for each binding that only some nodes list.
    pub(crate) fn partition_finding(&self, one_sided_bindings: Vec<String>) -> Option<Finding> {
        if !self.is_partitioned() {
            return None;
        }
        let mut finding = Finding::new(
            Rule::Partition,
            Severity::Error,
            &Name::default(),
            self.partition_message(),
            self.partition_advice(),
        );
        finding.details = self.partition_details(one_sided_bindings);
        finding.nodes = self.partitioned_nodes();
        Some(finding)
    }

    /// The message names only nodes, so it may be shown to a user who cannot see every vhost.
    fn partition_message(&self) -> String {
        let sign = match self.splits.first() {
            Some(split) => describe_split(split),
            // Without a split, the only sign is that objects differ between the nodes.
            None => "its nodes hold different vhosts, exchanges, queues or policies".into(),
        };
        format!("the cluster is partitioned: {sign}")
    }

    fn partition_advice(&self) -> &'static str {
        let lacks_majority = |split: &Split| split.kind == SplitKind::Minority;
        if self.splits.iter().any(lacks_majority) {
            "Start the missing nodes, or restore the network to them. Until then, if a majority \
             of the nodes still run and reach each other, send clients to those nodes."
        } else {
            "Restore the network first, because each side now routes messages in its own way. If \
             the nodes stay apart, choose the side that you trust and restart the other nodes. \
             They lose the changes made on them since the partition began. Then check again."
        }
    }

    fn partition_details(&self, one_sided_bindings: Vec<String>) -> Vec<String> {
        let mut details = Vec::new();
        // The message has the first split.
        for split in self.splits.iter().skip(1) {
            details.push(format!("Node {}.", describe_split(split)));
        }

        let total = self.differences.len() + one_sided_bindings.len();
        let differences = self.differences.iter().map(describe_difference);
        let differences = differences.chain(one_sided_bindings);
        details.extend(differences.take(MAX_DIFFERENCES_SHOWN));
        if total > MAX_DIFFERENCES_SHOWN {
            let objects = count(total, "object");
            details.push(format!("In all, {objects} differ between the nodes."));
        }
        details
    }

    fn partitioned_nodes(&self) -> Vec<Name> {
        let mut nodes = BTreeSet::new();
        for split in &self.splits {
            nodes.insert(&split.node);
            nodes.extend(&split.others);
        }
        for difference in &self.differences {
            nodes.extend(&difference.missing_on);
        }
        nodes.into_iter().cloned().collect()
    }

    /// One finding for each resource that has run out on some node.
    pub(crate) fn alarm_findings(&self) -> Vec<Finding> {
        self.alarms()
            .chunk_by(|left, right| left.resource == right.resource)
            .map(alarm_finding)
            .collect()
    }
}

/// The finding for alarms that are all about one resource. There must be at least one.
fn alarm_finding(alarms: &[Alarm]) -> Finding {
    let nodes: Vec<Name> = alarms.iter().map(|alarm| alarm.node.clone()).collect();
    let names = list(nodes.iter().map(Name::bare));
    let their = agree(nodes.len(), "its", "their");
    let (cause, advice) = match alarms[0].resource {
        Resource::Memory => (
            Cause::Memory,
            format!("Add memory to {names}, or let consumers empty {their} queues."),
        ),
        Resource::Disk => (
            Cause::Disk,
            format!("Free disk space on {names}, or let consumers empty {their} queues."),
        ),
    };
    let message = format!(
        "a {} alarm on {names} blocks publishers on every node of the cluster",
        cause.id()
    );
    let cost = "A publisher that gives up or disconnects during the alarm can lose its messages.";

    let no_vhost = Name::default();
    Finding {
        nodes,
        details: vec![cost.into()],
        ..Finding::new(
            Rule::ResourceAlarm,
            Severity::Error,
            &no_vhost,
            message,
            advice,
        )
        .with_cause(cause)
    }
}

fn describe_split(split: &Split) -> String {
    let node = split.node.bare();
    let others = list(split.others.iter().map(Name::bare));
    match split.kind {
        SplitKind::Reported => format!("{node} reports a partition from {others}"),
        SplitKind::Apart => format!("{node} does not share its state with {others}"),
        SplitKind::Minority => format!(
            "{node} cannot reach {others} (down, or cut off), so it has no majority. It accepts \
             no change, and its data may be out of date"
        ),
    }
}

fn describe_difference(difference: &ObjectDifference) -> String {
    let name = &difference.object.name;
    let vhost = &difference.object.vhost;
    let object = match difference.object.kind {
        SharedKind::Vhost => format!("Vhost {vhost}"),
        SharedKind::Exchange => format!("Exchange {name} in vhost {vhost}"),
        SharedKind::Queue => format!("Queue {name} in vhost {vhost}"),
        SharedKind::Policy => format!("Policy {name} in vhost {vhost}"),
        SharedKind::OperatorPolicy => format!("Operator policy {name} in vhost {vhost}"),
    };
    if difference.missing_on.is_empty() {
        return format!("{object} has different settings on different nodes.");
    }
    let nodes = list(difference.missing_on.iter().map(Name::bare));
    format!("{object} is missing on {nodes}.")
}
