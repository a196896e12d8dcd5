//! Decides which counted drops may really be direct replies (to `amq.rabbitmq.reply-to`).
//!
//! Before RabbitMQ 4.2 a direct reply passes through no queue, so the default exchange counts it
//! as unroutable although it arrives. No counter separates it from a message whose key names no
//! queue. We therefore count such drops as possible replies, unless the node's channels show that
//! nobody is replying.

use super::counters::{Counters, DropPeriod, Series};
use crate::model::version;

/// Whether this RabbitMQ version counts a direct reply as unroutable.
pub(crate) fn counts_replies_as_drops(version: Option<&str>) -> bool {
    version
        .and_then(version::series)
        .is_some_and(|major_and_minor| major_and_minor < (4, 2))
}

impl Counters {
    /// Whether what the counter `series` counted during `period` may be replies that arrived.
    pub(crate) fn may_be_replies(&self, series: &Series, period: DropPeriod) -> bool {
        // Replies that are ruled out for all drops are also ruled out for the recent ones.
        let is_ruled_out = self
            .without_replies
            .get(&series.vhost)
            .is_some_and(|ruled_out| *ruled_out >= period);
        series.exchange.is_empty()
            && series.counts_drops()
            && counts_replies_as_drops(self.version.as_deref())
            && !is_ruled_out
    }
}
