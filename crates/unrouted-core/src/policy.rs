//! Which policy applies to an object, and what a setting comes to (`rabbit_policy`).

use std::fmt;

use pcre2::bytes::Regex;

use crate::{Applied, Exchange, Extent, Name, Policy, Queue, Table, Value, Vhost};

/// An exchange or a queue, as policies see it.
#[derive(Clone, Copy)]
pub(crate) struct Object<'a> {
    name: &'a [u8],
    /// `None` for an exchange.
    queue_type: Option<&'a [u8]>,
    arguments: Option<&'a Table>,
    applied: &'a Applied,
}

impl<'a> Object<'a> {
    pub(crate) fn exchange(name: &'a [u8], exchange: &'a Exchange) -> Self {
        Self { name, queue_type: None, arguments: exchange.arguments.as_ref(), applied: &exchange.policy }
    }

    pub(crate) fn queue(name: &'a [u8], queue: &'a Queue) -> Self {
        let queue_type = Some(queue.kind().unwrap_or(b"classic"));
        Self { name, queue_type, arguments: queue.arguments.as_ref(), applied: &queue.policy }
    }

    fn is_addressed_by(&self, policy: &Policy) -> bool {
        matches!(
            (&*policy.apply_to, self.queue_type),
            (b"all", _)
                | (b"exchanges", None)
                | (b"queues", Some(_))
                | (b"classic_queues", Some(b"classic"))
                | (b"quorum_queues", Some(b"quorum"))
                | (b"streams", Some(b"stream"))
        )
    }
}

/// A setting that an argument or a policy can give: its name in each.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Key {
    pub(crate) argument: &'static str,
    pub(crate) policy: &'static str,
}

pub(crate) const ALTERNATE: Key = Key { argument: "alternate-exchange", policy: "alternate-exchange" };
pub(crate) const DEAD_LETTER_EXCHANGE: Key = Key { argument: "x-dead-letter-exchange", policy: "dead-letter-exchange" };
pub(crate) const DEAD_LETTER_KEY: Key =
    Key { argument: "x-dead-letter-routing-key", policy: "dead-letter-routing-key" };

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Setting<'a> {
    Unset,
    Set(&'a Value, Origin<'a>),
    /// Any of these policies may be the one that applies, and they disagree.
    Ambiguous(Vec<&'a Name>),
    /// Not set by what was read, but the arguments or the policies were not read.
    Unseen,
}

impl<'a> Setting<'a> {
    pub(crate) fn name(&self) -> Option<(&'a Name, Origin<'a>)> {
        if let Self::Set(value, origin) = self { Some((value.as_text()?, *origin)) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Origin<'a> {
    Argument,
    Policy(&'a Name),
}

impl fmt::Display for Origin<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Argument => f.write_str("an argument"),
            Self::Policy(name) => write!(f, "policy {name}"),
        }
    }
}

/// Policies with their patterns compiled, highest priority first. `None` is a pattern that PCRE2 rejects.
struct Ranked<'a>(Vec<(&'a Policy, Option<Regex>)>);

impl<'a> Ranked<'a> {
    fn new(policies: &'a [Policy]) -> Self {
        let compile =
            |policy: &'a Policy| (policy, str::from_utf8(&policy.pattern).ok().and_then(|p| Regex::new(p).ok()));
        let mut ranked: Vec<_> = policies.iter().map(compile).collect();
        ranked
            .sort_by(|(left, _), (right, _)| right.priority.total_cmp(&left.priority).then(left.name.cmp(&right.name)));
        Self(ranked)
    }

    /// The policies that fit, and whether each certainly does.
    fn fitting(&self, object: Object<'_>) -> impl Iterator<Item = (&'a Policy, bool)> {
        self.0.iter().filter(move |(policy, _)| object.is_addressed_by(policy)).filter_map(move |(policy, pattern)| {
            match pattern.as_ref().and_then(|pattern| pattern.is_match(object.name).ok()) {
                Some(fits) => fits.then_some((*policy, true)),
                None => Some((*policy, false)),
            }
        })
    }

