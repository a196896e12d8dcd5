//! What changed between two snapshots, and what that does to messages.
//!
//! A *side* is one of the two snapshots. An *overlay* says how one node's routing differs from the
//! declared bindings. A *network* is the exchanges and bindings of a vhost, as declared or as one
//! node routes them.

mod affected;
mod broker;
mod effects;
mod exclusion;
mod fields;
mod internal_exchanges;
mod link_effects;
mod links;
mod objects;
mod relay;
mod unread_ends;

use std::collections::BTreeSet;
use std::ops::Deref;

use serde::Serialize;

pub use effects::{Direction, Effect, Effects};
pub use fields::FieldChange;
pub use objects::{Difference, Object, ObjectChange};

pub(crate) use objects::object_changes;

use crate::analysis::audit::Audit;
use crate::analysis::explain::Explainer;
use crate::model::coverage::{Gap, GapKind, Omission, Scope};
use crate::model::exclusions::Exclusions;
use crate::model::name::Name;
use crate::model::phrase::named;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Destination, Extent, Vhost};
use crate::model::unmodelled::UnmodelledKind;
use crate::routing::keyset::Network;
use crate::routing::route::{DECLARED, Overlay, Router};
use internal_exchanges::without_internal_exchanges;

/// The same thing on the two sides of a comparison.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct BeforeAndAfter<T> {
    pub(crate) before: T,
    pub(crate) after: T,
}

impl<T> BeforeAndAfter<T> {
    fn both(self) -> [T; 2] {
        [self.before, self.after]
    }

    fn any(self, test: impl Fn(T) -> bool) -> bool {
        test(self.before) || test(self.after)
    }

    fn as_deref(&self) -> BeforeAndAfter<&T::Target>
    where
        T: Deref,
    {
        BeforeAndAfter {
            before: &self.before,
            after: &self.after,
        }
    }

    fn map<U>(self, mut convert: impl FnMut(T) -> U) -> BeforeAndAfter<U> {
        BeforeAndAfter {
            before: convert(self.before),
            after: convert(self.after),
        }
    }
}

/// The differences between two snapshots.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Diff {
    /// False when there are gaps.
    pub complete: bool,
    /// The exchanges, queues, bindings, policies and links that differ.
    pub changes: Vec<ObjectChange>,
    /// The queues that gain or lose keys.
    pub effects: Vec<Effect>,
    /// What could not be compared.
    pub gaps: Vec<Gap>,
    /// What is not compared, although nothing went wrong.
    pub not_examined: Vec<Omission>,
    /// The name of the cluster before and after, where the snapshot has one.
    pub clusters: [Option<Name>; 2],
    /// A change of the RabbitMQ version or of the metadata store, where both sides tell theirs.
    pub broker_changes: Vec<FieldChange>,
    /// What was passed over, and the limits of the files.
    pub notes: Vec<String>,
}

/// The objects that changed, without working out their effects.
pub fn changed_objects(before: &Snapshot, after: &Snapshot) -> Vec<ObjectChange> {
    let snapshots = BeforeAndAfter { before, after };
    let empty = Vhost::absent();
    let mut changes = Vec::new();
    let mut unused_gaps = Vec::new();
    for name in comparable_vhosts(snapshots) {
        let vhosts = snapshots.map(|snapshot| snapshot.vhosts.get(name).unwrap_or(&empty));
        changes.extend(object_changes(name, vhosts, &mut unused_gaps));
    }
    add_static_shovel_changes(snapshots, &mut changes);
    changes
}

fn add_static_shovel_changes(
    snapshots: BeforeAndAfter<&Snapshot>,
    changes: &mut Vec<ObjectChange>,
) {
    changes.extend(links::static_shovel_changes(snapshots));
    changes.sort_by(|left, right| left.vhost.cmp(&right.vhost));
}

/// Compares two snapshots. Where a snapshot has routing tables, the effects are those on what its
/// nodes really route.
///
/// For each vhost it lists the changed objects, and the queues that gain or lose keys. Then it
/// follows shovels and federation links to the queues behind them. What cannot be compared or
/// decided becomes a *gap*, which makes the diff incomplete.
pub fn diff(before: &Snapshot, after: &Snapshot) -> Diff {
    diff_excluding(before, after, &Exclusions::default())
}

