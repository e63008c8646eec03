//! Sockets, workers and limits: the only module that knows tiny_http.
//!
//! tiny_http accepts connections and parses request heads, on a thread per connection. It has no
//! limits and no timeouts, and hides its sockets. So:
//!
//! - [`intake`] workers take its requests, and do only what cannot block;
//! - [`request`] and [`reply`] move a transfer that might block to the [`pool`], within a [`budget`];
//! - [`connection`] keeps each connection's requests in order, and notes what it is doing;
//! - the [`closer`] keeps closing out of the way of a burst of answers;
//! - [`sockets`] finds a connection among the process's descriptors, and ends it;
//! - the [`warden`] runs a [`sweep`] for idle, stalled and cut ones, and restarts a failed [`acceptor`];
//! - [`floods`] cuts off request heads that never end;
//! - the [`brake`] makes tiny_http wait for that, and for the workers.

mod acceptor;
pub(crate) mod brake;
mod budget;
mod closer;
mod connection;
mod floods;
mod intake;
mod limits;
mod pool;
mod reply;
mod request;
mod sockets;
mod sweep;
#[cfg(test)]
mod tests;
mod tls;
mod warden;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use self::acceptor::Acceptor;
use self::brake::{Enlistment, Look};
use self::budget::Budget;
use self::closer::Closer;
use self::connection::Connections;
use self::floods::FloodWatch;
use self::intake::Intake;
use self::limits::Timeouts;
use self::pool::Pool;
use self::sockets::Sockets;
use self::sweep::Sweeper;
pub(crate) use self::tls::Tls;
use self::warden::Bell;
use super::exchange::Handler;
use crate::locks::Unpoisoned;
use crate::os;

/// A port that is ours but not served yet.
pub(crate) struct Bound {
    listener: TcpListener,
    address: SocketAddr,
    timeouts: Timeouts,
}

impl Bound {
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let listener = acceptor::listen(address)?;
        Ok(Self { address: listener.local_addr()?, listener, timeouts: limits::TIMEOUTS })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// How many polls may be held, if descriptors are to be left for other requests and for files.
    pub fn hold_capacity(&self) -> usize {
        os::descriptor_limit().saturating_sub(64) / 4 * 3
    }

    /// `tls` must be [checked](Tls::checked).
    pub fn serve(self, handler: Arc<dyn Handler>, tls: Option<Tls>) -> io::Result<Http> {
        let bell = Arc::new(Bell::new()?);
        let shared = Arc::new(Shared {
            sockets: Sockets::listening_on(self.address),
            secure: tls.is_some(),
            timeouts: self.timeouts,
            handler: Arc::downgrade(&handler),
            connections: Connections::new(),
            bodies: Budget::new(limits::BODIES_IN_FLIGHT, bell.clone()),
            replies: Budget::new(limits::REPLIES_IN_FLIGHT, bell.clone()),
            pool: Pool::new(bell.clone()),
            closer: Closer::new(),
            sweeper: Mutex::default(),
            floods: Mutex::new(FloodWatch::new()),
            last_flood: Mutex::default(),
            look: Mutex::default(),
            stopping: AtomicBool::new(false),
            bell,
        });
        shared.sweeper.lock().unpoisoned().restock();
        let (acceptor, intake) = Acceptor::start(self.listener, tls)?;
        let (acceptor, intake) = (Arc::new(acceptor), Arc::new(Intake::new(intake)));
        let (_enlistment, looks) = brake::enlist().unzip();
        let mut http =
            Http { shared, acceptor, threads: Vec::new(), _enlistment, _handler: handler };

        // The connections' threads do half of each request's work, and need cores too.
        let cores = thread::available_parallelism().map_or(1, usize::from);
        for _ in 0..(cores / 2).clamp(1, 8) {
            let (shared, intake) = (http.shared.clone(), intake.clone());
            http.threads.push(spawn("http", move || intake.work(&shared))?);
        }
        let (shared, acceptor) = (http.shared.clone(), http.acceptor.clone());
        http.threads.push(spawn("warden", move || warden::patrol(&shared, &acceptor))?);
        let shared = Arc::downgrade(&http.shared);
        spawn("floods", move || floods::watch_by_the_clock(&shared))?;
        if let Some(looks) = looks {
            let (shared, acceptor) = (Arc::downgrade(&http.shared), Arc::downgrade(&http.acceptor));
            spawn("brake", move || floods::watch_for_the_brake(&shared, &acceptor, looks))?;
        }
        Ok(http)
    }
}

/// What all of a server's HTTP threads use.
struct Shared {
    sockets: Sockets,
    secure: bool,
    timeouts: Timeouts,
    /// Weak, so that a lingering connection cannot keep the store open.
    handler: Weak<dyn Handler>,
    connections: Connections,
    bodies: Arc<Budget>,
    replies: Arc<Budget>,
    pool: Arc<Pool>,
    closer: Closer,
    sweeper: Mutex<Sweeper>,
    bell: Arc<Bell>,
    floods: Mutex<FloodWatch>,
    last_flood: Mutex<Option<Instant>>,
    /// Lasts until the workers have caught up.
    look: Mutex<Option<Look>>,
    stopping: AtomicBool,
}

impl Shared {
    fn refused(&self, reason: &'static str) {
        if let Some(handler) = self.handler.upgrade() {
            handler.refused(reason);
        }
    }

    fn note_flood(&self) {
        *self.last_flood.lock().unpoisoned() = Some(Instant::now());
        self.bell.ring();
    }

    fn is_flooded(&self) -> bool {
        self.last_flood.lock().unpoisoned().is_some_and(|at| at.elapsed() < limits::FLOOD_ALARM)
    }

    fn is_stopping(&self) -> bool {
        self.stopping.load(SeqCst)
    }
}

fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    thread::Builder::new().name(format!("tinacos-{name}")).spawn(run)
}

/// A running HTTP server. Dropping it lets replies go out for a moment, then closes every
/// connection and frees the port.
pub(crate) struct Http {
    shared: Arc<Shared>,
    acceptor: Arc<Acceptor>,
    threads: Vec<JoinHandle<()>>,
    _enlistment: Option<Enlistment>,
    _handler: Arc<dyn Handler>,
}

impl Drop for Http {
    fn drop(&mut self) {
        let deadline = Instant::now() + limits::FAREWELL;
        self.shared.stopping.store(true, SeqCst);
        self.shared.bell.ring();
        self.acceptor.stop(self.threads.len());
        for thread in self.threads.drain(..) {
            thread.thread().unpark();
            let _ = thread.join();
        }
        while self.shared.connections.any_answering() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(2));
        }
        self.shared.sweeper.lock().unpoisoned().close_all(&self.shared);
        self.shared.pool.close();
    }
}
