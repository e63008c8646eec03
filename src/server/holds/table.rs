//! The parked polls, indexed by key, and the polls that ended a moment ago.

use std::collections::{BTreeSet, VecDeque};
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use foldhash::quality::RandomState;

use super::{Poll, Waiter};
use crate::protocol::Key;

/// A stale poll is answered at once, so only this memory shows who is behind.
const REMEMBER_FOR: Duration = Duration::from_secs(60);
const REMEMBER_KEYS: usize = 20_000;

pub(super) struct Hold {
    pub poll: Arc<Poll>,
    pub waiter: Box<dyn Waiter>,
    /// Whether a change ends it, or only its time.
    pub wakes: bool,
}

#[derive(Default)]
pub(super) struct Table {
    pub holds: HashMap<u64, Hold>,
    /// The key's hash, the hold and the key's place in it. A collision costs one md5 comparison.
    by_key: BTreeSet<(u64, u64, usize)>,
    hasher: RandomState,
    next_id: u64,
    /// Oldest first, with the time at which each ended.
    pub ended: VecDeque<(Arc<Poll>, Duration)>,
    ended_keys: usize,
}

impl Table {
    pub fn keys(&self) -> usize {
        self.by_key.len()
    }

    pub fn insert(&mut self, hold: Hold) -> u64 {
        self.next_id += 1;
        for (place, watch) in hold.poll.watches.iter().enumerate() {
            self.by_key.insert((self.hasher.hash_one(watch.name), self.next_id, place));
        }
        self.holds.insert(self.next_id, hold);
        self.next_id
    }

    /// Whoever takes a hold out answers it, so it is answered once. It must be [`retired`](Self::retire).
    pub fn take(&mut self, id: u64) -> Option<Hold> {
        self.holds.remove(&id)
    }

    /// Unlists a taken hold. That costs time for each of its keys, so it comes after the answer.
    pub fn retire(&mut self, id: u64, poll: Arc<Poll>, now: Duration) {
        for (place, watch) in poll.watches.iter().enumerate() {
            self.by_key.remove(&(self.hasher.hash_one(watch.name), id, place));
        }
        self.remember(poll, now);
    }

    /// The holds that may watch `key`, each with the key's place in it.
    pub fn watching(&self, key: &Key) -> impl Iterator<Item = (u64, usize)> {
        let hash = self.hasher.hash_one(key.joined());
        self.by_key.range((hash, 0, 0)..=(hash, u64::MAX, 0)).map(|&(_, id, place)| (id, place))
    }

    pub fn remember(&mut self, poll: Arc<Poll>, now: Duration) {
        if !poll.watches.is_empty() {
            self.ended_keys += poll.watches.len();
            self.ended.push_back((poll, now));
        }
        self.forget_old(now);
    }

    pub fn forget_old(&mut self, now: Duration) {
        while let Some((poll, ended)) = self.ended.front()
            && (self.ended_keys > REMEMBER_KEYS || *ended + REMEMBER_FOR < now)
        {
            self.ended_keys -= poll.watches.len();
            self.ended.pop_front();
        }
    }
}
