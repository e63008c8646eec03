//! Configs as Nacos zips and as plain folders.
//!
//! Both hold one file `GROUP/dataId` for each config of a namespace, and may have a metadata file
//! at the top. The readers take archives as people make them: inside one wrapping folder, with
//! backslashes, and with what file managers and version control leave behind. They return every
//! config, or an error that names the file at fault.
//!
//! ```
//! use std::io::Cursor;
//! use tinacos::archive::{self, Layout, ZipWriter};
//! use tinacos::{ConfigType, Key, Metadata};
//!
//! let mut zip = ZipWriter::new(Cursor::new(Vec::new()), Layout::V2);
//! zip.add(&Key::named("db.yml")?, "port: 5432", &Metadata::default())?;
//! let entries = archive::read_zip(zip.finish()?)?;
//! assert_eq!(entries[0].metadata.config_type, Some(ConfigType::Yaml));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
mod folder;
mod manifest;
mod names;
mod tree;
mod zip;

use std::fmt;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

pub use self::error::Error;
pub use self::folder::{read_folder, write_folder};
pub(crate) use self::manifest::metadata_from;
pub(crate) use self::zip::count_files;
pub use self::zip::{Layout, ZipWriter, read_zip};
use crate::protocol::Invalid;
use crate::{Key, Metadata};

/// One config, apart from any namespace. Those that the readers return are fit to publish.
#[derive(Clone, PartialEq, Eq)]
pub struct Entry {
    /// The group.
    pub group: String,
    /// The data id.
    pub data_id: String,
    /// The content, byte for byte.
    pub content: String,
    /// What the archive says of the config. Where it gives no type, the id's extension does.
    pub metadata: Metadata,
}

/// Reads every config of a folder or of a zip file.
pub fn read(path: &Path) -> Result<Vec<Entry>, Error> {
    if path.is_dir() {
        return read_folder(path);
    }
    read_zip(BufReader::new(File::open(path).map_err(Error::at(path))?))
}

impl Entry {
    /// The config's name in `namespace`.
    pub fn key(&self, namespace: &str) -> Result<Key, Invalid> {
        Key::new(namespace, &self.group, &self.data_id)
    }
}

/// Leaves the content out, since it may hold secrets.
impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry")
            .field("group", &self.group)
            .field("data_id", &self.data_id)
            .field("bytes", &self.content.len())
            .finish_non_exhaustive()
    }
}
