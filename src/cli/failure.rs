//! How a command ends when it does not succeed.

use std::fmt::Display;
use std::process::ExitCode;

use tinacos::protocol::Invalid;
use tinacos::{admin, client};

use crate::output;

pub type Outcome<T = ()> = Result<T, Failure>;

#[derive(Debug)]
pub enum Failure {
    /// Exit status 1.
    NotFound(String),
    /// Exit status 2.
    Error(String),
    /// The reader has seen enough, as in `tinacos list | head`. That is no fault.
    ClosedPipe,
}

impl Failure {
    pub fn new(cause: impl Display) -> Self {
        Self::Error(cause.to_string())
    }

    /// Adds a line that says what to do.
    pub fn hint(mut self, advice: impl Display) -> Self {
        if let Self::NotFound(text) | Self::Error(text) = &mut self {
            *text += &format!("\nhint: {advice}");
        }
        self
    }

    pub fn report(self) -> ExitCode {
        let (text, status) = match self {
            Self::NotFound(text) => (format!("not found: {text}"), 1),
            Self::Error(text) => (format!("error: {text}"), 2),
            Self::ClosedPipe => return ExitCode::SUCCESS,
        };
        output::remark(text);
        ExitCode::from(status)
    }

    /// `flags` is how the flags for the server at fault begin.
    fn of_client(error: &client::Error, flags: &str) -> Self {
        let failure = Self::new(error);
        match error {
            client::Error::Unreachable { cause, .. } if cause.contains("UnknownIssuer") => {
                failure.hint(format!("name the certificate's issuer with {flags}ca-cert FILE"))
            }
            client::Error::Unreachable { cause, .. } if cause.contains("CaUsedAsEndEntity") => {
                failure.hint(
                    "the certificate is marked as a CA; make it with basicConstraints=CA:FALSE",
                )
            }
            client::Error::Unreachable { cause, .. } if cause.contains("certificate") => failure,
            client::Error::Unreachable { cause, .. } if cause.contains("http parse fail") => {
                failure.hint("if that server speaks TLS, name it as https://HOST:PORT")
            }
            client::Error::Unreachable { .. } if flags == "--" => failure
                .hint("start a server with `tinacos serve`, or name one with --server HOST:PORT"),
            client::Error::Forbidden { message, .. } if message.starts_with("authorization") => {
                failure.hint("an admin can allow it with `tinacos user grant`")
            }
            client::Error::Forbidden { message, .. } if message.starts_with("unknown user") => {
                failure.hint(format!("it needs a login; pass {flags}user NAME"))
            }
            _ => failure,
        }
    }
}

impl From<client::Error> for Failure {
    fn from(error: client::Error) -> Self {
        Self::of_client(&error, "--")
    }
}

impl From<admin::Error> for Failure {
    fn from(error: admin::Error) -> Self {
        match error {
            admin::Error::Client(error) => error.into(),
            admin::Error::NotFound(text) => Self::NotFound(text),
            admin::Error::NotTinacos => Self::new(error).hint(
                "check --server; get, publish, remove, watch and namespace work on Nacos too",
            ),
            admin::Error::TooLarge(_) => Self::new(error)
                .hint("nothing was written; pass --in-parts, or import one --group at a time"),
            admin::Error::Source(cause) => {
                let failure = match *cause {
                    admin::Error::Client(error) => Self::of_client(&error, "--from-"),
                    admin::Error::NotTinacos => Self::new("it has no Nacos API at that address"),
                    other => Self::new(other),
                };
                let Self::Error(text) = failure else { return failure };
                Self::new(format!("cannot read the source: {text}"))
            }
            other => Self::new(other),
        }
    }
}

impl From<Invalid> for Failure {
    fn from(error: Invalid) -> Self {
        Self::new(error)
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::new(error)
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::new(error)
    }
}
