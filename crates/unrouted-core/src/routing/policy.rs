//! Which policy applies to an object, and what a setting comes to (`rabbit_policy`).

use std::fmt;

use pcre2::bytes::Regex;

use crate::model::name::Name;
use crate::model::topology::{Applied, Exchange, Extent, Policy, Queue, Release, Vhost};
use crate::model::value::{Table, Value};
use crate::routing::queue::{QueueType, is_unsupported};

/// An exchange or a queue, as policies see it.
#[derive(Clone, Copy)]
pub(crate) struct Object<'a> {
    name: &'a [u8],
    /// `None` for an exchange.
    queue_type: Option<QueueType<'a>>,
    /// False for a queue that is only taken to be classic.
    is_type_known: bool,
    arguments: Option<&'a Table>,
    applied: &'a Applied,
}

impl<'a> Object<'a> {
    pub(crate) fn exchange(name: &'a [u8], exchange: &'a Exchange) -> Self {
        Self {
            name,
            queue_type: None,
            is_type_known: true,
            arguments: exchange.arguments.as_ref(),
            applied: &exchange.policy,
        }
    }

    pub(crate) fn queue(name: &'a [u8], queue: &'a Queue, vhost: &'a Vhost) -> Self {
        let kind = vhost.queue_type(queue).value();
        let queue_type = Some(kind.unwrap_or(QueueType::Classic));
        Self {
            name,
            queue_type,
            is_type_known: kind.is_some(),
            arguments: queue.arguments.as_ref(),
            applied: &queue.policy,
        }
    }

    fn is_addressed_by(&self, policy: &Policy) -> bool {
        matches!(
            (&*policy.apply_to, self.queue_type),
            (b"all", _)
                | (b"exchanges", None)
                | (b"queues", Some(_))
                | (b"classic_queues", Some(QueueType::Classic))
                | (b"quorum_queues", Some(QueueType::Quorum))
                | (b"streams", Some(QueueType::Stream))
                | (b"qos0_queues", Some(QueueType::MqttQos0))
        )
    }

    /// The keys of a policy that keep it from applying to this object.
    fn unsupported(self, policy: &Policy, release: Option<Release>) -> impl Iterator<Item = &Name> {
        let kind = if self.is_type_known {
            self.queue_type
        } else {
            None
        };
        let keys = policy.definition.iter().map(|(key, _)| key);
        keys.filter(move |key| kind.is_some_and(|kind| is_unsupported(key, kind, release)))
    }
}

/// A setting that an argument or a policy can give: its name in each.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Key {
    pub(crate) argument: &'static str,
    pub(crate) policy: &'static str,
}

