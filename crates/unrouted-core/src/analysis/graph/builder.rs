//! Chooses the exchanges and queues that a graph shows, and builds its vertices and edges.
//!
//! An *object* is an exchange or a queue, and is named by a [`Destination`]. The exchange with the
//! empty name is the default exchange. What the highlighted message passes is *traced*.

use std::collections::{BTreeMap, BTreeSet};

use super::columns::assign_columns;
use super::edges::{EdgeFinder, OutgoingEdge};
use super::links::LinkEdges;
use super::traced::TracedMessage;
use super::{EdgeKind, Graph, GraphEdge, GraphObject, GraphOptions, NoSuchObject, Vertex};
use crate::analysis::explain::Outline;
use crate::analysis::explain::prepared_vhost::PreparedVhost;
use crate::model::name::Name;
use crate::model::queue_type::QueueType;
use crate::model::topology::{Destination, Vhost};
use crate::model::value::Table;
use crate::routing::links::LinkIndex;

pub(super) struct GraphBuilder<'g, 'a> {
    prepared: &'g PreparedVhost<'a>,
    links: &'g LinkIndex<'a>,
    link_edges: LinkEdges,
    options: &'g GraphOptions,
    traced: Option<TracedMessage<'g>>,
    /// The object that `options.through` names.
    start: Option<Destination>,
    shows_default_exchange: bool,
}

impl<'g, 'a> GraphBuilder<'g, 'a> {
    pub(super) fn new(
        outline: Outline<'g, 'a>,
        options: &'g GraphOptions,
        traced: Option<TracedMessage<'g>>,
    ) -> Result<Self, NoSuchObject> {
        let prepared = outline.prepared;
        let start = match &options.through {
            Some(name) => Some(find_start(prepared, name)?),
            None => None,
        };
        let starts_at_default_exchange = start == Some(Destination::exchange(""));
        Ok(Self {
            prepared,
            links: outline.explainer.links(),
            link_edges: LinkEdges::new(outline.explainer, prepared),
            options,
            traced,
            start,
            shows_default_exchange: options.default_exchange || starts_at_default_exchange,
        })
    }

    /// `None` if the graph would have more than `max_size` edges or vertices.
    pub(super) fn build(&self, max_size: usize) -> Option<Graph> {
        let mut objects = self.first_objects();
        let outgoing_edges = self.follow_edges(&mut objects, max_size)?;

        let positions: BTreeMap<&GraphObject, usize> = objects.iter().zip(0..).collect();
        let mut vertices: Vec<Vertex> = objects.iter().map(|object| self.vertex(object)).collect();
        let mut edges = Vec::new();
        for edge in outgoing_edges {
            let to = positions[&edge.to];
            // A dead binding matches the traced message, but does not get it to the other end.
            if edge.is_traced && edge.kind != EdgeKind::DeadBinding {
                vertices[to].is_traced = true;
            }
            edges.push(GraphEdge {
                from: positions[&edge.from],
                to,
                kind: edge.kind,
                label: edge.label,
                // `assign_columns` sets this below, and each vertex's column.
                backward: false,
                is_traced: edge.is_traced,
            });
        }

        let mut graph = Graph {
            vhost: self.prepared.name.clone(),
            vertices,
            edges,
        };
        let start = self
            .start
            .clone()
            .map(|start| positions[&GraphObject::from(start)]);
        assign_columns(&mut graph, start);
        Some(graph)
    }

    /// The object to start from, or else every object that the options include.
    fn first_objects(&self) -> BTreeSet<GraphObject> {
        if let Some(start) = &self.start {
            return BTreeSet::from([start.clone().into()]);
        }
        let vhost = self.prepared.topology();
        let mut objects = BTreeSet::new();
        for (name, _) in vhost.all_exchanges() {
            objects.insert(Destination::exchange(name.clone()));
        }
        // An export can have an exchange's bindings without the exchange.
        for (name, bindings) in &vhost.bindings {
            if !bindings.is_empty() {
                objects.insert(Destination::exchange(name.clone()));
            }
        }
        objects.extend(vhost.queues.keys().cloned().map(Destination::queue));
        objects.retain(|object| self.is_shown(object));
        let objects = objects.into_iter().map(GraphObject::from);
        objects.chain(self.link_edges.starts().cloned()).collect()
    }

    /// Adds everything that `objects` lead to, and returns the edges on the way.
    /// Gives up as soon as there are more than `max_size` of either.
    fn follow_edges(
        &self,
        objects: &mut BTreeSet<GraphObject>,
        max_size: usize,
    ) -> Option<Vec<OutgoingEdge>> {
        let finder = EdgeFinder {
            prepared: self.prepared,
            shows_default_exchange: self.shows_default_exchange,
            traced: self.traced,
            only_traced: self.options.only_the_path,
        };
        let mut pending: Vec<GraphObject> = objects.iter().rev().cloned().collect();
        let mut edges = Vec::new();
        while let Some(object) = pending.pop() {
            let within_vhost = object
                .local()
                .into_iter()
                .flat_map(|object| finder.edges_from(object))
                .filter(|edge| edge.is_traced || self.is_edge_shown(&edge.to.destination));
            let shown = within_vhost.chain(self.links_from(&object));
            // One edge more than the limit is enough to show that the graph is too large.
            for edge in shown.take(max_size.saturating_add(1)) {
                if objects.insert(edge.to.clone()) {
                    pending.push(edge.to.clone());
                }
                edges.push(edge);
            }
            if edges.len() > max_size || objects.len() > max_size {
                return None;
            }
        }
        edges.sort_by(|left, right| {
            let exchanges_first = left.from.is_queue().cmp(&right.from.is_queue());
            exchanges_first.then(left.from.cmp(&right.from))
        });
        Some(edges)
    }

