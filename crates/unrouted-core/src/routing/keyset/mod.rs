//! Answers questions about all routing keys at once, such as "does every key reach this queue?".
//!
//! A [`Query`] holds the keys in question, and an automaton with every pattern that matters. Each
//! set of patterns has a *label*, and the automaton says which labels a key has. A [`Network`] is a
//! vhost's exchanges and bindings on one node. A [`Slice`] is the part of it between one exchange
//! and a *goal*, which is one or more queues. It says from a key's labels whether the key arrives.
//!
//! Keys that leave the automaton in the same state have the same labels, and so do all their
//! continuations. The search visits each state once, with the shortest keys first. So it ends with
//! a shortest *witness*, a key that shows what was asked for, or with a proof that there is none.

mod automaton;
mod keys;
mod network;
mod search;
mod slice;
mod slicing;
mod way;

pub(crate) use keys::Keys;
pub(crate) use network::Network;
pub(crate) use search::{KeySearch, KeyVerdict, Witnesses};
pub(crate) use slice::{ReachesGoal, Slice};
pub(crate) use way::Goal;

use std::cell::RefCell;

use foldhash::HashSet;

use crate::model::value::Table;
use automaton::{Automaton, Label};

/// One question about the messages that have these headers and any of these keys.
pub(crate) struct Query<'q> {
    keys: Keys,
    headers: &'q Table,
    automaton: Automaton,
    /// The label of `keys`. A key without it is outside the question.
    scope: Label,
}

/// The labels that one key has: an entry for each label, which is true if the key has it.
pub(crate) struct KeyLabels<'m>(&'m [bool]);

impl KeyLabels<'_> {
    pub(crate) fn has(&self, label: Label) -> bool {
        self.0[label as usize]
    }
}

impl<'q> Query<'q> {
    pub(crate) fn new(keys: Keys, headers: &'q Table) -> Self {
        let mut automaton = Automaton::default();
        let scope = automaton.new_label();
        automaton.add(scope, &keys);
        Self {
            keys,
            headers,
            automaton,
            scope,
        }
    }

    /// A new label, which a key has if it is in any of these sets.
    pub(crate) fn union(&mut self, sets: impl IntoIterator<Item = Keys>) -> Label {
        let label = self.automaton.new_label();
        for keys in sets {
            // A set with none of the keys in question is left out, to keep the automaton small.
            if self.keys.may_overlap(&keys) {
                self.automaton.add(label, &keys);
            }
        }
        label
    }

    /// A shortest key that certainly reaches the slice's goal.
    pub(crate) fn reaching(&self, slice: &Slice) -> KeySearch {
        self.find(|labels| slice.reaches_goal(labels).witness_if_it_arrives())
    }

    /// A shortest key that certainly does not reach the slice's goal.
    pub(crate) fn missing(&self, slice: &Slice) -> KeySearch {
        self.find(|labels| slice.reaches_goal(labels).witness_if_it_misses())
    }

    /// A shortest key that certainly reaches the goal of `reaching`, and certainly not that of
    /// `missing`.
    pub(crate) fn only_through(&self, reaching: &Slice, missing: &Slice) -> KeySearch {
        self.find(|labels| {
            let in_reaching = reaching.reaches_goal(labels);
            let in_missing = missing.reaches_goal(labels);
            match (in_reaching, in_missing) {
                (ReachesGoal::Yes, ReachesGoal::No) => KeyVerdict::Witness,
                // `Fine` means no witness. One certain answer is enough to rule the key out.
                (ReachesGoal::No, _) | (_, ReachesGoal::Yes) => KeyVerdict::Fine,
                (ReachesGoal::Maybe(why), _) | (_, ReachesGoal::Maybe(why)) => {
                    KeyVerdict::Doubt(why)
                }
            }
        })
    }

    /// A shortest key for each combination of labels that some key in question has.
    pub(crate) fn one_key_of_each_class(&self) -> Witnesses {
        let seen = RefCell::new(HashSet::default());
        self.find_up_to(usize::MAX, |labels| {
            if seen.borrow_mut().insert(labels.0.to_vec()) {
                KeyVerdict::Witness
            } else {
                KeyVerdict::Fine
            }
        })
    }

    /// A shortest key that does not certainly reach the slice's goal.
    pub(crate) fn perhaps_missing(&self, slice: &Slice) -> KeySearch {
        self.find(|labels| match slice.reaches_goal(labels) {
            ReachesGoal::Yes => KeyVerdict::Fine,
            ReachesGoal::Maybe(_) | ReachesGoal::No => KeyVerdict::Witness,
        })
    }

    /// How many exchanges and words of patterns the slices have added so far.
    pub(crate) fn size(&self) -> usize {
        self.automaton.position_count()
    }

    /// A shortest one of the keys in question.
    pub(crate) fn any_key(&self) -> KeySearch {
        self.find(|_| KeyVerdict::Witness)
    }
}
