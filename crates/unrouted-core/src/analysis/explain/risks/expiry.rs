//! The risks of time: the message expires, a stream removes it, or its queue is deleted.
//!
//! A *delay queue* is meant to hold messages until they expire, and then dead-letters them. `fate`
//! is what becomes of the message as a dead letter.

use super::dead_letters::DeadLetterFate;
use super::reached_queue::ReachedQueue;
use super::{Risk, RiskCause};
use crate::model::phrase::{count, list_or, milliseconds};
use crate::model::queue_type::QueueType;
use crate::routing::policy::{SetBy, Setting};
use crate::routing::queue::names::{EXPIRES, MAX_AGE, MAX_BYTES, TTL};

/// How long the message may wait in one queue.
pub(super) struct TimeToLive<'a> {
    pub(super) ms: u64,
    /// `None` if the message's own expiration decides.
    set_by: Option<SetBy<'a>>,
}

pub(super) fn risks(queue: &ReachedQueue<'_, '_>, fate: &DeadLetterFate) -> Vec<Risk> {
    let risks = [
        message_expiry(queue, fate),
        queue_expiry(queue),
        retention(queue),
        deletion_with_client(queue),
        transient(queue),
    ];
    risks.into_iter().flatten().collect()
}

/// The shorter of the queue's TTL and the message's own expiration.
pub(super) fn time_to_live<'a>(queue: &ReachedQueue<'_, 'a>) -> Option<TimeToLive<'a>> {
    let of_queue = match queue.settings.ttl {
        Setting::Set(ms, set_by) => Some(TimeToLive {
            ms,
            set_by: Some(set_by),
        }),
        _ => None,
    };
    // Some queue types ignore a message's own expiration.
    if !queue.settings.expires_messages {
        return of_queue;
    }
    let own = queue
        .stay
        .message
        .expiration
        .map(|ms| TimeToLive { ms, set_by: None });
    of_queue.into_iter().chain(own).min_by_key(|ttl| ttl.ms)
}

fn message_expiry(queue: &ReachedQueue<'_, '_>, fate: &DeadLetterFate) -> Option<Risk> {
    // The TTL of a delay queue is its purpose.
    if queue.is_delay_queue() {
        return None;
    }
    let TimeToLive { ms, set_by } = time_to_live(queue)?;
    let label = &queue.label;
    let when = if ms == 0 {
        format!("in queue {label} unless a consumer can take it at once")
    } else {
        format!("if it waits {} in queue {label}", milliseconds(ms))
    };
    let Some(set_by) = set_by else {
        let consequence = fate.consequence("publish it with a longer expiration");
        let message =
            format!("The message expires {when} (its own expiration = {ms}). {consequence}");
        return Some(queue.risk(RiskCause::MessageExpiration, message));
    };
    let consequence = fate.consequence("raise the TTL");
    let message = format!(
        "The message expires {when} ({}). {consequence}",
        TTL.cite(ms, set_by)
    );
    Some(queue.risk(RiskCause::MessageTtl, message))
}

fn queue_expiry(queue: &ReachedQueue<'_, '_>) -> Option<Risk> {
    let Setting::Set(ms, set_by) = queue.settings.expires else {
        return None;
    };
    // For a delay queue, also say that the deletion can come before the message moves on.
    let timing = match time_to_live(queue) {
        Some(ttl) if queue.is_delay_queue() && ttl.ms > ms => {
            format!(
                ", which is before the message's TTL of {}",
                milliseconds(ttl.ms)
            )
        }
        _ if queue.is_delay_queue() => {
            ". A publish does not restart that time, so it can end while the message waits".into()
        }
        _ => String::new(),
    };
    let message = format!(
        "Queue {} is deleted after {} without a consumer ({}){timing}. Its messages are lost with \
         it, and are not dead-lettered. To keep them, remove that setting.",
        queue.label,
        milliseconds(ms),
        EXPIRES.cite(ms, set_by)
    );
    Some(queue.risk(RiskCause::QueueExpires, message))
}

fn retention(queue: &ReachedQueue<'_, '_>) -> Option<Risk> {
    if !queue.settings.is(QueueType::Stream) {
        return None;
    }
    let mut limits = Vec::new();
    if let Setting::Set(age, set_by) = queue.settings.max_age {
        let age = age.bare();
        limits.push(format!(
            "they are older than {age} ({})",
            MAX_AGE.cite(&age, set_by)
        ));
    }
    if let Setting::Set(bytes, set_by) = queue.settings.max_bytes {
        let size = count(bytes as usize, "byte");
        limits.push(format!(
            "it holds more than {size} ({})",
            MAX_BYTES.cite(bytes, set_by)
        ));
    }
    if limits.is_empty() {
        return None;
    }
    let message = format!(
        "Stream {} can remove its oldest messages, read or not, once {}. They are then lost. If a \
         consumer can be that far behind, raise the retention with a policy.",
        queue.label,
        list_or(limits)
    );
    Some(queue.risk(RiskCause::Retention, message))
}

/// The risk of a queue that lasts only as long as its client.
fn deletion_with_client(queue: &ReachedQueue<'_, '_>) -> Option<Risk> {
    let label = &queue.label;
    if queue.settings.is(QueueType::MqttQos0) {
        let message = format!(
            "Queue {label} is an MQTT QoS 0 queue, which stores nothing. The message is lost if \
             the subscriber is too slow or disconnects, and the publisher is not told. To keep it, \
             subscribe with QoS 1 and a session that persists."
        );
        return Some(queue.risk(RiskCause::MqttQos0, message));
    }
    // A link decides how long its own queue lasts, and a user cannot declare it otherwise.
    if queue.stay.is_link_queue {
        return None;
    }
    let loss =
        "Its messages are lost with it, and it gets none until it is declared and bound again";
    if queue.queue.exclusive == Some(true) {
        let message = format!(
            "Queue {label} is exclusive, so it is deleted when its connection closes. {loss}. To \
             keep them, use a durable queue that is not exclusive."
        );
        return Some(queue.risk(RiskCause::ExclusiveQueue, message));
    }
    // A delay queue never has a consumer, so it never loses its last one.
    if queue.queue.auto_delete == Some(true) && !queue.is_delay_queue() {
        let message = format!(
            "Queue {label} is auto-delete, so it is deleted when its last consumer leaves. {loss}. \
             To keep them, use a durable queue that is not auto-delete."
        );
        return Some(queue.risk(RiskCause::AutoDelete, message));
    }
    None
}

fn transient(queue: &ReachedQueue<'_, '_>) -> Option<Risk> {
    // A queue that goes with its client goes at a restart too, and already has a risk for it.
    let goes_with_client = deletion_with_client(queue).is_some();
    if queue.queue.durable != Some(false) || goes_with_client || queue.stay.is_link_queue {
        return None;
    }
    let message = format!(
        "Queue {} is not durable, so its messages are lost when its node restarts. To keep them, \
         use a durable queue and publish persistent messages.",
        queue.label
    );
    Some(queue.risk(RiskCause::TransientQueue, message))
}