/// As [`diff`], without the changes of these queues and exchanges, and the effects on them.
pub fn diff_excluding(before: &Snapshot, after: &Snapshot, exclusions: &Exclusions) -> Diff {
    let snapshots = BeforeAndAfter { before, after };
    let mut diff = Diff {
        clusters: [before.cluster.clone(), after.cluster.clone()],
        broker_changes: broker::changes(snapshots),
        ..Diff::default()
    };
    for snapshot in snapshots.both() {
        diff.gaps.extend_from_slice(&snapshot.gaps);
        let omissions = snapshot.coverage().omissions(Scope::topology());
        diff.not_examined.extend(omissions);
    }
    diff.add_gap_for_left_out_vhosts(before, after);
    diff.add_gap_for_left_out_vhosts(after, before);
    for name in comparable_vhosts(snapshots) {
        diff.add_vhost(snapshots, name);
    }
    add_static_shovel_changes(snapshots, &mut diff.changes);
    diff.follow_links(snapshots);
    diff.pass_over(snapshots, exclusions);
    diff.add_remarks_on_files(snapshots);

    diff.not_examined.sort();
    diff.not_examined.dedup();
    diff.gaps.sort();
    diff.gaps.dedup();
    diff.complete = diff.gaps.is_empty();
    diff
}

impl Diff {
    fn add_remarks_on_files(&mut self, snapshots: BeforeAndAfter<&Snapshot>) {
        // Only a snapshot that was read from a broker has a time.
        for files in snapshots
            .both()
            .into_iter()
            .filter(|it| it.taken_at.is_none())
        {
            self.notes.extend_from_slice(&files.notes);
        }
        self.notes.dedup();
        for fault in &snapshots.after.file_faults {
            let message = format!("what an import would give, because {}", fault.message);
            self.gaps
                .push(Gap::new(GapKind::Undecided, message).in_vhost(&fault.vhost));
        }
    }

    /// If `narrow` was taken of only one vhost, the remaining vhosts of `other` have nothing to be
    /// compared with.
    fn add_gap_for_left_out_vhosts(&mut self, narrow: &Snapshot, other: &Snapshot) {
        let Some(only) = &narrow.only_vhost else {
            return;
        };
        let left_out: Vec<&Name> = other.vhosts.keys().filter(|name| *name != only).collect();
        if !left_out.is_empty() {
            let message = format!(
                "{} could not be compared, because one snapshot holds only vhost {only}. Use a \
                 snapshot that was taken without --vhost, or add --vhost to compare only the \
                 vhost that it holds",
                named("vhost", left_out)
            );
            self.gaps.push(Gap::new(GapKind::UnreadVhost, message));
        }
    }

    fn follow_links(&mut self, snapshots: BeforeAndAfter<&Snapshot>) {
        let before = Explainer::new(snapshots.before);
        let after = Explainer::new(snapshots.after);
        let explainers = BeforeAndAfter {
            before: &before,
            after: &after,
        };
        if !explainers.any(|explainer| !explainer.links().is_empty()) {
            return;
        }
        // A link that one side has not read would seem to be added or removed. The omissions of
        // that side say that links were not examined.
        if links::were_read_alike(snapshots) {
            self.add_link_effects(explainers);
            self.gaps
                .extend(unread_ends::gaps(explainers, &self.changes));
        }
    }

    fn add_vhost(&mut self, snapshots: BeforeAndAfter<&Snapshot>, name: &Name) {
        let BeforeAndAfter { before, after } = snapshots;
        let empty = Vhost::absent();
        let vhosts = snapshots.map(|snapshot| snapshot.vhosts.get(name).unwrap_or(&empty));
        let changes = object_changes(name, vhosts, &mut self.gaps);
        let mut effects = effects_on_every_node(snapshots, name, vhosts);
        effects
            .effects
            .retain(|effect| !Vhost::is_event_queue(&effect.queue));

        // Every removed queue loses its route from the default exchange. That is worth saying only
        // of a queue that loses nothing else.
        let losing_queues: BTreeSet<&Name> = effects
            .effects
            .iter()
            .filter(|effect| effect.effect == Direction::Lost)
            .map(|effect| &effect.queue)
            .collect();
        for change in &changes {
            let queue = &change.name;
            let is_removed_queue =
                change.object == Object::Queue && change.change == Difference::Removed;
            if is_removed_queue
                && !losing_queues.contains(queue)
                && !vhosts.before.is_temporary_queue(queue)
            {
                self.effects.push(Effect::lost_default_route(name, queue));
            }
        }

        self.changes.extend(changes);
        self.effects.extend(effects.effects);
        // `unmodelled` only counts objects. For a kind that was not compared one by one, a count
        // that has fallen becomes a gap.
        let is_compared = |kind| match kind {
            UnmodelledKind::Shovel => !vhosts.any(|vhost| vhost.links.shovels.is_none()),
            UnmodelledKind::FederationUpstream => {
                !vhosts.any(|vhost| vhost.links.upstreams.is_none())
            }
            UnmodelledKind::Permission | UnmodelledKind::TopicPermission => false,
        };
        let losses = before
            .unmodelled
            .losses(&after.unmodelled, name, |kind| !is_compared(kind));
        self.gaps.extend(losses);
        for why in effects.undecided {
            self.gaps
                .push(Gap::new(GapKind::Undecided, why).in_vhost(name));
        }
    }
}

