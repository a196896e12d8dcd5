//! The queues and exchanges that a fix must not bind or publish to, because they have a job.
//!
//! A *private* object belongs to one link or one client, which declares and deletes it. A *shard*
//! gets its share of the messages from a hash or random exchange, or as a super stream's partition.

use crate::model::name::Name;
use crate::model::topology::{Destination, ExchangeType};
use crate::model::value::Value;
use crate::routing::route::Router;

/// The names that the MQTT and STOMP plugins give to the queues of a client's subscriptions.
const SUBSCRIPTION_PREFIXES: [&[u8]; 2] = [b"mqtt-subscription-", b"stomp-subscription-"];
/// Only so many bindings are looked at. A shard has few, and those of a super stream are all
/// marked.
const BINDINGS_LOOKED_AT: usize = 8;

/// Why a fix must leave a queue or an exchange alone.
#[derive(Clone, Copy)]
pub(super) enum Reservation<'a> {
    OfLink,
    OfClient,
    /// It is a shard behind this exchange.
    Shard(&'a Name),
}

impl<'a> Reservation<'a> {
    pub(super) fn of(router: &Router<'a>, object: &Destination) -> Option<Self> {
        if is_of_link(router, object) {
            return Some(Self::OfLink);
        }
        if object.is_queue() && is_of_client(router, &object.name) {
            return Some(Self::OfClient);
        }
        let mut sources = router.sources_of(object).take(BINDINGS_LOOKED_AT);
        let sharing = sources.find(|source| shares_out(router, source))?;
        Some(Self::Shard(sharing))
    }

    /// What to do in place of binding `object`, or of publishing to it by name.
    pub(super) fn advice(self, object: &Destination) -> String {
        match self {
            Self::OfLink => format!(
                "A shovel or a federation link owns {object}. Do not bind {object} yourself. \
                 Change the link instead, or the bindings on the side that receives the link's \
                 messages."
            ),
            Self::OfClient => format!(
                "One client owns {object}. Change what that client subscribes to, or correct the \
                 publisher."
            ),
            Self::Shard(exchange) => format!(
                "Exchange {exchange} gives {object} its share of the messages. Send the message \
                 through that exchange, because a way around it breaks the sharing."
            ),
        }
    }
}

/// Whether a link has declared the object for its own use, which it marks with an argument.
fn is_of_link(router: &Router<'_>, object: &Destination) -> bool {
    let vhost = router.vhost;
    let arguments = if object.is_queue() {
        let queue = vhost.queues.get(&object.name);
        queue.and_then(|queue| queue.arguments.as_ref())
    } else {
        let exchange = vhost.exchange(&object.name);
        exchange.and_then(|exchange| exchange.arguments.as_ref())
    };
    arguments.is_some_and(|arguments| arguments.get("x-internal-purpose").is_some())
}

/// Whether the name alone shows that one client or one link owns the object.
pub(super) fn has_private_name(name: &Name) -> bool {
    let mut prefixes = SUBSCRIPTION_PREFIXES.iter();
    name.starts_with(b"amq.gen-")
        || name.starts_with(b"federation: ")
        || prefixes.any(|prefix| name.starts_with(prefix))
}

fn is_of_client(router: &Router<'_>, queue: &Name) -> bool {
    let mut prefixes = SUBSCRIPTION_PREFIXES.iter();
    router.vhost.is_temporary_queue(queue) || prefixes.any(|prefix| queue.starts_with(prefix))
}

/// Whether each message to the exchange is meant for only one of its destinations.
fn shares_out(router: &Router<'_>, exchange: &Name) -> bool {
    let picks_one = matches!(
        router.kind(exchange),
        Some(
            ExchangeType::ConsistentHash
                | ExchangeType::ModulusHash
                | ExchangeType::Random
                | ExchangeType::LocalRandom
        )
    );
    picks_one || is_super_stream(router, exchange)
}

/// Old releases mark only the bindings of a super stream, and new ones its exchange too.
pub(super) fn is_super_stream(router: &Router<'_>, exchange: &[u8]) -> bool {
    let declared = router.vhost.exchange(exchange);
    let arguments = declared.and_then(|declared| declared.arguments.as_ref());
    let mark = arguments.and_then(|arguments| arguments.get("x-super-stream"));
    if mark == Some(&Value::Bool(true)) {
        return true;
    }
    let bindings = router.vhost.bindings_from(exchange).iter();
    bindings
        .take(BINDINGS_LOOKED_AT)
        .any(|binding| binding.arguments.get("x-stream-partition-order").is_some())
}
