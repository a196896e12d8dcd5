//! What each queue's settings can explain, and where its dead letters go.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{DestinationKind, ExchangeType, Queue};
use crate::model::traffic::{CountedType, Place};
use crate::model::value::Table;
use crate::routing::dead_letter::DeadLetterTarget;
use crate::routing::policy::{DEAD_LETTER_EXCHANGE, SetBy, Setting, SettingName};
use crate::routing::queue::names::{DELIVERY_LIMIT, EXPIRES, MAX_BYTES, MAX_LENGTH, TTL};
use crate::routing::queue::{Overflow, QueueSettings};
use crate::routing::route::{DECLARED, Message, Outcome, Router};

/// A queue with more bindings than this is not tried with each key.
const MOST_KEYS: usize = 200;

#[derive(Debug)]
pub(super) struct Profile {
    pub(super) kind: CountedType,
    pub(super) ttl: Option<Limit>,
    /// A limit at which the queue counts a death.
    pub(super) length: Option<Limit>,
    pub(super) deliveries: Option<Limit>,
    /// A full queue refuses new messages, which the channels count as published all the same.
    pub(super) refuses: bool,
    /// The setting by which the broker deletes the queue.
    pub(super) removal: Option<String>,
    pub(super) dead_letters: Option<DeadLetters>,
}

#[derive(Debug)]
pub(super) struct Limit {
    pub(super) value: u64,
    /// The setting in words, with what sets it.
    pub(super) cited: String,
    /// The lower of an argument and a policy holds, so no policy can raise it.
    pub(super) is_argument: bool,
}

#[derive(Debug)]
pub(super) struct DeadLetters {
    pub(super) path: DeadLetterPath,
    pub(super) cited: String,
    pub(super) fate: Fate,
    /// The queues that get every one of them.
    pub(super) sure_targets: Vec<Name>,
}

/// Queues that have the same path send their dead letters to the same queues.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct DeadLetterPath {
    pub(super) vhost: Name,
    pub(super) exchange: Name,
    pub(super) key: Option<Name>,
}

/// What the declared bindings do with a queue's dead letters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fate {
    NoExchange,
    NoQueue,
    /// They lead only back to the queue, so all but the rejected ones are dropped.
    Cycle,
    /// It depends on their keys or headers.
    Depends,
    Arrives,
    /// The queue keeps each until another queue has taken it.
    Kept,
}

impl Profile {
    pub(super) fn fate(&self) -> Option<Fate> {
        self.dead_letters.as_ref().map(|letters| letters.fate)
    }

    /// Whether the node counts this queue's deaths as sent on to a dead-letter exchange.
    pub(super) fn forwards(&self) -> bool {
        self.fate().is_some_and(|fate| fate != Fate::NoExchange)
    }

    /// Whether a message that dies here may live on in another queue.
    pub(super) fn may_hand_on(&self) -> bool {
        self.forwards() && self.fate() != Some(Fate::NoQueue)
    }

    pub(super) fn has_ttl_or_length(&self) -> bool {
        self.ttl.is_some() || self.length.is_some()
    }

    /// Whether a message that was published to the queue may never be stored in it.
    pub(super) fn turns_away(&self) -> bool {
        self.refuses || self.ttl.as_ref().is_some_and(|ttl| ttl.value == 0)
    }
}

/// The profiles of one snapshot.
#[derive(Clone, Debug, Default)]
pub(super) struct Profiles {
    /// A queue whose settings are not certain has none.
    pub(super) queues: BTreeMap<Place, Arc<Profile>>,
    /// The queues that each path can lead to.
    pub(super) targets: BTreeMap<DeadLetterPath, BTreeSet<Name>>,
    pub(super) all_targets: BTreeSet<Place>,
}

impl Profiles {
    pub(super) fn of(snapshot: &Snapshot) -> Self {
        let mut profiles = Self::default();
        for (vhost_name, vhost) in &snapshot.vhosts {
            let router = Router::of(snapshot, vhost_name, vhost);
            let inbound = LazyCell::new(|| inbound_keys(&router));
            for (name, queue) in &vhost.queues {
                let Some(settings) = router.queue_settings(name) else {
                    continue;
                };
                let Some(mut profile) = profile_of(queue, &settings) else {
                    continue;
                };
                if let Some(target) = router.dead_letter_target(name) {
                    let own_name = [name];
                    let keys = inbound.get(name).map_or(&own_name[..], Vec::as_slice);
                    let mut letters = profiles.follow(vhost_name, &router, target, keys);
                    if settings.dead_letters_at_least_once() {
                        letters.fate = Fate::Kept;
                    }
                    profile.dead_letters = Some(letters);
                }
                let place = (vhost_name.clone(), name.clone());
                profiles.queues.insert(place, Arc::new(profile));
            }
        }
        for (path, queues) in &profiles.targets {
            let places = queues.iter().map(|name| (path.vhost.clone(), name.clone()));
            profiles.all_targets.extend(places);
        }
        profiles
    }

    /// Whether there may be a queue whose dead letters do not all reach another queue.
    pub(super) fn may_lose_letters(&self) -> bool {
        let is_unsafe = |fate| matches!(fate, Fate::NoQueue | Fate::Cycle | Fate::Depends);
        let mut fates = self.queues.values().filter_map(|profile| profile.fate());
        self.queues.is_empty() || fates.any(is_unsafe)
    }

