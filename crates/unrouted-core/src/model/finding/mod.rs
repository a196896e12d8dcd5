//! A finding: one fault or risk, with its evidence and what to do about it.
//!
//! A dead binding is one that the broker lists, but that is missing from a node's routing table. A
//! contract is the user's statement of which keys must reach which queues. A baseline is a file of
//! findings that the user has accepted.

mod identity;
mod involved;
mod old_messages;

use serde::{Serialize, Serializer};

pub use identity::Identity;
pub(crate) use involved::{Involved, ShortList};

use crate::model::name::Name;
use crate::model::rule::{Cause, Rule};
use crate::model::topology::{Binding, Destination, DestinationKind};
use crate::model::value::Table;

/// How serious a finding is. `Info` is the least, and `Error` the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// Worth knowing, and often intended.
    Info,
    /// Messages may be lost, now or after some event.
    Warning,
    /// Messages are certainly being lost, or sent where nobody asked.
    Error,
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

/// A fault or a risk. In JSON the fields that do not apply are left out.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The id of its [`Rule`]. [`Finding::has_rule`] compares it.
    pub rule: &'static str,
    pub severity: Severity,
    /// What is wrong, for people. The wording can change between releases.
    pub message: String,
    /// Empty if the finding is about the whole cluster.
    #[serde(skip_serializing_if = "is_empty")]
    pub vhost: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exchange: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destination: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destination_type: Option<DestinationKind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub routing_key: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "plain")]
    pub arguments: Option<Table>,
    /// The name of the shovel, or of the federation link's upstream.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) link: Option<Name>,
    /// The nodes that have the fault.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<Name>,
    /// The witness key: the routing key of an example message that shows the fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub witness_key: Option<Name>,
    /// The headers of that example message.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "plain")]
    pub witness_headers: Option<Table>,
    /// For a dead topic binding: which part of it is missing on the first affected node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub breaks_at: Option<Break>,
    /// The missing part on each affected node, since nodes can differ.
    #[serde(skip)]
    pub breaks_by_node: Vec<(Name, Break)>,
    /// Whether the example message reaches the destination by another route on all of `nodes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub still_carried: Option<bool>,
    /// Whether a second read of a live node showed the fault too. False for pasted tables.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirmed: Option<bool>,
    /// How many of a dead topic binding's keys reach its queue in no other way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost_keys: Option<Cost>,
    /// The id of a [`Cause`]: why messages are lost, or which resource has run out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<&'static str>,
    /// How many messages the queue has lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    /// Where the broken contract is written.
    #[serde(flatten)]
    pub location: Option<Location>,
    /// The route of the example message, with a line for each exchange.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub trace: Vec<String>,
    /// What the fault costs, and the evidence for it. Each entry is a line of text.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<String>,
    /// What to do.
    pub advice: String,
    /// Identifies a finding that has neither `exchange` nor `destination`.
    #[serde(skip)]
    pub(crate) involved: Option<Box<Involved>>,
    #[serde(skip)]
    pub(crate) other_vhosts: Option<Box<OtherVhosts>>,
}

/// The vhosts besides its own that a finding tells about, as that of a shovel does.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OtherVhosts {
    pub(crate) names: Vec<Name>,
    /// The same finding, with nothing about those vhosts.
    pub(crate) without_them: Finding,
}

/// The place where a node's topic routing table lacks a part of a binding.
///
/// That table is a tree (a trie), with one step for each word of a binding key.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Break {
    /// How many words of the key the table has. If it has all, the binding itself is missing.
    pub position: usize,
    /// The first word that the table lacks, or the last word if it has all.
    pub word: Name,
    pub missing: Missing,
}

/// What a topic routing table lacks at a [`Break`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Missing {
    /// The step to the next word of the key.
    Edge,
    /// The entry for the binding, after the last word.
    Binding,
}

/// How many of the keys that a dead binding matches do not reach its queue.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Cost {
    All,
    Some,
    None,
}

/// A line in a file of contracts. It displays as `file:line`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Location {
    pub file: String,
    pub line: usize,
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// For serde's `skip_serializing_if`.
fn is_empty(name: &Name) -> bool {
    name.is_empty()
}

/// Writes a table as an ordinary JSON object, without the AMQP types of its values.
pub(crate) fn plain<S: Serializer>(
    table: &Option<Table>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    table.as_ref().map(Table::to_json).serialize(serializer)
}

impl Finding {
    /// Whether the finding belongs to this rule.
    pub fn has_rule(&self, rule: Rule) -> bool {
        self.rule == rule.id()
    }

    /// Whether the finding names this cause.
    pub fn has_cause(&self, cause: Cause) -> bool {
        self.cause == Some(cause.id())
    }

    /// The finding for a user who may see its vhost, and the others for which `may_see` is true.
    pub fn as_seen_by(&self, may_see: impl Fn(&Name) -> bool) -> &Self {
        match &self.other_vhosts {
            Some(others) if !others.names.iter().all(may_see) => &others.without_them,
            _ => self,
        }
    }

    pub(crate) fn new(
        rule: Rule,
        severity: Severity,
        vhost: &Name,
        message: String,
        advice: impl Into<String>,
    ) -> Self {
        Self {
            rule: rule.id(),
            severity,
            message,
            vhost: vhost.clone(),
            exchange: None,
            destination: None,
            destination_type: None,
            routing_key: None,
            arguments: None,
            link: None,
            nodes: Vec::new(),
            witness_key: None,
            witness_headers: None,
            breaks_at: None,
            breaks_by_node: Vec::new(),
            still_carried: None,
            confirmed: None,
            lost_keys: None,
            cause: None,
            count: None,
            location: None,
            trace: Vec::new(),
            details: Vec::new(),
            advice: advice.into(),
            involved: None,
            other_vhosts: None,
        }
    }

    pub(crate) fn with_cause(self, cause: Cause) -> Self {
        Self {
            cause: Some(cause.id()),
            ..self
        }
    }

    /// Sets what identifies a finding in a vhost that names neither an exchange nor a destination.
    /// Without that, a baseline could not tell it from the other findings of its rule.
    pub(crate) fn involving(self, involved: Involved) -> Self {
        Self {
            involved: Some(Box::new(involved)),
            ..self
        }
    }

    pub(crate) fn at_exchange(self, exchange: &Name) -> Self {
        Self {
            exchange: Some(exchange.clone()),
            ..self
        }
    }

    pub(crate) fn at_destination(self, destination: &Destination) -> Self {
        Self {
            destination: Some(destination.name.clone()),
            destination_type: Some(destination.kind),
            ..self
        }
    }

    pub(crate) fn at_binding(self, exchange: &Name, binding: &Binding) -> Self {
        let finding = Self {
            routing_key: Some(binding.key.clone()),
            arguments: Some(binding.arguments.clone()),
            ..self
        };
        finding
            .at_exchange(exchange)
            .at_destination(&binding.destination)
    }
}
