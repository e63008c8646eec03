//! Snapshots are written behind the caller's back, so that no callback or get waits for a disk.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use super::layout::{Layout, Shelf};
use super::shelf::{self, Care};
use crate::client::{Config, in_parallel, spawn};
use crate::locks::Unpoisoned;
use crate::{Key, Md5};

/// Writes wait for a gap like this between values, so that they do not compete with callbacks.
const QUIET: Duration = Duration::from_millis(50);
/// If there is none, they wait this many times. A burst costs one write per key, which spares flash.
const MOST_WAITS: usize = 6;
/// Syncs that run side by side share the file system's journal commits.
const WRITERS: usize = 4;
const SMALL_BATCH: usize = 8;
/// A client that is dropped writes this many snapshots whatever that takes, since its process may
/// be about to end. For more it waits only so long, and the writer's thread does the rest.
const WRITTEN_BY_CLOSE: usize = 64;
const LONGEST_CLOSE: Duration = Duration::from_millis(50);
/// Gets wait for the disk once this much content is waiting for it.
const MOST_UNWRITTEN_BYTES: usize = 8 << 20;

/// A place in the order of this process's events, which tells what was asked before what.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::client) struct Moment(u64);

impl Moment {
    pub const FIRST: Self = Self(0);

    pub fn now() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Ordering::SeqCst))
    }
}

pub(in crate::client) struct Snapshots {
    layout: Layout,
    queue: Mutex<Queue>,
    /// Tells the writer that the client closes, and the client that the writer has ended.
    closing: Condvar,
    /// Locked while a batch is written, which keeps batches in order. Holds the swept folders.
    writing: Mutex<HashSet<PathBuf>>,
    failing: AtomicBool,
}

#[derive(Default)]
struct Queue {
    /// For each key that a get has asked for. The answers of a watch alone are in order.
    latest: HashMap<Key, Latest>,
    /// Values that the disk does not have yet, or could not take. `None` is a removal.
    unwritten: HashMap<Key, Option<Config>>,
    bytes_since_batch: usize,
    has_news: bool,
    has_writer: bool,
    closed: bool,
}

struct Latest {
    md5: Option<Md5>,
    changed: Moment,
    /// An answer that repeats the value may hide a change to another one and back.
    repeated: Moment,
}

/// When a request was made, and by what.
#[derive(Clone, Copy)]
pub(in crate::client) enum Asked {
    Get(Moment),
    /// If its answer is out of date, the next poll puts that right.
    Poll(Moment),
}

impl Snapshots {
    pub(super) fn new(layout: Layout) -> Self {
        let (queue, closing, writing, failing) = Default::default();
        Self { layout, queue, closing, writing, failing }
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unpoisoned()
    }

    pub fn read(&self, key: &Key) -> Option<Config> {
        let unwritten = self.queue().unwritten.get(key).cloned();
        match unwritten {
            Some(value) => value.map(Config::into_snapshot),
            None => self.read_shelf(Shelf::Snapshot, key),
        }
    }

    pub fn read_last_good(&self, key: &Key, reader: &str) -> Option<Config> {
        self.read_shelf(Shelf::LastGood(Md5::of(reader)), key)
    }

    fn read_shelf(&self, shelf: Shelf, key: &Key) -> Option<Config> {
        let read = self.layout.read(shelf, key);
        read.inspect_err(|error| log::warn!("ignoring the snapshot of {key}: {error}")).ok()?
    }

    pub fn write_last_good(&self, config: &Config, reader: &str) {
        let written = self.layout.write(
            Shelf::LastGood(Md5::of(reader)),
            config.key(),
            Some(config),
            Care::Always,
        );
        self.report(written.and_then(|folder| folder.map_or(Ok(()), |f| shelf::sync_folder(&f))));
    }

    /// Announces a get, for [`Self::record`].
    pub fn asking(&self, key: &Key) -> Asked {
        let unknown =
            Latest { md5: Some(Md5::UNKNOWN), changed: Moment::FIRST, repeated: Moment::FIRST };
        self.queue().latest.entry(key.clone()).or_insert(unknown);
        Asked::Get(Moment::now())
    }

