//! What tells one finding from another, so that baselines and histories can recognise it.
//!
//! A baseline is a file of findings that the user has accepted. A history is the file in which
//! `watch` records what it sees. A contract is the user's statement of which keys must reach which
//! queues.

use serde::{Deserialize, Serialize};

use super::involved::Involved;
use super::{Finding, is_empty, old_messages};
use crate::model::ignore::{Ignores, Subject};
use crate::model::name::Name;
use crate::model::rule::{Cause, Rule};
use crate::model::topology::DestinationKind;
use crate::model::value::Table;

/// The part of a finding that stays the same from one check to the next. Its wording, its example
/// key and its counts may change.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "StoredIdentity")]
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
    /// One of: a binding's arguments as JSON, the id of a cause, or an [`Involved`] as JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
}

/// An identity as any release wrote it. Every stored identity is read through this type.
#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredIdentity {
    rule: String,
    vhost: Name,
    exchange: Option<Name>,
    destination: Option<Name>,
    destination_type: Option<DestinationKind>,
    routing_key: Option<Name>,
    detail: Option<String>,
}

impl StoredIdentity {
    /// What the finding involves, if an old release stored its message as the `detail`.
    fn involved_in_old_message(&self) -> Option<Involved> {
        old_messages::parse(Rule::from_id(&self.rule)?, self.detail.as_deref()?)
    }
}

impl From<StoredIdentity> for Identity {
    fn from(stored: StoredIdentity) -> Self {
        let detail = match stored.involved_in_old_message() {
            Some(involved) => Some(involved.to_json()),
            None => stored.detail,
        };
        Self {
            rule: stored.rule,
            vhost: stored.vhost,
            exchange: stored.exchange,
            destination: stored.destination,
            destination_type: stored.destination_type,
            routing_key: stored.routing_key,
            detail,
        }
    }
}

impl Identity {
    /// Whether the finding belongs to this rule.
    pub fn has_rule(&self, rule: Rule) -> bool {
        self.rule == rule.id()
    }

    /// Whether a check with these entries leaves the finding out.
    pub fn is_ignored(&self, ignores: &Ignores) -> bool {
        let subject = Subject {
            rule: &self.rule,
            vhost: (!self.vhost.is_empty()).then_some(&self.vhost),
            exchange: self.exchange.as_ref(),
            queue: queue_in(self.destination.as_ref(), self.destination_type),
            cause: self.detail.as_deref(),
        };
        ignores.entry_for(subject).is_some()
    }
}

fn queue_in(destination: Option<&Name>, kind: Option<DestinationKind>) -> Option<&Name> {
    match kind {
        Some(DestinationKind::Queue) => destination,
        _ => None,
    }
}

impl Finding {
    /// What the entries of an ignore list are compared with.
    pub(crate) fn subject(&self) -> Subject<'_> {
        Subject {
            rule: self.rule,
            vhost: (!self.vhost.is_empty()).then_some(&self.vhost),
            exchange: self.exchange.as_ref(),
            queue: queue_in(self.destination.as_ref(), self.destination_type),
            cause: self.cause,
        }
    }

    /// What a baseline or a history stores, to recognise this finding in a later check.
    pub fn identity(&self) -> Identity {
        Identity {
            rule: self.rule.into(),
            vhost: self.vhost.clone(),
            exchange: self.exchange.clone(),
            destination: self.destination.clone(),
            destination_type: self.destination_type,
            routing_key: self.routing_key.clone(),
            detail: self.identity_detail(),
        }
    }

    /// The identity as text that is the same in every release.
    ///
    /// It is for other tools that store findings, such as readers of SARIF. They compare the text,
    /// and cannot migrate it.
    pub fn fingerprint(&self) -> String {
        let mut identity = self.identity();
        // Old releases had the finding's message as the detail, so the fingerprint still does.
        if let Some(involved) = &self.involved
            && let Some(rule) = Rule::from_id(self.rule)
            && let Some(old_message) = old_messages::write(rule, involved)
        {
            identity.detail = Some(old_message);
        }
        serde_json::json!(identity).to_string()
    }

    /// What tells apart findings with the same rule and the same objects. It is the first of these
    /// that the finding has: arguments that are not empty, a cause, and what it involves.
    fn identity_detail(&self) -> Option<String> {
        if let Some(arguments) = self.identifying_arguments()
            && !arguments.is_empty()
        {
            return Some(arguments.to_json().to_string());
        }
        // Older releases gave these drops the other cause, and their baselines must still match.
        if self.has_cause(Cause::Unknown) {
            return Some(Cause::NoMatchingBinding.id().into());
        }
        if let Some(cause) = self.cause {
            return Some(cause.into());
        }
        self.involved.as_deref().map(Involved::to_json)
    }

    /// The arguments of the binding that the finding is about. For a contract without such
    /// arguments, they are the headers that the contract states. In any other finding,
    /// `witness_headers` are only an example, and identify nothing.
    fn identifying_arguments(&self) -> Option<&Table> {
        // Only a contract has a location: the line in its file.
        let is_about_contract = self.location.is_some();
        if self.arguments.is_none() && is_about_contract {
            return self.witness_headers.as_ref();
        }
        self.arguments.as_ref()
    }
}
