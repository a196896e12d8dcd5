//! A whole message with the exact bytes and types that its publisher gave it.

use serde::{Deserialize, Serialize};

use crate::model::name::Name;
use crate::model::value::{Table, Value};

/// AMQP's properties. A property that is absent stays absent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ExactProperties {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_type: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_encoding: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub headers: Option<Table>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery_mode: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correlation_id: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expiration: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_id: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timestamp: Option<u64>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub message_type: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_id: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app_id: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_id: Option<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ExactMessage {
    pub exchange: Name,
    pub routing_key: Name,
    pub properties: ExactProperties,
    pub body: Vec<u8>,
}

/// A message with only the start of its body, so that many can be kept.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Example {
    pub message: ExactMessage,
    /// The size of the complete body.
    pub body_bytes: usize,
}

impl Example {
    const MOST_BODY_BYTES: usize = 2048;

    pub(super) fn of(message: &ExactMessage) -> Self {
        let body = &message.body;
        let kept = match str::from_utf8(body) {
            // Text must stay text when it is cut.
            Ok(text) => text.floor_char_boundary(Self::MOST_BODY_BYTES),
            Err(_) => body.len().min(Self::MOST_BODY_BYTES),
        };
        Self {
            message: ExactMessage {
                exchange: message.exchange.clone(),
                routing_key: message.routing_key.clone(),
                properties: message.properties.clone(),
                body: body[..kept].to_vec(),
            },
            body_bytes: body.len(),
        }
    }
}

impl ExactMessage {
    pub fn header(&self, name: &str) -> Option<&Value> {
        self.properties.headers.as_ref()?.get(name)
    }

    pub fn text_header(&self, name: &str) -> Option<&Name> {
        self.header(name)?.as_text()
    }

    /// Adds the header at the end. The others keep their order.
    pub fn set_header(&mut self, name: &str, value: Value) {
        let mut fields = Vec::from(self.properties.headers.take().unwrap_or_default());
        fields.retain(|(field, _)| field != name);
        fields.push((name.into(), value));
        self.properties.headers = Some(fields.into());
    }

    pub(super) fn remove_header(&mut self, name: &str) -> Option<Value> {
        let value = self.header(name)?.clone();
        let mut fields = Vec::from(self.properties.headers.take()?);
        fields.retain(|(field, _)| field != name);
        if !fields.is_empty() {
            self.properties.headers = Some(fields.into());
        }
        Some(value)
    }
}
