//! Keeps tiny_http's threads from outrunning the guards.
//!
//! Twenty flooded threads get twenty times the processor time of the one that would stop them, and
//! a turn on a core is megabytes. So where [`Allocator`](crate::server::Allocator) is installed,
//! each server is called to look at what they have allocated, and they wait if it falls behind.
//! Meanwhile new connections stay in the kernel's backlog.

use std::cell::Cell;
use std::ffi::CStr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};

use crate::locks::Unpoisoned;
use crate::os;

/// tiny_http does not name its threads, so each inherits the name of the one that started it.
const ACCEPTOR_NAME: &CStr = c"tinacos-tcp";
const PARSER_NAME: &CStr = c"tinacos-parse";

/// Bytes that a parser allocates before it queues up at the brake.
const PARSER_ALLOWANCE: usize = 64 << 10;
/// Bytes that all parsers allocate between two looks.
const ALLOWANCE: u64 = 2 << 20;
/// What a block costs besides its bytes. For a short header that is nearly all.
const BLOCK_OVERHEAD: usize = 32;
/// With more parsers in the queue, a new connection waits for them.
const SHORT_QUEUE: u64 = 8;
/// A guard that is stuck must not stop the server for good.
const PATIENCE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Acceptor,
    Parser,
    Other,
}

thread_local! {
    /// Known from the thread's first allocation.
    static ROLE: Cell<Option<Role>> = const { Cell::new(None) };
    /// Bytes that the thread can allocate without a further check.
    static CREDIT: Cell<usize> = const { Cell::new(0) };
}

/// Bytes since the last look began.
static SPENT: AtomicU64 = AtomicU64::new(0);
static BRAKE: Mutex<Brake> = Mutex::new(Brake { last_look: None, guards: Vec::new() });
/// How often a parser has asked for that lock, and has been through with it.
static ARRIVED: AtomicU64 = AtomicU64::new(0);
static PASSED: AtomicU64 = AtomicU64::new(0);

struct Brake {
    /// Disconnects when every guard is through.
    last_look: Option<Receiver<()>>,
    guards: Vec<Sender<Look>>,
}

/// A call to look at memory and to catch up, which is done when this is dropped.
pub struct Look {
    _done: Sender<()>,
}

/// A server's place among those that are called.
pub struct Enlistment(Sender<Look>);

/// `None` if the program has another allocator.
pub fn enlist() -> Option<(Enlistment, Receiver<Look>)> {
    let (guard, looks) = crossbeam_channel::bounded(1);
    ROLE.get().map(|_| {
        BRAKE.lock().unpoisoned().guards.push(guard.clone());
        (Enlistment(guard), looks)
    })
}

impl Drop for Enlistment {
    fn drop(&mut self) {
        BRAKE.lock().unpoisoned().guards.retain(|guard| !guard.same_channel(&self.0));
    }
}

/// Puts the brake on the `tiny_http::Server` that `start` makes.
pub fn fit<T>(start: impl FnOnce() -> T) -> T {
    let own = os::ThreadName::current();
    os::name_thread(ACCEPTOR_NAME);
    let started = start();
    os::name_thread(own.text());
    started
}

/// Called before each allocation in the process.
#[inline]
pub fn charge(bytes: usize, alignment: usize) {
    let cost = bytes + BLOCK_OVERHEAD;
    match CREDIT.get().checked_sub(cost) {
        Some(rest) => CREDIT.set(rest),
        None => renew_credit(cost, alignment == 1),
    }
}

#[cold]
fn renew_credit(cost: usize, is_text: bool) {
    // Waiting allocates too.
    let rest = CREDIT.replace(usize::MAX);
    let Some(role) = ROLE.get() else { return take_role() };
    match role {
        Role::Acceptor => wait_behind_parsers(),
        // Queues and channels grow under locks that the workers need; text does not.
        Role::Parser if !is_text => return CREDIT.set(0),
        Role::Parser => pass_brake(PARSER_ALLOWANCE - rest + cost),
        Role::Other => {}
    }
    CREDIT.set(credit_of(role));
}

fn take_role() {
    let role = match os::ThreadName::current().text() {
        name if name == ACCEPTOR_NAME => {
            os::name_thread(PARSER_NAME);
            Role::Acceptor
        }
        name if name == PARSER_NAME => Role::Parser,
        _ => Role::Other,
    };
    ROLE.set(Some(role));
    CREDIT.set(credit_of(role));
}

fn credit_of(role: Role) -> usize {
    match role {
        Role::Acceptor => 0,
        Role::Parser => PARSER_ALLOWANCE,
        Role::Other => usize::MAX,
    }
}

/// The lock itself would let a running thread jump the queue.
fn wait_behind_parsers() {
    let place = ARRIVED.load(Relaxed);
    while place > PASSED.load(Relaxed) + SHORT_QUEUE {
        thread::sleep(Duration::from_micros(200));
    }
}

fn pass_brake(bytes: usize) {
    let is_due = || SPENT.load(Relaxed) >= ALLOWANCE;
    if is_due() {
        ARRIVED.fetch_add(1, Relaxed);
        let mut brake = BRAKE.lock().unpoisoned();
        if is_due() {
            brake.call_guards();
        }
        PASSED.fetch_add(1, Relaxed);
    }
    SPENT.fetch_add(bytes as u64, Relaxed);
}

impl Brake {
    /// One look runs beside the parsing, so ordinary traffic does not wait.
    fn call_guards(&mut self) {
        let (done, look) = crossbeam_channel::bounded(0);
        if let Some(last_look) = self.last_look.replace(look) {
            let _ = last_look.recv_timeout(PATIENCE);
        }
        SPENT.store(0, Relaxed);
        for guard in &self.guards {
            let _ = guard.try_send(Look { _done: done.clone() });
        }
    }
}
