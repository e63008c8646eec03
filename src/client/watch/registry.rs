//! Which shard has which key, and the thread that looks at failover files.

use std::collections::BTreeSet;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use super::entry::{Entry, Failover, Known, Woken};
use super::listener::Listener;
use super::poller::Poller;
use super::pool::Pool;
use super::shard::{SHARD_KEYS, Shard};
use crate::Key;
use crate::client::{Error, Shared, Source, spawn};
use crate::locks::Unpoisoned;

const FAILOVER_CHECK_EVERY: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(in crate::client) struct Watches {
    /// Locked before any shard.
    registry: Mutex<Registry>,
    emptied: Condvar,
    pub(super) pool: Arc<Pool>,
}

#[derive(Default)]
struct Registry {
    shards: Vec<Arc<Shard>>,
    namespaces: BTreeSet<String>,
    checks_failover: bool,
}

/// What a new listener has already.
pub(super) enum Start {
    Nothing,
    /// The result of a get, or of a look at the local files.
    Got(Known),
    /// The checksum of a relay's own copy.
    #[cfg(any(feature = "server", feature = "sync"))]
    Copy(Option<crate::Md5>),
}

impl Start {
    fn is_copy(&self) -> bool {
        !matches!(self, Self::Nothing | Self::Got(_))
    }

    /// Whether the listener may have a later value than `known`.
    fn may_be_ahead_of(&self, known: &Known) -> bool {
        match self {
            Self::Nothing => false,
            Self::Got(got) => got.source() != Some(Source::Failover) && got.md5() != known.md5(),
            #[cfg(any(feature = "server", feature = "sync"))]
            Self::Copy(md5) => md5.is_some() && *md5 != known.md5(),
        }
    }
}

impl Watches {
    fn registry(&self) -> MutexGuard<'_, Registry> {
        self.registry.lock().unpoisoned()
    }

    pub(super) fn remove(&self, listener: &Arc<Listener>) {
        let (key, mut registry) = (&listener.key, self.registry());
        let Some(index) = registry.shard_of(key) else { return };
        let mut state = registry.shards[index].lock();
        let Some(entry) = state.entries.get_mut(key) else { return };
        entry.listeners.remove(listener);
        if entry.listeners.all().is_empty() {
            state.entries.remove(key);
        }
        let is_empty = state.entries.is_empty();
        drop(state);
        if is_empty {
            registry.shards.remove(index).close();
            self.emptied.notify_all();
        }
    }

    pub fn close(&self) {
        let shards = std::mem::take(&mut self.registry().shards);
        self.emptied.notify_all();
        self.pool.close();
        let entries: Vec<_> = shards.iter().map(|shard| shard.close()).collect();
        for entry in entries.iter().flat_map(|entries| entries.values()) {
            entry.listeners.all().iter().for_each(|listener| listener.end());
        }
    }
}

impl Registry {
    fn shard_of(&self, key: &Key) -> Option<usize> {
        self.shards.iter().position(|shard| shard.lock().entries.contains_key(key))
    }
}

impl Shared {
    /// Returns whether the listener has updates that the caller must have delivered.
    pub(super) fn add_listener(
        self: &Arc<Self>,
        listener: &Arc<Listener>,
        start: Start,
    ) -> Result<bool, Error> {
        let (key, mut registry) = (&listener.key, self.watches.registry());
        let index = registry.shard_of(key);
        let shard = match index {
            Some(index) => registry.shards[index].clone(),
            None => self.shard_with_room(&mut registry, key)?,
        };
        let fresh = index.is_none().then(|| self.new_entry(key, &start));
        // The get may have seen a change of the failover file that the entry has yet to notice.
        let has_got = index.is_some() && matches!(start, Start::Got(_));
        let failover = has_got.then(|| self.read_failover(key));
        let mut state = shard.lock();
        state.entries.extend(fresh.map(|entry| (key.clone(), entry)));
        let Some(entry) = state.entries.get_mut(key) else { return Ok(false) };
        let mut others = Woken::new();
        let must_ask = failover.is_some_and(|failover| entry.set_failover(failover, &mut others));
        entry.listeners.add(listener.clone());

        // Even one that has the entry's value may have it from a later publish.
        let is_in_doubt = index.is_some() && (entry.relay || !matches!(start, Start::Nothing));
        entry.unconfirmed |= is_in_doubt;
        if is_in_doubt && entry.relay {
            entry.ask_for_content();
            entry.relay = start.is_copy();
        }
        let mut claimed = false;
        if entry.failover.is_some() || !start.may_be_ahead_of(&entry.known) {
            entry.greeting().for_each(|update| claimed |= listener.post(update));
        }
        if is_in_doubt || must_ask || index.is_none() {
            shard.stir(&mut state);
        }
        drop((state, registry));
        self.watches.pool.deliver(others);
        Ok(claimed)
    }

