//! Named threads, and pools for work that must stay off the HTTP workers.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{self, JoinHandle};

use crossbeam_channel::Sender;

use super::error::{Error, Result};

const QUEUE: usize = 10_000;

pub(crate) fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    // Boxed, so that the program holds one copy of the code that starts a thread.
    let run: Box<dyn FnOnce() + Send> = Box::new(run);
    thread::Builder::new()
        .name(format!("tinacos-{name}"))
        .spawn(run)
        .map_err(Error::io("start a thread"))
}

/// Runs `work` so that a panic in it costs nothing else.
pub(crate) fn contained<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}

/// Its threads end when it is dropped.
pub(crate) struct Pool(Sender<Box<dyn FnOnce() + Send>>);

impl Pool {
    pub fn start(name: &str, threads: usize) -> Result<Self> {
        let (sender, queue) = crossbeam_channel::unbounded::<Box<dyn FnOnce() + Send>>();
        for queue in vec![queue; threads] {
            spawn(name, move || {
                for work in queue {
                    contained(work);
                }
            })?;
        }
        Ok(Self(sender))
    }

    /// Callers that can refuse their work ask this first.
    pub fn has_room(&self) -> bool {
        self.0.len() < QUEUE
    }

    pub fn run(&self, work: impl FnOnce() + Send + 'static) {
        // The threads outlive this sender.
        let _ = self.0.send(Box::new(work));
    }
}
