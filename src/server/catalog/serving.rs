//! What a client is served, and whether what it has is still that.

use std::sync::Arc;

use foldhash::HashSet;

use super::Catalog;
use super::index::{Audience, Entry};
use crate::locks::Unpoisoned;
use crate::protocol::listen::Watches;
use crate::protocol::{ConfigType, Key, Md5, Variant};
use crate::server::error::{Error, Result};
use crate::server::store::Head;

/// Content up to this size is read from a local store without leaving the HTTP worker.
const QUICK_READ_BYTES: u32 = 128 << 10;

/// The variant that one audience gets.
pub(crate) struct Chosen {
    pub variant: Variant,
    pub head: Head,
    pub md5: Md5,
    pub config_type: ConfigType,
}

/// A chosen variant with its content; `None` if the config is absent.
pub(crate) type Served = Option<(Chosen, Arc<str>)>;

impl Catalog {
    /// `Ok(None)` only if the config is known to be absent: that answer erases clients' snapshots.
    pub fn choose(&self, key: &Key, audience: &Audience) -> Result<Option<Chosen>> {
        self.require_no_doubt([key])?;
        let index = self.index();
        let chosen = index.get(key).and_then(|entry| {
            let (variant, head) = entry.choose(audience)?;
            let config_type = entry.config_type(head);
            Some(Chosen {
                variant: variant.clone(),
                head: head.clone(),
                md5: head.md5?,
                config_type,
            })
        });
        if chosen.is_none() && !self.knows_absent(index.get(key)) {
            let source = if self.upstream.is_some() { "upstream server" } else { "database" };
            return Err(Error::Unavailable(format!("the {source} cannot be asked for {key} now")));
        }
        Ok(chosen)
    }

    fn knows_absent(&self, entry: Option<&Entry>) -> bool {
        if self.upstream.is_some() { entry.is_some() } else { !self.is_cut_off() }
    }

    /// Like [`serve`](Self::serve), but gives `None` where that might have to wait.
    pub fn serve_quickly(&self, key: &Key, audience: &Audience) -> Option<Served> {
        let Some(chosen) = self.choose(key, audience).ok()? else { return Some(None) };
        let is_quick = self.store.reads_quickly() && chosen.head.size <= QUICK_READ_BYTES;
        let content = match self.cached(&chosen.head) {
            None if is_quick => self.load(&chosen).ok()??,
            cached => cached?,
        };
        Some(Some((chosen, content)))
    }

    pub fn serve(&self, key: &Key, audience: &Audience) -> Result<Served> {
        for _ in 0..8 {
            let Some(chosen) = self.choose(key, audience)? else { return Ok(None) };
            match self
                .cached(&chosen.head)
                .map_or_else(|| self.load(&chosen), |hit| Ok(Some(hit)))?
            {
                Some(content) => return Ok(Some((chosen, content))),
                // Newer writes have pushed it out of the history, and will be served in a moment.
                None => self.commit(|_| Ok(()))?,
            }
        }
        Err(Error::Unavailable(format!("{key} is changing faster than it can be read")))
    }

    pub(super) fn cached(&self, head: &Head) -> Option<Arc<str>> {
        self.cache.read().unpoisoned().get(head.revision)
    }

    fn load(&self, chosen: &Chosen) -> Result<Option<Arc<str>>> {
        self.require_database()?;
        let revision = chosen.head.revision;
        let content = self.store.content(revision, chosen.md5)?;
        Ok(content.map(|content| self.cache.write().unpoisoned().insert(revision, content)))
    }

    /// Which of the `candidates` among `watches` have another md5 than the client would be served.
    ///
    /// A change that a get could not deliver now is left out, or SDKs would spin on it.
    pub fn stale(
        &self,
        watches: &Watches,
        audience: &Audience,
        candidates: impl IntoIterator<Item = usize>,
    ) -> Vec<usize> {
        let index = self.index();
        let is_stale = |&place: &usize| {
            let watch = watches.at(place);
            let (entry, md5) = (index.watched(watch), watch.md5);
            let is_doubted = || self.is_cut_off() && self.require_no_doubt([&watch.key()]).is_err();
            match entry.and_then(|entry| entry.choose(audience)) {
                _ if is_doubted() => audience.hears_doubts,
                Some((_, head)) => {
                    // Unless all nodes vouch for this one, the client may have the newer content.
                    let is_newer = || md5.is_none() || self.is_vouched_for();
                    let can_serve =
                        || !self.is_cut_off() || (self.cached(head).is_some() && is_newer());
                    head.md5 != md5 && (audience.hears_doubts || can_serve())
                }
                None if self.knows_absent(entry) => md5.is_some(),
                None => audience.hears_doubts,
            }
        };
        candidates.into_iter().filter(is_stale).collect()
    }

    /// Like [`stale`](Self::stale) for a new poll, in which the last md5 of a repeated key counts.
    pub fn stale_in_new_poll(&self, watches: &mut Watches, audience: &Audience) -> Vec<usize> {
        let stale = self.stale(watches, audience, 0..watches.len());
        let Some(&first) = stale.first() else { return stale };
        // Only a later repeat of a stale key changes the answer.
        let suspects: HashSet<_> = stale.iter().map(|&place| watches.at(place).name).collect();
        let mut seen = HashSet::default();
        let is_repeated = |&place: &usize| {
            let watch = watches.at(place);
            suspects.contains(watch.name) && !seen.insert((watch.name, watch.spelling))
        };
        let repeated: HashSet<_> = (first..watches.len()).rev().filter(is_repeated).collect();
        if repeated.is_empty() {
            return stale;
        }
        *watches = watches.only((0..watches.len()).filter(|place| !repeated.contains(place)));
        self.stale(watches, audience, 0..watches.len())
    }

    /// [`require_no_doubt`](Self::require_no_doubt) for the keys of a poll.
    pub fn require_no_doubt_in(&self, watches: &Watches) -> Result<()> {
        if self.is_cut_off() { self.require_no_doubt(&watches.keys()) } else { Ok(()) }
    }
}
