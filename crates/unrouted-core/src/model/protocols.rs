//! The settings that decide what an MQTT, STOMP or AMQP 1.0 address means on a cluster.

use serde::{Deserialize, Serialize};

use crate::model::name::Name;

/// The settings of the node that was contacted. Only node access shows them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ProtocolSettings {
    /// `None` if the plugin is off.
    pub(crate) mqtt: Option<MqttSettings>,
    /// `None` if the plugin is off.
    pub(crate) stomp: Option<StompSettings>,
    /// Whether the node speaks AMQP 1.0. Before 4.0 that needs a plugin.
    pub(crate) has_amqp10: bool,
    /// Whether AMQP 1.0 addresses of version 1, such as `/exchange/x/key`, are accepted.
    pub(crate) permits_amqp10_v1_addresses: bool,
    /// `amqp1_0.convert_app_props_to_amqp091_headers`, a setting of that plugin.
    pub(crate) amqp10_converts_properties: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct MqttSettings {
    /// `mqtt.exchange`
    pub(crate) exchange: Name,
    /// `mqtt.vhost`, for a client that names none. `None` if the reader may not see that vhost.
    pub(crate) default_vhost: Option<Name>,
    /// `mqtt.sparkplug`, which changes how topics that start with `spAv1.0/` are translated.
    pub(crate) sparkplug: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StompSettings {
    /// `stomp.default_topic_exchange`, for destinations that start with `/topic/`.
    pub(crate) topic_exchange: Name,
    /// `stomp.default_vhost`. `None` if the reader may not see that vhost.
    pub(crate) default_vhost: Option<Name>,
}
