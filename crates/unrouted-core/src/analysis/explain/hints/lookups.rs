//! Look-ups that use an index and do not pass over all bindings, because a batch has many misses.
//!
//! A *batch* is many messages that are explained in one run. A *miss* is one that reaches no queue,
//! or not the intended one.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::patterns::{SEPARATORS, with_dots};
use crate::model::name::Name;
use crate::model::spelling::{lowercase, without_blanks};
use crate::model::topology::{Binding, Destination};
use crate::routing::route::Router;

/// So many names on each side of a name are its neighbours.
const NEIGHBOURS: usize = 3;

/// The bindings of an exchange that nearly match the key. The key is also tried in lower case,
/// without white space, and with dots for other separators.
pub(super) fn bindings_near<'a>(
    router: &Router<'a>,
    exchange: &Name,
    key: &[u8],
) -> Vec<&'a Binding> {
    let mut dotted = with_dots(key, SEPARATORS);
    // `ORDER_CREATED` follows another convention both in its case and in its separator.
    if !key.iter().any(u8::is_ascii_lowercase) {
        dotted = lowercase(&dotted);
    }
    let tidied_keys = [lowercase(key), without_blanks(key), dotted];
    let mut keys = vec![key];
    for tidied in &tidied_keys {
        if !keys.contains(&tidied.as_slice()) {
            keys.push(tidied);
        }
    }
    router.bindings_near(exchange, &keys)
}

/// The bindings from one exchange to one destination.
pub(super) fn bindings_between<'r, 'a>(
    router: &'r Router<'a>,
    source: &Name,
    destination: &Destination,
) -> impl Iterator<Item = &'a Binding> + use<'r, 'a> {
    let bindings = router.bindings_between(source, destination);
    bindings.iter().map(|(_, binding)| *binding)
}

/// The names that sort beside `name`. Among many numbered names, the right one is usually there.
pub(super) fn neighbours<'m, T>(objects: &'m BTreeMap<Name, T>, name: &Name) -> Vec<&'m Name> {
    let before = objects.range::<Name, _>(..name).rev().take(NEIGHBOURS);
    let after = objects.range::<Name, _>((Bound::Excluded(name), Bound::Unbounded));
    let both = before.chain(after.take(NEIGHBOURS));
    both.map(|(name, _)| name).collect()
}
