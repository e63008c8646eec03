//! Finds this server's sockets among the process's descriptors, and closes those that must go.
//!
//! A socket is only ever shut down, which wakes whichever thread is blocked on it. Closing the
//! descriptor is left to tiny_http, which owns it.

use std::collections::HashMap;
use std::io;
use std::mem::MaybeUninit;
use std::net::{Shutdown, SocketAddr};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use socket2::{Domain, Socket, Type};

use super::Shared;
use super::connection::{State, Transfer};
use super::limits::{HEAD_BYTES, HEADS_GROWTH};
use super::warden::Gauge;
use crate::locks::Unpoisoned;
use crate::os::{self, Descriptor};

/// An unfinished head above this size is not an ordinary one. TLS reads a record or two ahead.
const LARGE_HEAD: u64 = 8 << 10;
const LARGE_TLS_HEAD: u64 = 40 << 10;
/// After this silence, the sender of a refused body is taken to have seen the answer.
const REFUSED_SILENCE: Duration = Duration::from_secs(1);
/// For the last requests of a closed connection to come out of tiny_http.
const CONDEMNED_MEMORY: Duration = Duration::from_secs(1);
/// tiny_http closes a finished socket at once, unless its thread is stuck.
const STUCK_AFTER: Duration = Duration::from_secs(5);
const SPARE_DESCRIPTORS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    Routine,
    /// Descriptors or threads have run out.
    Exhausted,
    Stopping,
}

/// What sweeps remember about a connection.
#[derive(Default)]
pub struct Observed {
    /// The number of the last sweep that found it, at which local address, and what that decided.
    sweep: u64,
    local: Option<SocketAddr>,
    verdict: Option<Shutdown>,
    idle_since: Option<Instant>,
    /// Bytes read from the socket that are known to belong to finished heads and to bodies.
    accounted: u64,
    /// The process's memory before its unfinished head grew large.
    memory_before_head: Option<u64>,
}

impl Observed {
    pub fn note_activity(&mut self) {
        self.idle_since = None;
    }
}

pub struct Sweeper {
    gauge: Gauge,
    count: u64,
    last_memory: u64,
    /// Given up when there is no other descriptor to work with.
    spares: Vec<Socket>,
    /// Sockets that tiny_http should have closed, and since when.
    overdue: HashMap<libc::ino_t, Instant>,
}

#[derive(Default)]
pub struct Findings {
    /// Something will need another look soon.
    pub unsettled: bool,
    /// Connections whose thread will never end. tiny_http waits for itself after an `HTTP/2.0`
    /// or `HTTP/3.0` request line, and nothing can wake it.
    pub stuck: usize,
}

impl Sweeper {
    pub fn new() -> Self {
        let gauge = Gauge::open();
        let last_memory = gauge.read().memory;
        let (spares, overdue) = Default::default();
        let mut sweeper = Self { gauge, count: 0, last_memory, spares, overdue };
        sweeper.restock();
        sweeper
    }

    fn restock(&mut self) {
        let spare = |_| Socket::new(Domain::UNIX, Type::DGRAM, None).ok();
        self.spares.extend((self.spares.len()..SPARE_DESCRIPTORS).map_while(spare));
    }

    /// The one way in which a connection is closed.
    fn shut(&mut self, shared: &Shared, descriptor: Descriptor, peer: SocketAddr, how: Shutdown) {
        let is_full = |error: &io::Error| error.raw_os_error() == Some(libc::EMFILE);
        let socket = loop {
            match descriptor.duplicate() {
                Ok(socket) => break socket,
                Err(error) if is_full(&error) && self.spares.pop().is_some() => {}
                Err(_) => return,
            }
        };
        // The number may have gone to another socket since it was looked at; ours cannot.
        let ours = Descriptor(socket.as_raw_fd());
        if ours.peer() == Some(peer) && is_ours(shared, ours) {
            let _ = socket.shutdown(how);
            // tiny_http would go on to parse all that has arrived.
            let mut sink = [MaybeUninit::uninit(); 16 << 10];
            let mut discard = || socket.recv_with_flags(&mut sink, libc::MSG_DONTWAIT);
            while how == Shutdown::Both && discard().is_ok_and(|count| count > 0) {}
        }
    }
}

