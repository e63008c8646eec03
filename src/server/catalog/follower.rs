//! Reading what other nodes have written: when asked to, and every second in any case.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};

use super::doubts::Doubts;
use super::memory::Recent;
use super::{Catalog, Event};
use crate::locks::Unpoisoned;
use crate::server::error::{Error, Result};
use crate::server::store::Follower;
use crate::server::threads::contained;

const INTERVAL: Duration = Duration::from_secs(1);
const INTERVAL_WHILE_CUT_OFF: Duration = Duration::from_millis(250);
/// A node that has not read for this long, such as one that was frozen, reads before it serves.
const LEASE_MILLIS: u64 = 1_500;
/// Catch-ups that nothing demands get one turn in this time, and can save up a second's worth.
const TURN_MILLIS: u64 = 5;
/// Longer than a read waits. A failure after this time means that the node was frozen, and that the
/// database gave up on it, not that the database is gone.
const OVERSLEPT: Duration = Duration::from_millis(3_500);
const RELOAD_ATTEMPTS: usize = 5;

/// Called after a read that began after it was queued. `None` stops the follower.
pub(super) type Request = Option<Box<dyn FnOnce() + Send>>;

/// What only a cluster's node keeps. Times are in milliseconds from `started`.
pub(super) struct Following {
    started: Instant,
    /// When the last catch-up that worked began.
    read_at: AtomicU64,
    /// Up to when the turns for optional catch-ups are used.
    turns_until: AtomicU64,
    recent: Mutex<Recent>,
    pub doubts: Doubts,
    pub cache_bytes: usize,
}

impl Following {
    pub fn new(cache_bytes: usize) -> Self {
        Self {
            started: Instant::now(),
            read_at: AtomicU64::new(0),
            turns_until: AtomicU64::new(0),
            recent: Mutex::default(),
            doubts: Doubts::default(),
            cache_bytes,
        }
    }

    pub fn recent(&self) -> MutexGuard<'_, Recent> {
        self.recent.lock().unpoisoned()
    }

    fn millis(&self, time: Instant) -> u64 {
        time.duration_since(self.started).as_millis() as u64
    }
}

impl Catalog {
    /// Reads once for all who wait. If that fails, [`is_cut_off`](Self::is_cut_off) says so.
    pub fn catch_up(&self, then: impl FnOnce() + Send + 'static) {
        if let Err(refused) = self.catch_ups.send(Some(Box::new(then))) {
            refused.0.into_iter().for_each(|then| then());
        }
    }

    /// Whether this node's last read is too old to vouch for what it serves.
    pub fn is_out_of_date(&self, now: Instant) -> bool {
        self.following.millis(now) > self.following.read_at.load(SeqCst) + LEASE_MILLIS
    }

    /// Takes a turn, if there is one. So gets at ordinary rates are exact, and a flood of them is
    /// served from a memory that is one turn old at most.
    pub fn can_afford_catch_up(&self, now: Instant) -> bool {
        let now = self.following.millis(now);
        let take = |until: u64| (until < now + 1_000).then(|| until.max(now) + TURN_MILLIS);
        self.following.turns_until.fetch_update(SeqCst, SeqCst, take).is_ok()
    }

    pub(super) fn run_follower(&self, requests: &Receiver<Request>) {
        let (mut follower, mut warmed) = (Follower::new(&self.store), 0);
        // All was read a moment ago, so this link need not count as new. A failure will recur.
        let _ = follower.latest();
        loop {
            if !self.is_cut_off() {
                self.warm(&mut follower, &mut warmed);
            }
            let interval = if self.is_cut_off() { INTERVAL_WHILE_CUT_OFF } else { INTERVAL };
            let first = match requests.recv_timeout(interval) {
                Err(RecvTimeoutError::Disconnected) => return,
                first => first.ok(),
            };
            let mut waiting: Vec<Request> = first.into_iter().chain(requests.try_iter()).collect();
            if waiting.iter().all(Option::is_some) {
                self.read_once(&mut follower, &mut warmed);
            }
            if self.is_cut_off() {
                // Those who came meanwhile need not wait for a second failure.
                waiting.extend(requests.try_iter());
            }
            let stop = waiting.iter().any(Option::is_none);
            self.cut_off.fetch_or(stop, SeqCst);
            for then in waiting.into_iter().flatten() {
                contained(then);
            }
            if stop {
                return;
            }
        }
    }

    fn read_once(&self, follower: &mut Follower, warmed: &mut u64) {
        let (mut began, heard) = (Instant::now(), self.following.doubts.heard());
        let mut result = self.read_changes(follower, warmed);
        if result.is_err() && began.elapsed() > OVERSLEPT && !self.is_cut_off() {
            began = Instant::now();
            result = self.read_changes(follower, warmed);
        }
        match result {
            Ok(()) => {
                self.following.read_at.store(self.following.millis(began), SeqCst);
                if self.cut_off.swap(false, SeqCst) {
                    self.set_problem(None);
                    self.tell(Event::Recovered);
                }
                self.following.doubts.settle(heard);
            }
            Err(error) => {
                // Requests stop waiting for us once we are cut off, so the doubts come first.
                let has_changed = self.following.doubts.survey(self.revision());
                self.set_problem(Some(&error));
                if !self.cut_off.swap(true, SeqCst) || has_changed {
                    self.tell(Event::Recovered);
                }
            }
        }
    }

    fn read_changes(&self, follower: &mut Follower, warmed: &mut u64) -> Result<()> {
        let known = self.revision();
        let (latest, is_new_link) = follower.latest()?;
        let is_in_doubt = is_new_link || self.is_cut_off();
        if latest >= known && (!is_in_doubt || self.is_in_history(follower, known)?) {
            // Most catch-ups find nothing, and then cost one round trip.
            return if latest == known {
                Ok(())
            } else {
                self.follow(follower.changes_since(known)?)
            };
        }
        *warmed = 0;
        for _ in 0..RELOAD_ATTEMPTS {
            let known = self.revision();
            if self.reload(follower.changes_since(0)?, known)? {
                log::info!("read the whole database again, at revision {}", self.revision());
                return Ok(());
            }
        }
        Err(Error::Unavailable("the database changed each time that it was read".into()))
    }

    /// Whether the database has our last change, and so all before it. One that was restored may
    /// have used the same revisions for other changes.
    fn is_in_history(&self, follower: &mut Follower, known: u64) -> Result<bool> {
        let mut last = None;
        self.scan(None, |_, entry| {
            last = last.take().or_else(|| entry.heads().find(|h| h.revision == known).cloned());
        });
        last.map_or(Ok(known == 0), |head| follower.has(&head))
    }
}
