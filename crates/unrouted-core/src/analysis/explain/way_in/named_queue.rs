//! What happens when an address makes the broker look up or declare a queue before it publishes.

use super::address::{QueueUse, Translated};
use super::destination;
use super::obstacle::Obstacle;
use crate::analysis::explain::hints::HintCause;
use crate::analysis::explain::{Explainer, Question};
use crate::model::name::Name;
use crate::model::phrase::list;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Destination, Queue, Vhost};
use crate::model::value::{Table, Value};

/// Arguments that a declaration must repeat (`rabbit_amqqueue:assert_args_equivalence`).
const COMPARED_ARGUMENTS: [&str; 9] = [
    "x-dead-letter-exchange",
    "x-dead-letter-routing-key",
    "x-expires",
    "x-max-length",
    "x-max-length-bytes",
    "x-max-priority",
    "x-message-ttl",
    "x-overflow",
    "x-single-active-consumer",
];

#[derive(Default)]
pub(super) struct NamedQueue {
    pub(super) note: Option<String>,
    pub(super) obstacle: Option<Obstacle>,
    /// The snapshot with the queue that the address creates, so that policies apply to it.
    pub(super) snapshot_after: Option<Snapshot>,
}

/// An existing queue is compared with the declaration that the address causes. A missing queue is
/// either a refusal, or is added to a copy of the snapshot. If the queues were not read, the result
/// is empty.
pub(super) fn examine(
    explainer: &Explainer<'_>,
    question: &Question<'_>,
    translated: &Translated,
) -> NamedQueue {
    let name = &translated.key;
    let mut result = NamedQueue::default();
    // A direct reply goes to a client, and needs no queue.
    if translated.queue_use == QueueUse::Nothing || name.starts_with(b"amq.rabbitmq.reply-to.") {
        return result;
    }
    let Some(prepared) = explainer.prepared(question.vhost) else {
        return result;
    };
    let vhost = prepared.topology();
    if let Some(queue) = vhost.queues.get(name) {
        return redeclare(vhost, queue, translated);
    }
    let may_be_unread = vhost.has(&Destination::queue(name.clone())).is_none();
    if may_be_unread {
        return result;
    }
    if translated.queue_use == QueueUse::Requires {
        let message = format!(
            "There is no queue {name} in vhost {}, so the broker refuses the address. Check the \
             name and the vhost, or declare the queue.",
            prepared.name
        );
        result.obstacle = Some(Obstacle::Refusal(HintCause::MissingQueue, message));
    } else if name.starts_with(b"amq.") && translated.queue_use != QueueUse::DeclaresIfMissing {
        let message = format!(
            "The address makes the broker declare queue {name}, but a client may not declare a \
             name that starts with \"amq.\". Check the name."
        );
        result.obstacle = Some(Obstacle::Refusal(HintCause::QueueDeclaration, message));
    } else {
        result.note = Some(format!(
            "There is no queue {name} yet. The broker declares it for this address, so a wrong \
             name gives no error. Check that this is the queue that the consumer reads."
        ));
        let mut snapshot = explainer.snapshot.clone();
        if let Some(vhost) = snapshot.vhosts.get_mut(question.vhost) {
            vhost.queues.insert(name.clone(), new_queue(translated));
        }
        result.snapshot_after = Some(snapshot);
    }
    result
}

fn new_queue(translated: &Translated) -> Queue {
    let mut queue = Queue {
        durable: flag(translated, "durable", true),
        auto_delete: flag(translated, "auto-delete", false),
        exclusive: flag(translated, "exclusive", false),
        arguments: Some(declared_arguments(translated)),
        ready: Some(0),
        consumers: Some(0),
        ..Queue::default()
    };
    if translated.queue_use == QueueUse::DeclaresIfMissing {
        queue.type_name = Some("classic".into());
    }
    queue
}

/// A flag of the declaration that the address causes. STOMP takes it from the header of that name.
/// AMQP 1.0 uses `default`, except for `durable`: the client chooses that, so it is `None`.
fn flag(translated: &Translated, header: &str, default: bool) -> Option<bool> {
    if translated.queue_use != QueueUse::DeclaresFromHeaders {
        return (header != "durable").then_some(default);
    }
    let mut value = translated.frame_headers.get(header);
    if header == "durable" {
        value = value.or(translated.frame_headers.get("persistent"));
    }
    match value.and_then(Value::as_text) {
        Some(text) => Some(text.eq_ignore_ascii_case(b"true")),
        None => Some(default),
    }
}

