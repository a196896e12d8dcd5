//! `publish --dry-run`: what would be sent, and where it would go. Nothing is published or journalled.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value as Json, json};
use unrouted_core::explain::{Explainer, Hint, Question};
use unrouted_core::phrase::{count, list};
use unrouted_core::{Message, Name, Outcome, Snapshot};

use super::lines::Lines;
use super::{Outgoing, properties};
use crate::exit::Exit;
use crate::render::explain::write_hints;
use crate::render::verdict::of_cluster;
use crate::render::{self, BAD, DOUBTFUL, Format, paint};
use crate::source::Source;

/// In place of an answer from the broker.
const OUTCOME: &str = "dry-run";

#[derive(Serialize)]
struct Forecast {
    outcome: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<usize>,
    vhost: Name,
    exchange: Name,
    routing_key: Name,
    body_bytes: usize,
    properties: serde_json::Map<String, Json>,
    /// The `outcome` of `explain`.
    route: Outcome,
    queues: Vec<Name>,
    /// Behind a hash or random exchange, of which some get it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    candidates: Vec<Name>,
    /// The queue that the line names.
    #[serde(skip_serializing_if = "Option::is_none")]
    queue: Option<Name>,
    /// Those that would get it besides that one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    other_queues: Vec<Name>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    hints: Vec<Hint>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Routed,
    Undecided,
    Missed,
    Unreadable,
}

impl Verdict {
    fn words(self) -> &'static str {
        match self {
            Self::Routed => "would be routed",
            Self::Undecided => "could not be decided",
            Self::Missed => "would miss",
            Self::Unreadable => "could not be read",
        }
    }
}

struct Forecaster<'s> {
    /// `None` with only `--amqp`.
    snapshot: Option<&'s Snapshot>,
    explainer: Option<Explainer<'s>>,
    default_vhost: Name,
    /// A message went to a vhost that was not completely read.
    met_a_gap: bool,
}

pub(super) async fn single(outgoing: &Outgoing, source: &Source, format: Format) -> Result<Exit> {
    let snapshot = read(source).await?;
    let mut forecaster = Forecaster::new(snapshot.as_ref(), source);
    let forecast = forecaster.forecast(outgoing);
    render::print_as(format, |out| match format {
        Format::Json => writeln!(out, "{}", serde_json::to_string(&forecast)?),
        Format::Text => {
            let cluster = of_cluster(forecaster.cluster());
            writeln!(
                out,
                "{} {}. Nothing has been sent.{cluster}",
                paint(DOUBTFUL, "PLAN:"),
                forecast.words()
            )?;
            writeln!(
                out,
                "  {}, properties {}",
                count(forecast.body_bytes, "byte"),
                json!(forecast.properties)
            )?;
            write_hints(out, &forecast.hints)
        }
    })?;
    Ok(forecaster.exit(forecast.verdict()))
}

/// Unlike the real run, it reads on after a bad line, so that one run shows them all.
pub(super) async fn batch(mut lines: Lines, source: &Source, format: Format) -> Result<Exit> {
    let snapshot = read(source).await?;
    let mut forecaster = Forecaster::new(snapshot.as_ref(), source);
    let mut tally = Tally::default();
    while let Some((number, outgoing)) = lines.next()? {
        match outgoing {
            Ok(outgoing) => {
                let forecast = forecaster.forecast(&outgoing);
                tally.add(&forecast);
                if format == Format::Json {
                    render::print_as(format, |out| {
                        writeln!(out, "{}", serde_json::to_string(&forecast)?)
                    })?;
                } else if snapshot.is_some() && forecast.verdict() != Verdict::Routed {
                    render::print(|out| {
                        writeln!(out, "line {number}: {}", paint(BAD, forecast.words()))
                    })?;
                }
            }
            Err(cause) => {
                *tally.verdicts.entry(Verdict::Unreadable).or_default() += 1;
                render::remark(
                    "error",
                    format_args!("{}, line {number}: {cause:#}", lines.name()),
                );
                if format == Format::Json {
                    let answer =
                        json!({"outcome": OUTCOME, "line": number, "error": format!("{cause:#}")});
                    render::print_as(format, |out| writeln!(out, "{answer}"))?;
                }
            }
        }
    }
    if format == Format::Text {
        render::print(|out| tally.write(out, forecaster.cluster()))?;
    }
    Ok(forecaster.exit(
        tally
            .verdicts
            .into_keys()
            .max()
            .unwrap_or(Verdict::Undecided),
    ))
}

async fn read(source: &Source) -> Result<Option<Snapshot>> {
    if source
        .broker("a dry run")
        .is_ok_and(|broker| broker.api.is_none() && broker.node.is_none())
    {
        render::remark(
            "not examined",
            "with only --amqp, routes cannot be looked up; add --api or node access",
        );
        return Ok(None);
    }
    // A line may name any vhost.
    let snapshot = source.every_vhost().await?;
    for gap in &snapshot.gaps {
        render::remark("not examined", &gap.message);
    }
    if snapshot.nodes.is_empty() {
        let words =
            "the routing tables, so a dead binding counts as working; --dist or --ctl reads them";
        render::remark("not examined", words);
    }
    Ok(Some(snapshot))
}

impl<'s> Forecaster<'s> {
    fn new(snapshot: Option<&'s Snapshot>, source: &Source) -> Self {
        let default_vhost = source
            .named_vhost()
            .or(snapshot.map(Snapshot::default_vhost));
        Self {
            snapshot,
            explainer: snapshot.map(Explainer::new),
            default_vhost: default_vhost.unwrap_or_else(|| "/".into()),
            met_a_gap: false,
        }
    }

