//! Runs the real binary, away from the user's own configuration.

#![allow(dead_code, reason = "each test crate uses its own part")]

mod service;
mod stand_in;
mod steered;
mod transcript;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
#[allow(unused_imports, reason = "each test crate uses its own part")]
pub(crate) use {
    service::{Service, free_port, http, until},
    stand_in::answer_once,
    steered::Steered,
    transcript::Transcript,
};

pub(crate) fn data(path: &str) -> String {
    format!("{}/tests/data/{path}", env!("CARGO_MANIFEST_DIR"))
}

pub(crate) fn read(path: &str) -> String {
    std::fs::read_to_string(data(path)).unwrap()
}

pub(crate) struct Scratch(tempfile::TempDir);

impl Scratch {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        std::fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }
}

pub(crate) struct Run {
    command: Command,
    stdin: Vec<u8>,
    home: Scratch,
}

/// Starts a command line. The words of `line` must hold no spaces; others go through [`Run::args`].
pub(crate) fn unrouted(line: &str) -> Run {
    run(Command::new(env!("CARGO_BIN_EXE_unrouted")), line)
}

/// The same, after a shell has set limits.
pub(crate) fn unrouted_under(limits: &str, line: &str) -> Run {
    let mut shell = Command::new("sh");
    shell.args([
        "-c",
        &format!(r#"{limits}; exec "$0" "$@""#),
        env!("CARGO_BIN_EXE_unrouted"),
    ]);
    run(shell, line)
}

fn run(mut command: Command, line: &str) -> Run {
    let home = Scratch::new();
    command
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("HOME", home.path(""))
        .args(line.split_whitespace());
    Run {
        command,
        stdin: Vec::new(),
        home,
    }
}

impl Run {
    pub(crate) fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    pub(crate) fn from(self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.args(
            paths
                .into_iter()
                .flat_map(|path| [PathBuf::from("--from"), path.into()]),
        )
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

    pub(crate) fn stdin(self, stdin: impl Into<Vec<u8>>) -> Self {
        Self {
            stdin: stdin.into(),
            ..self
        }
    }

    /// For a command that the test steers while it runs. The scratch folder is its home.
    pub(crate) fn spawn(mut self) -> (std::process::Child, Scratch) {
        (
            self.command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap(),
            self.home,
        )
    }

    pub(crate) fn run(mut self) -> Ran {
        let input = std::mem::take(&mut self.stdin);
        let (mut child, _home) = self.spawn();
        let mut stdin = child.stdin.take().unwrap();
        std::thread::spawn(move || stdin.write_all(&input));
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(!stderr.contains("panicked"), "{stderr}");
        Ran {
            code: output.status.code().unwrap(),
            stdout,
            stderr,
        }
    }

    pub(crate) fn json(self) -> Ran {
        self.args(["--format", "json"]).run()
    }
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

/// The rules that compare routing tables, as opposed to the lints.
const AUDIT: [&str; 7] = [
    "dead-binding",
    "stale-route",
    "fragile-binding",
    "dormant-binding",
    "leftover-route",
    "broken-ring",
    "queue-down",
];

pub(crate) fn text(value: &Value) -> &str {
    value
        .as_str()
        .unwrap_or_else(|| panic!("{value} is not a string"))
}

pub(crate) fn texts(value: &Value) -> Vec<&str> {
    value
        .as_array()
        .unwrap_or_else(|| panic!("{value} is not a list"))
        .iter()
        .map(text)
        .collect()
}

impl Ran {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(
            self.code, code,
            "stdout:\n{}\nstderr:\n{}",
            self.stdout, self.stderr
        );
        self
    }

    /// Requires each of the phrases in stdout or stderr.
    #[track_caller]
    pub(crate) fn says(self, phrases: &[&str]) -> Self {
        for phrase in phrases {
            assert!(
                self.stdout.contains(phrase) || self.stderr.contains(phrase),
                "no {phrase:?} in:\n{}\n{}",
                self.stdout,
                self.stderr
            );
        }
        self
    }

    #[track_caller]
    pub(crate) fn value(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    pub(crate) fn lines(&self) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    pub(crate) fn findings(&self, rule: &str) -> Vec<Value> {
        self.value()["findings"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|finding| finding["rule"] == rule)
            .cloned()
            .collect()
    }

    /// Without those that rest on counters, which come and go with channels.
    pub(crate) fn lasting_findings(&self) -> Vec<Value> {
        self.value()["findings"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|own| own["rule"] != "losing-messages")
            .cloned()
            .collect()
    }

    /// Each finding of the audit as `rule vhost exchange destination key`.
    pub(crate) fn audit(&self) -> BTreeSet<String> {
        let line = |finding: Value| {
            ["rule", "vhost", "exchange", "destination", "routing_key"]
                .map(|field| finding[field].as_str().unwrap_or("-"))
                .join(" ")
        };
        AUDIT
            .into_iter()
            .flat_map(|rule| self.findings(rule))
            .map(line)
            .collect()
    }
}

pub(crate) fn set<T: ToString>(items: impl IntoIterator<Item = T>) -> BTreeSet<String> {
    items.into_iter().map(|item| item.to_string()).collect()
}

/// Requires an answer of `explain` to be what a broker did with a case. Queues named `full.*` reject everything.
#[track_caller]
pub(crate) fn agrees_with_broker(case: &Value, answer: &Value) {
    let (rejecting, taking): (Vec<&str>, Vec<&str>) = texts(&answer["queues"])
        .into_iter()
        .partition(|queue| queue.starts_with("full."));
    let predicted = match text(&answer["outcome"]) {
        "routed" if rejecting.is_empty() => "confirmed",
        "routed" => "nacked",
        "unroutable" => "returned",
        "refused" => "channel-error",
        other => other,
    };
    assert_eq!(
        (predicted, set(taking)),
        (text(&case["outcome"]), set(texts(&case["queues"]))),
        "{case}"
    );
    assert!(
        answer["outcome"] == "routed" || answer["hints"][0].is_object(),
        "no hint for {case}"
    );
}

/// Waits for something that takes its own time. The limit only keeps a failure from hanging.
#[track_caller]
pub(crate) fn eventually(what: &str, holds: impl Fn() -> bool) {
    for _ in 0..600 {
        if holds() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
    panic!("it never came true that {what}");
}
