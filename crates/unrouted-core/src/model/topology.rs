//! What has been declared on a broker: exchanges, queues, bindings and policies, by vhost.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::model::name::{Name, pairs};
use crate::model::value::Table;

/// One vhost. The default exchange's bindings are implied by its queues and not held.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Vhost {
    pub known: Known,
    #[serde(with = "pairs")]
    pub exchanges: BTreeMap<Name, Exchange>,
    #[serde(with = "pairs")]
    pub queues: BTreeMap<Name, Queue>,
    /// By source exchange, each list sorted.
    #[serde(with = "pairs")]
    pub bindings: BTreeMap<Name, Vec<Binding>>,
    pub policies: Vec<Policy>,
    pub operator_policies: Vec<Policy>,
    /// The type of a queue that is declared without one. `None` when the source did not tell it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_queue_type: Option<Name>,
    /// Where our own probes and samples have switched tracing on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tracing: Vec<crate::model::tracing_mark::TracingMark>,
}

/// How much of a vhost the source told. An empty list means nothing unless it was read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Known {
    pub exchanges: Extent,
    pub queues: Extent,
    pub bindings: Extent,
    pub policies: Extent,
    /// Whether binding arguments have their exact AMQP types. JSON and listings lose them.
    pub argument_types: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Extent {
    #[default]
    Unread,
    /// As in a definitions export: no exclusive queues, no built-in exchanges, perhaps no internal ones.
    Exported,
    Whole,
}

/// A field is `None` when the source did not tell it.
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

/// A field is `None` when the source did not tell it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Queue {
    #[serde(rename = "type")]
    pub type_name: Option<Name>,
    pub durable: Option<bool>,
    pub auto_delete: Option<bool>,
    pub exclusive: Option<bool>,
    pub arguments: Option<Table>,
    pub policy: Applied,
    pub node: Option<Name>,
    pub outage: Option<Outage>,
    pub ready: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unacknowledged: Option<u64>,
    pub consumers: Option<u64>,
}

/// Why a queue cannot take messages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Outage {
    /// These nodes are down: a classic queue's home, or half or more of a replicated queue's members.
    NodesDown(Vec<Name>),
    /// The queue has stopped or crashed on a node that runs.
    Stopped,
}

/// The policy that the broker says it applies to an object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Applied {
    #[default]
    Unreported,
    Nothing,
    Policy(Name),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Policy {
    pub name: Name,
    pub pattern: Name,
    pub apply_to: Name,
    pub priority: f64,
    pub definition: Table,
}

/// A binding, less its vhost and source, under which it is always kept.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "StoredBinding", into = "StoredBinding")]
#[non_exhaustive]
pub struct Binding {
    pub key: Name,
    pub destination: Destination,
    pub arguments: Table,
}

type StoredBinding = (Name, DestinationKind, Name, Table);

impl From<StoredBinding> for Binding {
    fn from((key, kind, name, arguments): StoredBinding) -> Self {
        Self::new(key, Destination { kind, name }, arguments)
    }
}

impl From<Binding> for StoredBinding {
    fn from(binding: Binding) -> Self {
        (
            binding.key,
            binding.destination.kind,
            binding.destination.name,
            binding.arguments,
        )
    }
}

impl Binding {
    pub fn new(key: impl Into<Name>, destination: Destination, arguments: Table) -> Self {
        Self {
            key: key.into(),
            destination,
            arguments: arguments.sorted(),
        }
    }

    /// Key and destination. Bindings that share them are twins, told apart only by their arguments.
    pub fn link(&self) -> (&Name, &Destination) {
        (&self.key, &self.destination)
    }

    /// The part of a sorted list that has this key and destination.
    pub(crate) fn twins_in<'a>(
        sorted: &'a [Binding],
        link: (&Name, &Destination),
    ) -> &'a [Binding] {
        let rest = &sorted[sorted.partition_point(|other| other.link() < link)..];
        &rest[..rest.partition_point(|other| other.link() == link)]
    }
}

impl fmt::Display for Binding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} -> {}", self.key, self.destination)?;
        if self.arguments.is_empty() {
            Ok(())
        } else {
            write!(f, " with arguments {}", self.arguments)
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Destination {
    pub kind: DestinationKind,
    pub name: Name,
}

impl Destination {
    pub fn queue(name: impl Into<Name>) -> Self {
        Self {
            kind: DestinationKind::Queue,
            name: name.into(),
        }
    }

    pub fn exchange(name: impl Into<Name>) -> Self {
        Self {
            kind: DestinationKind::Exchange,
            name: name.into(),
        }
    }

    pub fn is_queue(&self) -> bool {
        self.kind == DestinationKind::Queue
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.as_str(), self.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DestinationKind {
    Queue,
    Exchange,
}

impl DestinationKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queue => "queue",
            Self::Exchange => "exchange",
        }
    }

    pub(crate) fn parse(word: &[u8]) -> Option<Self> {
        [Self::Queue, Self::Exchange]
            .into_iter()
            .find(|kind| kind.as_str().as_bytes() == word)
    }
}

/// The exchange types whose routing is known.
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
    Other,
}

impl ExchangeType {
    /// It compares each binding on its own, and keeps nothing.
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
            _ => Self::Other,
        }
    }
}

impl Exchange {
    pub(crate) fn is_built_in(name: &Name) -> bool {
        BUILT_IN.contains_key(name)
    }

