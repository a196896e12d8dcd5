//! A setting of an exchange or a queue: its names, its value, and what sets it.

use std::fmt;

use crate::model::name::Name;
use crate::model::value::Value;

/// The two names of one setting.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct SettingName {
    /// The name among the arguments of a declaration.
    pub(crate) argument: &'static str,
    /// The name in a policy's definition.
    pub(crate) policy: &'static str,
}

impl SettingName {
    /// The name that the user wrote, its value and its place: `argument x-max-length = 5`, or
    /// `max-length = 5 in policy "cap"`.
    pub(crate) fn cite(self, value: impl fmt::Display, set_by: SetBy<'_>) -> String {
        match set_by {
            SetBy::Argument | SetBy::Source => format!("argument {} = {value}", self.argument),
            SetBy::Policy(_) | SetBy::OperatorPolicy(_) => {
                format!("{} = {value} in {set_by}", self.policy)
            }
            SetBy::Vhost | SetBy::Version => format!("{} = {value} by {set_by}", self.policy),
        }
    }
}

pub(crate) const ALTERNATE: SettingName = SettingName {
    argument: "alternate-exchange",
    policy: "alternate-exchange",
};
pub(crate) const DEAD_LETTER_EXCHANGE: SettingName = SettingName {
    argument: "x-dead-letter-exchange",
    policy: "dead-letter-exchange",
};
pub(crate) const DEAD_LETTER_KEY: SettingName = SettingName {
    argument: "x-dead-letter-routing-key",
    policy: "dead-letter-routing-key",
};

/// What is known about the value of one setting.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Setting<'a, T = &'a Value> {
    Unset,
    Set(T, SetBy<'a>),
    /// Any of these policies may be the one that applies, and they disagree.
    Ambiguous(Vec<&'a Name>),
    /// Nothing that was read sets it, but the arguments or the policies were not read.
    Unseen,
}

impl<'a, T: Copy> Setting<'a, T> {
    pub(crate) fn value(&self) -> Option<T> {
        match self {
            Self::Set(value, _) => Some(*value),
            _ => None,
        }
    }

    /// Converts the value with `parse`. A value that `parse` rejects counts as not set.
    pub(crate) fn and_then<U>(self, parse: impl Fn(T) -> Option<U>) -> Setting<'a, U> {
        match self {
            Self::Set(value, set_by) => match parse(value) {
                Some(parsed) => Setting::Set(parsed, set_by),
                None => Setting::Unset,
            },
            Self::Unset => Setting::Unset,
            Self::Ambiguous(policies) => Setting::Ambiguous(policies),
            Self::Unseen => Setting::Unseen,
        }
    }

    /// This setting if it is set or ambiguous, and otherwise `fallback`. The one exception:
    /// `Unseen` stays if the fallback is `Unset`, because what was not read may still set a value.
    pub(crate) fn or(self, fallback: Self) -> Self {
        match (self, fallback) {
            (Self::Unseen, Self::Unset) => Self::Unseen,
            (Self::Unset | Self::Unseen, fallback) => fallback,
            (preferred, _) => preferred,
        }
    }
}

impl<'a> Setting<'a> {
    /// The value as a name, such as that of an exchange, and what sets it.
    pub(crate) fn name(&self) -> Option<(&'a Name, SetBy<'a>)> {
        match self {
            Self::Set(value, set_by) => Some((value.as_text()?, *set_by)),
            _ => None,
        }
    }
}

/// Where the value of a setting comes from. `Display` writes the words that follow "set by".
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum SetBy<'a> {
    Argument,
    Policy(&'a Name),
    OperatorPolicy(&'a Name),
    /// The vhost's default queue type.
    Vhost,
    /// The default of this version of RabbitMQ.
    Version,
    /// The broker or file that was read states the value, but not where it comes from.
    Source,
}

impl fmt::Display for SetBy<'_> {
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
