//! Exchanges, their types, and the exchanges that every vhost has.
//!
//! "The source" is where the data came from: a live cluster, or files.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::policy::Applied;
use crate::model::name::Name;
use crate::model::value::Table;

/// An exchange. A field is `None` if the source did not give it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Exchange {
    #[serde(rename = "type")]
    pub type_name: Option<Name>,
    pub durable: Option<bool>,
    pub auto_delete: Option<bool>,
    pub internal: Option<bool>,
    pub arguments: Option<Table>,
    pub policy: Applied,
}

impl Exchange {
    /// The type that `type_name` names.
    pub fn kind(&self) -> Option<ExchangeType> {
        self.type_name.as_deref().map(ExchangeType::parse)
    }

    /// The type by which the exchange matches messages. A delayed exchange names that type in its
    /// argument `x-delayed-type`.
    pub(crate) fn matching_type(&self) -> Option<ExchangeType> {
        match self.kind()? {
            ExchangeType::Delayed => {
                let delayed_type = self.arguments.as_ref()?.get("x-delayed-type")?.as_text()?;
                Some(ExchangeType::parse(delayed_type))
            }
            kind => Some(kind),
        }
    }

    pub(crate) fn is_built_in(name: &Name) -> bool {
        BUILT_IN.contains_key(name)
    }
}

/// The type of an exchange.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExchangeType {
    Direct,
    Topic,
    Fanout,
    Headers,
    ConsistentHash,
    ModulusHash,
    Random,
    LocalRandom,
    RecentHistory,
    Delayed,
    /// A type from a plugin whose routing this release does not know.
    Other,
    /// A federation link's own exchange: a fanout that drops messages with too many hops.
    FederationUpstream,
}

impl ExchangeType {
    /// Whether this is one of the four types of AMQP. They test each binding separately, and keep
    /// no state between messages.
    pub(crate) fn is_standard(self) -> bool {
        matches!(
            self,
            Self::Direct | Self::Topic | Self::Fanout | Self::Headers
        )
    }

    pub(crate) fn parse(name: &[u8]) -> Self {
        match name {
            b"direct" => Self::Direct,
            b"topic" => Self::Topic,
            b"fanout" => Self::Fanout,
            b"headers" => Self::Headers,
            b"x-consistent-hash" => Self::ConsistentHash,
            b"x-modulus-hash" => Self::ModulusHash,
            b"x-random" => Self::Random,
            b"x-local-random" => Self::LocalRandom,
            b"x-recent-history" => Self::RecentHistory,
            b"x-delayed-message" => Self::Delayed,
            b"x-federation-upstream" => Self::FederationUpstream,
            _ => Self::Other,
        }
    }
}

/// The exchanges that the broker declares itself, and that definitions exports leave out.
pub(super) static BUILT_IN: LazyLock<BTreeMap<Name, Exchange>> = LazyLock::new(|| {
    BTreeMap::from([
        built_in("", "direct"),
        built_in("amq.direct", "direct"),
        built_in("amq.fanout", "fanout"),
        built_in("amq.headers", "headers"),
        built_in("amq.match", "headers"),
        built_in("amq.topic", "topic"),
        built_in("amq.rabbitmq.trace", "topic"),
        built_in("amq.rabbitmq.log", "topic"),
        built_in("amq.rabbitmq.event", "topic"),
    ])
});

fn built_in(name: &str, type_name: &str) -> (Name, Exchange) {
    let exchange = Exchange {
        type_name: Some(type_name.into()),
        durable: Some(true),
        auto_delete: Some(false),
        internal: Some(name.starts_with("amq.rabbitmq.")),
        arguments: Some(Table::default()),
        policy: Applied::Unreported,
    };
    (name.into(), exchange)
}
