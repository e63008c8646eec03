//! Gets, publishes and watches configs on tinacos, Nacos 1.x and 2.x, and r-nacos.
//!
//! ```
//! # #[cfg(feature = "server")] {
//! # let server = tinacos::server::Server::builder().listen("127.0.0.1:0".parse()?);
//! # let server = server.in_memory().start()?;
//! # let address = server.address();
//! use tinacos::client::{Client, Event};
//!
//! let client = Client::builder(address).group("SHOP").snapshots(false).build()?;
//! client.publish("db.yml", "pool: 8")?;
//! let config = client.get("db.yml")?.ok_or("db.yml does not exist")?;
//! assert_eq!(config.content(), "pool: 8");
//!
//! let _subscription = client.watch("db.yml", |event| {
//!     if let Event::Changed { new, .. } = event {
//!         println!("now {}", new.content());
//!     }
//! })?;
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Inside, `calls` words the requests, `net` gets them to a server, `cache` keeps the local files
//! and `watch` runs the polls and the callbacks.

mod abilities;
mod backoff;
mod builder;
mod cache;
mod calls;
mod config;
mod error;
mod filter;
mod net;
mod watch;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

#[cfg(feature = "sync")]
pub(crate) use self::backoff::Backoff;
pub use self::builder::Builder;
pub use self::config::{Config, Source};
pub use self::error::Error;
pub use self::filter::{Filter, FilterError};
pub use self::net::Status;
pub(crate) use self::net::{Method, Request, Response};
pub(crate) use self::watch::Update;
pub use self::watch::{Event, Subscription};

use self::builder::Addresses;
use self::cache::Cache;
use self::filter::Filters;
use self::net::Transport;
use self::watch::Watches;
use crate::{Key, Publish};

/// A handle to a set of servers. Clones share connections, logins and polls.
///
/// Dropping the last clone ends its watches and its threads.
#[derive(Clone)]
pub struct Client(Arc<Owner>);

/// Held by clones alone, not by the client's threads, so that its drop can stop them.
struct Owner(Arc<Shared>);

struct Shared {
    transport: Transport,
    namespace: String,
    group: String,
    tag: Option<String>,
    author: Option<String>,
    poll_timeout: Duration,
    cache: Option<Cache>,
    filters: Arc<Filters>,
    watches: Watches,
    abilities: abilities::Abilities,
}

/// Names a config: a plain data id in the client's namespace and group, or a full [`Key`].
pub trait IntoKey {
    /// The full name, given the client's namespace and group.
    fn into_key(self, namespace: &str, group: &str) -> Result<Key, Error>;
}

impl<Text: AsRef<str>> IntoKey for Text {
    fn into_key(self, namespace: &str, group: &str) -> Result<Key, Error> {
        Ok(Key::new(namespace, group, self.as_ref())?)
    }
}

impl IntoKey for Key {
    fn into_key(self, _: &str, _: &str) -> Result<Key, Error> {
        Ok(self)
    }
}

impl IntoKey for &Key {
    fn into_key(self, _: &str, _: &str) -> Result<Key, Error> {
        Ok(self.clone())
    }
}

impl Client {
    /// A client of these servers: `host`, `host:port` or URLs, separated by commas.
    ///
    /// The port of a bare host is 8848. A URL's path is its context path.
    pub fn builder(servers: impl ToString) -> Builder {
        Builder::new(Addresses::Listed(servers.to_string()))
    }

    /// A client of the servers that a Nacos address server lists, looked up every 30 s.
    ///
    /// The port of a bare host is 8080, and the path is `/nacos/serverlist` unless one is given.
    pub fn builder_from_endpoint(endpoint: impl ToString) -> Builder {
        Builder::new(Addresses::FromEndpoint(endpoint.to_string()))
    }

    fn from_shared(shared: Shared) -> Self {
        Self(Arc::new(Owner(Arc::new(shared))))
    }

    fn shared(&self) -> &Arc<Shared> {
        &self.0.0
    }

    /// The full name that this client gives to `id`.
    pub fn key(&self, id: impl IntoKey) -> Result<Key, Error> {
        id.into_key(self.namespace(), self.group())
    }

    /// The namespace of plain data ids; empty for the default one.
    pub fn namespace(&self) -> &str {
        &self.shared().namespace
    }

    /// The group of plain data ids.
    pub fn group(&self) -> &str {
        &self.shared().group
    }

    /// The failover file, else the server's value, else the snapshot.
    ///
    /// `None` is the server's word that there is no such config. An outage with no snapshot is an
    /// error, and so is a refusal, which never falls back.
    pub fn get(&self, id: impl IntoKey) -> Result<Option<Config>, Error> {
        let shared = self.shared();
        let config = shared.get(&self.key(id)?)?;
        config.map(|config| shared.filters.on_read(config)).transpose()
    }

    /// Creates or replaces a config. Takes plain content, or a [`Publish`] for everything else.
    pub fn publish(&self, id: impl IntoKey, publish: impl Into<Publish>) -> Result<(), Error> {
        let (key, mut publish) = (self.key(id)?, publish.into());
        self.shared().filters.on_publish(&key, &mut publish)?;
        self.shared().publish(&key, &publish)
    }

    /// Removes a config. It is no error if there was none.
    pub fn remove(&self, id: impl IntoKey) -> Result<(), Error> {
        self.shared().remove(&self.key(id)?, None)
    }

