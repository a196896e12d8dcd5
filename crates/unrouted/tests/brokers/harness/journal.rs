//! A journal that several commands of one test share.
//!
//! The journal is the file that records each write and each refusal.

use serde_json::Value;

use crate::support::{Run, Scratch, items, text, unrouted};

pub(crate) struct TestJournal {
    folder: Scratch,
}

impl TestJournal {
    pub(crate) fn new() -> Self {
        let folder = Scratch::new();
        Self { folder }
    }

    pub(crate) fn path(&self) -> String {
        self.folder.path("journal.sqlite")
    }

    /// Prepares a command that uses this journal.
    pub(crate) fn command(&self, line: &str) -> Run {
        unrouted(line).env("UNROUTED_JOURNAL", self.path())
    }

    /// The entries that `unrouted journal` shows with these flags, oldest first.
    #[track_caller]
    pub(crate) fn entries(&self, flags: &str) -> Vec<Value> {
        let listing = self.command(&format!("journal {flags}")).json().exits(0);
        items(&listing.value()["entries"]).to_vec()
    }

    /// The newest entry that `unrouted journal` shows with these flags.
    #[track_caller]
    pub(crate) fn last_entry(&self, flags: &str) -> Value {
        let mut entries = self.entries(&format!("{flags} --last 1"));
        entries.pop().expect("the journal has no such entry")
    }

    /// The outcome of each entry, oldest first.
    pub(crate) fn outcomes(&self) -> Vec<String> {
        let outcome = |entry: &Value| text(&entry["outcome"]).to_owned();
        self.entries("").iter().map(outcome).collect()
    }
}
