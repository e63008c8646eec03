//! What only a handler of our own, or shorter timeouts, can show. The rest is in `tests/hardening`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};

use super::limits::{self, Timeouts};
use super::{Bound, Http};
use crate::server::exchange::{Body, Handler, Reply, Request, Responder, TEXT};

const PATIENCE: Duration = Duration::from_secs(20);
const LARGE: usize = 8 << 20;

struct Puppet(Sender<Box<dyn Responder>>);

impl Handler for Puppet {
    fn handle(self: Arc<Self>, mut request: Box<dyn Request>) {
        let reply = match request.target() {
            "/hold" => return self.0.send(request.park(Some(1))).unwrap(),
            "/hold-many" => return self.0.send(request.park(Some(101))).unwrap(),
            "/panic" => panic!("as asked"),
            "/large" => Reply::new(200, TEXT, Body::Owned(vec![b'x'; LARGE])),
            "/split" => Reply::new(200, TEXT, "body").header("Note", "a\r\nEvil: 1\n\n\0"),
            "/echo" => Reply::new(200, TEXT, Body::Owned(request.take_body())),
            other => Reply::new(200, TEXT, other.to_owned()),
        };
        request.reply(reply);
    }

    fn refused(&self, _: &'static str) {}
}

struct Fixture {
    http: Http,
    holds: Receiver<Box<dyn Responder>>,
}

impl Fixture {
    fn with(timeouts: Timeouts) -> Self {
        let (sender, holds) = crossbeam_channel::unbounded();
        let bound = Bound { timeouts, ..Bound::bind(([127, 0, 0, 1], 0).into()).unwrap() };
        Self { http: bound.serve(Arc::new(Puppet(sender)), None).unwrap(), holds }
    }

    fn new() -> Self {
        Self::with(limits::TIMEOUTS)
    }

    fn impatient() -> Self {
        let (short, patrol) = (Duration::from_secs(2), Duration::from_millis(50));
        Self::with(Timeouts { idle: short, stall: short, patrol, ..limits::TIMEOUTS })
    }

    fn send(&self, text: &str) -> Client {
        let stream = TcpStream::connect(self.http.shared.sockets.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut client = Client(BufReader::new(stream));
        client.send(text);
        client
    }

    fn next_hold(&self) -> Box<dyn Responder> {
        self.holds.recv_timeout(PATIENCE).unwrap()
    }
}

struct Client(BufReader<TcpStream>);

impl Client {
    fn send(&mut self, text: &str) {
        self.0.get_mut().write_all(text.as_bytes()).unwrap();
    }

    fn head(&mut self) -> String {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(self.0.read_line(&mut head).unwrap(), 0, "closed after {head:?}");
        }
        head
    }

    fn reply(&mut self) -> (String, String) {
        let head = self.head();
        let length = head.lines().find_map(|line| line.strip_prefix("Content-Length: ")).unwrap();
        let mut body = vec![0; length.parse().unwrap()];
        self.0.read_exact(&mut body).unwrap();
        (head, String::from_utf8(body).unwrap())
    }

