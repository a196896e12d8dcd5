//! A command that a test feeds, signals and reads while it runs.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStderr, ChildStdout};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{Ran, Run, Scratch};

pub(crate) struct Steered {
    child: Child,
    stdout: BufReader<ChildStdout>,
    stderr: BufReader<ChildStderr>,
    printed: String,
    remarked: String,
    _home: Scratch,
}

impl Steered {
    pub(crate) fn start(run: Run) -> Self {
        let (mut child, _home) = run.spawn();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let stderr = BufReader::new(child.stderr.take().unwrap());
        Self {
            child,
            stdout,
            stderr,
            printed: String::new(),
            remarked: String::new(),
            _home,
        }
    }

    /// The command may have ended, and then takes no more.
    pub(crate) fn feed(&mut self, text: &str) {
        let _ = self
            .child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(text.as_bytes());
    }

    pub(crate) fn wait_for_lines(&mut self, lines: usize) {
        for _ in 0..lines {
            assert_ne!(
                self.stdout.read_line(&mut self.printed).unwrap(),
                0,
                "it ended after:\n{}",
                self.printed
            );
        }
    }

    pub(crate) fn wait_for_remark(&mut self, phrase: &str) {
        while !self.remarked.contains(phrase) {
            assert_ne!(
                self.stderr.read_line(&mut self.remarked).unwrap(),
                0,
                "it ended after:\n{}",
                self.remarked
            );
        }
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    /// Closes its stdin, and waits for its end.
    pub(crate) fn finish(mut self) -> Ran {
        drop(self.child.stdin.take());
        self.stdout.read_to_string(&mut self.printed).unwrap();
        self.stderr.read_to_string(&mut self.remarked).unwrap();
        assert!(!self.remarked.contains("panicked"), "{}", self.remarked);
        let code = self
            .child
            .wait()
            .unwrap()
            .code()
            .expect("a signal killed it");
        Ran {
            code,
            stdout: self.printed,
            stderr: self.remarked,
        }
    }
}
