//! The folder that holds a server's files.

use std::fs::{self, File, Permissions, TryLockError};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::error::{Error, Result};
use crate::files;

pub(crate) const STORE_FILE: &str = "tinacos.db";

/// The user's standard place: `$XDG_DATA_HOME/tinacos`, else `~/.local/share/tinacos`.
///
/// It never depends on the working directory, because a server that comes up empty by accident
/// makes its clients erase their snapshots.
pub fn default_data_dir() -> Result<PathBuf> {
    let standard = std::env::var_os("XDG_DATA_HOME").map(PathBuf::from);
    let at_home = std::env::home_dir().map(|home| home.join(".local/share"));
    let base = standard.into_iter().chain(at_home).find(|base| base.is_absolute());
    base.map(|base| base.join("tinacos"))
        .ok_or_else(|| Error::Settings("this user has no home folder; name a data folder".into()))
}

/// For commands that must not take a mistyped folder for a new store.
pub(crate) fn require_store(folder: &Path) -> Result<()> {
    let file = folder.join(STORE_FILE);
    file.metadata().map(drop).map_err(Error::io(format!("open {}", file.display())))
}

/// A data folder that no other server can use until this is dropped.
pub(crate) struct DataDir {
    pub path: PathBuf,
    lock: File,
}

impl DataDir {
    pub fn lock(path: &Path) -> Result<Self> {
        let failed = || Error::io(format!("use the data folder {}", path.display()));
        let path = std::path::absolute(path).map_err(failed())?;
        files::create_private_dir(&path).map_err(failed())?;
        // A folder that holds other things too keeps its mode, as does one that another user owns.
        // Our files are private either way.
        if fs::read_dir(&path).map_err(failed())?.next().is_none() {
            let _ = fs::set_permissions(&path, Permissions::from_mode(0o700));
        }
        let lock = files::private_file().create(true).open(path.join("tinacos.lock"));
        let lock = lock.map_err(failed())?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path, lock }),
            Err(TryLockError::WouldBlock) => Err(Error::InUse(path)),
            Err(TryLockError::Error(cause)) => Err(failed()(cause)),
        }
    }
}

impl Drop for DataDir {
    fn drop(&mut self) {
        // Closing is not enough while a child of the host program still shares the descriptor.
        let _ = self.lock.unlock();
    }
}
