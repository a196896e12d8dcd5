//! What a finished command printed, and assertions about it.

use std::collections::BTreeSet;
use std::process::ExitStatus;

use serde_json::Value;

use super::json::items;

/// The rules that compare routing tables with the listed bindings.
const DAMAGE_RULES: [&str; 7] = [
    "dead-binding",
    "stale-route",
    "fragile-binding",
    "dormant-binding",
    "leftover-route",
    "broken-ring",
    "queue-down",
];

/// A command that has ended by itself, without a panic.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ran {
    pub(super) fn new(status: ExitStatus, stdout: String, stderr: String) -> Self {
        assert!(!stderr.contains("panicked"), "{stderr}");
        Self {
            code: status.code().expect("a signal killed the command"),
            stdout,
            stderr,
        }
    }

    /// Asserts the exit code.
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}", self.both_streams());
        self
    }

    /// Asserts that each phrase is in stdout or stderr.
    #[track_caller]
    pub(crate) fn says(self, phrases: &[&str]) -> Self {
        for phrase in phrases {
            assert!(self.has(phrase), "no {phrase:?} in {}", self.both_streams());
        }
        self
    }

    /// Asserts that the phrase is in neither stdout nor stderr.
    #[track_caller]
    pub(crate) fn never_says(self, phrase: &str) -> Self {
        assert!(!self.has(phrase), "{phrase:?} in {}", self.both_streams());
        self
    }

    fn has(&self, phrase: &str) -> bool {
        self.stdout.contains(phrase) || self.stderr.contains(phrase)
    }

    fn both_streams(&self) -> String {
        format!("stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr)
    }

    /// Stdout as one JSON value.
    #[track_caller]
    pub(crate) fn value(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(_) => panic!("stdout is not JSON: {self:?}"),
        }
    }

    /// Stdout as one JSON value a line.
    pub(crate) fn lines(&self) -> Vec<Value> {
        let parse = |line| serde_json::from_str(line).unwrap();
        self.stdout.lines().map(parse).collect()
    }

    #[track_caller]
    fn all_findings(&self) -> Vec<Value> {
        items(&self.value()["findings"]).to_vec()
    }

    /// The findings of one rule.
    #[track_caller]
    pub(crate) fn findings(&self, rule: &str) -> Vec<Value> {
        let mut findings = self.all_findings();
        findings.retain(|finding| finding["rule"] == rule);
        findings
    }

    /// All findings except those from message counters, which come and go with channels.
    #[track_caller]
    pub(crate) fn lasting_findings(&self) -> Vec<Value> {
        let mut findings = self.all_findings();
        findings.retain(|finding| {
            finding["rule"] != "losing-messages" && finding["rule"] != "queue-loses-messages"
        });
        findings
    }

    /// Each finding about the routing tables, as `rule vhost exchange destination key`.
    #[track_caller]
    pub(crate) fn damage_findings(&self) -> BTreeSet<String> {
        let mut lines = BTreeSet::new();
        for finding in self.all_findings() {
            if DAMAGE_RULES.iter().any(|rule| finding["rule"] == *rule) {
                let fields = ["rule", "vhost", "exchange", "destination", "routing_key"];
                let words = fields.map(|field| finding[field].as_str().unwrap_or("-"));
                lines.insert(words.join(" "));
            }
        }
        lines
    }

    /// Asserts that there is no finding about the routing tables.
    #[track_caller]
    pub(crate) fn finds_no_damage(self) -> Self {
        assert_eq!(self.damage_findings(), BTreeSet::new());
        self
    }
}
