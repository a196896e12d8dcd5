//! What the events of a journey come to, for all copies together.
//!
//! A *copy* is the message on one branch of its journey. An *event* is one step of a copy: it
//! enters a queue, or it *moves*, which means that dead-lettering or a link publishes it again. The
//! *goal* is the intended queue, which the user says the message is meant for. A copy *rests* if it
//! stays in a queue for a consumer, and *leaves* if a link takes it to a broker or vhost that was
//! not read. `first_miss` is why the published message reaches no first queue, or may not. The
//! goal *gives up* a copy if it drops or dead-letters it at once, as with a TTL of 0.
//!
//! The events form a tree, stored with each event before its children. An event's [`Chance`] says
//! whether it follows its parent always, perhaps, or as one of several of which exactly one does.

use super::event::{Chance, Event, Reason};
use super::steps::{Ending, JourneyOutcome};
use super::walk::Walk;

impl<'e, 'a> Walk<'e, 'a> {
    pub(super) fn outcome(&self) -> JourneyOutcome {
        match self.outcome_of_events() {
            JourneyOutcome::Stays | JourneyOutcome::Misses
                if self.may_wait_for_unplaced_shovel() =>
            {
                JourneyOutcome::Undecided
            }
            outcome => outcome,
        }
    }

    /// Whether the message misses the intended queue, but rests where a shovel with an unknown
    /// source may be meant to take it.
    pub(super) fn may_wait_for_unplaced_shovel(&self) -> bool {
        self.goal.is_some()
            && !self.may_enter_goal()
            && self.has(Ending::Rests)
            && self.describe_unplaced_shovels().is_some()
    }

    /// `Stays` means that nothing happens after the first queues, even if those reject the message.
    /// The explanation of the first route reports that.
    fn outcome_of_events(&self) -> JourneyOutcome {
        if !self.is_eventful() {
            return JourneyOutcome::Stays;
        }
        if self.is_every_copy_dropped() {
            return JourneyOutcome::Dropped;
        }
        match self.goal {
            Some(_) => self.outcome_for_goal(),
            None => self.outcome_without_goal(),
        }
    }

    /// Whether there is more to say than that the message enters its first queues, or is rejected by
    /// them.
    fn is_eventful(&self) -> bool {
        self.events.iter().any(|event| {
            let only_meets_a_queue = matches!(event.reason, None | Some(Reason::QueueRejects));
            event.mover().is_some() || !only_meets_a_queue
        })
    }

    /// Only the goal counts, so a link that is down matters only if no copy gets there. It then
    /// comes before an end that was not read, because it is a known fault that can be fixed.
    fn outcome_for_goal(&self) -> JourneyOutcome {
        if self.surely(|_, event| self.reaches_goal(event)) {
            JourneyOutcome::Arrives
        } else if self.may_reach_goal() {
            // It depends on a consumer, on chance or on the node.
            JourneyOutcome::Undecided
        } else if self.has_link_down() || self.has(Ending::Held) {
            JourneyOutcome::Blocked
        } else if self.has(Ending::Leaves) || self.has_unknown_end() {
            // The goal may lie behind what was not read.
            JourneyOutcome::Undecided
        } else {
            JourneyOutcome::Misses
        }
    }

    /// Any copy may be the one that the user misses, so a link that is down comes first. Otherwise
    /// one copy that survives is enough.
    fn outcome_without_goal(&self) -> JourneyOutcome {
        if self.has_link_down() {
            return JourneyOutcome::Blocked;
        }
        if self.some_copy_surely_survives() {
            if self.has(Ending::Rests) {
                return JourneyOutcome::Arrives;
            }
            return JourneyOutcome::Leaves;
        }
        if self.has(Ending::Rests) || self.has(Ending::Leaves) || self.has_unknown_end() {
            JourneyOutcome::Undecided
        } else {
            // Each copy that is not dropped is held in its queue, or goes round for ever.
            JourneyOutcome::Blocked
        }
    }

