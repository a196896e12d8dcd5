//! What the user has asked not to be told about.
//!
//! An *entry* is a rule's id, such as `dead-end-exchange`. That of `queue-loses-messages` can be
//! followed by *conditions*, which must all hold: `queue-loses-messages:vhost=shop:queue=cache.*`.

use crate::model::name::Name;
use crate::model::phrase::list_or;
use crate::model::rule::{Cause, Rule};

const EXAMPLE: &str = "queue-loses-messages:queue=cache.*";

/// The entries of `--ignore` and of the config file.
#[derive(Clone, Debug, Default)]
pub struct Ignores {
    entries: Vec<Entry>,
}

/// Why the conditions of an entry cannot be understood.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadIgnore(String);

#[derive(Clone, Debug, Default)]
struct Entry {
    /// As the user wrote it.
    text: String,
    rule: String,
    vhost: Option<String>,
    queue: Option<String>,
    cause: Option<String>,
}

impl Ignores {
    /// An entry that [`Self::check_conditions`] refuses ignores nothing.
    pub fn new(entries: &[String]) -> Self {
        let parsed = entries.iter().filter_map(|text| Entry::parse(text).ok());
        Self {
            entries: parsed.collect(),
        }
    }

    /// Fails if what follows the rule's id in this entry is not valid.
    pub fn check_conditions(entry: &str) -> Result<(), BadIgnore> {
        Entry::parse(entry).map(drop)
    }

    /// Whether a loss is ignored. `reason` is the id of its reason. An unroutable message reached
    /// no queue, so it is never covered.
    pub fn covers_loss(&self, vhost: Option<&Name>, queue: Option<&Name>, reason: &str) -> bool {
        self.entry_for_loss(vhost, queue, reason).is_some()
    }

    /// The first entry that ignores a loss, as the user wrote it.
    pub(crate) fn entry_for_loss(
        &self,
        vhost: Option<&Name>,
        queue: Option<&Name>,
        reason: &str,
    ) -> Option<&str> {
        if !is_queue_loss(reason) {
            return None;
        }
        let entry = self.entries.iter().find(|entry| {
            entry.rule == Rule::QueueLosesMessages.id()
                && holds(entry.vhost.as_deref(), vhost)
                && holds(entry.queue.as_deref(), queue)
                && entry.cause.as_ref().is_none_or(|cause| cause == reason)
        })?;
        Some(&entry.text)
    }

    /// Whether every finding of the rule with this id is ignored.
    pub(crate) fn covers_rule(&self, id: &str) -> bool {
        self.entries.iter().any(|entry| entry.text == id)
    }
}

/// The entry that ignores one loss of one queue. It is safe between a shell's single quotes.
pub(crate) fn entry_for_only(vhost: &Name, queue: &Name, reason: &str) -> String {
    let pattern = |name: &Name| -> String {
        let is_safe = |symbol: char| symbol.is_alphanumeric() || " ._-/:@#+".contains(symbol);
        let name = name.lossy();
        let symbols = name.chars();
        symbols
            .map(|it| if is_safe(it) { it } else { '?' })
            .collect()
    };
    // The broker never gives such a name twice.
    let queue = match queue.starts_with(b"amq.gen-") {
        true => "amq.gen-*".into(),
        false => pattern(queue),
    };
    let rule = Rule::QueueLosesMessages.id();
    format!(
        "{rule}:vhost={}:queue={queue}:cause={reason}",
        pattern(vhost)
    )
}

impl Entry {
    fn parse(text: &str) -> Result<Self, BadIgnore> {
        let mut entry = Self {
            text: text.into(),
            rule: text.into(),
            ..Self::default()
        };
        let Some((rule, conditions)) = text.split_once(':') else {
            return Ok(entry);
        };
        if rule != Rule::QueueLosesMessages.id() {
            return Err(BadIgnore(format!(
                "only the rule queue-loses-messages can have conditions, as in {EXAMPLE}"
            )));
        }
        entry.rule = rule.into();
        for condition in split_conditions(conditions) {
            entry.add_condition(&condition)?;
        }
        Ok(entry)
    }

    fn add_condition(&mut self, condition: &str) -> Result<(), BadIgnore> {
        let (field, value) = condition.split_once('=').unwrap_or_default();
        let place = match field {
            "vhost" => &mut self.vhost,
            "queue" => &mut self.queue,
            "cause" => &mut self.cause,
            _ => {
                return Err(BadIgnore(format!(
                    "{condition:?} is not a condition. Start it with queue=, vhost= or cause=, as \
                     in {EXAMPLE}"
                )));
            }
        };
        if value.is_empty() {
            return Err(BadIgnore(format!(
                "{field}= has no value. Give one, as in {EXAMPLE}"
            )));
        }
        if field == "cause" && !is_queue_loss(value) {
            let (first, last) = Cause::OF_QUEUE_LOSS.split_at(3);
            let first: Vec<&str> = first.iter().map(|cause| cause.id()).collect();
            return Err(BadIgnore(format!(
                "{value:?} is not a cause of a loss in a queue. Use {}, {}",
                first.join(", "),
                list_or(last.iter().map(|cause| cause.id()))
            )));
        }
        if place.replace(value.into()).is_some() {
            return Err(BadIgnore(format!(
                "{field}= is given twice. Write a separate entry for each"
            )));
        }
        Ok(())
    }
}

