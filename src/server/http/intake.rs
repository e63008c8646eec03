//! The workers: they empty tiny_http's queue, and serve what needs no waiting.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use tiny_http::{Request, Server};

use super::acceptor::Succession;
use super::connection::{Admission, Connection, Ticket};
use super::sockets::End;
use super::{Shared, request};
use crate::locks::Unpoisoned;

/// How long a replaced server's queue is read after its last request, and how often.
const RETIREMENT: Duration = Duration::from_secs(5);
const RETIRED_POLL: Duration = Duration::from_millis(20);
/// Under a flood the queue is never empty, and what was taken from it must still be served.
const ADMISSIONS_PER_TURN: usize = 64;

/// One worker at a time takes requests, so that each connection's are seen in order.
pub struct Intake(Mutex<Queues>);

struct Queues {
    current: Arc<Server>,
    successors: Receiver<Arc<Server>>,
    /// Servers that no longer accept, but whose connections may have a last request.
    retired: Vec<(Arc<Server>, Instant)>,
    ready: VecDeque<(Request, Ticket)>,
    /// Condemned peers that had hung up already, so that their address may come back at any time.
    gone: Vec<SocketAddr>,
}

impl Intake {
    pub fn new((current, successors): Succession) -> Self {
        let (retired, ready, gone) = Default::default();
        Self(Mutex::new(Queues { current, successors, retired, ready, gone }))
    }

    pub fn work(&self, shared: &Arc<Shared>) {
        loop {
            let Some((request, ticket)) = self.0.lock().unpoisoned().next(shared) else { return };
            let _ = catch_unwind(AssertUnwindSafe(|| request::serve(request, ticket)));
        }
    }
}

impl Queues {
    fn next(&mut self, shared: &Arc<Shared>) -> Option<(Request, Ticket)> {
        while !shared.is_stopping() {
            // tiny_http queues pipelined requests without limit. Only by taking them faster than
            // they are served do we see who sends too many.
            let is_emptied = (0..ADMISSIONS_PER_TURN).any(|_| {
                let request = self.current.try_recv().ok().flatten();
                request.map(|request| self.admit(request, shared)).is_none()
            });
            if is_emptied {
                self.gone.drain(..).for_each(|peer| shared.connections.forget(peer));
            }
            self.follow_succession(shared);
            if let Some(next) = self.ready.pop_front() {
                return Some(next);
            }
            // `try_recv` may have swallowed the wake-up that announced it.
            if !is_emptied || shared.is_stopping() {
                continue;
            }
            shared.look.lock().unpoisoned().take();
            // An error is a mere wake-up, or the end of the accepting thread, which the warden sees.
            let request = match self.retired.is_empty() {
                true => self.current.recv().ok(),
                false => self.current.recv_timeout(RETIRED_POLL).ok().flatten(),
            };
            if let Some(request) = request {
                self.admit(request, shared);
            }
        }
        self.ready.pop_front()
    }

    fn admit(&mut self, request: Request, shared: &Arc<Shared>) {
        // Only Unix sockets have no address.
        let Some(&peer) = request.remote_addr() else { return };
        let connection = shared.connections.of(peer);
        match connection.admit(request, shared) {
            Admission::Start(request, ticket) => self.ready.push_back((request, ticket)),
            Admission::Waiting => {}
            Admission::Dropped(request, is_first) => {
                if is_first {
                    self.cut_off(&connection, shared);
                }
                request::discard(request, &connection, shared);
            }
        }
    }

    /// At once: its thread makes requests faster than a sweep would come.
    fn cut_off(&mut self, connection: &Connection, shared: &Shared) {
        let peer = connection.peer;
        let found = shared.sockets.all().find(|(descriptor, _)| descriptor.peer() == Some(peer));
        match found.map(|(descriptor, _)| shared.sockets.end(descriptor, peer, End::Mute)) {
            Some(Ok(Some(cut))) => connection.state().note_cut(cut),
            // No descriptor is left; a sweep has spares.
            Some(Err(_)) => {}
            _ => self.gone.push(peer),
        }
        shared.refused("pipeline");
        shared.note_flood();
    }

    fn follow_succession(&mut self, shared: &Arc<Shared>) {
        while let Ok(successor) = self.successors.try_recv() {
            self.retired.push((std::mem::replace(&mut self.current, successor), Instant::now()));
        }
        for (server, mut last_request) in std::mem::take(&mut self.retired) {
            while let Ok(Some(request)) = server.try_recv() {
                if let Some(&peer) = request.remote_addr() {
                    shared.connections.of(peer).state().ending = true;
                }
                self.admit(request, shared);
                last_request = Instant::now();
            }
            if last_request.elapsed() < RETIREMENT {
                self.retired.push((server, last_request));
            } else {
                // Its drop connects to the port, which can block.
                shared.pool.run(|| drop(server));
            }
        }
    }
}
