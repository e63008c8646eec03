use std::collections::BTreeMap;
use std::fs;
use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use super::manifest::{self, Manifest};
use super::tree::{self, File, Source};
use super::{Entry, Error, names};
use crate::Key;
use crate::files::{self, Staged};

/// A wrapping folder, a group and one more: what lies deeper is refused by its folder's name.
const DEPTH: usize = 3;
/// Bytes of a file's name on common file systems.
const NAME_BYTES: usize = 255;

/// Reads every config of a `GROUP/dataId` folder, such as a git checkout or an unpacked zip.
///
/// Symbolic links are followed only as long as they stay inside the folder.
pub fn read_folder(folder: &Path) -> Result<Vec<Entry>, Error> {
    let mut folder = Folder(folder.canonicalize().map_err(Error::at(folder))?);
    let mut files = Vec::new();
    folder.list("", &mut files)?;
    files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    tree::read(&files, &mut folder)
}

struct Folder(PathBuf);

impl Folder {
    /// `prefix` is empty or ends with a slash.
    fn list(&self, prefix: &str, files: &mut Vec<File>) -> Result<(), Error> {
        let folder = self.0.join(prefix);
        let is_deepest = prefix.matches('/').count() == DEPTH;
        let is_tools = prefix.split('/').any(names::is_tool_folder);
        for child in fs::read_dir(&folder).map_err(Error::at(&folder))? {
            let child = child.map_err(Error::at(&folder))?;
            let path = format!("{prefix}{}", child.file_name().to_string_lossy());
            let mut status = child.metadata().map_err(Error::at(&child.path()))?;
            if status.is_symlink() {
                // A link that cannot be followed is refused when it is opened, if it ever is.
                let target = self.resolve(&path).ok().and_then(|target| target.metadata().ok());
                status = target.unwrap_or(status);
            }
            if !status.is_dir() || is_deepest {
                files.push(File { path, size: status.len(), metadata: None });
            } else if !is_tools {
                self.list(&format!("{path}/"), files)?;
            }
        }
        Ok(())
    }

    fn resolve(&self, path: &str) -> Result<PathBuf, Error> {
        let full = self.0.join(path);
        let target = full.canonicalize().map_err(Error::at(&full))?;
        if !target.starts_with(&self.0) {
            return Err(Error::entry(path, "a link that leads outside the folder; copy the file"));
        }
        Ok(target)
    }
}

impl Source for Folder {
    fn open(&mut self, _: usize, file: &File) -> Result<Box<dyn Read + '_>, Error> {
        let path = self.resolve(&file.path)?;
        if !path.is_file() {
            return Err(Error::entry(&file.path, "not a regular file"));
        }
        Ok(Box::new(fs::File::open(&path).map_err(Error::at(&path))?))
    }
}

/// Writes private files `GROUP/dataId` and a `.metadata.yml` into `folder`, which may exist.
///
/// Files of the same names are replaced if they differ; others stay, with their metadata. Every
/// name is checked before anything is written. In the names `.`, `..` and `.git` the first dot is
/// spelled `%2E`, which the readers undo.
pub fn write_folder(folder: &Path, entries: &[Entry]) -> Result<(), Error> {
    let mut earlier = earlier_manifest(folder)?;
    let mut items = BTreeMap::new();
    let mut paths = Vec::with_capacity(entries.len());
    for Entry { group, data_id, metadata, .. } in entries {
        let path = names::path_of(group, data_id);
        let key = Key::new("", group, data_id).map_err(|cause| Error::entry(&path, cause))?;
        if key.data_id() != data_id || path.split('/').any(|name| name.len() > NAME_BYTES) {
            return Err(Error::entry(&path, "too long or odd for a file's name; use a zip"));
        }
        earlier.take(group, data_id);
        items.insert((group, data_id), metadata);
        paths.push(folder.join(path));
    }
    let mut groups: Vec<&Path> = paths.iter().filter_map(|path| path.parent()).collect();
    groups.dedup();
    if let Some(link) = groups.iter().find(|group| group.is_symlink()) {
        let cause = "a link, which may lead outside the folder; remove it";
        return Err(Error::entry(&link.to_string_lossy(), cause));
    }
    let mut kept = Vec::new();
    for ((group, data_id), metadata) in earlier.rest() {
        let path = names::path_of(group, data_id);
        if folder.join(&path).exists() {
            items.insert((group, data_id), metadata);
            kept.push(path);
        }
    }

    for group in [folder].into_iter().chain(groups) {
        files::create_private_dir(group).map_err(Error::at(group))?;
    }
    for (path, entry) in paths.iter().zip(entries) {
        write_file(path, &entry.content).map_err(Error::at(path))?;
    }
    let mut text = String::new();
    for ((group, data_id), metadata) in items {
        manifest::append_v2(&mut text, group, data_id, metadata);
    }
    let path = folder.join(names::METADATA_V2);
    write_file(&path, &manifest::finish_v2(&text)).map_err(Error::at(&path))?;
    if let Some(first) = kept.iter().min() {
        let more = kept.len() - 1;
        log::warn!(
            "{first:?} and {more} more are left from an earlier export, and are not in this one"
        );
    }
    Ok(())
}

fn earlier_manifest(folder: &Path) -> Result<Manifest, Error> {
    let (mut manifest, path) = (Manifest::default(), folder.join(names::METADATA_V2));
    if path.is_file() {
        let text = fs::read_to_string(&path).map_err(Error::at(&path))?;
        manifest.read(names::METADATA_V2, &text)?;
    }
    Ok(manifest)
}

/// Never writes through a link. It does not sync, which for thousands of files would take minutes.
fn write_file(path: &Path, content: &str) -> std::io::Result<()> {
    match files::private_file().create_new(true).open(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            let is_alike = |old: fs::Metadata| old.is_file() && old.len() == content.len() as u64;
            if path.symlink_metadata().is_ok_and(is_alike) && fs::read(path)? == content.as_bytes()
            {
                return Ok(());
            }
            fs::rename(&Staged::beside(path, content.as_bytes())?.path, path)
        }
        file => file?.write_all(content.as_bytes()),
    }
}
