//! Reading and writing one value's files.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::children;
use super::layout::{Layout, Shelf, details_file};
use crate::client::config::Details;
use crate::client::{Config, Source};
use crate::files::{self, Staged};
use crate::{Key, Md5};

/// No write takes this long, so an older staged file was left by a process that died.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);

/// The least that a disk writes at once.
const SECTOR: usize = 512;

/// How a write guards against a power cut.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Care {
    /// Every file is synced before it takes its name.
    Always,
    /// Only a file that replaces another is. A new one has nothing to lose, and if a power cut tears
    /// it, it reads as none. That spares a cold start thousands of syncs.
    WhenReplacing,
}

impl Layout {
    /// A blank file counts as none: no config is blank, and an editor may be about to fill it.
    pub fn read(&self, shelf: Shelf, key: &Key) -> io::Result<Option<Config>> {
        let path = self.file(shelf, key);
        let Some(about) = fs::metadata(&path).ok().filter(fs::Metadata::is_file) else {
            return Ok(None);
        };
        let content = match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            content => content?,
        };
        let has_hole =
            || content.as_bytes().chunks(SECTOR).any(|part| part.iter().all(|b| *b == 0));
        if content.trim_start().is_empty() || shelf != Shelf::Failover && has_hole() {
            return Ok(None);
        }
        let (source, key_shelf) = match shelf {
            Shelf::Failover => (Source::Failover, Shelf::FailoverKey),
            _ => (Source::Snapshot, Shelf::SnapshotKey),
        };
        let (implied, written) = (Details::implied_by(key), about.modified()?);
        let config = Config::new(key.clone(), content.into(), implied.clone(), source, written);
        let details = read_details(&details_file(&path, key, config.md5())).unwrap_or_else(|| {
            let data_key = fs::read_to_string(self.file(key_shelf, key)).ok();
            Details { data_key: data_key.map(|text| text.trim().into()), ..implied }
        });
        Ok(Some(config.with_details(details)))
    }

    /// Makes the shelf hold `value`, or nothing. Returns the folder to sync if anything changed.
    pub fn write(
        &self,
        shelf: Shelf,
        key: &Key,
        value: Option<&Config>,
        care: Care,
    ) -> io::Result<Option<PathBuf>> {
        let path = self.file(shelf, key);
        let folder = path.with_file_name("");
        let old = fs::read(&path).ok().map(Md5::of);
        let sync = care == Care::Always || old.is_some();
        if let Some(config) = value {
            self.write_details(&path, config, sync)?;
        }
        if old == value.map(Config::md5) {
            return Ok(None);
        }
        match value {
            Some(config) => put(&path, config.stored().as_bytes(), sync)?,
            None => fs::remove_file(&path)?,
        }
        if let Some(old) = old {
            // Most values have none.
            let _ = fs::remove_file(details_file(&path, key, old));
        }
        Ok(Some(folder))
    }

    /// Writes the details, unless a reader would assume just these without them.
    fn write_details(&self, content: &Path, config: &Config, sync: bool) -> io::Result<()> {
        let (key, details) = (config.key(), config.details());
        let path = details_file(content, key, config.md5());
        let is_known = match read_details(&path) {
            Some(written) => written == details,
            None => {
                details == Details::implied_by(key) && !self.file(Shelf::SnapshotKey, key).exists()
            }
        };
        if is_known {
            return Ok(());
        }
        // Without its data key, encrypted content could pass for plain.
        put(&path, &serde_json::to_vec(&details)?, sync || details.data_key.is_some())
    }
}

fn put(path: &Path, content: &[u8], sync: bool) -> io::Result<()> {
    let mut staged = Staged::beside(path, &[]).or_else(|_| {
        files::create_private_dir(&path.with_file_name(""))?;
        Staged::beside(path, &[])
    })?;
    // With the length set first, what never reached the disk shows as a hole, not as a shorter text.
    staged.file.set_len(content.len() as u64)?;
    staged.file.write_all(content)?;
    if sync {
        staged.file.sync_all()?;
    }
    fs::rename(&staged.path, path)
}

fn read_details(path: &Path) -> Option<Details> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

pub(super) fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

/// Removes the staged files of clients that were killed while writing.
pub(super) fn sweep(folder: PathBuf) {
    let is_staged = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default();
        name.as_encoded_bytes().starts_with(files::STAGED_PREFIX.as_bytes())
    };
    for file in children(folder).filter(is_staged) {
        let written = fs::metadata(&file).and_then(|about| about.modified());
        if written.is_ok_and(|written| written + ABANDONED_AFTER < SystemTime::now()) {
            let _ = fs::remove_file(file);
        }
    }
}
