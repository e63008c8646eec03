use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use crate::Key;
use crate::protocol::{Invalid, wire};

/// Why a call failed, or why a watched config cannot be followed for now.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Error {
    /// A name or value breaks the protocol's rules. Nothing was sent.
    Invalid(Invalid),
    /// The client's settings cannot work, or the system refused it a thread.
    Setup(String),
    /// No server gave a usable answer. A write may still have been made.
    Unreachable {
        /// The server that was tried last.
        server: String,
        /// What happened there.
        cause: String,
    },
    /// The server did not accept the user name and password.
    Login {
        /// The user name.
        user: String,
        /// The server's reason.
        message: String,
    },
    /// The server refused the request (403).
    Forbidden {
        /// The server's reason.
        message: String,
        /// The keys that it refused, if it named them.
        refused: Vec<Key>,
    },
    /// A compare-and-set lost, or the write clashes with what the server holds.
    Conflict(String),
    /// The server would ignore a beta, a tag or a precondition, so the write was not sent.
    Unsupported(String),
    /// Any other error status.
    Server {
        /// The HTTP status.
        status: u16,
        /// The server's reason.
        message: String,
    },
    /// A failover file exists but cannot be used.
    Failover {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// A [`Filter`](super::Filter) failed.
    Filter(Arc<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// Whether this is the server's own word that there is no such config. Another 404 is not.
    pub(crate) fn is_absence(&self) -> bool {
        matches!(self, Self::Server { status: 404, message } if message == wire::NOT_FOUND)
    }

    /// Whether the request got no verdict, so that another server or a snapshot may stand in.
    pub(crate) fn is_outage(&self) -> bool {
        match self {
            Self::Unreachable { .. } => true,
            Self::Server { status, .. } => {
                matches!(status, 404 | 408 | 409 | 429 | 500..) && !self.is_absence()
            }
            _ => false,
        }
    }

    /// Whether the server knows the user, and a new login would change nothing.
    pub(crate) fn is_lack_of_permission(&self) -> bool {
        matches!(self, Self::Forbidden { message, .. } if message.starts_with(wire::LACKS_RIGHT))
    }

    pub(super) fn no_thread(cause: std::io::Error) -> Self {
        Self::Setup(format!("cannot start a thread: {cause}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(invalid) => invalid.fmt(f),
            Self::Setup(cause) | Self::Unsupported(cause) => f.write_str(cause),
            Self::Unreachable { server, cause } => write!(f, "cannot reach {server}: {cause}"),
            Self::Login { user, message } => {
                write!(f, "cannot log in as {user}; check the name and password ({message})")
            }
            Self::Forbidden { message, .. } => write!(f, "the server refused: {message}"),
            Self::Conflict(message) => write!(f, "conflict: {message}"),
            Self::Server { status, message } => {
                write!(f, "the server answered {status}: {message}")
            }
            Self::Failover { path, cause } => {
                write!(f, "cannot use the failover file {}: {cause}", path.display())
            }
            Self::Filter(cause) => write!(f, "a filter failed: {cause}"),
        }
    }
}

impl std::error::Error for Error {}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Self {
        Self::Invalid(invalid)
    }
}