    /// Removes one tag's content and leaves the rest of the config.
    pub fn remove_tag(&self, id: impl IntoKey, tag: &str) -> Result<(), Error> {
        self.shared().remove(&self.key(id)?, Some(tag))
    }

    /// How the latest calls and polls went. This makes no request.
    pub fn status(&self) -> Status {
        self.shared().transport.status()
    }

    /// Waits until every value received so far is in its snapshot, or has failed to be written.
    ///
    /// Call it before an exit that does not drop the client, or that comes just after more than 64
    /// values have arrived: a drop leaves those to a thread.
    pub fn flush(&self) {
        if let Some(snapshots) = self.shared().snapshots() {
            snapshots.flush();
        }
    }

    /// The name given to [`Builder::author`], which travels as `src_user`.
    pub(crate) fn author(&self) -> Option<&str> {
        self.shared().author.as_deref()
    }

    /// Makes any call, with login and failover. A status other than 200 is an error.
    pub(crate) fn call(&self, request: &Request) -> Result<Response, Error> {
        self.shared().transport.call(request)
    }

    /// The failover file, else the server's value. It neither reads nor writes a snapshot.
    #[cfg(feature = "sync")]
    pub(crate) fn get_current(&self, key: &Key) -> Result<Option<Config>, Error> {
        let shared = self.shared();
        let config = match (shared.failover(key)?, shared.transport.known_outage()) {
            (Some(config), _) => Some(config),
            (None, Some((error, false))) => return Err(error),
            (None, _) => shared.fetch(shared.transport.agent(), key)?,
        };
        config.map(|config| shared.filters.on_read(config)).transpose()
    }

    /// The failover file, else the snapshot. It makes no request.
    pub(crate) fn get_local(&self, key: &Key) -> Option<Config> {
        let shared = self.shared();
        let config = shared.failover(key).ok().flatten().or_else(|| shared.snapshot(key))?;
        shared.filters.on_read(config).ok()
    }

    /// What [`Self::save_last_good`] stored, as a [`Source::Snapshot`] and after the filters.
    pub(crate) fn last_good(&self, key: &Key, reader: &str) -> Option<Config> {
        let config = self.shared().snapshots()?.read_last_good(key, reader)?;
        self.shared().filters.on_read(config).inspect_err(|error| log::warn!("{key}: {error}")).ok()
    }

    /// Durably keeps a copy that later values and deletions leave alone. A failure is logged.
    pub(crate) fn save_last_good(&self, config: &Config, reader: &str) {
        if let Some(snapshots) = self.shared().snapshots() {
            snapshots.write_last_good(config, reader);
        }
    }
}

impl Shared {
    fn snapshots(&self) -> Option<&Arc<cache::Snapshots>> {
        self.cache.as_ref()?.snapshots.as_ref()
    }

    fn failover(&self, key: &Key) -> Result<Option<Config>, Error> {
        self.cache.as_ref().map_or(Ok(None), |cache| cache.failover(key))
    }

    fn snapshot(&self, key: &Key) -> Option<Config> {
        self.snapshots()?.read(key)
    }

    /// As [`Client::get`], before the filters.
    fn get(self: &Arc<Self>, key: &Key) -> Result<Option<Config>, Error> {
        if let Some(config) = self.failover(key)? {
            return Ok(Some(config));
        }
        let outcome = match self.transport.known_outage() {
            Some((error, probe_is_due)) => {
                if probe_is_due {
                    let (shared, key) = (self.clone(), key.clone());
                    // Without a thread the outage is simply forgotten a little later.
                    let _ = spawn("probe", move || drop(shared.fetch_and_record(&key)));
                }
                Err(error)
            }
            None => self.fetch_and_record(key),
        };
        match outcome {
            Err(error) if error.is_outage() => self.snapshot(key).map(Some).ok_or(error),
            outcome => outcome,
        }
    }

    fn fetch_and_record(&self, key: &Key) -> Result<Option<Config>, Error> {
        let fetch = || self.fetch(self.transport.agent(), key);
        let Some(snapshots) = self.snapshots() else { return fetch() };
        let mut tries = 0..2;
        loop {
            let asked = snapshots.asking(key);
            let value = fetch()?;
            // When two answers cross, only asking again tells which is the newer.
            if snapshots.record(key, value.as_ref(), asked) || tries.next().is_none() {
                snapshots.write_soon();
                snapshots.flush_if_large();
                return Ok(value);
            }
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.watches.close();
        self.0.transport.close();
        if let Some(snapshots) = self.0.snapshots() {
            snapshots.close();
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("namespace", &self.namespace())
            .field("group", &self.group())
            .field("status", &self.status())
            .finish_non_exhaustive()
    }
}

fn spawn(job: &str, work: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    let thread = std::thread::Builder::new().name(format!("tinacos-{job}"));
    thread.spawn(work).map(drop).map_err(Error::no_thread)
}

/// Runs `work` on every item, on up to `threads` threads including the calling one.
fn in_parallel<T: Sync>(items: &[T], threads: usize, work: impl Fn(&T) + Sync) {
    use std::sync::atomic::{AtomicUsize, Ordering};

    let next = AtomicUsize::new(0);
    let take_turns = || {
        while let Some(item) = items.get(next.fetch_add(1, Ordering::Relaxed)) {
            work(item);
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..threads.min(items.len()) {
            // If the system refuses a thread, the others do its share.
            let _ = std::thread::Builder::new().spawn_scoped(scope, take_turns);
        }
        take_turns();
    });
}
