//! Finds the edges that lead out of one exchange or queue.

use std::collections::BTreeSet;

use super::EdgeKind;
use crate::analysis::explain::prepared_vhost::PreparedVhost;
use crate::analysis::explain::trace::{HopStep, Trace};
use crate::model::name::Name;
use crate::model::topology::{Binding, Destination, ExchangeType};

/// An edge whose ends have no positions in a graph yet.
pub(super) struct Arrow {
    pub(super) to: Destination,
    pub(super) kind: EdgeKind,
    pub(super) label: String,
    pub(super) is_on_path: bool,
}

pub(super) struct ArrowFinder<'p, 'a> {
    pub(super) vhost: &'p PreparedVhost<'a>,
    pub(super) shows_default_exchange: bool,
    pub(super) path: Option<&'p Trace>,
    pub(super) only_the_path: bool,
}

impl<'p> ArrowFinder<'p, '_> {
    /// The arrows are made one at a time, so that a graph which is too large is given up early.
    pub(super) fn arrows_from(&self, object: &Destination) -> Box<dyn Iterator<Item = Arrow> + '_> {
        let name = &object.name;
        let arrows: Box<dyn Iterator<Item = Arrow>> = if object.is_queue() {
            Box::new(self.dead_letter_arrow(name).into_iter())
        } else if name.is_empty() {
            Box::new(self.default_exchange_arrows())
        } else {
            let bindings = self.binding_arrows(name.clone());
            Box::new(bindings.chain(self.alternate_arrow(name)))
        };
        Box::new(arrows.filter(|arrow| arrow.is_on_path || !self.only_the_path))
    }

    /// The path's hops through an exchange: by the declared bindings, and on nodes that differ.
    fn hops_through(&self, exchange: &[u8]) -> Vec<&'p HopStep> {
        let Some(path) = self.path else {
            return Vec::new();
        };
        let on_nodes = path.departures.iter().flat_map(|step| &step.hops);
        let hops = path.hops.iter().chain(on_nodes);
        hops.filter(|hop| *hop.exchange == *exchange).collect()
    }

    fn binding_arrows(&self, source: Name) -> impl Iterator<Item = Arrow> {
        let mut matched: BTreeSet<&Binding> = BTreeSet::new();
        for hop in self.hops_through(&source) {
            matched.extend(hop.matched.iter().map(|step| &step.binding));
        }
        let bindings = self.vhost.router.vhost.bindings_from(&source);
        bindings.iter().filter_map(move |binding| {
            let is_on_path = matched.contains(binding);
            // Skipping a binding here saves making its label.
            if self.only_the_path && !is_on_path {
                return None;
            }
            Some(Arrow {
                is_on_path,
                ..self.binding_arrow(&source, binding)
            })
        })
    }

    fn binding_arrow(&self, source: &Name, binding: &Binding) -> Arrow {
        let mut label = match self.vhost.router.kind(source) {
            Some(ExchangeType::Fanout | ExchangeType::RecentHistory) => String::new(),
            Some(ExchangeType::Headers) => "headers".into(),
            _ => key_label(&binding.key),
        };
        let mut kind = EdgeKind::Binding;
        if !self.vhost.dead_on(source, binding).is_empty() {
            kind = EdgeKind::DeadBinding;
            label = format!("{label} (dead)").trim_start().into();
        }
        Arrow {
            to: binding.destination.clone(),
            kind,
            label,
            is_on_path: false,
        }
    }

    fn alternate_arrow(&self, exchange: &Name) -> Option<Arrow> {
        let (alternate, _) = self.vhost.router.alternate(exchange).name()?;
        let hops = self.hops_through(exchange);
        Some(Arrow {
            to: Destination::exchange(alternate.clone()),
            kind: EdgeKind::Alternate,
            label: "alternate".into(),
            is_on_path: hops.iter().any(|hop| hop.alternate.is_some()),
        })
    }

    fn default_exchange_arrows(&self) -> impl Iterator<Item = Arrow> {
        let reached = match self.path {
            Some(path) if !self.hops_through(b"").is_empty() => path.queues.as_slice(),
            _ => &[],
        };
        self.vhost.router.vhost.queues.keys().map(|name| Arrow {
            to: Destination::queue(name.clone()),
            kind: EdgeKind::Binding,
            label: name.bare(),
            is_on_path: reached.iter().any(|queue| queue.name == *name),
        })
    }

    fn dead_letter_arrow(&self, queue: &Name) -> Option<Arrow> {
        let target = self.vhost.router.dead_letter_target(queue)?;
        let mut arrow = Arrow {
            to: Destination::exchange(target.exchange.clone()),
            kind: EdgeKind::DeadLetter,
            label: "dead letters".into(),
            is_on_path: false,
        };
        if let Some(key) = target.key {
            if target.exchange.is_empty() && !self.shows_default_exchange {
                // The arrow skips the hidden default exchange, and goes to the key's queue.
                arrow.to = Destination::queue(key.clone());
            } else {
                arrow.label = format!("dead letters: {}", key_label(key));
            }
        }
        Some(arrow)
    }
}

fn key_label(key: &Name) -> String {
    if key.is_empty() {
        "(empty key)".into()
    } else {
        key.bare()
    }
}
