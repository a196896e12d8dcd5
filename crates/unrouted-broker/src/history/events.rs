//! The events that a watcher has announced, as JSON.

use std::path::Path;

use rusqlite::{Connection, params};
use serde_json::Value;
use unrouted_core::Name;

use super::backlog::INSERT_EVENT;
use super::{History, json_column};
use crate::error::Error;

const MAX_EVENTS: i64 = 200_000;
/// The limits for `topology-changed` events, so that churn does not push the other events out.
/// Those about clients' temporary queues are counted apart from the rest.
const MAX_TOPOLOGY_EVENTS: i64 = 50_000;
const MAX_TOPOLOGY_BYTES: i64 = 32 << 20;

impl History {
    /// Adds events to a history that exists, whether or not a watcher is writing it. The file keeps
    /// its format.
    pub fn append_events(path: &Path, time: i64, events: &[Value]) -> Result<(), Error> {
        Self::open_as_it_is(path)?.add_events(time, events)
    }

    pub fn add_events(&self, time: i64, events: &[Value]) -> Result<(), Error> {
        self.with_database(|database| {
            let transaction = database.transaction()?;
            for event in events {
                transaction.execute(INSERT_EVENT, params![time, event.to_string()])?;
            }
            transaction.commit()
        })
    }

    /// The events of one kind, newest first.
    pub fn events_of_kind(&self, kind: &str) -> Result<Vec<Value>, Error> {
        let query = "SELECT event FROM events WHERE event ->> 'event' = ? ORDER BY id DESC";
        self.select(query, [kind], |row| json_column(row, 0))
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
}

pub(super) fn forget_before(database: &Connection, time: i64) -> rusqlite::Result<()> {
    let topology = "
        DELETE FROM events WHERE id IN (
            SELECT id FROM (
                SELECT id, count(*) OVER newer AS n, sum(octet_length(event)) OVER newer AS bytes
                FROM events
                WHERE event ->> 'event' = 'topology-changed'
                WINDOW newer AS (PARTITION BY event ->> 'temporary' ORDER BY id DESC)
            )
            WHERE n > ? OR bytes > ?
        )";
    database.execute(topology, [MAX_TOPOLOGY_EVENTS, MAX_TOPOLOGY_BYTES])?;
    let delete = "
        DELETE FROM events
        WHERE time < ? OR id <= (SELECT id FROM events ORDER BY id DESC LIMIT 1 OFFSET ?)";
    database.execute(delete, [time, MAX_EVENTS])?;
    Ok(())
}
