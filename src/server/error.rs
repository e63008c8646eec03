use std::path::PathBuf;
use std::{fmt, io};

use crate::archive;
use crate::format::SyntaxError;
use crate::protocol::{Invalid, Key};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why the server did not start, or did not do what was asked.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// A name or value breaks one of the protocol's rules.
    Invalid(Invalid),
    /// The server validates content, and this content does not parse.
    Syntax(Key, SyntaxError),
    /// What was named does not exist.
    NotFound(String),
    /// A compare-and-set lost, or something else stands in the way of the change.
    Conflict(String),
    /// The caller may not do this.
    Forbidden(String),
    /// The caller's address has failed too many logins.
    Throttled,
    /// This server is a mirror of the one named, where changes must be made.
    Mirror(String),
    /// It cannot be done now, but may work later.
    Unavailable(String),
    /// The database failed; for instance, the disk is full.
    Store(String),
    /// The store cannot be trusted. It was left as it is.
    Damaged(String),
    /// A later version of tinacos wrote the store, in this format. It was left as it is.
    NewerFormat(u64),
    /// Another server uses this data folder.
    InUse(PathBuf),
    /// The settings cannot work.
    Settings(String),
    /// The operating system refused what the text describes.
    Io(String, io::Error),
}

impl Error {
    pub(crate) fn malformed(cause: impl fmt::Display) -> Self {
        Self::Invalid(Invalid::Malformed(cause.to_string()))
    }

    pub(crate) fn stopping() -> Self {
        Self::Unavailable("the server is stopping".into())
    }

    /// For `map_err`: `action` completes "cannot …".
    pub(crate) fn io(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::Io(action.into(), cause)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(invalid) => invalid.fmt(f),
            Self::Syntax(key, error) => write!(f, "{key} does not parse: {error}"),
            Self::NotFound(cause)
            | Self::Conflict(cause)
            | Self::Forbidden(cause)
            | Self::Unavailable(cause)
            | Self::Settings(cause) => f.write_str(cause),
            Self::Throttled => {
                f.write_str("too many failed logins from this address; wait a minute")
            }
            Self::Mirror(upstream) => {
                write!(f, "this server is a mirror; make changes at {upstream}")
            }
            Self::Store(cause) => write!(f, "the store failed: {cause}"),
            Self::Damaged(cause) => write!(f, "the store is damaged ({cause}); restore a backup"),
            Self::NewerFormat(format) => {
                write!(f, "the store has format {format}, which needs a newer tinacos")
            }
            Self::InUse(folder) => {
                write!(f, "another tinacos server is using {}; stop it first", folder.display())
            }
            Self::Io(action, cause) => write!(f, "cannot {action}: {cause}"),
        }
    }
}

impl std::error::Error for Error {}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Self {
        Self::Invalid(invalid)
    }
}

impl From<archive::Error> for Error {
    fn from(error: archive::Error) -> Self {
        Self::Invalid(match error {
            archive::Error::TooLarge { .. } => Invalid::TooLarge(error.to_string()),
            _ => Invalid::Malformed(error.to_string()),
        })
    }
}
