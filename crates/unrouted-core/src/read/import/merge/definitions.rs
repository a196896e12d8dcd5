//! Finds the faults of definitions, also those that show only when all files are taken together.

use std::collections::BTreeMap;

use crate::model::file_fault::{DefinedObject, FileFault, FileFaultKind};
use crate::model::name::Name;
use crate::model::topology::Vhost;
use crate::model::value::Value;
use crate::read::import::fields::{ImportedObject, SourceFormat};
use crate::read::import::object_list::ObjectList;
use crate::read::import::refusals;

/// One object, where a file defines it.
#[derive(Clone, Copy)]
struct Definition<'l> {
    input_name: &'l str,
    vhost: &'l Name,
    object: &'l ImportedObject,
}

impl Definition<'_> {
    fn fault(self, kind: FileFaultKind, message: String) -> FileFault {
        FileFault {
            kind,
            vhost: self.vhost.clone(),
            object: self.object.identity(),
            message,
        }
    }
}

pub(super) fn faults(lists: &[ObjectList], fallback_vhost: &Name) -> Vec<FileFault> {
    let mut faults = Vec::new();
    let mut definitions = Vec::new();
    for list in lists
        .iter()
        .filter(|it| it.format == SourceFormat::Definitions)
    {
        for refusal in &list.refusals {
            faults.push(FileFault {
                kind: refusal.kind,
                vhost: refusal.vhost.as_ref().unwrap_or(fallback_vhost).clone(),
                object: refusal.object.clone(),
                message: not_valid(&refusal.object, &list.input_name, &refusal.why),
            });
        }
        for (vhost, objects) in &list.objects {
            definitions.extend(objects.iter().map(|object| Definition {
                input_name: &list.input_name,
                vhost: vhost.as_ref().unwrap_or(fallback_vhost),
                object,
            }));
        }
    }

    let mut first_definitions = BTreeMap::new();
    for &definition in &definitions {
        // A binding has no name. One with other values is another binding.
        if !matches!(definition.object, ImportedObject::Binding(_)) {
            let key = (definition.vhost, definition.object.identity());
            let first = *first_definitions.entry(key).or_insert(definition);
            faults.extend(conflict(first, definition));
        }
    }
    for definition in definitions {
        faults.extend(refused_binding(definition, &first_definitions));
    }
    faults
}

fn not_valid(object: &DefinedObject, input_name: &str, why: &str) -> String {
    format!("{object} in {input_name} is not valid: {why}")
}

fn refused_binding(
    definition: Definition<'_>,
    named: &BTreeMap<(&Name, DefinedObject), Definition<'_>>,
) -> Option<FileFault> {
    let ImportedObject::Binding(imported) = definition.object else {
        return None;
    };
    let source = &imported.source;
    let key = (definition.vhost, DefinedObject::Exchange(source.clone()));
    let kind = match named.get(&key).map(|exchange| exchange.object) {
        Some(ImportedObject::Exchange(_, exchange)) => exchange.kind(),
        _ => Vhost::default().exchange(source)?.kind(),
    };
    let why = refusals::of_binding(&imported.binding, kind?)?;
    let message = not_valid(&definition.object.identity(), definition.input_name, &why);
    Some(definition.fault(FileFaultKind::Refused, message))
}

fn conflict(first: Definition<'_>, later: Definition<'_>) -> Option<FileFault> {
    if std::ptr::eq(first.object, later.object) {
        return None;
    }
    let mut pairs = settings_of(first.object)
        .into_iter()
        .zip(settings_of(later.object));
    let ((setting, one), (_, other)) = pairs.find(|(one, other)| one != other)?;
    let mut place = first.input_name.to_owned();
    if later.input_name != place {
        place = format!("{place} and {}", later.input_name);
    }
    let message = format!(
        "{} is defined twice in {place}, once with {setting} {one} and once with {other}. Only one \
         of the two takes effect",
        first.object.identity()
    );
    Some(first.fault(FileFaultKind::Conflict, message))
}

fn settings_of(object: &ImportedObject) -> Vec<(&'static str, Value)> {
    let flag = |flag: Option<bool>| Value::Bool(flag == Some(true));
    match object {
        ImportedObject::Exchange(_, exchange) => vec![
            (
                "type",
                Value::text(exchange.type_name.clone().unwrap_or_default()),
            ),
            ("durable", flag(exchange.durable)),
            ("auto_delete", flag(exchange.auto_delete)),
            ("internal", flag(exchange.internal)),
            (
                "arguments",
                Value::Table(exchange.arguments.clone().unwrap_or_default()),
            ),
        ],
        ImportedObject::Queue(_, queue) => vec![
            ("durable", flag(queue.durable)),
            ("auto_delete", flag(queue.auto_delete)),
            ("arguments", Value::Table(queue.arguments_to_declare())),
        ],
        ImportedObject::Policy(policy) | ImportedObject::OperatorPolicy(policy) => vec![
            ("pattern", Value::text(policy.pattern.clone())),
            ("apply-to", Value::text(policy.apply_to.clone())),
            ("priority", Value::Double(policy.priority.into())),
            ("definition", Value::Table(policy.definition.clone())),
        ],
        ImportedObject::Binding(_) => Vec::new(),
    }
}
