//! The threads that run callbacks: one while they are quick, and another for each that blocks.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use super::listener::Listener;
use crate::client::spawn;
use crate::locks::Unpoisoned;

/// When no waiting callback has been started for this long, the running ones count as blocked.
const STALL: Duration = Duration::from_millis(1);
/// All threads but the last end after this long without work.
const IDLE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Pool {
    state: Mutex<State>,
    work: Condvar,
}

#[derive(Default)]
struct State {
    ready: VecDeque<Arc<Listener>>,
    started: u64,
    workers: usize,
    idle: usize,
    /// A thread is standing by to join in if the workers stall.
    has_spare: bool,
    closed: bool,
}

impl Pool {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unpoisoned()
    }

    /// Has the listeners' updates delivered. The caller must hold no lock.
    pub fn deliver(self: &Arc<Self>, listeners: Vec<Arc<Listener>>) {
        let (direct, pooled): (Vec<_>, Vec<_>) = listeners.into_iter().partition(|l| l.direct);
        if !pooled.is_empty() {
            let mut state = self.state();
            state.ready.extend(pooled);
            self.find_worker(state);
            // The worker may have been woken on this core, and comes before the next poll.
            std::thread::yield_now();
        }
        direct.iter().for_each(|listener| listener.deliver());
    }

    pub fn close(&self) {
        self.state().closed = true;
        self.work.notify_all();
    }

    fn find_worker(self: &Arc<Self>, mut state: MutexGuard<'_, State>) {
        if state.ready.is_empty() {
        } else if state.idle > 0 {
            drop(state);
            self.work.notify_one();
        } else if !state.has_spare {
            let pool = self.clone();
            // If this fails, the workers that there are catch up, or the next update tries again.
            let spawned = spawn("notify", move || pool.stand_by());
            state.has_spare = spawned.inspect_err(|error| log::warn!("{error}")).is_ok();
        }
    }

    fn stand_by(self: Arc<Self>) {
        let mut state = self.state();
        while state.workers > 0 && !state.ready.is_empty() {
            let started = state.started;
            drop(state);
            std::thread::sleep(STALL);
            state = self.state();
            if state.started == started {
                break;
            }
        }
        state.has_spare = false;
        state.workers += 1;
        while !state.closed {
            if let Some(listener) = state.ready.pop_front() {
                state.started += 1;
                self.find_worker(state);
                listener.deliver();
                drop(listener);
                state = self.state();
                continue;
            }
            state.ready.shrink_to(16);
            state.idle += 1;
            let patience = if state.workers == 1 { Duration::MAX } else { IDLE };
            let (woken, wait) = self.work.wait_timeout(state, patience).unpoisoned();
            state = woken;
            state.idle -= 1;
            if wait.timed_out() && state.ready.is_empty() && state.workers > 1 {
                break;
            }
        }
        state.workers -= 1;
    }
}
