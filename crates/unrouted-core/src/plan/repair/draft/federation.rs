//! What the repair of a federated exchange does on its upstreams.
//!
//! A federation link copies each binding of the exchange to the upstream exchange, in the order of
//! the changes (`rabbit_federation_exchange_link`). So the upstream gets a job's *links*, the
//! bindings to its temporary bridge exchange, before it loses a binding, and loses them last.
//!
//! Bindings with the same key and arguments share one copy, which stays until the last of them
//! goes. That does not hold for a binding that is itself a copy from further downstream.
//!
//! A *feed* is one upstream from which the exchange receives. A feed is *unresolved* if a policy
//! asks for it, but unrouted cannot work out its upstream. A *resumed* job finishes an earlier
//! repair.

use super::Draft;
use crate::model::phrase::named;
use crate::model::topology::{Binding, Destination, ExchangeType};
use crate::model::value::Value;
use crate::plan::repair::refusal::Obstacle;
use crate::routing::links::{Feed, Site};
use crate::routing::policy::Setting;
use crate::routing::route::Router;

/// The argument that records the federation links which a copy of a binding has passed.
const BOUND_FROM: &str = "x-bound-from";

impl<'a> Draft<'_, 'a> {
    fn feeds(&self) -> Vec<&Feed<'a>> {
        let exchange = Destination::exchange(self.exchange.clone());
        self.federation
            .feeds_into(self.audit.name, &exchange)
            .collect()
    }

    /// Whether a policy federates the exchange, or may do so.
    pub(super) fn is_federated(&self) -> bool {
        !self.feeds().is_empty() || self.has_unresolved_feed()
    }

    fn has_unresolved_feed(&self) -> bool {
        let exchange = Destination::exchange(self.exchange.clone());
        let mut unresolved = self.federation.unresolved_into(self.audit.name, &exchange);
        unresolved.any(|feed| feed.problem.may_hide_a_link())
    }

    /// Fails if the copies of these links could make an upstream lose messages.
    pub(super) fn require_safe_upstreams(&self, links: &[Binding]) -> Result<(), Obstacle> {
        // The links of an earlier run are upstream already, and only this job removes them.
        if self.is_resumed() || !self.is_federated() {
            return Ok(());
        }
        if self.kind == ExchangeType::ConsistentHash {
            return Err(Obstacle::FederatedRing);
        }
        // Other types have links that match exactly what the bindings match. A link shares the
        // binding's copy upstream, which is safe unless the binding is itself a copy.
        if self.kind != ExchangeType::Topic {
            if self.rebind.keys().any(is_passed_further_upstream) {
                return Err(Obstacle::SharedUpstreamBinding);
            }
            return Ok(());
        }
        if links.is_empty() {
            return Ok(());
        }

        // A topic link matches more keys than the bindings that it covers. Upstream, such a match
        // keeps a message from the alternate exchange.
        let alternates: Vec<Option<bool>> = self
            .feeds()
            .into_iter()
            .map(|feed| self.has_upstream_alternate(feed))
            .collect();
        if alternates.contains(&Some(true)) {
            return Err(Obstacle::UpstreamAlternate);
        }
        let is_unknown = alternates.contains(&None) || self.has_unresolved_feed();
        // Both sides are often set up alike, so an alternate exchange here suggests one there.
        let is_likely_harmful = self.shared_alternate().is_some() || takes_every_key(links);
        if is_unknown && is_likely_harmful {
            return Err(Obstacle::UnreadUpstream);
        }
        Ok(())
    }

    /// Whether it is not known of some upstream exchange if it has an alternate exchange.
    pub(super) fn has_unread_upstream(&self) -> bool {
        let is_unread = |feed| self.has_upstream_alternate(feed).is_none();
        self.has_unresolved_feed() || self.feeds().into_iter().any(is_unread)
    }

    /// Whether the upstream exchange has an alternate exchange. `None` if that is not known, as for
    /// an upstream in another cluster.
    fn has_upstream_alternate(&self, feed: &Feed<'a>) -> Option<bool> {
        let Site::Here(vhost) = feed.site else {
            return None;
        };
        let router = Router::new(self.audit.snapshot, vhost).ok()?;
        match router.alternate(&feed.source.name) {
            Setting::Unset => Some(false),
            Setting::Set(..) => Some(true),
            Setting::Ambiguous(_) | Setting::Unseen => None,
        }
    }

    /// A note that the upstreams will send extra messages during the repair. Only the links of a
    /// federated topic exchange cause that.
    pub(super) fn note_on_upstreams(&self, links: &[Binding]) -> Option<String> {
        if self.kind != ExchangeType::Topic || links.is_empty() || !self.is_federated() {
            return None;
        }
        let mut note = format!(
            "the bridge is bound with {}, to avoid the damaged part of the routing table. The \
             exchange is federated, so each upstream is bound in the same way, and sends extra \
             messages here until the repair ends",
            named("the wider key", links.iter().map(|link| &link.key))
        );
        let mut unread = self.feeds();
        unread.retain(|feed| self.has_upstream_alternate(feed).is_none());
        if !unread.is_empty() {
            note += &format!(
                ". unrouted could not see whether the exchange at {} has an alternate exchange, \
                 which would miss those extra messages",
                named("upstream", unread.iter().map(|feed| &feed.upstream.name))
            );
            // The links of an earlier run are upstream already, and only this job removes them.
            note += if self.is_resumed() {
                ". An earlier repair has started this already, so finish the repair soon"
            } else {
                ". Check that in the upstream's management UI before you apply the repair. If an \
                 alternate exchange there needs those messages, restart the node with the fault \
                 instead"
            };
        }
        Some(note)
    }
}

/// Whether a link has only wildcards, so that an upstream would send all its messages.
fn takes_every_key(links: &[Binding]) -> bool {
    links.iter().any(|link| matches!(&*link.key, b"#" | b"*.#"))
}

/// Whether the binding is a copy from further downstream, with hops left to be copied again.
fn is_passed_further_upstream(binding: &Binding) -> bool {
    let Some(Value::Array(passed)) = binding.arguments.get(BOUND_FROM) else {
        return false;
    };
    let Some(Value::Table(latest)) = passed.first() else {
        return false;
    };
    latest.get("hops").and_then(Value::as_integer) != Some(1)
}
