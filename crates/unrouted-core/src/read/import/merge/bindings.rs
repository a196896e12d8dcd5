//! Adds one list's bindings to a vhost, and makes up for what the list's format leaves out.
//!
//! Twins are bindings with the same key and destination. `vhost.known` says how complete the
//! vhost's lists are so far. A void argument is one that has a name and no value.

use std::collections::BTreeMap;

use crate::model::name::Name;
use crate::model::topology::{Binding, DestinationKind, Exchange, ExchangeType, Extent, Vhost};
use crate::model::value::Value;
use crate::read::import::fields::{ImportedBinding, SourceFormat};
use crate::read::import::object_list::ObjectList;

/// Adds `bindings`, which are those that `list` had in this vhost.
pub(super) fn add(
    vhost: &mut Vhost,
    mut bindings: Vec<ImportedBinding>,
    list: &ObjectList,
    notes: &mut Vec<String>,
) {
    // The default exchange has one binding for each queue, so its bindings list the queues.
    for imported in bindings.extract_if(.., |imported| imported.source.is_empty()) {
        vhost
            .queues
            .entry(imported.binding.destination.name)
            .or_default();
        if list.extent == Extent::Whole {
            vhost.known.queues = Extent::Whole;
        }
    }
    for (source, new) in new_bindings_by_source(vhost, bindings, list, notes) {
        // No list gives the exact AMQP types of arguments.
        vhost.known.argument_types = false;
        if list.lacks_arguments && matches_on_headers(vhost, &source) {
            notes.push(format!(
                "the listing has no arguments column, so the routes of headers exchange {source} \
                 are not known. List the bindings again with that column"
            ));
            // Without arguments, each binding would seem to match every message. So the exchange's
            // type is made unknown.
            vhost.exchanges.entry(source.clone()).or_default().type_name = None;
        }
        let merged = vhost.bindings.entry(source).or_default();
        merged.extend(new);
        merged.sort();
        // Two equal entries in definitions are one binding. In any other format they are kept,
        // because they can be two bindings that differ only in the width of a number.
        if list.format == SourceFormat::Definitions {
            merged.dedup();
        }
    }
}

/// The bindings that no earlier input gave, by source exchange. It also guesses the kind of each
/// destination that the list does not give, and restores void arguments.
fn new_bindings_by_source(
    vhost: &Vhost,
    bindings: Vec<ImportedBinding>,
    list: &ObjectList,
    notes: &mut Vec<String>,
) -> BTreeMap<Name, Vec<Binding>> {
    // Each format writes the same binding with different argument types. So a binding that has a
    // twin from an earlier input is taken to be that twin, and is skipped.
    //
    // The exception is an export that is split into several files. They all write arguments in the
    // same way, so a twin with different arguments really is a second binding.
    // `argument_types` is true only if a node's own binding table has given bindings already.
    let has_only_exports = list.format == SourceFormat::Definitions
        && vhost.known.bindings == Extent::Exported
        && !vhost.known.argument_types;
    let writes_void_as_text = matches!(list.format, SourceFormat::Api | SourceFormat::Definitions);

    let mut by_source = BTreeMap::<Name, Vec<Binding>>::new();
    for imported in bindings {
        let source = imported.source;
        let mut binding = imported.binding;
        if !imported.has_destination_kind {
            binding.destination.kind = guess_destination_kind(vhost, &binding.destination.name);
        }
        if writes_void_as_text && matches_on_headers(vhost, &source) {
            restore_void_arguments(&mut binding, notes);
        }
        let earlier_twins = Binding::twins_in(vhost.bindings_from(&source), binding.link());
        if earlier_twins.is_empty() || has_only_exports {
            by_source.entry(source).or_default().push(binding);
        }
    }
    by_source
}

/// The kind of a destination that the input gives only by name. It is an exchange if no known queue
/// has the name, and either all queues are known or an exchange has the name. Otherwise it is a
/// queue.
fn guess_destination_kind(vhost: &Vhost, name: &Name) -> DestinationKind {
    if vhost.queues.contains_key(name) {
        DestinationKind::Queue
    } else if vhost.known.queues == Extent::Whole || vhost.exchange(name).is_some() {
        DestinationKind::Exchange
    } else {
        DestinationKind::Queue
    }
}

fn matches_on_headers(vhost: &Vhost, exchange: &Name) -> bool {
    vhost.exchange(exchange).and_then(Exchange::matching_type) == Some(ExchangeType::Headers)
}

/// Turns each `"undefined"` back into void. The broker's JSON has that string for a void argument.
fn restore_void_arguments(binding: &mut Binding, notes: &mut Vec<String>) {
    let undefined = Value::text("undefined");
    if !binding
        .arguments
        .iter()
        .any(|(_, value)| *value == undefined)
    {
        return;
    }
    let mut arguments = Vec::from(binding.arguments.clone());
    for (_, value) in &mut arguments {
        if *value == undefined {
            *value = Value::Void;
        }
    }
    binding.arguments = arguments.into();
    let note = "the value \"undefined\" in a headers binding was read as void (no value). \
                RabbitMQ's JSON writes void and that string in the same way. If the binding \
                really has that string, read the broker with --dist or --ctl";
    notes.push(note.into());
}
