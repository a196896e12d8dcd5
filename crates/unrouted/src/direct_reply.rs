//! Replies over direct reply-to, which go to a channel and pass through no queue.

use unrouted_publisher::Message;

/// RabbitMQ 4.2.5 does the first, and 3.13.7 the second.
pub(crate) const CAVEAT: &str = "the broker's answer to a direct reply does not show whether the requester got it. \
                                 It can be confirmed after the requester has gone, and returned although it arrived";

pub(crate) fn is_one(message: &Message) -> bool {
    message.exchange.is_empty() && message.routing_key.starts_with("amq.rabbitmq.reply-to.")
}
