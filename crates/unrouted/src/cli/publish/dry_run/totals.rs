//! Sums up the dry run of a batch: the lines by verdict, and what each queue would get.
//!
//! A *forecast* says where the message of one line would go.

use std::collections::BTreeMap;
use std::io::{self, Write};

use unrouted_core::Name;
use unrouted_core::phrase::{count, list};

use super::forecast::{Forecast, LineVerdict};
use crate::render::verdict::cluster_sentence;
use crate::render::{BAD, DOUBTFUL, paint};

#[derive(Default)]
pub(super) struct DryRunTotals {
    lines_by_verdict: BTreeMap<LineVerdict, usize>,
    /// By vhost, and then by queue.
    queues: BTreeMap<Name, BTreeMap<Name, QueueTotal>>,
}

#[derive(Default)]
struct QueueTotal {
    messages: usize,
    /// Those of the messages whose lines name another queue.
    meant_for_another: usize,
}

impl DryRunTotals {
    pub(super) fn add(&mut self, forecast: &Forecast) {
        self.count_line(forecast.verdict());
        let in_vhost = self.queues.entry(forecast.vhost.clone()).or_default();
        for queue in &forecast.queues {
            let total = in_vhost.entry(queue.clone()).or_default();
            total.messages += 1;
            if forecast.other_queues.contains(queue) {
                total.meant_for_another += 1;
            }
        }
    }

    pub(super) fn count_line(&mut self, verdict: LineVerdict) {
        *self.lines_by_verdict.entry(verdict).or_default() += 1;
    }

    pub(super) fn has_misses(&self) -> bool {
        self.lines_by_verdict.contains_key(&LineVerdict::Missed)
    }

    pub(super) fn worst_verdict(&self) -> LineVerdict {
        let worst = self.lines_by_verdict.keys().max();
        worst.copied().unwrap_or(LineVerdict::Undecided)
    }

    pub(super) fn write(&self, out: &mut dyn Write, cluster: Option<&Name>) -> io::Result<()> {
        let mut parts = Vec::new();
        for (verdict, lines) in &self.lines_by_verdict {
            parts.push(format!("{lines} {}", describe(*verdict)));
        }
        writeln!(
            out,
            "{} {}: {}. Nothing has been sent.{}",
            paint(DOUBTFUL, "PLAN:"),
            count(self.lines_by_verdict.values().sum(), "line"),
            list(parts),
            cluster_sentence(cluster)
        )?;
        for (vhost, in_vhost) in &self.queues {
            for (queue, total) in in_vhost {
                writeln!(
                    out,
                    "  queue {queue} in vhost {vhost} would get {}",
                    total.describe()
                )?;
            }
        }
        Ok(())
    }
}

impl QueueTotal {
    fn describe(&self) -> String {
        let messages = count(self.messages, "message");
        let warning = match (self.meant_for_another, self.messages) {
            (0, _) => return messages,
            (_, 1) => "which is meant for another queue".to_owned(),
            (number, _) => format!("{number} of them meant for another queue"),
        };
        format!("{messages}, {}", paint(BAD, warning))
    }
}

/// Words that follow a number of lines.
fn describe(verdict: LineVerdict) -> &'static str {
    match verdict {
        LineVerdict::Routed => "would be routed",
        LineVerdict::Undecided => "may or may not be routed as intended",
        LineVerdict::Missed => "would not be routed as intended",
        LineVerdict::Unreadable => "could not be read",
    }
}
