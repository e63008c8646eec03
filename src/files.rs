//! Private folders and files that are replaced whole or not at all.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// No config can be named with a `~`, so a leftover is never taken for one.
pub(crate) const STAGED_PREFIX: &str = ".tinacos~";

/// Creates `path` and its missing parents, for this user alone.
pub(crate) fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Options that open a file for writing and, if they create it, for this user alone.
pub(crate) fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).mode(0o600);
    options
}

/// Replaces `target` with a private file, so that a power cut leaves the old or the new one.
#[cfg(any(feature = "archive", feature = "sync"))]
pub(crate) fn replace(target: &Path, content: &[u8]) -> io::Result<()> {
    Staged::beside(target, content)?.commit()
}

/// A private file next to its target. It is removed when dropped, unless it was committed.
pub(crate) struct Staged {
    pub file: File,
    pub path: PathBuf,
    #[cfg(any(feature = "archive", feature = "sync"))]
    target: PathBuf,
}

impl Staged {
    pub fn beside(target: &Path, content: &[u8]) -> io::Result<Self> {
        let path = target.with_file_name(format!("{STAGED_PREFIX}{:016x}", fastrand::u64(..)));
        let file = private_file().create_new(true).open(&path)?;
        let mut staged = Self {
            file,
            path,
            #[cfg(any(feature = "archive", feature = "sync"))]
            target: target.to_owned(),
        };
        staged.file.write_all(content)?;
        Ok(staged)
    }

    /// Syncs the file, renames it over the target and syncs the folder.
    #[cfg(any(feature = "archive", feature = "sync"))]
    pub fn commit(self) -> io::Result<()> {
        self.file.sync_all()?;
        fs::rename(&self.path, &self.target)?;
        File::open(self.target.with_file_name("."))?.sync_all()
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        // After a commit there is nothing left under this name.
        let _ = fs::remove_file(&self.path);
    }
}
