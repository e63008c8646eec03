//! One pass over the server's connections, which ends those that idle, stall or are condemned.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use socket2::{Domain, Socket, Type};

use super::Shared;
use super::connection::{State, Transfer};
use super::sockets::{Cut, End};
use crate::os::Descriptor;

/// After this silence, the sender of a refused body is taken to have seen the answer.
const REFUSED_SILENCE: Duration = Duration::from_secs(1);
/// For the last requests of a condemned connection to come out of tiny_http.
const QUARANTINE: Duration = Duration::from_secs(1);
/// tiny_http closes a finished socket at once, unless its thread is stuck.
const STUCK_AFTER: Duration = Duration::from_secs(5);
const SPARE_DESCRIPTORS: usize = 4;

/// What sweeps remember about a connection.
#[derive(Default)]
pub struct Observed {
    /// The number of the last sweep that found it, at which local address, and what that decided.
    sweep: u64,
    local: Option<SocketAddr>,
    verdict: Option<End>,
    /// Its count of steps, and when a sweep first saw that count.
    steps: Option<(u64, Instant)>,
}

#[derive(Default)]
pub struct Sweeper {
    count: u64,
    /// Given up when there is no other descriptor to work with.
    spares: Vec<Socket>,
    /// Sockets that tiny_http should have closed, and since when.
    overdue: HashMap<libc::ino_t, Instant>,
}

pub struct Findings {
    /// Something will need another look soon.
    pub unsettled: bool,
    /// Connections whose thread will never end. tiny_http waits for itself after an `HTTP/2.0`
    /// or `HTTP/3.0` request line, and nothing can wake it.
    pub stuck: usize,
}

impl Sweeper {
    pub fn restock(&mut self) {
        let spare = |_| Socket::new(Domain::UNIX, Type::DGRAM, None).ok();
        self.spares.extend((self.spares.len()..SPARE_DESCRIPTORS).map_while(spare));
    }

    pub fn close_all(&mut self, shared: &Shared) {
        for (descriptor, _) in shared.sockets.all() {
            if let Some(peer) = descriptor.peer() {
                self.end(shared, descriptor, peer, End::Close);
            }
        }
    }

    fn end(
        &mut self,
        shared: &Shared,
        descriptor: Descriptor,
        peer: SocketAddr,
        how: End,
    ) -> Option<Cut> {
        loop {
            match shared.sockets.end(descriptor, peer, how) {
                Err(error) if error.raw_os_error() == Some(libc::EMFILE) => {
                    drop(self.spares.pop()?)
                }
                outcome => return outcome.ok()?,
            }
        }
    }

    /// `is_exhausted` says that descriptors or threads have run out.
    pub fn sweep(&mut self, shared: &Shared, is_exhausted: bool) -> Findings {
        self.count += 1;
        let mut judge = Judge::new(shared, is_exhausted);
        let (mut finished, mut gone) = (Vec::new(), Vec::new());
        let open_requests = || shared.connections.open_requests.load(Relaxed);
        let (open_before, mut open_on_live_sockets) = (open_requests(), 0);
        for (descriptor, local) in shared.sockets.all() {
            let Some(peer) = descriptor.peer() else {
                finished.push(descriptor);
                continue;
            };
            let connection = shared.connections.of(peer);
            let mut state = connection.state();
            // A connection has two descriptors, and a peer may use one port for two of our addresses.
            let is_first = std::mem::replace(&mut state.observed.sweep, self.count) != self.count;
            let is_twin = state.observed.local.replace(local) != Some(local) && !is_first;
            if is_first {
                state.descriptor = Some(descriptor);
                open_on_live_sockets += state.open_requests();
                state.observed.verdict = judge.verdict(&mut state, descriptor);
            } else if is_twin {
                (state.descriptor, state.ending) = (None, true);
            }
            if let Some(how) = state.observed.verdict.filter(|_| is_first || is_twin)
                && let Some(cut) = self.end(shared, descriptor, peer, how)
            {
                if is_exhausted { cut.release() } else { state.note_cut(cut) }
            }
            if is_first && state.open_requests() == 0 && descriptor.is_hung_up() {
                finished.push(descriptor);
            }
        }

        let abandoned = open_before.max(open_requests()).saturating_sub(open_on_live_sockets);

        shared.connections.retain(|peer, state| {
            if let Some(since) = state.condemned {
                judge.unsettled = true;
                let was_cut = state.cut.is_some() || state.observed.sweep != self.count;
                if was_cut && judge.now.saturating_duration_since(since) > QUARANTINE {
                    gone.push(peer);
                }
                return true;
            }
            if state.observed.sweep == self.count {
                return true;
            }
            // It was reset, unless it has connected after the pass over the descriptors.
            let earlier = state.observed.steps.replace((state.steps, judge.now));
            if state.open_requests() > 0 {
                judge.unsettled = true;
                if earlier.is_some_and(|(steps, _)| steps == state.steps) {
                    gone.push(peer);
                }
            }
            earlier.is_none()
        });
        gone.into_iter().for_each(|peer| shared.connections.forget(peer));

        let since = |socket| (socket, self.overdue.get(&socket).copied().unwrap_or(judge.now));
        self.overdue = finished.into_iter().filter_map(Descriptor::identity).map(since).collect();
        let overdue = self.overdue.values().filter(|since| judge.now - **since > STUCK_AFTER);
        // The listener has no peer either.
        Findings {
            unsettled: judge.unsettled,
            stuck: overdue.count().saturating_sub(abandoned + 1),
        }
    }
}

