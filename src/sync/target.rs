//! One synced file, and what is kept beside it.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Component, Path, PathBuf};

use crate::Md5;
use crate::files::{self, Staged};

/// Links that are followed in a row, as on Linux.
const LINKS: usize = 40;

/// A regular file or the place for one. Links are followed, so that they stay links.
pub(super) struct Target {
    pub path: PathBuf,
    existing: Option<fs::Metadata>,
}

impl Target {
    pub fn find(path: &Path) -> io::Result<Self> {
        let mut path = std::path::absolute(path)?;
        for _ in 0..LINKS {
            match fs::symlink_metadata(&path) {
                Ok(link) if link.is_symlink() => path = path.with_file_name(fs::read_link(&path)?),
                Ok(file) if file.is_file() => return Ok(Self { path, existing: Some(file) }),
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                Err(_) if !path.as_os_str().as_bytes().ends_with(b"/") => {
                    return Ok(Self { path, existing: None });
                }
                _ => break,
            }
        }
        Err(io::Error::new(ErrorKind::InvalidInput, "not the name of a regular file"))
    }

    pub fn exists(&self) -> bool {
        self.existing.is_some()
    }

    /// The same for all spellings of one path, even if its folder is yet to be made.
    pub fn identity(&self) -> PathBuf {
        let mut real = PathBuf::new();
        for part in self.path.components() {
            if part == Component::ParentDir {
                real.pop();
            } else {
                real.push(part);
                real = real.canonicalize().unwrap_or(real);
            }
        }
        real
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// The checksum of the file, unless it cannot be a config.
    pub fn md5(&self) -> Option<Md5> {
        let limit = crate::protocol::limits::CONTENT_BYTES as u64;
        self.existing.as_ref().filter(|file| file.len() <= limit)?;
        fs::read(&self.path).ok().map(Md5::of)
    }

    pub fn holds(&self, content: &[u8]) -> io::Result<bool> {
        let same_size = self.existing.as_ref().is_some_and(|f| f.len() == content.len() as u64);
        Ok(same_size && fs::read(&self.path)? == content)
    }

    /// Writes the candidate, with the owner and mode that the file has, or else with `new_mode`.
    pub fn stage(&self, content: &[u8], new_mode: u32) -> io::Result<Staged> {
        fs::create_dir_all(self.folder())?;
        let staged = Staged::beside(&self.path, content)?;
        // Tells `remove_leftovers` in another process that this one is in use.
        let _ = staged.file.try_lock();
        let owner = |file: &fs::Metadata| (file.uid(), file.gid());
        if let Some((user, group)) = self.existing.as_ref().map(owner)
            && (user, group) != owner(&staged.file.metadata()?)
        {
            fchown(&staged.file, Some(user), Some(group)).map_err(|error| {
                io::Error::new(
                    error.kind(),
                    format!("cannot keep its owner {user}:{group}: {error}"),
                )
            })?;
        }
        let mode = self.existing.as_ref().map_or(new_mode, |file| file.mode());
        staged.file.set_permissions(Permissions::from_mode(mode & 0o7777))?;
        Ok(staged)
    }

    /// The file whose presence says that a reload is owed. It lies beside the target, so that it
    /// lasts exactly as long and needs no folder of its own.
    pub fn reload_marker(&self) -> PathBuf {
        let name = Md5::of(self.path.file_name().unwrap_or_default().as_bytes());
        self.path.with_file_name(format!(".tinacos-reload~{name}"))
    }
}

/// Removes the candidates of a sync that was killed during a check.
pub(super) fn remove_leftovers(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().as_bytes().starts_with(files::STAGED_PREFIX.as_bytes())
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok())
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}
