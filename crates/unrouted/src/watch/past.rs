//! Explains a message by the state of the broker that the history holds for its time.
//!
//! A *state* is a snapshot that the watcher stored. Its *span* is the period in which every check
//! found the same routing.

use std::collections::VecDeque;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use unrouted_broker::history::{History, Span};
use unrouted_core::explain::{
    Details, Explainer, Explanation, Hint, HintCause, MatchStep, Onward, Question,
};
use unrouted_core::phrase::{list, named};
use unrouted_core::{Name, Outcome, Scope, Snapshot};

use super::findings::OpenFinding;
use super::recorder::StateRemarks;
use crate::clock::to_rfc3339;
use crate::files;

/// How many states are kept in memory. Few are enough, because a log is mostly in order.
const CACHED_STATES: usize = 3;
/// How many seconds a check itself may take.
const CHECK_SECONDS: i64 = 30;
const NO_CHECK_YET: &str =
    "the history holds no check yet. Wait until `unrouted watch` has read the broker";

/// Opens a history to read it. Unlike [`History::open`], this does not create one.
pub(crate) fn existing_history(path: &Path) -> Result<History> {
    ensure!(
        path.try_exists()?,
        "there is no history at {}. Run `unrouted watch` to record one, or name another file \
         with --history",
        files::display_name(path)
    );
    Ok(History::open(path)?)
}

/// The states that a history holds.
pub(crate) struct Past {
    history: History,
    /// Oldest first.
    spans: Vec<Span>,
    /// The state that was loaded last comes first.
    cache: VecDeque<Rc<RecordedState>>,
}

pub(crate) struct PastExplanation {
    pub(crate) explanation: Explanation,
    /// Whether the watcher saw the broker at that time, and could read the whole vhost.
    pub(crate) is_complete: bool,
}

impl PastExplanation {
    /// Makes the outcome unknown, with `reason` as the first hint.
    fn not_observed(mut explanation: Explanation, reason: String) -> Self {
        let hint = Hint::of(HintCause::NotObserved, reason);
        explanation.hints.insert(0, hint);
        explanation.outcome = Outcome::Unknown;
        explanation.queues.clear();
        explanation.onward.clear();
        explanation.reaches_intended = None;
        Self {
            explanation,
            is_complete: false,
        }
    }
}

impl Past {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let history = existing_history(path)?;
        Ok(Self {
            spans: history.spans()?,
            history,
            cache: VecDeque::new(),
        })
    }

    /// The vhost that is meant when none is named, by the newest state.
    pub(crate) fn default_vhost(&mut self) -> Result<Name> {
        let newest = *self.spans.last().context(NO_CHECK_YET)?;
        Ok(self.load(newest)?.snapshot().default_vhost())
    }

    /// Says where the message would have gone at `time`. If the history cannot tell, the outcome
    /// is unknown.
    pub(crate) fn explain_at(
        &mut self,
        time: i64,
        question: &Question<'_>,
        details: &Details<'_>,
    ) -> Result<PastExplanation> {
        let spans_begun = self.spans.partition_point(|span| span.since <= time);
        let next_span = self.spans.get(spans_begun).copied();
        // If no span had begun, `time` is before the history starts, or the history is empty.
        let Some(span) = self.spans[..spans_begun].last().copied() else {
            let first_span = next_span.context(NO_CHECK_YET)?;
            let first = self.load(first_span)?.explain(question, details);
            let reason = format!(
                "The history does not go back to {}. This is the route at {}, when the history \
                 begins. The route may have been different before.",
                to_rfc3339(time),
                to_rfc3339(first_span.since)
            );
            return Ok(PastExplanation::not_observed(first.explanation, reason));
        };

        let state = self.load(span)?;
        let earlier = state.explain(question, details);
        // `span` is the last one that began by `time`. After its end, the answer is known only if
        // the watcher was still running.
        match next_span {
            // Within the span.
            _ if time <= span.until => Ok(earlier),
            // Shortly after the newest check.
            None if state.was_watched_until(time) => Ok(earlier),
            // Between two spans, with no break in the watching.
            Some(next_span) if state.was_watched_until(next_span.since) => {
                let later = self.load(next_span)?.explain(question, details);
                Ok(between_checks(earlier, span.until, later, next_span.since))
            }
            // In a break between two spans, or long after the newest check.
            _ => {
                let reason = format!(
                    "The watcher was not running at {}, or could not read the broker. This is the \
                     route at {}, the last check before that. The route may have changed since, \
                     so compare it with `unrouted explain` on the broker now.",
                    to_rfc3339(time),
                    to_rfc3339(span.until)
                );
                Ok(PastExplanation::not_observed(earlier.explanation, reason))
            }
        }
    }

    fn load(&mut self, span: Span) -> Result<Rc<RecordedState>> {
        if let Some(state) = self.cache.iter().find(|state| state.span == span) {
            return Ok(Rc::clone(state));
        }
        let (snapshot, remarks) = self.history.state(span.id)?;
        self.cache.truncate(CACHED_STATES - 1);
        let state = Rc::new(RecordedState {
            span,
            indexed: IndexedState::new(snapshot, |snapshot| Explainer::new(snapshot)),
            remarks: serde_json::from_value(remarks)?,
        });
        self.cache.push_front(Rc::clone(&state));
        Ok(state)
    }
}

