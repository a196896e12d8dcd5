//! Opens one of our SQLite files, and brings it to this release's format.

use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, TransactionBehavior};

const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Schema {
    /// Tells our files from each other, and from other programs' databases.
    pub(crate) application_id: i32,
    /// Each takes the file from the format with its index to the next.
    pub(crate) migrations: &'static [&'static str],
}

impl Schema {
    /// Creates the file and its folder if need be. The error is the cause, in words.
    pub(crate) fn open(&self, path: &Path) -> Result<Connection, String> {
        // SQLite gives some relative names, such as `:memory:`, a meaning of their own.
        let path = std::path::absolute(path).map_err(|error| error.to_string())?;
        path.parent()
            .map(std::fs::create_dir_all)
            .transpose()
            .map_err(|error| error.to_string())?;
        let started = Instant::now();
        loop {
            match self.prepare(&path) {
                // Changing to WAL does not wait for other processes, as everything else does.
                Err(error)
                    if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                        && started.elapsed() < PATIENCE =>
                {
                    std::thread::sleep(Duration::from_millis(20));
                }
                result => return result.map_err(|error| error.to_string()).flatten(),
            }
        }
    }

    fn prepare(&self, path: &Path) -> rusqlite::Result<Result<Connection, String>> {
        let mut database = Connection::open(path)?;
        database.busy_timeout(PATIENCE)?;
        let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let number = |query: &str| transaction.query_row(query, [], |row| row.get::<_, i32>(0));
        let (owner, format, known) = (
            number("PRAGMA application_id")?,
            number("PRAGMA user_version")?,
            self.migrations.len(),
        );
        if owner != self.application_id && number("SELECT count(*) FROM sqlite_schema")? > 0 {
            return Ok(Err(
                "it is some other program's database, or another of our files".into(),
            ));
        }
        let Some(pending) = usize::try_from(format)
            .ok()
            .and_then(|format| self.migrations.get(format..))
        else {
            return Ok(Err(format!(
                "it has format {format}, and this release knows up to {known}; upgrade unrouted"
            )));
        };
        if !pending.is_empty() {
            pending
                .iter()
                .try_for_each(|migration| transaction.execute_batch(migration))?;
            transaction.pragma_update(None, "application_id", self.application_id)?;
            transaction.pragma_update(None, "user_version", known as i32)?;
        }
        transaction.commit()?;
        database.pragma_update(None, "journal_mode", "WAL")?;
        // An intent must be on the disk before the broker is touched.
        database.pragma_update(None, "synchronous", "FULL")?;
        Ok(Ok(database))
    }
}
