//! Recognises a reply over direct reply-to, which goes to a channel and passes through no queue.

use unrouted_publisher::Message;

/// RabbitMQ 4.2.5 confirms a reply that nobody gets, and 3.13.7 returns one that arrives.
pub(crate) const CAVEAT: &str = "the broker's answer to a direct reply does not show whether the \
    requester got it. The broker can confirm it after the requester has gone, and can return it \
    although it arrived. To be sure, check whether the requester got the reply";

pub(crate) fn is_direct_reply(message: &Message) -> bool {
    message.exchange.is_empty() && message.routing_key.starts_with("amq.rabbitmq.reply-to.")
}
