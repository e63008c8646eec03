use crate::Key;
use crate::client::{Config, Error, Source};
use crate::format::{self, KeyChange, SyntaxError};

/// What a watcher is told.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Event {
    /// The config has a new value.
    Changed {
        /// The value that this watcher had, if any.
        old: Option<Config>,
        /// The value now.
        new: Config,
    },
    /// The server has no such config any more.
    Deleted {
        /// The value that this watcher had.
        old: Config,
    },
    /// The config cannot be followed: it is refused, or its failover file or a filter fails.
    ///
    /// The watch goes on, and the last value stands. An outage is no event; see
    /// [`Client::status`](crate::client::Client::status).
    Failed {
        /// The config's name.
        key: Key,
        /// What is wrong.
        error: Error,
    },
}

impl Event {
    /// The config's name.
    pub fn key(&self) -> &Key {
        match self {
            Self::Changed { new: config, .. } | Self::Deleted { old: config } => config.key(),
            Self::Failed { key, .. } => key,
        }
    }

    /// The keys that were added, changed and removed, for properties, JSON and YAML.
    ///
    /// The contents are parsed by this call, so watchers that do not ask pay nothing.
    pub fn changes(&self) -> Result<Vec<KeyChange>, SyntaxError> {
        match self {
            Self::Changed { old, new } => {
                let old = old.as_ref().map(Config::content);
                format::changes(new.config_type(), old, Some(new.content()))
            }
            Self::Deleted { old } => format::changes(old.config_type(), Some(old.content()), None),
            Self::Failed { .. } => Ok(Vec::new()),
        }
    }
}

/// What is known of a watched key now. Unlike an [`Event`], it may repeat the last content.
#[derive(Debug, Clone)]
pub(crate) enum Update {
    /// A snapshot that the server confirms comes a second time, as [`Source::Server`].
    Value(Config),
    /// The server says that there is no such config, or none any more.
    Absent,
    /// The server confirms the md5 that a relay's watch has.
    Current,
    /// A failover file has gone, and nothing is known of what it hid.
    Unknown,
    /// See [`Event::Failed`]. Once that is over, one of the other updates follows.
    Failed(Error),
}

impl Update {
    /// Whether this is the value in force, and not just the last one known.
    pub(super) fn is_current(&self) -> bool {
        match self {
            Self::Value(config) => config.source() != Source::Snapshot,
            Self::Absent | Self::Current => true,
            Self::Unknown | Self::Failed(_) => false,
        }
    }

    /// The event for a watcher that has `last`, if this is news to it.
    pub(super) fn into_event(self, key: &Key, last: &mut Option<Config>) -> Option<Event> {
        match self {
            Self::Value(new) => {
                let old = last.replace(new.clone());
                let is_news = old.as_ref().is_none_or(|old| old.content() != new.content());
                is_news.then_some(Event::Changed { old, new })
            }
            Self::Absent => last.take().map(|old| Event::Deleted { old }),
            Self::Current | Self::Unknown => None,
            Self::Failed(error) => Some(Event::Failed { key: key.clone(), error }),
        }
    }
}
