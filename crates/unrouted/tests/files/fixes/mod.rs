//! A fix keeps the message's intent, and hints are ranked by likeness.
//!
//! Topologies are in the short form of `crate::topology`.

mod dead_letters;
mod delays;
mod likeness;
mod meaning;

use serde_json::Value;

use crate::support::{Run, items, text};
use crate::topology::on_topology;

/// The hints of an answer with this exit code.
struct Hints(Vec<Value>);

impl Hints {
    #[track_caller]
    fn of(run: Run, exit: i32) -> Self {
        Self(items(&run.json().exits(exit).value()["hints"]).to_vec())
    }

    /// The hints for a miss. `arguments` start with the name of the exchange.
    #[track_caller]
    fn for_miss(topology: &Value, arguments: &str) -> Self {
        Self::of(
            on_topology(topology, &format!("explain --exchange={arguments}")),
            1,
        )
    }

    fn causes(&self) -> Vec<&str> {
        self.0.iter().map(|hint| text(&hint["cause"])).collect()
    }

    fn fixes(&self) -> Vec<&str> {
        let lists = self.0.iter().filter_map(|hint| hint["fixes"].as_array());
        lists.flatten().map(|fix| text(&fix["summary"])).collect()
    }

    #[track_caller]
    fn start_with(self, cause: &str, phrases: &[&str]) -> Self {
        assert_eq!(self.causes().first(), Some(&cause), "{:#?}", self.0);
        let message = text(&self.0[0]["message"]);
        for phrase in phrases {
            assert!(message.contains(phrase), "no {phrase:?} in {message}");
        }
        self
    }

    #[track_caller]
    fn have_no_fix(self) {
        assert!(self.fixes().is_empty(), "{:#?}", self.0);
    }
}
