//! The fields of a line that say how its message is published: the address, user and expiration.
//!
//! A batch is often a log, which can use the same names for other things. So a value that makes no
//! sense here is ignored, like any unknown field, as long as the line has an exchange and a key.

use anyhow::{Result, bail};
use serde_json::Value as Json;
use unrouted_core::explain::{ClientProtocol, Details};
use unrouted_core::phrase::excerpt;

use super::line::Line;
use crate::header;

/// RabbitMQ refuses a message whose expiration is longer than ten years (`rabbit_misc`).
pub(crate) const MAX_EXPIRATION: u64 = 315_360_000_000;

/// What a line's message is published to.
#[derive(Clone, Copy)]
pub(crate) enum PublishTarget<'l> {
    Exchange { name: &'l str, routing_key: &'l str },
    Address(ClientProtocol, &'l str),
}

/// A field that a line has, and whose value is not used.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum IgnoredField {
    Address,
    User,
    Expiration,
    QueueVhost,
}

impl IgnoredField {
    /// A sentence without a full stop, whose subject is the line's field.
    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::Address => {
                "its protocol and address are ignored, and its exchange and routing_key are used. \
                 To use the address, give the protocol mqtt, stomp or amqp10, and no exchange or \
                 routing_key"
            }
            Self::User => {
                "its user is ignored, because that is not a string. To have the \
                 user's permissions checked, put the name in quotes"
            }
            Self::Expiration => {
                "its expiration is ignored, because that is not a whole number of milliseconds \
                 up to ten years. RabbitMQ would refuse a message with this expiration, so \
                 correct it or remove it"
            }
            Self::QueueVhost => {
                "its queue_vhost is ignored, because that is not a string. Put \
                 the vhost's name in quotes"
            }
        }
    }
}

pub(crate) fn parse_protocol(name: &str) -> Option<ClientProtocol> {
    match name.to_ascii_lowercase().as_str() {
        "mqtt" => Some(ClientProtocol::Mqtt),
        "stomp" => Some(ClientProtocol::Stomp),
        "amqp10" => Some(ClientProtocol::Amqp10),
        _ => None,
    }
}

/// Accepts `2`, and also `"2"` and `2.0`, which some exports write.
pub(crate) fn whole_number(value: &Json) -> Option<u64> {
    let text = match value {
        Json::String(text) => text.clone(),
        other => other.to_string(),
    };
    text.strip_suffix(".0").unwrap_or(&text).parse().ok()
}

fn text_of(value: Option<&Json>) -> Option<&[u8]> {
    Some(value?.as_str()?.as_bytes())
}

impl Line<'_> {
    /// The exchange and key win over an address, unless both are empty, as in a row of CSV.
    pub(crate) fn target(&self) -> Result<PublishTarget<'_>> {
        let (Some(exchange), Some(key)) = (&self.exchange, &self.routing_key) else {
            return self.target_without_exchange_or_key();
        };
        if exchange.0.is_empty()
            && key.0.is_empty()
            && let Some(address) = self.client_address()
        {
            return Ok(address);
        }
        header::check_length("the exchange's name", exchange.0.as_bytes())?;
        match self.routing_key_base64 {
            Some(_) => header::check_length("the routing key", &self.exact_key(&key.0)?)?,
            None => header::check_length("the routing key", key.0.as_bytes())?,
        }
        Ok(PublishTarget::Exchange {
            name: &exchange.0,
            routing_key: &key.0,
        })
    }

    /// The line's address, if it has a usable one. Otherwise the error names the field to correct.
    fn target_without_exchange_or_key(&self) -> Result<PublishTarget<'_>> {
        if let Some(address) = self.client_address() {
            return Ok(address);
        }
        if self.exchange.is_some() {
            bail!("missing field `routing_key`. Add it, with the value \"\" for an empty key");
        }
        match (&self.protocol, &self.address) {
            (Some(_), Some(address)) if !address.is_string() => {
                bail!("the address must be a string")
            }
            (Some(protocol), Some(_)) => bail!(
                "the protocol is {}, but it must be mqtt, stomp or amqp10",
                excerpt(&protocol.to_string(), 40)
            ),
            (None, Some(_)) => bail!(
                "missing field `exchange`, or `protocol` for the address. \
                 Give an exchange and a routing_key, or add the protocol: mqtt, stomp or \
                 amqp10"
            ),
            (Some(_), None) => bail!(
                "missing field `exchange`, or `address` for the protocol. \
                 Give an exchange and a routing_key, or add the address that the client \
                 publishes to"
            ),
            (None, None) => bail!(
                "missing field `exchange`. Add it, with the value \"\" for \
                 the default exchange"
            ),
        }
    }

    /// `None` unless the line has both a known protocol and an address that is a string.
    fn client_address(&self) -> Option<PublishTarget<'_>> {
        let protocol = parse_protocol(self.protocol.as_ref()?.as_str()?)?;
        let address = self.address.as_ref()?.as_str()?;
        Some(PublishTarget::Address(protocol, address))
    }

    /// The line's details, with `defaults` for those that it leaves out. `ignore` is told of each
    /// field that is there and is not used.
    pub(crate) fn details<'d>(
        &'d self,
        target: PublishTarget<'d>,
        defaults: Details<'d>,
        mut ignore: impl FnMut(IgnoredField),
    ) -> Details<'d> {
        let mut details = defaults;
        if let PublishTarget::Address(protocol, address) = target {
            details.address = Some((protocol, address.as_bytes()));
            details.subject = text_of(self.subject.as_deref()).or(defaults.subject);
            details.client_id = text_of(self.client_id.as_deref()).or(defaults.client_id);
        } else if self.protocol.is_some() && self.address.is_some() {
            ignore(IgnoredField::Address);
        }
        if let Some(user) = &self.user {
            match user.as_str() {
                // An empty name counts as no user, so the default stays.
                Some("") => {}
                Some(name) => details.user = Some(name.as_bytes()),
                None => ignore(IgnoredField::User),
            }
        }
        if let Some(vhost) = &self.queue_vhost {
            match vhost.as_str() {
                Some(name) => details.queue_vhost = Some(name.as_bytes()),
                None => ignore(IgnoredField::QueueVhost),
            }
        }
        // The line's own field comes last, so that it wins.
        for expiration in [self.expiration_in_properties(), self.expiration.as_deref()] {
            match expiration.map(whole_number) {
                None => {}
                Some(Some(milliseconds @ ..=MAX_EXPIRATION)) => {
                    details.expiration = Some(milliseconds);
                }
                // The field is there, but it is not a whole number, or is too large.
                Some(_) => ignore(IgnoredField::Expiration),
            }
        }
        details
    }

    fn expiration_in_properties(&self) -> Option<&Json> {
        let expiration = self.properties.as_ref()?.get("expiration");
        expiration.filter(|value| !value.is_null())
    }
}
