//! Long polls: parked by key, ended by the dispatcher on a change or by the wheel on time.

mod table;
mod wheel;

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;

use self::table::{Hold, Table};
use self::wheel::Wheel;
use super::catalog::{Audience, Catalog, Event};
use super::error::{Error, Result};
use super::threads::{self, contained};
use crate::locks::Unpoisoned;
use crate::protocol::Key;
use crate::protocol::listen::Watches;

const MAX_HOLDS: usize = 20_000;
/// Keys in all held polls together.
const MAX_HELD_KEYS: usize = 2_000_000;
/// Sending an answer costs far more than finding it, so a crowd is answered on several cores.
const HOLDS_PER_THREAD: usize = 500;

pub(crate) struct Poll {
    pub watches: Watches,
    pub audience: Audience,
}

/// The client behind a hold.
pub(crate) trait Waiter: Send {
    /// False once its rights no longer cover `poll`.
    fn is_allowed(&self, poll: &Poll) -> bool;
    fn can_wait(&self) -> bool;
    /// `changed` holds places in `poll.watches`. It must not block.
    fn answer(self: Box<Self>, poll: &Arc<Poll>, changed: Result<Vec<usize>>);
}

/// How long a poll may be held, and whether a change ends it early.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    pub time: Duration,
    pub wakes: bool,
}

/// A poll that is held, or ended lately.
pub(crate) struct Sighting {
    pub poll: Arc<Poll>,
    /// `None` while it is held.
    pub idle: Option<Duration>,
}

struct State {
    table: Table,
    wheel: Wheel,
    /// When the wheel's thread wakes by itself; `None` for never.
    next_turn: Option<Duration>,
    stopped: bool,
}

pub(crate) struct Holds {
    catalog: Arc<Catalog>,
    state: Mutex<State>,
    earlier_timer: Condvar,
    started: Instant,
    capacity: usize,
    cores: usize,
}

/// A hold that was taken out of the table, with its id and the places that changed.
type Ending = (u64, Hold, Vec<usize>);

impl Holds {
    /// The dispatcher ends with the catalog, and the wheel with [`stop`](Self::stop).
    pub fn start(
        catalog: Arc<Catalog>,
        events: Receiver<Event>,
        sockets: usize,
    ) -> Result<Arc<Self>> {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let capacity = sockets.min(MAX_HOLDS);
        let state =
            State { table: Table::default(), wheel: Wheel::new(), next_turn: None, stopped: false };
        let (state, started) = (Mutex::new(state), Instant::now());
        let holds = Arc::new(Self {
            catalog,
            state,
            earlier_timer: Condvar::new(),
            started,
            capacity,
            cores,
        });
        let (dispatcher, wheel) = (holds.clone(), holds.clone());
        threads::spawn("dispatch", move || dispatcher.dispatch(&events))?;
        threads::spawn("wheel", move || wheel.turn_wheel())?;
        Ok(holds)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unpoisoned()
    }

    pub fn count(&self) -> usize {
        self.state().table.holds.len()
    }

    /// Holds a poll in which nothing was stale at revision `compared_at`, or answers it at once.
    ///
    /// The dispatcher takes this lock after the revision has moved. So a change is either seen
    /// here, or finds the hold in the table.
    pub fn park(&self, poll: Poll, compared_at: u64, terms: Terms, waiter: Box<dyn Waiter>) {
        let hold = Hold { poll: Arc::new(poll), waiter, wakes: terms.wakes };
        let mut state = self.state();
        let moved = terms.wakes && self.catalog.revision() != compared_at;
        let changed = if moved { self.all_stale(&hold.poll) } else { Vec::new() };
        let full =
            |limit: usize, what| Err(Error::Unavailable(format!("over {limit} {what} are held")));
        let may_wait = hold.waiter.is_allowed(&hold.poll) && hold.waiter.can_wait();
        let answer = if !changed.is_empty() || !may_wait {
            Ok(changed)
        } else if state.stopped {
            Err(Error::stopping())
        } else if state.table.holds.len() >= self.capacity {
            full(self.capacity, "polls")
        } else if state.table.keys() + hold.poll.watches.len() > MAX_HELD_KEYS {
            full(MAX_HELD_KEYS, "keys")
        } else {
            let id = state.table.insert(hold);
            let due = state.wheel.insert(id, self.started.elapsed() + terms.time).due();
            if state.next_turn.is_none_or(|turn| due < turn) {
                state.next_turn = Some(due);
                self.earlier_timer.notify_one();
            }
            return;
        };
        drop(state);
        hold.waiter.answer(&hold.poll, answer);
    }

    /// Notes a poll that was answered without a hold.
    pub fn remember(&self, poll: Arc<Poll>) {
        self.state().table.remember(poll, self.started.elapsed());
    }

