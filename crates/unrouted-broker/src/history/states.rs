//! The stored snapshots, each with the period in which every check found that routing.

use std::io::{self, BufWriter, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use rusqlite::{Connection, Row, params};
use serde_json::Value;
use unrouted_core::Snapshot;
use unrouted_core::import::{Chosen, ImportError, Importer};

use super::{History, history_error, json_column};
use crate::error::Error;

/// Without this limit, a topology that changes all the time could fill a disk.
const MAX_STATE_BYTES: i64 = 512 << 20;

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

impl History {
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
}

pub(super) fn forget_before(database: &Connection, time: i64) -> rusqlite::Result<()> {
    // `bytes` is the size of a state together with all newer ones.
    let delete = "
        DELETE FROM states WHERE until < ? OR id IN (
            SELECT id FROM (
                SELECT id, sum(length(snapshot)) OVER (ORDER BY id DESC) AS bytes FROM states
            )
            WHERE bytes > ?
        )";
    database.execute(delete, [time, MAX_STATE_BYTES])?;
    Ok(())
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
