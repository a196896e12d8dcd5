//! `explain --batch`: one answer a line, and in text a summary by cause.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use anyhow::Result;
use serde_json::json;
use unrouted_core::explain::{Explanation, Question};
use unrouted_core::phrase::count;
use unrouted_core::{Message, Name, Outcome, Scope, Snapshot};

use super::oracle::Oracle;
use crate::batch::Batch;
use crate::exit::Exit;
use crate::render::explain::{is_alarm, verdict};
use crate::render::verdict::{not_examined, of_cluster};
use crate::render::{self, BAD, BOLD, Format, paint};

#[derive(Default)]
struct Tally {
    routed: usize,
    unreadable: usize,
    /// An alarm holds up every message, and says nothing about any line's route.
    alarms: BTreeSet<String>,
    /// How many lines had each first hint, and the first of them with its message.
    causes: BTreeMap<&'static str, (usize, usize, String)>,
}

pub(super) fn explain(
    mut oracle: Oracle<'_, '_>,
    snapshot: Option<&Snapshot>,
    mut batch: Batch,
    vhost: &Name,
    intended: Option<&[u8]>,
    format: Format,
) -> Result<Exit> {
    let (mut tally, mut failure, name) = (Tally::default(), None, batch.name.clone());
    let mut answer_all = |out: &mut dyn Write| loop {
        if batch.is_drained() {
            out.flush()?;
        }
        let (number, line) = match batch.next() {
            Ok(Some(next)) => next,
            end => {
                failure = end.err();
                return io::Result::Ok(());
            }
        };
        let line = line.and_then(|line| Ok((oracle.time_of(&line)?, line.headers()?, line)));
        let (time, headers, line) = match line {
            Ok(timed) => timed,
            Err(cause) => {
                tally.unreadable += 1;
                render::remark("error", format_args!("{name}, line {number}: {cause:#}"));
                if format == Format::Json {
                    writeln!(
                        out,
                        "{}",
                        json!({"outcome": "unknown", "queues": [], "line": number, "error": format!("{cause:#}")})
                    )?;
                }
                continue;
            }
        };
        let question = Question {
            vhost: line.vhost.as_ref().map_or(vhost, |vhost| vhost.as_bytes()),
            message: Message {
                exchange: line.exchange.as_bytes(),
                routing_key: line.routing_key.as_bytes(),
                headers: &headers,
            },
            intended: line
                .queue
                .as_ref()
                .map(|queue| queue.as_bytes())
                .or(intended),
        };
        let may_be_plain =
            time.is_none() && (format == Format::Text || question.intended.is_none());
        let plain = oracle
            .present
            .filter(|_| may_be_plain)
            .and_then(|explainer| explainer.plainly_routed(&question));
        let mut explain = || {
            oracle
                .explain(time, &question)
                .map(|(explanation, _)| explanation)
                .map_err(io::Error::other)
        };
        match (plain, format) {
            (Some(queues), Format::Json) => {
                out.write_all(br#"{"outcome":"routed","queues":"#)?;
                serde_json::to_writer(&mut *out, &queues)?;
                out.write_all(b"}\n")?;
            }
            (Some(_), Format::Text) => tally.routed += 1,
            (None, Format::Json) => {
                serde_json::to_writer(&mut *out, &explain()?)?;
                out.write_all(b"\n")?;
            }
            (None, Format::Text) => tally.add(out, number, &question, &explain()?)?,
        }
    };
    render::print_as(format, &mut answer_all)?;
    if format == Format::Text {
        render::print(|out| {
            tally.summarise(out, snapshot.and_then(|snapshot| snapshot.cluster.as_ref()))
        })?;
        if let Some(snapshot) = snapshot {
            let omissions = snapshot
                .coverage()
                .omissions(Scope::everything().in_vhost(vhost));
            render::print(|out| writeln!(out, "{}", not_examined(Vec::new(), &omissions)))?;
        }
    }
    failure.map_or(
        Ok(if tally.unreadable == 0 {
            Exit::Well
        } else {
            Exit::CouldNotRun
        }),
        Err,
    )
}

impl Tally {
    fn add(
        &mut self,
        out: &mut dyn Write,
        number: usize,
        question: &Question<'_>,
        explanation: &Explanation,
    ) -> io::Result<()> {
        let (alarms, hints): (Vec<_>, Vec<_>) =
            explanation.hints.iter().partition(|hint| is_alarm(hint));
        self.alarms
            .extend(alarms.into_iter().map(|alarm| alarm.message.clone()));
        let Some(hint) = hints.first() else {
            self.routed += usize::from(explanation.outcome == Outcome::Routed);
            return Ok(());
        };
        self.causes
            .entry(hint.cause)
            .or_insert_with(|| (0, number, hint.message.clone()))
            .0 += 1;
        let (trace, intended) = (&explanation.trace, question.intended.map(Name::from));
        writeln!(
            out,
            "line {number}: exchange {}, key {}: {} [{}]",
            trace.exchange,
            trace.routing_key,
            verdict(explanation, intended.as_ref()),
            hint.cause
        )
    }

    fn summarise(&self, out: &mut dyn Write, cluster: Option<&Name>) -> io::Result<()> {
        let missed: usize = self.causes.values().map(|(lines, ..)| lines).sum();
        let total = count(self.routed + missed + self.unreadable, "line");
        let unreadable = if self.unreadable > 0 {
            paint(BAD, format_args!(", {} could not be read", self.unreadable))
        } else {
            String::new()
        };
        writeln!(
            out,
            "{}{} {} routed as meant, {missed} not{unreadable}.{}",
            if missed > 0 { "\n" } else { "" },
            paint(BOLD, total + ":"),
            self.routed,
            of_cluster(cluster)
        )?;
        for alarm in &self.alarms {
            writeln!(out, "{}", paint(BAD, alarm))?;
        }
        let mut causes: Vec<_> = self.causes.iter().collect();
        causes.sort_by_key(|(_, (lines, ..))| std::cmp::Reverse(*lines));
        for (cause, (lines, first, message)) in causes {
            writeln!(
                out,
                "{lines:>7}  {}\n         For example line {first}: {message}",
                paint(BOLD, cause)
            )?;
        }
        Ok(())
    }
}
