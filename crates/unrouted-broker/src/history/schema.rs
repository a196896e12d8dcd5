//! The tables of each format of the history.

use crate::database::Schema;

pub(super) const SCHEMA: Schema = Schema {
    application_id: i32::from_be_bytes(*b"unrh"),
    migrations: &[&[FORMAT_1], FORMAT_2],
};

/// Each file that format 2 added has its own statements. They only create new tables.
const FORMAT_2: &[&str] = &[
    super::changes::TABLES,
    super::losses::TABLES,
    super::checks::TABLES,
    super::pruning::TABLES,
];

const FORMAT_1: &str = "
    CREATE TABLE events (
        id INTEGER PRIMARY KEY,
        time INTEGER NOT NULL,
        event TEXT NOT NULL
    ) STRICT;
    CREATE INDEX events_by_time ON events (time);
    CREATE TABLE states (
        id INTEGER PRIMARY KEY,
        since INTEGER NOT NULL,
        until INTEGER NOT NULL,
        remarks TEXT NOT NULL,
        snapshot BLOB NOT NULL
    ) STRICT;
    CREATE TABLE drops (
        minute INTEGER NOT NULL,
        node TEXT NOT NULL,
        attributed INTEGER NOT NULL,
        vhost TEXT NOT NULL,
        exchange TEXT NOT NULL,
        dropped INTEGER NOT NULL,
        returned INTEGER NOT NULL,
        PRIMARY KEY (minute, node, attributed, vhost, exchange)
    ) STRICT;
    CREATE TABLE memory (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT";
