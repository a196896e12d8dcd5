//! What a queue would do with a message that is routed to it.

use crate::model::name::Name;
use crate::model::phrase::{count, list};
use crate::model::topology::Outage;
use crate::routing::policy::{Origin, Setting};
use crate::routing::queue::{QueueSettings, QueueType};
use crate::routing::route::Router;

/// `None` when that depends on something that the source does not tell.
pub(crate) fn would_reject(router: &Router<'_>, name: &Name) -> Option<bool> {
    let queue = router.vhost.queues.get(name)?;
    if queue.outage.is_some() {
        return Some(true);
    }
    let settings = router.queue_settings(name)?;
    let is_unlimited =
        settings.max_length == Setting::Unset && settings.max_bytes == Setting::Unset;
    if is_unlimited || !settings.rejects_when_full()? {
        return Some(false);
    }
    // A quorum queue takes one message more than its limit.
    let room = settings.max_length.value()? + u64::from(settings.is(QueueType::Quorum));
    if room == 0 || queue.ready? >= room {
        return Some(true);
    }
    // The bytes that a queue holds are not read.
    if settings.max_bytes == Setting::Unset {
        Some(false)
    } else {
        None
    }
}

/// The settings by which a queue can refuse or lose the message, in words.
pub(super) fn remarks(router: &Router<'_>, name: &Name) -> Vec<String> {
    match router
        .vhost
        .queues
        .get(name)
        .and_then(|queue| queue.outage.as_ref())
    {
        Some(Outage::NodesDown(nodes)) => {
            return vec![format!(
                "its node {} is down",
                list(nodes.iter().map(Name::bare))
            )];
        }
        Some(Outage::Stopped) => return vec!["it has stopped or crashed".into()],
        None => {}
    }
    let Some(settings) = router.queue_settings(name) else {
        return Vec::new();
    };
    let mut remarks = Vec::from_iter(type_remark(&settings));
    let when_full = match settings.rejects_when_full() {
        Some(true) => "rejects",
        Some(false) => "pushes out its oldest",
        None => "rejects or pushes out its oldest",
    };
    let mut say =
        |subject: &str, setting: &Setting<'_, u64>, effect: &dyn Fn(usize) -> String| match setting
        {
            Setting::Set(value, origin) => {
                remarks.push(format!("{} (set by {origin})", effect(*value as usize)))
            }
            Setting::Ambiguous(policies) => {
                remarks.push(format!(
                    "its {subject} depends on which of the policies {} applies",
                    list(policies)
                ));
            }
            Setting::Unset | Setting::Unseen => {}
        };
    say("time to live", &settings.ttl, &|ttl| {
        format!("messages expire after {ttl} ms")
    });
    say("length limit", &settings.max_length, &|most| {
        format!("beyond {} it {when_full}", count(most, "message"))
    });
    say("size limit", &settings.max_bytes, &|most| {
        format!("beyond {} it {when_full}", count(most, "byte"))
    });
    say("expiry", &settings.expires, &|idle| {
        format!("it is deleted with its messages after {idle} ms without use")
    });
    say("delivery limit", &settings.delivery_limit, &|most| {
        format!("its delivery limit is {most}")
    });
    for case in router
        .queue_object(name)
        .into_iter()
        .flat_map(|object| router.policies.ineffective(object))
    {
        if !case.lost.is_empty() {
            remarks.push(format!(
                "{} {} does not apply, because a {} queue does not support {}",
                case.policy_kind,
                case.policy.name,
                case.queue_type,
                list(&case.unsupported)
            ));
        }
    }
    remarks
}

fn type_remark(settings: &QueueSettings<'_>) -> Option<String> {
    match settings.kind {
        Setting::Set(QueueType::MqttQos0, _) => {
            Some("it is an MQTT QoS 0 queue, which stores nothing and has no limits".into())
        }
        Setting::Set(kind, Origin::Vhost) if kind != QueueType::Classic => {
            Some(format!("it is a {kind} queue (set by {})", Origin::Vhost))
        }
        _ => None,
    }
}
