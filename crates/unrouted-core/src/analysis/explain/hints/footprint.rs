//! The exchanges and queues that one message gets to, and which changes can alter its way.

use std::collections::BTreeSet;

use crate::analysis::explain::{Explainer, Explanation, HopStep, JourneyEvent, Question};
use crate::model::changes::{Change, Object};
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, ExchangeType, Vhost};
use crate::model::value::Table;
use crate::routing::route::{DECLARED, Message, Router};

/// Everything on a message's way, in one snapshot.
pub struct Footprint<'a> {
    snapshot: &'a Snapshot,
    headers: Table,
    /// Each exchange that the message is sent to, also one that does not exist.
    passages: BTreeSet<Passage>,
    /// The vhost and name of each queue that the message reaches, or that its key names.
    queues: BTreeSet<(Name, Name)>,
    intended: Option<Name>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Passage {
    vhost: Name,
    exchange: Name,
    key: Name,
    /// Dead-lettering or a link has sent the message, and may have changed its headers.
    is_onward: bool,
}

impl<'a> Explainer<'a> {
    /// `explanation` is this explainer's answer to `question`.
    pub fn footprint(&self, question: &Question<'_>, explanation: &Explanation) -> Footprint<'a> {
        let trace = &explanation.trace;
        let mut footprint = Footprint {
            snapshot: self.snapshot,
            headers: question.message.headers.clone(),
            passages: BTreeSet::new(),
            queues: BTreeSet::new(),
            intended: question.intended.map(Name::from),
        };
        let start = |exchange: &Name, key: &Name| Passage {
            vhost: trace.vhost.clone(),
            exchange: exchange.clone(),
            key: key.clone(),
            is_onward: false,
        };
        footprint.add(start(&trace.exchange, &trace.routing_key), &trace.hops);
        for departure in &trace.departures {
            footprint.add(start(&trace.exchange, &trace.routing_key), &departure.hops);
        }
        for step in &explanation.journey.steps {
            match &step.event {
                JourneyEvent::Enters { queue } => {
                    footprint.queues.insert((step.vhost.clone(), queue.clone()));
                }
                JourneyEvent::Moves {
                    exchange: Some(exchange),
                    routing_key,
                    hops,
                    ..
                } => {
                    let passage = Passage {
                        vhost: step.vhost.clone(),
                        is_onward: true,
                        ..start(exchange, routing_key)
                    };
                    footprint.add(passage, hops);
                }
                JourneyEvent::Moves { .. } => {}
            }
        }
        footprint
    }
}

impl Footprint<'_> {
    fn add(&mut self, first: Passage, hops: &[HopStep]) {
        let mut exchanges = vec![&first.exchange];
        if first.exchange.is_empty() {
            self.queues.insert((first.vhost.clone(), first.key.clone()));
        }
        for hop in hops {
            exchanges.push(&hop.exchange);
            exchanges.extend(hop.alternate.iter().map(|alternate| &alternate.exchange));
            for step in &hop.matched {
                if step.binding.destination.is_queue() {
                    let queue = step.destination.clone();
                    self.queues.insert((first.vhost.clone(), queue));
                } else {
                    exchanges.push(&step.destination);
                }
            }
        }
        for exchange in exchanges {
            self.passages.insert(Passage {
                vhost: first.vhost.clone(),
                exchange: exchange.clone(),
                key: first.key.clone(),
                is_onward: first.is_onward,
            });
        }
    }

    /// Whether the message is sent to this exchange.
    pub fn passes(&self, vhost: &Name, exchange: &Name) -> bool {
        self.passages_of(vhost, exchange).next().is_some()
    }

    /// False if the change certainly leaves the message's way as it is.
    pub fn is_touched_by(&self, change: &Change) -> bool {
        let vhost = &change.vhost;
        match &change.object {
            Object::Binding { source, binding } => self
                .passages_of(vhost, source)
                .any(|passage| change.lacks_detail || self.may_match(passage, binding)),
            Object::Queue { name, .. } => {
                self.intended.as_ref() == Some(name)
                    || self.queues.contains(&(vhost.clone(), name.clone()))
                    // A `CC` or `BCC` header names further queues.
                    || (self.has_copy_header() && self.passes(vhost, &Name::default()))
            }
            Object::Exchange { name, .. } => self.passes(vhost, name),
            // A link, or the policy of a federation, can be declared in any vhost.
            Object::Policy { .. } | Object::Link(_) => true,
            Object::OperatorPolicy { .. } | Object::Vhost => {
                self.passages.iter().any(|passage| passage.vhost == *vhost)
            }
        }
    }

    fn has_copy_header(&self) -> bool {
        self.headers.get("CC").is_some() || self.headers.get("BCC").is_some()
    }

    fn passages_of(&self, vhost: &Name, exchange: &Name) -> impl Iterator<Item = &Passage> {
        let passages = self.passages.iter();
        passages.filter(move |passage| passage.vhost == *vhost && passage.exchange == *exchange)
    }

    /// Routes the message through a copy of the exchange that has only this binding.
    fn may_match(&self, passage: &Passage, binding: &Binding) -> bool {
        let vhost = self.snapshot.vhosts.get(&passage.vhost);
        let Some(exchange) = vhost.and_then(|vhost| vhost.exchange(&passage.exchange)) else {
            return true;
        };
        match exchange.matching_type() {
            Some(ExchangeType::Headers) if passage.is_onward => return true,
            Some(kind) if kind.is_standard() => {}
            _ => return true,
        }
        let mut alone = Vhost::known_empty();
        alone
            .exchanges
            .insert(passage.exchange.clone(), exchange.clone());
        alone.bind(&passage.exchange, binding.clone());
        let router = Router::of(self.snapshot, &passage.vhost, &alone);
        let message = Message {
            exchange: &passage.exchange,
            routing_key: &passage.key,
            headers: &self.headers,
        };
        let route = router.follow(&message, &DECLARED);
        let first_hop = route.hops.first();
        first_hop.is_none_or(|hop| hop.doubt.is_some() || !hop.matched.is_empty())
    }
}
