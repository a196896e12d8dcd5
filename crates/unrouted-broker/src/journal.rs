//! The record of every write and every refusal, in a SQLite file that several processes can share.
//!
//! A write's entry is added with the outcome `started` before the broker is changed, and is
//! *concluded* with the real outcome afterwards. A freeze (a stop on all writes to a broker) and
//! the thaw that lifts it are entries too.

pub(crate) mod action;
pub(crate) mod outcome;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use jiff::Timestamp;
use rusqlite::{Connection, Row, named_params, params};
use serde::Serialize;
use serde_json::{Value as Json, json};

use crate::database::{self, Schema};
use crate::error::{Error, ErrorKind};
use action::Action;
pub use outcome::WriteOutcome;

const SCHEMA: Schema = Schema {
    application_id: i32::from_be_bytes(*b"unrj"),
    migrations: &[&["CREATE TABLE entries (
        id INTEGER PRIMARY KEY,
        time TEXT NOT NULL,
        actor TEXT NOT NULL,
        connection TEXT NOT NULL,
        action TEXT NOT NULL,
        vhost TEXT,
        reason TEXT,
        outcome TEXT NOT NULL,
        summary TEXT NOT NULL,
        details TEXT NOT NULL
    ) STRICT"]],
};

/// One write, or one refusal.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Entry {
    pub id: i64,
    /// RFC 3339, in UTC.
    pub time: String,
    pub actor: String,
    /// The connection's name in the config file, or else the broker's address.
    pub connection: String,
    /// The [name](Action::name) of the kind of write.
    pub action: String,
    pub vhost: Option<String>,
    pub reason: Option<String>,
    /// The id of a [`WriteOutcome`]. It stays `started` if the writing process dies.
    pub outcome: String,
    /// What was done, and then its consequence.
    pub summary: String,
    /// All that is needed to undo the write, with exact types. It never holds a message's body.
    pub details: Json,
}

/// An [`Entry`] before the journal has given it an id and a time.
pub(crate) struct NewEntry<'a> {
    pub(crate) actor: &'a str,
    pub(crate) connection: &'a str,
    pub(crate) action: Action,
    pub(crate) vhost: Option<&'a str>,
    pub(crate) reason: Option<&'a str>,
    pub(crate) outcome: WriteOutcome,
    pub(crate) summary: &'a str,
    pub(crate) details: Json,
}

/// Which entries to read. An entry must match every field that is set.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    pub since: Option<SystemTime>,
    pub actor: Option<String>,
    pub connection: Option<String>,
    pub action: Option<String>,
    pub vhost: Option<String>,
    /// Together with `vhost`, also selects the entries that have no vhost, such as a freeze.
    pub or_no_vhost: bool,
    pub outcome: Option<String>,
    /// Text that the summary or the reason contains.
    pub containing: Option<String>,
    /// Keeps only this many of the newest entries.
    pub last: Option<u32>,
    /// The entry's connection must be one of these.
    pub(crate) connections: Option<Vec<String>>,
}

/// An open journal file.
pub struct Journal {
    path: PathBuf,
    database: Mutex<Connection>,
}

