//! Migrates the identities that old releases stored as a finding's message.
//!
//! The sentences in this file are a file format, and must never be reworded. For the same reason
//! the file does not use `phrase`. `tests/data/old-identities` has baselines that hold them.
//!
//! An identity is what lets a baseline (a file of accepted findings) recognise a finding in a later
//! check. This release stores an [`Involved`] in place of the message.

use std::fmt::Display;

use super::involved::{Involved, ShortList};
use crate::model::name::Name;
use crate::model::rule::Rule;
use crate::model::topology::Destination;

const TRACING_LEFT_ON: &str = "a probe or a sample was cut off, and left tracing on at node ";
/// The one queue type that the messages did not call by its name.
const MQTT_IN_MESSAGES: &str = "MQTT QoS 0";
const MQTT_TYPE_NAME: &str = "mqtt_qos0";

/// The message that old releases stored as the identity of a finding. `None` if they had no message
/// for this rule.
pub(super) fn write(rule: Rule, involved: &Involved) -> Option<String> {
    let message = match involved {
        Involved::Policy(name) => format!("policy {name} {}", end_of_policy_message(rule)?),
        Involved::OperatorPolicy(name) => {
            format!("operator policy {name} {}", end_of_policy_message(rule)?)
        }
        Involved::Node(node) => format!("{TRACING_LEFT_ON}{}", node.bare()),
        Involved::TiedPolicies {
            policies,
            setting,
            objects,
        } => format!(
            "policies {} tie in priority for {} and disagree about {setting}, so it is ambiguous \
             which applies",
            write_list(policies),
            write_list(objects)
        ),
        Involved::HiddenPolicy {
            hidden,
            winner,
            setting,
            objects,
        } => format!(
            "policy {winner} hides policy {hidden}, so {setting} is not set for {}",
            write_list(objects)
        ),
        Involved::IneffectivePolicy {
            policy,
            is_operator_policy,
            queues,
            queue_type,
            unsupported,
            lost,
        } => {
            let operator = if *is_operator_policy { "operator " } else { "" };
            let queue_type = if queue_type == MQTT_TYPE_NAME {
                MQTT_IN_MESSAGES.to_owned()
            } else {
                queue_type.bare()
            };
            let mut message = format!(
                "{operator}policy {policy} does not apply to queues {}, because a {queue_type} \
                 queue does not support {}",
                write_list(queues),
                write_list(unsupported)
            );
            if !lost.first.is_empty() {
                message += &format!(", so it does not set {} either", write_list(lost));
            }
            message
        }
        Involved::Shovel(_)
        | Involved::StaticShovel(_)
        | Involved::Upstream(_)
        | Involved::UpstreamSet(_)
        | Involved::Resource(_) => return None,
    };
    Some(message)
}

fn end_of_policy_message(rule: Rule) -> Option<&'static str> {
    match rule {
        Rule::MissingPolicy => Some("is expected, and is not there"),
        Rule::DifferentPolicy => Some("is not as expected"),
        Rule::ExtraPolicy => Some("is there, and is not expected"),
        _ => None,
    }
}

fn write_list<T: Display>(list: &ShortList<T>) -> String {
    let mut parts: Vec<String> = list.first.iter().map(T::to_string).collect();
    if list.more > 0 {
        parts.push(format!("{} more", list.more));
    }
    match parts.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => parts.concat(),
    }
}

/// What an old message involves. `None` if the text is not an old message of this rule.
pub(super) fn parse(rule: Rule, message: &str) -> Option<Involved> {
    let mut parser = MessageParser { rest: message };
    let involved = match rule {
        Rule::MissingPolicy | Rule::DifferentPolicy | Rule::ExtraPolicy => parser.policy()?,
        Rule::PolicyTie => parser.tied_policies()?,
        Rule::HiddenPolicy => parser.hidden_policy()?,
        Rule::IneffectivePolicy => parser.ineffective_policy()?,
        Rule::TracingLeftOn => Involved::Node(unescape(message.strip_prefix(TRACING_LEFT_ON)?)?),
        _ => return None,
    };
    // The result must give the same message again. So a mistake in parsing can never make a
    // baseline accept a finding that it did not accept before.
    if write(rule, &involved)? != message {
        return None;
    }
    Some(involved)
}

/// Takes a message apart from left to right. The words after the last name are not read.
struct MessageParser<'m> {
    rest: &'m str,
}