    fn cluster(&self) -> Option<&Name> {
        self.snapshot?.cluster.as_ref()
    }

    fn forecast(&mut self, outgoing: &Outgoing) -> Forecast {
        let message = &outgoing.message;
        let mut forecast = Forecast {
            outcome: OUTCOME,
            line: outgoing.line,
            vhost: outgoing
                .vhost
                .as_ref()
                .unwrap_or(&self.default_vhost)
                .clone(),
            exchange: message.exchange.as_str().into(),
            routing_key: message.routing_key.as_str().into(),
            body_bytes: message.body.len(),
            properties: properties::to_json(&message.properties),
            route: Outcome::Unknown,
            queues: Vec::new(),
            candidates: Vec::new(),
            queue: outgoing.queue.clone(),
            other_queues: Vec::new(),
            hints: Vec::new(),
        };
        if !outgoing.headers.is_empty() {
            forecast
                .properties
                .insert("headers".into(), outgoing.headers.to_json());
        }
        let (Some(snapshot), Some(explainer)) = (self.snapshot, &self.explainer) else {
            return forecast;
        };
        self.met_a_gap |= snapshot
            .gaps
            .iter()
            .any(|gap| gap.vhost.as_ref().is_none_or(|own| *own == forecast.vhost));

        let question = Question {
            vhost: &forecast.vhost,
            message: Message {
                exchange: &forecast.exchange,
                routing_key: &forecast.routing_key,
                headers: &outgoing.headers,
            },
            intended: forecast.queue.as_deref(),
        };
        if let Some(queues) = explainer.plainly_routed(&question) {
            forecast.route = Outcome::Routed;
            forecast.queues = queues.into_iter().cloned().collect();
        } else {
            let explanation = explainer.explain(&question);
            forecast.route = explanation.outcome;
            forecast.queues = explanation.queues;
            forecast.candidates = explanation.candidates;
            forecast.hints = explanation.hints;
        }
        if let Some(named) = &forecast.queue {
            forecast.other_queues = forecast
                .queues
                .iter()
                .filter(|queue| *queue != named)
                .cloned()
                .collect();
        }
        forecast
    }

    fn exit(&self, worst: Verdict) -> Exit {
        match worst {
            Verdict::Unreadable => Exit::CouldNotRun,
            worst => Exit::of(
                worst == Verdict::Missed,
                worst == Verdict::Routed && !self.met_a_gap,
            ),
        }
    }
}

impl Forecast {
    fn verdict(&self) -> Verdict {
        match (self.route, &self.queue) {
            (Outcome::Routed, Some(named)) if self.candidates.contains(named) => Verdict::Undecided,
            (Outcome::Routed, Some(named)) if !self.queues.contains(named) => Verdict::Missed,
            (Outcome::Routed, _) => Verdict::Routed,
            (Outcome::Unroutable | Outcome::Refused, _) => Verdict::Missed,
            _ => Verdict::Undecided,
        }
    }

    fn words(&self) -> String {
        let mut reached = Vec::new();
        if !self.queues.is_empty() {
            reached.push(format!("queue {}", list(&self.queues)));
        }
        if !self.candidates.is_empty() {
            reached.push(format!("some of {}", list(&self.candidates)));
        }
        let fate = match (self.route, &self.queue) {
            (Outcome::Routed, _) if reached.is_empty() => {
                "would reach different queues on different nodes".into()
            }
            (Outcome::Routed, Some(named)) if self.verdict() == Verdict::Missed => {
                format!(
                    "would be routed to {}, and not to queue {named}",
                    list(reached)
                )
            }
            (Outcome::Routed, _) => format!("would be routed to {}", list(reached)),
            (Outcome::Unroutable, _) => "would be unroutable".into(),
            (Outcome::Refused, _) => "would be refused".into(),
            _ => "has a route that could not be decided".into(),
        };
        format!(
            "a message to exchange {} with key {} {fate}",
            self.exchange, self.routing_key
        )
    }
}

/// What one queue would get.
#[derive(Default)]
struct Share {
    messages: usize,
    meant_for_another: usize,
}

#[derive(Default)]
struct Tally {
    verdicts: BTreeMap<Verdict, usize>,
    /// By vhost and queue.
    shares: BTreeMap<(Name, Name), Share>,
}

impl Tally {
    fn add(&mut self, forecast: &Forecast) {
        *self.verdicts.entry(forecast.verdict()).or_default() += 1;
        for queue in &forecast.queues {
            let share = self
                .shares
                .entry((forecast.vhost.clone(), queue.clone()))
                .or_default();
            share.messages += 1;
            share.meant_for_another += usize::from(forecast.other_queues.contains(queue));
        }
    }

    fn write(&self, out: &mut dyn Write, cluster: Option<&Name>) -> io::Result<()> {
        let total = count(self.verdicts.values().sum(), "line");
        let parts = list(
            self.verdicts
                .iter()
                .map(|(verdict, lines)| format!("{lines} {}", verdict.words())),
        );
        writeln!(
            out,
            "{} {total}: {parts}. Nothing has been sent.{}",
            paint(DOUBTFUL, "PLAN:"),
            of_cluster(cluster)
        )?;
        for ((vhost, queue), share) in &self.shares {
            write!(
                out,
                "  queue {queue} in vhost {vhost} would get {}",
                count(share.messages, "message")
            )?;
            if share.meant_for_another > 0 {
                write!(
                    out,
                    ", {}",
                    paint(
                        BAD,
                        format_args!(
                            "{} of them meant for another queue",
                            share.meant_for_another
                        )
                    )
                )?;
            }
            writeln!(out)?;
        }
        Ok(())
    }
}