/// STOMP passes some headers on as the queue's arguments.
fn declared_arguments(translated: &Translated) -> Table {
    let mut arguments = Vec::new();
    for name in COMPARED_ARGUMENTS.into_iter().chain(["x-queue-type"]) {
        let Some(text) = translated.frame_headers.get(name).and_then(Value::as_text) else {
            continue;
        };
        let value = match name {
            // These two are compared, but not passed on.
            "x-overflow" | "x-single-active-consumer" => continue,
            "x-dead-letter-exchange" | "x-dead-letter-routing-key" => Value::text(text.clone()),
            _ => match text.lossy().trim().parse() {
                Ok(number) => Value::Long(number),
                Err(_) => Value::text(text.clone()),
            },
        };
        arguments.push((Name::from(name), value));
    }
    Table::from(arguments).sorted()
}

/// The broker refuses to declare an existing queue with other settings than it has. A known
/// difference is a refusal, and a setting that was not read is a doubt.
fn redeclare(vhost: &Vhost, queue: &Queue, translated: &Translated) -> NamedQueue {
    let mut result = NamedQueue::default();
    if matches!(
        translated.queue_use,
        QueueUse::Requires | QueueUse::DeclaresIfMissing
    ) {
        return result;
    }
    let name = &translated.key;
    let declares = format!("The address makes the broker declare queue {name} again");
    let advice = format!(
        "Publish to {}, which declares nothing.",
        destination::write(&translated.message(), b"amq.topic")
    );
    let mut differences = differing_settings(queue, translated);
    let type_differs = type_differs(vhost, queue, translated);
    if type_differs == Some(true) {
        differences.push("x-queue-type");
    }
    if !differences.is_empty() {
        let message = format!(
            "{declares}, and that fails, because the declaration differs from the queue in {}. \
             {advice}",
            list(differences)
        );
        result.obstacle = Some(Obstacle::Refusal(HintCause::QueueDeclaration, message));
    } else if queue.arguments.is_none() {
        result.obstacle = Some(Obstacle::Doubt(format!(
            "{declares}. That fails if the queue has other arguments, and those were not read. \
             {advice}"
        )));
    } else if type_differs.is_none() {
        result.obstacle = Some(Obstacle::Doubt(format!(
            "{declares}. That fails unless the queue has the default queue type, which was not \
             read. {advice}"
        )));
    } else if translated.queue_use == QueueUse::DeclaresPlain {
        result.note = Some(format!(
            "{declares}. That fails unless the client asks for the same durability as the queue \
             has. The answer assumes that it does. {advice}"
        ));
    }
    result
}

fn differing_settings(queue: &Queue, translated: &Translated) -> Vec<&'static str> {
    let mut differences = Vec::new();
    let flags = [
        ("durable", queue.durable, true),
        ("auto-delete", queue.auto_delete, false),
        ("exclusive", queue.exclusive, false),
    ];
    for (name, actual, default) in flags {
        if let (Some(actual), Some(declared)) = (actual, flag(translated, name, default))
            && actual != declared
        {
            differences.push(name);
        }
    }
    if let Some(actual) = &queue.arguments {
        let declared = declared_arguments(translated);
        for name in COMPARED_ARGUMENTS {
            // As JSON, integers of all widths are equal.
            if actual.get(name).map(Value::to_json) != declared.get(name).map(Value::to_json) {
                differences.push(name);
            }
        }
    }
    differences
}

/// Whether the declaration asks for another queue type than the queue has. `None` if that depends
/// on a default queue type that was not read.
fn type_differs(vhost: &Vhost, queue: &Queue, translated: &Translated) -> Option<bool> {
    let type_in = |arguments: &Table| arguments.get("x-queue-type")?.as_text().cloned();
    let by_argument = queue.arguments.as_ref().and_then(type_in);
    let Some(actual) = queue.type_name.clone().or(by_argument) else {
        // The queue has the default type, whichever that is.
        return Some(false);
    };
    let default = vhost.default_queue_type.clone();
    let default = default.filter(|name| name != "undefined");
    match type_in(&declared_arguments(translated)).or(default) {
        Some(declared) => Some(declared != actual),
        // A node's configuration can change the default, but seldom does.
        None if actual == *"classic" => Some(false),
        None => None,
    }
}
