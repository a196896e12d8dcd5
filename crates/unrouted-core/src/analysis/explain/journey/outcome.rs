//! What the events of a journey come to, for all copies together.
//!
//! A *copy* is the message on one branch of its journey. An *event* is one step of a copy: it
//! enters a queue, or it *moves*, which means that dead-lettering or a link publishes it again. The
//! *goal* is the intended queue, which the user says the message is meant for. A copy *rests* if it
//! stays in a queue for a consumer, and *leaves* if a link takes it to a broker or vhost that was
//! not read. `first_miss` is why the published message reaches no first queue, or may not.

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
            event.mover().is_some() || !matches!(event.reason, None | Some(Reason::QueueRejects))
        })
    }

    fn outcome_for_goal(&self) -> JourneyOutcome {
        if self.surely(|_, event| self.reaches_goal(event)) {
            JourneyOutcome::Arrives
        } else if self.may_reach_goal() {
            JourneyOutcome::Undecided
        } else if self.has_link_down() || self.has(Ending::Held) {
            JourneyOutcome::Blocked
        } else if self.has(Ending::Leaves) || self.has_unknown_end() {
            JourneyOutcome::Undecided
        } else {
            JourneyOutcome::Misses
        }
    }

    fn outcome_without_goal(&self) -> JourneyOutcome {
        if self.has_link_down() {
            return JourneyOutcome::Blocked;
        }
        let is_bad_end = |event: &Event<'_, '_>| {
            !matches!(event.ending, None | Some(Ending::Rests | Ending::Leaves))
        };
        let has_bad_end = self.first_miss.is_some() || self.events.iter().any(is_bad_end);
        if !has_bad_end || self.surely(|index, event| self.is_safe(index, event)) {
            if self.has(Ending::Rests) {
                return JourneyOutcome::Arrives;
            }
            return JourneyOutcome::Leaves;
        }
        if self.has(Ending::Rests) || self.has(Ending::Leaves) || self.has_unknown_end() {
            JourneyOutcome::Undecided
        } else {
            JourneyOutcome::Blocked
        }
    }

    pub(super) fn may_reach_goal(&self) -> bool {
        self.events.iter().any(|event| self.reaches_goal(event))
    }

    /// Whether a copy may get into the intended queue, even if that does not keep it.
    pub(super) fn may_enter_goal(&self) -> bool {
        self.may_reach_goal() || self.is_given_up_by_goal()
    }

    pub(super) fn is_given_up_by_goal(&self) -> bool {
        self.events.iter().any(|event| event.is_given_up_by_goal)
    }

    /// Whether the event puts the copy into the goal, which neither rejects it nor gives it up at
    /// once. A first queue counts even if it rejects it, as it does in `Explanation::queues`.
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
        // An event's first child stands right after it.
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
                _ => {}
            }
        }
        false
    }
}
