//! Chooses the branch of a topic exchange's trie on which the link to the bridge lies.
//!
//! A link must not share a branch with the bindings that it covers, so it starts with `#` or `*`.
//! But its own unbind prunes that branch if a count there is too low, and no probe shows that
//! beforehand. So the link takes a branch that no binding uses. If both are used, both are made
//! again, each while a link on the other carries the messages.

use std::collections::BTreeSet;

use crate::model::name::{MAX_NAME_BYTES, Name};
use crate::model::topology::Binding;
use crate::plan::repair::trie::KeyGroup;
use crate::routing::route::topic::{self, words};

pub(super) const HASH: &str = "#";
pub(super) const STAR: &str = "*";

pub(super) fn is_on_branch(binding: &Binding, first_word: &str) -> bool {
    words(&binding.key).next() == Some(first_word.as_bytes())
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum LinkPlace {
    UnderHash,
    UnderStar,
    /// Under `*` while the branch `#` is made again, and then under `#`.
    InTurn,
    /// An earlier run has made the branch `#` again, and has moved the link there.
    SecondTurn,
}

impl LinkPlace {
    /// `bindings` are all those of the exchange, and `links` those that an earlier run has left.
    pub(super) fn choose(bindings: &[&Binding], links: &[&Binding]) -> Self {
        let is_used = |word| bindings.iter().any(|it| is_on_branch(it, word));
        match (is_used(HASH), is_used(STAR)) {
            (false, _) => Self::UnderHash,
            (true, false) => Self::UnderStar,
            (true, true) if links.iter().any(|link| link.key == *HASH) => Self::SecondTurn,
            (true, true) => Self::InTurn,
        }
    }

    pub(super) fn takes_turns(self) -> bool {
        matches!(self, Self::InTurn | Self::SecondTurn)
    }

    /// Keys for links that together match all that the branch of `key` can.
    pub(super) fn keys_to_cover(self, key: &Name) -> BTreeSet<Name> {
        match self {
            Self::UnderHash => {
                let branch = words(key).next().map(|word| [word, b".#"].concat());
                let branch = branch.filter(|it| it.len() <= MAX_NAME_BYTES);
                KeyGroup::Other.link_keys([&Name::from(branch.unwrap_or_default())])
            }
            Self::SecondTurn => [HASH.into()].into(),
            Self::UnderStar | Self::InTurn => {
                let mut keys = KeyGroup::StartsWithHash.link_keys([key]);
                keys.retain(|link| !link.is_empty() || topic::matches(key, b""));
                keys
            }
        }
    }
}
