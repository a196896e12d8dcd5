//! Holds what a watcher has recorded until the history file takes it, for example while the disk is
//! full.
//!
//! That is events, *drops* (counts of unroutable messages), losses and the *memory* (named values
//! from which the watcher continues after a restart).

use std::collections::{BTreeMap, VecDeque};

use rusqlite::{Connection, params};
use serde_json::Value;
use unrouted_core::Name;
use unrouted_core::traffic::{Count, Drops};

use super::losses::WaitingLosses;

/// If more events than this are waiting, the oldest are lost.
const MAX_EVENTS: usize = 20_000;
/// If this many rows of drops are waiting, later drops are added to the last minute. Their time is
/// then wrong, but their sum stays right.
const MAX_DROP_ROWS: usize = 100_000;

pub(super) const INSERT_EVENT: &str = "INSERT INTO events (time, event) VALUES (?, ?)";
const ADD_DROPS: &str = "
    INSERT INTO drops VALUES (?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT DO UPDATE SET
        dropped = dropped + excluded.dropped,
        returned = returned + excluded.returned";
const REPLACE_MEMORY: &str = "INSERT OR REPLACE INTO memory VALUES (?, ?)";

/// Drops are summed by minute.
pub(super) fn start_of_minute(time: i64) -> i64 {
    time / 60 * 60
}

struct WaitingEvent {
    time: i64,
    json: String,
}

/// The primary key of the `drops` table.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct DropsKey {
    minute: i64,
    node: Name,
    /// `None` if it is not known which exchange dropped the messages.
    vhost_and_exchange: Option<(Name, Name)>,
}

#[derive(Default)]
pub(super) struct Backlog {
    /// Oldest first.
    events: VecDeque<WaitingEvent>,
    drops: BTreeMap<DropsKey, Drops>,
    pub(super) losses: WaitingLosses,
    /// The newest JSON value for each name in the `memory` table.
    memory: BTreeMap<String, String>,
}

impl Backlog {
    pub(super) fn add(
        &mut self,
        time: i64,
        events: &[Value],
        drop_counts: &[Count],
        (memory_name, memory_value): (&str, Value),
    ) {
        for event in events {
            let json = event.to_string();
            self.events.push_back(WaitingEvent { time, json });
        }
        let minute = match self.drops.last_key_value() {
            Some((last, _)) if self.drops.len() >= MAX_DROP_ROWS => last.minute,
            _ => start_of_minute(time),
        };
        for count in drop_counts {
            let key = DropsKey {
                minute,
                node: count.node.clone(),
                vhost_and_exchange: count.place.clone(),
            };
            *self.drops.entry(key).or_default() += count.drops;
        }
        self.memory
            .insert(memory_name.into(), memory_value.to_string());
    }

    /// Writes everything or nothing. After a failure, the backlog keeps it for the next call.
    pub(super) fn store(&mut self, database: &mut Connection) -> rusqlite::Result<()> {
        let written = self.write(database);
        if written.is_ok() {
            *self = Self::default();
        } else {
            let excess = self.events.len().saturating_sub(MAX_EVENTS);
            self.events.drain(..excess);
        }
        written
    }

    fn write(&self, database: &mut Connection) -> rusqlite::Result<()> {
        let transaction = database.transaction()?;
        for event in &self.events {
            transaction.execute(INSERT_EVENT, params![event.time, event.json])?;
        }
        for (key, drops) in &self.drops {
            let is_attributed = key.vhost_and_exchange.is_some();
            let (vhost, exchange) = key.vhost_and_exchange.clone().unwrap_or_default();
            let row = params![
                key.minute,
                key.node.lossy(),
                is_attributed,
                vhost.lossy(),
                exchange.lossy(),
                drops.dropped as i64,
                drops.returned as i64
            ];
            transaction.execute(ADD_DROPS, row)?;
        }
        self.losses.write(&transaction)?;
        for (name, value) in &self.memory {
            transaction.execute(REPLACE_MEMORY, [name, value])?;
        }
        transaction.commit()
    }
}
