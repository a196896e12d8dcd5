//! The sentences for what the source cannot show about one exchange on a route.
//!
//! The *source* is the broker or file that the snapshot was read from. A *hop* is one exchange that
//! the message passes. A *doubt* means that it is not known what that exchange does. A *caveat* is
//! a warning about a hop whose result is known. The exchange with the empty name is the default
//! exchange.

use super::prepared_vhost::PreparedVhost;
use crate::model::name::Name;
use crate::model::node::TrieVersion;
use crate::model::phrase::{list, list_or};
use crate::model::snapshot::Snapshot;
use crate::model::topology::ExchangeType;
use crate::routing::policy::Setting;
use crate::routing::route::{Doubt, Hop, Message, Router};

/// Why it is not known what an exchange does with the message, and how to find out.
/// `None` if it is known.
pub(super) fn describe_doubt(router: &Router<'_>, hop: &Hop<'_>) -> Option<String> {
    let exchange = hop.exchange;
    let description = match hop.doubt.as_ref()? {
        Doubt::UnreadType => {
            let subject = if router.may_have_exchange(exchange) {
                format!("exchange {exchange}")
            } else {
                "that exchange".into()
            };
            format!(
                "The route is not known, because the source does not say which type {subject} \
                 has. Add the output of `rabbitmqctl list_exchanges` to the source."
            )
        }
        Doubt::PluginType => format!(
            "The route is not known, because exchange {exchange} has the plugin type {}. See the \
             plugin's documentation for how it routes.",
            type_name(router, exchange).unwrap_or_default()
        ),
        Doubt::UnreadBindings => format!(
            "The route is not known, because the source does not hold the bindings of exchange \
             {exchange}. Use a source that has them, such as `rabbitmqctl list_bindings`."
        ),
        Doubt::UnreadQueues => {
            "The route is not known, because the default exchange routes by queue name and the \
             source does not hold the queues. Use a source that has them, such as `rabbitmqctl \
             list_queues`."
                .into()
        }
        Doubt::DirectReply => {
            "The key is a direct reply-to address, so the message goes straight to a client. It \
             needs no queue, but the client gets it only if it is still connected. Before RabbitMQ \
             4.2, such a reply is counted as unroutable even when it arrives, and is returned if \
             it is mandatory. If replies are missing, check that the client stays connected."
                .into()
        }
        Doubt::PerhapsOtherVhosts => format!(
            "If the message gets to exchange {exchange}, a bug in RabbitMQ 4.3 also sends it to \
             other vhosts. To avoid that, publish with a key that is not empty."
        ),
        Doubt::AmbiguousAlternate(policies) => format!(
            "The route is not known, because the alternate exchange of {exchange} is ambiguous: \
             it depends on whether policy {} applies. Either several policies have the same \
             priority, or unrouted cannot evaluate a policy's pattern. Look up the exchange's \
             policy in the management UI. If policies overlap, give them different priorities.",
            list_or(policies)
        ),
    };
    Some(description)
}

/// The type that an exchange is declared with.
pub(super) fn type_name(router: &Router<'_>, exchange: &Name) -> Option<Name> {
    router.vhost.exchange(exchange)?.type_name.clone()
}

/// Whether nothing matched, and the source cannot show if there is an alternate exchange.
pub(super) fn may_have_alternate(router: &Router<'_>, hop: &Hop<'_>) -> bool {
    !hop.exchange.is_empty()
        && hop.matched.is_empty()
        && *router.alternate(hop.exchange) == Setting::Unseen
}

/// The warnings about one hop. There are none for a hop with a doubt.
pub(super) fn caveats(
    snapshot: &Snapshot,
    prepared: &PreparedVhost<'_>,
    hop: &Hop<'_>,
    message: &Message<'_>,
) -> Vec<String> {
    let exchange = hop.exchange;
    let mut caveats = Vec::new();
    if exchange.is_empty() || hop.doubt.is_some() {
        return caveats;
    }
    if may_have_alternate(&prepared.router, hop) {
        caveats.push(format!(
            "Exchange {exchange} may have an alternate exchange that takes the message. Its \
             arguments or the policies were not read. To find out, ask the running broker or use \
             a definitions export."
        ));
    }
    let declared_type = snapshot.exchange_type(prepared.name, exchange);
    match declared_type {
        Some(ExchangeType::Delayed) => caveats.push(format!(
            "Exchange {exchange} routes a delayed message only when it is due, but returns it to \
             the publisher at once. So a return from this exchange proves nothing. Before you \
             publish a returned message again, wait until it is due and check whether it arrived."
        )),
        Some(ExchangeType::RecentHistory) => caveats.push(format!(
            "Exchange {exchange} also keeps the message for queues that are bound later."
        )),
        _ => {}
    }
    let is_topic = hop.kind == Some(ExchangeType::Topic);
    if is_topic && message.has_empty_key() && has_v4_topic_tables(snapshot) {
        caveats.push(format!(
            "Because of a bug in RabbitMQ 4.3, exchange {exchange} sends the empty key to the \
             empty-key topic bindings of every vhost. Only the vhosts in this source are shown. \
             To keep the message in its vhost, publish with a key that is not empty."
        ));
    }
    // A dead binding is declared but missing from a routing table. It matters only if it matches.
    let unread_nodes = nodes_without_table(snapshot, declared_type);
    if !unread_nodes.is_empty() && !hop.matched.is_empty() {
        caveats.push(format!(
            "The routing table for exchange {exchange} was not read on {}, so a dead binding \
             there would not show. To see why it was not read, run `unrouted check` on the same \
             source.",
            list(unread_nodes)
        ));
    }
    caveats
}

fn has_v4_topic_tables(snapshot: &Snapshot) -> bool {
    let mut nodes = snapshot.nodes.iter();
    nodes.any(|node| node.layout.trie == Some(TrieVersion::V4))
}

/// The nodes whose routing table for this type of exchange was not read.
fn nodes_without_table(snapshot: &Snapshot, kind: Option<ExchangeType>) -> Vec<String> {
    let mut names = Vec::new();
    for node in &snapshot.nodes {
        let table = kind.and_then(|kind| node.layout.routes_with(kind));
        if table.is_none() {
            names.push(node.name.bare());
        }
    }
    names
}
