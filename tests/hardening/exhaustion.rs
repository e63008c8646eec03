//! More connections than descriptors or threads allow.

use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use crate::support::{Process, wait_until};
use crate::target::{Target, Transport, get, poll, through};

on_both_transports!(
    it_recovers_each_time_that_descriptors_run_out,
    holds_never_take_the_last_descriptors,
    it_restarts_when_http_2_requests_have_worn_it_out,
);

const FEW_DESCRIPTORS: [&str; 4] = ["sh", "-c", r#"ulimit -n 200 && exec "$@""#, "sh"];

/// While connections are being shed, a new one may be among them.
fn wait_for_service(target: &Target) {
    wait_until("a request is served", || {
        let answer = target.try_connect().and_then(|mut wire| {
            wire.try_send(get("absent"))?;
            wire.try_answer()
        });
        answer.is_ok_and(|answer| answer.status == 404)
    });
}

fn it_recovers_each_time_that_descriptors_run_out(transport: Transport) {
    let target = Target::start_through(transport, &FEW_DESCRIPTORS);
    let mut listener = target.send(poll(["late"]));
    wait_until("it is held", || target.held_polls() == 1);
    let mut silent = Vec::new();
    for _ in 0..3 {
        silent.extend((0..500).map(|_| TcpStream::connect(target.process.address).unwrap()));
        wait_for_service(&target);
    }
    wait_until("it is logged", || target.process.log().contains("out of descriptors"));
    drop(silent);
    wait_until("the connections are gone", || descriptors(&target) < 50);
    target.serves_others();
    target.publish("late", "1");
    assert_eq!(listener.answer().changed(), ["late"]);
}

fn descriptors(target: &Target) -> usize {
    std::fs::read_dir(format!("/proc/{}/fd", target.process.child.id())).unwrap().count()
}

fn holds_never_take_the_last_descriptors(transport: Transport) {
    let target = Target::start_through(transport, &FEW_DESCRIPTORS);
    let capacity = (200 - 64) / 4 * 3;
    let hold = |held| {
        // Holds give up their second descriptor a moment later.
        wait_until("there is room", || descriptors(&target) < 160);
        let wire = target.send(poll(["watched"]));
        wait_until("it is held", || target.held_polls() == held);
        wire
    };
    let listeners: Vec<_> = (1..=capacity).map(hold).collect();
    let refusal = target.send(poll(["watched"])).answer();
    assert!(refusal.with_status(503).contains(&format!("{capacity} polls")));
    assert_eq!(refusal.header("Retry-After"), Some("1"));
    target.publish("watched", "1");
    for mut listener in listeners {
        assert_eq!(listener.answer().changed(), ["watched"]);
    }
}

fn it_restarts_when_http_2_requests_have_worn_it_out(transport: Transport) {
    // It must come back on the port that it picked, even if its file was replaced meanwhile.
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("tinacos");
    let copied =
        r#"cp "$1" "$0" && cp "$1" "$0.new" && shift && exec "$0" "$@" --listen 127.0.0.1:0"#;
    let wrapper = [&FEW_DESCRIPTORS[..], &["sh", "-c", copied, program.to_str().unwrap()]].concat();
    let target = Target::start_through(transport, &wrapper);
    std::fs::rename(program.with_extension("new"), &program).unwrap();
    target.publish("kept", "1");
    let starts = || target.process.log().matches("Listening on").count();
    wait_until("it restarts", || {
        // Under TLS a write waits for the handshake, which a worn-out server does not begin.
        if let Ok(mut wire) = target.try_connect() {
            wire.socket.set_read_timeout(Some(std::time::Duration::from_millis(200))).unwrap();
            let _ = wire.try_send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
        }
        starts() > 1
    });
    wait_for_service(&target);
    assert_eq!(target.send(get("kept")).answer().text(), "1");
}

#[test]
#[ignore = "needs root, prlimit and setpriv"]
fn it_recovers_each_time_that_threads_run_out() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o777)).unwrap();
    // Root has no limit on threads, and the limit counts all of a user's processes.
    let user = format!("--reuid={}", 2_000_000 + std::process::id());
    let wrapper = ["prlimit", "--nproc=100", "setpriv", &user];
    let server =
        Process::start(&mut through(&wrapper, &Process::command(&folder.path().join("data"), &[])));
    let http = server.http();
    http.publish("kept", "1");
    let mut silent = Vec::new();
    for _ in 0..3 {
        silent.extend((0..200).map(|_| TcpStream::connect(server.address).unwrap()));
        wait_until("a request is served", || {
            let sent = http.try_send("GET", "/v1/cs/configs?group=DEFAULT_GROUP&dataId=kept", b"");
            sent.and_then(|sent| sent.try_answer()).is_ok_and(|answer| answer.body == b"1")
        });
    }
    wait_until("it is logged", || server.log().contains("out of descriptors or threads"));
}
