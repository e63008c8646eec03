//! Namespaces. One exists if it was created, or if it holds configs.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Call, Step, replies};
use crate::protocol::admin::Namespace;
use crate::protocol::{Key, check_length, normalize_namespace};
use crate::server::auth::Action;
use crate::server::catalog::NamespaceRecord;
use crate::server::error::{Error, Result};
use crate::server::exchange::Reply;

#[derive(Serialize)]
struct Listed {
    #[serde(flatten)]
    namespace: Namespace,
    /// Nacos shows it, and enforces it no more than we do.
    quota: u32,
    #[serde(rename = "type")]
    kind: u8,
}

/// Those that the caller has a right in, each with the number of configs that the caller may read.
fn visible(call: &Call, only: Option<&str>) -> Vec<Listed> {
    let catalog = &call.api.catalog;
    let mut counts = BTreeMap::from([(String::new(), 0)]);
    catalog.scan(only, |key, entry| {
        if entry.exists() && call.caller.may(Action::Read, key) {
            match counts.get_mut(key.namespace()) {
                Some(count) => *count += 1,
                None => drop(counts.insert(key.namespace().into(), 1)),
            }
        }
    });
    let directory = catalog.directory();
    for id in directory.namespaces.keys() {
        counts.entry(id.to_string()).or_default();
    }
    counts.retain(|id, _| only.is_none_or(|only| only == id) && call.caller.sees_namespace(id));
    let listed = |(id, config_count): (String, u64)| {
        let record = directory.namespaces.get(id.as_str());
        let (kind, unnamed) = if id.is_empty() { (0, "public") } else { (2, id.as_str()) };
        let name = record.map_or(unnamed, |record| &record.name).to_owned();
        let desc = record.and_then(|record| record.desc.clone());
        Listed { namespace: Namespace { id, name, desc, config_count }, quota: 200, kind }
    };
    counts.into_iter().map(listed).collect()
}

pub(super) fn is_known(call: &Call, id: &str) -> bool {
    !visible(call, Some(id)).is_empty()
}

fn id_param<'a>(call: &'a Call, first_api_name: &str) -> &'a str {
    let name = if call.is_v2() { "namespaceId" } else { first_api_name };
    normalize_namespace(call.params.raw(name).unwrap_or_default())
}

fn not_found(is_v2: bool, id: &str) -> Reply {
    let cause = format!("namespaceId [ {} ] not exist", id.escape_debug());
    if is_v2 {
        return Reply {
            status: 404,
            ..replies::enveloped(22001, Some("namespace not exist"), cause)
        };
    }
    Reply::error(404, cause)
}

pub(super) fn list(call: &mut Call) -> Result<Step> {
    let all = visible(call, None);
    Ok(if call.is_v2() { call.success(all) } else { replies::rest(all) }.into())
}

pub(super) fn show(call: &mut Call) -> Result<Step> {
    let id = id_param(call, "namespaceId");
    let found = visible(call, Some(id)).pop();
    Ok(found.map_or_else(|| not_found(call.is_v2(), id), |found| call.success(found)).into())
}

pub(super) fn exists(call: &mut Call) -> Result<Step> {
    let id = call.params.get("customNamespaceId");
    Ok(replies::json(&id.is_some_and(|id| is_known(call, normalize_namespace(id)))).into())
}

fn record(call: &Call, first_api_name: &str) -> Result<NamespaceRecord> {
    let name = call.required(if call.is_v2() { "namespaceName" } else { first_api_name })?;
    let desc = call.params.get("namespaceDesc");
    check_length("namespace name", name, 128)?;
    check_length("namespaceDesc", desc.unwrap_or_default(), 256)?;
    Ok(NamespaceRecord { name: name.into(), desc: desc.map(String::from) })
}

pub(super) fn create(call: &mut Call) -> Result<Step> {
    call.api.catalog.require_writable()?;
    let (record, is_v2, created) =
        (record(call, "namespaceName")?, call.is_v2(), call.success(true));
    let chosen = call.params.get(if is_v2 { "namespaceId" } else { "customNamespaceId" });
    let id = chosen.map_or_else(random_id, |id| normalize_namespace(id).to_owned());
    let refusal = move |cause: String| match is_v2 {
        true => {
            Reply { status: 400, ..replies::enveloped(22000, Some("illegal namespace"), cause) }
        }
        false => replies::json(&false),
    };
    if let Err(invalid) = Key::new(&id, "_", "_") {
        return Ok(refusal(invalid.to_string()).into());
    }
    Ok(Step::commit(move |tx, actor| {
        if id.is_empty() || tx.record::<NamespaceRecord>(&id)?.is_some() {
            return Ok(refusal(format!("the namespaceId is existed, namespaceId: {id}")));
        }
        tx.set_record(&id, Some(&record), actor).map(|()| created)
    }))
}

/// In the form of a UUID, as Nacos makes them.
fn random_id() -> String {
    let digits = |count| (0..count).map(|_| fastrand::digit(16)).collect::<String>();
    [8, 4, 4, 4, 12].map(digits).join("-")
}

fn changeable(id: &str) -> Result<String> {
    if id.is_empty() {
        return Err(Error::malformed("name a namespace; the default one cannot be changed"));
    }
    Ok(id.into())
}

pub(super) fn rename(call: &mut Call) -> Result<Step> {
    call.api.catalog.require_writable()?;
    let (id, record) =
        (changeable(id_param(call, "namespace"))?, record(call, "namespaceShowName")?);
    let (is_v2, renamed) = (call.is_v2(), call.success(true));
    Ok(Step::commit(move |tx, actor| {
        if tx.record::<NamespaceRecord>(&id)?.is_none() && !tx.has_configs(&id)? {
            return Ok(not_found(is_v2, &id));
        }
        tx.set_record(&id, Some(&record), actor).map(|()| renamed)
    }))
}

pub(super) fn delete(call: &mut Call) -> Result<Step> {
    call.api.catalog.require_writable()?;
    let (id, deleted) = (changeable(id_param(call, "namespaceId"))?, call.success(true));
    Ok(Step::commit(move |tx, actor| {
        if tx.has_configs(&id)? {
            return Err(Error::Conflict(format!(
                "namespace {id} still has configs; remove them first"
            )));
        }
        if tx.record::<NamespaceRecord>(&id)?.is_some() {
            tx.set_record::<NamespaceRecord>(&id, None, actor)?;
        }
        Ok(deleted)
    }))
}
