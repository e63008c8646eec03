//! What is served now, and the one path that every change takes.

mod cache;
mod directory;
mod doubts;
pub(crate) mod edits;
mod follower;
mod index;
mod memory;
mod serving;
mod warming;
mod writer;

use std::ops::Bound;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock, RwLock, RwLockReadGuard};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;

use self::cache::Cache;
pub(crate) use self::directory::{Directory, NamespaceRecord, Role, Secret, User};
pub(crate) use self::doubts::News;
use self::edits::Draft;
use self::follower::Following;
use self::index::Index;
pub(crate) use self::index::{Audience, Entry};
pub(crate) use self::serving::Chosen;
use self::writer::Job;
use super::error::{Error, Result};
use super::metrics::Metrics;
use super::store::Store;
use super::threads;
use crate::locks::Unpoisoned;
use crate::protocol::{ConfigType, Key, Publish};
use crate::{archive, format};

/// Keys that a scan visits before it lets a writer in.
const SCAN_STEP: usize = 512;

/// How long a node that is stopping waits for a database that may hang.
const LAST_COMMIT: Duration = Duration::from_millis(400);

/// What the dispatcher is told, after the catalog has changed.
pub(crate) enum Event {
    Changed(Vec<Key>),
    /// Somebody's rights may have ended.
    Accounts,
    /// What can be served has changed with the link to the database.
    Recovered,
    Stop,
}

pub(crate) struct Settings {
    pub cache_bytes: usize,
    /// Whether content must parse as its type.
    pub validate: bool,
    /// The server that a mirror copies. Keys that the store lacks may exist there.
    pub upstream: Option<String>,
}

pub(crate) struct Catalog {
    pub store: Store,
    pub metrics: Metrics,
    index: RwLock<Index>,
    cache: RwLock<Cache>,
    directory: RwLock<Directory>,
    /// Set after the index has changed, and before the dispatcher is told.
    revision: AtomicU64,
    problem: Mutex<Option<String>>,
    cut_off: AtomicBool,
    validate: bool,
    upstream: Option<String>,
    following: Following,
    after_commit: OnceLock<Box<dyn Fn() + Send + Sync>>,
    catch_ups: Sender<follower::Request>,
    jobs: Sender<Job>,
    events: Sender<Event>,
    writer: Mutex<Option<JoinHandle<()>>>,
}

impl Catalog {
    /// Reads every key's md5 and starts the writer, which runs until [`stop`](Self::stop).
    pub fn start(store: Store, settings: Settings, events: Sender<Event>) -> Result<Arc<Self>> {
        let (jobs, queue) = crossbeam_channel::unbounded();
        let (catch_ups, requests) = crossbeam_channel::unbounded();
        let catalog = Arc::new(Self {
            store,
            metrics: Metrics::default(),
            index: RwLock::default(),
            cache: RwLock::new(Cache::new(settings.cache_bytes)),
            directory: RwLock::default(),
            revision: AtomicU64::new(0),
            problem: Mutex::default(),
            cut_off: AtomicBool::new(false),
            validate: settings.validate,
            upstream: settings.upstream,
            following: Following::new(settings.cache_bytes),
            after_commit: OnceLock::new(),
            catch_ups,
            jobs,
            events,
            writer: Mutex::default(),
        });
        let (mut memory, mut loaded) = (catalog.memory(), Ok(()));
        let revision = catalog.store.load(&mut |change| {
            if loaded.is_ok() {
                loaded = memory.apply(change);
            }
        })?;
        drop(memory);
        loaded?;
        catalog.revision.store(revision, SeqCst);
        catalog.following.recent().restart(revision);
        if catalog.store.is_shared() {
            let shared = catalog.clone();
            threads::spawn("follower", move || shared.run_follower(&requests))?;
        }
        let shared = catalog.clone();
        let writer = threads::spawn("writer", move || shared.run_writer(&queue))?;
        *catalog.writer.lock().unpoisoned() = Some(writer);
        Ok(catalog)
    }

