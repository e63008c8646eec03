//! The one write path. A single thread commits all that is waiting as one transaction, updates
//! what is served, and only then answers.

use std::time::Instant;

use crossbeam_channel::{Receiver, SendError};

use super::Catalog;
use crate::protocol::Key;
use crate::server::error::{Error, Result};
use crate::server::store::Transaction;
use crate::server::threads::contained;

/// Edits in one transaction.
const BATCH: usize = 512;
/// Jobs that may wait for the writer.
const QUEUE: usize = 20_000;

/// `None` stops the writer.
pub(super) type Job = Option<Box<dyn Edit>>;

pub(super) trait Edit: Send {
    /// The key that it is likely to write.
    fn key(&self) -> Option<&Key>;
    /// An error here rolls back the whole batch.
    fn run(&mut self, tx: &mut Transaction) -> Result<()>;
    fn finish(self: Box<Self>, commit: Result<()>);
}

struct Submitted<F, T, D> {
    key: Option<Key>,
    edit: Option<F>,
    result: Option<Result<T>>,
    done: D,
}

impl<F, T, D> Edit for Submitted<F, T, D>
where
    F: FnOnce(&mut Transaction) -> Result<T> + Send,
    T: Send,
    D: FnOnce(Result<T>) + Send,
{
    fn key(&self) -> Option<&Key> {
        self.key.as_ref()
    }

    fn run(&mut self, tx: &mut Transaction) -> Result<()> {
        let before = tx.revision();
        let Some(edit) = self.edit.take() else { return Ok(()) };
        let panicked = || Err(Error::Store("a change panicked".into()));
        match contained(|| edit(tx)).unwrap_or_else(panicked) {
            Err(error) if tx.revision() != before || matches!(error, Error::Store(_)) => {
                return Err(error);
            }
            result => self.result = Some(result),
        }
        Ok(())
    }

    fn finish(self: Box<Self>, commit: Result<()>) {
        (self.done)(commit.and(self.result.unwrap_or_else(|| Err(Error::stopping()))));
    }
}

impl Catalog {
    /// Queues `edit`. `done` is called once its changes are durable and served, or have failed.
    pub fn submit<T: Send + 'static>(
        &self,
        edit: impl FnOnce(&mut Transaction) -> Result<T> + Send + 'static,
        done: impl FnOnce(Result<T>) + Send + 'static,
    ) {
        self.submit_about(None, edit, done);
    }

    /// Like [`submit`](Self::submit). The keys of a batch are read together, which saves round trips.
    pub fn submit_about<T: Send + 'static>(
        &self,
        key: Option<Key>,
        edit: impl FnOnce(&mut Transaction) -> Result<T> + Send + 'static,
        done: impl FnOnce(Result<T>) + Send + 'static,
    ) {
        let job = Box::new(Submitted { key, edit: Some(edit), result: None, done });
        if let Err(error) = self.require_database() {
            job.finish(Err(error));
        } else if self.jobs.len() >= QUEUE {
            job.finish(Err(Error::Unavailable("too many writes are waiting for the store".into())));
        } else if let Err(SendError(Some(job))) = self.jobs.send(Some(job)) {
            job.finish(Err(Error::stopping()));
        }
    }

    /// Like [`submit`](Self::submit), but waits.
    pub fn commit<T: Send + 'static>(
        &self,
        edit: impl FnOnce(&mut Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        self.submit(edit, move |result| drop(sender.send(result)));
        receiver.recv().unwrap_or_else(|_| Err(Error::stopping()))
    }

    /// `tell` is called after each of this server's commits, and must not block.
    pub fn after_commits(&self, tell: impl Fn() + Send + Sync + 'static) {
        let _ = self.after_commit.set(Box::new(tell));
    }

    pub(super) fn run_writer(&self, jobs: &Receiver<Job>) {
        let mut stop = false;
        while !stop && let Ok(first) = jobs.recv() {
            let waiting = [first].into_iter().chain(jobs.try_iter().take(BATCH));
            let mut batch: Vec<_> =
                waiting.inspect(|job| stop |= job.is_none()).flatten().collect();
            if batch.is_empty() {
                continue;
            }
            let result = self.run_batch(&mut batch);
            for edit in batch {
                let result = result.as_ref().map_err(|error| Error::Unavailable(error.to_string()));
                contained(|| edit.finish(result.copied()));
            }
        }
        jobs.try_iter().flatten().for_each(|edit| edit.finish(Err(Error::stopping())));
    }

    fn run_batch(&self, batch: &mut [Box<dyn Edit>]) -> Result<()> {
        self.require_database()?;
        let started = Instant::now();
        let outcome = self.store.transact(self.revision(), |tx| {
            tx.read_ahead(batch.iter().filter_map(|edit| edit.key()))?;
            batch.iter_mut().try_for_each(|edit| edit.run(tx))
        });
        self.metrics.commits.observe(started.elapsed());
        let result = outcome.and_then(|outcome| self.follow(outcome));
        if let (Ok(()), Some(tell)) = (&result, self.after_commit.get()) {
            tell();
        }
        self.set_problem(result.as_ref().err());
        result
    }
}
