//! What a repair may do when no person reads its plan.
//!
//! Such a repair is *unattended*. It takes the same steps as any other, but only for dead bindings,
//! and it removes nothing. A *bridge* is a temporary exchange that carries the messages meanwhile.

use std::collections::BTreeSet;

use super::Filter;
use crate::analysis::audit::{Audit, BindingFault, Defect};
use crate::model::coverage::{Evidence, Gap, GapKind, Scope};
use crate::model::name::Name;
use crate::model::phrase::{list, named};
use crate::model::snapshot::Snapshot;
use crate::model::topology::Destination;
use crate::routing::route::Router;

/// What an unattended repair is told besides the snapshot.
#[derive(Clone, Debug, Default)]
pub(super) struct UnattendedRun {
    pub(super) stopped_members: Vec<Name>,
    postponed: BTreeSet<PostponedBinding>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct PostponedBinding {
    vhost: Name,
    exchange: Name,
    key: Name,
    destination: Destination,
}

impl Filter {
    /// The filter of a repair that no person attends. It takes only dead bindings, and the bridges
    /// that such repairs have left. It refuses whatever a person should decide.
    pub fn unattended() -> Self {
        Self {
            unattended: Some(UnattendedRun::default()),
            ..Self::default()
        }
    }

    /// Makes the filter unattended, and leaves out the dead bindings with this key and destination.
    pub fn postpone(&mut self, vhost: Name, exchange: Name, key: Name, destination: Destination) {
        let run = self.unattended.get_or_insert_default();
        run.postponed.insert(PostponedBinding {
            vhost,
            exchange,
            key,
            destination,
        });
    }

    /// Makes the filter unattended, and names the members on which RabbitMQ is known not to run.
    ///
    /// The repair is then verified without them. They route no message now, and they take the
    /// bindings from the other nodes when they start.
    pub fn set_stopped_members(&mut self, members: Vec<Name>) {
        self.unattended.get_or_insert_default().stopped_members = members;
    }
}

impl UnattendedRun {
    /// Whether `check` reports the fault as a dead binding, and it is not postponed.
    pub(super) fn includes(
        &self,
        audit: &Audit<'_>,
        router: &Router<'_>,
        fault: &BindingFault,
    ) -> bool {
        if fault.defect != Defect::Dead {
            return false;
        }
        let binding = PostponedBinding {
            vhost: audit.name.clone(),
            exchange: fault.exchange.clone(),
            key: fault.binding.key.clone(),
            destination: fault.binding.destination.clone(),
        };
        !self.postponed.contains(&binding) && audit.is_reported(router, fault)
    }
}

/// Why no unattended repair may act in this vhost now, as a clause that follows "because".
pub(super) fn reason_to_wait(
    snapshot: &Snapshot,
    vhost: &Name,
    stopped_members: &[Name],
) -> Option<String> {
    if let Some(partition) = snapshot.partition() {
        return Some(partition);
    }
    let state = &snapshot.cluster_state;
    if !state.was_read() {
        return Some("no node has said whether it has a resource alarm".into());
    }
    if !state.alarms().is_empty() {
        let nodes: BTreeSet<&Name> = state.alarms().iter().map(|alarm| &alarm.node).collect();
        let nodes = list(nodes.into_iter().map(Name::bare));
        return Some(format!("there is a memory or disk alarm on {nodes}"));
    }

    let coverage = snapshot.coverage();
    let mut gaps = coverage.gaps(Scope::of(Evidence::RoutingTables).in_vhost(vhost));
    if let Some(gap) = gaps.find(|gap| !is_of_stopped_member(snapshot, gap, stopped_members)) {
        return Some(describe_gap(gap));
    }
    let hidden = coverage.queues_with_hidden_bindings(vhost);
    if !hidden.is_empty() {
        return Some(format!(
            "a node is down, and this RabbitMQ version then hides the bindings of {}",
            named("queue", hidden)
        ));
    }
    None
}

fn is_of_stopped_member(snapshot: &Snapshot, gap: &Gap, stopped_members: &[Name]) -> bool {
    let Some(member) = &gap.node else {
        return false;
    };
    // A node that stopped during the read has left tables in the snapshot that are out of date.
    let was_read = snapshot.nodes.iter().any(|node| node.name == *member);
    gap.kind == GapKind::UnreadNode && stopped_members.contains(member) && !was_read
}

fn describe_gap(gap: &Gap) -> String {
    match &gap.node {
        Some(node) if gap.kind == GapKind::UnreadNode => format!(
            "node {} was not read, and may be running on the other side of a partition",
            node.bare()
        ),
        _ => format!("a repair could not be verified: {}", gap.message),
    }
}
