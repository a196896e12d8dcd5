//! Which links take from each queue and exchange, whichever cluster declares them.
//!
//! A link that takes from an exchange does so through its *own queue*, which it binds there. A
//! *wire* is one link at its source.
//!
//! A *feed* is one federation link: it fetches from an *upstream* exchange or queue for a
//! *downstream* one. An own queue is *unclaimed* while no wire has been matched with it.

use foldhash::{HashMap, HashSet};

use super::clusters::{Located, Place};
use super::link::{Link, LinkKind};
use crate::analysis::explain::Explainer;
use crate::model::links::LinkStatus;
use crate::model::name::Name;
use crate::model::topology::{Destination, Vhost};
use crate::routing::links::{Feed, Intake, ResolvedShovel, SourceBinding};

/// A link by its position in the index of the cluster that declares it.
#[derive(Clone, Copy)]
enum LinkPosition {
    Shovel(usize),
    Feed(usize),
}

#[derive(Clone, Copy)]
struct Wire {
    declared_in: usize,
    position: LinkPosition,
    is_source_certain: bool,
    has_own_queue: bool,
    source_binding: SourceBinding,
}

/// The wires of one vhost.
#[derive(Default)]
pub(super) struct VhostWires {
    queues: HashMap<Name, Vec<Wire>>,
    exchanges: HashMap<Name, Vec<Wire>>,
    own_queues: HashSet<Name>,
    /// The shovels declared here that do not run, and of which only the name was read.
    pub(super) unplaced_shovels: Vec<Name>,
}

impl VhostWires {
    pub(super) fn has_queue(&self, queue: &Name) -> bool {
        self.queues.contains_key(queue)
    }

    /// Whether a link takes from the exchange through an own queue that was not read.
    pub(super) fn is_tapped(&self, exchange: &Name) -> bool {
        let mut wires = self.exchanges.get(exchange).into_iter().flatten();
        wires.any(|wire| !wire.has_own_queue)
    }

    pub(super) fn is_own_queue(&self, queue: &Name) -> bool {
        self.own_queues.contains(queue)
    }
}

pub(in crate::analysis::explain) struct Wiring {
    /// For each cluster, by vhost.
    clusters: Vec<HashMap<Name, VhostWires>>,
    /// Whether some link is known not to run.
    pub(super) has_link_down: bool,
}

impl Wiring {
    fn new(explainer: &Explainer<'_>) -> Self {
        let mut wiring = Self {
            clusters: Vec::new(),
            has_link_down: false,
        };
        let count = explainer.cluster_count();
        wiring.clusters.resize_with(count, HashMap::default);
        let mut unlocated = Vec::new();
        for cluster in 0..count {
            let links = explainer.cluster(cluster).links();
            for (position, shovel) in links.shovels().iter().enumerate() {
                wiring.has_link_down |= shovel.status().is_some_and(LinkStatus::is_down);
                wiring.add_shovel(explainer, cluster, position, shovel);
            }
            for (position, feed) in links.feeds().iter().enumerate() {
                wiring.has_link_down |= feed.status.is_some_and(LinkStatus::is_down);
                match explainer.locate(cluster, feed.site) {
                    Some(source) => wiring.add_feed(explainer, cluster, position, feed, source),
                    None => unlocated.push((cluster, position, feed)),
                }
            }
        }
        // These come last, so that the feeds with a known address have claimed their queues.
        for (cluster, position, feed) in unlocated {
            if let Some(source) = wiring.locate_by_own_queue(explainer, cluster, feed) {
                wiring.add_feed(explainer, cluster, position, feed, source);
            }
        }
        wiring
    }

    pub(super) fn of_vhost(&self, cluster: usize, vhost: &Name) -> Option<&VhostWires> {
        self.clusters[cluster].get(vhost)
    }

