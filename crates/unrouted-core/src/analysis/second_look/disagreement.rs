//! Judges whether nodes that disagreed in the first read go on disagreeing.

use std::collections::BTreeSet;

use super::Judgement;
use super::answer::{Answer, Sample};
use crate::model::cluster_state::{ObjectDifference, SharedObject, Split, SplitKind};
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;

pub(super) fn settle_object(
    object: &SharedObject,
    answers: &[Answer],
    snapshot: &mut Snapshot,
) -> Judgement {
    let judgement = judge(answers, |sample| sample.clone());
    if judgement == Judgement::Confirmed {
        let lacking = answers
            .iter()
            .filter(|answer| answer.steady() == Some(&Sample::Object(None)));
        let mut missing_on: Vec<Name> = lacking.map(|answer| answer.node.clone()).collect();
        missing_on.sort();
        snapshot.add_difference(ObjectDifference {
            object: object.clone(),
            missing_on,
        });
    }
    judgement
}

pub(super) fn settle_peers(answers: &[Answer], snapshot: &mut Snapshot) -> Judgement {
    let members = snapshot.members.clone();
    // A node is also connected to tools and to strangers, which come and go.
    let peers = |sample: &Sample| match sample {
        Sample::Peers(nodes) => members
            .iter()
            .filter(|member| nodes.contains(member))
            .collect(),
        _ => BTreeSet::new(),
    };
    let judgement = judge(answers, peers);
    if judgement == Judgement::Confirmed {
        let views = answers
            .iter()
            .filter_map(|answer| Some((&answer.node, peers(&answer.samples.first()?.0))));
        let running: BTreeSet<&Name> = views.clone().flat_map(|(_, peers)| peers).collect();
        for (node, peers) in views {
            let others: Vec<Name> = running
                .difference(&peers)
                .map(|other| (*other).clone())
                .collect();
            if !others.is_empty() {
                snapshot.add_split(Split {
                    node: node.clone(),
                    kind: SplitKind::Apart,
                    others,
                });
            }
        }
    }
    judgement
}

/// A change reaches every node within moments. So if the nodes were ever seen to agree, they share one state.
fn judge<T: PartialEq>(answers: &[Answer], value: impl Fn(&Sample) -> T) -> Judgement {
    let seen = |answer: &Answer| {
        answer
            .samples
            .iter()
            .map(|(sample, _)| value(sample))
            .collect::<Vec<T>>()
    };
    let by_node: Vec<Vec<T>> = answers.iter().map(seen).collect();
    let have_agreed = by_node
        .iter()
        .flatten()
        .any(|value| by_node.iter().all(|values| values.contains(value)));
    if have_agreed {
        Judgement::Dismissed
    } else if answers.iter().all(|answer| answer.is_complete) {
        // An object that clients keep making anew need never look the same twice.
        let is_steady = by_node
            .iter()
            .all(|values| values.windows(2).all(|pair| pair[0] == pair[1]));
        if is_steady {
            Judgement::Confirmed
        } else {
            Judgement::Dismissed
        }
    } else {
        Judgement::Unsettled
    }
}
