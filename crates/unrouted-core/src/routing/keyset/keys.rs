//! A set of routing keys: those that match a topic pattern, or a single key.

use crate::model::name::Name;
use crate::model::topology::{Binding, ExchangeType};
use crate::routing::route::topic::{self, is_wildcard, words};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Keys {
    Pattern(Name),
    /// One key, in which `*` and `#` are plain words.
    Literal(Name),
}

impl Keys {
    pub(crate) fn all() -> Self {
        Self::Pattern("#".into())
    }

    /// The keys that a binding matches, in an exchange of this type.
    pub(crate) fn of(kind: Option<ExchangeType>, binding: &Binding) -> Self {
        Self::of_binding_key(kind, &binding.key)
    }

    pub(crate) fn of_binding_key(kind: Option<ExchangeType>, key: &Name) -> Self {
        match kind {
            Some(ExchangeType::Direct) => Self::Literal(key.clone()),
            Some(ExchangeType::Topic) => Self::Pattern(key.clone()),
            // No other type compares the key with the binding's, so no key is ruled out.
            _ => Self::all(),
        }
    }

    /// The pattern, or the one key.
    pub(crate) fn text(&self) -> &Name {
        let (Self::Pattern(text) | Self::Literal(text)) = self;
        text
    }

    pub(crate) fn contains(&self, key: &[u8]) -> bool {
        match self {
            Self::Pattern(pattern) => topic::matches(pattern, key),
            Self::Literal(literal) => **literal == *key,
        }
    }

    /// Whether some key may be in both sets. Only the words before the first `#` are compared,
    /// which rules out most pairs cheaply. So `false` is certain, and `true` is not.
    pub(crate) fn may_overlap(&self, other: &Self) -> bool {
        let mut our_words = words(self.text());
        let mut their_words = words(other.text());
        loop {
            let ours = our_words.next();
            let theirs = their_words.next();
            if self.is_hash(ours) || other.is_hash(theirs) {
                return true;
            }
            // Without a `#`, both must have the same number of words.
            let (Some(ours), Some(theirs)) = (ours, theirs) else {
                return ours.is_none() && theirs.is_none();
            };
            if ours != theirs && !self.is_wildcard(ours) && !other.is_wildcard(theirs) {
                return false;
            }
        }
    }

    pub(super) fn is_pattern(&self) -> bool {
        matches!(self, Self::Pattern(_))
    }

    fn is_wildcard(&self, word: &[u8]) -> bool {
        self.is_pattern() && is_wildcard(word)
    }

    fn is_hash(&self, word: Option<&[u8]>) -> bool {
        self.is_pattern() && word == Some(b"#")
    }
}
