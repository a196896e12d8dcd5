//! Chooses the changes that go when there are too many, and remembers which times they covered.
//!
//! Changes are grouped into *families*, such as the short-lived bindings that one user makes on one
//! exchange. The oldest changes of the largest families go first, so a rare change outlasts churn.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};
use serde_json::json;
use unrouted_core::Name;
use unrouted_core::changes::{Action, Change, Object};

use super::History;
use super::changes::parsed_column;
use crate::error::Error;

pub(super) const TABLES: &str = "
    CREATE TABLE forgotten (
        id INTEGER PRIMARY KEY,
        why TEXT NOT NULL,
        place TEXT NOT NULL,
        from_ms INTEGER NOT NULL,
        until_ms INTEGER NOT NULL,
        changes INTEGER NOT NULL
    ) STRICT";

/// An object that is deleted so soon after it was declared is short-lived.
const SHORT_LIFE_MS: i64 = 3_600_000;
/// With more exchanges than this, one span stands for all.
const MAX_PLACES: usize = 100;
/// A span that begins so soon after another of the same place continues it.
const JOINED_WITHIN_MS: i64 = 60_000;

/// A time of which the history lacks some changes, although the watcher saw them.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Forgotten {
    pub why: ForgottenBecause,
    /// The vhost and the exchange whose routing they changed. A queue's is the default exchange.
    /// `None` if they may have changed any route.
    pub place: Option<(Name, Name)>,
    pub from_ms: i64,
    pub until_ms: i64,
    /// How many changes are missing.
    pub changes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ForgottenBecause {
    /// The history held too many changes.
    Pruned,
    /// The file could not be written, as on a full disk.
    Unwritten,
}

impl Forgotten {
    pub(super) fn store(&self, database: &Connection) -> rusqlite::Result<()> {
        let why = json!(self.why).to_string();
        let place = json!(self.place).to_string();
        let changes = self.changes as i64;
        let extend = "
            UPDATE forgotten
            SET from_ms = min(from_ms, ?3), until_ms = max(until_ms, ?4), changes = changes + ?5
            WHERE id = (
                SELECT max(id) FROM forgotten WHERE why = ?1 AND place = ?2 AND until_ms >= ?3 - ?6
            )";
        let row = params![
            why,
            place,
            self.from_ms,
            self.until_ms,
            changes,
            JOINED_WITHIN_MS
        ];
        if database.execute(extend, row)? == 0 {
            let insert = "INSERT INTO forgotten VALUES (NULL, ?, ?, ?, ?, ?)";
            database.execute(insert, &row[..5])?;
        }
        Ok(())
    }
}

impl History {
    /// The spans of forgotten changes that touch this time, oldest first.
    pub fn forgotten(&self, from_ms: i64, until_ms: i64) -> Result<Vec<Forgotten>, Error> {
        let query = "
            SELECT why, place, from_ms, until_ms, changes FROM forgotten
            WHERE until_ms >= ? AND from_ms <= ?
            ORDER BY from_ms, id";
        self.select(query, [from_ms, until_ms], |row| {
            Ok(Forgotten {
                why: parsed_column(row, 0)?,
                place: parsed_column(row, 1)?,
                from_ms: row.get(2)?,
                until_ms: row.get(3)?,
                changes: row.get::<_, i64>(4)?.unsigned_abs(),
            })
        })
    }
}

/// A change, with the size of its JSON.
pub(super) struct Weighed {
    pub(super) change: Change,
    pub(super) bytes: usize,
}

#[derive(Default)]
pub(super) struct Cut {
    /// For each change, whether it goes. Empty if none does.
    pub(super) is_cut: Vec<bool>,
    pub(super) forgotten: Vec<Forgotten>,
}

/// Deletes changes from the file if they take more than `max_bytes`.
pub(super) fn prune(database: &mut Connection, max_bytes: usize) -> rusqlite::Result<()> {
    let size = "SELECT coalesce(sum(octet_length(change)), 0) FROM changes";
    if database.query_row(size, [], |row| row.get::<_, i64>(0))? <= max_bytes as i64 {
        return Ok(());
    }
    let mut ids: Vec<i64> = Vec::new();
    let mut changes = Vec::new();
    {
        let query = "SELECT id, change, octet_length(change) FROM changes ORDER BY time_ms, id";
        let mut statement = database.prepare(query)?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            ids.push(row.get(0)?);
            changes.push(Weighed {
                change: parsed_column(row, 1)?,
                bytes: row.get::<_, u32>(2)? as usize,
            });
        }
    }
    let cut = choose(&changes, max_bytes, ForgottenBecause::Pruned);
    let transaction = database.transaction()?;
    for (id, is_cut) in ids.into_iter().zip(cut.is_cut) {
        if is_cut {
            transaction.execute("DELETE FROM changes WHERE id = ?", [id])?;
        }
    }
    for forgotten in cut.forgotten {
        forgotten.store(&transaction)?;
    }
    transaction.commit()
}

