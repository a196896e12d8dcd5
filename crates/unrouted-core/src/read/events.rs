//! Decodes the broker's events about its objects.
//!
//! A node's event stream (`rabbit_event_consumer`) and the event exchange give the same fields.
//! Both print what they have no form for in Erlang's syntax: each typed argument, and any map. So
//! the exact types can be read back.

use crate::model::changes::{Action, Change, ChangedLink, Object, Reason};
use crate::model::links::LinkComponent;
use crate::model::name::Name;
use crate::model::topology::{Binding, Destination, DestinationKind, Exchange, Policy, Queue};
use crate::model::value::{Table, Value};
use crate::read::links::LinkParameter;
use crate::read::live::short_queue_type;
use crate::read::term::Term;
use crate::read::term::printed::{Characters, Parser};

/// The user that the broker names when it acts by itself.
const INTERNAL_USER: &str = "rmq-internal";
/// The user that a quorum queue names when it deletes itself because it is unused.
const EXPIRY_USER: &str = "expired";

pub(crate) enum BrokerEvent {
    Change(Box<Change>),
    /// Deleting a vhost begins with this.
    PermissionCleared {
        vhost: Name,
        user: Option<Name>,
    },
    Irrelevant,
}

/// The time of an event, by its node's clock.
pub(crate) fn timestamp(fields: &Table) -> Option<i64> {
    fields.get("timestamp_in_ms")?.as_integer()
}

/// `kind` is such as `queue.deleted`. `None` if the event lacks a field that names its object.
pub(crate) fn decode(kind: &[u8], fields: &Table, time_ms: i64) -> Option<BrokerEvent> {
    let event = Fields(fields);
    let mut user = event.text("user_who_performed_action");
    user.take_if(|user| *user == *INTERNAL_USER);
    let (subject, action) = match kind.split_at(kind.iter().position(|byte| *byte == b'.')?) {
        (b"permission", b".deleted") => {
            let vhost = event.text("vhost")?;
            return Some(BrokerEvent::PermissionCleared { vhost, user });
        }
        (subject, b".created" | b".set") => (subject, Action::Declared),
        (subject, b".deleted" | b".cleared") => (subject, Action::Deleted),
        _ => return Some(BrokerEvent::Irrelevant),
    };
    let (object, is_complete) = match subject {
        b"binding" => event.binding()?,
        b"queue" => event.queue()?,
        b"exchange" => event.exchange()?,
        b"policy" => {
            let name = event.text("name")?;
            let definition = event.policy(&name);
            let is_complete = definition.is_some();
            (Object::Policy { name, definition }, is_complete)
        }
        b"parameter" => match event.parameter() {
            Some(parameter) => parameter,
            None => return Some(BrokerEvent::Irrelevant),
        },
        b"vhost" => (Object::Vhost, true),
        _ => return Some(BrokerEvent::Irrelevant),
    };
    let vhost = match object {
        Object::Vhost => event.text("name")?,
        _ => event.text("vhost")?,
    };
    let needs_detail = action == Action::Declared || matches!(object, Object::Binding { .. });
    let mut change = Change::new(time_ms, vhost, action, object);
    change.user = user;
    change.lacks_detail = needs_detail && !is_complete;
    if change.deleted_queue().is_some() {
        event.add_reason(&mut change);
    }
    Some(BrokerEvent::Change(Box::new(change)))
}

/// The methods that return an object also return whether all of it could be read.
#[derive(Clone, Copy)]
struct Fields<'a>(&'a Table);

