//! One subscription's callback and the updates that wait for it.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use super::Update;
use crate::Key;
use crate::client::cache::Moment;
use crate::locks::Unpoisoned;

/// A callback that is further behind than this skips the oldest values.
const MOST_WAITING: usize = 64;

pub(super) type Callback = Box<dyn FnMut(&Key, Update) + Send>;

/// A client may have tens of thousands, so it is kept small.
pub(super) struct Listener {
    pub key: Key,
    /// Whether the callback runs on the thread that has the update, and not on the pool.
    pub direct: bool,
    /// Answers to requests from before this may be older than the value that it started with.
    pub since: Moment,
    mailbox: Mutex<Mailbox>,
    progress: Condvar,
}

#[derive(Default)]
struct Mailbox {
    #[expect(clippy::box_collection, reason = "nearly all mailboxes are empty")]
    waiting: Option<Box<VecDeque<Update>>>,
    /// Taken out while it runs, so that no lock is held then.
    callback: Option<Callback>,
    /// Some thread has the job of calling `deliver`. There is only one, which keeps the order.
    claimed: bool,
    current: bool,
    ended: bool,
}

/// A key's listeners. Most keys have one, which then costs no allocation.
pub(super) enum Listeners {
    None,
    One(Arc<Listener>),
    #[expect(clippy::box_collection, reason = "every entry would pay for the larger variant")]
    Many(Box<Vec<Arc<Listener>>>),
}

impl Listeners {
    pub fn all(&self) -> &[Arc<Listener>] {
        match self {
            Self::None => &[],
            Self::One(one) => std::slice::from_ref(one),
            Self::Many(many) => many,
        }
    }

    pub fn add(&mut self, listener: Arc<Listener>) {
        match self {
            Self::None => *self = Self::One(listener),
            Self::One(one) => *self = Self::Many(vec![one.clone(), listener].into()),
            Self::Many(many) => many.push(listener),
        }
    }

    pub fn remove(&mut self, listener: &Arc<Listener>) {
        match self {
            Self::One(one) if Arc::ptr_eq(one, listener) => *self = Self::None,
            Self::None | Self::One(_) => {}
            Self::Many(many) => many.retain(|other| !Arc::ptr_eq(other, listener)),
        }
    }
}

impl Listener {
    pub fn new(key: Key, callback: Callback, direct: bool, since: Moment) -> Self {
        let mailbox = Mailbox { callback: Some(callback), ..Mailbox::default() };
        Self { key, direct, since, mailbox: mailbox.into(), progress: Condvar::new() }
    }

    fn mailbox(&self) -> MutexGuard<'_, Mailbox> {
        self.mailbox.lock().unpoisoned()
    }

    /// Returns whether the caller must see to it that [`Self::deliver`] is called.
    pub fn post(&self, update: Update) -> bool {
        let mut mailbox = self.mailbox();
        let waiting = mailbox.waiting.get_or_insert_with(|| VecDeque::with_capacity(1).into());
        if waiting.len() == MOST_WAITING {
            waiting.pop_front();
        }
        waiting.push_back(update);
        !std::mem::replace(&mut mailbox.claimed, true)
    }

    /// Runs the callback until nothing is waiting.
    pub fn deliver(&self) {
        let mut mailbox = self.mailbox();
        let Some(mut callback) = mailbox.callback.take() else { return };
        while let Some(update) = mailbox.waiting.as_mut().and_then(|all| all.pop_front()) {
            drop(mailbox);
            let is_current = update.is_current();
            if catch_unwind(AssertUnwindSafe(|| callback(&self.key, update))).is_err() {
                log::error!("a watch's callback panicked; the watch goes on");
            }
            mailbox = self.mailbox();
            if mailbox.ended {
                // The callback may own a client or a subscription, whose drop takes locks.
                drop(mailbox);
                return;
            }
            if is_current && !std::mem::replace(&mut mailbox.current, true) {
                self.progress.notify_all();
            }
        }
        (mailbox.waiting, mailbox.callback) = (None, Some(callback));
        mailbox.claimed = false;
    }

    /// No call begins after this. One that is running is not waited for.
    pub fn end(&self) {
        let mut mailbox = self.mailbox();
        mailbox.ended = true;
        let (callback, may_be_awaited) = (mailbox.callback.take(), !mailbox.current);
        drop(mailbox);
        if may_be_awaited {
            self.progress.notify_all();
        }
        drop(callback);
    }

    pub fn wait_until_current(&self, timeout: Duration) -> bool {
        let is_pending = |mailbox: &mut Mailbox| !mailbox.current && !mailbox.ended;
        self.progress.wait_timeout_while(self.mailbox(), timeout, is_pending).unpoisoned().0.current
    }
}
