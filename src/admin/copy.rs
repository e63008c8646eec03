//! Copying another server, through the few endpoints that Nacos, r-nacos and tinacos all have.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::call::{parse, request};
use super::configs::naming;
use super::namespaces::NAMESPACES;
use super::transfer::pack;
use super::{Admin, Error, ImportOptions, ImportReport, Namespace};
use crate::archive::{self, Entry};
use crate::client::Method;
use crate::protocol::admin::Page;
use crate::protocol::{Variant, normalize_namespace, wire};
use crate::{Key, Metadata, Publish};

/// Pages carry content, so they are small.
const PAGE_SIZE: &str = "100";

/// What [`Admin::import_from`] did in one namespace, or would do.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct NamespaceCopy {
    /// The namespace as the source has it.
    #[serde(flatten)]
    pub namespace: Namespace,
    /// What became of its configs.
    #[serde(flatten)]
    pub report: ImportReport,
}

/// How far [`Admin::import_from`] has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// It is about to read a config from the source.
    Reading {
        /// The config.
        key: &'a Key,
        /// How many of its namespace's configs have been read.
        done: usize,
        /// How many there are.
        total: usize,
    },
    /// It is about to write this namespace.
    Writing(&'a str),
}

impl Admin {
    /// Copies every namespace of a running Nacos, r-nacos or tinacos, with its name, its
    /// description, its configs and their metadata. `namespace` and `group` narrow that.
    ///
    /// Everything is read, and every namespace checked by a dry run, before any is written; one
    /// conflict leaves all unwritten. Each namespace is then written whole. If the link fails
    /// between two, calling again finishes the job. Betas, tags, history and users stay behind.
    pub fn import_from(
        &self,
        source: &Admin,
        namespace: Option<&str>,
        group: Option<&str>,
        options: ImportOptions,
        mut progress: impl FnMut(Progress),
    ) -> Result<Vec<NamespaceCopy>, Error> {
        // Fails at once on a target that is down or is not tinacos.
        self.me()?;
        let from_source = |error| Error::Source(Box::new(error));
        let group = group.unwrap_or_default();
        let (mut copies, mut packed) = (Vec::new(), Vec::new());
        for mut namespace in source.namespaces_in_use(namespace).map_err(from_source)? {
            let entries =
                source.entries(&namespace.id, group, &mut progress).map_err(from_source)?;
            namespace.config_count = entries.len() as u64;
            let zips =
                if entries.is_empty() { vec![] } else { pack(&namespace.id, &entries, options)? };
            let report = self.plan_import(&namespace.id, &zips, options)?;
            copies.push(NamespaceCopy { namespace, report });
            packed.push(zips);
        }
        if options.dry_run || copies.iter().any(|copy| !copy.report.conflicts.is_empty()) {
            return Ok(copies);
        }
        let known = self.namespaces()?;
        for (NamespaceCopy { namespace, report }, zips) in copies.iter_mut().zip(packed) {
            progress(Progress::Writing(&namespace.id));
            self.copy_record(namespace, known.iter().find(|known| known.id == namespace.id))?;
            *report = match zips.is_empty() {
                true => ImportReport { applied: true, ..ImportReport::default() },
                false => self.import_zips(&namespace.id, zips, options)?,
            };
        }
        Ok(copies)
    }

    /// A name that someone chose here stays.
    fn copy_record(&self, wanted: &Namespace, known: Option<&Namespace>) -> Result<(), Error> {
        let Namespace { id, name, desc, .. } = wanted;
        let is_named = name != id || desc.is_some();
        match known {
            _ if id.is_empty() => Ok(()),
            Some(known) if known.name == *id && is_named => {
                self.update_namespace(id, Some(name), desc.as_deref())
            }
            Some(_) => Ok(()),
            // Configs may live under an id such as `a.b`, which no record may have.
            None => match self.create_namespace(id, name, desc.as_deref().unwrap_or_default()) {
                Err(Error::Refused(cause)) => {
                    log::warn!("copied the configs but not the name of a namespace: {cause}");
                    Ok(())
                }
                result => result,
            },
        }
    }

    fn namespaces_in_use(&self, only: Option<&str>) -> Result<Vec<Namespace>, Error> {
        let mut namespaces = self.namespaces()?;
        let unlisted = match only.map(normalize_namespace) {
            Some(only) => {
                namespaces.retain(|namespace| namespace.id == only);
                BTreeSet::from([only.to_owned()])
            }
            None => self.tenants(namespaces.iter().map(|listed| listed.config_count).sum())?,
        };
        for namespace in &mut namespaces {
            // Nacos 1 leaves descriptions out of the list. r-nacos has none, and sends the list.
            if namespace.desc.is_none() && !namespace.id.is_empty() {
                let params = [("show", "all"), ("namespaceId", &namespace.id)];
                let detail = self.get::<Namespace>(NAMESPACES, &params);
                namespace.desc = detail.ok().and_then(|detail| detail.desc);
            }
            namespace.desc.take_if(|desc| desc.is_empty());
        }
        for id in unlisted {
            if namespaces.iter().all(|listed| listed.id != id) {
                namespaces.push(Namespace { name: id.clone(), id, desc: None, config_count: 0 });
            }
        }
        Ok(namespaces)
    }

