//! Sorts routing keys into classes, so that all keys of a class take the same way through a region.
//!
//! A *label* of a [`Query`] stands for one set of keys. Two keys are in one class if they have the
//! same labels, so each choice that matters on the way needs its own label.
//!
//! A *region* is everything that the messages of one exchange can get to by bindings and links. A
//! queue is *wanted* if the question is about it. An *overlay* says how one node's routing differs
//! from the declared bindings, and a *feed* is one federation link.

use std::collections::BTreeMap;

use super::IsWanted;
use super::region::{InVhost, Region};
use crate::model::topology::{Destination, ExchangeType};
use crate::model::value::Table;
use crate::routing::keyset::{Keys, Network, Query, Witnesses};
use crate::routing::links::Intake;

/// One of `keys` for each class that any of the regions tells apart, the shortest first.
pub(crate) fn example_keys(
    regions: &[&Region<'_, '_>],
    keys: &Keys,
    headers: &Table,
    is_wanted: IsWanted<'_>,
) -> Witnesses {
    let mut query = Query::new(keys.clone(), headers);
    for region in regions {
        for exchange in &region.exchanges {
            region.label_exchange(&mut query, exchange, is_wanted);
        }
    }
    query.one_key_of_each_class()
}

/// What a binding decides about a message.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Choice {
    /// It goes to this exchange or queue, from where it can go on.
    PassesThrough(Destination),
    ReachesWantedQueue,
    /// It does not go to the alternate exchange.
    IsBound,
}

impl Region<'_, '_> {
    /// Adds one label for each [`Choice`] that the exchange makes, on each node. A label holds the
    /// keys of all bindings that make that choice.
    fn label_exchange(&self, query: &mut Query<'_>, exchange: &InVhost, is_wanted: IsWanted<'_>) {
        let Some(prepared) = self.explainer.prepared(&exchange.vhost) else {
            return;
        };
        let kind = prepared.router.kind(&exchange.name);
        for overlay in prepared.overlays() {
            let network = Network::new(&prepared.router, overlay);
            let has_alternate = network.alternate(&exchange.name).is_some();
            let mut choices = BTreeMap::<Choice, Vec<Keys>>::new();
            for (destination, keys) in routes(network, exchange) {
                let mut add = |choice| choices.entry(choice).or_default().push(keys.clone());
                // With an alternate exchange, it matters whether any binding matches at all.
                if has_alternate {
                    add(Choice::IsBound);
                }
                if destination.is_queue() && is_wanted(&exchange.vhost, &destination.name) {
                    add(Choice::ReachesWantedQueue);
                }
                let links = self.explainer.links();
                if !destination.is_queue() || links.may_take_from(&exchange.vhost, &destination) {
                    add(Choice::PassesThrough(destination));
                }
            }
            // `union` adds one label, for the keys that are in any of these sets.
            for keys in choices.into_values() {
                query.union(keys);
            }
        }
        self.label_links(query, exchange, kind);
    }

    /// Labels the bindings that links make at an exchange. A file does not list those.
    fn label_links(&self, query: &mut Query<'_>, exchange: &InVhost, kind: Option<ExchangeType>) {
        let links = self.explainer.links();
        let source = Destination::exchange(exchange.name.clone());
        for shovel in links.shovels_from_any_site(&exchange.vhost, &source) {
            if let Intake::Exchange { binding_key, .. } = &shovel.intake {
                query.union([Keys::of_binding_key(kind, binding_key)]);
            }
        }
        for feed in links.feeds_from_any_site(&exchange.vhost, &source) {
            // Federation repeats the downstream exchange's bindings here, where they match by this
            // exchange's type. If the types are the same, the downstream's own labels are enough.
            if let Some(downstream) = self.explainer.prepared(feed.vhost)
                && downstream.router.kind(&feed.downstream.name) != kind
            {
                let bindings = downstream.topology().bindings_from(&feed.downstream.name);
                query.union(bindings.iter().map(|binding| Keys::of(kind, binding)));
            }
        }
    }
}

/// Each destination of an exchange with keys that go there.
fn routes(network: Network<'_, '_>, exchange: &InVhost) -> Vec<(Destination, Keys)> {
    let mut routes = Vec::new();
    // The default exchange routes to each queue by its name.
    if exchange.name.is_empty() {
        for queue in network.router.vhost.queues.keys() {
            let keys = Keys::Literal(queue.clone());
            routes.push((Destination::queue(queue.clone()), keys));
        }
    }
    let kind = network.router.kind(&exchange.name);
    for binding in network.bindings(&exchange.name) {
        routes.push((binding.destination.clone(), Keys::of(kind, binding)));
    }
    routes
}
