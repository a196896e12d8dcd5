//! The second look: asks the nodes again about everything that seemed wrong in the first read.
//!
//! Tables are read one after another while clients bind and unbind, so the first read can show a
//! fault that never existed. Each such *suspect* goes back to the nodes. They sample it for a few
//! seconds, and send every state that they saw. The suspect is then confirmed or dismissed. One
//! that cannot be settled is sampled once more, and after that it is a gap.
//!
//! A *link* is a key and a destination of an exchange. The bindings of one link are *twins*: they
//! differ only in their arguments.

mod answer;
mod branch;
mod disagreement;
mod link;
mod link_evidence;
mod link_state;
mod request;
mod suspect;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use crate::model::cluster_state::Disagreement;
use crate::model::coverage::{Gap, GapKind};
use crate::model::name::Name;
use crate::model::phrase::{agree, count};
use crate::model::snapshot::Snapshot;
use crate::read::live::{LiveError, NodeFailure, Page};
use answer::NodeAnswer;
use suspect::{Sampling, Suspect, SuspectKind, Urgency};

/// Enough suspects to be worth a round trip, and few enough to fit on a command line.
const BATCH_SIZE: usize = 1500;
/// When this many suspects of one urgency are confirmed, the rest of them are not sent. They would
/// only add load to a broker that is in trouble.
const ENOUGH_CONFIRMED: usize = 3000;

/// The possible faults of a snapshot that have not been read a second time yet.
///
/// While `next_batch` gives a request, send it to the cluster, give the pages of the answer to the
/// [`Batch`], and `record` that. Then call `finish`.
pub struct SecondLook {
    /// The suspects that are still to be sent. The most urgent come last.
    waiting: Vec<Suspect>,
    /// How many suspects of each urgency are confirmed.
    confirmed: BTreeMap<Urgency, usize>,
    /// How many suspects that matter were skipped because of [`ENOUGH_CONFIRMED`].
    skipped: usize,
}

/// Possible faults that go to the cluster in one request, and the answers that have come so far.
pub struct Batch {
    suspects: Vec<Suspect>,
    /// By the suspect's position in `suspects`.
    answers: BTreeMap<usize, Vec<NodeAnswer>>,
    /// The nodes that have sent all their answers.
    done_nodes: BTreeSet<Name>,
    failures: Vec<NodeFailure>,
    /// Whether the page that ends the whole answer has come.
    finished: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Judgement {
    /// The suspect stayed wrong the whole time.
    Confirmed,
    /// The first read only caught a client in the middle of a change.
    Dismissed,
    /// The samples prove neither.
    Unsettled,
}

impl SecondLook {
    /// Collects the possible faults of a first read.
    pub fn new(snapshot: &Snapshot) -> Self {
        let mut waiting = suspect::suspects(snapshot);
        waiting.sort_by_key(|suspect| suspect.urgency);
        waiting.reverse();
        Self {
            waiting,
            confirmed: BTreeMap::new(),
            skipped: 0,
        }
    }

    /// How many possible faults have not been sent yet.
    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    /// The next batch and its encoded request. `None` when nothing is waiting.
    ///
    /// The request has at most `max_bytes`, unless a batch of one needs more.
    pub fn next_batch(
        &mut self,
        snapshot: &Snapshot,
        max_bytes: usize,
    ) -> Option<(Batch, Vec<u8>)> {
        let mut size = BATCH_SIZE.min(self.waiting.len());
        while size > 0 {
            let first = self.waiting.len() - size;
            let request = request::request(snapshot, &self.waiting[first..]).encode_compressed();
            if request.len() <= max_bytes || size == 1 {
                return Some((Batch::new(self.waiting.split_off(first)), request));
            }
            size /= 2;
        }
        None
    }

