//! The server, for embedding.
//!
//! ```
//! use tinacos::Key;
//! use tinacos::server::Server;
//!
//! let server = Server::builder().listen("127.0.0.1:0".parse()?).in_memory().start()?;
//! let key = Key::named("app.yml")?;
//! server.publish(&key, "port: 80")?;
//! assert_eq!(server.get(&key)?.as_deref(), Some("port: 80"));
//! println!("Nacos clients can connect to {}", server.address());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod api;
mod auth;
mod backup;
mod builder;
mod catalog;
mod cluster;
#[cfg(feature = "console")]
mod console;
mod data_dir;
mod error;
mod exchange;
mod glob;
mod holds;
mod http;
mod metrics;
mod mirror;
mod storage;
mod store;
mod threads;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::api::Mode;
pub use self::auth::origin::Network;
pub use self::backup::{backup, migrate, restore};
pub use self::builder::Builder;
use self::catalog::{Audience, edits};
pub use self::data_dir::default_data_dir;
pub use self::error::Error;
use self::holds::Holds;
pub(crate) use self::http::brake;
use self::storage::Storage;
use self::store::Actor;
pub use crate::os::{Allocator, tune_process};
use crate::protocol::{Key, Publish, Variant};

/// A running server. Dropping it answers every held poll, finishes waiting writes and frees the
/// port and the data folder.
pub struct Server {
    address: SocketAddr,
    has_auth: bool,
    admin_password_file: Option<PathBuf>,
    holds: Arc<Holds>,
    mode: Mode,
    http: Option<http::Http>,
    storage: Storage,
}

impl Server {
    /// Settings for a new server.
    pub fn builder() -> Builder {
        Builder::new()
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Its data folder, unless it is in memory.
    pub fn data_dir(&self) -> Option<&Path> {
        self.storage.folder()
    }

    /// Whether access control is on.
    pub fn has_auth(&self) -> bool {
        self.has_auth
    }

    /// The file that holds `admin`'s password, if this start made that password up.
    pub fn admin_password_file(&self) -> Option<&Path> {
        self.admin_password_file.as_deref()
    }

    /// A config's base content.
    pub fn get(&self, key: &Key) -> Result<Option<Arc<str>>, Error> {
        if let Mode::Mirror(mirror) = &self.mode {
            let (fetching, fetched) = crossbeam_channel::bounded::<()>(0);
            mirror.want([key]);
            mirror.when_fetched(key.clone(), move || drop(fetching));
            let _ = fetched.recv();
        }
        Ok(self.storage.catalog.serve(key, &Audience::default())?.map(|(_, content)| content))
    }

    /// Returns once the content is on disk and served.
    pub fn publish(&self, key: &Key, publish: impl Into<Publish>) -> Result<(), Error> {
        let draft = self.storage.catalog.draft(key.clone(), publish.into())?;
        self.storage.catalog.commit(|tx| edits::publish(tx, draft, &Actor::default()))
    }

    /// Removes a config with its beta and its tags. Returns whether there was one.
    pub fn remove(&self, key: &Key) -> Result<bool, Error> {
        self.storage.catalog.require_writable()?;
        let key = key.clone();
        self.storage
            .catalog
            .commit(move |tx| edits::remove(tx, &key, &Variant::Base, &Actor::default()))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Mode::Node(cluster) = &self.mode {
            cluster.leave();
        }
        // In this order, so that every answer is given while the sockets are still open.
        self.storage.catalog.stop();
        self.holds.stop();
        self.http.take();
    }
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Server").field("address", &self.address).finish_non_exhaustive()
    }
}
