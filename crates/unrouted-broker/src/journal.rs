//! The record of every write and every refusal, in a SQLite file that several processes can share.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use rusqlite::{Connection, ErrorCode, TransactionBehavior, params};
use serde::Serialize;

use crate::Error;

/// Tells our files from other programs' databases: "unrj".
const APPLICATION_ID: i32 = 0x756e_726a;
/// Each entry takes the file from the format with its index to the next.
const MIGRATIONS: [&str; 1] = ["CREATE TABLE entries (
    id INTEGER PRIMARY KEY, time TEXT NOT NULL, actor TEXT NOT NULL, connection TEXT NOT NULL, action TEXT NOT NULL,
    vhost TEXT, reason TEXT, outcome TEXT NOT NULL, summary TEXT NOT NULL, details TEXT NOT NULL
) STRICT"];
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Entry {
    pub id: i64,
    /// RFC 3339, in UTC.
    pub time: String,
    pub actor: String,
    /// The connection's name in the config file, or else the broker's address.
    pub connection: String,
    pub action: String,
    pub vhost: Option<String>,
    pub reason: Option<String>,
    /// `started` until the outcome is known, which after a crash it never is.
    pub outcome: String,
    /// It ends with the consequence.
    pub summary: String,
    /// All that is needed to undo the write, with exact types. Never a message's body.
    pub details: serde_json::Value,
}

/// Which entries to read. What is `None` does not narrow them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    pub since: Option<SystemTime>,
    pub actor: Option<String>,
    pub connection: Option<String>,
    pub action: Option<String>,
    pub vhost: Option<String>,
    pub outcome: Option<String>,
    /// Text that the summary or the reason holds.
    pub containing: Option<String>,
    /// Only the newest so many.
    pub last: Option<u32>,
}

pub struct Journal {
    path: PathBuf,
    database: Mutex<Connection>,
}

fn failure(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::new(
        format!("cannot use the journal {}: {cause}", path.display()),
        "Nothing is written to a broker without the journal. Mend that, or name another with --journal.",
    )
}

impl Journal {
    /// Opens the file, creating it and its folder if need be.
    pub fn open(path: &Path) -> Result<Self, Error> {
        // SQLite gives some relative names, such as `:memory:`, a meaning of their own.
        let path = std::path::absolute(path).map_err(|error| failure(path, error))?;
        path.parent().map(std::fs::create_dir_all).transpose().map_err(|error| failure(&path, error))?;
        let started = Instant::now();
        loop {
            match Self::prepare(&path) {
                // Changing to WAL does not wait for other processes, as everything else does.
                Err(error)
                    if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && started.elapsed() < PATIENCE =>
                {
                    std::thread::sleep(Duration::from_millis(20));
                }
                Err(error) => return Err(failure(&path, error)),
                Ok(Err(cause)) => return Err(failure(&path, cause)),
                Ok(Ok(database)) => return Ok(Self { path, database: Mutex::new(database) }),
            }
        }
    }

    fn prepare(path: &Path) -> rusqlite::Result<Result<Connection, String>> {
        let mut database = Connection::open(path)?;
        database.busy_timeout(PATIENCE)?;
        let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let number = |query: &str| transaction.query_row(query, [], |row| row.get::<_, i32>(0));
        let (owner, format) = (number("PRAGMA application_id")?, number("PRAGMA user_version")?);
        if owner != APPLICATION_ID && number("SELECT count(*) FROM sqlite_schema")? > 0 {
            return Ok(Err("it is some other program's database".into()));
        }
        let Some(pending) = usize::try_from(format).ok().and_then(|format| MIGRATIONS.get(format..)) else {
            return Ok(Err(format!(
                "it has format {format}, and this release knows up to {}; upgrade unrouted",
                MIGRATIONS.len()
            )));
        };
        if !pending.is_empty() {
            pending.iter().try_for_each(|migration| transaction.execute_batch(migration))?;
            transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
            transaction.pragma_update(None, "user_version", MIGRATIONS.len() as i32)?;
        }
        transaction.commit()?;
        database.pragma_update(None, "journal_mode", "WAL")?;
        // An intent must be on the disk before the broker is touched.
        database.pragma_update(None, "synchronous", "FULL")?;
        Ok(Ok(database))
    }

