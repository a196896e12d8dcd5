//! What every family of hints needs to know about a miss.
//!
//! The *intended* queue is the one that the user says the message is meant for. A route *succeeds*
//! if it meets the [`HintGoal`]. Otherwise it is a *miss*. A *hop* is one exchange that the message
//! passes, and a *stay* is one copy of it in one queue. A *delay queue* passes its messages on when
//! they expire, and a *wait* is the time in such a queue. A *link* is a shovel or federation link.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::caught::is_caught;
use super::delays::DelayIndex;
use super::intent::Intent;
use super::lookups::{bindings_between, bindings_near};
use crate::analysis::explain::journey::{Ending, Itinerary, JourneyEvent, Stay};
use crate::analysis::explain::prepared_vhost::PreparedVhost;
use crate::analysis::explain::routes::ClusterRoutes;
use crate::analysis::explain::{Details, Explainer, Question};
use crate::model::name::Name;
use crate::model::topology::{Binding, Destination};
use crate::routing::route::{Hop, Message, Outcome, Route, Router};

pub(super) struct HintContext<'c, 'a> {
    pub(super) explainer: &'c Explainer<'a>,
    /// The vhost that is published to, with its router and what each node routes differently.
    pub(super) prepared: &'c PreparedVhost<'a>,
    pub(super) router: &'c Router<'a>,
    /// What the user asks. `question.intended` is the name of the intended queue, in any vhost.
    pub(super) question: &'c Question<'c>,
    /// The optional parts of the question, such as the message's own expiration.
    pub(super) details: &'c Details<'c>,
    pub(super) message: Message<'c>,
    /// The route by the declared bindings.
    pub(super) route: &'c Route<'c>,
    /// Where the message goes as it is, to its end.
    pub(super) itinerary: &'c Itinerary<'c, 'a>,
    /// Whether some node routes the message differently from the declared bindings.
    pub(super) some_node_differs: bool,
    pub(super) goal: HintGoal,
    /// The intended queue, if it belongs in the vhost that is published to: the goal is then
    /// [`HintGoal::Queue`]. `None` if the user names no queue, or one that is elsewhere.
    pub(super) intended_here: Option<Destination>,
    /// The exchanges from which some key could reach `intended_here` through bindings and
    /// alternate exchanges alone, with no queue on the way.
    pub(super) sources_without_wait: Arc<BTreeSet<&'a Name>>,
    /// Filled by the method of the same name, on first use.
    places_before_a_wait: OnceCell<BTreeSet<Destination>>,
    /// What a fix must preserve: the delay, and that nobody gets the message twice. This is
    /// worked out from the topology on first use. The user does not state it.
    intent: OnceCell<Intent>,
    /// The results of `bindings_near_key`, by exchange. That search is the most expensive part of
    /// a hint, so it is made once.
    near_key: RefCell<BTreeMap<Name, Vec<&'a Binding>>>,
}

/// Where the message should get to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum HintGoal {
    AnyQueue,
    /// Any queue, without the alternate exchange that catches the message today.
    PastAlternate,
    /// The intended queue, in the vhost that is published to.
    Queue,
    /// The intended queue, in another vhost or cluster. Only a link can lead there.
    QueueElsewhere,
}

