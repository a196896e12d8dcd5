//! The messages that a watcher counted as lost, and the spans in which it was counting.
//!
//! A *kind* is a row of the table of losses without its count. It is stored once, because its
//! sentences are long. Counts have the time of their poll. As they age, they are summed by minute
//! and then by hour.

use std::collections::BTreeMap;

use rusqlite::{Connection, OptionalExtension, params};
use serde::Serialize;
use serde_json::json;
use unrouted_core::Name;
use unrouted_core::losses::{Loss, Losses, Period};

use super::backlog::start_of_minute;
use super::{History, lock};
use crate::error::Error;

pub(super) const TABLES: &str = "
    CREATE TABLE loss_kinds (id INTEGER PRIMARY KEY, loss TEXT NOT NULL UNIQUE) STRICT;
    CREATE TABLE losses (
        time INTEGER NOT NULL,
        kind INTEGER NOT NULL,
        count INTEGER NOT NULL,
        PRIMARY KEY (time, kind)
    ) STRICT, WITHOUT ROWID;
    CREATE TABLE counted (
        id INTEGER PRIMARY KEY,
        since INTEGER NOT NULL,
        until INTEGER NOT NULL,
        only_vhost TEXT,
        lack TEXT
    ) STRICT";

/// Counts that are older than the first number of seconds are summed over the second.
const COARSER_WITH_AGE: [(i64, i64); 2] = [(2 * 3600, 60), (48 * 3600, 3600)];
/// If this many counts are waiting, later ones get the time of the last. Their sum stays right.
const MAX_WAITING_COUNTS: usize = 100_000;
/// If more spans than this are waiting, the oldest are lost, and read as not counted.
const MAX_WAITING_SPANS: usize = 10_000;

const NO_WATCHER: &str = "no watcher was counting";

/// What a history holds about the losses since some time.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RecordedLosses {
    /// The time that was asked for, or the start of its minute or hour if the counts are that old.
    pub since: i64,
    /// When a watcher last counted. `None` if none ever did.
    pub until: Option<i64>,
    /// One row for each place and reason, largest first.
    pub rows: Vec<Loss>,
    /// The parts of the time from `since` to `until` in which a loss could have been missed.
    pub uncounted: Vec<Uncounted>,
}

/// A span in which no losses were counted, or not all.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Uncounted {
    pub since: i64,
    pub until: i64,
    /// A clause that says what was lacking.
    pub why: String,
}

/// A row of the table `counted`.
struct CountedSpan {
    since: i64,
    until: i64,
    only_vhost: Option<String>,
    lack: Option<String>,
}

/// The losses and spans that the file has not taken yet.
#[derive(Default)]
pub(super) struct WaitingLosses {
    /// For each kind as JSON, its counts by time.
    counts: BTreeMap<String, BTreeMap<i64, i64>>,
    spans: Vec<CountedSpan>,
}

impl History {
    /// Notes losses, which the next [`Self::record_or_keep`] writes in its transaction.
    pub fn add_losses(&self, time: i64, losses: &[Loss]) {
        let waiting = &mut lock(&self.backlog).losses;
        let is_full =
            waiting.counts.values().map(BTreeMap::len).sum::<usize>() >= MAX_WAITING_COUNTS;
        for loss in losses {
            let mut kind = loss.clone();
            kind.count = 0;
            let counts = waiting.counts.entry(json!(kind).to_string()).or_default();
            let time = match counts.last_key_value() {
                Some((last, _)) if is_full => *last,
                _ => time,
            };
            let sum = counts.entry(time).or_default();
            *sum = sum.saturating_add_unsigned(loss.count);
        }
    }

