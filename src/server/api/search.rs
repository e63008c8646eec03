//! Finding configs, and showing one with its metadata.

use std::collections::HashSet;

use memchr::memmem::Finder;
use serde_json::{Value, json};

use super::{Call, Step, configs, replies};
use crate::protocol::admin::{Page, Summary, Version};
use crate::protocol::{Invalid, Key, Variant, limits};
use crate::server::auth::Action;
use crate::server::catalog::Entry;
use crate::server::error::Result;
use crate::server::glob;
use crate::server::store::Head;

/// Content in one page of Nacos's search.
const PAGE_BYTES: u64 = 64 << 20;

/// The conditions of a search. Whatever they are, it finds only what the caller may read.
pub(super) struct Filter<'a> {
    call: &'a Call,
    /// Whether `*` in a name is a wildcard.
    patterns: bool,
    data_id: Option<&'a str>,
    group: Option<&'a str>,
    /// In lower case.
    part_of_name: Option<Finder<'static>>,
    app_name: Option<&'a str>,
    labels: Option<&'a str>,
    types: Option<&'a str>,
    content: Option<&'a str>,
}

impl<'a> Filter<'a> {
    pub fn new(call: &'a Call, patterns: bool) -> Result<Self> {
        // Each of these is compared with every config.
        let param = |name| {
            let value = call.params.get(name);
            crate::protocol::check_length(name, value.unwrap_or_default(), 4 * limits::DATA_ID)
                .map(|()| value)
        };
        Ok(Self {
            call,
            patterns,
            data_id: param("dataId")?,
            group: param("group")?,
            part_of_name: param("q")?
                .map(|part| Finder::new(&part.trim().to_lowercase()).into_owned()),
            app_name: param("appName")?,
            labels: param("config_tags")?,
            types: param("types")?,
            content: param("content")?.or(param("config_detail")?),
        })
    }

    /// Visits the matching keys in order, each with its base if it ever had one.
    pub fn scan(&self, mut visit: impl FnMut(&Key, &Entry)) -> Result<()> {
        let (catalog, namespace) = (&self.call.api.catalog, self.call.namespace());
        let only = Some(namespace).filter(|namespace| !(self.patterns && namespace.contains('*')));
        let with_content =
            self.content.map(|pattern| catalog.store.containing(only, pattern)).transpose()?;
        let mut scratch = String::new();
        catalog.scan(only, |key, entry| {
            if (only.is_some() || glob::matches(namespace, key.namespace()))
                && self.matches_names(key, &mut scratch)
                && self.matches_base(entry.base.as_ref(), with_content.as_ref())
                && self.call.caller.may(Action::Read, key)
            {
                visit(key, entry);
            }
        });
        Ok(())
    }

    fn matches_names(&self, key: &Key, scratch: &mut String) -> bool {
        if self.data_id.is_none() && self.group.is_none() && self.part_of_name.is_none() {
            return true;
        }
        let (_, group, data_id) = key.parts();
        let fits = |wanted: &str, name| {
            if self.patterns { glob::matches(wanted, name) } else { wanted == name }
        };
        let has_part = |part: &Finder| {
            [data_id, group].iter().any(|name| {
                lower_case(name, scratch);
                part.find(scratch.as_bytes()).is_some()
            })
        };
        self.data_id.is_none_or(|wanted| fits(wanted, data_id))
            && self.group.is_none_or(|wanted| fits(wanted, group))
            && self.part_of_name.as_ref().is_none_or(has_part)
    }

    fn matches_base(&self, base: Option<&Head>, with_content: Option<&HashSet<u64>>) -> bool {
        let overlap = |wanted: &str, held: Option<&str>| {
            let held = held.unwrap_or_default().split(',').map(str::trim);
            wanted
                .split(',')
                .any(|wanted| held.clone().any(|held| !held.is_empty() && held == wanted.trim()))
        };
        let config_type = || base.map(|base| base.config_type.unwrap_or_default().as_str());
        self.app_name
            .is_none_or(|wanted| base.and_then(|base| base.text(|m| &m.app_name)) == Some(wanted))
            && self.labels.is_none_or(|wanted| {
                overlap(wanted, base.and_then(|base| base.text(|m| &m.config_tags)))
            })
            && self.types.is_none_or(|wanted| overlap(wanted, config_type()))
            && with_content.is_none_or(|ids| base.is_some_and(|base| ids.contains(&base.id)))
    }
}

/// A search does this to every name, so the usual name costs no allocation.
fn lower_case(name: &str, lowered: &mut String) {
    if name.is_ascii() {
        name.clone_into(lowered);
        lowered.make_ascii_lowercase();
    } else {
        *lowered = name.to_lowercase();
    }
}

pub(super) fn list(call: &mut Call) -> Result<Step> {
    let (mut pager, deleted) = (call.pager()?, call.flag("deleted"));
    Filter::new(call, true)?.scan(|key, entry| {
        let head =
            entry.live().or(entry.others.first().map(|(_, head)| head)).or(entry.base.as_ref());
        if let Some(head) = head.filter(|_| {
            if deleted { entry.live().is_none() && entry.base.is_some() } else { entry.exists() }
        }) {
            pager.offer(|| summary(key, entry, head));
        }
    })?;
    Ok(replies::json(&pager.finish()).into())
}

