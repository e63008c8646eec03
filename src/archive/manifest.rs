//! Nacos's two metadata files.

use std::collections::HashMap;
use std::fmt::Write;

use yaml_rust2::parser::Event;
use yaml_rust2::scanner::TScalarStyle;

use super::{Error, names};
use crate::format::yaml_events::Events;
use crate::{ConfigType, Metadata};

/// What an archive's metadata files say.
#[derive(Default)]
pub struct Manifest {
    /// The items of `.metadata.yml`, by group and data id.
    items: HashMap<(String, String), Metadata>,
    /// The lines of `.meta.yml`.
    app_names: HashMap<String, String>,
}

impl Manifest {
    /// Takes out what is said of a config, if it is mentioned at all.
    pub fn take(&mut self, group: &str, data_id: &str) -> Option<Metadata> {
        self.items.remove(&(group.to_owned(), data_id.to_owned())).or_else(|| {
            let app_name = self.app_names.get(&v1_key(group, data_id))?.clone();
            Some(Metadata { app_name: Some(app_name), ..Metadata::default() })
        })
    }

    /// The items that were not taken.
    pub fn rest(&self) -> &HashMap<(String, String), Metadata> {
        &self.items
    }

    /// Takes in a metadata file of either kind, which its path tells.
    pub fn read(&mut self, path: &str, text: &str) -> Result<(), Error> {
        let text = text.trim_start_matches('\u{feff}');
        match path.to_ascii_lowercase().ends_with(names::METADATA_V1) {
            true => self.read_v1(path, text),
            false => self.read_v2(path, text),
        }
    }

    fn read_v1(&mut self, name: &str, text: &str) -> Result<(), Error> {
        let split_at_cr =
            |(index, line)| str::split(line, '\r').map(move |part| (index, part.trim()));
        for (index, line) in text.lines().enumerate().flat_map(split_at_cr) {
            match line.split_once('=') {
                Some((_, "")) => {}
                Some((key, app)) => _ = self.app_names.insert(key.trim().into(), app.trim().into()),
                None if line.is_empty() || line.starts_with('#') => {}
                None => return Err(fault(name, index + 1, "expected GROUP.dataId.app=NAME")),
            }
        }
        Ok(())
    }

    /// Reads events and builds no tree, so memory stays small and aliases cannot multiply.
    fn read_v2(&mut self, name: &str, text: &str) -> Result<(), Error> {
        const SHAPE: &str = "expected `metadata:` and a list of items with plain values";
        let mut events = Events::new(text);
        let mut depth = 0;
        let mut item_line = 0;
        let mut scalars = Vec::new();
        loop {
            let (event, at) = events
                .next_event()
                .map_err(|error| fault(name, error.marker().line(), error.info()))?;
            match (depth, event) {
                (_, Event::StreamEnd) => return Ok(()),
                (0, Event::StreamStart | Event::DocumentStart | Event::DocumentEnd) => {}
                (0 | 1, Event::Scalar(word, ..)) if word == "metadata" || is_null(&word) => {}
                (0 | 2, Event::MappingStart(..)) | (1, Event::SequenceStart(..)) => {
                    (depth, item_line) = (depth + 1, at.line());
                }
                (3, Event::Scalar(text, style, ..)) => {
                    let is_set =
                        !(text.is_empty() || style == TScalarStyle::Plain && is_null(&text));
                    scalars.push(is_set.then_some(text));
                }
                (3, Event::MappingEnd) => {
                    self.add_item(&scalars).map_err(|cause| fault(name, item_line, cause))?;
                    scalars.clear();
                    depth -= 1;
                }
                (_, Event::MappingEnd | Event::SequenceEnd) => depth -= 1,
                _ => return Err(fault(name, at.line(), SHAPE)),
            }
        }
    }

