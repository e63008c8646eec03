//! What each connection is doing. tiny_http names a connection only by its peer's address.
//!
//! A connection's requests take turns: the next one starts when the last is answered or held.
//! An entry can outlive its connection and pass to a new one from the same address and port,
//! so nothing here may make a new request wait for a hold. A condemned one keeps its socket,
//! if that is still there, so that its address cannot come back until the entry is forgotten.

use std::collections::{HashMap, VecDeque};
use std::io::Write;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use super::sockets::Cut;
use super::sweep::Observed;
use super::{Shared, limits, request};
use crate::locks::Unpoisoned;
use crate::os::{self, Descriptor};

/// Bytes that any new socket takes without blocking.
const FIRST_SEND_ROOM: usize = 8 << 10;
/// The most that is written without asking the kernel again.
const MOST_SEND_ROOM: usize = 32 << 10;
/// What a write takes in the socket's buffer besides its bytes.
const WRITE_OVERHEAD: usize = 1 << 10;

pub struct Connections {
    by_peer: Mutex<HashMap<SocketAddr, Arc<Connection>>>,
    /// Requests that have started and are not fully answered, those of forgotten connections too.
    pub open_requests: AtomicUsize,
    pub holds: AtomicUsize,
    /// Holds whose connection still has its thread.
    threaded_holds: AtomicUsize,
    most_threaded_holds: usize,
    pub replies_behind_holds: AtomicUsize,
    /// The sum of each connection's.
    waiting_bytes: AtomicUsize,
    /// A connection was forgotten with requests still open.
    pub has_orphans: AtomicBool,
}

impl Connections {
    pub fn new() -> Self {
        Self {
            by_peer: Mutex::default(),
            open_requests: AtomicUsize::new(0),
            holds: AtomicUsize::new(0),
            threaded_holds: AtomicUsize::new(0),
            // A thread also takes a descriptor.
            most_threaded_holds: limits::HOLDS_WITH_THREADS.min(os::descriptor_limit() / 16),
            replies_behind_holds: AtomicUsize::new(0),
            waiting_bytes: AtomicUsize::new(0),
            has_orphans: AtomicBool::new(false),
        }
    }

    pub fn of(&self, peer: SocketAddr) -> Arc<Connection> {
        let new = || {
            let state = State { send_room: FIRST_SEND_ROOM, ..State::default() };
            Arc::new(Connection { peer, state: Mutex::new(state) })
        };
        self.by_peer.lock().unpoisoned().entry(peer).or_insert_with(new).clone()
    }

    /// A connection's count of arrivals, and whether a body is being read from it.
    pub fn progress(&self, peer: SocketAddr) -> (u64, bool) {
        self.by_peer.lock().unpoisoned().get(&peer).map_or((0, false), |connection| {
            let state = connection.state();
            (
                state.arrivals,
                state.transfer.is_some_and(|(transfer, _)| transfer != Transfer::Reply),
            )
        })
    }

    /// The next request from `peer` will count as a new connection's.
    pub fn forget(&self, peer: SocketAddr) {
        let Some(connection) = self.by_peer.lock().unpoisoned().remove(&peer) else { return };
        let mut state = connection.state();
        (state.is_forgotten, state.last_writer) = (true, None);
        self.has_orphans.fetch_or(!state.open.is_empty(), Relaxed);
        if let Some(cut) = state.cut.take() {
            cut.release();
        }
    }

    /// Forgets the connections that nothing refers to and that `keep` does not want.
    pub fn retain(&self, mut keep: impl FnMut(SocketAddr, &mut State) -> bool) {
        let mut by_peer = self.by_peer.lock().unpoisoned();
        by_peer
            .retain(|&peer, entry| keep(peer, &mut entry.state()) || Arc::strong_count(entry) > 1);
        let room = by_peer.len() * 4;
        by_peer.shrink_to(room);
    }

    pub fn any_answering(&self) -> bool {
        let by_peer = self.by_peer.lock().unpoisoned();
        by_peer.values().any(|connection| connection.state().answering > 0)
    }

    pub fn holds_keep_too_many_threads(&self) -> bool {
        self.threaded_holds.load(Relaxed) > self.most_threaded_holds
    }

    pub fn note_thread_ended(&self, state: &mut State) {
        if std::mem::take(&mut state.threaded_hold) {
            self.threaded_holds.fetch_sub(1, Relaxed);
        }
    }
}

