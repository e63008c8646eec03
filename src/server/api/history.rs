//! Versions: ours, which hold what a change wrote, and Nacos's rows, which hold what it replaced.

use serde_json::{Value, json};

use super::replies::{self, no_such_config};
use super::{Call, Step, configs};
use crate::protocol::admin::{Operation, Version};
use crate::protocol::{Key, Publish, Variant, wire};
use crate::server::catalog::edits;
use crate::server::error::{Error, Result};

pub(super) fn list(call: &mut Call) -> Result<Step> {
    let versions = call.api.catalog.store.history(&call.key()?, &call.variant()?)?;
    Ok(replies::json(&call.page(versions)?).into())
}

fn at_revision(call: &Call, variant: &Variant, revision: u64) -> Result<Version> {
    let key = call.key()?;
    let version = call.api.catalog.store.version(&key, variant, revision)?;
    version
        .ok_or_else(|| Error::NotFound(format!("the history of {key} has no revision {revision}")))
}

pub(super) fn version(call: &mut Call) -> Result<Step> {
    let (key, variant, catalog) = (call.key()?, call.variant()?, &call.api.catalog);
    if let Some(later) = configs::first_fetch(call, &key) {
        return Ok(later);
    }
    let mut version = match call.number("revision")? {
        Some(revision) => at_revision(call, &variant, revision)?,
        None => catalog.store.current(&key, &variant)?.ok_or_else(no_such_config)?,
    };
    if variant != Variant::Base && version.metadata.config_type.is_none() {
        version.metadata.config_type =
            catalog.index().get(&key).and_then(|entry| entry.live()?.config_type);
    }
    Ok(replies::json(&version).into())
}

pub(super) fn rollback(call: &mut Call) -> Result<Step> {
    let (variant, revision) = (call.variant()?, call.required_number("revision")?);
    let Version { content, metadata, beta_ips, .. } = at_revision(call, &variant, revision)?;
    let deletion =
        || Error::malformed(format_args!("revision {revision} is a deletion; name an earlier one"));
    let mut publish = Publish::new(&*content.ok_or_else(deletion)?).metadata(metadata);
    (publish.variant, publish.beta_ips, publish.expect) =
        (variant, beta_ips, call.parsed(wire::CAS_MD5)?);
    let draft = call.api.catalog.draft(call.key()?, publish)?.replacing_metadata();
    Ok(Step::commit(|tx, actor| edits::publish(tx, draft, actor).map(|()| replies::json(&true))))
}

/// A change, and the revision whose content Nacos shows for it.
struct Row {
    change: Version,
    shown: u64,
}

/// Newest first. The oldest update has no row if what it replaced has left the history.
fn rows(call: &Call) -> Result<Vec<Row>> {
    let versions = call.api.catalog.store.history(&call.key()?, &Variant::Base)?;
    let earlier: Vec<_> =
        versions.iter().skip(1).map(|version| Some(version.revision)).chain([None]).collect();
    let row = |(change, earlier): (Version, Option<u64>)| {
        let shown = if change.operation == Operation::Create { change.revision } else { earlier? };
        Some(Row { change, shown })
    };
    Ok(versions.into_iter().zip(earlier).filter_map(row).collect())
}

fn row_json(key: &Key, change: &Version, shown: Option<&Version>) -> Value {
    let metadata = &shown.unwrap_or(change).metadata;
    json!({
        "id": change.revision.to_string(),
        "lastId": -1,
        "dataId": key.data_id(),
        "group": key.group(),
        "tenant": key.namespace(),
        "appName": metadata.app_name.as_deref().unwrap_or_default(),
        "md5": shown.and_then(|shown| shown.md5),
        "content": shown.and_then(|shown| shown.content.as_ref()),
        "srcIp": change.source,
        "srcUser": Some(&change.author).filter(|author| !author.is_empty()),
        "opType": match change.operation {
            Operation::Create => "I",
            Operation::Update => "U",
            Operation::Delete => "D",
        },
        "publishType": "formal",
        "grayName": null,
        "extInfo": null,
        "encryptedDataKey": shown.and_then(|shown| shown.metadata.encrypted_data_key.as_ref()),
        "createdTime": replies::iso_time(change.time),
        "lastModifiedTime": replies::iso_time(change.time),
    })
}

pub(super) fn nacos_list(call: &mut Call) -> Result<Step> {
    let (key, mut pager) = (call.key()?, call.pager()?);
    rows(call)?.iter().for_each(|row| pager.offer(|| row_json(&key, &row.change, None)));
    Ok(call.success(pager.finish()).into())
}

fn first_row(call: &Call, wanted: impl Fn(&Version) -> bool) -> Result<Step> {
    let row = rows(call)?.into_iter().find(|row| wanted(&row.change));
    let row = row.ok_or_else(|| Error::NotFound("this config's history has no such row".into()))?;
    let shown = at_revision(call, &Variant::Base, row.shown)?;
    Ok(call.success(row_json(&call.key()?, &row.change, Some(&shown))).into())
}

pub(super) fn nacos_row(call: &mut Call) -> Result<Step> {
    let revision = call.required_number("nid")?;
    first_row(call, |change| change.revision == revision)
}

/// The names say which config is meant, so Nacos's `id` is not needed.
pub(super) fn nacos_previous(call: &mut Call) -> Result<Step> {
    first_row(call, |change| change.operation != Operation::Create)
}
