//! The vhost under inspection, with what several rules need to know about it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use super::Rule;
use crate::analysis::audit::Audit;
use crate::model::digraph::reachable;
use crate::model::finding::{Finding, Severity};
use crate::model::name::Name;
use crate::model::phrase::list;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, Destination, ExchangeType, Extent, Queue, Vhost, series};
use crate::read::runtime::Store;
use crate::routing::dead_letter::DeadLetterTarget;
use crate::routing::policy::{
    ALTERNATE, DEAD_LETTER_EXCHANGE, DEAD_LETTER_KEY, Key, Object, Origin,
};
use crate::routing::queue::QueueType;
use crate::routing::route::Router;

pub(super) struct Subject<'s, 'a> {
    pub(super) audit: &'s Audit<'a>,
    pub(super) router: &'s Router<'a>,
    pub(super) vhost: &'a Vhost,
    pub(super) snapshot: &'a Snapshot,
    /// Exchange, its alternate, and what sets that. The default exchange never uses its own.
    pub(super) alternates: Vec<(&'a Name, &'a Name, Origin<'a>)>,
    pub(super) dead_letters: Vec<DeadLetterTarget<'a>>,
    /// The exchanges from which some queue can be reached, or of which that cannot be told.
    fruitful: BTreeSet<&'a Name>,
    pub(super) unfinished: RefCell<BTreeSet<&'static str>>,
}

impl<'s, 'a> Subject<'s, 'a> {
    pub(super) fn new(audit: &'s Audit<'a>, router: &'s Router<'a>) -> Self {
        let vhost = audit.vhost;
        let alternate = |(name, _): (&'a Name, _)| {
            router
                .alternate(name)
                .name()
                .map(|(alternate, origin)| (name, alternate, origin))
        };
        let alternates: Vec<_> = vhost
            .all_exchanges()
            .filter(|(name, _)| !name.is_empty())
            .filter_map(alternate)
            .collect();
        let mut feeders = BTreeMap::<&Name, Vec<&Name>>::new();
        let hops = vhost
            .all_bindings()
            .filter(|(_, binding)| !binding.destination.is_queue())
            .map(|(source, binding)| (source, &binding.destination.name));
        for (from, to) in hops.chain(alternates.iter().map(|(from, to, _)| (*from, *to))) {
            feeders.entry(to).or_default().push(from);
        }
        let to_queues = vhost
            .bindings
            .iter()
            .filter(|(_, bound)| bound.iter().any(|binding| binding.destination.is_queue()))
            .map(|(name, _)| name);
        let opaque = vhost
            .exchanges
            .iter()
            .filter(|(_, exchange)| exchange.kind() == Some(ExchangeType::Other))
            .map(|(name, _)| name);
        let fruitful = reachable(to_queues.chain(opaque), |exchange| {
            feeders.get(exchange).cloned().unwrap_or_default()
        });
        let dead_letters = vhost
            .queues
            .keys()
            .filter_map(|queue| router.dead_letter_target(queue))
            .collect();
        Self {
            audit,
            router,
            vhost,
            snapshot: audit.snapshot,
            alternates,
            dead_letters,
            fruitful,
            unfinished: RefCell::default(),
        }
    }

    pub(super) fn finding(
        &self,
        rule: &Rule,
        severity: Severity,
        message: String,
        advice: impl Into<String>,
    ) -> Finding {
        Finding::new(rule.id, severity, self.audit.name, message, advice)
    }

    /// Notes that a rule has passed something over to keep the check fast, so that the report can say so.
    pub(super) fn give_up(&self, rule: &Rule) {
        self.unfinished.borrow_mut().insert(rule.id);
    }

    pub(super) fn warning(
        &self,
        rule: &Rule,
        message: String,
        advice: impl Into<String>,
    ) -> Finding {
        self.finding(rule, Severity::Warning, message, advice)
    }

    /// Whether an exchange exists and no path from it ends in a queue.
    pub(super) fn is_dead_end(&self, exchange: &Name) -> bool {
        self.vhost.known.bindings != Extent::Unread
            && self.vhost.exchange(exchange).is_some()
            && !self.fruitful.contains(exchange)
    }

    /// A sentence to add when something is missing from a source that may have left it out.
    pub(super) fn unless_unexported(&self, extent: Extent) -> Vec<String> {
        let caveat = "An export can leave out internal exchanges and exclusive queues, and other files may declare it.";
        Vec::from_iter((extent == Extent::Exported).then(|| caveat.to_owned()))
    }

