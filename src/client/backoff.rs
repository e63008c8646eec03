use std::time::Duration;

/// Pauses that double with each failure in a row.
pub(crate) struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    /// The pause after this many failures, cut by up to half so that clients do not move in step.
    pub fn after(&self, failures: u32) -> Duration {
        let doubled = self.first * (1 << failures.saturating_sub(1).min(16));
        doubled.min(self.longest).mul_f64(0.5 + fastrand::f64() / 2.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_longest_and_are_spread() {
        let backoff = Backoff { first: Duration::from_secs(2), longest: Duration::from_secs(10) };
        for (failures, most) in [(1, 2.0), (2, 4.0), (3, 8.0), (4, 10.0), (u32::MAX, 10.0)] {
            let pauses: Vec<_> = (0..50).map(|_| backoff.after(failures).as_secs_f64()).collect();
            assert!(pauses.iter().all(|pause| (most / 2.0..=most).contains(pause)), "{pauses:?}");
            assert!(pauses.iter().any(|pause| *pause != pauses[0]));
        }
    }
}
