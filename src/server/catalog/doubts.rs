//! What a node that cannot reach the database learns from the others about what it has missed.
//!
//! It refuses the keys that they have newer versions of, and goes on serving the rest.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{OnceLock, RwLock};

use serde::{Deserialize, Serialize};

use super::{Catalog, Event};
use crate::locks::Unpoisoned;
use crate::protocol::Key;
use crate::server::error::{Error, Result};

/// One node's answer to another that names its own revision.
#[derive(Serialize, Deserialize)]
pub(crate) struct News {
    revision: u64,
    /// What changed since; `None` if that is more than the node remembers.
    keys: Option<HashSet<Key>>,
}

/// Takes our revision. Gives each other node's news, or `None` if it is silent.
type Ask = Box<dyn Fn(u64) -> Vec<Option<News>> + Send + Sync>;

#[derive(Default)]
pub(super) struct Doubts {
    /// The highest revision that another node has told of.
    heard: AtomicU64,
    findings: RwLock<Findings>,
    ask: OnceLock<Ask>,
}

#[derive(Default)]
struct Findings {
    /// The keys that changed elsewhere, up to revision `complete_to`.
    missed: HashSet<Key>,
    complete_to: u64,
    all_answered: bool,
}

impl Doubts {
    pub fn heard(&self) -> u64 {
        self.heard.load(SeqCst)
    }

    /// The database was read after we had `heard` that much, and it has the last word.
    pub fn settle(&self, heard: u64) {
        let _ = self.heard.compare_exchange(heard, 0, SeqCst, SeqCst);
        *self.findings.write().unpoisoned() = Findings::default();
    }

    /// Asks the other nodes what came after `known`. Returns whether that changed anything.
    pub fn survey(&self, known: u64) -> bool {
        let Some(ask) = self.ask.get() else { return false };
        let answers = ask(known);
        let mut findings = self.findings.write().unpoisoned();
        let before = (self.heard(), findings.complete_to, findings.all_answered);
        findings.all_answered = answers.iter().all(Option::is_some);
        for News { revision, keys } in answers.into_iter().flatten() {
            self.heard.fetch_max(revision, SeqCst);
            if let Some(keys) = keys.filter(|_| revision > known) {
                findings.missed.extend(keys);
                findings.complete_to = revision.max(findings.complete_to);
            }
        }
        before != (self.heard(), findings.complete_to, findings.all_answered)
    }
}

impl Catalog {
    /// `ask` is called after each failed read of the database, and may wait for a moment.
    pub fn while_cut_off(&self, ask: impl Fn(u64) -> Vec<Option<News>> + Send + Sync + 'static) {
        let _ = self.following.doubts.ask.set(Box::new(ask));
    }

    pub fn news_since(&self, known: u64) -> News {
        News { revision: self.revision(), keys: self.following.recent().since(known) }
    }

    /// Notes another node's revision. Returns whether it is ahead of ours.
    pub fn hear_of(&self, revision: u64) -> bool {
        let is_news = self.following.doubts.heard.fetch_max(revision, SeqCst) < revision;
        if is_news && self.is_cut_off() {
            self.tell(Event::Recovered);
        }
        revision > self.revision()
    }

    /// Refuses if this node is cut off and another may have a newer version of one of `keys`.
    pub fn require_no_doubt<'a>(&self, keys: impl IntoIterator<Item = &'a Key>) -> Result<()> {
        let doubts = &self.following.doubts;
        if !self.is_cut_off() || doubts.heard() <= self.revision() {
            return Ok(());
        }
        let findings = doubts.findings.read().unpoisoned();
        let could_be_any = findings.complete_to < doubts.heard();
        let doubted = keys.into_iter().find(|key| could_be_any || findings.missed.contains(key));
        doubted.map_or(Ok(()), |key| {
            Err(Error::Unavailable(format!(
                "this node cannot reach the database, and another may have a newer {key}"
            )))
        })
    }

    /// Whether every other node has said what it knows that this one does not.
    pub(super) fn is_vouched_for(&self) -> bool {
        self.following.doubts.findings.read().unpoisoned().all_answered
    }
}