    pub fn kind(&self) -> Option<ExchangeType> {
        self.type_name.as_deref().map(ExchangeType::parse)
    }

    /// The type that matches messages: for a delayed exchange, the one it wraps.
    pub(crate) fn matching(&self) -> Option<ExchangeType> {
        match self.kind()? {
            ExchangeType::Delayed => {
                let inner = self.arguments.as_ref()?.get("x-delayed-type")?.as_text()?;
                Some(ExchangeType::parse(inner))
            }
            kind => Some(kind),
        }
    }
}

/// The exchanges that every vhost has, and that exports leave out.
static BUILT_IN: LazyLock<BTreeMap<Name, Exchange>> = LazyLock::new(|| {
    let exchange = |(name, kind): (&str, &str)| {
        let exchange = Exchange {
            type_name: Some(kind.into()),
            durable: Some(true),
            auto_delete: Some(false),
            internal: Some(name.starts_with("amq.rabbitmq.")),
            arguments: Some(Table::default()),
            policy: Applied::Unreported,
        };
        (name.into(), exchange)
    };
    [
        ("", "direct"),
        ("amq.direct", "direct"),
        ("amq.fanout", "fanout"),
        ("amq.headers", "headers"),
        ("amq.match", "headers"),
        ("amq.topic", "topic"),
        ("amq.rabbitmq.trace", "topic"),
        ("amq.rabbitmq.log", "topic"),
        ("amq.rabbitmq.event", "topic"),
    ]
    .map(exchange)
    .into()
});

impl Vhost {
    /// A vhost that is known to be empty.
    pub(crate) fn nothing() -> Self {
        let whole = Extent::Whole;
        let known = Known {
            exchanges: whole,
            queues: whole,
            bindings: whole,
            policies: whole,
            argument_types: true,
        };
        Self {
            known,
            ..Self::default()
        }
    }

    /// Whether a queue lasts only as long as one connection.
    pub(crate) fn is_fleeting(&self, queue: &Name) -> bool {
        queue.starts_with(b"amq.gen-")
            || self
                .queues
                .get(queue)
                .is_some_and(|queue| queue.exclusive == Some(true))
    }

    pub(crate) fn bind(&mut self, source: &Name, binding: Binding) {
        let bindings = self.bindings.entry(source.clone()).or_default();
        if let Err(place) = bindings.binary_search(&binding) {
            bindings.insert(place, binding);
        }
    }

    pub fn exchange(&self, name: &[u8]) -> Option<&Exchange> {
        self.exchange_entry(name).map(|(_, exchange)| exchange)
    }

    pub(crate) fn exchange_entry(&self, name: &[u8]) -> Option<(&Name, &Exchange)> {
        let implied = || {
            BUILT_IN
                .get_key_value(name)
                .filter(|(name, _)| self.implies(name))
        };
        self.exchanges.get_key_value(name).or_else(implied)
    }

    /// Every exchange, with the built-in ones that the source left out.
    pub(crate) fn all_exchanges(&self) -> impl Iterator<Item = (&Name, &Exchange)> {
        let implied = BUILT_IN
            .iter()
            .filter(|(name, _)| !self.exchanges.contains_key(*name) && self.implies(name));
        self.exchanges.iter().chain(implied)
    }

    /// The log and event exchanges exist only where they are switched on, which a binding proves.
    fn implies(&self, built_in: &Name) -> bool {
        let optional = built_in == "amq.rabbitmq.log" || built_in == "amq.rabbitmq.event";
        !optional || (self.known.exchanges != Extent::Whole && self.bindings.contains_key(built_in))
    }

    pub fn bindings_from(&self, exchange: &[u8]) -> &[Binding] {
        self.bindings.get(exchange).map_or(&[], Vec::as_slice)
    }

    /// Every binding with its source.
    pub fn all_bindings(&self) -> impl Iterator<Item = (&Name, &Binding)> {
        self.bindings
            .iter()
            .flat_map(|(source, bindings)| bindings.iter().map(move |binding| (source, binding)))
    }

    /// Whether the destination exists; `None` when such objects were not read.
    pub(crate) fn has(&self, destination: &Destination) -> Option<bool> {
        let (found, extent) = match destination.kind {
            DestinationKind::Queue => (
                self.queues.contains_key(&destination.name),
                self.known.queues,
            ),
            DestinationKind::Exchange => (
                self.exchange(&destination.name).is_some(),
                self.known.exchanges,
            ),
        };
        (found || extent != Extent::Unread).then_some(found)
    }

    pub(crate) fn is_durable(&self, destination: &Destination) -> Option<bool> {
        match destination.kind {
            DestinationKind::Queue => self.queues.get(&destination.name)?.durable,
            DestinationKind::Exchange => self.exchange(&destination.name)?.durable,
        }
    }
}

/// The major and minor number of a RabbitMQ version.
pub(crate) fn series(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

/// The major, minor and patch number of a RabbitMQ version.
pub(crate) type Release = (u32, u32, u32);

pub(crate) fn release(version: &str) -> Option<Release> {
    let (major, minor) = series(version)?;
    let patch = version
        .split(['.', '-', '+'])
        .nth(2)
        .and_then(|patch| patch.parse().ok());
    Some((major, minor, patch.unwrap_or(0)))
}
