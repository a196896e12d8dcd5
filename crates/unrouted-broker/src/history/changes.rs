//! The changes that the broker has told of, and the times for which they are complete.
//!
//! Times are milliseconds since 1970.

use std::collections::BTreeMap;

use rusqlite::{Connection, Row, params};
use serde::de::DeserializeOwned;
use serde_json::json;
use unrouted_core::Name;
use unrouted_core::changes::{Change, Followed, Missed, News};

use super::History;
use super::pruning::{self, Forgotten, ForgottenBecause, Weighed};
use crate::error::Error;

pub(super) const TABLES: &str = "
    CREATE TABLE changes (
        id INTEGER PRIMARY KEY,
        time_ms INTEGER NOT NULL,
        change TEXT NOT NULL
    ) STRICT;
    CREATE INDEX changes_by_time ON changes (time_ms);
    CREATE TABLE followed (from_ms INTEGER PRIMARY KEY, until_ms INTEGER NOT NULL) STRICT;
    CREATE TABLE missed (
        from_ms INTEGER NOT NULL,
        node TEXT NOT NULL,
        until_ms INTEGER,
        span TEXT NOT NULL,
        PRIMARY KEY (from_ms, node)
    ) STRICT";

/// The JSON of all changes may take this much. That is about 250,000 changes.
const MAX_BYTES: usize = 64 << 20;
/// The same for the changes that wait in memory while the file cannot be written.
const MAX_WAITING_BYTES: usize = 8 << 20;
/// The size of the changes is measured whenever this much has been added.
const BYTES_BETWEEN_MEASUREMENTS: usize = 4 << 20;
const MAX_SPANS: i64 = 100_000;

/// The news that the file has not taken yet.
pub(super) struct WaitingNews {
    changes: Vec<Weighed>,
    followed: BTreeMap<i64, i64>,
    missed: BTreeMap<(i64, Name), Missed>,
    forgotten: Vec<Forgotten>,
    unmeasured_bytes: usize,
    /// These two are the constants above, except in tests.
    pub(super) max_bytes: usize,
    pub(super) max_waiting_bytes: usize,
}

impl Default for WaitingNews {
    fn default() -> Self {
        Self {
            changes: Vec::new(),
            followed: BTreeMap::new(),
            missed: BTreeMap::new(),
            forgotten: Vec::new(),
            // Earlier runs may each have ended just before a measurement.
            unmeasured_bytes: BYTES_BETWEEN_MEASUREMENTS,
            max_bytes: MAX_BYTES,
            max_waiting_bytes: MAX_WAITING_BYTES,
        }
    }
}

impl WaitingNews {
    fn add(&mut self, news: &News) {
        for change in &news.changes {
            let bytes = json!(change).to_string().len();
            self.unmeasured_bytes += bytes;
            let change = change.clone();
            self.changes.push(Weighed { change, bytes });
        }
        for span in &news.followed {
            self.followed.insert(span.from_ms, span.until_ms);
        }
        for span in &news.missed {
            let key = (span.from_ms, span.node.clone());
            self.missed.insert(key, span.clone());
        }
    }

    /// Writes everything or nothing, so that no span counts as followed without its changes.
    fn store(&mut self, database: &mut Connection) -> rusqlite::Result<()> {
        if let Err(error) = self.write(database) {
            let why = ForgottenBecause::Unwritten;
            let cut = pruning::choose(&self.changes, self.max_waiting_bytes, why);
            let mut is_cut = cut.is_cut.into_iter();
            self.changes.retain(|_| is_cut.next() != Some(true));
            self.forgotten.extend(cut.forgotten);
            return Err(error);
        }
        self.changes.clear();
        self.followed.clear();
        self.missed.clear();
        self.forgotten.clear();
        if self.unmeasured_bytes >= BYTES_BETWEEN_MEASUREMENTS.min(self.max_bytes) {
            self.unmeasured_bytes = 0;
            pruning::prune(database, self.max_bytes)?;
        }
        Ok(())
    }

