//! Which policy applies to an exchange or a queue, and what it sets (`rabbit_policy`).
//!
//! An *object*, or *target*, is an exchange or a queue. A policy *fits* it if the pattern and
//! `apply-to` match, and the queue's type supports all of the policy's keys. Of those that fit, the
//! one with the highest priority *applies*. The *contenders* are the policies that may be that one:
//! there are several if priorities are equal, or if a pattern cannot be evaluated here.

mod prefilter;
mod ranked;
pub(crate) mod setting;
mod target;
mod unsupported;

use std::fmt;

pub(crate) use setting::{
    ALTERNATE, DEAD_LETTER_EXCHANGE, DEAD_LETTER_KEY, SetBy, Setting, SettingName,
};
pub(crate) use target::PolicyTarget;

use crate::model::name::Name;
use crate::model::queue_type::QueueType;
use crate::model::topology::{Applied, Extent, Policy, Vhost};
use crate::model::version::Release;
use ranked::{Contenders, RankedPolicies};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum PolicyKind {
    Regular,
    Operator,
}

impl fmt::Display for PolicyKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Regular => "policy",
            Self::Operator => "operator policy",
        })
    }
}

/// The policy and the operator policy of one object. Of each there may be several contenders.
pub(crate) struct PoliciesInForce<'a> {
    /// `None` if the policies were not read.
    regular: Option<Contenders<'a>>,
    operator: Contenders<'a>,
}

impl<'a> PoliciesInForce<'a> {
    pub(crate) fn regular(&self, setting: SettingName) -> Setting<'a> {
        match &self.regular {
            Some(contenders) => agreed_value(contenders, setting, SetBy::Policy),
            None => Setting::Unseen,
        }
    }

    pub(crate) fn operator(&self, setting: SettingName) -> Setting<'a> {
        agreed_value(&self.operator, setting, SetBy::OperatorPolicy)
    }
}

/// A policy that would apply to a queue, if the queue's type supported all of its keys.
pub(crate) struct IneffectivePolicy<'a> {
    pub(crate) policy: &'a Policy,
    pub(crate) policy_kind: PolicyKind,
    pub(crate) queue_type: QueueType<'a>,
    /// The policy's keys that the queue's type does not support.
    pub(crate) unsupported: Vec<&'a Name>,
    /// The supported keys that the queue does not get from the policy that applies instead.
    pub(crate) lost: Vec<&'a Name>,
}

impl IneffectivePolicy<'_> {
    /// Whether the policy has supported keys, and the policy that applies instead has them all.
    pub(crate) fn is_replaced(&self) -> bool {
        self.lost.is_empty() && self.policy.definition.iter().len() > self.unsupported.len()
    }
}

/// Two policies that fit one object. `hidden` has the setting in question, but `winner` applies and
/// lacks it.
pub(crate) struct HiddenPolicy<'a> {
    pub(crate) hidden: &'a Policy,
    pub(crate) winner: &'a Policy,
}

/// The policies and operator policies of one vhost.
pub(crate) struct Policies<'a> {
    regular: RankedPolicies<'a>,
    operator: RankedPolicies<'a>,
    were_read: bool,
    pub(crate) release: Option<Release>,
}

impl<'a> Policies<'a> {
    pub(crate) fn new(vhost: &'a Vhost, release: Option<Release>) -> Self {
        Self {
            regular: RankedPolicies::new(&vhost.policies, release),
            operator: RankedPolicies::new(&vhost.operator_policies, release),
            were_read: vhost.known.policies != Extent::Unread,
            release,
        }
    }

    /// Whether a policy's pattern, `apply-to` and keys fit or may fit, whatever its priority.
    pub(crate) fn fits(&self, kind: PolicyKind, policy: &Policy, target: PolicyTarget<'_>) -> bool {
        let mut fitting = self.ranked(kind).fitting(target);
        fitting.any(|fitting| fitting.policy.name == policy.name)
    }

