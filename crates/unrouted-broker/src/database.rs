//! Opens one of our SQLite files, and brings it to this release's format.

use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

/// How long to wait for another process that has locked the file.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_millis(20);

const CHECK_ACCESS: &str =
    "Check that this user may write to the file and its folder, and that the disk has room.";

/// The tables of one kind of file.
pub(crate) struct Schema {
    /// Tells our files from each other, and from other programs' databases.
    pub(crate) application_id: i32,
    /// The statements at index N take a file from format N to format N + 1. A new file has
    /// format 0. They may only create tables and their indexes, or [`Self::open_as_it_is`] fails.
    pub(crate) migrations: &'static [&'static [&'static str]],
}

/// Why a file cannot be opened. The caller says which file it is.
#[derive(Debug, thiserror::Error)]
pub(crate) enum OpenError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error("it is another program's database, or another kind of unrouted file")]
    OtherKindOfFile,
    #[error(
        "it has format {found}, and this release reads formats up to {newest}; upgrade unrouted"
    )]
    UnknownFormat { found: i32, newest: usize },
}

/// What to do about a file that SQLite cannot read or write, as a sentence.
pub(crate) fn remedy(error: &rusqlite::Error) -> &'static str {
    match error.sqlite_error_code() {
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
            "The file is damaged, or it is not one of unrouted's. Check its path, or restore it \
             from a backup."
        }
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            "Another program has locked the file. Wait for it to end, and try again."
        }
        Some(ErrorCode::DiskFull) => "Free some space on the file's disk.",
        _ => CHECK_ACCESS,
    }
}

impl OpenError {
    /// What to do, as a sentence.
    pub(crate) fn remedy(&self) -> &'static str {
        match self {
            Self::Io(_) => CHECK_ACCESS,
            Self::Sqlite(error) => remedy(error),
            Self::OtherKindOfFile => "Check the file's path.",
            Self::UnknownFormat { .. } => "A newer release wrote the file, so use that release.",
        }
    }

    fn is_locked(&self) -> bool {
        match self {
            Self::Sqlite(error) => error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy),
            _ => false,
        }
    }
}

impl Schema {
    /// Creates the file and its folder if they do not exist.
    pub(crate) fn open(&self, path: &Path) -> Result<Connection, OpenError> {
        // SQLite gives some relative names, such as `:memory:`, a meaning of their own.
        let path = std::path::absolute(path)?;
        if let Some(folder) = path.parent() {
            std::fs::create_dir_all(folder)?;
        }
        let started = Instant::now();
        loop {
            match self.try_open(&path) {
                // SQLite's busy timeout does not apply to the switch to WAL, so we wait ourselves.
                Err(error) if error.is_locked() && started.elapsed() < LOCK_TIMEOUT => {
                    std::thread::sleep(RETRY_PAUSE);
                }
                result => return result,
            }
        }
    }

    fn try_open(&self, path: &Path) -> Result<Connection, OpenError> {
        let mut database = Connection::open(path)?;
        database.busy_timeout(LOCK_TIMEOUT)?;
        self.migrate(&mut database)?;
        database.pragma_update(None, "journal_mode", "WAL")?;
        // A journal entry must be on the disk before its write reaches the broker.
        database.pragma_update(None, "synchronous", "FULL")?;
        Ok(database)
    }

    /// Opens a file that exists, and leaves it in its format. The tables that it lacks are empty.
    pub(crate) fn open_as_it_is(&self, path: &Path) -> Result<Connection, OpenError> {
        // The missing tables are made in memory. SQLite looks for every other table in the file.
        // A read-only connection would leave the files of the write-ahead log behind.
        let database = Connection::open_in_memory_with_flags(OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        database.busy_timeout(LOCK_TIMEOUT)?;
        let path = std::path::absolute(path)?;
        database.execute("ATTACH ? AS file", [path.as_os_str().as_encoded_bytes()])?;
        let transaction = database.unchecked_transaction()?;
        for statements in self.pending_migrations(&transaction, "file")? {
            transaction.execute_batch(statements)?;
        }
        transaction.commit()?;
        Ok(database)
    }

    fn migrate(&self, database: &mut Connection) -> Result<(), OpenError> {
        let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let pending = self.pending_migrations(&transaction, "main")?;
        if !pending.is_empty() {
            for statements in pending {
                transaction.execute_batch(statements)?;
            }
            transaction.pragma_update(None, "application_id", self.application_id)?;
            transaction.pragma_update(None, "user_version", self.migrations.len() as i32)?;
        }
        Ok(transaction.commit()?)
    }

    /// The statements that bring a file to the newest format. `file` is its name in `database`.
    fn pending_migrations(
        &self,
        database: &Connection,
        file: &str,
    ) -> Result<Vec<&'static str>, OpenError> {
        let query_number = |query: &str| database.query_row(query, [], |row| row.get::<_, i32>(0));
        let application_id = query_number(&format!("PRAGMA {file}.application_id"))?;
        let found = query_number(&format!("PRAGMA {file}.user_version"))?;
        let newest = self.migrations.len();

        // A file without our id is accepted only if it is new, which means that it has no tables.
        if application_id != self.application_id
            && query_number(&format!("SELECT count(*) FROM {file}.sqlite_schema"))? > 0
        {
            return Err(OpenError::OtherKindOfFile);
        }
        match usize::try_from(found) {
            Ok(format) if format <= newest => Ok(self.migrations[format..].concat()),
            _ => Err(OpenError::UnknownFormat { found, newest }),
        }
    }
}
