//! Whatever is published to an exchange that leads to no queue is unroutable.
//!
//! An exchange whose subscribers come and go looks like this between them, so it takes a binding that shows an
//! intent to make it a warning.

use super::{Rule, Subject};
use crate::model::finding::{Finding, Severity};
use crate::model::name::Name;

pub(super) const RULE: Rule = Rule {
    id: "dead-end-exchange",
    check,
};

fn check(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let mut fed: Vec<&Name> = subject
        .vhost
        .all_bindings()
        .filter(|(_, b)| !b.destination.is_queue())
        .map(|(_, b)| &b.destination.name)
        .collect();
    // Their own rules report these.
    let mut nets: Vec<&Name> = subject
        .alternates
        .iter()
        .map(|(_, alternate, _)| *alternate)
        .chain(subject.dead_letters.iter().map(|t| t.exchange))
        .collect();
    fed.sort();
    nets.sort();
    let finding = |name: &Name| {
        let (severity, why) = match (
            fed.binary_search(&name).is_ok(),
            subject.vhost.bindings.contains_key(name),
        ) {
            (true, _) => (Severity::Warning, "though other exchanges route into it"),
            (false, true) => (Severity::Warning, "since its bindings end at exchanges"),
            (false, false) if name.is_empty() || name.starts_with(b"amq.") => return None,
            (false, false) => (Severity::Info, "since it has no bindings"),
        };
        let message = format!("exchange {name} leads to no queue, {why}");
        Some(
            subject
                .finding(
                    &RULE,
                    severity,
                    message,
                    "Bind a queue, or delete the exchange so that a publish to it fails loudly.",
                )
                .at_exchange(name),
        )
    };
    subject
        .vhost
        .exchanges
        .keys()
        .filter(|name| subject.is_dead_end(name) && nets.binary_search(name).is_err())
        .filter_map(finding)
        .collect()
}
