//! Works out which binding is dead when a probe misses a queue.
//!
//! A *probe* is a test message. A *suspect* is a binding on the probe's route that may be the dead
//! one. A *hop* is one exchange on that route, with the bindings that matched there.

use std::collections::BTreeSet;

use crate::model::name::Name;
use crate::model::topology::Binding;
use crate::routing::route::Route;

/// A binding together with its source exchange.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SourcedBinding<'b> {
    pub(super) source: &'b Name,
    pub(super) binding: &'b Binding,
}

/// The bindings to blame for a missed queue.
pub(super) enum Blame<'b> {
    /// Every one of these is dead.
    All(Vec<SourcedBinding<'b>>),
    /// At least one of these is dead.
    OneOf(Vec<SourcedBinding<'b>>),
}

/// Finds the bindings to blame. `route` is where the listed bindings send the probe. `working` are
/// the bindings that other probes have proved.
pub(super) fn blame<'b>(
    route: &Route<'b>,
    missed_queue: &Name,
    working: &BTreeSet<SourcedBinding<'_>>,
) -> Blame<'b> {
    let mut suspects = Vec::new();
    for hop in &route.hops {
        for &binding in &hop.matched {
            let suspect = SourcedBinding {
                source: hop.exchange,
                binding,
            };
            let destination = &binding.destination;
            let may_lead_there = !destination.is_queue() || destination.name == *missed_queue;
            if may_lead_there && !working.contains(&suspect) {
                suspects.push(suspect);
            }
        }
    }

    // A binding to the queue is certainly dead if its exchange certainly had the message. The first
    // exchange always had it. The later exchanges had it too if no binding between exchanges is a
    // suspect.
    let leads_to_queue = |suspect: &SourcedBinding<'_>| suspect.binding.destination.is_queue();
    let every_exchange_had_it = suspects.iter().all(leads_to_queue);
    let mut certainly_dead = suspects.clone();
    certainly_dead.retain(|suspect| {
        leads_to_queue(suspect)
            && (every_exchange_had_it || suspect.source == route.hops[0].exchange)
    });

    // The probe did miss the queue, so a suspect that is the only one must be dead too.
    if !certainly_dead.is_empty() {
        Blame::All(certainly_dead)
    } else if suspects.len() == 1 {
        Blame::All(suspects)
    } else {
        Blame::OneOf(suspects)
    }
}