pub(crate) const ALTERNATE: Key = Key {
    argument: "alternate-exchange",
    policy: "alternate-exchange",
};
pub(crate) const DEAD_LETTER_EXCHANGE: Key = Key {
    argument: "x-dead-letter-exchange",
    policy: "dead-letter-exchange",
};
pub(crate) const DEAD_LETTER_KEY: Key = Key {
    argument: "x-dead-letter-routing-key",
    policy: "dead-letter-routing-key",
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Setting<'a, T = &'a Value> {
    Unset,
    Set(T, Origin<'a>),
    /// Any of these policies may be the one that applies, and they disagree.
    Ambiguous(Vec<&'a Name>),
    /// Not set by what was read, but the arguments or the policies were not read.
    Unseen,
}

impl<'a, T: Copy> Setting<'a, T> {
    pub(crate) fn value(&self) -> Option<T> {
        if let Self::Set(value, _) = self {
            Some(*value)
        } else {
            None
        }
    }

    /// A value that `read` makes nothing of sets nothing.
    pub(crate) fn and_then<U>(self, read: impl Fn(T) -> Option<U>) -> Setting<'a, U> {
        match self {
            Self::Set(value, origin) => {
                read(value).map_or(Setting::Unset, |value| Setting::Set(value, origin))
            }
            Self::Unset => Setting::Unset,
            Self::Ambiguous(policies) => Setting::Ambiguous(policies),
            Self::Unseen => Setting::Unseen,
        }
    }

    /// This one if it says anything, or else the weaker one. What was read counts before what was not.
    pub(crate) fn or(self, weaker: Self) -> Self {
        match (self, weaker) {
            (Self::Unseen, Self::Unset) => Self::Unseen,
            (Self::Unset | Self::Unseen, weaker) => weaker,
            (stronger, _) => stronger,
        }
    }
}

impl<'a> Setting<'a> {
    pub(crate) fn name(&self) -> Option<(&'a Name, Origin<'a>)> {
        if let Self::Set(value, origin) = self {
            Some((value.as_text()?, *origin))
        } else {
            None
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Origin<'a> {
    Argument,
    Policy(&'a Name),
    OperatorPolicy(&'a Name),
    /// The vhost's default queue type.
    Vhost,
    /// What the broker does when nothing is set.
    Version,
    /// The source states the value, and not where it comes from.
    Source,
}

impl fmt::Display for Origin<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Argument => f.write_str("an argument"),
            Self::Policy(name) => write!(f, "policy {name}"),
            Self::OperatorPolicy(name) => write!(f, "operator policy {name}"),
            Self::Vhost => f.write_str("the vhost's default"),
            Self::Version => f.write_str("RabbitMQ's default"),
            Self::Source => f.write_str("its declaration"),
        }
    }
}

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

/// Policies with their patterns compiled, highest priority first. `None` is a pattern that PCRE2 rejects.
struct Ranked<'a> {
    policies: Vec<(&'a Policy, Option<Regex>)>,
    release: Option<Release>,
}

/// `None` if the pattern cannot be evaluated here.
fn is_match(pattern: Option<&Regex>, object: Object<'_>) -> Option<bool> {
    pattern?.is_match(object.name).ok()
}

impl<'a> Ranked<'a> {
    fn new(policies: &'a [Policy], release: Option<Release>) -> Self {
        let compile = |policy: &'a Policy| {
            (
                policy,
                str::from_utf8(&policy.pattern)
                    .ok()
                    .and_then(|p| Regex::new(p).ok()),
            )
        };
        let mut policies: Vec<_> = policies.iter().map(compile).collect();
        policies.sort_by(|(left, _), (right, _)| {
            right
                .priority
                .total_cmp(&left.priority)
                .then(left.name.cmp(&right.name))
        });
        Self { policies, release }
    }

    fn is_supported(&self, policy: &Policy, object: Object<'_>) -> bool {
        object.unsupported(policy, self.release).next().is_none()
    }

    /// The policies that fit, and whether each certainly does.
    fn fitting(&self, object: Object<'_>) -> impl Iterator<Item = (&'a Policy, bool)> {
        let addressed = self
            .policies
            .iter()
            .filter(move |(policy, _)| object.is_addressed_by(policy));
        addressed.filter_map(move |(policy, pattern)| {
            let matches = is_match(pattern.as_ref(), object);
            let may_fit = matches != Some(false) && self.is_supported(policy, object);
            may_fit.then_some((*policy, matches.is_some()))
        })
    }

    /// The policies that would fit, but for a key that the object's type does not support.
    fn passed_over(&self, object: Object<'_>) -> impl Iterator<Item = &'a Policy> {
        let is_passed_over = move |(policy, pattern): &&(&Policy, Option<Regex>)| {
            object.is_addressed_by(policy)
                && !self.is_supported(policy, object)
                && is_match(pattern.as_ref(), object) == Some(true)
        };
        self.policies
            .iter()
            .filter(is_passed_over)
            .map(|(policy, _)| *policy)
    }

    /// Everything that may be the winner; `None` stands for no policy.
    fn contenders(&self, object: Object<'_>) -> Vec<Option<&'a Policy>> {
        let fitting: Vec<_> = self.fitting(object).collect();
        let best = fitting
            .iter()
            .find(|(_, certain)| *certain)
            .map(|(policy, _)| policy.priority);
        let leading = fitting
            .iter()
            .filter(|(policy, _)| best.is_none_or(|best| policy.priority >= best));
        leading
            .map(|(policy, _)| Some(*policy))
            .chain(best.is_none().then_some(None))
            .collect()
    }
}

/// The policy and the operator policy of one object, or all that may be.
pub(crate) struct InForce<'a> {
    /// `None` if the policies were not read.
    regular: Option<Vec<Option<&'a Policy>>>,
    operator: Vec<Option<&'a Policy>>,
}

impl<'a> InForce<'a> {
    pub(crate) fn regular(&self, key: Key) -> Setting<'a> {
        self.regular.as_ref().map_or(Setting::Unseen, |contenders| {
            agreed(contenders, key, Origin::Policy)
        })
    }

    pub(crate) fn operator(&self, key: Key) -> Setting<'a> {
        agreed(&self.operator, key, Origin::OperatorPolicy)
    }
}

/// A policy that would apply to a queue, if the queue's type supported all of its keys.
pub(crate) struct Ineffective<'a> {
    pub(crate) policy: &'a Policy,
    pub(crate) policy_kind: PolicyKind,
    pub(crate) queue_type: QueueType<'a>,
    pub(crate) unsupported: Vec<&'a Name>,
    /// Its other keys, less those that the policy which applies instead has too.
    pub(crate) lost: Vec<&'a Name>,
}

