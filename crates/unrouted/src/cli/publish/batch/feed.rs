//! Hands the lines of a batch to the gate, and keeps track of the first line not handed over.
//!
//! The *gate* is the only way to write to a broker. It applies the guards, and records each write
//! in the journal.

use anyhow::Result;
use tokio::sync::mpsc;
use unrouted_broker::gate::Publishing;
use unrouted_core::Name;

use crate::cli::publish::answers::AwaitedAnswer;
use crate::cli::publish::lines::{BatchLines, ParsedLine};

/// How many lines may be read before they are handed over.
const MAX_LINES_AHEAD: usize = 4096;

/// Why no more lines were handed over.
pub(super) enum FeedEnd {
    AllLines,
    /// The batch was halted, or the printer wants no more answers.
    Stopped,
    Failed(anyhow::Error),
}

pub(super) struct Feeder<'a> {
    pub(super) publishing: &'a mut Publishing,
    /// The vhost for lines that name none.
    pub(super) default_vhost: &'a Name,
    /// The first line that has not been handed over. It is correct wherever the feeding stops.
    pub(super) next_line: usize,
}

/// A line as the reading thread passes it on.
struct QueuedLine {
    parsed: ParsedLine,
    /// The line after this one. A message in CSV can take several lines.
    next_line: usize,
}

impl Feeder<'_> {
    /// Feeds lines until they end or `halted` is ready. Dropping `printer` then tells the printer
    /// that no more answers will come.
    pub(super) async fn run(
        &mut self,
        lines: BatchLines,
        printer: mpsc::Sender<AwaitedAnswer>,
        halted: impl Future<Output = ()>,
    ) -> FeedEnd {
        tokio::select! {
            biased;
            () = halted => FeedEnd::Stopped,
            () = printer.closed() => FeedEnd::Stopped,
            result = self.feed_all(lines, &printer) => match result {
                Ok(()) => FeedEnd::AllLines,
                Err(error) => FeedEnd::Failed(error),
            },
        }
    }

    async fn feed_all(
        &mut self,
        lines: BatchLines,
        printer: &mpsc::Sender<AwaitedAnswer>,
    ) -> Result<()> {
        let mut queue = read_in_background(lines);
        while let Some(queued) = queue.recv().await {
            // This error is about the whole file. The one in `parsed.outgoing` is about one line.
            let QueuedLine { parsed, next_line } = queued?;
            // Until this message is handed over, a stop must resume at its own line.
            self.next_line = parsed.number;
            let outgoing = parsed.outgoing?;
            let vhost = outgoing.vhost.unwrap_or_else(|| self.default_vhost.clone());
            // Room for the answer is reserved first. Nothing is then awaited between sending a
            // message and counting it, so stopping cannot lose track of it.
            let slot = printer.reserve().await?;
            let receipt = self
                .publishing
                .send(&vhost, outgoing.message, &outgoing.headers)
                .await?;
            slot.send(AwaitedAnswer {
                line: outgoing.line,
                vhost,
                headers: outgoing.headers,
                receipt,
            });
            self.next_line = next_line;
        }
        Ok(())
    }
}

/// Reads the lines up to the first error. The reading has its own thread, because waiting for a
/// pipe must not stop the connection's heartbeats.
fn read_in_background(mut lines: BatchLines) -> mpsc::Receiver<Result<QueuedLine>> {
    let (sender, queue) = mpsc::channel(MAX_LINES_AHEAD);
    std::thread::spawn(move || {
        while let Some(parsed) = lines.next().transpose() {
            let is_good = parsed.as_ref().is_ok_and(|parsed| parsed.outgoing.is_ok());
            let next_line = lines.next_line();
            let queued = parsed.map(|parsed| QueuedLine { parsed, next_line });
            let is_wanted = sender.blocking_send(queued).is_ok();
            if !is_wanted || !is_good {
                break;
            }
        }
    });
    queue
}