    /// Oldest first; the held ones last. With a `key`, most held polls without it are left out.
    pub fn sightings(&self, key: Option<&Key>) -> Vec<Sighting> {
        let now = self.started.elapsed();
        let table = &mut self.state().table;
        table.forget_old(now);
        let held: Vec<&Hold> = match key {
            Some(key) => table.watching(key).filter_map(|(id, _)| table.holds.get(&id)).collect(),
            None => table.holds.values().collect(),
        };
        let ended = table.ended.iter().map(|(poll, at)| (poll, Some(now.saturating_sub(*at))));
        let all = ended.chain(held.into_iter().map(|hold| (&hold.poll, None)));
        all.map(|(poll, idle)| Sighting { poll: poll.clone(), idle }).collect()
    }

    /// Answers every hold, and holds no more.
    pub fn stop(&self) {
        self.state().stopped = true;
        self.earlier_timer.notify_one();
        self.end_where(|hold| Some(self.all_stale(&hold.poll)));
    }

    /// Otherwise a flood of polls would fill the table, a few with each connection.
    pub fn end_those_that_cannot_wait(&self) {
        self.end_where(|hold| (!hold.waiter.can_wait()).then(Vec::new));
    }

    fn all_stale(&self, poll: &Poll) -> Vec<usize> {
        self.catalog.stale(&poll.watches, &poll.audience, 0..poll.watches.len())
    }

    fn dispatch(&self, events: &Receiver<Event>) {
        for event in events {
            match event {
                Event::Changed(keys) => self.wake(&keys),
                Event::Accounts => {
                    self.end_where(|hold| (!hold.waiter.is_allowed(&hold.poll)).then(Vec::new))
                }
                Event::Recovered => self.end_where(|hold| {
                    // Its next poll is refused, which sends the client to another node.
                    let must_move = self.catalog.require_no_doubt_in(&hold.poll.watches).is_err();
                    Some(self.all_stale(&hold.poll))
                        .filter(|changed| must_move || (hold.wakes && !changed.is_empty()))
                }),
                Event::Stop => return,
            }
        }
    }

    /// Ends the holds for which one of `keys` now has another md5.
    fn wake(&self, keys: &[Key]) {
        let mut state = self.state();
        let mut touched = BTreeMap::<u64, Vec<usize>>::new();
        for (id, place) in keys.iter().flat_map(|key| state.table.watching(key)) {
            touched.entry(id).or_default().push(place);
        }
        let mut endings = Vec::new();
        for (id, mut places) in touched {
            let Some(hold) = state.table.holds.get(&id).filter(|hold| hold.wakes) else { continue };
            places.sort_unstable();
            places.dedup();
            let changed = self.catalog.stale(&hold.poll.watches, &hold.poll.audience, places);
            if !changed.is_empty() {
                endings.extend(state.table.take(id).map(|hold| (id, hold, changed)));
            }
        }
        drop(state);
        self.end(endings);
    }

    /// Ends each hold for which `verdict` gives an answer.
    fn end_where(&self, verdict: impl Fn(&Hold) -> Option<Vec<usize>>) {
        let mut state = self.state();
        let judged = state.table.holds.iter().filter_map(|(&id, hold)| Some((id, verdict(hold)?)));
        let judged: Vec<_> = judged.collect();
        let taken = judged
            .into_iter()
            .filter_map(|(id, changed)| Some((id, state.table.take(id)?, changed)));
        let endings = taken.collect();
        drop(state);
        self.end(endings);
    }

    fn end(&self, endings: Vec<Ending>) {
        let ended: Vec<_> = endings.iter().map(|(id, hold, _)| (*id, hold.poll.clone())).collect();
        let helpers = (endings.len() / HOLDS_PER_THREAD).min(self.cores - 1);
        let queue = Mutex::new(endings.into_iter());
        let next = || queue.lock().unpoisoned().next();
        let answer_all = || {
            while let Some((_, Hold { poll, waiter, .. }, changed)) = next() {
                contained(|| waiter.answer(&poll, Ok(changed)));
            }
        };
        thread::scope(|scope| {
            for _ in 0..helpers {
                // If the system refuses a thread, the others do its share.
                let _ = thread::Builder::new().spawn_scoped(scope, answer_all);
            }
            answer_all();
        });
        for (id, poll) in ended {
            self.state().table.retire(id, poll, self.started.elapsed());
        }
    }

    /// The timer of a hold that ended early stays on the wheel, and finds nothing when it fires.
    fn turn_wheel(&self) {
        let mut state = self.state();
        while !state.stopped {
            let now = self.started.elapsed();
            let due = state.wheel.advance(now).into_iter();
            let expired: Vec<_> = due.filter_map(|id| Some((id, state.table.take(id)?))).collect();
            state.next_turn = state.wheel.next_turn();
            state = if !expired.is_empty() {
                drop(state);
                let compare = |(id, hold): (u64, Hold)| {
                    let changed = self.all_stale(&hold.poll);
                    (id, hold, changed)
                };
                self.end(expired.into_iter().map(compare).collect());
                self.state()
            } else if let Some(turn) = state.next_turn {
                self.earlier_timer.wait_timeout(state, turn.saturating_sub(now)).unpoisoned().0
            } else {
                self.earlier_timer.wait(state).unpoisoned()
            };
        }
    }
}
