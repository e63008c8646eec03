//! A shard's thread: put a poll together, send it, pass on what it brings, and keep a sane pace.
//!
//! A poll is either *held* by the server until something changes, or *quick*: answered at once.
//! Quick polls confirm new keys and find out what is wrong after a failure.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, MutexGuard};
use std::time::{Duration, Instant};

use super::entry::{Entry, Known, Woken};
use super::shard::{Shard, State};
use crate::client::backoff::Backoff;
use crate::client::cache::{Asked, Moment};
use crate::client::calls::{Changes, Poll};
use crate::client::net::{Agent, PARALLEL_GETS};
use crate::client::{Error, Request, Shared, in_parallel};
use crate::{Key, Md5};

const AFTER_FAILURE: Backoff =
    Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(4) };
/// A held poll that lasted this long is not a sign of spinning, however it ended.
const REAL_HOLD: Duration = Duration::from_millis(400);
const SHORTEST_HOLD: Duration = Duration::from_secs(1);
/// Keys that are added in a loop share a poll: it waits for a gap, but only so long.
const GAP_BETWEEN_KEYS: Duration = Duration::from_millis(1);
const LONGEST_GATHERING: Duration = Duration::from_millis(40);
/// The server cannot see that a hold was abandoned. So while keys keep coming, with less than
/// this between them, quick polls take the place of holds.
const KEYS_KEEP_COMING: Duration = Duration::from_millis(300);
/// New keys per poll. A whole shard's first values in one answer would bloat the heap for good.
const NEW_KEYS_PER_POLL: usize = 500;
/// Once this many gets of one round have failed, the rest wait for the next round.
const FAILED_GETS_PER_ROUND: usize = 2 * PARALLEL_GETS;

pub(super) struct Poller {
    shared: Arc<Shared>,
    shard: Arc<Shard>,
    /// Rounds in a row that ended early and brought nothing.
    failures: u32,
    last_poll_failed: bool,
    outage_logged: bool,
    /// Whether the server is a tinacos, once it has answered.
    inline: Option<bool>,
    /// The last hold was soon answered with a change, so the next may be too.
    busy: bool,
    last_abandoned: Option<Instant>,
    keys_keep_coming: bool,
}

struct Round {
    poll: Poll,
    agent: Agent,
    asked: Moment,
    began: Instant,
    unconfirmed: Vec<Key>,
    /// The key that was sent with a wrong md5.
    bait: Option<Key>,
    /// Whether anything was learnt.
    fruitful: AtomicBool,
}

impl Poller {
    pub fn new(shared: Arc<Shared>, shard: Arc<Shard>) -> Self {
        Self {
            shared,
            shard,
            failures: 0,
            last_poll_failed: false,
            outage_logged: false,
            inline: None,
            busy: false,
            last_abandoned: None,
            keys_keep_coming: false,
        }
    }

    pub fn run(mut self) {
        while let Some((round, request)) = self.next_round() {
            let outcome = self.shared.poll(&round.agent, &request);
            drop(request);
            let was_held = round.poll.hold.is_some() && round.began.elapsed() > REAL_HOLD;
            let was_interrupted = self.end_hold();
            let mut is_in_order = false;
            match outcome {
                Ok(changes) => {
                    self.inline = Some(changes.inline);
                    self.last_poll_failed = false;
                    if std::mem::take(&mut self.outage_logged) {
                        log::info!("watching again, on {}", self.shared.transport.status().server);
                    }
                    is_in_order = self.absorb(&round, changes) && round.poll.hold.is_none();
                }
                Err(_) if was_interrupted => {}
                Err(error) => self.fail(&round, &error),
            }
            let fruitful = round.fruitful.load(Relaxed);
            self.busy = fruitful && round.poll.hold.is_some() && !was_held;
            if fruitful || was_held {
                self.failures = 0;
            } else if !is_in_order && !was_interrupted {
                self.failures = self.failures.saturating_add(1);
                drop(round);
                let until = Instant::now() + AFTER_FAILURE.after(self.failures);
                // While the server answers, a new key need not wait for another key's trouble.
                let is_over = |state: &State| state.has_new_keys && !self.last_poll_failed;
                drop(self.shard.wait(self.shard.lock(), until, is_over));
            }
        }
    }

    /// Returns whether the poll was cut short from our side.
    fn end_hold(&mut self) -> bool {
        let mut state = self.shard.lock();
        state.holding = false;
        let interrupted = std::mem::take(&mut state.interrupted);
        if interrupted {
            let before = self.last_abandoned.replace(Instant::now());
            self.keys_keep_coming = before.is_some_and(|then| then.elapsed() < KEYS_KEEP_COMING);
        }
        if interrupted && !state.closed {
            state.agent = self.shared.transport.new_agent();
        }
        interrupted || state.closed
    }

