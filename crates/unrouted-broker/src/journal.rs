//! The record of every write and every refusal, in a SQLite file that several processes can share.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use rusqlite::{Connection, params};
use serde::Serialize;

use crate::Error;
use crate::database::Schema;

const SCHEMA: Schema = Schema {
    application_id: i32::from_be_bytes(*b"unrj"),
    migrations: &["CREATE TABLE entries (
        id INTEGER PRIMARY KEY, time TEXT NOT NULL, actor TEXT NOT NULL, connection TEXT NOT NULL, action TEXT NOT NULL,
        vhost TEXT, reason TEXT, outcome TEXT NOT NULL, summary TEXT NOT NULL, details TEXT NOT NULL
    ) STRICT"],
};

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
    /// With `vhost`, also the entries that concern no single one.
    pub or_no_vhost: bool,
    pub outcome: Option<String>,
    /// Text that the summary or the reason holds.
    pub containing: Option<String>,
    /// Only the newest so many.
    pub last: Option<u32>,
    /// Only those on one of these connections.
    pub(crate) among: Option<Vec<String>>,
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
        let database = SCHEMA.open(path).map_err(|cause| failure(path, cause))?;
        Ok(Self {
            path: path.into(),
            database: Mutex::new(database),
        })
    }

    fn database(&self) -> MutexGuard<'_, Connection> {
        self.database.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the new entry's id. The one in `entry`, and its time, are not used.
    pub(crate) fn add(&self, entry: &Entry) -> Result<i64, Error> {
        let insert = "INSERT INTO entries (time, actor, connection, action, vhost, reason, outcome, summary, details) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let Entry {
            actor,
            connection,
            action,
            vhost,
            reason,
            outcome,
            summary,
            details,
            ..
        } = entry;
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
        let updated = self.database().execute(
            "UPDATE entries SET outcome = ?, summary = ? WHERE id = ?",
            params![outcome, summary, id],
        );
        let cause = |error| {
            format!("the write ended as \"{outcome}\", which could not be recorded: {error}")
        };
        updated
            .map(drop)
            .map_err(|error| failure(&self.path, cause(error)))
    }

    /// Marks the earlier repairs that were using this bridge, now that another takes it over.
    pub(crate) fn mark_interrupted(&self, bridge: &str) -> Result<(), Error> {
        let update = "UPDATE entries SET outcome = 'interrupted' WHERE outcome = 'started' AND action = 'repair' AND details ->> 'bridge' = ?";
        self.database()
            .execute(update, [bridge])
            .map(drop)
            .map_err(|error| failure(&self.path, error))
    }

    pub(crate) fn set_outcome(&self, id: i64, outcome: &str) -> Result<(), Error> {
        let updated = self.database().execute(
            "UPDATE entries SET outcome = ? WHERE id = ?",
            params![outcome, id],
        );
        updated
            .map(drop)
            .map_err(|error| failure(&self.path, error))
    }

    /// The freezes that no thaw has lifted, of any broker.
    pub(crate) fn freezes(&self) -> Result<Vec<Entry>, Error> {
        let applied = |action: &str| {
            self.entries(&Selection {
                action: Some(action.into()),
                outcome: Some("applied".into()),
                ..Selection::default()
            })
        };
        let (mut freezes, thaws) = (applied("freeze")?, applied("thaw")?);
        let lifted: Vec<_> = thaws
            .iter()
            .filter_map(|thaw| thaw.details["lifts"].as_array())
            .flatten()
            .collect();
        freezes.retain(|freeze| lifted.iter().all(|id| **id != freeze.id));
        Ok(freezes)
    }

    /// Oldest first.
    pub fn entries(&self, selection: &Selection) -> Result<Vec<Entry>, Error> {
        let query = "SELECT id, time, actor, connection, action, vhost, reason, outcome, summary, details FROM entries
            WHERE (?1 IS NULL OR time >= ?1) AND (?2 IS NULL OR actor = ?2) AND (?3 IS NULL OR connection = ?3)
            AND (?4 IS NULL OR action = ?4) AND (?5 IS NULL OR vhost = ?5 OR (?9 AND vhost IS NULL)) AND (?6 IS NULL OR outcome = ?6)
            AND (?7 IS NULL OR instr(summary, ?7) OR instr(reason, ?7)) AND (?10 IS NULL OR connection IN (SELECT value FROM json_each(?10)))
            ORDER BY id DESC LIMIT coalesce(?8, -1)";
        let Selection {
            since,
            actor,
            connection,
            action,
            vhost,
            outcome,
            containing,
            last,
            or_no_vhost,
            among,
        } = selection;
        let among = among
            .as_ref()
            .map(|names| serde_json::json!(names).to_string());
        let since = since.map(|since| {
            humantime::format_rfc3339_seconds(since.max(SystemTime::UNIX_EPOCH)).to_string()
        });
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
                .query_map(
                    params![
                        since,
                        actor,
                        connection,
                        action,
                        vhost,
                        outcome,
                        containing,
                        last,
                        or_no_vhost,
                        among
                    ],
                    entry,
                )?
                .collect()
        };
        let entries: rusqlite::Result<Vec<Entry>> = read();
        entries
            .map(|entries| entries.into_iter().rev().collect())
            .map_err(|error| failure(&self.path, error))
    }
}
