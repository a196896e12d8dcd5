//! One object of an export, a reply or a listing, whatever its format.

use serde_json::{Map, Value as Json};

use super::context::Kind;
use crate::model::name::Name;
use crate::model::topology::{
    Applied, Binding, Destination, DestinationKind, Exchange, Outage, Policy, Queue,
};
use crate::model::value::{Table, Value};
use crate::read::term::printed::{Characters, Parser};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Format {
    /// Listed from the best account of a binding to the worst.
    CtlJson,
    Api,
    Listing,
    Definitions,
}

pub(super) enum Object {
    Exchange(Name, Exchange),
    Queue(Name, Queue),
    /// The flag says whether the kind of the destination was given. If not, it stands as a queue.
    Binding(Name, Binding, bool),
    Policy(Policy),
    OperatorPolicy(Policy),
}

pub(super) struct Record(pub(super) Map<String, Json>);

const QUEUE_TYPES: [&str; 3] = ["classic", "quorum", "stream"];
const SHARED_COLUMNS: [&str; 7] = [
    "name",
    "type",
    "durable",
    "auto_delete",
    "arguments",
    "policy",
    "vhost",
];
const BINDING_COLUMNS: [&str; 8] = [
    "source_name",
    "source_kind",
    "destination_name",
    "destination_kind",
    "routing_key",
    "source",
    "destination",
    "destination_type",
];
const POLICY_COLUMNS: [&str; 4] = ["pattern", "apply-to", "definition", "priority"];
const QUEUE_COLUMNS: [&str; 16] = [
    "exclusive",
    "state",
    "memory",
    "pid",
    "owner_pid",
    "leader",
    "members",
    "online",
    "node",
    "operator_policy",
    "effective_policy_definition",
    "slave_pids",
    "synchronised_slave_pids",
    "disk_reads",
    "disk_writes",
    "head_message_timestamp",
];

fn is_queue_column(column: &str) -> bool {
    let starts = [
        "messages",
        "message_bytes",
        "consumer",
        "exclusive_",
        "mirror_",
        "synchronised_",
    ];
    QUEUE_COLUMNS.contains(&column) || starts.iter().any(|start| column.starts_with(start))
}

pub(super) fn is_column(name: &str) -> bool {
    let lists = [
        &SHARED_COLUMNS[..],
        &BINDING_COLUMNS,
        &POLICY_COLUMNS,
        &["internal", "user_who_performed_action"],
    ];
    is_queue_column(name) || lists.iter().any(|list| list.contains(&name))
}

/// What kind of objects the records are, going by the first few. `None` if they are something else.
pub(super) fn classify(records: &[Record]) -> Option<Kind> {
    let first = records.first()?;
    let has = |column: &str| first.0.contains_key(column);
    let only_known = first.0.keys().all(|column| is_column(column));
    let kind = first.0.get("type").and_then(Json::as_str);
    if ["source_name", "destination_name", "destination_type"]
        .into_iter()
        .any(has)
        || (has("routing_key") && only_known)
    {
        Some(Kind::Bindings)
    } else if has("pattern") && has("definition") {
        Some(Kind::Policies)
    } else if !(only_known || has("durable") || has("auto_delete")) || first.0.is_empty() {
        None
    } else if first.0.keys().any(|column| is_queue_column(column))
        || kind.is_some_and(|k| QUEUE_TYPES.contains(&k) || k.starts_with("rabbit_"))
    {
        Some(Kind::Queues)
    } else {
        // Every list of exchanges has the built-in ones.
        let built_in = |record: &Record| {
            record
                .text("name")
                .is_some_and(|name| name.is_empty() || name == *"amq.direct")
        };
        Some(
            if has("internal") || kind.is_some() || records.iter().any(built_in) {
                Kind::Exchanges
            } else {
                Kind::Queues
            },
        )
    }
}

impl Record {
    pub(super) fn text(&self, column: &str) -> Option<Name> {
        self.0.get(column)?.as_str().map(Name::from)
    }

    fn required(&self, columns: &[&str]) -> Result<Name, String> {
        match columns.iter().find_map(|column| self.0.get(*column)) {
            Some(Json::String(text)) => Ok(text.as_str().into()),
            Some(other) => Err(format!(
                "`{}` must be a string, and is {}",
                columns[0],
                crate::model::phrase::excerpt(&other.to_string(), 40)
            )),
            None => Err(format!("`{}` is missing", columns.join("` or `"))),
        }
    }

    fn flag(&self, column: &str) -> Result<Option<bool>, String> {
        match self.0.get(column) {
            None | Some(Json::Null) => Ok(None),
            Some(Json::Bool(flag)) => Ok(Some(*flag)),
            Some(Json::String(text)) if text.is_empty() => Ok(None),
            Some(other) => {
                let flag = other
                    .as_str()
                    .and_then(|text| text.to_lowercase().parse().ok());
                flag.map(Some)
                    .ok_or_else(|| format!("`{column}` must be true or false, and is {other}"))
            }
        }
    }

    fn number(&self, column: &str) -> Option<f64> {
        self.0
            .get(column)
            .and_then(|value| value.as_f64().or_else(|| value.as_str()?.parse().ok()))
    }

    fn table(&self, column: &str, format: Format) -> Result<Option<Table>, String> {
        let table = match self.0.get(column) {
            None => return Ok((format == Format::Definitions).then(Table::default)),
            Some(Json::Null) => Some(Table::default()),
            Some(Json::Object(fields)) => Some(Table::from_json(fields)),
            Some(Json::Array(triples)) => triples_table(triples),
            Some(Json::String(text)) => printed_table(text),
            Some(_) => None,
        };
        table
            .map(|table| Some(table.sorted()))
            .ok_or_else(|| format!("`{column}` is cut short or is not a table"))
    }

