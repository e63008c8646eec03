//! One synced file, and what is kept beside it.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use super::place::Place;
use crate::Md5;
use crate::files::{self, Staged};

/// A regular file or the place for one. Links are followed, so that they stay links.
pub(super) struct Target {
    /// The same for all spellings of one path, even if its folder is yet to be made.
    pub path: PathBuf,
    place: Place,
}

impl Target {
    pub fn find(path: &Path) -> io::Result<Self> {
        let place = Place::find(path)?;
        if place.rest.as_os_str().is_empty()
            || place.file.as_ref().is_some_and(|file| !file.status.is_file())
            || path.as_os_str().as_bytes().ends_with(b"/")
        {
            return Err(io::Error::new(ErrorKind::InvalidInput, "not the name of a regular file"));
        }
        Ok(Self { path: place.folder_path.join(&place.rest), place })
    }

    /// Like [`find`](Self::find), but makes the folders that are missing.
    pub fn prepare(path: &Path) -> io::Result<Self> {
        loop {
            let target = Self::find(path)?;
            let Some(name) = target.missing_folder() else { return Ok(target) };
            match fs::create_dir(target.place.folder.path().join(name)) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                _ => {}
            }
        }
    }

    fn missing_folder(&self) -> Option<&std::ffi::OsStr> {
        self.place.rest.parent()?.iter().next()
    }

    pub fn exists(&self) -> bool {
        self.place.file.is_some()
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// The checksum of the file, unless it cannot be a config.
    pub fn md5(&self) -> Option<Md5> {
        let limit = crate::protocol::limits::CONTENT_BYTES as u64;
        let file = self.place.file.as_ref().filter(|file| file.status.len() <= limit)?;
        fs::read(file.path()).ok().map(Md5::of)
    }

    pub fn holds(&self, content: &[u8]) -> io::Result<bool> {
        let alike = self.place.file.as_ref().filter(|f| f.status.len() == content.len() as u64);
        alike.map_or(Ok(false), |file| Ok(fs::read(file.path())? == content))
    }

    /// Writes the candidate, with the owner and mode that the file has, or else with `new_mode`.
    ///
    /// The target must be [prepared](Self::prepare), and must outlive the candidate.
    pub fn stage(&self, content: &[u8], new_mode: u32) -> io::Result<Staged> {
        let staged = Staged::beside(&self.place.folder.path().join(&self.place.rest), content)?;
        // Tells `remove_leftovers` in another process that this one is in use.
        let _ = staged.file.try_lock();
        let existing = self.place.file.as_ref().map(|file| &file.status);
        let owner = |file: &fs::Metadata| (file.uid(), file.gid());
        if let Some((user, group)) = existing.map(owner)
            && (user, group) != owner(&staged.file.metadata()?)
        {
            fchown(&staged.file, Some(user), Some(group)).map_err(|error| {
                io::Error::new(
                    error.kind(),
                    format!("cannot keep its owner {user}:{group}: {error}"),
                )
            })?;
        }
        let mode = existing.map_or(new_mode, |file| file.mode());
        staged.file.set_permissions(Permissions::from_mode(mode & 0o7777))?;
        Ok(staged)
    }

    /// The path by which other programs find a candidate.
    pub fn path_of(&self, candidate: &Staged) -> PathBuf {
        self.path.with_file_name(candidate.path.file_name().unwrap_or_default())
    }

    /// The file whose presence says that a reload is owed. It lies beside the target, so that it
    /// lasts exactly as long and needs no folder of its own.
    pub fn reload_marker(&self) -> PathBuf {
        self.path.with_file_name(self.marker_name())
    }

    pub fn write_reload_marker(&self) -> io::Result<()> {
        files::replace(&self.place.folder.path().join(self.marker_name()), b"")
    }

    fn marker_name(&self) -> String {
        let name = Md5::of(self.path.file_name().unwrap_or_default().as_bytes());
        format!(".tinacos-reload~{name}")
    }

    /// Removes the candidates of a sync that was killed during a check.
    pub fn remove_leftovers(&self) {
        if self.missing_folder().is_some() {
            return;
        }
        for entry in fs::read_dir(self.place.folder.path()).into_iter().flatten().flatten() {
            if entry.file_name().as_bytes().starts_with(files::STAGED_PREFIX.as_bytes())
                && entry.file_type().is_ok_and(|kind| kind.is_file())
                && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok())
            {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}