pub struct Connection {
    pub peer: SocketAddr,
    state: Mutex<State>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Transfer {
    Body,
    Reply,
    /// The rest of a refused body is being thrown away.
    Refusal,
}

#[derive(Default)]
pub struct State {
    /// Requests so far.
    requests: u64,
    /// The numbers of those that have started and are not fully answered, oldest first.
    open: Vec<u64>,
    turn_taken: bool,
    waiting: VecDeque<tiny_http::Request>,
    waiting_bytes: usize,
    answering: usize,
    send_room: usize,
    /// With the time at which it last moved.
    pub transfer: Option<(Transfer, Instant)>,
    /// Goes up whenever a request starts, has its body, is held or ends.
    pub steps: u64,
    /// Goes up when a head or a body has ended, and on a cut: what came before is no endless head.
    arrivals: u64,
    pub threaded_hold: bool,
    /// No further request will be read, so the next answer must say so.
    pub ending: bool,
    /// When it was last found unfit to go on. Its requests are dropped, and a sweep cuts it.
    pub condemned: Option<Instant>,
    pub cut: Option<Cut>,
    is_forgotten: bool,
    /// Of the last request dropped. Without a writer tiny_http would hang up, and so tell the peer.
    last_writer: Option<Box<dyn Write + Send>>,
    /// Where the last sweep found its socket.
    pub descriptor: Option<Descriptor>,
    pub observed: Observed,
}

impl State {
    pub fn open_requests(&self) -> usize {
        self.open.len()
    }

    pub fn is_only_held(&self) -> bool {
        !self.open.is_empty() && !self.turn_taken && self.answering == 0
    }

    /// A connection that has to be cut twice was not stopped by muting.
    pub fn note_cut(&mut self, cut: Cut) {
        self.condemned.get_or_insert_with(Instant::now);
        self.arrivals += 1;
        if let Some(earlier) = self.cut.replace(cut) {
            earlier.abort();
        }
    }

    pub fn keep_while_cut(&mut self, writer: Box<dyn Write + Send>) {
        self.last_writer = self.cut.is_some().then_some(writer);
    }

    fn start(&mut self) -> u64 {
        self.requests += 1;
        self.steps += 1;
        self.open.push(self.requests);
        self.turn_taken = true;
        self.requests
    }
}

pub enum Admission {
    Start(tiny_http::Request, Ticket),
    Waiting,
    /// With whether this request is the one that got the connection condemned.
    Dropped(tiny_http::Request, bool),
}

impl Connection {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unpoisoned()
    }

    /// Must see a connection's requests in their order.
    pub fn admit(self: &Arc<Self>, request: tiny_http::Request, shared: &Arc<Shared>) -> Admission {
        let mut state = self.state();
        state.arrivals += 1;
        let weight = if state.turn_taken { request::weight(&request) } else { 0 };
        let all_waiting = &shared.connections.waiting_bytes;
        let overflows = state.waiting_bytes > limits::PIPELINE_BYTES
            || weight > limits::PIPELINE_BYTES
                && all_waiting.load(Relaxed) + weight > limits::ALL_PIPELINES_BYTES;
        if overflows || state.open.len() > limits::PIPELINE_HOLDS || state.condemned.is_some() {
            return Admission::Dropped(request, state.condemned.replace(Instant::now()).is_none());
        }
        if state.turn_taken {
            state.waiting_bytes += weight;
            all_waiting.fetch_add(weight, Relaxed);
            state.waiting.push_back(request);
            return Admission::Waiting;
        }
        let number = state.start();
        drop(state);
        Admission::Start(request, Ticket::new(shared.clone(), self.clone(), number))
    }
}

/// One request's place on its connection, from its start to the end of its answer.
pub struct Ticket {
    pub shared: Arc<Shared>,
    pub connection: Arc<Connection>,
    number: u64,
    has_turn: bool,
    pub was_held: bool,
    is_answering: bool,
}

/// How a reply can go out.
#[derive(PartialEq)]
pub enum Route {
    /// Writing it cannot block.
    Clear,
    MayStall,
    /// tiny_http will block the write until an earlier request is answered.
    BehindHold,
}

impl Ticket {
    fn new(shared: Arc<Shared>, connection: Arc<Connection>, number: u64) -> Self {
        shared.connections.open_requests.fetch_add(1, Relaxed);
        Self { shared, connection, number, has_turn: true, was_held: false, is_answering: false }
    }

    pub fn note_moved(&self, transfer: Transfer) {
        let mut state = self.connection.state();
        state.transfer = Some((transfer, Instant::now()));
        if transfer == Transfer::Refusal {
            // tiny_http writes some refusals itself.
            state.send_room = 0;
        }
    }

