//! The edges for the shovels and federation links that start, end or are declared in one vhost.
//!
//! An end of a link in another vhost or on another broker is drawn as a vertex *elsewhere*. The
//! graph does not go on from there.

use std::collections::{BTreeMap, BTreeSet};

use super::edges::{OutgoingEdge, key_label};
use super::{EdgeKind, GraphObject};
use crate::analysis::explain::Explainer;
use crate::analysis::explain::prepared_vhost::PreparedVhost;
use crate::model::links::LinkStatus;
use crate::model::name::Name;
use crate::model::topology::Destination;
use crate::routing::links::{Feed, Intake, Outlet, ResolvedShovel, Site};

#[derive(Default)]
pub(super) struct LinkEdges {
    by_start: BTreeMap<GraphObject, Vec<OutgoingEdge>>,
    /// The exchanges and queues of the vhost at which a link starts or ends.
    ends: BTreeSet<Destination>,
    /// The queues that a shovel declares if they are missing.
    declared_by_shovels: BTreeSet<Destination>,
}

impl LinkEdges {
    pub(super) fn new(explainer: &Explainer<'_>, prepared: &PreparedVhost<'_>) -> Self {
        let mut collector = LinkCollector {
            explainer,
            vhost: prepared.name,
            edges: Self::default(),
        };
        for shovel in explainer.links().shovels() {
            collector.add_shovel(shovel);
        }
        for feed in explainer.links().feeds() {
            collector.add_feed(feed);
        }
        collector.add_unread_downstreams(prepared);
        collector.edges
    }

    pub(super) fn starts(&self) -> impl Iterator<Item = &GraphObject> {
        self.by_start.keys()
    }

    pub(super) fn starting_at(&self, object: &GraphObject) -> &[OutgoingEdge] {
        self.by_start.get(object).map_or(&[], Vec::as_slice)
    }

    pub(super) fn has_end_at(&self, object: &Destination) -> bool {
        self.ends.contains(object)
    }

    pub(super) fn is_declared_by_shovel(&self, object: &Destination) -> bool {
        self.declared_by_shovels.contains(object)
    }
}

struct LinkCollector<'c, 'a> {
    explainer: &'c Explainer<'a>,
    vhost: &'c Name,
    edges: LinkEdges,
}

impl LinkCollector<'_, '_> {
    fn add_shovel(&mut self, shovel: &ResolvedShovel<'_>) {
        let here = Site::Here(self.vhost);
        if shovel.vhost != Some(self.vhost)
            && shovel.source_site != here
            && shovel.destination_site != here
        {
            return;
        }
        let from = self.shovel_source(shovel);
        let to = self.shovel_destination(shovel);

        let mut label = "shovel".to_owned();
        if shovel.vhost.is_none_or(|vhost| self.may_see(vhost)) {
            label += &format!(" {}", shovel.name().bare());
            if let Intake::Exchange { binding_key, .. } = &shovel.intake {
                label += &format!(": {}", key_label(binding_key));
            }
            if let Outlet::Exchange { key: Some(key), .. } = &shovel.outlet {
                label += &format!(" as {}", key_label(key));
            }
        }
        self.add(from, to, EdgeKind::Shovel, label, shovel.status());
    }

    fn shovel_source(&mut self, shovel: &ResolvedShovel<'_>) -> GraphObject {
        let site = shovel.source_site;
        match &shovel.intake {
            Intake::Queue(name) => {
                let source = self.end(site, Destination::queue(name.clone()));
                if !shovel.declared.source.is_predeclared {
                    self.note_declared(&source);
                }
                source
            }
            Intake::Exchange { name, .. } => self.end(site, Destination::exchange(name.clone())),
            Intake::Address(address) => self.elsewhere(site, Destination::queue(address.clone())),
        }
    }

