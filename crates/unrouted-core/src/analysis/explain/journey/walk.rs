//! Works out every event of one journey, depth first and without recursion.
//!
//! A *copy* is the message on one branch of its journey. An *event* is one step of a copy: it
//! enters a queue, or it *moves*, which means that dead-lettering or a link publishes it again. A
//! *place* is one vhost of one cluster, and *home* is the one that is published to. A *spread* is
//! the queues and taps that one publish reaches. A *tap* is a link that takes from an exchange
//! through a queue that was not read, as in a definitions file. An *overlay* says how one node's
//! routing tables differ from the declared bindings.

use super::clusters::{HOME, Place};
use super::event::{Chance, Event, EventKind, Mover, Reason, Traveller};
use super::itinerary::CarriedMessage;
use super::link::LinkKind;
use super::spread::{Sender, Spread};
use super::steps::Ending;
use super::visits::Visits;
use crate::analysis::explain::{Details, Explainer, Question};
use crate::model::name::Name;
use crate::routing::links::Outlet;
use crate::routing::route::Overlay;

/// Which dead letters a walk follows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum DeadLetters {
    Ignored,
    /// Those of the queues that have no known consumer.
    WithoutConsumer,
    /// Also those that expire only if a consumer is too slow.
    WithSlowConsumer,
}

/// The queue that the question names.
#[derive(Clone)]
pub(super) struct Goal {
    pub(super) queue: Name,
    /// `None` if the queue may be in any vhost.
    pub(super) vhost: Option<Name>,
    /// Whether no vhost was given and the question's vhost has the queue. Then a queue of that name
    /// in another cluster is not meant.
    is_at_home: bool,
}

impl Goal {
    /// Without a vhost, the name means the queue in the question's vhost if there is one.
    fn new(home: Place<'_, '_>, queue: &[u8], vhost: Option<&[u8]>) -> Self {
        let is_at_home = vhost.is_none() && home.prepared.topology().queues.contains_key(queue);
        Self {
            queue: queue.into(),
            vhost: if is_at_home {
                Some(home.vhost().clone())
            } else {
                vhost.map(Name::from)
            },
            is_at_home,
        }
    }

    /// Whether the question can mean this place, even if it has no such queue.
    pub(super) fn may_be_in(&self, place: Place<'_, '_>) -> bool {
        (place.cluster == HOME || !self.is_at_home)
            && self
                .vhost
                .as_ref()
                .is_none_or(|vhost| vhost == place.vhost())
    }

    /// Whether the question can mean this place, and the queue is there.
    pub(super) fn is_in(&self, place: Place<'_, '_>) -> bool {
        self.may_be_in(place) && place.prepared.topology().queues.contains_key(&self.queue)
    }
}

pub(super) struct Walk<'e, 'a> {
    pub(super) explainer: &'e Explainer<'a>,
    pub(super) home: Place<'e, 'a>,
    pub(super) published: CarriedMessage,
    pub(super) goal: Option<Goal>,
    pub(super) dead_letters: DeadLetters,
    /// Each event stands after its parent, and before its parent's next child.
    pub(super) events: Vec<Event<'e, 'a>>,
    /// Why the published message reaches neither a queue nor a link, or may not.
    pub(super) first_miss: Option<Reason<'a>>,
    /// The exchanges on its first route whose alternate exchange a link keeps it from.
    pub(super) unused_alternates: Vec<Name>,
    /// Whether an expiry was left out, because the queue has a consumer.
    pub(super) has_skipped_expiry: bool,
    /// Replaces the overlays of the question's vhost.
    changed_overlays: Option<Vec<Overlay>>,
    pub(super) visits: Visits,
}

impl<'e, 'a> Walk<'e, 'a> {
    /// `None` if the explainer does not have the question's vhost.
    pub(super) fn new(
        explainer: &'e Explainer<'a>,
        question: &Question<'_>,
        details: &Details<'_>,
        dead_letters: DeadLetters,
    ) -> Option<Self> {
        let home = explainer.place(HOME, question.vhost)?;
        Some(Self {
            explainer,
            home,
            published: CarriedMessage::new(&question.message, details.expiration),
            goal: question
                .intended
                .map(|queue| Goal::new(home, queue, details.queue_vhost)),
            dead_letters,
            events: Vec::new(),
            first_miss: None,
            unused_alternates: Vec::new(),
            has_skipped_expiry: false,
            changed_overlays: None,
            visits: Visits::default(),
        })
    }

