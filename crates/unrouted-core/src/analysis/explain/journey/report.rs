//! Turns the events of a journey into what an explanation shows: steps, queues and a summary.
//!
//! An *event* is one step of a copy: it enters a queue, or it *moves*, which means that dead-
//! lettering or a link publishes it again. Each event becomes one `JourneyStep`. A *stay* is one
//! copy in one queue. The *goal* is the intended queue, which the user says the message is meant
//! for.

use std::collections::BTreeSet;

use super::event::{Event, EventKind, Mover, Reason};
use super::itinerary::{Itinerary, Stay};
use super::spread::route;
use super::steps::{Ending, Journey, JourneyEvent, JourneyOutcome, JourneyStep, Onward};
use super::walk::{Walk, sender_of};
use super::wording::{describe_away, describe_mover};
use crate::analysis::explain::trace_builder::hop_steps;
use crate::model::name::Name;
use crate::model::phrase::{agree, list, list_or, milliseconds};
use crate::model::topology::Destination;

impl<'e, 'a> Walk<'e, 'a> {
    pub(super) fn itinerary(&self) -> Itinerary<'e, 'a> {
        let mut itinerary = Itinerary {
            outcome: self.outcome(),
            ..Itinerary::default()
        };
        // For each event, the index of its own stay, or else of the last one before it.
        let mut last_stays: Vec<Option<usize>> = Vec::new();
        for event in &self.events {
            itinerary.steps.push(self.step(event));
            let mut last_stay = event.parent.and_then(|parent| last_stays[parent]);
            if let Some(queue) = event.queue() {
                itinerary.stays.push(self.stay(event, queue, last_stay));
                last_stay = Some(itinerary.stays.len() - 1);
            } else if let Some(mover) = event.mover()
                && self.mover_before(event).is_none()
                && let Some(stay) = last_stay
            {
                // No move comes right before this one, so it takes the copy out of that stay.
                let stay = &mut itinerary.stays[stay];
                stay.leaves_by.push(mover.via());
                stay.taken_by
                    .extend(event.link().map(|link| link.on_path()));
            }
            last_stays.push(last_stay);
        }
        itinerary
    }

    fn stay(&self, event: &Event<'e, 'a>, queue: &Name, parent: Option<usize>) -> Stay<'e, 'a> {
        let place = event.place;
        let wires = self
            .explainer
            .wiring()
            .of_vhost(place.cluster, place.vhost());
        let as_object = Destination::queue(queue.clone());
        let link = event.parent.and_then(|parent| self.events[parent].link());
        Stay {
            connection: place.connection,
            prepared: place.prepared,
            queue: queue.clone(),
            message: event.traveller.message.clone(),
            via: self.mover_before(event).map(Mover::via),
            is_certain: event.is_certain,
            delay_ms: event.traveller.delay_ms,
            was_dead_lettered: event.traveller.was_dead_lettered,
            is_intended: self.is_goal(place, queue),
            is_link_queue: wires.is_some_and(|wires| wires.is_own_queue(queue))
                || place.prepared.topology().is_federation_object(&as_object),
            ending: event.ending,
            leaves_by: Vec::new(),
            parent,
            arrived_by: link.map(|link| link.on_path()),
            taken_by: Vec::new(),
        }
    }

    /// A step without its hops, which only an explanation shows.
    fn step(&self, event: &Event<'e, 'a>) -> JourneyStep {
        let message = &event.traveller.message;
        JourneyStep {
            parent: event.parent,
            connection: event.place.connection.map(str::to_owned),
            vhost: event.place.vhost().clone(),
            event: match &event.kind {
                EventKind::Enters(queue) => JourneyEvent::Enters {
                    queue: queue.clone(),
                },
                EventKind::Moves(mover) => JourneyEvent::Moves {
                    via: mover.via(),
                    by: describe_mover(mover),
                    exchange: event.is_published().then(|| message.exchange.clone()),
                    routing_key: message.key.clone(),
                    hops: Vec::new(),
                },
            },
            is_certain: event.is_certain,
            delay_ms: event.traveller.delay_ms,
            ending: event.ending,
            summary: self.describe(event),
        }
    }

