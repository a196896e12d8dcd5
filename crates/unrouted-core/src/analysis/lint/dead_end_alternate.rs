//! An alternate exchange from which no queue can be reached catches nothing.

use super::subject::{grouped, named};
use super::{Rule, Subject};
use crate::model::finding::Finding;

pub(super) const RULE: Rule = Rule {
    id: "dead-end-alternate",
    check,
};

fn check(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let dead_ends = subject
        .alternates
        .iter()
        .filter(|(_, alternate, _)| subject.is_dead_end(alternate));
    let finding = |(alternate, exchanges): (_, Vec<_>)| {
        let message = format!(
            "the alternate exchange {alternate} of {} leads to no queue, so unroutable messages are dropped",
            named("exchange", &exchanges)
        );
        let advice = "Bind a queue to it. As an alternate, the default exchange does not route by queue name.";
        subject
            .warning(&RULE, message, advice)
            .at_exchange(exchanges[0])
    };
    grouped(dead_ends.map(|(exchange, alternate, _)| (*alternate, *exchange)))
        .into_iter()
        .map(finding)
        .collect()
}