    /// Takes note of what the server answered. [`Self::write_soon`] must follow.
    ///
    /// Returns false, and does nothing, if another value has come in since: either may be the newer.
    pub fn record(&self, key: &Key, value: Option<&Config>, asked: Asked) -> bool {
        let mut queue = self.queue();
        if let Some(latest) = queue.latest.get_mut(key) {
            let (md5, now) = (value.map(Config::md5), Moment::now());
            match asked {
                _ if latest.md5 == md5 => latest.repeated = now,
                Asked::Get(asked) if latest.repeated > asked => return false,
                Asked::Poll(asked) if latest.changed > asked => return false,
                _ => *latest = Latest { md5, changed: now, repeated: now },
            }
        }
        let replaced = queue.unwritten.insert(key.clone(), value.cloned());
        let size = |value: Option<&Config>| value.map_or(0, |config| config.stored().len());
        let freed = size(replaced.flatten().as_ref());
        queue.bytes_since_batch = (queue.bytes_since_batch + size(value)).saturating_sub(freed);
        queue.has_news = true;
        true
    }

    /// Has what was recorded written. That may start a thread, which no callback should wait for.
    pub fn write_soon(self: &Arc<Self>) {
        self.start_writer(&mut self.queue());
    }

    fn start_writer(self: &Arc<Self>, queue: &mut Queue) {
        if queue.has_news && !queue.has_writer {
            let snapshots = self.clone();
            // Without a thread, the next record or flush catches up.
            queue.has_writer = spawn("snapshot", move || snapshots.write_behind()).is_ok();
        }
    }

    fn write_behind(&self) {
        let mut queue = self.queue();
        while queue.has_news {
            for _ in 0..MOST_WAITS {
                if !std::mem::take(&mut queue.has_news) {
                    break;
                }
                queue = self.closing.wait_timeout_while(queue, QUIET, |q| !q.closed).unpoisoned().0;
            }
            drop(queue);
            self.flush();
            queue = self.queue();
        }
        queue.has_writer = false;
        self.closing.notify_all();
    }

    pub fn flush_if_large(&self) {
        if self.queue().bytes_since_batch > MOST_UNWRITTEN_BYTES {
            self.flush();
        }
    }

    pub fn flush(&self) {
        let mut swept = self.writing.lock().unpoisoned();
        let batch: Vec<_> = {
            let mut queue = self.queue();
            (queue.has_news, queue.bytes_since_batch) = (false, 0);
            queue.unwritten.iter().map(|(key, value)| (key.clone(), value.clone())).collect()
        };
        let folders = Mutex::new(HashSet::new());
        let care = if batch.len() > SMALL_BATCH { Care::WhenReplacing } else { Care::Always };
        in_parallel(&batch, WRITERS.min(batch.len() / SMALL_BATCH), |(key, value)| {
            let written = self.layout.write(Shelf::Snapshot, key, value.as_ref(), care);
            // A failed write is tried again with the next batch, as far as memory allows.
            let keep = written.is_err() && fits(value, batch.len());
            self.report(written.map(|folder| folders.lock().unpoisoned().extend(folder)));
            let mut queue = self.queue();
            let md5 = |value: &Option<Config>| value.as_ref().map(Config::md5);
            if !keep && queue.unwritten.get(key).map(md5) == Some(md5(value)) {
                queue.unwritten.remove(key);
            }
        });
        self.queue().unwritten.shrink_to_fit();
        for folder in folders.into_inner().unpoisoned() {
            self.report(shelf::sync_folder(&folder));
            if swept.insert(folder.clone()) {
                shelf::sweep(folder);
            }
        }
    }

    pub fn close(self: &Arc<Self>) {
        let mut queue = self.queue();
        queue.closed = true;
        self.closing.notify_all();
        if queue.unwritten.len() <= WRITTEN_BY_CLOSE {
            drop(queue);
            return self.flush();
        }
        queue.has_news = true;
        self.start_writer(&mut queue);
        drop(self.closing.wait_timeout_while(queue, LONGEST_CLOSE, |queue| queue.has_writer));
    }

    /// A read-only disk fails every write, so only the first failure is a warning.
    fn report(&self, outcome: io::Result<()>) {
        let Err(error) = outcome else { return };
        let is_first = !self.failing.swap(true, Ordering::Relaxed);
        let level = if is_first { log::Level::Warn } else { log::Level::Debug };
        log::log!(level, "cannot write snapshots in {}: {error}", self.layout.base.display());
    }
}

/// Whether a batch of `count` values like this one may stay in memory.
fn fits(value: &Option<Config>, count: usize) -> bool {
    value.as_ref().is_none_or(|config| config.stored().len() <= MOST_UNWRITTEN_BYTES / count)
}