    pub(super) fn journey(&self, itinerary: &Itinerary<'e, 'a>) -> Journey {
        if itinerary.outcome == JourneyOutcome::Stays {
            return Journey {
                caveats: self.caveat_of_unplaced_shovels().into_iter().collect(),
                ..Journey::default()
            };
        }
        let mut steps = itinerary.steps.clone();
        for (step, event) in steps.iter_mut().zip(&self.events) {
            if let JourneyEvent::Moves { hops, .. } = &mut step.event
                && event.is_published()
                && let Some(overlay) = self.overlays(event.place, event.mover()).first()
            {
                let message = event.traveller.message.as_message();
                let route = route(event.place, &message, sender_of(event), overlay);
                *hops = hop_steps(event.place.prepared, &route, &message);
            }
        }
        let mut unread_brokers = BTreeSet::new();
        for event in &self.events {
            if let Some(Reason::Leaves(away)) = &event.reason {
                unread_brokers.extend(away.unread_broker());
            }
        }
        Journey {
            outcome: itinerary.outcome,
            summary: self.summary(itinerary.outcome),
            steps,
            caveats: self.caveats(),
            not_examined: self.gaps(),
            unread_brokers: unread_brokers.into_iter().collect(),
        }
    }

    /// Each later queue once, in the order in which the journey first gets to it.
    pub(super) fn onward(&self) -> Vec<Onward> {
        let mut onward: Vec<Onward> = Vec::new();
        let mut positions = foldhash::HashMap::default();
        for event in &self.events {
            let (Some(queue), Some(mover)) = (event.queue(), self.mover_before(event)) else {
                continue;
            };
            let key = (event.place.cluster, event.place.vhost(), queue);
            let position = *positions.entry(key).or_insert(onward.len());
            // The queue is not in the list yet.
            if position == onward.len() {
                onward.push(Onward {
                    via: mover.via(),
                    vhost: event.place.vhost().clone(),
                    queue: queue.clone(),
                    connection: event.place.connection.map(str::to_owned),
                    ends_here: false,
                    is_certain: false,
                });
            }
            let ends_here = matches!(event.ending, Some(Ending::Rests | Ending::WaitsForLink));
            onward[position].ends_here |= ends_here;
            onward[position].is_certain |= event.is_certain;
        }
        onward
    }

    /// A clause that can follow "the message goes to queue "a", and" or "..., but".
    pub(super) fn summary(&self, outcome: JourneyOutcome) -> String {
        let goal = self.goal.as_ref().map(|goal| self.describe_goal(goal));
        // The event in which a copy reaches the goal: a certain one, or else the first.
        let mut arrivals = self.events.iter().filter(|event| self.reaches_goal(event));
        let arrival = arrivals
            .clone()
            .find(|event| event.is_certain)
            .or(arrivals.next());
        match (outcome, arrival, goal) {
            (JourneyOutcome::Arrives, Some(event), _) => {
                format!("it reaches {}", self.describe_arrival(event))
            }
            (JourneyOutcome::Arrives | JourneyOutcome::Leaves, ..) => self.describe_ends(),
            (JourneyOutcome::Dropped, ..) => self.describe_drops(),
            (JourneyOutcome::Blocked, ..) => self.describe_block(),
            (JourneyOutcome::Undecided, Some(event), _) => {
                format!(
                    "it is not certain to reach {}",
                    self.describe_arrival(event)
                )
            }
            (JourneyOutcome::Undecided, None, Some(goal)) => match self.describe_departures() {
                Some(departures) => {
                    format!(
                        "it can reach {goal} only after it leaves for {departures}, which was not examined"
                    )
                }
                None => format!("it is not known whether it goes on to {goal}"),
            },
            // What is left is `Misses`, and `Undecided` without a goal. Callers do not pass
            // `Stays`.
            (_, _, Some(goal)) if self.is_given_up_by_goal() => {
                format!("{goal} has no consumer and does not keep it")
            }
            (_, _, Some(goal)) => format!("it does not go on to {goal}"),
            (_, _, None) => "it is not certain to stay in any queue".into(),
        }
    }

    fn describe_arrival(&self, event: &Event<'e, 'a>) -> String {
        let queue = event.queue().cloned().unwrap_or_default();
        let place = self.away_from_home(event.place);
        match event.traveller.delay_ms {
            0 => format!("queue {queue}{place}"),
            delay => format!("queue {queue}{place} after {}", milliseconds(delay)),
        }
    }