    /// Notes that a watcher was counting from `since` until `until`, and what it lacked, if
    /// anything. The next [`Self::record_or_keep`] writes it.
    pub fn add_counted(
        &self,
        since: i64,
        until: i64,
        only_vhost: Option<&Name>,
        lack: Option<&str>,
    ) {
        let span = CountedSpan {
            since,
            until,
            only_vhost: only_vhost.map(|vhost| vhost.lossy().into()),
            lack: lack.map(String::from),
        };
        let spans = &mut lock(&self.backlog).losses.spans;
        match spans.last_mut() {
            Some(last) if span.continues(last) => last.until = until,
            _ => spans.push(span),
        }
        let excess = spans.len().saturating_sub(MAX_WAITING_SPANS);
        spans.drain(..excess);
    }

    /// Writes what was noted, for a caller that has nothing else to record.
    pub fn record_noted(&self) -> Result<(), Error> {
        let mut backlog = lock(&self.backlog);
        self.with_database(|database| backlog.store(database))
    }

    /// The losses from `since` onwards. With a `vhost`, those of other vhosts are left out.
    pub fn losses(&self, since: i64, vhost: Option<&Name>) -> Result<RecordedLosses, Error> {
        let (first, until) = self.with_database(|database| counted_range(database))?;
        let mut since = since;
        for (age, step) in COARSER_WITH_AGE {
            if until.is_some_and(|until| since < until - age) {
                since = since.div_euclid(step).saturating_mul(step);
            }
        }
        let mut rows = self.drops_before_counting(since, first)?;
        if !rows.is_empty() {
            since = start_of_minute(since);
        }
        let query = "
            SELECT loss, total(count) FROM losses JOIN loss_kinds ON kind = id
            WHERE time >= ? GROUP BY id ORDER BY max(time), id";
        rows.extend(self.select(query, [since], |row| {
            let mut loss: Loss =
                serde_json::from_str(&row.get::<_, String>(0)?).map_err(|error| {
                    let text = rusqlite::types::Type::Text;
                    rusqlite::Error::FromSqlConversionFailure(0, text, error.into())
                })?;
            loss.count = row.get::<_, f64>(1)? as u64;
            Ok(loss)
        })?);
        // A loss whose vhost is not known may belong to any.
        rows.retain(|loss| vhost.is_none() || loss.vhost.is_none() || loss.vhost.as_ref() == vhost);
        Ok(RecordedLosses {
            since,
            until,
            rows: Losses::new(rows, Period::default(), Vec::new(), Vec::new()).losses,
            uncounted: self.uncounted(since, vhost)?,
        })
    }

    /// The unroutable messages from the time of format 1, which had only the table `drops`.
    fn drops_before_counting(&self, since: i64, first: Option<i64>) -> Result<Vec<Loss>, Error> {
        let query = "
            SELECT attributed, vhost, exchange, total(dropped + returned) FROM drops
            WHERE minute >= ? AND minute < ? GROUP BY attributed, vhost, exchange";
        // A watcher's first poll, which has drops of any age, comes just before it begins to count.
        let end = first.map_or(i64::MAX, |first| start_of_minute(first - 30));
        self.select(query, [start_of_minute(since), end], |row| {
            let is_attributed: bool = row.get(0)?;
            let vhost = Name::from(row.get::<_, String>(1)?);
            let exchange = Name::from(row.get::<_, String>(2)?);
            let place = is_attributed.then_some((vhost, exchange));
            Ok(Loss::unroutable(place, row.get::<_, f64>(3)? as u64))
        })
    }

    fn uncounted(&self, since: i64, vhost: Option<&Name>) -> Result<Vec<Uncounted>, Error> {
        let query = "
            SELECT since, until, only_vhost, lack FROM counted WHERE until >= ? ORDER BY since, id";
        let spans = self.select(query, [since], |row| {
            Ok(CountedSpan {
                since: row.get(0)?,
                until: row.get(1)?,
                only_vhost: row.get(2)?,
                lack: row.get(3)?,
            })
        })?;
        let mut uncounted = Vec::new();
        let mut add = |since: i64, until: i64, why: String| {
            if since < until {
                uncounted.push(Uncounted { since, until, why });
            }
        };
        let mut reached = since;
        for span in spans {
            add(reached, span.since, NO_WATCHER.into());
            if let Some(why) = span.lack_for(vhost) {
                add(span.since.max(reached), span.until, why);
            }
            reached = reached.max(span.until);
        }
        Ok(uncounted)
    }
}

