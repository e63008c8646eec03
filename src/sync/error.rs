use std::path::PathBuf;
use std::{fmt, io};

use super::CommandError;
use crate::{Key, client};

/// Why a sync cannot start, or why a file is not current.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// The client cannot get a config.
    Client(Key, client::Error),
    /// The server has no such config.
    NotFound(Key),
    /// Two configs were given the same file.
    SharedFile(PathBuf),
    /// A file cannot be read or replaced.
    File(PathBuf, io::Error),
    /// The check did not pass this file's new content.
    Check(PathBuf, CommandError),
    /// The reload did not succeed, and is still owed.
    Reload(CommandError),
    /// The sync was told to stop before it was through.
    Stopped,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Client(key, error) => write!(f, "{key}: {error}"),
            Self::NotFound(key) => write!(f, "{key} does not exist; its file is left alone"),
            Self::SharedFile(path) => write!(f, "{} is named twice", path.display()),
            Self::File(path, error) => write!(f, "cannot write {}: {error}", path.display()),
            Self::Check(path, error) => {
                write!(f, "the check {error}; {} is left alone", path.display())
            }
            Self::Reload(error) => write!(f, "the reload command {error}; it is still owed"),
            Self::Stopped => f.write_str("stopped before all files were current"),
        }
    }
}

impl std::error::Error for Error {}
