//! Export, import and clone.

use std::collections::HashMap;
use std::io::Cursor;

use serde::Deserialize;
use serde_json::{Value, json};

use super::search::Filter;
use super::{Call, Step, configs, namespaces, replies};
use crate::archive::{self, Layout, ZipWriter};
use crate::protocol::admin::{ImportReport, Policy};
use crate::protocol::{Invalid, Key, Publish, Variant, limits, normalize_namespace};
use crate::server::auth::Action;
use crate::server::auth::permission::forbidden;
use crate::server::catalog::edits::{Draft, Plan};
use crate::server::error::{Error, Result};
use crate::server::exchange::{Body, Reply};
use crate::server::store::now_millis;

/// Refuses to gather more content in memory than an import would take.
fn check_total(call: &Call, keys: impl Iterator<Item = Key>) -> Result<()> {
    let size = |key| {
        call.api
            .catalog
            .index()
            .get(&key)
            .and_then(|entry| entry.live())
            .map_or(0, |base| base.size)
    };
    let limit = limits::ARCHIVE_BYTES;
    if keys.map(|key| u64::from(size(key))).sum::<u64>() > limit as u64 {
        return Err(Invalid::TooLarge(format!(
            "these configs are over {} MiB; take one group at a time, or use `tinacos backup`",
            limit >> 20
        ))
        .into());
    }
    Ok(())
}

pub(super) fn export(call: &mut Call) -> Result<Step> {
    let mut keys = Vec::new();
    match call.params.get("ids") {
        Some(ids) => {
            let found = configs::keys_by_id(call, &configs::ids(ids)?, Action::Read)?;
            keys.extend(found.into_iter().map(|(_, key)| key));
        }
        None => Filter::new(call, true)?
            .scan(|key, entry| keys.extend(entry.live().map(|_| key.clone())))?,
    }
    // A zip does not record namespaces, so importing it would merge them.
    if keys.windows(2).any(|pair| pair[0].namespace() != pair[1].namespace()) {
        return Err(Error::malformed("these configs are in several namespaces; export each apart"));
    }
    check_total(call, keys.iter().cloned())?;
    let layout = if call.flag("exportV2") { Layout::V2 } else { Layout::V1 };
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()), layout);
    for key in keys {
        if let Some(version) = call.api.catalog.store.current(&key, &Variant::Base)? {
            zip.add(&key, version.content.as_deref().unwrap_or_default(), &version.metadata)?;
        }
    }
    let stamp: String =
        replies::iso_time(now_millis()).chars().filter(char::is_ascii_digit).take(14).collect();
    let reply = Reply::new(200, "application/zip", Body::Owned(zip.finish()?.into_inner()));
    let name = format!("attachment;filename=nacos_config_export_{stamp}.zip");
    Ok(replies::uncached(reply).header("Content-Disposition", name).into())
}

fn drafts(call: &Call, namespace: &str, entries: Vec<archive::Entry>) -> Result<Vec<Draft>> {
    let drafts = call.api.catalog.drafts(namespace, entries)?;
    drafts.iter().try_for_each(|draft| call.caller.require(Action::Write, &draft.key))?;
    Ok(drafts)
}

fn read_upload(call: &mut Call) -> Result<Vec<archive::Entry>, archive::Error> {
    archive::read_zip(Cursor::new(std::mem::take(&mut call.body)))
}

/// Unpacking costs time and memory, which only those who can write there may spend.
fn require_writer(call: &Call, namespace: &str) -> Result<()> {
    if !call.caller.may_in_namespace(Action::Write, namespace) {
        return Err(forbidden("may not write in that namespace"));
    }
    call.api.catalog.require_writable()
}

pub(super) fn import(call: &mut Call) -> Result<Step> {
    require_writer(call, call.namespace())?;
    let (policy, dry_run) = (call.parsed("policy")?.unwrap_or_default(), call.flag("dryRun"));
    let entries = read_upload(call)?;
    let drafts = drafts(call, call.namespace(), entries)?;
    Ok(Step::commit(move |tx, actor| {
        let plan = Plan::new(tx, drafts, policy)?;
        Ok(replies::json(&if dry_run { plan.report } else { plan.apply(tx, actor)? }))
    }))
}

/// Nacos reports these with status 200 and a code.
fn nacos_failure(code: u32, cause: impl std::fmt::Display) -> Result<Step> {
    Ok(replies::enveloped(code, Some(&cause.to_string()), json!({ "succCount": 0 })).into())
}

const NO_SUCH_NAMESPACE: u32 = 100_001;
const BAD_METADATA: u32 = 100_002;
const UNREADABLE: u32 = 100_004;
const NOTHING_FOUND: u32 = 100_005;
const NOTHING_CHOSEN: u32 = 100_006;

