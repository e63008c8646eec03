//! The local files: failover files, which an operator writes, and snapshots, which we do.

mod layout;
mod shelf;
mod snapshots;

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(super) use self::snapshots::{Asked, Moment, Snapshots};

use self::layout::{Layout, Shelf};
use super::net::Identity;
use super::{Config, Error};
use crate::Key;

pub(super) struct Cache {
    layout: Layout,
    pub snapshots: Option<Arc<Snapshots>>,
}

impl Cache {
    pub fn new(
        base: &Path,
        servers: Identity,
        namespace: &str,
        tag: Option<&str>,
        snapshots: bool,
    ) -> Self {
        let layout = Layout::new(base, servers, namespace, tag);
        Self { snapshots: snapshots.then(|| Snapshots::new(layout.clone()).into()), layout }
    }

    pub fn failover(&self, key: &Key) -> Result<Option<Config>, Error> {
        self.layout.read(Shelf::Failover, key).map_err(|cause| Error::Failover {
            path: self.layout.file(Shelf::Failover, key),
            cause: cause.to_string(),
        })
    }

    /// A number that changes when any failover file of these namespaces does; 0 if there is none.
    ///
    /// It costs one system call per namespace in the usual case, however many keys are watched.
    pub fn failover_fingerprint(&self, namespaces: &[String]) -> u64 {
        let folders = namespaces.iter().map(|name| self.layout.folder(Shelf::Failover, name));
        let stamps = folders.flat_map(children).flat_map(children).filter_map(|file| {
            let about = fs::metadata(&file).ok()?;
            let mut hasher = DefaultHasher::new();
            (file, about.ino(), about.len(), about.ctime(), about.ctime_nsec()).hash(&mut hasher);
            Some(hasher.finish())
        });
        stamps.fold(0, u64::wrapping_add)
    }
}

fn children(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
