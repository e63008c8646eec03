//! From a parsed head to a whole request in the handler's hands, or to a refusal.

use std::io::{self, Read};
use std::net::IpAddr;
use std::time::{Duration, Instant};

use tiny_http::{HTTPVersion, Method};

use super::Shared;
use super::budget::Lease;
use super::connection::{Connection, Ticket, Transfer};
use super::limits::{HEAD_BYTES, HEADERS, SMALL_BODY};
use super::reply::{self, Outlet, Persistence};
use crate::protocol::limits::BODY_BYTES;
use crate::server::exchange::{Reply, Request, Responder};

/// tiny_http reads a body up to this size before it gives us the request.
const PREREAD_BYTES: usize = 1024;
/// A body has moved when this much more of it has arrived.
const PIECE: usize = 64 << 10;
/// For the rest of a refused chunked body, which is read so that its sender gets to see the answer.
const DISCARD_TIME: Duration = Duration::from_secs(2);

pub fn serve(request: tiny_http::Request, ticket: Ticket) {
    if ticket.is_condemned() {
        return discard(request, &ticket.connection, &ticket.shared);
    }
    let head = Head::of(&request);
    let mut incoming = Incoming { request, ticket, head, body: Vec::new(), leases: Vec::new() };
    if let Some(refusal) = incoming.check_head() {
        return incoming.later(|incoming| incoming.refuse(refusal));
    }
    if incoming.read_if_at_hand() {
        return incoming.hand_over();
    }
    incoming.later(|mut incoming| match incoming.read_slowly() {
        Ok(()) => incoming.hand_over(),
        Err(refusal) => incoming.refuse(refusal),
    });
}

/// Drops a request of a condemned connection. A plain drop would write a 500, and could block.
pub fn discard(request: tiny_http::Request, connection: &Connection, shared: &Shared) {
    shared.bell.ring();
    match Head::of(&request).framing {
        // Under TLS a kept writer would hold back the next requests until the cut is forgotten.
        Framing::Preread(_) if shared.secure => drop(request.into_writer()),
        Framing::Preread(_) => connection.state().keep_while_cut(request.into_writer()),
        // This reads the rest of the body, until a sweep closes the connection.
        _ => shared.pool.run(|| drop(request.into_writer())),
    }
}

/// Roughly the memory that a request takes before its body is read.
pub fn weight(request: &tiny_http::Request) -> usize {
    2048 + head_bytes(request) + 112 * request.headers().len()
}

fn head_bytes(request: &tiny_http::Request) -> usize {
    let headers = request.headers().iter().map(|h| h.field.as_str().len() + h.value.len());
    request.method().as_str().len() + request.url().len() + headers.sum::<usize>()
}

fn values<'a>(
    request: &'a tiny_http::Request,
    name: &'static str,
) -> impl Iterator<Item = &'a str> {
    let named = request.headers().iter().filter(move |header| header.field.equiv(name));
    named.map(|header| header.value.as_str())
}

#[derive(Clone, Copy, PartialEq)]
enum Framing {
    Preread(usize),
    Length(usize),
    Chunked,
}

/// What tiny_http concludes from a head but does not tell.
#[derive(Clone, Copy)]
struct Head {
    framing: Framing,
    persistence: Persistence,
    /// `Connection: upgrade`, on which tiny_http gives us the bare stream as the body.
    upgrade: bool,
    expects_continue: bool,
}

impl Head {
    fn of(request: &tiny_http::Request) -> Self {
        let connection = values(request, "Connection").next().unwrap_or_default().as_bytes();
        let says =
            |word: &[u8]| connection.windows(word.len()).any(|w| w.eq_ignore_ascii_case(word));
        let upgrade = says(b"upgrade");
        let persistence = match *request.http_version() {
            _ if upgrade || says(b"close") => Persistence::Close,
            HTTPVersion(1, 0) if says(b"keep-alive") => Persistence::KeepAlive,
            HTTPVersion(1, 0) => Persistence::Close,
            _ => Persistence::Implied,
        };
        let expects_continue = values(request, "Expect").next().is_some();
        let framing = match request.body_length().unwrap_or(0) {
            0 if values(request, "Transfer-Encoding").next().is_some() => Framing::Chunked,
            0 => Framing::Preread(0),
            length @ ..=PREREAD_BYTES if !upgrade && !expects_continue => Framing::Preread(length),
            length => Framing::Length(length),
        };
        Self { framing, persistence, upgrade, expects_continue }
    }
}

