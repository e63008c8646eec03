//! Opening the store that a server's settings name.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::catalog::Catalog;
use super::data_dir::{DataDir, STORE_FILE, default_data_dir};
use super::error::{Error, Result};
use super::store::{Driver, Sqlite};

pub(super) enum Place {
    Standard,
    Folder(PathBuf),
    Memory,
}

impl Place {
    pub fn folder(&self) -> Result<Option<PathBuf>> {
        match self {
            Self::Standard => default_data_dir().map(Some),
            Self::Folder(path) => Ok(Some(path.clone())),
            Self::Memory => Ok(None),
        }
    }
}

pub(super) fn driver(folder: Option<&DataDir>, database: Option<&str>) -> Result<Box<dyn Driver>> {
    match (database, folder) {
        #[cfg(feature = "mysql")]
        (Some(url), _) => Ok(Box::new(super::store::MySql::open(url)?)),
        #[cfg(not(feature = "mysql"))]
        (Some(_), _) => Err(without_mysql()),
        (None, Some(folder)) => Ok(Box::new(Sqlite::open(&folder.path.join(STORE_FILE))?)),
        (None, None) => Ok(Box::new(Sqlite::Memory)),
    }
}

pub(super) fn without_mysql() -> Error {
    Error::Settings(
        "this build cannot use a database; build tinacos with `--features mysql`".into(),
    )
}

/// An open store. Dropping it closes the store, and only then unlocks the folder.
pub(super) struct Storage {
    pub catalog: Arc<Catalog>,
    pub folder: Option<DataDir>,
}

impl Storage {
    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_ref().map(|folder| folder.path.as_path())
    }

    /// A mirror would overwrite a server's own configs, and a mirror's store served by itself would
    /// deny every config that the site had not asked for. So a store stays what it first was.
    pub fn keep_role(&self) -> Result<()> {
        let catalog = &self.catalog;
        let was_mirror = catalog.directory().is_mirror;
        let cause = match (was_mirror, catalog.upstream().is_some()) {
            (true, false) => {
                "this data folder is a mirror's; name its upstream, or use another folder"
            }
            (false, true) if catalog.store.is_shared() => "a mirror cannot be a cluster's node",
            (false, true) if !catalog.index().is_empty() => {
                "this data folder holds a server's own configs; give the mirror another folder"
            }
            (false, true) => return catalog.commit(super::catalog::edits::mark_as_mirror),
            _ => return Ok(()),
        };
        Err(Error::Settings(cause.into()))
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        self.catalog.stop();
    }
}
