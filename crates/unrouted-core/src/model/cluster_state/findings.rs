//! Words a partition and an alarm. They belong to no vhost.

use std::collections::BTreeSet;

use super::{ClusterState, Difference, Resource, SharedKind, Split, SplitKind};
use crate::model::finding::{Finding, Severity};
use crate::model::name::Name;
use crate::model::phrase::{count, list};

pub(crate) const PARTITION: &str = "partition";
pub(crate) const ALARM: &str = "resource-alarm";

const MOST_DIFFERENCES_SHOWN: usize = 10;

impl ClusterState {
    /// Names nodes and no object, so that anybody may be shown it.
    pub(super) fn partition_in_words(&self) -> String {
        match self.splits.first() {
            Some(split) => format!("the cluster is partitioned: {}", split.in_words()),
            None => "the cluster is partitioned: its nodes hold different vhosts, exchanges, queues or policies".into(),
        }
    }

    /// `bindings` are those that only one side lists, as sentences.
    pub(crate) fn partition_finding(&self, bindings: Vec<String>) -> Option<Finding> {
        if !self.is_partitioned() {
            return None;
        }
        let mut details: Vec<String> = self
            .splits
            .iter()
            .skip(1)
            .map(|split| split.in_words() + ".")
            .collect();
        let total = self.differences.len() + bindings.len();
        let differences = self
            .differences
            .iter()
            .map(Difference::in_words)
            .chain(bindings);
        details.extend(differences.take(MOST_DIFFERENCES_SHOWN));
        if total > MOST_DIFFERENCES_SHOWN {
            details.push(format!("In all, {} differ.", count(total, "object")));
        }

        let mut nodes = BTreeSet::new();
        for split in &self.splits {
            nodes.insert(&split.node);
            nodes.extend(&split.others);
        }
        nodes.extend(
            self.differences
                .iter()
                .flat_map(|difference| &difference.missing_on),
        );

        let advice = if self
            .splits
            .iter()
            .any(|split| split.kind == SplitKind::Minority)
        {
            "Start the missing nodes, or restore the network to them. Until then, send clients to the other nodes if \
             those run."
        } else {
            "Where a message goes now depends on the node that it is published through. Restore the network first. \
             If the nodes stay apart, choose the side that you trust and restart the other nodes: they lose the \
             changes made on them since the split. Then check again."
        };
        let finding = Finding::new(
            PARTITION,
            Severity::Error,
            &Name::default(),
            self.partition_in_words(),
            advice,
        );
        Some(Finding {
            details,
            nodes: nodes.into_iter().cloned().collect(),
            ..finding
        })
    }

    pub(crate) fn alarm_findings(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for alarms in self
            .alarms
            .as_deref()
            .unwrap_or_default()
            .chunk_by(|left, right| left.resource == right.resource)
        {
            let (cause, advice) = match alarms[0].resource {
                Resource::Memory => (
                    "memory",
                    "Let consumers drain the queues on that node, or give it more memory.",
                ),
                Resource::Disk => (
                    "disk",
                    "Free disk space on that node, or let consumers drain its queues.",
                ),
            };
            let nodes: Vec<Name> = alarms.iter().map(|alarm| alarm.node.clone()).collect();
            let message = format!(
                "a {cause} alarm on {} blocks publishers on every node of the cluster",
                list(nodes.iter().map(Name::bare))
            );
            let details = vec![
                "A publisher that gives up or disconnects meanwhile can lose its messages.".into(),
            ];
            let finding = Finding::new(ALARM, Severity::Error, &Name::default(), message, advice);
            findings.push(Finding {
                cause: Some(cause),
                nodes,
                details,
                ..finding
            });
        }
        findings
    }
}

impl Split {
    fn in_words(&self) -> String {
        let node = self.node.bare();
        let others = list(self.others.iter().map(Name::bare));
        match self.kind {
            SplitKind::Reported => format!("{node} reports a partition from {others}"),
            SplitKind::Apart => format!("{node} does not share its state with {others}"),
            SplitKind::Minority => format!(
                "{node} cannot reach {others} (down, or cut off), so it has no majority: it accepts no change, and \
                 what it holds may be out of date"
            ),
        }
    }
}

impl Difference {
    fn in_words(&self) -> String {
        let (name, vhost) = (&self.object.name, &self.object.vhost);
        let object = match self.object.kind {
            SharedKind::Vhost => format!("Vhost {vhost}"),
            SharedKind::Exchange => format!("Exchange {name} in vhost {vhost}"),
            SharedKind::Queue => format!("Queue {name} in vhost {vhost}"),
            SharedKind::Policy => format!("Policy {name} in vhost {vhost}"),
            SharedKind::OperatorPolicy => format!("Operator policy {name} in vhost {vhost}"),
        };
        if self.missing_on.is_empty() {
            format!("{object} has different settings on different nodes.")
        } else {
            format!(
                "{object} is missing on {}.",
                list(self.missing_on.iter().map(Name::bare))
            )
        }
    }
}
