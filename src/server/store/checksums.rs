//! A quicker check for content that is read again and again.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::rows;
use crate::locks::Unpoisoned;
use crate::protocol::Md5;
use crate::server::error::Result;

/// About 1 MB of memory.
const REMEMBERED: usize = 50_000;

/// The CRC of each content that has matched its md5. It finds damage too, at far less cost.
#[derive(Default)]
pub(super) struct Checksums(Mutex<HashMap<Md5, u32>>);

impl Checksums {
    pub fn checked(&self, content: &str, md5: Md5, revision: u64) -> Result<Arc<str>> {
        let crc = crc32fast::hash(content.as_bytes());
        if self.0.lock().unpoisoned().get(&md5) == Some(&crc) {
            return Ok(content.into());
        }
        let content = rows::checked(content, md5, revision)?;
        let mut known = self.0.lock().unpoisoned();
        if known.len() >= REMEMBERED {
            known.clear();
        }
        known.insert(md5, crc);
        Ok(content)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damage_is_found_before_and_after_a_good_read() {
        let (checksums, md5) = (Checksums::default(), Md5::of("pool: 8"));
        for _ in 0..2 {
            assert!(checksums.checked("pool: 9", md5, 1).is_err());
            assert_eq!(&*checksums.checked("pool: 8", md5, 1).unwrap(), "pool: 8");
        }
    }
}
