//! Keeps files current for programs that know nothing of Nacos.
//!
//! ```
//! # #[cfg(feature = "server")] {
//! # let address = "127.0.0.1:0".parse()?;
//! # let server = tinacos::server::Server::builder().listen(address).in_memory().start()?;
//! # let client = tinacos::client::Client::builder(server.address()).snapshots(false).build()?;
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("start.sh");
//! use tinacos::sync::FileSync;
//!
//! client.publish("start.sh", "exec pump --rpm 1200")?;
//! let report = FileSync::new(&client)
//!     .file(client.key("start.sh")?, &path)
//!     .check(r#"sh -n "$TINACOS_FILE""#)
//!     .exec("echo time to restart")
//!     .run_once()?; // or `run`, which follows every change
//! assert!(report.reloaded);
//! assert_eq!(std::fs::read_to_string(path)?, "exec pump --rpm 1200");
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Inside, `follow` decides when to act, and `agent` replaces the files and runs the commands.

mod agent;
mod error;
mod follow;
mod inbox;
mod place;
mod shell;
mod target;

use std::path::PathBuf;
use std::time::Duration;

use crossbeam_channel::Receiver;

use self::agent::Agent;
pub use self::error::Error;
pub use self::shell::CommandError;
use self::shell::Stop;
use crate::Key;
use crate::client::Client;

/// Which configs go to which files, and the commands around a change.
///
/// A file is replaced whole or not at all, keeps its mode and owner, and is never removed.
/// The client's cache folder keeps a copy of each, from which a missing file is restored while
/// the server is down or its content fails the check.
#[must_use]
pub struct FileSync {
    client: Client,
    files: Vec<(Key, PathBuf)>,
    check: Option<String>,
    exec: Option<String>,
    mode: u32,
    timeout: Duration,
    settle: Duration,
    stop: Stop,
}

/// What [`FileSync::run_once`] did. With no errors, every file is current and no reload is owed.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// The files that were written.
    pub written: Vec<PathBuf>,
    /// Whether the reload command ran and succeeded.
    pub reloaded: bool,
    /// What went wrong. A failure with one file does not hold up the others.
    pub errors: Vec<Error>,
}

impl FileSync {
    /// A sync with no files and no commands.
    pub fn new(client: &Client) -> Self {
        Self {
            client: client.clone(),
            files: Vec::new(),
            check: None,
            exec: None,
            mode: 0o600,
            timeout: Duration::from_secs(30),
            settle: Duration::from_millis(500),
            stop: Stop::on(crossbeam_channel::never()),
        }
    }

    /// Keeps the file at `path` equal to the config `key`.
    ///
    /// Symbolic links are followed, but another user's only into that user's own files.
    pub fn file(mut self, key: Key, path: impl Into<PathBuf>) -> Self {
        self.files.push((key, path.into()));
        self
    }

    /// A command for `sh -c` that must succeed before a file is replaced.
    ///
    /// `TINACOS_FILE` is the candidate and `TINACOS_TARGET` the file that it would replace.
    /// `TINACOS_NAMESPACE`, `TINACOS_GROUP` and `TINACOS_DATA_ID` name the config.
    pub fn check(mut self, command: impl Into<String>) -> Self {
        self.check = Some(command.into());
        self
    }

    /// A command for `sh -c` that runs once all files of a burst of changes are in place.
    ///
    /// It is owed until it succeeds, even across a crash.
    pub fn exec(mut self, command: impl Into<String>) -> Self {
        self.exec = Some(command.into());
        self
    }

    /// The permissions of files that do not exist yet. The default is `0o600`.
    pub fn mode(self, mode: u32) -> Self {
        Self { mode, ..self }
    }

    /// How long a command may run before it and its children are killed. The default is 30 s.
    pub fn command_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The quiet time that ends a burst of changes. The default is 500 ms.
    ///
    /// A burst that never ends is acted on after ten times as long.
    pub fn settle(self, settle: Duration) -> Self {
        Self { settle: settle.min(Duration::from_secs(86_400)), ..self }
    }

    /// Ends the run, and kills a running command, when `stop` gets a message or is disconnected.
    pub fn stop_on(self, stop: Receiver<()>) -> Self {
        Self { stop: Stop::on(stop), ..self }
    }

    /// Follows the configs until it is [stopped](Self::stop_on).
    ///
    /// It fails if it cannot watch at all. Other errors are logged and tried again.
    pub fn run(self) -> Result<(), Error> {
        follow::run(Agent::new(&self)?)
    }

    /// Brings the files up to date and runs a reload that is owed, trying each once.
    pub fn run_once(self) -> Result<Report, Error> {
        let mut agent = Agent::new(&self)?;
        let pass = agent.update((0..self.files.len()).map(|file| (file, None)).collect());
        let mut report = Report {
            written: pass.written.iter().map(|&file| self.files[file].1.clone()).collect(),
            reloaded: false,
            errors: pass.failed.into_values().collect(),
        };
        if self.stop.is_requested() {
            report.errors.push(Error::Stopped);
        } else if agent.owes_reload() {
            report.reloaded = agent.reload().map_err(|error| report.errors.push(error)).is_ok();
        }
        Ok(report)
    }
}
