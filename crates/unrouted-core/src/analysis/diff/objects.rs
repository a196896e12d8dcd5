//! The objects that two topologies do not share. What a broker adds of its own accord is no difference.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use serde::{Serialize, Serializer};

use crate::model::coverage::{Gap, GapKind};
use crate::model::name::Name;
use crate::model::topology::{Binding, Destination, Exchange, Extent, Policy, Queue, Vhost};
use crate::model::value::{Table, Value};
use crate::routing::route::headers::alike;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Object {
    Exchange,
    Queue,
    Binding,
    Policy,
    OperatorPolicy,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Difference {
    Added,
    Removed,
    Changed,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FieldChange {
    pub field: String,
    pub before: String,
    pub after: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ObjectChange {
    pub vhost: Name,
    pub object: Object,
    pub change: Difference,
    /// Of a binding, its source exchange's.
    pub name: Name,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "plain")]
    pub binding: Option<Binding>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<FieldChange>,
}

fn plain<S: Serializer>(binding: &Option<Binding>, to: S) -> Result<S::Ok, S::Error> {
    let fields = |Binding {
                      key,
                      destination,
                      arguments,
                  }: &Binding| serde_json::json!({"destination": destination.name, "destination_type": destination.kind, "routing_key": key, "arguments": arguments.to_json()});
    binding.as_ref().map(fields).serialize(to)
}

impl ObjectChange {
    /// The object in words.
    pub fn subject(&self) -> String {
        let name = &self.name;
        match (self.object, &self.binding) {
            (_, Some(binding)) => format!("binding {binding} of exchange {name}"),
            (Object::Exchange, _) => format!("exchange {name}"),
            (Object::Queue, _) => format!("queue {name}"),
            (Object::OperatorPolicy, _) => format!("operator policy {name}"),
            _ => format!("policy {name}"),
        }
    }

    /// The queue or exchange itself, or where a binding leads.
    pub(crate) fn target(&self) -> Option<Destination> {
        match self.object {
            Object::Exchange => Some(Destination::exchange(self.name.clone())),
            Object::Queue => Some(Destination::queue(self.name.clone())),
            _ => self
                .binding
                .as_ref()
                .map(|binding| binding.destination.clone()),
        }
    }
}

pub(crate) fn changes(
    vhost: &Name,
    before: &Vhost,
    after: &Vhost,
    gaps: &mut Vec<Gap>,
) -> Vec<ObjectChange> {
    let mut both_hold = |what: &str, extent: fn(&Vhost) -> Extent, has_some: fn(&Vhost) -> bool| {
        let are_read = extent(before) != Extent::Unread && extent(after) != Extent::Unread;
        if !are_read && (has_some(before) || has_some(after)) {
            let message = format!(
                "the {what} of vhost {vhost} were not compared: one side does not hold them"
            );
            gaps.push(Gap::new(GapKind::Undecided, message).in_vhost(vhost));
        }
        are_read
    };
    let mut found = Vec::new();
    if both_hold(
        "exchanges",
        |side| side.known.exchanges,
        |side| !side.exchanges.is_empty(),
    ) {
        let is_own = |name: &Name| !Exchange::is_built_in(name);
        let sides = [before, after].map(|side| {
            side.exchanges
                .iter()
                .filter(|(name, _)| is_own(name))
                .collect()
        });
        found.extend(by_name(vhost, Object::Exchange, sides, exchange_fields));
    }
    // An export leaves exclusive queues out, so their absence from one says nothing.
    let is_exported = [before, after]
        .iter()
        .any(|side| side.known.queues == Extent::Exported);
    let is_unexported = |side: &Vhost, queue: &Name| {
        is_exported
            && side
                .queues
                .get(queue)
                .is_some_and(|queue| queue.exclusive == Some(true))
    };
    if both_hold(
        "queues",
        |side| side.known.queues,
        |side| !side.queues.is_empty(),
    ) {
        let sides = [before, after].map(|side| {
            side.queues
                .iter()
                .filter(|(name, _)| !is_unexported(side, name))
                .collect()
        });
        // A side that does not tell the vhost's default type would be declared under the other's.
        let defaults = [(before, after), (after, before)].map(|(side, other)| {
            side.default_queue_type
                .as_ref()
                .or(other.default_queue_type.as_ref())
        });
        found.extend(by_name(vhost, Object::Queue, sides, |old, new| {
            queue_fields(old, new, defaults)
        }));
    }
    if both_hold(
        "bindings",
        |side| side.known.bindings,
        |side| !side.bindings.is_empty(),
    ) {
        for (side, other, change) in [
            (before, after, Difference::Removed),
            (after, before, Difference::Added),
        ] {
            let is_lone = |(source, binding): &(&Name, &Binding)| {
                let twins = Binding::twins_in(other.bindings_from(source), binding.link());
                !(binding.destination.is_queue() && is_unexported(side, &binding.destination.name))
                    && twins.iter().all(|twin| {
                        !argument_fields(&binding.arguments, &twin.arguments, "").is_empty()
                    })
            };
            found.extend(
                side.all_bindings()
                    .filter(is_lone)
                    .map(|(source, binding)| ObjectChange {
                        vhost: vhost.clone(),
                        object: Object::Binding,
                        change,
                        name: source.clone(),
                        binding: Some(binding.clone()),
                        fields: Vec::new(),
                    }),
            );
        }
    }
    if both_hold(
        "policies",
        |side| side.known.policies,
        |side| !side.policies.is_empty(),
    ) {
        for (object, sides) in [
            (Object::Policy, [&before.policies, &after.policies]),
            (
                Object::OperatorPolicy,
                [&before.operator_policies, &after.operator_policies],
            ),
        ] {
            let sides = sides.map(|policies| {
                policies
                    .iter()
                    .map(|policy| (&policy.name, policy))
                    .collect()
            });
            found.extend(by_name(vhost, object, sides, policy_fields));
        }
    }
    found
}

fn by_name<T>(
    vhost: &Name,
    object: Object,
    [before, after]: [BTreeMap<&Name, &T>; 2],
    fields: impl Fn(&T, &T) -> Vec<FieldChange>,
) -> Vec<ObjectChange> {
    let change = |name: &&Name| {
        let (change, fields) = match (before.get(name), after.get(name)) {
            (Some(old), Some(new)) => (
                Difference::Changed,
                Some(fields(old, new)).filter(|fields| !fields.is_empty())?,
            ),
            (Some(_), None) => (Difference::Removed, Vec::new()),
            _ => (Difference::Added, Vec::new()),
        };
        Some(ObjectChange {
            vhost: vhost.clone(),
            object,
            change,
            name: (*name).clone(),
            binding: None,
            fields,
        })
    };
    before
        .keys()
        .chain(after.keys())
        .collect::<BTreeSet<_>>()
        .into_iter()
        .filter_map(change)
        .collect()
}

/// A field that one side does not tell is no difference.
fn field<T: PartialEq + Display>(
    field: &str,
    before: Option<T>,
    after: Option<T>,
) -> Option<FieldChange> {
    let (before, after) = before
        .zip(after)
        .filter(|(before, after)| before != after)?;
    Some(FieldChange {
        field: field.into(),
        before: before.to_string(),
        after: after.to_string(),
    })
}

fn argument_fields(before: &Table, after: &Table, except: &str) -> Vec<FieldChange> {
    // JSON from a broker writes void as this string.
    let is_void = |value: &Value| *value == Value::Void || *value == Value::text("undefined");
    let names: BTreeSet<&Name> = before
        .iter()
        .chain(after.iter())
        .map(|(name, _)| name)
        .collect();
    let change = |name: &Name| {
        let [old, new] = [before, after].map(|table| table.get(&**name));
        let is_same = old
            .zip(new)
            .is_some_and(|(old, new)| alike(old, new) || (is_void(old) && is_void(new)));
        let [before, after] =
            [old, new].map(|value| value.map_or("absent".into(), Value::to_string));
        (!is_same).then(|| FieldChange {
            field: format!("setting {name}"),
            before,
            after,
        })
    };
    names
        .into_iter()
        .filter(|name| except.is_empty() || *name != except)
        .filter_map(change)
        .collect()
}

fn exchange_fields(before: &Exchange, after: &Exchange) -> Vec<FieldChange> {
    let fields = [
        field("type", before.type_name.as_ref(), after.type_name.as_ref()),
        field("flag durable", before.durable, after.durable),
        field("flag auto_delete", before.auto_delete, after.auto_delete),
        field("flag internal", before.internal, after.internal),
    ];
    let arguments = before
        .arguments
        .iter()
        .zip(&after.arguments)
        .flat_map(|(old, new)| argument_fields(old, new, ""));
    fields.into_iter().flatten().chain(arguments).collect()
}

fn queue_fields(before: &Queue, after: &Queue, defaults: [Option<&Name>; 2]) -> Vec<FieldChange> {
    let kind = |queue: &Queue, default| {
        queue
            .type_under(default)
            .value()
            .map(|kind| Name::from(kind.name()))
    };
    // A queue keeps the type that it got before the vhost's default changed, and a 3.x export does not state that type.
    let is_older =
        |held: &Queue, other: &Queue| held.is_classic_by_omission() && !other.states_type();
    let is_older_than_default = is_older(before, after) || is_older(after, before);
    let type_change = field("type", kind(before, defaults[0]), kind(after, defaults[1]));
    let fields = [
        if is_older_than_default {
            None
        } else {
            type_change
        },
        field("flag durable", before.durable, after.durable),
        field("flag auto_delete", before.auto_delete, after.auto_delete),
    ];
    let arguments = before.arguments.iter().zip(&after.arguments);
    fields
        .into_iter()
        .flatten()
        .chain(arguments.flat_map(|(old, new)| argument_fields(old, new, "x-queue-type")))
        .collect()
}

fn policy_fields(before: &Policy, after: &Policy) -> Vec<FieldChange> {
    let fields = [
        field("pattern", Some(&before.pattern), Some(&after.pattern)),
        field("apply-to", Some(&before.apply_to), Some(&after.apply_to)),
        field("priority", Some(before.priority), Some(after.priority)),
    ];
    fields
        .into_iter()
        .flatten()
        .chain(argument_fields(&before.definition, &after.definition, ""))
        .collect()
}
