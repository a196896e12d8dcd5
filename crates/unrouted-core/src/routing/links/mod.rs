//! Resolves a snapshot's shovels and federation: what each link takes from, and where it publishes.
//!
//! A *feed* is one federation link as it is declared: one upstream of one federated exchange or
//! queue. A *site* is where one end of a link is. A link's *own objects* are the queues and
//! exchanges that it declares for itself.

mod amqp10;
mod feed;
mod own_objects;
mod private_queue;
mod selection;
mod shovel;
mod site;
#[cfg(test)]
mod tests;

use foldhash::HashMap;

pub(crate) use feed::{Feed, FeedProblem, UnresolvedFeed, feeds_of_internal_exchanges};
pub(crate) use private_queue::SourceBinding;
pub(crate) use shovel::{Intake, Outlet, ResolvedShovel};
pub(crate) use site::Site;

use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::Destination;

/// For each vhost and object, the positions of some links in a list.
type Positions = HashMap<Name, HashMap<Destination, Vec<usize>>>;

/// All the links of a snapshot. Building it costs next to nothing if there are none.
#[derive(Default)]
pub(crate) struct LinkIndex<'a> {
    shovels: Vec<ResolvedShovel<'a>>,
    feeds: Vec<Feed<'a>>,
    unresolved: Vec<UnresolvedFeed<'a>>,
    shovels_by_source: Positions,
    feeds_by_source: Positions,
    feeds_by_downstream: Positions,
    unresolved_by_downstream: Positions,
}

impl<'a> LinkIndex<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot) -> Self {
        let mut index = Self {
            shovels: shovel::resolve_all(snapshot),
            ..Self::default()
        };
        for (name, vhost) in &snapshot.vhosts {
            let found = feed::resolve_vhost(snapshot, name, vhost);
            index.feeds.extend(found.feeds);
            index.unresolved.extend(found.unresolved);
        }
        index.record_positions();
        index
    }

    fn record_positions(&mut self) {
        for (position, shovel) in self.shovels.iter().enumerate() {
            if let Some(vhost) = shovel.source_site.vhost() {
                for source in shovel.sources() {
                    record(&mut self.shovels_by_source, vhost, source, position);
                }
            }
        }
        for (position, feed) in self.feeds.iter().enumerate() {
            let downstream = feed.downstream.clone();
            record(
                &mut self.feeds_by_downstream,
                feed.vhost,
                downstream,
                position,
            );
            if let Some(vhost) = feed.site.vhost() {
                for source in feed.sources() {
                    record(&mut self.feeds_by_source, vhost, source, position);
                }
            }
        }
        for (position, unresolved) in self.unresolved.iter().enumerate() {
            let downstream = unresolved.downstream.clone();
            let positions = &mut self.unresolved_by_downstream;
            record(positions, unresolved.vhost, downstream, position);
        }
    }

    /// Whether no shovel and no federation is declared in what was read.
    pub(crate) fn is_empty(&self) -> bool {
        self.shovels.is_empty() && self.feeds.is_empty() && self.unresolved.is_empty()
    }

    /// The dynamic shovels by vhost and name, and then the static ones.
    pub(crate) fn shovels(&self) -> &[ResolvedShovel<'a>] {
        &self.shovels
    }

    /// By downstream vhost, exchanges before queues.
    pub(crate) fn feeds(&self) -> &[Feed<'a>] {
        &self.feeds
    }

    /// The exchanges and queues that a policy federates from something that cannot be resolved.
    pub(crate) fn unresolved(&self) -> &[UnresolvedFeed<'a>] {
        &self.unresolved
    }

    /// The shovels that take from this exchange or queue of this cluster. A shovel that takes from
    /// an exchange is also found by its private queue.
    pub(crate) fn shovels_from(
        &self,
        vhost: &Name,
        source: &Destination,
    ) -> impl Iterator<Item = &ResolvedShovel<'a>> + use<'_, 'a> {
        self.shovels_from_any_site(vhost, source)
            .filter(|shovel| shovel.source_site.is_here())
    }

    /// As [`Self::shovels_from`], on whichever broker the source is. See their `source_site`.
    pub(crate) fn shovels_from_any_site(
        &self,
        vhost: &Name,
        source: &Destination,
    ) -> impl Iterator<Item = &ResolvedShovel<'a>> + use<'_, 'a> {
        let positions = find(&self.shovels_by_source, vhost, source);
        positions.iter().map(|position| &self.shovels[*position])
    }

    /// The feeds that receive from this exchange or queue of this cluster. A feed from an exchange
    /// is also found by its internal queue.
    pub(crate) fn feeds_from(
        &self,
        vhost: &Name,
        source: &Destination,
    ) -> impl Iterator<Item = &Feed<'a>> + use<'_, 'a> {
        self.feeds_from_any_site(vhost, source)
            .filter(|feed| feed.site.is_here())
    }

    /// As [`Self::feeds_from`], on whichever broker the upstream is. See their `site`.
    pub(crate) fn feeds_from_any_site(
        &self,
        vhost: &Name,
        source: &Destination,
    ) -> impl Iterator<Item = &Feed<'a>> + use<'_, 'a> {
        let positions = find(&self.feeds_by_source, vhost, source);
        positions.iter().map(|position| &self.feeds[*position])
    }

    /// The feeds of this federated exchange or queue.
    pub(crate) fn feeds_into(
        &self,
        vhost: &Name,
        downstream: &Destination,
    ) -> impl Iterator<Item = &Feed<'a>> + use<'_, 'a> {
        let positions = find(&self.feeds_by_downstream, vhost, downstream);
        positions.iter().map(|position| &self.feeds[*position])
    }

    /// What cannot be resolved about the federation of this exchange or queue.
    pub(crate) fn unresolved_into(
        &self,
        vhost: &Name,
        downstream: &Destination,
    ) -> impl Iterator<Item = &UnresolvedFeed<'a>> + use<'_, 'a> {
        let positions = find(&self.unresolved_by_downstream, vhost, downstream);
        positions.iter().map(|position| &self.unresolved[*position])
    }

    /// Whether a shovel or a feed takes, or may take, from this exchange or queue of this cluster.
    pub(crate) fn may_take_from(&self, vhost: &Name, source: &Destination) -> bool {
        let mut shovels = self.shovels_from_any_site(vhost, source);
        let mut feeds = self.feeds_from_any_site(vhost, source);
        shovels.any(|shovel| shovel.source_site.may_be_here())
            || feeds.any(|feed| feed.site.may_be_here())
    }
}

fn record(positions: &mut Positions, vhost: &Name, object: Destination, position: usize) {
    let objects = positions.entry(vhost.clone()).or_default();
    objects.entry(object).or_default().push(position);
}

fn find<'p>(positions: &'p Positions, vhost: &Name, object: &Destination) -> &'p [usize] {
    let found = positions.get(vhost).and_then(|objects| objects.get(object));
    found.map_or(&[], Vec::as_slice)
}
