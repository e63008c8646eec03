//! The other nodes on the same database: finding them, and nudging them after a commit.

mod peer;

use std::collections::HashMap;
use std::net::{SocketAddr, UdpSocket};
use std::num::NonZeroU16;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use blake2::{Blake2b512, Digest};
use crossbeam_channel::{Receiver, Sender};
use serde::de::DeserializeOwned;

use self::peer::Peer;
use super::catalog::{Catalog, News};
use super::error::{Error, Result};
use super::holds::Holds;
use super::{auth, threads};
use crate::client::{Client, Method, Request};
use crate::locks::Unpoisoned;
use crate::protocol::admin::Node;

pub(crate) const DATA_CHANGE: &str = "/v1/cs/communication/dataChange";
pub(crate) const NEWS: &str = "/v1/tinacos/node/news";
pub(crate) const SECRET_HEADER: &str = "Tinacos-Node";
const CALL_TIMEOUT: Duration = Duration::from_millis(750);
const HEARTBEAT: Duration = Duration::from_secs(1);
/// After the database's outage all nodes look down for a moment, so none is given up at once.
const MISSED_BEATS: u32 = 10;

pub(crate) struct Settings {
    /// The `host:port` at which the other nodes reach this one.
    pub address: String,
    /// With TLS, the certificates to trust in the other nodes.
    pub trusted: Option<Vec<u8>>,
}

#[derive(Default)]
struct Members {
    nodes: Vec<Node>,
    /// The other nodes that are up, or were lately.
    peers: HashMap<String, Peer>,
}

pub(crate) struct Cluster {
    catalog: Arc<Catalog>,
    holds: Arc<Holds>,
    settings: Settings,
    secret: Arc<str>,
    members: Mutex<Members>,
    stop: Sender<()>,
    /// Closes when the node has left.
    left: Receiver<()>,
}

impl Cluster {
    pub fn join(catalog: Arc<Catalog>, holds: Arc<Holds>, settings: Settings) -> Result<Arc<Self>> {
        let secret = auth::secret(&catalog, "node secret")?
            .map(|byte| format!("{byte:02x}"))
            .concat()
            .into();
        let ((stop, stopped), (running, left)) =
            (crossbeam_channel::bounded(1), crossbeam_channel::bounded(0));
        let cluster = Arc::new(Self {
            catalog,
            holds,
            settings,
            secret,
            members: Mutex::default(),
            stop,
            left,
        });
        // What the others could not call must not get into their list.
        let address = &cluster.settings.address;
        if !is_host_and_port(address) || cluster.client(address).is_err() {
            return Err(Error::Settings(format!(
                "cannot advertise {address:?}; use this machine's own HOST:PORT"
            )));
        }
        cluster.beat()?;
        let weak = Arc::downgrade(&cluster);
        cluster.catalog.after_commits(move || {
            weak.upgrade().into_iter().for_each(|cluster| cluster.nudge_all())
        });
        let weak = Arc::downgrade(&cluster);
        cluster.catalog.while_cut_off(move |known| {
            weak.upgrade().map_or_else(|| vec![None], |cluster| cluster.ask_for_news(known))
        });
        let beating = cluster.clone();
        threads::spawn("members", move || {
            while stopped.recv_timeout(HEARTBEAT).is_err() {
                // The catalog reports a database that is out of reach.
                let _ = beating.beat();
            }
            let _ = beating.catalog.store.leave(&beating.settings.address);
            beating.members.lock().unpoisoned().peers.clear();
            drop::<Sender<()>>(running);
        })?;
        Ok(cluster)
    }

    /// Does not wait long for a database that hangs: the others then see this node as down.
    pub fn leave(&self) {
        let _ = self.stop.try_send(());
        let patience = if self.catalog.is_cut_off() { 200 } else { 2_000 };
        let _ = self.left.recv_timeout(Duration::from_millis(patience));
    }

    fn own_node(&self) -> Node {
        Node::own(self.settings.address.clone(), &self.catalog, &self.holds)
    }