    pub(crate) fn in_force(&self, target: PolicyTarget<'_>) -> PoliciesInForce<'a> {
        PoliciesInForce {
            regular: self.known_contenders(target),
            operator: self.operator.contenders(target),
        }
    }

    /// The value that an argument gives, or else the regular policy. If neither gives one, the
    /// result is `Unset` only if both are known, and otherwise `Unseen`.
    pub(crate) fn setting(&self, target: PolicyTarget<'a>, setting: SettingName) -> Setting<'a> {
        if let Some(value) = target.argument(setting) {
            return Setting::Set(value, SetBy::Argument);
        }
        let Some(contenders) = self.known_contenders(target) else {
            return Setting::Unseen;
        };
        match agreed_value(&contenders, setting, SetBy::Policy) {
            // The arguments were not read, and one of them may give a value.
            Setting::Unset if target.arguments.is_none() => Setting::Unseen,
            by_policy => by_policy,
        }
    }

    /// The policy and the operator policy that a queue does not get because of an unsupported key.
    pub(crate) fn ineffective(&self, target: PolicyTarget<'a>) -> Vec<IneffectivePolicy<'a>> {
        [PolicyKind::Regular, PolicyKind::Operator]
            .into_iter()
            .filter_map(|kind| self.ineffective_of_kind(kind, target))
            .collect()
    }

    /// The policies that tie for an object and disagree about a setting that no argument gives.
    pub(crate) fn tied(&self, target: PolicyTarget<'_>, setting: SettingName) -> Vec<&'a Name> {
        if target.argument(setting).is_some() {
            return Vec::new();
        }
        let fitting = self.certainly_fitting(target);
        let highest: Contenders = fitting
            .iter()
            .take_while(|policy| policy.priority == fitting[0].priority)
            .map(|policy| Some(*policy))
            .collect();
        match agreed_value(&highest, setting, SetBy::Policy) {
            Setting::Ambiguous(policies) => policies,
            _ => Vec::new(),
        }
    }

    /// For a setting that an object lacks: a policy that fits and has the setting, and the policy
    /// that applies in its place.
    pub(crate) fn hidden_policy(
        &self,
        target: PolicyTarget<'a>,
        setting: SettingName,
    ) -> Option<HiddenPolicy<'a>> {
        if self.setting(target, setting) != Setting::Unset {
            return None;
        }
        let winner = self.likeliest_winner(PolicyKind::Regular, target)?;
        let hidden = self
            .certainly_fitting(target)
            .into_iter()
            .find(|policy| policy.definition.get(setting.policy).is_some())?;
        Some(HiddenPolicy { hidden, winner })
    }

    /// The best policy of this kind that matches a queue, but has a key that its type does not
    /// support. `None` if there is none, if a higher priority wins anyway, or if the broker applies
    /// it.
    fn ineffective_of_kind(
        &self,
        policy_kind: PolicyKind,
        target: PolicyTarget<'a>,
    ) -> Option<IneffectivePolicy<'a>> {
        let queue_type = target.queue_type?;
        let policy = self.ranked(policy_kind).best_unsupported(target)?;
        let winner = self.likeliest_winner(policy_kind, target);
        if let Some(winner) = winner {
            let would_lose_anyway = winner.priority > policy.priority;
            // RabbitMQ 3.8 checks the keys only for a queue that exists already, so it can report
            // that this very policy applies to a newer queue.
            let applies_after_all = winner.name == policy.name;
            if would_lose_anyway || applies_after_all {
                return None;
            }
        }
        let unsupported: Vec<&Name> = target.unsupported_keys(policy, self.release).collect();
        let mut lost = Vec::new();
        for (key, _) in policy.definition.iter() {
            let winner_has_it =
                winner.is_some_and(|winner| winner.definition.get(&**key).is_some());
            if !unsupported.contains(&key) && !winner_has_it {
                lost.push(key);
            }
        }
        Some(IneffectivePolicy {
            policy,
            policy_kind,
            queue_type,
            unsupported,
            lost,
        })
    }

    fn ranked(&self, kind: PolicyKind) -> &RankedPolicies<'a> {
        match kind {
            PolicyKind::Regular => &self.regular,
            PolicyKind::Operator => &self.operator,
        }
    }

    /// The regular policies that certainly fit, the highest priority first.
    fn certainly_fitting(&self, target: PolicyTarget<'_>) -> Vec<&'a Policy> {
        self.regular
            .fitting(target)
            .filter(|fitting| fitting.is_certain)
            .map(|fitting| fitting.policy)
            .collect()
    }

    /// The contender with the highest priority. Among equals, that is the first by name.
    fn likeliest_winner(&self, kind: PolicyKind, target: PolicyTarget<'_>) -> Option<&'a Policy> {
        let contenders = match kind {
            PolicyKind::Regular => self.regular_contenders(target),
            PolicyKind::Operator => self.operator.contenders(target),
        };
        contenders.into_iter().flatten().next()
    }

    /// The contenders among the regular policies. If the broker reports which policy applies, or
    /// that none does, that is the answer. Our own matching decides if there is no report, or if
    /// the reported policy is not among those that were read.
    fn regular_contenders(&self, target: PolicyTarget<'_>) -> Contenders<'a> {
        match target.applied {
            Applied::Nothing => vec![None],
            Applied::Policy(name) => match self.regular.named(name) {
                Some(policy) => vec![Some(policy)],
                None => self.regular.contenders(target),
            },
            Applied::Unreported => self.regular.contenders(target),
        }
    }

    /// The regular contenders. `None` if the policies were not read and one of them may apply.
    fn known_contenders(&self, target: PolicyTarget<'_>) -> Option<Contenders<'a>> {
        if self.were_read || *target.applied == Applied::Nothing {
            Some(self.regular_contenders(target))
        } else {
            None
        }
    }
}

/// The value that all contenders give to a setting, or `Ambiguous` if they disagree. A `None` among
/// them means that perhaps no policy applies, and counts as a contender without the setting.
fn agreed_value<'a>(
    contenders: &[Option<&'a Policy>],
    setting: SettingName,
    set_by: fn(&'a Name) -> SetBy<'a>,
) -> Setting<'a> {
    let Some(&first) = contenders.first() else {
        return Setting::Unset;
    };
    let value_in = |contender: Option<&'a Policy>| contender?.definition.get(setting.policy);
    let value = value_in(first);
    if contenders.iter().any(|other| value_in(*other) != value) {
        let names = contenders.iter().flatten().map(|policy| &policy.name);
        return Setting::Ambiguous(names.collect());
    }
    match (first, value) {
        (Some(policy), Some(value)) => Setting::Set(value, set_by(&policy.name)),
        _ => Setting::Unset,
    }
}
