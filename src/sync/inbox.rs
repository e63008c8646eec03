//! The changes that wait for the agent. Posting never blocks, and memory stays bounded.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crossbeam_channel::{Receiver, Sender};

use super::agent::Work;
use crate::client::Config;
use crate::locks::Unpoisoned;

/// Content that may wait here. Beyond it, the agent gets each config again when its turn comes.
const WAITING_BYTES: usize = 2 << 20;

pub(super) struct Inbox {
    waiting: Mutex<(Work, usize)>,
    ring: Sender<()>,
    /// Has a message after each post.
    pub bell: Receiver<()>,
}

impl Inbox {
    pub fn new() -> Self {
        let (ring, bell) = crossbeam_channel::bounded(1);
        Self { waiting: Mutex::new((BTreeMap::new(), 0)), ring, bell }
    }

    pub fn post(&self, file: usize, config: Option<Config>) {
        let size = |config: &Option<Config>| config.as_ref().map_or(0, |c| c.content().len());
        let (work, bytes) = &mut *self.waiting.lock().unpoisoned();
        *bytes -= size(&work.remove(&file).flatten());
        let config = if *bytes + size(&config) <= WAITING_BYTES { config } else { None };
        *bytes += size(&config);
        work.insert(file, config);
        let _ = self.ring.try_send(());
    }

    /// Drops the content that waits for `file`, so that it is fetched when its turn comes.
    pub fn distrust(&self, file: usize) {
        let (work, bytes) = &mut *self.waiting.lock().unpoisoned();
        if let Some(config) = work.get_mut(&file).and_then(Option::take) {
            *bytes -= config.content().len();
        }
    }

    pub fn has_any(&self, is_wanted: impl Fn(&usize) -> bool) -> bool {
        self.waiting.lock().unpoisoned().0.keys().any(is_wanted)
    }

    pub fn take(&self) -> Work {
        let mut waiting = self.waiting.lock().unpoisoned();
        let _ = self.bell.try_recv();
        std::mem::take(&mut *waiting).0
    }
}