    /// `keys` are those that the queue is bound with, which its messages probably have.
    fn follow(
        &mut self,
        vhost: &Name,
        router: &Router<'_>,
        target: DeadLetterTarget<'_>,
        keys: &[&Name],
    ) -> DeadLetters {
        let path = DeadLetterPath {
            vhost: vhost.clone(),
            exchange: target.exchange.clone(),
            key: target.key.cloned(),
        };
        let fixed_key = target.key.map(|key| [key]);
        let keys = fixed_key.as_ref().map_or(keys, |key| &key[..]);
        let no_headers = Table::default();
        let mut reached = BTreeSet::new();
        let mut sure_targets: Option<Vec<Name>> = None;
        let mut all_arrive = keys.len() <= MOST_KEYS;
        for key in keys.iter().take(MOST_KEYS) {
            let letter = target.letter(&Message {
                exchange: b"",
                routing_key: key,
                headers: &no_headers,
            });
            let route = letter.route(router, &DECLARED);
            all_arrive &= route.outcome() == Outcome::Routed;
            reached.extend(route.possible_queues().cloned());
            let queues = route.queues();
            sure_targets
                .get_or_insert_with(|| queues.iter().copied().cloned().collect())
                .retain(|queue| queues.contains(&queue));
        }
        let (reachable, goes_by_key) = reachable_from(router, target.exchange);
        let is_certain = goes_by_key == Some(true) && target.key.is_some();
        if !is_certain {
            reached.extend(reachable);
        }
        // The default exchange leads to any queue that a key names.
        let knows_all = goes_by_key.is_some() && (is_certain || !target.exchange.is_empty());
        let fate = if !router.may_have_exchange(target.exchange) {
            Fate::NoExchange
        } else if reached.is_empty() && knows_all {
            Fate::NoQueue
        } else if knows_all && reached.iter().all(|queue| queue == target.queue) {
            Fate::Cycle
        } else if all_arrive {
            Fate::Arrives
        } else {
            Fate::Depends
        };
        self.targets
            .entry(path.clone())
            .or_default()
            .extend(reached);
        DeadLetters {
            path,
            cited: DEAD_LETTER_EXCHANGE.cite(target.exchange, target.origin),
            fate,
            sure_targets: sure_targets.unwrap_or_default(),
        }
    }
}

fn profile_of(queue: &Queue, settings: &QueueSettings<'_>) -> Option<Profile> {
    if matches!(
        settings.dead_letter_exchange,
        Setting::Ambiguous(_) | Setting::Unseen
    ) {
        return None;
    }
    let length = limit(MAX_LENGTH, &settings.max_length).or(limit(MAX_BYTES, &settings.max_bytes));
    let refuses = length.is_some() && settings.rejects_when_full()?;
    let counts_refusals = settings.overflow.value() == Some(Overflow::RejectPublishDlx);
    let removal = if queue.exclusive == Some(true) {
        Some("exclusive = true in its declaration".into())
    } else if queue.auto_delete == Some(true) {
        Some("auto-delete = true in its declaration".into())
    } else {
        limit(EXPIRES, &settings.expires).map(|expires| expires.cited)
    };
    Some(Profile {
        kind: CountedType::of(settings.kind.value()?),
        ttl: limit(TTL, &settings.ttl),
        length: if refuses && !counts_refusals {
            None
        } else {
            length
        },
        deliveries: limit(DELIVERY_LIMIT, &settings.delivery_limit),
        refuses,
        removal,
        dead_letters: None,
    })
}

fn limit(name: SettingName, setting: &Setting<'_, u64>) -> Option<Limit> {
    let Setting::Set(value, set_by) = setting else {
        return None;
    };
    Some(Limit {
        value: *value,
        cited: name.cite(value, *set_by),
        is_argument: matches!(set_by, SetBy::Argument),
    })
}

fn inbound_keys<'a>(router: &Router<'a>) -> BTreeMap<&'a Name, Vec<&'a Name>> {
    let mut keys = BTreeMap::<_, Vec<_>>::new();
    for binding in router.vhost.bindings.values().flatten() {
        if binding.destination.kind == DestinationKind::Queue {
            let of_queue = keys.entry(&binding.destination.name).or_default();
            of_queue.push(&binding.key);
        }
    }
    keys
}

/// The queues that any message can reach from an exchange, and whether its key alone decides
/// which. That is `None` if an exchange on the way can route without bindings, or is not known.
fn reachable_from(router: &Router<'_>, start: &Name) -> (Vec<Name>, Option<bool>) {
    let mut queues = Vec::new();
    let mut goes_by_key = Some(true);
    let mut visited = BTreeSet::from([start]);
    let mut to_visit = vec![start];
    while let Some(exchange) = to_visit.pop() {
        match router.kind(exchange) {
            _ if exchange.is_empty() || !router.may_have_exchange(exchange) => continue,
            Some(ExchangeType::Direct | ExchangeType::Topic | ExchangeType::Fanout) => {}
            None | Some(ExchangeType::Other | ExchangeType::Delayed) => goes_by_key = None,
            Some(_) => goes_by_key = goes_by_key.and(Some(false)),
        }
        let mut next: Vec<&Name> = Vec::new();
        next.extend(router.alternate(exchange).name().map(|(name, _)| name));
        for binding in router.vhost.bindings_from(exchange) {
            match binding.destination.kind {
                DestinationKind::Queue => queues.push(binding.destination.name.clone()),
                DestinationKind::Exchange => next.push(&binding.destination.name),
            }
        }
        to_visit.extend(next.into_iter().filter(|name| visited.insert(*name)));
    }
    (queues, goes_by_key)
}
