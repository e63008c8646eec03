//! A timer wheel. It is told the time, and says when it next needs to be.

use std::time::Duration;

/// A timer fires less than this much late.
const TICK: Duration = Duration::from_millis(50);
const SLOTS: u64 = 256;

/// Times are measured from any fixed start.
pub(super) struct Wheel {
    /// Timers as their tick and their id. A slot also holds those of later turns.
    slots: Vec<Vec<(u64, u64)>>,
    /// Every tick before this one has fired.
    next_tick: u64,
}

/// The tick at which a timer fires.
#[derive(Clone, Copy)]
pub(super) struct Timer(u64);

impl Timer {
    pub fn due(self) -> Duration {
        Duration::from_millis(self.0 * TICK.as_millis() as u64)
    }
}

impl Wheel {
    pub fn new() -> Self {
        Self { slots: vec![Vec::new(); SLOTS as usize], next_tick: 0 }
    }

    fn slot(&mut self, tick: u64) -> &mut Vec<(u64, u64)> {
        &mut self.slots[(tick % SLOTS) as usize]
    }

    pub fn insert(&mut self, id: u64, due: Duration) -> Timer {
        let tick = (due.as_nanos().div_ceil(TICK.as_nanos()) as u64).max(self.next_tick);
        self.slot(tick).push((tick, id));
        Timer(tick)
    }

    /// Takes out the timers that are due.
    pub fn advance(&mut self, now: Duration) -> Vec<u64> {
        let end = (now.as_nanos() / TICK.as_nanos()) as u64 + 1;
        let mut due = Vec::new();
        for tick in (self.next_tick..end).take(SLOTS as usize) {
            let slot = self.slot(tick);
            due.extend(slot.extract_if(.., |&mut (tick, _)| tick < end).map(|(_, id)| id));
            slot.shrink_to_fit();
        }
        self.next_tick = self.next_tick.max(end);
        due
    }

    /// When to call [`advance`](Self::advance) next: never after a timer is due.
    pub fn next_turn(&self) -> Option<Duration> {
        let mut turn = self.next_tick..self.next_tick + SLOTS;
        turn.find(|tick| !self.slots[(tick % SLOTS) as usize].is_empty())
            .map(|tick| Timer(tick).due())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn every_timer_fires_once_never_early_and_within_a_tick() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut millis = |limit| Duration::from_millis(random.u64(..limit));
            let (mut wheel, mut waiting) = (Wheel::new(), HashMap::new());
            let mut now = millis(1_000_000);
            for id in 0.. {
                if id < 200 {
                    let due = now + millis(120_000);
                    wheel.insert(id, due);
                    waiting.insert(id, due);
                }
                wheel.advance(now).into_iter().for_each(|id| {
                    let due = waiting.remove(&id).expect("fired twice");
                    assert!(due <= now && now <= due + TICK, "seed {seed}: {due:?} at {now:?}");
                });
                let Some(turn) = wheel.next_turn() else { break };
                now = if id < 200 { turn.min(now + millis(2_000)) } else { turn };
            }
            assert!(waiting.is_empty(), "seed {seed}");
        }
    }

    #[test]
    fn a_long_pause_loses_no_timer() {
        let mut wheel = Wheel::new();
        for id in 0..1_000 {
            wheel.insert(id, Duration::from_millis(id * 117));
        }
        assert_eq!(wheel.advance(Duration::from_secs(86_400)).len(), 1_000);
        assert_eq!(wheel.next_turn(), None);
    }
}
