//! A result in one word and a few more, for the terminal and the console alike.

use std::fmt;

use unrouted_core::{Name, Omission};

use super::{BAD, DOUBTFUL, GOOD, paint};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mood {
    Good,
    Doubtful,
    Bad,
}

pub(crate) struct Verdict {
    pub(crate) mood: Mood,
    pub(crate) word: &'static str,
    pub(crate) text: String,
}

impl Mood {
    pub(crate) fn says(self, word: &'static str, text: impl Into<String>) -> Verdict {
        Verdict {
            mood: self,
            word,
            text: text.into(),
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let style = match self.mood {
            Mood::Good => GOOD,
            Mood::Doubtful => DOUBTFUL,
            Mood::Bad => BAD,
        };
        write!(
            f,
            "{} {}",
            paint(style, self.word.to_uppercase() + ":"),
            self.text
        )
    }
}

/// Ends a verdict, so that nobody takes one broker's answer for another's. Empty if the source does not say.
pub(crate) fn of_cluster(cluster: Option<&Name>) -> String {
    cluster
        .map(|cluster| format!(" Cluster: {cluster}."))
        .unwrap_or_default()
}

/// One sentence of all that an answer leaves out. `first` comes before the omissions.
pub(crate) fn not_examined(first: Vec<String>, omissions: &[Omission]) -> String {
    let all: Vec<String> = first
        .into_iter()
        .chain(omissions.iter().map(Omission::to_string))
        .collect();
    format!("Not examined: {}.", all.join("; "))
}
