//! The events that say what the repairer did, and what it left.
//!
//! A *job* repairs one exchange, through a *bridge*: a temporary exchange that carries the messages
//! meanwhile.

use serde_json::json;
use unrouted_core::Name;
use unrouted_core::phrase::{agree, count, list, named};
use unrouted_core::plan::Job;

use super::counts::RepairOutcome;
use super::decision::{Left, LeftCause, bindings_of, describe};
use super::gate::{Attempt, Setback};
use crate::watch::events::{Event, EventKind};

pub(super) fn of_left(now: i64, left: &Left) -> Event {
    let message = format!(
        "exchange {} in vhost {}: {}",
        left.exchange, left.vhost, left.why
    );
    Event::new(now, EventKind::RepairLeft, message).with_fields(json!({
        "outcome": left.cause.outcome().id(),
        "cause": left.cause.id(),
        "vhost": left.vhost,
        "exchange": left.exchange,
        "bindings": left.bindings,
    }))
}

pub(super) fn of_attempt(now: i64, attempt: &Attempt) -> Event {
    let job = &attempt.job;
    let (kind, outcome, result) = match &attempt.failure {
        None => (
            EventKind::RepairDone,
            RepairOutcome::Repaired,
            describe_success(job),
        ),
        Some(failure) => {
            let result = format!(
                "the repair could not {failure}. If its bridge (a temporary exchange) was added, \
                 do not delete it. The watcher tries again"
            );
            (EventKind::RepairFailed, RepairOutcome::Failed, result)
        }
    };
    let message = format!("exchange {} in vhost {}: {result}", job.exchange, job.vhost);
    Event::new(now, kind, message).with_fields(json!({
        "outcome": outcome.id(),
        "vhost": job.vhost,
        "exchange": job.exchange,
        "bindings": bindings_of(job),
        "bridge": job.bridge,
        "stopped_members": job.stopped_members,
        "notes": job.notes,
    }))
}

fn describe_success(job: &Job) -> String {
    let mut sentences = Vec::new();
    let bindings = bindings_of(job);
    if bindings.is_empty() {
        sentences.push(format!(
            "removed the bridge (a temporary exchange) {}",
            job.bridge
        ));
    } else if job.resumed {
        sentences.push(format!(
            "finished an earlier repair of {}",
            describe(&bindings)
        ));
    } else {
        sentences.push(format!("repaired {}", describe(&bindings)));
    }

    let neighbours = job
        .rebind
        .iter()
        .filter(|change| change.is_neighbour())
        .count();
    if neighbours > 0 {
        sentences.push(format!(
            "The repair could have broken {}, so it made {} again too",
            count(neighbours, "other binding"),
            agree(neighbours, "that", "those")
        ));
    }
    if !job.withdrawn.is_empty() {
        sentences.push(format!(
            "A client removed {} meanwhile, and the repair did not bring {} back",
            named(
                "binding",
                job.withdrawn.iter().map(|change| &change.binding)
            ),
            agree(job.withdrawn.len(), "it", "them")
        ));
    }
    if !job.stopped_members.is_empty() {
        sentences.push(format!(
            "RabbitMQ was not running on {}. The result is verified on the other nodes, and the \
             watcher checks each node when it is back",
            list(job.stopped_members.iter().map(Name::bare))
        ));
    }
    sentences.join(". ")
}

pub(super) fn of_setback(now: i64, setback: &Setback) -> Event {
    let event = match setback {
        Setback::Refused(why) => {
            let message = format!("the repair was refused, because {why}");
            Event::new(now, EventKind::RepairLeft, message)
                .with_fields(json!({"cause": LeftCause::Guard.id()}))
        }
        Setback::Failed(cause) => {
            let message = format!("the repair failed: {cause}. The watcher tries again");
            Event::new(now, EventKind::RepairFailed, message)
        }
        Setback::Stopped => {
            let message = "the watcher was stopped before its repair had ended. If a bridge (a \
                temporary exchange) is left, do not delete it. The next `watch --repair` or \
                `repair --apply` finishes the repair";
            Event::new(now, EventKind::RepairFailed, message)
        }
    };
    event.with_fields(json!({"outcome": setback.outcome().id()}))
}
