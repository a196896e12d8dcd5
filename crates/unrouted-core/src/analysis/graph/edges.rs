//! Finds the edges that lead out of one exchange or queue.
//!
//! An edge is *traced* if the message that the graph highlights takes it. A *hop* is one exchange
//! that this message passes. The exchange with the empty name is the default exchange.

use std::collections::BTreeSet;

use super::traced::TracedMessage;
use super::{EdgeKind, GraphObject};
use crate::analysis::explain::prepared_vhost::PreparedVhost;
use crate::analysis::explain::trace::HopStep;
use crate::model::name::Name;
use crate::model::topology::{Binding, Destination, ExchangeType};

const DEFAULT_EXCHANGE: &str = "";

/// An edge whose ends have no positions in a graph yet.
#[derive(Clone)]
pub(super) struct OutgoingEdge {
    pub(super) from: GraphObject,
    pub(super) to: GraphObject,
    pub(super) kind: EdgeKind,
    pub(super) label: String,
    pub(super) is_traced: bool,
}

pub(super) struct EdgeFinder<'p, 'a> {
    pub(super) prepared: &'p PreparedVhost<'a>,
    pub(super) shows_default_exchange: bool,
    pub(super) traced: Option<TracedMessage<'p>>,
    /// Leave out the edges that are not traced.
    pub(super) only_traced: bool,
}

impl<'p> EdgeFinder<'p, '_> {
    /// The edges that lead out of an exchange or a queue.
    /// They are made one at a time, so that a graph which is too large is given up early.
    pub(super) fn edges_from(
        &self,
        object: &Destination,
    ) -> Box<dyn Iterator<Item = OutgoingEdge> + '_> {
        let name = &object.name;
        let edges: Box<dyn Iterator<Item = OutgoingEdge>> = if object.is_queue() {
            Box::new(self.dead_letter_edge(name).into_iter())
        } else if name != DEFAULT_EXCHANGE {
            let bindings = self.binding_edges(name.clone());
            Box::new(bindings.chain(self.alternate_edge(name)))
        } else if self.shows_default_exchange {
            Box::new(self.default_exchange_edges())
        } else {
            // A shovel publishes to the default exchange, whose own edges were not asked for.
            Box::new(std::iter::empty())
        };
        Box::new(edges.filter(|edge| edge.is_traced || !self.only_traced))
    }

    fn hops_through(&self, exchange: &[u8]) -> Vec<&'p HopStep> {
        self.traced
            .map_or(Vec::new(), |traced| traced.hops_through(exchange))
    }

    fn binding_edges(&self, source: Name) -> impl Iterator<Item = OutgoingEdge> {
        let mut matched: BTreeSet<&Binding> = BTreeSet::new();
        for hop in self.hops_through(&source) {
            matched.extend(hop.matched.iter().map(|step| &step.binding));
        }
        let bindings = self.prepared.topology().bindings_from(&source);
        bindings.iter().filter_map(move |binding| {
            let is_traced = matched.contains(binding);
            // Skipping a binding here saves making its label.
            if self.only_traced && !is_traced {
                return None;
            }
            Some(OutgoingEdge {
                is_traced,
                ..self.binding_edge(&source, binding)
            })
        })
    }

    fn binding_edge(&self, source: &Name, binding: &Binding) -> OutgoingEdge {
        let mut label = match self.prepared.router.kind(source) {
            Some(ExchangeType::Fanout | ExchangeType::RecentHistory) => String::new(),
            Some(ExchangeType::Headers) => "headers".into(),
            _ => key_label(&binding.key),
        };
        let mut kind = EdgeKind::Binding;
        if !self.prepared.dead_on(source, binding).is_empty() {
            kind = EdgeKind::DeadBinding;
            label = format!("{label} (dead)").trim_start().into();
        }
        OutgoingEdge {
            from: Destination::exchange(source.clone()).into(),
            to: binding.destination.clone().into(),
            kind,
            label,
            is_traced: false,
        }
    }

    fn alternate_edge(&self, exchange: &Name) -> Option<OutgoingEdge> {
        let (alternate, _) = self.prepared.router.alternate(exchange).name()?;
        let hops = self.hops_through(exchange);
        Some(OutgoingEdge {
            from: Destination::exchange(exchange.clone()).into(),
            to: Destination::exchange(alternate.clone()).into(),
            kind: EdgeKind::Alternate,
            label: "alternate".into(),
            is_traced: hops.iter().any(|hop| hop.alternate.is_some()),
        })
    }

    /// The default exchange has an unlisted binding to every queue, with the queue's name as its
    /// key.
    fn default_exchange_edges(&self) -> impl Iterator<Item = OutgoingEdge> {
        self.prepared
            .topology()
            .queues
            .keys()
            .map(|name| OutgoingEdge {
                from: Destination::exchange(DEFAULT_EXCHANGE).into(),
                to: Destination::queue(name.clone()).into(),
                kind: EdgeKind::Binding,
                label: name.bare(),
                is_traced: self.traced.is_some_and(|it| it.is_sent_by_name_to(name)),
            })
    }

    fn dead_letter_edge(&self, queue: &Name) -> Option<OutgoingEdge> {
        let target = self.prepared.router.dead_letter_target(queue)?;
        let mut edge = OutgoingEdge {
            from: Destination::queue(queue.clone()).into(),
            to: Destination::exchange(target.exchange.clone()).into(),
            kind: EdgeKind::DeadLetter,
            label: "dead letters".into(),
            is_traced: self
                .traced
                .is_some_and(|it| it.is_dead_lettered_from(queue)),
        };
        if let Some(key) = target.key {
            if target.exchange == DEFAULT_EXCHANGE && !self.shows_default_exchange {
                // The edge skips the hidden default exchange, and goes to the key's queue.
                edge.to = Destination::queue(key.clone()).into();
            } else {
                edge.label = format!("dead letters: {}", key_label(key));
            }
        }
        Some(edge)
    }
}

pub(super) fn key_label(key: &Name) -> String {
    if key.is_empty() {
        "(empty key)".into()
    } else {
        key.bare()
    }
}
