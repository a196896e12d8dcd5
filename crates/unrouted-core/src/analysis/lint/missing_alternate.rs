//! An alternate exchange that does not exist catches nothing, and the broker does not say so.

use super::subject::{grouped, named};
use super::{Rule, Subject};
use crate::model::finding::Finding;

pub(super) const RULE: Rule = Rule {
    id: "missing-alternate",
    check,
};

fn check(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let missing = subject
        .alternates
        .iter()
        .filter(|(_, alternate, _)| !subject.router.knows(alternate));
    let groups = grouped(
        missing.map(|(exchange, alternate, origin)| ((*alternate, origin.to_string()), *exchange)),
    );
    let finding = |((alternate, origin), exchanges): ((_, String), Vec<_>)| {
        let message = format!(
            "the alternate exchange {alternate} of {} (set by {origin}) does not exist, so unroutable messages are dropped",
            named("exchange", &exchanges)
        );
        let finding = subject
            .warning(
                &RULE,
                message,
                "Declare it, usually as a fanout, and bind a queue to it.",
            )
            .at_exchange(exchanges[0]);
        Finding {
            details: subject.unless_unexported(subject.vhost.known.exchanges),
            ..finding
        }
    };
    groups.into_iter().map(finding).collect()
}
