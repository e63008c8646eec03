//! A site's copy of the configs that its clients ask for, kept current by one client upstream.
//!
//! Updates take the ordinary write path. A config that upstream lacks is stored as a deletion, so
//! the catalog can tell "absent" from "never seen".

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use super::catalog::{Catalog, edits};
use super::error::{Error, Result};
use super::store::{Actor, Transaction, now_millis};
use super::threads;
use crate::client::{Client, Config, Subscription, Update};
use crate::locks::Unpoisoned;
use crate::protocol::admin::Upstream;
use crate::protocol::{Key, Metadata, Publish};

const MAX_KEYS: usize = 100_000;
/// How long a get waits for a key's first fetch. SDKs give up after three seconds.
const FIRST_FETCH: Duration = Duration::from_millis(2_500);
const UPKEEP: Duration = Duration::from_secs(10);
/// Small updates that may wait for the disk together. Larger ones go one by one.
const IN_FLIGHT: usize = 128;
const SMALL_BYTES: usize = 16 << 10;
/// Stored in `config_tags`, so that it is still known after an offline restart.
const BETA_LABEL: &str = "upstream-beta";

struct Watched {
    /// `None` until the watch has started, and after an update could not be stored.
    subscription: Option<Subscription>,
    asked: Instant,
    /// Why upstream does not give it.
    refusal: Option<String>,
}

struct Waiting {
    key: Key,
    until: Instant,
    then: Box<dyn FnOnce() + Send>,
}

#[derive(Default)]
struct State {
    keys: HashMap<Key, Watched>,
    /// In the order of their deadlines.
    waiting: Vec<Waiting>,
}

pub(crate) struct Mirror {
    client: Client,
    catalog: Arc<Catalog>,
    /// How long a key is kept that nobody asks for.
    keep: Duration,
    state: Mutex<State>,
    /// Holds a token for each update on its way to the disk.
    in_flight: (Sender<()>, Receiver<()>),
    wake: Sender<()>,
}

impl Mirror {
    /// Goes on watching every key in the store. It stops when it is dropped.
    pub fn start(client: Client, catalog: Arc<Catalog>, keep: Duration) -> Result<Arc<Self>> {
        let (wake, woken) = crossbeam_channel::bounded(1);
        let (state, in_flight) = (Mutex::default(), crossbeam_channel::bounded(IN_FLIGHT));
        let mirror = Arc::new(Self { client, catalog, keep, state, in_flight, wake });
        let mut stored = Vec::new();
        mirror.catalog.scan(None, |key, _| stored.push(key.clone()));
        mirror.want(&stored);
        let weak = Arc::downgrade(&mirror);
        threads::spawn("mirror", move || keep_up(&weak, &woken, UPKEEP.min(keep)))?;
        Ok(mirror)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unpoisoned()
    }

