//! Leaves findings out of a report, and says so: those that the user ignores, and those that only
//! describe how a framework works.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::finding::Finding;
use crate::model::frameworks::Purpose;
use crate::model::ignore::{Entry, Ignores, Subject};
use crate::model::name::Name;
use crate::model::phrase::{agree, count};
use crate::model::rule::{Cause, Rule};
use crate::model::topology::DestinationKind;

/// How many findings were left out for each reason.
#[derive(Clone, Debug, Default)]
pub(super) struct LeftOut {
    /// By the entry, and the rule of the findings.
    by_entry: BTreeMap<(Entry, &'static str), usize>,
    by_framework: BTreeMap<&'static str, usize>,
    /// The rules that did not run, each with the entry that ignores it.
    skipped: BTreeSet<(Rule, Entry)>,
}

impl LeftOut {
    pub(super) fn add_ignored(&mut self, entry: &Entry, finding: &Finding) {
        if !entry.is_plain() {
            *self
                .by_entry
                .entry((entry.clone(), finding.rule))
                .or_default() += 1;
        }
    }

    pub(super) fn add_skipped(&mut self, ignores: &Ignores, rule: Rule, vhost: &Name) {
        let entry = ignores.entry_for(Subject {
            rule: rule.id(),
            vhost: Some(vhost),
            ..Subject::default()
        });
        self.skipped
            .extend(entry.map(|entry| (rule, entry.clone())));
    }

    /// Whether a framework means it to be so. Such a finding is counted.
    pub(super) fn takes_as_meant(&mut self, finding: &Finding) -> bool {
        let Some(framework) = framework_that_means(finding) else {
            return false;
        };
        *self.by_framework.entry(framework).or_default() += 1;
        true
    }

    pub(super) fn notes(&self) -> Vec<String> {
        let findings = |number| {
            format!(
                "{} {}",
                count(number, "finding"),
                agree(number, "is", "are")
            )
        };
        let mut notes = Vec::new();
        for ((entry, rule), number) in &self.by_entry {
            notes.push(format!(
                "{} ignored ({rule}), because of {entry}",
                findings(*number)
            ));
        }
        for (rule, entry) in &self.skipped {
            let why = if entry.is_plain() {
                "it is ignored".into()
            } else {
                format!("of {entry}")
            };
            notes.push(format!("rule {} did not run, because {why}", rule.id()));
        }
        for (framework, number) in &self.by_framework {
            notes.push(format!(
                "{} left out, because that is how {framework} uses its own exchanges and queues",
                findings(*number)
            ));
        }
        notes
    }
}

/// A damaged routing table is never meant, whoever owns the exchange.
fn framework_that_means(finding: &Finding) -> Option<&'static str> {
    let of_exchange = |purpose: Purpose| {
        purpose.framework_of(DestinationKind::Exchange, finding.exchange.as_ref()?)
    };
    match Rule::from_id(finding.rule)? {
        Rule::LeakyHop => of_exchange(Purpose::DelayStep),
        Rule::DeadEndExchange => of_exchange(Purpose::MayGoUnheard),
        Rule::LosingMessages if finding.has_cause(Cause::NoMatchingBinding) => {
            of_exchange(Purpose::MayGoUnheard)
        }
        Rule::QueueLosesMessages => {
            let queue = finding.destination.as_ref()?;
            Purpose::MayGoUnheard.framework_of(DestinationKind::Queue, queue)
        }
        _ => None,
    }
}