pub(super) fn nacos_import(call: &mut Call) -> Result<Step> {
    let named = call.params.get("namespace").map(normalize_namespace);
    let namespace = named.unwrap_or_else(|| call.namespace()).to_owned();
    require_writer(call, &namespace)?;
    if !namespaces::is_known(call, &namespace) {
        return nacos_failure(NO_SUCH_NAMESPACE, "the target namespace does not exist");
    }
    match read_upload(call) {
        Ok(entries) => nacos_commit(call, drafts(call, &namespace, entries)?, "import success"),
        Err(error @ archive::Error::TooLarge { .. }) => Err(error.into()),
        Err(error @ archive::Error::Metadata { .. }) => nacos_failure(BAD_METADATA, error),
        Err(error @ (archive::Error::Empty | archive::Error::NotZip(..))) => {
            nacos_failure(NOTHING_FOUND, error)
        }
        Err(error) => nacos_failure(UNREADABLE, error),
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CloneItem {
    /// A number, or the string that a search gave.
    cfg_id: Value,
    data_id: Option<String>,
    group: Option<String>,
}

pub(super) fn clone(call: &mut Call) -> Result<Step> {
    let items: Vec<CloneItem> = serde_json::from_slice(&call.body).map_err(|cause| {
        Error::malformed(format_args!("the body is not a list of configs to clone: {cause}"))
    })?;
    require_writer(call, call.namespace())?;
    if items.is_empty() {
        return nacos_failure(NOTHING_CHOSEN, "no config was chosen");
    }
    if !namespaces::is_known(call, call.namespace()) {
        return nacos_failure(NO_SUCH_NAMESPACE, "the target namespace does not exist");
    }
    let id =
        |item: &CloneItem| super::call::number("cfgId", item.cfg_id.to_string().trim_matches('"'));
    let ids = items.iter().map(id).collect::<Result<Vec<u64>>>()?;
    let sources = configs::keys_by_id(call, &ids.iter().copied().collect(), Action::Read)?;
    let sources: HashMap<u64, Key> = sources.into_iter().collect();
    check_total(call, ids.iter().filter_map(|id| sources.get(id).cloned()))?;
    let mut drafts = Vec::new();
    for (item, id) in items.into_iter().zip(ids) {
        let Some(source) = sources.get(&id) else { continue };
        let [group, data_id] =
            [item.group, item.data_id].map(|name| name.filter(|name| !name.trim().is_empty()));
        let group = group.as_deref().unwrap_or(source.group());
        let target =
            Key::new(call.namespace(), group, data_id.as_deref().unwrap_or(source.data_id()))?;
        call.caller.require(Action::Write, &target)?;
        if let Some(version) = call.api.catalog.store.current(source, &Variant::Base)? {
            let publish = Publish::new(version.content.as_deref().unwrap_or_default())
                .metadata(version.metadata);
            drafts.push(call.api.catalog.draft(target, publish)?.replacing_metadata());
        }
    }
    if drafts.is_empty() {
        return nacos_failure(NOTHING_FOUND, "none of these configs exists");
    }
    nacos_commit(call, drafts, "Clone Completed Successfully")
}

fn nacos_commit(call: &Call, drafts: Vec<Draft>, message: &'static str) -> Result<Step> {
    let policy = call.parsed("policy")?.unwrap_or_default();
    Ok(Step::commit(move |tx, actor| {
        let mut plan = Plan::new(tx, drafts, policy)?;
        // To Nacos a config that exists is one, whether it differs or not.
        let ImportReport { unchanged, conflicts, skipped, updated, .. } = &mut plan.report;
        match policy {
            Policy::Abort => conflicts.append(unchanged),
            Policy::Skip => skipped.append(unchanged),
            Policy::Overwrite => updated.append(unchanged),
        }
        Ok(nacos_report(plan.apply(tx, actor)?, message))
    }))
}

fn nacos_report(report: ImportReport, message: &str) -> Reply {
    let ImportReport { applied, created, updated, skipped, conflicts, .. } = report;
    let written = if applied { created.len() + updated.len() } else { 0 };
    let mut data = json!({ "succCount": written, "skipCount": skipped.len() });
    for (name, keys) in
        [("failData", conflicts), ("skipData", if applied { skipped } else { created })]
    {
        if !keys.is_empty() {
            data[name] = keys
                .iter()
                .map(|key| json!({ "dataId": key.data_id(), "group": key.group() }))
                .collect();
        }
    }
    replies::enveloped(
        200,
        Some(if applied { message } else { "aborted; nothing was written" }),
        data,
    )
}