pub fn is_ours(shared: &Shared, descriptor: Descriptor) -> bool {
    our_end(shared, descriptor).is_some()
}

fn our_end(shared: &Shared, descriptor: Descriptor) -> Option<SocketAddr> {
    let listening = shared.address;
    descriptor.local().filter(|local| {
        let is_any = listening.ip().is_unspecified() && local.is_ipv4() == listening.is_ipv4();
        local.port() == listening.port()
            && (is_any || local.ip() == listening.ip())
            && descriptor.is_tcp()
    })
}

pub fn sweep(shared: &Shared, occasion: Occasion) -> Findings {
    let sweeper = &mut *shared.sweeper.lock().unpoisoned();
    let reading = sweeper.gauge.read();
    sweeper.count += 1;
    let mut judge = Judge::new(shared, occasion, sweeper.last_memory);
    sweeper.last_memory = reading.memory;
    let mut large_heads = Vec::new();
    let mut finished = Vec::new();

    for descriptor in (0..reading.descriptors).map(Descriptor) {
        let Some(local) = our_end(shared, descriptor) else { continue };
        let Some(peer) = descriptor.peer() else {
            finished.push(descriptor);
            continue;
        };
        let connection = shared.connections.of(peer);
        let mut state = connection.state();
        // A connection has two descriptors, and a peer may use one port for two of our addresses.
        let is_new = std::mem::replace(&mut state.observed.sweep, sweeper.count) != sweeper.count;
        let is_twin = state.observed.local.replace(local) != Some(local) && !is_new;
        if is_new {
            state.descriptor = Some(descriptor);
            state.observed.verdict = judge.verdict(&mut state, descriptor);
            large_heads.extend(state.observed.memory_before_head.map(|m| (m, descriptor, peer)));
        } else if is_twin {
            state.descriptor = None;
            state.ending = true;
        }
        if let Some(how) = state.observed.verdict.filter(|_| is_new || is_twin) {
            sweeper.shut(shared, descriptor, peer, how);
        }
        if is_new && state.open_requests() == 0 && descriptor.is_hung_up() {
            finished.push(descriptor);
        }
    }

    // Short headers take twenty times their bytes in memory, so their size alone is no bound.
    if large_heads.iter().any(|(before, ..)| reading.memory > before + HEADS_GROWTH) {
        for (_, descriptor, peer) in large_heads {
            judge.condemn(&mut shared.connections.of(peer).state(), "head");
            sweeper.shut(shared, descriptor, peer, Shutdown::Both);
        }
    }

    let mut abandoned = 0;
    shared.connections.retain(|state| {
        let is_there = state.observed.sweep == sweeper.count;
        abandoned += if is_there { 0 } else { state.open_requests() };
        state.condemned.take_if(|at| !is_there && at.elapsed() > CONDEMNED_MEMORY);
        judge.unsettled |= state.condemned.is_some() && !is_there;
        is_there || state.condemned.is_some() || std::mem::take(&mut state.advanced)
    });

    let since = |socket| (socket, sweeper.overdue.get(&socket).copied().unwrap_or(judge.now));
    sweeper.overdue = finished.into_iter().filter_map(Descriptor::identity).map(since).collect();
    let overdue = sweeper.overdue.values().filter(|since| judge.now - **since > STUCK_AFTER);
    // The listener has no peer either.
    let stuck = overdue.count().saturating_sub(abandoned + 1);
    if occasion == Occasion::Routine {
        sweeper.restock();
    }
    if judge.has_cut_heads {
        // Memory that the allocator kept would let the next flood grow unseen.
        os::release_free_memory();
    }
    Findings { unsettled: judge.unsettled, stuck }
}