    fn write(&self, database: &mut Connection) -> rusqlite::Result<()> {
        let transaction = database.transaction()?;
        for Weighed { change, .. } in &self.changes {
            let insert = "INSERT INTO changes (time_ms, change) VALUES (?, ?)";
            transaction.execute(insert, params![change.time_ms, json!(change).to_string()])?;
        }
        for (from_ms, until_ms) in &self.followed {
            let replace = "INSERT OR REPLACE INTO followed VALUES (?, ?)";
            transaction.execute(replace, [from_ms, until_ms])?;
        }
        for span in self.missed.values() {
            let json = json!(span).to_string();
            let row = params![span.from_ms, span.node.lossy(), span.until_ms, json];
            transaction.execute("INSERT OR REPLACE INTO missed VALUES (?, ?, ?, ?)", row)?;
        }
        for forgotten in &self.forgotten {
            forgotten.store(&transaction)?;
        }
        transaction.commit()
    }
}

impl History {
    /// Stores changes and spans. What it cannot write, it keeps for the next call.
    ///
    /// Both the file and what is kept are bounded. [`Self::forgotten`] says what had to go.
    pub fn record_news(&self, news: &News) -> Result<(), Error> {
        let mut waiting = super::lock(&self.waiting_news);
        waiting.add(news);
        self.with_database(|database| waiting.store(database))
    }

    /// Ends the missed spans that an earlier watcher has left open, at that watcher's last check.
    pub fn end_missed_spans(&self) -> Result<(), Error> {
        let update = "
            UPDATE missed
            SET until_ms = max(from_ms, coalesce((SELECT max(until_ms) FROM checks), 0))
            WHERE until_ms IS NULL";
        self.with_database(|database| database.execute(update, []))?;
        Ok(())
    }

    /// The changes from one time to another, both included, oldest first.
    pub fn changes(&self, from_ms: i64, until_ms: i64) -> Result<Vec<Change>, Error> {
        let query = "SELECT change FROM changes WHERE time_ms BETWEEN ? AND ? ORDER BY time_ms, id";
        self.select(query, [from_ms, until_ms], |row| parsed_column(row, 0))
    }

    /// The followed spans that touch this time, oldest first.
    pub fn followed(&self, from_ms: i64, until_ms: i64) -> Result<Vec<Followed>, Error> {
        let query = "
            SELECT from_ms, until_ms FROM followed
            WHERE until_ms >= ? AND from_ms <= ?
            ORDER BY from_ms";
        self.select(query, [from_ms, until_ms], |row| {
            Ok(Followed::new(row.get(0)?, row.get(1)?))
        })
    }

    /// The missed spans that touch this time, oldest first.
    pub fn missed(&self, from_ms: i64, until_ms: i64) -> Result<Vec<Missed>, Error> {
        let query = "
            SELECT span, until_ms FROM missed
            WHERE coalesce(until_ms >= ?, true) AND from_ms <= ?
            ORDER BY from_ms, node";
        self.select(query, [from_ms, until_ms], |row| {
            let mut span: Missed = parsed_column(row, 0)?;
            span.until_ms = row.get(1)?;
            Ok(span)
        })
    }
}

/// A row that cannot be read is an error. Leaving it out would make an answer wrong.
pub(super) fn parsed_column<T: DeserializeOwned>(row: &Row, index: usize) -> rusqlite::Result<T> {
    let text: String = row.get(index)?;
    serde_json::from_str(&text).map_err(|cause| {
        let kind = rusqlite::types::Type::Text;
        rusqlite::Error::FromSqlConversionFailure(index, kind, cause.into())
    })
}

pub(super) fn forget_before(database: &Connection, time_ms: i64) -> rusqlite::Result<()> {
    database.execute("DELETE FROM changes WHERE time_ms < ?", [time_ms])?;
    for table in ["followed", "missed", "forgotten"] {
        database.execute(
            &format!("DELETE FROM {table} WHERE until_ms < ?"),
            [time_ms],
        )?;
    }
    // This only gives reasons. The time stays inexact, because no followed span covers it.
    let oldest_reasons = "
        DELETE FROM missed WHERE from_ms <
            (SELECT from_ms FROM missed ORDER BY from_ms DESC LIMIT 1 OFFSET ?)";
    database.execute(oldest_reasons, [MAX_SPANS])?;
    Ok(())
}
