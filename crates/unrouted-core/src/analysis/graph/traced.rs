//! What one message passes in the graph's vhost, from its first exchange to its journey's end.
//!
//! A *hop* is one exchange that it passes. The *journey* is its way past its first queues.

use super::edges::OutgoingEdge;
use super::{EdgeKind, GraphObject};
use crate::analysis::explain::trace::{HopStep, Trace};
use crate::analysis::explain::{JourneyEvent, JourneyStep, Via};
use crate::model::name::Name;

#[derive(Clone, Copy)]
pub(super) struct TracedMessage<'t> {
    pub(super) trace: &'t Trace,
    /// Empty if only the way to the first queues is traced.
    pub(super) journey: &'t [JourneyStep],
}

impl<'t> TracedMessage<'t> {
    /// By the declared bindings, on each node whose routing tables differ, and on the journey.
    pub(super) fn hops_through(self, exchange: &[u8]) -> Vec<&'t HopStep> {
        let mut hops: Vec<&HopStep> = self.trace.hops.iter().collect();
        hops.extend(self.trace.departures.iter().flat_map(|step| &step.hops));
        for step in self.local_steps() {
            if let JourneyEvent::Moves { hops: onward, .. } = &step.event {
                hops.extend(onward);
            }
        }
        hops.retain(|hop| *hop.exchange == *exchange);
        hops
    }

    /// Whether the default exchange puts the message into this queue. Its hop lists no bindings.
    pub(super) fn is_sent_by_name_to(self, queue: &Name) -> bool {
        let passes_default = |hops: &[HopStep]| hops.iter().any(|hop| hop.exchange.is_empty());
        let is_first_queue = self.trace.queues.iter().any(|step| step.name == *queue);
        let is_moved_there = |step: &JourneyStep| {
            matches!(&step.event, JourneyEvent::Moves { hops, routing_key, .. }
                if passes_default(hops) && routing_key == queue)
        };
        (is_first_queue && passes_default(&self.trace.hops))
            || self.local_steps().any(is_moved_there)
    }

    pub(super) fn is_dead_lettered_from(self, queue: &Name) -> bool {
        self.local_steps().any(|step| {
            let parent = step.parent.map(|index| &self.journey[index]);
            via(step) == Some(Via::DeadLetter) && parent.and_then(entered_queue) == Some(queue)
        })
    }

    /// Whether the message takes this shovel or federation link.
    pub(super) fn takes_link(self, link: &OutgoingEdge) -> bool {
        let wanted = match link.kind {
            EdgeKind::Shovel => Via::Shovel,
            EdgeKind::Federation => Via::Federation,
            _ => return false,
        };
        let is_this_link = |step: &JourneyStep| {
            via(step) == Some(wanted) && self.starts_at(step, &link.from) && ends_at(step, &link.to)
        };
        self.journey.iter().any(is_this_link)
    }

    fn starts_at(self, link_step: &JourneyStep, from: &GraphObject) -> bool {
        let parent = link_step.parent.map(|index| &self.journey[index]);
        match from.local() {
            None => parent.is_some_and(|parent| !self.is_local(parent)),
            Some(queue) if queue.is_queue() => parent.is_some_and(|step| {
                self.is_local(step) && entered_queue(step) == Some(&queue.name)
            }),
            Some(exchange) => !self.hops_through(&exchange.name).is_empty(),
        }
    }

    fn local_steps(self) -> impl Iterator<Item = &'t JourneyStep> {
        self.journey.iter().filter(move |step| self.is_local(step))
    }

    fn is_local(self, step: &JourneyStep) -> bool {
        step.connection.is_none() && step.vhost == self.trace.vhost
    }
}

fn via(step: &JourneyStep) -> Option<Via> {
    match step.event {
        JourneyEvent::Moves { via, .. } => Some(via),
        JourneyEvent::Enters { .. } => None,
    }
}

fn entered_queue(step: &JourneyStep) -> Option<&Name> {
    match &step.event {
        JourneyEvent::Enters { queue } => Some(queue),
        JourneyEvent::Moves { .. } => None,
    }
}

fn ends_at(link_step: &JourneyStep, to: &GraphObject) -> bool {
    let JourneyEvent::Moves {
        exchange: Some(exchange),
        routing_key,
        ..
    } = &link_step.event
    else {
        // The step does not name an end that was not read, or that the user may not see.
        return to.local().is_none();
    };
    if to.is_queue() {
        exchange.is_empty() && *routing_key == to.destination.name
    } else {
        *exchange == to.destination.name
    }
}
