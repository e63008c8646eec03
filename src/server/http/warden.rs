//! When to sweep. An idle server wakes for nothing but a rare patrol.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, RawFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::sync::Weak;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use super::Shared;
use super::acceptor::Acceptor;
use super::sweep::{Occasion, sweep};
use crate::os;

/// Between sweeps while something is unsettled.
const SOON: Duration = Duration::from_millis(250);
/// The least rest between rounds, in which shed connections get to end.
const REST: Duration = Duration::from_millis(20);
/// Growth of memory that calls for a sweep, and processor time between looks at it.
const MEMORY_STEP: u64 = 4 << 20;
const MEMORY_LOOK_MILLIS: u8 = 8;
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
    let mut releases = Releases::new();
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
            let occasion = if is_exhausted { Occasion::Exhausted } else { Occasion::Routine };
            let findings = sweep(shared, occasion);
            outage.note(shared, is_exhausted, findings.stuck);
            let mut pause = if findings.unsettled { SOON } else { shared.timeouts.patrol };
            if releases.run() {
                pause = pause.min(RELEASE_INTERVAL);
            }
            next_sweep = started + pause;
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

/// Returns memory after a peak, in a process that is ours to manage.
struct Releases {
    gauge: Gauge,
    lowest: u64,
    left: u32,
    last: Instant,
}

impl Releases {
    fn new() -> Self {
        let gauge = Gauge::open();
        Self { lowest: gauge.read().memory, gauge, left: 0, last: Instant::now() }
    }

    /// Says whether there are more to come.
    fn run(&mut self) -> bool {
        if os::is_tuned() && self.gauge.read().memory > self.lowest + MEMORY_STEP / 2 {
            self.left = RELEASES;
        }
        if self.left > 0 && self.last.elapsed() >= RELEASE_INTERVAL {
            os::release_free_memory();
            (self.lowest, self.last) = (self.gauge.read().memory, Instant::now());
            self.left -= 1;
        }
        self.left > 0
    }
}

/// Sweeps when memory grows. An endless request head shows in no other way, and takes hundreds of
/// megabytes a second; but it takes processor time too, so that is the clock to wake by.
pub fn watch_memory(shared: &Weak<Shared>) {
    let gauge = Gauge::open();
    let mut lowest = gauge.read().memory;
    loop {
        if !os::await_processor_time(MEMORY_LOOK_MILLIS) {
            thread::sleep(REST);
        }
        let Some(shared) = shared.upgrade().filter(|shared| !shared.is_stopping()) else { return };
        let memory = gauge.read().memory;
        lowest = lowest.min(memory);
        if memory > lowest + MEMORY_STEP {
            sweep(&shared, Occasion::Routine);
            shared.bell.ring();
            lowest = memory;
        }
    }
}

/// The process's status file, kept open for the times when no descriptor is left.
pub struct Gauge(Option<File>);

pub struct Reading {
    /// Bytes of heap and stacks, in memory or swapped out.
    pub memory: u64,
    /// No open descriptor has this number or a higher one.
    pub descriptors: RawFd,
}

impl Gauge {
    pub fn open() -> Self {
        Self(File::open("/proc/self/status").ok())
    }

    pub fn read(&self) -> Reading {
        let mut text = [0; 4096];
        let length = self.0.as_ref().and_then(|file| file.read_at(&mut text, 0).ok());
        let text = String::from_utf8_lossy(&text[..length.unwrap_or(0)]);
        let field = |name| -> Option<u64> {
            text.lines()
                .find_map(|line| line.strip_prefix(name))?
                .split_whitespace()
                .next()?
                .parse()
                .ok()
        };
        let kilobytes = field("RssAnon:").or_else(|| field("VmRSS:")).unwrap_or(0);
        let descriptors =
            field("FDSize:").unwrap_or_else(|| os::descriptor_limit().min(1 << 16) as u64);
        Reading {
            memory: (kilobytes + field("VmSwap:").unwrap_or(0)) << 10,
            descriptors: descriptors.try_into().unwrap_or(RawFd::MAX),
        }
    }
}