    /// Commits what is waiting, and closes the store.
    pub fn stop(&self) {
        let _ = self.jobs.send(None);
        if let Some(writer) = self.writer.lock().unpoisoned().take() {
            let deadline = Instant::now() + LAST_COMMIT;
            while self.store.is_shared() && !writer.is_finished() && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(2));
            }
            if !self.store.is_shared() {
                let _ = writer.join();
            }
        }
        let _ = self.catch_ups.send(None);
        self.store.close();
        self.tell(Event::Stop);
    }

    pub fn revision(&self) -> u64 {
        self.revision.load(SeqCst)
    }

    pub fn index(&self) -> RwLockReadGuard<'_, Index> {
        self.index.read().unpoisoned()
    }

    pub fn directory(&self) -> RwLockReadGuard<'_, Directory> {
        self.directory.read().unpoisoned()
    }

    /// Why the last use of the store failed, if it did.
    pub fn problem(&self) -> Option<String> {
        self.problem.lock().unpoisoned().clone()
    }

    /// Whether other nodes may have written what this one cannot read now.
    pub fn is_cut_off(&self) -> bool {
        self.cut_off.load(SeqCst)
    }

    fn require_database(&self) -> Result<()> {
        if self.is_cut_off() {
            return Err(Error::Unavailable("the database is out of reach".into()));
        }
        Ok(())
    }

    pub fn upstream(&self) -> Option<&str> {
        self.upstream.as_deref()
    }

    /// Refuses on a mirror, whose configs only its upstream changes.
    pub fn require_writable(&self) -> Result<()> {
        self.upstream.clone().map_or(Ok(()), |upstream| Err(Error::Mirror(upstream)))
    }

    /// Checks and hashes a publish on the caller's thread, to keep that off the writer.
    pub fn draft(&self, key: Key, publish: Publish) -> Result<Draft> {
        self.require_writable()?;
        publish.check()?;
        let is_encrypted =
            publish.metadata.encrypted_data_key.as_ref().is_some_and(|key| !key.is_empty());
        if self.validate && !is_encrypted {
            let stored = || self.index().get(&key)?.live()?.config_type;
            // The Java SDK says `text` unless it is told otherwise, so that does not excuse `a.json`.
            let declared =
                publish.metadata.config_type.or_else(stored).filter(|&t| t != ConfigType::Text);
            let config_type = declared.or_else(|| ConfigType::from_extension(key.data_id()));
            format::check(config_type.unwrap_or_default(), &publish.content)
                .map_err(|error| Error::Syntax(key.clone(), error))?;
        }
        Ok(Draft::new(key, publish))
    }

    /// Drafts an archive's configs. A refusal names the one that it is about.
    pub fn drafts(&self, namespace: &str, entries: Vec<archive::Entry>) -> Result<Vec<Draft>> {
        let draft = |archive::Entry { group, data_id, content, metadata }| {
            let key = Key::new(namespace, &group, &data_id)?;
            self.draft(key, Publish::new(content).metadata(metadata)).map_err(|error| match error {
                Error::Invalid(invalid) => {
                    Error::malformed(format_args!("{group}/{data_id}: {invalid}"))
                }
                other => other,
            })
        };
        entries.into_iter().map(draft).collect()
    }

    pub fn validates(&self) -> bool {
        self.validate
    }

    /// Visits the keys of one namespace, or of all, in order, without holding up gets or writes.
    pub fn scan(&self, namespace: Option<&str>, mut visit: impl FnMut(&Key, &Entry)) {
        // Keys sort by namespace first, and no name has a control character.
        if namespace.is_some_and(|id| id.contains(char::is_control)) {
            return;
        }
        let mut from = Bound::Included(Key::unchecked(namespace.unwrap_or_default(), "", ""));
        let end = namespace.map(|id| Key::unchecked(&format!("{id}\u{2}"), "", ""));
        let end = end.as_ref().map_or(Bound::Unbounded, Bound::Excluded);
        loop {
            let index = self.index();
            let mut last = None;
            for key in index.order.range((from.as_ref(), end)).take(SCAN_STEP) {
                index.get(key).into_iter().for_each(|entry| visit(key, entry));
                last = Some(key);
            }
            let Some(last) = last else { return };
            from = Bound::Excluded(last.clone());
        }
    }

    fn tell(&self, event: Event) {
        // Without a dispatcher there is nobody to wake.
        let _ = self.events.send(event);
    }

    /// A node that gets no further publish must still recover from a failed one.
    pub fn note_writable(&self) {
        if !self.is_cut_off() {
            self.set_problem(None);
        }
    }

    fn set_problem(&self, error: Option<&Error>) {
        let now = error.map(Error::to_string);
        match (std::mem::replace(&mut *self.problem.lock().unpoisoned(), now.clone()), now) {
            (None, Some(problem)) => log::error!("{problem}"),
            (Some(_), None) => log::info!("the store works again"),
            _ => {}
        }
    }
}
