//! A queue's type: as it is stated, or else its vhost's default (`rabbit_amqqueue:augment_declare_args`).

use std::fmt;

use crate::model::name::{Name, escape};
use crate::model::topology::{Queue, Vhost};
use crate::model::value::{Table, Value};
use crate::routing::policy::{Origin, Setting};

const ARGUMENT: &str = "x-queue-type";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum QueueType<'a> {
    Classic,
    Quorum,
    Stream,
    MqttQos0,
    Other(&'a [u8]),
}

impl<'a> QueueType<'a> {
    /// Sources give a type by its short name or by its module's. `None` for the words that stand for no type.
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

impl Queue {
    /// Its arguments with its type spelt out, so that a vhost's default type cannot take its place.
    /// A queue that states no type is declared as classic; those in a [`crate::plan::Restore`] all state theirs.
    pub fn arguments_to_declare(&self) -> Table {
        let kind = self
            .stated_type()
            .map_or(QueueType::Classic, |(kind, _)| kind);
        self.arguments
            .clone()
            .unwrap_or_default()
            .with(ARGUMENT, Value::text(kind.name()))
    }

    pub(crate) fn states_type(&self) -> bool {
        self.stated_type().is_some()
    }

    /// Whether a broker holds it as classic although its declaration named no type.
    pub(crate) fn is_classic_by_omission(&self) -> bool {
        let is_classic = self.node.is_some()
            && matches!(
                self.stated_type(),
                Some((QueueType::Classic, Origin::Source))
            );
        is_classic
            && self
                .arguments
                .as_ref()
                .is_some_and(|arguments| arguments.get(ARGUMENT).is_none())
    }

    fn stated_type(&self) -> Option<(QueueType<'_>, Origin<'_>)> {
        if let Some(kind) = self.type_name.as_deref().and_then(QueueType::parse) {
            return Some((kind, Origin::Source));
        }
        let argument = self.arguments.as_ref()?.get(ARGUMENT)?.as_text()?;
        Some((QueueType::parse(argument)?, Origin::Argument))
    }

    /// Its type in a vhost with this default.
    pub(crate) fn type_under<'a>(
        &'a self,
        default: Option<&'a Name>,
    ) -> Setting<'a, QueueType<'a>> {
        if let Some((kind, origin)) = self.stated_type() {
            return Setting::Set(kind, origin);
        }
        if self.arguments.is_none() {
            return Setting::Unseen;
        }
        let must_be_classic = self.durable == Some(false)
            || self.exclusive == Some(true)
            || self.auto_delete == Some(true);
        match default.and_then(|name| QueueType::parse(name)) {
            Some(kind) if !must_be_classic => Setting::Set(kind, Origin::Vhost),
            _ => Setting::Set(QueueType::Classic, Origin::Version),
        }
    }
}

impl Vhost {
    pub(crate) fn queue_type<'a>(&'a self, queue: &'a Queue) -> Setting<'a, QueueType<'a>> {
        queue.type_under(self.default_queue_type.as_ref())
    }

    /// Takes the default queue type as a source gives it. `undefined` means that the vhost has none.
    pub(crate) fn set_default_queue_type(&mut self, name: &[u8]) {
        self.default_queue_type = Some(
            QueueType::parse(name)
                .unwrap_or(QueueType::Classic)
                .name()
                .into(),
        );
    }
}