    /// Only rabbitmqctl says that no policy applies. The API leaves it out, for a new queue even if one does.
    fn applied(&self, kind: Kind, format: Format) -> Applied {
        match self.0.get("policy") {
            Some(Json::String(name)) if !name.is_empty() => Applied::Policy(name.as_str().into()),
            Some(_) if format != Format::Api => Applied::Nothing,
            _ if format == Format::Api
                && kind == Kind::Exchanges
                && self.0.contains_key("user_who_performed_action") =>
            {
                Applied::Nothing
            }
            _ => Applied::Unreported,
        }
    }

    pub(super) fn object(&self, kind: Kind, format: Format) -> Result<Object, String> {
        let exported = format == Format::Definitions;
        Ok(match kind {
            Kind::Exchanges => Object::Exchange(
                self.required(&["name"])?,
                Exchange {
                    type_name: if exported {
                        Some(self.required(&["type"])?)
                    } else {
                        self.text("type")
                    },
                    durable: self.flag("durable")?,
                    auto_delete: self.flag("auto_delete")?,
                    internal: self.flag("internal")?.or(exported.then_some(false)),
                    arguments: self.table("arguments", format)?,
                    policy: self.applied(kind, format),
                },
            ),
            Kind::Queues => match self.required(&["name"])? {
                name if name.is_empty() => return Err("a queue has no name".into()),
                name => Object::Queue(name, self.queue(format)?),
            },
            Kind::Bindings => self.binding(format)?,
            Kind::Policies => Object::Policy(self.policy()?),
            Kind::OperatorPolicies => Object::OperatorPolicy(self.policy()?),
        })
    }

    fn queue(&self, format: Format) -> Result<Queue, String> {
        let stopped = |state: Name| {
            ["down", "stopped", "crashed", "minority"]
                .iter()
                .any(|known| state == **known)
        };
        let count = |column| self.number(column).map(|number| number as u64);
        Ok(Queue {
            type_name: self.text("type").filter(|kind| !kind.is_empty()),
            durable: self.flag("durable")?,
            auto_delete: self.flag("auto_delete")?,
            exclusive: self.flag("exclusive")?,
            arguments: self.table("arguments", format)?,
            policy: self.applied(Kind::Queues, format),
            node: self.text("node"),
            outage: self
                .text("state")
                .is_some_and(stopped)
                .then_some(Outage::Stopped),
            ready: count("messages_ready"),
            unacknowledged: count("messages_unacknowledged"),
            consumers: count("consumers"),
        })
    }

    fn binding(&self, format: Format) -> Result<Object, String> {
        let kind =
            match self.required(&["destination_type", "destination_kind"]) {
                Ok(kind) => Some(DestinationKind::parse(&kind).ok_or_else(|| {
                    format!("a destination is a queue or an exchange, not {kind}")
                })?),
                Err(cause) if format == Format::Definitions => return Err(cause),
                Err(_) => None,
            };
        // That is what the broker makes of a definition without a key.
        let absent_key = (format == Format::Definitions && !self.0.contains_key("routing_key"))
            .then(|| "undefined".into());
        let key = absent_key.map_or_else(|| self.required(&["routing_key"]), Ok)?;
        let name = self.required(&["destination", "destination_name"])?;
        let destination = Destination {
            kind: kind.unwrap_or(DestinationKind::Queue),
            name,
        };
        let binding = Binding::new(
            key,
            destination,
            self.table("arguments", format)?.unwrap_or_default(),
        );
        Ok(Object::Binding(
            self.required(&["source", "source_name"])?,
            binding,
            kind.is_some(),
        ))
    }

    fn policy(&self) -> Result<Policy, String> {
        Ok(Policy {
            name: self.required(&["name"])?,
            pattern: self.required(&["pattern"])?,
            apply_to: self.text("apply-to").unwrap_or_else(|| "all".into()),
            priority: self.number("priority").unwrap_or(0.0),
            definition: self
                .table("definition", Format::Api)?
                .ok_or("`definition` is missing")?,
        })
    }
}

/// A cell of a text or CSV listing: Erlang terms without types, or JSON for a policy.
pub(super) fn printed_table(text: &str) -> Option<Table> {
    if text.is_empty() {
        return Some(Table::default());
    }
    if text.starts_with('{') {
        return serde_json::from_str(text)
            .ok()
            .map(|fields| Table::from_json(&fields));
    }
    let mut parser = Parser::new(text, 0, Characters::Unicode);
    parser
        .term()
        .ok()?
        .as_untyped_table()
        .filter(|_| text[parser.offset()..].trim().is_empty())
}

/// rabbitmqctl's JSON: `[[name, type, value]]`.
fn triples_table(triples: &[Json]) -> Option<Table> {
    let field = |triple: &Json| match triple.as_array()?.as_slice() {
        [Json::String(name), Json::String(kind), value] => {
            Some((name.as_str().into(), typed(kind, value)?))
        }
        _ => None,
    };
    triples.iter().map(field).collect()
}

fn typed(kind: &str, value: &Json) -> Option<Value> {
    Some(match (kind, value) {
        ("void", _) => Value::Void,
        ("table", Json::Array(triples)) => Value::Table(triples_table(triples)?),
        // An array is printed as an object keyed by type, which loses its order and its repeats.
        ("array", Json::Object(items)) => Value::Array(
            items
                .iter()
                .map(|(kind, item)| typed(kind, item))
                .collect::<Option<_>>()?,
        ),
        ("timestamp", _) => Value::Timestamp(value.as_u64()?),
        _ => Value::from_json(value),
    })
}
