//! Says where a message went at an earlier time, or between which two instants that is not known.

use std::rc::Rc;

use anyhow::Result;
use unrouted_broker::history::Check;
use unrouted_core::explain::{Details, Explanation, Hint, HintCause, Onward, Question};
use unrouted_core::phrase::named;
use unrouted_core::{Name, Outcome, Scope};

use super::Past;
use super::basis::{basis, limit, outside_history, time_of};
use super::certainty::{Asked, Certainty};
use super::stretch::{BrokerAt, RecordedState, Stretch, StretchEnd};
use crate::clock::{Period, ms_to_rfc3339};

/// If a period has more changes on the message's way than this, the user must narrow it.
const MAX_CHANGES_TRIED: usize = 100;

pub(crate) struct PastExplanation {
    pub(crate) explanation: Explanation,
    /// Whether the watcher saw the broker at that time, and could read the whole vhost.
    pub(crate) is_complete: bool,
    /// If the answer rests on checks alone: sentences that say so, without the last full stop.
    pub(crate) limit: Option<String>,
}

impl PastExplanation {
    /// Makes the outcome unknown, with `reason` as the first hint.
    fn not_observed(self, reason: String) -> Self {
        let mut explanation = self.explanation;
        let hint = Hint::of(HintCause::NotObserved, reason);
        explanation.hints.insert(0, hint);
        explanation.outcome = Outcome::Unknown;
        explanation.queues.clear();
        explanation.onward.clear();
        explanation.reaches_intended = None;
        Self {
            explanation,
            is_complete: false,
            limit: None,
        }
    }

    fn with_note(mut self, note: String) -> Self {
        self.explanation.trace.caveats.insert(0, note);
        self
    }
}

/// The message that is asked about.
#[derive(Clone, Copy)]
struct Query<'q> {
    question: &'q Question<'q>,
    details: &'q Details<'q>,
}

impl Query<'_> {
    fn explain(self, moment: &BrokerAt, state: &RecordedState) -> PastExplanation {
        let mut explanation =
            moment.with_explainer(|explainer| explainer.explain_with(self.question, self.details));
        let dead_since = state.remarks.dead_since_hints(&explanation);
        explanation.hints.splice(..0, dead_since);

        let caveats = &mut explanation.trace.caveats;
        caveats.push("The numbers of messages and consumers at that time are not known.".into());
        let mut is_complete = true;
        let scope = Scope::everything().in_vhost(self.question.vhost);
        for gap in moment.snapshot().coverage().gaps(scope) {
            caveats.push(format!("Not examined at that time: {}.", gap.message));
            is_complete = false;
        }
        PastExplanation {
            explanation,
            is_complete,
            limit: None,
        }
    }

    /// If the message takes another route later in `period` than at its start, says so.
    fn change_within(
        self,
        stretch: &Stretch,
        period: Period,
        first: &Explanation,
    ) -> Option<String> {
        let name = period.describe();
        let end = stretch.count_changes(period.until_ms);
        let mut applied = stretch.count_changes(period.from_ms);
        let mut moment = stretch.moment_after(applied);
        let mut latest = first.clone();
        for _ in 0..MAX_CHANGES_TRIED {
            applied += moment.with_explainer(|explainer| {
                let footprint = explainer.footprint(self.question, &latest);
                let mut rest = stretch.changes[applied..end].iter();
                rest.position(|change| footprint.is_touched_by(change))
            })?;
            let change = &stretch.changes[applied];
            applied += 1;
            moment = stretch.moment_after(applied);
            latest = self.explain(&moment, &stretch.state).explanation;
            // Other queues that come and go do not matter to a question about one queue.
            let reaches_intended = |it: &Explanation| it.reaches_intended == Some(true);
            let still_reaches_intended = reaches_intended(first) && reaches_intended(&latest);
            if !ends_alike(first, &latest) && !still_reaches_intended {
                return Some(format!(
                    "The route changed within {name}. At first it led to {}. At {}, {change}, and \
                     then it led to {}. Give the time more exactly, to the millisecond if you can.",
                    reached_queues(first),
                    ms_to_rfc3339(change.time_ms),
                    reached_queues(&latest)
                ));
            }
        }
        Some(format!(
            "Too much changed on the message's way within {name}. Give the time more exactly, to \
             the millisecond if you can."
        ))
    }
}

