//! Decides whether the history has every change that matters to one message at one time.

use std::collections::HashSet;

use unrouted_broker::history::{Forgotten, ForgottenBecause};
use unrouted_core::Name;
use unrouted_core::changes::{Action, Interruption, Missed, Object};
use unrouted_core::explain::Footprint;
use unrouted_core::phrase::{agree, count};

use super::stretch::{Stretch, StretchEnd};
use super::unexplained;
use crate::clock::{Period, ms_to_rfc3339};

pub(super) enum Certainty {
    Exact,
    /// The watcher had no source of events.
    OnlyChecks,
    /// Changes may be missing, from one time until the other or until the history's end.
    Unknown {
        from_ms: i64,
        until_ms: Option<i64>,
        /// A clause.
        why: String,
    },
}

/// One message at one time.
pub(super) struct Asked<'a> {
    pub(super) period: Period,
    pub(super) vhost: &'a Name,
    pub(super) footprint: &'a Footprint<'a>,
}

impl Stretch {
    /// `end` is there if [`Self::after`] is.
    pub(super) fn certainty(&self, asked: &Asked<'_>, end: Option<&StretchEnd>) -> Certainty {
        let period = asked.period;
        let after_ms = self.after().map(|after| after.until_ms);
        let until_next_check = |why| Certainty::Unknown {
            from_ms: self.before.until_ms,
            until_ms: self.next.map(|next| next.until_ms.max(period.until_ms)),
            why,
        };
        if let Some(why) = self
            .relevant_omission(asked)
            .or_else(|| self.later_repair(asked))
        {
            return until_next_check(why);
        }
        let end_ms = after_ms.unwrap_or_default().max(period.until_ms);
        let missed = self.missed.iter().filter(|span| span.from_ms <= end_ms);
        let missed: Vec<&Missed> = missed.collect();
        let has_events = self.followed.iter().any(|span| span.from_ms <= end_ms)
            || missed.iter().any(|span| {
                !matches!(
                    span.why,
                    Interruption::NotYetFollowed | Interruption::Unreadable
                )
            });
        if !has_events {
            return Certainty::OnlyChecks;
        }

        let Some(span) = self.followed_over(period.from_ms, period.until_ms) else {
            return self.break_in_following(period, &missed);
        };
        let is_followed_from_start = span.from_ms <= self.before.from_ms;
        let is_followed_to_end = after_ms.is_some_and(|after_ms| after_ms <= span.until_ms);
        // Changes that are known to be missing explain a disagreement, and do not matter here.
        let can_verify = is_followed_to_end && self.forgotten.is_empty();
        if can_verify && let Some(object) = end.and_then(|end| end.disagreement(asked.vhost)) {
            return until_next_check(format!(
                "events were missed, because {}",
                unexplained::describe(&object)
            ));
        }
        if is_followed_from_start || (can_verify && self.later_changes_fit(period, end_ms)) {
            return Certainty::Exact;
        }
        until_next_check(why_missed(&missed, self.before.from_ms, span.from_ms))
    }

    /// Why a change on the message's way is not in the history, or not with all its details.
    fn relevant_omission(&self, asked: &Asked<'_>) -> Option<String> {
        let until_ms = asked.period.until_ms;
        for forgotten in &self.forgotten {
            let is_on_the_way = match &forgotten.place {
                Some((vhost, exchange)) => asked.footprint.passes(vhost, exchange),
                None => true,
            };
            if forgotten.from_ms <= until_ms && is_on_the_way {
                return Some(describe_forgotten(forgotten));
            }
        }
        let mut changes = self.changes[..self.count_changes(until_ms)].iter();
        let unreadable = changes.find(|change| {
            // A queue with unknown arguments is routed to all the same.
            change.lacks_detail
                && !matches!(change.object, Object::Queue { .. })
                && asked.footprint.is_touched_by(change)
        })?;
        let time = ms_to_rfc3339(unreadable.time_ms);
        Some(format!(
            "at {time}, {unreadable}, and the event's details could not be read"
        ))
    }

    /// The bounds of a time that no followed span covers.
    fn break_in_following(&self, period: Period, missed: &[&Missed]) -> Certainty {
        let ends = self.followed.iter().map(|span| span.until_ms);
        let last_end = ends.filter(|end_ms| *end_ms < period.until_ms).max();
        let from_ms = last_end.unwrap_or(self.before.until_ms).min(period.from_ms);
        let starts = self.followed.iter().map(|span| span.from_ms);
        let next_start = starts.filter(|start_ms| *start_ms > period.from_ms).min();
        let until_ms = next_start.or(self.next.map(|next| next.until_ms));
        Certainty::Unknown {
            from_ms,
            until_ms: until_ms.map(|until_ms| until_ms.max(period.until_ms)),
            why: why_missed(missed, from_ms, period.until_ms),
        }
    }

    /// A binding can die and be repaired between two checks. Only the repair then shows it.
    fn later_repair(&self, asked: &Asked<'_>) -> Option<String> {
        let first = self.count_changes(asked.period.from_ms);
        let end = self.count_changes(self.next.map_or(i64::MAX, |next| next.until_ms));
        let marked = self.changes.iter().zip(&self.is_of_repair);
        let (step, _) = marked
            .take(end)
            .skip(first)
            .find(|(change, is_of_repair)| {
                **is_of_repair
                    && !change.is_of_own_object()
                    && !self
                        .state
                        .remarks
                        .has_dead_binding(&change.vhost, change.name())
                    && asked.footprint.is_touched_by(change)
            })?;
        Some(format!(
            "exchange {} was repaired at {}, so a binding on the message's way may have been dead",
            step.name(),
            ms_to_rfc3339(step.time_ms)
        ))
    }

    /// After a break, the next check vouches for each object that has not changed since `period`.
    /// For every other object, its first change shows whether it existed.
    fn later_changes_fit(&self, period: Period, end_ms: i64) -> bool {
        let moment = self.moment_at(period.from_ms);
        let later = &self.changes[self.count_changes(period.from_ms)..self.count_changes(end_ms)];
        let mut seen = HashSet::new();
        later.iter().all(|change| {
            let existed = change.action == Action::Deleted;
            !seen.insert(change.subject()) || moment.snapshot().has_object_of(change) == existed
        })
    }
}

fn why_missed(missed: &[&Missed], from_ms: i64, until_ms: i64) -> String {
    let overlaps = |span: &&&Missed| {
        span.from_ms <= until_ms && span.until_ms.is_none_or(|end_ms| end_ms >= from_ms)
    };
    match missed.iter().find(overlaps) {
        Some(span) => {
            let node = span.node.bare();
            format!(
                "events of node {node} may have been missed, because {}",
                span.why
            )
        }
        None => {
            "the watcher was not following the broker's events, or has not recorded them".into()
        }
    }
}

/// A clause about changes that the watcher saw, and that the history does not have.
pub(crate) fn describe_forgotten(forgotten: &Forgotten) -> String {
    let number = forgotten.changes as usize;
    let place = match &forgotten.place {
        Some((vhost, exchange)) if exchange.is_empty() => format!(" to queues in vhost {vhost}"),
        Some((vhost, exchange)) => format!(" at exchange {exchange} in vhost {vhost}"),
        None => String::new(),
    };
    let fate = match forgotten.why {
        ForgottenBecause::Pruned => "deleted from the history, because it held too many",
        _ => "lost, because the history could not be written",
    };
    format!(
        "{}{place} from {} to {} {} {fate}",
        count(number, "change"),
        ms_to_rfc3339(forgotten.from_ms),
        ms_to_rfc3339(forgotten.until_ms),
        agree(number, "was", "were"),
    )
}
