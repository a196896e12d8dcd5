//! Finds complete lists of one vhost that differ, as those of two nodes or of two times can.
//!
//! The merged snapshot has the objects of both. That would hide a node that lacks one.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::file_fault::DefinedObject;
use crate::model::gap::{Gap, GapKind};
use crate::model::name::Name;
use crate::model::phrase::list;
use crate::model::topology::{Binding, Destination, Extent};
use crate::model::value::Table;
use crate::read::import::fields::ImportedObject;
use crate::read::import::object_list::ObjectList;

pub(super) fn gaps(lists: &[ObjectList], fallback_vhost: &Name) -> Vec<Gap> {
    let mut by_subject = BTreeMap::<_, Vec<(&str, &[ImportedObject])>>::new();
    for list in lists {
        if list.extent == Extent::Whole && list.page.is_none() {
            for (vhost, objects) in &list.objects {
                let subject = (vhost.as_ref().unwrap_or(fallback_vhost), list.kind);
                let same_subject = by_subject.entry(subject).or_default();
                same_subject.push((&list.input_name, objects));
            }
        }
    }
    let mut gaps = Vec::new();
    for ((vhost, _), lists) in by_subject {
        for pair in lists.windows(2) {
            gaps.extend(gap_between(vhost, pair[0], pair[1]));
        }
    }
    gaps
}

fn gap_between(
    vhost: &Name,
    (one_name, one): (&str, &[ImportedObject]),
    (other_name, other): (&str, &[ImportedObject]),
) -> Option<Gap> {
    let with_other_settings = with_other_settings(one, other);
    let (one, other) = (comparable(one), comparable(other));
    let difference = if one != other {
        format!(
            "Only one of them has {}",
            list(one.symmetric_difference(&other))
        )
    } else if !with_other_settings.is_empty() {
        format!(
            "They differ in the settings of {}",
            list(with_other_settings)
        )
    } else {
        return None;
    };
    let place = match one_name == other_name {
        true => one_name.to_owned(),
        false => format!("{one_name} and {other_name}"),
    };
    let message = format!(
        "which of two listings of vhost {vhost} in {place} is right. {difference}. If they are \
         from two nodes, the cluster may be partitioned. Check each listing alone"
    );
    Some(Gap::new(GapKind::Undecided, message).in_vhost(vhost))
}

fn with_other_settings(one: &[ImportedObject], other: &[ImportedObject]) -> Vec<DefinedObject> {
    let by_identity: BTreeMap<_, _> = one.iter().map(|it| (it.identity(), it)).collect();
    let differing = other.iter().filter(|object| {
        let namesake = by_identity.get(&object.identity());
        namesake.is_some_and(|namesake| have_other_settings(namesake, object))
    });
    differing.map(ImportedObject::identity).collect()
}

/// Only what both listings give is compared.
fn have_other_settings(one: &ImportedObject, other: &ImportedObject) -> bool {
    fn differ<T: PartialEq>(one: Option<T>, other: Option<T>) -> bool {
        one.zip(other).is_some_and(|(one, other)| one != other)
    }
    // Each format has its own types for the same value.
    let plain = |arguments: &Option<Table>| arguments.as_ref().map(Table::to_json);
    match (one, other) {
        (ImportedObject::Exchange(_, one), ImportedObject::Exchange(_, other)) => {
            differ(one.type_name.as_ref(), other.type_name.as_ref())
                || differ(one.durable, other.durable)
                || differ(plain(&one.arguments), plain(&other.arguments))
        }
        (ImportedObject::Queue(_, one), ImportedObject::Queue(_, other)) => {
            differ(one.durable, other.durable)
                || differ(plain(&one.arguments), plain(&other.arguments))
        }
        (ImportedObject::Policy(one), ImportedObject::Policy(other)) => {
            one.pattern != other.pattern || one.definition.to_json() != other.definition.to_json()
        }
        _ => false,
    }
}

/// The objects without what formats write differently, and without those that come and go.
fn comparable(objects: &[ImportedObject]) -> BTreeSet<DefinedObject> {
    let is_generated = |queue: &Name| Destination::queue(queue.clone()).has_generated_name();
    let mut identities = BTreeSet::new();
    for object in objects {
        match object.identity() {
            DefinedObject::Queue(name) if is_generated(&name) => {}
            DefinedObject::Binding(source, binding) => {
                if !source.is_empty() && !is_generated(&binding.destination.name) {
                    let plain = Binding::new(binding.key, binding.destination, Table::default());
                    identities.insert(DefinedObject::Binding(source, plain));
                }
            }
            identity => drop(identities.insert(identity)),
        }
    }
    identities
}
