//! Turns the address of an MQTT, STOMP or AMQP 1.0 client into an exchange, a key and headers.

use super::obstacle::Obstacle;
use super::report::Translation;
use super::{amqp10, mqtt, stomp};
use crate::analysis::explain::hints::HintCause;
use crate::analysis::explain::{ClientProtocol, Details, Explainer, Question};
use crate::model::name::Name;
use crate::model::protocols::ProtocolSettings;
use crate::model::snapshot::Snapshot;
use crate::model::value::{Table, Value};
use crate::model::version::{Release, release};
use crate::routing::route::Message;

/// A publisher's address, and what is known of the broker that reads it.
#[derive(Clone, Copy)]
pub(super) struct Client<'c> {
    pub(super) protocol: ClientProtocol,
    pub(super) address: &'c [u8],
    /// The subject of an AMQP 1.0 message.
    pub(super) subject: Option<&'c [u8]>,
    pub(super) release: Option<Release>,
    /// `None` without node access.
    pub(super) settings: Option<&'c ProtocolSettings>,
}

/// The message as the router gets it.
#[derive(Default)]
pub(super) struct Translated {
    pub(super) exchange: Name,
    pub(super) key: Name,
    pub(super) headers: Table,
    /// The headers of a STOMP frame, of which some describe the queue to declare.
    pub(super) frame_headers: Table,
    /// The expiration that a header sets.
    pub(super) expiration: Option<u64>,
    /// For each header that the broker refuses, sentences that say why and what to do.
    pub(super) invalid_headers: Vec<String>,
    pub(super) queue_use: QueueUse,
    pub(super) notes: Vec<String>,
    /// Why the address may mean something else than the user thinks. It is told only for a miss.
    pub(super) surprise: Option<String>,
}

/// What the broker does, before the publish, with the queue that the key names.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum QueueUse {
    #[default]
    Nothing,
    /// It refuses the address if there is no such queue.
    Requires,
    /// It declares the queue with the settings in the frame's headers, which must equal those of
    /// an existing queue.
    DeclaresFromHeaders,
    /// It declares the queue without arguments, so an existing queue must have none.
    DeclaresPlain,
    /// It declares a classic queue, unless there is a queue of that name.
    DeclaresIfMissing,
}

impl Translated {
    pub(super) fn message(&self) -> Message<'_> {
        Message {
            exchange: &self.exchange,
            routing_key: &self.key,
            headers: &self.headers,
        }
    }

    pub(super) fn declared_queue(&self) -> Option<&Name> {
        match self.queue_use {
            QueueUse::Nothing | QueueUse::Requires => None,
            _ => Some(&self.key),
        }
    }
}

impl<'c> Client<'c> {
    /// `None` if the publisher names an exchange and a key.
    pub(super) fn of(snapshot: &'c Snapshot, details: &Details<'c>) -> Option<Self> {
        let (protocol, address) = details.address?;
        Some(Self {
            protocol,
            address,
            subject: details.subject,
            release: snapshot.rabbitmq_version.as_deref().and_then(release),
            settings: snapshot.protocols.as_ref(),
        })
    }

    pub(super) fn translate(&self, headers: &Table) -> Result<Translated, Obstacle> {
        match self.protocol {
            ClientProtocol::Mqtt => mqtt::translate(self, headers),
            ClientProtocol::Stomp => stomp::translate(self, headers),
            ClientProtocol::Amqp10 => amqp10::translate(self, headers),
        }
    }

    /// The address by which this client publishes `message`. `None` if its protocol cannot.
    pub(super) fn address_for(&self, message: &Message<'_>) -> Option<Name> {
        let address = match self.protocol {
            ClientProtocol::Mqtt => mqtt::to_topic(self.settings, message.routing_key),
            ClientProtocol::Stomp => stomp::destination_for(self, message),
            ClientProtocol::Amqp10 => amqp10::address_for(self, message),
        };
        // Translate the address back, because a protocol cannot express every exchange and key.
        let changed = Client {
            address: &address,
            ..*self
        };
        let translated = changed.translate(message.headers).ok()?;
        let is_same = *translated.exchange == *message.exchange
            && *translated.key == *message.routing_key
            && translated.headers == *message.headers;
        is_same.then_some(address)
    }

