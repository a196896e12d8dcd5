//! What a watcher has seen of one cluster, in a SQLite file: events, drop counts, and each state of the routing.
//!
//! Times are seconds since 1970.

mod backlog;

use std::fs::{File, TryLockError};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use flate2::Compression;
use flate2::write::GzEncoder;
use rusqlite::{Connection, OptionalExtension, params};
use serde_json::Value;
use unrouted_core::import::{Chosen, Importer};
use unrouted_core::traffic::Count;
use unrouted_core::{Name, Snapshot};

use crate::Error;
use crate::database::Schema;
use backlog::Backlog;

const SCHEMA: Schema = Schema {
    application_id: i32::from_be_bytes(*b"unrh"),
    migrations: &["
        CREATE TABLE events (id INTEGER PRIMARY KEY, time INTEGER NOT NULL, event TEXT NOT NULL) STRICT;
        CREATE INDEX events_by_time ON events (time);
        CREATE TABLE states (
            id INTEGER PRIMARY KEY, since INTEGER NOT NULL, until INTEGER NOT NULL, remarks TEXT NOT NULL, snapshot BLOB NOT NULL
        ) STRICT;
        CREATE TABLE drops (
            minute INTEGER NOT NULL, node TEXT NOT NULL, attributed INTEGER NOT NULL, vhost TEXT NOT NULL, exchange TEXT NOT NULL,
            dropped INTEGER NOT NULL, returned INTEGER NOT NULL, PRIMARY KEY (minute, node, attributed, vhost, exchange)
        ) STRICT;
        CREATE TABLE memory (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT"],
};
/// A topology that changes all the time would otherwise fill a disk within the retention.
const MOST_STATE_BYTES: i64 = 512 << 20;
const MOST_EVENTS: i64 = 200_000;

/// A span in which every check found the same.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Span {
    pub id: i64,
    pub since: i64,
    pub until: i64,
}

pub struct History {
    path: PathBuf,
    database: Mutex<Connection>,
    backlog: Mutex<Backlog>,
    _lock: Option<File>,
}

fn failure(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::new(
        format!("cannot use the history {}: {cause}", path.display()),
        "Mend that, or name another with --history.",
    )
}

fn json(text: String) -> Value {
    serde_json::from_str(&text).unwrap_or_default()
}

impl History {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let database = SCHEMA.open(path).map_err(|cause| failure(path, cause))?;
        // A power cut may take the last seconds, which the broker's own counters then give again.
        database
            .pragma_update(None, "synchronous", "NORMAL")
            .map_err(|error| failure(path, error))?;
        Ok(Self {
            path: path.into(),
            database: Mutex::new(database),
            backlog: Mutex::default(),
            _lock: None,
        })
    }

    /// `None` while another process writes it: two writers would count every drop twice.
    pub fn open_to_write(path: &Path) -> Result<Option<Self>, Error> {
        let history = Self::open(path)?;
        // SQLite follows symbolic links, so the lock must too.
        let real_path = std::fs::canonicalize(path).map_err(|error| failure(path, error))?;
        // A file of its own, since closing any descriptor of the database would release SQLite's locks.
        let lock = File::create(real_path.with_added_extension("lock"))
            .map_err(|error| failure(path, error))?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(Self {
                _lock: Some(lock),
                ..history
            })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(failure(path, error)),
        }
    }

    fn with<T>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Error> {
        work(&mut self.database.lock().unwrap_or_else(PoisonError::into_inner))
            .map_err(|error| failure(&self.path, error))
    }

    /// What the watcher keeps under this name across its own restarts.
    pub fn recall<T: serde::de::DeserializeOwned + Default>(&self, name: &str) -> Result<T, Error> {
        let text = self.with(|db| {
            db.query_row("SELECT value FROM memory WHERE name = ?", [name], |row| {
                row.get::<_, String>(0)
            })
            .optional()
        })?;
        text.map_or_else(
            || Ok(T::default()),
            |text| serde_json::from_str(&text).map_err(|error| failure(&self.path, error)),
        )
    }

    /// Adds events and drops together with the memory that they led to, so that a crash counts nothing twice.
    pub fn record(
        &self,
        time: i64,
        events: &[Value],
        losses: &[Count],
        memory: (&str, Value),
    ) -> Result<(), Error> {
        let mut only_this = Backlog::default();
        only_this.add(time, events, losses, memory);
        self.with(|database| only_this.store(database))
    }

    /// As [`Self::record`], but what cannot be written now is kept, and the next call that succeeds writes it.
    pub fn record_or_keep(
        &self,
        time: i64,
        events: &[Value],
        losses: &[Count],
        memory: (&str, Value),
    ) -> Result<(), Error> {
        let mut backlog = self.backlog.lock().unwrap_or_else(PoisonError::into_inner);
        backlog.add(time, events, losses, memory);
        self.with(|database| backlog.store(database))
    }

    /// Begins a new span, and returns its id.
    pub fn add_state(&self, time: i64, snapshot: &Snapshot, remarks: &Value) -> Result<i64, Error> {
        let mut packer = BufWriter::new(GzEncoder::new(Vec::new(), Compression::fast()));
        let written = snapshot.write(&mut packer).and_then(|()| packer.flush());
        let packed = written
            .and_then(|()| packer.into_parts().0.finish())
            .map_err(|error| failure(&self.path, error))?;
        self.with(|database| {
            database.execute(
                "INSERT INTO states (since, until, remarks, snapshot) VALUES (?1, ?1, ?2, ?3)",
                params![time, remarks.to_string(), packed],
            )?;
            Ok(database.last_insert_rowid())
        })
    }

    pub fn extend_state(&self, id: i64, time: i64) -> Result<(), Error> {
        self.with(|database| {
            database
                .execute("UPDATE states SET until = ? WHERE id = ?", [time, id])
                .map(drop)
        })
    }

    /// Oldest first.
    pub fn spans(&self) -> Result<Vec<Span>, Error> {
        let span = |row: &rusqlite::Row| {
            Ok(Span {
                id: row.get(0)?,
                since: row.get(1)?,
                until: row.get(2)?,
            })
        };
        self.with(|database| {
            database
                .prepare("SELECT id, since, until FROM states ORDER BY since, id")?
                .query_map([], span)?
                .collect()
        })
    }

    /// A span's snapshot and remarks.
    pub fn state(&self, id: i64) -> Result<(Snapshot, Value), Error> {
        let (packed, remarks) = self.with(|db| {
            db.query_row(
                "SELECT snapshot, remarks FROM states WHERE id = ?",
                [id],
                |row| Ok((row.get(0)?, row.get(1)?)),
            )
        })?;
        let mut importer = Importer::default();
        let snapshot = importer
            .add("a state", packed, Chosen::ByName)
            .and_then(|()| importer.finish(None));
        Ok((
            snapshot.map_err(|error| failure(&self.path, error))?,
            json(remarks),
        ))
    }

    /// The newest so many from this time on that concern this vhost or none, newest first.
    pub fn events(&self, since: i64, vhost: Option<&Name>, most: u32) -> Result<Vec<Value>, Error> {
        let query = "SELECT event FROM events WHERE time >= ?1 AND coalesce(event ->> 'vhost' = ?2, true) ORDER BY id DESC LIMIT ?3";
        self.with(|db| {
            db.prepare(query)?
                .query_map(params![since, vhost.map(Name::lossy), most], |row| {
                    row.get(0).map(json)
                })?
                .collect()
        })
    }

    /// Sums from this time on, the largest first.
    pub fn drops(&self, since: i64) -> Result<Vec<Value>, Error> {
        let query = "SELECT json_object('node', node, 'vhost', iif(attributed, vhost, NULL), 'exchange', iif(attributed, exchange, NULL),
                'dropped', sum(dropped), 'returned', sum(returned))
            FROM drops WHERE minute >= ? GROUP BY node, attributed, vhost, exchange ORDER BY sum(dropped + returned) DESC";
        self.with(|database| {
            database
                .prepare(query)?
                .query_map([since / 60 * 60], |row| row.get(0).map(json))?
                .collect()
        })
    }

    pub fn forget_before(&self, time: i64) -> Result<(), Error> {
        self.with(|database| {
            database.execute("DELETE FROM events WHERE time < ? OR id <= (SELECT max(id) FROM events) - ?", [time, MOST_EVENTS])?;
            database.execute("DELETE FROM drops WHERE minute < ?", [time])?;
            let states = "DELETE FROM states WHERE until < ? OR id IN
                (SELECT id FROM (SELECT id, sum(length(snapshot)) OVER (ORDER BY id DESC) AS bytes FROM states) WHERE bytes > ?)";
            database.execute(states, [time, MOST_STATE_BYTES]).map(drop)
        })
    }
}
