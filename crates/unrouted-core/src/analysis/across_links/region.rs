//! Everything that the messages of one exchange can get to by bindings and links, whatever the keys.
//!
//! That is the exchange's *region*. A *link* is a shovel or a federation link, and a *feed* is one
//! federation link. A *site* is the broker and vhost at one end of a link. An *overlay* says how
//! one node's routing differs from the declared bindings.

use std::collections::BTreeSet;

use crate::analysis::explain::Explainer;
use crate::model::digraph::reachable;
use crate::model::name::Name;
use crate::model::topology::Destination;
use crate::routing::keyset::Network;
use crate::routing::links::{Outlet, ResolvedShovel, Site};

/// The name of an exchange or a queue, with its vhost.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct InVhost {
    pub(crate) vhost: Name,
    pub(crate) name: Name,
}

impl InVhost {
    pub(crate) fn new(vhost: &Name, name: &Name) -> Self {
        Self {
            vhost: vhost.clone(),
            name: name.clone(),
        }
    }
}

/// The exchanges and queues that messages to one exchange can get to. It may hold more than any
/// message really gets to, but never less.
pub(crate) struct Region<'r, 'a> {
    pub(crate) explainer: &'r Explainer<'a>,
    /// The exchange that the messages are published to.
    pub(super) entry: InVhost,
    pub(crate) exchanges: BTreeSet<InVhost>,
    pub(crate) queues: BTreeSet<InVhost>,
    /// The queues that can be reached over a link, except those that a link declares for itself.
    pub(crate) queues_behind_links: BTreeSet<InVhost>,
    /// Whether a link leads on to a broker or a vhost that was not read.
    pub(crate) has_exit: bool,
    /// Whether a link leads into an unread vhost of this cluster, and another back from such a one.
    pub(super) has_way_back: bool,
}

/// An exchange or a queue on the way.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Stop {
    vhost: Name,
    object: Destination,
    is_behind_link: bool,
}

impl<'r, 'a> Region<'r, 'a> {
    pub(crate) fn new(explainer: &'r Explainer<'a>, entry: InVhost) -> Self {
        let first = Stop {
            vhost: entry.vhost.clone(),
            object: Destination::exchange(entry.name.clone()),
            is_behind_link: false,
        };
        let mut region = Self {
            explainer,
            entry,
            exchanges: BTreeSet::new(),
            queues: BTreeSet::new(),
            queues_behind_links: BTreeSet::new(),
            has_exit: false,
            has_way_back: false,
        };
        let stops = reachable([first], |stop| {
            let mut next = [region.next_by_routing(stop), region.next_by_links(stop)].concat();
            if region.leads_into_unread_vhost(stop) {
                next.extend(region.ways_back());
            }
            next
        });
        for stop in stops {
            region.add(&stop);
        }
        region
    }

    /// Adds the stop to its set, and notes whether messages can leave what was read from there.
    fn add(&mut self, stop: &Stop) {
        self.has_way_back |= self.leads_into_unread_vhost(stop) && !self.ways_back().is_empty();
        let Some(prepared) = self.explainer.prepared(&stop.vhost) else {
            // The vhost was not read. That is an exit if a link led there, and not if it is the
            // vhost of `entry` itself.
            self.has_exit |= stop.is_behind_link;
            return;
        };
        let links = self.explainer.links();
        let vhost = prepared.topology();
        let mut shovels = links.shovels_from(&stop.vhost, &stop.object);
        self.has_exit |= shovels.any(|shovel| !shovel.destination_site.is_here());

        let located = InVhost::new(&stop.vhost, &stop.object.name);
        if !stop.object.is_queue() {
            self.exchanges.insert(located);
            return;
        }
        if vhost.is_federation_object(&stop.object) {
            // If no known feed takes from this federation queue, its link was not read.
            self.has_exit |= links.feeds_from(&stop.vhost, &stop.object).next().is_none();
        }
        if stop.is_behind_link && !links.is_own_object(&stop.vhost, vhost, &stop.object) {
            self.queues_behind_links.insert(located.clone());
        }
        self.queues.insert(located);
    }

    /// Where an exchange can route to on any node, by its bindings or its alternate exchange.
    fn next_by_routing(&self, stop: &Stop) -> Vec<Stop> {
        let Some(prepared) = self.explainer.prepared(&stop.vhost) else {
            return Vec::new();
        };
        if stop.object.is_queue() {
            return Vec::new();
        }
        let exchange = &stop.object.name;
        let mut next = BTreeSet::new();
        // The default exchange can route to every queue.
        if exchange.is_empty() {
            let queues = prepared.topology().queues.keys();
            next.extend(queues.cloned().map(Destination::queue));
        }
        for overlay in prepared.overlays() {
            let network = Network::new(&prepared.router, overlay);
            for binding in network.bindings(exchange) {
                next.insert(binding.destination.clone());
            }
            let alternate = network.alternate(exchange);
            next.extend(alternate.cloned().map(Destination::exchange));
        }
        let stop_at = |object| Stop {
            vhost: stop.vhost.clone(),
            object,
            is_behind_link: stop.is_behind_link,
        };
        next.into_iter().map(stop_at).collect()
    }