/// The reason to count, and the answer.
type Refusal = (&'static str, Reply);

fn too_large() -> Refusal {
    ("body", Reply::error(413, format_args!("the body is over the limit of {BODY_BYTES} bytes")))
}

/// A request whose body may not have been read yet.
struct Incoming {
    request: tiny_http::Request,
    ticket: Ticket,
    head: Head,
    body: Vec<u8>,
    leases: Vec<Lease>,
}

impl Incoming {
    fn later(self, work: impl FnOnce(Self) + Send + 'static) {
        self.ticket.shared.pool.clone().run(|| work(self));
    }

    fn check_head(&self) -> Option<Refusal> {
        let refusal = |status, cause: String| Some(("head", Reply::error(status, cause)));
        if self.request.headers().len() > HEADERS {
            return refusal(431, format!("there are over {HEADERS} headers"));
        }
        if head_bytes(&self.request) > HEAD_BYTES {
            let status = if self.request.url().len() > HEAD_BYTES { 414 } else { 431 };
            return refusal(status, format!("the URL and headers are over {HEAD_BYTES} bytes"));
        }
        match self.head.framing {
            Framing::Length(length) if length > BODY_BYTES => Some(too_large()),
            Framing::Chunked if self.head.upgrade => {
                refusal(411, "with Connection: upgrade, a body needs a Content-Length".into())
            }
            _ => None,
        }
    }

    /// Reads what it can of a small body without blocking, and says whether that was all.
    fn read_if_at_hand(&mut self) -> bool {
        match self.head.framing {
            Framing::Preread(0) => true,
            Framing::Preread(length) => self.read_up_to(length).unwrap_or(false),
            Framing::Length(length @ ..=SMALL_BODY) if !self.head.expects_continue => {
                // While the body is unread, tiny_http neither uses nor closes the socket.
                let Some(socket) = self.ticket.descriptor() else { return false };
                self.ticket.note_moved(Transfer::Body);
                let is_whole =
                    socket.set_nonblocking(true) && self.read_up_to(length).unwrap_or(false);
                socket.set_nonblocking(false);
                self.ticket.note_body_ended();
                is_whole
            }
            _ => false,
        }
    }

    /// False if the body ends before that length. Keeps what it has read in any case.
    fn read_up_to(&mut self, length: usize) -> io::Result<bool> {
        let mut filled = self.body.len();
        self.body.resize(length, 0);
        let reader = self.request.as_reader();
        while filled < length {
            match reader.read(&mut self.body[filled..]) {
                Ok(count @ 1..) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                end => {
                    self.body.truncate(filled);
                    return end.map(|_| false);
                }
            }
        }
        Ok(true)
    }

    fn read_slowly(&mut self) -> Result<(), Refusal> {
        let (is_chunked, length) = match self.head.framing {
            Framing::Preread(length) | Framing::Length(length) => (false, length),
            Framing::Chunked => (true, BODY_BYTES + 1),
        };
        let mut patience = self.ticket.shared.timeouts.room;
        let head_weight = weight(&self.request);
        if head_weight > SMALL_BODY {
            // Waiting would keep a large head in memory, outside the budget.
            patience = Duration::ZERO;
            self.lease(head_weight, patience)?;
        }
        // A client takes room only after it has shown that it sends.
        let mut room = length.min(SMALL_BODY);
        while self.body.len() < length {
            if self.body.len() == room {
                let wanted = if is_chunked { length.min(room * 2) } else { length };
                self.lease(wanted - room, patience)?;
                self.body.reserve_exact(wanted - room);
                room = wanted;
            }
            self.ticket.note_moved(Transfer::Body);
            match self.read_up_to(room.min(self.body.len() + PIECE)) {
                Ok(true) => {}
                Ok(false) if is_chunked => break,
                _ => {
                    return Err((
                        "incomplete",
                        Reply::error(400, "the body is cut short or malformed"),
                    ));
                }
            }
        }
        self.ticket.note_body_ended();
        if self.body.len() > BODY_BYTES { Err(too_large()) } else { Ok(()) }
    }

    fn lease(&mut self, bytes: usize, patience: Duration) -> Result<(), Refusal> {
        self.ticket.note_body_ended();
        let busy = || ("bodies", Reply::error(503, "too many large requests are under way"));
        self.leases.push(self.ticket.shared.bodies.lease(bytes, patience).ok_or_else(busy)?);
        Ok(())
    }

    fn hand_over(self) {
        let Self { request, ticket, head, body, leases } = self;
        let handler = ticket.shared.handler.upgrade();
        let (peer, persistence) = (ticket.connection.peer.ip().to_canonical(), head.persistence);
        let exchange =
            Box::new(Exchange { open: Some((request, ticket)), peer, persistence, body, leases });
        match handler {
            Some(handler) => handler.handle(exchange),
            None => exchange.reply(Reply::error(503, "the server is stopping")),
        }
    }

    /// Closing on a client that is still sending would destroy the answer before it is read.
    fn refuse(self, (reason, answer): Refusal) {
        let Self { mut request, ticket, head, body, leases } = self;
        let has_begun = !body.is_empty();
        drop((body, leases));
        ticket.shared.refused(reason);
        if let Framing::Preread(_) = head.framing {
            return outlet(request, ticket, head.persistence).send(answer);
        }
        if !ticket.is_first() {
            // Behind a held poll it would keep its head, and count as reading a body, for minutes.
            ticket.condemn();
            return discard(request, &ticket.connection, &ticket.shared);
        }
        ticket.note_moved(Transfer::Refusal);
        ticket.shared.bell.ring();
        match head.framing {
            Framing::Length(_) if !head.upgrade => reply::send_then_skip_body(request, &answer),
            _ => {
                if has_begun {
                    skip_some(request.as_reader());
                }
                outlet(request, ticket, Persistence::Close).send_and_hang_up(&answer);
            }
        }
    }
}

fn skip_some(body: &mut dyn Read) {
    let end = Instant::now() + DISCARD_TIME;
    for _ in (0..BODY_BYTES / PIECE).take_while(|_| Instant::now() < end) {
        if !io::copy(&mut body.take(PIECE as u64), &mut io::sink()).is_ok_and(|count| count > 0) {
            return;
        }
    }
}

fn outlet(request: tiny_http::Request, ticket: Ticket, persistence: Persistence) -> Outlet {
    let wants_body = *request.method() != Method::Head;
    Outlet::new(request.into_writer(), ticket, persistence, wants_body)
}

/// A whole request, as the handler gets it.
struct Exchange {
    /// Taken by the answer, which consumes the exchange.
    open: Option<(tiny_http::Request, Ticket)>,
    peer: IpAddr,
    persistence: Persistence,
    body: Vec<u8>,
    leases: Vec<Lease>,
}

impl Exchange {
    fn request(&self) -> &tiny_http::Request {
        &self.open.as_ref().expect("an exchange is open until it is consumed").0
    }

    fn outlet(&mut self) -> Outlet {
        let (request, ticket) = self.open.take().expect("an exchange is open until it is consumed");
        self.leases.clear();
        outlet(request, ticket, self.persistence)
    }
}

impl Request for Exchange {
    fn method(&self) -> &str {
        self.request().method().as_str()
    }

    fn target(&self) -> &str {
        self.request().url()
    }

    fn headers<'a>(&'a self, name: &'static str) -> Box<dyn Iterator<Item = &'a str> + 'a> {
        Box::new(values(self.request(), name))
    }

    fn header(&self, name: &'static str) -> Option<&str> {
        values(self.request(), name).next()
    }

    fn peer(&self) -> IpAddr {
        self.peer
    }

    fn take_body(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.body)
    }

    fn park(mut self: Box<Self>, held_keys: Option<usize>) -> Box<dyn Responder> {
        self.outlet().park(held_keys)
    }

    fn reply(mut self: Box<Self>, reply: Reply) {
        self.outlet().send(reply);
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if self.open.is_some() {
            self.outlet().send(reply::unanswered());
        }
    }
}
