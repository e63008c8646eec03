//! Copies of a whole store.

use std::path::Path;

use super::data_dir::{DataDir, STORE_FILE, require_store};
use super::error::Result;
use super::storage;
use super::store::{Sqlite, Store};

/// Copies the store in `data_dir`, with its history and users, to the new private file `to`.
///
/// A server may be running on it: the copy holds every write acknowledged before the call.
pub fn backup(data_dir: &Path, to: &Path) -> Result<()> {
    Sqlite::copy(&data_dir.join(STORE_FILE), to)
}

/// Checks a [`backup`] and makes it the store of `data_dir`, which must not have one.
pub fn restore(from: &Path, data_dir: &Path) -> Result<()> {
    let folder = DataDir::lock(data_dir)?;
    Sqlite::copy(from, &folder.path.join(STORE_FILE))
}

/// Copies the store in `data_dir`, with its history and users, into an empty `mysql://` database.
///
/// No server may be running on the folder, so that no write is left behind. It stays as it is.
pub fn migrate(data_dir: &Path, database: &str) -> Result<()> {
    if !cfg!(feature = "mysql") {
        return Err(storage::without_mysql());
    }
    require_store(data_dir)?;
    let folder = DataDir::lock(data_dir)?;
    let open = |database| Store::open(storage::driver(Some(&folder), database)?, u64::MAX);
    open(None)?.copy_into(&open(Some(database))?)
}
