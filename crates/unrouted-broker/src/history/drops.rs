//! The counts of unroutable messages, by minute, node and exchange.

use rusqlite::Connection;
use serde_json::Value;

use super::backlog::start_of_minute;
use super::{History, json_column};
use crate::error::Error;

impl History {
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
}

pub(super) fn forget_before(database: &Connection, time: i64) -> rusqlite::Result<()> {
    database.execute("DELETE FROM drops WHERE minute < ?", [time])?;
    Ok(())
}
