//! Up to 3,000 keys that share one poll, as the subscribers and the polling thread both see them.

use std::collections::HashMap;
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Instant;

use super::entry::Entry;
use crate::Key;
use crate::client::net::Agent;
use crate::locks::Unpoisoned;

pub(super) const SHARD_KEYS: usize = 3_000;

pub(super) struct Shard {
    state: Mutex<State>,
    stirred: Condvar,
}

pub(super) struct State {
    pub entries: HashMap<Key, Entry>,
    pub agent: Agent,
    /// The poll in flight is one that the server holds.
    pub holding: bool,
    /// The hold was cut short by us, which leaves `agent` unusable.
    pub interrupted: bool,
    /// Keys were added since the last poll was put together.
    pub has_new_keys: bool,
    pub last_added: Instant,
    pub closed: bool,
}

impl Shard {
    pub fn new(agent: Agent) -> Self {
        let state = State {
            entries: HashMap::new(),
            agent,
            holding: false,
            interrupted: false,
            has_new_keys: false,
            last_added: Instant::now(),
            closed: false,
        };
        Self { state: state.into(), stirred: Condvar::new() }
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unpoisoned()
    }

    /// Has the polling thread ask about a new key now, and not after its hold.
    pub fn stir(&self, state: &mut State) {
        state.last_added = Instant::now();
        if std::mem::take(&mut state.holding) {
            state.interrupted = true;
            state.agent.shutdown();
        }
        if !std::mem::replace(&mut state.has_new_keys, true) {
            self.stirred.notify_all();
        }
    }

    /// Ends the polling thread, and returns the entries that were left.
    pub fn close(&self) -> HashMap<Key, Entry> {
        let mut state = self.lock();
        state.closed = true;
        state.agent.shutdown();
        self.stirred.notify_all();
        std::mem::take(&mut state.entries)
    }

    /// Waits for `until`, for the shard to close, or for `is_over`.
    pub fn wait<'a>(
        &self,
        state: MutexGuard<'a, State>,
        until: Instant,
        is_over: impl Fn(&State) -> bool,
    ) -> MutexGuard<'a, State> {
        let pause = until.saturating_duration_since(Instant::now());
        let goes_on = |state: &mut State| !state.closed && !is_over(state);
        self.stirred.wait_timeout_while(state, pause, goes_on).unpoisoned().0
    }
}
