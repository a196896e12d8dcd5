//! Where a message goes after it has left a queue by expiry, rejection or overflow (`rabbit_dead_letter`).

use crate::model::name::Name;
use crate::model::value::{Table, Value};
use crate::routing::policy::{Origin, Setting};
use crate::routing::route::{Message, Overlay, Route, Router};

/// A queue's dead-letter settings.
#[derive(Clone, Copy)]
pub(crate) struct DeadLetterTarget<'a> {
    pub(crate) queue: &'a Name,
    pub(crate) exchange: &'a Name,
    pub(crate) origin: Origin<'a>,
    /// Without one, a message keeps the keys that it was published with.
    pub(crate) key: Option<&'a Name>,
}

/// A message as the broker publishes it again.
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

    pub(crate) fn route<'r>(&self, router: &'r Router<'_>, overlay: &'r Overlay) -> Route<'r> {
        router.follow(&self.message(), overlay)
    }
}

impl DeadLetterTarget<'_> {
    /// The reason is taken to be a rejection. Only a headers exchange could tell.
    pub(crate) fn letter(&self, message: &Message<'_>) -> DeadLetter {
        let kept = message
            .headers
            .iter()
            .filter(|(name, _)| self.key.is_none() || (name != "CC" && name != "BCC"));
        let mut headers: Vec<(Name, Value)> = kept.cloned().collect();
        for which in ["first", "last"] {
            for (what, value) in [
                ("queue", &**self.queue),
                ("exchange", message.exchange),
                ("reason", b"rejected"),
            ] {
                headers.push((format!("x-{which}-death-{what}").into(), Value::text(value)));
            }
        }
        headers.push(("x-death".into(), Value::Array(Vec::new())));
        let key = self
            .key
            .cloned()
            .unwrap_or_else(|| message.routing_key.into());
        DeadLetter {
            exchange: self.exchange.clone(),
            key,
            headers: headers.into(),
        }
    }
}

impl<'a> Router<'a> {
    pub(crate) fn dead_letter_setting(&self, queue: &[u8]) -> Setting<'a> {
        self.queue_settings(queue)
            .map_or(Setting::Unseen, |settings| settings.dead_letter_exchange)
    }

    pub(crate) fn dead_letter_target(&self, queue: &[u8]) -> Option<DeadLetterTarget<'a>> {
        let settings = self.queue_settings(queue)?;
        let (exchange, origin) = settings.dead_letter_exchange.name()?;
        let key = settings.dead_letter_key.name().map(|(key, _)| key);
        Some(DeadLetterTarget {
            queue: self.vhost.queues.get_key_value(queue)?.0,
            exchange,
            origin,
            key,
        })
    }
}
