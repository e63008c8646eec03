//! A configuration centre that speaks the Nacos HTTP protocol, on blocking threads.
//!
//! ```
//! # #[cfg(feature = "server")] {
//! use tinacos::client::{Client, Event};
//! use tinacos::server::Server;
//!
//! let server = Server::builder().listen("127.0.0.1:0".parse()?).in_memory().start()?;
//! let client = Client::builder(server.address()).snapshots(false).build()?;
//!
//! let (events, _subscription) = client.watch_channel("app.yml")?;
//! client.publish("app.yml", "pool: 8")?;
//! assert!(matches!(events.recv()?, Event::Changed { new, .. } if new.content() == "pool: 8"));
//! assert!(client.get("other.yml")?.is_none());
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | Module | For |
//! |---|---|
//! | [`client`] | Getting, publishing and watching, on tinacos, Nacos or r-nacos |
//! | [`live`] | A `serde` struct that stays current |
//! | [`admin`] | Search, history, namespaces, accounts, import and export |
//! | `server` | Embedding the server |
//! | `sync` | Keeping files current for other programs |
//! | `archive` | Nacos zips and folders of configs |
//! | [`format`](mod@format) | Checking and parsing properties, JSON, YAML and XML |
//! | [`protocol`] | The names and limits that both ends share |
//!
//! `server`, `sync` and `archive` are features of the same names.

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

pub use protocol::{ConfigType, Key, Md5, Metadata, Publish, Variant};

/// Compiles the README's example with the other doctests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
