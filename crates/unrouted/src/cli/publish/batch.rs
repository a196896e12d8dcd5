//! Publishes a batch, until its end or until something stops it.
//!
//! Four tasks run side by side. One feeds the lines to the gate, and one prints the answers. The
//! other two wait for a signal and for a freeze, and halt the batch.
//!
//! The *gate* is the only way to write to a broker. It applies the guards, and records each write
//! in the journal.

mod early_stop;
mod feed;
mod halt;

use anyhow::Result;
use tokio::sync::mpsc;
use unrouted_broker::gate::{Gate, Publishing};
use unrouted_core::Name;

use super::answers::{AnswerPrinter, AnswerTally};
use super::lines::BatchLines;
use crate::exit::Exit;
use crate::render::verdict::cluster_sentence;
use crate::render::{self, OutputFormat};
use crate::source::Source;
use early_stop::EarlyStop;
use feed::{FeedEnd, Feeder};
use halt::{Halt, HaltSwitch};

/// How many messages may wait for their answers at once.
const MAX_AWAITED_ANSWERS: usize = 4096;

struct BatchResult {
    answers: AnswerTally,
    /// `None` if every line was sent.
    early_stop: Option<EarlyStop>,
}

/// Opens the write at the gate, sends the lines, and records the result in the journal. Then it
/// prints the summary and, after an early stop, where to resume.
pub(super) async fn publish(
    gate: Gate,
    vhost: Name,
    lines: BatchLines,
    source: &Source,
    format: OutputFormat,
) -> Result<Exit> {
    let name = lines.name().to_owned();
    let start_line = lines.start_line;
    let mut description = format!("publish the messages in {name}");
    if start_line > 1 {
        description += &format!(" from line {start_line}");
    }
    let is_single = false;
    let mut publishing = gate.publish(&vhost, description, is_single).await?;
    let printer = AnswerPrinter {
        source,
        format,
        cluster: publishing.cluster_name(),
    };
    let result = send_lines(&mut publishing, &vhost, lines, &printer).await;

    // The user must learn where to resume, so errors are returned only after that has been said.
    let cut_short = result.early_stop.as_ref().map(EarlyStop::describe);
    let recorded = publishing.finish(cut_short).await;
    let printed = match format {
        OutputFormat::Text => print_summary(&result, printer.cluster.as_ref()),
        OutputFormat::Json => Ok(()),
    };
    let exit = match result.early_stop {
        Some(early_stop) => early_stop.report(&name, start_line, &result.answers),
        None => result.answers.exit(),
    };
    recorded?;
    if let Some(error) = result.answers.print_error {
        return Err(error.into());
    }
    printed?;
    Ok(exit)
}

/// Runs the four tasks, and then decides whether the batch is complete or stopped early.
async fn send_lines(
    publishing: &mut Publishing,
    default_vhost: &Name,
    lines: BatchLines,
    printer: &AnswerPrinter<'_>,
) -> BatchResult {
    let is_file = lines.is_file;
    let switch = HaltSwitch::new(publishing.stop_handle());
    let (sender, awaited) = mpsc::channel(MAX_AWAITED_ANSWERS);
    let mut feeder = Feeder {
        publishing,
        default_vhost,
        next_line: lines.start_line,
    };
    let feeding = feeder.run(lines, sender, switch.halted());
    let printing = printer.print_all(awaited, switch.halted());
    // The two `halt_on` tasks never end, so this waits until feeding and printing have both ended.
    let (feed_end, mut answers) = tokio::select! {
        // The signals come first, so that their handlers are in place before anything is sent.
        biased;
        never = switch.halt_on_signals() => match never {},
        never = switch.halt_on_freeze() => match never {},
        both = async { tokio::join!(feeding, printing) } => both,
    };

    // `None` means that no signal came, and that the check for a freeze found nothing.
    let mut halt = switch.cause();
    // The freeze is checked only at intervals, so a send can fail because of it before that check
    // halts the batch. Check again, to report the freeze as the cause.
    if halt.is_none() && matches!(feed_end, FeedEnd::Failed(_)) {
        halt = switch.check_freeze();
    }
    let unsent = answers.first_unsent.take();
    // Ctrl-C also stops the program that writes to a pipe, so the pipe may have ended early.
    let input_may_be_cut = !is_file && matches!(halt, Some(Halt::Interrupted));
    let is_complete =
        matches!(feed_end, FeedEnd::AllLines) && unsent.is_none() && !input_may_be_cut;
    if is_complete {
        return BatchResult {
            answers,
            early_stop: None,
        };
    }
    let early_stop = EarlyStop::new(halt, unsent, feed_end, feeder.next_line);
    BatchResult {
        answers,
        early_stop: Some(early_stop),
    }
}

fn print_summary(result: &BatchResult, cluster: Option<&Name>) -> std::io::Result<()> {
    let mut summary = result.answers.summary();
    if result.early_stop.is_some() {
        summary += " The batch stopped early.";
    }
    render::print(|out| writeln!(out, "{summary}{}", cluster_sentence(cluster)))
}