    /// Nacos serves configs in namespaces that it does not list. A search across namespaces finds
    /// them, where the version allows one, and is only paged if it counts more than are `listed`.
    fn tenants(&self, listed: u64) -> Result<BTreeSet<String>, Error> {
        let across = [("search", "blur"), ("tenant", "*"), ("group", ""), ("dataId", "")];
        let first = [&across[..], &[("pageNo", "1"), ("pageSize", "1")]].concat();
        let mut tenants = BTreeSet::new();
        match self.get::<Page<Item>>(wire::CONFIGS, &first) {
            Ok(page) if page.total_count > listed => {
                self.each_page(wire::CONFIGS, &across, PAGE_SIZE, |page: Page<Item>| {
                    for Item { tenant, group, data_id, .. } in page.page_items {
                        let tenant = tenant.unwrap_or_default();
                        if tenant == normalize_namespace(&tenant) {
                            tenants.insert(tenant);
                        } else {
                            // Some Nacos endpoints keep `public` apart from the default namespace.
                            let name = format!("{tenant}/{group}/{data_id}");
                            log::warn!("left out {name:?}: tinacos has no separate {tenant:?}");
                        }
                    }
                })?;
            }
            Ok(_) => {}
            Err(error) => log::debug!("no search across namespaces: {error}"),
        }
        Ok(tenants)
    }

    fn entries(
        &self,
        namespace: &str,
        group: &str,
        progress: &mut impl FnMut(Progress),
    ) -> Result<Vec<Entry>, Error> {
        let search =
            [("search", "accurate"), ("tenant", namespace), ("group", group), ("dataId", "")];
        let (mut items, mut counts) = (BTreeMap::new(), BTreeSet::new());
        self.each_page(wire::CONFIGS, &search, PAGE_SIZE, |page: Page<Item>| {
            counts.insert(page.total_count);
            let named = |item: Item| ((item.group.clone(), item.data_id.clone()), item);
            items.extend(page.page_items.into_iter().map(named));
        })?;
        let total = items.len();
        if counts != BTreeSet::from([total as u64]) {
            let cause = format!("namespace {namespace:?} changed while it was read; try again");
            return Err(Error::Refused(cause));
        }
        let read = |(done, item): (usize, Item)| {
            let name = format!("{namespace}/{}/{}", item.group, item.data_id);
            let unfit = |cause| Error::Refused(format!("{:?}: {cause}", name.trim_matches('/')));
            let key = Key::new(namespace, &item.group, &item.data_id).map_err(unfit)?;
            progress(Progress::Reading { key: &key, done, total });
            let metadata = self.metadata(&key, &item)?;
            let publish = Publish::new(item.content.unwrap_or_default()).metadata(metadata);
            publish.check().map_err(unfit)?;
            let Publish { content, metadata, .. } = publish;
            Ok(Entry { group: item.group, data_id: item.data_id, content, metadata })
        };
        items.into_values().enumerate().map(read).collect()
    }

    /// A search gives the content as stored but little metadata; `show=all` gives the rest.
    fn metadata(&self, key: &Key, item: &Item) -> Result<Metadata, Error> {
        let mut params = naming(key, &Variant::Base);
        params.push(("show", "all"));
        let answer = self.send(&request(Method::GET, wire::CONFIGS, &params))?;
        let mut fields = item.fields.clone();
        // r-nacos ignores `show` and answers a plain get, whose media type tells some types.
        let mut served_as = None;
        if answer.header(wire::CONTENT_MD5).is_some() {
            let media_type = answer.header("Content-Type").unwrap_or_default();
            served_as = media_type.split(['/', ';']).nth(1).and_then(|name| name.parse().ok());
        } else {
            fields.extend(parse::<Item>(wire::CONFIGS, &answer)?.fields);
        }
        let mut metadata = archive::metadata_from(|name| {
            fields.get(name)?.as_str().filter(|value| !value.is_empty()).map(String::from)
        });
        metadata.config_type = metadata.config_type.or(served_as);
        Ok(metadata)
    }
}

/// A config as a search or `show=all` gives it. The servers differ in the other fields.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Item {
    data_id: String,
    group: String,
    tenant: Option<String>,
    content: Option<String>,
    #[serde(flatten)]
    fields: serde_json::Map<String, serde_json::Value>,
}
