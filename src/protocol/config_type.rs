use std::fmt;
use std::str::FromStr;

use super::Invalid;

/// The format that a config says it is written in.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ConfigType {
    /// Anything else.
    #[default]
    Text,
    /// JSON.
    Json,
    /// XML.
    Xml,
    /// YAML.
    Yaml,
    /// HTML. It is still served as plain text.
    Html,
    /// Java properties.
    Properties,
    /// TOML. It is stored and served, but not parsed.
    Toml,
}

impl ConfigType {
    /// The type that a data id's extension suggests, if any.
    pub fn from_extension(data_id: &str) -> Option<Self> {
        data_id.rsplit_once('.')?.1.parse().ok()
    }

    /// The name on the wire.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Json => "json",
            Self::Xml => "xml",
            Self::Yaml => "yaml",
            Self::Html => "html",
            Self::Properties => "properties",
            Self::Toml => "toml",
        }
    }
}

impl fmt::Display for ConfigType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for ConfigType {
    type Err = Invalid;

    fn from_str(name: &str) -> Result<Self, Invalid> {
        Ok(match name.trim().to_ascii_lowercase().as_str() {
            "text" | "txt" | "unset" => Self::Text,
            "json" => Self::Json,
            "xml" => Self::Xml,
            "yaml" | "yml" => Self::Yaml,
            "html" | "htm" => Self::Html,
            "properties" => Self::Properties,
            "toml" => Self::Toml,
            _ => {
                let rule = "use text, json, xml, yaml, html, properties or toml";
                return Err(Invalid::value("type", name, rule));
            }
        })
    }
}

super::serde_as_text!(ConfigType);