    /// Waits until there is something to ask. Returns `None` once the shard is closed.
    fn next_round(&mut self) -> Option<(Round, Request)> {
        let shard = self.shard.clone();
        let mut state = shard.lock();
        loop {
            state = self.gather(&shard, state);
            if state.closed {
                return None;
            }
            state.has_new_keys = false;
            let now = Instant::now();
            let mut returns = state.entries.values().filter_map(Entry::aside_until).min();
            // All come back together, or thousands of refused keys would each cost a poll.
            if returns.take_if(|due| *due <= now).is_some() {
                state.entries.values_mut().for_each(Entry::bring_back);
            }
            let until = returns.unwrap_or(now + self.shared.poll_timeout);
            if let Some((round, request)) = self.plan(&state, now, until - now) {
                state.holding = round.poll.hold.is_some();
                return Some((round, request));
            }
            state = shard.wait(state, until, |state| state.has_new_keys);
        }
    }

    fn gather<'a>(
        &mut self,
        shard: &Shard,
        mut state: MutexGuard<'a, State>,
    ) -> MutexGuard<'a, State> {
        let latest = Instant::now() + LONGEST_GATHERING;
        self.keys_keep_coming &= state.last_added.elapsed() < KEYS_KEEP_COMING;
        if self.keys_keep_coming {
            return shard.wait(state, latest, |_| false);
        }
        loop {
            let until = latest.min(state.last_added + GAP_BETWEEN_KEYS);
            if state.closed || !state.has_new_keys || until <= Instant::now() {
                return state;
            }
            state = shard.wait(state, until, |_| false);
        }
    }

    /// `longest_hold` is the time until a key that was set aside is due again.
    fn plan(
        &self,
        state: &State,
        now: Instant,
        longest_hold: Duration,
    ) -> Option<(Round, Request)> {
        let active = || state.entries.iter().filter(|(_, entry)| entry.aside_until().is_none());
        let new = || active().filter(|(_, entry)| entry.unconfirmed).take(NEW_KEYS_PER_POLL);
        let unconfirmed: Vec<_> = new().map(|(key, _)| key.clone()).collect();
        // After a full batch the next poll follows at once, so the other keys can wait for it.
        let others = if unconfirmed.len() < NEW_KEYS_PER_POLL { usize::MAX } else { 0 };
        let sent = || new().chain(active().filter(|(_, entry)| !entry.unconfirmed).take(others));
        let namespace = sent().next()?.0.namespace().into();
        let quick = !unconfirmed.is_empty() || self.last_poll_failed || self.keys_keep_coming;

        // r-nacos holds even a quick poll unless something differs, so the cheapest key is made
        // to. Failing polls try that now and then, in case the server is no longer a tinacos.
        let inline = self.inline == Some(true);
        let needs_bait = quick && (!inline || self.failures % 4 == 3);
        let cost = |(_, entry): &(&Key, &Entry)| {
            (
                entry.known.md5().is_some(),
                entry.known.config().map_or(usize::MAX, |c| c.stored().len()),
            )
        };
        let bait = needs_bait.then(|| sent().min_by_key(cost)).flatten().map(|(key, _)| key);
        let keys = sent().map(|(key, entry)| {
            (key, if bait == Some(key) { Some(Md5::UNKNOWN) } else { entry.known.md5() })
        });

        let hold = longest_hold.clamp(SHORTEST_HOLD, self.shared.poll_timeout);
        // An open connection costs a tinacos a thread for the whole hold. It is worth that only
        // if the next poll follows soon. With other servers it carries the get.
        let keep_alive = quick || self.busy || self.inline == Some(false);
        let hold = (!quick).then_some(hold);
        let poll = Poll { namespace, hold, keep_alive, inline };
        let request = self.shared.poll_request(&poll, keys);
        let round = Round {
            poll,
            agent: state.agent.clone(),
            asked: Moment::now(),
            began: now,
            unconfirmed,
            bait: bait.cloned(),
            fruitful: false.into(),
        };
        Some((round, request))
    }

    /// Returns whether the answer was whole and named no key but the bait, which could be read.
    fn absorb(&self, round: &Round, changes: Changes) -> bool {
        let Changes { values, fetch, more, .. } = changes;
        let named: HashSet<_> = values.iter().map(|(key, _)| key).chain(&fetch).cloned().collect();
        self.with_entries(round, values, |key, entry, value, woken| {
            self.learn(round, key, entry, value.into(), true, woken);
        });
        if !more {
            let unchanged = round.unconfirmed.iter().filter(|key| !named.contains(key));
            self.with_entries(round, unchanged.map(|key| (key, ())), |key, entry, (), woken| {
                self.learn(round, key, entry, entry.known.confirmed(), false, woken);
            });
        }
        self.fetch(round, &fetch)
            && !more
            && named.iter().all(|key| round.bait.as_ref() == Some(key))
    }

    /// Gets each key by itself. Returns whether all could be read.
    fn fetch(&self, round: &Round, keys: &[Key]) -> bool {
        let state = self.shard.lock();
        let watched: HashSet<_> =
            keys.iter().filter(|key| state.entries.contains_key(key)).collect();
        let is_relay = watched.iter().any(|key| state.entries[*key].relay);
        let (agent, keys) = (state.agent.clone(), Vec::from_iter(watched));
        drop(state);
        // What a tinacos leaves to a get is large, and a relay has little memory.
        let threads = if is_relay && self.inline == Some(true) { 1 } else { PARALLEL_GETS };
        let failed = AtomicUsize::new(0);
        in_parallel(&keys, threads, |&key| {
            if failed.load(Relaxed) >= FAILED_GETS_PER_ROUND {
                return;
            }
            let outcome = self.shared.fetch(&agent, key);
            failed.fetch_add(outcome.as_ref().is_err_and(Error::is_outage).into(), Relaxed);
            self.with_entries(
                round,
                [(key, outcome)],
                |key, entry, outcome, woken| match outcome {
                    Ok(value) => self.learn(round, key, entry, value.into(), true, woken),
                    Err(error) if error.is_outage() => {
                        if entry.fault() {
                            log::warn!("cannot get {key}, and will keep trying: {error}");
                        }
                    }
                    Err(error) => entry.refuse(&error, woken),
                },
            );
        });
        failed.into_inner() == 0
    }

    /// Takes the server's word on a key. `reported` says that the poll named it as changed.
    fn learn(
        &self,
        round: &Round,
        key: &Key,
        entry: &mut Entry,
        known: Known,
        reported: bool,
        woken: &mut Woken,
    ) {
        let snapshots = self.shared.snapshots().filter(|_| !entry.relay);
        // Sharing the entry's key saves a copy of it for as long as the value is kept.
        let known = match known {
            Known::Value(config) => Known::Value(config.with_key(key)),
            known => known,
        };
        let recorded =
            snapshots.is_none_or(|all| all.record(key, known.config(), Asked::Poll(round.asked)));
        let was_owed = entry.unconfirmed;
        let differs = entry.learn(known, round.asked, woken);
        // A get saw another value meanwhile. The next poll settles which one the snapshot keeps.
        entry.unconfirmed |= !recorded;
        round.fruitful.fetch_or(differs || was_owed, Relaxed);
        if differs || !reported || round.bait.as_ref() == Some(key) {
            entry.clear_trouble();
        } else if entry.fault() {
            log::warn!("the server keeps reporting a change to {key}, but there is none");
        }
    }

    fn fail(&mut self, round: &Round, error: &Error) {
        self.last_poll_failed = true;
        if round.poll.hold.is_some() {
            return log::debug!("a held poll failed: {error}");
        }
        if error.is_outage() && self.holds_quick_polls(round) {
            self.last_poll_failed = false;
            self.fetch(round, &round.unconfirmed);
            return;
        }
        if error.is_outage() {
            self.shared.transport.note_outage(error, round.began);
            if !std::mem::replace(&mut self.outage_logged, true) {
                log::warn!("cannot watch, and will keep trying: {error}");
            }
            return;
        }
        let all: Vec<_> = self.shard.lock().entries.keys().cloned().collect();
        let refused: Vec<_> = match error {
            Error::Forbidden { refused, .. } if !refused.is_empty() => refused.iter().collect(),
            _ if error.is_lack_of_permission() => {
                all.iter().filter(|key| key.namespace() == round.poll.namespace).collect()
            }
            // Nacos 2 turns down a whole poll for one name that it dislikes. Gets show which.
            Error::Server { status: 400, .. } if !round.unconfirmed.is_empty() => {
                self.fetch(round, &round.unconfirmed);
                return;
            }
            _ => all.iter().collect(),
        };
        self.with_entries(
            round,
            refused.into_iter().map(|key| (key, ())),
            |key, entry, (), woken| {
                let error = match error {
                    Error::Forbidden { message, .. } => {
                        &Error::Forbidden { message: message.clone(), refused: vec![key.clone()] }
                    }
                    error => error,
                };
                if entry.aside_until().is_none() {
                    entry.refuse(error, woken);
                    // The other keys can go on at once.
                    round.fruitful.store(true, Relaxed);
                }
            },
        );
    }

    /// Whether a quick poll timed out on a server that is up, as on a Nacos with fixed polling.
    fn holds_quick_polls(&self, round: &Round) -> bool {
        let is_up = |bait: &Key| self.shared.fetch(&round.agent, bait).is_ok();
        self.inline != Some(true)
            && round.began.elapsed() > REAL_HOLD
            && round.bait.as_ref().is_some_and(is_up)
    }

    /// Changes the entries that this round speaks for, and then has their listeners called.
    fn with_entries<K: std::borrow::Borrow<Key>, T>(
        &self,
        round: &Round,
        items: impl IntoIterator<Item = (K, T)>,
        change: impl Fn(&Key, &mut Entry, T, &mut Woken),
    ) {
        let mut woken = Woken::new();
        let mut state = self.shard.lock();
        for (key, item) in items {
            let Some((key, _)) = state.entries.get_key_value(key.borrow()) else { continue };
            let key = key.clone();
            if let Some(entry) =
                state.entries.get_mut(&key).filter(|entry| entry.since < round.asked)
            {
                change(&key, entry, item, &mut woken);
            }
        }
        drop(state);
        self.shared.watches.pool.deliver(woken);
        if let Some(snapshots) = self.shared.snapshots() {
            snapshots.write_soon();
        }
    }
}
