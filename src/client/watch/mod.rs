//! Watching. A change travels from a shard's `poller`, through the key's `entry`, into each
//! `listener`'s mailbox, and from there to a thread of the `pool`.

mod entry;
mod event;
mod listener;
mod poller;
mod pool;
mod registry;
mod shard;

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use crossbeam_channel::Receiver;

pub use self::event::Event;
pub(crate) use self::event::Update;
pub(super) use self::registry::Watches;

use self::listener::Listener;
use self::registry::Start;
use super::cache::Moment;
use super::{Client, Config, Error, IntoKey, Shared};
use crate::Key;

/// A running watch. It ends when this is dropped, or when the last clone of its client is.
#[must_use = "the watch ends when the subscription is dropped"]
pub struct Subscription {
    listener: Arc<Listener>,
    shared: Weak<Shared>,
}

impl Subscription {
    /// The config's name.
    pub fn key(&self) -> &Key {
        &self.listener.key
    }

    /// Waits until the watcher has been told what the server holds, or has a failover file's value.
    ///
    /// That includes a snapshot found to be current and a config found to be absent, for which
    /// there is no event. Returns false if the time runs out first.
    pub fn wait_until_current(&self, timeout: Duration) -> bool {
        self.listener.wait_until_current(timeout)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.listener.end();
        if let Some(shared) = self.shared.upgrade() {
            shared.watches.remove(&self.listener);
        }
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Subscription").field(self.key()).finish()
    }
}

/// Which thread runs a callback.
#[derive(PartialEq)]
enum Delivery {
    Pooled,
    /// The first updates on the subscribing thread, and later ones on the pool.
    FirstAtOnce,
    /// Whichever has the update.
    Direct,
}

impl Client {
    /// Calls `callback` with the config's value and with every change to it.
    ///
    /// This returns at once, without the network. The first event has the failover file or the
    /// snapshot if there is one, and otherwise the server's value. Calls for one subscription
    /// come one at a time and in order, on a thread where they may block and may use the client.
    pub fn watch(
        &self,
        id: impl IntoKey,
        callback: impl FnMut(Event) + Send + 'static,
    ) -> Result<Subscription, Error> {
        let key = self.key(id)?;
        let callback = events(None, callback);
        self.subscribe(key, Start::Nothing, Delivery::Pooled, callback)
    }

    /// As [`watch`](Self::watch), with the events in an unbounded channel that closes with the watch.
    ///
    /// ```no_run
    /// # let client = tinacos::client::Client::builder("127.0.0.1").build()?;
    /// let (events, _subscription) = client.watch_channel("db.yml")?;
    /// for event in events {
    ///     println!("{:?}", event.changes());
    /// }
    /// # Ok::<(), tinacos::client::Error>(())
    /// ```
    pub fn watch_channel(
        &self,
        id: impl IntoKey,
    ) -> Result<(Receiver<Event>, Subscription), Error> {
        let key = self.key(id)?;
        let (sender, receiver) = crossbeam_channel::unbounded();
        let callback = events(None, move |event| drop(sender.send(event)));
        // Sending never blocks, but a filter might.
        let is_quick = self.shared().filters.0.is_empty();
        let delivery = if is_quick { Delivery::Direct } else { Delivery::Pooled };
        Ok((receiver, self.subscribe(key, Start::Nothing, delivery, callback)?))
    }

    /// A [`get`](Self::get), and a [`watch`](Self::watch) for every change after the value that it returns.
    pub fn get_and_watch(
        &self,
        id: impl IntoKey,
        callback: impl FnMut(Event) + Send + 'static,
    ) -> Result<(Option<Config>, Subscription), Error> {
        let (key, shared) = (self.key(id)?, self.shared());
        let stored = shared.get(&key)?;
        let value = stored.clone().map(|config| shared.filters.on_read(config)).transpose()?;
        let callback = events(value.clone(), callback);
        Ok((value, self.subscribe(key, Start::Got(stored.into()), Delivery::Pooled, callback)?))
    }

    /// As [`Self::watch`], with the server's confirmations too.
    ///
    /// Nothing older than `got`, the result of a get, is passed on. If a value is known locally,
    /// `callback` gets it on this thread, before this returns.
    pub(crate) fn watch_updates(
        &self,
        key: Key,
        got: Option<Option<Config>>,
        mut callback: impl FnMut(Update) + Send + 'static,
    ) -> Result<Subscription, Error> {
        let start = got.map_or(Start::Nothing, |got| Start::Got(got.into()));
        self.subscribe(key, start, Delivery::FirstAtOnce, move |_, update| callback(update))
    }

    /// Watches on behalf of a copy with this md5. It uses no snapshot and keeps no content.
    ///
    /// `callback` runs on the polling thread, so that content comes no faster than it is taken.
    #[cfg(any(feature = "server", feature = "sync"))]
    pub(crate) fn watch_from(
        &self,
        key: Key,
        md5: Option<crate::Md5>,
        mut callback: impl FnMut(Update) + Send + 'static,
    ) -> Result<Subscription, Error> {
        self.subscribe(key, Start::Copy(md5), Delivery::Direct, move |_, update| callback(update))
    }

    fn subscribe(
        &self,
        key: Key,
        start: Start,
        delivery: Delivery,
        mut callback: impl FnMut(&Key, Update) + Send + 'static,
    ) -> Result<Subscription, Error> {
        let shared = self.shared();
        let filters = shared.filters.clone();
        let filtered = move |key: &Key, update| match update {
            Update::Value(config) => {
                callback(key, filters.on_read(config).map_or_else(Update::Failed, Update::Value));
            }
            update => callback(key, update),
        };
        let since = if matches!(start, Start::Nothing) { Moment::FIRST } else { Moment::now() };
        let listener =
            Arc::new(Listener::new(key, Box::new(filtered), delivery == Delivery::Direct, since));
        if shared.add_listener(&listener, start)? {
            match delivery {
                Delivery::Pooled => shared.watches.pool.deliver(vec![listener.clone()]),
                Delivery::FirstAtOnce | Delivery::Direct => listener.deliver(),
            }
        }
        Ok(Subscription { listener, shared: Arc::downgrade(shared) })
    }
}

/// Turns updates into events for a watcher that starts out with `last`.
fn events(
    mut last: Option<Config>,
    mut callback: impl FnMut(Event) + Send + 'static,
) -> impl FnMut(&Key, Update) + Send + 'static {
    move |key, update| update.into_event(key, &mut last).into_iter().for_each(&mut callback)
}