/// If `changes`, oldest first, take more than `max_bytes`, cuts them to three quarters of that.
pub(super) fn choose(changes: &[Weighed], max_bytes: usize, why: ForgottenBecause) -> Cut {
    let mut bytes: usize = changes.iter().map(|weighed| weighed.bytes).sum();
    if bytes <= max_bytes {
        return Cut::default();
    }
    let newer_relatives = count_newer_relatives(changes);
    let mut order: Vec<usize> = (0..changes.len()).collect();
    order.sort_by_key(|position| Reverse(newer_relatives[*position]));
    let mut is_cut = vec![false; changes.len()];
    let mut gone = Vec::new();
    for position in order {
        if bytes <= max_bytes / 4 * 3 {
            break;
        }
        bytes -= changes[position].bytes;
        is_cut[position] = true;
        gone.push(&changes[position].change);
    }
    let mut forgotten = spans_of(&gone, why, place_of);
    if forgotten.len() > MAX_PLACES {
        forgotten = spans_of(&gone, why, |_| None);
    }
    Cut { is_cut, forgotten }
}

/// For each change, how many newer ones its family has.
fn count_newer_relatives(changes: &[Weighed]) -> Vec<usize> {
    let is_short_lived = short_lived(changes);
    // A client may make an exchange, or even a vhost, for each job. Such names tell no family.
    let mut passing_names = HashSet::new();
    for (Weighed { change, .. }, is_short_lived) in changes.iter().zip(&is_short_lived) {
        if *is_short_lived && matches!(change.object, Object::Exchange { .. } | Object::Vhost) {
            passing_names.insert(change.name());
        }
    }
    let mut families = HashMap::new();
    let mut counts = vec![0; changes.len()];
    for (position, Weighed { change, .. }) in changes.iter().enumerate().rev() {
        let mut names = vec![&change.vhost];
        if let Object::Binding { source, .. } = &change.object {
            names.push(source);
        }
        names.retain(|name| !passing_names.contains(name));
        let kind = change.object.noun();
        let family = (names, &change.user, kind, is_short_lived[position]);
        let newer = families.entry(family).or_insert(0);
        counts[position] = *newer;
        *newer += 1;
    }
    counts
}

/// For each change, whether it declares or deletes a short-lived object.
fn short_lived(changes: &[Weighed]) -> Vec<bool> {
    let mut declared_at = HashMap::new();
    let mut marks = vec![false; changes.len()];
    for (position, Weighed { change, .. }) in changes.iter().enumerate() {
        if change.action == Action::Declared {
            declared_at.insert(change.subject(), position);
        } else if let Some(start) = declared_at.remove(&change.subject())
            && change.time_ms - changes[start].change.time_ms <= SHORT_LIFE_MS
        {
            marks[start] = true;
            marks[position] = true;
        }
    }
    marks
}

fn place_of(change: &Change) -> Option<(Name, Name)> {
    let exchange = match &change.object {
        Object::Binding { .. } | Object::Exchange { .. } => change.name().clone(),
        Object::Queue { .. } => Name::default(),
        _ => return None,
    };
    Some((change.vhost.clone(), exchange))
}

/// One span for each place.
fn spans_of(
    gone: &[&Change],
    why: ForgottenBecause,
    place_of: impl Fn(&Change) -> Option<(Name, Name)>,
) -> Vec<Forgotten> {
    let mut spans = BTreeMap::new();
    for change in gone {
        let place = place_of(change);
        let span = spans.entry(place.clone()).or_insert(Forgotten {
            why,
            place,
            from_ms: change.time_ms,
            until_ms: change.time_ms,
            changes: 0,
        });
        span.from_ms = span.from_ms.min(change.time_ms);
        span.until_ms = span.until_ms.max(change.time_ms);
        span.changes += 1;
    }
    spans.into_values().collect()
}
