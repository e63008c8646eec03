//! Reading content before it is asked for, so that a node can serve it without the database.

use std::cmp::Reverse;

use super::{Catalog, Entry};
use crate::locks::Unpoisoned;
use crate::server::store::{Follower, Head};

/// Versions in one query.
const STEP: usize = 256;
/// What a cached version takes besides its content, generously.
const OVERHEAD: usize = 128;

impl Catalog {
    /// Caches as much as fits of what changed after revision `warmed`, newest first.
    pub(super) fn warm(&self, follower: &mut Follower, warmed: &mut u64) {
        let revision = self.revision();
        if revision == *warmed {
            return;
        }
        let mut heads = self.heads_since(*warmed);
        heads.sort_unstable_by_key(|head| Reverse(head.revision));
        let mut room = self.following.cache_bytes;
        heads.retain(|head| {
            let left = room.checked_sub(head.size as usize + OVERHEAD);
            room = left.unwrap_or(room);
            left.is_some() && self.cached(head).is_none()
        });
        for heads in heads.chunks(STEP) {
            // The next catch-up reports a database that fails.
            let Ok(contents) = follower.contents(heads) else { return };
            let mut cache = self.cache.write().unpoisoned();
            for (revision, content) in contents {
                cache.insert(revision, content);
            }
        }
        *warmed = revision;
    }

    fn heads_since(&self, known: u64) -> Vec<Head> {
        let mut heads = Vec::new();
        let mut collect = |entry: &Entry| {
            heads.extend(entry.heads().filter(|h| h.revision > known && h.md5.is_some()).cloned());
        };
        let keys = self.following.recent().since(known);
        if let Some(keys) = keys {
            let index = self.index();
            keys.iter().filter_map(|key| index.get(key)).for_each(collect);
        } else {
            self.scan(None, |_, entry| collect(entry));
        }
        heads
    }
}
