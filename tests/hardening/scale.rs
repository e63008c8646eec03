//! Below the limits, memory grows no faster than the job. Times are printed, not judged.

use std::thread;
use std::time::Instant;

use crate::support::wait_until;
use crate::target::{MIB, Target, Transport, get, poll, publish};

fn listeners(count: usize) {
    let target = Target::start(Transport::Plain);
    let before = target.memory();
    let request = poll(["watched"]);
    let listeners: Vec<_> = (0..count).map(|_| target.send(&request).socket).collect();
    wait_until("all are held", || target.held_polls() == count as u64);
    wait_until("their threads have ended", || target.status("Threads") < 128 + 32);
    wait_until("memory has settled", || target.memory() < before + 8 * MIB + count * 8_000);
    target.serves_others();
    let (started, memory) = (Instant::now(), target.memory());
    target.publish("watched", "1");
    for listener in listeners {
        assert_eq!(crate::support::Pending(listener).answer().changed(), ["watched"]);
    }
    println!("{count} listeners: {} MiB, all told in {:?}", memory / MIB, started.elapsed());
}

/// Publishes `count` configs of 1 KB, and watches three tenths of them as one client would.
fn configs(count: usize) {
    let target = Target::start(Transport::Plain);
    let (before, started) = (target.memory(), Instant::now());
    let content = |number: usize| format!("{number:01000}");
    thread::scope(|scope| {
        for first in 0..32 {
            let mut wire = target.try_connect().unwrap();
            scope.spawn(move || {
                for number in (first..count).step_by(32) {
                    assert_eq!(
                        wire.call(publish(&number.to_string(), &content(number))).text(),
                        "true"
                    );
                }
            });
        }
    });
    println!("{count} configs: {} MiB, in {:?}", target.memory() / MIB, started.elapsed());
    assert!(target.memory() < before + 24 * MIB + count * 500);

    let (keys, started): (Vec<_>, _) = ((0..count * 3 / 10).collect(), Instant::now());
    let mut wire = target.try_connect().unwrap();
    for shard in keys.chunks(3_000) {
        assert_eq!(wire.call(poll(shard)).changed().len(), shard.len());
        for &number in shard {
            assert_eq!(wire.call(get(&number.to_string())).text(), content(number));
        }
    }
    println!("{} keys polled and fetched in {:?}", keys.len(), started.elapsed());
    target.serves_others();
}

#[test]
fn many_listeners() {
    listeners(600);
}

#[test]
fn many_configs() {
    configs(1_000);
}

#[test]
#[ignore = "takes long"]
fn long_form_listeners() {
    [900, 9_000].into_iter().for_each(listeners);
}

#[test]
#[ignore = "takes long"]
fn long_form_configs() {
    [10_000, 100_000].into_iter().for_each(configs);
}

#[test]
#[ignore = "takes hundreds of megabytes"]
fn long_form_held_keys_have_a_limit() {
    let (target, request) = (Target::start(Transport::Plain), poll(0..10_000));
    let _listeners: Vec<_> = (0..200).map(|_| target.send(&request)).collect();
    wait_until("all are held", || target.held_polls() == 200);
    println!("2,000,000 held keys: {} MiB", target.memory() / MIB);
    assert!(target.send(poll(["more"])).answer().with_status(503).contains("2000000 keys"));
}
