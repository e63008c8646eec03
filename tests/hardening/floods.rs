//! Requests that never end, or are too large.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::thread;
use std::time::Duration;

use socket2::{Domain, Socket, Type};

use crate::support::wait_until;
use crate::target::{CONFIGS, MIB, Target, Transport, Wire, get, head, key, poll, post};

on_both_transports!(
    endless_heads_are_cut_off,
    endless_pipelining_is_cut_off,
    a_whole_config_fits_in_the_url_and_larger_heads_name_the_limit,
    a_declared_body_past_the_limit_is_refused_unread,
    a_chunked_body_has_the_same_limit,
);

const BODY_BYTES: usize = tinacos::protocol::limits::BODY_BYTES;

/// How each starts, and what it repeats.
pub const ENDLESS_HEADS: [(&str, &str); 4] = [
    ("GET /", "a"),
    ("GET / HTTP/1.1\r\n\r\nGET /", "a"),
    ("GET / HTTP/1.1\r\nLong: ", "a"),
    ("GET / HTTP/1.1\r\n", "a:b\r\n"),
];

pub fn block_of(piece: &str) -> String {
    piece.repeat((64 << 10) / piece.len())
}

pub fn send_until_cut(wire: &mut Wire, block: &str) {
    let end = (0..4_000).find_map(|_| wire.try_send(block).err());
    assert_ne!(end.expect("the flood is cut off").kind(), ErrorKind::WouldBlock);
}

/// Sends `start`, and then `piece` until the server ends each connection.
fn flood(target: &Target, connections: usize, start: &str, piece: &str) {
    let block = block_of(piece);
    target.survives(64 * MIB, || {
        thread::scope(|scope| {
            for _ in 0..connections {
                scope.spawn(|| send_until_cut(&mut target.send(start), &block));
            }
            target.serves_others();
        });
    });
}

fn endless_heads_are_cut_off(transport: Transport) {
    for (start, piece) in ENDLESS_HEADS {
        let target = Target::start(transport);
        for connections in [1, 20] {
            flood(&target, connections, start, piece);
        }
    }
}

fn endless_pipelining_is_cut_off(transport: Transport) {
    if transport != Transport::Plain {
        // Under TLS a request is read only once the last is answered, so the sender just blocks.
        let target = Target::start(transport);
        return target.survives(64 * MIB, || {
            let mut wire = target.send(get("absent"));
            wire.socket.set_write_timeout(Some(Duration::from_secs(1))).unwrap();
            let block = get("absent").repeat(1_000);
            assert!((0..4_000).any(|_| wire.try_send(&block).is_err()));
            target.serves_others();
        });
    }
    let held = poll(["never"]);
    for (start, piece) in [("", &*get("absent")), (&held, &get("absent")), ("", &held)] {
        let target = Target::start(transport);
        for connections in [1, 20] {
            flood(&target, connections, start, piece);
        }
    }
}

#[test]
fn a_flood_cannot_hide_behind_a_refusal_that_waits() {
    let start = poll(["never"]) + &head("GET", "/", &"a: b\r\n".repeat(201)) + "GET /";
    flood(&Target::start(Transport::Plain), 20, &start, "a");
}

#[test]
fn a_flood_cannot_hide_behind_answers_to_earlier_polls() {
    let target = Target::start(Transport::Plain);
    let ids: Vec<_> = (0..7).map(|id| format!("id-{id}")).collect();
    let mut wire = target.send(ids.iter().map(|id| poll([id])).collect::<String>() + "GET /");
    wait_until("all are held", || target.held_polls() == 7);
    target.survives(64 * MIB, || {
        // The line doubles after each answer, to 256 MiB.
        let end = ids.iter().zip(1..).find_map(|(id, round)| {
            target.publish(id, "changed");
            (0..1 << round).find_map(|_| wire.try_send("a".repeat(MIB)).err())
        });
        assert_ne!(end.expect("the flood is cut off").kind(), ErrorKind::WouldBlock);
    });
}

#[test]
fn a_long_url_is_not_blamed_for_memory_that_others_took() {
    let target = Target::start(Transport::Plain);
    let (before, request) = (target.memory(), poll(0..10_000));
    let _listeners: Vec<_> = (0..30).map(|_| target.send(&request)).collect();
    wait_until("all are held", || target.held_polls() == 30);
    assert!(target.memory() > before + 16 * MIB);
    let url = format!("{CONFIGS}?{}&content={}", key("long"), "%7B".repeat(512 << 10));
    for _ in 0..3 {
        assert_eq!(target.send(head("POST", &url, "")).answer().text(), "true");
    }
}

#[test]
fn a_flood_of_large_polls_has_one_held_at_a_time() {
    let (target, large) = (Target::start(Transport::Plain), poll(0..10_000));
    let mut wire = target.send(&large);
    wire.socket.set_write_timeout(Some(Duration::from_secs(1))).unwrap();
    assert!((0..1_000).any(|_| wire.try_send(&large).is_err()));
    wait_until("the first is held", || target.held_polls() == 1);
    target.publish("7", "changed");
    assert_eq!(wire.answer().changed(), ["7"]);
}

