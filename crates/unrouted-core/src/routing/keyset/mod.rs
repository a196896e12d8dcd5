//! Questions about all routing keys at once, decided with automata over words.
//!
//! A [`Query`] holds the keys in question and one or more slices of a [`Network`]: only the bindings that can decide
//! whether a message gets from one exchange to one goal. Its search visits each combination of places in their
//! patterns once, the shortest keys first, so it ends with a shortest witness or with a proof that there is none.

mod automaton;
mod network;
mod search;
mod slice;

pub(crate) use network::Network;
pub(crate) use search::{Answer, Verdict};
pub(crate) use slice::{Goal, Reach, Slice};

use crate::model::name::Name;
use crate::model::topology::{Binding, ExchangeType};
use crate::model::value::Table;
use crate::routing::route::topic::{self, is_wildcard, words};
use automaton::{Automaton, Label};

/// A set of routing keys.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Keys {
    Pattern(Name),
    /// One key, in which `*` and `#` are plain words.
    Literal(Name),
}

impl Keys {
    pub(crate) fn all() -> Self {
        Self::Pattern("#".into())
    }

    /// The keys that a binding of an exchange of this type takes.
    pub(crate) fn of(kind: Option<ExchangeType>, binding: &Binding) -> Self {
        match kind {
            Some(ExchangeType::Direct) => Self::Literal(binding.key.clone()),
            Some(ExchangeType::Topic) => Self::Pattern(binding.key.clone()),
            _ => Self::all(),
        }
    }

    pub(crate) fn text(&self) -> &Name {
        let (Self::Pattern(text) | Self::Literal(text)) = self;
        text
    }

    pub(crate) fn contains(&self, key: &[u8]) -> bool {
        match self {
            Self::Pattern(pattern) => topic::matches(pattern, key),
            Self::Literal(own) => **own == *key,
        }
    }

    /// False only if no key is in both. It compares the words before the first `#`, which rules most pairs out cheaply.
    pub(crate) fn may_overlap(&self, other: &Self) -> bool {
        let is_wild =
            |keys: &Self, word: &[u8]| matches!(keys, Self::Pattern(_)) && is_wildcard(word);
        let repeats = |keys: &Self, word: Option<&[u8]>| {
            word.is_some_and(|word| word == b"#" && is_wild(keys, word))
        };
        let (mut own, mut others) = (words(self.text()), words(other.text()));
        loop {
            match (own.next(), others.next()) {
                (left, right) if repeats(self, left) || repeats(other, right) => return true,
                (Some(left), Some(right))
                    if left == right || is_wild(self, left) || is_wild(other, right) => {}
                (left, right) => return left.is_none() && right.is_none(),
            }
        }
    }
}

/// One question, about the messages with these headers and any of these keys.
pub(crate) struct Query<'q> {
    keys: Keys,
    headers: &'q Table,
    automaton: Automaton,
    /// The label of `keys`.
    scope: Label,
}

/// Which labels one key has.
pub(crate) struct Matched<'m>(&'m [bool]);

impl Matched<'_> {
    pub(crate) fn has(&self, label: Label) -> bool {
        self.0[label as usize]
    }
}

impl<'q> Query<'q> {
    pub(crate) fn new(keys: Keys, headers: &'q Table) -> Self {
        let mut automaton = Automaton::default();
        let scope = automaton.label();
        automaton.add(scope, &keys);
        Self {
            keys,
            headers,
            automaton,
            scope,
        }
    }

    /// A label that a key has if it is in any of these sets.
    pub(crate) fn union(&mut self, sets: impl IntoIterator<Item = Keys>) -> Label {
        let label = self.automaton.label();
        for keys in sets.into_iter().filter(|keys| self.keys.may_overlap(keys)) {
            self.automaton.add(label, &keys);
        }
        label
    }

    /// A shortest key that one slice certainly takes to its goal and the other certainly does not.
    pub(crate) fn only_through(&self, reaching: &Slice, missing: &Slice) -> Answer {
        self.find(
            |matched| match (reaching.reach(matched), missing.reach(matched)) {
                (Reach::Yes, Reach::No) => Verdict::Witness,
                (Reach::No, _) | (_, Reach::Yes) => Verdict::Fine,
                (Reach::Maybe(why), _) | (_, Reach::Maybe(why)) => Verdict::Doubt(why),
            },
        )
    }

    /// A shortest key that certainly gets to the slice's goal.
    pub(crate) fn reaching(&self, slice: &Slice) -> Answer {
        self.find(|matched| match slice.reach(matched) {
            Reach::Yes => Verdict::Witness,
            Reach::Maybe(why) => Verdict::Doubt(why),
            Reach::No => Verdict::Fine,
        })
    }

    /// A shortest key that certainly does not.
    pub(crate) fn missing(&self, slice: &Slice) -> Answer {
        self.find(|matched| slice.reach(matched).against_a_miss())
    }
}
