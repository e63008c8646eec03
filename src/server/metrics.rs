//! Counters, and their Prometheus text.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::locks::Unpoisoned;

/// Upper bounds, in microseconds.
const BUCKETS: [u64; 10] =
    [100, 250, 1_000, 2_500, 10_000, 25_000, 100_000, 250_000, 1_000_000, 10_000_000];

/// What requests are counted by.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Get,
    Write,
    Poll,
    Other,
}

const KINDS: [&str; 4] = ["get", "write", "poll", "other"];

#[derive(Default)]
pub(crate) struct Histogram {
    counts: [AtomicU64; BUCKETS.len() + 1],
    micros: AtomicU64,
}

impl Histogram {
    pub fn observe(&self, time: Duration) {
        let micros = time.as_micros() as u64;
        self.counts[BUCKETS.partition_point(|&bound| bound < micros)].fetch_add(1, Relaxed);
        self.micros.fetch_add(micros, Relaxed);
    }
}

#[derive(Default)]
pub(crate) struct Metrics {
    /// By kind, then by the status's first digit.
    requests: [[AtomicU64; 6]; KINDS.len()],
    latencies: [Histogram; KINDS.len()],
    refusals: Mutex<BTreeMap<&'static str, u64>>,
    notifications: AtomicU64,
    pub commits: Histogram,
}

impl Metrics {
    /// `time` leaves out a poll's hold.
    pub fn answered(&self, kind: Kind, status: u16, time: Duration) {
        self.requests[kind as usize][usize::from(status / 100).min(5)].fetch_add(1, Relaxed);
        self.latencies[kind as usize].observe(time);
    }

    pub fn refused(&self, reason: &'static str) {
        *self.refusals.lock().unpoisoned().entry(reason).or_default() += 1;
    }

    pub fn notified(&self) {
        self.notifications.fetch_add(1, Relaxed);
    }

    pub fn render(&self) -> Exposition {
        let mut text = Exposition(String::new());
        text.family("requests_total", "counter", "Requests answered.");
        for (kind, classes) in KINDS.iter().zip(&self.requests) {
            for (class, count) in classes.iter().enumerate().skip(2) {
                let labels = format!("kind=\"{kind}\",status=\"{class}xx\"");
                text.sample("requests_total", &labels, count.load(Relaxed));
            }
        }
        text.family("request_seconds", "histogram", "Time to answer a request or to hold a poll.");
        for (kind, latency) in KINDS.iter().zip(&self.latencies) {
            text.histogram("request_seconds", &format!("kind=\"{kind}\""), latency);
        }
        text.family("commit_seconds", "histogram", "Time to write and sync one batch of changes.");
        text.histogram("commit_seconds", "", &self.commits);
        text.family("notifications_total", "counter", "Polls answered with a change.");
        text.sample("notifications_total", "", self.notifications.load(Relaxed));
        text.family("refusals_total", "counter", "Requests and connections refused.");
        for (reason, count) in self.refusals.lock().unpoisoned().iter() {
            text.sample("refusals_total", &format!("reason=\"{reason}\""), count);
        }
        text
    }
}

pub(crate) struct Exposition(pub String);

impl Exposition {
    pub fn gauge(&mut self, name: &str, help: &str, value: u64) {
        self.family(name, "gauge", help);
        self.sample(name, "", value);
    }

    fn family(&mut self, name: &str, kind: &str, help: &str) {
        let _ = writeln!(self.0, "# HELP tinacos_{name} {help}\n# TYPE tinacos_{name} {kind}");
    }

    fn sample(&mut self, name: &str, labels: &str, value: impl Display) {
        let _ = match labels {
            "" => writeln!(self.0, "tinacos_{name} {value}"),
            _ => writeln!(self.0, "tinacos_{name}{{{labels}}} {value}"),
        };
    }

    fn histogram(&mut self, name: &str, labels: &str, histogram: &Histogram) {
        let seconds = |micros: u64| (micros as f64 / 1e6).to_string();
        let bounds = BUCKETS.map(seconds).into_iter().chain(["+Inf".into()]);
        let mut total = 0;
        for (bound, count) in bounds.zip(&histogram.counts) {
            total += count.load(Relaxed);
            let labels = format!("{labels},le=\"{bound}\"");
            self.sample(&format!("{name}_bucket"), labels.trim_start_matches(','), total);
        }
        self.sample(&format!("{name}_sum"), labels, seconds(histogram.micros.load(Relaxed)));
        self.sample(&format!("{name}_count"), labels, total);
    }
}