impl Past {
    /// Says where the message would have gone during `period`. If the history cannot tell, or if
    /// the route changed within the period, the outcome is unknown.
    pub(crate) fn explain_at(
        &mut self,
        period: Period,
        question: &Question<'_>,
        details: &Details<'_>,
    ) -> Result<PastExplanation> {
        let query = Query { question, details };
        let stretch = self.stretch_at(period.from_ms)?;
        let moment = stretch.moment_at(period.from_ms);
        let answer = query.explain(&moment, &stretch.state);
        if let Some(reason) = query.change_within(&stretch, period, &answer.explanation) {
            return Ok(answer.not_observed(reason));
        }
        let mut answer = match self.judge(query, period, &stretch, answer)? {
            Ok(answer) => answer,
            Err(unknown) => {
                // The time of a finding or of a check is the second in which that check ended.
                let checks = self.checks()?;
                let ended = checks.partition_point(|check| check.until_ms <= period.until_ms);
                return match checks[..ended].last() {
                    Some(check) if period.is_second() && check.until_ms > period.from_ms => {
                        let rest = period.starting_at(check.until_ms);
                        self.explain_at(rest, question, details)
                    }
                    _ => Ok(*unknown),
                };
            }
        };
        let explanation = &mut answer.explanation;
        moment.with_explainer(|explainer| {
            self.add_earlier_removals(explainer, question, details, period.from_ms, explanation)
        })?;
        Ok(answer)
    }

    /// Adds to `answer` what it rests on. The inner `Err` is the answer for a time that the history
    /// cannot vouch for.
    fn judge(
        &mut self,
        query: Query<'_>,
        period: Period,
        stretch: &Stretch,
        mut answer: PastExplanation,
    ) -> Result<Result<PastExplanation, Box<PastExplanation>>> {
        let unknown = |answer: PastExplanation, reason| Ok(Err(answer.not_observed(reason).into()));
        if let Some(reason) = outside_history(stretch, period) {
            return unknown(answer, reason);
        }
        let mut end = None;
        if let Some(after) = stretch.after() {
            end = Some(stretch.end(after, self.state(after.state)?));
        }
        let moment = stretch.moment_at(period.from_ms);
        let certainty = moment.with_explainer(|explainer| {
            let asked = Asked {
                period,
                vhost: &Name::from(query.question.vhost),
                footprint: &explainer.footprint(query.question, &answer.explanation),
            };
            stretch.certainty(&asked, end)
        });
        if let Certainty::Unknown {
            from_ms,
            until_ms,
            why,
        } = &certainty
            && !is_fault_of_a_node(&answer.explanation)
        {
            let from = ms_to_rfc3339(*from_ms);
            let time = match until_ms {
                Some(until_ms) => format!("between {from} and {}", ms_to_rfc3339(*until_ms)),
                None => format!("after {from}"),
            };
            let reason = format!(
                "The route is not known {time}: {why}. By what was recorded, it led to {}.",
                reached_queues(&answer.explanation)
            );
            return unknown(answer, reason);
        }
        if let (Some(after), Some(end)) = (stretch.after(), end)
            && period.from_ms > stretch.before.until_ms
            && let Some(reason) = compare_with_next_check(query, stretch, after, end, &mut answer)
        {
            return unknown(answer, reason);
        }
        answer.limit = limit(stretch, period, &certainty);
        Ok(Ok(answer.with_note(basis(stretch, period, &certainty))))
    }
}

/// Such a fault shows only in checks, so missed events do not put it in doubt.
fn is_fault_of_a_node(explanation: &Explanation) -> bool {
    let misses =
        explanation.outcome == Outcome::Unroutable || explanation.reaches_intended == Some(false);
    let mut hints = explanation.hints.iter();
    misses && hints.any(|hint| hint.is(HintCause::DeadBinding) || hint.is(HintCause::QueueDown))
}

/// If the next check found another route than the recorded changes lead to, says so, and adds that
/// check's hints to `answer`.
fn compare_with_next_check(
    query: Query<'_>,
    stretch: &Stretch,
    after: Check,
    end: &StretchEnd,
    answer: &mut PastExplanation,
) -> Option<String> {
    if Rc::ptr_eq(&end.replayed, &end.found) {
        return None;
    }
    let replayed = query.explain(&end.replayed, &stretch.state).explanation;
    let found = query.explain(&end.found, &end.found_state);
    if ends_alike(&replayed, &found.explanation) {
        answer.is_complete &= found.is_complete;
        return None;
    }
    let (earlier, later) = (time_of(stretch.before), time_of(after));
    let (expected, reached) = (
        reached_queues(&replayed),
        reached_queues(&found.explanation),
    );
    answer.explanation.hints.extend(found.explanation.hints);
    Some(
        if stretch.followed.is_empty() && stretch.changes.is_empty() {
            format!(
                "The route changed between two checks. At {earlier} it led to {expected}. At \
                 {later} it led to {reached}. It is not known which route the message took."
            )
        } else {
            format!(
                "The route is not known between {earlier} and {later}. The check at the end found \
             that it led to {reached}, but by the recorded changes it would lead to {expected}. \
             Some changes give no event, such as a binding that dies."
            )
        },
    )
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
