//! Clients that stop sending, or stop reading.

use std::net::Shutdown;
use std::thread;
use std::time::Duration;

use crate::support::wait_until;
use crate::target::{CONFIGS, MIB, Target, Transport, Wire, get, head, key, poll, post};

on_both_transports!(
    stalled_and_dripping_uploads_delay_nobody,
    all_bodies_in_flight_share_a_budget,
    clients_that_never_read_delay_nobody,
    replies_in_flight_share_a_budget,
    a_stalled_listener_does_not_delay_another,
    an_upload_cut_short_stores_nothing,
);

fn upload(length: usize) -> String {
    head("POST", CONFIGS, &format!("Content-Length: {length}\r\n")) + &key("upload") + "&content="
}

fn stalled_and_dripping_uploads_delay_nobody(transport: Transport) {
    let target = Target::start(transport);
    target.survives(64 * MIB, || {
        let lengths = [500, 2_000, 200_000, 8 * MIB].into_iter().cycle();
        let mut wires: Vec<_> =
            lengths.take(400).map(|length| target.send(upload(length))).collect();
        for _ in 0..5 {
            wires[..200].iter_mut().for_each(|wire| wire.try_send("x").unwrap());
            target.serves_others();
        }
        target.publish("large", &"x".repeat(2 * MIB));
    });
    target.send(get("upload")).answer().with_status(404);
}

fn all_bodies_in_flight_share_a_budget(transport: Transport) {
    let target = Target::start(transport);
    let most_of_it = upload(4 * MIB) + &"x".repeat(3 * MIB);
    target.survives(64 * MIB, || {
        thread::scope(|scope| {
            let stall = || {
                let mut wire = target.try_connect().unwrap();
                // It is cut off if others wait for its room.
                let _ = wire.try_send(&most_of_it);
                wire
            };
            let stalling: Vec<_> = (0..30).map(|_| scope.spawn(stall)).collect();
            while !stalling.iter().all(|thread| thread.is_finished()) {
                target.serves_others();
                thread::sleep(Duration::from_millis(100));
            }
            let _open: Vec<Wire> =
                stalling.into_iter().map(|thread| thread.join().unwrap()).collect();
            target.publish("large", &"x".repeat(MIB));
        });
    });
    // Honest uploads beyond the budget wait their turn.
    let request =
        post(CONFIGS, "", &format!("{}&content=1&pad={}", key("a"), "x".repeat(12 * MIB)));
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(target.send(&request).answer().text(), "true"));
        }
    });
}

fn clients_that_never_read_delay_nobody(transport: Transport) {
    let target = Target::start(transport);
    let content = "x".repeat(8 * MIB - 1_000);
    target.publish("large", &content);
    target.survives(64 * MIB, || {
        let _wires: Vec<_> = (0..300).map(|_| target.send(get("large"))).collect();
        target.serves_others();
        assert!(target.send(get("large")).answer().text() == content);
    });
}

fn replies_in_flight_share_a_budget(transport: Transport) {
    let target = Target::start(transport);
    target.publish("large", &"x".repeat(2 * MIB));
    // Each of these replies is a copy of its own.
    let request = head("GET", &format!("{CONFIGS}?show=all&{}", key("large")), "");
    target.survives(80 * MIB, || {
        let mut wires: Vec<_> = (0..60).map(|_| target.send(&request)).collect();
        target.serves_others();
        let answers = wires.iter_mut().rev().filter_map(|wire| wire.try_answer().ok());
        let refusal = answers.take(30).find(|answer| answer.status == 503).expect("one is refused");
        assert_eq!(refusal.header("Retry-After"), Some("1"));
        wait_until("there is room", || target.send(&request).answer().status == 200);
    });
}

fn a_stalled_listener_does_not_delay_another(transport: Transport) {
    let target = Target::start(transport);
    target.publish("large", &"x".repeat(4 * MIB));
    // These get more than their sockets take, and read none of it.
    let keys = (0..8).map(|n| format!("watched-{n}"));
    let inline = poll(keys.clone()).replacen("\r\n", "\r\nTinacos-Inline: true\r\n", 1);
    let mut stalled: Vec<_> = (0..100).map(|_| target.send(&inline)).collect();
    wait_until("they are held", || target.held_polls() == 100);
    stalled.extend((0..20).map(|_| target.send(get("large") + &poll(keys.clone()))));
    stalled.extend((0..20).map(|_| target.send(poll(["never"]) + &poll(keys.clone()))));
    let mut listener = target.send(poll(["watched-0"]));
    wait_until("it is held", || target.held_polls() >= 121);
    target.publish("watched-0", &"x".repeat(250_000));
    assert_eq!(listener.answer().changed(), ["watched-0"]);
    target.serves_others();
}

fn an_upload_cut_short_stores_nothing(transport: Transport) {
    let target = Target::start(transport);
    let form = key("upload") + "&content=part";
    let chunked = head("POST", CONFIGS, "Transfer-Encoding: chunked\r\n");
    for request in [
        upload(500) + "part",
        upload(5_000) + "part",
        upload(MIB) + &"part".repeat(100_000),
        upload(5_000).replacen("\r\n", "\r\nConnection: upgrade\r\n", 1) + "part",
        format!("{chunked}1000\r\n{form}"),
        format!("{chunked}{:x}\r\n{form}\r\n", form.len()),
    ] {
        let mut wire = target.send(request);
        wire.socket.shutdown(Shutdown::Write).unwrap();
        let rest = wire.rest();
        assert!(rest.is_empty() || rest.starts_with("HTTP/1.1 400 "), "{rest}");
        target.send(get("upload")).answer().with_status(404);
    }
}

#[test]
#[ignore = "waits for the real timeouts"]
fn long_form_idle_and_stalled_connections_are_closed() {
    let transports = [
        Transport::Plain,
        #[cfg(feature = "tls")]
        Transport::Tls,
    ];
    let targets = transports.map(Target::start);
    let abuse = |target: &Target| {
        target.publish("large", &"x".repeat(4 * MIB));
        let mut wires = vec![target.try_connect().unwrap()];
        wires.extend(
            [get("absent"), "GET / HT".into(), upload(MIB), get("large")].map(|r| target.send(r)),
        );
        wires
    };
    let wires: Vec<_> = targets.iter().flat_map(abuse).collect();
    // Reading would end the stall. The idle timeout and two patrols have passed after this.
    thread::sleep(Duration::from_secs(97));
    for mut wire in wires {
        wire.socket.set_nonblocking(true).unwrap();
        assert!(wire.rest().len() < 4 * MIB);
    }
}
