//! A server's settings, and the order in which its parts start.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Receiver;

use super::api::{self, Api, Mode};
use super::auth::origin::Network;
use super::auth::{self, Auth};
use super::catalog::edits::Plan;
use super::catalog::{self, Catalog, Event};
use super::cluster::{self, Cluster};
use super::data_dir::{DataDir, require_store};
use super::error::{Error, Result};
use super::holds::Holds;
use super::mirror::Mirror;
use super::storage::{self, Place, Storage};
use super::store::{Actor, Store};
use super::{Server, http};
use crate::client::{self, Client};
use crate::protocol::admin::Policy;
use crate::{archive, os};

/// The settings of a [`Server`].
#[must_use]
pub struct Builder {
    listen: SocketAddr,
    place: Place,
    auth: Option<bool>,
    admin_password: Option<String>,
    token_ttl: Duration,
    trusted_proxies: Vec<Network>,
    tls: Option<http::Tls>,
    validate: bool,
    history: u32,
    cache_bytes: Option<usize>,
    fixed_polling: Option<Duration>,
    seed: Option<PathBuf>,
    upstream: Option<client::Builder>,
    upstream_keep: Duration,
    database: Option<String>,
    advertise: Option<String>,
    on_worn_out: Option<Box<dyn Fn() + Send + Sync>>,
}

