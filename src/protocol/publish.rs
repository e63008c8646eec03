use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::key::check_name;
use super::{ConfigType, Invalid, Md5, check_length, limits};

/// New content for a config, with its metadata, its audience and its precondition.
///
/// ```
/// use tinacos::{ConfigType, Md5, Publish};
///
/// let publish = Publish::new("port: 81").config_type(ConfigType::Yaml).if_md5(Md5::of("port: 80"));
/// assert!(publish.check().is_ok());
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Publish {
    /// The content, which is kept byte for byte.
    pub content: String,
    /// What is left unset here keeps its stored value.
    pub metadata: Metadata,
    /// Which of the config's variants is written.
    pub variant: Variant,
    /// The hosts that get a [`Variant::Beta`].
    pub beta_ips: Vec<IpAddr>,
    /// What that variant must hold now.
    pub expect: Option<Expect>,
}

impl Publish {
    /// Content for everyone, whatever the config holds now.
    pub fn new(content: impl Into<String>) -> Self {
        Self { content: content.into(), ..Self::default() }
    }

    /// Sets the type.
    pub fn config_type(mut self, config_type: ConfigType) -> Self {
        self.metadata.config_type = Some(config_type);
        self
    }

    /// Sets all the metadata, the type included.
    pub fn metadata(self, metadata: Metadata) -> Self {
        Self { metadata, ..self }
    }

    /// Releases the content to these hosts alone.
    pub fn beta(self, ips: impl IntoIterator<Item = IpAddr>) -> Self {
        let beta_ips = ips.into_iter().map(|ip| ip.to_canonical()).collect();
        Self { variant: Variant::Beta, beta_ips, ..self }
    }

    /// Releases the content to the clients that ask for this tag.
    pub fn tag(self, tag: impl Into<String>) -> Self {
        Self { variant: Variant::Tag(tag.into()), beta_ips: Vec::new(), ..self }
    }

    /// Compare-and-set: it is a conflict unless the present content has this md5.
    pub fn if_md5(self, md5: Md5) -> Self {
        Self { expect: Some(Expect::Md5(md5)), ..self }
    }

    /// It is a conflict if the config exists.
    pub fn if_absent(self) -> Self {
        Self { expect: Some(Expect::Absent), ..self }
    }

    /// Applies the protocol's rules. It does not parse the content.
    pub fn check(&self) -> Result<(), Invalid> {
        if self.content.len() > limits::CONTENT_BYTES {
            let limit = limits::CONTENT_BYTES;
            return Err(Invalid::TooLarge(format!("invalid content, over {limit} bytes")));
        }
        if self.content.trim_start().is_empty() {
            return Err(Invalid::Malformed("content is blank".into()));
        }
        if self.variant == Variant::Beta && !(1..=limits::BETA_IPS).contains(&self.beta_ips.len()) {
            let limit = limits::BETA_IPS;
            return Err(Invalid::Malformed(format!(
                "invalid betaIps : name 1 to {limit} addresses"
            )));
        }
        self.variant.check()?;
        self.metadata.check()
    }
}

impl From<&str> for Publish {
    fn from(content: &str) -> Self {
        Self::new(content)
    }
}

impl From<String> for Publish {
    fn from(content: String) -> Self {
        Self::new(content)
    }
}

/// Leaves the content out, since it may hold secrets.
impl fmt::Debug for Publish {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Publish")
            .field("bytes", &self.content.len())
            .field("variant", &self.variant)
            .field("expect", &self.expect)
            .finish_non_exhaustive()
    }
}

/// One of the contents that a config can have at the same time.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub enum Variant {
    /// What clients get unless another variant applies to them.
    #[default]
    Base,
    /// What the hosts of a beta release get.
    Beta,
    /// What clients that ask for this tag get.
    Tag(String),
}

impl Variant {
    /// Checks a tag's name.
    pub fn check(&self) -> Result<(), Invalid> {
        match self {
            Self::Tag(tag) => check_name("tag", tag, limits::TAG),
            Self::Base | Self::Beta => Ok(()),
        }
    }
}

/// The precondition of a compare-and-set. On the wire it is an md5 or the word `absent`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Expect {
    /// There is no content.
    Absent,
    /// The content has this md5.
    Md5(Md5),
}

impl fmt::Display for Expect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absent => f.write_str("absent"),
            Self::Md5(md5) => md5.fmt(f),
        }
    }
}

impl FromStr for Expect {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text == "absent" { Ok(Self::Absent) } else { text.parse().map(Self::Md5) }
    }
}

/// What Nacos keeps beside a config's content.
///
/// In a [`Publish`], `None` keeps the stored value and an empty string clears it. The exception is
/// `encrypted_data_key`, which belongs to one content and is never kept.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Metadata {
    /// The content's format.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub config_type: Option<ConfigType>,
    /// The application that owns the config.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app_name: Option<String>,
    /// A description.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub desc: Option<String>,
    /// Up to five labels for searching, separated by commas. Unrelated to [`Variant::Tag`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_tags: Option<String>,
    /// Free text: what the config is for.
    #[serde(rename = "use", skip_serializing_if = "Option::is_none")]
    pub usage: Option<String>,
    /// Free text: what the config affects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<String>,
    /// Free text: the content's schema.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<String>,
    /// The key with which a client's filter encrypted the content, itself encrypted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encrypted_data_key: Option<String>,
}

/// Lists the text fields with their parameter names and length limits, by `&` or by `&mut`.
macro_rules! text_fields {
    ($($metadata:tt)+) => {
        [
            ("appName", 128, $($metadata)+.app_name),
            ("desc", 128, $($metadata)+.desc),
            ("config_tags", 324, $($metadata)+.config_tags),
            ("use", 32, $($metadata)+.usage),
            ("effect", 32, $($metadata)+.effect),
            ("schema", 32_768, $($metadata)+.schema),
            ("encryptedDataKey", 4_096, $($metadata)+.encrypted_data_key),
        ]
    };
}

impl Metadata {
    /// The fields that are set, under their parameter names.
    pub(crate) fn params(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let texts = text_fields!(&self).into_iter();
        let config_type = self.config_type.map(|config_type| ("type", config_type.as_str()));
        texts.filter_map(|(name, _, value)| Some((name, value.as_deref()?))).chain(config_type)
    }

    /// The text fields, under their parameter names.
    #[cfg(feature = "server")]
    pub(crate) fn texts_mut(&mut self) -> [(&'static str, &mut Option<String>); 7] {
        text_fields!(&mut self).map(|(name, _, value)| (name, value))
    }

    fn check(&self) -> Result<(), Invalid> {
        for (name, limit, value) in text_fields!(&self) {
            check_length(name, value.as_deref().unwrap_or_default(), limit)?;
        }
        let labels = self.config_tags.as_deref().unwrap_or_default().split(',');
        if labels.clone().count() > 5 {
            return Err(Invalid::Malformed("too much config_tags, over 5".into()));
        }
        labels.into_iter().try_for_each(|label| check_length("config tag", label, 64))?;
        // It is sent back in a header.
        let data_key = self.encrypted_data_key.as_deref().unwrap_or_default();
        if !data_key.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic()) {
            return Err(Invalid::Malformed(
                "invalid encryptedDataKey : use printable ASCII".into(),
            ));
        }
        Ok(())
    }
}
