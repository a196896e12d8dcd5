//! A binding to another exchange that passes on keys which that exchange routes nowhere: all of them, or some.

use super::{Rule, Subject};
use crate::model::finding::{Finding, Severity};
use crate::model::topology::ExchangeType;
use crate::model::value::Table;
use crate::routing::keyset::{Answer, Goal, Keys, Network, Query};

pub(super) const IMPASSABLE: Rule = Rule {
    id: "impassable-hop",
    check,
};
/// Reported by the other's search.
pub(super) const LEAKY: Rule = Rule {
    id: "leaky-hop",
    check: |_| Vec::new(),
};

/// Being only advice, the rules give up where they would slow a check down.
const MOST_BINDINGS: usize = 2_000_000;
const MOST_UNDECIDED: usize = 3;

fn check(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let (network, headers) = (Network::declared(subject.router), Table::default());
    let (mut findings, mut examined, mut undecided) = (Vec::new(), 0, 0);
    for (source, hop) in subject
        .vhost
        .all_bindings()
        .filter(|(_, binding)| !binding.destination.is_queue())
    {
        let (kind, target) = (subject.router.kind(source), &hop.destination.name);
        let behind = network.downstream([target.clone()]);
        examined += behind
            .iter()
            .map(|exchange| 1 + subject.vhost.bindings_from(exchange).len())
            .sum::<usize>();
        if examined > MOST_BINDINGS || undecided >= MOST_UNDECIDED {
            subject.give_up(&IMPASSABLE);
            subject.give_up(&LEAKY);
            break;
        }
        let reads_headers = behind
            .iter()
            .any(|exchange| subject.router.kind(exchange) == Some(ExchangeType::Headers));
        if kind.is_none()
            || reads_headers
            || !subject.router.knows(target)
            || subject.is_dead_end(target)
        {
            continue;
        }
        let mut query = Query::new(Keys::of(kind, hop), &headers);
        let onward = query.slice(network, target, Goal::AnyQueueBut(&[]));
        let finding = match query.reaching(&onward) {
            Answer::Nothing => {
                let message = format!(
                    "no key can pass the binding {hop}: whatever it matches, {target} routes to no queue"
                );
                subject.warning(
                    &IMPASSABLE,
                    message,
                    "A message keeps its key at every hop, so both exchanges must match the same key.",
                )
            }
            Answer::Found(_)
                if matches!(kind, Some(ExchangeType::Topic | ExchangeType::Direct)) =>
            {
                let whole = query.slice(network, source, Goal::AnyQueueBut(&[]));
                let answer = query.missing(&whole);
                if matches!(answer, Answer::Undecided(_)) {
                    undecided += 1;
                    subject.give_up(&LEAKY);
                }
                let Some(key) = answer.found() else { continue };
                let message =
                    format!("keys such as {key} pass the binding {hop} and then reach no queue");
                let advice = format!(
                    "The match keeps them from this exchange's alternate. If they matter, give {target} one."
                );
                Finding {
                    witness_key: Some(key),
                    ..subject.finding(&LEAKY, Severity::Info, message, advice)
                }
            }
            Answer::Found(_) => continue,
            Answer::Undecided(_) => {
                undecided += 1;
                subject.give_up(&IMPASSABLE);
                subject.give_up(&LEAKY);
                continue;
            }
        };
        findings.push(finding.at_binding(source, hop));
    }
    findings
}