    /// Adds a wire at the source of a shovel, if that source is in a cluster that was read. A
    /// shovel that does not run and has no known source is listed as unplaced instead.
    fn add_shovel(
        &mut self,
        explainer: &Explainer<'_>,
        declared_in: usize,
        position: usize,
        shovel: &ResolvedShovel<'_>,
    ) {
        // An empty address means that the shovel's source was not read.
        if let (Some(vhost), Intake::Address(address)) = (shovel.vhost, &shovel.intake)
            && address.is_empty()
            && !shovel.declared.source.is_hidden
            && shovel
                .status()
                .is_some_and(|status| *status != LinkStatus::Running)
        {
            let wires = self.entry(declared_in, vhost);
            wires.unplaced_shovels.push(shovel.name().clone());
        }
        let (Some(located), Some(vhost_name), Some(source)) = (
            explainer.locate(declared_in, shovel.source_site),
            shovel.source_site.vhost(),
            shovel.source(),
        ) else {
            return;
        };
        let snapshot = explainer.cluster(located.cluster).snapshot;
        // A binding cannot be called lost in a cluster that may not be the source at all.
        let source_binding = if located.is_certain {
            let links = explainer.cluster(declared_in).links();
            links.source_binding(shovel, snapshot)
        } else {
            SourceBinding::Kept
        };
        self.has_link_down |= source_binding == SourceBinding::Lost;
        let vhosts = &snapshot.vhosts;
        let wires = self.entry(located.cluster, vhost_name);
        // The index finds private queues only in the declaring cluster, and only if their number
        // fits. For any other running shovel, look for one here.
        let mut own_queue = shovel.private_queue;
        if own_queue.is_none()
            && shovel.status() == Some(&LinkStatus::Running)
            && let Some(vhost) = vhosts.get(vhost_name)
        {
            own_queue = unclaimed_private_queue(vhost, wires, shovel);
        }
        let wire = Wire {
            declared_in,
            position: LinkPosition::Shovel(position),
            is_source_certain: located.is_certain,
            has_own_queue: own_queue.is_some(),
            source_binding,
        };
        add(wires, source, own_queue, wire);
    }

    fn add_feed(
        &mut self,
        explainer: &Explainer<'_>,
        declared_in: usize,
        position: usize,
        feed: &Feed<'_>,
        source: Located,
    ) {
        let Some(vhost_name) = feed.site.vhost() else {
            return;
        };
        let own_queue = internal_queue(explainer, declared_in, feed, source.cluster);
        let wire = Wire {
            declared_in,
            position: LinkPosition::Feed(position),
            is_source_certain: source.is_certain || own_queue.is_some(),
            has_own_queue: own_queue.is_some(),
            source_binding: SourceBinding::Kept,
        };
        let wires = self.entry(source.cluster, vhost_name);
        add(wires, feed.source.clone(), own_queue, wire);
    }

    /// The upstream of a feed whose address is not known, such as that of a load balancer. The
    /// feed's own queue shows it, unless another feed has that queue.
    fn locate_by_own_queue(
        &self,
        explainer: &Explainer<'_>,
        declared_in: usize,
        feed: &Feed<'_>,
    ) -> Option<Located> {
        let vhost_name = feed.site.vhost()?;
        let has_unclaimed_queue = |cluster: &usize| {
            let Some(queue) = internal_queue(explainer, declared_in, feed, *cluster) else {
                return false;
            };
            let wires = self.of_vhost(*cluster, vhost_name);
            let vhost = &explainer.cluster(*cluster).snapshot.vhosts[vhost_name];
            // A running link consumes from its queue. So this one was left behind.
            let is_stale = vhost.queues[queue].consumers == Some(0)
                && feed.status == Some(&LinkStatus::Running);
            !is_stale && !wires.is_some_and(|wires| wires.is_own_queue(queue))
        };
        Some(Located {
            cluster: (0..explainer.cluster_count()).find(has_unclaimed_queue)?,
            is_certain: true,
        })
    }

    fn entry(&mut self, cluster: usize, vhost: &Name) -> &mut VhostWires {
        self.clusters[cluster].entry(vhost.clone()).or_default()
    }
}

