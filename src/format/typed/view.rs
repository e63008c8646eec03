//! A value together with the dotted keys that lead into it.
//!
//! Whether `a.b` is one key or two depends on the type that is being filled, so keys are split
//! only as the deserializer descends.

use std::cell::RefCell;
use std::collections::HashMap;

use super::mismatch::Mismatch;
use crate::format::tree::DEPTH_LIMIT;
use crate::format::{Node, Place, Value};

/// What holds for a whole content.
pub(super) struct Rules {
    /// In JSON and YAML, the keys of a map are the author's own and stay whole.
    pub split_map_keys: bool,
    /// Map types whose values turned out to have no keys of their own.
    pub flat_maps: RefCell<HashMap<&'static str, MapOf>>,
}

/// What a map holds, which decides where its keys end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum MapOf {
    Mappings,
    Lists,
    SingleValues,
}

impl MapOf {
    pub fn name_in(self, key: &str) -> &str {
        match self {
            Self::Mappings => head(key),
            Self::Lists => key.split('[').next().filter(|name| !name.is_empty()).unwrap_or(key),
            Self::SingleValues => key,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Own<'a> {
    /// Only longer keys lead here.
    Nothing,
    Value(&'a Value),
    /// A key, or one item of comma-separated text.
    Word(&'a str),
}

pub(super) struct View<'a> {
    pub rules: &'a Rules,
    pub own: Own<'a>,
    /// What is left of each longer key, with its value.
    pub below: Vec<(&'a str, &'a Node)>,
    /// The type of the map that split keys to get here.
    pub split_by: Option<&'static str>,
    pub place: Place,
    pub depth: usize,
}

impl<'a> View<'a> {
    pub fn child(&self, own: Own<'a>, place: Place) -> Self {
        let depth = self.depth + 1;
        Self { rules: self.rules, own, below: Vec::new(), split_by: None, place, depth }
    }

    pub fn text(&self) -> Option<&'a str> {
        match self.own {
            Own::Nothing => None,
            Own::Value(value) => value.text(),
            Own::Word(word) => Some(word),
        }
    }

    pub fn is_null(&self) -> bool {
        self.below.is_empty() && matches!(self.own, Own::Value(Value::Null))
    }

    pub fn has_keys(&self) -> bool {
        !self.below.is_empty() || matches!(self.own, Own::Value(Value::Map(_)))
    }

    /// Whether the keys that lead further are all like `[0]`.
    pub fn is_indexed(&self) -> bool {
        !self.below.is_empty() && self.below.iter().all(|(key, _)| index(head(key)).is_some())
    }

    /// The children by name, where `name_in` gives the start of a key that names one.
    pub fn entries(
        &self,
        name_in: impl Fn(&'a str) -> &'a str,
    ) -> Result<Vec<(&'a str, Self)>, Mismatch> {
        if self.depth >= DEPTH_LIMIT {
            return Err(Mismatch::new(format!("keys nest more than {DEPTH_LIMIT} levels deep")));
        }
        let own = if let Own::Value(Value::Map(entries)) = self.own { &entries[..] } else { &[] };
        let mut children: Vec<(&str, Self)> = Vec::new();
        let mut positions = HashMap::new();
        for (key, node) in own.iter().map(|(key, node)| (&**key, node)).chain(self.below.clone()) {
            let name = name_in(key);
            let position = *positions.entry(name).or_insert(children.len());
            if position == children.len() {
                children.push((name, self.child(Own::Nothing, node.place)));
            }
            let child = &mut children[position].1;
            match (&key[name.len()..], child.own) {
                ("", Own::Nothing) => {
                    (child.own, child.place) = (Own::Value(&node.value), node.place)
                }
                ("", _) => return Err(Mismatch::new("set twice").within(name, node.place, None)),
                (rest, _) => child.below.push((rest.strip_prefix('.').unwrap_or(rest), node)),
            }
        }
        Ok(children)
    }

    /// The items of a list, or `None` if this is not one.
    pub fn items(&self) -> Result<Option<Vec<Self>>, Mismatch> {
        Ok(Some(match self.own {
            Own::Nothing | Own::Value(Value::Null) if self.is_indexed() => {
                let mut entries = self.entries(head)?;
                entries.sort_by_key(|(name, _)| index(name));
                if let Some(gap) = (0..entries.len()).find(|&i| index(entries[i].0) != Some(i)) {
                    return Err(Mismatch::new(format!("item [{gap}] is missing")));
                }
                entries.into_iter().map(|(_, item)| item).collect()
            }
            _ if !self.below.is_empty() => return Ok(None),
            Own::Value(Value::List(items)) => {
                items.iter().map(|item| self.child(Own::Value(&item.value), item.place)).collect()
            }
            Own::Value(Value::Plain(text)) => {
                text.split(',').map(|word| self.child(Own::Word(word.trim()), self.place)).collect()
            }
            Own::Value(Value::Null) => Vec::new(),
            _ => return Ok(None),
        }))
    }
}

/// The first step of a key: `a` of `a.b` and of `a[0]`, and `[0]` of `[0].b`.
pub(super) fn head(key: &str) -> &str {
    let end = key.match_indices(['.', '[']).map(|(at, _)| at).find(|&at| at > 0);
    &key[..end.unwrap_or(key.len())]
}

fn index(step: &str) -> Option<usize> {
    step.strip_prefix('[')?.strip_suffix(']')?.parse().ok()
}