    /// Either of two proofs is enough. If every possible end is a rest or a departure, it does not
    /// matter which one happens. Otherwise some copy must be safe however the chances fall.
    fn some_copy_surely_survives(&self) -> bool {
        let mut endings = self.events.iter().filter_map(|event| event.ending);
        let every_copy_survives = self.first_miss.is_none()
            && endings.all(|ending| matches!(ending, Ending::Rests | Ending::Leaves));
        every_copy_survives || self.surely(|index, event| self.is_safe(index, event))
    }

    /// Whether a copy may get into the goal and not be given up there.
    pub(super) fn may_reach_goal(&self) -> bool {
        self.events.iter().any(|event| self.reaches_goal(event))
    }

    /// Whether a copy may get into the goal, even if the goal then gives it up.
    pub(super) fn may_enter_goal(&self) -> bool {
        self.may_reach_goal() || self.is_given_up_by_goal()
    }

    pub(super) fn is_given_up_by_goal(&self) -> bool {
        self.events.iter().any(|event| event.is_given_up_by_goal)
    }

    /// Whether the event puts the copy into the goal, which neither rejects it nor gives it up at
    /// once. A first queue counts even if it rejects it, because the message is routed to it and
    /// the publisher is told of the rejection.
    pub(super) fn reaches_goal(&self, event: &Event<'e, 'a>) -> bool {
        let is_rejected = matches!(event.reason, Some(Reason::QueueRejects));
        event
            .queue()
            .is_some_and(|queue| self.is_goal(event.place, queue))
            && (event.parent.is_none() || !is_rejected)
            && !event.is_given_up_by_goal
    }

    /// Whether the copy stays in a queue whatever else happens, or is in the care of a running link.
    pub(super) fn is_safe(&self, index: usize, event: &Event<'_, '_>) -> bool {
        // The children of a copy that rests are the ways in which it may still be taken. The first
        // one stands right after it, and is enough to show that there are such ways.
        let next = self.events.get(index + 1);
        let may_be_taken =
            next.is_some_and(|next| next.parent == Some(index) && next.chance != Chance::Always);
        match event.ending {
            Some(Ending::Rests) => !may_be_taken,
            ending => ending == Some(Ending::Leaves),
        }
    }

    fn is_every_copy_dropped(&self) -> bool {
        let mut endings = self.events.iter().filter_map(|event| event.ending);
        endings.all(Ending::is_drop) && !matches!(self.first_miss, Some(Reason::UnknownRoute))
    }

    pub(super) fn has(&self, ending: Ending) -> bool {
        self.events.iter().any(|event| event.ending == Some(ending))
    }

    fn has_link_down(&self) -> bool {
        self.has(Ending::WaitsForLink) || self.has(Ending::LinkDown)
    }

    fn has_unknown_end(&self) -> bool {
        self.has(Ending::Unknown) || matches!(self.first_miss, Some(Reason::UnknownRoute))
    }

    /// Whether some event that `is_wanted` accepts happens, whichever way the chances fall.
    pub(super) fn surely(&self, is_wanted: impl Fn(usize, &Event<'e, 'a>) -> bool) -> bool {
        // For each event: whether a `Chance::Always` child leads to a wanted event, and whether all
        // its `Chance::OneOf` children do (`None` if it has none). Going backwards, children come
        // before their parent.
        let mut by_certain_child = vec![false; self.events.len()];
        let mut by_every_choice = vec![None; self.events.len()];
        for (index, event) in self.events.iter().enumerate().rev() {
            let leads_there = is_wanted(index, event)
                || by_certain_child[index]
                || by_every_choice[index] == Some(true);
            match (event.parent, event.chance) {
                (None, Chance::Always) if leads_there => return true,
                (Some(parent), Chance::Always) => by_certain_child[parent] |= leads_there,
                (Some(parent), Chance::OneOf) => {
                    *by_every_choice[parent].get_or_insert(true) &= leads_there;
                }
                // An event that only perhaps happens makes nothing sure.
                _ => {}
            }
        }
        false
    }
}