    /// Notes that a client asks for these keys, and watches those that are new.
    pub fn want<'a>(self: &Arc<Self>, keys: impl IntoIterator<Item = &'a Key>) {
        let (asked, mut new, mut state) = (Instant::now(), Vec::new(), self.state());
        for key in keys {
            if let Some(watched) = state.keys.get_mut(key) {
                watched.asked = asked;
            } else if state.keys.len() < MAX_KEYS && key.is_valid() {
                state
                    .keys
                    .insert(key.clone(), Watched { subscription: None, asked, refusal: None });
                new.push(key);
            }
        }
        drop(state);
        new.into_iter().for_each(|key| self.watch(key));
    }

    fn watch(self: &Arc<Self>, key: &Key) {
        let md5 = self.catalog.index().get(key).and_then(|entry| entry.live()?.md5);
        let (mirror, own_key) = (Arc::downgrade(self), key.clone());
        let callback = move |update| {
            if let Some(mirror) = mirror.upgrade() {
                mirror.receive(own_key.clone(), update);
            }
        };
        match self.client.watch_from(key.clone(), md5, callback) {
            Ok(subscription) => self.set_subscription(key, Some(subscription)),
            Err(error) => log::error!("cannot watch {key} upstream: {error}"),
        }
    }

    fn set_subscription(&self, key: &Key, mut subscription: Option<Subscription>) {
        if let Some(watched) = self.state().keys.get_mut(key) {
            std::mem::swap(&mut watched.subscription, &mut subscription);
        }
    }

    /// Runs on the polling thread, which it holds back while the disk is behind.
    fn receive(self: Arc<Self>, key: Key, update: Update) {
        let config = match update {
            Update::Value(config) => Some(config),
            Update::Current if self.catalog.index().get(&key).is_some() => {
                return self.settle(&key, None);
            }
            Update::Current | Update::Absent => None,
            Update::Failed(error) => {
                log::warn!("upstream does not give {key}: {error}");
                return self.settle(&key, Some(error.to_string()));
            }
        };
        let is_small = config.as_ref().is_none_or(|config| config.content().len() <= SMALL_BYTES);
        let (publish, own_key) = (config.as_ref().map(copy_of), key.clone());
        let actor = Actor {
            author: "upstream".into(),
            source: self.catalog.upstream().unwrap_or_default().into(),
        };
        let edit = move |tx: &mut Transaction| edits::copy(tx, own_key, publish, &actor);
        if is_small && self.in_flight.0.send(()).is_ok() {
            self.catalog.clone().submit(edit, move |result| {
                let _ = self.in_flight.1.try_recv();
                self.stored(&key, result);
            });
        } else {
            self.stored(&key, self.catalog.commit(edit));
        }
    }

    fn stored(&self, key: &Key, result: Result<()>) {
        if result.is_err() {
            // The next upkeep watches again, from the md5 that the store really has.
            self.set_subscription(key, None);
        }
        self.settle(key, result.err().map(|error| error.to_string()));
    }

    /// Lets the gets that wait for `key` go on.
    fn settle(&self, key: &Key, refusal: Option<String>) {
        let mut state = self.state();
        if let Some(watched) = state.keys.get_mut(key) {
            watched.refusal = refusal;
        }
        let ready: Vec<_> = state.waiting.extract_if(.., |waiting| waiting.key == *key).collect();
        drop(state);
        ready.into_iter().for_each(|waiting| (waiting.then)());
    }

    /// Calls `then` once `key`, which must be [wanted](Self::want), is known or cannot be soon.
    pub fn when_fetched(&self, key: Key, then: impl FnOnce() + Send + 'static) {
        let is_down = self.client.status().problem.is_some();
        let mut state = self.state();
        let is_coming =
            !is_down && state.keys.get(&key).is_some_and(|watched| watched.refusal.is_none());
        // Asked under the lock, so that `settle` cannot have just passed.
        if is_coming && self.catalog.index().get(&key).is_none() {
            state.waiting.push(Waiting {
                key,
                until: Instant::now() + FIRST_FETCH,
                then: Box::new(then),
            });
            let _ = self.wake.try_send(());
        } else {
            drop(state);
            then();
        }
    }

    /// Why a key that was never seen cannot be served.
    pub fn excuse(&self, key: &Key) -> Error {
        let problem = self.client.status().problem.map(|problem| problem.to_string());
        let cause = match self.state().keys.get(key) {
            Some(watched) => {
                watched.refusal.clone().or(problem).unwrap_or("upstream is slow".into())
            }
            None => format!("it watches {MAX_KEYS} keys already"),
        };
        Error::Unavailable(format!(
            "this mirror has never seen {key}, and cannot fetch it: {cause}"
        ))
    }

    /// Ends the waits that are over, and returns the next deadline.
    fn expire_waits(&self, now: Instant) -> Option<Instant> {
        let mut state = self.state();
        let over: Vec<_> = state.waiting.extract_if(.., |waiting| waiting.until <= now).collect();
        let next = state.waiting.first().map(|waiting| waiting.until);
        drop(state);
        over.into_iter().for_each(|waiting| (waiting.then)());
        next
    }

    fn upkeep(self: &Arc<Self>) {
        let unwatched =
            |(key, watched): (&Key, &Watched)| watched.subscription.is_none().then(|| key.clone());
        let unwatched: Vec<Key> = self.state().keys.iter().filter_map(unwatched).collect();
        unwatched.iter().for_each(|key| self.watch(key));
        if !self.client.status().up {
            return;
        }
        // Queued under the lock, so that a key that is wanted again is written after it is erased.
        let mut state = self.state();
        let unused: Vec<_> =
            state.keys.extract_if(|_, watched| watched.asked.elapsed() > self.keep).collect();
        for (key, _) in &unused {
            let key = key.clone();
            self.catalog.submit(|tx| tx.forget(key), drop);
        }
        drop(state);
        drop(unused);
        self.betas().into_iter().for_each(|key| self.notice_promotion(key));
    }

    /// A beta that is promoted keeps its md5, so no poll tells of it.
    fn notice_promotion(&self, key: Key) {
        if let Ok(Some(config)) = self.client.get(&key)
            && !config.is_beta()
        {
            let publish = copy_of(&config).if_md5(config.md5());
            let actor = Actor { author: "upstream".into(), ..Actor::default() };
            self.catalog.submit(move |tx| edits::copy(tx, key, Some(publish), &actor), drop);
        }
    }

    fn betas(&self) -> Vec<Key> {
        let mut betas = Vec::new();
        self.catalog.scan(None, |key, entry| {
            let labels = entry.live().and_then(|base| base.text(|metadata| &metadata.config_tags));
            betas.extend((labels == Some(BETA_LABEL)).then(|| key.clone()));
        });
        betas
    }

    pub fn status(&self) -> Upstream {
        let link = self.client.status();
        // An idle mirror writes nothing, so after a restart only its last change has a time.
        let since_last_change = || {
            let mut latest = None;
            self.catalog.scan(None, |_, entry| {
                latest = latest.max(entry.base.as_ref().map(|base| base.time))
            });
            latest.map(|time| now_millis().saturating_sub(time) / 1_000)
        };
        let since_answer =
            link.last_answer.map(|at| if link.up { 0 } else { at.elapsed().as_secs() });
        let keys = self.state().keys.len() as u64;
        let age_seconds = since_answer.or_else(since_last_change);
        Upstream { address: link.server, up: link.up, age_seconds, keys, betas: self.betas() }
    }
}

fn copy_of(config: &Config) -> Publish {
    Publish::new(config.content()).metadata(Metadata {
        config_type: Some(config.declared_type()),
        config_tags: config.is_beta().then(|| BETA_LABEL.into()),
        encrypted_data_key: config.encrypted_data_key().map(String::from),
        ..Metadata::default()
    })
}

fn keep_up(mirror: &Weak<Mirror>, woken: &Receiver<()>, interval: Duration) {
    let mut next_upkeep = Instant::now() + interval;
    let mut next = next_upkeep;
    while woken.recv_deadline(next) != Err(RecvTimeoutError::Disconnected)
        && let Some(mirror) = mirror.upgrade()
    {
        let now = Instant::now();
        if now >= next_upkeep {
            mirror.upkeep();
            next_upkeep = Instant::now() + interval;
        }
        next = mirror.expire_waits(now).map_or(next_upkeep, |deadline| deadline.min(next_upkeep));
    }
}
