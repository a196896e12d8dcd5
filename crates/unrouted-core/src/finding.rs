//! What a check has to say about one object.

use serde::{Serialize, Serializer};

use crate::{Binding, Destination, DestinationKind, Name, Table};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    Info,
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
    pub rule: &'static str,
    pub severity: Severity,
    pub message: String,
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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<Name>,
    /// A routing key that shows the fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub witness_key: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "plain")]
    pub witness_headers: Option<Table>,
    /// Where the path through a topic trie breaks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub breaks_at: Option<Break>,
    /// Whether the witness still gets to the destination some other way, on every affected node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub still_carried: Option<bool>,
    /// Whether a live node was asked again. Never so for pasted tables.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirmed: Option<bool>,
    /// Evidence, a sentence each.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<String>,
    /// What to do.
    pub advice: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Break {
    /// How many words of the key can be followed. With all of them, it is the binding's own row that is missing.
    pub position: usize,
    /// The first word that cannot be followed, or else the last word.
    pub word: Name,
    pub missing: Missing,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Missing {
    Edge,
    Binding,
}

fn plain<S: Serializer>(table: &Option<Table>, to: S) -> Result<S::Ok, S::Error> {
    table.as_ref().map(Table::to_json).serialize(to)
}

impl Finding {
    pub(crate) fn new(
        rule: &'static str,
        severity: Severity,
        vhost: &Name,
        message: String,
        advice: impl Into<String>,
    ) -> Self {
        Self {
            rule,
            severity,
            message,
            vhost: vhost.clone(),
            exchange: None,
            destination: None,
            destination_type: None,
            routing_key: None,
            arguments: None,
            nodes: Vec::new(),
            witness_key: None,
            witness_headers: None,
            breaks_at: None,
            still_carried: None,
            confirmed: None,
            details: Vec::new(),
            advice: advice.into(),
        }
    }

    pub(crate) fn at_exchange(self, exchange: &Name) -> Self {
        Self { exchange: Some(exchange.clone()), ..self }
    }

    pub(crate) fn at_destination(self, destination: &Destination) -> Self {
        Self { destination: Some(destination.name.clone()), destination_type: Some(destination.kind), ..self }
    }

    pub(crate) fn at_binding(self, exchange: &Name, binding: &Binding) -> Self {
        let finding =
            Self { routing_key: Some(binding.key.clone()), arguments: Some(binding.arguments.clone()), ..self };
        finding.at_exchange(exchange).at_destination(&binding.destination)
    }
}
