//! Bringing what is served in line with what the store has committed.

use std::collections::{HashSet, VecDeque};
use std::sync::RwLockWriteGuard;
use std::sync::atomic::Ordering::SeqCst;

use super::cache::Cache;
use super::index::Index;
use super::{Catalog, Directory, Event};
use crate::locks::Unpoisoned;
use crate::protocol::Key;
use crate::server::error::Result;
use crate::server::store::{Change, Outcome};

const RECENT_KEYS: usize = 4_096;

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
                let revision = head.revision;
                // The writer and the follower can both bring the same version.
                (self.index.set(key, variant, head).filter(|old| old.revision != revision), fresh)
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
            if self.store.is_shared() {
                self.following.recent().note(outcome.revision, &keys);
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

    /// Replaces all that is served with what was read when the revision was `known`. Returns false
    /// instead if one of this node's writes has overtaken that read.
    pub(super) fn reload(&self, everything: Outcome, known: u64) -> Result<bool> {
        // Built aside, so that gets go on meanwhile.
        let (mut index, mut directory) = (Index::default(), Directory::default());
        for change in everything.changes {
            match change {
                Change::Config { key, variant, head, .. } => drop(index.set(key, variant, head)),
                Change::Record { kind, name, value } => directory.apply(&kind, &name, &value)?,
                Change::Forgotten(_) => {}
            }
        }
        // After a restore, a revision can stand for other content than it did.
        let unchanged = self.index().revisions_also_in(&index);
        let mut memory = self.memory();
        if self.revision() > known.max(everything.revision) {
            return Ok(false);
        }
        directory.generation = memory.directory.generation + 1;
        std::mem::swap(&mut *memory.index, &mut index);
        *memory.directory = directory;
        memory.cache.retain(|revision| unchanged.contains(&revision));
        self.following.recent().restart(everything.revision);
        self.revision.store(everything.revision, SeqCst);
        drop(memory);
        self.tell(Event::Accounts);
        self.tell(Event::Recovered);
        Ok(true)
    }
}

/// The keys of the last changes on a cluster's node.
#[derive(Default)]
pub(super) struct Recent {
    /// Each with a revision at or after its change, oldest first.
    keys: VecDeque<(u64, Key)>,
    /// No change after this revision is missing.
    complete_after: u64,
}

impl Recent {
    pub fn restart(&mut self, revision: u64) {
        *self = Self { keys: VecDeque::new(), complete_after: revision };
    }

    fn note(&mut self, revision: u64, keys: &[Key]) {
        for key in keys {
            if self.keys.len() == RECENT_KEYS
                && let Some((oldest, _)) = self.keys.pop_front()
            {
                self.complete_after = oldest;
            }
            self.keys.push_back((revision, key.clone()));
        }
    }

    /// At least the keys that changed after `known`; `None` if that is too long ago.
    pub fn since(&self, known: u64) -> Option<HashSet<Key>> {
        let later = self.keys.iter().rev().take_while(|(revision, _)| *revision > known);
        (known >= self.complete_after).then(|| later.map(|(_, key)| key.clone()).collect())
    }
}
