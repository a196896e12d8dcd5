//! Runs the real binary, away from the user's own configuration.
//!
//! A [`Run`] is a command before it starts, and a [`Ran`] is its result.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::files::Scratch;
use super::ran::Ran;

const BINARY: &str = env!("CARGO_BIN_EXE_unrouted");

/// A command that has not started yet. It has an empty home, and no variables but `PATH`.
pub(crate) struct Run {
    command: Command,
    stdin: Vec<u8>,
    home: Scratch,
}

/// Prepares a command. `line` is split at spaces; [`Run::args`] adds arguments that contain them.
pub(crate) fn unrouted(line: &str) -> Run {
    Run::new(Command::new(BINARY), line)
}

/// Prepares a command that starts after a line of shell, which may set limits, for example.
pub(crate) fn unrouted_under(shell_line: &str, line: &str) -> Run {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!(r#"{shell_line}; exec "$0" "$@""#), BINARY]);
    Run::new(shell, line)
}

/// Prepares a command to which the test will send SIGINT or SIGHUP.
///
/// Tests that were started with `&` or `nohup` ignore those signals, and a child inherits that.
pub(crate) fn interruptible(line: &str) -> Run {
    // Only GNU's `env` can reset signals.
    if !cfg!(target_os = "linux") {
        return unrouted(line);
    }
    let mut env = Command::new("env");
    env.args(["--default-signal=INT,HUP", BINARY]);
    Run::new(env, line)
}

impl Run {
    fn new(mut command: Command, line: &str) -> Self {
        let home = Scratch::new();
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", home.path(""))
            .args(line.split_whitespace());
        Self {
            command,
            stdin: Vec::new(),
            home,
        }
    }

    pub(crate) fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    /// Adds `--from PATH` for each path.
    pub(crate) fn from(mut self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        for path in paths {
            self.command.arg("--from").arg(path.into());
        }
        self
    }

    /// Writes a file into the command's home, and adds its path as the next argument.
    pub(crate) fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.home.write(name, content);
        self.args([path])
    }

    pub(crate) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub(crate) fn in_folder(mut self, folder: impl AsRef<Path>) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub(crate) fn stdin(mut self, stdin: impl Into<Vec<u8>>) -> Self {
        self.stdin = stdin.into();
        self
    }

    /// Starts the command with all three streams piped. Keep the returned home while it runs.
    pub(crate) fn spawn(mut self) -> (Child, Scratch) {
        self.command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        (self.command.spawn().unwrap(), self.home)
    }

    /// Runs the command to its end.
    pub(crate) fn run(mut self) -> Ran {
        let input = std::mem::take(&mut self.stdin);
        let (mut child, _home) = self.spawn();
        let mut stdin = child.stdin.take().unwrap();
        // Stdin is written on a thread of its own, because the command may fill its stdout before
        // it has read all its input.
        std::thread::spawn(move || stdin.write_all(&input));
        let output = child.wait_with_output().unwrap();
        let stdout = String::from_utf8(output.stdout).unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        Ran::new(output.status, stdout, stderr)
    }

    /// Runs the command to its end with `--format json`.
    pub(crate) fn json(self) -> Ran {
        self.args(["--format", "json"]).run()
    }
}
