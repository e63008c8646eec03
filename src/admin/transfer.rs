//! Export and import.

use std::io::Cursor;
use std::path::Path;
use std::time::Duration;

use super::call::{parse, request};
use super::{Admin, Error, ImportReport, Policy};
use crate::archive::{self, Entry, Layout, ZipWriter};
use crate::client::Method;
use crate::files;
use crate::protocol::{limits, wire};

const IMPORT: &str = "/v1/tinacos/import";
/// A small board may take minutes over the largest archive.
const PATIENCE: Duration = Duration::from_secs(600);

/// How an import treats what is there already.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ImportOptions {
    /// What happens to configs that exist and differ.
    pub policy: Policy,
    /// Reports what would happen, and writes nothing.
    pub dry_run: bool,
}

impl Admin {
    /// A namespace's configs, or one group's, as a Nacos zip. Betas and tags are not in it.
    pub fn export(&self, namespace: &str, group: Option<&str>) -> Result<Vec<u8>, Error> {
        let params = [
            ("exportV2", "true"),
            ("ids", ""),
            ("tenant", namespace),
            ("group", group.unwrap_or_default()),
        ];
        match self.send(&request(Method::GET, wire::CONFIGS, &params).timeout(PATIENCE)) {
            Ok(answer) if answer.body.starts_with(b"PK") => Ok(answer.body),
            // r-nacos takes it for a get.
            Ok(_) | Err(Error::NotFound(_)) => Err(Error::NotTinacos),
            Err(error) => Err(error),
        }
    }

    /// Writes an [`export`](Self::export) to private files and returns the number of configs.
    ///
    /// A `path` that ends in `.zip` gets a zip, any other a folder. If there are no configs,
    /// nothing is written, so that a wrong namespace cannot replace a good backup.
    pub fn export_to(
        &self,
        path: &Path,
        namespace: &str,
        group: Option<&str>,
    ) -> Result<usize, Error> {
        let zip = self.export(namespace, group)?;
        let count = archive::count_files(&zip)?;
        if count == 0 {
            return Ok(0);
        }
        if path.extension().is_some_and(|end| end.eq_ignore_ascii_case("zip")) && !path.is_dir() {
            files::replace(path, &zip).map_err(archive::Error::at(path))?;
        } else {
            archive::write_folder(path, &archive::read_zip(Cursor::new(zip))?)?;
        }
        Ok(count)
    }

    /// Writes all of `entries` into a namespace, or none. It does not parse their content.
    ///
    /// Configs that stop the import under [`Policy::Abort`] are no error: see
    /// [`ImportReport::conflicts`]. Zipped, the entries must fit in [`limits::BODY_BYTES`].
    pub fn import(
        &self,
        namespace: &str,
        entries: &[Entry],
        options: ImportOptions,
    ) -> Result<ImportReport, Error> {
        // Another server would cut the upload short, and that would look like an outage.
        self.me()?;
        self.import_zip(namespace, pack(namespace, entries)?, options)
    }

    pub(super) fn import_zip(
        &self,
        namespace: &str,
        zip: Vec<u8>,
        options: ImportOptions,
    ) -> Result<ImportReport, Error> {
        let (policy, dry_run) = (options.policy.to_string(), options.dry_run.to_string());
        let params = [("tenant", namespace), ("policy", &policy), ("dryRun", &dry_run)];
        let request = request(Method::POST, IMPORT, &params).body("application/zip", zip);
        parse(IMPORT, &self.send_change(request.timeout(PATIENCE))?)
    }
}

pub(super) fn pack(namespace: &str, entries: &[Entry]) -> Result<Vec<u8>, Error> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()), Layout::V2);
    for entry in entries {
        zip.add(&entry.key("")?, &entry.content, &entry.metadata)?;
    }
    let zip = zip.finish()?.into_inner();
    if zip.len() > limits::BODY_BYTES {
        let (size, limit) = (zip.len().div_ceil(1 << 20), limits::BODY_BYTES >> 20);
        let namespace = if namespace.is_empty() { "public" } else { namespace };
        return Err(Error::TooLarge(format!(
            "the configs for namespace {namespace} zip to {size} MiB, and one import takes {limit}"
        )));
    }
    Ok(zip)
}
