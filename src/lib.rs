//! A configuration centre that speaks the Nacos HTTP protocol, on blocking threads.

pub mod admin;
#[cfg(feature = "archive")]
pub mod archive;
pub mod client;
pub mod format;
pub mod live;
pub mod protocol;
#[cfg(feature = "server")]
pub mod server;
#[cfg(feature = "sync")]
pub mod sync;

mod files;
mod locks;
#[cfg(any(feature = "server", feature = "sync"))]
mod os;

pub use protocol::{ConfigType, Key, Md5, Metadata, Publish};
