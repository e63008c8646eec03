//! Gets that wait for a key's first fetch, without a thread each.

use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crate::locks::Unpoisoned;
use crate::protocol::Key;
use crate::server::error::Result;
use crate::server::threads::{self, contained};

/// SDKs give up on a get after three seconds.
const PATIENCE: Duration = Duration::from_millis(2_500);

type Then = Box<dyn FnOnce() + Send>;

struct Waiting {
    key: Key,
    until: Instant,
    then: Then,
}

#[derive(Default)]
struct Queue {
    /// In the order of their deadlines.
    waiting: Vec<Waiting>,
    stopped: bool,
}

#[derive(Default)]
pub(super) struct Waits {
    queue: Mutex<Queue>,
    changed: Condvar,
}

impl Waits {
    pub fn start() -> Result<Arc<Self>> {
        let waits = Arc::new(Self::default());
        let timer = waits.clone();
        threads::spawn("waits", move || timer.expire())?;
        Ok(waits)
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unpoisoned()
    }

    /// `is_coming` is asked under the lock, so that [`end`](Self::end) cannot have just passed.
    pub fn wait_if(&self, key: Key, is_coming: impl FnOnce(&Key) -> bool, then: Then) {
        let mut queue = self.queue();
        if !is_coming(&key) {
            drop(queue);
            return then();
        }
        queue.waiting.push(Waiting { key, until: Instant::now() + PATIENCE, then });
        if queue.waiting.len() == 1 {
            self.changed.notify_one();
        }
    }

    pub fn end(&self, key: &Key) {
        self.end_where(|waiting| waiting.key == *key);
    }

    pub fn stop(&self) {
        self.queue().stopped = true;
        self.changed.notify_one();
    }

    fn end_where(&self, is_over: impl FnMut(&mut Waiting) -> bool) {
        let over: Vec<_> = self.queue().waiting.extract_if(.., is_over).collect();
        for waiting in over {
            contained(waiting.then);
        }
    }

    fn expire(&self) {
        loop {
            let now = Instant::now();
            self.end_where(|waiting| waiting.until <= now);
            let queue = self.queue();
            match queue.waiting.first().map(|first| first.until.saturating_duration_since(now)) {
                Some(left) => drop(self.changed.wait_timeout(queue, left)),
                None if queue.stopped => return,
                None => drop(self.changed.wait(queue)),
            }
        }
    }
}
