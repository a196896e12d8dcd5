//! Two bindings that share one entry in the table that routes them, so that removing either kills the other.

use super::subject::grouped;
use super::{Rule, Subject};
use crate::model::finding::Finding;
use crate::model::topology::{Binding, ExchangeType};

pub(super) const RULE: Rule = Rule {
    id: "twin-bindings",
    check,
};

fn check(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut report = |source, twins: &[&Binding], why: &str, advice: &str| {
        let message = format!(
            "{} bindings to {} share {why}: removing one leaves the others listed and dead",
            twins.len(),
            twins[0].destination
        );
        findings.extend((twins.len() > 1).then(|| {
            subject
                .warning(&RULE, message, advice)
                .at_binding(source, twins[0])
        }));
    };
    if subject
        .snapshot
        .nodes
        .iter()
        .any(|node| node.layout.index_drops_arguments)
    {
        let bindings = subject.bindings_of(&[ExchangeType::Direct, ExchangeType::Fanout]);
        for ((source, _), twins) in
            grouped(bindings.map(|(source, binding)| ((source, binding.link()), binding)))
        {
            report(
                source,
                &twins,
                "a key, and on Khepri before 4.2 one row of the index",
                "Upgrade to 4.2, or run `unrouted repair` after removing one.",
            );
        }
    }
    let bindings = subject.bindings_of(&[ExchangeType::ConsistentHash]);
    for ((source, _), twins) in
        grouped(bindings.map(|(source, binding)| ((source, &binding.destination), binding)))
    {
        report(
            source,
            &twins,
            "its place in the hash ring",
            "Bind each queue once. Run `unrouted repair` after removing one.",
        );
    }
    findings
}
