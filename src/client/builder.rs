use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::abilities::Abilities;
use super::cache::Cache;
use super::filter::{Filter, Filters};
use super::net::{self, Route, Servers, Transport};
use super::watch::Watches;
use super::{Client, Error, Shared};
use crate::Key;
use crate::protocol::{DEFAULT_GROUP, Variant};

/// Far past any real use; it keeps the arithmetic on deadlines from overflowing.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

/// The settings of a [`Client`]. Mistakes in them are reported by [`build`](Self::build).
#[derive(Clone)]
#[must_use]
pub struct Builder {
    addresses: Addresses,
    context_path: String,
    namespace: String,
    group: String,
    tag: Option<String>,
    author: Option<String>,
    credentials: Option<(String, String)>,
    timeout: Duration,
    poll_timeout: Duration,
    cache_dir: Option<PathBuf>,
    snapshots: bool,
    route: Route,
    filters: Filters,
}

#[derive(Clone)]
pub(super) enum Addresses {
    Listed(String),
    FromEndpoint(String),
}

impl Builder {
    pub(super) fn new(addresses: Addresses) -> Self {
        Self {
            addresses,
            context_path: "/nacos".into(),
            namespace: String::new(),
            group: DEFAULT_GROUP.into(),
            tag: None,
            author: None,
            credentials: None,
            timeout: Duration::from_secs(3),
            poll_timeout: Duration::from_secs(30),
            cache_dir: std::env::home_dir().filter(|home| home.is_absolute()),
            snapshots: true,
            route: Route::default(),
            filters: Filters::default(),
        }
    }

    /// The namespace of plain data ids. Default: the public one.
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), ..self }
    }

    /// The group of plain data ids. Default: `DEFAULT_GROUP`.
    pub fn group(self, group: impl Into<String>) -> Self {
        Self { group: group.into(), ..self }
    }

    /// Reads and watches this tag's content wherever a config has one. Writes are not affected.
    pub fn tag(self, tag: impl Into<String>) -> Self {
        Self { tag: Some(tag.into()), ..self }
    }

    /// The name that history shows for this client's writes when access control is off.
    pub fn author(self, author: impl Into<String>) -> Self {
        Self { author: Some(author.into()), ..self }
    }

    /// Logs in as this user, and again whenever that is needed.
    pub fn credentials(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        Self { credentials: Some((user.into(), password.into())), ..self }
    }

    /// The path that the API is under, for addresses that name none. Default: `/nacos`.
    pub fn context_path(self, path: impl Into<String>) -> Self {
        Self { context_path: path.into(), ..self }
    }

    /// How long a server may take to connect, to answer, or to go on sending. Default: 3 s.
    ///
    /// A large transfer may take longer in all, as long as it keeps moving.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How long a server may hold a poll, from 1 s to 120 s. Default: 30 s.
    ///
    /// A link that dies without a sign is noticed after this time.
    pub fn poll_timeout(self, timeout: Duration) -> Self {
        let poll_timeout = timeout.clamp(Duration::from_secs(1), Duration::from_secs(120));
        Self { poll_timeout, ..self }
    }

    /// Keeps snapshots and looks for failover files under `nacos/config` in this folder.
    ///
    /// Default: the home folder. With neither, the client uses no files.
    pub fn cache_dir(self, path: impl Into<PathBuf>) -> Self {
        Self { cache_dir: Some(path.into()), ..self }
    }

    /// Whether to write and read snapshots. Failover files apply either way. Default: true.
    pub fn snapshots(self, snapshots: bool) -> Self {
        Self { snapshots, ..self }
    }

    /// Goes through this HTTP proxy. Default: none, whatever the environment says.
    pub fn proxy(mut self, url: impl Into<String>) -> Self {
        self.route.proxy = Some(url.into());
        self
    }

    /// Trusts these PEM certificates in place of the public roots. Needs the `tls` feature.
    pub fn ca_certificate(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.route.ca_certificate = Some(pem.into());
        self
    }

    /// Adds a filter to the end of the chain.
    pub fn filter(mut self, filter: impl Filter) -> Self {
        self.filters.0.push(Arc::new(filter));
        self
    }

    /// Neither snapshots nor failover files.
    #[cfg(feature = "server")]
    pub(crate) fn without_files(self) -> Self {
        Self { cache_dir: None, ..self }
    }

    /// Checks the settings and makes the client. It does not touch the network or the disk.
    pub fn build(self) -> Result<Client, Error> {
        let home = Key::new(&self.namespace, &self.group, "any")?;
        if let Some(tag) = &self.tag {
            Variant::Tag(tag.clone()).check()?;
        }
        if self.timeout.is_zero() {
            return Err(Error::Setup("the timeout must be more than zero".into()));
        }
        let servers = match &self.addresses {
            Addresses::Listed(list) => Servers::listed(list, &self.context_path)?,
            Addresses::FromEndpoint(endpoint) => {
                Servers::from_endpoint(endpoint, &self.context_path, home.namespace())?
            }
        };
        // A later change of the working folder must not move the cache.
        let cache_dir = self.cache_dir.and_then(|path| std::path::absolute(path).ok());
        let cache = cache_dir.map(|base| {
            let tag = self.tag.as_deref();
            Cache::new(&base, servers.identity(), &self.namespace, tag, self.snapshots)
        });
        let timeout = self.timeout.min(LONGEST_TIMEOUT);
        let agents = net::agent_config(&self.route)?;
        Ok(Client::from_shared(Shared {
            transport: Transport::new(servers, agents, timeout, self.credentials),
            namespace: home.namespace().into(),
            group: self.group,
            tag: self.tag,
            author: self.author,
            poll_timeout: self.poll_timeout,
            cache,
            filters: self.filters.into(),
            watches: Watches::default(),
            abilities: Abilities::default(),
        }))
    }
}
