//! What a queue does with a message that is routed to it: take it, reject it, or lose it later.
//!
//! The *source* is the broker or file that the snapshot was read from. A *remark* is a clause about
//! the queue, which front ends show after its name.

use crate::model::name::Name;
use crate::model::phrase::{agree, count, list, list_or, named};
use crate::model::queue_type::QueueType;
use crate::model::topology::Outage;
use crate::routing::policy::{SetBy, Setting};
use crate::routing::queue::QueueSettings;
use crate::routing::route::Router;

/// Whether a queue would reject a message now. It does if it has an outage, or if it is full and
/// set to reject when full. `None` if the source cannot tell.
pub(crate) fn would_reject(router: &Router<'_>, name: &Name) -> Option<bool> {
    let queue = router.vhost.queues.get(name)?;
    // An outage means that the queue has stopped, or that its nodes are down.
    if queue.outage.is_some() {
        return Some(true);
    }
    let settings = router.queue_settings(name)?;
    let is_unlimited =
        settings.max_length == Setting::Unset && settings.max_bytes == Setting::Unset;
    if is_unlimited || !settings.rejects_when_full()? {
        return Some(false);
    }
    // A classic queue rejects the message that would take it over a limit (`will_overflow` in
    // `rabbit_amqqueue_process`). A quorum queue rejects only once it is over (`is_over_limit` in
    // `rabbit_fifo`). The message is taken to have a body of at least one byte.
    let excess = u64::from(settings.is(QueueType::Quorum));
    let activity = router.vhost.clients.activity_of(name);
    // An unknown size counts as 0 below, so it proves the queue full only if nothing fits at all.
    let bytes = activity.and_then(|activity| activity.ready_bytes);
    if let Some(limit) = settings.max_bytes.value()
        && bytes.unwrap_or(0) >= limit.saturating_add(excess)
    {
        return Some(true);
    }
    // With only a size limit, the answer is `None`: the message's size is not known.
    let capacity = settings.max_length.value()?.saturating_add(excess);
    // With no capacity, the queue is full even if its count of ready messages is not known.
    if capacity == 0 || queue.ready? >= capacity {
        return Some(true);
    }
    // The message's size is not known, so a size limit leaves the answer open.
    if settings.max_bytes == Setting::Unset {
        Some(false)
    } else {
        None
    }
}

/// One clause for each reason why a queue can reject or lose a message.
pub(super) fn remarks(router: &Router<'_>, name: &Name) -> Vec<String> {
    let Some(queue) = router.vhost.queues.get(name) else {
        return Vec::new();
    };
    if let Some(outage) = &queue.outage {
        return vec![outage_remark(outage)];
    }
    let Some(settings) = router.queue_settings(name) else {
        return Vec::new();
    };
    let mut remarks = setting_remarks(&settings);
    remarks.extend(ineffective_policy_remarks(router, name));
    if would_reject(router, name) == Some(true) {
        remarks.push("it is full, so let consumers catch up or raise its limit".into());
    }
    remarks
}

pub(super) fn outage_remark(outage: &Outage) -> String {
    match outage {
        Outage::NodesDown(nodes) => format!(
            "its {} {} down or cut off, so start or reconnect {}",
            named("node", nodes.iter().map(Name::bare)),
            agree(nodes.len(), "is", "are"),
            agree(nodes.len(), "that node", "those nodes"),
        ),
        Outage::Stopped => "it has stopped or crashed, so look in its node's log".into(),
    }
}

fn setting_remarks(settings: &QueueSettings<'_>) -> Vec<String> {
    let when_full = match settings.rejects_when_full() {
        Some(true) => "it rejects new messages",
        Some(false) => "it pushes out its oldest messages",
        None => "it rejects new messages or pushes out its oldest",
    };
    let remarks = [
        type_remark(settings),
        limit_remark("time to live", &settings.ttl, |ttl| {
            format!("messages expire after {ttl} ms")
        }),
        limit_remark("length limit", &settings.max_length, |limit| {
            format!("beyond {} {when_full}", count(limit as usize, "message"))
        }),
        limit_remark("size limit", &settings.max_bytes, |limit| {
            format!("beyond {} {when_full}", count(limit as usize, "byte"))
        }),
        limit_remark("expiry", &settings.expires, |idle| {
            format!("it is deleted with its messages after {idle} ms without use")
        }),
        limit_remark("delivery limit", &settings.delivery_limit, |limit| {
            format!(
                "it removes a message that is requeued too often: its delivery limit is \
                     {limit}"
            )
        }),
    ];
    remarks.into_iter().flatten().collect()
}

/// A remark on the queue's type, only where that type may surprise the reader.
fn type_remark(settings: &QueueSettings<'_>) -> Option<String> {
    match settings.kind {
        Setting::Set(QueueType::MqttQos0, _) => {
            Some("it is an MQTT QoS 0 queue, which stores nothing and has no limits".into())
        }
        Setting::Set(kind, SetBy::Vhost) if kind != QueueType::Classic => {
            Some(format!("it is a {kind} queue (set by {})", SetBy::Vhost))
        }
        _ => None,
    }
}

fn limit_remark(
    limit_name: &str,
    setting: &Setting<'_, u64>,
    describe_effect: impl Fn(u64) -> String,
) -> Option<String> {
    match setting {
        Setting::Set(value, set_by) => {
            Some(format!("{} (set by {set_by})", describe_effect(*value)))
        }
        Setting::Ambiguous(policies) => Some(format!(
            "its {limit_name} depends on whether policy {} applies, so look up the queue's policy \
             in the management UI",
            list_or(policies)
        )),
        Setting::Unset | Setting::Unseen => None,
    }
}

fn ineffective_policy_remarks(router: &Router<'_>, queue: &Name) -> Vec<String> {
    let Some(target) = router.queue_policy_target(queue) else {
        return Vec::new();
    };
    let mut remarks = Vec::new();
    for ineffective in router.policies.ineffective(target) {
        // `lost` holds the settings that the queue misses because this policy does not apply.
        if !ineffective.lost.is_empty() {
            remarks.push(format!(
                "{} {} does not apply, because a {} queue does not support {}, so run `unrouted \
                 check` to see how to fix that",
                ineffective.policy_kind,
                ineffective.policy.name,
                ineffective.queue_type,
                list(&ineffective.unsupported)
            ));
        }
    }
    remarks
}
