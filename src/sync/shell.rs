//! Runs the user's commands, for a bounded time.

use std::cell::Cell;
use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{fmt, io};

use crossbeam_channel::{Receiver, TryRecvError};

use crate::os;

/// How often a running command is looked at. Only its parent can kill it without a race.
const GLANCE: Duration = Duration::from_millis(5);

/// Why a check or reload command did not succeed.
#[derive(Debug)]
#[non_exhaustive]
pub enum CommandError {
    /// `sh` could not be run.
    Start(io::Error),
    /// It ended with a failure.
    Failed(ExitStatus),
    /// It was killed after this long, together with its children.
    TimedOut(Duration),
    /// It was killed because the sync was told to stop.
    Stopped,
}

impl fmt::Display for CommandError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Start(error) => write!(f, "could not be run: {error}"),
            Self::Failed(status) => write!(f, "failed ({status})"),
            Self::TimedOut(limit) => write!(f, "timed out after {limit:?} and was killed"),
            Self::Stopped => f.write_str("was interrupted"),
        }
    }
}

impl std::error::Error for CommandError {}

/// Remembers a request to stop, which its channel delivers only once.
pub(super) struct Stop {
    pub channel: Receiver<()>,
    seen: Cell<bool>,
}

impl Stop {
    pub fn on(channel: Receiver<()>) -> Self {
        Self { channel, seen: Cell::new(false) }
    }

    pub fn is_requested(&self) -> bool {
        self.seen.set(self.seen.get() || self.channel.try_recv() != Err(TryRecvError::Empty));
        self.seen.get()
    }
}

pub(super) fn run(
    script: &str,
    variables: &[(&str, &OsStr)],
    timeout: Duration,
    stop: &Stop,
) -> Result<(), CommandError> {
    let mut child = Command::new("sh")
        .args(["-c", script])
        .env_remove("TINACOS_PASSWORD")
        .envs(variables.iter().copied())
        .stdin(Stdio::null())
        .process_group(0)
        .spawn()
        .map_err(CommandError::Start)?;
    let started = Instant::now();
    let cause = loop {
        match child.try_wait().map_err(CommandError::Start)? {
            Some(status) if status.success() => return Ok(()),
            Some(status) => return Err(CommandError::Failed(status)),
            None if stop.is_requested() => break CommandError::Stopped,
            None if started.elapsed() >= timeout => break CommandError::TimedOut(timeout),
            None => std::thread::sleep(GLANCE),
        }
    };
    os::kill_process_group(child.id());
    // A command that became another user outlives the kill, and must not hold up the sync.
    let _ = std::thread::Builder::new().name("tinacos-reap".into()).spawn(move || child.wait());
    Err(cause)
}
