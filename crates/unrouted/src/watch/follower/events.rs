//! The events that `watch` prints for changes, and for the times in which some may be missing.

use serde_json::{Value, json};
use unrouted_core::changes::{Change, Interruption, Missed, News, Object};
use unrouted_core::phrase::count;

use crate::clock;
use crate::watch::events::{Event, EventKind};

pub(super) fn of_news(news: &News) -> Vec<Event> {
    let missed = news.missed.iter().map(of_missed);
    missed.chain(news.changes.iter().map(of_change)).collect()
}

/// An `object-changed` event.
pub(crate) fn of_change(change: &Change) -> Event {
    let message = match change.object {
        Object::Vhost => change.to_string(),
        _ => format!("in vhost {}, {change}", change.vhost),
    };
    let mut fields = json!({
        "time_ms": change.time_ms,
        "vhost": change.vhost,
        "action": change.action,
        "object": change.object.noun().replace(' ', "-"),
    });
    match &change.object {
        Object::Binding { source, binding } => {
            fields["exchange"] = json!(source);
            fields["routing_key"] = json!(binding.key);
            fields["destination"] = json!(binding.destination.name);
            fields["destination_type"] = json!(binding.destination.kind);
            fields["arguments"] = binding.arguments.to_json();
        }
        _ => fields["name"] = json!(change.name()),
    }
    if let Some(user) = &change.user {
        fields["user"] = json!(user);
    }
    if let Some(node) = &change.node {
        fields["node"] = json!(node);
    }
    if !change.reasons.is_empty() {
        fields["reasons"] = json!(change.reasons);
    }
    if change.lacks_detail {
        fields["lacks_detail"] = Value::Bool(true);
    }
    Event::new(change.time_ms / 1000, EventKind::ObjectChanged, message).with_fields(fields)
}

/// `changes-missed` for a span that lasts, and `changes-followed` for one that has ended.
pub(crate) fn of_missed(missed: &Missed) -> Event {
    let node = missed.node.bare();
    let why = missed.why;
    let Some(until_ms) = missed.until_ms else {
        let message = format!(
            "changes on node {node} may be missed from now on: {why}. Until the node is followed \
             again, the history is only as exact as the checks"
        );
        let event = Event::new(missed.from_ms / 1000, EventKind::ChangesMissed, message);
        return event.with_fields(json!(missed));
    };
    let mut message = format!("changes on node {node} are followed from now on");
    if why != Interruption::NotYetFollowed {
        let since = clock::to_rfc3339(missed.from_ms / 1000);
        message += &format!(". Since {since}, some may have been missed: {why}");
    }
    if missed.dropped > 0 {
        let dropped = count(missed.dropped as usize, "event");
        message += &format!(". The watcher dropped at least {dropped}");
    }
    Event::new(until_ms / 1000, EventKind::ChangesFollowed, message).with_fields(json!(missed))
}
