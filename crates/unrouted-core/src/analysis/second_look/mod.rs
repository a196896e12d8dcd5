//! Looks again before accusing.
//!
//! Tables are read one after another while clients bind and unbind, so a first read can show a fault that never
//! was. Each suspect goes back to the nodes, which sample it for a few seconds and send every state that they saw.
//! It is then confirmed or dismissed. One that cannot be settled is tried once more, and after that is a gap.

mod answer;
mod link;
mod link_state;
mod request;
mod shared;
mod suspect;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use crate::model::cluster_state::Disagreement;
use crate::model::coverage::{Gap, GapKind};
use crate::model::name::Name;
use crate::model::phrase::count;
use crate::model::snapshot::{Recheck, Snapshot, Subject};
use crate::read::live::{LiveError, Page};
use answer::Answer;
use suspect::{Attempt, BranchSuspect, Question, Suspect, Urgency};

/// Enough to make a round trip worth while, and few enough to fit on a command line.
const BATCH_SIZE: usize = 1500;
/// With this many of one urgency confirmed, more of them would only load a broker in trouble.
const ENOUGH_CONFIRMED: usize = 3000;

/// The suspects of a snapshot that have not been looked at again yet.
pub struct SecondLook {
    /// The most urgent last.
    waiting: Vec<Suspect>,
    confirmed: BTreeMap<Urgency, usize>,
    /// How many suspects that matter were dropped because enough like them were confirmed.
    left_out: usize,
}

/// Suspects that go to the cluster together, and the answers so far.
pub struct Batch {
    suspects: Vec<Suspect>,
    /// By the suspect's position.
    answers: BTreeMap<usize, Vec<Answer>>,
    done: BTreeSet<Name>,
    failed: Vec<(Name, String)>,
    finished: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Judgement {
    /// It stayed wrong throughout.
    Confirmed,
    /// The first read only caught a client in the middle of a change.
    Dismissed,
    Unsettled,
}

impl SecondLook {
    pub fn new(snapshot: &Snapshot) -> Self {
        let mut waiting = suspect::suspects(snapshot);
        waiting.sort_by_key(|suspect| suspect.urgency);
        waiting.reverse();
        Self {
            waiting,
            confirmed: BTreeMap::new(),
            left_out: 0,
        }
    }

    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    /// The next suspects, few enough that their request has at most this many bytes, and that request.
    pub fn next_batch(
        &mut self,
        snapshot: &Snapshot,
        most_bytes: usize,
    ) -> Option<(Batch, Vec<u8>)> {
        let mut size = BATCH_SIZE.min(self.waiting.len());
        while size > 0 {
            let first = self.waiting.len() - size;
            let request = request::request(snapshot, &self.waiting[first..]).encode_compressed();
            if request.len() <= most_bytes || size == 1 {
                return Some((Batch::new(self.waiting.split_off(first)), request));
            }
            size /= 2;
        }
        None
    }

    /// Writes a batch's outcome into the snapshot, so that the same verdict can be drawn from a saved copy.
    pub fn record(&mut self, mut batch: Batch, snapshot: &mut Snapshot) -> Result<(), LiveError> {
        if !batch.finished {
            return Err(LiveError::Unfinished);
        }
        for (node, cause) in &batch.failed {
            let message = format!(
                "node {} could not be asked a second time: {cause}",
                node.bare()
            );
            snapshot
                .gaps
                .push(Gap::new(GapKind::UnreadNode, message).on_node(node));
        }
        for (number, suspect) in batch.suspects.into_iter().enumerate() {
            let mut answers = batch.answers.remove(&number).unwrap_or_default();
            answers.retain(|answer| batch.done.contains(&answer.node));
            if answers.is_empty() {
                continue;
            }
            match settle(&suspect, &answers, snapshot) {
                Judgement::Confirmed => *self.confirmed.entry(suspect.urgency).or_default() += 1,
                Judgement::Unsettled if suspect.attempt == Attempt::Quick => {
                    self.waiting.push(Suspect {
                        attempt: Attempt::Patient,
                        ..suspect
                    });
                }
                Judgement::Unsettled | Judgement::Dismissed => {}
            }
        }
        self.drop_needless();
        snapshot
            .nodes
            .iter_mut()
            .for_each(crate::read::runtime::Node::restore_order);
        Ok(())
    }