    fn shovel_destination(&mut self, shovel: &ResolvedShovel<'_>) -> GraphObject {
        let site = shovel.destination_site;
        match &shovel.outlet {
            Outlet::Queue {
                name,
                is_declared_by_shovel,
            } => {
                let destination = self.end(site, Destination::queue(name.clone()));
                if *is_declared_by_shovel && !shovel.declared.destination.is_predeclared {
                    self.note_declared(&destination);
                }
                destination
            }
            Outlet::Exchange { name, key, .. } => match (name, key) {
                // The default exchange with a fixed key leads to the queue of that name.
                (Some(name), Some(queue)) if name.is_empty() => {
                    self.end(site, Destination::queue(queue.clone()))
                }
                (Some(name), _) => self.end(site, Destination::exchange(name.clone())),
                (None, _) => {
                    self.elsewhere(site, Destination::exchange("(each message's own exchange)"))
                }
            },
            Outlet::Address(address) => self.elsewhere(site, Destination::queue(address.clone())),
        }
    }

    fn add_feed(&mut self, feed: &Feed<'_>) {
        if feed.vhost != self.vhost && feed.site != Site::Here(self.vhost) {
            return;
        }
        let from = self.end(feed.site, feed.source.clone());
        let to = self.end(Site::Here(feed.vhost), feed.downstream.clone());
        let mut label = "federation".to_owned();
        if self.may_see(feed.vhost) {
            label += &format!(" {}", feed.upstream.name.bare());
        }
        self.add(from, to, EdgeKind::Federation, label, feed.status);
    }

    /// A link that is declared on another broker shows here only by its internal exchange and queue.
    fn add_unread_downstreams(&mut self, prepared: &PreparedVhost<'_>) {
        let vhost = prepared.topology();
        let mut found = BTreeSet::new();
        // Such a link binds `source` to its internal exchange, and that to its internal queue. If
        // no known link takes from that queue, the link is declared on a broker that was not read.
        for (source, binding) in vhost.all_bindings() {
            let internal_exchange = &binding.destination;
            if internal_exchange.is_queue() || !vhost.is_federation_object(internal_exchange) {
                continue;
            }
            for onward in vhost.bindings_from(&internal_exchange.name) {
                let links = self.explainer.links();
                let mut feeds = links.feeds_from(self.vhost, &onward.destination);
                if feeds.next().is_none() {
                    found.insert((source, &onward.destination.name));
                }
            }
        }
        for (source, internal_queue) in found {
            let from = GraphObject::from(Destination::exchange(source.clone()));
            let to = GraphObject {
                elsewhere: Some("a downstream that was not read".into()),
                destination: Destination::exchange(internal_queue.clone()),
            };
            self.add(from, to, EdgeKind::Federation, "federation".into(), None);
        }
    }

    fn add(
        &mut self,
        from: GraphObject,
        to: GraphObject,
        mut kind: EdgeKind,
        mut label: String,
        status: Option<&LinkStatus>,
    ) {
        if status.is_some_and(LinkStatus::is_down) {
            kind = EdgeKind::DownLink;
            label += " (down)";
        }
        for end in [&from, &to] {
            self.edges.ends.extend(end.local().cloned());
        }
        let edges = self.edges.by_start.entry(from.clone()).or_default();
        edges.push(OutgoingEdge {
            from,
            to,
            kind,
            label,
            is_traced: false,
        });
    }

    fn note_declared(&mut self, queue: &GraphObject) {
        let declared = &mut self.edges.declared_by_shovels;
        declared.extend(queue.local().cloned());
    }

    fn end(&self, site: Site<'_>, object: Destination) -> GraphObject {
        if site == Site::Here(self.vhost) {
            return object.into();
        }
        self.elsewhere(site, object)
    }

    fn elsewhere(&self, site: Site<'_>, object: Destination) -> GraphObject {
        match site {
            Site::Here(vhost) if !self.may_see(vhost) => GraphObject {
                elsewhere: Some("another vhost".into()),
                destination: Destination::exchange("(not shown)"),
            },
            _ => GraphObject {
                elsewhere: Some(site.to_string()),
                destination: object,
            },
        }
    }

    fn may_see(&self, vhost: &Name) -> bool {
        !self.explainer.hides(vhost)
    }
}
