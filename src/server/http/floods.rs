//! Cuts off endless request heads, which tiny_http collects without limit and without a sign.
//!
//! They take hundreds of megabytes a second, but they take processor time too. So the watch
//! wakes by the process's processor clock, which stands still on an idle server, and looks at the
//! sockets when memory has grown. It shuns the allocator, whose locks a flood keeps taken.

use std::net::SocketAddr;
use std::sync::Weak;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;

use super::Shared;
use super::acceptor::Acceptor;
use super::brake::Look;
use super::limits::{HEAD_BYTES, UNFINISHED_HEADS_MEMORY};
use super::sockets::{Cut, End};
use crate::locks::Unpoisoned;
use crate::os::{self, Descriptor};

/// Processor time between looks at memory, and the growth that calls for a look at the sockets.
const LOOK_MILLIS: u8 = 4;
const MEMORY_STEP: u64 = 2 << 20;
/// A look at thousands of sockets takes milliseconds, so it must be rarer.
const MEMORY_STEP_PER_SOCKET: u64 = 1 << 10;
/// An unfinished head above this size is not an ordinary one. TLS reads a record or two ahead.
const LARGE_HEAD: u64 = 8 << 10;
const LARGE_TLS_HEAD: u64 = 40 << 10;
/// The most memory that tiny_http makes of one byte: short headers and requests cost the most.
const MOST_INFLATION: u64 = 100;

/// What one descriptor has received.
#[derive(Clone, Copy, Default)]
struct Meter {
    peer: Option<SocketAddr>,
    /// The connection's count of arrivals when `accounted` was set.
    arrivals: u64,
    /// Bytes that are known to belong to finished heads and to bodies.
    accounted: u64,
    /// Bytes since then if they make a large head, how many of them are new, and what they cost.
    head: u64,
    fresh: u64,
    memory: u64,
}

pub struct FloodWatch {
    /// Since the sockets were last measured.
    lowest_memory: u64,
    /// Since the brake last called.
    has_measured: bool,
    meters: Vec<Meter>,
    /// Between cutting and noting it, which may allocate. `None` if no descriptor was left.
    cuts: Vec<(SocketAddr, Option<Cut>)>,
}

