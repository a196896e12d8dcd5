//! The first line of a result, such as `FAULT: 1 dead binding.`, for the terminal and the console.
//!
//! An *omission* is something that unrouted does not look at, such as shovels.

use std::fmt;

use unrouted_core::{Name, Omission};

use super::{BAD, DOUBTFUL, GOOD, paint};

/// Whether a verdict is good news. It decides the colour.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum VerdictKind {
    Good,
    Doubtful,
    Bad,
}

pub(crate) struct Verdict {
    kind: VerdictKind,
    /// The result in one word, such as "OK" or "Fault".
    pub(crate) word: &'static str,
    /// The sentences after the word.
    pub(crate) text: String,
}

impl Verdict {
    pub(crate) fn good(word: &'static str, text: impl Into<String>) -> Self {
        Self::new(VerdictKind::Good, word, text.into())
    }

    pub(crate) fn doubtful(word: &'static str, text: impl Into<String>) -> Self {
        Self::new(VerdictKind::Doubtful, word, text.into())
    }

    pub(crate) fn bad(word: &'static str, text: impl Into<String>) -> Self {
        Self::new(VerdictKind::Bad, word, text.into())
    }

    fn new(kind: VerdictKind, word: &'static str, text: String) -> Self {
        Self { kind, word, text }
    }

    /// Adds sentences that limit the verdict. Good news is then only doubtful.
    pub(crate) fn limited_by(mut self, limit: &str) -> Self {
        if self.kind == VerdictKind::Good {
            self.kind = VerdictKind::Doubtful;
        }
        self.text += &format!(". {limit}");
        self
    }

    pub(crate) fn kind(&self) -> VerdictKind {
        self.kind
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let style = match self.kind() {
            VerdictKind::Good => GOOD,
            VerdictKind::Doubtful => DOUBTFUL,
            VerdictKind::Bad => BAD,
        };
        let word = paint(style, self.word.to_uppercase() + ":");
        write!(f, "{word} {}", self.text)
    }
}

/// The last sentence of a verdict, which names the cluster, so that nobody takes one broker's
/// answer for another's. It is empty if the source does not name the cluster.
pub(crate) fn cluster_sentence(cluster: Option<&Name>) -> String {
    match cluster {
        Some(cluster) => format!(" Cluster: {cluster}."),
        None => String::new(),
    }
}

/// The sentence that lists what an answer leaves out: first `items`, and then the omissions.
pub(crate) fn not_examined(mut items: Vec<String>, omissions: &[Omission]) -> String {
    items.extend(omissions.iter().map(Omission::to_string));
    format!("Not examined: {}.", items.join("; "))
}
