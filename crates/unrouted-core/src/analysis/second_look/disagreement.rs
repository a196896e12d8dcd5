//! Judges whether nodes that disagreed in the first read go on disagreeing, which is a partition.
//!
//! Nodes can disagree about an object, or about their *peers*: the nodes that they work with. Each
//! node has read the point in question again several times, and sent every state that it saw. To
//! *settle* a disagreement is to judge it, and to record it in the snapshot if it is confirmed.

use std::collections::BTreeSet;

use super::Judgement;
use super::answer::{NodeAnswer, SampledState};
use crate::model::cluster_state::{ObjectDifference, SharedObject, Split, SplitKind};
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;

pub(super) fn settle_object(
    object: &SharedObject,
    answers: &[NodeAnswer],
    snapshot: &mut Snapshot,
) -> Judgement {
    let judgement = judge(answers, SampledState::clone);
    if judgement == Judgement::Confirmed {
        let mut missing_on: Vec<Name> = answers
            .iter()
            .filter(|answer| answer.only_state() == Some(&SampledState::Object(None)))
            .map(|answer| answer.node.clone())
            .collect();
        missing_on.sort();
        snapshot.add_difference(ObjectDifference {
            object: object.clone(),
            missing_on,
        });
    }
    judgement
}

pub(super) fn settle_peers(answers: &[NodeAnswer], snapshot: &mut Snapshot) -> Judgement {
    let judgement = judge(answers, |state| peers_among(&snapshot.members, state));
    if judgement == Judgement::Confirmed {
        for split in splits(answers, &snapshot.members) {
            snapshot.add_split(split);
        }
    }
    judgement
}

/// The peers that are members of the cluster. A node is also connected to tools and other nodes,
/// which come and go.
fn peers_among(members: &[Name], state: &SampledState) -> BTreeSet<Name> {
    let SampledState::Peers(connected) = state else {
        return BTreeSet::new();
    };
    members
        .iter()
        .filter(|member| connected.contains(member))
        .cloned()
        .collect()
}

/// A split for each node that does not work with a member that some other node works with.
fn splits(answers: &[NodeAnswer], members: &[Name]) -> Vec<Split> {
    let mut peers_by_node = Vec::new();
    let mut running = BTreeSet::new();
    for answer in answers {
        // The disagreement is confirmed, so all of a node's states name the same members.
        if let Some(state) = answer.states().next() {
            let peers = peers_among(members, state);
            running.extend(peers.iter().cloned());
            peers_by_node.push((&answer.node, peers));
        }
    }

    let mut splits = Vec::new();
    for (node, peers) in peers_by_node {
        let others: Vec<Name> = running.difference(&peers).cloned().collect();
        if !others.is_empty() {
            splits.push(Split {
                node: node.clone(),
                kind: SplitKind::Apart,
                others,
            });
        }
    }
    splits
}

/// Compares the nodes by the value that `value_of` takes from each state. A disagreement is
/// confirmed only if no value was seen by all nodes, and each node saw just one value in a complete
/// set of samples.
fn judge<T: PartialEq>(answers: &[NodeAnswer], value_of: impl Fn(&SampledState) -> T) -> Judgement {
    let values_by_node: Vec<Vec<T>> = answers
        .iter()
        .map(|answer| answer.states().map(&value_of).collect())
        .collect();

    // A change reaches every node within moments. So the nodes share one state if there is any
    // value that they all saw.
    let was_seen_by_all = |value: &T| values_by_node.iter().all(|values| values.contains(value));
    if values_by_node.iter().flatten().any(was_seen_by_all) {
        return Judgement::Dismissed;
    }
    if !answers.iter().all(|answer| answer.is_complete) {
        return Judgement::Unsettled;
    }
    // An object that clients keep declaring again may never look the same twice.
    let never_changed = |values: &Vec<T>| values.windows(2).all(|pair| pair[0] == pair[1]);
    if values_by_node.iter().all(never_changed) {
        Judgement::Confirmed
    } else {
        Judgement::Dismissed
    }
}
