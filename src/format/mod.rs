//! Checks, compares and deserializes properties, JSON and YAML, and checks XML. No I/O.
//!
//! YAML needs the feature `yaml` and XML the feature `xml`. A byte order mark and CRLF line ends
//! make no difference anywhere.

mod changes;
mod error;
mod json;
mod properties;
mod tree;
mod typed;
#[cfg(feature = "xml")]
mod xml;
#[cfg(feature = "yaml")]
mod yaml;
#[cfg(feature = "yaml")]
pub(crate) mod yaml_events;

use serde::de::DeserializeOwned;

pub use self::changes::KeyChange;
pub use self::error::SyntaxError;
use self::error::{Fault, Place};
use self::tree::{Keep, Node, Value};
use crate::ConfigType;

/// Checks that `content` parses, and that no JSON or YAML mapping repeats a key.
///
/// Types that this build has no parser for pass. Content that is built to exhaust a parser, such
/// as nesting past 100 levels or an alias or entity bomb, is refused.
///
/// ```
/// use tinacos::{ConfigType, format};
///
/// let error = format::check(ConfigType::Json, "{\"a\": 1,\n \"a\": 2}").unwrap_err();
/// assert_eq!(error.to_string(), "line 2, column 2: duplicate key \"a\"");
/// ```
pub fn check(config_type: ConfigType, content: &str) -> Result<(), SyntaxError> {
    with_text(content, |text| match config_type {
        #[cfg(feature = "xml")]
        ConfigType::Xml => xml::check(text),
        _ => read(config_type, text, Keep::Nothing).transpose().map(drop),
    })
}

/// The keys that were added, changed or removed from `old` to `new`, sorted by key.
///
/// `None` is a config that does not exist. Nested keys read `a.b[0].c`. A key that occurs again,
/// as in a later YAML document, reads `a.b#2`. Types without keys give no changes.
///
/// ```
/// use tinacos::{ConfigType, format};
///
/// let changes = format::changes(ConfigType::Properties, Some("a=1\nb=2"), Some("a=1\nb=3"))?;
/// assert_eq!((changes[0].key.as_str(), changes[0].new.as_deref()), ("b", Some("3")));
/// # Ok::<(), format::SyntaxError>(())
/// ```
pub fn changes(
    config_type: ConfigType,
    old: Option<&str>,
    new: Option<&str>,
) -> Result<Vec<KeyChange>, SyntaxError> {
    let flatten = |content| {
        with_text(content, |text| {
            let documents = read(config_type, text, Keep::Everything).transpose()?;
            changes::flatten(&documents.unwrap_or_default())
        })
    };
    let (old, new) = (old.map(flatten).transpose()?, new.map(flatten).transpose()?);
    Ok(changes::between(old.unwrap_or_default(), new.unwrap_or_default()))
}

/// Deserializes properties, JSON or one YAML document.
///
/// Values convert to the type that the target asks for. Dotted keys nest, and `a[0]` or
/// comma-separated text makes a list.
///
/// ```
/// use tinacos::{ConfigType, format};
///
/// #[derive(serde::Deserialize)]
/// struct Settings { pin: String, db: Db }
/// #[derive(serde::Deserialize)]
/// struct Db { ports: Vec<u16> }
///
/// let settings: Settings = format::parse(ConfigType::Properties, "pin=007\ndb.ports[0]=8080")?;
/// assert_eq!((settings.pin.as_str(), settings.db.ports), ("007", vec![8080]));
/// # Ok::<(), format::SyntaxError>(())
/// ```
pub fn parse<T: DeserializeOwned>(
    config_type: ConfigType,
    content: &str,
) -> Result<T, SyntaxError> {
    with_text(content, |text| {
        let Some(documents) = read(config_type, text, Keep::Everything).transpose()? else {
            let message = match config_type {
                ConfigType::Yaml => "reading YAML needs the feature `yaml` of tinacos".to_owned(),
                other => format!("type {other} has no keys to read; use properties, json or yaml"),
            };
            return Err(Fault::new(Place::START, message));
        };
        let empty = Node { place: Place::START, value: Value::Null };
        let mut filled = documents.iter().filter(|root| !matches!(root.value, Value::Null));
        let root = filled.next().unwrap_or(&empty);
        // Documents are often alternatives, one per profile, so merging them would be a guess.
        if let Some(second) = filled.next() {
            return Err(Fault::new(second.place, "expected one YAML document, found a second"));
        }
        typed::deserialize(root, config_type == ConfigType::Properties)
    })
}

/// Runs `job` on the text after any byte order mark, and gives its fault a line and a column.
fn with_text<T>(
    content: &str,
    job: impl FnOnce(&str) -> Result<T, Fault>,
) -> Result<T, SyntaxError> {
    let text = content.strip_prefix('\u{feff}').unwrap_or(content);
    job(text).map_err(|fault| fault.in_text(text))
}

/// The root of each document, or `None` for a type that has no keys.
fn read(config_type: ConfigType, text: &str, keep: Keep) -> Option<Result<Vec<Node>, Fault>> {
    match config_type {
        ConfigType::Properties => Some(properties::read(text, keep).map(|root| vec![root])),
        ConfigType::Json => Some(json::read(text, keep).map(|root| vec![root])),
        #[cfg(feature = "yaml")]
        ConfigType::Yaml => Some(yaml::read(text, keep)),
        _ => None,
    }
}
