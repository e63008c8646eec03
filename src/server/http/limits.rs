//! What the HTTP layer allows a client. `docs/limits.md` lists these for users.

use std::time::Duration;

/// Bytes of a request line and its headers: 512 KB of content fit with every byte escaped.
pub const HEAD_BYTES: usize = 2 << 20;
pub const HEADERS: usize = 200;
/// Memory of all large heads that have not ended yet, at which they are cut off.
pub const UNFINISHED_HEADS_MEMORY: u64 = 16 << 20;
/// For so long after a flood no large head is let be, since it would grow unseen in freed memory.
pub const FLOOD_ALARM: Duration = Duration::from_secs(2);

/// Bytes of all bodies that are being read or handled.
pub const BODIES_IN_FLIGHT: usize = 40 << 20;
/// Bytes of all large replies that are being written.
pub const REPLIES_IN_FLIGHT: usize = 48 << 20;
/// A body up to this size is outside the budget, as is this much of a larger one.
pub const SMALL_BODY: usize = 16 << 10;
/// A reply up to this size is outside the budget.
pub const SMALL_REPLY: usize = 32 << 10;
/// Threads for transfers that might block.
pub const TRANSFERS: usize = 1_024;

/// Memory of the requests that wait for their turn on one connection: about 120 ordinary ones.
pub const PIPELINE_BYTES: usize = 256 << 10;
/// A single request may be larger, while those that wait on all connections take no more than this.
pub const ALL_PIPELINES_BYTES: usize = 8 << 20;
/// Polls held at once on one connection.
pub const PIPELINE_HOLDS: usize = 16;
/// Keys in a poll that is held behind another.
pub const PIPELINE_KEYS: usize = 100;
/// Replies, on all connections, that wait behind a held poll.
pub const REPLIES_BEHIND_HOLDS: usize = 256;
/// Held polls that may keep their connection's thread, and so their keep-alive.
pub const HOLDS_WITH_THREADS: usize = 128;

/// For replies to go out when the server stops.
pub const FAREWELL: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub struct Timeouts {
    /// Without a whole request head. Longer than proxies keep idle connections, so they close first.
    pub idle: Duration,
    /// For a transfer to move one more piece.
    pub stall: Duration,
    /// The same, while others wait for the room that it takes.
    pub stall_when_crowded: Duration,
    /// For room in the budget for bodies.
    pub room: Duration,
    /// Between sweeps when nothing calls for one.
    pub patrol: Duration,
}

pub const TIMEOUTS: Timeouts = Timeouts {
    idle: Duration::from_secs(75),
    stall: Duration::from_secs(30),
    stall_when_crowded: Duration::from_secs(1),
    room: Duration::from_secs(10),
    patrol: Duration::from_secs(10),
};