impl MessageParser<'_> {
    fn policy(&mut self) -> Option<Involved> {
        if self.skip("operator ") {
            Some(Involved::OperatorPolicy(self.name_after("policy ")?))
        } else {
            Some(Involved::Policy(self.name_after("policy ")?))
        }
    }

    fn tied_policies(&mut self) -> Option<Involved> {
        let policies = self.list_after("policies ", Self::name)?;
        let objects = self.list_after(" tie in priority for ", Self::object)?;
        let setting = self.name_after(" and disagree about ")?;
        Some(Involved::TiedPolicies {
            policies,
            setting,
            objects,
        })
    }

    fn hidden_policy(&mut self) -> Option<Involved> {
        let winner = self.name_after("policy ")?;
        let hidden = self.name_after(" hides policy ")?;
        let setting = self.name_after(", so ")?;
        let objects = self.list_after(" is not set for ", Self::object)?;
        Some(Involved::HiddenPolicy {
            hidden,
            winner,
            setting,
            objects,
        })
    }

    fn ineffective_policy(&mut self) -> Option<Involved> {
        let is_operator_policy = self.skip("operator ");
        let policy = self.name_after("policy ")?;
        let queues = self.list_after(" does not apply to queues ", Self::name)?;
        let queue_type = self.queue_type()?;
        let unsupported = self.list_after("does not support ", Self::name)?;
        let lost = self.list_after(", so it does not set ", Self::name);
        Some(Involved::IneffectivePolicy {
            policy,
            is_operator_policy,
            queues,
            queue_type,
            unsupported,
            lost: lost.unwrap_or_default(),
        })
    }

    fn queue_type(&mut self) -> Option<Name> {
        let from_type = self.rest.strip_prefix(", because a ")?;
        let (queue_type, rest) = from_type.split_once(" queue ")?;
        self.rest = rest;
        if queue_type == MQTT_IN_MESSAGES {
            return Some(MQTT_TYPE_NAME.into());
        }
        unescape(queue_type)
    }

    /// Reads `a`, `a, b and c`, or `a, b, c, d, e and 7 more`.
    fn list_after<T>(
        &mut self,
        words: &str,
        item: fn(&mut Self) -> Option<T>,
    ) -> Option<ShortList<T>> {
        let mut first = vec![self.after(words, item)?];
        while let Some(next) = self.after(", ", item) {
            first.push(next);
        }
        if let Some(last) = self.after(" and ", item) {
            first.push(last);
        }
        let more = self.after(" and ", Self::number_of_more).unwrap_or(0);
        Some(ShortList { first, more })
    }

    /// Reads the 7 in `7 more`.
    fn number_of_more(&mut self) -> Option<usize> {
        let (number, rest) = self.rest.split_once(" more")?;
        self.rest = rest;
        number.parse().ok()
    }

    /// Reads `queue "a"` or `exchange "a"`.
    fn object(&mut self) -> Option<Destination> {
        match self.name_after("queue ") {
            Some(name) => Some(Destination::queue(name)),
            None => self.name_after("exchange ").map(Destination::exchange),
        }
    }

    fn name_after(&mut self, words: &str) -> Option<Name> {
        self.after(words, Self::name)
    }

    /// Reads a name in double quotes.
    fn name(&mut self) -> Option<Name> {
        let text = self.rest.strip_prefix('"')?;
        let mut characters = text.char_indices();
        while let Some((position, character)) = characters.next() {
            if character == '\\' {
                characters.next();
            } else if character == '"' {
                self.rest = &text[position + 1..];
                return unescape(&text[..position]);
            }
        }
        None
    }

    /// Reads these words and then an item. It reads nothing unless both are there.
    fn after<T>(&mut self, words: &str, item: fn(&mut Self) -> Option<T>) -> Option<T> {
        let mut attempt = Self {
            rest: self.rest.strip_prefix(words)?,
        };
        let found = item(&mut attempt)?;
        self.rest = attempt.rest;
        Some(found)
    }

    /// Reads these words if they come next, and says whether they did.
    fn skip(&mut self, words: &str) -> bool {
        self.after(words, |_| Some(())).is_some()
    }
}

/// The reverse of [`crate::model::name::escape`].
fn unescape(mut text: &str) -> Option<Name> {
    let mut bytes = Vec::new();
    while let Some((plain, escaped)) = text.split_once('\\') {
        bytes.extend(plain.bytes());
        let (letter, rest) = escaped.split_at_checked(1)?;
        text = rest;
        match letter {
            "0" => bytes.push(b'\0'),
            "t" => bytes.push(b'\t'),
            "r" => bytes.push(b'\r'),
            "n" => bytes.push(b'\n'),
            "x" => {
                let (hex, rest) = text.split_at_checked(2)?;
                bytes.push(u8::from_str_radix(hex, 16).ok()?);
                text = rest;
            }
            "u" => {
                let (hex, rest) = text.strip_prefix('{')?.split_once('}')?;
                let character = char::from_u32(u32::from_str_radix(hex, 16).ok()?)?;
                bytes.extend(character.to_string().bytes());
                text = rest;
            }
            quote_or_backslash => bytes.extend(quote_or_backslash.bytes()),
        }
    }
    bytes.extend(text.bytes());
    Some(bytes.into())
}

#[cfg(test)]
mod tests;
