//! Says a warning once, with a count, if many exchanges of a vhost have it.

use std::collections::{BTreeMap, BTreeSet};

use unrouted_core::phrase::{count, named};
use unrouted_core::{Finding, Name, Rule, Severity};

/// A warning is shown for each exchange if no more than this many have it.
const MAX_EXCHANGES: usize = 3;

/// Of a repeated warning, keeps the first finding, and adds a line about the others to it.
pub(super) fn say_once(findings: &[&Finding]) -> Vec<Finding> {
    let mut repeats = BTreeMap::<_, Vec<&Finding>>::new();
    for finding in findings.iter().filter(|it| can_be_repeated(it)) {
        repeats.entry(kind_of(finding)).or_default().push(finding);
    }
    repeats.retain(|_, alike| exchanges_of(alike).len() > MAX_EXCHANGES);

    let mut shown = Vec::new();
    for &finding in findings {
        match repeats.get(&kind_of(finding)) {
            Some(alike) if can_be_repeated(finding) => {
                if std::ptr::eq(alike[0], finding) {
                    shown.push(with_line_about(finding, &alike[1..]));
                }
            }
            _ => shown.push(finding.clone()),
        }
    }
    shown
}

/// An error is always shown. So is a loss, because each has its own figures.
fn can_be_repeated(finding: &Finding) -> bool {
    finding.severity == Severity::Warning
        && finding.exchange.is_some()
        && finding.count.is_none()
        && !finding.has_rule(Rule::LosingMessages)
}

/// One rule can have several kinds of finding, and each kind has its own advice.
fn kind_of(finding: &Finding) -> (&Name, &str, &str) {
    (&finding.vhost, finding.rule, &finding.advice)
}

fn exchanges_of<'f>(findings: &[&'f Finding]) -> BTreeSet<&'f Name> {
    findings.iter().flat_map(|it| &it.exchange).collect()
}

fn with_line_about(first: &Finding, others: &[&Finding]) -> Finding {
    let mut finding = first.clone();
    finding.details.push(format!(
        "This vhost has {} of this kind, at {}. Add --all to see each.",
        count(others.len(), "more finding"),
        named("exchange", exchanges_of(others))
    ));
    finding
}
