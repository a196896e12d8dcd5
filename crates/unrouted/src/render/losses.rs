//! The table of losses, as text, as Markdown and as JSON.

use std::fmt;
use std::io::{self, Write};

use serde::Serialize;
use unrouted_core::losses::{Loss, Losses, Period};
use unrouted_core::phrase::{agree, count, excerpt, with_commas};
use unrouted_core::{Destination, Ignores, Name};

use super::fleet::Summary;
use super::verdict::{Verdict, cluster_sentence};
use super::{BOLD, DIM, DOUBTFUL, NOTABLE, markdown, paint};
use crate::clock;

/// How many rows the text shows. More would push the first line off the screen.
const MAX_ROWS: usize = 30;
/// How many ignored rows, and how many things that were not counted, the text shows.
const MAX_REMARKS: usize = 10;
const GUTTER: &str = "  ";

/// The time that a table is about.
#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum CoveredPeriod {
    Counters(Period),
    Recorded {
        since: String,
        until: String,
        uncounted: Vec<UncountedSpan>,
    },
}

impl fmt::Display for CoveredPeriod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Counters(period) => period.fmt(f),
            Self::Recorded { since, until, .. } => write!(f, "from {since} to {until}"),
        }
    }
}

/// A part of the period in which a watcher counted nothing, or not everything.
#[derive(Serialize)]
pub(crate) struct UncountedSpan {
    since: String,
    until: String,
    why: String,
}

impl UncountedSpan {
    pub(crate) fn new(since: i64, until: i64, why: String) -> Self {
        Self {
            since: clock::to_rfc3339(since),
            until: clock::to_rfc3339(until),
            why,
        }
    }
}

impl fmt::Display for UncountedSpan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "from {} to {}: {}", self.since, self.until, self.why)
    }
}

#[derive(Serialize)]
pub(crate) struct LossTable {
    pub(crate) complete: bool,
    pub(crate) losses: Vec<Loss>,
    /// The rows that the user has said are meant.
    pub(crate) ignored: Vec<Loss>,
    pub(crate) period: CoveredPeriod,
    pub(crate) lacks: Vec<String>,
    pub(crate) notes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cluster: Option<Name>,
    /// The only vhost that was asked for.
    #[serde(skip)]
    vhost: Option<Name>,
}

impl LossTable {
    pub(crate) fn new(losses: Losses, period: CoveredPeriod, vhost: Option<Name>) -> Self {
        Self {
            complete: losses.complete,
            losses: losses.losses,
            ignored: Vec::new(),
            period,
            lacks: losses.lacks,
            notes: losses.notes,
            cluster: losses.cluster,
            vhost,
        }
    }

    /// Moves the rows that are ignored out of the table.
    pub(crate) fn set_aside(&mut self, ignores: &Ignores) {
        let is_ignored = |loss: &mut Loss| {
            if let (None, Some(vhost), Some(exchange)) = (&loss.queue, &loss.vhost, &loss.exchange)
            {
                return ignores.covers_drops(vhost, exchange);
            }
            ignores.covers_loss(loss.vhost.as_ref(), loss.queue.as_ref(), loss.reason.id())
        };
        self.ignored.extend(self.losses.extract_if(.., is_ignored));

        let rows_before = self.ignored.len();
        let is_meant = |loss: &mut Loss| {
            let queue = loss.queue.clone().map(Destination::queue);
            let place = queue.or_else(|| loss.exchange.clone().map(Destination::exchange));
            place.is_some_and(|place| place.may_go_unheard())
        };
        self.ignored.extend(self.losses.extract_if(.., is_meant));
        if self.ignored.len() > rows_before {
            let note = "the losses of a framework's events and commands are ignored, because \
                        those matter only while somebody listens";
            self.notes.push(note.into());
        }
    }
}

impl Summary for LossTable {
    const TITLE: &str = "Lost messages";

    fn verdict(&self) -> Verdict {
        let mut verdict = self.verdict_without_cluster();
        verdict.text += &cluster_sentence(self.cluster.as_ref());
        verdict
    }

    fn weight(&self) -> [usize; 2] {
        [total(&self.losses), self.lacks.len()]
    }

    fn write_markdown(&self, out: &mut dyn Write, _marks: &str) -> io::Result<()> {
        writeln!(out, "{}", markdown::verdict(&self.verdict()))?;
        if !self.losses.is_empty() {
            writeln!(
                out,
                "\n| Messages | Reason | Where | Why | Setting | What to do |"
            )?;
            writeln!(out, "|--:|---|---|---|---|---|")?;
        }
        for loss in &self.losses {
            let cells = [
                &figure(std::slice::from_ref(loss)),
                loss.reason.id(),
                &place(loss),
                &loss.message,
                loss.setting.as_deref().unwrap_or_default(),
                &loss.advice,
            ];
            writeln!(out, "| {} |", cells.map(markdown::text).join(" | "))?;
        }
        let ignored: Vec<String> = self.ignored.iter().map(in_one_clause).collect();
        markdown::write_remarks(out, "Not counted", &self.lacks)?;
        markdown::write_remarks(out, "Ignored", &ignored)?;
        markdown::write_remarks(out, "Note", &self.notes)
    }

    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{}", self.verdict())?;
        if !self.losses.is_empty() {
            writeln!(out)?;
            write_rows(out, &self.losses)?;
        }

