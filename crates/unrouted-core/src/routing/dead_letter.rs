//! Where a message goes after it expires in a queue, is rejected, or is pushed out
//! (`rabbit_dead_letter`).

use crate::model::name::Name;
use crate::model::value::{Table, Value};
use crate::routing::policy::{SetBy, Setting};
use crate::routing::route::{Message, Overlay, Route, Router};

/// Where one queue sends its dead letters.
#[derive(Clone, Copy)]
pub(crate) struct DeadLetterTarget<'a> {
    pub(crate) queue: &'a Name,
    pub(crate) exchange: &'a Name,
    /// The argument or policy that gives the queue this exchange.
    pub(crate) origin: SetBy<'a>,
    /// The dead-letter routing key. Without one, a message keeps the keys that it came with.
    pub(crate) key: Option<&'a Name>,
}

/// A message as the broker publishes it to a dead-letter exchange.
#[derive(Clone)]
pub(crate) struct DeadLetter {
    pub(crate) exchange: Name,
    pub(crate) key: Name,
    pub(crate) headers: Table,
}

impl DeadLetter {
    pub(crate) fn message(&self) -> Message<'_> {
        Message {
            exchange: &self.exchange,
            routing_key: &self.key,
            headers: &self.headers,
        }
    }

    /// Where the dead letter goes, by the declared bindings as `overlay` changes them.
    pub(crate) fn route<'r>(&self, router: &'r Router<'_>, overlay: &'r Overlay) -> Route<'r> {
        router.follow(&self.message(), overlay)
    }
}

impl DeadLetterTarget<'_> {
    /// The dead letter that `message` becomes if a consumer rejects it. Another reason makes a
    /// difference only to a headers exchange that tests the reason.
    pub(crate) fn letter(&self, message: &Message<'_>) -> DeadLetter {
        self.letter_for(message, "rejected")
    }

    /// The dead letter that `message` becomes, with the headers that say where and why it died.
    pub(crate) fn letter_for(&self, message: &Message<'_>, reason: &str) -> DeadLetter {
        let mut headers: Vec<(Name, Value)> = message.headers.iter().cloned().collect();
        let key = match self.key {
            Some(key) => {
                // A dead-letter routing key replaces the keys in CC and BCC too.
                headers.retain(|(name, _)| name != "CC" && name != "BCC");
                key.clone()
            }
            None => message.routing_key.into(),
        };
        let death_fields = [
            ("queue", &**self.queue),
            ("exchange", message.exchange),
            ("reason", reason.as_bytes()),
        ];
        // A message with `x-death` has died before, and keeps its `x-first-death-` headers. The
        // `x-last-death-` headers are replaced at each death.
        let prefixes: &[&str] = match message.headers.get("x-death") {
            Some(_) => &["x-last-death"],
            None => &["x-first-death", "x-last-death"],
        };
        headers.retain(|(name, _)| name != "x-death" && !name.starts_with(b"x-last-death-"));
        for prefix in prefixes {
            for (field, value) in death_fields {
                headers.push((format!("{prefix}-{field}").into(), Value::text(value)));
            }
        }
        // The broker lists each death in this header. Here it is only present, and left empty.
        headers.push(("x-death".into(), Value::Array(Vec::new())));
        DeadLetter {
            exchange: self.exchange.clone(),
            key,
            headers: Table::from(headers).sorted(),
        }
    }
}

impl<'a> Router<'a> {
    /// A queue's dead-letter exchange, or why it is not known.
    pub(crate) fn dead_letter_setting(&self, queue: &[u8]) -> Setting<'a> {
        match self.queue_settings(queue) {
            Some(settings) => settings.dead_letter_exchange,
            None => Setting::Unseen,
        }
    }

    /// `None` unless the queue is known to have a dead-letter exchange.
    pub(crate) fn dead_letter_target(&self, queue: &[u8]) -> Option<DeadLetterTarget<'a>> {
        let (queue, _) = self.vhost.queues.get_key_value(queue)?;
        let settings = self.queue_settings(queue)?;
        let (exchange, origin) = settings.dead_letter_exchange.name()?;
        let key = settings.dead_letter_key.name().map(|(key, _)| key);
        Some(DeadLetterTarget {
            queue,
            exchange,
            origin,
            key,
        })
    }
}
