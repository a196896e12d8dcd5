//! `explain --batch`: reads messages from a file, and answers each line as it comes.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::Result;
use serde_json::json;
use unrouted_core::explain::{Details, Question};
use unrouted_core::{Message, Name, Snapshot, Table};

use super::answerer::Answerer;
use super::look_ahead::LookAhead;
use super::summary::BatchSummary;
use crate::batch::{BatchReader, IgnoredField, Line, PublishTarget};
use crate::clock::Period;
use crate::error_text::describe;
use crate::exit::Exit;
use crate::render::{self, OutputFormat};

pub(super) struct BatchExplainer<'b, 'a> {
    pub(super) answerer: Answerer<'a>,
    /// The vhost for a line that names none.
    pub(super) default_vhost: &'b Name,
    /// The intended queue for a line that names none.
    pub(super) default_queue: Option<&'b [u8]>,
    /// The user, expiration and queue's vhost for a line that names none.
    pub(super) default_details: Details<'b>,
    pub(super) format: OutputFormat,
    /// The fields that a warning has named.
    pub(super) ignored_fields: BTreeSet<IgnoredField>,
}

/// A line whose target, time and headers are valid.
struct QuestionLine<'l> {
    number: usize,
    line: &'l Line<'l>,
    target: PublishTarget<'l>,
    time: Option<Period>,
    headers: Table,
}

impl BatchExplainer<'_, '_> {
    pub(super) fn run(
        mut self,
        mut batch: BatchReader,
        snapshot: Option<&Snapshot>,
    ) -> Result<Exit> {
        let mut summary = BatchSummary::default();
        let mut read_error = None;
        render::print_as(self.format, |out| {
            read_error = self.answer_all(out, &mut batch, &mut summary)?;
            Ok(())
        })?;
        // The lines before a read error were answered, so they are summed up all the same.
        if self.format == OutputFormat::Text {
            render::print(|out| summary.write(out, snapshot, self.default_vhost))?;
        }
        // A message that misses its queue does not fail a batch. Only unreadable input does.
        match read_error {
            Some(error) => Err(error),
            None if summary.unreadable > 0 => Ok(Exit::CouldNotRun),
            None => Ok(Exit::Success),
        }
    }

    /// Answers every line, and reports each unreadable one. `Err` means that answering or printing
    /// failed. `Ok(Some(error))` means that the reading stopped before the end of the file.
    fn answer_all(
        &mut self,
        out: &mut dyn Write,
        batch: &mut BatchReader,
        summary: &mut BatchSummary,
    ) -> io::Result<Option<anyhow::Error>> {
        let file_name = batch.name.clone();
        let mut look_ahead = LookAhead::default();
        loop {
            // A program that feeds us through a pipe may wait for an answer before it sends more.
            if batch.may_have_to_wait() {
                out.flush()?;
            }
            if let Some(answer) = self.plain_answer(&mut look_ahead, batch) {
                out.write_all(answer)?;
                summary.routed += 1;
                continue;
            }
            let (number, line) = match batch.next() {
                Ok(Some(numbered_line)) => numbered_line,
                Ok(None) => return Ok(None),
                Err(error) => return Ok(Some(error)),
            };
            let error = match line {
                Ok(line) => match self.parse(number, &line) {
                    Ok(parsed) => {
                        self.answer(out, &parsed, summary)?;
                        continue;
                    }
                    Err(error) => error,
                },
                Err(error) => error,
            };
            summary.unreadable += 1;
            self.report_unreadable(out, &file_name, number, &error)?;
        }
    }