/// The vhosts of either snapshot, without those that one of the two could not read.
fn comparable_vhosts(snapshots: BeforeAndAfter<&Snapshot>) -> BTreeSet<&Name> {
    let BeforeAndAfter { before, after } = snapshots;
    let mut names: BTreeSet<&Name> = before.vhosts.keys().chain(after.vhosts.keys()).collect();
    names.retain(|name| !snapshots.any(|snapshot| snapshot.coverage().hides_vhost(name)));
    names
}

/// The queues of one vhost that gain or lose keys on at least one node.
fn effects_on_every_node(
    snapshots: BeforeAndAfter<&Snapshot>,
    name: &Name,
    vhosts: BeforeAndAfter<&Vhost>,
) -> Effects {
    let audit_before = Audit::new(snapshots.before, name, vhosts.before);
    let audit_after = Audit::new(snapshots.after, name, vhosts.after);
    let simplified = vhosts.map(without_internal_exchanges);
    // An export lacks the internal exchanges of federation, so if one side is an export they are
    // taken out of both. Otherwise they stay, because the routing tables name them.
    let has_export = vhosts.any(|vhost| vhost.known.exchanges == Extent::Exported);
    let routed = if has_export {
        simplified.as_deref()
    } else {
        vhosts
    };
    let router_before = Router::of(snapshots.before, name, routed.before);
    let router_after = Router::of(snapshots.after, name, routed.after);
    let mut effects = Effects::default();
    for overlays in overlays_to_compare(&audit_before, &audit_after) {
        let networks = BeforeAndAfter {
            before: Network::new(&router_before, overlays.before),
            after: Network::new(&router_after, overlays.after),
        };
        effects.add(name, networks);
    }
    // No client publishes to an internal exchange of federation, so its effects are left out.
    effects.effects.retain(|effect| {
        let exchange = Destination::exchange(effect.exchange.clone());
        !vhosts.any(|vhost| vhost.is_federation_object(&exchange))
    });
    effects
}

/// How one node routes. A snapshot without routing tables counts as one node, without a name.
struct NodeOverlay<'o> {
    node: Option<&'o Name>,
    overlay: &'o Overlay,
}

fn node_overlays<'o>(audit: &'o Audit<'_>) -> Vec<NodeOverlay<'o>> {
    if audit.overlays.is_empty() {
        return vec![NodeOverlay {
            node: None,
            overlay: &DECLARED,
        }];
    }
    let nodes = audit.snapshot.nodes.iter().zip(&audit.overlays);
    nodes
        .map(|(node, overlay)| NodeOverlay {
            node: Some(&node.name),
            overlay,
        })
        .collect()
}

/// The pairs of overlays to compare. A node that both sides have is compared with itself. A node
/// that only one side has is compared with every node of the opposite side.
fn overlays_to_compare<'o>(
    before: &'o Audit<'_>,
    after: &'o Audit<'_>,
) -> Vec<BeforeAndAfter<&'o Overlay>> {
    let nodes_before = node_overlays(before);
    let nodes_after = node_overlays(after);
    let mut pairs = Vec::new();
    for old in &nodes_before {
        let has_left = !nodes_after.iter().any(|new| new.node == old.node);
        for new in &nodes_after {
            let has_joined = !nodes_before.iter().any(|old| old.node == new.node);
            let pair = BeforeAndAfter {
                before: old.overlay,
                after: new.overlay,
            };
            if (old.node == new.node || has_left || has_joined) && !pairs.contains(&pair) {
                pairs.push(pair);
            }
        }
    }
    pairs
}