    pub(super) fn change_bindings(&mut self, change: &dyn Fn(Overlay) -> Overlay) {
        let overlays = self.home.prepared.overlays().into_iter().cloned();
        self.changed_overlays = Some(overlays.map(change).collect());
    }

    /// Routes the published message, and then follows each copy until it ends: out of each queue
    /// that it enters, and through each exchange that a move publishes it to.
    pub(super) fn run(mut self) -> Self {
        let message = self.published.as_message();
        let overlays = self.overlays(self.home, None);
        let explainer = self.explainer;
        let mut spread = explainer.spread(self.home, &message, Sender::Client, &overlays);
        self.first_miss = spread.miss.take();
        self.unused_alternates = std::mem::take(&mut spread.unused_alternates);

        let traveller = Traveller::new(self.published.clone());
        let mut pending = self.arrivals(None, self.home, &traveller, spread);
        // `pending` is a stack, so events go onto it in reverse to come off in their order.
        pending.reverse();
        while let Some(event) = pending.pop() {
            let index = self.events.len();
            self.visits.step_to(index, event.depth);
            self.events.push(event);
            let event = &self.events[index];
            let next = match event.queue().cloned() {
                Some(queue) => self.leave_queue(index, &queue),
                None if event.is_published() => self.publish_unless_repeated(index),
                // A move that publishes nothing here, such as that of a link which is down.
                None => Vec::new(),
            };
            pending.extend(next.into_iter().rev());
        }
        self
    }

    pub(super) fn is_goal(&self, place: Place<'_, '_>, queue: &Name) -> bool {
        let goal = self.goal.as_ref();
        goal.is_some_and(|goal| goal.queue == *queue && goal.may_be_in(place))
    }

    /// The event that brought the copy into the queue of `event`, unless that is a first queue.
    pub(super) fn mover_before(&self, event: &Event<'e, 'a>) -> Option<&Mover<'e, 'a>> {
        self.events[event.parent?].mover()
    }

    /// An event that has no ending yet.
    pub(super) fn event_after(
        &self,
        parent: Option<usize>,
        chance: Chance,
        place: Place<'e, 'a>,
        traveller: Traveller,
        kind: EventKind<'e, 'a>,
    ) -> Event<'e, 'a> {
        let before = parent.map(|parent| &self.events[parent]);
        Event {
            parent,
            depth: before.map_or(0, |before| before.depth + 1),
            chance,
            is_certain: chance == Chance::Always && before.is_none_or(|before| before.is_certain),
            place,
            traveller,
            kind,
            ending: None,
            reason: None,
            is_given_up_by_goal: false,
        }
    }

    /// The overlays of the nodes that may route the copy. A queue's dead letters are routed on that
    /// queue's node.
    pub(super) fn overlays(
        &self,
        place: Place<'e, 'a>,
        mover: Option<&Mover<'e, 'a>>,
    ) -> Vec<&Overlay> {
        if let Some(changed) = &self.changed_overlays
            && place.is(self.home)
        {
            return changed.iter().collect();
        }
        if let Some(Mover::DeadLetter { target, .. }) = mover
            && let Some(queue) = place.prepared.topology().queues.get(target.queue)
            && let Some(node) = &queue.node
            && place.snapshot.nodes.iter().any(|read| read.name == *node)
        {
            return vec![place.prepared.overlay_of(node)];
        }
        place.prepared.overlays()
    }

    /// Whether the copy of an event is followed no further, because of where it has been.
    pub(super) fn stops_as_repeat(&mut self, index: usize) -> bool {
        let Some(reason) = self.visits.enter(&self.events, index) else {
            return false;
        };
        let event = &mut self.events[index];
        event.ending = match reason {
            Reason::Loop => Some(Ending::Loops),
            Reason::TooManyCopies => Some(Ending::Unknown),
            // `Reason::AsBefore`: the copy goes on, and the earlier copy shows how it ends.
            _ => None,
        };
        event.reason = Some(reason);
        true
    }

    /// Links that tap exchanges can form a loop which passes no queue that was read.
    fn publish_unless_repeated(&mut self, index: usize) -> Vec<Event<'e, 'a>> {
        let event = &self.events[index];
        // The move follows a publish or another move, and so does not come out of a queue.
        let is_tap = event.parent.is_none() || self.mover_before(event).is_some();
        if is_tap && self.stops_as_repeat(index) {
            return Vec::new();
        }
        self.publish(index)
    }

