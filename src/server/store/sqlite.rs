//! The SQLite driver, and what is done to its file as a whole.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, OpenFlags};

use super::sql::{Connection, Dialect, Driver, EachRow, Row, Sharing, Value};
use super::{schema, wal};
use crate::files::Staged;
use crate::server::error::{Error, Result};

const DIALECT: Dialect = Dialect {
    begin_write: "BEGIN IMMEDIATE",
    begin_read: "BEGIN",
    lock_revision: "SELECT revision FROM meta",
    size: "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
    schema_words: &[
        ("{int}", "INTEGER NOT NULL"),
        ("{name}", "TEXT NOT NULL"),
        ("{text}", "TEXT NOT NULL"),
        ("{by_config}", ""),
        // Only a cluster's nodes read by revision often enough to pay for an index.
        ("{by_revision}", ""),
        ("{clustered}", " WITHOUT ROWID"),
        ("{plain}", ""),
    ],
    schema_extra: "CREATE INDEX versions_by_config ON versions (config_id, revision)",
};

/// SQLite's default, and the step by which the file grows.
pub(super) const PAGE_BYTES: u64 = 4096;

/// Checking every page of a larger file would hold up the start. Its damage is found where it is
/// read: the list of configs at the start, and content against its md5.
const CHECK_WHOLE_UP_TO: u64 = 64 << 20;

pub(crate) enum Sqlite {
    Memory,
    File(PathBuf),
}

impl Sqlite {
    /// Creates the store if there is none. A file that cannot be trusted is refused, unchanged.
    pub fn open(path: &Path) -> Result<Self> {
        let failed = || Error::io(format!("open {}", path.display()));
        if !path.try_exists().map_err(failed())? {
            if sibling(path, "-wal").exists() {
                return Err(Error::Damaged(format!("{} is gone, but not its log", path.display())));
            }
            // Made under another name, so that an empty or half-made file always means damage.
            let staged = Staged::beside(path, &[]).map_err(failed())?;
            let mut connection = connect(&staged.path)?;
            connection.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")?;
            schema::create(&mut connection, &DIALECT)?;
            drop(connection);
            staged.commit().map_err(failed())?;
        }
        verify(path, CHECK_WHOLE_UP_TO)?;
        fs::set_permissions(path, Permissions::from_mode(0o600)).map_err(failed())?;
        Ok(Self::File(path.to_owned()))
    }

    /// Writes a consistent, checked copy of the store at `from`, which may be in use, to a new file.
    pub fn copy(from: &Path, to: &Path) -> Result<()> {
        let failed = || Error::io(format!("write {}", to.display()));
        if to.exists() || sibling(to, "-wal").exists() {
            return Err(Error::Conflict(format!("{} exists already; move it away", to.display())));
        }
        let source = verify(from, 0)?;
        let to = std::path::absolute(to).map_err(failed())?;
        let staged = Staged::beside(&to, &[]).map_err(failed())?;
        let name = ValueRef::Text(staged.path.as_os_str().as_encoded_bytes());
        source.execute("VACUUM INTO ?", [name])?;
        verify(&staged.path, u64::MAX)?;
        staged.commit().map_err(failed())
    }
}

fn sibling(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn connect(path: &Path) -> Result<rusqlite::Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    Ok(rusqlite::Connection::open_with_flags(path, flags)?)
}

/// Returns a connection that will not write to the file, not even when it is closed.
fn verify(path: &Path, check_whole_up_to: u64) -> Result<rusqlite::Connection> {
    let size = fs::metadata(path).map_err(Error::io(format!("open {}", path.display())))?.len();
    let check = || {
        if size == 0 {
            return Err(Error::Damaged("it is empty".into()));
        }
        // SQLite would fill the rest of the last page with zeroes. After a crash the log has it.
        let log = sibling(path, "-wal");
        let has_log = fs::metadata(&log).is_ok_and(|log| log.len() > 0);
        if size % PAGE_BYTES != 0 && !has_log {
            return Err(Error::Damaged("it ends in the middle of a page".into()));
        }
        let unreadable = Error::io(format!("read {}", log.display()));
        if wal::is_damaged(&log).map_err(unreadable)? {
            return Err(Error::Damaged(format!("its log {} has lost writes", log.display())));
        }
        let mut connection = connect(path)?;
        connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        connection.execute_batch("PRAGMA cache_size = -256")?;
        if !connection.table_exists(None, "meta")? {
            return Err(Error::Damaged("it is not a tinacos store".into()));
        }
        schema::check(&mut connection)?;
        if size <= check_whole_up_to {
            let verdict: String =
                connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
            if verdict != "ok" {
                return Err(Error::Damaged(verdict.replace('\n', " ")));
            }
        }
        Ok(connection)
    };
    check().map_err(|error| match error {
        Error::Damaged(cause) => Error::Damaged(format!("{}: {cause}", path.display())),
        other => other,
    })
}

impl Driver for Sqlite {
    fn connect(&self, _: Duration) -> Result<Box<dyn Connection>> {
        let connection = match self {
            Self::Memory => {
                let mut connection = rusqlite::Connection::open_in_memory()?;
                schema::create(&mut connection, &DIALECT)?;
                connection
            }
            Self::File(path) => connect(path)?,
        };
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
             PRAGMA cache_size = -1024; PRAGMA journal_size_limit = 8388608",
        )?;
        connection.set_prepared_statement_cache_capacity(32);
        Ok(Box::new(connection))
    }

    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn sharing(&self) -> Sharing {
        match self {
            Self::Memory => Sharing::Connection,
            Self::File(_) => Sharing::Process,
        }
    }
}

impl Connection for rusqlite::Connection {
    fn query(&mut self, sql: &str, values: &[Value], each: EachRow) -> Result<()> {
        let mut statement = self.prepare_cached(sql)?;
        let values = values.iter().map(|value| match *value {
            Value::Int(number) => ValueRef::Integer(number.cast_signed()),
            Value::Text(text) => text.into(),
        });
        let mut rows = statement.query(rusqlite::params_from_iter(values))?;
        while let Some(row) = rows.next()? {
            each(row)?;
        }
        Ok(())
    }
}

impl Row for rusqlite::Row<'_> {
    fn int(&self, column: usize) -> Result<u64> {
        Ok(self.get_ref(column)?.as_i64().map_err(super::damaged)?.cast_unsigned())
    }

    fn text(&self, column: usize) -> Result<&str> {
        self.get_ref(column)?.as_str().map_err(super::damaged)
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => super::damaged(error),
            _ => Self::Store(error.to_string()),
        }
    }
}
