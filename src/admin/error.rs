use std::fmt;

use crate::client;
use crate::protocol::Invalid;

/// Why an operator's call failed.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// The request failed as any of the client's can.
    Client(client::Error),
    /// The config, version, namespace, user or permission does not exist. The text says which.
    NotFound(String),
    /// The call needs a tinacos server, and this is another.
    NotTinacos,
    /// The change would break a rule. The text names it.
    Refused(String),
    /// The configs are too many bytes for one import. The text gives the limit.
    TooLarge(String),
    /// An import in parts failed after it had written some. Repeating it writes the rest.
    Unfinished(Box<Error>),
    /// The answer was not of the expected form. The text never quotes it.
    BadAnswer(String),
    /// A zip or a folder could not be read or written.
    #[cfg(feature = "archive")]
    Archive(crate::archive::Error),
    /// The server that was being copied failed, not the one being written.
    Source(Box<Error>),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Client(error) => error.fmt(f),
            Self::NotFound(cause) | Self::Refused(cause) | Self::TooLarge(cause) => {
                f.write_str(cause)
            }
            Self::Unfinished(error) => {
                write!(f, "only some configs were written, so repeat the import: {error}")
            }
            Self::NotTinacos => f.write_str("this needs a tinacos server, and that one is not"),
            Self::BadAnswer(cause) => write!(f, "unexpected answer from the server: {cause}"),
            #[cfg(feature = "archive")]
            Self::Archive(error) => error.fmt(f),
            Self::Source(error) => write!(f, "cannot read the source: {error}"),
        }
    }
}

impl std::error::Error for Error {}

impl From<client::Error> for Error {
    fn from(error: client::Error) -> Self {
        Self::Client(error)
    }
}

impl From<Invalid> for Error {
    fn from(error: Invalid) -> Self {
        Self::Client(error.into())
    }
}

#[cfg(feature = "archive")]
impl From<crate::archive::Error> for Error {
    fn from(error: crate::archive::Error) -> Self {
        Self::Archive(error)
    }
}