    /// An address with the protocol's word for it, such as `MQTT topic "a/b"`.
    pub(super) fn describe(&self, address: &[u8]) -> String {
        let noun = match self.protocol {
            ClientProtocol::Mqtt => "MQTT topic",
            ClientProtocol::Stomp => "STOMP destination",
            ClientProtocol::Amqp10 => "AMQP 1.0 address",
        };
        format!("{noun} {}", Name::from(address))
    }

    pub(super) fn report(&self, translated: Option<&Translated>) -> Translation {
        let address = self.describe(self.address);
        let summary = match translated {
            None => format!("{address} is not translated into an exchange and a key."),
            Some(Translated { exchange, key, .. }) if exchange.is_empty() => {
                format!("{address} means the default exchange with key {key}.")
            }
            Some(Translated { exchange, key, .. }) => {
                format!("{address} means exchange {exchange} with key {key}.")
            }
        };
        Translation {
            protocol: self.protocol,
            text: self.address.into(),
            exchange: translated.map(|translated| translated.exchange.clone()),
            routing_key: translated.map(|translated| translated.key.clone()),
            summary,
        }
    }

    /// A sentence, if a client that names no vhost ends up in another one than the question's.
    pub(super) fn vhost_note(
        &self,
        explainer: &Explainer<'_>,
        question: &Question<'_>,
    ) -> Option<String> {
        let settings = self.settings?;
        let default = match self.protocol {
            ClientProtocol::Mqtt => settings.mqtt.as_ref()?.default_vhost.as_ref()?,
            ClientProtocol::Stomp => settings.stomp.as_ref()?.default_vhost.as_ref()?,
            ClientProtocol::Amqp10 => return None,
        };
        if **default == *question.vhost || !explainer.vhosts.contains_key(&**default) {
            return None;
        }
        Some(format!(
            "A client of this protocol that names no vhost connects to vhost {default}. Check \
             that the client connects to vhost {}.",
            Name::from(question.vhost)
        ))
    }

    /// `reason` is one or more sentences that end with advice.
    pub(super) fn invalid(&self, reason: &str) -> Obstacle {
        let address = self.describe(self.address);
        let message = format!("The broker does not accept {address}. {reason}");
        Obstacle::Refusal(HintCause::InvalidAddress, message)
    }
}

pub(super) fn plugin_is_off(plugin: &str) -> Obstacle {
    let message = format!(
        "The plugin {plugin} is not running on the node that was read, so the client cannot \
         connect to that node. Check which broker the client uses, or run `rabbitmq-plugins \
         enable {plugin}` on that node."
    );
    Obstacle::Refusal(HintCause::ProtocolOff, message)
}

/// The headers as a protocol sends them that has only strings.
pub(super) fn as_strings(headers: &Table) -> Table {
    let as_string = |value: &Value| match value.as_text() {
        Some(text) => Value::text(text.clone()),
        None => Value::text(value.to_json().to_string()),
    };
    let fields = headers.iter();
    fields
        .map(|(name, value)| (name.clone(), as_string(value)))
        .collect()
}

pub(super) fn without(headers: &Table, names: &[&str]) -> Table {
    let is_kept = |name: &Name| names.iter().all(|removed| name != *removed);
    let kept = headers.iter().filter(|(name, _)| is_kept(name));
    kept.cloned().collect()
}

/// Replaces each `from` in `text`, from left to right. `from` is not empty.
pub(super) fn replace(mut text: &[u8], from: &[u8], to: &[u8]) -> Vec<u8> {
    let mut replaced = Vec::with_capacity(text.len());
    while let Some((first, rest)) = text.split_first() {
        if let Some(after) = text.strip_prefix(from) {
            replaced.extend_from_slice(to);
            text = after;
        } else {
            replaced.push(*first);
            text = rest;
        }
    }
    replaced
}
