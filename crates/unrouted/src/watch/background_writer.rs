//! Writes lines on a separate thread, so that a reader who stops reading delays nothing else.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// How much may wait for the reader. The first check of a large, damaged broker writes megabytes
/// at once.
const MAX_WAITING_BYTES: usize = 64 << 20;

/// What the writing thread is given next.
pub(crate) enum Queued {
    Line(String),
    /// This many lines were thrown away here, because too much was waiting.
    Skipped(u64),
}

pub(crate) struct BackgroundWriter {
    shared: Arc<SharedLines>,
    max_waiting_bytes: usize,
}

#[derive(Default)]
struct SharedLines {
    waiting: Mutex<WaitingLines>,
    changed: Condvar,
}

#[derive(Default)]
struct WaitingLines {
    items: VecDeque<Queued>,
    /// The size of the lines in `items`.
    bytes: usize,
    /// The thread has taken an item, and has not finished writing it.
    is_writing: bool,
}

impl BackgroundWriter {
    /// Starts a thread that calls `write` for each item. It runs until the process ends.
    pub(crate) fn start(write: impl Fn(Queued) + Send + 'static) -> Self {
        let shared = Arc::new(SharedLines::default());
        let lines = Arc::clone(&shared);
        std::thread::spawn(move || {
            loop {
                write(lines.wait_for_next());
            }
        });
        Self {
            shared,
            max_waiting_bytes: MAX_WAITING_BYTES,
        }
    }

    /// Queues a line. This never waits for the reader.
    pub(crate) fn send(&self, line: String) {
        let mut waiting = self.shared.lock();
        if waiting.bytes < self.max_waiting_bytes {
            waiting.bytes += line.len();
            waiting.items.push_back(Queued::Line(line));
        } else if let Some(Queued::Skipped(lines)) = waiting.items.back_mut() {
            *lines += 1;
        } else {
            waiting.items.push_back(Queued::Skipped(1));
        }
        self.shared.changed.notify_all();
    }

    /// Waits until everything is written, but no longer than `timeout`.
    pub(crate) fn flush(&self, timeout: Duration) {
        let is_busy = |waiting: &mut WaitingLines| waiting.is_writing || !waiting.items.is_empty();
        let changed = &self.shared.changed;
        drop(changed.wait_timeout_while(self.shared.lock(), timeout, is_busy));
    }
}

impl SharedLines {
    fn lock(&self) -> MutexGuard<'_, WaitingLines> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Marks the previous item as written, and takes the next one.
    fn wait_for_next(&self) -> Queued {
        let mut waiting = self.lock();
        waiting.is_writing = false;
        self.changed.notify_all();
        loop {
            if let Some(item) = waiting.items.pop_front() {
                if let Queued::Line(line) = &item {
                    waiting.bytes -= line.len();
                }
                waiting.is_writing = true;
                return item;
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
    fn a_reader_who_comes_back_gets_the_lines_in_order_and_the_number_that_were_skipped() {
        let (announce_write, write_began) = mpsc::channel();
        // Without a buffer, each write blocks until the test reads it.
        let (pipe, reader) = mpsc::sync_channel(0);
        let mut writer = BackgroundWriter::start(move |queued| {
            announce_write.send(()).unwrap();
            let text = match queued {
                Queued::Line(line) => line,
                Queued::Skipped(lines) => format!("{lines} skipped"),
            };
            pipe.send(text).unwrap();
        });
        // Two lines of one byte may wait. The thread holds "a", so "b" and "c" wait, and the three
        // after them are skipped.
        writer.max_waiting_bytes = 2;

        writer.send("a".into());
        write_began.recv().unwrap();
        for line in ["b", "c", "d", "e", "f"] {
            writer.send(line.into());
        }
        let received: Vec<String> = reader.iter().take(4).collect();
        assert_eq!(received, ["a", "b", "c", "3 skipped"]);
        // Nothing waits any more, so there is room again.
        writer.send("g".into());
        assert_eq!(reader.recv().unwrap(), "g");
    }
}
