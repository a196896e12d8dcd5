//! The text output of `explain --batch`: a line for each miss, and a summary by cause.
//!
//! A *miss* is a line whose explanation has a hint. A *hint* is a reason why a message does not go
//! where it should.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use unrouted_core::explain::{Explanation, HintCause, Question};
use unrouted_core::phrase::count;
use unrouted_core::{Name, Outcome, Scope, Snapshot};

use crate::render::explain::{NO_TABLE_WAS_READ, verdict};
use crate::render::verdict::{cluster_sentence, not_examined};
use crate::render::{BAD, BOLD, paint};

#[derive(Default)]
pub(super) struct BatchSummary {
    pub(super) routed: usize,
    pub(super) unreadable: usize,
    /// An alarm blocks every message, so it is reported once and is no line's cause.
    alarms: BTreeSet<String>,
    /// The lines that have a hint, by the id of their first hint's cause.
    misses: BTreeMap<&'static str, MissesOfOneCause>,
}

struct MissesOfOneCause {
    lines: usize,
    first_line: usize,
    first_message: String,
}

impl BatchSummary {
    /// Counts a line, and writes its verdict if it has a hint.
    pub(super) fn add_and_write_miss(
        &mut self,
        out: &mut dyn Write,
        line_number: usize,
        question: &Question<'_>,
        explanation: &Explanation,
    ) -> io::Result<()> {
        let mut first_hint = None;
        for hint in &explanation.hints {
            if hint.is(HintCause::ResourceAlarm) {
                self.alarms.insert(hint.message.clone());
            } else if first_hint.is_none() {
                first_hint = Some(hint);
            }
        }
        let Some(hint) = first_hint else {
            if explanation.outcome == Outcome::Routed {
                self.routed += 1;
            }
            return Ok(());
        };
        let misses = self
            .misses
            .entry(hint.cause)
            .or_insert_with(|| MissesOfOneCause {
                lines: 0,
                first_line: line_number,
                first_message: hint.message.clone(),
            });
        misses.lines += 1;
        let intended = question.intended.map(Name::from);
        let trace = &explanation.trace;
        let way_in = explanation.way_in.as_ref();
        let target = match way_in.and_then(|way_in| way_in.address.as_ref()) {
            Some(address) => format!("address {}", address.text),
            None => format!("exchange {}, key {}", trace.exchange, trace.routing_key),
        };
        writeln!(
            out,
            "line {line_number}: {target}: {} [{}]",
            verdict(explanation, intended.as_ref()),
            hint.cause
        )
    }

    /// `snapshot` is `None` if only the history was used.
    pub(super) fn write(
        &self,
        out: &mut dyn Write,
        snapshot: Option<&Snapshot>,
        vhost: &Name,
    ) -> io::Result<()> {
        self.write_totals(out, snapshot.and_then(|snapshot| snapshot.cluster.as_ref()))?;
        for alarm in &self.alarms {
            writeln!(out, "{}", paint(BAD, alarm))?;
        }
        let mut commonest_first: Vec<_> = self.misses.iter().collect();
        commonest_first.sort_by_key(|(_, misses)| Reverse(misses.lines));
        for (cause, misses) in commonest_first {
            writeln!(out, "{:>7}  {}", misses.lines, paint(BOLD, cause))?;
            writeln!(
                out,
                "         For example line {}: {}",
                misses.first_line, misses.first_message
            )?;
        }
        if let Some(snapshot) = snapshot {
            let scope = Scope::everything().in_vhost(vhost);
            let omissions = snapshot.coverage().omissions(scope);
            writeln!(out, "{}", not_examined(Vec::new(), &omissions))?;
            if snapshot.nodes.is_empty() {
                writeln!(out, "{NO_TABLE_WAS_READ}")?;
            }
        }
        Ok(())
    }

    fn write_totals(&self, out: &mut dyn Write, cluster: Option<&Name>) -> io::Result<()> {
        let missed: usize = self.misses.values().map(|misses| misses.lines).sum();
        if missed > 0 {
            writeln!(out)?;
        }
        let total = count(self.routed + missed + self.unreadable, "line");
        let total = paint(BOLD, format_args!("{total}:"));
        write!(out, "{total} {} routed as meant, {missed} not", self.routed)?;
        if self.unreadable > 0 {
            let unreadable = format!(", {} could not be read", self.unreadable);
            write!(out, "{}", paint(BAD, unreadable))?;
        }
        writeln!(out, ".{}", cluster_sentence(cluster))
    }
}
