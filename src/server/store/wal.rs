//! Tells a damaged SQLite log from one that a crash cut short. SQLite takes both for the latter,
//! and silently drops every write from the first bad byte on.
//!
//! A log is a header and then frames of one page each. Each frame repeats the header's salt, and
//! has a checksum that continues the one before it.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use super::sqlite::PAGE_BYTES;

const HEADER_BYTES: usize = 32;
const FRAME_BYTES: usize = 24 + PAGE_BYTES as usize;

type Checksum = [u32; 2];

/// In a log that is `in_use`, frames change while they are read, so only its header is checked.
pub(super) fn is_damaged(path: &Path, in_use: bool) -> io::Result<bool> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        file => file?,
    };
    let frames = file.metadata()?.len().saturating_sub(HEADER_BYTES as u64) / FRAME_BYTES as u64;
    if frames == 0 {
        return Ok(false);
    }
    let (mut log, mut header) = (BufReader::with_capacity(64 << 10, file), [0; HEADER_BYTES]);
    log.read_exact(&mut header)?;
    let is_big_endian = header[3] & 1 == 1;
    let sum = |start, bytes: &[u8]| checksum(start, bytes, is_big_endian);
    let (salt, mut last_sum) = (&header[16..24], stored(&header[24..]));
    // The header is synced before the first frame follows it.
    if !header.starts_with(&[0x37, 0x7f, 0x06]) || sum([0, 0], &header[..24]) != last_sum {
        return Ok(true);
    }

    let (mut frame, mut has_gap, mut is_after_commit) = ([0; FRAME_BYTES], false, false);
    for _ in 0..if in_use { 0 } else { frames } {
        log.read_exact(&mut frame)?;
        let (is_current, own_sum) = (&frame[8..16] == salt, stored(&frame[16..]));
        let follows = is_current && sum(sum(last_sum, &frame[..8]), &frame[24..]) == own_sum;
        // Nothing follows a commit until all before it is synced, so no crash explains that gap.
        if has_gap && is_after_commit && follows {
            return Ok(true);
        }
        has_gap |= !follows;
        (is_after_commit, last_sum) = (is_current && frame[4..8] != [0; 4], own_sum);
    }
    Ok(false)
}

fn stored(bytes: &[u8]) -> Checksum {
    let words = bytes.as_chunks().0;
    [words[0], words[1]].map(u32::from_be_bytes)
}

fn checksum(start: Checksum, bytes: &[u8], is_big_endian: bool) -> Checksum {
    let word =
        |bytes| if is_big_endian { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) };
    bytes.as_chunks().0.as_chunks().0.iter().fold(start, |[first, second], &[one, other]| {
        let first = first.wrapping_add(word(one)).wrapping_add(second);
        [first, second.wrapping_add(word(other)).wrapping_add(first)]
    })
}
