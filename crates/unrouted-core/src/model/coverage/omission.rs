//! What an answer leaves out although nothing went wrong. It is named, and changes no exit code.

use std::fmt;

use serde::Serialize;

use super::{Coverage, Evidence, Scope};
use crate::model::name::Name;
use crate::model::phrase::list;
use crate::model::topology::{Extent, Known};

/// Something that bears on an answer and was not examined. It displays as a few words.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Omission {
    kind: OmissionKind,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum OmissionKind {
    OtherVhosts,
    Exchanges,
    Queues,
    Bindings,
    Policies,
    Alarms,
    Counters,
    /// A lint that gave up.
    Rule,
    Shovels,
    Federation,
    Permissions,
    QueueLosses,
}

impl Omission {
    pub(crate) fn new(kind: OmissionKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
        }
    }

    /// The ways to lose a message that no analysis follows.
    fn unmodelled() -> [Self; 4] {
        [
            Self::new(OmissionKind::Shovels, "shovels"),
            Self::new(OmissionKind::Federation, "federation links"),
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
    /// What the source did not offer in the scope, and what no analysis follows.
    pub fn omissions(&self, scope: Scope<'_>) -> Vec<Omission> {
        let mut omissions = Vec::new();
        if let (None, Some(only)) = (scope.vhost, &self.snapshot.only_vhost) {
            omissions.push(Omission::new(
                OmissionKind::OtherVhosts,
                format!("every vhost but {only}"),
            ));
        }
        omissions.extend(
            self.unlisted(scope, OmissionKind::Exchanges, "exchanges", |known| {
                known.exchanges
            }),
        );
        omissions
            .extend(self.unlisted(scope, OmissionKind::Queues, "queues", |known| known.queues));
        omissions.extend(
            self.unlisted(scope, OmissionKind::Bindings, "bindings", |known| {
                known.bindings
            }),
        );
        omissions.extend(
            self.unlisted(scope, OmissionKind::Policies, "policies", |known| {
                known.policies
            }),
        );
        let is_live = self.snapshot.taken_at.is_some();
        if scope.evidence == Evidence::Everything
            && is_live
            && !self.snapshot.cluster_state.was_read()
        {
            omissions.push(Omission::new(OmissionKind::Alarms, "alarms and partitions"));
        }
        omissions.extend(Omission::unmodelled());
        omissions
    }

    /// The nodes whose dropped messages would not show.
    pub(crate) fn uncounted(&self) -> Option<Omission> {
        let counted = self.snapshot.counted_nodes.as_ref()?;
        if counted.is_empty() {
            return Some(Omission::new(
                OmissionKind::Counters,
                "the counts of dropped messages",
            ));
        }
        let nodes = list(
            self.snapshot
                .members
                .iter()
                .filter(|node| !counted.contains(node))
                .map(Name::bare),
        );
        let message = format!("the counts of dropped messages on {nodes}");
        (!nodes.is_empty()).then(|| Omission::new(OmissionKind::Counters, message))
    }

    /// The vhosts for which the source has no list of one kind of object.
    fn unlisted(
        &self,
        scope: Scope<'_>,
        kind: OmissionKind,
        objects: &str,
        extent: fn(Known) -> Extent,
    ) -> Option<Omission> {
        let mut vhosts = Vec::new();
        for (name, vhost) in &self.snapshot.vhosts {
            if scope.vhost.is_none_or(|wanted| *wanted == **name)
                && extent(vhost.known) == Extent::Unread
            {
                vhosts.push(name);
            }
        }
        (!vhosts.is_empty())
            .then(|| Omission::new(kind, format!("the {objects} of vhost {}", list(vhosts))))
    }
}
