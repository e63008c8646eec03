//! Key by key differences between two contents.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

use serde::Serialize;

use super::{Fault, Node, Value};

/// Bytes of all keys and values. Each key repeats its parents, so they can far outgrow the text.
const FLAT_BYTES: usize = 64 << 20;

/// One key that was added, changed or removed. Null and empty collections read as empty text.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct KeyChange {
    /// The whole path, such as `db.hosts[0]`.
    pub key: String,
    /// The value before, or `None` if the key was added.
    pub old: Option<String>,
    /// The value now, or `None` if the key was removed.
    pub new: Option<String>,
}

type Values = BTreeMap<String, String>;

pub(super) fn between(old: Values, mut new: Values) -> Vec<KeyChange> {
    let mut changes = Vec::new();
    for (key, old) in old {
        let new = new.remove(&key);
        if new.as_ref() != Some(&old) {
            changes.push(KeyChange { key, old: Some(old), new });
        }
    }
    changes.extend(new.into_iter().map(|(key, new)| KeyChange { key, old: None, new: Some(new) }));
    changes.sort_by(|a, b| a.key.cmp(&b.key));
    changes
}

pub(super) fn flatten(documents: &[Node]) -> Result<Values, Fault> {
    let mut flat = Flat::default();
    for root in documents {
        flat.add(root, true)?;
    }
    Ok(flat.values)
}

#[derive(Default)]
struct Flat {
    path: String,
    values: Values,
    repeats: HashMap<String, usize>,
    bytes: usize,
}

impl Flat {
    fn add(&mut self, node: &Node, is_root: bool) -> Result<(), Fault> {
        let parent = self.path.len();
        match &node.value {
            Value::List(items) if !items.is_empty() => {
                for (index, item) in items.iter().enumerate() {
                    let _ = write!(self.path, "[{index}]");
                    self.add(item, false)?;
                    self.path.truncate(parent);
                }
            }
            Value::Map(entries) if !entries.is_empty() => {
                for (key, value) in entries.iter() {
                    self.path.extend([if is_root { "" } else { "." }, key]);
                    self.add(value, false)?;
                    self.path.truncate(parent);
                }
            }
            empty if is_root && empty.text().is_none() => {}
            leaf => {
                let text = leaf.text().unwrap_or_default();
                self.bytes += self.path.len() + text.len();
                if self.bytes > FLAT_BYTES {
                    let limit = format!("keys and values exceed {} MiB", FLAT_BYTES >> 20);
                    return Err(Fault::new(node.place, limit));
                }
                let mut key = self.path.clone();
                while self.values.contains_key(&key) {
                    let occurrence = self.repeats.entry(self.path.clone()).or_insert(1);
                    *occurrence += 1;
                    key = format!("{}#{occurrence}", self.path);
                }
                self.values.insert(key, text.to_owned());
            }
        }
        Ok(())
    }
}