impl Builder {
    pub(super) fn new() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 8848).into(),
            place: Place::Standard,
            auth: None,
            admin_password: None,
            token_ttl: Duration::from_secs(18_000),
            trusted_proxies: Vec::new(),
            tls: None,
            validate: false,
            history: 100,
            cache_bytes: None,
            fixed_polling: None,
            seed: None,
            upstream: None,
            upstream_keep: Duration::from_secs(30 * 86_400),
            database: None,
            advertise: None,
            on_worn_out: None,
        }
    }

    /// Where to listen. The default is `127.0.0.1:8848`; port 0 picks a free one.
    pub fn listen(self, listen: SocketAddr) -> Self {
        Self { listen, ..self }
    }

    /// The folder for the store. The default is [`default_data_dir`](super::default_data_dir).
    pub fn data_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { place: Place::Folder(folder.into()), ..self }
    }

    /// Keeps nothing on disk.
    pub fn in_memory(self) -> Self {
        Self { place: Place::Memory, ..self }
    }

    /// Switches access control. By default it is off on loopback, and on everywhere else.
    ///
    /// Either choice also lets in requests that come through a proxy or name a foreign host.
    pub fn auth(self, on: bool) -> Self {
        Self { auth: Some(on), ..self }
    }

    /// The password that `admin` gets on the first start with access control. By default it is
    /// random; see [`Server::admin_password_file`].
    pub fn admin_password(self, password: impl Into<String>) -> Self {
        Self { admin_password: Some(password.into()), ..self }
    }

    /// How long a login lasts. The default is five hours.
    pub fn token_ttl(self, token_ttl: Duration) -> Self {
        Self { token_ttl, ..self }
    }

    /// Believes `X-Forwarded-For` and `X-Real-IP` from this network, as well as from loopback.
    pub fn trusted_proxy(mut self, network: impl Into<Network>) -> Self {
        self.trusted_proxies.push(network.into());
        self
    }

    /// Serves HTTPS with this certificate chain and key, both PEM. It needs the `tls` feature.
    pub fn tls(self, certificate: impl Into<Vec<u8>>, key: impl Into<Vec<u8>>) -> Self {
        Self { tls: Some(http::Tls { certificate: certificate.into(), key: key.into() }), ..self }
    }

    /// Refuses JSON, YAML, XML and properties that do not parse. It is off by default, because
    /// existing Nacos writers store such text.
    pub fn validate(self, validate: bool) -> Self {
        Self { validate, ..self }
    }

    /// How many versions of each config to keep. The default is 100, and the least is 2.
    pub fn history(self, history: u32) -> Self {
        Self { history, ..self }
    }

    /// How much content to keep in memory. The default is 4 MiB, which suits a small box, and
    /// 64 MiB on a cluster's node, which serves nothing else while its database is down.
    pub fn cache_bytes(self, cache_bytes: usize) -> Self {
        Self { cache_bytes: Some(cache_bytes), ..self }
    }

    /// Holds every long poll for this long, and compares md5s only at the end.
    pub fn fixed_polling(self, interval: Duration) -> Self {
        Self { fixed_polling: Some(interval), ..self }
    }

    /// At the start, publishes the configs of this `GROUP/dataId` folder that the default namespace
    /// lacks.
    pub fn seed(self, folder: impl Into<PathBuf>) -> Self {
        Self { seed: Some(folder.into()), ..self }
    }

    /// Makes the server a read-only mirror of the servers that this client would use.
    pub fn upstream(self, upstream: client::Builder) -> Self {
        Self { upstream: Some(upstream), ..self }
    }

    /// How long a mirror keeps a config that nobody asks for. The default is 30 days.
    pub fn upstream_keep(self, upstream_keep: Duration) -> Self {
        Self { upstream_keep, ..self }
    }

    /// Makes the server a node of the cluster on this `mysql://` URL. It needs the `mysql` feature.
    pub fn database(self, url: impl Into<String>) -> Self {
        Self { database: Some(url.into()), ..self }
    }

    /// The `host:port` at which other nodes reach this one. The default is the address that it
    /// listens on or, if that is every address, the one that faces the database.
    pub fn advertise(self, address: impl Into<String>) -> Self {
        Self { advertise: Some(address.into()), ..self }
    }

    /// Called once if connections that cannot be freed have used up much of what this process may
    /// have. Only a new process gets that back.
    pub fn on_worn_out(self, tell: impl Fn() + Send + Sync + 'static) -> Self {
        Self { on_worn_out: Some(Box::new(tell)), ..self }
    }

    /// Opens the store and starts serving.
    pub fn start(mut self) -> Result<Server> {
        let upstream =
            self.upstream.take().map(|upstream| upstream.without_files().build()).transpose();
        let upstream = upstream.map_err(|error| Error::Settings(format!("upstream: {error}")))?;
        let tls = self.tls.take().map(http::Tls::checked).transpose();
        self.tls = tls.map_err(|cause| Error::Settings(cause.to_string()))?;
        let (storage, events) = self.open(upstream.as_ref())?;
        storage.keep_role()?;
        let catalog = storage.catalog.clone();
        let listener = http::Bound::bind(self.listen)
            .map_err(Error::io(format!("listen on {}", self.listen)))?;
        let address = listener.address();
        let has_auth = self.auth.unwrap_or(!address.ip().to_canonical().is_loopback());
        if let Some(folder) = &self.seed {
            seed(&catalog, folder)?;
        }
        let holds = Holds::start(catalog.clone(), events, listener.hold_capacity())?;
        // From here on, dropping the server stops whatever has started.
        let (mode, http, admin_password_file) = (Mode::Standalone, None, None);
        let mut server =
            Server { address, has_auth, admin_password_file, holds, mode, http, storage };
        server.mode = self.mode(&server, upstream)?;
        let mut auth = None;
        if has_auth {
            // After all that a setting can make fail: only this start tells where the password is.
            let (chosen, folder) = (self.admin_password.as_deref(), server.storage.folder());
            server.admin_password_file = auth::ensure_admin(&catalog, chosen, folder, false)?;
            auth = Some(Auth::new(catalog.clone(), self.token_ttl)?);
        }
        let settings = api::Settings {
            address,
            open_by_default: !has_auth && self.auth.is_none(),
            trusted_proxies: self.trusted_proxies,
            fixed_polling: self.fixed_polling,
            on_worn_out: self.on_worn_out,
        };
        let api = Api::start(catalog, server.holds.clone(), auth, server.mode.clone(), settings)?;
        server.http =
            Some(listener.serve(Arc::new(api), self.tls).map_err(Error::io("start serving"))?);
        if os::is_tuned() {
            // Reading the flags and checking the store leave free pages behind.
            os::release_free_memory();
        }
        Ok(server)
    }

    /// Gives `admin` a new password instead of serving: the one from
    /// [`admin_password`](Self::admin_password), else a random one whose file it returns.
    pub fn reset_admin_password(self) -> Result<Option<PathBuf>> {
        if let (Some(folder), None) = (self.place.folder()?, &self.database) {
            require_store(&folder)?;
        }
        let (storage, _events) = self.open(None)?;
        auth::ensure_admin(&storage.catalog, self.admin_password.as_deref(), storage.folder(), true)
    }

    fn open(&self, upstream: Option<&Client>) -> Result<(Storage, Receiver<Event>)> {
        let folder = self.place.folder()?.as_deref().map(DataDir::lock).transpose()?;
        let driver = storage::driver(folder.as_ref(), self.database.as_deref())?;
        let upstream = upstream.map(|client| client.status().server);
        let cache_bytes =
            self.cache_bytes.unwrap_or(if self.database.is_some() { 64 << 20 } else { 4 << 20 });
        let settings = catalog::Settings { cache_bytes, validate: self.validate, upstream };
        let (changes, events) = crossbeam_channel::unbounded();
        let catalog = Catalog::start(Store::open(driver, self.history.into())?, settings, changes)?;
        Ok((Storage { catalog, folder }, events))
    }

    fn mode(&self, server: &Server, upstream: Option<Client>) -> Result<Mode> {
        let catalog = server.storage.catalog.clone();
        if let Some(client) = upstream {
            return Mirror::start(client, catalog, self.upstream_keep).map(Mode::Mirror);
        }
        // Asking for the feature keeps the cluster's code out of a build that has no use for it.
        let Some(database) = cfg!(feature = "mysql").then(|| catalog.store.host()).flatten() else {
            return Ok(Mode::Standalone);
        };
        let address = self
            .advertise
            .clone()
            .map_or_else(|| cluster::own_address(server.address, &database), Ok)?;
        let settings = cluster::Settings {
            address,
            trusted: self.tls.as_ref().map(|tls| tls.certificate.clone()),
        };
        Cluster::join(catalog, server.holds.clone(), settings).map(Mode::Node)
    }
}

fn seed(catalog: &Catalog, folder: &Path) -> Result<()> {
    let entries = match archive::read_folder(folder) {
        Err(archive::Error::Empty) => return Ok(()),
        read => read.map_err(|cause| {
            Error::Settings(format!("cannot seed from {}: {cause}", folder.display()))
        })?,
    };
    let (drafts, actor) =
        (catalog.drafts("", entries)?, Actor { author: "seed".into(), ..Actor::default() });
    catalog.commit(move |tx| Plan::new(tx, drafts, Policy::Skip)?.apply(tx, &actor).map(drop))
}