pub fn watch_by_the_clock(shared: &Weak<Shared>) {
    while let Some(shared) = shared.upgrade().filter(|shared| !shared.is_stopping()) {
        shared.floods.lock().unpoisoned().look(&shared);
        drop(shared);
        if !os::await_processor_time(LOOK_MILLIS) {
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

/// That clock stands still while the brake waits for a look, so this takes another thread.
pub fn watch_for_the_brake(
    shared: &Weak<Shared>,
    acceptor: &Weak<Acceptor>,
    looks: Receiver<Look>,
) {
    for look in looks {
        let Some((shared, acceptor)) = shared.upgrade().zip(acceptor.upgrade()) else { return };
        let mut watch = shared.floods.lock().unpoisoned();
        watch.look(&shared);
        if std::mem::take(&mut watch.has_measured) {
            drop(watch);
            // It may be tiny_http's queue that has grown.
            *shared.look.lock().unpoisoned() = Some(look);
            acceptor.wake_reader();
        }
    }
}

impl FloodWatch {
    pub fn new() -> Self {
        // Untouched, the room costs nothing.
        let (meters, cuts) = (Vec::with_capacity(2048), Vec::with_capacity(256));
        Self { lowest_memory: u64::MAX, has_measured: false, meters, cuts }
    }

    fn look(&mut self, shared: &Shared) {
        let memory = shared.sockets.process_memory();
        self.lowest_memory = self.lowest_memory.min(memory);
        let growth = memory - self.lowest_memory;
        let step = MEMORY_STEP.max(self.meters.len() as u64 * MEMORY_STEP_PER_SOCKET);
        if growth > step || shared.is_flooded() {
            self.measure(shared);
            self.cut_off(shared, growth);
            shared.bell.ring();
            (self.lowest_memory, self.has_measured) = (memory, true);
        }
    }

    fn measure(&mut self, shared: &Shared) {
        let large = if shared.secure { LARGE_TLS_HEAD } else { LARGE_HEAD };
        let (is_flooded, mut next) = (shared.is_flooded(), 0);
        for (descriptor, _) in shared.sockets.all() {
            // In this order: should the number pass to a new socket, a gone peer gets the blame.
            let (peer, Some(mut traffic)) = (descriptor.peer(), descriptor.traffic()) else {
                continue;
            };
            let Some(peer) = peer else {
                if traffic.unread > 0 {
                    shared.sockets.discard_if_reset(descriptor);
                }
                continue;
            };
            let place = descriptor.0.unsigned_abs() as usize;
            self.meters.resize(self.meters.len().max(place + 1), Meter::default());
            self.meters[next..place].fill(Meter::default());
            next = place + 1;

            let meter = &mut self.meters[place];
            if meter.peer != Some(peer) || traffic.consumed < meter.accounted + meter.head {
                *meter = Meter { peer: Some(peer), ..Meter::default() };
            }
            let (arrivals, is_in_body) = shared.connections.progress(peer);
            if is_in_body || arrivals != meter.arrivals {
                // A body may have ended since the first reading.
                traffic = descriptor.traffic().unwrap_or(traffic);
                *meter = Meter {
                    peer: Some(peer),
                    arrivals,
                    accounted: traffic.consumed,
                    ..Meter::default()
                };
            }
            let mut head =
                Some(traffic.consumed - meter.accounted).filter(|&head| head > large).unwrap_or(0);
            if is_flooded && !is_in_body && has_a_flood_waiting(descriptor) {
                // One turn on a core would make megabytes of it.
                head = head.max(large);
            }
            (meter.fresh, meter.head) = (head - meter.head, head);
        }
        self.meters.truncate(next);
    }

    /// Lays the `growth` of memory at the door of the heads that grew meanwhile.
    fn cut_off(&mut self, shared: &Shared, growth: u64) {
        let fresh: u64 = self.meters.iter().map(|meter| meter.fresh).sum();
        let blame = growth.min(fresh * MOST_INFLATION);
        for meter in self.meters.iter_mut().filter(|meter| meter.fresh > 0) {
            meter.memory += blame.saturating_mul(meter.fresh) / fresh;
        }
        if self.meters.iter().map(|meter| meter.memory).sum::<u64>() > UNFINISHED_HEADS_MEMORY {
            shared.note_flood();
        }
        // Otherwise with a margin, in which a head that does end gets an answer that names the limit.
        let most = if shared.is_flooded() { 0 } else { HEAD_BYTES as u64 * 2 };
        for (descriptor, meter) in (0..).map(Descriptor).zip(&mut self.meters) {
            let Some(peer) = meter.peer.filter(|_| meter.head > most) else { continue };
            *meter = Meter::default();
            // A connection has several descriptors.
            if self.cuts.iter().all(|(other, _)| *other != peer) {
                let outcome = shared.sockets.end(descriptor, peer, End::Mute).transpose();
                self.cuts.extend(outcome.map(|cut| (peer, cut.ok())));
            }
        }
        for (peer, cut) in self.cuts.drain(..) {
            let connection = shared.connections.of(peer);
            match cut {
                Some(cut) => connection.state().note_cut(cut),
                // A sweep has spare descriptors.
                None => connection.state().condemned = Some(Instant::now()),
            }
            shared.refused("head");
        }
    }
}

/// Whether kilobytes of pipelined requests have arrived that tiny_http has not got to yet.
fn has_a_flood_waiting(descriptor: Descriptor) -> bool {
    let mut buffer = [0; LARGE_HEAD as usize];
    let waiting = descriptor.peek(&mut buffer);
    waiting.len() == LARGE_HEAD as usize
        && memchr::memmem::find_iter(waiting, " HTTP/1.").nth(16).is_some()
}
