//! What client and server agree on: names, checksums, limits and wire formats. No I/O.

// What is hidden is a wire format, public for the tests and the fuzz targets.
#[doc(hidden)]
pub mod admin;
mod config_type;
pub(crate) mod form;
mod key;
pub mod limits;
#[doc(hidden)]
pub mod listen;
mod md5;
mod publish;
mod watches;
pub(crate) mod wire;

use std::fmt;

pub use self::config_type::ConfigType;
#[doc(hidden)]
pub use self::form::Params;
pub use self::key::{DEFAULT_GROUP, Key, normalize_namespace};
pub use self::md5::Md5;
pub use self::publish::{Expect, Metadata, Publish, Variant};

/// A name or value that breaks one of the protocol's rules. The text names the rule.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Invalid {
    /// Not of the form that the protocol allows.
    Malformed(String),
    /// Past one of the [`limits`].
    TooLarge(String),
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Malformed(cause) | Self::TooLarge(cause)) = self;
        f.write_str(cause)
    }
}

impl std::error::Error for Invalid {}

impl Invalid {
    /// Quotes the start of `value`, escaped, so that the message stays one short line.
    pub(crate) fn value(field: &str, value: &str, rule: &str) -> Self {
        let shown: String = value.chars().take(64).flat_map(char::escape_debug).collect();
        Self::Malformed(format!("invalid {field} : {shown} ({rule})"))
    }
}

/// Lengths count UTF-16 units, as they do in Nacos.
pub(crate) fn check_length(field: &str, value: &str, limit: usize) -> Result<(), Invalid> {
    if value.len() > limit && value.encode_utf16().nth(limit).is_some() {
        return Err(Invalid::Malformed(format!("too long {field}, over {limit}")));
    }
    Ok(())
}

/// Implements serde for a type through its `Display` and `FromStr`.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
use serde_as_text;
