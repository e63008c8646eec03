//! Configs as `serde` structs that stay current.
//!
//! ```
//! # #[cfg(feature = "server")] {
//! # let server = tinacos::server::Server::builder().listen("127.0.0.1:0".parse()?);
//! # let server = server.in_memory().start()?;
//! # let address = server.address();
//! #[derive(serde::Deserialize)]
//! struct Limits {
//!     connections: u32,
//! }
//!
//! # let client = tinacos::client::Client::builder(address).snapshots(false).build()?;
//! client.publish("limits.json", r#"{"connections": 64}"#)?;
//! let limits = client.live::<Limits>("limits.json")?;
//! assert_eq!(limits.get().connections, 64);
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A broken update or a deletion is reported and changes nothing: the last good value stays, and
//! is kept in the client's cache folder for the next start.

mod builder;
mod error;
mod follower;

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::Guard;
use serde::de::DeserializeOwned;

pub use self::builder::Builder;
pub use self::error::Error;
use self::follower::{Slot, Version};
use crate::client::{Client, Config, IntoKey, Source, Subscription};
use crate::locks::Unpoisoned;

impl Client {
    /// A handle to a properties, JSON or YAML config as a `T`, read by [`crate::format::parse`].
    ///
    /// It starts as [`Builder::start`] does.
    pub fn live<T>(&self, id: impl IntoKey) -> Result<Live<T>, Error>
    where
        T: DeserializeOwned + Send + Sync + 'static,
    {
        self.live_builder(id).start()
    }

    /// As [`live`](Self::live), with a check, a fallback or a start that does not wait.
    pub fn live_builder<T>(&self, id: impl IntoKey) -> Builder<T> {
        Builder::new(self.clone(), self.key(id))
    }
}

/// A value that follows a config. Clones share one watch, which ends with the last of them.
pub struct Live<T> {
    slot: Arc<Slot<T>>,
    subscription: Arc<Subscription>,
}

impl<T> Live<T> {
    /// The last good value. This takes no lock and makes no request.
    #[inline]
    pub fn get(&self) -> Current<T> {
        Current(self.slot.version.load())
    }

    /// Waits for a value that is newer than `seen`. Gives `None` if the time runs out first.
    ///
    /// ```no_run
    /// # let client = tinacos::client::Client::builder("127.0.0.1").build()?;
    /// let ports = client.live::<Vec<u16>>("ports.json")?;
    /// let mut seen = ports.get();
    /// while let Some(next) = ports.wait_for_change(&seen, std::time::Duration::MAX) {
    ///     println!("from {:?} to {:?}", *seen, *next);
    ///     seen = next;
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn wait_for_change(&self, seen: &Current<T>, timeout: Duration) -> Option<Current<T>> {
        let is_same = |_: &mut _| Arc::ptr_eq(&self.get().0.value, &seen.0.value);
        let waited = self.slot.changed.wait_timeout_while(self.slot.problem(), timeout, is_same);
        (!waited.unpoisoned().1.timed_out()).then(|| self.get())
    }

    /// Why the config's latest state is not the value in use, until a good value arrives.
    ///
    /// An outage is no problem of the config; see [`Client::status`].
    pub fn problem(&self) -> Option<Error> {
        self.slot.problem().clone()
    }
}

impl<T> Clone for Live<T> {
    fn clone(&self) -> Self {
        Self { slot: self.slot.clone(), subscription: self.subscription.clone() }
    }
}

impl<T> fmt::Debug for Live<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Live").field(self.subscription.key()).finish()
    }
}

/// One value of a [`Live`] config. It derefs to `T`, never changes, and holds up no update.
pub struct Current<T>(Guard<Arc<Version<T>>>);

impl<T> Current<T> {
    /// Where the value came from, or `None` for the [fallback](Builder::fallback).
    pub fn source(&self) -> Option<Source> {
        self.0.config.as_ref().map(Config::source)
    }

    /// As [`Config::age`], or `None` for the [fallback](Builder::fallback).
    pub fn age(&self) -> Option<Duration> {
        self.0.config.as_ref().map(Config::age)
    }
}

impl<T> Deref for Current<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0.value
    }
}

impl<T: fmt::Debug> fmt::Debug for Current<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.value.fmt(f)
    }
}
