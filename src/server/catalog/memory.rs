//! Bringing what is served in line with what the store has committed.

use std::sync::RwLockWriteGuard;
use std::sync::atomic::Ordering::SeqCst;

use super::cache::Cache;
use super::index::Index;
use super::{Catalog, Directory, Event};
use crate::locks::Unpoisoned;
use crate::server::error::{Error, Result};
use crate::server::store::{Change, Outcome};

/// All that is served, locked together, so that a transaction appears at one moment.
pub(super) struct Memory<'a> {
    index: RwLockWriteGuard<'a, Index>,
    cache: RwLockWriteGuard<'a, Cache>,
    directory: RwLockWriteGuard<'a, Directory>,
}

impl Memory<'_> {
    pub fn apply(&mut self, change: Change) -> Result<()> {
        let (replaced, fresh) = match change {
            Change::Config { key, variant, head, content } => {
                let fresh = content.map(|content| (head.revision, content));
                (self.index.set(key, variant, head), fresh)
            }
            Change::Forgotten(key) => (self.index.forget(&key), None),
            Change::Record { kind, name, value } => {
                return self.directory.apply(&kind, &name, &value);
            }
        };
        if let Some(replaced) = replaced {
            self.cache.remove(replaced.revision);
        }
        if let Some((revision, content)) = fresh {
            self.cache.insert(revision, content);
        }
        Ok(())
    }
}

impl Catalog {
    /// Whoever else takes more than one of these locks must take them in this order.
    pub(super) fn memory(&self) -> Memory<'_> {
        Memory {
            index: self.index.write().unpoisoned(),
            cache: self.cache.write().unpoisoned(),
            directory: self.directory.write().unpoisoned(),
        }
    }

    /// Serves what a transaction has committed, and tells the dispatcher.
    pub(super) fn follow(&self, outcome: Outcome) -> Result<()> {
        let (mut keys, mut accounts) = (Vec::new(), false);
        // On a cluster's node the writer and the follower both come here, in any order.
        let mut memory = (outcome.revision > self.revision()).then(|| self.memory());
        if let Some(memory) = memory.as_mut().filter(|_| outcome.revision > self.revision()) {
            for change in outcome.changes {
                match &change {
                    Change::Config { key, .. } => keys.push(key.clone()),
                    Change::Record { .. } => accounts = true,
                    Change::Forgotten(_) => {}
                }
                memory.apply(change)?;
            }
            self.revision.store(outcome.revision, SeqCst);
        }
        drop(memory);
        if accounts {
            self.tell(Event::Accounts);
        }
        if !keys.is_empty() {
            self.tell(Event::Changed(keys));
        }
        outcome.journal.iter().for_each(|line| log::info!("{line}"));
        Ok(())
    }

    /// Replaces all that is served, unless a write has landed since revision `known`.
    pub(super) fn reload(&self, everything: Outcome, known: u64) -> Result<()> {
        let mut memory = self.memory();
        if self.revision() != known {
            return Err(Error::Unavailable("the database changed while it was read".into()));
        }
        let before = std::mem::take(&mut *memory.index);
        *memory.directory =
            Directory { generation: memory.directory.generation + 1, ..Directory::default() };
        everything.changes.into_iter().try_for_each(|change| memory.apply(change))?;
        // After a restore, a revision can stand for other content than it did.
        let unchanged = before.revisions_also_in(&memory.index);
        memory.cache.retain(|revision| unchanged.contains(&revision));
        self.revision.store(everything.revision, SeqCst);
        drop(memory);
        self.tell(Event::Accounts);
        Ok(())
    }
}
