//! The limit on `#` words in a topic key. *Hash* in this file means the character `#`.
//!
//! From RabbitMQ 4.3.5, a topic exchange rejects a new binding whose key has more than two `#`
//! words (`rabbit_exchange_type_topic:validate_binding`). An older binding with such a key goes on
//! routing, but once it is unbound it cannot be made again.

use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::routing::route::topic::{is_wildcard, words};

pub(super) const MAX_HASHES: usize = 2;
const FIRST_VERSION_WITH_LIMIT: [u32; 3] = [4, 3, 5];

/// How many `#` words a cluster's topic exchanges accept in a key.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum HashLimit {
    /// Any number is accepted.
    None,
    Two,
}

impl HashLimit {
    /// The limit holds as soon as one node has it.
    pub(super) fn of(snapshot: &Snapshot) -> Self {
        let mut versions = snapshot
            .nodes
            .iter()
            .filter_map(|node| node.version.as_deref())
            .chain(snapshot.rabbitmq_version.as_deref());
        if versions.any(has_limit) {
            Self::Two
        } else {
            Self::None
        }
    }

    pub(super) fn allows(self, key: &[u8]) -> bool {
        self == Self::None || hash_count(key) <= MAX_HASHES
    }

    /// A key that can be bound and matches exactly what `key` matches, if there is one.
    pub(super) fn equivalent_key(self, key: &Name) -> Option<Name> {
        if self.allows(key) {
            return Some(key.clone());
        }
        let shorter = without_redundant_hashes(key);
        if self.allows(&shorter) {
            Some(shorter)
        } else {
            None
        }
    }
}

pub(super) fn hash_count(key: &[u8]) -> usize {
    words(key).filter(|word| *word == b"#").count()
}

/// The key with only the first `#` of each run of wildcards. In such a run, one `#` matches as much
/// as several.
fn without_redundant_hashes(key: &[u8]) -> Name {
    let mut kept = Vec::new();
    let mut run_has_hash = false;
    for word in words(key) {
        let is_hash = word == b"#";
        if !(is_hash && run_has_hash) {
            kept.push(word);
        }
        run_has_hash = is_hash || (run_has_hash && is_wildcard(word));
    }
    kept.join(&b'.').into()
}

/// Compares the version's leading numbers, in order, with those of the first version that has the
/// limit.
fn has_limit(version: &str) -> bool {
    let numbers = version
        .split(|character: char| !character.is_ascii_digit())
        .map_while(|number| number.parse::<u32>().ok());
    numbers.ge(FIRST_VERSION_WITH_LIMIT)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::routing::route::topic::matches;

    #[test]
    fn the_limit_starts_at_4_3_5() {
        for version in ["4.3.5", "4.3.5+2.gabcdef", "4.3.10", "4.4.0-rc.1", "5.0.0"] {
            assert!(has_limit(version), "{version}");
        }
        for version in ["4.3.4", "4.3.0-rc.9", "4.2.9", "3.13.7", "4.3", ""] {
            assert!(!has_limit(version), "{version}");
        }
    }

    proptest! {
        #[test]
        fn an_equivalent_key_is_allowed_and_matches_the_same(
            // Three to six words, so that a pattern can have more than two `#`.
            pattern in r"([a*##]\.){2,5}[a*#]",
            keys in prop::collection::vec(r"(([ab]\.){0,6}[ab])?", 40),
        ) {
            let pattern = Name::from(pattern);
            if let Some(equivalent) = HashLimit::Two.equivalent_key(&pattern) {
                prop_assert!(HashLimit::Two.allows(&equivalent));
                for key in keys {
                    let key = key.as_bytes();
                    prop_assert_eq!(matches(&equivalent, key), matches(&pattern, key));
                }
            }
        }
    }
}
