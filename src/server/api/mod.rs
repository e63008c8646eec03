//! The HTTP API: one file for each family of endpoints, and one table of routes.
//!
//! A request is admitted ([`admission`]), given to its route's handler as a [`Call`], and answered
//! by whichever thread finishes it.

mod accounts;
mod admission;
mod call;
mod configs;
mod history;
mod listen;
mod listeners;
mod multipart;
mod namespaces;
mod replies;
mod routes;
mod search;
mod state;
mod transfer;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use self::call::{Call, Step};
use super::auth::Auth;
use super::auth::origin::Network;
use super::catalog::Catalog;
use super::cluster::Cluster;
use super::error::Result;
use super::exchange::{Handler, Request};
use super::holds::Holds;
use super::mirror::Mirror;
use super::threads::Pool;

const CONTEXT_PATH: &str = "/nacos";

pub(crate) struct Settings {
    pub address: SocketAddr,
    /// Whether access control is off only because nobody chose.
    pub open_by_default: bool,
    pub trusted_proxies: Vec<Network>,
    pub fixed_polling: Option<Duration>,
    pub on_worn_out: Option<Box<dyn Fn() + Send + Sync>>,
}

/// What a server is besides a store: nothing, a cluster's node, or a mirror.
#[derive(Clone)]
pub(crate) enum Mode {
    Standalone,
    Node(Arc<Cluster>),
    Mirror(Arc<Mirror>),
}

/// All that a handler can reach.
pub(crate) struct Api {
    catalog: Arc<Catalog>,
    holds: Arc<Holds>,
    /// `None` while access control is off.
    auth: Option<Auth>,
    mode: Mode,
    settings: Settings,
    started: Instant,
    /// For gets and publishes that are large or wait for the store.
    waiting: Pool,
    /// For searches, exports and the like, so that they never stand before a get.
    bulk: Pool,
    hashing: Pool,
}

impl Api {
    pub fn start(
        catalog: Arc<Catalog>,
        holds: Arc<Holds>,
        auth: Option<Auth>,
        mode: Mode,
        settings: Settings,
    ) -> Result<Self> {
        Ok(Self {
            catalog,
            holds,
            auth,
            mode,
            settings,
            started: Instant::now(),
            waiting: Pool::start("io", 3)?,
            bulk: Pool::start("bulk", 3)?,
            hashing: Pool::start("hash", 1)?,
        })
    }
}

impl Handler for Api {
    fn handle(self: Arc<Self>, request: Box<dyn Request>) {
        admission::receive(Call::new(self, request));
    }

    fn refused(&self, reason: &'static str) {
        self.catalog.metrics.refused(reason);
    }

    fn connections_lost(&self) {
        self.holds.end_those_that_cannot_wait();
    }

    fn worn_out(&self) {
        self.settings.on_worn_out.iter().for_each(|tell| tell());
    }
}
