//! The types of queue, and the names that brokers and files give them.

use std::fmt;

use crate::model::name::escape;
use crate::model::topology::Vhost;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum QueueType<'a> {
    Classic,
    Quorum,
    Stream,
    MqttQos0,
    /// The type of some other plugin.
    Other(&'a [u8]),
}

impl<'a> QueueType<'a> {
    /// Reads a short name such as `quorum`, or a module's name such as `rabbit_quorum_queue`.
    /// `None` for the words that mean "no type".
    pub(crate) fn parse(name: &'a [u8]) -> Option<Self> {
        let short = name
            .strip_prefix(b"rabbit_")
            .and_then(|rest| rest.strip_suffix(b"_queue"))
            .unwrap_or(name);
        match short {
            b"" | b"undefined" => None,
            b"classic" => Some(Self::Classic),
            b"quorum" => Some(Self::Quorum),
            b"stream" => Some(Self::Stream),
            b"mqtt_qos0" | b"qos0" | b"MQTT QoS 0" => Some(Self::MqttQos0),
            other => Some(Self::Other(other)),
        }
    }

    pub(crate) fn name(self) -> &'a [u8] {
        match self {
            Self::Classic => b"classic",
            Self::Quorum => b"quorum",
            Self::Stream => b"stream",
            Self::MqttQos0 => b"mqtt_qos0",
            Self::Other(name) => name,
        }
    }
}

impl fmt::Display for QueueType<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MqttQos0 => f.write_str("MQTT QoS 0"),
            other => f.write_str(&escape(other.name())),
        }
    }
}

impl Vhost {
    /// Sets the default type from any name that [`QueueType::parse`] reads. `undefined` means
    /// classic.
    pub(crate) fn set_default_queue_type(&mut self, name: &[u8]) {
        let queue_type = QueueType::parse(name).unwrap_or(QueueType::Classic);
        self.default_queue_type = Some(queue_type.name().into());
    }
}
