//! Look-ups whose cost does not grow with a vhost's bindings, because a batch has many misses.

use std::collections::BTreeMap;
use std::ops::Bound;

use crate::model::name::Name;
use crate::model::topology::{Binding, Destination};
use crate::routing::route::Router;

/// So many names on each side of a name are its neighbours.
const NEIGHBOURS: usize = 3;

/// The bindings from one exchange to one destination.
pub(super) fn bindings_between<'r, 'a>(
    router: &'r Router<'a>,
    source: &Name,
    destination: &Destination,
) -> impl Iterator<Item = &'a Binding> + use<'r, 'a> {
    let bindings = router.bindings_to(destination);
    let start = bindings.partition_point(|(other, _)| *other < source);
    let end = bindings.partition_point(|(other, _)| *other <= source);
    bindings[start..end].iter().map(|(_, binding)| *binding)
}

/// The exchanges that have a binding to this destination, each once.
pub(super) fn sources_of<'r, 'a>(
    router: &'r Router<'a>,
    destination: &Destination,
) -> impl Iterator<Item = &'a Name> + use<'r, 'a> {
    let mut rest = router.bindings_to(destination);
    std::iter::from_fn(move || {
        let source = rest.first()?.0;
        rest = &rest[rest.partition_point(|(other, _)| *other == source)..];
        Some(source)
    })
}

/// The names that sort beside `name`. Among many numbered names, the right one is usually there.
pub(super) fn neighbours<'m, T>(objects: &'m BTreeMap<Name, T>, name: &Name) -> Vec<&'m Name> {
    let before = objects.range::<Name, _>(..name).rev().take(NEIGHBOURS);
    let after = objects.range::<Name, _>((Bound::Excluded(name), Bound::Unbounded));
    let both = before.chain(after.take(NEIGHBOURS));
    both.map(|(name, _)| name).collect()
}
