//! The operator's calls: search, history, rollback, betas, namespaces, accounts, import and export.
//!
//! Namespaces work on any server. Export also works on Nacos. The rest needs tinacos, and gives
//! [`Error::NotTinacos`] elsewhere. Every call asks the server, never a snapshot.
//!
//! ```
//! # #[cfg(feature = "server")] {
//! # let address = "127.0.0.1:0".parse()?;
//! # let server = tinacos::server::Server::builder().listen(address).in_memory().start()?;
//! use tinacos::admin::Admin;
//! use tinacos::client::Client;
//! use tinacos::{Key, Variant};
//!
//! let admin = Admin::new(Client::builder(server.address()).build()?);
//! let key = Key::named("db.yml")?;
//! server.publish(&key, "port: 80")?;
//! server.publish(&key, "port: 8O")?;
//!
//! let versions = admin.history(&key, &Variant::Base)?;
//! admin.rollback(&key, &Variant::Base, versions[1].revision)?;
//! let now = admin.version(&key, &Variant::Base, None)?;
//! assert_eq!(now.content.as_deref(), Some("port: 80"));
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod accounts;
mod call;
mod configs;
#[cfg(feature = "archive")]
mod copy;
mod error;
mod namespaces;
#[cfg(feature = "archive")]
mod transfer;

pub use self::accounts::Rights;
pub use self::configs::Search;
#[cfg(feature = "archive")]
pub use self::copy::{NamespaceCopy, Progress};
pub use self::error::Error;
#[cfg(feature = "archive")]
pub use self::transfer::ImportOptions;
use crate::client::Client;
#[doc(inline)]
pub use crate::protocol::admin::{
    Account, ImportReport, Listener, Namespace, Node, Operation, Permission, Policy, Status,
    Summary, Upstream, Version,
};

/// Manages the server that a [`Client`] talks to, with that client's credentials.
#[derive(Debug, Clone)]
pub struct Admin {
    client: Client,
}

impl Admin {
    /// Makes no request. Calls name their namespace themselves, whatever the client's default is.
    pub fn new(client: Client) -> Self {
        Self { client }
    }

    /// How the server is doing, with its cluster's nodes or its link to an upstream.
    pub fn status(&self) -> Result<Status, Error> {
        self.get("/v1/tinacos/status", &[])
    }
}