    /// Writes a batch's results into the snapshot, so that a saved copy gives the same findings.
    pub fn record(&mut self, mut batch: Batch, snapshot: &mut Snapshot) -> Result<(), LiveError> {
        if !batch.finished {
            return Err(LiveError::Unfinished);
        }
        for NodeFailure { node, cause } in &batch.failures {
            let message = format!(
                "node {} could not be asked a second time, to confirm possible faults: {cause}. \
                 Check that node, and try again",
                node.bare()
            );
            snapshot
                .gaps
                .push(Gap::new(GapKind::UnreadNode, message).on_node(node));
        }
        for (position, suspect) in batch.suspects.into_iter().enumerate() {
            let mut answers = batch.answers.remove(&position).unwrap_or_default();
            // Ignore a node that broke off before it had sent all its answers.
            answers.retain(|answer| batch.done_nodes.contains(&answer.node));
            if answers.is_empty() {
                continue;
            }
            match settle(&suspect, &answers, snapshot) {
                Judgement::Confirmed => *self.confirmed.entry(suspect.urgency).or_default() += 1,
                // Quick sampling was not enough, so the suspect goes into the next batch.
                Judgement::Unsettled if suspect.sampling == Sampling::Quick => {
                    self.waiting.push(Suspect {
                        sampling: Sampling::Full,
                        ..suspect
                    });
                }
                // Full sampling is the last try, and a dismissed suspect needs nothing more.
                Judgement::Unsettled | Judgement::Dismissed => {}
            }
        }
        self.skip_where_enough_are_confirmed();
        // Settling a link can append rows from the Khepri store.
        for node in &mut snapshot.nodes {
            node.restore_order();
        }
        Ok(())
    }

    /// Adds a gap if some possible faults were not read a second time.
    pub fn finish(self, snapshot: &mut Snapshot) {
        snapshot.cluster_state.unconfirmed.clear();
        let still_waiting = self
            .waiting
            .iter()
            .filter(|suspect| suspect.matters())
            .count();
        let unconfirmed = self.skipped + still_waiting;
        if unconfirmed > 0 {
            let message = format!(
                "{} {} read only once, and not confirmed. One read can mistake a client's change \
                 for a fault. Fix any faults that are shown, and check again",
                count(unconfirmed, "more possible fault"),
                agree(unconfirmed, "was", "were")
            );
            snapshot.gaps.push(Gap::new(GapKind::Undecided, message));
        }
    }

    fn skip_where_enough_are_confirmed(&mut self) {
        let has_enough = |suspect: &mut Suspect| {
            let confirmed = self.confirmed.get(&suspect.urgency);
            confirmed.is_some_and(|confirmed| *confirmed >= ENOUGH_CONFIRMED)
        };
        for suspect in self.waiting.extract_if(.., has_enough) {
            if suspect.matters() {
                self.skipped += 1;
            }
        }
    }
}

impl Batch {
    fn new(suspects: Vec<Suspect>) -> Self {
        Self {
            suspects,
            answers: BTreeMap::new(),
            done_nodes: BTreeSet::new(),
            failures: Vec::new(),
            finished: false,
        }
    }

    /// Reads the next page of the cluster's answer.
    pub fn accept(&mut self, page: &[u8]) -> Result<(), LiveError> {
        Page::open(page, |page| self.handle(page))
    }

    fn handle(&mut self, page: &Page<'_>) -> Option<()> {
        match page.tag {
            b"answers" => {
                for term in page.body.as_list()? {
                    let answer = NodeAnswer::decode(&page.node, term)?;
                    self.answers.entry(answer.suspect).or_default().push(answer);
                }
            }
            b"done" => {
                self.done_nodes.insert(page.node.clone());
            }
            b"failed" => self.failures.push(NodeFailure::of(page)),
            b"finished" => self.finished = true,
            // The snapshot has the cluster's members from the first read.
            b"members" => {}
            _ => return None,
        }
        Some(())
    }
}

/// Judges a suspect, and records the result in the snapshot unless the suspect is sampled again.
fn settle(suspect: &Suspect, answers: &[NodeAnswer], snapshot: &mut Snapshot) -> Judgement {
    match &suspect.kind {
        SuspectKind::Link(link) => link::settle(link, suspect.sampling, answers, snapshot),
        SuspectKind::Branch(branch) => branch::settle(branch, answers, snapshot),
        SuspectKind::Disagreement(Disagreement::Peers) => {
            disagreement::settle_peers(answers, snapshot)
        }
        SuspectKind::Disagreement(Disagreement::Object(object)) => {
            disagreement::settle_object(object, answers, snapshot)
        }
    }
}
