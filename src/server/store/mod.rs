//! Durable state. The SQL is written once; each database is a thin [`Driver`] under it.

mod checksums;
#[cfg(feature = "mysql")]
mod mysql;
mod read_ahead;
mod reads;
mod rows;
mod schema;
mod shared;
mod sql;
mod sqlite;
mod transaction;
mod wal;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use self::checksums::Checksums;
#[cfg(feature = "mysql")]
pub(crate) use self::mysql::MySql;
pub(crate) use self::rows::{Actor, Change, Content, Details, Head, Slot};
pub(crate) use self::shared::Follower;
pub(crate) use self::sql::Driver;
use self::sql::{Connection, Sharing, Value};
pub(crate) use self::sqlite::Sqlite;
pub(crate) use self::transaction::{Outcome, Record, Transaction, read_record};
use super::error::{Error, Result};
use crate::locks::Unpoisoned;

/// Each idle connection keeps a page cache.
const IDLE_READERS: usize = 3;
const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) struct Store {
    driver: Box<dyn Driver>,
    /// Tells this store's revisions from another's.
    pub identity: u64,
    /// Versions that each variant keeps.
    history: u64,
    writer: Mutex<Option<Box<dyn Connection>>>,
    readers: Mutex<Vec<Box<dyn Connection>>>,
    checksums: Checksums,
    closed: AtomicBool,
}

impl Store {
    pub fn open(driver: Box<dyn Driver>, history: u64) -> Result<Self> {
        let mut writer = driver.connect(PATIENCE)?;
        let identity = schema::check(&mut *writer)?;
        let (writer, readers) = (Mutex::new(Some(writer)), Mutex::default());
        let (checksums, closed) = (Checksums::default(), AtomicBool::new(false));
        Ok(Self { driver, identity, history, writer, readers, checksums, closed })
    }

    /// Whether other servers write to it too.
    pub fn is_shared(&self) -> bool {
        // Asking for the feature keeps the cluster's code out of a build that has no use for it.
        cfg!(feature = "mysql") && self.driver.sharing() == Sharing::Cluster
    }

    pub fn host(&self) -> Option<(String, u16)> {
        self.driver.host()
    }

    /// Whether a small read never waits for a network or for a writer.
    pub fn reads_quickly(&self) -> bool {
        self.driver.sharing() == Sharing::Process
    }

    /// Runs `edit` as one transaction, and returns once that is durable.
    ///
    /// Writers take turns on the revision's row, so revisions commit in order and without gaps.
    /// `known` is the last revision that the caller has seen.
    pub fn transact(
        &self,
        known: u64,
        edit: impl FnOnce(&mut Transaction) -> Result<()>,
    ) -> Result<Outcome> {
        let dialect = self.driver.dialect();
        self.with_writer(|connection| {
            connection.execute(dialect.begin_write, &[])?;
            let before = reads::revision(connection, dialect.lock_revision)?;
            let mut outcome = Outcome { revision: before, ..Outcome::default() };
            if before < known {
                return Err(Error::Unavailable("the database has gone back in time".into()));
            } else if before > known {
                reads::changes_since(connection, known, &mut |change| {
                    outcome.changes.push(change)
                })?;
            }
            let ahead = self.is_shared().then(Default::default);
            let mut transaction = Transaction { connection, history: self.history, outcome, ahead };
            edit(&mut transaction)?;
            let Transaction { connection, outcome, .. } = transaction;
            if outcome.revision != before {
                let revision = [Value::Int(outcome.revision)];
                connection.execute_later("UPDATE meta SET revision = (?)", &revision)?;
            }
            connection.execute("COMMIT", &[])?;
            Ok(outcome)
        })
    }

    /// Lets go of the database at once, whoever still holds this store.
    pub fn close(&self) {
        self.closed.store(true, SeqCst);
        self.readers.lock().unpoisoned().clear();
        // A writer that hangs on a network is not waited for.
        if !self.is_shared() || self.writer.try_lock().is_ok() {
            self.writer.lock().unpoisoned().take();
        }
    }

    fn connect(&self) -> Result<Box<dyn Connection>> {
        if self.closed.load(SeqCst) {
            Err(Error::stopping())
        } else {
            self.driver.connect(PATIENCE)
        }
    }

    fn with_writer<T>(&self, work: impl FnOnce(&mut dyn Connection) -> Result<T>) -> Result<T> {
        let mut writer = self.writer.lock().unpoisoned();
        let connection = match &mut *writer {
            Some(connection) => connection,
            None => writer.insert(self.connect()?),
        };
        let result = work(&mut **connection);
        if result.is_err() {
            if self.is_shared() {
                // The link may be dead, and closing it rolls back.
                *writer = None;
            } else {
                // This fails only if SQLite has rolled back by itself.
                let _ = connection.execute("ROLLBACK", &[]);
            }
        }
        result
    }

    fn read<T>(&self, work: impl FnOnce(&mut dyn Connection) -> Result<T>) -> Result<T> {
        if self.driver.sharing() == Sharing::Connection {
            return self.with_writer(work);
        }
        let idle = self.readers.lock().unpoisoned().pop();
        let mut connection = idle.map_or_else(|| self.connect(), Ok)?;
        let result = work(&mut *connection);
        let mut readers = self.readers.lock().unpoisoned();
        if result.is_err() && self.is_shared() {
            // What broke this link has most likely broken the idle ones.
            readers.clear();
        } else if result.is_ok() && readers.len() < IDLE_READERS && !self.closed.load(SeqCst) {
            readers.push(connection);
        }
        result
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::Damaged(cause.to_string())
}

/// The wall clock. It is shown to people and ages tokens, but orders nothing.
pub(crate) fn now_millis() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_millis() as u64)
}
