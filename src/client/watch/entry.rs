//! What a shard knows of one key.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Update;
use super::listener::{Listener, Listeners};
use crate::Md5;
use crate::client::backoff::Backoff;
use crate::client::cache::Moment;
use crate::client::{Config, Error, Source};

const AFTER_REFUSAL: Backoff =
    Backoff { first: Duration::from_secs(2), longest: Duration::from_secs(30) };
const AFTER_FAULT: Backoff =
    Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(5) };
/// A key that fails or is falsely reported this often in a row is left out of polls for a while.
const FAULTS_TOLERATED: u32 = 2;

/// Listeners that have new updates, and that nobody is delivering to yet.
pub(super) type Woken = Vec<Arc<Listener>>;

/// The server's value, as far as we know it.
#[derive(Clone)]
pub(super) enum Known {
    Nothing,
    Absent,
    Value(Config),
    /// A relay keeps no content. Boxed, so that other entries stay small.
    Checksum(Box<Md5>),
}

impl Known {
    pub fn checksum(md5: Md5) -> Self {
        Self::Checksum(md5.into())
    }

    pub fn md5(&self) -> Option<Md5> {
        match self {
            Self::Nothing | Self::Absent => None,
            Self::Value(config) => Some(config.md5()),
            Self::Checksum(md5) => Some(**md5),
        }
    }

    pub fn update(&self) -> Option<Update> {
        match self {
            Self::Nothing => None,
            Self::Absent => Some(Update::Absent),
            Self::Value(config) => Some(Update::Value(config.clone())),
            Self::Checksum(_) => Some(Update::Current),
        }
    }

    /// What we know once the server has found no difference.
    pub fn confirmed(&self) -> Self {
        match self {
            Self::Nothing => Self::Absent,
            Self::Value(config) => Self::Value(config.clone().confirmed()),
            known => known.clone(),
        }
    }

    pub fn source(&self) -> Option<Source> {
        match self {
            Self::Nothing | Self::Checksum(_) => None,
            Self::Absent => Some(Source::Server),
            Self::Value(config) => Some(config.source()),
        }
    }

    pub fn config(&self) -> Option<&Config> {
        if let Self::Value(config) = self { Some(config) } else { None }
    }
}

impl From<Option<Config>> for Known {
    fn from(value: Option<Config>) -> Self {
        value.map_or(Self::Absent, Self::Value)
    }
}

/// A failover file's value, or why it has none.
pub(super) type Failover = Option<Box<Result<Config, Error>>>;

pub(super) struct Entry {
    pub known: Known,
    /// Requests from before this were not made with what is known now, so their answers are void.
    pub since: Moment,
    /// The listeners are owed the server's word, even if that is "no change".
    pub unconfirmed: bool,
    /// Its listeners keep the content themselves, so it is dropped once they have it.
    pub relay: bool,
    pub failover: Failover,
    pub listeners: Listeners,
    trouble: Option<Box<Trouble>>,
}

#[derive(Default)]
struct Trouble {
    count: u32,
    aside_until: Option<Instant>,
    reported: Option<Error>,
}

impl Entry {
    pub fn new(known: Known, relay: bool, failover: Failover) -> Self {
        let (since, listeners) = (Moment::now(), Listeners::None);
        let unconfirmed = known.source() != Some(Source::Server);
        Self { known, since, unconfirmed, relay, failover, listeners, trouble: None }
    }

    /// Has a relay's content, which it no longer has, sent again.
    pub fn ask_for_content(&mut self) {
        self.known = Known::checksum(Md5::UNKNOWN);
        (self.since, self.unconfirmed) = (Moment::now(), true);
    }

    /// What a listener that joins now is told.
    pub fn greeting(&self) -> impl Iterator<Item = Update> {
        let refusal = self.trouble.as_ref().and_then(|trouble| trouble.reported.clone());
        let state = match (&self.failover, &self.known) {
            (None, Known::Checksum(_)) => None,
            (None, _) if refusal.is_some() => None,
            _ => self.in_force(),
        };
        state.into_iter().chain(refusal.map(Update::Failed))
    }

    fn in_force(&self) -> Option<Update> {
        match self.failover.as_deref() {
            Some(Ok(config)) => Some(Update::Value(config.clone())),
            Some(Err(error)) => Some(Update::Failed(error.clone())),
            None => self.known.update(),
        }
    }

    /// Tells the listeners that cannot know better than an answer to a request made at `asked`.
    fn tell(&self, update: Option<Update>, asked: Moment, woken: &mut Woken) {
        let Some(update) = update else { return };
        let behind = self.listeners.all().iter().filter(|listener| listener.since < asked);
        woken.extend(behind.filter(|listener| listener.post(update.clone())).cloned());
    }

    /// Takes the server's answer to a request made at `asked`. Returns whether it is news.
    pub fn learn(&mut self, known: Known, asked: Moment, woken: &mut Woken) -> bool {
        let differs = known.md5() != self.known.md5();
        let leaves_out = self.listeners.all().iter().any(|listener| listener.since > asked);
        let is_owed = std::mem::replace(&mut self.unconfirmed, leaves_out);
        if differs || !self.relay || known.md5().is_none() {
            self.known = known;
        }
        if (differs || is_owed) && self.failover.is_none() {
            self.tell(self.known.update(), asked, woken);
        }
        if let (true, Some(md5)) = (self.relay, self.known.md5()) {
            self.known = Known::checksum(md5);
        }
        differs
    }

    /// Returns whether the server has to be asked for what the file used to hide.
    pub fn set_failover(&mut self, failover: Failover, woken: &mut Woken) -> bool {
        let summary = |failover: &Failover| {
            failover.as_deref().map(|file| file.as_ref().map(Config::md5).map_err(Error::to_string))
        };
        if summary(&failover) == summary(&self.failover) {
            return false;
        }
        self.failover = failover;
        if self.relay && self.failover.is_none() {
            self.ask_for_content();
            return true;
        }
        self.tell(self.in_force().or(Some(Update::Unknown)), Moment::now(), woken);
        false
    }

    /// When to try the key again, if it is left out of polls.
    pub fn aside_until(&self) -> Option<Instant> {
        self.trouble.as_ref()?.aside_until
    }

    pub fn bring_back(&mut self) {
        if let Some(trouble) = &mut self.trouble {
            trouble.aside_until = None;
        }
    }

    pub fn clear_trouble(&mut self) {
        self.trouble = None;
    }

    /// The key was reported as changed, but no new value came of it.
    ///
    /// Returns whether that sets it aside for the first time.
    pub fn fault(&mut self) -> bool {
        let trouble = self.trouble.get_or_insert_default();
        trouble.count = trouble.count.saturating_add(1);
        if trouble.count > FAULTS_TOLERATED {
            let pause = AFTER_FAULT.after(trouble.count - FAULTS_TOLERATED);
            trouble.aside_until = Some(Instant::now() + pause);
        }
        trouble.count == FAULTS_TOLERATED + 1
    }

    /// The server will not serve the key. Its listeners hear of that once.
    pub fn refuse(&mut self, error: &Error, woken: &mut Woken) {
        self.unconfirmed = true;
        let trouble = self.trouble.get_or_insert_default();
        trouble.count = trouble.count.saturating_add(1);
        trouble.aside_until = Some(Instant::now() + AFTER_REFUSAL.after(trouble.count));
        if trouble.reported.replace(error.clone()).is_none() {
            self.tell(Some(Update::Failed(error.clone())), Moment::now(), woken);
        }
    }
}
