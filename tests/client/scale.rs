//! Many keys, and many clients.

use std::collections::HashSet;
use std::thread;
#[cfg(feature = "cli")]
use std::time::Duration;
use std::time::Instant;

use crossbeam_channel::{Receiver, unbounded};
use tinacos::client::{Client, Event, Subscription};
use tinacos::server::Server;

use crate::fixture::*;
use crate::support::{self, Http, PATIENCE, wait_until};

fn id(n: usize) -> String {
    format!("service-{n}.properties")
}

fn filled_server(keys: usize, content: impl Fn(usize) -> String + Sync) -> Server {
    let server = support::server();
    thread::scope(|scope| {
        for first in 0..16 {
            let (server, content) = (&server, &content);
            let publish = move |n| server.publish(&key(&id(n)), content(n)).unwrap();
            scope.spawn(move || (first..keys).step_by(16).for_each(publish));
        }
    });
    server
}

/// Watches the first `keys` ids. The channel gets the number of each that changes.
fn watch_many(client: &Client, keys: usize) -> (Vec<Subscription>, Receiver<usize>) {
    let (sender, changed) = unbounded();
    let watch = |n| {
        let sender = sender.clone();
        let on_event = move |event| {
            assert!(matches!(event, Event::Changed { .. }));
            sender.send(n).unwrap();
        };
        client.watch(id(n), on_event).unwrap()
    };
    ((0..keys).map(watch).collect(), changed)
}

fn expect_each_once(changed: &Receiver<usize>, count: usize) {
    let mut seen = HashSet::new();
    (0..count).for_each(|_| assert!(seen.insert(changed.recv_timeout(PATIENCE).unwrap())));
}

#[test]
fn thirty_thousand_keys_take_ten_threads_and_few_holds() {
    let Some(server) = child_argument() else {
        let server = support::server();
        return assert_passes(&mut this_test_as_child(server.address()));
    };
    let (client, started) = (client(&server), Instant::now());
    let (mut subscriptions, changed) = watch_many(&client, 30_000);
    assert!(subscriptions.iter().all(|subscription| subscription.wait_until_current(PATIENCE)));
    wait_until("ten threads poll", || threads_named("tinacos-poll") == 10);
    for n in [0, 2_999, 3_000, 3_001, 29_999] {
        client.publish(id(n), "a=1").unwrap();
        assert_eq!(changed.recv_timeout(PATIENCE), Ok(n));
    }
    let held = Http::new(server.parse().unwrap()).status()["heldPolls"].as_u64().unwrap();
    assert!(held <= 10 * 4 + most_abandoned_holds(started), "{held} holds");
    for (keys, shards) in [(3_001, 2), (3_000, 1), (0, 0)] {
        subscriptions.truncate(keys);
        wait_until("empty shards have ended", || threads_named("tinacos-poll") == shards);
    }
}

fn resident_bytes() -> usize {
    support::status_of(std::process::id(), "RssAnon") << 10
}

/// They add about 7 MB, and more where stalls start spare threads. The benchmark has the figure.
#[test]
fn ten_thousand_keys_take_little_memory() {
    let Some(server) = child_argument() else {
        let server = filled_server(10_000, |n| format!("name={n:040}"));
        // With an arena for each thread, what is left unused would depend on their timing.
        return assert_passes(this_test_as_child(server.address()).env("MALLOC_ARENA_MAX", "1"));
    };
    let client = client(server);
    Watcher::current(&client, "warm-up");
    let before = resident_bytes();
    let (_subscriptions, changed) = watch_many(&client, 10_000);
    expect_each_once(&changed, 10_000);
    let grown = resident_bytes() - before;
    assert!(grown < 15_000_000, "{grown} bytes");
}

#[test]
fn the_snapshots_of_several_shards_all_reach_the_disk() {
    let (server, cache) = (filled_server(3_100, id), tempfile::tempdir().unwrap());
    let client = with_cache(server.address(), cache.path()).build().unwrap();
    let (_subscriptions, changed) = watch_many(&client, 3_100);
    expect_each_once(&changed, 3_100);
    client.flush();
    assert_eq!(files_under(cache.path()).len(), 3_100);
}

#[test]
fn more_content_than_one_answer_holds_arrives_in_batches() {
    let server = filled_server(30, |n| "x".repeat(if n == 7 { 5 << 20 } else { 400_000 }));
    let client = client(server.address());
    let (_subscriptions, changed) = watch_many(&client, 30);
    expect_each_once(&changed, 30);
}

#[test]
#[cfg(feature = "cli")]
#[ignore = "starts 5,000 clients, and needs --release"]
fn five_thousand_clients_watch_again_within_ten_seconds_of_a_restart_long_form() {
    if cfg!(debug_assertions) {
        panic!("use --release: unoptimised, these clients would swamp the machine");
    }
    // Long enough for every client to reach its longest pause.
    let time = time_to_watch_again(5_000, Duration::from_secs(8));
    println!("all were watching again after {time:?}");
    assert!(time < Duration::from_secs(10));
}

#[test]
#[cfg(feature = "cli")]
fn fifty_clients_watch_again_after_a_restart() {
    time_to_watch_again(50, Duration::ZERO);
}

#[cfg(feature = "cli")]
fn time_to_watch_again(count: usize, outage: Duration) -> Duration {
    use crate::support::Process;

    tinacos::server::tune_process();
    let data = tempfile::tempdir().unwrap();
    let server = Process::serve(data.path(), &["--listen", &support::free_address().to_string()]);
    let clients: Vec<_> = (0..count).map(|_| client(server.address)).collect();
    let watchers: Vec<_> = clients.iter().map(|client| Watcher::new(client, "a")).collect();
    server.http().wait_for_holds(count);

    let address = server.address.to_string();
    drop(server);
    thread::sleep(outage);
    let server = Process::serve(data.path(), &["--listen", &address]);
    let restarted = Instant::now();
    server.http().wait_for_holds(count);
    let time = restarted.elapsed();
    server.http().publish("a", "1");
    watchers.iter().for_each(|watcher| drop(watcher.expect("1")));
    // Before the server, so that they do not all start retrying.
    drop(clients);
    time
}