fn is_queue_loss(id: &str) -> bool {
    Cause::from_id(id).is_some_and(|cause| Cause::OF_QUEUE_LOSS.contains(&cause))
}

/// Names often have colons, so a colon starts a condition only if the next part has a `=`.
fn split_conditions(text: &str) -> Vec<String> {
    let mut conditions: Vec<String> = Vec::new();
    for part in text.split(':') {
        match conditions.last_mut() {
            Some(last) if !part.contains('=') => {
                last.push(':');
                last.push_str(part);
            }
            _ => conditions.push(part.into()),
        }
    }
    conditions
}

/// A loss whose place is not known matches no pattern.
fn holds(pattern: Option<&str>, name: Option<&Name>) -> bool {
    pattern.is_none_or(|pattern| name.is_some_and(|name| matches(pattern, &name.lossy())))
}

/// `*` stands for any characters, and `?` for one.
fn matches(pattern: &str, name: &str) -> bool {
    let name: Vec<char> = name.chars().collect();
    // `fits[n]` says whether the pattern so far matches the first `n` characters.
    let mut fits = vec![false; name.len() + 1];
    fits[0] = true;
    for symbol in pattern.chars() {
        if symbol == '*' {
            for length in 1..=name.len() {
                fits[length] |= fits[length - 1];
            }
            continue;
        }
        for length in (1..=name.len()).rev() {
            fits[length] = fits[length - 1] && (symbol == '?' || symbol == name[length - 1]);
        }
        fits[0] = false;
    }
    fits[name.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(conditions: &str, queue: Option<&str>, reason: &str) -> bool {
        let entry = format!("queue-loses-messages{conditions}");
        Ignores::check_conditions(&entry).unwrap();
        let vhost = queue.map(|_| Name::from("shop"));
        let queue = queue.map(Name::from);
        Ignores::new(&[entry]).covers_loss(vhost.as_ref(), queue.as_ref(), reason)
    }

    #[test]
    fn the_suggested_entry_ignores_that_loss_and_no_other() {
        let (shop, other) = (Name::from("shop"), Name::from("other"));
        for queue in ["cache", "*", "a:cause=b,c", "it's\x1b é:", "amq.gen-x1"] {
            let queue = Name::from(queue);
            let entry = entry_for_only(&shop, &queue, "expired");
            assert!(!entry.contains(['\'', ',', '\x1b']), "{entry}");
            let ignores = Ignores::new(&[entry]);
            assert!(ignores.covers_loss(Some(&shop), Some(&queue), "expired"));
            assert!(!ignores.covers_loss(Some(&shop), Some(&queue), "rejected"));
            assert!(!ignores.covers_loss(Some(&other), Some(&queue), "expired"));
            assert!(!ignores.covers_loss(Some(&shop), Some(&other), "expired"));
        }
    }

    #[test]
    fn a_loss_is_ignored_only_if_every_condition_holds() {
        let all = ":vhost=sh?p:queue=cache.*:cause=expired";
        assert!(covers(all, Some("cache.eu"), "expired"));
        assert!(!covers(all, Some("cache.eu"), "max-length"));
        assert!(!covers(all, Some("my.cache.eu"), "expired"));
        assert!(!covers(":vhost=/:queue=a", Some("a"), "expired"));
        assert!(!covers(":queue=cache", Some("cache2"), "expired"));
        assert!(covers(":queue=app:cache", Some("app:cache"), "rejected"));
    }

    #[test]
    fn a_loss_without_a_queue_is_ignored_only_by_an_entry_that_names_no_place() {
        assert!(!covers(":queue=*", None, "expired"));
        assert!(covers(":cause=expired", None, "expired"));
        assert!(covers("", None, "expired"));
        assert!(!covers("", None, "unroutable"));
    }

    #[test]
    fn a_mistake_in_a_condition_is_named() {
        for (entry, phrase) in [
            ("dead-binding:queue=a", "only the rule"),
            ("queue-loses-messages:cache", "\"cache\" is not a condition"),
            ("queue-loses-messages:queue=a:casue=x", "\"casue=x\""),
            ("queue-loses-messages:queue=", "has no value"),
            ("queue-loses-messages:cause=ttl", "or unexplained"),
            ("queue-loses-messages:queue=a:queue=b", "twice"),
        ] {
            let error = Ignores::check_conditions(entry).unwrap_err().to_string();
            assert!(error.contains(phrase), "{entry}: {error}");
        }
    }
}
