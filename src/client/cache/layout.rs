//! Where each file is. The names are those of Nacos's Java client wherever it has one.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use crate::client::net::Identity;
use crate::protocol::normalize_namespace;
use crate::{Key, Md5};

/// Linux's limit on one file name.
const LONGEST_NAME: usize = 255;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shelf {
    Failover,
    FailoverKey,
    Snapshot,
    /// Written by the Java client alone.
    SnapshotKey,
    LastGood(Md5),
}

#[derive(Clone)]
pub(super) struct Layout {
    pub base: PathBuf,
    servers: String,
    /// The Java client keeps `public` apart from the empty namespace, by how it was configured.
    default_namespace: String,
    /// Keeps apart the snapshots of clients that share a folder but are served different content.
    suffix: String,
}

impl Layout {
    pub fn new(base: &Path, servers: Identity, namespace: &str, tag: Option<&str>) -> Self {
        let spelling =
            if normalize_namespace(namespace).is_empty() { namespace.trim() } else { "" };
        let suffix = match (&*servers.rest, tag.unwrap_or_default()) {
            ("", "") => String::new(),
            (rest, tag) => format!("~{}", Md5::of(format!("{rest} {tag}"))),
        };
        let base = base.join("nacos/config");
        Self { base, servers: servers.name, default_namespace: spelling.into(), suffix }
    }

    /// The folder that holds a namespace's groups.
    pub fn folder(&self, shelf: Shelf, namespace: &str) -> PathBuf {
        let (name, suffix) = match shelf {
            Shelf::Failover => ("data/config-data", ""),
            Shelf::FailoverKey => ("encrypted-data-key/failover", ""),
            Shelf::Snapshot => ("snapshot", &*self.suffix),
            Shelf::SnapshotKey => ("encrypted-data-key/snapshot", &*self.suffix),
            Shelf::LastGood(reader) => (&*format!("last-good~{reader}"), &*self.suffix),
        };
        let (servers, tenant) = match namespace {
            "" => (&self.servers, &*self.default_namespace),
            named => (&self.servers, named),
        };
        let parts = match tenant {
            "" => [format!("{servers}_nacos"), format!("{name}{suffix}")],
            _ => [
                format!("{servers}-{tenant}_nacos"),
                format!("{name}{suffix}-tenant/{}", file_name(tenant)),
            ],
        };
        let mut folder = self.base.join(&*file_name(&parts[0]));
        folder.push(&parts[1]);
        folder
    }

    pub fn file(&self, shelf: Shelf, key: &Key) -> PathBuf {
        let mut file = self.folder(shelf, key.namespace());
        file.extend([key.group(), key.data_id()].map(|name| file_name(name).into_owned()));
        file
    }
}

/// The file beside `content` that holds the details of one of its values.
///
/// Naming it after the value means that no crash can pair a content with another's data key.
pub(super) fn details_file(content: &Path, key: &Key, md5: Md5) -> PathBuf {
    content.with_file_name(format!(".details~{}", Md5::of(format!("{key} {md5}"))))
}

/// Stand-ins for the legal names that a file cannot have. They hold a `~`, which no key does.
fn file_name(name: &str) -> Cow<'_, str> {
    if name == "." || name == ".." {
        format!("~{name}").into()
    } else if name.len() > LONGEST_NAME {
        format!("~{}", Md5::of(name)).into()
    } else {
        name.into()
    }
}
