use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::{ConfigType, Key, Md5};

/// Where a value came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// A server sent or confirmed it.
    Server,
    /// The local copy of what a server sent earlier. It may be out of date.
    Snapshot,
    /// A file that an operator placed to override the server.
    Failover,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Server => "server",
            Self::Snapshot => "snapshot",
            Self::Failover => "failover file",
        })
    }
}

/// One value of a config. Cloning is cheap, and `Debug` leaves the content out.
#[derive(Clone)]
pub struct Config(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    key: Key,
    stored: Arc<str>,
    md5: Md5,
    config_type: ConfigType,
    beta: bool,
    source: Source,
    /// Nanoseconds since 1970.
    since: u64,
    /// Apart, because a client may hold tens of thousands of values that have none of it.
    secrecy: Option<Box<Secrecy>>,
}

#[derive(Clone, Default)]
struct Secrecy {
    data_key: Option<Box<str>>,
    /// What the filters made of the content. It never goes to disk.
    filtered: Option<String>,
}

fn nanos(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}

/// What a server says about a content.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Details {
    pub config_type: ConfigType,
    pub beta: bool,
    pub data_key: Option<Box<str>>,
}

impl Details {
    /// What can be told from the name alone.
    pub fn implied_by(key: &Key) -> Self {
        let config_type = ConfigType::from_extension(key.data_id()).unwrap_or_default();
        Self { config_type, ..Self::default() }
    }
}

impl Config {
    pub(super) fn new(
        key: Key,
        stored: Arc<str>,
        details: Details,
        source: Source,
        since: SystemTime,
    ) -> Self {
        let md5 = Md5::of(&*stored);
        let (config_type, since) = (ConfigType::Text, nanos(since));
        let inner =
            Inner { key, stored, md5, config_type, beta: false, source, since, secrecy: None };
        Self(inner.into()).with_details(details)
    }

    /// The config's name.
    pub fn key(&self) -> &Key {
        &self.0.key
    }

    /// The content, after any [filters](super::Filter).
    pub fn content(&self) -> &str {
        self.0
            .secrecy
            .as_ref()
            .and_then(|secrecy| secrecy.filtered.as_deref())
            .unwrap_or(&self.0.stored)
    }

    /// The checksum of the content as it is stored, which is what a compare-and-set names.
    pub fn md5(&self) -> Md5 {
        self.0.md5
    }

    /// The type that was published. Where that is plain text, the data id's extension decides.
    pub fn config_type(&self) -> ConfigType {
        match self.declared_type() {
            ConfigType::Text => Details::implied_by(self.key()).config_type,
            declared => declared,
        }
    }

    /// Whether this is a beta release.
    pub fn is_beta(&self) -> bool {
        self.0.beta
    }

    /// The key that a filter published with the content.
    pub fn encrypted_data_key(&self) -> Option<&str> {
        self.0.secrecy.as_ref()?.data_key.as_deref()
    }

    /// Where the value came from.
    pub fn source(&self) -> Source {
        self.0.source
    }

    /// The time since the server sent the value, or since its file was written, by the wall clock.
    pub fn age(&self) -> Duration {
        Duration::from_nanos(nanos(SystemTime::now()).saturating_sub(self.0.since))
    }

    /// The type exactly as the server gave it.
    pub(crate) fn declared_type(&self) -> ConfigType {
        self.0.config_type
    }

    /// The content before any filter.
    pub(crate) fn stored(&self) -> &Arc<str> {
        &self.0.stored
    }

    /// The details, with the type as [`Self::config_type`] gives it.
    pub(super) fn details(&self) -> Details {
        let data_key = self.encrypted_data_key().map(Into::into);
        Details { config_type: self.config_type(), beta: self.is_beta(), data_key }
    }

    pub(super) fn with_key(mut self, equal: &Key) -> Self {
        if let Some(inner) = Arc::get_mut(&mut self.0) {
            inner.key = equal.clone();
        }
        self
    }

    pub(super) fn with_details(mut self, details: Details) -> Self {
        let inner = Arc::make_mut(&mut self.0);
        (inner.config_type, inner.beta) = (details.config_type, details.beta);
        inner.secrecy =
            details.data_key.map(|key| Secrecy { data_key: Some(key), filtered: None }.into());
        self
    }

    pub(super) fn with_filtered(mut self, content: String) -> Self {
        Arc::make_mut(&mut self.0).secrecy.get_or_insert_default().filtered = Some(content);
        self
    }

    pub(super) fn into_snapshot(mut self) -> Self {
        Arc::make_mut(&mut self.0).source = Source::Snapshot;
        self
    }

    /// The same value, now that the server has called it current.
    pub(super) fn confirmed(mut self) -> Self {
        if self.source() != Source::Server {
            let inner = Arc::make_mut(&mut self.0);
            (inner.source, inner.since) = (Source::Server, nanos(SystemTime::now()));
        }
        self
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config")
            .field("key", self.key())
            .field("md5", &self.md5())
            .field("source", &self.source())
            .finish_non_exhaustive()
    }
}
