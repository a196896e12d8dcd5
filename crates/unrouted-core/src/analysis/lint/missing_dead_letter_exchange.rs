//! What is dead-lettered to an exchange that does not exist is dropped.

use super::subject::{grouped, named};
use super::{Rule, Subject};
use crate::model::finding::{Finding, Severity};
use crate::model::name::Name;
use crate::model::topology::Queue;

pub(super) const RULE: Rule = Rule {
    id: "missing-dead-letter-exchange",
    check,
};

fn check(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let missing = subject
        .dead_letters
        .iter()
        .filter(|target| !subject.router.knows(target.exchange));
    // Messages are in it, nobody takes them, and they expire: this is no longer a risk.
    let is_losing = |queue: &&Name| {
        let is_unread = |own: &Queue| own.consumers == Some(0) && own.ready > Some(0);
        subject.vhost.queues.get(*queue).is_some_and(is_unread) && subject.has_ttl(queue)
    };
    let finding = |((exchange, origin), queues): ((_, String), Vec<_>)| {
        let severity = if queues.iter().any(is_losing) {
            Severity::Error
        } else {
            Severity::Warning
        };
        let message = format!(
            "the dead-letter exchange {exchange} of {} (set by {origin}) does not exist, so what is dead-lettered is dropped",
            named("queue", &queues)
        );
        let finding = subject
            .finding(
                &RULE,
                severity,
                message,
                "Declare it and bind a queue to it.",
            )
            .at_exchange(exchange)
            .at_queues(&queues);
        Finding {
            details: subject.unless_unexported(subject.vhost.known.exchanges),
            ..finding
        }
    };
    grouped(missing.map(|target| ((target.exchange, target.origin.to_string()), target.queue)))
        .into_iter()
        .map(finding)
        .collect()
}
