//! What changed between two snapshots, and what that does to messages.

mod effects;
mod objects;

use std::collections::BTreeSet;

use serde::Serialize;

pub use effects::{Direction, Effect, Effects};
pub use objects::{Difference, FieldChange, Object, ObjectChange};

pub(crate) use objects::changes;

use crate::analysis::audit::Audit;
use crate::model::coverage::{Gap, GapKind, Omission, Scope};
use crate::model::name::Name;
use crate::model::phrase::list;
use crate::model::snapshot::Snapshot;
use crate::model::topology::Vhost;
use crate::routing::keyset::Network;
use crate::routing::route::{DECLARED, Overlay, Router};

#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Diff {
    /// False when there are gaps.
    pub complete: bool,
    pub changes: Vec<ObjectChange>,
    pub effects: Vec<Effect>,
    pub gaps: Vec<Gap>,
    /// What was not compared, though nothing went wrong.
    pub not_examined: Vec<Omission>,
    /// The name of each side's cluster, if the side tells it.
    pub clusters: [Option<Name>; 2],
}

/// The objects that changed, without working out their effect.
pub fn changed_objects(before: &Snapshot, after: &Snapshot) -> Vec<ObjectChange> {
    let nothing = Vhost::nothing();
    comparable(before, after, &nothing)
        .flat_map(|(name, old, new)| changes(name, old, new, &mut Vec::new()))
        .collect()
}

/// Where a side has routing tables, the effects are those on what its nodes really route.
pub fn diff(before: &Snapshot, after: &Snapshot) -> Diff {
    let (nothing, mut diff) = (Vhost::nothing(), Diff::default());
    diff.gaps = [&before.gaps[..], &after.gaps].concat();
    diff.gaps.extend(
        left_out_vhosts(before, after)
            .into_iter()
            .chain(left_out_vhosts(after, before)),
    );
    diff.clusters = [before.cluster.clone(), after.cluster.clone()];
    diff.not_examined = [before, after]
        .map(|side| side.coverage().omissions(Scope::topology()))
        .concat();
    diff.not_examined.sort();
    diff.not_examined.dedup();
    for (name, old, new) in comparable(before, after, &nothing) {
        diff.changes.extend(changes(name, old, new, &mut diff.gaps));
        diff.gaps
            .extend(before.unmodelled.losses(&after.unmodelled, name));
        let audits = [Audit::new(before, name, old), Audit::new(after, name, new)];
        let routers = [Router::of(before, name, old), Router::of(after, name, new)];
        let mut effects = Effects::default();
        for (earlier, later) in overlay_pairs(&audits) {
            let sides = [
                Network {
                    router: &routers[0],
                    overlay: earlier,
                },
                Network {
                    router: &routers[1],
                    overlay: later,
                },
            ];
            effects.add(name, sides);
        }
        // Every queue has the default exchange's route, so that is named only where no other loss is.
        let is_gone = |change: &&ObjectChange| {
            (&change.vhost, change.object, change.change)
                == (name, Object::Queue, Difference::Removed)
        };
        let losers: BTreeSet<&Name> = effects
            .effects
            .iter()
            .filter(|own| own.effect == Direction::Lost)
            .map(|own| &own.queue)
            .collect();
        let gone = diff
            .changes
            .iter()
            .filter(is_gone)
            .map(|change| &change.name)
            .filter(|queue| !losers.contains(queue) && !old.is_fleeting(queue));
        diff.effects.extend(gone.map(|queue| Effect {
            vhost: name.clone(),
            exchange: Name::default(),
            queue: queue.clone(),
            effect: Direction::Lost,
            witness_key: queue.clone(),
            witness_headers: None,
        }));
        diff.effects.extend(effects.effects);
        diff.gaps.extend(
            effects
                .undecided
                .into_iter()
                .map(|why| Gap::new(GapKind::Undecided, why).in_vhost(name)),
        );
    }
    diff.gaps.sort();
    diff.gaps.dedup();
    Diff {
        complete: diff.gaps.is_empty(),
        ..diff
    }
}

/// A side that was taken of one vhost says nothing about the other side's other vhosts.
fn left_out_vhosts(narrow: &Snapshot, other: &Snapshot) -> Option<Gap> {
    let only = narrow.only_vhost.as_ref()?;
    let others = list(other.vhosts.keys().filter(|name| *name != only));
    let message = format!(
        "one side was taken of vhost {only} alone, so vhost {others} could not be compared"
    );
    (!others.is_empty()).then(|| Gap::new(GapKind::UnreadVhost, message))
}

/// The vhosts of either side, less those that one could not read.
fn comparable<'a>(
    before: &'a Snapshot,
    after: &'a Snapshot,
    nothing: &'a Vhost,
) -> impl Iterator<Item = (&'a Name, &'a Vhost, &'a Vhost)> {
    let names: BTreeSet<&Name> = before.vhosts.keys().chain(after.vhosts.keys()).collect();
    let side = move |snapshot: &'a Snapshot, name| snapshot.vhosts.get(name).unwrap_or(nothing);
    let names = names
        .into_iter()
        .filter(|name| !before.coverage().hides_vhost(name) && !after.coverage().hides_vhost(name));
    names.map(move |name| (name, side(before, name), side(after, name)))
}

/// A node is compared with itself where both sides have it, and otherwise with every node of the other side.
fn overlay_pairs<'a>(audits: &'a [Audit<'_>; 2]) -> Vec<(&'a Overlay, &'a Overlay)> {
    let [before, after] = audits.each_ref().map(|audit| {
        let nodes = audit
            .snapshot
            .nodes
            .iter()
            .map(|node| Some(&node.name))
            .zip(&audit.overlays);
        nodes
            .chain(audit.overlays.is_empty().then(|| (None, &*DECLARED)))
            .collect::<Vec<_>>()
    });
    let has = |side: &[(Option<&Name>, &Overlay)], node| side.iter().any(|(own, _)| *own == node);
    let mut pairs = Vec::new();
    for (old_node, old) in &before {
        for (new_node, new) in &after {
            let is_due =
                old_node == new_node || !has(&after, *old_node) || !has(&before, *new_node);
            if is_due && !pairs.contains(&(*old, *new)) {
                pairs.push((*old, *new));
            }
        }
    }
    pairs
}
