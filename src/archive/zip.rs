use std::io::{self, Read, Seek, Write};

use zip::result::ZipError;
use zip::write::FullFileOptions;
use zip::{CompressionMethod, ZipArchive};

use super::tree::{self, File, Source};
use super::{Entry, Error, manifest, names};
use crate::{Key, Metadata};

/// Starts the comment in which an entry of a V1 zip keeps its metadata, as JSON.
const COMMENT: &str = "tinacos:";

/// Reads every config of a zip in either [`Layout`], or with no metadata file at all.
///
/// The zip may inflate to [`ARCHIVE_BYTES`](crate::protocol::limits::ARCHIVE_BYTES).
pub fn read_zip(mut input: impl Read + Seek) -> Result<Vec<Entry>, Error> {
    read(&mut input)
}

/// As a trait object, so that a program holds the zip reader's code only once.
trait Input: Read + Seek {}

impl<T: Read + Seek> Input for T {}

fn read(input: &mut dyn Input) -> Result<Vec<Entry>, Error> {
    let archive = ZipArchive::new(input).map_err(not_zip)?;
    if archive.has_duplicate_names() {
        return Err(Error::NotZip("two of its entries have the same name".into()));
    }
    let (mut files, mut numbers) = (Vec::new(), Vec::new());
    for number in 0..archive.len() {
        let entry = archive.by_index_data(number).map_err(not_zip)?;
        // A name in another encoding keeps a replacement character, which no config may have.
        let path = String::from_utf8_lossy(entry.name_raw()).replace('\\', "/");
        if !path.ends_with('/') {
            let comment = entry.comment().strip_prefix(COMMENT);
            let metadata = comment.and_then(|json| serde_json::from_str(json).ok());
            files.push(File { path, size: entry.size(), metadata });
            numbers.push(number);
        }
    }
    tree::read(&files, &mut Zip { archive, numbers })
}

/// The number of configs in a zip that a server made, without unpacking it.
pub fn count_files(zip: &[u8]) -> Result<usize, Error> {
    let input: &mut dyn Input = &mut io::Cursor::new(zip);
    let archive = ZipArchive::new(input).map_err(not_zip)?;
    Ok(archive.file_names_raw().filter(|name| name.contains(&b'/')).count())
}

fn not_zip(error: ZipError) -> Error {
    Error::NotZip(error.to_string())
}

struct Zip<'a> {
    archive: ZipArchive<&'a mut dyn Input>,
    /// Each file's number among all entries, folders included.
    numbers: Vec<usize>,
}

impl Source for Zip<'_> {
    fn open(&mut self, index: usize, file: &File) -> Result<Box<dyn Read + '_>, Error> {
        let refuse = |error| Error::entry(&file.path, format!("cannot be unpacked: {error}"));
        let entry = self.archive.by_index(self.numbers[index]).map_err(refuse)?;
        if entry.is_symlink() {
            return Err(Error::entry(&file.path, "a symbolic link; zip the file itself"));
        }
        Ok(Box::new(entry))
    }
}

/// Which of Nacos's two metadata files a zip has.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Layout {
    /// `.meta.yml`, from which Nacos learns only application names. tinacos finds the other
    /// metadata in the entries' comments.
    V1,
    /// `.metadata.yml`, which Nacos reads from 1.4.2.
    #[default]
    V2,
}

/// Writes the configs of one namespace as a zip that Nacos and tinacos both import.
pub struct ZipWriter<W: Write + Seek> {
    zip: zip::ZipWriter<W>,
    layout: Layout,
    manifest: String,
}

impl<W: Write + Seek> ZipWriter<W> {
    /// Starts a zip.
    pub fn new(output: W, layout: Layout) -> Self {
        Self { zip: zip::ZipWriter::new(output), layout, manifest: String::new() }
    }

    /// Adds a config. The namespace is not recorded, so a group and data id may come only once.
    pub fn add(&mut self, key: &Key, content: &str, metadata: &Metadata) -> Result<(), Error> {
        let (group, data_id) = (key.group(), key.data_id());
        let mut options = options();
        if self.layout == Layout::V1 {
            let json = serde_json::to_string(metadata).map_err(io::Error::from)?;
            options = options.with_file_comment(format!("{COMMENT}{json}"));
        }
        self.write(&names::path_of(group, data_id), content, options)?;
        match self.layout {
            Layout::V1 => manifest::append_v1(&mut self.manifest, group, data_id, metadata),
            Layout::V2 => manifest::append_v2(&mut self.manifest, group, data_id, metadata),
        }
        Ok(())
    }

    /// Adds the metadata file, ends the zip and gives the output back.
    pub fn finish(mut self) -> Result<W, Error> {
        let text = std::mem::take(&mut self.manifest);
        match self.layout {
            Layout::V1 if text.is_empty() => {}
            Layout::V1 => self.write(names::METADATA_V1, &text, options())?,
            Layout::V2 => self.write(names::METADATA_V2, &manifest::finish_v2(&text), options())?,
        }
        Ok(self.zip.finish().map_err(io::Error::from)?)
    }

    fn write(&mut self, path: &str, content: &str, options: FullFileOptions) -> Result<(), Error> {
        self.zip.start_file(path, options).map_err(|error| match error {
            ZipError::Io(source) => source.into(),
            other => Error::entry(path, other),
        })?;
        Ok(self.zip.write_all(content.as_bytes())?)
    }
}

/// The files are private once unpacked, since configs hold passwords.
fn options() -> FullFileOptions<'static, 'static> {
    FullFileOptions::default()
        .compression_method(CompressionMethod::Deflated)
        .unix_permissions(0o600)
}
