//! The auto-delete exchanges that a removal takes with it.
//!
//! A broker deletes an auto-delete exchange when the last binding from it goes. The bindings to that exchange go too,
//! and one of them may be the last of another (`rabbit_db_binding`, `maybe_auto_delete_exchange_in_*`).

use crate::model::name::Name;
use crate::model::topology::{Destination, Vhost};
use crate::routing::route::Router;

/// Takes an exchange out with its bindings. Returns the exchanges that were bound to it.
pub(super) fn remove_exchange(vhost: &mut Vhost, name: &Name) -> Vec<Name> {
    vhost.exchanges.remove(name);
    vhost.bindings.remove(name);
    let target = Destination::exchange(name.clone());
    let mut sources = Vec::new();
    for (source, bindings) in &mut vhost.bindings {
        if bindings.iter().any(|binding| binding.destination == target) {
            bindings.retain(|binding| binding.destination != target);
            sources.push(source.clone());
        }
    }
    sources
}

#[derive(Default)]
pub(super) struct Cascade {
    /// Each comes after the exchange whose deletion took its last binding.
    pub(super) deleted: Vec<Name>,
    /// They lose their last binding, and the source does not say whether they are auto-delete.
    pub(super) undecided: Vec<Name>,
}

impl Cascade {
    /// Deletes what the broker deletes once each of `sources` has lost a binding.
    pub(super) fn follow(vhost: &mut Vhost, mut sources: Vec<Name>) -> Self {
        let mut cascade = Self::default();
        while let Some(source) = sources.pop() {
            let is_settled =
                cascade.deleted.contains(&source) || cascade.undecided.contains(&source);
            if is_settled || !vhost.bindings_from(&source).is_empty() {
                continue;
            }
            match vhost
                .exchange(&source)
                .and_then(|exchange| exchange.auto_delete)
            {
                Some(true) => {
                    sources.extend(remove_exchange(vhost, &source));
                    cascade.deleted.push(source);
                }
                Some(false) => {}
                None => cascade.undecided.push(source),
            }
        }
        cascade
    }
}

/// These exchanges with the bindings from them and to them: all that is needed to declare them again.
pub(super) fn with_bindings<'n>(
    router: &Router<'_>,
    exchanges: impl IntoIterator<Item = &'n Name>,
) -> Vhost {
    let mut part = Vhost::default();
    part.known.argument_types = router.vhost.known.argument_types;
    for name in exchanges {
        if let Some(exchange) = router.vhost.exchange(name) {
            part.exchanges.insert(name.clone(), exchange.clone());
        }
        part.bindings
            .insert(name.clone(), router.vhost.bindings_from(name).to_vec());
        for (source, binding) in router.bindings_to(&Destination::exchange(name.clone())) {
            part.bind(source, (*binding).clone());
        }
    }
    part
}
