//! What a watcher has recorded and the file has not taken yet, as while the disk is full.

use std::collections::{BTreeMap, VecDeque};

use rusqlite::{Connection, params};
use serde_json::Value;
use unrouted_core::Name;
use unrouted_core::traffic::{Count, Drops};

/// Beyond so many, the oldest events are forgotten.
const MOST_EVENTS: usize = 20_000;
/// Beyond so many rows, later drops are added to the last minute. Their sum stays right.
const MOST_ROWS: usize = 100_000;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Row {
    minute: i64,
    node: Name,
    /// Vhost and exchange. `None` is unattributed.
    place: Option<(Name, Name)>,
}

#[derive(Default)]
pub(super) struct Backlog {
    events: VecDeque<(i64, String)>,
    drops: BTreeMap<Row, Drops>,
    memory: BTreeMap<String, String>,
}

impl Backlog {
    pub(super) fn add(
        &mut self,
        time: i64,
        events: &[Value],
        losses: &[Count],
        (name, memory): (&str, Value),
    ) {
        self.events
            .extend(events.iter().map(|event| (time, event.to_string())));
        let minute = match self.drops.last_key_value() {
            Some((last, _)) if self.drops.len() >= MOST_ROWS => last.minute,
            _ => time / 60 * 60,
        };
        for loss in losses {
            let row = Row {
                minute,
                node: loss.node.clone(),
                place: loss.place.clone(),
            };
            *self.drops.entry(row).or_default() += loss.drops;
        }
        self.memory.insert(name.into(), memory.to_string());
    }

    /// Writes all or nothing. After a failure it keeps everything for the next time.
    pub(super) fn store(&mut self, database: &mut Connection) -> rusqlite::Result<()> {
        let written = self.write(database);
        if written.is_ok() {
            *self = Self::default();
        } else {
            let excess = self.events.len().saturating_sub(MOST_EVENTS);
            self.events.drain(..excess);
        }
        written
    }

    fn write(&self, database: &mut Connection) -> rusqlite::Result<()> {
        let transaction = database.transaction()?;
        for (time, event) in &self.events {
            transaction.execute(
                "INSERT INTO events (time, event) VALUES (?, ?)",
                params![time, event],
            )?;
        }
        for (
            Row {
                minute,
                node,
                place,
            },
            drops,
        ) in &self.drops
        {
            let (vhost, exchange) = place.clone().unwrap_or_default();
            transaction.execute(
                "INSERT INTO drops VALUES (?, ?, ?, ?, ?, ?, ?)
                 ON CONFLICT DO UPDATE SET dropped = dropped + excluded.dropped, returned = returned + excluded.returned",
                params![
                    minute,
                    node.lossy(),
                    place.is_some(),
                    vhost.lossy(),
                    exchange.lossy(),
                    drops.dropped as i64,
                    drops.returned as i64
                ],
            )?;
        }
        for (name, memory) in &self.memory {
            transaction.execute(
                "INSERT OR REPLACE INTO memory VALUES (?, ?)",
                [name, memory],
            )?;
        }
        transaction.commit()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use unrouted_core::traffic::{Counters, Ledger};

    use super::*;
    use crate::history::{History, SCHEMA};

    #[test]
    fn what_falls_while_the_disk_is_full_is_stored_later_under_its_own_time() {
        let database = Connection::open_in_memory().unwrap();
        database
            .execute_batch(&SCHEMA.migrations.join(";"))
            .unwrap();
        let history = History {
            path: "memory".into(),
            database: database.into(),
            backlog: Default::default(),
            _lock: None,
        };
        // SQLite raises a limit that is too low to the present size, and then fails as on a full disk.
        let limit_pages = |pages: i32| {
            history
                .with(|file| file.pragma_update(None, "max_page_count", pages))
                .unwrap()
        };
        let mut ledger = Ledger::default();
        let mut poll = |time: i64, total: u64| {
            let mut read = Counters::default();
            read.totals = Some(Drops::new(total, 0));
            let losses = ledger.observe(time as f64, &[read], 9).losses;
            let event = json!({"total": total, "message": "x".repeat(10_000)});
            history.record_or_keep(time, &[event], &losses, ("counts", json!(total)))
        };

        poll(60, 1).unwrap();
        limit_pages(1);
        assert!(
            poll(120, 11)
                .unwrap_err()
                .to_string()
                .contains("disk is full")
        );
        assert!(poll(180, 111).is_err());
        assert_eq!(
            history.recall::<u64>("counts").unwrap(),
            1,
            "a watcher that starts now counts the rest again"
        );
        limit_pages(1_000_000);
        poll(240, 1111).unwrap();
        poll(300, 1111).unwrap();

        let dropped_since = |time| history.drops(time).unwrap()[0]["dropped"].clone();
        assert_eq!(
            [0, 120, 180, 240].map(dropped_since),
            [1111, 1110, 1100, 1000]
        );
        assert_eq!(history.events(0, None, 99).unwrap().len(), 5);
        assert_eq!(history.recall::<u64>("counts").unwrap(), 1111);
    }
}