    /// The bindings of the exchanges that match by one of these types, each with its source.
    pub(super) fn bindings_of(
        &self,
        kinds: &'static [ExchangeType],
    ) -> impl Iterator<Item = (&'a Name, &'a Binding)> {
        let chosen = self.vhost.bindings.iter().filter(|(source, _)| {
            self.router
                .kind(source)
                .is_some_and(|kind| kinds.contains(&kind))
        });
        chosen.flat_map(|(source, bindings)| bindings.iter().map(move |binding| (source, binding)))
    }

    /// Every exchange and queue, with each setting by which a policy can change where its messages go.
    pub(super) fn routing_settings(&self) -> impl Iterator<Item = (Destination, Object<'a>, Key)> {
        let exchanges = self
            .vhost
            .exchanges
            .iter()
            .filter(|(name, _)| !name.is_empty());
        let exchanges = exchanges.map(|(name, exchange)| {
            (
                Destination::exchange(name.clone()),
                Object::exchange(name, exchange),
                ALTERNATE,
            )
        });
        let vhost = self.vhost;
        let may_dead_letter = move |(_, queue): &(&Name, &Queue)| {
            !matches!(
                vhost.queue_type(queue).value(),
                Some(QueueType::Stream | QueueType::MqttQos0)
            )
        };
        let queues = vhost
            .queues
            .iter()
            .filter(may_dead_letter)
            .flat_map(move |(name, queue)| {
                [DEAD_LETTER_EXCHANGE, DEAD_LETTER_KEY].map(|key| {
                    (
                        Destination::queue(name.clone()),
                        Object::queue(name, queue, vhost),
                        key,
                    )
                })
            });
        exchanges
            .chain(queues)
            .take(if self.vhost.policies.len() < 2 {
                0
            } else {
                usize::MAX
            })
    }

    /// Whether the queue's messages have a time to live.
    pub(super) fn has_ttl(&self, queue: &Name) -> bool {
        self.router
            .queue_settings(queue)
            .is_some_and(|settings| settings.ttl.value().is_some())
    }

    /// The keys with which a queue's messages were published, if every way into it spells them out.
    pub(super) fn arriving_keys(&self, queue: &'a Name) -> Option<Vec<&'a Name>> {
        let bindings = self.router.bindings_to(&Destination::queue(queue.clone()));
        let literal = |(source, binding): &(&Name, &'a Binding)| match self.router.kind(source)? {
            ExchangeType::Direct => Some(&binding.key),
            ExchangeType::Topic => (!crate::routing::route::topic::words(&binding.key)
                .any(crate::routing::route::topic::is_wildcard))
            .then_some(&binding.key),
            _ => None,
        };
        bindings
            .iter()
            .map(literal)
            .chain([Some(queue)])
            .collect::<Option<_>>()
            .filter(|_| self.vhost.known.bindings != Extent::Unread)
    }

    /// The metadata store: as the nodes or the API showed it, or as the version leaves no doubt.
    pub(super) fn store(&self) -> Option<Store> {
        if let Some(store) = self
            .snapshot
            .nodes
            .iter()
            .find_map(|node| node.layout.store)
        {
            return Some(store);
        }
        match (self.snapshot.uses_khepri, self.series()) {
            (Some(true), _) => Some(Store::Khepri),
            (Some(false), _) => Some(Store::Mnesia),
            (None, Some(series)) if series < (4, 0) => Some(Store::Mnesia),
            (None, Some(series)) if series >= (4, 3) => Some(Store::Khepri),
            (None, _) => None,
        }
    }

    pub(super) fn series(&self) -> Option<(u32, u32)> {
        self.snapshot.rabbitmq_version.as_deref().and_then(series)
    }
}

/// Gathers values under their keys, so that one cause gives one finding.
pub(super) fn grouped<K: Ord, V>(pairs: impl IntoIterator<Item = (K, V)>) -> BTreeMap<K, Vec<V>> {
    let mut groups = BTreeMap::<K, Vec<V>>::new();
    pairs
        .into_iter()
        .for_each(|(key, value)| groups.entry(key).or_default().push(value));
    groups
}

/// `queue "a"`, or `queues "a" and "b"`.
pub(super) fn named(noun: &str, names: &[&Name]) -> String {
    format!(
        "{noun}{} {}",
        if names.len() == 1 { "" } else { "s" },
        list(names)
    )
}

impl Finding {
    /// Names the queue, if the finding is about just one.
    pub(super) fn at_queues(self, queues: &[&Name]) -> Self {
        if let [queue] = queues {
            self.at_destination(&Destination::queue((*queue).clone()))
        } else {
            self
        }
    }
}