    pub fn note_body_ended(&self) {
        let mut state = self.connection.state();
        state.transfer = None;
        state.steps += 1;
        state.arrivals += 1;
    }

    pub fn condemn(&self) {
        self.connection.state().condemned = Some(Instant::now());
        self.shared.bell.ring();
    }

    pub fn is_condemned(&self) -> bool {
        self.connection.state().condemned.is_some()
    }

    /// Whether every earlier request on the connection is answered.
    pub fn is_first(&self) -> bool {
        self.connection.state().open.first() == Some(&self.number)
    }

    pub fn is_forgotten(&self) -> bool {
        self.connection.state().is_forgotten
    }

    /// The connection's socket, if a sweep has found it. A search here would take too long.
    pub fn descriptor(&self) -> Option<Descriptor> {
        self.descriptor_in(&self.connection.state())
    }

    fn descriptor_in(&self, state: &State) -> Option<Descriptor> {
        let is_right =
            |&found: &Descriptor| self.shared.sockets.leads_to(found, self.connection.peer);
        let descriptor = state.descriptor.filter(is_right);
        if descriptor.is_none() && state.requests > 2 {
            self.shared.bell.ring();
        }
        descriptor
    }

    /// Lets the connection's next request start while this one is held.
    pub fn hold(&mut self, keeps_thread: bool) {
        let connection = self.connection.clone();
        let mut state = connection.state();
        state.steps += 1;
        let connections = &self.shared.connections;
        self.was_held = true;
        connections.holds.fetch_add(1, Relaxed);
        if keeps_thread && !std::mem::replace(&mut state.threaded_hold, true) {
            connections.threaded_holds.fetch_add(1, Relaxed);
            if connections.holds_keep_too_many_threads() {
                self.shared.bell.ring();
            }
        }
        self.pass_turn(state);
    }

    /// Begins the answer, and says whether it must be the connection's last.
    pub fn answer(&mut self) -> bool {
        let mut state = self.connection.state();
        if self.was_held {
            self.shared.connections.holds.fetch_sub(1, Relaxed);
            self.shared.connections.note_thread_ended(&mut state);
        }
        state.answering += 1;
        self.is_answering = true;
        // A quick client's next request can arrive before this ticket is dropped.
        self.has_turn |= !std::mem::replace(&mut state.turn_taken, true);
        let is_latest = self.number == state.requests && state.waiting.is_empty();
        is_latest && (std::mem::take(&mut state.ending) || self.shared.is_stopping())
    }

    pub fn route(&self, bytes: usize) -> Route {
        let mut state = self.connection.state();
        let cost = bytes + WRITE_OVERHEAD;
        let is_first = state.open.first() == Some(&self.number);
        if is_first && (state.send_room + 1..=MOST_SEND_ROOM).contains(&cost) {
            let room = self.descriptor_in(&state).and_then(|found| found.send_room(MOST_SEND_ROOM));
            state.send_room = room.unwrap_or(0);
        }
        let fits = cost <= state.send_room;
        state.send_room = state.send_room.saturating_sub(cost);
        if is_first && fits {
            // Should the kernel be out of memory, the write blocks all the same; but not for ever.
            state.transfer = Some((Transfer::Reply, Instant::now()));
        }
        match (is_first, fits) {
            (false, _) => Route::BehindHold,
            (true, true) => Route::Clear,
            (true, false) => Route::MayStall,
        }
    }

    fn pass_turn(&mut self, mut state: MutexGuard<State>) {
        if !std::mem::take(&mut self.has_turn) {
            return;
        }
        state.turn_taken = false;
        if let Some(next) = state.waiting.pop_front() {
            let weight = request::weight(&next);
            state.waiting_bytes -= weight;
            self.shared.connections.waiting_bytes.fetch_sub(weight, Relaxed);
            let ticket = Self::new(self.shared.clone(), self.connection.clone(), state.start());
            drop(state);
            self.shared.pool.run(move || request::serve(next, ticket));
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let connection = self.connection.clone();
        let mut state = connection.state();
        self.shared.connections.open_requests.fetch_sub(1, Relaxed);
        state.open.retain(|&number| number != self.number);
        state.answering -= usize::from(self.is_answering);
        state.steps += 1;
        if let Some((Transfer::Body | Transfer::Refusal, _)) = state.transfer.take() {
            state.arrivals += 1;
        }
        self.pass_turn(state);
    }
}
