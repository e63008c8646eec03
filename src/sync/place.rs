//! Finds where a path leads, so that no other user can steer a write with a symbolic link.
//!
//! The path is followed one name at a time, and its folder is held open. All further work goes
//! through that handle, so a folder that is swapped for a link afterwards changes nothing.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use crate::os;

/// Links that one path may have, as on Linux.
const LINKS: usize = 40;

/// A file, a folder or a link, which stays the same one whatever happens to its name.
pub(super) struct Handle {
    file: File,
    pub status: Metadata,
}

impl Handle {
    fn open(path: &Path) -> io::Result<Self> {
        let file = os::open_name(path)?;
        Ok(Self { status: file.metadata()?, file })
    }

    /// A path to it that is valid as long as the handle lives.
    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.file.as_raw_fd()).into()
    }
}

pub(super) struct Place {
    /// The last folder on the way that exists.
    pub folder: Handle,
    /// That folder's path, without links.
    pub folder_path: PathBuf,
    /// The names below it: those of missing folders, and the file's.
    pub rest: PathBuf,
    /// What is there, if that is not a folder.
    pub file: Option<Handle>,
    links: usize,
}

impl Place {
    pub fn find(path: &Path) -> io::Result<Self> {
        let root = Path::new("/");
        let (folder, rest) = (Handle::open(root)?, PathBuf::new());
        let mut place = Self { folder, folder_path: root.into(), rest, file: None, links: 0 };
        let process = fs::metadata("/proc/self");
        let process = process.map_err(|_| io::Error::other("/proc is not mounted"))?;
        place.walk(&std::path::absolute(path)?, &[0, process.uid()])?;
        Ok(place)
    }

    fn walk(&mut self, path: &Path, trusted_users: &[u32]) -> io::Result<()> {
        for name in path.components().filter(|name| *name != Component::CurDir) {
            if self.file.is_some() {
                return Err(ErrorKind::NotADirectory.into());
            }
            if self.rest.as_os_str().is_empty() {
                match Handle::open(&self.folder.path().join(name)) {
                    Ok(link) if link.status.is_symlink() => {
                        self.follow(&link, name, trusted_users)?;
                    }
                    Ok(folder) if folder.status.is_dir() => {
                        self.folder = folder;
                        append(&mut self.folder_path, name);
                    }
                    Ok(file) => (self.file, self.rest) = (Some(file), name.as_os_str().into()),
                    Err(error) if error.kind() == ErrorKind::NotFound => self.rest.push(name),
                    Err(error) => return Err(error),
                }
            } else {
                append(&mut self.rest, name);
            }
        }
        Ok(())
    }

    /// A link that another user controls may lead only to what that user could write anyway.
    fn follow(&mut self, link: &Handle, name: Component, trusted_users: &[u32]) -> io::Result<()> {
        self.links += 1;
        if self.links > LINKS {
            return Err(io::Error::from_raw_os_error(libc::ELOOP));
        }
        // A folder's owner can rename any link in it.
        let (path, controllers) = (self.folder_path.join(name), [link, &self.folder].map(owner));
        self.walk(&os::read_link(&link.file)?, trusted_users)?;
        let owners = [Some(owner(&self.folder)), self.file.as_ref().map(owner)];
        let is_harmless =
            |user: &u32| trusted_users.contains(user) || owners.contains(&Some(*user));
        let Some(user) = controllers.iter().find(|user| !is_harmless(user)) else { return Ok(()) };
        let cause = format!(
            "user {user} controls the link {}, which leads out of that user's own files; \
             remove it, or name the real path",
            path.display()
        );
        Err(io::Error::new(ErrorKind::PermissionDenied, cause))
    }
}

fn owner(handle: &Handle) -> u32 {
    handle.status.uid()
}

fn append(path: &mut PathBuf, name: Component) {
    if name == Component::ParentDir {
        path.pop();
    } else {
        path.push(name);
    }
}
