//! A server's settings, and the order in which its parts start.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Receiver;

use super::api::{self, Api};
use super::auth::origin::Network;
use super::auth::{self, Auth};
use super::catalog::edits::Plan;
use super::catalog::{self, Catalog, Event};
use super::data_dir::{DataDir, STORE_FILE, default_data_dir};
use super::error::{Error, Result};
use super::holds::Holds;
use super::store::{Actor, Driver, Sqlite, Store};
use super::{Server, Storage, http};
use crate::archive;
use crate::protocol::admin::Policy;

enum Place {
    Standard,
    Folder(PathBuf),
    Memory,
}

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
    cache_bytes: usize,
    fixed_polling: Option<Duration>,
    seed: Option<PathBuf>,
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
            cache_bytes: 8 << 20,
            fixed_polling: None,
            seed: None,
        }
    }

    /// Where to listen. The default is `127.0.0.1:8848`; port 0 picks a free one.
    pub fn listen(self, listen: SocketAddr) -> Self {
        Self { listen, ..self }
    }

    /// The folder for the store. The default is [`default_data_dir`].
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

    /// How much content to keep in memory. The default is 8 MiB.
    pub fn cache_bytes(self, cache_bytes: usize) -> Self {
        Self { cache_bytes, ..self }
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

    /// Opens the store and starts serving.
    pub fn start(self) -> Result<Server> {
        let (storage, events) = self.open()?;
        let catalog = &storage.catalog;
        let listener = http::Bound::bind(self.listen)
            .map_err(Error::io(format!("listen on {}", self.listen)))?;
        let address = listener.address();
        let (auth, admin_password_file) =
            if self.auth.unwrap_or(!address.ip().to_canonical().is_loopback()) {
                let file = auth::ensure_admin(
                    catalog,
                    self.admin_password.as_deref(),
                    storage.folder(),
                    false,
                )?;
                (Some(Auth::new(catalog.clone(), self.token_ttl)?), file)
            } else {
                (None, None)
            };
        if let Some(folder) = &self.seed {
            seed(catalog, folder)?;
        }
        let has_auth = auth.is_some();
        let settings = api::Settings {
            address,
            open_by_default: !has_auth && self.auth.is_none(),
            trusted_proxies: self.trusted_proxies,
            fixed_polling: self.fixed_polling,
        };
        let holds = Holds::start(catalog.clone(), events)?;
        // From here on, dropping the server stops whatever has started.
        let mut server =
            Server { address, has_auth, admin_password_file, holds, http: None, storage };
        let api = Api::start(server.storage.catalog.clone(), server.holds.clone(), auth, settings)?;
        server.http =
            Some(listener.serve(Arc::new(api), self.tls).map_err(Error::io("start serving"))?);
        Ok(server)
    }

    /// Gives `admin` a new password instead of serving: the one from
    /// [`admin_password`](Self::admin_password), else a random one whose file it returns.
    pub fn reset_admin_password(self) -> Result<Option<PathBuf>> {
        let (storage, _events) = self.open()?;
        auth::ensure_admin(&storage.catalog, self.admin_password.as_deref(), storage.folder(), true)
    }

    fn open(&self) -> Result<(Storage, Receiver<Event>)> {
        let folder = match &self.place {
            Place::Standard => Some(DataDir::lock(&default_data_dir()?)?),
            Place::Folder(path) => Some(DataDir::lock(path)?),
            Place::Memory => None,
        };
        let driver: Box<dyn Driver> = match &folder {
            Some(folder) => Box::new(Sqlite::open(&folder.path.join(STORE_FILE))?),
            None => Box::new(Sqlite::Memory),
        };
        let settings = catalog::Settings {
            cache_bytes: self.cache_bytes,
            validate: self.validate,
            partial: false,
        };
        let (changes, events) = crossbeam_channel::unbounded();
        let catalog = Catalog::start(Store::open(driver, self.history.into())?, settings, changes)?;
        Ok((Storage { catalog, folder }, events))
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