    /// Routes the copy of a move, and gives the events that follow.
    fn publish(&mut self, index: usize) -> Vec<Event<'e, 'a>> {
        let event = &self.events[index];
        let place = event.place;
        let sender = sender_of(event);
        let overlays = self.overlays(place, event.mover());
        let message = event.traveller.message.as_message();
        let explainer = self.explainer;
        let mut spread = explainer.spread(place, &message, sender, &overlays);
        if let Some(queue) = queue_that_shovel_declares(event) {
            spread.queues.push((queue, Chance::Always));
            spread.miss = None;
        }
        // The broker keeps a dead letter out of each queue in which it has died before, unless a
        // consumer rejected it (`rabbit_dead_letter:detect_cycles`). On a journey, none does.
        let mut cycles = Vec::new();
        if matches!(sender, Sender::Broker) {
            let has_died_in = |(queue, _): &mut (Name, Chance)| {
                self.visits.has_died_in(&self.events, event, queue)
            };
            let dropped = spread.queues.extract_if(.., has_died_in);
            cycles.extend(dropped.map(|(queue, _)| queue));
        }
        for queue in &cycles {
            self.visits.connect_to_queue(place, queue);
        }

        let miss = spread.miss.take();
        let next = self.arrivals(Some(index), place, &event.traveller, spread);
        let event = &mut self.events[index];
        match miss {
            Some(miss) => end_move(event, miss),
            // It is routed. Cycles end the copy only if they leave it nowhere to go.
            None if cycles.is_empty() => {}
            None if next.is_empty() => end_move(event, Reason::Cycle(cycles)),
            None => event.reason = Some(Reason::Cycle(cycles)),
        }
        next
    }

    /// An event for each queue and each tap of a spread.
    fn arrivals(
        &self,
        parent: Option<usize>,
        place: Place<'e, 'a>,
        traveller: &Traveller,
        spread: Spread<'e, 'a>,
    ) -> Vec<Event<'e, 'a>> {
        let mut events = Vec::new();
        for (queue, chance) in spread.queues {
            let kind = EventKind::Enters(queue);
            events.push(self.event_after(parent, chance, place, traveller.clone(), kind));
        }
        for tap in spread.taps {
            let mut event = self.carry(parent, tap.chance, place, traveller, tap.link);
            if tap.link.is_down() {
                // A tap has no queue in which the copy could wait for the link.
                event.ending = Some(Ending::LinkDown);
            }
            events.push(event);
        }
        events
    }
}

pub(super) fn sender_of(event: &Event<'_, '_>) -> Sender {
    match event.mover() {
        Some(Mover::DeadLetter { .. }) => Sender::Broker,
        _ => Sender::Client,
    }
}

/// The destination queue of a shovel in a file, if the file lacks it.
/// A shovel without a status is from a file, and will declare that queue when it starts.
fn queue_that_shovel_declares(event: &Event<'_, '_>) -> Option<Name> {
    let LinkKind::Shovel(shovel) = event.link()?.kind else {
        return None;
    };
    let Outlet::Queue {
        name,
        is_declared_by_shovel: true,
    } = &shovel.outlet
    else {
        return None;
    };
    let will_declare =
        shovel.status().is_none() && !event.place.prepared.topology().queues.contains_key(name);
    will_declare.then(|| name.clone())
}

/// Ends a move whose copy reaches no queue, or may not.
fn end_move<'a>(event: &mut Event<'_, 'a>, reason: Reason<'a>) {
    let retries = event.mover().is_some_and(Mover::retries);
    let is_dead_letter = matches!(sender_of(event), Sender::Broker);
    let ending = match reason {
        Reason::UnknownRoute | Reason::DropsOnSomeNodes => Ending::Unknown,
        // The broker confirms a link's message that it cannot route, so only a dead letter is kept.
        _ if retries && is_dead_letter => Ending::Held,
        Reason::NoSuchExchange | Reason::Refused if retries => Ending::Held,
        Reason::NoSuchExchange => Ending::MissingExchange,
        Reason::Refused => Ending::NotKept,
        Reason::Cycle(_) => Ending::Cycle,
        Reason::HopLimit => Ending::NotFederated,
        // `NoMatch` and `DeadBinding`.
        _ => Ending::Unroutable,
    };
    event.end(ending, reason);
}
