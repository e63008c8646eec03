//! The watch promise under restarts and a bad link. `TINACOS_TEST_SEED` repeats a run's choices.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use tinacos::client::{Client, Event, Subscription};

use crate::fixture::*;
use crate::history::{self, Value};
use crate::proxy::{Link, Proxy};
use crate::support::{self, PATIENCE};

const KEYS: [&str; 4] = ["a", "b", "c", "d"];

struct Record {
    key: usize,
    seen: Arc<Mutex<Vec<Value>>>,
    subscription: Subscription,
}

impl Record {
    fn start(client: &Client, key: usize) -> Self {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = seen.clone();
        let subscription = client.watch(KEYS[key], move |event| {
            log.lock().unwrap().push(match event {
                Event::Changed { new, .. } => Some(new.content().into()),
                Event::Deleted { .. } => None,
                other => Some(format!("{other:?}")),
            });
        });
        Self { key, seen, subscription: subscription.unwrap() }
    }
}

fn has_history(records: &[Record]) -> bool {
    records.iter().any(|record| record.seen.lock().unwrap().len() > 3)
}

/// Writes one key. Each write is repeated until it is acknowledged, so their order is known.
fn write_until(stop: &AtomicBool, client: &Client, id: &str, mut rng: Rng) -> Vec<Value> {
    let mut written = Vec::new();
    while !stop.load(SeqCst) {
        let value = (rng.u8(..8) > 0).then(|| format!("{id}{}", written.len()));
        let write =
            || value.as_deref().map_or_else(|| client.remove(id), |v| client.publish(id, v));
        support::wait_until("a write is acknowledged", || write().is_ok());
        written.push(value);
        thread::sleep(Duration::from_millis(rng.u64(..20)));
    }
    written
}

fn run(seed: u64, rounds: usize) {
    let mut rng = Rng::with_seed(seed);
    let [data, cache] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let start =
        || support::builder().listen(support::own_address()).data_dir(data.path()).start().unwrap();
    let mut server = start();
    // The writers' link is never bad: a write that timed out could land after a later one.
    let [writing, links @ ..] = &[(); 3].map(|()| Proxy::to(server.address()));
    let writer = client(writing.address());
    let both = format!("{},{}", links[0].address(), links[1].address());
    let clients =
        [with_cache(both, cache.path()), builder(links[0].address()), builder(links[1].address())];
    let clients = clients.map(|settings| {
        settings
            .timeout(Duration::from_millis(400))
            .poll_timeout(Duration::from_secs(1))
            .build()
            .unwrap()
    });
    let mut records = Vec::new();
    for client in &clients {
        records.extend((0..KEYS.len()).map(|key| Record::start(client, key)));
        records.iter().for_each(|r| assert!(r.subscription.wait_until_current(PATIENCE)));
    }

    let stop = AtomicBool::new(false);
    let (written, _server) = thread::scope(|scope| {
        let writers = KEYS.map(|id| {
            let (rng, stop, writer) = (rng.fork(), &stop, &writer);
            scope.spawn(move || write_until(stop, writer, id, rng))
        });
        for _ in 0..rounds {
            let delay = Link::Slow(Duration::from_millis(rng.u64(..150)));
            let mut faults = [Some(Link::Cutting), Some(Link::BlackHole), Some(delay), None];
            rng.shuffle(&mut faults);
            for fault in faults {
                if let Some(fault) = fault {
                    links[rng.usize(..2)].set(fault);
                } else {
                    drop(server);
                    server = start();
                    links
                        .iter()
                        .chain([writing])
                        .for_each(|proxy| proxy.redirect(server.address()));
                }
                records.push(Record::start(&clients[rng.usize(..3)], rng.usize(..KEYS.len())));
                thread::sleep(Duration::from_millis(rng.u64(100..300)));
                links.iter().for_each(|link| link.set(Link::Clear));
                thread::sleep(Duration::from_millis(rng.u64(..200)));
            }
        }
        // On a slow machine the faults may have left the checker too little to judge.
        let deadline = Instant::now() + 3 * PATIENCE;
        while !has_history(&records) && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(10));
        }
        stop.store(true, SeqCst);
        (writers.map(|writer| writer.join().unwrap()), server)
    });

    let stopped = Instant::now();
    for record in &records {
        let verdict = || history::check(&written[record.key], &record.seen.lock().unwrap());
        while matches!(verdict(), Err(history::Breach::Behind(_))) && stopped.elapsed() < PATIENCE {
            thread::sleep(Duration::from_millis(10));
        }
        assert_eq!(verdict(), Ok(()), "seed {seed}, key {}", KEYS[record.key]);
    }
    assert!(has_history(&records), "seed {seed}");
}

fn seed_or(default: u64) -> u64 {
    std::env::var("TINACOS_TEST_SEED").map_or(default, |seed| seed.parse().unwrap())
}

#[test]
fn watchers_see_only_published_values_in_order_and_reach_the_latest() {
    run(seed_or(1), 3);
}

#[test]
#[ignore = "takes two minutes"]
fn the_promise_long_form() {
    let first = seed_or(fastrand::u64(..));
    (0..8).for_each(|offset| run(first.wrapping_add(offset), 10));
}
