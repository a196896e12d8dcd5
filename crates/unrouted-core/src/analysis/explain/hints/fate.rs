//! Compares where a message ends today with where it ends after a fix.
//!
//! A message's *fate* is the queues that its copies enter, also after an expiry or a link. A copy
//! *rests* in the queue that it does not leave again. A *stay* is one copy in one queue, and
//! `today` is the fate without the fix.

use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::explain::journey::{Ending, Itinerary, Stay};
use crate::model::name::Name;
use crate::model::phrase::{agree, named};

#[derive(Default)]
pub(super) struct Fate {
    copies: BTreeMap<QueueInCluster, CopyCount>,
    /// The queues in which a copy certainly rests, except the intended queue.
    resting: BTreeSet<QueueInCluster>,
    /// For each application's connection, from how many queues it gets a copy.
    copies_by_consumer: BTreeMap<ConsumerInCluster, usize>,
    /// How many copies leave for a broker or a vhost that was not read.
    leaving: usize,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct QueueInCluster {
    /// The connection in the config file. `None` for the cluster that is published to.
    cluster: Option<String>,
    vhost: Name,
    queue: Name,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ConsumerInCluster {
    cluster: Option<String>,
    connection: Name,
}

#[derive(Default)]
struct CopyCount {
    certain: usize,
    /// Uncertain copies count as one, because they are mostly the choices of one hash exchange.
    has_uncertain: bool,
}

impl CopyCount {
    fn total(&self) -> usize {
        self.certain + usize::from(self.has_uncertain)
    }
}

impl Fate {
    pub(super) fn of(itinerary: &Itinerary<'_, '_>) -> Self {
        let mut fate = Self::default();
        for stay in &itinerary.stays {
            fate.add(stay);
        }
        let steps = itinerary.steps.iter();
        fate.leaving = steps
            .filter(|step| step.ending == Some(Ending::Leaves))
            .count();
        fate
    }

    fn add(&mut self, stay: &Stay<'_, '_>) {
        let place = QueueInCluster {
            cluster: stay.connection.map(str::to_owned),
            vhost: stay.prepared.name.clone(),
            queue: stay.queue.clone(),
        };
        let count = self.copies.entry(place.clone()).or_default();
        if !stay.is_certain {
            count.has_uncertain = true;
            return;
        }
        count.certain += 1;
        if !rests(stay) {
            return;
        }
        for connection in consuming_connections(stay) {
            let consumer = ConsumerInCluster {
                cluster: place.cluster.clone(),
                connection: connection.clone(),
            };
            *self.copies_by_consumer.entry(consumer).or_default() += 1;
        }
        if !stay.is_intended {
            self.resting.insert(place);
        }
    }

    /// Whether some queue gets the message twice, and more often than `today`.
    pub(super) fn repeats_in_a_queue(&self, today: &Self) -> bool {
        self.copies.iter().any(|(queue, count)| {
            let before = today.copies.get(queue).map_or(0, CopyCount::total);
            count.total() > before.max(1)
        })
    }

    /// Whether an application that gets the message `today` gets one more copy.
    ///
    /// One that gets none today may have two queues for the message on purpose.
    pub(super) fn repeats_for_a_consumer(&self, today: &Self) -> bool {
        today.copies_by_consumer.iter().any(|(consumer, before)| {
            let after = self.copies_by_consumer.get(consumer);
            after.is_some_and(|after| after > before)
        })
    }

    /// Clauses about who gets the message `today`, and does not in this fate.
    pub(super) fn losses(&self, today: &Self, home: &Name) -> Vec<String> {
        let mut clauses = Vec::new();
        let lost = names(today.resting.difference(&self.resting), home);
        if !lost.is_empty() {
            let gets = agree(lost.len(), "gets", "get");
            clauses.push(format!("{} no longer {gets} it", named("queue", lost)));
        }
        if self.leaving < today.leaving {
            clauses.push("a link no longer takes it to another broker or vhost".to_owned());
        }
        clauses
    }

    /// Clauses about who gets the message in this fate, and does not `today`.
    pub(super) fn gains(&self, today: &Self, home: &Name) -> Vec<String> {
        let mut clauses = Vec::new();
        let gained = names(self.resting.difference(&today.resting), home);
        if !gained.is_empty() {
            let gets = agree(gained.len(), "gets", "get");
            clauses.push(format!("{} {gets} a copy", named("queue", gained)));
        }
        if self.leaving > today.leaving {
            clauses.push("a link takes a copy to another broker or vhost".to_owned());
        }
        clauses
    }

    /// How many queues and unread brokers get the message in this fate, and do not `today`.
    pub(super) fn count_gains(&self, today: &Self) -> usize {
        let queues = self.resting.difference(&today.resting).count();
        queues + self.leaving.saturating_sub(today.leaving)
    }
}

/// Whether the copy stays in this queue, for a consumer or for a link.
pub(super) fn rests(stay: &Stay<'_, '_>) -> bool {
    matches!(stay.ending, Some(Ending::Rests | Ending::WaitsForLink))
}

fn consuming_connections<'a>(stay: &Stay<'_, 'a>) -> BTreeSet<&'a Name> {
    let clients = &stay.prepared.topology().clients;
    let consumers = clients.consumers_of(&stay.queue).unwrap_or_default();
    consumers
        .iter()
        .filter(|consumer| !consumer.is_link)
        .filter_map(|consumer| consumer.connection.name.as_ref())
        .collect()
}

/// Each queue's name, with its vhost and cluster unless it is in the vhost `home`.
fn names<'q>(queues: impl Iterator<Item = &'q QueueInCluster>, home: &Name) -> Vec<String> {
    let describe = |place: &QueueInCluster| {
        let QueueInCluster { vhost, queue, .. } = place;
        match &place.cluster {
            Some(cluster) => format!("{queue} in vhost {vhost} of connection {cluster:?}"),
            None if vhost == home => queue.to_string(),
            None => format!("{queue} in vhost {vhost}"),
        }
    };
    queues.map(describe).collect()
}
