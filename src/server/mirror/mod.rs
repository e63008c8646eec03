//! A site's copy of the configs that its clients ask for, kept current by one client upstream.
//!
//! Updates take the ordinary write path. A config that upstream lacks is stored as a deletion, so
//! the catalog can tell "absent" from "never seen".

mod status;
mod updates;
mod upkeep;
mod waits;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};

use self::waits::Waits;
use super::catalog::Catalog;
use super::error::{Error, Result};
use super::threads;
use crate::client::{Client, Subscription};
use crate::locks::Unpoisoned;
use crate::protocol::Key;

const MAX_KEYS: usize = 100_000;
/// Small updates that may wait for the disk together.
const IN_FLIGHT: usize = 128;

struct Watched {
    subscription: Option<Subscription>,
    asked: Instant,
    /// The watch did not start, or is ahead of the store. The next upkeep starts it anew.
    is_broken: bool,
    /// Whether upstream has vouched for the copy since this start.
    was_current: bool,
    trouble: Option<Box<Trouble>>,
}

/// Why one key is not kept current.
struct Trouble {
    cause: String,
    since: Instant,
}

#[derive(Default)]
struct State {
    keys: HashMap<Key, Watched>,
    /// Why upstream does not accept the mirror's account, if it does not.
    locked_out: Option<String>,
}

pub(crate) struct Mirror {
    client: Client,
    catalog: Arc<Catalog>,
    /// How long a key is kept that nobody asks for.
    keep: Duration,
    state: Mutex<State>,
    waits: Arc<Waits>,
    /// Holds a token for each update on its way to the disk.
    in_flight: (Sender<()>, Receiver<()>),
    /// Dropping it ends the upkeep's thread.
    _alive: Sender<()>,
}

impl Mirror {
    /// Goes on watching every key in the store. It stops when it is dropped.
    pub fn start(client: Client, catalog: Arc<Catalog>, keep: Duration) -> Result<Arc<Self>> {
        let (_alive, dropped) = crossbeam_channel::bounded(0);
        let (state, in_flight) = (Mutex::default(), crossbeam_channel::bounded(IN_FLIGHT));
        let waits = Waits::start()?;
        let mirror = Arc::new(Self { client, catalog, keep, state, waits, in_flight, _alive });
        let mut stored = Vec::new();
        mirror.catalog.scan(None, |key, _| stored.push(key.clone()));
        mirror.want(&stored);
        let weak = Arc::downgrade(&mirror);
        threads::spawn("mirror", move || upkeep::run(&weak, &dropped, keep))?;
        Ok(mirror)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unpoisoned()
    }

    /// Whether the store has upstream's word on `key`, even if that is "absent".
    pub fn has_seen(&self, key: &Key) -> bool {
        self.catalog.index().get(key).is_some()
    }

    /// Notes that a client asks for these keys, and watches those that are new.
    pub fn want<'a>(self: &Arc<Self>, keys: impl IntoIterator<Item = &'a Key>) {
        let (asked, mut new, mut state) = (Instant::now(), Vec::new(), self.state());
        for key in keys {
            if let Some(watched) = state.keys.get_mut(key) {
                watched.asked = asked;
            } else if state.keys.len() < MAX_KEYS && key.is_valid() {
                let (subscription, trouble) = (None, None);
                let watched =
                    Watched { subscription, asked, is_broken: false, was_current: false, trouble };
                state.keys.insert(key.clone(), watched);
                new.push(key);
            }
        }
        drop(state);
        new.into_iter().for_each(|key| self.watch(key));
    }

    /// Watches upstream from the md5 that the store has.
    fn watch(self: &Arc<Self>, key: &Key) {
        let md5 = self.catalog.index().get(key).and_then(|entry| entry.live()?.md5);
        let (mirror, own_key) = (Arc::downgrade(self), key.clone());
        let callback = move |update| {
            if let Some(mirror) = mirror.upgrade() {
                mirror.receive(own_key.clone(), update);
            }
        };
        match self.client.watch_from(key.clone(), md5, callback) {
            Ok(subscription) => {
                if let Some(watched) = self.state().keys.get_mut(key) {
                    watched.subscription = Some(subscription);
                }
            }
            Err(error) => self.break_off(key, error.to_string()),
        }
    }

    /// Calls `then` once `key`, which must be [wanted](Self::want), is known or cannot be soon.
    pub fn when_fetched(&self, key: Key, then: impl FnOnce() + Send + 'static) {
        let is_coming = |key: &Key| {
            let is_watched = self.state().keys.get(key).is_some_and(|key| key.trouble.is_none());
            is_watched && !self.has_seen(key) && self.client.status().problem.is_none()
        };
        self.waits.wait_if(key, is_coming, Box::new(then));
    }

    /// Why a key that was never seen cannot be served.
    pub fn excuse(&self, key: &Key) -> Error {
        let outage = self.client.status().problem.map(|problem| problem.to_string());
        let cause = match self.state().keys.get(key) {
            Some(Watched { trouble, .. }) => outage
                .or_else(|| trouble.as_ref().map(|trouble| trouble.cause.clone()))
                .unwrap_or("upstream is slow".into()),
            None => format!("it watches {MAX_KEYS} keys already"),
        };
        Error::Unavailable(format!(
            "this mirror has never seen {key}, and cannot fetch it: {cause}"
        ))
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        self.waits.stop();
    }
}
