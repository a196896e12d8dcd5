//! Departures from the declared topology: what one node really holds, or a fix to be tried.

use foldhash::{HashMap, HashSet};

use super::shared_root::Foreign;
use crate::model::name::Name;
use crate::model::topology::{Binding, Destination};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Patch {
    pub(crate) absent: HashSet<Binding>,
    pub(crate) extra: Vec<Binding>,
    pub(crate) alternate: Option<Name>,
    /// The destinations in `extra` that are there only because the v4 topic tables share their root.
    pub(crate) shared: Vec<Destination>,
    /// Where the empty key also goes for that reason.
    pub(crate) foreign: Foreign,
}

/// Patches by exchange. The empty overlay is the declared topology.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Overlay(HashMap<Name, Patch>);

impl Overlay {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn get(&self, exchange: &[u8]) -> Option<&Patch> {
        if self.is_empty() {
            None
        } else {
            self.0.get(exchange)
        }
    }

    /// The bindings that route and are not declared, each with its source.
    pub(crate) fn extras(&self) -> impl Iterator<Item = (&Name, &Binding)> {
        self.0
            .iter()
            .flat_map(|(source, patch)| patch.extra.iter().map(move |extra| (source, extra)))
    }

    pub(crate) fn patch(&mut self, exchange: &Name) -> &mut Patch {
        self.0.entry(exchange.clone()).or_default()
    }

    pub(crate) fn binding(mut self, exchange: &Name, binding: Binding) -> Self {
        self.patch(exchange).extra.push(binding);
        self
    }

    pub(crate) fn alternate(mut self, exchange: &Name, alternate: &Name) -> Self {
        self.patch(exchange).alternate = Some(alternate.clone());
        self
    }

    pub(crate) fn unbinding(mut self, exchange: &Name, binding: &Binding) -> Self {
        self.patch(exchange).absent.insert(binding.clone());
        self
    }
}
