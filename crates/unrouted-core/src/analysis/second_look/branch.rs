//! Judges whether a branch of a topic trie really has a count that is too low.
//!
//! The trie has a *branch* for each prefix of a bound key, and each branch counts what is on it.
//! The count seemed too low in the first read, so the nodes have read it again several times. Each
//! of those reads is a *sample*.

use super::Judgement;
use super::answer::{NodeAnswer, SampledState};
use super::suspect::BranchSuspect;
use crate::model::recheck::{Recheck, RecheckSubject};
use crate::model::snapshot::Snapshot;

/// The percentage of a node's samples in which the count must be too low.
///
/// A count and the rows that it counts cannot be read at the same instant. So while clients bind
/// and unbind, single samples are wrong in both directions.
const PERCENT_FOR_PROOF: usize = 80;

/// Judges the branch. Unless the samples prove nothing, records the result in the snapshot.
pub(super) fn settle(
    branch: &BranchSuspect,
    answers: &[NodeAnswer],
    snapshot: &mut Snapshot,
) -> Judgement {
    let by_node: Vec<Judgement> = answers.iter().map(judge).collect();
    // Each node has its own trie, so a fault on one node is enough.
    let judgement = if by_node.contains(&Judgement::Confirmed) {
        Judgement::Confirmed
    } else if by_node.contains(&Judgement::Unsettled) {
        return Judgement::Unsettled;
    } else {
        Judgement::Dismissed
    };
    let subject = RecheckSubject::Branch(branch.path.clone());
    snapshot.rechecks.push(Recheck {
        changed: judgement == Judgement::Dismissed,
        ..Recheck::new(&branch.vhost, &branch.exchange, subject)
    });
    judgement
}

/// Judges one node's samples. A node that stopped early can dismiss the fault, if it never saw a
/// low count, but it cannot confirm it.
fn judge(answer: &NodeAnswer) -> Judgement {
    let low_samples =
        answer.count_samples(|state| *state == SampledState::Branch { is_too_low: true });
    let all_samples = answer.count_samples(|_| true);
    if low_samples == 0 {
        Judgement::Dismissed
    } else if !answer.is_complete {
        Judgement::Unsettled
    } else if low_samples * 100 >= all_samples * PERCENT_FOR_PROOF {
        Judgement::Confirmed
    } else {
        Judgement::Dismissed
    }
}
