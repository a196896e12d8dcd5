//! Takes the internal exchanges of federation out of a vhost before it is compared.
//!
//! On its upstream, a federation link binds an internal exchange in front of its internal queue.
//! That exchange gets another name whenever the link restarts, and an export leaves it out. So its
//! bindings are compared as if they led straight to the queue.

use std::borrow::Cow;

use crate::model::topology::{Binding, Destination, Vhost};
use crate::model::value::Table;

pub(super) fn without_internal_exchanges(vhost: &Vhost) -> Cow<'_, Vhost> {
    let is_internal =
        |object: &Destination| !object.is_queue() && vhost.is_federation_object(object);
    let names = vhost.exchanges.keys().chain(vhost.bindings.keys());
    let internal: Vec<Destination> = names
        .map(|name| Destination::exchange(name.clone()))
        .filter(is_internal)
        .collect();
    if internal.is_empty() {
        return Cow::Borrowed(vhost);
    }

    let mut simplified = vhost.clone();
    for bindings in simplified.bindings.values_mut() {
        bindings.retain(|binding| !is_internal(&binding.destination));
    }
    // Each binding that was just removed is added again, straight to the queue behind the internal
    // exchange.
    for (source, binding) in vhost.all_bindings() {
        if !is_internal(&binding.destination) {
            continue;
        }
        // The link's own argument says where the binding came from, and matches no message.
        let arguments = binding.arguments.iter().cloned();
        let arguments: Table = arguments
            .filter(|(name, _)| name != "x-bound-from")
            .collect();
        for onward in vhost.bindings_from(&binding.destination.name) {
            let queue = onward.destination.clone();
            simplified.bind(
                source,
                Binding::new(binding.key.clone(), queue, arguments.clone()),
            );
        }
    }
    for exchange in internal {
        simplified.exchanges.remove(&exchange.name);
        simplified.bindings.remove(&exchange.name);
    }
    simplified
        .bindings
        .retain(|_, bindings| !bindings.is_empty());
    Cow::Owned(simplified)
}
