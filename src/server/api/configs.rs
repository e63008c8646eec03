//! Getting, publishing and removing configs.

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::Arc;

use super::replies::{self, no_such_config};
use super::routes::Lane;
use super::{Call, Mode, Step, call};
use crate::format;
use crate::protocol::{ConfigType, Expect, Invalid, Key, Metadata, Publish, Variant, form, wire};
use crate::server::auth::Action;
use crate::server::auth::permission::forbidden;
use crate::server::catalog::{Audience, Chosen, edits};
use crate::server::error::{Error, Result};
use crate::server::exchange::{Body, JSON, Reply, TEXT};

/// The caller's address, and the tag that its header asks for.
pub(super) fn audience(call: &Call) -> Result<Audience> {
    let tag = call.request.header(wire::TAG).map(str::trim).filter(|tag| !tag.is_empty());
    // A header can carry a tag that is not ASCII only when it is escaped.
    let tag = tag.map(|tag| form::decode(wire::TAG, tag.as_bytes())).transpose()?;
    let tag = tag.filter(|tag| Variant::Tag(tag.clone()).check().is_ok());
    refuse_tag_on_mirror(call, tag.is_some())?;
    Ok(Audience { address: Some(call.client), tag, ..Audience::default() })
}

pub(super) fn get(call: &mut Call) -> Result<Step> {
    let (key, mut audience) = (call.key()?, audience(call)?);
    if let Variant::Tag(tag) = call.variant()? {
        refuse_tag_on_mirror(call, true)?;
        (audience.tag, audience.insists_on_tag) = (Some(tag), true);
    }
    if let Some(later) = first_fetch(call, &key) {
        return Ok(later);
    }
    let catalog = &call.api.catalog;
    let served = match catalog.serve_quickly(&key, &audience) {
        Some(served) => served,
        None if call.may_wait => catalog.serve(&key, &audience)?,
        None => return Ok(Step::Wait),
    };
    match served {
        Some((chosen, content)) => Ok(content_reply(call, &chosen, content, &audience).into()),
        None if call.is_current => Err(no_such_config()),
        None => Ok(Step::CatchUp),
    }
}

/// A mirror copies no tags, and the base in their place could be the wrong content.
fn refuse_tag_on_mirror(call: &Call, is_tagged: bool) -> Result<()> {
    match call.api.catalog.upstream() {
        Some(upstream) if is_tagged => {
            Err(Error::malformed(format_args!("a mirror has no tags; ask {upstream}")))
        }
        _ => Ok(()),
    }
}

/// On a mirror that has never seen `key`: the step that fetches it and then runs the handler again.
pub(super) fn first_fetch(call: &Call, key: &Key) -> Option<Step> {
    let Mode::Mirror(mirror) = &call.api.mode else { return None };
    mirror.want([key]);
    if mirror.has_seen(key) {
        return None;
    }
    let (mirror, key) = (mirror.clone(), key.clone());
    Some(Step::Defer(Box::new(move |call| {
        mirror.clone().when_fetched(key.clone(), move || {
            if !mirror.has_seen(&key) {
                return call.finish(Err(mirror.excuse(&key)));
            }
            call.move_to(Lane::Waiting, Call::run);
        });
    })))
}

fn content_reply(call: &Call, chosen: &Chosen, content: Arc<str>, audience: &Audience) -> Reply {
    let mut reply = match chosen.config_type {
        _ if call.is_v2() => call.success(content),
        ConfigType::Json => Reply::new(200, JSON, Body::Shared(content)),
        _ => Reply::new(200, TEXT, Body::Shared(content)),
    };
    reply.headers.reserve(8);
    reply = replies::uncached(reply)
        .header(wire::CONTENT_MD5, chosen.md5.to_string())
        .header(wire::CONFIG_TYPE, chosen.config_type.as_str())
        .header("Last-Modified", httpdate::fmt_http_date(replies::wall_time(chosen.head.time)));
    if let Some(data_key) = chosen.head.text(|metadata| &metadata.encrypted_data_key) {
        reply = reply.header(wire::DATA_KEY, data_key.to_owned());
    }
    match &chosen.variant {
        Variant::Beta => reply.header(wire::IS_BETA, "true"),
        Variant::Tag(tag) if !audience.insists_on_tag => {
            reply.header(wire::TAG, urlencoding::encode(tag).into_owned())
        }
        _ => reply,
    }
}

