//! A bound on the memory of all transfers in one direction.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use super::warden::Bell;
use crate::locks::Unpoisoned;

/// A lease must leave as much room as it takes, up to this. So a crowd of large transfers never
/// keeps out a smaller one.
const HEADROOM: usize = 8 << 20;

pub struct Budget {
    limit: usize,
    state: Mutex<State>,
    freed: Condvar,
    bell: Arc<Bell>,
}

#[derive(Default)]
struct State {
    used: usize,
    /// By address, the number of leases on each buffer that replies share.
    sharers: HashMap<usize, usize>,
    waiting: usize,
    turned_away: bool,
}

/// Bytes of a budget, given back on drop.
pub struct Lease {
    budget: Arc<Budget>,
    bytes: usize,
    address: Option<usize>,
}

impl Budget {
    pub fn new(limit: usize, bell: Arc<Bell>) -> Arc<Self> {
        Arc::new(Self { limit, state: Mutex::default(), freed: Condvar::new(), bell })
    }

    /// Whether anybody has gone without room since the last call.
    pub fn is_crowded(&self) -> bool {
        let mut state = self.state.lock().unpoisoned();
        std::mem::take(&mut state.turned_away) || state.waiting > 0
    }

    fn fits(&self, state: &State, bytes: usize) -> bool {
        state.used == 0 || state.used + bytes + bytes.min(HEADROOM) <= self.limit
    }

    /// Room for a buffer that is yet to be filled.
    pub fn lease(self: &Arc<Self>, bytes: usize, patience: Duration) -> Option<Lease> {
        let mut state = self.state.lock().unpoisoned();
        let mut deadline = None;
        while !self.fits(&state, bytes) {
            self.bell.ring();
            let now = Instant::now();
            let left = deadline.get_or_insert(now + patience).saturating_duration_since(now);
            if left.is_zero() {
                state.turned_away = true;
                return None;
            }
            state.waiting += 1;
            state = self.freed.wait_timeout(state, left).unpoisoned().0;
            state.waiting -= 1;
        }
        state.used += bytes;
        Some(Lease { budget: self.clone(), bytes, address: None })
    }

    /// Room for a buffer that outlives the lease. It counts once, however many share it.
    pub fn lease_for(self: &Arc<Self>, buffer: &[u8]) -> Option<Lease> {
        let (address, bytes) = (buffer.as_ptr().addr(), buffer.len());
        let mut state = self.state.lock().unpoisoned();
        if !state.sharers.contains_key(&address) {
            if !self.fits(&state, bytes) {
                state.turned_away = true;
                self.bell.ring();
                return None;
            }
            state.used += bytes;
        }
        *state.sharers.entry(address).or_default() += 1;
        Some(Lease { budget: self.clone(), bytes, address: Some(address) })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut state = self.budget.state.lock().unpoisoned();
        if let Some(address) = self.address {
            match state.sharers.get_mut(&address) {
                Some(sharers @ 2..) => return *sharers -= 1,
                _ => state.sharers.remove(&address),
            };
        }
        state.used -= self.bytes;
        if state.waiting > 0 {
            self.budget.freed.notify_all();
        }
    }
}
