//! What the user has asked not to be told about.
//!
//! An *entry* is a rule's id, such as `dead-end-exchange`, or `*` for every rule. *Conditions* can
//! follow, which must all hold: `queue-loses-messages:vhost=shop:queue=cache.*`. Last comes the
//! user's reason, if there is one: `:reason=it is a cache`.

use std::fmt;

use crate::model::glob;
use crate::model::name::Name;
use crate::model::phrase::list_or;
use crate::model::rule::{Cause, Rule};

const EXAMPLE: &str = "queue-loses-messages:queue=cache.*";
const EVERY_RULE: &str = "*";

/// The entries of `--ignore` and of the config file.
#[derive(Clone, Debug, Default)]
pub struct Ignores {
    entries: Vec<Entry>,
}

/// Why the conditions of an entry cannot be understood.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadIgnore(String);

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Entry {
    /// As the user wrote it, without the reason.
    text: String,
    rule: String,
    vhost: Option<String>,
    exchange: Option<String>,
    queue: Option<String>,
    cause: Option<String>,
    reason: Option<String>,
}

/// What an entry is compared with: a finding, a loss or a gap.
#[derive(Clone, Copy, Default)]
pub(crate) struct Subject<'s> {
    pub(crate) rule: &'s str,
    pub(crate) vhost: Option<&'s Name>,
    pub(crate) exchange: Option<&'s Name>,
    pub(crate) queue: Option<&'s Name>,
    pub(crate) cause: Option<&'s str>,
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

    /// Whether a loss in a queue is ignored. `reason` is the id of its reason.
    pub fn covers_loss(&self, vhost: Option<&Name>, queue: Option<&Name>, reason: &str) -> bool {
        self.entry_for_loss(vhost, queue, reason).is_some()
    }

    /// Whether the unroutable messages of an exchange are ignored. That takes an entry which names
    /// the exchange, because to ignore a whole rule is to hide its advice, and not its figures.
    pub fn covers_drops(&self, vhost: &Name, exchange: &Name) -> bool {
        let subject = Subject {
            rule: Rule::LosingMessages.id(),
            vhost: Some(vhost),
            exchange: Some(exchange),
            ..Subject::default()
        };
        let mut entries = self.entries.iter();
        entries.any(|entry| entry.exchange.is_some() && entry.covers(subject))
    }

    /// Whether every finding of the rule is ignored: in this vhost, or else in all.
    pub fn covers_rule(&self, rule: Rule, vhost: Option<&Name>) -> bool {
        let subject = Subject {
            rule: rule.id(),
            vhost,
            ..Subject::default()
        };
        self.entry_for(subject).is_some()
    }

    pub(crate) fn entry_for_loss(
        &self,
        vhost: Option<&Name>,
        queue: Option<&Name>,
        reason: &str,
    ) -> Option<&Entry> {
        if !is_queue_loss(reason) {
            return None;
        }
        self.entry_for(Subject {
            rule: Rule::QueueLosesMessages.id(),
            vhost,
            exchange: None,
            queue,
            cause: Some(reason),
        })
    }

    /// The first entry that ignores the subject.
    pub(crate) fn entry_for(&self, subject: Subject<'_>) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.covers(subject))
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
        let (text, reason) = match text.split_once(":reason=") {
            Some((text, reason)) => (text, Some(reason.into())),
            None => (text, None),
        };
        let (rule, conditions) = match text.split_once(':') {
            Some((rule, conditions)) => (rule, split_conditions(conditions)),
            None => (text, Vec::new()),
        };
        let mut entry = Self {
            text: text.into(),
            rule: rule.into(),
            reason,
            ..Self::default()
        };
        for condition in &conditions {
            entry.add_condition(condition)?;
        }
        let names_a_place = [&entry.vhost, &entry.exchange, &entry.queue] != [&None; 3];
        if rule == EVERY_RULE && !names_a_place {
            let why = "this would ignore every finding. Name a rule, or a vhost, an exchange or a \
                       queue";
            return Err(BadIgnore(why.into()));
        }
        Ok(entry)
    }

    fn add_condition(&mut self, condition: &str) -> Result<(), BadIgnore> {
        let (field, value) = condition.split_once('=').unwrap_or_default();
        let place = match field {
            "vhost" => &mut self.vhost,
            "exchange" => &mut self.exchange,
            "queue" => &mut self.queue,
            "cause" => &mut self.cause,
            _ => {
                return Err(BadIgnore(format!(
                    "{condition:?} is not a condition. Start it with vhost=, exchange=, queue=, \
                     cause= or reason=, as in {EXAMPLE}"
                )));
            }
        };
        if value.is_empty() {
            return Err(BadIgnore(format!(
                "{field}= has no value. Give one, as in {EXAMPLE}"
            )));
        }
        if place.replace(value.into()).is_some() {
            return Err(BadIgnore(format!(
                "{field}= is given twice. Write a separate entry for each"
            )));
        }
        match field {
            "cause" => self.check_cause(value),
            _ => Ok(()),
        }
    }

    fn check_cause(&self, cause: &str) -> Result<(), BadIgnore> {
        if self.rule == Rule::QueueLosesMessages.id() && !is_queue_loss(cause) {
            let (first, last) = Cause::OF_QUEUE_LOSS.split_at(3);
            let first: Vec<&str> = first.iter().map(|cause| cause.id()).collect();
            return Err(BadIgnore(format!(
                "{cause:?} is not a cause of a loss in a queue. Use {}, {}",
                first.join(", "),
                list_or(last.iter().map(|cause| cause.id()))
            )));
        }
        if Cause::from_id(cause).is_none() {
            return Err(BadIgnore(format!(
                "{cause:?} is not a cause. Use the field `cause` of the finding, as JSON shows it"
            )));
        }
        Ok(())
    }

    fn covers(&self, subject: Subject<'_>) -> bool {
        (self.rule == subject.rule || self.rule == EVERY_RULE)
            && holds(self.vhost.as_deref(), subject.vhost)
            && holds(self.exchange.as_deref(), subject.exchange)
            && holds(self.queue.as_deref(), subject.queue)
            && (self.cause.is_none() || self.cause.as_deref() == subject.cause)
    }

    /// Whether it is only a rule's id, without a condition or a reason.
    pub(crate) fn is_plain(&self) -> bool {
        self.text == self.rule && self.reason.is_none()
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Name::from(self.text.as_str()).fmt(f)?;
        match &self.reason {
            Some(reason) => write!(f, " ({})", Name::from(reason.as_str()).bare()),
            None => Ok(()),
        }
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

/// What has no such name, as a loss whose queue is not known, matches no pattern.
fn holds(pattern: Option<&str>, name: Option<&Name>) -> bool {
    pattern.is_none_or(|pattern| name.is_some_and(|name| glob::matches(pattern, &name.lossy())))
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
            ("*:reason=noise", "every finding"),
            ("losing-messages:cause=typo", "is not a cause"),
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
