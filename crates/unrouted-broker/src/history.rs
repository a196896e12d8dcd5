//! Stores what a watcher has seen of one cluster in a SQLite file: its events, its drop counts, and
//! each state of the routing.
//!
//! A *state* is a snapshot, and its *span* is the period in which every check found that routing.
//! Its *remarks* are JSON that the watcher keeps with it, such as the dead bindings. The *memory*
//! holds named values from which the watcher continues after a restart. *Drops* are unroutable
//! messages, dropped or returned. A drop is *attributed* if its exchange is known.
//!
//! Times are seconds since 1970.

mod backlog;

use std::fs::{File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use flate2::Compression;
use flate2::write::GzEncoder;
use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use serde::de::DeserializeOwned;
use serde_json::Value;
use unrouted_core::import::{Chosen, ImportError, Importer};
use unrouted_core::traffic::Count;
use unrouted_core::{Name, Snapshot};

use crate::database::{self, OpenError, Schema};
use crate::error::{Error, ErrorKind};
use backlog::{Backlog, start_of_minute};

const SCHEMA: Schema = Schema {
    application_id: i32::from_be_bytes(*b"unrh"),
    migrations: &[FORMAT_1],
};

const FORMAT_1: &str = "
    CREATE TABLE events (
        id INTEGER PRIMARY KEY,
        time INTEGER NOT NULL,
        event TEXT NOT NULL
    ) STRICT;
    CREATE INDEX events_by_time ON events (time);
    CREATE TABLE states (
        id INTEGER PRIMARY KEY,
        since INTEGER NOT NULL,
        until INTEGER NOT NULL,
        remarks TEXT NOT NULL,
        snapshot BLOB NOT NULL
    ) STRICT;
    CREATE TABLE drops (
        minute INTEGER NOT NULL,
        node TEXT NOT NULL,
        attributed INTEGER NOT NULL,
        vhost TEXT NOT NULL,
        exchange TEXT NOT NULL,
        dropped INTEGER NOT NULL,
        returned INTEGER NOT NULL,
        PRIMARY KEY (minute, node, attributed, vhost, exchange)
    ) STRICT;
    CREATE TABLE memory (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT";

/// Without these limits, a topology that changes all the time could fill a disk.
const MAX_STATE_BYTES: i64 = 512 << 20;
const MAX_EVENTS: i64 = 200_000;

/// A period in which every check found the same state of the routing.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Span {
    /// Identifies the state for [`History::state`].
    pub id: i64,
    /// The time of the first check.
    pub since: i64,
    /// The time of the last check.
    pub until: i64,
}

/// An open history file. Its methods block while they use the file.
pub struct History {
    path: PathBuf,
    database: Mutex<Connection>,
    /// What [`Self::record_or_keep`] could not write yet.
    backlog: Mutex<Backlog>,
    /// Keeps other writers out for as long as it is open.
    _write_lock: Option<File>,
}

impl History {
    /// Opens the file, and creates it if it does not exist. Other processes may use it too.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let database = SCHEMA
            .open(path)
            .map_err(|cause| history_error(path, cause))?;
        // With this setting, a power cut can lose the last seconds. That is acceptable, because the
        // broker's counters still hold those drops.
        database
            .pragma_update(None, "synchronous", "NORMAL")
            .map_err(|cause| history_error(path, cause))?;
        Ok(Self {
            path: path.into(),
            database: Mutex::new(database),
            backlog: Mutex::default(),
            _write_lock: None,
        })
    }

    /// Opens the file as its only writer. Returns `None` if another process is its writer, because
    /// two writers would count every drop twice.
    pub fn open_to_write(path: &Path) -> Result<Option<Self>, Error> {
        let mut history = Self::open(path)?;
        history._write_lock = lock_for_writing(path).map_err(|cause| history_error(path, cause))?;
        if history._write_lock.is_none() {
            return Ok(None);
        }
        Ok(Some(history))
    }

    /// Reads the value that [`Self::record`] last stored under `name`, or else the default.
    pub fn recall<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T, Error> {
        let query = "SELECT value FROM memory WHERE name = ?";
        let stored: Option<String> = self.with_database(|database| {
            let row = database.query_row(query, [name], |row| row.get(0));
            row.optional()
        })?;
        let Some(text) = stored else {
            return Ok(T::default());
        };
        serde_json::from_str(&text).map_err(|cause| history_error(&self.path, cause))
    }

    /// Adds events and drops. `memory` is a name and a value for [`Self::recall`], from which the
    /// watcher's next run continues.
    ///
    /// All three are written in one transaction, so that nothing is counted twice after a crash.
    pub fn record(
        &self,
        time: i64,
        events: &[Value],
        drops: &[Count],
        memory: (&str, Value),
    ) -> Result<(), Error> {
        let mut batch = Backlog::default();
        batch.add(time, events, drops, memory);
        self.with_database(|database| batch.store(database))
    }

    /// Like [`Self::record`], but it keeps what it cannot write for the next call.
    pub fn record_or_keep(
        &self,
        time: i64,
        events: &[Value],
        drops: &[Count],
        memory: (&str, Value),
    ) -> Result<(), Error> {
        let mut backlog = self.backlog.lock().unwrap_or_else(PoisonError::into_inner);
        backlog.add(time, events, drops, memory);
        self.with_database(|database| backlog.store(database))
    }

    /// Stores a snapshot with the watcher's remarks about it. Returns the id of its new [`Span`].
    pub fn add_state(&self, time: i64, snapshot: &Snapshot, remarks: &Value) -> Result<i64, Error> {
        let compressed = compress(snapshot).map_err(|cause| history_error(&self.path, cause))?;
        let insert = "INSERT INTO states (since, until, remarks, snapshot) VALUES (?1, ?1, ?2, ?3)";
        self.with_database(|database| {
            database.execute(insert, params![time, remarks.to_string(), compressed])?;
            Ok(database.last_insert_rowid())
        })
    }

    /// Records that a check at `time` found the same state as span `id`.
    pub fn extend_state(&self, id: i64, time: i64) -> Result<(), Error> {
        let update = "UPDATE states SET until = ? WHERE id = ?";
        self.with_database(|database| database.execute(update, [time, id]))?;
        Ok(())
    }

    /// Every span, oldest first.
    pub fn spans(&self) -> Result<Vec<Span>, Error> {
        let query = "SELECT id, since, until FROM states ORDER BY since, id";
        self.select(query, [], |row| {
            Ok(Span {
                id: row.get("id")?,
                since: row.get("since")?,
                until: row.get("until")?,
            })
        })
    }

    /// The snapshot and the remarks of span `id`.
    pub fn state(&self, id: i64) -> Result<(Snapshot, Value), Error> {
        let query = "SELECT snapshot, remarks FROM states WHERE id = ?";
        let read_row = |row: &Row| Ok((row.get(0)?, json_column(row, 1)?));
        let (compressed, remarks) =
            self.with_database(|database| database.query_row(query, [id], read_row))?;
        let snapshot = decompress(compressed).map_err(|cause| history_error(&self.path, cause))?;
        Ok((snapshot, remarks))
    }

    /// Up to `most` events from `since` onwards, newest first. With a `vhost`, the events about
    /// other vhosts are left out.
    pub fn events(&self, since: i64, vhost: Option<&Name>, most: u32) -> Result<Vec<Value>, Error> {
        // The comparison is NULL if no vhost is wanted, or if the event names none.
        let query = "
            SELECT event FROM events
            WHERE time >= ?1 AND coalesce(event ->> 'vhost' = ?2, true)
            ORDER BY id DESC
            LIMIT ?3";
        let parameters = params![since, vhost.map(Name::lossy), most];
        self.select(query, parameters, |row| json_column(row, 0))
    }

    /// The sums of drops for each node and exchange, largest first. They start with the minute
    /// that `since` is in.
    pub fn drops(&self, since: i64) -> Result<Vec<Value>, Error> {
        let query = "
            SELECT json_object(
                'node', node,
                'vhost', iif(attributed, vhost, NULL),
                'exchange', iif(attributed, exchange, NULL),
                'dropped', sum(dropped),
                'returned', sum(returned)
            )
            FROM drops
            WHERE minute >= ?
            GROUP BY node, attributed, vhost, exchange
            ORDER BY sum(dropped + returned) DESC";
        self.select(query, [start_of_minute(since)], |row| json_column(row, 0))
    }

    /// Deletes what is older than `time`. It also deletes the oldest events and states while there
    /// are more than 200,000 events or 512 MiB of states.
    pub fn forget_before(&self, time: i64) -> Result<(), Error> {
        let events = "DELETE FROM events WHERE time < ? OR id <= (SELECT max(id) FROM events) - ?";
        let drops = "DELETE FROM drops WHERE minute < ?";
        // `bytes` is the size of a state together with all newer ones.
        let states = "
            DELETE FROM states WHERE until < ? OR id IN (
                SELECT id FROM (
                    SELECT id, sum(length(snapshot)) OVER (ORDER BY id DESC) AS bytes FROM states
                )
                WHERE bytes > ?
            )";
        self.with_database(|database| {
            database.execute(events, [time, MAX_EVENTS])?;
            database.execute(drops, [time])?;
            database.execute(states, [time, MAX_STATE_BYTES])?;
            Ok(())
        })
    }

    fn select<T>(
        &self,
        query: &str,
        parameters: impl Params,
        read_row: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>, Error> {
        self.with_database(|database| {
            let mut statement = database.prepare(query)?;
            statement.query_map(parameters, read_row)?.collect()
        })
    }

    fn with_database<T>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Error> {
        let mut database = self.database.lock().unwrap_or_else(PoisonError::into_inner);
        work(&mut database).map_err(|cause| history_error(&self.path, cause))
    }
}

fn history_error(path: &Path, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    let cause = cause.into();
    let message = format!("cannot use the history {}: {cause}", path.display());
    let advice = if let Some(error) = cause.downcast_ref::<OpenError>() {
        error.remedy()
    } else if let Some(error) = cause.downcast_ref::<rusqlite::Error>() {
        database::remedy(error)
    } else {
        "Fix that problem, or use another file for the history."
    };
    Error::new(ErrorKind::History, message, advice).caused_by(cause)
}

/// Returns the locked file, or `None` if another process holds the lock.
fn lock_for_writing(history: &Path) -> io::Result<Option<File>> {
    // SQLite follows symbolic links, so the lock must too.
    let real_path = std::fs::canonicalize(history)?;
    // The lock is a separate file. Closing any descriptor of the database releases SQLite's locks.
    let lock = File::create(real_path.with_added_extension("lock"))?;
    match lock.try_lock() {
        Ok(()) => Ok(Some(lock)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn compress(snapshot: &Snapshot) -> io::Result<Vec<u8>> {
    let mut writer = BufWriter::new(GzEncoder::new(Vec::new(), Compression::fast()));
    snapshot.write(&mut writer)?;
    writer.flush()?;
    writer.into_inner()?.finish()
}

fn decompress(compressed: Vec<u8>) -> Result<Snapshot, ImportError> {
    let mut importer = Importer::default();
    importer.add("a stored snapshot", compressed, Chosen::ByName)?;
    importer.finish(None)
}

/// A column that does not hold valid JSON is read as `null`.
fn json_column(row: &Row, index: usize) -> rusqlite::Result<Value> {
    let text: String = row.get(index)?;
    Ok(serde_json::from_str(&text).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use unrouted_core::traffic::{Counters, Drops, Ledger};

    use super::*;

    fn history_in_memory() -> History {
        let database = Connection::open_in_memory().unwrap();
        let tables = SCHEMA.migrations.join(";");
        database.execute_batch(&tables).unwrap();
        History {
            path: "memory".into(),
            database: database.into(),
            backlog: Mutex::default(),
            _write_lock: None,
        }
    }

    /// Limits the size of the database. SQLite raises a limit that is too low to the present size,
    /// so a limit of 1 stops all growth, as a full disk does.
    fn limit_pages(history: &History, pages: i32) {
        let limit = |file: &mut Connection| file.pragma_update(None, "max_page_count", pages);
        history.with_database(limit).unwrap();
    }

    #[test]
    fn what_happens_while_the_disk_is_full_is_stored_later_under_its_own_time() {
        let history = history_in_memory();
        let mut ledger = Ledger::default();
        // Records one read of the broker. `total` is its running count of dropped messages.
        let mut poll = |time: i64, total: u64| {
            let mut read = Counters::default();
            read.totals = Some(Drops::new(total, 0));
            // 9 limits how many exchanges are counted apart, which does not matter here.
            let drops = ledger.observe(time as f64, &[read], 9).losses;
            // The event is larger than a page, so storing it makes the database grow.
            let event = json!({"total": total, "message": "x".repeat(10_000)});
            history.record_or_keep(time, &[event], &drops, ("counts", json!(total)))
        };

        poll(60, 1).unwrap();
        limit_pages(&history, 1);
        let error = poll(120, 11).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::History);
        assert!(error.to_string().contains("disk is full"), "{error}");
        assert!(poll(180, 111).is_err());
        assert_eq!(
            history.recall::<u64>("counts").unwrap(),
            1,
            "a watcher that starts now counts the rest again"
        );

        // The disk has room again. The next poll also stores the two that failed.
        limit_pages(&history, 1_000_000);
        poll(240, 1111).unwrap();
        poll(300, 1111).unwrap();
        // The polls at 60, 120, 180 and 240 seconds added 1, 10, 100 and 1000 drops.
        for (since, dropped) in [(0, 1111), (120, 1110), (180, 1100), (240, 1000)] {
            assert_eq!(history.drops(since).unwrap()[0]["dropped"], dropped);
        }
        // Each of the five polls has its event.
        assert_eq!(history.events(0, None, 99).unwrap().len(), 5);
        assert_eq!(history.recall::<u64>("counts").unwrap(), 1111);
    }
}
