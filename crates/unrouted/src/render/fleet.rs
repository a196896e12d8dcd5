//! The answers of several connections: one line for each, and then the details.

use std::io::{self, Write};

use anyhow::Result;
use serde::Serialize;
use unrouted_core::escape;
use unrouted_core::phrase::count;

use super::markdown::{self, text};
use super::verdict::{Verdict, VerdictKind};
use super::{BOLD, DocumentFormat, paint};
use crate::exit::{Exit, Failure};

/// The result of a command for one broker.
pub(crate) trait Summary: Serialize {
    /// The heading of the report in Markdown.
    const TITLE: &str;

    fn verdict(&self) -> Verdict;
    /// Orders the results that have the same exit code. The greatest is the worst.
    fn weight(&self) -> [usize; 2];
    /// Writes the verdict too.
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()>;
    /// Its headings start with `marks`, such as `##`.
    fn write_markdown(&self, out: &mut dyn Write, marks: &str) -> io::Result<()>;

    /// Prints the result of a command that has only one broker.
    fn print(&self, format: DocumentFormat) -> io::Result<()>
    where
        Self: Sized,
    {
        format.print(
            self,
            |out| self.write_text(out),
            |out| {
                writeln!(out, "# {}\n", Self::TITLE)?;
                self.write_markdown(out, "##")
            },
        )
    }
}

pub(crate) struct Answer<R> {
    /// The connection's name.
    pub(crate) name: String,
    pub(crate) result: Result<(Exit, R)>,
}

#[derive(Serialize)]
struct AnswerAsJson<'a, R> {
    name: &'a str,
    exit: u8,
    #[serde(skip_serializing_if = "Option::is_none")]
    report: Option<&'a R>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Failure>,
}

#[derive(Serialize)]
struct AnswersAsJson<'a, R> {
    connections: Vec<AnswerAsJson<'a, R>>,
}

impl<R: Summary> Answer<R> {
    pub(crate) fn exit(&self) -> Exit {
        self.result
            .as_ref()
            .map_or(Exit::CouldNotRun, |(exit, _)| *exit)
    }

    pub(crate) fn weight(&self) -> [usize; 2] {
        self.report().map_or([0; 2], R::weight)
    }

    pub(crate) fn shown_name(&self) -> String {
        escape(self.name.as_bytes())
    }

    pub(crate) fn verdict(&self) -> Verdict {
        match &self.result {
            Ok((_, report)) => report.verdict(),
            Err(error) => {
                let message = Failure::of(error).message;
                Verdict::bad("Not read", message.replace(char::is_control, " "))
            }
        }
    }

    fn report(&self) -> Option<&R> {
        self.result.as_ref().ok().map(|(_, report)| report)
    }

    fn failure(&self) -> Option<Failure> {
        self.result.as_ref().err().map(Failure::of)
    }
}

pub(crate) fn print<R: Summary>(answers: &[Answer<R>], format: DocumentFormat) -> io::Result<()> {
    let connections = answers.iter().map(|answer| AnswerAsJson {
        name: &answer.name,
        exit: answer.exit() as u8,
        report: answer.report(),
        error: answer.failure(),
    });
    let json = AnswersAsJson {
        connections: connections.collect(),
    };
    format.print(
        &json,
        |out| write_text(out, answers),
        |out| write_markdown(out, answers),
    )
}

fn overall_verdict<R: Summary>(answers: &[Answer<R>]) -> Verdict {
    let number = |exit| answers.iter().filter(|it| it.exit() == exit).count();
    let mut parts = Vec::new();
    for (exit, words) in [
        (Exit::Fault, "failed"),
        (Exit::CouldNotRun, "could not be read"),
        (Exit::Incomplete, "could be read only in part"),
        (Exit::Success, "passed"),
    ] {
        if number(exit) > 0 {
            parts.push(format!("{} {words}", number(exit)));
        }
    }
    let text = format!(
        "of {}, {}.",
        count(answers.len(), "connection"),
        parts.join(", ")
    );
    let is_good = |answer: &Answer<R>| answer.verdict().kind() == VerdictKind::Good;
    if number(Exit::Fault) > 0 {
        Verdict::bad("Fault", text)
    } else if number(Exit::Success) < answers.len() {
        Verdict::doubtful("Incomplete", text)
    } else if answers.iter().all(is_good) {
        Verdict::good("OK", text)
    } else {
        Verdict::doubtful("Losses", text)
    }
}

fn write_text<R: Summary>(out: &mut dyn Write, answers: &[Answer<R>]) -> io::Result<()> {
    writeln!(out, "{}\n", overall_verdict(answers))?;
    let lengths = answers.iter().map(|it| it.shown_name().chars().count());
    let width = lengths.max().unwrap_or(0);
    for answer in answers {
        writeln!(out, "{:width$}  {}", answer.shown_name(), answer.verdict())?;
    }
    for answer in answers {
        let heading = format!("== Connection {:?} ==", answer.name);
        writeln!(out, "\n{}", paint(BOLD, heading))?;
        match &answer.result {
            Ok((_, report)) => report.write_text(out)?,
            Err(error) => Failure::of(error).write(out)?,
        }
    }
    Ok(())
}

fn write_markdown<R: Summary>(out: &mut dyn Write, answers: &[Answer<R>]) -> io::Result<()> {
    writeln!(out, "# {}\n", R::TITLE)?;
    writeln!(out, "{}\n", markdown::verdict(&overall_verdict(answers)))?;
    writeln!(out, "| Connection | Result |\n|---|---|")?;
    for answer in answers {
        let verdict = markdown::verdict(&answer.verdict());
        writeln!(out, "| {} | {verdict} |", text(&answer.name))?;
    }
    for answer in answers {
        writeln!(out, "\n## Connection {}\n", text(&answer.name))?;
        if let Some(report) = answer.report() {
            report.write_markdown(out, "###")?;
            continue;
        }
        writeln!(out, "{}", markdown::verdict(&answer.verdict()))?;
        if let Some(advice) = answer.failure().and_then(|failure| failure.advice) {
            writeln!(out, "\n**What to do:** {}", text(&advice))?;
        }
    }
    Ok(())
}
