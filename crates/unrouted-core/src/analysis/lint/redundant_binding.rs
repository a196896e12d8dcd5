//! Finds topic bindings whose keys all reach the same destination through other bindings.
//!
//! A *pattern* is a binding key with a wildcard. A *proof* is one search for a key that only the
//! binding in question matches. If there is no such key, the binding is redundant.

use foldhash::{HashMap, HashSet};

use super::context::LintContext;
use crate::model::finding::{Finding, Severity};
use crate::model::name::Name;
use crate::model::phrase::{agree, list};
use crate::model::rule::Rule;
use crate::model::topology::{Binding, Destination, ExchangeType};
use crate::model::value::Table;
use crate::routing::keyset::{KeySearch, KeyVerdict, Keys, Query};
use crate::routing::route::topic::{is_wildcard, prefixes, words};

// The rule is only advice, so it stops at limits that keep a check fast.
const MAX_CANDIDATES: usize = 200;
const MAX_PROOFS: usize = 20_000;
const MAX_UNDECIDED_PROOFS: usize = 3;

const ADVICE: &str = "You can remove this binding. Keep it if the other bindings may be removed \
                      later.";

/// One destination's bindings that have a wildcard, by the words before their first wildcard.
type PatternsByPrefix<'a> = HashMap<&'a [u8], Vec<&'a Binding>>;

pub(super) fn check(context: &LintContext<'_, '_>) -> Vec<Finding> {
    let mut search = RedundancySearch {
        context,
        findings: Vec::new(),
        proofs_tried: 0,
        proofs_undecided: 0,
    };
    for (source, bindings) in &context.vhost.bindings {
        if context.router.kind(source) != Some(ExchangeType::Topic) {
            continue;
        }
        // On a damaged exchange the other bindings may be dead, and then this one is needed.
        let is_damaged = context
            .audit
            .faults
            .iter()
            .any(|fault| fault.exchange == *source);
        if !is_damaged {
            search.check_exchange(source, bindings);
        }
    }
    search.findings
}

struct RedundancySearch<'s, 'c, 'a> {
    context: &'s LintContext<'c, 'a>,
    findings: Vec<Finding>,
    proofs_tried: usize,
    proofs_undecided: usize,
}

impl RedundancySearch<'_, '_, '_> {
    fn check_exchange(&mut self, source: &Name, bindings: &[Binding]) {
        let patterns_by_destination = index_patterns(bindings);
        let mut redundant = HashSet::<&Binding>::default();
        // Backwards, so that of two equivalent patterns the simpler one is kept.
        for binding in bindings.iter().rev() {
            let Some(patterns) = patterns_by_destination.get(&binding.destination) else {
                continue;
            };
            let mut others = self.overlapping(binding, patterns);
            // A binding that is already reported may be removed, so it cannot stand in for this
            // one.
            others.retain(|other| !redundant.contains(other));
            if !others.is_empty() && self.prove_redundant(binding, &others) {
                let finding = describe(self.context, binding, &others);
                self.findings.push(finding.at_binding(source, binding));
                redundant.insert(binding);
            }
        }
    }

    /// The other patterns that may match some of the binding's keys.
    fn overlapping<'b>(
        &self,
        binding: &Binding,
        patterns: &PatternsByPrefix<'b>,
    ) -> Vec<&'b Binding> {
        // The candidates are the patterns whose words before the first wildcard begin this key. The
        // empty prefix finds those that start with a wildcard.
        let nonempty_prefixes = prefixes(&binding.key).filter(|prefix| !prefix.is_empty());
        let all_prefixes = std::iter::once(&b""[..]).chain(nonempty_prefixes);
        let candidates = all_prefixes
            .filter_map(|prefix| patterns.get(prefix))
            .flatten();

        let keys = keys_of(binding);
        let mut overlapping = Vec::new();
        for (position, &other) in candidates.enumerate() {
            if position == MAX_CANDIDATES {
                self.mark_unfinished();
                break;
            }
            if other != binding && keys.may_overlap(&keys_of(other)) {
                overlapping.push(other);
            }
        }
        overlapping
    }

    /// Whether the others match every key of the binding. False if that cannot be decided.
    fn prove_redundant(&mut self, binding: &Binding, others: &[&Binding]) -> bool {
        if self.proofs_tried == MAX_PROOFS || self.proofs_undecided == MAX_UNDECIDED_PROOFS {
            self.mark_unfinished();
            return false;
        }
        self.proofs_tried += 1;
        match find_key_only_of(binding, others) {
            KeySearch::Nothing => true,
            KeySearch::Found(_) => false,
            KeySearch::Undecided(_) => {
                self.proofs_undecided += 1;
                self.mark_unfinished();
                false
            }
        }
    }

    fn mark_unfinished(&self) {
        self.context.mark_unfinished(&[Rule::RedundantBinding]);
    }
}

fn index_patterns(bindings: &[Binding]) -> HashMap<&Destination, PatternsByPrefix<'_>> {
    let mut index = HashMap::<&Destination, PatternsByPrefix<'_>>::default();
    for binding in bindings {
        if let Some(prefix) = words_before_wildcard(&binding.key) {
            let patterns = index.entry(&binding.destination).or_default();
            patterns.entry(prefix).or_default().push(binding);
        }
    }
    index
}

/// `None` if the key has no wildcard.
fn words_before_wildcard(key: &[u8]) -> Option<&[u8]> {
    // Most keys have no wildcard, and this test is cheaper than splitting them into words.
    if !key.iter().any(|byte| b"*#".contains(byte)) {
        return None;
    }
    match words(key).position(is_wildcard)? {
        0 => Some(b""),
        literal_words => prefixes(key).nth(literal_words - 1),
    }
}

fn keys_of(binding: &Binding) -> Keys {
    Keys::Pattern(binding.key.clone())
}

/// Searches for a key that the binding matches and none of the others does.
fn find_key_only_of(binding: &Binding, others: &[&Binding]) -> KeySearch {
    let no_headers = Table::default();
    let mut query = Query::new(keys_of(binding), &no_headers);
    let keys_of_others = query.union(others.iter().map(|other| keys_of(other)));
    // The search stops at the first key that is judged a `Witness`.
    query.find(|matched| {
        if matched.has(keys_of_others) {
            KeyVerdict::Fine
        } else {
            KeyVerdict::Witness
        }
    })
}

fn describe(context: &LintContext<'_, '_>, binding: &Binding, others: &[&Binding]) -> Finding {
    let message = format!(
        "binding {binding} is redundant: {} {} already {} all of its keys to the same destination",
        agree(others.len(), "binding", "bindings"),
        list(others.iter().map(|other| &other.key)),
        agree(others.len(), "routes", "route")
    );
    context.finding(Rule::RedundantBinding, Severity::Info, message, ADVICE)
}