    /// `scalars` are an item's keys and values in turn.
    fn add_item(&mut self, scalars: &[Option<String>]) -> Result<(), &'static str> {
        let field = |name: &str| {
            let pair = scalars.chunks_exact(2).find(|pair| pair[0].as_deref() == Some(name))?;
            pair[1].clone()
        };
        let names = field("group").zip(field("dataId")).ok_or("an item needs dataId and group")?;
        match self.items.insert(names, metadata_from(field)) {
            Some(_) => Err("an earlier item has the same dataId and group"),
            None => Ok(()),
        }
    }
}

/// Gathers metadata from fields that are named as in Nacos's YAML and JSON.
pub fn metadata_from(field: impl Fn(&str) -> Option<String>) -> Metadata {
    Metadata {
        // Nacos stores any word as a type; one that means nothing here counts as none.
        config_type: field("type").and_then(|name| name.parse().ok()),
        app_name: field("appName"),
        desc: field("desc"),
        config_tags: field("configTags"),
        usage: field("use"),
        effect: field("effect"),
        schema: field("schema"),
        encrypted_data_key: field("encryptedDataKey"),
    }
}

fn fault(name: &str, line: usize, cause: &str) -> Error {
    Error::Metadata { name: name.to_owned(), line, cause: cause.replace(char::is_control, "?") }
}

fn is_null(word: &str) -> bool {
    matches!(word, "" | "~" | "null")
}

fn v1_key(group: &str, data_id: &str) -> String {
    match data_id.rsplit_once('.') {
        Some((stem, extension)) => format!("{group}.{stem}~{extension}.app"),
        None => format!("{group}.{data_id}.app"),
    }
}

/// Appends a config's line of `.meta.yml`, unless Nacos would refuse the file for it.
pub fn append_v1(text: &mut String, group: &str, data_id: &str, metadata: &Metadata) {
    let app_name = metadata.app_name.as_deref().unwrap_or_default();
    if !app_name.is_empty() && !app_name.contains(['=', '|', '\r', '\n']) {
        let _ = write!(text, "{}={app_name}\r\n", v1_key(group, data_id));
    }
}

/// Appends a config's item of `.metadata.yml`. Nacos needs a type, and passes over the fields
/// that it does not know as long as they are scalars.
pub fn append_v2(text: &mut String, group: &str, data_id: &str, metadata: &Metadata) {
    let config_type = metadata.config_type.or_else(|| ConfigType::from_extension(data_id));
    let mut fields = vec![("dataId", data_id), ("group", group)];
    fields.push(("type", config_type.unwrap_or_default().as_str()));
    fields.extend(metadata.params().filter_map(|(name, value)| match name {
        _ if value.is_empty() => None,
        "type" => None,
        "config_tags" => Some(("configTags", value)),
        _ => Some((name, value)),
    }));
    fields.sort_unstable();
    for (index, (name, value)) in fields.into_iter().enumerate() {
        let _ = write!(text, "{} {name}: ", if index == 0 { '-' } else { ' ' });
        append_scalar(text, value);
        text.push('\n');
    }
}

/// The whole of `.metadata.yml`, from what [`append_v2`] gathered.
pub fn finish_v2(items: &str) -> String {
    if items.is_empty() { "metadata: []\n".into() } else { format!("metadata:\n{items}") }
}

/// yaml-rust2's emitter leaves characters bare that Nacos's older YAML 1.1 parser refuses or folds.
fn append_scalar(text: &mut String, value: &str) {
    const KEYWORDS: [&str; 9] = ["null", "true", "false", "yes", "no", "on", "off", "y", "n"];
    let is_word = value.starts_with(|c: char| c.is_ascii_alphabetic())
        && value.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.'))
        && !KEYWORDS.iter().any(|keyword| value.eq_ignore_ascii_case(keyword));
    if is_word {
        return text.push_str(value);
    }
    text.push('"');
    for c in value.chars() {
        match c {
            '"' | '\\' => text.extend(['\\', c]),
            ' '..='~'
            | '\u{a1}'..='\u{2027}'
            | '\u{2030}'..='\u{d7ff}'
            | '\u{ff01}'..='\u{ffee}' => {
                text.push(c);
            }
            _ => _ = write!(text, "\\U{:08x}", u32::from(c)),
        }
    }
    text.push('"');
}
