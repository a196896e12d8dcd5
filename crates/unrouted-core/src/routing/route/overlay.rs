//! Differences from the declared topology: what one node really routes by, or a fix to try out.
//!
//! An [`Overlay`] holds the differences for one vhost, and a [`Patch`] those for one exchange. The
//! *shared root* is a fault in the v4 topic tables of RabbitMQ 4.3: every topic exchange sends the
//! empty key to the empty-key topic bindings of every vhost.

use std::sync::{Arc, LazyLock};

use foldhash::{HashMap, HashSet};

use crate::model::name::Name;
use crate::model::topology::{Binding, Destination};

/// The overlay that changes nothing, for routing by the declared topology.
pub(crate) static DECLARED: LazyLock<Overlay> = LazyLock::new(Overlay::default);

/// How one exchange routes differently from its declaration.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Patch {
    /// Declared bindings that do not route.
    pub(crate) absent: HashSet<Binding>,
    /// Bindings that route and are not declared.
    pub(crate) extra: Vec<Binding>,
    /// An alternate exchange that replaces the declared one.
    pub(crate) alternate: Option<Name>,
    /// The destinations that are in `extra` only because the v4 topic tables share one root.
    pub(crate) shared: Vec<Destination>,
    /// The destinations in other vhosts, each with its vhost, that get messages with the empty key
    /// because of the shared root.
    pub(crate) foreign: Arc<[(Name, Destination)]>,
}

/// A patch for each exchange that routes differently from its declaration.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Overlay(HashMap<Name, Patch>);

impl Overlay {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn get(&self, exchange: &[u8]) -> Option<&Patch> {
        // Most messages are routed by the empty overlay, which needs no hash of the name.
        if self.is_empty() {
            return None;
        }
        self.0.get(exchange)
    }

    /// Whether this declared binding does not route.
    pub(crate) fn lacks(&self, exchange: &[u8], binding: &Binding) -> bool {
        self.get(exchange)
            .is_some_and(|patch| patch.absent.contains(binding))
    }

    /// The bindings that route and are not declared, each with its source exchange.
    pub(crate) fn extras(&self) -> impl Iterator<Item = (&Name, &Binding)> {
        self.0
            .iter()
            .flat_map(|(source, patch)| patch.extra.iter().map(move |extra| (source, extra)))
    }

    /// An exchange's patch, for changing. An empty one is added if there is none.
    pub(crate) fn patch(&mut self, exchange: &Name) -> &mut Patch {
        self.0.entry(exchange.clone()).or_default()
    }

    pub(crate) fn with_binding(mut self, exchange: &Name, binding: Binding) -> Self {
        self.patch(exchange).extra.push(binding);
        self
    }

    pub(crate) fn with_alternate(mut self, exchange: &Name, alternate: &Name) -> Self {
        self.patch(exchange).alternate = Some(alternate.clone());
        self
    }

    pub(crate) fn without_binding(mut self, exchange: &Name, binding: &Binding) -> Self {
        self.patch(exchange).absent.insert(binding.clone());
        self
    }
}
