//! Reading what other nodes have written: when asked to, and every second in any case.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};

use super::{Catalog, Event};
use crate::server::error::Result;
use crate::server::store::Follower;
use crate::server::threads::contained;

const INTERVAL: Duration = Duration::from_secs(1);
/// A node that has not read for this long, such as one that was frozen, reads before it serves.
const LEASE: Duration = Duration::from_millis(1_500);

/// Called after a read that began after it was queued. `None` stops the follower.
pub(super) type Request = Option<Box<dyn FnOnce() + Send>>;

impl Catalog {
    /// Reads once for all who wait. If that fails, [`is_cut_off`](Self::is_cut_off) says so.
    pub fn catch_up(&self, then: impl FnOnce() + Send + 'static) {
        if let Err(refused) = self.catch_ups.send(Some(Box::new(then))) {
            refused.0.into_iter().for_each(|then| then());
        }
    }

    /// Whether this node's last read is too old to vouch for what it serves.
    pub fn is_out_of_date(&self, now: Instant) -> bool {
        now > self.started + Duration::from_millis(self.read_at_millis.load(SeqCst)) + LEASE
    }

    pub(super) fn run_follower(&self, requests: &Receiver<Request>) {
        let mut follower = Follower::default();
        loop {
            let first = match requests.recv_timeout(INTERVAL) {
                Err(RecvTimeoutError::Disconnected) => return,
                first => first.ok(),
            };
            let waiting: Vec<Request> = first.into_iter().chain(requests.try_iter()).collect();
            let stop = waiting.iter().any(Option::is_none);
            if stop {
                self.cut_off.store(true, SeqCst);
            } else {
                self.read_once(&mut follower);
            }
            for then in waiting.into_iter().flatten() {
                contained(then);
            }
            if stop {
                return;
            }
        }
    }

    fn read_once(&self, follower: &mut Follower) {
        let began = self.started.elapsed();
        let result = self.read_changes(follower);
        if result.is_ok() {
            self.read_at_millis.store(began.as_millis() as u64, SeqCst);
        }
        let was_cut_off = self.cut_off.swap(result.is_err(), SeqCst);
        if was_cut_off || result.is_err() {
            self.set_problem(result.as_ref().err());
        }
        if was_cut_off && result.is_ok() {
            self.tell(Event::Recovered);
        }
    }

    fn read_changes(&self, follower: &mut Follower) -> Result<()> {
        let known = self.revision();
        if !self.is_cut_off() {
            let outcome = follower.changes_since(&self.store, known)?;
            if outcome.revision >= known {
                return self.follow(outcome);
            }
        }
        // The database may have been restored from a backup, so nothing that we hold is certain.
        self.cut_off.store(true, SeqCst);
        let everything = follower.changes_since(&self.store, 0)?;
        self.reload(everything, known)
    }
}
