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
/// Where a part ends. That leaves room for its last config, even if nothing compresses.
const PART_BYTES: usize = limits::BODY_BYTES / 2;
/// What a config adds to a zip besides its content, generously.
const ENTRY_BYTES: usize = 1 << 10;

/// How an import treats what is there already.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ImportOptions {
    /// What happens to configs that exist and differ.
    pub policy: Policy,
    /// Reports what would happen, and writes nothing.
    pub dry_run: bool,
    /// Sends many megabytes as several requests, which lifts the limit on their size.
    ///
    /// All parts are checked before any is written. But a failure between two leaves the earlier
    /// ones written, and is [`Error::Unfinished`].
    pub in_parts: bool,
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
    /// [`ImportReport::conflicts`]. Zipped, the entries must fit in [`limits::BODY_BYTES`], unless
    /// they go [in parts](ImportOptions::in_parts).
    pub fn import(
        &self,
        namespace: &str,
        entries: &[Entry],
        options: ImportOptions,
    ) -> Result<ImportReport, Error> {
        // Another server would cut the upload short, and that would look like an outage.
        self.me()?;
        let zips = pack(namespace, entries, options)?;
        if zips.len() > 1 && !options.dry_run {
            let plan = self.plan_import(namespace, &zips, options)?;
            if !plan.conflicts.is_empty() {
                return Ok(plan);
            }
        }
        self.import_zips(namespace, zips, options)
    }

    pub(super) fn plan_import(
        &self,
        namespace: &str,
        zips: &[Vec<u8>],
        options: ImportOptions,
    ) -> Result<ImportReport, Error> {
        let dry_run = ImportOptions { dry_run: true, ..options };
        self.import_zips(namespace, zips.iter().cloned(), dry_run)
    }

    pub(super) fn import_zips(
        &self,
        namespace: &str,
        zips: impl IntoIterator<Item = Vec<u8>>,
        options: ImportOptions,
    ) -> Result<ImportReport, Error> {
        let mut all = ImportReport::default();
        for zip in zips {
            let part = match self.import_zip(namespace, zip, options) {
                Err(cause) if all.applied => return Err(Error::Unfinished(cause.into())),
                Ok(part) if all.applied && !part.applied => {
                    let cause = Error::Refused("someone changed one of them meanwhile".into());
                    return Err(Error::Unfinished(cause.into()));
                }
                part => part?,
            };
            all.applied = part.applied;
            all.created.extend(part.created);
            all.updated.extend(part.updated);
            all.unchanged.extend(part.unchanged);
            all.skipped.extend(part.skipped);
            all.conflicts.extend(part.conflicts);
            if !all.applied && !options.dry_run {
                break;
            }
        }
        Ok(all)
    }

    fn import_zip(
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

/// One zip for each request.
pub(super) fn pack(
    namespace: &str,
    entries: &[Entry],
    options: ImportOptions,
) -> Result<Vec<Vec<u8>>, Error> {
    let (mut zips, mut start, mut bytes) = (Vec::new(), 0, 0);
    for (index, entry) in entries.iter().enumerate() {
        if options.in_parts && bytes >= PART_BYTES {
            zips.push(zip(namespace, &entries[start..index])?);
            (start, bytes) = (index, 0);
        }
        bytes += entry.content.len() + ENTRY_BYTES;
    }
    zips.push(zip(namespace, &entries[start..])?);
    Ok(zips)
}

fn zip(namespace: &str, entries: &[Entry]) -> Result<Vec<u8>, Error> {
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
