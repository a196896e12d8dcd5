//! The rule `queue-loses-messages`: one finding for each row of the table of losses.

use std::collections::{BTreeMap, BTreeSet};

use super::Report;
use crate::analysis::losses::{Loss, Losses};
use crate::model::coverage::{Omission, OmissionKind};
use crate::model::finding::{Finding, Severity};
use crate::model::ignore::{Entry, entry_for_only};
use crate::model::name::Name;
use crate::model::phrase::{agree, count, list};
use crate::model::rule::{Cause, Rule};
use crate::model::snapshot::Snapshot;
use crate::model::topology::Destination;

/// How old the losses can be.
#[derive(Clone, Copy)]
enum Age<'a> {
    /// All that the broker's counters hold.
    Any(&'a Losses),
    /// A watcher counted them in about this many minutes.
    Recent(usize),
}

impl Report {
    /// Adds what the snapshot's counters show.
    pub(super) fn add_counted_losses(&mut self, snapshot: &Snapshot) {
        let Some((_, last_read)) = snapshot.queue_counters.last() else {
            return;
        };
        let losses = Losses::of_queues(snapshot);
        self.add_losses(&losses, &last_read.counted_nodes(), Age::Any(&losses));
    }

    /// Adds what a watcher has counted in about the last `minutes`. It now counts the queues on
    /// `counted_nodes`.
    pub fn add_recent_losses(&mut self, losses: &Losses, counted_nodes: &[Name], minutes: usize) {
        self.add_losses(losses, counted_nodes, Age::Recent(minutes));
    }

    fn add_losses(&mut self, losses: &Losses, counted_nodes: &[Name], age: Age<'_>) {
        if !counted_nodes.is_empty() {
            let kind = OmissionKind::QueueLosses;
            self.not_examined.retain(|omission| !omission.is(kind));
            if !losses.complete {
                let omission = Omission::new(kind, "some losses inside queues");
                self.not_examined.push(omission);
            }
        }
        self.notes.extend_from_slice(&losses.lacks);

        let mut ignored = BTreeMap::<&Entry, Vec<&Loss>>::new();
        let mut findings = Vec::new();
        for loss in &losses.losses {
            let vhost = loss.vhost.as_ref();
            match self
                .ignores
                .entry_for_loss(vhost, loss.queue.as_ref(), loss.reason.id())
            {
                Some(entry) => ignored.entry(entry).or_default().push(loss),
                None => findings.push(finding(loss, age)),
            }
        }
        for (entry, rows) in ignored {
            self.counts.ignored += rows.len();
            self.notes.push(note_on_ignored(entry, &rows));
        }
        self.add(findings, Vec::new());
    }
}

fn finding(loss: &Loss, age: Age<'_>) -> Finding {
    let at_least = if loss.at_least { "at least " } else { "" };
    let lost = match loss.count {
        // The clause that follows is in the plural.
        1 => format!("messages, {at_least}1 in all"),
        many => format!("{at_least}{}", count(many as usize, "message")),
    };
    let vhost = loss.vhost.clone().unwrap_or_default();
    let mut advice = loss.advice.clone();
    let message = match &loss.queue {
        Some(queue) => {
            let entry = entry_for_only(&vhost, queue, loss.reason.id());
            advice = format!("{advice} If this loss is meant, add --ignore '{entry}'.");
            format!("queue {queue} has lost {lost}: {}", loss.message)
        }
        None => format!(
            "queues that cannot be named have lost {lost}: {}",
            loss.message
        ),
    };
    let rule = Rule::QueueLosesMessages;
    let cause = Cause::from_id(loss.reason.id()).unwrap_or(Cause::Unexplained);
    let mut finding =
        Finding::new(rule, Severity::Warning, &vhost, message, advice).with_cause(cause);
    if let Some(queue) = &loss.queue {
        finding = finding.at_destination(&Destination::queue(queue.clone()));
    }
    finding.exchange.clone_from(&loss.exchange);
    finding.count = Some(loss.count);
    if let Some(setting) = &loss.setting {
        finding.details.push(match age {
            Age::Any(_) => format!("The queue now has {setting}."),
            Age::Recent(_) => format!("At the latest loss, the queue had {setting}."),
        });
    }
    finding.details.push(match age {
        Age::Any(losses) => format!("This is what was lost {}.", losses.period),
        Age::Recent(minutes) => format!(
            "This is what was counted in about the last {}.",
            count(minutes, "minute")
        ),
    });
    finding
}

fn note_on_ignored(entry: &Entry, rows: &[&Loss]) -> String {
    let mut total = 0_usize;
    let mut places = BTreeSet::new();
    for loss in rows {
        total = total.saturating_add(loss.count as usize);
        places.insert(match (&loss.queue, &loss.vhost) {
            (Some(queue), Some(vhost)) => format!("queue {queue} of vhost {vhost}"),
            _ => "queues that cannot be named".into(),
        });
    }
    format!(
        "{} in {} {} ignored, because of {entry}",
        count(total, "lost message"),
        list(places),
        agree(total, "is", "are")
    )
}
