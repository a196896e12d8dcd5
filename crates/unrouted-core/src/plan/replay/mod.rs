//! Plans the replay of a queue's messages, one message at a time.
//!
//! The *source* is the queue that holds them. A dead letter goes back to the queue that it died in.
//! A message that an alternate exchange *caught* goes to the exchange that it was published to.
//! Messages with the same origin, key, reason and verdict are counted as one [`Group`].

#![allow(clippy::exhaustive_enums, reason = "not in the library's interface")]

mod filter;
mod limits;
mod message;
mod origin;
mod rewrite;
#[cfg(test)]
mod tests;
mod verdict;
mod wording;

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

pub use filter::MessageFilter;
pub use limits::{QueueLimits, SourceQueue, Wear};
pub use message::{ExactMessage, ExactProperties, Example};
pub use origin::Misfortune;
pub use rewrite::{Alteration, REPLAY_ID_HEADER};
pub use verdict::Target;
pub use wording::Obstruction;

use crate::analysis::explain::Explainer;
use crate::model::name::Name;
use crate::model::queue_type::QueueType;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{DestinationKind, Vhost};
use origin::Origin;
use verdict::{Hindrance, Routes, Verdict};
use wording::Wording;

/// Each message can have a key of its own. So further groups leave out the key, and after as many
/// again the origin too.
const MOST_GROUPS_WITH_KEYS: usize = 500;
const EXAMPLES_PER_GROUP: usize = 3;

/// What the operator asks for.
#[derive(Clone, Debug, Default)]
pub struct ReplayRequest {
    pub source: Name,
    /// Sends every message here, whatever its origin.
    pub to_queue: Option<Name>,
    pub filter: MessageFilter,
    /// A message that has been replayed so often stays.
    pub max_replays: u64,
    /// Selects only the messages that belong to these groups of an earlier plan, and that would
    /// still go where that plan said.
    pub only_groups: Option<Vec<Group>>,
    /// Whether the groups keep a few of their messages.
    pub keeps_examples: bool,
}

/// Why there can be no replay at all.
#[derive(Debug, thiserror::Error)]
pub enum Unreplayable {
    #[error("there is no queue {0} in vhost {1}")]
    NoSuchQueue(Name, Name),
    #[error("queue {0} is a stream, and a message cannot be taken out of a stream")]
    Stream(Name),
    #[error("queue {0} is both the source and the target")]
    SameQueue(Name),
    #[error(
        "the policies or the arguments of queue {0} could not be read, so its limits are not known"
    )]
    UnknownLimits(Name),
}

/// Messages that have the same story and the same verdict.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Group {
    /// `queue` for dead letters, and otherwise `exchange`.
    pub origin_type: DestinationKind,
    /// `None` if the messages have several, as for the key.
    pub origin: Option<Name>,
    pub routing_key: Option<Name>,
    pub reason: Misfortune,
    pub count: u64,
    pub replayed: u64,
    /// The ages of those messages that have a time.
    pub oldest_seconds: Option<u64>,
    pub newest_seconds: Option<u64>,
    /// The most often that one of them had been replayed before.
    pub earlier_replays: u64,
    /// `None` if they go straight to a queue, or nowhere.
    pub to_exchange: Option<Name>,
    pub to_queues: Vec<Name>,
    pub obstacle: Option<Obstruction>,
    pub changes: BTreeSet<Alteration>,
    pub warnings: Vec<String>,
    /// Why some were not moved after all. The gate fills this in.
    pub failure: Option<String>,
    /// The first few messages, as they are in the queue, if the request asks for them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub examples: Vec<Example>,
}

impl Group {
    fn would_hold(&self, origin: &Origin, verdict: &Verdict) -> bool {
        let is_or_open = |own: &Option<Name>, name| own.as_ref().is_none_or(|own| own == name);
        verdict.as_ref().is_ok_and(|it| it.queues == self.to_queues)
            && self.origin_type == origin.kind()
            && self.reason == origin.misfortune()
            && is_or_open(&self.origin, origin.name())
            && is_or_open(&self.routing_key, origin.routing_key())
    }
}

#[derive(PartialEq, Eq, Hash)]
struct GroupKey {
    origin_type: DestinationKind,
    origin: Option<Name>,
    routing_key: Option<Name>,
    reason: Misfortune,
    verdict: Verdict,
}

