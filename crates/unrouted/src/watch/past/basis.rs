//! Says what an answer about an earlier time rests on, or that the history lacks that time.

use unrouted_broker::history::Check;
use unrouted_core::phrase::count;

use super::certainty::Certainty;
use super::stretch::Stretch;
use crate::clock::{Period, ms_to_rfc3339, to_rfc3339};

/// Why the time is before the history, or in a break of the watching, if it is.
pub(super) fn outside_history(stretch: &Stretch, period: Period) -> Option<String> {
    let time = ms_to_rfc3339(period.from_ms);
    let check = time_of(stretch.before);
    if period.from_ms < stretch.before.until_ms {
        return Some(format!(
            "The history does not go back to {time}. This is the route at {check}, when the \
             history begins. The route may have been different before."
        ));
    }
    let was_watched = period.from_ms == stretch.before.until_ms
        || stretch.after().is_some()
        || (stretch.next.is_none() && stretch.was_watched_until(period.from_ms))
        || stretch
            .followed_over(period.from_ms, period.from_ms)
            .is_some();
    if was_watched {
        return None;
    }
    let mut last = format!("{check}, the last check before that");
    if let Some(span) = stretch.followed_over(stretch.before.from_ms, stretch.before.until_ms) {
        last = format!(
            "{}, up to which changes were recorded",
            ms_to_rfc3339(span.until_ms)
        );
    }
    let next = match stretch.next {
        Some(next) => format!("The route is not known between then and {}.", time_of(next)),
        None => "The route may have changed since, so compare it with `unrouted explain` on the \
                 broker now."
            .into(),
    };
    Some(format!(
        "The watcher was not running at {time}, or could not read the broker. This is the route \
         at {last}. {next}"
    ))
}

/// What a known answer rests on.
pub(super) fn basis(stretch: &Stretch, period: Period, certainty: &Certainty) -> String {
    let before = time_of(stretch.before);
    let after = stretch.after();
    if let Certainty::Exact = certainty {
        let changes = count(stretch.count_changes(period.from_ms), "change");
        let tables = match after {
            Some(after) => format!("and the check at {} agrees", time_of(after)),
            None => "so one that died after that check would not show".into(),
        };
        return format!(
            "This answer rests on the check at {before}, and on the broker's events since then \
             ({changes}). A dead binding shows only in checks, {tables}."
        );
    }
    let Some(after) = after.filter(|_| period.from_ms > stretch.before.until_ms) else {
        return format!(
            "This answer rests on one instant, the check at {before}. A change after it would \
             not show."
        );
    };
    let later = time_of(after);
    if after.is_from_format_1 && after.state == stretch.before.state {
        let interval = stretch.state.remarks.interval;
        return format!(
            "This answer rests on checks alone: those at {before} and {later}, and one about \
             every {interval} s between them. A change that was undone between two checks would \
             not show."
        );
    }
    format!(
        "This answer rests on two instants, the checks at {before} and {later}. A change that was \
         undone between them would not show."
    )
}

/// Sentences for the verdict of a known answer, if it is not for that very moment.
pub(super) fn limit(stretch: &Stretch, period: Period, certainty: &Certainty) -> Option<String> {
    if matches!(certainty, Certainty::Exact) || period.until_ms <= stretch.before.until_ms {
        return None;
    }
    let before = time_of(stretch.before);
    Some(match stretch.after() {
        Some(after) => format!(
            "That is what the checks at {before} and {} found. Between them, the route is not \
             known",
            time_of(after)
        ),
        None => {
            format!("That is what the check at {before} found. After it, the route is not known")
        }
    })
}

pub(super) fn time_of(check: Check) -> String {
    if check.is_from_format_1 {
        return to_rfc3339(check.until_ms / 1000);
    }
    ms_to_rfc3339(check.until_ms)
}
