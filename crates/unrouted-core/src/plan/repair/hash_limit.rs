//! From 4.3.5 a topic exchange refuses a new binding whose key has more than two `#` words
//! (`rabbit_exchange_type_topic:validate_binding`). An older binding goes on routing, and cannot be made again.

use std::collections::BTreeSet;

use super::trie::Tries;
use crate::analysis::audit::{Audit, Fault};
use crate::analysis::bridge::Bridge;
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::Binding;
use crate::routing::route::topic::{is_wildcard, words};

const MOST_HASHES: usize = 2;
const SINCE: [u32; 3] = [4, 3, 5];

/// Which keys a cluster's topic exchanges take.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum HashLimit {
    None,
    Two,
}

impl HashLimit {
    pub(super) fn of(snapshot: &Snapshot) -> Self {
        let mut versions = snapshot
            .nodes
            .iter()
            .filter_map(|node| node.version.as_deref());
        if versions.any(has_limit) {
            Self::Two
        } else {
            Self::None
        }
    }

    pub(super) fn allows(self, key: &[u8]) -> bool {
        self == Self::None || words(key).filter(|word| *word == b"#").count() <= MOST_HASHES
    }

    /// A key that can be bound and matches exactly what this one does, if there is one.
    pub(super) fn equivalent(self, key: &Name) -> Option<Name> {
        if self.allows(key) {
            return Some(key.clone());
        }
        // In a row of wildcards, one `#` matches as much as several.
        let mut kept = Vec::new();
        let mut row_has_hash = false;
        for word in words(key) {
            if word != b"#" || !row_has_hash {
                kept.push(word);
            }
            row_has_hash = word == b"#" || (row_has_hash && is_wildcard(word));
        }
        let shorter = kept.join(&b'.');
        self.allows(&shorter).then(|| shorter.into())
    }
}

/// Takes out the faults of a topic exchange whose repair would unbind an old key, and says why for each. One by one,
/// so that an old key does not hold up the faults on other branches.
pub(super) fn take_out_blocked<'a>(
    audit: &Audit<'a>,
    exchange: &Name,
    faults: &mut Vec<&Fault>,
    standing: &[&Bridge<'a>],
) -> Vec<String> {
    let limit = HashLimit::of(audit.snapshot);
    let mut refusals = Vec::new();
    if limit == HashLimit::None {
        return refusals;
    }
    let tries = Tries::new(audit, exchange);
    // A standing bridge keeps its own faults, since it may be all that carries their messages.
    let covered: BTreeSet<&Binding> = standing
        .iter()
        .flat_map(|bridge| bridge.covered_bindings(audit.vhost))
        .collect();
    let has_old_key = audit
        .vhost
        .bindings_from(exchange)
        .iter()
        .any(|binding| !limit.allows(&binding.key));
    faults.retain(|fault| {
        let neighbours = if has_old_key {
            tries.neighbours([&*fault.binding.key].into_iter())
        } else {
            BTreeSet::new()
        };
        match [&fault.binding]
            .into_iter()
            .chain(neighbours)
            .find(|binding| !limit.allows(&binding.key))
        {
            Some(old) if !covered.contains(&fault.binding) => {
                refusals.push(format!(
                    "{} must stay as it is: {}",
                    fault.binding,
                    objection(old)
                ));
                false
            }
            _ => true,
        }
    });
    refusals
}

/// Why a repair must not touch this binding, and the remedy.
pub(super) fn objection(binding: &Binding) -> String {
    format!(
        "the key {} would have to be bound again, and from 4.3.5 RabbitMQ binds no key with more than two `#`. Restarting the node builds its tables anew",
        binding.key
    )
}

fn has_limit(version: &str) -> bool {
    let numbers = version.split(|character: char| !character.is_ascii_digit());
    numbers
        .map_while(|number| number.parse::<u32>().ok())
        .ge(SINCE)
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
            pattern in r"([a*##]\.){2,5}[a*#]",
            keys in prop::collection::vec(r"(([ab]\.){0,6}[ab])?", 40),
        ) {
            if let Some(equivalent) = HashLimit::Two.equivalent(&pattern.as_str().into()) {
                prop_assert!(HashLimit::Two.allows(&equivalent));
                for key in keys {
                    prop_assert_eq!(matches(&equivalent, key.as_bytes()), matches(pattern.as_bytes(), key.as_bytes()));
                }
            }
        }
    }
}
