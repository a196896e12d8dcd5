//! What identifies a finding that is not about one exchange, one queue or one binding.
//!
//! Baselines (files of accepted findings) and histories hold these types as JSON. If a name or the
//! order of the fields changes, the stored findings are no longer recognised.

use serde::Serialize;

use crate::model::name::Name;
use crate::model::topology::Destination;

/// The policies, the node or the link that a finding is about.
///
/// The affected objects are included. So a baseline that accepts a fault for some queues does not
/// accept it for one more.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Involved {
    Policy(Name),
    OperatorPolicy(Name),
    Node(Name),
    /// Policies of equal priority match the same objects, and disagree about a setting.
    TiedPolicies {
        policies: ShortList<Name>,
        setting: Name,
        objects: ShortList<Destination>,
    },
    /// The objects lack a setting of the policy `hidden`, because `winner` applies in its place.
    HiddenPolicy {
        hidden: Name,
        winner: Name,
        setting: Name,
        objects: ShortList<Destination>,
    },
    /// A policy does not apply to some queues, because their type does not support it.
    IneffectivePolicy {
        policy: Name,
        is_operator_policy: bool,
        queues: ShortList<Name>,
        queue_type: Name,
        /// The keys of the policy that the queue type does not support.
        unsupported: ShortList<Name>,
        /// The other keys of the policy, which the queues do not get either.
        lost: ShortList<Name>,
    },
    Shovel(Name),
    /// A shovel from a node's config file. It can have the same name as a dynamic one.
    StaticShovel(Name),
    Upstream(Name),
    UpstreamSet(Name),
    /// A Kubernetes resource, by its kind and name.
    Resource(Name),
}

impl Involved {
    pub(super) fn to_json(&self) -> String {
        serde_json::to_string(self).expect("it holds only names, numbers and lists")
    }
}

/// The first items of a list, and the number of the others.
///
/// A policy can affect every queue of a vhost, and an identity must stay small.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct ShortList<T> {
    pub(super) first: Vec<T>,
    pub(super) more: usize,
}

impl<T> ShortList<T> {
    /// The first release stored this many names, so another number would not match its files.
    const MAX_KEPT: usize = 5;

    pub(crate) fn of<'a>(items: impl IntoIterator<Item = &'a T>) -> Self
    where
        T: Clone + 'a,
    {
        let mut items = items.into_iter();
        let first = items.by_ref().take(Self::MAX_KEPT).cloned().collect();
        Self {
            first,
            more: items.count(),
        }
    }
}
