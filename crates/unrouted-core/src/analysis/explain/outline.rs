//! One vhost's topology as the broker applies it, for those who list and draw it.

use super::{Explainer, Place, Trace};
use crate::analysis::graph::{Graph, GraphOptions, NoSuchObject};
use crate::model::name::Name;
use crate::model::phrase::list;
use crate::model::topology::{Binding, Destination, Exchange, ExchangeType, Vhost};
use crate::model::value::Table;
use crate::routing::policy::Setting;
use crate::routing::route::Message;

#[derive(Clone, Copy)]
pub struct Outline<'o, 'a>(&'o Place<'a>);

/// An alternate or dead-letter exchange.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Diversion {
    pub exchange: Name,
    /// The key that dead letters are given instead of their own.
    pub key: Option<Name>,
    /// An argument, or which policy.
    pub set_by: String,
    pub exists: bool,
}

impl<'a> Explainer<'a> {
    pub fn outline(&self, vhost: &[u8]) -> Option<Outline<'_, 'a>> {
        self.place(vhost).map(Outline)
    }
}

impl<'o, 'a> Outline<'o, 'a> {
    pub fn vhost(self) -> &'a Vhost {
        self.0.router.vhost
    }

    /// Builds now the indexes that the first question would otherwise wait for.
    pub fn prepare(self) {
        self.sources(&Destination::queue(""));
        for exchange in self.vhost().bindings.keys() {
            self.0.router.route(&Message {
                exchange,
                routing_key: b"",
                headers: &Table::default(),
            });
        }
    }

    /// With the built-in ones that the source left out.
    pub fn exchanges(self) -> impl Iterator<Item = (&'a Name, &'a Exchange)> {
        self.vhost().all_exchanges()
    }

    /// Whether it exists, or may as far as the source tells.
    pub fn has(self, object: &Destination) -> bool {
        self.0.router.leads_somewhere(object)
    }

    /// The type by which an exchange matches: for a delayed one, the type that it wraps.
    pub fn matching(self, exchange: &Name) -> Option<ExchangeType> {
        self.0.router.kind(exchange)
    }

    /// The bindings to a queue or an exchange, each with its source.
    pub fn sources(self, destination: &Destination) -> &'o [(&'a Name, &'a Binding)] {
        self.0.router.bindings_to(destination)
    }

    /// The nodes that do not route this binding.
    pub fn dead_on(self, exchange: &Name, binding: &Binding) -> Vec<Name> {
        self.0.dead_on(exchange, binding)
    }

    /// The error says why it is not known.
    pub fn alternate(self, exchange: &Name) -> Result<Option<Diversion>, String> {
        // The default exchange never uses one, whatever a policy says.
        if exchange.is_empty() {
            Ok(None)
        } else {
            self.diversion(self.0.router.alternate(exchange), None)
        }
    }

    /// The error says why it is not known.
    pub fn dead_letters(self, queue: &Name) -> Result<Option<Diversion>, String> {
        let key = self
            .0
            .router
            .dead_letter_target(queue)
            .and_then(|target| target.key.cloned());
        self.diversion(&self.0.router.dead_letter_setting(queue), key)
    }

    fn diversion(
        self,
        setting: &Setting<'_>,
        key: Option<Name>,
    ) -> Result<Option<Diversion>, String> {
        match setting {
            Setting::Ambiguous(policies) => Err(format!(
                "it depends on which of the policies {} applies",
                list(policies)
            )),
            Setting::Unseen => Err("the source lacks its arguments or the policies".into()),
            _ => Ok(setting.name().map(|(exchange, origin)| Diversion {
                exchange: exchange.clone(),
                key,
                set_by: origin.to_string(),
                exists: self.0.router.knows(exchange),
            })),
        }
    }

    /// The picture, with a message's path lit. `None` if it would have more than so many edges or vertices.
    pub fn graph(
        self,
        options: &GraphOptions,
        path: Option<&Trace>,
        most: usize,
    ) -> Result<Option<Graph>, NoSuchObject> {
        Graph::of(self.0, options, path, most)
    }
}
