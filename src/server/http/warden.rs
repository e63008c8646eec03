//! When to sweep. An idle server wakes for nothing but a rare patrol.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use super::Shared;
use super::acceptor::Acceptor;
use crate::locks::Unpoisoned;
use crate::os;

/// Between sweeps while something is unsettled.
const SOON: Duration = Duration::from_millis(250);
/// The least rest between rounds, in which shed connections get to end.
const REST: Duration = Duration::from_millis(20);
/// Growth of memory that is worth handing back.
const PEAK: u64 = 1 << 20;
/// After memory has grown, free pages go back to the system this often, for so many times.
const RELEASE_INTERVAL: Duration = Duration::from_secs(1);
const RELEASES: u32 = 15;
/// Stuck connections that are worth a new process; and that many if resources have run out.
const MOST_STUCK: usize = 1_000;
const MOST_STUCK_WHEN_EXHAUSTED: usize = 16;

/// Calls for a sweep.
pub struct Bell {
    rung: AtomicBool,
    sender: UnixStream,
    receiver: UnixStream,
}

impl Bell {
    pub fn new() -> io::Result<Self> {
        let (sender, receiver) = UnixStream::pair()?;
        receiver.set_nonblocking(true)?;
        Ok(Self { rung: AtomicBool::new(false), sender, receiver })
    }

    pub fn ring(&self) {
        if !self.rung.swap(true, SeqCst) {
            let _ = (&self.sender).write(&[0]);
        }
    }

    fn answer(&self) -> bool {
        let _ = (&self.receiver).read(&mut [0; 16]);
        self.rung.swap(false, SeqCst)
    }
}

pub fn patrol(shared: &Shared, acceptor: &Acceptor) {
    let mut next_sweep = Instant::now() + shared.timeouts.patrol;
    let mut releases =
        Releases { settled: shared.sockets.process_memory(), left: 0, last: Instant::now() };
    let mut outage = Outage::default();
    while !shared.is_stopping() {
        // A connection that stays in the backlog is the only sign that accepting has ended.
        let wait = next_sweep.saturating_duration_since(Instant::now());
        os::await_input([acceptor.listener(), shared.bell.receiver.as_fd()], wait);
        let (is_called, started) = (shared.bell.answer(), Instant::now());
        if shared.is_stopping() {
            return;
        }
        let is_exhausted = !acceptor.is_accepting();
        if is_called || is_exhausted || started >= next_sweep {
            let mut sweeper = shared.sweeper.lock().unpoisoned();
            let findings = sweeper.sweep(shared, is_exhausted);
            if !is_exhausted {
                sweeper.restock();
            }
            drop(sweeper);
            if shared.connections.has_orphans.swap(false, SeqCst)
                && let Some(handler) = shared.handler.upgrade()
            {
                handler.connections_lost();
            }
            outage.note(shared, is_exhausted, findings.stuck);
            let mut pause = if findings.unsettled { SOON } else { shared.timeouts.patrol };
            if releases.run(shared) {
                pause = pause.min(RELEASE_INTERVAL);
            }
            next_sweep = Instant::now() + pause;
        }
        // However often it is called, the warden takes a small share of one core.
        let share = if is_exhausted { 1 } else { 10 };
        thread::park_timeout((started.elapsed() * share).clamp(REST, SOON));
        if is_exhausted && !shared.is_stopping() && acceptor.restart().is_err() {
            shared.bell.ring();
        }
    }
}

/// Reports that resources have run out, without flooding the log.
#[derive(Default)]
struct Outage {
    logged: Option<Instant>,
    is_worn_out: bool,
}

impl Outage {
    fn note(&mut self, shared: &Shared, is_exhausted: bool, stuck: usize) {
        let is_recent = self.logged.is_some_and(|at| at.elapsed() < Duration::from_secs(60));
        if is_exhausted {
            shared.refused("connections");
            if !is_recent {
                self.logged = Some(Instant::now());
                log::warn!("out of descriptors or threads; closing idle connections");
            }
        }
        let most = if is_recent { MOST_STUCK_WHEN_EXHAUSTED } else { MOST_STUCK };
        if stuck >= most && !std::mem::replace(&mut self.is_worn_out, true) {
            log::error!("HTTP/2 requests have tied up {stuck} threads until the process restarts");
            if let Some(handler) = shared.handler.upgrade() {
                handler.worn_out();
            }
        }
    }
}

/// Hands memory back after a flood; and after any peak, if the process is ours to manage.
struct Releases {
    settled: u64,
    left: u32,
    last: Instant,
}

impl Releases {
    /// Says whether there are more to come.
    fn run(&mut self, shared: &Shared) -> bool {
        let has_grown = os::is_tuned() && shared.sockets.process_memory() > self.settled + PEAK;
        if shared.is_flooded() || has_grown {
            if self.left == 0 {
                // The peak is not over yet.
                self.last = Instant::now();
            }
            self.left = RELEASES;
        }
        if self.left > 0 && self.last.elapsed() >= RELEASE_INTERVAL {
            os::release_free_memory();
            (self.settled, self.last) = (shared.sockets.process_memory(), Instant::now());
            self.left -= 1;
        }
        self.left > 0
    }
}
