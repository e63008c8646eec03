//! What the tables' rows mean.

use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::damaged;
use super::sql::{Row, Value, Value::Text};
use crate::protocol::admin::{Operation, Version};
use crate::protocol::{ConfigType, Key, Md5, Metadata, Variant};
use crate::server::error::{Error, Result};

/// All that a version has besides its content.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Details {
    #[serde(flatten)]
    pub metadata: Metadata,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub beta_ips: Vec<IpAddr>,
}

/// The newest version of one variant, as memory holds it for every config.
#[derive(Clone)]
pub(crate) struct Head {
    pub id: u64,
    pub revision: u64,
    /// `None` after a deletion.
    pub md5: Option<Md5>,
    pub size: u32,
    pub time: u64,
    pub config_type: Option<ConfigType>,
    /// `None` for the many configs that have a type and nothing else.
    extra: Option<Arc<Details>>,
}

impl Head {
    pub fn new(id: u64, revision: u64, content: Option<&Content>, time: u64) -> Self {
        let (md5, size) = (content.map(|c| c.md5), content.map_or(0, |c| c.text.len() as u32));
        Self { id, revision, md5, size, time, config_type: None, extra: None }
    }

    pub fn with(mut self, mut details: Details) -> Self {
        self.config_type = details.metadata.config_type.take();
        // It can be large, and nothing searches or serves it from memory.
        details.metadata.schema = None;
        self.extra = (details != Details::default()).then(|| Arc::new(details));
        self
    }

    /// One text of the metadata. The schema is only in the store.
    pub fn text(&self, field: fn(&Metadata) -> &Option<String>) -> Option<&str> {
        field(&self.extra.as_ref()?.metadata).as_deref()
    }

    pub fn beta_ips(&self) -> &[IpAddr] {
        self.extra.as_ref().map_or(&[], |extra| &extra.beta_ips)
    }
}

#[derive(Clone)]
pub(crate) struct Content {
    pub text: Arc<str>,
    pub md5: Md5,
}

/// Who makes a change, and from where.
#[derive(Default)]
pub(crate) struct Actor {
    pub author: String,
    pub source: String,
}

/// One thing that a transaction did, here or on another node.
pub(crate) enum Change {
    /// The content is known only if this server wrote it.
    Config { key: Key, variant: Variant, head: Head, content: Option<Arc<str>> },
    /// Every trace of the key is gone.
    Forgotten(Key),
    /// `value` is JSON, or empty after a deletion.
    Record { kind: String, name: String, value: String },
}

/// A row of `configs`.
#[derive(Clone)]
pub(crate) struct Slot {
    pub id: u64,
    pub revision: u64,
    pub md5: Option<Md5>,
    pub details: Details,
    pub(super) kept_versions: u64,
    pub(super) kept_bytes: u64,
}

/// The columns that [`read_slot`] needs.
macro_rules! slot_columns {
    () => {
        "c.id, c.revision, c.md5, c.details, c.kept_versions, c.kept_bytes"
    };
}
pub(super) use slot_columns;

pub(super) fn read_slot(row: &dyn Row) -> Result<Slot> {
    Ok(Slot {
        id: row.int(0)?,
        revision: row.int(1)?,
        md5: read_md5(row.text(2)?)?,
        details: read_details(row.text(3)?)?,
        kept_versions: row.int(4)?,
        kept_bytes: row.int(5)?,
    })
}

/// The condition that finds one row of `configs`.
macro_rules! at_slot {
    () => {
        " WHERE namespace = ? AND group_name = ? AND data_id = ? AND variant = ?"
    };
}
pub(super) use at_slot;

pub(super) fn slot_values<'a>(key: &'a Key, variant: &'a str) -> [Value<'a>; 4] {
    let (namespace, group, data_id) = key.parts();
    [Text(namespace), Text(group), Text(data_id), Text(variant)]
}

pub(super) fn variant_name(variant: &Variant) -> Cow<'static, str> {
    match variant {
        Variant::Base => "".into(),
        Variant::Beta => "beta".into(),
        Variant::Tag(tag) => format!("tag:{tag}").into(),
    }
}

pub(super) fn read_variant(name: &str) -> Result<Variant> {
    match (name, name.strip_prefix("tag:")) {
        ("", _) => Ok(Variant::Base),
        ("beta", _) => Ok(Variant::Beta),
        (_, Some(tag)) => Ok(Variant::Tag(tag.into())),
        _ => Err(damaged("a variant has no meaning")),
    }
}

pub(super) fn operation_name(operation: Operation) -> &'static str {
    match operation {
        Operation::Create => "create",
        Operation::Update => "update",
        Operation::Delete => "delete",
    }
}

/// From the first three columns.
pub(super) fn read_key(row: &dyn Row) -> Result<Key> {
    Ok(Key::unchecked(row.text(0)?, row.text(1)?, row.text(2)?))
}

pub(super) fn read_md5(text: &str) -> Result<Option<Md5>> {
    (!text.is_empty()).then(|| text.parse().map_err(damaged)).transpose()
}

pub(super) fn read_details(text: &str) -> Result<Details> {
    serde_json::from_str(text).map_err(|_| damaged("a config's metadata is unreadable"))
}

/// The columns that [`read_version`] needs.
macro_rules! version_columns {
    () => {
        "v.revision, v.operation, v.md5, v.size, v.time, v.details, v.author, v.source"
    };
}
pub(super) use version_columns;

pub(super) fn read_version(row: &dyn Row) -> Result<Version> {
    let name = row.text(1)?;
    let operations = [Operation::Create, Operation::Update, Operation::Delete];
    let operation = operations.into_iter().find(|&operation| operation_name(operation) == name);
    let Details { metadata, beta_ips } = read_details(row.text(5)?)?;
    Ok(Version {
        revision: row.int(0)?,
        operation: operation.ok_or_else(|| damaged("an operation has no meaning"))?,
        md5: read_md5(row.text(2)?)?,
        size: row.int(3)?,
        time: row.int(4)?,
        metadata,
        beta_ips,
        author: row.text(6)?.into(),
        source: row.text(7)?.into(),
        content: None,
    })
}

/// For [`version_columns`] followed by the content.
pub(super) fn read_whole_version(row: &dyn Row) -> Result<Version> {
    let version = read_version(row)?;
    let content =
        version.md5.map(|md5| checked(row.text(8)?, md5, version.revision)).transpose()?;
    Ok(Version { content, ..version })
}

/// Flash that has gone bad must not be served as a config.
pub(super) fn checked(content: &str, md5: Md5, revision: u64) -> Result<Arc<str>> {
    if Md5::of(content) != md5 {
        return Err(Error::Damaged(format!("revision {revision} does not match its md5")));
    }
    Ok(content.into())
}