    /// Where the links that take from this stop publish. A link with an end that may be in this
    /// cluster counts as being here, since a region may hold too much but never too little.
    fn next_by_links(&self, stop: &Stop) -> Vec<Stop> {
        let stop_at = |vhost: &Name, object| Stop {
            vhost: vhost.clone(),
            object,
            is_behind_link: true,
        };
        let links = self.explainer.links();
        let mut next = Vec::new();
        for feed in links.feeds_from_any_site(&stop.vhost, &stop.object) {
            if feed.site.may_be_here() {
                next.push(stop_at(feed.vhost, feed.downstream.clone()));
            }
        }
        for shovel in links.shovels_from_any_site(&stop.vhost, &stop.object) {
            let site = shovel.destination_site;
            if shovel.source_site.may_be_here()
                && site.may_be_here()
                && let Some(vhost) = site.vhost()
            {
                let targets = self.targets(shovel).into_iter();
                next.extend(targets.map(|target| stop_at(vhost, target)));
            }
        }
        next
    }

    /// Whether messages at this stop can be in a vhost of this cluster that was not read: a link
    /// has brought them there, or the stop is a federation queue whose link may be declared there.
    fn leads_into_unread_vhost(&self, stop: &Stop) -> bool {
        let Some(prepared) = self.explainer.prepared(&stop.vhost) else {
            return stop.is_behind_link;
        };
        // If only one vhost was read and no known feed takes from this federation queue, its link
        // may be declared in another vhost.
        let mut feeds = self.explainer.links().feeds_from(&stop.vhost, &stop.object);
        self.explainer.snapshot().only_vhost.is_some()
            && stop.object.is_queue()
            && prepared.topology().is_federation_object(&stop.object)
            && feeds.next().is_none()
    }

    /// Where the links publish that take from an unread vhost of this cluster.
    fn ways_back(&self) -> Vec<Stop> {
        let is_read = |vhost: &Name| self.explainer.prepared(vhost).is_some();
        let is_unread = |site: Site<'_>| site.may_be_here() && !site.vhost().is_some_and(is_read);
        let stop_at = |vhost: &Name, object| Stop {
            vhost: vhost.clone(),
            object,
            is_behind_link: true,
        };
        let links = self.explainer.links();
        let mut stops = Vec::new();
        for feed in links.feeds().iter().filter(|feed| is_unread(feed.site)) {
            stops.push(stop_at(feed.vhost, feed.downstream.clone()));
        }
        for shovel in links.shovels() {
            if is_unread(shovel.source_site)
                && shovel.destination_site.may_be_here()
                && let Some(vhost) = shovel.destination_site.vhost()
                && is_read(vhost)
            {
                let targets = self.targets(shovel).into_iter();
                stops.extend(targets.map(|target| stop_at(vhost, target)));
            }
        }
        stops
    }

    /// What a shovel may publish to.
    fn targets(&self, shovel: &ResolvedShovel<'_>) -> Vec<Destination> {
        match &shovel.outlet {
            Outlet::Queue { name, .. } => vec![Destination::queue(name.clone())],
            // With no exchange of its own, the shovel keeps that of each message.
            Outlet::Exchange { name: None, .. } => self.exchanges_published_to(),
            Outlet::Exchange {
                name: Some(name), ..
            } => vec![Destination::exchange(name.clone())],
            Outlet::Address(_) => Vec::new(),
        }
    }

    /// The exchanges that a message may have been published to last: the first, or that of a link.
    /// The empty name is the default exchange, through which a link publishes to a queue.
    fn exchanges_published_to(&self) -> Vec<Destination> {
        let links = self.explainer.links();
        let mut names = BTreeSet::from([self.entry.name.clone()]);
        for shovel in links.shovels() {
            match &shovel.outlet {
                Outlet::Queue { .. } => names.extend([Name::default()]),
                Outlet::Exchange { name, .. } => names.extend(name.clone()),
                Outlet::Address(_) => {}
            }
        }
        for feed in links.feeds() {
            if feed.downstream.is_queue() {
                names.insert(Name::default());
            } else {
                names.insert(feed.downstream.name.clone());
            }
        }
        names.into_iter().map(Destination::exchange).collect()
    }
}
