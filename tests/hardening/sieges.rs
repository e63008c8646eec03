//! Twenty floods that come back, on one connection after another.

use std::io;
use std::net::Shutdown;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use socket2::SockRef;

use crate::floods::{ENDLESS_HEADS, block_of, send_until_cut};
use crate::support::{PATIENCE, wait_until};
use crate::target::{MIB, Target, Transport, Wire, get, poll, publish};

on_both_transports!(endless_heads_that_reconnect_starve_nobody);

const SENDERS: usize = 20;

/// When a siege is over.
#[derive(Clone, Copy)]
enum After {
    Connections(usize),
    Time(Duration),
}

const A_SECOND_WAVE: After = After::Connections(2 * SENDERS);

/// Each sender runs `flood` on one new connection after another.
fn besiege(target: &Target, after: After, most_growth: usize, flood: impl Fn(Wire) + Sync) {
    let (floods, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
    let started = Instant::now();
    let flood_again_and_again = || {
        while !is_over.load(Relaxed) && started.elapsed() < PATIENCE {
            flood(target.try_connect().unwrap());
            let is_enough = match after {
                After::Connections(count) => floods.fetch_add(1, Relaxed) + 1 >= count,
                After::Time(time) => started.elapsed() > time,
            };
            is_over.fetch_or(is_enough, Relaxed);
        }
    };
    // Its body is larger than a head may be meanwhile.
    let (mut regular, request) = (target.send(get("absent")), publish("a", &"x".repeat(12_000)));
    regular.answer().with_status(404);
    target.survives(most_growth, || {
        thread::scope(|scope| {
            (0..SENDERS).for_each(|_| drop(scope.spawn(flood_again_and_again)));
            wait_until("the floods have come back", || {
                target.serves_others();
                assert_eq!(regular.call(&request).text(), "true");
                is_over.load(Relaxed)
            });
        });
    });
}

/// Makes the sender give up at the first sign of an end.
fn read_answers(wire: &Wire) {
    let mut answers = wire.socket.try_clone().unwrap();
    thread::spawn(move || {
        let _ = io::copy(&mut answers, &mut io::sink());
        answers.shutdown(Shutdown::Both)
    });
}

fn endless_heads_that_reconnect_starve_nobody(transport: Transport) {
    besiege_with_heads(transport, A_SECOND_WAVE);
}

/// Long enough for the alarm to lapse several times.
#[test]
#[ignore = "long"]
fn long_form_endless_heads_that_reconnect() {
    besiege_with_heads(Transport::Plain, After::Time(Duration::from_secs(10)));
}

fn besiege_with_heads(transport: Transport, after: After) {
    for (start, piece) in ENDLESS_HEADS {
        let (target, block) = (Target::start(transport), block_of(piece));
        besiege(&target, after, 64 * MIB, |mut wire| {
            // Under TLS a handshake can be cut too.
            if wire.try_send(start).is_ok() {
                read_answers(&wire);
                send_until_cut(&mut wire, &block);
            }
        });
    }
}

#[test]
fn endless_pipelining_that_reconnects_starves_nobody() {
    for (piece, reads) in [(get("absent"), false), (get("absent"), true), (poll(["never"]), true)] {
        let (target, block) = (Target::start(Transport::Plain), block_of(&piece));
        besiege(&target, A_SECOND_WAVE, 64 * MIB, |mut wire| {
            if reads {
                read_answers(&wire);
            }
            send_until_cut(&mut wire, &block);
        });
        wait_until("their polls are let go", || target.held_polls() == 0);
    }
}

#[test]
fn floods_that_hang_up_starve_nobody() {
    for (start, piece, most) in
        [("", "GET / HTTP/1.1\r\n\r\n", 64), ("GET / HTTP/1.1\r\n", "a:b\r\n", 160)]
    {
        for linger in [None, Some(Duration::ZERO)] {
            let (target, block) = (Target::start(Transport::Plain), block_of(piece));
            besiege(&target, After::Connections(300), most * MIB, |mut wire| {
                SockRef::from(&wire.socket).set_linger(linger).unwrap();
                let _ = wire.try_send(format!("{start}{block}"));
            });
        }
    }
}
