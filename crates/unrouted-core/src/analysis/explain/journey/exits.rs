//! What becomes of a copy in a queue: it stays, a link takes it, or the queue gives it up.
//!
//! A *copy* is the message on one branch of its journey. A *taker* is a link that consumes from the
//! queue. It is *running*, *down*, or *doubtful* if it only may take the copy. An *application* is
//! any other consumer. A `Chance` says whether a move happens always, perhaps, or as one of
//! several.

use super::event::{Chance, Death, Event, EventKind, Mover, Reason};
use super::expiry::Fate;
use super::steps::{Ending, Via};
use super::takers::{Taker, Takers};
use super::walk::{DeadLetters, Walk};
use crate::analysis::explain::admission::would_reject;
use crate::model::name::Name;
use crate::model::queue_type::QueueType;
use crate::routing::dead_letter::DeadLetterTarget;
use crate::routing::queue::{Overflow, QueueSettings};

/// The ways out of a queue for one copy.
#[derive(Default)]
struct Exits<'e, 'a> {
    /// `None` if the copy certainly takes one of the moves.
    ending: Option<Ending>,
    reason: Option<Reason<'a>>,
    moves: Vec<(Exit<'e, 'a>, Chance)>,
}

enum Exit<'e, 'a> {
    Link(Taker<'e, 'a>),
    DeadLetter(DeadLetterTarget<'a>, Death<'a>),
}

impl<'e, 'a> Exits<'e, 'a> {
    fn add_links(&mut self, takers: Vec<Taker<'e, 'a>>, chance: Chance) {
        let exits = takers.into_iter().map(|taker| (Exit::Link(taker), chance));
        self.moves.extend(exits);
    }

    fn end(&mut self, ending: Ending, reason: Reason<'a>) {
        self.ending = Some(ending);
        self.reason = Some(reason);
    }
}

impl<'e, 'a> Walk<'e, 'a> {
    /// Sets how the copy of the event at `index` ends in its queue, and gives the moves out of it.
    pub(super) fn leave_queue(&mut self, index: usize, queue: &Name) -> Vec<Event<'e, 'a>> {
        let settings = self.events[index]
            .place
            .prepared
            .router
            .queue_settings(queue);
        let settings = settings.as_ref();
        let exits = match self.rejection(index, queue, settings) {
            Some(exits) => exits,
            None => self.exits(index, queue, settings),
        };
        if !exits.moves.is_empty() && self.stops_as_repeat(index) {
            return Vec::new();
        }
        self.events[index].ending = exits.ending;
        self.events[index].reason = exits.reason;

        let is_at_least_once = settings.is_some_and(QueueSettings::dead_letters_at_least_once);
        let mut moves = Vec::new();
        for (exit, chance) in exits.moves {
            moves.push(match exit {
                Exit::Link(taker) => self.link_move(index, chance, taker),
                Exit::DeadLetter(target, death) => {
                    let traveller = self.dead_letter(index, target, death);
                    let kind = EventKind::Moves(Mover::DeadLetter {
                        target,
                        death,
                        is_at_least_once,
                    });
                    let place = self.events[index].place;
                    self.event_after(Some(index), chance, place, traveller, kind)
                }
            });
        }
        moves
    }

    /// The exits of a queue that rejects new messages now, because it is full or down. `None` if it
    /// is not known to, or if this walk follows links alone.
    fn rejection(
        &self,
        index: usize,
        queue: &Name,
        settings: Option<&QueueSettings<'a>>,
    ) -> Option<Exits<'e, 'a>> {
        let event = &self.events[index];
        let router = &event.place.prepared.router;
        let overflow = settings?.overflow.value();
        // A queue can reject only if it is down or has an overflow mode. `would_reject` then says
        // whether it does so now.
        let is_down = router.vhost.queues.get(queue)?.outage.is_some();
        let may_reject = is_down || overflow.is_some();
        if self.dead_letters == DeadLetters::Ignored || !may_reject || !would_reject(router, queue)?
        {
            return None;
        }
        let mut exits = Exits::default();
        if self.mover_before(event).is_some_and(Mover::retries) {
            exits.end(Ending::Held, Reason::QueueRejects);
        } else {
            exits.end(Ending::NotKept, Reason::QueueRejects);
        }
        if overflow == Some(Overflow::RejectPublishDlx)
            && !is_down
            && let Some(target) = router.dead_letter_target(queue)
        {
            let exit = Exit::DeadLetter(target, Death::Rejected);
            exits.moves.push((exit, Chance::Always));
            // The dead letter goes on, so the copy ends here only if its sender keeps retrying.
            exits.ending = exits.ending.filter(|ending| *ending == Ending::Held);
        }
        Some(exits)
    }

