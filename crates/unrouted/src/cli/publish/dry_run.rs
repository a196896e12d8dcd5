//! `publish --dry-run`: shows what would be sent and where it would go.
//!
//! It publishes nothing, and writes nothing to the journal.
//!
//! A *forecast* says where one message would go.

mod forecast;
mod totals;

use std::io::{self, Write};

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use unrouted_core::phrase::count;
use unrouted_core::{Name, Snapshot};

use super::Outgoing;
use super::lines::{BatchLines, ParsedLine};
use crate::error_text::describe;
use crate::exit::Exit;
use crate::render::explain::write_hints;
use crate::render::verdict::cluster_sentence;
use crate::render::{self, BAD, DOUBTFUL, OutputFormat, paint};
use crate::source::Source;
use forecast::{DRY_RUN_OUTCOME, Forecast, Forecaster, LineVerdict};
use totals::DryRunTotals;

pub(super) async fn single(
    outgoing: &Outgoing,
    source: &Source,
    format: OutputFormat,
) -> Result<Exit> {
    let snapshot = read_topology(source).await?;
    let mut forecaster = Forecaster::new(snapshot.as_ref(), source.named_vhost());
    let forecast = forecaster.forecast(outgoing);
    match format {
        OutputFormat::Json => print_json_line(&forecast)?,
        OutputFormat::Text => {
            render::print(|out| write_plan(out, &forecast, forecaster.cluster()))?
        }
    }
    Ok(forecaster.exit(forecast.verdict()))
}

/// Unlike a real run, a dry run goes on after a bad line, so that it shows all bad lines.
pub(super) async fn batch(
    mut lines: BatchLines,
    source: &Source,
    format: OutputFormat,
) -> Result<Exit> {
    let snapshot = read_topology(source).await?;
    let mut forecaster = Forecaster::new(snapshot.as_ref(), source.named_vhost());
    let mut totals = DryRunTotals::default();
    while let Some(ParsedLine { number, outgoing }) = lines.next()? {
        let outgoing = match outgoing {
            Ok(outgoing) => outgoing,
            Err(error) => {
                totals.count_line(LineVerdict::Unreadable);
                report_unreadable_line(lines.name(), number, &error, format)?;
                continue;
            }
        };
        let forecast = forecaster.forecast(&outgoing);
        totals.add(&forecast);
        // Without a snapshot every line is undecided, and listing them all would say nothing.
        let is_worth_listing = snapshot.is_some() && forecast.verdict() != LineVerdict::Routed;
        if format == OutputFormat::Json {
            print_json_line(&forecast)?;
        } else if is_worth_listing {
            let text = paint(BAD, forecast.describe());
            render::print(|out| writeln!(out, "line {number}: {text}"))?;
        }
    }
    if format == OutputFormat::Text {
        render::print(|out| totals.write(out, forecaster.cluster()))?;
        if totals.has_misses() {
            let note = "to see why a line would not be routed as intended, give the same lines \
                        to `unrouted explain --batch`";
            render::remark("note", note);
        }
    }
    Ok(forecaster.exit(totals.worst_verdict()))
}

/// Reads every vhost, since a line may name any of them. `None` if there is only AMQP.
async fn read_topology(source: &Source) -> Result<Option<Snapshot>> {
    if let Ok(broker) = source.broker("a dry run")
        && broker.api.is_none()
        && broker.node.is_none()
    {
        let text = "routes cannot be looked up with only --amqp. Add --api, --dist or --ctl";
        render::remark("not examined", text);
        return Ok(None);
    }
    let snapshot = source.snapshot_of_all_vhosts().await?;
    for gap in &snapshot.gaps {
        render::remark("not examined", &gap.message);
    }
    if snapshot.nodes.is_empty() {
        let text = "the routing tables were not read, so a dead binding would look as if it \
                    worked. They can be read from the broker only with --dist or --ctl";
        render::remark("not examined", text);
    }
    Ok(Some(snapshot))
}

fn write_plan(out: &mut dyn Write, forecast: &Forecast, cluster: Option<&Name>) -> io::Result<()> {
    let verdict = paint(DOUBTFUL, "PLAN:");
    let route = forecast.describe();
    let cluster = cluster_sentence(cluster);
    writeln!(out, "{verdict} {route}. Nothing has been sent.{cluster}")?;
    let size = count(forecast.body_bytes, "byte");
    writeln!(out, "  {size}, properties {}", json!(forecast.properties))?;
    write_hints(out, &forecast.hints)
}

fn report_unreadable_line(
    file_name: &str,
    number: usize,
    error: &anyhow::Error,
    format: OutputFormat,
) -> io::Result<()> {
    let why = describe(error);
    render::remark("error", format_args!("{file_name}, line {number}: {why}"));
    if format == OutputFormat::Json {
        print_json_line(&json!({"outcome": DRY_RUN_OUTCOME, "line": number, "error": why}))?;
    }
    Ok(())
}

fn print_json_line(value: &impl Serialize) -> io::Result<()> {
    render::print_as(OutputFormat::Json, |out| {
        writeln!(out, "{}", serde_json::to_string(value)?)
    })
}