        let ignored: Vec<String> = self.ignored.iter().map(in_one_clause).collect();
        if !(self.lacks.is_empty() && ignored.is_empty() && self.notes.is_empty()) {
            writeln!(out)?;
        }
        write_remarks(out, &paint(DOUBTFUL, "not counted:"), &self.lacks)?;
        write_remarks(out, &paint(NOTABLE, "ignored:"), &ignored)?;
        write_remarks(out, &paint(NOTABLE, "note:"), &self.notes)
    }
}

impl LossTable {
    fn verdict_without_cluster(&self) -> Verdict {
        let period = &self.period;
        let mut scope = String::new();
        if let Some(vhost) = &self.vhost
            && self.losses.iter().all(|loss| loss.vhost.is_some())
        {
            scope = format!(" in vhost {vhost}");
        }
        let mut exception = String::new();
        if !self.ignored.is_empty() {
            exception = format!("apart from {}, ", count(self.ignored.len(), "ignored row"));
        }

        let Some(largest) = self.losses.first() else {
            if self.complete {
                let text = format!("{exception}no message was lost{scope} {period}.");
                return Verdict::good("OK", text);
            }
            let text = format!(
                "{exception}no loss was found{scope} {period}. Not everything could be counted, \
                 so one may have been missed."
            );
            return Verdict::doubtful("Incomplete", text);
        };
        let mut messages = count(total(&self.losses), "message");
        if !self.complete || self.losses.iter().any(|loss| loss.at_least) {
            messages.insert_str(0, "at least ");
        }
        let text = if self.losses.len() == 1 {
            let what = format!("{} ({})", place(largest), largest.reason.id());
            format!("{messages} at {what} {period}.")
        } else {
            let largest = in_one_clause(largest);
            format!("{messages}{scope} {period}. The largest loss is {largest}.")
        };
        Verdict::bad("Lost", text)
    }
}

fn write_rows(out: &mut dyn Write, losses: &[Loss]) -> io::Result<()> {
    let (shown, hidden) = losses.split_at(losses.len().min(MAX_ROWS));
    let sum = figure(losses);
    let count_width = sum.len().max("MESSAGES".len());
    let reason_lengths = shown.iter().map(|loss| loss.reason.id().len());
    let reason_width = reason_lengths.fold("REASON".len(), usize::max);
    let line = |messages: &str, reason: &str, place: &str| {
        format!("{messages:>count_width$}{GUTTER}{reason:reason_width$}{GUTTER}{place}")
    };
    let indent = " ".repeat(count_width) + GUTTER;

    writeln!(out, "{}", paint(DIM, line("MESSAGES", "REASON", "WHERE")))?;
    for loss in shown {
        let messages = figure(std::slice::from_ref(loss));
        let row = line(&messages, loss.reason.id(), &place(loss));
        writeln!(out, "{}", paint(BOLD, row))?;
        let details = [
            ("why:    ", Some(&loss.message)),
            ("setting:", loss.setting.as_ref()),
            ("to do:  ", Some(&loss.advice)),
        ];
        for (label, text) in details {
            if let Some(text) = text {
                writeln!(out, "{indent}{} {}", paint(DIM, label), printable(text))?;
            }
        }
    }
    if !hidden.is_empty() {
        let messages = figure(hidden);
        let rows = count(hidden.len(), "more row");
        let them = agree(hidden.len(), "it", "them");
        writeln!(
            out,
            "{messages:>count_width$}{GUTTER}in {rows}. Add --format json to see {them}"
        )?;
    }
    let last_line = format!("{sum:>count_width$}{GUTTER}in all");
    writeln!(out, "{}", paint(BOLD, last_line))
}

fn write_remarks(out: &mut dyn Write, label: &str, remarks: &[String]) -> io::Result<()> {
    for remark in remarks.iter().take(MAX_REMARKS) {
        writeln!(out, "{label} {}", printable(remark))?;
    }
    if remarks.len() > MAX_REMARKS {
        let hidden = with_commas(remarks.len() - MAX_REMARKS);
        writeln!(out, "{label} {hidden} more. Add --format json to see all")?;
    }
    Ok(())
}

fn total(losses: &[Loss]) -> usize {
    let counts = losses.iter().map(|loss| loss.count);
    usize::try_from(counts.fold(0, u64::saturating_add)).unwrap_or(usize::MAX)
}

/// The sum of these rows, which says so if it is only a lower bound.
pub(crate) fn figure(losses: &[Loss]) -> String {
    let sum = with_commas(total(losses));
    if losses.iter().any(|loss| loss.at_least) {
        format!("at least {sum}")
    } else {
        sum
    }
}

fn in_one_clause(loss: &Loss) -> String {
    let messages = figure(std::slice::from_ref(loss));
    format!("{messages} at {} ({})", place(loss), loss.reason.id())
}

fn place(loss: &Loss) -> String {
    let object = match (&loss.queue, &loss.exchange) {
        (Some(queue), _) => format!("queue {queue}"),
        (None, Some(exchange)) if exchange.is_empty() => "the default exchange".into(),
        (None, Some(exchange)) => format!("exchange {exchange}"),
        (None, None) => "an unknown place".into(),
    };
    match &loss.vhost {
        Some(vhost) => format!("{object} in vhost {vhost}"),
        None => object,
    }
}

/// A history is a file, so its sentences may hold anything.
fn printable(text: &str) -> String {
    excerpt(text, usize::MAX)
}
