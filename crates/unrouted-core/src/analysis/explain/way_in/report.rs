//! The way in as plain data, which the terminal, JSON and the console all show.

use serde::Serialize;

use crate::analysis::explain::ClientProtocol;
use crate::model::name::Name;

/// What stands between the client and the first exchange.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct WayIn {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<Translation>,
    /// In the order in which the broker checks them. Empty if no user was given.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub permissions: Vec<PermissionCheck>,
    /// The MQTT subscriptions that get the message. For a miss, also the most similar ones.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subscriptions: Vec<MqttSubscription>,
    /// Sentences about side effects, and about what the answer assumes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// How a refused or unroutable message looks to the publisher.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_sees: Option<String>,
    /// The message would arrive, but it is not known whether the broker accepts it.
    #[serde(skip)]
    pub is_undecided: bool,
}

/// A client's address, and what the broker makes of it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Translation {
    pub protocol: ClientProtocol,
    /// The address as the client writes it.
    pub text: Name,
    /// `None` if the address means no exchange and key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exchange: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub routing_key: Option<Name>,
    /// The translation as a sentence.
    pub summary: String,
}

/// One permission that the publish needs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PermissionCheck {
    /// `vhost`, `configure`, `write` or `topic`.
    pub permission: &'static str,
    /// `None` if it is not known.
    pub allowed: Option<bool>,
    /// The regular expression that decides, as the broker lists it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pattern: Option<Name>,
    /// The reason, as a clause without a full stop.
    pub summary: String,
}

/// The binding that the broker made for an MQTT subscription.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MqttSubscription {
    /// The binding key in MQTT's notation. A dot in the client's own filter shows as a slash.
    pub filter: Name,
    pub binding_key: Name,
    pub client_id: Name,
    pub queue: Name,
    pub matches: bool,
}
