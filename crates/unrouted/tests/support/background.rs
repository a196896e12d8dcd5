//! A command that a test feeds, reads and signals while it runs.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStderr, ChildStdout, ExitStatus};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::files::Scratch;
use super::ran::Ran;
use super::run::Run;

/// A running command. Dropping it kills the command, as `kill -9` does.
pub(crate) struct Background {
    child: Child,
    stdout_pipe: BufReader<ChildStdout>,
    stderr_pipe: BufReader<ChildStderr>,
    /// What has been read from stdout so far.
    pub(crate) stdout: String,
    /// What has been read from stderr so far.
    pub(crate) stderr: String,
    _home: Scratch,
}

impl Background {
    pub(crate) fn start(run: Run) -> Self {
        let (mut child, home) = run.spawn();
        Self {
            stdout_pipe: BufReader::new(child.stdout.take().unwrap()),
            stderr_pipe: BufReader::new(child.stderr.take().unwrap()),
            child,
            stdout: String::new(),
            stderr: String::new(),
            _home: home,
        }
    }

    /// Writes to the command's stdin. It is no error if the command has stopped reading.
    pub(crate) fn feed(&mut self, text: &str) {
        let stdin = self.child.stdin.as_mut().unwrap();
        let _ = stdin.write_all(text.as_bytes());
    }

    /// Reads this many more lines from stdout.
    #[track_caller]
    pub(crate) fn wait_for_lines(&mut self, lines: usize) {
        for _ in 0..lines {
            if self.stdout_pipe.read_line(&mut self.stdout).unwrap() == 0 {
                self.wait();
                panic!("the command ended early:\n{}{}", self.stdout, self.stderr);
            }
        }
    }

    /// Reads stderr until it contains the phrase.
    #[track_caller]
    pub(crate) fn wait_for_stderr(&mut self, phrase: &str) {
        while !self.stderr.contains(phrase) {
            let length = self.stderr_pipe.read_line(&mut self.stderr).unwrap();
            assert_ne!(length, 0, "no {phrase:?} in:\n{}", self.stderr);
        }
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    pub(crate) fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Waits for the command's end without reading its output.
    pub(crate) fn wait_without_reading(&mut self) -> ExitStatus {
        self.child.wait().unwrap()
    }

    /// Closes stdin, reads all remaining output, and waits for the command's end.
    pub(crate) fn wait(&mut self) -> ExitStatus {
        drop(self.child.stdin.take());
        self.stdout_pipe.read_to_string(&mut self.stdout).unwrap();
        self.stderr_pipe.read_to_string(&mut self.stderr).unwrap();
        self.wait_without_reading()
    }

    /// Waits for the command's end, and asserts that this signal caused it.
    #[track_caller]
    pub(crate) fn dies_of(&mut self, signal: Signal) {
        let status = self.wait();
        assert_eq!(status.signal(), Some(signal as i32), "{}", self.stderr);
    }

    /// Closes stdin, and waits until the command ends by itself.
    pub(crate) fn finish(mut self) -> Ran {
        let status = self.wait();
        Ran::new(status, self.stdout.clone(), self.stderr.clone())
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
