//! What leads out of each exchange and queue.

use std::collections::BTreeSet;

use super::EdgeKind;
use crate::analysis::explain::{HopStep, Place, Trace};
use crate::model::name::Name;
use crate::model::topology::{Binding, Destination, ExchangeType};

pub(super) struct Arrow {
    pub(super) to: Destination,
    pub(super) kind: EdgeKind,
    pub(super) label: String,
    pub(super) lit: bool,
}

pub(super) struct Arrows<'p, 'a> {
    pub(super) place: &'p Place<'a>,
    pub(super) with_default: bool,
    pub(super) path: Option<&'p Trace>,
    pub(super) only_the_path: bool,
}

fn key_label(key: &Name) -> String {
    if key.is_empty() {
        "(empty key)".into()
    } else {
        key.bare()
    }
}

impl<'p> Arrows<'p, '_> {
    /// Made one at a time, so that a picture that is too large is given up early.
    pub(super) fn from(&self, object: &Destination) -> Box<dyn Iterator<Item = Arrow> + '_> {
        let name = object.name.clone();
        let all: Box<dyn Iterator<Item = Arrow>> = match object.is_queue() {
            true => Box::new(self.dead_letters(&name).into_iter()),
            false if name.is_empty() => Box::new(self.by_queue_name()),
            false => Box::new(self.bindings(name.clone()).chain(self.alternate(&name))),
        };
        Box::new(all.filter(|arrow| arrow.lit || !self.only_the_path))
    }

    /// Each time that the message passes an exchange: by the listed bindings, and on the nodes that differ.
    fn hops(&self, exchange: &[u8]) -> Vec<&'p HopStep> {
        let real = |path: &'p Trace| {
            path.hops
                .iter()
                .chain(path.departures.iter().flat_map(|step| &step.hops))
        };
        self.path
            .into_iter()
            .flat_map(real)
            .filter(|hop| *hop.exchange == *exchange)
            .collect()
    }

    fn bindings(&self, source: Name) -> impl Iterator<Item = Arrow> {
        let steps = self.hops(&source).into_iter().flat_map(|hop| &hop.matched);
        let matched: BTreeSet<&Binding> = steps.map(|step| &step.binding).collect();
        let bindings = self.place.router.vhost.bindings_from(&source).iter();
        let chosen = bindings.map(move |binding| (binding, matched.contains(binding)));
        chosen
            .filter(|(_, lit)| *lit || !self.only_the_path)
            .map(move |(binding, lit)| {
                let label = match self.place.router.kind(&source) {
                    Some(ExchangeType::Fanout | ExchangeType::RecentHistory) => String::new(),
                    Some(ExchangeType::Headers) => "headers".into(),
                    _ => key_label(&binding.key),
                };
                let (kind, label) = match self.place.dead_on(&source, binding).is_empty() {
                    true => (EdgeKind::Binding, label),
                    false => (
                        EdgeKind::DeadBinding,
                        format!("{label} (dead)").trim_start().into(),
                    ),
                };
                Arrow {
                    to: binding.destination.clone(),
                    kind,
                    label,
                    lit,
                }
            })
    }

    fn alternate(&self, exchange: &Name) -> Option<Arrow> {
        let (alternate, _) = self.place.router.alternate(exchange).name()?;
        Some(Arrow {
            to: Destination::exchange(alternate.clone()),
            kind: EdgeKind::Alternate,
            label: "alternate".into(),
            lit: self
                .hops(exchange)
                .iter()
                .any(|hop| hop.alternate.is_some()),
        })
    }

    fn by_queue_name(&self) -> impl Iterator<Item = Arrow> {
        let reached = self
            .hops(b"")
            .first()
            .and(self.path)
            .map_or(&[][..], |path| &path.queues);
        self.place.router.vhost.queues.keys().map(|name| Arrow {
            to: Destination::queue(name.clone()),
            kind: EdgeKind::Binding,
            label: name.bare(),
            lit: reached.iter().any(|queue| queue.name == *name),
        })
    }

    fn dead_letters(&self, queue: &Name) -> Option<Arrow> {
        let target = self.place.router.dead_letter_target(queue)?;
        let (to, label) = match target.key {
            // Without the default exchange in the picture, its key names the queue.
            Some(key) if target.exchange.is_empty() && !self.with_default => {
                (Destination::queue(key.clone()), None)
            }
            key => (
                Destination::exchange(target.exchange.clone()),
                key.map(key_label),
            ),
        };
        let label = label.map_or("dead letters".into(), |key| format!("dead letters: {key}"));
        Some(Arrow {
            to,
            kind: EdgeKind::DeadLetter,
            label,
            lit: false,
        })
    }
}