    /// Everything that may be the winner; `None` stands for no policy.
    fn contenders(&self, object: Object<'_>) -> Vec<Option<&'a Policy>> {
        let fitting: Vec<_> = self.fitting(object).collect();
        let best = fitting.iter().find(|(_, certain)| *certain).map(|(policy, _)| policy.priority);
        let leading = fitting.iter().filter(|(policy, _)| best.is_none_or(|best| policy.priority >= best));
        leading.map(|(policy, _)| Some(*policy)).chain(best.is_none().then_some(None)).collect()
    }
}

/// A vhost's policies.
pub(crate) struct Policies<'a> {
    regular: Ranked<'a>,
    operator: Ranked<'a>,
    read: bool,
}

impl<'a> Policies<'a> {
    pub(crate) fn new(vhost: &'a Vhost) -> Self {
        let read = vhost.known.policies != Extent::Unread;
        Self { regular: Ranked::new(&vhost.policies), operator: Ranked::new(&vhost.operator_policies), read }
    }

    /// The policies whose pattern and apply-to fit, highest priority first.
    fn fitting(&self, object: Object<'_>) -> Vec<&'a Policy> {
        self.regular.fitting(object).filter(|(_, certain)| *certain).map(|(policy, _)| policy).collect()
    }

    /// The broker's own word is trusted over our reading of the patterns.
    fn contenders(&self, object: Object<'_>) -> Vec<Option<&'a Policy>> {
        let reported = match object.applied {
            Applied::Nothing => Some(None),
            Applied::Policy(name) => {
                self.regular.0.iter().find(|(known, _)| known.name == *name).map(|(p, _)| Some(*p))
            }
            Applied::Unreported => None,
        };
        reported.map_or_else(|| self.regular.contenders(object), |winner| vec![winner])
    }

    /// What the argument says, or else the policy.
    pub(crate) fn setting(&self, object: Object<'a>, key: Key) -> Setting<'a> {
        if let Some(value) = object.arguments.and_then(|arguments| arguments.get(key.argument)) {
            return Setting::Set(value, Origin::Argument);
        }
        match self.by_policy(object, key) {
            Setting::Unset if object.arguments.is_none() => Setting::Unseen,
            setting => setting,
        }
    }

    pub(crate) fn by_policy(&self, object: Object<'_>, key: Key) -> Setting<'a> {
        if !self.read && *object.applied != Applied::Nothing {
            return Setting::Unseen;
        }
        agreed(&self.contenders(object), key)
    }

    pub(crate) fn by_operator_policy(&self, object: Object<'_>, key: Key) -> Setting<'a> {
        agreed(&self.operator.contenders(object), key)
    }

    /// The policies that tie for an object and disagree about a setting that no argument overrides.
    pub(crate) fn tied(&self, object: Object<'_>, key: Key) -> Vec<&'a Name> {
        let overridden = object.arguments.is_some_and(|arguments| arguments.get(key.argument).is_some());
        let fitting = self.fitting(object);
        let leading =
            fitting.iter().take_while(|policy| policy.priority == fitting[0].priority).map(|policy| Some(*policy));
        match agreed(&leading.collect::<Vec<_>>(), key) {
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
        let hidden = self.fitting(object).into_iter().find(|policy| policy.definition.get(key.policy).is_some())?;
        Some((hidden, winner))
    }
}

fn agreed<'a>(contenders: &[Option<&'a Policy>], key: Key) -> Setting<'a> {
    let value = |contender: &Option<&'a Policy>| contender.and_then(|policy| policy.definition.get(key.policy));
    let Some(first) = contenders.first() else { return Setting::Unset };
    if contenders.iter().any(|contender| value(contender) != value(first)) {
        return Setting::Ambiguous(contenders.iter().flatten().map(|policy| &policy.name).collect());
    }
    match (value(first), first) {
        (Some(value), Some(policy)) => Setting::Set(value, Origin::Policy(&policy.name)),
        _ => Setting::Unset,
    }
}