/// The answer for a time between two checks that found different states. It is known only if the
/// message takes the same route in both.
fn between_checks(
    earlier: PastExplanation,
    earlier_time: i64,
    later: PastExplanation,
    later_time: i64,
) -> PastExplanation {
    let is_complete = earlier.is_complete && later.is_complete;
    let mut explanation = earlier.explanation;
    let later = later.explanation;
    if ends_alike(&explanation, &later) {
        return PastExplanation {
            explanation,
            is_complete,
        };
    }
    let reason = format!(
        "The route changed between two checks. At {} it led to {}. At {} it led to {}. It is not \
         known which route the message took.",
        to_rfc3339(earlier_time),
        reached_queues(&explanation),
        to_rfc3339(later_time),
        reached_queues(&later)
    );
    explanation.hints.extend(later.hints);
    PastExplanation::not_observed(explanation, reason)
}

/// Whether the message reaches the same first queues in both, and the same queues after those.
fn ends_alike(earlier: &Explanation, later: &Explanation) -> bool {
    let place = |next: &Onward| (next.vhost.clone(), next.queue.clone());
    let earlier_places = earlier.onward.iter().map(place);
    earlier.outcome == later.outcome
        && earlier.queues == later.queues
        && earlier.journey.outcome == later.journey.outcome
        && earlier_places.eq(later.onward.iter().map(place))
}

fn reached_queues(explanation: &Explanation) -> String {
    let queues = if explanation.queues.is_empty() {
        "no queue".into()
    } else {
        named("queue", &explanation.queues)
    };
    match explanation.journey.summary.as_str() {
        "" => queues,
        journey => format!("{queues}, and {journey}"),
    }
}

self_cell::self_cell!(
    /// A snapshot together with the explainer that borrows it.
    struct IndexedState {
        owner: Snapshot,
        #[not_covariant]
        dependent: Explainer,
    }
);

/// The broker as every check during `span` found it.
struct RecordedState {
    span: Span,
    indexed: IndexedState,
    remarks: StateRemarks,
}

impl RecordedState {
    fn snapshot(&self) -> &Snapshot {
        self.indexed.borrow_owner()
    }

    /// Whether `time` is so soon after the last check that the watcher was probably still running.
    fn was_watched_until(&self, time: i64) -> bool {
        // This allows for one missed check, and for the time that a check takes.
        time - self.span.until <= 2 * self.remarks.interval as i64 + CHECK_SECONDS
    }

    fn explain(&self, question: &Question<'_>, details: &Details<'_>) -> PastExplanation {
        let mut explanation = self
            .indexed
            .with_dependent(|_, explainer| explainer.explain_with(question, details));
        let dead_since = self.dead_since_hints(&explanation);
        explanation.hints.splice(..0, dead_since);

        let caveats = &mut explanation.trace.caveats;
        caveats.push(format!(
            "This is the broker's state from {} to {}. The numbers of messages and consumers are \
             from the start of that period.",
            to_rfc3339(self.span.since),
            to_rfc3339(self.span.until)
        ));
        let mut is_complete = true;
        let scope = Scope::everything().in_vhost(question.vhost);
        for gap in self.snapshot().coverage().gaps(scope) {
            caveats.push(format!("Not examined at that time: {}.", gap.message));
            is_complete = false;
        }
        PastExplanation {
            explanation,
            is_complete,
        }
    }

    /// A hint for each dead binding on the message's way, which says since when it was dead.
    fn dead_since_hints(&self, explanation: &Explanation) -> Vec<Hint> {
        let mut hints = Vec::new();
        for hop in &explanation.trace.hops {
            for step in &hop.matched {
                if !step.dead_on.is_empty()
                    && let Some(open) = self.dead_binding(&hop.exchange, step)
                {
                    hints.push(dead_since_hint(step, open));
                }
            }
        }
        hints
    }

    fn dead_binding(&self, exchange: &Name, step: &MatchStep) -> Option<&OpenFinding> {
        self.remarks.dead.iter().find(|open| {
            let identity = &open.identity;
            identity.exchange.as_ref() == Some(exchange)
                && identity.destination.as_ref() == Some(&step.destination)
                && identity.routing_key.as_ref() == Some(&step.routing_key)
        })
    }
}

fn dead_since_hint(step: &MatchStep, open: &OpenFinding) -> Hint {
    // `after` is the change of a node that probably killed the binding. Without one, we know only
    // when the watcher first saw the fault.
    let since = match &open.after {
        Some(change) => {
            let node = if open.nodes == [change.node.clone()] {
                "that node".into()
            } else {
                change.node.bare()
            };
            let verb = if change.is_restart {
                "restarted"
            } else {
                "stopped answering"
            };
            format!("{node} {verb} at {}", to_rfc3339(change.time))
        }
        None => format!("{} or earlier", to_rfc3339(open.since)),
    };
    let nodes = list(open.nodes.iter().map(Name::bare));
    let message = format!(
        "The binding {} was dead on {nodes} since {since}.",
        step.summary
    );
    Hint::of(HintCause::DeadSince, message)
}