    /// The answer for the next line, if it needs neither a warning nor an explanation.
    fn plain_answer<'t>(
        &self,
        look_ahead: &'t mut LookAhead,
        batch: &mut BatchReader,
    ) -> Option<&'t [u8]> {
        let explainer = self.answerer.settled_present()?;
        let Self {
            default_vhost,
            default_queue,
            default_details,
            format,
            ..
        } = *self;
        let queues_of = |text: &[u8]| {
            let line = Line::from_json(str::from_utf8(text).ok()?).ok()?;
            let parsed = QuestionLine {
                number: 0,
                target: line.target().ok()?,
                time: None,
                headers: line.headers().ok()?,
                line: &line,
            };
            let mut needs_warning = line.has_time();
            let details = line.details(parsed.target, default_details, |_| needs_warning = true);
            let question = parsed.question(default_vhost, default_queue);
            if needs_warning || needs_full_answer(&question, &details, format) {
                return None;
            }
            explainer.plainly_routed(&question)
        };
        look_ahead.take(batch, &|text, answer| match queues_of(text) {
            Some(queues) => {
                format == OutputFormat::Text || write_routed_as_json(answer, &queues).is_ok()
            }
            None => false,
        })
    }

    fn parse<'l>(&mut self, number: usize, line: &'l Line<'l>) -> Result<QuestionLine<'l>> {
        Ok(QuestionLine {
            number,
            target: line.target()?,
            time: self.answerer.time_of(line)?,
            headers: line.headers()?,
            line,
        })
    }

    /// In JSON the line keeps its place, so that answers and input lines stay in step.
    fn report_unreadable(
        &self,
        out: &mut dyn Write,
        file_name: &str,
        number: usize,
        error: &anyhow::Error,
    ) -> io::Result<()> {
        let why = describe(error);
        render::remark("error", format_args!("{file_name}, line {number}: {why}"));
        if self.format == OutputFormat::Json {
            let answer = json!({"outcome": "unknown", "queues": [], "line": number, "error": why});
            writeln!(out, "{answer}")?;
        }
        Ok(())
    }

    /// Answers one line. JSON gets an answer for every line. Text only counts a line, unless there
    /// is a hint about it.
    fn answer(
        &mut self,
        out: &mut dyn Write,
        parsed: &QuestionLine<'_>,
        summary: &mut BatchSummary,
    ) -> io::Result<()> {
        let question = parsed.question(self.default_vhost, self.default_queue);
        let details = parsed
            .line
            .details(parsed.target, self.default_details, |field| {
                warn_once(&mut self.ignored_fields, field, parsed.number);
            });
        if parsed.time.is_none()
            && !needs_full_answer(&question, &details, self.format)
            && let Some(queues) = self.answerer.plainly_routed(&question)
        {
            match self.format {
                OutputFormat::Json => write_routed_as_json(out, &queues)?,
                OutputFormat::Text => summary.routed += 1,
            }
            return Ok(());
        }
        let answer = self.answerer.explain(parsed.time, &question, &details);
        let explanation = answer.map_err(io::Error::other)?.explanation;
        match self.format {
            OutputFormat::Json => {
                serde_json::to_writer(&mut *out, &explanation)?;
                out.write_all(b"\n")
            }
            OutputFormat::Text => {
                summary.add_and_write_miss(out, parsed.number, &question, &explanation)
            }
        }
    }
}

impl QuestionLine<'_> {
    fn question<'q>(
        &'q self,
        default_vhost: &'q [u8],
        default_queue: Option<&'q [u8]>,
    ) -> Question<'q> {
        let line = self.line;
        let vhost = line.vhost.as_deref().map(str::as_bytes);
        let queue = line.queue.as_deref().map(str::as_bytes);
        // The explainer translates an address into an exchange and a key.
        let (exchange, routing_key) = match self.target {
            PublishTarget::Exchange { name, routing_key } => (name, routing_key),
            PublishTarget::Address(..) => ("", ""),
        };
        Question {
            vhost: vhost.unwrap_or(default_vhost),
            message: Message {
                exchange: exchange.as_bytes(),
                routing_key: routing_key.as_bytes(),
                headers: &self.headers,
            },
            intended: queue.or(default_queue),
        }
    }
}

/// Whether a batch is a file in whose first lines no field is called `queue`. A pipe can be read
/// only once, so it may always name a queue.
pub(super) fn seems_to_name_no_queue(path: &Path) -> bool {
    const BYTES_LOOKED_AT: u64 = 64 * 1024;
    let mut start = Vec::new();
    let mut read_start = |file: File| file.take(BYTES_LOOKED_AT).read_to_end(&mut start);
    path.is_file()
        && File::open(path).and_then(&mut read_start).is_ok()
        // A compressed or UTF-16 file has zero bytes, and cannot be searched like this.
        && !start.contains(&0)
        && !String::from_utf8_lossy(&start).to_lowercase().contains("queue")
}

/// Most lines are simply routed, and get a short answer that is much faster to make. That answer
/// ignores the details. It also lacks `reaches_intended`, which JSON must have if a queue is
/// intended.
fn needs_full_answer(question: &Question<'_>, details: &Details<'_>, format: OutputFormat) -> bool {
    (format == OutputFormat::Json && question.intended.is_some())
        || details.address.is_some()
        || details.user.is_some()
        || details.expiration.is_some()
        || details.queue_vhost.is_some()
}

fn warn_once(warned: &mut BTreeSet<IgnoredField>, field: IgnoredField, number: usize) {
    if warned.insert(field) {
        let why = field.describe();
        let text = format!("line {number}: {why}. This warning is not repeated for later lines.");
        render::remark("warning", text);
    }
}

fn write_routed_as_json(out: &mut dyn Write, queues: &[&Name]) -> io::Result<()> {
    out.write_all(br#"{"outcome":"routed","queues":"#)?;
    serde_json::to_writer(&mut *out, queues)?;
    out.write_all(b"}\n")
}
