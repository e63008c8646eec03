use std::path::{Path, PathBuf};
use std::{fmt, io};

/// Why an archive could not be read or written.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// The input is not a zip, or is cut short. The text says what was wrong with it.
    NotZip(String),
    /// The metadata file cannot be understood.
    Metadata {
        /// The metadata file.
        name: String,
        /// The line at fault, from 1.
        line: usize,
        /// What is wrong there.
        cause: String,
    },
    /// There is no config in it.
    Empty,
    /// A file, or all of them together, are past a limit.
    TooLarge {
        /// The file; `None` for the archive as a whole.
        name: Option<String>,
        /// The limit in bytes.
        limit: usize,
    },
    /// A file cannot be a config, or a config cannot be a file.
    Entry {
        /// Its path inside the archive.
        name: String,
        /// Why not, and what to do.
        cause: String,
    },
    /// Reading or writing failed.
    Io {
        /// The file or folder, unless it was the caller's own stream.
        path: Option<PathBuf>,
        /// The system's error.
        source: io::Error,
    },
}

impl Error {
    pub(super) fn entry(name: &str, cause: impl fmt::Display) -> Self {
        Self::Entry { name: name.to_owned(), cause: cause.to_string() }
    }

    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { path: Some(path.to_owned()), source }
    }
}

/// Names come from the archive, so they are quoted and escaped.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotZip(cause) => write!(f, "not a zip file, or a damaged one ({cause})"),
            Self::Metadata { name, line, cause } => write!(f, "{name:?}, line {line}: {cause}"),
            Self::Empty => f.write_str("no configs found; each is a file GROUP/dataId"),
            Self::TooLarge { name: Some(name), limit } => {
                write!(f, "{name:?} is over the limit of {} MiB", limit >> 20)
            }
            Self::TooLarge { name: None, limit } => {
                write!(
                    f,
                    "the files add up to over {} MiB; share them out among several imports",
                    limit >> 20
                )
            }
            Self::Entry { name, cause } => write!(f, "{name:?}: {cause}"),
            Self::Io { path: Some(path), source } => write!(f, "{path:?}: {source}"),
            Self::Io { path: None, source } => source.fmt(f),
        }
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(source: io::Error) -> Self {
        Self::Io { path: None, source }
    }
}
