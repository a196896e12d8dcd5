//! What every family of hints needs to know about a miss, and the tests for their fixes.
//!
//! The *intended* queue is the one that the user says the message is meant for. A route *succeeds*
//! if it may reach that queue, or reaches any queue when none is named. Otherwise it is a *miss*. A
//! *hop* is one exchange that the message passes. An *overlay* says how one node's routing tables
//! differ from the declared bindings. A fix to the topology is tested by adding it to each overlay.

use std::collections::BTreeSet;

use super::hint::Fix;
use crate::analysis::explain::prepared_vhost::PreparedVhost;
use crate::analysis::explain::routes::ClusterRoutes;
use crate::analysis::explain::{Explainer, Question};
use crate::model::name::{MAX_NAME_BYTES, Name};
use crate::model::topology::{Binding, Destination};
use crate::model::value::Table;
use crate::routing::route::{DECLARED, Hop, Message, Outcome, Overlay, Route, Router};

pub(super) struct HintContext<'c, 'a> {
    pub(super) explainer: &'c Explainer<'a>,
    pub(super) prepared: &'c PreparedVhost<'a>,
    pub(super) router: &'c Router<'a>,
    pub(super) question: &'c Question<'c>,
    pub(super) message: Message<'c>,
    /// The route by the declared bindings.
    pub(super) route: &'c Route<'c>,
    /// Whether some node routes the message differently from the declared bindings.
    pub(super) some_node_differs: bool,
    pub(super) intended: Option<Destination>,
    /// The exchanges from which some key could reach the intended queue.
    pub(super) upstream: BTreeSet<&'a Name>,
}

/// Whether a route may reach the intended queue: it is enough that a hash or random exchange can
/// pick it. Without an intended queue, the route must be known to reach some queue.
pub(super) fn succeeds(route: &Route<'_>, intended: Option<&[u8]>) -> bool {
    match intended {
        Some(intended) => route.possible_queues().any(|queue| queue[..] == *intended),
        None => route.outcome() == Outcome::Routed,
    }
}

impl<'c, 'a> HintContext<'c, 'a> {
    pub(super) fn new(
        explainer: &'c Explainer<'a>,
        prepared: &'c PreparedVhost<'a>,
        question: &'c Question<'c>,
        routes: &'c ClusterRoutes<'c>,
    ) -> Self {
        let router = &prepared.router;
        let intended = question.intended.map(Destination::queue);
        let mut upstream = BTreeSet::new();
        if let Some(queue) = &intended {
            let sources = router.bindings_to(queue).iter().map(|(source, _)| *source);
            upstream = router.upstream(sources);
        }
        Self {
            explainer,
            prepared,
            router,
            question,
            message: question.message,
            route: &routes.declared,
            some_node_differs: routes.departures().next().is_some(),
            intended,
            upstream,
        }
    }

    pub(super) fn key(&self) -> Name {
        self.message.routing_key.into()
    }

    /// The hops at which the message was compared with bindings.
    pub(super) fn compared_hops(&self) -> impl Iterator<Item = &'c Hop<'c>> + use<'c> {
        let hops = self.route.hops.iter();
        hops.filter(|hop| hop.doubt.is_none() && !hop.exchange.is_empty())
    }

    /// The bindings to the intended queue, each with its source exchange.
    pub(super) fn bindings_to_intended(&self) -> &'c [(&'a Name, &'a Binding)] {
        match &self.intended {
            Some(queue) => self.router.bindings_to(queue),
            None => &[],
        }
    }

    /// Whether a binding did not match at this hop, and leads towards the intended queue: straight
    /// to it, or to an exchange in `upstream`. Without an intended queue, any unmatched binding
    /// helps.
    pub(super) fn would_help(&self, hop: &Hop<'_>, binding: &Binding) -> bool {
        if hop.matched.contains(&binding) {
            return false;
        }
        match &self.intended {
            None => true,
            Some(queue) if binding.destination.is_queue() => binding.destination == *queue,
            Some(_) => self.upstream.contains(&binding.destination.name),
        }
    }

    pub(super) fn succeeds(&self, route: &Route<'_>) -> bool {
        succeeds(route, self.question.intended)
    }

    /// Whether a message that the broker itself passes on, such as a dead letter, succeeds by the
    /// declared bindings.
    pub(super) fn succeeds_inside_broker(&self, message: &Message<'_>) -> bool {
        self.succeeds(&self.router.follow(message, &DECLARED))
    }

    /// Whether a changed message succeeds on every node, with its real routing tables.
    fn succeeds_as(&self, message: &Message<'_>) -> bool {
        if message.routing_key.len() > MAX_NAME_BYTES {
            return false;
        }
        let mut overlays = self.prepared.overlays().into_iter();
        overlays.all(|overlay| self.succeeds(&self.router.publish(message, overlay)))
    }

    /// Whether the message succeeds on every node after a change to the topology.
    pub(super) fn succeeds_after(&self, change: impl Fn(Overlay) -> Overlay) -> bool {
        self.prepared.overlays().into_iter().all(|overlay| {
            let changed = change(overlay.clone());
            self.succeeds(&self.router.publish(&self.message, &changed))
        })
    }

    /// The fix of publishing with this key, if that works.
    pub(super) fn try_key(&self, key: &[u8]) -> Option<Fix> {
        let mut message = self.message;
        message.routing_key = key;
        if !self.succeeds_as(&message) {
            return None;
        }
        let key = Name::from(key);
        let mut fix = Fix::new(format!("publish with key {key}"));
        fix.routing_key = Some(key);
        Some(fix)
    }

    /// The fix of publishing to this exchange, if that works.
    pub(super) fn try_exchange(&self, exchange: &Name) -> Option<Fix> {
        let mut message = self.message;
        message.exchange = exchange;
        if !self.succeeds_as(&message) {
            return None;
        }
        let mut fix = Fix::new(format!("publish to exchange {exchange}"));
        fix.exchange = Some(exchange.clone());
        Some(fix)
    }

    /// The fix of publishing with these headers, if that works.
    pub(super) fn try_headers(&self, headers: &Table) -> Option<Fix> {
        let mut message = self.message;
        message.headers = headers;
        if !self.succeeds_as(&message) {
            return None;
        }
        let mut fix = Fix::new(format!("publish with headers {headers}"));
        fix.headers = Some(headers.to_json());
        Some(fix)
    }

    /// The fix of adding this binding, if that works.
    /// The default exchange, whose name is empty, takes no bindings.
    pub(super) fn try_binding(&self, exchange: &Name, binding: &Binding) -> Option<Fix> {
        let add_it = |overlay: Overlay| overlay.with_binding(exchange, binding.clone());
        if exchange.is_empty() || !self.succeeds_after(add_it) {
            return None;
        }
        Some(Fix::add_binding(exchange, binding))
    }

    /// A fix with this summary, if it works to give `exchange` this alternate exchange.
    pub(super) fn try_alternate(
        &self,
        exchange: &Name,
        alternate: &Name,
        summary: String,
    ) -> Option<Fix> {
        if !self.succeeds_after(|overlay| overlay.with_alternate(exchange, alternate)) {
            return None;
        }
        Some(Fix::new(summary))
    }
}
