//! The auto-delete exchanges that the broker deletes after a removal.
//!
//! A broker deletes an auto-delete exchange when the last binding from it is removed. The bindings
//! to that exchange are removed with it, and one of them may be the last binding of another
//! exchange (`rabbit_db_binding`, `maybe_auto_delete_exchange_in_*`).
//!
//! Such a chain of deletions is a *cascade*.

use super::wording::indirect_uses;
use crate::model::name::Name;
use crate::model::topology::{Destination, Vhost};
use crate::routing::route::Router;

#[derive(Default)]
pub(super) struct Cascade {
    /// The deleted exchanges. Each comes after the exchange whose deletion removed its last
    /// binding.
    pub(super) deleted: Vec<Name>,
    /// The exchanges that lose their last binding, if the snapshot does not say whether they are
    /// auto-delete.
    maybe_deleted: Vec<Name>,
}

impl Cascade {
    /// Deletes from `vhost` what the broker deletes after each of `sources` has lost a binding.
    pub(super) fn follow(vhost: &mut Vhost, mut sources: Vec<Name>) -> Self {
        let mut cascade = Self::default();
        while let Some(source) = sources.pop() {
            let is_done =
                cascade.deleted.contains(&source) || cascade.maybe_deleted.contains(&source);
            if is_done || !vhost.bindings_from(&source).is_empty() {
                continue;
            }
            let exchange = vhost.exchange(&source);
            match exchange.and_then(|exchange| exchange.auto_delete) {
                Some(true) => {
                    sources.extend(remove_exchange(vhost, &source));
                    cascade.deleted.push(source);
                }
                Some(false) => {}
                None => cascade.maybe_deleted.push(source),
            }
        }
        cascade
    }

    /// A warning for each exchange. `before` routes the vhost as it was before the change.
    pub(super) fn warnings(&self, before: &Router<'_>) -> Vec<String> {
        let mut warnings = Vec::new();
        for name in &self.deleted {
            let mut warning = format!(
                "exchange {name} is auto-delete and loses its last binding, so the broker will \
                 delete it too"
            );
            let uses = indirect_uses(before, name);
            if !uses.is_empty() {
                warning += &format!(", although {}", uses.join(" and "));
            }
            warning += ". If you still need the exchange, add another binding from it first, or \
                        declare it again afterwards";
            warnings.push(warning);
        }
        for name in &self.maybe_deleted {
            warnings.push(format!(
                "exchange {name} loses its last binding. If it is auto-delete, the broker will \
                 delete it too. The data that was read does not say whether it is. Look at the \
                 exchange in the management UI to find out"
            ));
        }
        warnings
    }
}

/// Removes an exchange with the bindings from it and to it. Returns the exchanges that had a
/// binding to it.
pub(super) fn remove_exchange(vhost: &mut Vhost, name: &Name) -> Vec<Name> {
    vhost.exchanges.remove(name);
    vhost.bindings.remove(name);
    let removed = Destination::exchange(name.clone());
    let mut sources = Vec::new();
    for (source, bindings) in &mut vhost.bindings {
        if bindings
            .iter()
            .any(|binding| binding.destination == removed)
        {
            bindings.retain(|binding| binding.destination != removed);
            sources.push(source.clone());
        }
    }
    sources
}

/// These exchanges with the bindings from them and to them. That is all that is needed to declare
/// them again.
pub(super) fn exchanges_with_bindings(router: &Router<'_>, names: &[&Name]) -> Vhost {
    let vhost = router.vhost;
    let mut part = Vhost::default();
    part.known.argument_types = vhost.known.argument_types;
    for &name in names {
        if let Some(exchange) = vhost.exchange(name) {
            part.exchanges.insert(name.clone(), exchange.clone());
        }
        let outbound = vhost.bindings_from(name).to_vec();
        part.bindings.insert(name.clone(), outbound);
        for (source, binding) in router.bindings_to(&Destination::exchange(name.clone())) {
            part.bind(source, (*binding).clone());
        }
    }
    part
}
