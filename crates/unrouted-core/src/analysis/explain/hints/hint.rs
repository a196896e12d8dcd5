//! A hint and its fixes.
//!
//! A hint's message is its *problem*, followed by either its fixes or its *advice*. A fix is known
//! to work. Advice is a general sentence for a hint that has no fix.

use serde::Serialize;

use super::cause::HintCause;
use crate::model::name::Name;
use crate::model::topology::Binding;

/// The distance of a key that has nothing in common with a binding.
pub(super) const MAX_DISTANCE: u32 = 100;

/// One likely reason why a message misses a queue, and what to do about it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Hint {
    /// The stable id of the cause. [`Hint::kind`] gives it as an enum.
    pub cause: &'static str,
    /// The hint's text: what happens to the published message, and then the fixes or other advice.
    pub message: String,
    /// Changes that each get the message to its queue.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fixes: Vec<Fix>,
    /// The start of `message`: what happens to the published message.
    #[serde(skip)]
    problem: String,
    /// The advice of a hint that has fixes. It is used if they are removed later.
    #[serde(skip)]
    spare_advice: Option<String>,
    /// Hints are sorted by rank, and then by distance.
    #[serde(skip)]
    pub(in crate::analysis::explain) rank: HintRank,
    /// Orders the hints of one rank, the smallest first. For a key, it is the size of the mistake.
    #[serde(skip)]
    pub(in crate::analysis::explain) distance: u32,
}

/// How likely a hint is to name the real cause, the likeliest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::analysis::explain) enum HintRank {
    /// The hint names something that is known to stop the message.
    Certain,
    /// The topology shows what was intended, and a small mistake defeats it.
    SmallMistake,
    /// An alternate or dead-letter exchange was meant to catch the message, and does not.
    FailedFallback,
    /// Something nearly matches, which may be chance.
    NearMiss,
    /// The hint only says where the route ends.
    EndOfRoute,
    /// The hint is true, but probably not what the question is about.
    Unlikely,
}

/// One change to the message or to the topology. The fields that do not change are `None`.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Fix {
    /// The change as an instruction, such as `publish with key "a.b"`. It ends with the other
    /// queues that then lose or get the message, if there are any.
    pub summary: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vhost: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exchange: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub routing_key: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub headers: Option<serde_json::Value>,
    /// A binding to add, written as in a definitions file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bind: Option<serde_json::Value>,
    /// A shell command that adds the binding with the exact types of its arguments. It lacks the
    /// options that name the broker.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
}

impl Fix {
    pub(in crate::analysis::explain) fn new(summary: String) -> Self {
        Self {
            summary,
            ..Self::default()
        }
    }

    /// Adds clauses about what else the change does.
    pub(super) fn with_side_effects(mut self, clauses: &[String]) -> Self {
        if !clauses.is_empty() {
            self.summary += &format!(" (then {})", clauses.join(", and "));
        }
        self
    }

    pub(in crate::analysis::explain) fn add_binding(exchange: &Name, binding: &Binding) -> Self {
        let destination = &binding.destination;
        let condition = if binding.arguments.is_empty() {
            format!("key {}", binding.key)
        } else {
            format!("arguments {}", binding.arguments)
        };
        let definition = serde_json::json!({
            "source": exchange,
            "destination": destination.name,
            "destination_type": destination.kind,
            "routing_key": binding.key,
            "arguments": binding.arguments.to_json(),
        });
        Self {
            summary: format!("bind {destination} to exchange {exchange} with {condition}"),
            bind: Some(definition),
            ..Self::default()
        }
    }
}

impl Hint {
    /// A hint with any id as its cause, and without a fix. Prefer [`Hint::of`].
    pub fn plain(cause: &'static str, message: String) -> Self {
        Self {
            cause,
            problem: message.clone(),
            message,
            fixes: Vec::new(),
            spare_advice: None,
            rank: HintRank::Certain,
            distance: 0,
        }
    }

    /// A hint without a fix. It starts with the likeliest rank, `Certain`, and distance 0.
    pub fn of(cause: HintCause, message: String) -> Self {
        Self::plain(cause.id(), message)
    }

    /// The usual way to build a hint: its problem, and the fixes that were tried for it. A
    /// `None` in `fixes` is a fix that did not work, and is left out.
    pub(in crate::analysis::explain) fn new(
        rank: HintRank,
        cause: HintCause,
        problem: String,
        fixes: impl IntoIterator<Item = Option<Fix>>,
    ) -> Self {
        let mut hint = Self::of(cause, problem).with_rank(rank);
        hint.fixes = fixes.into_iter().flatten().collect();
        if !hint.fixes.is_empty() {
            let summaries: Vec<&str> = hint.fixes.iter().map(|fix| &*fix.summary).collect();
            hint.message = format!("{} Fix: {}.", hint.problem, summaries.join(", or "));
        }
        hint
    }

    /// The cause as an enum. `None` only if [`Hint::plain`] was given an id that is not ours.
    pub fn kind(&self) -> Option<HintCause> {
        HintCause::from_id(self.cause)
    }

    /// Whether the hint has this cause.
    pub fn is(&self, cause: HintCause) -> bool {
        self.kind() == Some(cause)
    }

    /// The message without its fixes, for a front end that shows the fixes on their own. For a hint
    /// that has no fix, this is the whole message, with any advice.
    pub fn culprit(&self) -> &str {
        if self.fixes.is_empty() {
            &self.message
        } else {
            &self.problem
        }
    }

    pub(in crate::analysis::explain) fn with_rank(self, rank: HintRank) -> Self {
        Self { rank, ..self }
    }

    pub(in crate::analysis::explain) fn with_distance(self, distance: u32) -> Self {
        Self { distance, ..self }
    }

    /// Puts a sentence in front of the problem.
    pub(super) fn begin_with(&mut self, sentence: &str) {
        self.problem.insert_str(0, sentence);
        self.message.insert_str(0, sentence);
    }

    /// Adds a sentence of general advice, unless the hint has a fix that is known to work.
    pub(in crate::analysis::explain) fn or_advice(mut self, advice: &str) -> Self {
        if self.fixes.is_empty() {
            self.advise_instead(advice);
        } else {
            self.spare_advice = Some(advice.to_owned());
        }
        self
    }

    /// Puts this advice in place of the fixes, or of the earlier advice.
    pub(in crate::analysis::explain) fn advise_instead(&mut self, advice: &str) {
        self.message = format!("{} {advice}", self.problem);
        self.fixes.clear();
    }

    /// For a hint all of whose fixes the caller has found in earlier hints.
    pub(super) fn replace_fixes_with_advice(&mut self) {
        let advice = self.spare_advice.take();
        self.advise_instead(advice.as_deref().unwrap_or("An earlier hint has the fix."));
    }

    /// Discards a guess that no working fix confirms.
    pub(in crate::analysis::explain) fn if_fixable(self) -> Option<Self> {
        if self.fixes.is_empty() {
            None
        } else {
            Some(self)
        }
    }
}
