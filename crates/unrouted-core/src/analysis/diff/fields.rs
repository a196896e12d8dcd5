//! The fields that differ between two exchanges, queues or policies with the same name.
//!
//! A *side* is the state before or the state after.

use std::collections::BTreeSet;
use std::fmt::Display;

use serde::Serialize;

use super::BeforeAndAfter;
use crate::model::name::Name;
use crate::model::topology::{Exchange, Policy, Queue};
use crate::model::value::{Table, Value};
use crate::routing::route::headers::alike;

/// One field that differs, with its two values as text.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FieldChange {
    /// Such as `type`, `flag durable` or `setting "x-max-length"`.
    pub field: String,
    pub before: String,
    pub after: String,
}

pub(super) fn of_exchanges(before: &Exchange, after: &Exchange) -> Vec<FieldChange> {
    let mut changes = FieldChanges::default();
    changes.compare("type", before.type_name.as_ref(), after.type_name.as_ref());
    changes.compare("flag durable", before.durable, after.durable);
    changes.compare("flag auto_delete", before.auto_delete, after.auto_delete);
    changes.compare("flag internal", before.internal, after.internal);
    if let (Some(before), Some(after)) = (&before.arguments, &after.arguments) {
        changes.compare_arguments(before, after, &[]);
    }
    changes.found
}

/// The fields in which two queues differ. A queue that states no type has its vhost's default type,
/// from `default_types`.
pub(super) fn of_queues(
    before: &Queue,
    after: &Queue,
    default_types: BeforeAndAfter<Option<&Name>>,
) -> Vec<FieldChange> {
    let mut changes = FieldChanges::default();
    if !may_predate_default_type(before, after) && !may_predate_default_type(after, before) {
        let type_before = queue_type(before, default_types.before);
        let type_after = queue_type(after, default_types.after);
        changes.compare("type", type_before, type_after);
    }
    changes.compare("flag durable", before.durable, after.durable);
    changes.compare("flag auto_delete", before.auto_delete, after.auto_delete);
    if let (Some(before), Some(after)) = (&before.arguments, &after.arguments) {
        // The type was dealt with above, where a queue that omits this argument has the default.
        changes.compare_arguments(before, after, &["x-queue-type"]);
    }
    changes.found
}

fn queue_type(queue: &Queue, default_type: Option<&Name>) -> Option<Name> {
    let kind = queue.type_under(default_type).value()?;
    Some(kind.name().into())
}

/// A queue keeps the type that it got before the vhost's default type changed, and a 3.x export
/// does not state that type. So the other side's default says nothing about such a queue.
fn may_predate_default_type(queue: &Queue, other_side: &Queue) -> bool {
    queue.is_classic_by_omission() && !other_side.states_type()
}

pub(super) fn of_policies(before: &Policy, after: &Policy) -> Vec<FieldChange> {
    let mut changes = FieldChanges::default();
    changes.compare("pattern", Some(&before.pattern), Some(&after.pattern));
    changes.compare("apply-to", Some(&before.apply_to), Some(&after.apply_to));
    changes.compare("priority", Some(before.priority), Some(after.priority));
    changes.compare_arguments(&before.definition, &after.definition, &[]);
    changes.found
}

pub(super) fn are_same_arguments(before: &Table, after: &Table) -> bool {
    let mut names = before.iter().chain(after.iter()).map(|(name, _)| &**name);
    names.all(|name| match (before.get(name), after.get(name)) {
        (Some(old), Some(new)) => is_same_value(old, new),
        _ => false,
    })
}

#[derive(Default)]
pub(super) struct FieldChanges {
    pub(super) found: Vec<FieldChange>,
}

impl FieldChanges {
    /// Compares what `value_of` gives for the two objects.
    pub(super) fn compare_with<O, T: PartialEq + Display>(
        &mut self,
        field: &str,
        objects: BeforeAndAfter<&O>,
        value_of: impl Fn(&O) -> Option<T>,
    ) {
        self.compare(field, value_of(objects.before), value_of(objects.after));
    }

    /// A field that one side does not state is no difference.
    fn compare<T: PartialEq + Display>(
        &mut self,
        field: &str,
        before: Option<T>,
        after: Option<T>,
    ) {
        if let (Some(before), Some(after)) = (before, after)
            && before != after
        {
            self.found.push(FieldChange {
                field: field.into(),
                before: before.to_string(),
                after: after.to_string(),
            });
        }
    }

    /// Compares all arguments but the `ignored` ones. One that a side lacks is a difference.
    fn compare_arguments(&mut self, before: &Table, after: &Table, ignored: &[&str]) {
        let both = before.iter().chain(after.iter());
        let names: BTreeSet<&Name> = both.map(|(name, _)| name).collect();
        for name in names {
            if ignored.iter().any(|ignored| name == *ignored) {
                continue;
            }
            let old = before.get(&**name);
            let new = after.get(&**name);
            if let (Some(old), Some(new)) = (old, new)
                && is_same_value(old, new)
            {
                continue;
            }
            self.found.push(FieldChange {
                field: format!("setting {name}"),
                before: old.map_or("absent".into(), Value::to_string),
                after: new.map_or("absent".into(), Value::to_string),
            });
        }
    }
}

fn is_same_value(before: &Value, after: &Value) -> bool {
    // In JSON, a broker writes void as the string "undefined".
    let is_void = |value: &Value| *value == Value::Void || *value == Value::text("undefined");
    alike(before, after) || (is_void(before) && is_void(after))
}
