//! From the files of a zip or a folder to configs.

use std::collections::HashSet;
use std::io::Read;

use super::manifest::Manifest;
use super::{Entry, Error, names};
use crate::protocol::limits;
use crate::{ConfigType, Key, Metadata, Publish};

/// Enough for the items of several hundred thousand configs.
const METADATA_BYTES: usize = 64 << 20;

/// A file, before it is read.
pub struct File {
    /// Its path, with `/` between the names.
    pub path: String,
    /// The size that it claims.
    pub size: u64,
    /// Metadata that the archive keeps with the file itself.
    pub metadata: Option<Box<Metadata>>,
}

/// Where the files' bytes are.
pub trait Source {
    /// Opens `file`, which is at `index` in the list given to [`read`].
    fn open(&mut self, index: usize, file: &File) -> Result<Box<dyn Read + '_>, Error>;
}

/// Reads every config, sorted by group and data id. Names and sizes are checked first.
pub fn read(files: &[File], source: &mut dyn Source) -> Result<Vec<Entry>, Error> {
    let mut reader = Reader { files, source, budget: limits::ARCHIVE_BYTES };
    let root = root(files);
    let mut manifest = reader.manifest(root)?;
    let mut configs = Vec::with_capacity(files.len());
    let mut seen = HashSet::with_capacity(files.len());
    let mut total = 0u64;
    for (index, file) in files.iter().enumerate() {
        let Some((key, metadata)) = identify(file, root, &mut manifest)? else { continue };
        if !seen.insert(key.clone()) {
            return Err(Error::entry(&file.path, "another file stands for the same config"));
        }
        check_size(file, file.size, limits::CONTENT_BYTES)?;
        total += file.size;
        configs.push((key, index, metadata));
    }
    if total > limits::ARCHIVE_BYTES as u64 {
        return Err(Error::TooLarge { name: None, limit: limits::ARCHIVE_BYTES });
    }
    if configs.is_empty() {
        return Err(Error::Empty);
    }
    if let Some((group, data_id)) = manifest.rest().keys().min() {
        let (count, first) = (manifest.rest().len(), format!("{group}/{data_id}"));
        log::warn!(
            "left out {count} of the metadata's items for lack of a file, such as {first:?}"
        );
    }
    configs.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    configs.into_iter().map(|(key, index, metadata)| reader.entry(&key, index, metadata)).collect()
}

/// The prefix of all paths that is not part of the layout: `./`, one wrapping folder, or both.
fn root(files: &[File]) -> &str {
    let paths = || files.iter().map(|file| &file.path).filter(|path| !names::is_clutter(path));
    let mut root = "";
    while matches!(root, "" | "./") {
        let Some(first) = paths().next() else { break };
        let Some(end) = first[root.len()..].find('/') else { break };
        let wrapper = &first[..=root.len() + end];
        let inside = || paths().filter_map(|path| path.strip_prefix(wrapper));
        let wraps = inside().count() == paths().count()
            && (inside().any(|path| path.contains('/')) || inside().all(names::is_metadata));
        let is_ours = files.iter().any(|file| file.metadata.is_some());
        if !wraps || is_ours || matches!(&wrapper[root.len()..], "/" | "../") {
            break;
        }
        root = wrapper;
    }
    root
}

/// The config that a file stands for, or `None` if it is no part of the import.
fn identify(
    file: &File,
    root: &str,
    manifest: &mut Manifest,
) -> Result<Option<(Key, Metadata)>, Error> {
    const MISPLACED: &str = "a config is a file GROUP/dataId; move this one there, or remove it";
    let refuse = |cause| Err(Error::entry(&file.path, cause));
    let leave_out = |may_be_config: bool| {
        let level = if may_be_config { log::Level::Warn } else { log::Level::Debug };
        log::log!(level, "left out {:?}, which seems to belong to a tool", file.path);
        Ok(None)
    };
    let Some(path) = file.path.strip_prefix(root) else { return leave_out(false) };
    let is_clutter = names::is_clutter(path);
    let escapes = path.split('/').any(|name| matches!(name, "" | "." | ".."));
    let (group, data_id) = match path.split_once('/') {
        Some((group, data_id)) if !data_id.contains('/') => (group, data_id),
        _ if escapes => return refuse("this path leads outside the archive"),
        Some(_) if is_clutter || path.starts_with('.') => return leave_out(false),
        None if is_clutter || names::is_metadata(path) || names::is_project_file(path) => {
            return leave_out(false);
        }
        None if path.starts_with('.') => return leave_out(true),
        _ => return refuse(MISPLACED),
    };
    let is_sidecar = data_id.starts_with("._") || data_id.ends_with('~');
    let (group, data_id) = (names::unescape(group), names::unescape(data_id));
    let guessed_type = ConfigType::from_extension(&data_id);
    // A file that the metadata mentions is a config, however odd its name.
    let mut metadata = match file.metadata.as_deref().cloned().or(manifest.take(&group, &data_id)) {
        Some(metadata) => metadata,
        None if escapes => return refuse("this path leads outside the archive"),
        None if is_clutter => return leave_out(guessed_type.is_some() && !is_sidecar),
        None => Metadata::default(),
    };
    metadata.config_type = metadata.config_type.or(guessed_type);
    let key = Key::new("", &group, &data_id).map_err(|cause| Error::entry(&file.path, cause))?;
    Ok(Some((key, metadata)))
}

fn check_size(file: &File, size: u64, limit: usize) -> Result<(), Error> {
    if size > limit as u64 {
        return Err(Error::TooLarge { name: Some(file.path.clone()), limit });
    }
    Ok(())
}

struct Reader<'a> {
    files: &'a [File],
    source: &'a mut dyn Source,
    /// Bytes that may still be read, whatever sizes the files claim.
    budget: usize,
}

impl Reader<'_> {
    fn manifest(&mut self, root: &str) -> Result<Manifest, Error> {
        let mut manifest = Manifest::default();
        for (index, file) in self.files.iter().enumerate() {
            if file.path.strip_prefix(root).is_some_and(names::is_metadata) {
                manifest.read(&file.path, &self.text(index, METADATA_BYTES)?)?;
            }
        }
        Ok(manifest)
    }

    fn entry(&mut self, key: &Key, index: usize, metadata: Metadata) -> Result<Entry, Error> {
        let publish = Publish::new(self.text(index, limits::CONTENT_BYTES)?).metadata(metadata);
        publish.check().map_err(|cause| Error::entry(&self.files[index].path, cause))?;
        let Publish { content, metadata, .. } = publish;
        Ok(Entry { group: key.group().into(), data_id: key.data_id().into(), content, metadata })
    }

    fn text(&mut self, index: usize, limit: usize) -> Result<String, Error> {
        let file = &self.files[index];
        check_size(file, file.size, limit)?;
        let mut bytes = Vec::with_capacity(file.size as usize);
        let read = self.source.open(index, file)?.take(limit as u64 + 1).read_to_end(&mut bytes);
        read.map_err(|cause| Error::entry(&file.path, format!("cannot be read: {cause}")))?;
        check_size(file, bytes.len() as u64, limit)?;
        let rest = self.budget.checked_sub(bytes.len());
        self.budget = rest.ok_or(Error::TooLarge { name: None, limit: limits::ARCHIVE_BYTES })?;
        String::from_utf8(bytes)
            .map_err(|_| Error::entry(&file.path, "not UTF-8; save it as UTF-8"))
    }
}
