//! Recognises the queues and exchanges that a link declares for itself.
//!
//! On its upstream, the link of a federated exchange declares an *internal queue*, and an *internal
//! exchange* in front of it (`rabbit_federation_exchange_link`).
//!
//! A shovel that takes from an exchange binds a *private queue* to it. A *feed* is one upstream of
//! one federated exchange or queue, and a *site* is where one end of a link is.

use super::LinkIndex;
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Destination, DestinationKind, ExchangeType, Vhost};
use crate::model::value::{Table, Value};

const PURPOSE_ARGUMENT: &str = "x-internal-purpose";
const NAME_PREFIX: &[u8] = b"federation: ";

impl Vhost {
    /// Whether this is the internal queue or exchange of a federation link. The link itself may be
    /// declared on another broker.
    pub(crate) fn is_federation_object(&self, object: &Destination) -> bool {
        let arguments = match object.kind {
            DestinationKind::Queue => {
                let queue = self.queues.get(&object.name);
                queue.and_then(|queue| queue.arguments.as_ref())
            }
            DestinationKind::Exchange => {
                let exchange = self.exchange(&object.name);
                let kind = exchange.and_then(|exchange| exchange.kind());
                if kind == Some(ExchangeType::FederationUpstream) {
                    return true;
                }
                exchange.and_then(|exchange| exchange.arguments.as_ref())
            }
        };
        match arguments {
            Some(arguments) => purpose(arguments).is_some_and(|purpose| purpose == "federation"),
            // The arguments are not known, so the name decides. An export, for example, leaves out
            // internal exchanges, but keeps their bindings.
            None => object.name.starts_with(NAME_PREFIX),
        }
    }
}

impl LinkIndex<'_> {
    /// Whether a link may take from this exchange through a queue that the snapshot does not show.
    /// Files lack the queues that links declare when they start.
    pub(crate) fn has_unseen_queue(
        &self,
        vhost_name: &Name,
        vhost: &Vhost,
        exchange: &Name,
    ) -> bool {
        let source = Destination::exchange(exchange.clone());
        let mut shovels = self.shovels_from_any_site(vhost_name, &source);
        let mut feeds = self.feeds_from_any_site(vhost_name, &source);
        // An export leaves out federation's internal exchanges, behind each of which is a queue.
        let is_left_out = vhost.exchange(exchange).is_none() && exchange.starts_with(NAME_PREFIX);
        is_left_out
            || shovels
                .any(|shovel| shovel.source_site.may_be_here() && shovel.private_queue.is_none())
            || feeds.any(|feed| feed.site.may_be_here() && feed.internal_queue.is_none())
    }

    /// Whether a link takes, or may take, from this exchange or queue. Unlike
    /// [`Self::may_take_from`], this also sees the signs of a link that another broker declares.
    pub(crate) fn feeds_a_link(
        &self,
        vhost_name: &Name,
        vhost: &Vhost,
        source: &Destination,
    ) -> bool {
        if self.may_take_from(vhost_name, source) || vhost.is_federation_object(source) {
            return true;
        }
        if source.is_queue() {
            let consumers = vhost.clients.consumers_of(&source.name).unwrap_or_default();
            return consumers.iter().any(|consumer| consumer.is_link);
        }
        // The name of an internal queue starts with the exchange that it takes from.
        let prefix = [NAME_PREFIX, &source.name, b" -> "].concat();
        let mut queues = vhost.queues.range(Name::from(&prefix[..])..);
        queues
            .next()
            .is_some_and(|(queue, _)| queue.starts_with(&prefix))
    }

    /// Whether this is an internal queue or exchange of federation, or a shovel's private queue.
    pub(crate) fn is_own_object(
        &self,
        vhost_name: &Name,
        vhost: &Vhost,
        object: &Destination,
    ) -> bool {
        let mut shovels = self.shovels_from(vhost_name, object);
        vhost.is_federation_object(object)
            || object.is_queue() && shovels.any(|shovel| shovel.private_queue == Some(&object.name))
    }
}

/// What a plugin has declared a queue or an exchange for.
pub(super) fn purpose(arguments: &Table) -> Option<&Name> {
    arguments.get(PURPOSE_ARGUMENT).and_then(Value::as_text)
}

/// An exchange with its vhost.
#[derive(Clone, Copy)]
pub(super) struct VhostExchange<'a> {
    pub(super) vhost: &'a Name,
    pub(super) exchange: &'a Name,
}

/// Finds the internal queue of a link in `upstream_vhost`, by its name:
/// `federation: UPSTREAM_EXCHANGE -> DOWNSTREAM_CLUSTER`, then `:VHOST:EXCHANGE` of the downstream
/// if the vhosts differ, or `:EXCHANGE` if only the exchanges differ.
///
/// `own_snapshot` declares the link. Its cluster's and nodes' names are tried first, and then any
/// other name that its cluster may have.
pub(super) fn find_internal_queue<'v>(
    upstream_vhost: &'v Vhost,
    upstream: VhostExchange<'_>,
    own_snapshot: &Snapshot,
    downstream: VhostExchange<'_>,
) -> Option<&'v Name> {
    let before_cluster = [NAME_PREFIX, upstream.exchange, b" -> "].concat();
    let after_cluster = if downstream.vhost != upstream.vhost {
        [b":", &**downstream.vhost, b":", downstream.exchange].concat()
    } else if downstream.exchange != upstream.exchange {
        [b":", &**downstream.exchange].concat()
    } else {
        Vec::new()
    };
    let queues = &upstream_vhost.queues;
    // A cluster that was given no name goes by the name of the node that runs the link.
    for cluster in own_snapshot.cluster.iter().chain(&own_snapshot.members) {
        let name = [&before_cluster[..], cluster, &after_cluster].concat();
        if let Some((queue, _)) = queues.get_key_value(&name[..]) {
            return Some(queue);
        }
    }
    // No known name fits. Among the queues of this upstream exchange, look for one whose middle
    // part may name our cluster. With a `:` in that part, the queue is for another vhost or
    // exchange of the downstream.
    let is_this_link = |queue: &&Name| {
        let cluster = queue[before_cluster.len()..].strip_suffix(&after_cluster[..]);
        cluster.is_some_and(|cluster| {
            !cluster.contains(&b':') && own_snapshot.may_be_cluster(&cluster.into())
        })
    };
    queues
        .range(Name::from(&before_cluster[..])..)
        .map(|(queue, _)| queue)
        .take_while(|queue| queue.starts_with(&before_cluster))
        .find(is_this_link)
}
