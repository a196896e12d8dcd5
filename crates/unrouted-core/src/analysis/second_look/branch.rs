//! Judges whether a branch of a topic trie really has a count that is too low.

use super::Judgement;
use super::answer::{NodeAnswer, SampledState};
use super::suspect::BranchSuspect;
use crate::model::recheck::{Recheck, RecheckSubject};
use crate::model::snapshot::Snapshot;

/// In how many percent of its samples a count must be too low.
///
/// A count and the rows that it counts cannot be read at the same instant. So while clients bind
/// and unbind, single samples are wrong in both directions.
const PERCENT_FOR_PROOF: usize = 80;

pub(super) fn settle(
    branch: &BranchSuspect,
    answers: &[NodeAnswer],
    snapshot: &mut Snapshot,
) -> Judgement {
    let by_node: Vec<Judgement> = answers.iter().map(judge).collect();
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

fn judge(answer: &NodeAnswer) -> Judgement {
    let too_low = answer.times(|state| *state == SampledState::Branch { is_too_low: true });
    let all_samples = answer.times(|_| true);
    if too_low == 0 {
        Judgement::Dismissed
    } else if !answer.is_complete {
        Judgement::Unsettled
    } else if too_low * 100 >= all_samples * PERCENT_FOR_PROOF {
        Judgement::Confirmed
    } else {
        Judgement::Dismissed
    }
}