/// Lists a wire under its source, and also under its own queue, from which the link consumes.
fn add(wires: &mut VhostWires, source: Destination, own_queue: Option<&Name>, wire: Wire) {
    if let Some(queue) = own_queue {
        wires.own_queues.insert(queue.clone());
        wires.queues.entry(queue.clone()).or_default().push(wire);
    }
    let by_source = if source.is_queue() {
        &mut wires.queues
    } else {
        &mut wires.exchanges
    };
    by_source.entry(source.name).or_default().push(wire);
}

/// The own queue that a feed of cluster `declared_in` has in cluster `upstream`.
fn internal_queue<'a>(
    explainer: &Explainer<'a>,
    declared_in: usize,
    feed: &Feed<'_>,
    upstream: usize,
) -> Option<&'a Name> {
    let vhosts = &explainer.cluster(upstream).snapshot.vhosts;
    let vhost = vhosts.get(feed.site.vhost()?)?;
    feed.internal_queue_in(vhost, explainer.cluster(declared_in).snapshot)
}

/// The broker does not say which temporary queue is a shovel's. Any that is bound as the shovel
/// binds its own gets the same messages.
fn unclaimed_private_queue<'v>(
    vhost: &'v Vhost,
    wires: &VhostWires,
    shovel: &ResolvedShovel<'_>,
) -> Option<&'v Name> {
    let Intake::Exchange { name, binding_key } = &shovel.intake else {
        return None;
    };
    let has_application = |queue: &Name| {
        let consumers = vhost.clients.consumers_of(queue).unwrap_or_default();
        consumers.iter().any(|consumer| !consumer.is_link)
    };
    let bindings = vhost.bindings_from(name).iter();
    bindings
        .filter(|binding| binding.key == *binding_key && binding.destination.is_queue())
        .map(|binding| &binding.destination.name)
        .find(|queue| {
            vhost.is_temporary_queue(queue) && !wires.is_own_queue(queue) && !has_application(queue)
        })
}

impl<'a> Explainer<'a> {
    pub(super) fn wiring(&self) -> &Wiring {
        self.wiring.get_or_init(|| Wiring::new(self))
    }

    /// The links that consume from a queue, or would if they ran.
    pub(super) fn links_from_queue(&self, place: Place<'_, 'a>, queue: &Name) -> Vec<Link<'_, 'a>> {
        let wires = self.wiring().of_vhost(place.cluster, place.vhost());
        self.links_of(wires.and_then(|wires| wires.queues.get(queue)))
    }

    /// The links that take from an exchange, with or without an own queue that was read.
    pub(super) fn links_from_exchange(
        &self,
        place: Place<'_, 'a>,
        exchange: &Name,
    ) -> Vec<Link<'_, 'a>> {
        let wires = self.wiring().of_vhost(place.cluster, place.vhost());
        self.links_of(wires.and_then(|wires| wires.exchanges.get(exchange)))
    }

    fn links_of(&self, wires: Option<&Vec<Wire>>) -> Vec<Link<'_, 'a>> {
        let wires = wires.into_iter().flatten();
        wires.map(|wire| self.link_of(*wire)).collect()
    }

    fn link_of(&self, wire: Wire) -> Link<'_, 'a> {
        let links = self.cluster(wire.declared_in).links();
        let kind = match wire.position {
            LinkPosition::Shovel(position) => LinkKind::Shovel(&links.shovels()[position]),
            LinkPosition::Feed(position) => LinkKind::Feed(&links.feeds()[position]),
        };
        let is_in_sight = |vhost: &Name| self.vhosts.contains_key(&vhost[..]);
        Link {
            kind,
            declared_in: wire.declared_in,
            connection: self.connection(wire.declared_in),
            is_hidden: self.is_restricted && !kind.vhost().is_some_and(is_in_sight),
            is_source_certain: wire.is_source_certain,
            has_own_queue: wire.has_own_queue,
            source_binding: wire.source_binding,
        }
    }
}
