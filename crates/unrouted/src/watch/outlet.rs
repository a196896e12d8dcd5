//! Writes lines from a thread of their own, so that a reader who has stopped reading holds up nothing else.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// How much may wait for the reader. The first check of a large, damaged broker writes megabytes at once.
const MOST_BYTES: usize = 64 << 20;

pub(crate) enum Output {
    Line(String),
    /// So many lines had no room.
    Skipped(u64),
}

#[derive(Default)]
struct Waiting {
    outputs: VecDeque<Output>,
    bytes: usize,
    is_writing: bool,
}

#[derive(Default)]
struct Shared {
    waiting: Mutex<Waiting>,
    changed: Condvar,
}

pub(crate) struct Outlet {
    shared: Arc<Shared>,
    most_bytes: usize,
}

impl Outlet {
    /// The thread lasts as long as the process.
    pub(crate) fn start(write: impl Fn(Output) + Send + 'static) -> Self {
        let shared = Arc::<Shared>::default();
        let writer = Arc::clone(&shared);
        std::thread::spawn(move || {
            loop {
                write(writer.next());
            }
        });
        Self {
            shared,
            most_bytes: MOST_BYTES,
        }
    }

    /// Never waits for the reader.
    pub(crate) fn send(&self, line: String) {
        let mut waiting = self.shared.lock();
        if waiting.bytes < self.most_bytes {
            waiting.bytes += line.len();
            waiting.outputs.push_back(Output::Line(line));
        } else if let Some(Output::Skipped(lines)) = waiting.outputs.back_mut() {
            *lines += 1;
        } else {
            waiting.outputs.push_back(Output::Skipped(1));
        }
        self.shared.changed.notify_all();
    }

    /// Waits until everything is written, but no longer than `patience`.
    pub(crate) fn flush(&self, patience: Duration) {
        let is_busy = |waiting: &mut Waiting| waiting.is_writing || !waiting.outputs.is_empty();
        drop(
            self.shared
                .changed
                .wait_timeout_while(self.shared.lock(), patience, is_busy),
        );
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Waiting> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn next(&self) -> Output {
        let mut waiting = self.lock();
        waiting.is_writing = false;
        self.changed.notify_all();
        loop {
            if let Some(output) = waiting.outputs.pop_front() {
                if let Output::Line(line) = &output {
                    waiting.bytes -= line.len();
                }
                waiting.is_writing = true;
                return output;
            }
            waiting = self
                .changed
                .wait(waiting)
                .unwrap_or_else(PoisonError::into_inner);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn a_reader_who_comes_back_gets_the_lines_in_order_and_the_number_that_had_no_room() {
        let (has_stalled, stalled) = mpsc::channel();
        let (written, reader) = mpsc::sync_channel(0);
        let mut outlet = Outlet::start(move |output| {
            has_stalled.send(()).unwrap();
            let text = match output {
                Output::Line(line) => line,
                Output::Skipped(lines) => format!("{lines} skipped"),
            };
            written.send(text).unwrap();
        });
        outlet.most_bytes = 2;

        outlet.send("a".into());
        stalled.recv().unwrap();
        for line in ["b", "c", "d", "e", "f"] {
            outlet.send(line.into());
        }
        assert_eq!(
            Vec::from_iter(reader.iter().take(4)),
            ["a", "b", "c", "3 skipped"]
        );
        outlet.send("g".into());
        assert_eq!(reader.recv().unwrap(), "g");
    }
}
