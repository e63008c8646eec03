//! Tells a damaged SQLite log from one that a crash cut short. SQLite takes both for the latter,
//! and silently drops every write from the first bad byte on.
//!
//! A log is a header and then frames of one page each. Each frame repeats the header's salt, and
//! has a checksum that continues the one before it.

use std::fs::File;
use std::io::ErrorKind::{NotFound, UnexpectedEof};
use std::io::{self, BufReader, Read};
use std::path::Path;

use super::sqlite::PAGE_BYTES;

const HEADER_BYTES: usize = 32;
const FRAME_BYTES: usize = 24 + PAGE_BYTES as usize;

type Checksum = [u32; 2];

/// A log's header, and the number of whole frames before the damage.
type Damage = ([u8; HEADER_BYTES], u64);

pub(super) fn is_damaged(path: &Path) -> io::Result<bool> {
    let look = || match find_damage(path) {
        Err(error) if matches!(error.kind(), NotFound | UnexpectedEof) => Ok(None),
        outcome => outcome.map(Some),
    };
    // A running server can overtake one look, but never twice at the same place.
    let first = look()?;
    Ok(first.is_some() && look()? == first)
}

/// A healthy log is read to its end, which is an error here.
fn find_damage(path: &Path) -> io::Result<Damage> {
    let file = File::open(path)?;
    // A killed server can leave its last commit unsynced, and the next one builds on that.
    let _ = file.sync_data();
    let mut log = BufReader::with_capacity(64 << 10, file);
    let (mut header, mut frame) = ([0; HEADER_BYTES], [0; FRAME_BYTES]);
    log.read_exact(&mut header)?;
    log.read_exact(&mut frame)?;
    let is_big_endian = header[3] & 1 == 1;
    let sum = |start, bytes: &[u8]| checksum(start, bytes, is_big_endian);
    let (salt, mut last_sum) = (&header[16..24], stored(&header[24..]));
    // The header is synced before the first frame follows it.
    if !header.starts_with(&[0x37, 0x7f, 0x06]) || sum([0, 0], &header[..24]) != last_sum {
        return Ok((header, 0));
    }

    let (mut whole, mut has_gap, mut is_after_commit) = (0, false, false);
    loop {
        let (is_current, own_sum) = (&frame[8..16] == salt, stored(&frame[16..]));
        let follows = is_current && sum(sum(last_sum, &frame[..8]), &frame[24..]) == own_sum;
        // Nothing follows a commit until all before it is synced, so no crash explains that gap.
        if has_gap && is_after_commit && follows {
            return Ok((header, whole));
        }
        has_gap |= !follows;
        whole += u64::from(!has_gap);
        (is_after_commit, last_sum) = (is_current && frame[4..8] != [0; 4], own_sum);
        log.read_exact(&mut frame)?;
    }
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
