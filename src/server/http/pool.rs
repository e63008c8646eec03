//! Threads for work that a client can stall. They come and go with the need.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::limits::TRANSFERS;
use super::warden::Bell;
use crate::locks::Unpoisoned;

const IDLE_LIFE: Duration = Duration::from_secs(2);

pub struct Pool {
    state: Mutex<State>,
    bell: Arc<Bell>,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Box<dyn FnOnce() + Send>>,
    /// The last to rest is the first to be woken, so that surplus threads get to end.
    resting: Vec<Thread>,
    threads: usize,
    /// A thread is on its way to the queue, and will call the next one if jobs remain. A burst of
    /// quick jobs thus starts few threads, and their sender starts only one.
    called: bool,
    closed: bool,
}

impl Pool {
    pub fn new(bell: Arc<Bell>) -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), bell })
    }

    pub fn run(self: &Arc<Self>, job: impl FnOnce() + Send + 'static) {
        let mut state = self.state.lock().unpoisoned();
        state.jobs.push_back(Box::new(job));
        self.call_thread(state);
    }

    /// Tries again to find a thread for waiting jobs, and says whether there is none.
    pub fn is_crowded(self: &Arc<Self>) -> bool {
        !self.call_thread(self.state.lock().unpoisoned())
    }

    /// From now on, threads end as soon as they have no job.
    pub fn close(&self) {
        let mut state = self.state.lock().unpoisoned();
        state.closed = true;
        state.resting.iter().for_each(Thread::unpark);
    }

    fn call_thread(self: &Arc<Self>, mut state: MutexGuard<State>) -> bool {
        if state.jobs.is_empty() || state.called {
            return true;
        }
        if let Some(thread) = state.resting.pop() {
            state.called = true;
            drop(state);
            thread.unpark();
            return true;
        }
        let pool = self.clone();
        if state.threads < TRANSFERS && super::spawn("io", move || pool.work()).is_ok() {
            state.threads += 1;
            state.called = true;
            return true;
        }
        self.bell.ring();
        false
    }

    fn work(self: Arc<Self>) {
        let me = thread::current();
        let mut state = self.state.lock().unpoisoned();
        loop {
            state.called = false;
            while let Some(job) = state.jobs.pop_front() {
                self.call_thread(state);
                let _ = catch_unwind(AssertUnwindSafe(job));
                state = self.state.lock().unpoisoned();
            }
            state.resting.push(me.clone());
            let end = Instant::now() + IDLE_LIFE;
            while let Some(place) = state.resting.iter().rposition(|other| other.id() == me.id()) {
                let left = end.saturating_duration_since(Instant::now());
                if left.is_zero() || state.closed {
                    state.resting.remove(place);
                    state.threads -= 1;
                    return;
                }
                drop(state);
                thread::park_timeout(left);
                state = self.state.lock().unpoisoned();
            }
        }
    }
}