    /// The exits of a queue that accepts the copy. The first case that holds decides. A stream
    /// keeps the copy, and its links read it too. With an application, the copy rests, but a link
    /// may get it first. With no running link, the queue's TTL and limits decide. Otherwise one of
    /// the links takes it.
    fn exits(
        &mut self,
        index: usize,
        queue: &Name,
        settings: Option<&QueueSettings<'a>>,
    ) -> Exits<'e, 'a> {
        let event = &self.events[index];
        let mut takers = self.takers(event.place, queue);
        // A federated queue has fetched this copy for a consumer of its own.
        let mover = self.mover_before(event);
        if matches!(mover, Some(Mover::Link(link)) if link.as_queue_feed().is_some()) {
            // If consumers were not read, that one is a running link, or else an application.
            let assumed = if takers.running.is_empty() { 1 } else { 0 };
            takers.applications = takers.applications.or(Some(assumed));
            takers.doubtful.clear();
        }
        let mut exits = Exits::default();
        if settings.is_some_and(|settings| settings.is(QueueType::Stream)) {
            // Every consumer of a stream reads every message, and none removes it.
            exits.ending = Some(Ending::Rests);
            exits.add_links(takers.running, Chance::Always);
            exits.add_links(takers.doubtful, Chance::Perhaps);
            exits.add_links(takers.down, Chance::Always);
        } else if takers.has_application() {
            exits.ending = Some(Ending::Rests);
            exits.add_links(takers.running, Chance::Perhaps);
            exits.add_links(takers.doubtful, Chance::Perhaps);
            // The copy expires here only if the application is too slow. The flag tells the caller
            // that a second walk, which assumes a slow consumer, could get further.
            if let Fate::DeadLettered(target, death) = self.fate(index, queue, settings, None) {
                self.has_skipped_expiry = true;
                if self.dead_letters == DeadLetters::WithSlowConsumer {
                    let exit = Exit::DeadLetter(target, death);
                    exits.moves.push((exit, Chance::Perhaps));
                }
            }
        } else if takers.running.is_empty() {
            let is_goal = self.is_goal(event.place, queue);
            // A link that may consume from the intended queue leaves its loss in doubt. With
            // `None`, `fate` does not take the queue to be without consumers.
            let applications = if is_goal && !takers.doubtful.is_empty() {
                None
            } else {
                takers.applications
            };
            let fate = self.fate(index, queue, settings, applications);
            self.events[index].is_given_up_by_goal = is_goal && !matches!(fate, Fate::Rests);
            return exits_without_consumer(takers, fate);
        } else {
            takers.running.append(&mut takers.doubtful);
            let chance = match takers.running.len() {
                1 => Chance::Always,
                _ => Chance::OneOf,
            };
            exits.add_links(takers.running, chance);
        }
        exits
    }

    fn link_move(&self, index: usize, chance: Chance, taker: Taker<'e, 'a>) -> Event<'e, 'a> {
        let Event {
            place, traveller, ..
        } = &self.events[index];
        let (via, away, ending) = match taker {
            Taker::Known(link) => return self.carry(Some(index), chance, *place, traveller, link),
            Taker::Unread(via, away) => (via, away, Ending::Leaves),
            Taker::Absent(away) => (Via::Federation, away, Ending::WaitsForLink),
        };
        let kind = EventKind::Moves(Mover::UnreadLink(via));
        let mut event = self.event_after(Some(index), chance, *place, traveller.clone(), kind);
        event.end(ending, Reason::Leaves(away));
        event
    }
}

/// The exits of a queue from which nothing is known to consume. If the queue dead-letters the copy,
/// that competes with the doubtful links. Otherwise the copy ends here, unless a doubtful link
/// takes it. A link that is down still gets a move, which reports the fault.
fn exits_without_consumer<'e, 'a>(takers: Takers<'e, 'a>, fate: Fate<'a>) -> Exits<'e, 'a> {
    let mut exits = Exits::default();
    let is_starting =
        |taker: &Taker<'_, '_>| matches!(taker, Taker::Known(link) if link.is_starting());
    match fate {
        Fate::DeadLettered(target, death) => {
            let chance = match takers.doubtful.len() {
                0 => Chance::Always,
                _ => Chance::OneOf,
            };
            exits.add_links(takers.doubtful, chance);
            exits.moves.push((Exit::DeadLetter(target, death), chance));
            // A link may come back in time.
            exits.add_links(takers.down, Chance::Perhaps);
            return exits;
        }
        Fate::Ends(ending, reason) => exits.end(ending, reason),
        Fate::Rests if !takers.down.is_empty() => exits.ending = Some(Ending::WaitsForLink),
        Fate::Rests if takers.doubtful.iter().any(is_starting) => {
            exits.end(Ending::Unknown, Reason::LinkStarting);
        }
        Fate::Rests => exits.ending = Some(Ending::Rests),
    }
    exits.add_links(takers.doubtful, Chance::Perhaps);
    exits.add_links(takers.down, Chance::Always);
    exits
}