impl CountedSpan {
    fn continues(&self, earlier: &Self) -> bool {
        self.since == earlier.until
            && self.only_vhost == earlier.only_vhost
            && self.lack == earlier.lack
    }

    fn lack_for(&self, vhost: Option<&Name>) -> Option<String> {
        match &self.only_vhost {
            Some(only) if vhost.is_none_or(|vhost| vhost.lossy() != *only) => {
                let only = Name::from(only.as_str());
                Some(format!("the watcher counted only in vhost {only}"))
            }
            _ => self.lack.clone(),
        }
    }
}

impl WaitingLosses {
    pub(super) fn write(&self, database: &Connection) -> rusqlite::Result<()> {
        let add_count = "
            INSERT INTO losses VALUES (?, ?, ?)
            ON CONFLICT DO UPDATE SET count = count + excluded.count";
        for (kind, counts) in &self.counts {
            let id = id_of_kind(database, kind)?;
            for (time, count) in counts {
                database.execute(add_count, [*time, id, *count])?;
            }
        }
        let extend = "
            UPDATE counted SET until = ?2
            WHERE id = (SELECT max(id) FROM counted)
                AND until = ?1 AND only_vhost IS ?3 AND lack IS ?4";
        let insert = "INSERT INTO counted (since, until, only_vhost, lack) VALUES (?, ?, ?, ?)";
        for span in &self.spans {
            let row = params![span.since, span.until, span.only_vhost, span.lack];
            if database.execute(extend, row)? == 0 {
                database.execute(insert, row)?;
            }
        }
        Ok(())
    }
}

fn id_of_kind(database: &Connection, kind: &str) -> rusqlite::Result<i64> {
    let query = "SELECT id FROM loss_kinds WHERE loss = ?";
    let known = database.query_row(query, [kind], |row| row.get(0));
    if let Some(id) = known.optional()? {
        return Ok(id);
    }
    database.execute("INSERT INTO loss_kinds (loss) VALUES (?)", [kind])?;
    Ok(database.last_insert_rowid())
}

/// When a watcher first and last counted.
fn counted_range(database: &Connection) -> rusqlite::Result<(Option<i64>, Option<i64>)> {
    let query = "SELECT min(since), max(until) FROM counted";
    database.query_row(query, [], |row| Ok((row.get(0)?, row.get(1)?)))
}

/// Deletes what is older than `time`, and sums old counts over longer times.
pub(super) fn forget_before(database: &mut Connection, time: i64) -> rusqlite::Result<()> {
    let transaction = database.transaction()?;
    let sum_up = "
        INSERT INTO losses
        SELECT time / ?2 * ?2, kind, sum(count) FROM losses
        WHERE time < ?1 AND time % ?2 != 0 GROUP BY time / ?2, kind
        ON CONFLICT DO UPDATE SET count = count + excluded.count";
    let delete_summed = "DELETE FROM losses WHERE time < ?1 AND time % ?2 != 0";
    let mut time = time;
    if let (_, Some(newest)) = counted_range(&transaction)? {
        for (age, step) in COARSER_WITH_AGE {
            transaction.execute(sum_up, [newest - age, step])?;
            transaction.execute(delete_summed, [newest - age, step])?;
            // A sum has the time of its start, and also holds counts from after `time`.
            if time < newest - age {
                time = time.div_euclid(step).saturating_mul(step);
            }
        }
    }
    transaction.execute("DELETE FROM losses WHERE time < ?", [time])?;
    let unused = "DELETE FROM loss_kinds WHERE id NOT IN (SELECT kind FROM losses)";
    transaction.execute(unused, [])?;
    // The time whose counts are gone must no longer read as counted.
    transaction.execute("DELETE FROM counted WHERE until < ?", [time])?;
    transaction.execute("UPDATE counted SET since = ?1 WHERE since < ?1", [time])?;
    transaction.commit()
}
