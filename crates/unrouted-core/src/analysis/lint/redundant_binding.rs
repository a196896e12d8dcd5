//! A binding whose every key other bindings already take to the same destination.

use foldhash::{HashMap, HashSet};

use super::{Rule, Subject};
use crate::model::finding::{Finding, Severity};
use crate::model::phrase::list;
use crate::model::topology::{Binding, Destination, ExchangeType};
use crate::model::value::Table;
use crate::routing::keyset::{Answer, Keys, Query, Verdict};
use crate::routing::route::topic::{is_wildcard, prefixes, words};

pub(super) const RULE: Rule = Rule {
    id: "redundant-binding",
    check,
};

/// Being only advice, the rule gives up where it would slow a check down.
const MOST_COVERS: usize = 200;
const MOST_PROOFS: usize = 20_000;
const MOST_UNDECIDED: usize = 3;

fn check(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let (mut findings, mut proofs, mut undecided) = (Vec::new(), 0, 0);
    for (source, bindings) in &subject.vhost.bindings {
        // What covers a binding on paper may be dead, and then the binding is needed.
        if subject.router.kind(source) != Some(ExchangeType::Topic)
            || subject
                .audit
                .faults
                .iter()
                .any(|fault| fault.exchange == *source)
        {
            continue;
        }
        let mut wild = HashMap::<&Destination, HashMap<&[u8], Vec<&Binding>>>::default();
        for (binding, start) in bindings
            .iter()
            .filter_map(|binding| Some((binding, literal_start(&binding.key)?)))
        {
            wild.entry(&binding.destination)
                .or_default()
                .entry(start)
                .or_default()
                .push(binding);
        }
        let mut redundant = HashSet::<&Binding>::default();
        // From the end, so that of two equal patterns the plainer stays.
        for binding in bindings.iter().rev() {
            let Some(by_start) = wild.get(&binding.destination) else {
                continue;
            };
            let keys = Keys::Pattern(binding.key.clone());
            let starts = [&b""[..]]
                .into_iter()
                .chain(prefixes(&binding.key).filter(|start| !start.is_empty()));
            let mut near = starts
                .filter_map(|start| by_start.get(start))
                .flatten()
                .copied();
            let covers: Vec<&Binding> = near
                .by_ref()
                .take(MOST_COVERS)
                .filter(|other| *other != binding && !redundant.contains(other))
                .filter(|other| keys.may_overlap(&Keys::Pattern(other.key.clone())))
                .collect();
            if near.next().is_some() {
                subject.give_up(&RULE);
            }
            if covers.is_empty() {
                continue;
            }
            if proofs == MOST_PROOFS || undecided == MOST_UNDECIDED {
                subject.give_up(&RULE);
                continue;
            }
            proofs += 1;
            match uncovered(keys, &covers) {
                Answer::Found(_) => {}
                Answer::Undecided(_) => {
                    undecided += 1;
                    subject.give_up(&RULE);
                }
                Answer::Nothing => {
                    let message = format!(
                        "binding {binding} is redundant: {} already takes every such key there",
                        list(covers.iter().map(|cover| &cover.key))
                    );
                    let advice = "It can be removed without any effect, unless its owner unbinds the others.";
                    findings.push(
                        subject
                            .finding(&RULE, Severity::Info, message, advice)
                            .at_binding(source, binding),
                    );
                    redundant.insert(binding);
                }
            }
        }
    }
    findings
}

/// The words before a pattern's first wildcard, if it has one.
fn literal_start(pattern: &[u8]) -> Option<&[u8]> {
    let literal = pattern
        .iter()
        .any(|byte| b"*#".contains(byte))
        .then(|| words(pattern).position(is_wildcard))??;
    Some(
        literal
            .checked_sub(1)
            .and_then(|last| prefixes(pattern).nth(last))
            .unwrap_or_default(),
    )
}

fn uncovered(keys: Keys, covers: &[&Binding]) -> Answer {
    let headers = Table::default();
    let mut query = Query::new(keys, &headers);
    let covered = query.union(covers.iter().map(|cover| Keys::Pattern(cover.key.clone())));
    query.find(|matched| {
        if matched.has(covered) {
            Verdict::Fine
        } else {
            Verdict::Witness
        }
    })
}