    fn beat(&self) -> Result<()> {
        let nodes = self.catalog.store.heartbeat(&self.own_node())?;
        self.catalog.note_writable();
        let mut known = self.members.lock().unpoisoned().peers.clone();
        let mut peers = HashMap::new();
        for Node { address, up, .. } in nodes.iter().filter(|node| !node.is_self) {
            let mut peer = match known.remove(address) {
                Some(peer) => peer,
                None if *up => {
                    Peer::start(self.client(address)?, self.secret.clone(), self.catalog.clone())?
                }
                None => continue,
            };
            peer.missed_beats = if *up { 0 } else { peer.missed_beats + 1 };
            if peer.missed_beats < MISSED_BEATS {
                peers.insert(address.clone(), peer);
            }
        }
        *self.members.lock().unpoisoned() = Members { nodes, peers };
        Ok(())
    }

    fn client(&self, address: &str) -> Result<Client> {
        let settings = match &self.settings.trusted {
            Some(trusted) => {
                Client::builder(format!("https://{address}")).ca_certificate(trusted.clone())
            }
            None => Client::builder(address),
        };
        let client = settings.without_files().timeout(CALL_TIMEOUT).build();
        client.map_err(|error| Error::Settings(error.to_string()))
    }

    fn nudge_all(&self) {
        self.members.lock().unpoisoned().peers.values().for_each(Peer::nudge);
    }

    /// Compares digests, so that the time it takes tells nothing of the secret.
    pub fn is_secret(&self, claimed: &str) -> bool {
        Blake2b512::digest(claimed) == Blake2b512::digest(&*self.secret)
    }

    /// As of the last heartbeat, except for this node.
    pub fn nodes(&self) -> Vec<Node> {
        let (own, nodes) = (self.own_node(), self.members.lock().unpoisoned().nodes.clone());
        nodes.into_iter().map(|node| if node.is_self { own.clone() } else { node }).collect()
    }

    /// The answers of the other nodes that are up and give one.
    pub fn ask_all<T: DeserializeOwned + Send>(&self, request: impl Fn() -> Request) -> Vec<T> {
        // Keeps what follows out of a build that cannot have a cluster.
        if !cfg!(feature = "mysql") {
            return Vec::new();
        }
        let mut peers = self.peers();
        peers.retain(|peer| peer.missed_beats == 0);
        let answers = peer::ask_each(&peers, request).into_iter();
        let warn = |cause: String| log::warn!("cannot ask another node: {cause}");
        answers.filter_map(|answer| answer.map_err(warn).ok()).collect()
    }

    fn ask_for_news(&self, known: u64) -> Vec<Option<News>> {
        let request = || Request::new(Method::GET, NEWS).param("revision", &known.to_string());
        peer::ask_each(&self.peers(), request).into_iter().map(Result::ok).collect()
    }

    fn peers(&self) -> Vec<Peer> {
        self.members.lock().unpoisoned().peers.values().cloned().collect()
    }
}

impl Node {
    pub(crate) fn own(address: String, catalog: &Catalog, holds: &Holds) -> Self {
        Self {
            address,
            up: true,
            is_self: true,
            revision: catalog.revision(),
            held_polls: holds.count() as u64,
        }
    }
}

/// A client would take more, such as a host alone, and then call some other server than this.
fn is_host_and_port(address: &str) -> bool {
    let has_port =
        address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<NonZeroU16>().is_ok());
    let is_anywhere = address.parse().is_ok_and(|at: SocketAddr| at.ip().is_unspecified());
    has_port && !is_anywhere && !address.contains(['/', ','])
}

/// A node that listens on every interface gives the address of the one that faces the database.
pub(crate) fn own_address(listen: SocketAddr, database: &(String, u16)) -> Result<String> {
    if !listen.ip().is_unspecified() {
        return Ok(listen.to_string());
    }
    // Connecting a UDP socket chooses a route and sends nothing.
    let route = UdpSocket::bind((listen.ip(), 0))
        .and_then(|socket| socket.connect(database).and(socket.local_addr()));
    let route = route.map_err(Error::io("tell this node's address; name it with --advertise"))?;
    Ok(SocketAddr::new(route.ip().to_canonical(), listen.port()).to_string())
}