/// The decision about one message that the filter has selected.
pub struct Decision {
    /// A position in [`Replay::groups`].
    pub group: usize,
    /// `None` if the message must stay.
    pub target: Option<Arc<Target>>,
    origin: Origin,
}

/// A copy that is ready to be published.
pub enum Dispatch {
    AsAddressed(ExactMessage),
    /// It needs an exchange that leads only to this queue, because its key names another queue.
    OnlyTo(Name, ExactMessage),
}

pub struct Replay<'s> {
    pub source: SourceQueue<'s>,
    pub groups: Vec<Group>,
    /// How many messages an age filter left out, because they have no time.
    pub without_time: u64,
    request: &'s ReplayRequest,
    vhost: &'s Vhost,
    routes: Routes<'s>,
    wording: Wording<'s>,
    positions: HashMap<GroupKey, usize>,
    /// In seconds since 1970.
    now: u64,
}

impl<'s> Replay<'s> {
    /// `account` is the user that publishes the copies.
    pub fn new(
        snapshot: &'s Snapshot,
        vhost_name: &'s Name,
        request: &'s ReplayRequest,
        account: &str,
        now: u64,
    ) -> Result<Self, Unreplayable> {
        let source = &request.source;
        let missing = |queue: &Name| Unreplayable::NoSuchQueue(queue.clone(), vhost_name.clone());
        let vhost = snapshot.vhosts.get(vhost_name);
        let vhost = vhost.ok_or_else(|| missing(source))?;
        let declared = vhost.queues.get(source).ok_or_else(|| missing(source))?;
        if vhost.queue_type(declared).value() == Some(QueueType::Stream) {
            return Err(Unreplayable::Stream(source.clone()));
        }
        if QueueLimits::of(snapshot, vhost_name, source).is_none() {
            return Err(Unreplayable::UnknownLimits(source.clone()));
        }
        match &request.to_queue {
            Some(queue) if queue == source => return Err(Unreplayable::SameQueue(queue.clone())),
            Some(queue) if !vhost.queues.contains_key(queue) => return Err(missing(queue)),
            _ => {}
        }
        Ok(Self {
            source: SourceQueue::new(Some(snapshot), vhost_name, source, account),
            groups: Vec::new(),
            without_time: 0,
            request,
            vhost,
            routes: Routes::new(snapshot, vhost_name, vhost, source),
            wording: Wording {
                explainer: Explainer::new(snapshot),
                vhost: vhost_name,
                max_replays: request.max_replays,
            },
            positions: HashMap::default(),
            now,
        })
    }

    /// Whether the broker blocks publishers, so that no copy could be published.
    pub fn has_alarm(snapshot: &Snapshot) -> bool {
        !snapshot.cluster_state.alarms().is_empty()
    }

    /// Counts the message in its group. `None` if the filter leaves it out.
    pub fn decide(&mut self, message: &ExactMessage) -> Option<Decision> {
        let origin = self.routes.origin_of(message);
        let age = origin.age(message, self.now);
        let filter = &self.request.filter;
        if !filter.selects(message, &origin, age) {
            self.without_time += u64::from(age.is_none() && filter.asks_for_age());
            return None;
        }
        let verdict = match &self.request.to_queue {
            _ if message.replays() >= self.request.max_replays => Err(Hindrance::ReplayedTooOften),
            Some(queue) => self.routes.straight_to(queue, &origin),
            None => self.routes.back_to_origin(&origin),
        };
        if let Some(groups) = &self.request.only_groups
            && !groups.iter().any(|it| it.would_hold(&origin, &verdict))
        {
            return None;
        }
        let position = self.group_of(&origin, &verdict);
        let target = verdict.ok();
        let changes = match &target {
            Some(target) => self.alterations(message, &origin, target),
            None => Vec::new(),
        };
        let group = &mut self.groups[position];
        group.count += 1;
        group.oldest_seconds = group.oldest_seconds.max(age);
        group.newest_seconds = group.newest_seconds.into_iter().chain(age).min();
        group.earlier_replays = group.earlier_replays.max(message.replays());
        group.changes.extend(changes);
        if self.request.keeps_examples && group.examples.len() < EXAMPLES_PER_GROUP {
            group.examples.push(Example::of(message));
        }
        Some(Decision {
            group: position,
            target,
            origin,
        })
    }

