//! Turns the fields of one JSON object, or of one row of a listing, into an object of the model.
//!
//! A listing is the text or CSV that `rabbitmqctl list_*` prints. Definitions are the broker's own
//! export, as JSON. A table is an AMQP field table, such as the arguments of a binding.

use serde_json::{Map, Value as Json};

use super::arguments::{table_from_cell, table_from_triples};
use super::columns::{ObjectKind, is_known_column, is_queue_column};
use crate::model::file_fault::DefinedObject;
use crate::model::name::Name;
use crate::model::phrase::excerpt;
use crate::model::topology::{
    Applied, Binding, Destination, DestinationKind, Exchange, Outage, Policy, Queue,
};
use crate::model::value::Table;

/// The states of a queue in which it takes no messages.
const STOPPED_STATES: [&str; 4] = ["down", "stopped", "crashed", "minority"];

/// What wrote a list of objects. The order is from the most exact form of a binding to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SourceFormat {
    /// rabbitmqctl with `--formatter json`.
    CtlJson,
    /// The management API.
    Api,
    /// rabbitmqctl's text or CSV.
    Listing,
    /// A definitions export.
    Definitions,
}

pub(super) enum ImportedObject {
    Exchange(Name, Exchange),
    Queue(Name, Queue),
    Binding(ImportedBinding),
    Policy(Policy),
    OperatorPolicy(Policy),
}

impl ImportedObject {
    pub(super) fn identity(&self) -> DefinedObject {
        match self {
            Self::Exchange(name, _) => DefinedObject::Exchange(name.clone()),
            Self::Queue(name, _) => DefinedObject::Queue(name.clone()),
            Self::Binding(it) => DefinedObject::Binding(it.source.clone(), it.binding.clone()),
            Self::Policy(policy) => DefinedObject::Policy(policy.name.clone()),
            Self::OperatorPolicy(policy) => DefinedObject::OperatorPolicy(policy.name.clone()),
        }
    }
}

pub(super) struct ImportedBinding {
    pub(super) source: Name,
    pub(super) binding: Binding,
    /// Whether the input says what kind the destination is. If not, `binding` calls it a queue.
    pub(super) has_destination_kind: bool,
}

