//! What a check has to say about one object.

use serde::{Serialize, Serializer};

use crate::model::name::Name;
use crate::model::rule::{Cause, Rule};
use crate::model::topology::{Binding, Destination, DestinationKind};
use crate::model::value::Table;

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
    /// Empty for what concerns the whole cluster.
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
    /// The same for each node, since they may differ.
    #[serde(skip)]
    pub breaks_by_node: Vec<(Name, Break)>,
    /// Whether the witness still gets to the destination some other way, on every affected node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub still_carried: Option<bool>,
    /// Whether a live node was asked again. Never so for pasted tables.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirmed: Option<bool>,
    /// How many of a dead topic binding's keys reach its queue in no other way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost_keys: Option<Cost>,
    /// Why an exchange loses messages, or which resource has run out, as a stable id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<&'static str>,
    /// The contract that is broken.
    #[serde(flatten)]
    pub location: Option<Location>,
    /// The witness's route, a line for each hop.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub trace: Vec<String>,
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

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Cost {
    All,
    Some,
    None,
}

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

/// What stays the same about a finding from one check to the next, while nodes, examples and counts change.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, serde::Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Identity {
    pub rule: String,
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
    /// The arguments or the cause, or the whole message where no field names an object.
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
}

fn is_empty(name: &Name) -> bool {
    name.is_empty()
}

pub(crate) fn plain<S: Serializer>(table: &Option<Table>, to: S) -> Result<S::Ok, S::Error> {
    table.as_ref().map(Table::to_json).serialize(to)
}

// TRANSITIONAL: `Finding::new` will take only a `Rule`.
pub(crate) trait RuleId {
    fn rule_id(self) -> &'static str;
}

impl RuleId for Rule {
    fn rule_id(self) -> &'static str {
        self.id()
    }
}

impl RuleId for &'static str {
    fn rule_id(self) -> &'static str {
        self
    }
}

impl Identity {
    /// Whether the finding belongs to this rule.
    pub fn has_rule(&self, rule: Rule) -> bool {
        self.rule == rule.id()
    }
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

    pub(crate) fn with_cause(self, cause: Cause) -> Self {
        Self {
            cause: Some(cause.id()),
            ..self
        }
    }

    pub fn identity(&self) -> Identity {
        let headers = self
            .witness_headers
            .as_ref()
            .filter(|_| self.location.is_some());
        let arguments = self
            .arguments
            .as_ref()
            .or(headers)
            .filter(|table| !table.is_empty());
        let names_no_object =
            self.exchange.is_none() && self.destination.is_none() && !self.vhost.is_empty();
        let nameless = names_no_object.then(|| self.message.clone());
        Identity {
            rule: self.rule.into(),
            vhost: self.vhost.clone(),
            exchange: self.exchange.clone(),
            destination: self.destination.clone(),
            destination_type: self.destination_type,
            routing_key: self.routing_key.clone(),
            detail: arguments
                .map(|table| table.to_json().to_string())
                .or(self.cause.map(String::from))
                .or(nameless),
        }
    }

    pub(crate) fn new(
        rule: impl RuleId,
        severity: Severity,
        vhost: &Name,
        message: String,
        advice: impl Into<String>,
    ) -> Self {
        Self {
            rule: rule.rule_id(),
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
            breaks_by_node: Vec::new(),
            still_carried: None,
            confirmed: None,
            lost_keys: None,
            cause: None,
            location: None,
            trace: Vec::new(),
            details: Vec::new(),
            advice: advice.into(),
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