impl Ineffective<'_> {
    /// Whether it has settings that the queue could take, and another policy gives them all.
    pub(crate) fn is_replaced(&self) -> bool {
        self.lost.is_empty() && self.policy.definition.iter().len() > self.unsupported.len()
    }
}

/// A vhost's policies.
pub(crate) struct Policies<'a> {
    regular: Ranked<'a>,
    operator: Ranked<'a>,
    read: bool,
    pub(crate) release: Option<Release>,
}

impl<'a> Policies<'a> {
    pub(crate) fn new(vhost: &'a Vhost, release: Option<Release>) -> Self {
        Self {
            regular: Ranked::new(&vhost.policies, release),
            operator: Ranked::new(&vhost.operator_policies, release),
            read: vhost.known.policies != Extent::Unread,
            release,
        }
    }

    fn ranked(&self, kind: PolicyKind) -> &Ranked<'a> {
        match kind {
            PolicyKind::Regular => &self.regular,
            PolicyKind::Operator => &self.operator,
        }
    }

    /// The policies whose pattern, apply-to and keys fit, highest priority first.
    fn fitting(&self, object: Object<'_>) -> Vec<&'a Policy> {
        self.regular
            .fitting(object)
            .filter(|(_, certain)| *certain)
            .map(|(policy, _)| policy)
            .collect()
    }

    pub(crate) fn fits(&self, kind: PolicyKind, policy: &Policy, object: Object<'_>) -> bool {
        self.ranked(kind)
            .fitting(object)
            .any(|(fitting, _)| fitting.name == policy.name)
    }

    /// The broker's own word is trusted over our reading of the patterns.
    fn contenders(&self, object: Object<'_>) -> Vec<Option<&'a Policy>> {
        let reported = match object.applied {
            Applied::Nothing => Some(None),
            Applied::Policy(name) => self
                .regular
                .policies
                .iter()
                .find(|(known, _)| known.name == *name)
                .map(|(p, _)| Some(*p)),
            Applied::Unreported => None,
        };
        reported.map_or_else(|| self.regular.contenders(object), |winner| vec![winner])
    }

    fn known_contenders(&self, object: Object<'_>) -> Option<Vec<Option<&'a Policy>>> {
        (self.read || *object.applied == Applied::Nothing).then(|| self.contenders(object))
    }

    pub(crate) fn in_force(&self, object: Object<'_>) -> InForce<'a> {
        InForce {
            regular: self.known_contenders(object),
            operator: self.operator.contenders(object),
        }
    }

    /// Of each kind of policy, the best one that is passed over, unless the one that applies outranks it anyway.
    pub(crate) fn ineffective(&self, object: Object<'a>) -> Vec<Ineffective<'a>> {
        let Some(queue_type) = object.queue_type else {
            return Vec::new();
        };
        let mut found = Vec::new();
        for policy_kind in [PolicyKind::Regular, PolicyKind::Operator] {
            let Some(policy) = self.ranked(policy_kind).passed_over(object).next() else {
                continue;
            };
            let contenders = match policy_kind {
                PolicyKind::Regular => self.contenders(object),
                PolicyKind::Operator => self.operator.contenders(object),
            };
            let winner = contenders.into_iter().flatten().next();
            // 3.8 checks the keys only of a queue that exists, so it gives a new queue the policy all the same.
            if winner.is_some_and(|winner| {
                winner.priority > policy.priority || winner.name == policy.name
            }) {
                continue;
            }
            let unsupported: Vec<&Name> = object.unsupported(policy, self.release).collect();
            let is_lost = |key: &&Name| {
                !unsupported.contains(key)
                    && winner.is_none_or(|winner| winner.definition.get(&***key).is_none())
            };
            let lost = policy
                .definition
                .iter()
                .map(|(key, _)| key)
                .filter(is_lost)
                .collect();
            found.push(Ineffective {
                policy,
                policy_kind,
                queue_type,
                unsupported,
                lost,
            });
        }
        found
    }

    /// What the argument says, or else the policy.
    pub(crate) fn setting(&self, object: Object<'a>, key: Key) -> Setting<'a> {
        if let Some(value) = object
            .arguments
            .and_then(|arguments| arguments.get(key.argument))
        {
            return Setting::Set(value, Origin::Argument);
        }
        match self
            .known_contenders(object)
            .map(|contenders| agreed(&contenders, key, Origin::Policy))
        {
            Some(Setting::Unset) if object.arguments.is_none() => Setting::Unseen,
            Some(setting) => setting,
            None => Setting::Unseen,
        }
    }

    /// The policies that tie for an object and disagree about a setting that no argument overrides.
    pub(crate) fn tied(&self, object: Object<'_>, key: Key) -> Vec<&'a Name> {
        let overridden = object
            .arguments
            .is_some_and(|arguments| arguments.get(key.argument).is_some());
        let fitting = self.fitting(object);
        let leading = fitting
            .iter()
            .take_while(|policy| policy.priority == fitting[0].priority)
            .map(|policy| Some(*policy));
        match agreed(&leading.collect::<Vec<_>>(), key, Origin::Policy) {
            Setting::Ambiguous(policies) if !overridden => policies,
            _ => Vec::new(),
        }
    }

    /// A policy that fits and has the setting, and the one that applies instead and lacks it.
    pub(crate) fn hidden(&self, object: Object<'a>, key: Key) -> Option<(&'a Policy, &'a Policy)> {
        if self.setting(object, key) != Setting::Unset {
            return None;
        }
        let winner = self.contenders(object).into_iter().flatten().next()?;
        let hidden = self
            .fitting(object)
            .into_iter()
            .find(|policy| policy.definition.get(key.policy).is_some())?;
        Some((hidden, winner))
    }
}

fn agreed<'a>(
    contenders: &[Option<&'a Policy>],
    key: Key,
    origin: fn(&'a Name) -> Origin<'a>,
) -> Setting<'a> {
    let value = |contender: &Option<&'a Policy>| {
        contender.and_then(|policy| policy.definition.get(key.policy))
    };
    let Some(first) = contenders.first() else {
        return Setting::Unset;
    };
    if contenders
        .iter()
        .any(|contender| value(contender) != value(first))
    {
        return Setting::Ambiguous(
            contenders
                .iter()
                .flatten()
                .map(|policy| &policy.name)
                .collect(),
        );
    }
    match (value(first), first) {
        (Some(value), Some(policy)) => Setting::Set(value, origin(&policy.name)),
        _ => Setting::Unset,
    }
}
