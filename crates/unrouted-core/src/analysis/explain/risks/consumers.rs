//! The risks that come from a queue's consumers: there is none, they compete, or they are stuck.
//!
//! A consumer's *prefetch* is how many unacknowledged messages it may hold, and 0 means no limit.
//! A *resting place* is a queue in which the message can stay until a consumer takes it.

use super::clients::{describe_connection, describe_consumers, one_of_each_service};
use super::expiry::time_to_live;
use super::reached_queue::ReachedQueue;
use super::{Risk, RiskCause};
use crate::model::clients::Consumer;
use crate::model::phrase::{agree, count};
use crate::model::queue_type::QueueType;
use crate::routing::queue::names::SINGLE_ACTIVE_CONSUMER;

pub(super) fn risks(queue: &ReachedQueue<'_, '_>) -> Vec<Risk> {
    if !queue.is_resting_place() || !queue.is_emptied_by_consumers() {
        return Vec::new();
    }
    let mut risks = Vec::new();
    risks.extend(no_consumer(queue));
    if queue.has_single_active_consumer() {
        // The others are on standby. With a queue each, they would all process every message.
        risks.extend(single_active_consumer(queue));
    } else {
        risks.extend(competing_services(queue));
        risks.extend(full_prefetch(queue));
    }
    risks
}

/// Whether the user asks about a queue that is known to have no consumer. It is normal that some
/// other queue has none, such as one that keeps dead letters.
pub(super) fn lacks_consumer(queue: &ReachedQueue<'_, '_>) -> bool {
    queue.is_asked_about
        && queue.is_emptied_by_consumers()
        && queue.consumer_count() == Some(0)
        && queue.queue.outage.is_none()
}

fn no_consumer(queue: &ReachedQueue<'_, '_>) -> Option<Risk> {
    if !lacks_consumer(queue) {
        return None;
    }
    if keeps_nothing(queue) {
        let message = format!(
            "Queue {} has no consumer, and a TTL or limit of 0 does not let the message wait \
             there. Start its consumer before you publish, or raise that value.",
            queue.label
        );
        return Some(queue.risk(RiskCause::NoConsumer, message));
    }
    let message = format!(
        "Queue {} has no consumer, so the message waits there. Unless an application polls it with \
         basic.get, check that its consumer runs and uses this vhost and queue.",
        queue.label
    );
    Some(queue.risk(RiskCause::NoConsumer, message))
}

/// Whether the message leaves the queue at once if no consumer takes it.
fn keeps_nothing(queue: &ReachedQueue<'_, '_>) -> bool {
    let settings = &queue.settings;
    let has_no_room =
        settings.max_length.value() == Some(0) || settings.max_bytes.value() == Some(0);
    // A quorum queue that rejects when full takes one message more than its limit.
    let takes_one = settings.is(QueueType::Quorum) && settings.rejects_when_full() == Some(true);
    time_to_live(queue).is_some_and(|ttl| ttl.ms == 0) || (has_no_room && !takes_one)
}

fn competing_services(queue: &ReachedQueue<'_, '_>) -> Option<Risk> {
    let applications = queue.applications();
    let services = one_of_each_service(&applications);
    if services.len() < 2 {
        return None;
    }
    let message = format!(
        "{} compete for queue {}, and each message goes to only one of them. By their names, users \
         and client libraries they seem to be {} different services: {}. If each service needs \
         every message, give each its own queue.",
        count(applications.len(), "consumer"),
        queue.label,
        services.len(),
        describe_consumers(&services)
    );
    Some(queue.risk(RiskCause::CompetingConsumers, message))
}

/// The risk that the one active consumer is stuck: it is full, it holds messages without a limit,
/// or the consumers were not read. If not exactly one is active, `full_prefetch` decides.
fn single_active_consumer(queue: &ReachedQueue<'_, '_>) -> Option<Risk> {
    let opening = format!(
        "Queue {} has a single active consumer (argument {SINGLE_ACTIVE_CONSUMER} = true)",
        queue.label
    );
    let Some(consumers) = queue.consumers() else {
        if queue.consumer_count() == Some(0) {
            return None;
        }
        let message = format!(
            "{opening}. If that one is stuck, the other consumers get nothing. In the management \
             UI, check which consumer is active and whether it acknowledges."
        );
        return Some(queue.risk(RiskCause::SingleActiveConsumer, message));
    };
    let active: Vec<&Consumer> = consumers
        .iter()
        .filter(|consumer| consumer.is_active)
        .collect();
    let [only] = active[..] else {
        return full_prefetch(queue);
    };
    let held = queue.queue.unacknowledged.unwrap_or(0) as usize;
    let state = if hold_whole_prefetch(queue, &active) {
        format!(
            "It holds its whole prefetch of {} now, so the message waits until it acknowledges one",
            count(only.prefetch as usize, "message")
        )
    } else if only.acks && only.prefetch == 0 && held > 0 {
        format!(
            "It has no prefetch limit of its own, and holds {} now. It gets this message too, \
             even if it is stuck",
            count(held, "unacknowledged message")
        )
    } else {
        return None;
    };
    let others = match consumers.len() - 1 {
        0 => String::new(),
        waiting => format!(
            ", and {} {} nothing",
            count(waiting, "waiting consumer"),
            agree(waiting, "gets", "get")
        ),
    };
    let message = format!(
        "{opening}: {} on {}. {state}{others}. If it does not acknowledge soon, restart it.",
        only.tag,
        describe_connection(&only.connection),
    );
    Some(queue.risk(RiskCause::SingleActiveConsumer, message))
}

fn full_prefetch(queue: &ReachedQueue<'_, '_>) -> Option<Risk> {
    let consumers: Vec<&Consumer> = queue.consumers()?.iter().collect();
    let ready = queue.queue.ready? as usize;
    // A consumer that is working holds its prefetch too. That matters only if messages wait.
    if ready == 0 || !hold_whole_prefetch(queue, &consumers) {
        return None;
    }
    let message = format!(
        "Every consumer of queue {} holds its whole prefetch now, and {} {} in the queue. The \
         consumers are on {}. The message waits until a consumer acknowledges. If that does not \
         change, look for a stuck consumer. Otherwise add consumers.",
        queue.label,
        count(ready, "message"),
        agree(ready, "waits", "wait"),
        describe_consumers(&consumers)
    );
    Some(queue.risk(RiskCause::PrefetchFull, message))
}

/// Whether none of these consumers, which are all that get messages, may take another one.
///
/// The broker counts unacknowledged messages by queue and by channel, but not by consumer. No
/// consumer can exceed its prefetch, so they are all full if the queue's count is their sum.
fn hold_whole_prefetch(queue: &ReachedQueue<'_, '_>, consumers: &[&Consumer]) -> bool {
    let mut total: u64 = 0;
    for consumer in consumers {
        let is_limited = consumer.acks && consumer.prefetch > 0;
        // The queue's count can be too high, as it includes what a cancelled consumer or a
        // basic.get still holds. A channel that holds less than the prefetch proves there is room.
        let has_room = consumer
            .channel_unacknowledged
            .is_some_and(|held| held < consumer.prefetch);
        if !is_limited || has_room {
            return false;
        }
        total = total.saturating_add(consumer.prefetch);
    }
    total > 0 && queue.queue.unacknowledged.is_some_and(|held| held >= total)
}
