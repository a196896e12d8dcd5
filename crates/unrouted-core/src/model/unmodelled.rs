//! How many shovels, federation upstreams and permissions each vhost has.
//!
//! No analysis follows them, but a diff must not pass over their loss. Only their numbers are kept, because their
//! definitions hold accounts and passwords.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::coverage::{Gap, GapKind};
use crate::model::name::Name;
use crate::model::phrase::count;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum UnmodelledKind {
    Shovel,
    FederationUpstream,
    Permission,
    TopicPermission,
}

/// A kind is absent if the source did not list it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Unmodelled(BTreeMap<UnmodelledKind, Vec<(Name, usize)>>);

impl UnmodelledKind {
    pub(crate) fn named(name: &[u8]) -> Option<Self> {
        match name {
            b"shovel" => Some(Self::Shovel),
            b"federation-upstream" => Some(Self::FederationUpstream),
            b"permission" => Some(Self::Permission),
            b"topic-permission" => Some(Self::TopicPermission),
            _ => None,
        }
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Shovel => "shovel",
            Self::FederationUpstream => "federation upstream",
            Self::Permission => "permission",
            Self::TopicPermission => "topic permission",
        }
    }
}

impl Unmodelled {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds a list of objects, given as the vhost of each.
    pub(crate) fn add(&mut self, kind: UnmodelledKind, vhosts: impl IntoIterator<Item = Name>) {
        let known = self.0.entry(kind).or_default();
        let mut numbers: BTreeMap<Name, usize> = known.drain(..).collect();
        for vhost in vhosts {
            *numbers.entry(vhost).or_default() += 1;
        }
        known.extend(numbers);
    }

    pub(crate) fn retain_vhosts(&mut self, keep: impl Fn(&Name) -> bool) {
        for numbers in self.0.values_mut() {
            numbers.retain(|(vhost, _)| keep(vhost));
        }
    }

    /// A gap for each kind of which the vhost has fewer afterwards, if both sides list that kind.
    pub(crate) fn losses(&self, after: &Self, vhost: &Name) -> Vec<Gap> {
        let mut gaps = Vec::new();
        for &kind in self.0.keys() {
            if let (Some(earlier), Some(later)) =
                (self.number(kind, vhost), after.number(kind, vhost))
                && later < earlier
            {
                let message = format!(
                    "vhost {vhost} had {} and now has {later}. What that does to messages was not worked out",
                    count(earlier, kind.noun())
                );
                gaps.push(Gap::new(GapKind::Undecided, message).in_vhost(vhost));
            }
        }
        gaps
    }

    fn number(&self, kind: UnmodelledKind, vhost: &Name) -> Option<usize> {
        let numbers = self.0.get(&kind)?;
        Some(
            numbers
                .iter()
                .find(|(own, _)| own == vhost)
                .map_or(0, |(_, number)| *number),
        )
    }
}
