//! The one write path. A single thread commits all that is waiting as one transaction, updates
//! what is served, and only then answers.

use std::time::Instant;

use crossbeam_channel::Receiver;

use super::Catalog;
use crate::server::error::{Error, Result};
use crate::server::store::{Outcome, Transaction};
use crate::server::threads::contained;

/// Edits in one transaction.
const BATCH: usize = 512;
/// Jobs that may wait for the writer.
const QUEUE: usize = 20_000;

pub(super) enum Job {
    Edit(Box<dyn Edit>),
    /// Told how it went, after all that the store had when it was queued is being served.
    CatchUp(Box<dyn FnOnce(Result<()>) + Send>),
    Stop,
}

pub(super) trait Edit: Send {
    /// An error here rolls back the whole batch.
    fn run(&mut self, tx: &mut Transaction) -> Result<()>;
    fn finish(self: Box<Self>, commit: Result<()>);
}

struct Submitted<F, T, D> {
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
        self.enqueue(Job::Edit(Box::new(Submitted { edit: Some(edit), result: None, done })));
    }

    /// Like [`submit`](Self::submit), but waits.
    pub fn commit<T: Send + 'static>(
        &self,
        edit: impl FnOnce(&mut Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        wait(|done| self.submit(edit, done))
    }

    /// Reads what other nodes have written, once for all who wait, and then calls `done`.
    pub fn catch_up(&self, done: impl FnOnce(Result<()>) + Send + 'static) {
        self.enqueue(Job::CatchUp(Box::new(done)));
    }

    fn enqueue(&self, job: Job) {
        if self.jobs.len() >= QUEUE {
            job.finish(Err(Error::Unavailable(
                "too many requests are waiting for the store".into(),
            )));
        } else if let Err(refused) = self.jobs.send(job) {
            refused.0.finish(Err(Error::stopping()));
        }
    }

    pub(super) fn run_writer(&self, jobs: &Receiver<Job>) {
        while let Ok(first) = jobs.recv() {
            let mut batch: Vec<Job> =
                [first].into_iter().chain(jobs.try_iter().take(BATCH)).collect();
            let mut stop = batch.iter().any(|job| matches!(job, Job::Stop));
            let result = self.run_batch(&mut batch);
            if result.is_err() && self.store.is_shared() {
                // Those who queued during a timeout should not each wait for another.
                batch.extend(jobs.try_iter());
                stop |= batch.iter().any(|job| matches!(job, Job::Stop));
            }
            for job in batch {
                let result = result.as_ref().map_err(|error| Error::Unavailable(error.to_string()));
                contained(|| job.finish(result.copied()));
            }
            if stop {
                return jobs.try_iter().for_each(|job| job.finish(Err(Error::stopping())));
            }
        }
    }

    fn run_batch(&self, batch: &mut [Job]) -> Result<()> {
        let started = Instant::now();
        let writes = batch.iter().any(|job| matches!(job, Job::Edit(_)));
        let outcome = if writes {
            let outcome = self.store.transact(self.revision(), |tx| {
                batch.iter_mut().try_for_each(|job| match job {
                    Job::Edit(edit) => edit.run(tx),
                    _ => Ok(()),
                })
            });
            self.metrics.commits.observe(started.elapsed());
            outcome
        } else if self.store.is_shared() && batch.iter().any(|job| matches!(job, Job::CatchUp(_))) {
            let mut changes = Vec::new();
            let revision =
                self.store.changes_since(self.revision(), &mut |change| changes.push(change));
            revision.map(|revision| Outcome { revision, changes, journal: Vec::new() })
        } else {
            return Ok(());
        };
        let result = outcome.and_then(|outcome| self.follow(outcome));
        self.set_problem(result.as_ref().err());
        result
    }
}

impl Job {
    fn finish(self, result: Result<()>) {
        match self {
            Self::Edit(edit) => edit.finish(result),
            Self::CatchUp(done) => done(result),
            Self::Stop => {}
        }
    }
}

/// Turns a call that takes a callback into one that waits.
pub(super) fn wait<T: Send + 'static>(
    start: impl FnOnce(Box<dyn FnOnce(Result<T>) + Send>),
) -> Result<T> {
    let (sender, receiver) = crossbeam_channel::bounded(1);
    start(Box::new(move |result| drop(sender.send(result))));
    receiver.recv().unwrap_or_else(|_| Err(Error::stopping()))
}
