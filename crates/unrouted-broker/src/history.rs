//! Stores what a watcher has seen of one cluster in a SQLite file: its events, its drop counts, each
//! state of the routing, and the changes between the states.
//!
//! A *state* is a snapshot, and its *span* is the period in which every check found that routing.
//! Its *remarks* are JSON that the watcher keeps with it, such as the dead bindings. The *memory*
//! holds named values from which the watcher continues after a restart. *Drops* are unroutable
//! messages, dropped or returned. A drop is *attributed* if its exchange is known.
//!
//! Times are seconds since 1970, or milliseconds where their name ends in `_ms`.

mod backlog;
mod changes;
mod checks;
mod drops;
mod events;
mod losses;
mod pruning;
mod schema;
mod states;

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rusqlite::{Connection, OptionalExtension, Params, Row};
use serde::de::DeserializeOwned;
use serde_json::Value;
use unrouted_core::traffic::Count;

use crate::database::{self, OpenError};
use crate::error::{Error, ErrorKind};
use backlog::Backlog;
use changes::WaitingNews;
pub use checks::Check;
pub use losses::{RecordedLosses, Uncounted};
pub use pruning::{Forgotten, ForgottenBecause};
use schema::SCHEMA;
pub use states::Span;

/// An open history file. Its methods block while they use the file.
pub struct History {
    path: PathBuf,
    database: Mutex<Connection>,
    /// What [`Self::record_or_keep`] could not write yet.
    backlog: Mutex<Backlog>,
    /// What [`Self::record_news`] could not write yet.
    waiting_news: Mutex<WaitingNews>,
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
        Ok(Self::of(path, database))
    }

    /// Opens a file that exists, and changes nothing in it. A file of an older format keeps that
    /// format, because an older watcher may still be writing it.
    pub fn open_to_read(path: &Path) -> Result<Self, Error> {
        let history = Self::open_as_it_is(path)?;
        history.with_database(|database| database.pragma_update(None, "query_only", true))?;
        Ok(history)
    }

    fn open_as_it_is(path: &Path) -> Result<Self, Error> {
        let database = SCHEMA
            .open_as_it_is(path)
            .map_err(|cause| history_error(path, cause))?;
        Ok(Self::of(path, database))
    }

    /// Opens the file as its only writer. Returns `None` if another process is its writer, because
    /// two writers would count every drop twice.
    pub fn open_to_write(path: &Path) -> Result<Option<Self>, Error> {
        // This refuses a file that is no history, before a lock is put beside it. The file gets its
        // new format only under the lock, so that an older watcher never sees the format change.
        if path.is_file() {
            Self::open_to_read(path)?;
        } else {
            Self::open(path)?;
        }
        let Some(lock) = lock_for_writing(path).map_err(|cause| history_error(path, cause))? else {
            return Ok(None);
        };
        let mut history = Self::open(path)?;
        history._write_lock = Some(lock);
        Ok(Some(history))
    }

    fn of(path: &Path, database: Connection) -> Self {
        Self {
            path: path.into(),
            database: Mutex::new(database),
            backlog: Mutex::default(),
            waiting_news: Mutex::default(),
            _write_lock: None,
        }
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
        let mut backlog = lock(&self.backlog);
        backlog.add(time, events, drops, memory);
        self.with_database(|database| backlog.store(database))
    }

    /// Deletes what is older than `time`. It also deletes the oldest events and states while there
    /// are more than 200,000 events or 512 MiB of states. Lists of changes have lower limits.
    pub fn forget_before(&self, time: i64) -> Result<(), Error> {
        self.with_database(|database| {
            events::forget_before(database, time)?;
            drops::forget_before(database, time)?;
            losses::forget_before(database, time)?;
            states::forget_before(database, time)?;
            let needed_from_ms = checks::forget_before(database, time.saturating_mul(1000))?;
            changes::forget_before(database, needed_from_ms)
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
        let mut database = lock(&self.database);
        work(&mut database).map_err(|cause| history_error(&self.path, cause))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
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

/// A column that does not hold valid JSON is read as `null`.
fn json_column(row: &Row, index: usize) -> rusqlite::Result<Value> {
    let text: String = row.get(index)?;
    Ok(serde_json::from_str(&text).unwrap_or_default())
}

#[cfg(test)]
mod tests;