/// Decides, for one sweep, which connections may go on.
struct Judge<'a> {
    shared: &'a Shared,
    occasion: Occasion,
    now: Instant,
    last_memory: u64,
    body_patience: Duration,
    reply_patience: Duration,
    ends_threads_of_holds: bool,
    unsettled: bool,
    has_cut_heads: bool,
}

impl<'a> Judge<'a> {
    fn new(shared: &'a Shared, occasion: Occasion, last_memory: u64) -> Self {
        let all_crowded = shared.pool.is_crowded() || occasion == Occasion::Exhausted;
        let crowded = [&shared.bodies, &shared.replies].map(|b| b.is_crowded() || all_crowded);
        let [body_patience, reply_patience] = crowded.map(|is_crowded| match is_crowded {
            true => shared.timeouts.stall_when_crowded,
            false => shared.timeouts.stall,
        });
        Self {
            shared,
            occasion,
            now: Instant::now(),
            last_memory,
            body_patience,
            reply_patience,
            ends_threads_of_holds: shared.connections.holds_keep_too_many_threads(),
            unsettled: crowded.contains(&true),
            has_cut_heads: false,
        }
    }

    fn verdict(&mut self, state: &mut State, descriptor: Descriptor) -> Option<Shutdown> {
        if self.occasion == Occasion::Stopping {
            return Some(Shutdown::Both);
        }
        if let Some(offence) = self.offence(state, descriptor) {
            self.condemn(state, offence);
        }
        if state.condemned.is_some() {
            state.observed.memory_before_head = None;
            return Some(Shutdown::Both);
        }
        let is_idle = state.open_requests() == 0;
        if is_idle {
            let since = *state.observed.idle_since.get_or_insert(self.now);
            if self.now - since > self.shared.timeouts.idle {
                return Some(Shutdown::Both);
            }
        }
        // With its input shut, a connection's thread ends; a held poll can still be answered.
        let ends_thread = match self.occasion {
            Occasion::Exhausted => {
                state.ending = true;
                is_idle || state.is_only_held()
            }
            _ => self.ends_threads_of_holds && state.threaded_hold && state.is_only_held(),
        };
        ends_thread.then(|| {
            state.ending = true;
            self.shared.connections.note_thread_ended(state);
            Shutdown::Read
        })
    }

    fn offence(&mut self, state: &mut State, descriptor: Descriptor) -> Option<&'static str> {
        let traffic = descriptor.traffic();
        let consumed = traffic.as_ref().map_or(0, |traffic| traffic.consumed);
        let is_in_body = state.transfer.is_some_and(|(transfer, _)| transfer != Transfer::Reply);
        let has_advanced = std::mem::take(&mut state.advanced) || is_in_body;
        let observed = &mut state.observed;
        if has_advanced || consumed < observed.accounted {
            observed.accounted = consumed;
        }
        let head = consumed - observed.accounted;
        let is_large = head > if self.shared.secure { LARGE_TLS_HEAD } else { LARGE_HEAD };
        let before = observed.memory_before_head.unwrap_or(self.last_memory);
        observed.memory_before_head = is_large.then_some(before);
        // With a margin in which a head that does end gets an answer that names the limit.
        if head > HEAD_BYTES as u64 * 2 {
            return Some("head");
        }

        let (transfer, moved) = state.transfer?;
        let stall = self.now.saturating_duration_since(moved);
        let is_stalled = match transfer {
            Transfer::Body => stall > self.body_patience,
            Transfer::Reply => stall > self.reply_patience,
            Transfer::Refusal => {
                self.unsettled = true;
                let silence = traffic.map_or(stall, |traffic| traffic.silence.min(stall));
                silence > REFUSED_SILENCE || stall > self.shared.timeouts.stall
            }
        };
        is_stalled.then_some("stalled")
    }

    fn condemn(&mut self, state: &mut State, offence: &'static str) {
        if state.condemned.replace(self.now).is_none() {
            self.has_cut_heads |= offence == "head";
            self.unsettled = true;
            self.shared.refused(offence);
        }
    }
}