    fn new_entry(&self, key: &Key, start: &Start) -> Entry {
        let known = match start {
            #[cfg(any(feature = "server", feature = "sync"))]
            Start::Copy(md5) => md5.map_or(Known::Nothing, Known::checksum),
            Start::Got(known) if known.source() != Some(Source::Failover) => known.clone(),
            _ => self.snapshot(key).map_or(Known::Nothing, Known::Value),
        };
        Entry::new(known, start.is_copy(), self.read_failover(key))
    }

    fn read_failover(&self, key: &Key) -> Failover {
        self.failover(key).transpose().map(Box::new)
    }

    fn shard_with_room(
        self: &Arc<Self>,
        registry: &mut Registry,
        key: &Key,
    ) -> Result<Arc<Shard>, Error> {
        if self.cache.is_some() && !registry.checks_failover {
            let shared = self.clone();
            spawn("files", move || shared.check_failover_files())?;
            registry.checks_failover = true;
        }
        if !registry.namespaces.contains(key.namespace()) {
            registry.namespaces.insert(key.namespace().into());
        }
        let has_room = |shard: &&Arc<Shard>| shard.lock().entries.len() < SHARD_KEYS;
        if let Some(shard) = registry.shards.iter().find(has_room) {
            return Ok(shard.clone());
        }
        let shard = Arc::new(Shard::new(self.transport.new_agent()));
        let poller = Poller::new(self.clone(), shard.clone());
        spawn("poll", move || poller.run())?;
        registry.shards.push(shard.clone());
        Ok(shard)
    }

    /// Runs for as long as any key is watched.
    fn check_failover_files(&self) {
        let Some(cache) = &self.cache else { return };
        let mut earlier = [0; 2];
        loop {
            let (registry, has_keys) =
                (self.watches.registry(), |all: &mut Registry| !all.shards.is_empty());
            let waited =
                self.watches.emptied.wait_timeout_while(registry, FAILOVER_CHECK_EVERY, has_keys);
            let mut registry = waited.unpoisoned().0;
            if registry.shards.is_empty() {
                registry.checks_failover = false;
                registry.namespaces.clear();
                return;
            }
            let shards = registry.shards.clone();
            let namespaces: Vec<_> = registry.namespaces.iter().cloned().collect();
            drop(registry);

            // A change is looked into twice, for the sake of keys that were being added meanwhile.
            let fingerprint = cache.failover_fingerprint(&namespaces);
            let has_changed = earlier != [fingerprint; 2];
            earlier = [earlier[1], fingerprint];
            for shard in shards {
                self.reread_failover_files(&shard, |entry| match fingerprint {
                    0 => entry.failover.is_some(),
                    _ => has_changed,
                });
            }
        }
    }

    fn reread_failover_files(&self, shard: &Shard, is_due: impl Fn(&Entry) -> bool) {
        let due: Vec<_> = {
            let state = shard.lock();
            state
                .entries
                .iter()
                .filter(|(_, entry)| is_due(entry))
                .map(|(key, _)| key.clone())
                .collect()
        };
        let mut woken = Woken::new();
        for key in due {
            // Or this reading could replace a later one by a joining listener.
            let _registry = self.watches.registry();
            let failover = self.read_failover(&key);
            let mut state = shard.lock();
            if state
                .entries
                .get_mut(&key)
                .is_some_and(|entry| entry.set_failover(failover, &mut woken))
            {
                shard.stir(&mut state);
            }
        }
        self.watches.pool.deliver(woken);
    }
}
