//! Answers the lines of a batch that are simply routed ahead of their turn, on several cores.
//!
//! The answers are still printed in order, and any other line is answered when its turn comes.

use std::num::NonZero;
use std::ops::Range;
use std::sync::LazyLock;
use std::thread;

use crate::batch::BatchReader;

/// A thread is not worth starting for fewer lines.
const LINES_PER_THREAD: usize = 500;
const MAX_THREADS: usize = 8;

static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));

/// The answers for the lines that a reader has at hand.
#[derive(Default)]
pub(super) struct LookAhead {
    first_line: usize,
    answers: Answers,
}

#[derive(Default)]
struct Answers {
    text: Vec<u8>,
    /// For each line, its length and where its answer is in `text`. `None` if it has no answer yet.
    lines: Vec<Option<(usize, Range<usize>)>>,
}

impl LookAhead {
    /// The answer for the batch's next line, if it is plain. That line is then taken.
    ///
    /// `answer` appends a line's answer and returns true, or returns false if it is not plain.
    pub(super) fn take(
        &mut self,
        batch: &mut BatchReader,
        answer: &(impl Fn(&[u8], &mut Vec<u8>) -> bool + Sync),
    ) -> Option<&[u8]> {
        if batch.next_line() >= self.first_line + self.answers.lines.len() {
            self.first_line = batch.next_line();
            self.answers = Answers::in_parallel(&batch.json_lines_at_hand(), answer);
        }
        let line = self
            .answers
            .lines
            .get(batch.next_line() - self.first_line)?;
        let (length, place) = line.clone()?;
        batch.skip_line(length);
        Some(&self.answers.text[place])
    }
}

impl Answers {
    fn of(lines: &[&[u8]], answer: impl Fn(&[u8], &mut Vec<u8>) -> bool) -> Self {
        let mut answers = Self::default();
        for line in lines {
            let start = answers.text.len();
            let is_plain = answer(line, &mut answers.text);
            let place = start..answers.text.len();
            answers.lines.push(is_plain.then_some((line.len(), place)));
        }
        answers
    }

    fn in_parallel(
        lines: &[&[u8]],
        answer: &(impl Fn(&[u8], &mut Vec<u8>) -> bool + Sync),
    ) -> Self {
        let threads = (lines.len() / LINES_PER_THREAD).clamp(1, MAX_THREADS.min(*CORES));
        let mut parts = lines.chunks(lines.len().div_ceil(threads).max(1));
        let own_part = parts.next().unwrap_or_default();
        thread::scope(|scope| {
            let others: Vec<_> = parts
                .map(|part| scope.spawn(|| Self::of(part, answer)))
                .collect();
            let mut answers = Self::of(own_part, answer);
            for other in others {
                answers.append(other.join().expect("answering a line does not panic"));
            }
            answers
        })
    }

    fn append(&mut self, later: Self) {
        let offset = self.text.len();
        self.text.extend(later.text);
        let shift = |(length, place): (usize, Range<usize>)| {
            (length, place.start + offset..place.end + offset)
        };
        self.lines
            .extend(later.lines.into_iter().map(|line| line.map(shift)));
    }
}
