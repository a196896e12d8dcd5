//! One vhost's topology as the broker applies it, for front ends that list or draw it.
//!
//! `Outline::graph` is in `analysis::graph`, which builds on this module.
//!
//! The *source* is the broker or file that the snapshot was read from. In `Outline::sources` alone,
//! the word means the exchange that a binding leads from.

use super::Explainer;
use super::prepared_vhost::PreparedVhost;
use crate::model::name::Name;
use crate::model::phrase::list_or;
use crate::model::topology::{Binding, Destination, Exchange, ExchangeType, Vhost};
use crate::model::value::Table;
use crate::routing::policy::Setting;
use crate::routing::route::{Message, Router};

/// One vhost's topology, with its policies applied and its dead bindings known.
#[derive(Clone, Copy)]
pub struct Outline<'o, 'a> {
    pub(in crate::analysis) explainer: &'o Explainer<'a>,
    pub(in crate::analysis) prepared: &'o PreparedVhost<'a>,
}

/// An alternate exchange or a dead-letter exchange.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Diversion {
    pub exchange: Name,
    /// The key that dead letters get in place of their own.
    pub key: Option<Name>,
    /// The argument or policy that names the exchange, in words.
    pub set_by: String,
    pub exists: bool,
}

impl<'a> Explainer<'a> {
    /// `None` if this explainer does not have the vhost.
    pub fn outline(&self, vhost: &[u8]) -> Option<Outline<'_, 'a>> {
        let prepared = self.prepared(vhost)?;
        Some(Outline {
            explainer: self,
            prepared,
        })
    }
}

impl<'o, 'a> Outline<'o, 'a> {
    pub fn vhost(self) -> &'a Vhost {
        self.router().vhost
    }

    /// Builds the indexes now, so that the first question does not wait for them.
    pub fn prepare(self) {
        // Each index is built when it is first used, so the results of these calls are ignored.
        // `sources` builds the index of bindings by destination, and `route` an exchange's own
        // index.
        self.sources(&Destination::queue(""));
        for exchange in self.vhost().bindings.keys() {
            self.router().route(&Message {
                exchange,
                routing_key: b"",
                headers: &Table::default(),
            });
        }
    }

    /// All exchanges, including the built-in ones that the source left out.
    pub fn exchanges(self) -> impl Iterator<Item = (&'a Name, &'a Exchange)> {
        self.vhost().all_exchanges()
    }

    /// Whether a queue or an exchange exists, or may exist as far as the source shows.
    pub fn has(self, object: &Destination) -> bool {
        self.router().leads_somewhere(object)
    }

    /// The type by which an exchange matches. For a delayed exchange, that is the type it wraps.
    pub fn matching(self, exchange: &Name) -> Option<ExchangeType> {
        self.router().kind(exchange)
    }

    /// The bindings to a queue or an exchange, each with its source exchange.
    pub fn sources(self, destination: &Destination) -> &'o [(&'a Name, &'a Binding)] {
        self.router().bindings_to(destination)
    }

    /// The nodes whose routing tables lack this binding.
    pub fn dead_on(self, exchange: &Name, binding: &Binding) -> Vec<Name> {
        self.prepared.dead_on(exchange, binding)
    }

    /// An exchange's alternate exchange. The error says why that is not known.
    pub fn alternate(self, exchange: &Name) -> Result<Option<Diversion>, String> {
        // The default exchange never uses an alternate exchange, whatever a policy says.
        if exchange.is_empty() {
            return Ok(None);
        }
        self.diversion(self.router().alternate(exchange), None)
    }

    /// A queue's dead-letter exchange. The error says why that is not known.
    pub fn dead_letters(self, queue: &Name) -> Result<Option<Diversion>, String> {
        let target = self.router().dead_letter_target(queue);
        let key = target.and_then(|target| target.key.cloned());
        self.diversion(&self.router().dead_letter_setting(queue), key)
    }

    fn router(self) -> &'o Router<'a> {
        &self.prepared.router
    }

    fn diversion(
        self,
        setting: &Setting<'_>,
        key: Option<Name>,
    ) -> Result<Option<Diversion>, String> {
        match setting {
            Setting::Ambiguous(policies) => Err(format!(
                "this setting depends on whether policy {} applies. Look in the management UI to \
                 see which policy applies",
                list_or(policies)
            )),
            Setting::Unseen => Err(
                "the arguments or the policies were not read. Look up both in the management UI"
                    .into(),
            ),
            _ => Ok(setting.name().map(|(exchange, set_by)| Diversion {
                exchange: exchange.clone(),
                key,
                set_by: set_by.to_string(),
                exists: self.router().may_have_exchange(exchange),
            })),
        }
    }
}