#[test]
fn a_flood_of_finished_heads_cannot_wait_behind_polls() {
    let (target, long) = (Target::start(Transport::Plain), "a:b\r\n".repeat(30_000));
    let behind_a_get = get("absent") + &head("GET", "/", &long);
    let refused = head("POST", "/", &format!("{long}Content-Length: 2000\r\n"));
    for rest in [behind_a_get, refused] {
        let request = poll(["never"]) + &rest;
        target.survives(64 * MIB, || {
            let send = |_| {
                let mut wire = target.try_connect().unwrap();
                let _ = wire.try_send(&request);
                // One at a time, so that no alarm is raised.
                thread::sleep(Duration::from_millis(100));
                wire
            };
            let _wires: Vec<_> = (0..30).map(send).collect();
        });
    }
}

/// No other test has the address 127.0.0.`host`, so none can take its port in between.
fn connect_from(target: &Target, host: u8, port: u16) -> Wire {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from(([127, 0, 0, host], port)).into()).unwrap();
    socket.connect(&target.process.address.into()).unwrap();
    target.wire(socket.into()).unwrap()
}

#[test]
fn a_new_connection_from_a_floods_port_is_served() {
    let target = Target::start(Transport::Plain);
    let mut flood = connect_from(&target, 77, 0);
    let port = flood.socket.local_addr().unwrap().port();
    send_until_cut(&mut flood, &get("absent").repeat(800));
    drop(flood);
    connect_from(&target, 77, port).call(get("absent")).with_status(404);
}

#[test]
fn a_flood_that_cannot_be_muted_is_cut_off() {
    let target = Target::start(Transport::Plain);
    for (start, piece) in [("GET /", "a"), ("", &*get("absent"))] {
        target.survives(64 * MIB, || {
            let mut wire = target.send(start);
            wire.socket.set_ttl(255).unwrap();
            send_until_cut(&mut wire, &block_of(piece));
        });
    }
}

fn a_whole_config_fits_in_the_url_and_larger_heads_name_the_limit(transport: Transport) {
    let target = Target::start(transport);
    let in_url =
        |id: &str, text: &str| head("POST", &format!("{CONFIGS}?{}&content={text}", key(id)), "");
    assert_eq!(target.send(in_url("escaped", &"%7B".repeat(512 << 10))).answer().text(), "true");
    assert!(target.send(get("escaped")).answer().text() == "{".repeat(512 << 10));
    thread::scope(|scope| {
        for _ in 0..8 {
            let request = in_url("plain", &"x".repeat(512 << 10));
            scope.spawn(|| assert_eq!(target.send(request).answer().text(), "true"));
        }
    });

    let long = "x".repeat(2 * MIB + 1);
    assert!(target.send(in_url("long", &long)).answer().with_status(414).contains("2097152 bytes"));
    let with = |headers: &str| target.send(head("GET", CONFIGS, headers)).answer().with_status(431);
    assert!(with(&format!("Long: {long}\r\n")).contains("2097152 bytes"));
    assert!(with(&"a: b\r\n".repeat(201)).contains("200 headers"));
}

fn a_declared_body_past_the_limit_is_refused_unread(transport: Transport) {
    let target = Target::start(transport);
    target.survives(16 * MIB, || {
        for headers in ["", "Expect: 100-continue\r\n", "Connection: upgrade\r\n"] {
            let headers = format!("{headers}Content-Length: {}\r\n", u32::MAX);
            let mut wire = target.send(head("POST", CONFIGS, &headers));
            assert!(wire.answer().with_status(413).contains(&BODY_BYTES.to_string()));
            assert_eq!(wire.rest(), "");
        }
        // Most clients read only after they have sent it all.
        let mut wire = target.send(post(CONFIGS, "", &"x".repeat(BODY_BYTES + 1)));
        wire.answer().with_status(413);
        wire.call(get("absent")).with_status(404);
    });
}

fn a_chunked_body_has_the_same_limit(transport: Transport) {
    let target = Target::start(transport);
    let chunked = head("POST", CONFIGS, "Transfer-Encoding: chunked\r\n");
    let chunk = |text: &str| format!("{:x}\r\n{text}\r\n", text.len());
    let small = [key("chunked"), "&content=whole".into(), String::new()].map(|text| chunk(&text));
    assert_eq!(target.send(chunked.clone() + &small.concat()).answer().text(), "true");
    target.survives(64 * MIB, || {
        let large = chunk(&"x".repeat(MIB)).repeat(BODY_BYTES / MIB + 2);
        let refusal = target.send(chunked.clone() + &large + &chunk("")).answer();
        assert!(refusal.with_status(413).contains(&BODY_BYTES.to_string()));
        assert_eq!(refusal.header("Connection"), Some("close"));
    });
    flood(&target, 1, &chunked, &chunk(&"x".repeat(30_000)));
    flood(&target, 1, &chunked, "0");
    flood(&target, 1, &(chunked.clone() + "1;"), "extension");

    // What follows a broken chunk is no request of its own.
    let smuggled = head("DELETE", &format!("{CONFIGS}?{}", key("chunked")), "");
    let mut wire = target.send(format!("{chunked}?{}{smuggled}", get("absent")));
    wire.answer().with_status(400);
    assert_eq!(wire.rest(), "");
    target.serves_others();
    assert_eq!(target.send(get("chunked")).answer().text(), "whole");
}
