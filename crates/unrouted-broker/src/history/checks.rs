//! When each check read the broker, and which state it found.

use std::collections::HashSet;

use rusqlite::Connection;

use super::History;
use crate::error::Error;

pub(super) const TABLES: &str = "
    CREATE TABLE checks (
        until_ms INTEGER PRIMARY KEY,
        from_ms INTEGER NOT NULL,
        state INTEGER NOT NULL
    ) STRICT";

/// One read of the broker. What it found was true at some time between its start and its end.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Check {
    /// Identifies the state for [`History::state`].
    pub state: i64,
    /// Milliseconds since 1970.
    pub from_ms: i64,
    pub until_ms: i64,
    /// Format 1 knows only the second of a state's first and last check, and none between them.
    pub is_from_format_1: bool,
}

impl History {
    /// Records that a check read the broker during this time, and found the state `state`.
    pub fn add_check(&self, state: i64, from_ms: i64, until_ms: i64) -> Result<(), Error> {
        let insert = "INSERT OR REPLACE INTO checks VALUES (?, ?, ?)";
        self.with_database(|database| database.execute(insert, [until_ms, from_ms, state]))?;
        Ok(())
    }

    /// Every check whose state is stored, oldest first.
    pub fn checks(&self) -> Result<Vec<Check>, Error> {
        let spans = self.spans()?;
        let query = "SELECT state, from_ms, until_ms FROM checks";
        let mut checks = self.select(query, [], |row| {
            Ok(Check {
                state: row.get(0)?,
                from_ms: row.get(1)?,
                until_ms: row.get(2)?,
                is_from_format_1: false,
            })
        })?;
        let with_checks: HashSet<i64> = checks.iter().map(|check| check.state).collect();
        for (position, span) in spans.iter().enumerate() {
            if with_checks.contains(&span.id) {
                continue;
            }
            let first_ms = span.since.saturating_mul(1000);
            let mut last_ms = span.until.saturating_mul(1000).saturating_add(999);
            // A second in which two states were found belongs to the later one.
            if let Some(next) = spans.get(position + 1) {
                last_ms = last_ms.min(next.since.saturating_mul(1000).saturating_sub(1));
            }
            for time_ms in [first_ms.min(last_ms), last_ms] {
                checks.push(Check {
                    state: span.id,
                    from_ms: time_ms,
                    until_ms: time_ms,
                    is_from_format_1: true,
                });
            }
        }
        checks.sort_by_key(|check| check.until_ms);
        Ok(checks)
    }
}

/// Call it after the states were deleted. Returns the time from which changes are still needed,
/// which is before `time_ms` if a check that stays began earlier.
pub(super) fn forget_before(database: &Connection, time_ms: i64) -> rusqlite::Result<i64> {
    let delete = "DELETE FROM checks WHERE until_ms < ? OR state NOT IN (SELECT id FROM states)";
    database.execute(delete, [time_ms])?;
    let oldest = "SELECT min(?1, coalesce(min(from_ms) - 1000, ?1)) FROM checks";
    database.query_row(oldest, [time_ms], |row| row.get(0))
}
