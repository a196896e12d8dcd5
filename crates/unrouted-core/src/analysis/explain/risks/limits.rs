//! The risks of a queue that is down or has limits: on its length, its size, or its deliveries.
//!
//! `fate` is what becomes of the message as a dead letter, once a limit removes it from the queue.

use super::dead_letters::DeadLetterFate;
use super::reached_queue::ReachedQueue;
use super::{Risk, RiskCause};
use crate::analysis::explain::admission::{outage_remark, would_reject};
use crate::analysis::explain::journey::Via;
use crate::model::phrase::{agree, count, with_commas};
use crate::model::queue_type::QueueType;
use crate::routing::policy::{SetBy, Setting};
use crate::routing::queue::names::{DELIVERY_LIMIT, MAX_BYTES, MAX_LENGTH, OVERFLOW};
use crate::routing::queue::{DEFAULT_DELIVERY_LIMIT, Overflow};

/// A queue's limit on its messages or on its bytes.
struct CapacityLimit {
    cause: RiskCause,
    /// The limit and what sets it, in words.
    description: String,
    /// How many messages or bytes wait in the queue, if that was read.
    used: Option<u64>,
    is_reached: bool,
}

pub(super) fn risks(queue: &ReachedQueue<'_, '_>, fate: &DeadLetterFate) -> Vec<Risk> {
    let mut risks = Vec::new();
    risks.extend(outage(queue));
    // A stream's size limit is its retention.
    if !queue.settings.is(QueueType::Stream) {
        for limit in [length_limit(queue), size_limit(queue)]
            .into_iter()
            .flatten()
        {
            risks.push(capacity_risk(queue, &limit, fate));
        }
    }
    risks.extend(delivery_limit(queue, fate));
    risks
}

fn outage(queue: &ReachedQueue<'_, '_>) -> Option<Risk> {
    let reason = outage_remark(queue.queue.outage.as_ref()?);
    let message = format!(
        "Queue {} cannot take the message now: {reason}.",
        queue.label
    );
    Some(queue.risk(RiskCause::QueueUnavailable, message))
}

fn length_limit(queue: &ReachedQueue<'_, '_>) -> Option<CapacityLimit> {
    let Setting::Set(limit, set_by) = queue.settings.max_length else {
        return None;
    };
    let used = queue.queue.ready;
    let messages = count(limit as usize, "message");
    Some(CapacityLimit {
        cause: RiskCause::LengthLimit,
        description: format!("{messages} ({})", MAX_LENGTH.cite(limit, set_by)),
        used,
        is_reached: is_reached(queue, used, limit),
    })
}

fn size_limit(queue: &ReachedQueue<'_, '_>) -> Option<CapacityLimit> {
    let Setting::Set(limit, set_by) = queue.settings.max_bytes else {
        return None;
    };
    let used = queue.activity().and_then(|activity| activity.ready_bytes);
    let bytes = count(limit as usize, "byte");
    Some(CapacityLimit {
        cause: RiskCause::SizeLimit,
        description: format!("{bytes} ({})", MAX_BYTES.cite(limit, set_by)),
        used,
        is_reached: is_reached(queue, used, limit),
    })
}

fn is_reached(queue: &ReachedQueue<'_, '_>, used: Option<u64>, limit: u64) -> bool {
    let is_used_up = used.unwrap_or(0) >= limit;
    // A quorum queue rejects only once it is over its limit, which `would_reject` knows.
    match queue.settings.rejects_when_full() {
        Some(true) => is_used_up && would_reject(queue.router(), &queue.stay.queue) == Some(true),
        _ => is_used_up,
    }
}

fn capacity_risk(
    queue: &ReachedQueue<'_, '_>,
    limit: &CapacityLimit,
    fate: &DeadLetterFate,
) -> Risk {
    let label = &queue.label;
    let description = &limit.description;
    let effect = overflow_effect(queue, fate);
    if limit.is_reached {
        let evidence = counted_losses(queue).unwrap_or_default();
        let mut message =
            format!("Queue {label} is at its limit of {description}, so {effect}{evidence}");
        if let (RiskCause::SizeLimit, Some(bytes)) = (limit.cause, limit.used) {
            message += &format!(" It holds {} now.", count(bytes as usize, "byte"));
        }
        return queue.risk(RiskCause::QueueFull, message);
    }
    let holds = match limit.used {
        Some(used) => format!(", and holds {} now", with_commas(used as usize)),
        None => String::new(),
    };
    // One large message can pass a size limit while the queue still has room. A quorum queue is
    // described as full instead, because it rejects only once it is over its limit.
    let when = if limit.cause == RiskCause::SizeLimit && !queue.settings.is(QueueType::Quorum) {
        "When a message does not fit"
    } else {
        "When it is full"
    };
    let message = format!("Queue {label} has a limit of {description}{holds}. {when}, {effect}");
    queue.risk(limit.cause, message)
}

