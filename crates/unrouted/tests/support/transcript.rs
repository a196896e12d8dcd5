//! Commands and all that they print, as one text that a test compares with a reviewed copy.

use std::fmt::Write;

use super::files::data;
use super::run::{Run, unrouted};

#[derive(Default)]
pub(crate) struct Transcript(String);

impl Transcript {
    /// Runs a command line in `tests/data`, and records it with its output.
    ///
    /// `prepare` adds what the transcript must not show, such as a broker's address.
    pub(crate) fn run_with(&mut self, line: &str, prepare: impl FnOnce(Run) -> Run) {
        let run = unrouted("")
            .args(shell_words::split(line).unwrap())
            .in_folder(data(""));
        let ran = prepare(run).run();
        writeln!(self.0, "$ unrouted {line}").unwrap();
        self.0 += &ran.stdout;
        for stderr_line in ran.stderr.lines() {
            writeln!(self.0, "[stderr] {stderr_line}").unwrap();
        }
        writeln!(self.0, "[exit {}]\n", ran.code).unwrap();
    }

    pub(crate) fn run(&mut self, line: &str) {
        self.run_with(line, |run| run);
    }

    pub(crate) fn text(&self) -> &str {
        &self.0
    }
}
