//! What an answer leaves out although nothing went wrong.
//!
//! A report lists these omissions, but they do not change its exit code. An example is a list of
//! policies that the source (the live cluster or the files) does not offer. A scope is the part of
//! the cluster that the answer is about.

use std::collections::btree_map::Range;
use std::fmt;
use std::ops::Bound;

use serde::Serialize;

use super::{Coverage, Evidence, Scope};
use crate::model::name::Name;
use crate::model::phrase::{list, named};
use crate::model::topology::{Extent, Known, Vhost};

/// Something that could matter to an answer and was not examined. It displays as a few words.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Omission {
    kind: OmissionKind,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum OmissionKind {
    OtherVhosts,
    OtherExchanges,
    Exchanges,
    Queues,
    Bindings,
    Policies,
    Alarms,
    Counters,
    /// A rule that stopped before it had seen everything.
    Rule,
    Shovels,
    Federation,
    Permissions,
    /// Messages that are lost after they have reached a queue.
    QueueLosses,
}

impl Omission {
    pub(crate) fn new(kind: OmissionKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
        }
    }

    pub(crate) fn is(&self, kind: OmissionKind) -> bool {
        self.kind == kind
    }

    /// The ways to lose a message that the topology does not show. An analysis that looks at one
    /// removes its omission.
    fn unmodelled() -> [Self; 2] {
        [
            Self::new(OmissionKind::Permissions, "permissions"),
            Self::new(OmissionKind::QueueLosses, "losses inside queues"),
        ]
    }
}

impl fmt::Display for Omission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Coverage<'_> {
    /// What the source did not offer in the scope, and what no analysis looks at.
    pub fn omissions(&self, scope: Scope<'_>) -> Vec<Omission> {
        let mut omissions = Vec::new();
        if scope.vhost.is_none()
            && let Some(only) = &self.snapshot.only_vhost
        {
            let message = format!("every vhost but {only}");
            omissions.push(Omission::new(OmissionKind::OtherVhosts, message));
        }
        if let Some(exchanges) = &self.snapshot.only_bindings_of {
            let message = format!("the bindings of all but {}", named("exchange", exchanges));
            omissions.push(Omission::new(OmissionKind::OtherExchanges, message));
        }
        let unread_lists = [
            self.omission_for_unread(scope, OmissionKind::Exchanges, "exchanges", |known| {
                known.exchanges
            }),
            self.omission_for_unread(scope, OmissionKind::Queues, "queues", |known| known.queues),
            self.omission_for_unread(scope, OmissionKind::Bindings, "bindings", |known| {
                known.bindings
            }),
            self.omission_for_unread(scope, OmissionKind::Policies, "policies", |known| {
                known.policies
            }),
        ];
        omissions.extend(unread_lists.into_iter().flatten());
        let is_live = self.snapshot.taken_at.is_some();
        if scope.evidence == Evidence::Everything
            && is_live
            && !self.snapshot.cluster_state.was_read()
        {
            omissions.push(Omission::new(OmissionKind::Alarms, "alarms and partitions"));
        }
        omissions.extend(self.unread_links(scope));
        omissions.extend(Omission::unmodelled());
        omissions
    }

    fn vhosts_in(&self, scope: Scope<'_>) -> Range<'_, Name, Vhost> {
        let bound = scope.vhost.map_or(Bound::Unbounded, Bound::Included);
        self.snapshot.vhosts.range::<[u8], _>((bound, bound))
    }

    /// The omissions for the kinds of link that were not read in some vhost of the scope.
    fn unread_links(&self, scope: Scope<'_>) -> Vec<Omission> {
        let links: Vec<_> = self
            .vhosts_in(scope)
            .map(|(_, vhost)| &vhost.links)
            .collect();
        let mut omissions = Vec::new();
        // `links` is empty if no vhost of the scope was read, and then no link was read either.
        if links.is_empty() || links.iter().any(|links| links.shovels.is_none()) {
            omissions.push(Omission::new(OmissionKind::Shovels, "shovels"));
        } else if self.snapshot.links.static_shovels.is_none() {
            let message = "shovels in the nodes' config files";
            omissions.push(Omission::new(OmissionKind::Shovels, message));
        }
        if links.is_empty() || links.iter().any(|links| links.upstreams.is_none()) {
            omissions.push(Omission::new(OmissionKind::Federation, "federation links"));
        }
        omissions
    }

    /// The omission for the nodes whose counts of dropped messages were not read, if any.
    pub(crate) fn uncounted(&self) -> Option<Omission> {
        // `None` means that nothing is recorded about the counters, so no omission is claimed. An
        // empty list means that no node gave its drops by exchange.
        let counted_nodes = self.snapshot.counted_nodes.as_ref()?;
        if counted_nodes.is_empty() {
            let message = "the counts of dropped messages";
            return Some(Omission::new(OmissionKind::Counters, message));
        }
        let members = self.snapshot.members.iter();
        let uncounted: Vec<String> = members
            .filter(|node| !counted_nodes.contains(node))
            .map(Name::bare)
            .collect();
        if uncounted.is_empty() {
            return None;
        }
        let message = format!("the counts of dropped messages on {}", list(uncounted));
        Some(Omission::new(OmissionKind::Counters, message))
    }

    /// The omission for the vhosts in which one kind of object was not read, if any. `objects` is
    /// the plural for the message, and `extent_of` picks how much of that kind a vhost has.
    fn omission_for_unread(
        &self,
        scope: Scope<'_>,
        kind: OmissionKind,
        objects: &str,
        extent_of: fn(Known) -> Extent,
    ) -> Option<Omission> {
        let mut vhosts = Vec::new();
        for (name, vhost) in self.vhosts_in(scope) {
            if extent_of(vhost.known) == Extent::Unread {
                vhosts.push(name);
            }
        }
        if vhosts.is_empty() {
            return None;
        }
        let message = format!("the {objects} of {}", named("vhost", vhosts));
        Some(Omission::new(kind, message))
    }
}