    fn group_of(&mut self, origin: &Origin, verdict: &Verdict) -> usize {
        let mut key = GroupKey {
            origin_type: origin.kind(),
            origin: Some(origin.name().clone()),
            routing_key: Some(origin.routing_key().clone()),
            reason: origin.misfortune(),
            verdict: verdict.clone(),
        };
        if self.groups.len() >= MOST_GROUPS_WITH_KEYS && !self.positions.contains_key(&key) {
            key.routing_key = None;
        }
        if self.groups.len() >= 2 * MOST_GROUPS_WITH_KEYS && !self.positions.contains_key(&key) {
            key.origin = None;
        }
        if let Some(position) = self.positions.get(&key) {
            return *position;
        }
        let target = verdict.as_ref().ok();
        let hindrance = verdict.as_ref().err();
        self.groups.push(Group {
            origin_type: key.origin_type,
            origin: key.origin.clone(),
            routing_key: key.routing_key.clone(),
            reason: key.reason,
            count: 0,
            replayed: 0,
            oldest_seconds: None,
            newest_seconds: None,
            earlier_replays: 0,
            to_exchange: target.and_then(|target| target.exchange.clone()),
            to_queues: target.map_or(Vec::new(), |target| target.queues.clone()),
            obstacle: hindrance.map(|hindrance| self.wording.obstruction(hindrance, origin)),
            changes: BTreeSet::new(),
            warnings: target.map_or(Vec::new(), |it| wording::warnings(it, &self.routes)),
            failure: None,
            examples: Vec::new(),
        });
        self.positions.insert(key, self.groups.len() - 1);
        self.groups.len() - 1
    }

    fn alterations(
        &self,
        message: &ExactMessage,
        origin: &Origin,
        target: &Target,
    ) -> Vec<Alteration> {
        let is_straight = target.exchange.is_none();
        let had_expiration = origin.death.as_ref().is_some_and(|it| it.had_expiration);
        let has_expiration = message.properties.expiration.is_some();
        let all = [
            (Alteration::Exchange, is_straight),
            (
                Alteration::Cc,
                is_straight && message.header("CC").is_some(),
            ),
            (Alteration::UserId, self.source.has_foreign_user(message)),
            (Alteration::ExpirationRestarts, has_expiration),
            (
                Alteration::ExpirationNotRestored,
                had_expiration && !has_expiration,
            ),
        ];
        let applying = all.into_iter().filter(|(_, applies)| *applies);
        applying.map(|(alteration, _)| alteration).collect()
    }

    /// The copy that takes a message to its target. It is not marked as replayed yet.
    pub fn dispatch(&self, message: ExactMessage, decision: &Decision) -> Dispatch {
        let origin = &decision.origin;
        let mut copy = self.source.publishable(message);
        copy.routing_key = origin.routing_key().clone();
        copy.exchange = origin.publication.exchange.clone();
        copy.forget_publication();
        let Some(queue) = self.only_queue(decision) else {
            copy.address_to_exchange(&origin.publication.exchange);
            return Dispatch::AsAddressed(copy);
        };
        // A dead letter has its exchange in `x-death`.
        if origin.death.is_none() {
            copy.keep_exchange_in_header();
        }
        if copy.key_leads_elsewhere(queue, Some(self.vhost)) {
            copy.disarm_further_keys();
            return Dispatch::OnlyTo(queue.clone(), copy);
        }
        copy.address_to_queue(queue, Some(self.vhost));
        Dispatch::AsAddressed(copy)
    }

    /// The copy for a file, from which it is published later. A message that must stay for now is
    /// addressed to where it would go.
    pub fn copy_to_save(&self, message: ExactMessage, decision: &Decision) -> ExactMessage {
        match self.dispatch(message, decision) {
            Dispatch::AsAddressed(copy) => copy,
            Dispatch::OnlyTo(queue, mut copy) => {
                copy.address_to_queue(&queue, Some(self.vhost));
                copy
            }
        }
    }

    /// `None` for a message that belongs in its own exchange.
    fn only_queue<'d>(&'d self, decision: &'d Decision) -> Option<&'d Name> {
        let origin = &decision.origin;
        match (&self.request.to_queue, &origin.death) {
            (Some(queue), _) => Some(queue),
            (None, Some(death)) => Some(&death.queue),
            (None, None) if origin.misfortune() == Misfortune::Unroutable => None,
            (None, None) => Some(&self.source.name),
        }
    }
}
