//! What the Rust clients' parts share, so that their callbacks do the same work.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Instant;

pub fn name(key: usize) -> String {
    format!("app-{key}.properties")
}

pub struct Tally {
    pub keys: usize,
    started: Instant,
    values: AtomicUsize,
    bytes: AtomicUsize,
}

impl Tally {
    pub fn start(keys: usize) -> &'static Self {
        let (values, bytes) = Default::default();
        Box::leak(Box::new(Self { keys, started: Instant::now(), values, bytes }))
    }

    pub fn note(&self, content: &str) {
        self.bytes.fetch_add(content.len(), SeqCst);
        let values = self.values.fetch_add(1, SeqCst) + 1;
        if values == self.keys {
            println!("{} {}", self.started.elapsed().as_secs_f64() * 1e3, self.bytes.load(SeqCst));
        } else if values > self.keys {
            println!("{}", content.lines().next().unwrap_or_default());
        }
    }
}
