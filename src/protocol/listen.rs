//! The formats of a poll and of its answers.

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use super::watches::{Watch, Watches};
use super::{ConfigType, Invalid, Key, Md5, form, key, limits, wire};

const FIELD: char = '\u{2}';
const RECORD: char = '\u{1}';

/// The value of the `Listening-Configs` parameter, before form encoding.
pub fn encode_poll<'a>(watches: impl IntoIterator<Item = (&'a Key, Option<Md5>)>) -> String {
    let mut poll = String::new();
    for (key, md5) in watches {
        let (namespace, group, data_id) = key.parts();
        let _ = write!(poll, "{data_id}{FIELD}{group}{FIELD}");
        if let Some(md5) = md5 {
            let _ = write!(poll, "{md5}");
        }
        end_record(&mut poll, namespace);
    }
    poll
}

fn end_record(text: &mut String, namespace: &str) {
    if !namespace.is_empty() {
        text.push(FIELD);
        text.push_str(namespace);
    }
    text.push(RECORD);
}

/// Reads the value of the `Listening-Configs` parameter, after form decoding.
pub fn decode_poll(value: &str) -> Result<Watches, Invalid> {
    // Nacos decodes this value a second time, and some clients count on that.
    let value: Cow<str> = match memchr::memchr2(b'%', b'+', value.as_bytes()) {
        Some(_) => form::decode(wire::LISTENING_CONFIGS, value.as_bytes())?.into(),
        None => value.into(),
    };
    if value.trim_start().is_empty() {
        return Err(refuse_poll("Listening-Configs is empty"));
    }
    let records = memchr::memchr_iter(RECORD as u8, value.as_bytes()).count();
    if records > limits::POLL_KEYS {
        return Err(refuse_poll(&format!("too many keys, over {}", limits::POLL_KEYS)));
    }
    let mut watches = Watches::with_capacity(records, value.len());
    let (mut fields, mut count, mut start) = ([""; 4], 0, 0);
    for end in memchr::memchr2_iter(FIELD as u8, RECORD as u8, value.as_bytes()) {
        if let Some(field) = fields.get_mut(count) {
            *field = &value[start..end];
        }
        (count, start) = (count + 1, end + 1);
        if value.as_bytes()[end] == RECORD as u8 {
            let spelled = match std::mem::take(&mut count) {
                3 => "",
                4 => fields[3],
                _ => return Err(refuse_poll("a record has 3 or 4 fields")),
            };
            let [data_id, group, md5, _] = fields;
            // A character takes up to three bytes for each UTF-16 unit.
            let longest_name = group.len().max(spelled.len());
            if data_id.len() > 3 * limits::DATA_ID || longest_name > 3 * limits::NAME {
                return Err(refuse_poll("a name is too long"));
            }
            let md5 =
                (!md5.is_empty()).then(|| Md5::from_hex(md5.as_bytes()).unwrap_or(Md5::UNKNOWN));
            watches.add(spelled, group, data_id, md5);
        }
    }
    watches.shrink_to_fit();
    Ok(watches)
}

fn refuse_poll(rule: &str) -> Invalid {
    Invalid::Malformed(format!("invalid probeModify ({rule})"))
}

/// The list of changed keys that answers a poll, without its final newline.
pub fn encode_changed<'a>(changed: impl IntoIterator<Item = Watch<'a>>) -> String {
    let mut list = String::new();
    for watch in changed {
        let (namespace, group, data_id) = key::split(watch.name);
        let _ = write!(list, "{data_id}{FIELD}{group}");
        end_record(&mut list, if watch.spelling.is_empty() { namespace } else { watch.spelling });
    }
    urlencoding::encode(&list).into_owned()
}

/// Reads a poll's answer. Anything else, such as a proxy's page, is an error.
pub fn decode_changed(body: &[u8]) -> Result<Vec<Key>, Invalid> {
    let refuse = || Invalid::Malformed("the answer to a poll is not a list of keys".into());
    let list = form::decode("answer", body.trim_ascii()).map_err(|_| refuse())?;
    let records = list.split(RECORD).filter(|record| !record.trim().is_empty());
    records
        .map(|record| match *record.split(FIELD).collect::<Vec<_>>() {
            [data_id, group] => Key::new("", group, data_id),
            [data_id, group, namespace] => Key::new(namespace, group, data_id),
            _ => Err(refuse()),
        })
        .collect()
}

/// The answer to a poll that asked for content with the `Tinacos-Inline` header.
///
/// Its size is bounded. Changed keys that did not fit are left out, and the next poll gets them.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct InlineAnswer {
    /// Configs that were created or changed.
    pub configs: Vec<InlineConfig>,
    /// Keys that have no content any more.
    pub deleted: Vec<Key>,
    /// Changed keys whose content the client must get by itself.
    pub fetch: Vec<Key>,
    /// Whether changed keys were left out. If so, silence about a key says nothing.
    pub more: bool,
}

/// What a get of one changed key would have returned.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InlineConfig {
    /// The config's name.
    pub key: Key,
    /// The content.
    pub content: Arc<str>,
    /// The content's checksum.
    pub md5: Md5,
    /// The content's format.
    #[serde(rename = "type")]
    pub config_type: ConfigType,
    /// Whether this is a beta release.
    #[serde(default)]
    pub beta: bool,
    /// See [`Metadata::encrypted_data_key`](super::Metadata::encrypted_data_key).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encrypted_data_key: Option<String>,
}

/// The part of a 403's body that a client acts on.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Refusal {
    /// Why the request was refused.
    pub message: String,
    /// The keys of a poll that the caller may not read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refused: Vec<Key>,
}