    fn links_from(&self, object: &GraphObject) -> Vec<OutgoingEdge> {
        let mut links = self.link_edges.starting_at(object).to_vec();
        for link in &mut links {
            link.is_traced = self.traced.is_some_and(|traced| traced.takes_link(link));
        }
        if self.options.only_the_path {
            // A link that is down carries nothing, but may be why the path ends.
            links.retain(|link| link.is_traced || link.kind == EdgeKind::DownLink);
        }
        links
    }

    /// An `amq.*` exchange is in use if an edge leads to it, even if none leads on.
    fn is_edge_shown(&self, to: &Destination) -> bool {
        self.is_shown(to) || is_predeclared(to)
    }

    /// The default exchange has its own option. A built-in object is shown only if the options ask
    /// for built-ins, or if the graph or a link starts or ends there. Everything else is shown.
    fn is_shown(&self, object: &Destination) -> bool {
        if object.name.is_empty() {
            return self.shows_default_exchange;
        }
        let vhost = self.prepared.topology();
        let is_built_in_object = is_built_in(vhost, object)
            || self.links.is_own_object(self.prepared.name, vhost, object);
        !is_built_in_object
            || self.options.built_ins
            || self.start.as_ref() == Some(object)
            || self.link_edges.has_end_at(object)
    }

    fn vertex(&self, object: &GraphObject) -> Vertex {
        match &object.elsewhere {
            None => self.local_vertex(&object.destination),
            Some(site) => Vertex {
                object: object.clone(),
                caption: site.clone(),
                missing: false,
                column: 0,
                is_traced: false,
            },
        }
    }

    fn local_vertex(&self, object: &Destination) -> Vertex {
        let router = &self.prepared.router;
        let is_absent = !router.leads_somewhere(object);
        let is_left_to_shovel = is_absent && self.link_edges.is_declared_by_shovel(object);
        let missing = is_absent && !is_left_to_shovel;
        let caption = if is_left_to_shovel {
            "queue, to be declared by a shovel".into()
        } else if missing {
            format!("missing {}", object.kind.as_str())
        } else if object.is_queue() {
            self.queue_caption(&object.name)
        } else {
            exchange_caption(router.vhost, &object.name)
        };
        let is_published_to =
            |traced: TracedMessage| !object.is_queue() && traced.trace.exchange == object.name;
        Vertex {
            object: object.clone().into(),
            caption,
            missing,
            column: 0,
            is_traced: self.traced.is_some_and(is_published_to),
        }
    }

    fn queue_caption(&self, name: &Name) -> String {
        let router = &self.prepared.router;
        let queue = router.vhost.queues.get(name);
        let mut caption = match queue.and_then(|queue| router.vhost.queue_type(queue).value()) {
            None | Some(QueueType::Classic) => "queue".to_owned(),
            Some(kind) => format!("{kind} queue"),
        };
        // Dead letters that go to the default exchange with their own key reach whichever queue
        // that key names. While that exchange is hidden, no edge can show this.
        if !self.shows_default_exchange
            && let Some(target) = router.dead_letter_target(name)
            && target.exchange.is_empty()
            && target.key.is_none()
        {
            caption += ", dead-letters by queue name";
        }
        caption
    }
}

/// The exchange with this name, or else the queue.
fn find_start(prepared: &PreparedVhost<'_>, name: &Name) -> Result<Destination, NoSuchObject> {
    let vhost = prepared.topology();
    let exchange = Destination::exchange(name.clone());
    if vhost.has(&exchange) == Some(true) || vhost.bindings.contains_key(name) {
        return Ok(exchange);
    }
    let queue = Destination::queue(name.clone());
    if vhost.has(&queue) == Some(true) {
        return Ok(queue);
    }
    Err(NoSuchObject(format!(
        "there is no exchange or queue {name} in vhost {}. Check the name and the vhost",
        prepared.name
    )))
}

fn exchange_caption(vhost: &Vhost, name: &Name) -> String {
    let Some(exchange) = vhost.exchange(name) else {
        return "exchange".into();
    };
    let mut caption = match &exchange.type_name {
        Some(type_name) => type_name.bare(),
        None => "exchange".into(),
    };
    if exchange.internal == Some(true) {
        caption += ", internal";
    }
    caption
}

/// Whether the object is an `amq.*` exchange from which no route leads on, or something that
/// federation or a shovel declared for itself.
fn is_built_in(vhost: &Vhost, object: &Destination) -> bool {
    let name = &object.name;
    if name.starts_with(b"federation: ") || name.starts_with(b"shovel: ") {
        return true;
    }
    if object.is_queue() {
        let queue = vhost.queues.get(name);
        return queue.is_some_and(|queue| has_internal_purpose(queue.arguments.as_ref()));
    }
    let mut bindings = vhost.bindings_from(name).iter();
    let leads_on = |to: &Destination| to.is_queue() || !vhost.is_federation_object(to);
    if is_predeclared(object) && !bindings.any(|binding| leads_on(&binding.destination)) {
        return true;
    }
    let exchange = vhost.exchange(name);
    exchange.is_some_and(|exchange| has_internal_purpose(exchange.arguments.as_ref()))
}

fn is_predeclared(object: &Destination) -> bool {
    !object.is_queue() && object.name.starts_with(b"amq.")
}

fn has_internal_purpose(arguments: Option<&Table>) -> bool {
    arguments.is_some_and(|arguments| arguments.get("x-internal-purpose").is_some())
}