/// Decides, for one sweep, which connections may go on.
struct Judge<'a> {
    shared: &'a Shared,
    now: Instant,
    is_exhausted: bool,
    body_patience: Duration,
    reply_patience: Duration,
    ends_threads_of_holds: bool,
    unsettled: bool,
}

impl<'a> Judge<'a> {
    fn new(shared: &'a Shared, is_exhausted: bool) -> Self {
        let all_crowded = shared.pool.is_crowded() || is_exhausted;
        let crowded = [&shared.bodies, &shared.replies].map(|b| b.is_crowded() || all_crowded);
        let [body_patience, reply_patience] = crowded.map(|is_crowded| match is_crowded {
            true => shared.timeouts.stall_when_crowded,
            false => shared.timeouts.stall,
        });
        Self {
            shared,
            now: Instant::now(),
            is_exhausted,
            body_patience,
            reply_patience,
            ends_threads_of_holds: shared.connections.holds_keep_too_many_threads(),
            unsettled: crowded.contains(&true),
        }
    }

    fn verdict(&mut self, state: &mut State, descriptor: Descriptor) -> Option<End> {
        if state.condemned.is_none() && self.is_stalled(state, descriptor) {
            state.condemned = Some(self.now);
            self.shared.refused("stalled");
        }
        if state.condemned.is_some() {
            return match state.transfer.is_some() || self.is_exhausted {
                true => Some(End::Abort),
                false => state.cut.is_none().then_some(End::Mute),
            };
        }
        state.observed.steps.take_if(|(steps, _)| *steps != state.steps);
        let (_, since) = *state.observed.steps.get_or_insert((state.steps, self.now));
        let is_idle = state.open_requests() == 0;
        if is_idle && self.now - since > self.shared.timeouts.idle {
            return Some(End::Close);
        }
        state.ending |= self.is_exhausted;
        let ends_thread = match state.is_only_held() {
            true => state.threaded_hold && (self.ends_threads_of_holds || self.is_exhausted),
            false => is_idle && self.is_exhausted,
        };
        ends_thread.then(|| {
            state.ending = true;
            self.shared.connections.note_thread_ended(state);
            End::Input
        })
    }

    fn is_stalled(&mut self, state: &State, descriptor: Descriptor) -> bool {
        let Some((transfer, moved)) = state.transfer else { return false };
        let stall = self.now.saturating_duration_since(moved);
        match transfer {
            Transfer::Body => stall > self.body_patience,
            Transfer::Reply => stall > self.reply_patience,
            Transfer::Refusal => {
                self.unsettled = true;
                let silence =
                    descriptor.traffic().map_or(stall, |traffic| traffic.silence.min(stall));
                silence > REFUSED_SILENCE || stall > self.shared.timeouts.stall
            }
        }
    }
}