    fn describe_ends(&self) -> String {
        let mut certain = Vec::new();
        let mut possible = Vec::new();
        let mut seen = BTreeSet::new();
        for (index, event) in self.events.iter().enumerate() {
            if event.ending != Some(Ending::Rests) {
                continue;
            }
            let end = self.describe_arrival(event);
            let is_certain = event.is_certain && self.is_safe(index, event);
            if seen.insert((is_certain, end.clone())) {
                let ends = if is_certain {
                    &mut certain
                } else {
                    &mut possible
                };
                ends.push(end);
            }
        }
        let mut clauses = Vec::new();
        if !certain.is_empty() {
            clauses.push(format!("it ends in {}", list(certain)));
        }
        if !possible.is_empty() {
            clauses.push(format!("it may end in {}", list_or(possible)));
        }
        if let Some(departures) = self.describe_departures() {
            let is_certain = self.surely(|_, event| event.ending == Some(Ending::Leaves));
            let leaves = if is_certain { "leaves" } else { "may leave" };
            clauses.push(format!(
                "it {leaves} for {departures}, which was not examined"
            ));
        }
        clauses.join(", and ")
    }

    /// The brokers and vhosts that copies leave for. `None` if no copy leaves what was read.
    fn describe_departures(&self) -> Option<String> {
        let places = self.distinct(|event| match &event.reason {
            Some(Reason::Leaves(away)) => Some(describe_away(away)),
            _ => None,
        });
        (!places.is_empty()).then(|| list(places))
    }

    fn describe_drops(&self) -> String {
        let places = self.distinct(|event| {
            let place = self.away_from_home(event.place);
            let exchange = &event.traveller.message.exchange;
            Some(match (event.ending?, event.queue(), event.mover()) {
                (Ending::QueueDeleted, Some(queue), _) => {
                    format!("together with queue {queue}{place}")
                }
                (_, Some(queue), _) => format!("at queue {queue}{place}"),
                (Ending::Cycle, ..) => "in a dead-letter cycle".into(),
                (Ending::LinkDown, _, Some(Mover::Link(link))) if link.has_lost_binding() => {
                    format!("because {} has lost its binding", link.label())
                }
                (Ending::LinkDown, _, Some(mover)) => {
                    format!("because {} is not running", describe_mover(mover))
                }
                (Ending::NotFederated, ..) => "at federation's hop limit".into(),
                _ if exchange.is_empty() => format!("at the default exchange{place}"),
                _ => format!("at exchange {exchange}{place}"),
            })
        });
        format!("it is then dropped {}", list(places))
    }

    /// Why a `Blocked` journey does not get on: links that are down, or else a copy that is sent
    /// again and again, or else a loop.
    fn describe_block(&self) -> String {
        let down = self.distinct(|event| match event.ending? {
            Ending::WaitsForLink | Ending::LinkDown => event.mover().map(describe_mover),
            _ => None,
        });
        let mut endings = self.events.iter().map(|event| event.ending);
        let mut links = self.events.iter().filter_map(Event::link);
        match down.len() {
            // A shovel that has lost its binding does run, so "is not running" would be wrong.
            _ if links.any(|link| link.has_lost_binding()) => format!(
                "{} should pass it on, but {} not",
                list(&down),
                agree(down.len(), "does", "do")
            ),
            0 if endings.any(|ending| ending == Some(Ending::Held)) => {
                "it then gets stuck: it is sent again and again, and no queue takes it".into()
            }
            0 => "it goes round a loop for ever".into(),
            1 => format!("{} should pass it on, but is not running", list(down)),
            _ => format!("{} should pass it on, but are not running", list(down)),
        }
    }

    /// The texts that `describe` gives for the events, in order and without repeats.
    pub(super) fn distinct(
        &self,
        describe: impl Fn(&Event<'e, 'a>) -> Option<String>,
    ) -> Vec<String> {
        let mut seen = BTreeSet::new();
        let texts = self.events.iter().filter_map(describe);
        texts.filter(|text| seen.insert(text.clone())).collect()
    }
}
