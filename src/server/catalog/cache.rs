//! Content in memory, up to a budget. A clock hand evicts what was not read since its last turn.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// What an entry costs besides its content.
const OVERHEAD: usize = 96;

pub(super) struct Cache {
    by_revision: BTreeMap<u64, (Arc<str>, AtomicBool)>,
    hand: u64,
    bytes: usize,
    budget: usize,
}

impl Cache {
    pub fn new(budget: usize) -> Self {
        Self { by_revision: BTreeMap::new(), hand: 0, bytes: 0, budget }
    }

    pub fn get(&self, revision: u64) -> Option<Arc<str>> {
        let (content, read) = self.by_revision.get(&revision)?;
        read.store(true, Relaxed);
        Some(content.clone())
    }

    /// Returns the one copy that all readers should share. Content beyond the budget stays too,
    /// until the next insertion, or each of its readers would load a copy of their own.
    pub fn insert(&mut self, revision: u64, content: Arc<str>) -> Arc<str> {
        if let Some(known) = self.get(revision) {
            return known;
        }
        self.bytes += content.len() + OVERHEAD;
        while self.bytes > self.budget {
            let mut ahead = self.by_revision.range(self.hand..).chain(&self.by_revision);
            let Some((&next, (_, read))) = ahead.next() else { break };
            self.hand = next + 1;
            if !read.swap(false, Relaxed) {
                self.remove(next);
            }
        }
        self.by_revision.insert(revision, (content.clone(), AtomicBool::new(false)));
        content
    }

    pub fn retain(&mut self, keep: impl Fn(u64) -> bool) {
        let doomed: Vec<u64> =
            self.by_revision.keys().copied().filter(|&revision| !keep(revision)).collect();
        doomed.into_iter().for_each(|revision| self.remove(revision));
    }

    pub fn remove(&mut self, revision: u64) {
        if let Some((content, _)) = self.by_revision.remove(&revision) {
            self.bytes -= content.len() + OVERHEAD;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_to_its_budget_and_keeps_what_is_read() {
        let mut cache = Cache::new(10_000);
        for revision in 0..100 {
            cache.insert(revision, "x".repeat(904).into());
            assert!(cache.get(0).is_some());
        }
        assert_eq!((cache.by_revision.len(), cache.bytes), (10, 10_000));
    }
}
