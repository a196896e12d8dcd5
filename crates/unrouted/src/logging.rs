//! The log on stderr, which `--verbose` or `RUST_LOG` switches on.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use tracing_subscriber::filter::{EnvFilter, filter_fn};
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;

use crate::watch::background_writer::{BackgroundWriter, Queued};

/// The start of the name of each of our crates.
const OUR_CRATES: &str = "unrouted";

pub(crate) enum LogDelivery {
    /// In order with the command's other output.
    Direct,
    /// Through a queue, so that a service keeps working while nobody reads its stderr.
    Queued,
}

/// Dropping a `RunningLog` gives the queued lines a moment to be written.
pub(crate) struct RunningLog {
    queue: Option<Arc<LogQueue>>,
}

impl Drop for RunningLog {
    fn drop(&mut self) {
        if let Some(queue) = &self.queue {
            queue.0.flush(Duration::from_secs(1));
        }
    }
}

/// `RUST_LOG` wins over `--verbose`. With neither, nothing is logged.
pub(crate) fn start(is_verbose: bool, delivery: LogDelivery) -> Option<RunningLog> {
    let levels = match std::env::var(EnvFilter::DEFAULT_ENV) {
        Ok(directives) if !directives.is_empty() => EnvFilter::new(directives),
        _ if is_verbose => EnvFilter::new("debug"),
        _ => return None,
    };
    let queue = match delivery {
        LogDelivery::Direct => None,
        LogDelivery::Queued => Some(Arc::new(LogQueue::start())),
    };
    let writer = match &queue {
        Some(queue) => BoxMakeWriter::new(Arc::clone(queue)),
        None => BoxMakeWriter::new(io::stderr),
    };
    // We cannot promise that other libraries keep secrets out of what they log.
    let only_ours = filter_fn(|event| event.target().starts_with(OUR_CRATES));
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(writer)
        // The report of a failed write would go to stderr too, and panic if that is closed.
        .log_internal_errors(false);
    tracing_subscriber::registry()
        .with(levels)
        .with(only_ours)
        .with(lines)
        .init();
    Some(RunningLog { queue })
}

struct LogQueue(BackgroundWriter);

impl LogQueue {
    fn start() -> Self {
        Self(BackgroundWriter::start(|queued| {
            let _ = match queued {
                Queued::Line(line) => write!(io::stderr(), "{line}"),
                Queued::Skipped(count) => writeln!(
                    io::stderr(),
                    "log lines left out because stderr was not read: {count}. To get every line, \
                     send stderr to a file"
                ),
            };
        }))
    }
}

/// The subscriber writes each line whole, in one call.
impl Write for &LogQueue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.send(String::from_utf8_lossy(line).into_owned());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
