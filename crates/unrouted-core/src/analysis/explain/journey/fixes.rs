//! The changes to a key or a binding that get a moved copy to the intended queue.
//!
//! A *move* is a step in which dead-lettering or a link publishes the message again. The *goal* is
//! the intended queue, which the user says the message is meant for. An *overlay* says how one
//! node's routing tables differ from the declared bindings. A fix is offered only if it works on
//! every node.

use super::event::{Event, Mover};
use super::link::LinkKind;
use super::spread::route;
use super::walk::{Walk, sender_of};
use crate::analysis::explain::hints::Fix;
use crate::model::name::Name;
use crate::model::spelling::{is_slip, is_typo};
use crate::model::topology::{Binding, Destination, ExchangeType};
use crate::model::value::Table;
use crate::routing::links::Outlet;
use crate::routing::route::{DECLARED, Message, Overlay, topic};

impl<'e, 'a> Walk<'e, 'a> {
    /// The changes that get a copy which is routed nowhere to the intended queue: another key, and
    /// a new binding. Each is `None` if it does not work or is not safe.
    pub(super) fn fixes(&self, event: &Event<'e, 'a>) -> Vec<Option<Fix>> {
        let keys = self.keys_to_goal(event);
        // With several keys to choose from, any choice would be a guess.
        let mut key_fix = None;
        if let [key] = keys[..] {
            key_fix = self.key_fix(event, key);
        }
        let mut binding_fix = None;
        // Dead letters get a binding only from an exchange that is already bound to the goal.
        if !keys.is_empty() || event.link().is_some() {
            binding_fix = self.binding_fix(event);
        }
        vec![key_fix, binding_fix]
    }

    /// The keys of the bindings from the exchange of a move straight to the intended queue.
    pub(super) fn keys_to_goal(&self, event: &Event<'e, 'a>) -> Vec<&'a Name> {
        let Some(goal) = self.goal.as_ref().filter(|goal| goal.is_in(event.place)) else {
            return Vec::new();
        };
        let queue = Destination::queue(goal.queue.clone());
        let vhost = event.place.prepared.topology();
        let bindings = vhost
            .bindings_from(&event.traveller.message.exchange)
            .iter();
        let to_goal = bindings.filter(|binding| binding.destination == queue);
        to_goal.map(|binding| &binding.key).collect()
    }

    /// A fix that makes the dead-lettering queue or the shovel publish with the fixed key `key`. If
    /// that mover has no fixed key today, each message keeps its *own key*, and the fix would
    /// replace all of those. It is then offered only if `may_replace_own_keys` holds.
    fn key_fix(&self, event: &Event<'e, 'a>, key: &Name) -> Option<Fix> {
        let message = Message {
            routing_key: key,
            ..event.traveller.message.as_message()
        };
        let has_wildcard = key.contains(&b'*') || key.contains(&b'#');
        if has_wildcard || !self.is_routed_to_goal(event, &message, |overlay| overlay) {
            return None;
        }
        // A new key is for every message on this way. Those that keep their own keys today must
        // not lose a binding by it.
        let bindings = event
            .place
            .prepared
            .topology()
            .bindings_from(message.exchange);
        let today = event.traveller.message.as_message();
        let route_today = route(event.place, &today, sender_of(event), &DECLARED);
        let is_only_key = bindings.iter().all(|binding| binding.key == *key)
            && route_today.hops.iter().all(|hop| hop.alternate.is_none());
        // Even if today's key is only mistyped, one fixed key would also replace the other keys of
        // its family, such as all of `order.*`.
        let may_replace_own_keys = is_only_key && !is_same_family(today.routing_key, key);
        if has_other_meaning(today.routing_key, key) {
            return None;
        }
        let summary = match event.mover()? {
            Mover::DeadLetter { target, .. } if target.key.is_none() && !may_replace_own_keys => {
                return None;
            }
            Mover::DeadLetter { target, .. } => {
                format!(
                    "give queue {} the dead-letter routing key {key}",
                    target.queue
                )
            }
            Mover::Link(link) => {
                let LinkKind::Shovel(shovel) = link.kind else {
                    return None;
                };
                // Without a fixed exchange, the key would also be for other exchanges.
                let Outlet::Exchange {
                    name: Some(_),
                    key: fixed_key,
                    ..
                } = &shovel.outlet
                else {
                    return None;
                };
                // A static shovel has other names for its settings.
                if shovel.vhost.is_none() || (fixed_key.is_none() && !may_replace_own_keys) {
                    return None;
                }
                format!("set \"dest-exchange-key\" of {} to {key}", link.label())
            }
            Mover::UnreadLink(_) => return None,
        };
        Some(Fix::new(summary))
    }

    /// A fix that binds the goal to the move's exchange, with the key that the copy has.
    pub(super) fn binding_fix(&self, event: &Event<'e, 'a>) -> Option<Fix> {
        let goal = self.goal.as_ref().filter(|goal| goal.is_in(event.place))?;
        let carried = &event.traveller.message;
        let kind = event.place.prepared.router.kind(&carried.exchange)?;
        // The default exchange takes no bindings, and for other types than these a key is not
        // enough. If some copy may get there already, a binding would bring a second one.
        if carried.exchange.is_empty()
            || !matches!(
                kind,
                ExchangeType::Direct | ExchangeType::Topic | ExchangeType::Fanout
            )
            || self.may_enter_goal()
        {
            return None;
        }
        let queue = Destination::queue(goal.queue.clone());
        let binding = Binding::new(carried.key.clone(), queue, Table::default());
        let add_it = |overlay: Overlay| overlay.with_binding(&carried.exchange, binding.clone());
        if !self.is_routed_to_goal(event, &carried.as_message(), add_it) {
            return None;
        }
        let mut fix = Fix::add_binding(&carried.exchange, &binding);
        if !event.place.is(self.home) {
            fix.summary += &self.away_from_home(event.place);
            fix.vhost = Some(event.place.vhost().clone());
        }
        Some(fix)
    }

    /// Whether a move with this message reaches the intended queue on every node, after `change`.
    fn is_routed_to_goal(
        &self,
        event: &Event<'e, 'a>,
        message: &Message<'_>,
        change: impl Fn(Overlay) -> Overlay,
    ) -> bool {
        let mut overlays = self.overlays(event.place, event.mover()).into_iter();
        overlays.all(|overlay| {
            let changed = change(overlay.clone());
            let route = route(event.place, message, sender_of(event), &changed);
            route
                .queues
                .iter()
                .any(|queue| self.is_goal(event.place, queue))
        })
    }
}

/// Whether two keys have as many words, and one of them in the same place.
fn is_same_family(left: &[u8], right: &[u8]) -> bool {
    let mut pairs = topic::words(left).zip(topic::words(right));
    topic::words(left).count() == topic::words(right).count()
        && pairs.any(|(left, right)| left == right)
}

/// Whether two keys are related and say different things, as `order.deleted` and `order.created`
/// do, or `lock` and `unlock`.
/// Related words differ by a few letters (`is_typo`), or stand in keys of one family. A word that
/// is only mistyped (`is_slip`) keeps its meaning.
fn has_other_meaning(left: &[u8], right: &[u8]) -> bool {
    let is_family = is_same_family(left, right);
    let mut pairs = topic::words(left).zip(topic::words(right));
    pairs.any(|(left, right)| {
        left != right && !is_slip(left, right) && (is_family || is_typo(left, right))
    })
}