impl Fields<'_> {
    fn text(self, field: &str) -> Option<Name> {
        self.0.get(field)?.as_text().cloned()
    }

    fn flag(self, field: &str) -> Option<bool> {
        match self.0.get(field)? {
            Value::Bool(flag) => Some(*flag),
            _ => None,
        }
    }

    fn arguments(self) -> Option<Table> {
        let Value::Array(printed) = self.0.get("arguments")? else {
            return None;
        };
        let mut fields = Vec::new();
        for item in printed {
            let field = read_printed(item, |term| Term::List(vec![term]).as_table())?;
            fields.extend(field.iter().cloned());
        }
        Some(Table::from(fields).sorted())
    }

    fn binding(self) -> Option<(Object, bool)> {
        let destination = Destination {
            kind: DestinationKind::parse(&self.text("destination_kind")?)?,
            name: self.text("destination_name")?,
        };
        let arguments = self.arguments();
        let is_complete = arguments.is_some();
        let key = self.text("routing_key")?;
        let binding = Binding::new(key, destination, arguments.unwrap_or_default());
        let source = self.text("source_name")?;
        Some((Object::Binding { source, binding }, is_complete))
    }

    fn queue(self) -> Option<(Object, bool)> {
        let queue = Queue {
            type_name: self.text("type").map(|module| short_queue_type(&module)),
            durable: self.flag("durable"),
            auto_delete: self.flag("auto_delete"),
            // A stream's event has no such field.
            exclusive: Some(self.flag("exclusive") == Some(true)),
            arguments: self.arguments(),
            ..Queue::default()
        };
        let is_complete = queue.arguments.is_some();
        let definition = queue.durable.is_some().then(|| Box::new(queue));
        let name = self.text("name")?;
        Some((Object::Queue { name, definition }, is_complete))
    }

    fn exchange(self) -> Option<(Object, bool)> {
        let exchange = Exchange {
            type_name: self.text("type"),
            durable: self.flag("durable"),
            auto_delete: self.flag("auto_delete"),
            internal: self.flag("internal"),
            arguments: self.arguments(),
            ..Exchange::default()
        };
        let is_complete = exchange.arguments.is_some();
        let definition = exchange.type_name.is_some().then_some(exchange);
        let name = self.text("name")?;
        Some((Object::Exchange { name, definition }, is_complete))
    }

    fn policy(self, name: &Name) -> Option<Policy> {
        let Value::Table(definition) = with_map_read(self.0.get("definition")?) else {
            return None;
        };
        let priority = self.0.get("priority").map(Value::to_json);
        let mut apply_to = self.text("apply-to");
        apply_to.take_if(|objects| *objects == *"undefined");
        Some(Policy {
            name: name.clone(),
            pattern: self.text("pattern")?,
            apply_to: apply_to.unwrap_or_else(|| "all".into()),
            priority: priority.and_then(|number| number.as_f64()).unwrap_or(0.0),
            definition: definition.sorted(),
        })
    }

    /// `None` for a parameter that is neither an operator policy nor a link.
    fn parameter(self) -> Option<(Object, bool)> {
        let name = self.text("name")?;
        let component = self.text("component")?;
        let value = self.0.get("value").map(with_map_read);
        if component == *"operator_policy" {
            let definition = match &value {
                Some(Value::Table(fields)) => Fields(fields).policy(&name),
                _ => None,
            };
            let is_complete = definition.is_some();
            return Some((Object::OperatorPolicy { name, definition }, is_complete));
        }
        let component = LinkComponent::named(&component)?;
        let vhost = self.text("vhost")?;
        let definition = value.and_then(|value| {
            LinkParameter::new(component, name.clone(), &with_inner_maps_read(value))
                .into_definition(&vhost)
        });
        let is_complete = definition.is_some();
        let link = ChangedLink {
            component,
            name,
            definition,
        };
        Some((Object::Link(link), is_complete))
    }

    /// Adds what the event itself says about why a queue went.
    fn add_reason(self, change: &mut Change) {
        let is_classic = self.text("type") == Some("rabbit_classic_queue".into());
        if !is_classic && change.user == Some(EXPIRY_USER.into()) {
            change.user = None;
            change.reasons.push(Reason::Expired);
        } else if change.user.is_some() {
            change.reasons.push(Reason::Deleted);
        } else if self.0.get("user").is_some() {
            // Only the cleanup after a node (`rabbit_amqqueue:on_node_down`) uses this field.
            change.reasons.push(Reason::NodeDown);
        }
    }
}

fn read_printed<T>(value: &Value, convert: impl FnOnce(Term<'_>) -> Option<T>) -> Option<T> {
    let text: String = value.as_text()?.iter().copied().map(char::from).collect();
    convert(Parser::new(&text, 0, Characters::Latin1).term().ok()?)
}

/// The value, or the table that it is the printed form of.
fn with_map_read(value: &Value) -> Value {
    if value.as_text().is_some_and(|text| text.starts_with(b"#{"))
        && let Some(table) = read_printed(value, |term| term.as_untyped_value())
    {
        return table;
    }
    value.clone()
}

/// Reads the maps in a link's definition: the members of a set, and a shovel's properties.
fn with_inner_maps_read(definition: Value) -> Value {
    match definition {
        Value::Array(members) => Value::Array(members.iter().map(with_map_read).collect()),
        Value::Table(fields) => {
            let read = fields.iter().map(|(name, value)| {
                if name.ends_with(b"properties") {
                    return (name.clone(), with_map_read(value));
                }
                (name.clone(), value.clone())
            });
            Value::Table(read.collect())
        }
        other => other,
    }
}
