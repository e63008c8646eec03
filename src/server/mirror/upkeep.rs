//! What no poll does: mending watches, dropping unused keys, and asking what polls do not tell.

use std::sync::{Arc, Weak};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError};

use super::updates::publish_of;
use super::{MAX_KEYS, Mirror};
use crate::protocol::Key;

const INTERVAL: Duration = Duration::from_secs(10);
/// Any name would do: "absent" and "you may not read it" are answers too.
const PROBE: &str = "tinacos-mirror-probe";

pub(super) fn run(mirror: &Weak<Mirror>, dropped: &Receiver<()>, keep: Duration) {
    while mirror.upgrade().map(|mirror| mirror.upkeep()).is_some()
        && dropped.recv_timeout(INTERVAL.min(keep)) == Err(RecvTimeoutError::Timeout)
    {}
}

impl Mirror {
    fn upkeep(self: &Arc<Self>) {
        self.mend_watches();
        if self.state().keys.is_empty() {
            self.probe();
        } else if self.client.status().up && self.state().locked_out.is_none() {
            self.drop_unused();
            self.betas().into_iter().for_each(|key| self.notice_promotion(key));
        }
    }

    fn mend_watches(self: &Arc<Self>) {
        let mut broken = Vec::new();
        for (key, watched) in &mut self.state().keys {
            if std::mem::take(&mut watched.is_broken) {
                broken.push((key.clone(), watched.subscription.take()));
            }
        }
        for (key, subscription) in broken {
            drop(subscription);
            self.watch(&key);
        }
    }

    /// A new mirror has no poll yet, and its operator wants to know whether the link works.
    fn probe(&self) {
        match self.client.get(PROBE) {
            Err(error) if error.is_outage() => {}
            answer => self.note_account(answer.as_ref().err()),
        }
    }

    fn drop_unused(&self) {
        // Queued under the lock, so that a key that is wanted again is written after it is erased.
        let mut state = self.state();
        // Names that lead nowhere must not keep real configs out of a full mirror.
        let is_full = state.keys.len() >= MAX_KEYS;
        let is_absent =
            |key: &Key| self.catalog.index().get(key).is_none_or(|entry| !entry.exists());
        let is_unused = |key: &Key, idle: Duration| {
            idle > self.keep || (is_full && idle > INTERVAL && is_absent(key))
        };
        let unused: Vec<_> =
            state.keys.extract_if(|key, watched| is_unused(key, watched.asked.elapsed())).collect();
        let keys: Vec<Key> = unused.iter().map(|(key, _)| key.clone()).collect();
        if !keys.is_empty() {
            self.catalog.submit(|tx| keys.into_iter().try_for_each(|key| tx.forget(key)), drop);
        }
        drop(state);
    }

    /// A beta that is promoted keeps its md5, so no poll tells of it.
    fn notice_promotion(&self, key: Key) {
        if let Ok(Some(config)) = self.client.get(&key)
            && !config.is_beta()
        {
            let publish = publish_of(&config).if_md5(config.md5());
            self.catalog.submit(self.copy(key, Some(publish)), drop);
        }
    }
}