    /// Notes the suspects that were not looked at again.
    pub fn finish(self, snapshot: &mut Snapshot) {
        snapshot.cluster_state.unconfirmed.clear();
        let left_out = self.left_out
            + self
                .waiting
                .iter()
                .filter(|suspect| suspect.matters())
                .count();
        if left_out > 0 {
            let message = format!("{} were read only once", count(left_out, "more suspect"));
            snapshot.gaps.push(Gap::new(GapKind::Undecided, message));
        }
    }

    fn drop_needless(&mut self) {
        let has_enough = |suspect: &mut Suspect| {
            self.confirmed
                .get(&suspect.urgency)
                .is_some_and(|own| *own >= ENOUGH_CONFIRMED)
        };
        self.left_out += self
            .waiting
            .extract_if(.., has_enough)
            .filter(Suspect::matters)
            .count();
    }
}

impl Batch {
    fn new(suspects: Vec<Suspect>) -> Self {
        Self {
            suspects,
            answers: BTreeMap::new(),
            done: BTreeSet::new(),
            failed: Vec::new(),
            finished: false,
        }
    }

    pub fn accept(&mut self, page: &[u8]) -> Result<(), LiveError> {
        Page::open(page, |page| {
            match page.tag {
                b"answers" => {
                    for term in page.body.as_list()? {
                        let (number, answer) = Answer::decode(&page.node, term)?;
                        self.answers.entry(number).or_default().push(answer);
                    }
                }
                b"done" => self.done.extend([page.node.clone()]),
                b"failed" => self.failed.push((page.node.clone(), page.failure())),
                b"finished" => self.finished = true,
                b"members" => {}
                _ => return None,
            }
            Some(())
        })
    }
}

/// Judges a suspect, and records the result unless another attempt is to follow.
fn settle(suspect: &Suspect, answers: &[Answer], snapshot: &mut Snapshot) -> Judgement {
    match &suspect.question {
        Question::Link(link) => link::settle(link, suspect.attempt, answers, snapshot),
        Question::Branch(branch) => settle_branch(branch, answers, snapshot),
        Question::Shared(Disagreement::Peers) => shared::settle_peers(answers, snapshot),
        Question::Shared(Disagreement::Object(object)) => {
            shared::settle_object(object, answers, snapshot)
        }
    }
}

fn settle_branch(branch: &BranchSuspect, answers: &[Answer], snapshot: &mut Snapshot) -> Judgement {
    let judgements: Vec<Judgement> = answers.iter().map(judge_branch).collect();
    let is_confirmed = judgements.contains(&Judgement::Confirmed);
    if !is_confirmed && judgements.contains(&Judgement::Unsettled) {
        return Judgement::Unsettled;
    }
    let recheck = Recheck::new(
        &branch.vhost,
        &branch.exchange,
        Subject::Branch(branch.path.clone()),
    );
    snapshot.rechecks.push(Recheck {
        changed: !is_confirmed,
        ..recheck
    });
    if is_confirmed {
        Judgement::Confirmed
    } else {
        Judgement::Dismissed
    }
}

/// A count and the rows that it counts cannot be read at one instant, so beside a busy binding single samples are
/// wrong in both directions. A count that is really too low looks so in nearly all.
fn judge_branch(answer: &Answer) -> Judgement {
    let low = answer.times(|sample| *sample == answer::Sample::Undercounted(true));
    let all = answer.times(|_| true);
    if low == 0 {
        Judgement::Dismissed
    } else if !answer.is_complete {
        Judgement::Unsettled
    } else if low * 5 >= all * 4 {
        Judgement::Confirmed
    } else {
        Judgement::Dismissed
    }
}