fn summary(key: &Key, entry: &Entry, head: &Head) -> Summary {
    let tag = |(variant, _): &(Variant, Head)| match variant {
        Variant::Tag(tag) => Some(tag.clone()),
        _ => None,
    };
    Summary {
        id: head.id,
        key: key.clone(),
        config_type: entry.config_type(head),
        md5: entry.live().and_then(|base| base.md5),
        size: entry.live().map_or(0, |base| base.size.into()),
        revision: head.revision,
        time: head.time,
        desc: head.text(|metadata| &metadata.desc).map(String::from),
        beta: entry.others.iter().any(|(variant, _)| *variant == Variant::Beta),
        tags: entry.others.iter().filter_map(tag).collect(),
    }
}

/// Nacos's item.
fn item(key: &Key, id: u64, version: &Version) -> Value {
    json!({
        "id": id.to_string(),
        "dataId": key.data_id(),
        "group": key.group(),
        "tenant": key.namespace(),
        "content": version.content,
        "md5": version.md5,
        "appName": version.metadata.app_name.as_deref().unwrap_or_default(),
        "type": version.metadata.config_type.unwrap_or_default(),
        "encryptedDataKey": version.metadata.encrypted_data_key.as_deref().unwrap_or_default(),
    })
}

/// The rest of what Nacos shows of a config.
fn about(Version { time, author, source, metadata, .. }: &Version) -> Value {
    json!({
        "createTime": time,
        "modifyTime": time,
        "createUser": Some(author).filter(|author| !author.is_empty()),
        "createIp": source,
        "desc": metadata.desc,
        "use": metadata.usage,
        "effect": metadata.effect,
        "schema": metadata.schema,
        "configTags": metadata.config_tags,
        "type": metadata.config_type.unwrap_or_default(),
    })
}

pub(super) fn nacos(call: &mut Call) -> Result<Step> {
    let patterns = match call.params.get("search").unwrap_or("blur") {
        "blur" => true,
        "accurate" => false,
        other => return Err(Invalid::value("search", other, "use accurate or blur").into()),
    };
    let mut pager = call.pager()?;
    Filter::new(call, patterns)?.scan(|key, entry| {
        if let Some(head) = entry.live() {
            pager.offer(|| (key.clone(), head.id, u64::from(head.size)));
        }
    })?;
    let Page { total_count, page_number, pages_available, page_items: found } = pager.finish();
    if found.iter().map(|(_, _, size)| size).sum::<u64>() > PAGE_BYTES {
        let cause =
            format!("this page's content is over {PAGE_BYTES} bytes; use a smaller pageSize");
        return Err(Invalid::TooLarge(cause).into());
    }
    let mut page_items = Vec::new();
    for (key, id, _) in found {
        let version = call.api.catalog.store.current(&key, &Variant::Base)?;
        page_items.extend(version.map(|version| item(&key, id, &version)));
    }
    Ok(replies::json(&Page { total_count, page_number, pages_available, page_items }).into())
}

pub(super) fn all_names(call: &mut Call) -> Result<Step> {
    let mut items = Vec::new();
    Filter::new(call, false)?.scan(|key, entry| {
        items.extend(entry.live().map(|head| (key.clone(), head.clone())));
    })?;
    let items = items.iter().map(|(key, head)| {
        json!({
            "id": head.id.to_string(),
            "dataId": key.data_id(),
            "group": key.group(),
            "tenant": key.namespace(),
            "content": null,
            "md5": head.md5,
            "appName": head.text(|metadata| &metadata.app_name).unwrap_or_default(),
            "type": head.config_type.unwrap_or_default(),
            "lastModified": head.time,
        })
    });
    Ok(call.success(items.collect::<Vec<_>>()).into())
}

/// The config that the call names, as Nacos's item and as its version.
fn named(call: &Call, variant: &Variant) -> Result<Option<(Value, Version)>> {
    let (key, catalog) = (call.key()?, &call.api.catalog);
    let id =
        catalog.index().get(&key).and_then(|entry| entry.base.as_ref()).map_or(0, |base| base.id);
    Ok(catalog.store.current(&key, variant)?.map(|version| (item(&key, id, &version), version)))
}

pub(super) fn show_all(call: &mut Call) -> Result<Step> {
    if let Some(later) = configs::first_fetch(call, &call.key()?) {
        return Ok(later);
    }
    let Some((mut item, version)) = named(call, &Variant::Base)? else {
        return Ok(replies::text("").into());
    };
    if let (Value::Object(item), Value::Object(about)) = (&mut item, about(&version)) {
        item.extend(about);
    }
    Ok(replies::json(&item).into())
}

pub(super) fn show_metadata(call: &mut Call) -> Result<Step> {
    if let Some(later) = configs::first_fetch(call, &call.key()?) {
        return Ok(later);
    }
    Ok(replies::rest(named(call, &Variant::Base)?.map(|(_, version)| about(&version))).into())
}

pub(super) fn show_beta(call: &mut Call) -> Result<Step> {
    let beta = named(call, &Variant::Beta)?.map(|(mut item, version)| {
        let addresses: Vec<String> = version.beta_ips.iter().map(ToString::to_string).collect();
        item["betaIps"] = addresses.join(",").into();
        item
    });
    Ok(replies::enveloped(200, Some("query beta ok"), beta).into())
}
