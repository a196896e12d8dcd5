//! Keeps each loss for as long as checks report it.

use std::collections::VecDeque;

use unrouted_core::losses::{Loss, Losses, Period};
use unrouted_core::{Name, Report};

use crate::watch::recent_traffic::DIAGNOSIS_SECONDS;

/// The losses of the last minutes, for one check.
pub(in crate::watch) struct RecentLosses {
    table: Losses,
    counted_nodes: Vec<Name>,
}

impl RecentLosses {
    pub(in crate::watch) fn add_to(&self, report: &mut Report) {
        let minutes = DIAGNOSIS_SECONDS as usize / 60;
        report.add_recent_losses(&self.table, &self.counted_nodes, minutes);
    }
}

/// The losses of one read.
struct DatedLosses {
    time: f64,
    rows: Vec<Loss>,
    was_checked: bool,
}

#[derive(Default)]
pub(super) struct LastMinutes {
    /// Oldest first.
    reads: VecDeque<DatedLosses>,
}

impl LastMinutes {
    pub(super) fn add(&mut self, now: f64, rows: Vec<Loss>) {
        if rows.is_empty() {
            return;
        }
        // While checks fail, nothing is removed, so the rows are joined with those that wait.
        match self.reads.back_mut() {
            Some(last) if !last.was_checked => {
                last.rows.extend(rows);
                last.rows = table(std::mem::take(&mut last.rows), Vec::new()).losses;
                last.time = now;
            }
            _ => self.reads.push_back(DatedLosses {
                time: now,
                rows,
                was_checked: false,
            }),
        }
    }

    /// The losses that a check at `now` reports. Each is in at least one check, however late.
    pub(super) fn for_check(
        &mut self,
        now: f64,
        lacks: Vec<String>,
        counted_nodes: Vec<Name>,
    ) -> RecentLosses {
        self.reads
            .retain(|losses| !losses.was_checked || now - losses.time < DIAGNOSIS_SECONDS);
        let mut rows = Vec::new();
        for losses in &mut self.reads {
            losses.was_checked = true;
            rows.extend_from_slice(&losses.rows);
        }
        RecentLosses {
            table: table(rows, lacks),
            counted_nodes,
        }
    }
}

fn table(rows: Vec<Loss>, lacks: Vec<String>) -> Losses {
    Losses::new(rows, Period::default(), lacks, Vec::new())
}