pub(super) fn publish(call: &mut Call) -> Result<Step> {
    // Parsing can take long even where decoding did not.
    if call.api.catalog.validates() && !call.may_wait {
        return Ok(Step::Wait);
    }
    let key = call.key()?;
    let content = call.params.take("content").ok_or_else(|| replies::missing("content"))?;
    let mut publish = Publish::new(content).metadata(metadata(call));
    publish.variant = call.variant()?;
    publish.expect = call.parsed(wire::CAS_MD5)?;
    if let Some(list) = call.header_or_param(wire::BETA_IPS) {
        publish = publish.beta(addresses(list)?);
    }
    let (draft, reply) = (call.api.catalog.draft(key, publish)?, call.success(true));
    Ok(Step::commit(|tx, actor| edits::publish(tx, draft, actor).map(|()| reply)))
}

fn metadata(call: &Call) -> Metadata {
    // As in Nacos, a type that we do not know is text.
    let config_type = call.params.get("type").map(|name| name.parse().unwrap_or_default());
    let mut metadata = Metadata { config_type, ..Metadata::default() };
    // An empty type marks an SDK that sends every field, set or not. It means to clear nothing.
    let sends_blanks = call.params.raw("type") == Some("");
    for (name, field) in metadata.texts_mut() {
        let name = if name == "config_tags" && call.is_v2() { "configTags" } else { name };
        let sent = call.params.raw(name).filter(|value| !(sends_blanks && value.is_empty()));
        *field = sent.map(String::from);
    }
    metadata
}

fn addresses(list: &str) -> Result<Vec<IpAddr>, Invalid> {
    let items = list.split(',').map(str::trim).filter(|item| !item.is_empty());
    items
        .map(|item| item.parse().map_err(|_| Invalid::value("betaIps", item, "use IP addresses")))
        .collect()
}

pub(super) fn remove(call: &mut Call) -> Result<Step> {
    let (key, variant) = (call.key()?, call.variant()?);
    let reply = match variant {
        Variant::Beta if !call.is_v2() => replies::enveloped(200, Some("stop beta ok"), true),
        _ => call.success(true),
    };
    Ok(Step::commit(move |tx, actor| edits::remove(tx, &key, &variant, actor).map(|_| reply)))
}

pub(super) fn remove_by_ids(call: &mut Call) -> Result<Step> {
    call.api.catalog.require_writable()?;
    let keys = keys_by_id(call, &ids(call.required("ids")?)?, Action::Write)?;
    Ok(Step::commit(move |tx, actor| {
        for (_, key) in &keys {
            edits::remove(tx, key, &Variant::Base, actor)?;
        }
        Ok(replies::rest(true))
    }))
}

pub(super) fn ids(list: &str) -> Result<HashSet<u64>> {
    list.split(',').filter(|id| !id.trim().is_empty()).map(|id| call::number("ids", id)).collect()
}

/// Unknown ids are ignored. One that the caller has no right to refuses them all.
pub(super) fn keys_by_id(
    call: &Call,
    ids: &HashSet<u64>,
    action: Action,
) -> Result<Vec<(u64, Key)>> {
    let mut found = Vec::new();
    call.api.catalog.scan(None, |key, entry| {
        // A config without a base is listed under the id of its beta or of a tag.
        let heads = entry.live().into_iter().chain(entry.others.iter().map(|(_, head)| head));
        let listed = heads.take(1).filter(|head| ids.contains(&head.id));
        found.extend(listed.map(|head| (head.id, key.clone())));
    });
    // The refusal gives the id, since the name is not the caller's to see.
    match found.iter().find(|(_, key)| !call.caller.may(action, key)) {
        Some((id, _)) => Err(forbidden(format_args!("has no right to config {id}"))),
        None => Ok(found),
    }
}

pub(super) fn promote(call: &mut Call) -> Result<Step> {
    let (key, catalog) = (call.key()?, &call.api.catalog);
    let beta = catalog.store.current(&key, &Variant::Beta)?;
    let beta = beta.ok_or_else(|| Error::NotFound(format!("{key} has no beta")))?;
    if call
        .parsed(wire::CAS_MD5)?
        .is_some_and(|expected| Some(expected) != beta.md5.map(Expect::Md5))
    {
        return Err(Error::Conflict("the beta is not the one that was expected".into()));
    }
    let mut publish =
        Publish::new(beta.content.as_deref().unwrap_or_default()).metadata(beta.metadata);
    publish.expect = call.parsed("baseMd5")?;
    let draft = catalog.draft(key, publish)?;
    Ok(Step::commit(move |tx, actor| {
        edits::promote(tx, draft, beta.revision, actor).map(|()| replies::json(&true))
    }))
}

pub(super) fn check(call: &mut Call) -> Result<Step> {
    let config_type = call.parsed("type")?.unwrap_or_default();
    let publish = Publish::new(call.params.take("content").unwrap_or_default());
    if let Err(too_large @ Invalid::TooLarge(_)) = publish.check() {
        return Err(too_large.into());
    }
    Ok(replies::json(&format::check(config_type, &publish.content).err()).into())
}