    fn database(&self) -> MutexGuard<'_, Connection> {
        self.database.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the new entry's id. The one in `entry`, and its time, are not used.
    pub(crate) fn add(&self, entry: &Entry) -> Result<i64, Error> {
        let insert = "INSERT INTO entries (time, actor, connection, action, vhost, reason, outcome, summary, details) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let Entry { actor, connection, action, vhost, reason, outcome, summary, details, .. } = entry;
        let (database, values) = (
            self.database(),
            params![
                crate::collect::now(),
                actor,
                connection,
                action,
                vhost,
                reason,
                outcome,
                summary,
                details.to_string()
            ],
        );
        database
            .execute(insert, values)
            .map(|_| database.last_insert_rowid())
            .map_err(|error| failure(&self.path, error))
    }

    pub(crate) fn conclude(&self, id: i64, outcome: &str, summary: &str) -> Result<(), Error> {
        let updated = self
            .database()
            .execute("UPDATE entries SET outcome = ?, summary = ? WHERE id = ?", params![outcome, summary, id]);
        let cause = |error| format!("the write ended as \"{outcome}\", which could not be recorded: {error}");
        updated.map(drop).map_err(|error| failure(&self.path, cause(error)))
    }

    /// Marks the earlier repairs that were using this bridge, now that another takes it over.
    pub(crate) fn mark_interrupted(&self, bridge: &str) -> Result<(), Error> {
        let update = "UPDATE entries SET outcome = 'interrupted' WHERE outcome = 'started' AND action = 'repair' AND details ->> 'bridge' = ?";
        self.database().execute(update, [bridge]).map(drop).map_err(|error| failure(&self.path, error))
    }

    pub(crate) fn set_outcome(&self, id: i64, outcome: &str) -> Result<(), Error> {
        let updated = self.database().execute("UPDATE entries SET outcome = ? WHERE id = ?", params![outcome, id]);
        updated.map(drop).map_err(|error| failure(&self.path, error))
    }

    /// The runs that switched tracing on a node and are not known to have put it back.
    pub(crate) fn unfinished_tracing(&self, vhost: &str, node: &str) -> Result<Vec<Entry>, Error> {
        let open = Selection { vhost: Some(vhost.into()), outcome: Some("started".into()), ..Selection::default() };
        Ok(self.entries(&open)?.into_iter().filter(|entry| entry.details["tracing"]["node"] == node).collect())
    }

    /// Oldest first.
    pub fn entries(&self, selection: &Selection) -> Result<Vec<Entry>, Error> {
        let query = "SELECT id, time, actor, connection, action, vhost, reason, outcome, summary, details FROM entries
            WHERE (?1 IS NULL OR time >= ?1) AND (?2 IS NULL OR actor = ?2) AND (?3 IS NULL OR connection = ?3)
            AND (?4 IS NULL OR action = ?4) AND (?5 IS NULL OR vhost = ?5) AND (?6 IS NULL OR outcome = ?6)
            AND (?7 IS NULL OR instr(summary, ?7) OR instr(reason, ?7)) ORDER BY id DESC LIMIT coalesce(?8, -1)";
        let Selection { since, actor, connection, action, vhost, outcome, containing, last } = selection;
        let since = since.map(|since| humantime::format_rfc3339_seconds(since.max(SystemTime::UNIX_EPOCH)).to_string());
        let entry = |row: &rusqlite::Row| {
            Ok(Entry {
                id: row.get(0)?,
                time: row.get(1)?,
                actor: row.get(2)?,
                connection: row.get(3)?,
                action: row.get(4)?,
                vhost: row.get(5)?,
                reason: row.get(6)?,
                outcome: row.get(7)?,
                summary: row.get(8)?,
                details: serde_json::from_str(&row.get::<_, String>(9)?).unwrap_or_default(),
            })
        };
        let database = self.database();
        let read = || {
            database
                .prepare(query)?
                .query_map(params![since, actor, connection, action, vhost, outcome, containing, last], entry)?
                .collect()
        };
        let entries: rusqlite::Result<Vec<Entry>> = read();
        entries.map(|entries| entries.into_iter().rev().collect()).map_err(|error| failure(&self.path, error))
    }
}