    /// The number of bytes that come before the server closes.
    fn until_closed(&mut self) -> usize {
        let mut rest = Vec::new();
        if let Err(error) = self.0.read_to_end(&mut rest) {
            assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
        }
        rest.len()
    }
}

fn get(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\n\r\n")
}

fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let end = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < end, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn a_panic_or_a_dropped_hold_costs_that_request_alone() {
    let server = Fixture::new();
    let mut client = server.send(&get("/panic"));
    assert!(client.reply().0.starts_with("HTTP/1.1 500 "));
    client.send(&format!("POST /panic HTTP/1.1\r\nContent-Length: 50000\r\n\r\n{:50000}", ""));
    assert!(client.reply().0.starts_with("HTTP/1.1 500 "));
    client.send(&get("/hold"));
    drop(server.next_hold());
    assert!(client.reply().0.starts_with("HTTP/1.1 500 "));
    client.send(&get("/next"));
    assert_eq!(client.reply().1, "/next");
}

#[test]
fn a_header_value_cannot_split_the_reply() {
    let (head, body) = Fixture::new().send(&get("/split")).reply();
    assert!(head.ends_with("\r\nNote: a  Evil: 1   \r\n\r\n"), "{head}");
    assert_eq!(body, "body");
}

#[test]
fn head_gets_the_length_but_no_body() {
    let server = Fixture::new();
    let mut client = server.send(&format!("HEAD /large HTTP/1.1\r\n\r\n{}", get("/next")));
    assert!(client.head().contains(&format!("Content-Length: {LARGE}\r\n")));
    let (head, body) = client.reply();
    assert!(head.starts_with("HTTP/1.1 200 ") && body == "/next", "{head}");
}

#[test]
fn says_whether_the_connection_stays_open() {
    let server = Fixture::new();
    for request in ["1.0", "1.1\r\nConnection: Close", "1.1\r\nConnection: upgrade"] {
        let mut client = server.send(&format!("GET / HTTP/{request}\r\n\r\n"));
        assert!(client.reply().0.contains("Connection: close\r\n"));
        assert_eq!(client.until_closed(), 0);
    }
    let mut client = server.send("GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n");
    assert!(client.reply().0.contains("Connection: keep-alive\r\n"));
    client.send(&get("/"));
    assert!(!client.reply().0.contains("Connection:"));
}

#[test]
fn bodies_of_every_size_and_framing_arrive_whole() {
    let server = Fixture::new();
    let mut client = server.send("");
    for size in [1, 1024, 1025, 16_383, 16_384, 16_385, 32_768, 200_000, 3_000_000].repeat(2) {
        let body: String = (0..size).map(|n| char::from(b'a' + (n % 23) as u8)).collect();
        let head = format!("POST /echo HTTP/1.1\r\nContent-Length: {size}\r\n");
        client.send(&format!("{head}\r\n{body}"));
        assert!(client.reply().1 == body, "{size} at once");

        client.send(&format!("{head}\r\n{}", &body[..size - 1]));
        assert_eq!(server.send(&get("/other")).reply().1, "/other");
        client.send(&body[size - 1..]);
        assert!(client.reply().1 == body, "{size} in two parts");

        client.send(&format!("{head}Expect: 100-continue\r\n\r\n"));
        assert!(client.head().starts_with("HTTP/1.1 100 "));
        client.send(&body);
        assert!(client.reply().1 == body, "{size} when asked for");

        let chunked = "POST /echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\n";
        client.send(&format!("{chunked}\r\n{size:x}\r\n{body}\r\n0\r\n\r\n"));
        assert!(client.reply().1 == body, "{size} chunked");

        let upgrade = format!("{head}Connection: upgrade\r\n\r\n{body}");
        assert!(server.send(&upgrade).reply().1 == body, "{size} with an upgrade");
    }
}

#[test]
fn answers_keep_their_order_behind_a_hold_and_block_nobody() {
    let server = Fixture::new();
    // Parking lets the next request start, which could reach the channel first.
    let mut client = server.send(&get("/hold"));
    let first = server.next_hold();
    client.send(&["/hold", "/third", "/fourth"].map(get).concat());
    let second = server.next_hold();
    second.reply(Reply::new(200, TEXT, "second"));
    assert_eq!(server.send(&get("/other")).reply().1, "/other");
    first.reply(Reply::new(200, TEXT, "first"));
    assert_eq!([(); 4].map(|()| client.reply().1), ["first", "second", "/third", "/fourth"]);
}

#[test]
fn a_large_poll_behind_a_hold_is_sent_to_a_new_connection() {
    let server = Fixture::new();
    let mut client = server.send(&get("/hold-many"));
    let first = server.next_hold();
    client.send(&get("/hold-many"));
    let second = server.next_hold();
    assert!(first.can_wait() && !second.can_wait());
    [first, second].into_iter().for_each(|hold| hold.reply(Reply::new(200, TEXT, "")));
    assert_eq!([(); 2].map(|()| client.reply().0.contains("Connection: close")), [false, true]);
}

#[test]
fn a_reply_does_not_wait_for_a_client_that_does_not_read() {
    let server = Fixture::new();
    // Reply after reply fills the socket, until one stalls and its successor cannot start.
    let mut client = server.send(&get("/hold"));
    let mut replies = 0;
    while let Ok(hold) = server.holds.recv_timeout(Duration::from_secs(1)) {
        hold.reply(Reply::new(200, TEXT, "x".repeat(5_000)));
        client.send(&get("/hold"));
        replies += 1;
    }
    (0..replies).for_each(|_| assert_eq!(client.reply().1.len(), 5_000));
    server.next_hold();
}

#[test]
fn many_holds_give_up_their_threads_and_say_so() {
    let server = Fixture::new();
    let count = limits::HOLDS_WITH_THREADS + 1;
    let mut clients: Vec<_> = (0..count).map(|_| server.send(&get("/hold"))).collect();
    let holds: Vec<_> = (0..count).map(|_| server.next_hold()).collect();
    let connections = &server.http.shared.connections;
    wait_until("threads end", || !connections.holds_keep_too_many_threads());
    holds.into_iter().for_each(|hold| hold.reply(Reply::new(200, TEXT, "late")));
    let mut closed = 0;
    for client in &mut clients {
        if client.reply().0.contains("Connection: close") {
            closed += 1;
            assert_eq!(client.until_closed(), 0);
        } else {
            client.send(&get("/again"));
            assert_eq!(client.reply().1, "/again");
        }
    }
    assert!(closed > 0);
}

#[test]
fn idle_and_stalled_connections_are_closed_but_holds_and_other_sockets_are_not() {
    let neighbour = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut outgoing = TcpStream::connect(neighbour.local_addr().unwrap()).unwrap();
    let (mut incoming, _) = neighbour.accept().unwrap();

    let server = Fixture::impatient();
    let mut held = server.send(&get("/hold"));
    let mut not_reading = server.send(&get("/large"));
    let mut used = server.send(&get("/"));
    used.reply();
    let unfinished = ["", "GET / HT", "POST / HTTP/1.1\r\nContent-Length: 5000\r\n\r\nabc"];
    for mut client in unfinished.map(|text| server.send(text)).into_iter().chain([used]) {
        assert_eq!(client.until_closed(), 0);
    }
    wait_until("the reply is given up", || !server.http.shared.connections.any_answering());
    assert!(not_reading.until_closed() < LARGE);

    server.next_hold().reply(Reply::new(200, TEXT, "still here"));
    assert_eq!(held.reply().1, "still here");
    drop(server);
    outgoing.write_all(b"?").unwrap();
    assert_eq!(incoming.read(&mut [0]).unwrap(), 1);
}

#[test]
fn a_hold_is_let_go_when_its_peer_resets_but_not_when_it_has_only_done_sending() {
    let server = Fixture::impatient();
    let mut done = server.send(&get("/hold"));
    done.0.get_ref().shutdown(std::net::Shutdown::Write).unwrap();
    let awaited = server.next_hold();

    let mut vanishing = server.send(&get("/hold"));
    let abandoned = server.next_hold();
    vanishing.send(&get("/behind"));
    wait_until("its answer waits", || server.http.shared.connections.any_answering());
    socket2::SockRef::from(vanishing.0.get_ref()).set_linger(Some(Duration::ZERO)).unwrap();
    drop(vanishing);
    wait_until("the reset is seen", || !abandoned.can_wait());
    assert!(awaited.can_wait());
    awaited.reply(Reply::new(200, TEXT, "still here"));
    assert_eq!(done.reply().1, "still here");
}

#[test]
fn stopping_sends_what_was_answered_then_closes_and_frees_the_port() {
    let server = Fixture::new();
    let address = server.http.shared.sockets.address;
    let (mut idle, mut held) = (server.send(&get("/")), server.send(&get("/hold")));
    idle.reply();
    server.next_hold().reply(Reply::new(200, TEXT, "x".repeat(50_000)));
    drop(server);
    assert_eq!(held.reply().1.len(), 50_000);
    assert_eq!((idle.until_closed(), held.until_closed()), (0, 0));
    Bound::bind(address).unwrap();
}
