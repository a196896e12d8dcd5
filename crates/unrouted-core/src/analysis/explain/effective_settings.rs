//! A queue's settings in force, in words, for a front end that lists them.

use std::fmt::Display;

use super::Outline;
use crate::model::name::Name;
use crate::model::phrase::{count, list_or, milliseconds};
use crate::routing::policy::{DEAD_LETTER_EXCHANGE, DEAD_LETTER_KEY, Setting};
use crate::routing::queue::{DeadLetterStrategy, Overflow, names};

/// One setting that is in force, or that may be.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct EffectiveSetting {
    /// Its key in a policy, or else the name of its argument.
    pub name: &'static str,
    /// `None` if the value is not known.
    pub value: Option<String>,
    /// What sets the value, or why that is not known.
    pub origin: String,
}

impl Outline<'_, '_> {
    /// Leaves out the settings that are known not to be set.
    #[doc(hidden)]
    pub fn effective_settings(self, queue: &Name) -> Vec<EffectiveSetting> {
        let Some(settings) = self.prepared.router.queue_settings(queue) else {
            return Vec::new();
        };
        let strategy = |strategy| match strategy {
            DeadLetterStrategy::AtMostOnce => "at-most-once",
            DeadLetterStrategy::AtLeastOnce if settings.dead_letters_at_least_once() => {
                "at-least-once"
            }
            DeadLetterStrategy::AtLeastOnce => {
                "at-least-once, which has no effect without reject-publish and a dead-letter \
                 exchange"
            }
        };
        let messages = |number: u64| count(number as usize, "message");
        let bytes = |number: u64| count(number as usize, "byte");
        let all = [
            describe(names::MAX_LENGTH.policy, &settings.max_length, messages),
            describe(names::MAX_BYTES.policy, &settings.max_bytes, bytes),
            describe(names::OVERFLOW.policy, &settings.overflow, overflow_name),
            describe(names::TTL.policy, &settings.ttl, milliseconds),
            describe(names::EXPIRES.policy, &settings.expires, milliseconds),
            as_written(names::DELIVERY_LIMIT.policy, &settings.delivery_limit),
            as_written(DEAD_LETTER_EXCHANGE.policy, &settings.dead_letter_exchange),
            as_written(DEAD_LETTER_KEY.policy, &settings.dead_letter_key),
            describe(
                names::DEAD_LETTER_STRATEGY.policy,
                &settings.dead_letter_strategy,
                strategy,
            ),
            describe(names::MAX_AGE.policy, &settings.max_age, Name::bare),
            as_written(
                names::SINGLE_ACTIVE_CONSUMER,
                &settings.single_active_consumer,
            ),
        ];
        all.into_iter().flatten().collect()
    }
}

fn overflow_name(overflow: Overflow) -> &'static str {
    match overflow {
        Overflow::DropHead => "drop-head",
        Overflow::RejectPublish => "reject-publish",
        Overflow::RejectPublishDlx => "reject-publish-dlx",
    }
}

fn as_written<T: Copy + Display>(
    name: &'static str,
    setting: &Setting<'_, T>,
) -> Option<EffectiveSetting> {
    describe(name, setting, |value| value)
}

fn describe<T: Copy, Words: Display>(
    name: &'static str,
    setting: &Setting<'_, T>,
    in_words: impl Fn(T) -> Words,
) -> Option<EffectiveSetting> {
    let origin = match setting {
        Setting::Unset => return None,
        Setting::Set(_, set_by) => set_by.to_string(),
        Setting::Ambiguous(policies) => {
            format!("it depends on whether policy {} applies", list_or(policies))
        }
        Setting::Unseen => "the arguments, the policies or the version were not read".into(),
    };
    Some(EffectiveSetting {
        name,
        value: setting.value().map(|value| in_words(value).to_string()),
        origin,
    })
}