/// What a full queue does with the message: a clause, and then sentences.
fn overflow_effect(queue: &ReachedQueue<'_, '_>, fate: &DeadLetterFate) -> String {
    let consequence = fate.consequence("raise the limit");
    match queue.settings.overflow {
        Setting::Set(Overflow::RejectPublish, set_by) => format!(
            "it rejects the message ({}). {} Let consumers catch up, or raise the limit.",
            OVERFLOW.cite("reject-publish", set_by),
            rejection_effect(queue.stay.via)
        ),
        Setting::Set(Overflow::RejectPublishDlx, set_by) => format!(
            "it rejects the message ({}). {consequence}",
            OVERFLOW.cite("reject-publish-dlx", set_by)
        ),
        Setting::Set(Overflow::DropHead, _) | Setting::Unset => format!(
            "each new message pushes out the oldest (overflow mode drop-head), and the publisher \
             is not told. That can be this message. {consequence}"
        ),
        Setting::Ambiguous(_) | Setting::Unseen => {
            "it rejects new messages or pushes out the oldest. Look up its overflow mode in the \
             management UI."
                .into()
        }
    }
}

/// What the sender learns of a rejection. `via` is what brings the message to the queue.
fn rejection_effect(via: Option<Via>) -> &'static str {
    match via {
        None => "A publisher that uses confirms gets a nack, and any other is not told.",
        Some(Via::DeadLetter) => {
            "A rejected dead letter is lost, unless the queue that it comes from has the \
             dead-letter strategy at-least-once."
        }
        Some(Via::Shovel | Via::Federation) => {
            "The message is then lost, unless the link that brings it has ack-mode on-confirm."
        }
    }
}

/// A sentence, after a space, on the messages that have left a full queue without a delivery.
///
/// The broker counts what enters a queue and what is delivered, but not why the rest is gone. The
/// counts and the queue's length are taken at different moments. That is harmless only while the
/// length stays at the limit, so this must not be used for a queue that is not full.
fn counted_losses(queue: &ReachedQueue<'_, '_>) -> Option<String> {
    let activity = queue.activity()?;
    // The broker does not count the deliveries of other protocols.
    let consumers = queue.consumers()?;
    let is_counted = consumers.iter().all(|consumer| {
        let protocol = consumer.connection.protocol.as_ref();
        protocol.is_some_and(|protocol| protocol.ends_with(b"0-9-1"))
    });
    // The difference below shows losses only in a queue that is known to push out old messages.
    if !is_counted || queue.settings.rejects_when_full() != Some(false) {
        return None;
    }
    let deliveries = activity
        .delivered
        .saturating_add(activity.delivered_without_ack);
    let accounted_for = deliveries.saturating_add(queue.queue.ready?);
    let gone = activity.published.saturating_sub(accounted_for) as usize;
    if gone == 0 {
        return None;
    }
    // Consumers report their counts at other moments than publishers do.
    let about = if deliveries == 0 && consumers.is_empty() {
        ""
    } else {
        "about "
    };
    let how = match queue.settings.ttl {
        Setting::Unset => "pushed out",
        _ => "pushed out or expired",
    };
    Some(format!(
        " By the broker's counts, {about}{} of {} {} {how} so far, unless the queue was purged.",
        with_commas(gone),
        count(activity.published as usize, "message"),
        agree(gone, "was", "were"),
    ))
}

fn delivery_limit(queue: &ReachedQueue<'_, '_>, fate: &DeadLetterFate) -> Option<Risk> {
    // No application takes the message from a queue that it only passes.
    if !queue.is_resting_place() {
        return None;
    }
    // Without a set limit, the match below goes on only if the default may apply.
    let limit = match queue.settings.delivery_limit {
        Setting::Set(limit, _) => limit,
        _ => DEFAULT_DELIVERY_LIMIT,
    };
    let setting = match queue.settings.delivery_limit {
        Setting::Set(_, SetBy::Version) => {
            format!("the default delivery limit of {limit} (from RabbitMQ 4.0)")
        }
        Setting::Set(_, set_by) => format!(
            "a delivery limit of {limit} ({})",
            DELIVERY_LIMIT.cite(limit, set_by)
        ),
        // With its arguments and the policies read, only the version can be missing.
        Setting::Unseen if queue.are_settings_read() => format!(
            "the default delivery limit of {limit} if the broker is RabbitMQ 4.0 or later, which \
             the input does not say"
        ),
        Setting::Unseen | Setting::Unset | Setting::Ambiguous(_) => return None,
    };
    // From 4.3, `rabbit_channel` does not report a requeue by `basic.nack` as a failed delivery.
    let release = queue.router().policies.release;
    let requeues = if release.is_some_and(|release| release >= (4, 3, 0)) {
        "requeue it with basic.reject"
    } else {
        "requeue it"
    };
    let message = format!(
        "Quorum queue {} has {setting}. It removes the message if consumers {requeues}, or \
         disconnect while they hold it, more than {}. {}",
        queue.label,
        count(limit as usize, "time"),
        fate.consequence("raise the limit")
    );
    Some(queue.risk(RiskCause::DeliveryLimit, message))
}