/// Whether a route may reach the intended queue: it is enough that a hash or random exchange can
/// pick it. Without an intended queue, the route must be known to reach some queue.
pub(super) fn reaches_queue(route: &Route<'_>, intended: Option<&[u8]>) -> bool {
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
        details: &'c Details<'c>,
        routes: &'c ClusterRoutes<'c>,
        itinerary: &'c Itinerary<'c, 'a>,
    ) -> Self {
        let router = &prepared.router;
        let goal = match question.intended {
            None if is_caught(&routes.declared) => HintGoal::PastAlternate,
            None => HintGoal::AnyQueue,
            Some(queue) if is_elsewhere(queue, prepared, details, itinerary) => {
                HintGoal::QueueElsewhere
            }
            Some(_) => HintGoal::Queue,
        };
        let mut intended_here = None;
        if goal == HintGoal::Queue {
            intended_here = question.intended.map(Destination::queue);
        }
        let mut sources_without_wait = Arc::default();
        if let Some(queue) = &intended_here {
            sources_without_wait = prepared.hint_index.exchanges_before(router, queue);
        }
        Self {
            explainer,
            prepared,
            router,
            question,
            details,
            message: question.message,
            route: &routes.declared,
            itinerary,
            some_node_differs: routes.departures().next().is_some(),
            goal,
            intended_here,
            sources_without_wait,
            places_before_a_wait: OnceCell::new(),
            intent: OnceCell::new(),
            near_key: RefCell::default(),
        }
    }

    pub(super) fn key(&self) -> Name {
        self.message.routing_key.into()
    }

    /// The hops at which the message was compared with bindings.
    pub(super) fn compared_hops(&self) -> impl Iterator<Item = &'c Hop<'c>> + use<'c> {
        compared_hops(self.route)
    }

    /// The copies of the message in the vhost that it is published to.
    pub(super) fn local_stays(&self) -> impl Iterator<Item = &'c Stay<'c, 'a>> + use<'c, 'a> {
        let vhost = self.prepared.name;
        let stays = self.itinerary.stays.iter();
        stays.filter(move |stay| is_this_cluster(stay.connection) && stay.prepared.name == vhost)
    }

    /// The bindings of an exchange that nearly match the message's key.
    pub(super) fn bindings_near_key(&self, exchange: &Name) -> Vec<&'a Binding> {
        let mut known = self.near_key.borrow_mut();
        let search = || bindings_near(self.router, exchange, self.message.routing_key);
        known.entry(exchange.clone()).or_insert_with(search).clone()
    }

    pub(super) fn delay_index(&self) -> &'c DelayIndex<'a> {
        let index = &self.prepared.delay_index;
        index.get_or_init(|| DelayIndex::new(self.router))
    }

    /// The queues and exchanges from which some key leads to the intended queue after a wait.
    pub(super) fn places_before_a_wait(&self) -> &BTreeSet<Destination> {
        self.places_before_a_wait.get_or_init(|| {
            let Some(queue) = &self.intended_here else {
                return BTreeSet::new();
            };
            let exchanges = self.sources_without_wait.iter();
            let exchanges = exchanges.map(|name| Destination::exchange((*name).clone()));
            let goals = std::iter::once(queue.clone()).chain(exchanges);
            self.delay_index()
                .places_before(self.router, goals, self.details.expiration)
        })
    }

    /// Whether this is a delay queue whose dead letters can get to the intended queue.
    pub(super) fn is_delay_queue_on_the_way(&self, queue: &Name) -> bool {
        let Some(intended) = &self.intended_here else {
            return false;
        };
        let Some(next) = self
            .delay_index()
            .place_after(queue, self.details.expiration)
        else {
            return false;
        };
        let leads_there = next == intended
            || (!next.is_queue() && self.leads_without_wait(&next.name))
            || self.places_before_a_wait().contains(next);
        leads_there && *queue != intended.name
    }

    /// Whether this exchange can send a message through a delay queue to the intended queue, and
    /// has no binding straight to that queue. A new one would be a way around the delay.
    pub(super) fn is_before_a_wait(&self, exchange: &Name) -> bool {
        let Some(queue) = &self.intended_here else {
            return false;
        };
        let place = Destination::exchange(exchange.clone());
        self.places_before_a_wait().contains(&place)
            && bindings_between(self.router, exchange, queue)
                .next()
                .is_none()
    }

    /// Whether an expiry or a link takes the message to an exchange that leads to the intended
    /// queue. The mistake is then there, and not where the first route ends.
    pub(super) fn moves_towards_intended(&self) -> bool {
        self.itinerary.steps.iter().any(|step| {
            let is_local =
                is_this_cluster(step.connection.as_deref()) && step.vhost == *self.prepared.name;
            let JourneyEvent::Moves {
                exchange: Some(exchange),
                ..
            } = &step.event
            else {
                return false;
            };
            is_local && step.is_certain && self.leads_without_wait(exchange)
        })
    }

    /// What every fix must preserve. See [`Intent`].
    pub(super) fn intent(&self) -> &Intent {
        self.intent.get_or_init(|| Intent::of(self))
    }

    /// Whether some key leads from the exchange to the intended queue, with no queue on the way.
    pub(super) fn leads_without_wait(&self, exchange: &Name) -> bool {
        self.sources_without_wait.contains(exchange)
    }

    /// Whether some key leads from the exchange to the intended queue, with or without a wait.
    pub(super) fn leads_to_intended(&self, exchange: &Name) -> bool {
        let place = Destination::exchange(exchange.clone());
        self.leads_without_wait(exchange) || self.places_before_a_wait().contains(&place)
    }

    /// Whether a binding did not match at this hop, and leads towards the intended queue. Without
    /// an intended queue in this vhost, any unmatched binding helps.
    pub(super) fn would_help(&self, hop: &Hop<'_>, binding: &Binding) -> bool {
        if hop.matched.contains(&binding) {
            return false;
        }
        let next = &binding.destination;
        match &self.intended_here {
            None => true,
            Some(queue) if next.is_queue() => {
                next == queue || self.is_delay_queue_on_the_way(&next.name)
            }
            Some(_) => {
                self.leads_without_wait(&next.name) || self.places_before_a_wait().contains(next)
            }
        }
    }

    /// Whether the route itself meets the goal, without an expiry or a link.
    pub(super) fn succeeds(&self, route: &Route<'_>) -> bool {
        match self.goal {
            HintGoal::AnyQueue | HintGoal::Queue => reaches_queue(route, self.question.intended),
            HintGoal::PastAlternate => reaches_queue(route, None) && !is_caught(route),
            HintGoal::QueueElsewhere => false,
        }
    }
}

/// A stay or a step names a connection from the config file only if it is in another cluster.
fn is_this_cluster(connection: Option<&str>) -> bool {
    connection.is_none()
}

/// The hops at which the message was compared with bindings. That leaves out the default exchange,
/// whose name is empty, and each hop with a `doubt`: a reason why the snapshot cannot show what the
/// exchange does, such as bindings that were not read.
pub(super) fn compared_hops<'h>(route: &'h Route<'h>) -> impl Iterator<Item = &'h Hop<'h>> {
    let hops = route.hops.iter();
    hops.filter(|hop| hop.doubt.is_none() && !hop.exchange.is_empty())
}

/// Whether the user names another vhost for the queue, or it can only be in another cluster: this
/// vhost lacks it, and the message gets to a cluster that has it or leaves what was read.
fn is_elsewhere(
    queue: &[u8],
    prepared: &PreparedVhost<'_>,
    details: &Details<'_>,
    itinerary: &Itinerary<'_, '_>,
) -> bool {
    if details
        .queue_vhost
        .is_some_and(|vhost| prepared.name[..] != *vhost)
    {
        return true;
    }
    let has_it = |vhost: &PreparedVhost<'_>| vhost.topology().queues.contains_key(queue);
    if has_it(prepared) {
        return false;
    }
    let mut stays = itinerary.stays.iter();
    let mut steps = itinerary.steps.iter();
    stays.any(|stay| !is_this_cluster(stay.connection) && has_it(stay.prepared))
        || steps.any(|step| step.ending == Some(Ending::Leaves))
}
