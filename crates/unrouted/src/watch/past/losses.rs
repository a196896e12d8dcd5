//! The table of the losses that a watcher has recorded, with the times in which it did not count.

use anyhow::Result;
use unrouted_broker::history::History;
use unrouted_core::Name;
use unrouted_core::losses::{Losses, Period, Reason};

use crate::clock;
use crate::render::losses::{CoveredPeriod, LossTable, UncountedSpan};

/// If a watcher's count ends longer ago than this, the time since then makes the answer incomplete.
const RECENT_COUNT_SECONDS: i64 = 90;
const DATED_LATE: &str = "a loss in a queue has the time at which the watcher confirmed it. That \
                          is a few polls after it happened, so it can be older than the period";
const FOUND_SINCE: &str = "the period ends where the count is final. The rows also hold what has \
                           been found since";

/// Both times are in seconds since 1970.
pub(crate) fn recorded_losses(
    history: &History,
    since: i64,
    now: i64,
    vhost: Option<&Name>,
) -> Result<LossTable> {
    let recorded = history.losses(since, vhost)?;
    let mut uncounted = Vec::new();
    for span in recorded.uncounted {
        uncounted.push(UncountedSpan::new(span.since, span.until, span.why));
    }
    let counted_until = recorded.until.filter(|until| *until >= recorded.since);
    let until = match counted_until {
        Some(counted_until) if now - counted_until <= RECENT_COUNT_SECONDS => counted_until,
        _ => {
            let why = "no watcher has finished counting this. While queues keep losing messages, \
                       that takes some minutes. If it lasts longer, check that `unrouted watch` \
                       runs with this history";
            let start = counted_until.unwrap_or(recorded.since);
            uncounted.push(UncountedSpan::new(start, now, why.into()));
            now
        }
    };
    let lacks = uncounted.iter().map(UncountedSpan::to_string).collect();
    let mut notes = Vec::new();
    if recorded
        .rows
        .iter()
        .any(|row| row.reason != Reason::Unroutable)
    {
        notes.push(DATED_LATE.into());
    }
    if until < now && !recorded.rows.is_empty() {
        notes.push(FOUND_SINCE.into());
    }
    let losses = Losses::new(recorded.rows, Period::default(), lacks, notes);
    let period = CoveredPeriod::Recorded {
        since: clock::to_rfc3339(recorded.since),
        until: clock::to_rfc3339(until),
        uncounted,
    };
    Ok(LossTable::new(losses, period, vhost.cloned()))
}
