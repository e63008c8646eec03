//! The limits that both ends know.

/// Bytes of one config's content.
pub const CONTENT_BYTES: usize = 10 << 20;
/// Characters of a data id.
pub const DATA_ID: usize = 256;
/// Characters of a group or a namespace id.
pub const NAME: usize = 128;
/// Characters of a tag.
pub const TAG: usize = 16;
/// Addresses in one beta release.
pub const BETA_IPS: usize = 1_000;
/// Keys in one poll.
pub const POLL_KEYS: usize = 10_000;
/// Bytes of one request's body: enough for the largest content with every byte escaped.
pub const BODY_BYTES: usize = 32 << 20;
/// Bytes that one zip may inflate to.
pub const ARCHIVE_BYTES: usize = 256 << 20;