impl Journal {
    /// Opens the file. It creates the file and its folder if they do not exist.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let database = SCHEMA
            .open(path)
            .map_err(|error| unusable(path, &error, error.remedy()).caused_by(error))?;
        Ok(Self {
            path: path.into(),
            database: Mutex::new(database),
        })
    }

    /// The selected entries, oldest first.
    pub fn entries(&self, selection: &Selection) -> Result<Vec<Entry>, Error> {
        let mut entries = self
            .select_newest_first(selection)
            .map_err(|error| self.failure(error))?;
        entries.reverse();
        Ok(entries)
    }

    fn select_newest_first(&self, selection: &Selection) -> rusqlite::Result<Vec<Entry>> {
        let query = "SELECT * FROM entries
            WHERE (:since IS NULL OR time >= :since)
            AND (:actor IS NULL OR actor = :actor)
            AND (:connection IS NULL OR connection = :connection)
            AND (:connections IS NULL OR connection IN (SELECT value FROM json_each(:connections)))
            AND (:action IS NULL OR action = :action)
            AND (:vhost IS NULL OR vhost = :vhost OR (:or_no_vhost AND vhost IS NULL))
            AND (:outcome IS NULL OR outcome = :outcome)
            AND (:containing IS NULL OR instr(summary, :containing) OR instr(reason, :containing))
            ORDER BY id DESC LIMIT coalesce(:last, -1)";
        let since = selection.since.map(stored_time);
        let connections = selection
            .connections
            .as_ref()
            .map(|names| json!(names).to_string());
        let parameters = named_params! {
            ":since": since,
            ":actor": selection.actor,
            ":connection": selection.connection,
            ":connections": connections,
            ":action": selection.action,
            ":vhost": selection.vhost,
            ":or_no_vhost": selection.or_no_vhost,
            ":outcome": selection.outcome,
            ":containing": selection.containing,
            ":last": selection.last,
        };
        let database = self.database();
        let mut statement = database.prepare(query)?;
        statement.query_map(parameters, entry_from_row)?.collect()
    }

    /// The freezes that no thaw has lifted, of every broker.
    pub(crate) fn active_freezes(&self) -> Result<Vec<Entry>, Error> {
        let mut freezes = self.applied_entries(Action::Freeze)?;
        for thaw in self.applied_entries(Action::Thaw)? {
            if let Some(lifted_ids) = thaw.details["lifts"].as_array() {
                freezes.retain(|freeze| !lifted_ids.iter().any(|id| *id == freeze.id));
            }
        }
        Ok(freezes)
    }

    fn applied_entries(&self, action: Action) -> Result<Vec<Entry>, Error> {
        self.entries(&Selection {
            action: Some(action.name().into()),
            outcome: Some(WriteOutcome::Applied.id().into()),
            ..Selection::default()
        })
    }

    /// Fails if the file can only be read. Nothing is changed.
    pub(crate) fn require_writable(&self) -> Result<(), Error> {
        self.database()
            .execute("DELETE FROM entries WHERE 0", [])
            .map_err(|error| {
                unusable(&self.path, &error, database::remedy(&error)).caused_by(error)
            })?;
        Ok(())
    }

    /// Returns the new entry's id.
    pub(crate) fn add(&self, entry: &NewEntry<'_>) -> Result<i64, Error> {
        let insert = "INSERT INTO entries
            (time, actor, connection, action, vhost, reason, outcome, summary, details)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let database = self.database();
        let values = params![
            stored_time(SystemTime::now()),
            entry.actor,
            entry.connection,
            entry.action.name(),
            entry.vhost,
            entry.reason,
            entry.outcome.id(),
            entry.summary,
            entry.details.to_string(),
        ];
        database
            .execute(insert, values)
            .map_err(|error| self.failure(error))?;
        let id = database.last_insert_rowid();
        tracing::info!(
            entry = id,
            actor = entry.actor,
            action = entry.action.name(),
            vhost = entry.vhost,
            outcome = entry.outcome.id(),
            summary = entry.summary,
            "recorded a write"
        );
        Ok(id)
    }

    /// Replaces the outcome and the summary of a write that has ended.
    pub(crate) fn conclude(
        &self,
        id: i64,
        outcome: WriteOutcome,
        summary: &str,
    ) -> Result<(), Error> {
        let outcome = outcome.id();
        tracing::info!(entry = id, outcome, summary, "a write has ended");
        let update = "UPDATE entries SET outcome = ?, summary = ? WHERE id = ?";
        if let Err(error) = self
            .database()
            .execute(update, params![outcome, summary, id])
        {
            let cause =
                format!("the write ended as \"{outcome}\", which could not be recorded: {error}");
            let remedy = format!(
                "The write is not undone, so check the broker before you repeat it. {}",
                database::remedy(&error)
            );
            return Err(unusable(&self.path, &cause, &remedy).caused_by(error));
        }
        Ok(())
    }

    /// Closes the entry of a run that died, now that another run has done its work.
    pub(crate) fn mark_interrupted(&self, id: i64) -> Result<(), Error> {
        let update = "UPDATE entries SET outcome = ? WHERE id = ?";
        self.database()
            .execute(update, params![WriteOutcome::Interrupted.id(), id])
            .map_err(|error| self.failure(error))?;
        Ok(())
    }

    /// Closes the entries of earlier repairs that used `bridge`, now that another takes it over. A
    /// bridge is the temporary exchange that carries messages during a repair.
    pub(crate) fn mark_repairs_interrupted(&self, bridge: &str) -> Result<(), Error> {
        let update = "UPDATE entries SET outcome = :interrupted
            WHERE outcome = :started AND action = :repair AND details ->> 'bridge' = :bridge";
        let parameters = named_params! {
            ":interrupted": WriteOutcome::Interrupted.id(),
            ":started": WriteOutcome::Started.id(),
            ":repair": Action::Repair.name(),
            ":bridge": bridge,
        };
        self.database()
            .execute(update, parameters)
            .map_err(|error| self.failure(error))?;
        Ok(())
    }

    fn database(&self) -> MutexGuard<'_, Connection> {
        self.database.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn failure(&self, error: rusqlite::Error) -> Error {
        let remedy = format!(
            "{} If a write had already begun, it is not undone, so check the broker before you \
             repeat it.",
            database::remedy(&error)
        );
        unusable(&self.path, &error, &remedy).caused_by(error)
    }
}

fn unusable(path: &Path, cause: &dyn std::fmt::Display, remedy: &str) -> Error {
    Error::new(
        ErrorKind::Journal,
        format!("cannot use the journal {}: {cause}", path.display()),
        format!("{remedy} Nothing is written to a broker without the journal."),
    )
}

fn entry_from_row(row: &Row<'_>) -> rusqlite::Result<Entry> {
    let details: String = row.get("details")?;
    Ok(Entry {
        id: row.get("id")?,
        time: row.get("time")?,
        actor: row.get("actor")?,
        connection: row.get("connection")?,
        action: row.get("action")?,
        vhost: row.get("vhost")?,
        reason: row.get("reason")?,
        outcome: row.get("outcome")?,
        summary: row.get("summary")?,
        details: serde_json::from_str(&details).unwrap_or_default(),
    })
}

/// Such as `2026-03-01T02:14:00Z`. Queries compare times as text, so this form must not change.
fn stored_time(time: SystemTime) -> String {
    let time = Timestamp::try_from(time.max(SystemTime::UNIX_EPOCH)).unwrap_or(Timestamp::MAX);
    time.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_time_is_stored_in_whole_seconds_of_utc() {
        let epoch = SystemTime::UNIX_EPOCH;
        // 999 ms after 02:14:00. The fraction is cut off, not rounded.
        let time = epoch + Duration::from_millis(1_772_331_240_999);
        assert_eq!(stored_time(time), "2026-03-01T02:14:00Z");
        assert_eq!(
            stored_time(epoch - Duration::from_secs(1)),
            "1970-01-01T00:00:00Z"
        );
    }
}
