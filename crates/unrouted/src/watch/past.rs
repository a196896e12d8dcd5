//! Explains a message by the state that the history holds for its time.

use std::collections::VecDeque;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use unrouted_broker::history::{History, Span};
use unrouted_core::explain::{Explainer, Explanation, Hint, Question};
use unrouted_core::phrase::list;
use unrouted_core::{Name, Outcome, Scope, Snapshot};

use super::findings::Open;
use crate::{clock, files};

/// How many states are kept in memory. A log is mostly in order.
const KEPT: usize = 3;
/// Seconds that a check itself may take.
const SLACK: i64 = 30;

/// What the watcher knew beside a state's snapshot.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Remarks {
    /// Seconds between its checks.
    pub(super) interval: u64,
    pub(super) dead: Vec<Open>,
}

self_cell::self_cell!(
    struct Indexed {
        owner: Snapshot,
        #[not_covariant]
        dependent: Explainer,
    }
);

struct State {
    span: Span,
    indexed: Indexed,
    remarks: Remarks,
}

pub(crate) struct Past {
    history: History,
    spans: Vec<Span>,
    loaded: VecDeque<Rc<State>>,
}

pub(crate) fn existing_history(path: &Path) -> Result<History> {
    ensure!(
        path.try_exists()?,
        "there is no history at {}; `unrouted watch` keeps one, and --history names it",
        files::shown(path)
    );
    Ok(History::open(path)?)
}

impl Past {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let history = existing_history(path)?;
        Ok(Self {
            spans: history.spans()?,
            history,
            loaded: VecDeque::new(),
        })
    }

    pub(crate) fn default_vhost(&mut self) -> Result<Name> {
        let newest = *self
            .spans
            .last()
            .context("the history holds no check yet")?;
        Ok(self.state(newest)?.indexed.borrow_owner().default_vhost())
    }

    fn state(&mut self, span: Span) -> Result<Rc<State>> {
        if let Some(state) = self.loaded.iter().find(|state| state.span == span) {
            return Ok(Rc::clone(state));
        }
        let (snapshot, remarks) = self.history.state(span.id)?;
        let indexed = Indexed::new(snapshot, |snapshot| Explainer::new(snapshot));
        self.loaded.truncate(KEPT - 1);
        self.loaded.push_front(Rc::new(State {
            span,
            indexed,
            remarks: serde_json::from_value(remarks)?,
        }));
        Ok(Rc::clone(&self.loaded[0]))
    }

    /// The explanation, and whether all was read at that time. Where the history cannot tell, the outcome is unknown.
    pub(crate) fn explain(
        &mut self,
        time: i64,
        question: &Question<'_>,
    ) -> Result<(Explanation, bool)> {
        let next = self.spans.partition_point(|span| span.since <= time);
        let [before, after] =
            [next.checked_sub(1), Some(next)].map(|place| self.spans.get(place?).copied());
        let earlier = self.state(before.or(after).context("the history holds no check yet")?)?;
        let (mut explanation, is_whole) = earlier.explain(question);
        if (earlier.span.since..=earlier.span.until).contains(&time) {
            return Ok((explanation, is_whole));
        }
        let (when, last_look) = (clock::written(time), clock::written(earlier.span.until));
        let was_watched =
            |until: i64| until - earlier.span.until <= 2 * earlier.remarks.interval as i64 + SLACK;
        let doubt = match after {
            _ if before.is_none() => format!(
                "The history starts at {}, after {when}. This is how it was then.",
                clock::written(earlier.span.since)
            ),
            None if was_watched(time) => return Ok((explanation, is_whole)),
            Some(after) if was_watched(after.since) => {
                let (later, is_later_whole) = self.state(after)?.explain(question);
                if (later.outcome, &later.queues) == (explanation.outcome, &explanation.queues) {
                    return Ok((explanation, is_whole && is_later_whole));
                }
                let reached = |own: &Explanation| {
                    if own.queues.is_empty() {
                        "no queue".into()
                    } else {
                        list(&own.queues)
                    }
                };
                let doubt = format!(
                    "The route changed between two checks: at {last_look} it reached {}, and at {} {}.",
                    reached(&explanation),
                    clock::written(after.since),
                    reached(&later)
                );
                explanation.hints.extend(later.hints);
                doubt
            }
            _ => format!("Nothing was watching at {when}. This is how it was at {last_look}."),
        };
        explanation
            .hints
            .insert(0, Hint::plain("not-observed", doubt));
        (
            explanation.outcome,
            explanation.queues,
            explanation.reaches_intended,
        ) = (Outcome::Unknown, Vec::new(), None);
        Ok((explanation, false))
    }
}

impl State {
    fn explain(&self, question: &Question<'_>) -> (Explanation, bool) {
        let mut explanation = self
            .indexed
            .with_dependent(|_, explainer| explainer.explain(question));
        let steps = explanation
            .trace
            .hops
            .iter()
            .flat_map(|hop| hop.matched.iter().map(move |step| (&hop.exchange, step)));
        let since = |(exchange, step): (&Name, &unrouted_core::explain::MatchStep)| {
            let wanted = [exchange, &step.destination, &step.routing_key].map(Some);
            let is_it = |open: &&Open| {
                [
                    &open.identity.exchange,
                    &open.identity.destination,
                    &open.identity.routing_key,
                ]
                .map(Option::as_ref)
                    == wanted
            };
            let open = self
                .remarks
                .dead
                .iter()
                .find(is_it)
                .filter(|_| !step.dead_on.is_empty())?;
            let since = match &open.after {
                Some(upheaval) => {
                    let who = if open.nodes == [upheaval.node.clone()] {
                        "it".into()
                    } else {
                        upheaval.node.bare()
                    };
                    format!(
                        "{who} {} at {}",
                        if upheaval.is_restart {
                            "restarted"
                        } else {
                            "went down"
                        },
                        clock::written(upheaval.time)
                    )
                }
                None => format!("it was first seen so at {}", clock::written(open.since)),
            };
            let message = format!(
                "The binding {} was dead on {} since {since}.",
                step.summary,
                list(open.nodes.iter().map(Name::bare))
            );
            Some(Hint::plain("dead-since", message))
        };
        let hints: Vec<Hint> = steps.filter_map(since).collect();
        explanation.hints.splice(..0, hints);
        let gaps = self
            .indexed
            .borrow_owner()
            .coverage()
            .gaps(Scope::everything().in_vhost(question.vhost));
        let gaps: Vec<String> = gaps
            .map(|gap| format!("Not examined then: {}.", gap.message))
            .collect();
        let [since, until] = [self.span.since, self.span.until].map(clock::written);
        explanation.trace.caveats.push(format!(
            "This is the state from {since} to {until}, and the queues' counts are from its start."
        ));
        let is_whole = gaps.is_empty();
        explanation.trace.caveats.extend(gaps);
        (explanation, is_whole)
    }
}
