use std::fmt;

use crate::Key;
use crate::client;
use crate::format::SyntaxError;

/// Why a live config cannot start, or why an update was not taken.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Error {
    /// The client cannot get the config.
    Client(client::Error),
    /// The server has no such config, or none any more.
    NotFound(Key),
    /// The content does not parse, or does not fit the type.
    Syntax(Key, SyntaxError),
    /// The [check](super::Builder::check) refused the value, with this reason.
    Rejected(Key, String),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Client(error) => error.fmt(f),
            Self::NotFound(key) => write!(f, "{key} does not exist"),
            Self::Syntax(key, error) => write!(f, "{key}, {error}"),
            Self::Rejected(key, reason) => write!(f, "{key} failed its check: {reason}"),
        }
    }
}

impl std::error::Error for Error {}

impl From<client::Error> for Error {
    fn from(error: client::Error) -> Self {
        Self::Client(error)
    }
}
