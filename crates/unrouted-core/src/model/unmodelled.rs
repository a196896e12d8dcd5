//! How many shovels, federation upstreams and permissions each vhost has.
//!
//! A diff must say when some of them are gone. It does not compare permissions one by one, and
//! snapshots of the first release hold only the counts of links.
//!
//! *Unmodelled* means that only the number of these objects is kept here, and nothing else about
//! them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::gap::{Gap, GapKind};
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

/// For each kind that the cluster or the files listed, the count in each vhost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Unmodelled(BTreeMap<UnmodelledKind, Vec<(Name, usize)>>);

impl UnmodelledKind {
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

    /// Counts a list of objects. `vhosts` has one item for each object: the vhost that it is in.
    pub(crate) fn add(&mut self, kind: UnmodelledKind, vhosts: impl IntoIterator<Item = Name>) {
        let stored = self.0.entry(kind).or_default();
        let mut counts: BTreeMap<Name, usize> = stored.drain(..).collect();
        for vhost in vhosts {
            *counts.entry(vhost).or_default() += 1;
        }
        stored.extend(counts);
    }

    pub(crate) fn retain_vhosts(&mut self, keep: impl Fn(&Name) -> bool) {
        for counts in self.0.values_mut() {
            counts.retain(|(vhost, _)| keep(vhost));
        }
    }

    /// One gap (a question that cannot be decided) for each kind of which `vhost` has fewer in
    /// `after` than in `self`. A kind is counted only if both list it, and `is_counted` accepts it.
    pub(crate) fn losses(
        &self,
        after: &Self,
        vhost: &Name,
        is_counted: impl Fn(UnmodelledKind) -> bool,
    ) -> Vec<Gap> {
        let mut gaps = Vec::new();
        for &kind in self.0.keys() {
            if is_counted(kind)
                && let Some(count_before) = self.count_in(kind, vhost)
                && let Some(count_after) = after.count_in(kind, vhost)
                && count_after < count_before
            {
                let message = format!(
                    "vhost {vhost} had {} and now has {count_after}. unrouted cannot tell how \
                     this affects messages. Check that the removal was intended",
                    count(count_before, kind.noun())
                );
                gaps.push(Gap::new(GapKind::Undecided, message).in_vhost(vhost));
            }
        }
        gaps
    }

    /// `None` if this kind was not listed.
    fn count_in(&self, kind: UnmodelledKind, vhost: &Name) -> Option<usize> {
        let counts = self.0.get(&kind)?;
        let entry = counts.iter().find(|(name, _)| name == vhost);
        Some(entry.map_or(0, |(_, count)| *count))
    }
}