/// Why some fields do not make an object.
#[derive(Debug, thiserror::Error)]
pub(super) enum FieldError {
    /// Any one of these fields would do.
    #[error("`{}` is missing", .0.join("` or `"))]
    Missing(&'static [&'static str]),
    #[error("`{field}` must be a string, but it is {found}")]
    NotString { field: &'static str, found: String },
    #[error("`{field}` must be true or false, but it is {found}")]
    NotBoolean { field: &'static str, found: String },
    #[error("`{0}` is cut short, or is not a set of names and values")]
    NotTable(&'static str),
    #[error("a queue has no name")]
    QueueWithoutName,
    #[error("the destination's type must be \"queue\" or \"exchange\", but it is {0}")]
    UnknownDestinationKind(Name),
}

/// The fields of one object. The cells of a listing are held as JSON strings.
pub(super) struct ObjectFields(pub(super) Map<String, Json>);

/// What kind of object a list holds, judged by the fields of its first objects. `None` if the list
/// is empty, or does not look like bindings, policies, exchanges or queues.
///
/// A list that could be of either exchanges or queues is taken for queues, unless it has a sign of
/// exchanges. Operator policies look like policies, and are reported as `Policies`.
pub(super) fn guess_kind(objects: &[ObjectFields]) -> Option<ObjectKind> {
    let first = objects.first()?;
    let all_fields_are_known = first.0.keys().all(|field| is_known_column(field));
    if first.has("source_name")
        || first.has("destination_name")
        || first.has("destination_type")
        || (first.has("routing_key") && all_fields_are_known)
    {
        return Some(ObjectKind::Bindings);
    }
    if first.has("pattern") && first.has("definition") {
        return Some(ObjectKind::Policies);
    }
    // The API's objects have many fields that are not columns, so `durable` or `auto_delete` is
    // enough. Without them, an unknown field suggests some other kind of list.
    let is_exchange_or_queue =
        all_fields_are_known || first.has("durable") || first.has("auto_delete");
    if first.0.is_empty() || !is_exchange_or_queue {
        return None;
    }
    let type_name = first.str("type");
    if first.0.keys().any(|field| is_queue_column(field)) || type_name.is_some_and(is_queue_type) {
        return Some(ObjectKind::Queues);
    }
    // Every list of exchanges includes the built-in ones. A `type` is a sign of exchanges too,
    // because the queue types were ruled out above.
    let is_built_in = |object: &ObjectFields| matches!(object.str("name"), Some("" | "amq.direct"));
    if first.has("internal") || type_name.is_some() || objects.iter().any(is_built_in) {
        Some(ObjectKind::Exchanges)
    } else {
        Some(ObjectKind::Queues)
    }
}

/// Whether this is a queue type's short name, or the name of its Erlang module.
fn is_queue_type(name: &str) -> bool {
    matches!(name, "classic" | "quorum" | "stream") || name.starts_with("rabbit_")
}

impl ObjectFields {
    pub(super) fn to_object(
        &self,
        kind: ObjectKind,
        format: SourceFormat,
    ) -> Result<ImportedObject, FieldError> {
        match kind {
            ObjectKind::Exchanges => {
                let name = self.required_name(&["name"])?;
                Ok(ImportedObject::Exchange(name, self.exchange(format)?))
            }
            ObjectKind::Queues => {
                let name = self.required_name(&["name"])?;
                if name.is_empty() {
                    return Err(FieldError::QueueWithoutName);
                }
                Ok(ImportedObject::Queue(name, self.queue(format)?))
            }
            ObjectKind::Bindings => self.binding(format).map(ImportedObject::Binding),
            ObjectKind::Policies => self.policy().map(ImportedObject::Policy),
            ObjectKind::OperatorPolicies => self.policy().map(ImportedObject::OperatorPolicy),
        }
    }

    fn exchange(&self, format: SourceFormat) -> Result<Exchange, FieldError> {
        let mut exchange = Exchange {
            type_name: self.optional_name("type"),
            durable: self.boolean("durable")?,
            auto_delete: self.boolean("auto_delete")?,
            internal: self.boolean("internal")?,
            arguments: self.arguments(format)?,
            policy: self.applied_policy(ObjectKind::Exchanges, format),
        };
        if format == SourceFormat::Definitions {
            exchange.type_name = Some(self.required_name(&["type"])?);
            exchange.internal.get_or_insert(false);
        }
        Ok(exchange)
    }

    fn queue(&self, format: SourceFormat) -> Result<Queue, FieldError> {
        let outage = match self.str("state") {
            Some(state) if STOPPED_STATES.contains(&state) => Some(Outage::Stopped),
            _ => None,
        };
        Ok(Queue {
            type_name: self.optional_name("type").filter(|name| !name.is_empty()),
            durable: self.boolean("durable")?,
            auto_delete: self.boolean("auto_delete")?,
            exclusive: self.boolean("exclusive")?,
            arguments: self.arguments(format)?,
            policy: self.applied_policy(ObjectKind::Queues, format),
            node: self.optional_name("node"),
            outage,
            ready: self.count("messages_ready"),
            unacknowledged: self.count("messages_unacknowledged"),
            consumers: self.count("consumers"),
        })
    }

    fn binding(&self, format: SourceFormat) -> Result<ImportedBinding, FieldError> {
        let kind = self.destination_kind(format)?;
        let key = if format == SourceFormat::Definitions && !self.has("routing_key") {
            // The broker uses this key when it imports a binding that has none.
            "undefined".into()
        } else {
            self.required_name(&["routing_key"])?
        };
        let destination = Destination {
            kind: kind.unwrap_or(DestinationKind::Queue),
            name: self.required_name(&["destination", "destination_name"])?,
        };
        let arguments = self.arguments(format)?.unwrap_or_default();
        Ok(ImportedBinding {
            source: self.required_name(&["source", "source_name"])?,
            binding: Binding::new(key, destination, arguments),
            has_destination_kind: kind.is_some(),
        })
    }

    /// `None` if a listing leaves that column out. Definitions must give the kind.
    fn destination_kind(
        &self,
        format: SourceFormat,
    ) -> Result<Option<DestinationKind>, FieldError> {
        let word = match self.required_name(&["destination_type", "destination_kind"]) {
            Ok(word) => word,
            Err(error) if format == SourceFormat::Definitions => return Err(error),
            Err(_) => return Ok(None),
        };
        match DestinationKind::parse(&word) {
            Some(kind) => Ok(Some(kind)),
            None => Err(FieldError::UnknownDestinationKind(word)),
        }
    }

    fn policy(&self) -> Result<Policy, FieldError> {
        Ok(Policy {
            name: self.required_name(&["name"])?,
            pattern: self.required_name(&["pattern"])?,
            apply_to: self.str("apply-to").unwrap_or("all").into(),
            priority: self.number("priority").unwrap_or(0.0),
            definition: self
                .table("definition")?
                .ok_or(FieldError::Missing(&["definition"]))?,
        })
    }

    /// The policy that the broker says it applies. If it names none, the result is `Nothing` where
    /// that proves that no policy applies, and otherwise `Unreported`.
    ///
    /// rabbitmqctl proves it with an empty `policy`. The API leaves the field out, but it also does
    /// that for a new queue to which a policy applies. So the API proves it only for an exchange of
    /// which it gave all fields. `user_who_performed_action` is taken as the sign of that.
    fn applied_policy(&self, kind: ObjectKind, format: SourceFormat) -> Applied {
        if let Some(name) = self.str("policy")
            && !name.is_empty()
        {
            return Applied::Policy(name.into());
        }
        let has_no_policy = if format == SourceFormat::Api {
            kind == ObjectKind::Exchanges && self.has("user_who_performed_action")
        } else {
            self.has("policy")
        };
        if has_no_policy {
            Applied::Nothing
        } else {
            Applied::Unreported
        }
    }

    /// In definitions, an object without this field has no arguments. Elsewhere they are unknown.
    fn arguments(&self, format: SourceFormat) -> Result<Option<Table>, FieldError> {
        let arguments = self.table("arguments")?;
        if format == SourceFormat::Definitions {
            return Ok(Some(arguments.unwrap_or_default()));
        }
        Ok(arguments)
    }

    pub(super) fn has(&self, field: &str) -> bool {
        self.0.contains_key(field)
    }

    pub(super) fn str(&self, field: &str) -> Option<&str> {
        self.0.get(field)?.as_str()
    }

    /// A string field as a [`Name`]. `None` if the field is absent or is not a string.
    pub(super) fn optional_name(&self, field: &str) -> Option<Name> {
        self.str(field).map(Name::from)
    }

    /// The first of these fields that is present. Formats have different names for one field.
    fn required_name(&self, fields: &'static [&'static str]) -> Result<Name, FieldError> {
        for &field in fields {
            match self.0.get(field) {
                None => {}
                Some(Json::String(text)) => return Ok(text.as_str().into()),
                Some(other) => {
                    let found = excerpt(&other.to_string(), 40);
                    return Err(FieldError::NotString { field, found });
                }
            }
        }
        Err(FieldError::Missing(fields))
    }

    /// A JSON boolean, or a listing's `true` or `false`. `None` if it is absent, null or empty.
    fn boolean(&self, field: &'static str) -> Result<Option<bool>, FieldError> {
        let Some(value) = self.0.get(field) else {
            return Ok(None);
        };
        let boolean = match value {
            Json::Null => return Ok(None),
            Json::String(text) if text.is_empty() => return Ok(None),
            Json::String(text) => text.to_lowercase().parse().ok(),
            other => other.as_bool(),
        };
        if boolean.is_none() {
            let found = value.to_string();
            return Err(FieldError::NotBoolean { field, found });
        }
        Ok(boolean)
    }

    fn number(&self, field: &str) -> Option<f64> {
        match self.0.get(field)? {
            Json::String(text) => text.parse().ok(),
            other => other.as_f64(),
        }
    }

    fn count(&self, field: &str) -> Option<u64> {
        self.number(field).map(|number| number as u64)
    }

    /// A table, sorted by name. `None` if the field is absent.
    fn table(&self, field: &'static str) -> Result<Option<Table>, FieldError> {
        let table = match self.0.get(field) {
            None => return Ok(None),
            Some(Json::Null) => Some(Table::default()),
            Some(Json::Object(fields)) => Some(Table::from_json(fields)),
            Some(Json::Array(triples)) => table_from_triples(triples),
            Some(Json::String(cell)) => table_from_cell(cell),
            // A number or a boolean. Here `None` means that the value is not a table.
            Some(_) => None,
        };
        match table {
            Some(table) => Ok(Some(table.sorted())),
            None => Err(FieldError::NotTable(field)),
        }
    }
}
