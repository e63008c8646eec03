//! Paths, header names and fixed texts that both ends use. Paths follow the context path.

pub const CONFIGS: &str = "/v1/cs/configs";
pub const LISTENER: &str = "/v1/cs/configs/listener";
pub const LOGIN: &str = "/v1/auth/users/login";

pub const LISTENING_CONFIGS: &str = "Listening-Configs";
pub const POLL_TIMEOUT: &str = "Long-Pulling-Timeout";
pub const NO_HANGUP: &str = "Long-Pulling-Timeout-No-Hangup";
pub const TAG: &str = "Vipserver-Tag";
pub const BETA_IPS: &str = "betaIps";
pub const CAS_MD5: &str = "casMd5";
pub const CONTENT_MD5: &str = "Content-MD5";
pub const CONFIG_TYPE: &str = "Config-Type";
pub const IS_BETA: &str = "isBeta";
pub const DATA_KEY: &str = "Encrypted-Data-Key";
/// Asks for changed content inside a poll's answer, and marks an answer that has it.
pub const INLINE: &str = "Tinacos-Inline";
/// `<store>:<revision>`: how far a cluster node has read, or the furthest that a client has seen.
pub const REVISION: &str = "Tinacos-Revision";

/// The body of the one 404 that means "there is no such config".
pub const NOT_FOUND: &str = "config data not exist";
/// How a 403 starts when the caller is known but lacks a right, so that no login would help.
pub const LACKS_RIGHT: &str = "authorization failed";
