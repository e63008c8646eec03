//! Writes replies: at once if the socket has room, otherwise on the pool.

use std::cell::RefCell;
use std::io::{self, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, SystemTime};

use httpdate::HttpDate;
use tiny_http::{Header, Response, StatusCode};

use super::budget::Lease;
use super::closer;
use super::connection::{Route, Ticket, Transfer};
use super::limits::{PIPELINE_KEYS, REPLIES_BEHIND_HOLDS, SMALL_REPLY};
use crate::server::exchange::{Reply, Responder};

/// A reply has moved when the socket has taken this much more of it.
const PIECE: usize = 64 << 10;
/// One record, since TLS keeps a copy of what the socket has not taken.
const TLS_PIECE: usize = 16 << 10;
/// For a client that is still sending to read its refusal.
const HANG_UP_DELAY: Duration = Duration::from_millis(250);
const NO_SNIFFING: (&str, &str) = ("X-Content-Type-Options", "nosniff");

/// What a reply says about its connection.
#[derive(Clone, Copy, PartialEq)]
pub enum Persistence {
    Implied,
    KeepAlive,
    Close,
}

pub fn unanswered() -> Reply {
    Reply::error(500, "the server failed on this request")
}

/// The way back for one request.
pub struct Outlet {
    /// Dropped before the ticket: the next reply can be written only once this is gone.
    writer: Box<dyn Write + Send>,
    ticket: Ticket,
    persistence: Persistence,
    wants_body: bool,
}

impl Outlet {
    pub fn new(
        writer: Box<dyn Write + Send>,
        ticket: Ticket,
        persistence: Persistence,
        wants_body: bool,
    ) -> Self {
        Self { writer, ticket, persistence, wants_body }
    }

    pub fn park(mut self, held_keys: Option<usize>) -> Box<dyn Responder> {
        let is_excess = held_keys > Some(PIPELINE_KEYS) && !self.ticket.is_first();
        if is_excess {
            // If it has only inherited the port of an abandoned poll, its next try will be held.
            self.persistence = Persistence::Close;
        } else if held_keys.is_some() {
            // Under TLS the thread waits for the answer, whatever happens to its socket.
            self.ticket.hold(self.persistence != Persistence::Close && !self.ticket.shared.secure);
        }
        Box::new(Held { outlet: Some(self), is_excess })
    }

    pub fn send(mut self, mut reply: Reply) {
        if self.ticket.answer() {
            self.persistence = Persistence::Close;
        }
        if self.ticket.was_held && self.ticket.is_forgotten() {
            return;
        }
        let leases = self.leases_for(&reply);
        if leases.is_none() {
            self.ticket.shared.refused("replies");
            reply = Reply::error(503, "too many large replies are under way");
        }
        let (start, sent) = self.start_of(&reply);
        let route = self.ticket.route(start.len() + self.body_of(&reply).len() - sent);
        if route == Route::Clear {
            let _ = self.writer.write_all(&start).and_then(|()| self.writer.flush());
            if self.ticket.was_held && self.persistence == Persistence::Close {
                closer::close(&self.ticket.shared.clone(), self);
            }
            return;
        }
        let shared = self.ticket.shared.clone();
        let is_behind = route == Route::BehindHold;
        let behind = &shared.connections.replies_behind_holds;
        if is_behind && behind.fetch_add(1, Relaxed) >= REPLIES_BEHIND_HOLDS {
            behind.fetch_sub(1, Relaxed);
            shared.refused("pipeline");
            return self.ticket.condemn();
        }
        // The start is made again there, so that replies in the queue hold no copies.
        shared.pool.run(move || {
            if is_behind {
                // Waits for the earlier answer, which is no stall of the client's.
                let _ = self.writer.flush();
                self.ticket.shared.connections.replies_behind_holds.fetch_sub(1, Relaxed);
            }
            let _ = self.write_slowly(&reply);
            drop(leases);
        });
    }

    /// Room for the reply's large parts, if there is enough. Headers can list a poll's keys.
    fn leases_for(&self, reply: &Reply) -> Option<Vec<Lease>> {
        let parts =
            reply.headers.iter().map(|(_, value)| value.as_bytes()).chain([self.body_of(reply)]);
        let large = parts.filter(|part| part.len() > SMALL_REPLY);
        large.map(|part| self.ticket.shared.replies.lease_for(part)).collect()
    }

    /// For a request whose end cannot be found: what follows it must not be taken for requests.
    pub fn send_and_hang_up(mut self, reply: &Reply) {
        if self.write_slowly(reply).is_ok() {
            thread::sleep(HANG_UP_DELAY);
        }
        self.ticket.condemn();
    }

    fn write_slowly(&mut self, reply: &Reply) -> io::Result<()> {
        let (start, sent) = self.start_of(reply);
        let rest = self.body_of(reply)[sent..].chunks(if self.ticket.shared.secure {
            TLS_PIECE
        } else {
            PIECE
        });
        for piece in std::iter::once(start.as_slice()).chain(rest) {
            self.ticket.note_moved(Transfer::Reply);
            self.writer.write_all(piece)?;
        }
        self.writer.flush()
    }

    fn body_of<'a>(&self, reply: &'a Reply) -> &'a [u8] {
        if self.wants_body { reply.body.as_bytes() } else { &[] }
    }

    /// The head, with the body if that is short; and how much of the body that is.
    fn start_of(&self, reply: &Reply) -> (Vec<u8>, usize) {
        let body = Some(self.body_of(reply)).filter(|body| body.len() <= SMALL_REPLY);
        let body = body.unwrap_or_default();
        let mut out = Vec::with_capacity(512 + body.len());
        let reason = StatusCode(reply.status).default_reason_phrase();
        let length = reply.body.as_bytes().len();
        let _ = write!(out, "HTTP/1.1 {} {reason}\r\nContent-Length: {length}\r\n", reply.status);
        with_date(|date| push_header(&mut out, "Date", date));
        match self.persistence {
            Persistence::Implied => {}
            Persistence::KeepAlive => push_header(&mut out, "Connection", "keep-alive"),
            Persistence::Close => push_header(&mut out, "Connection", "close"),
        }
        headers_of(reply).for_each(|(name, value)| push_header(&mut out, name, value));
        out.extend_from_slice(b"\r\n");
        out.extend_from_slice(body);
        (out, body.len())
    }
}

fn headers_of(reply: &Reply) -> impl Iterator<Item = (&str, &str)> {
    let own = reply.headers.iter().map(|(name, value)| (*name, &**value));
    [("Content-Type", reply.content_type), NO_SNIFFING].into_iter().chain(own)
}

fn push_header(out: &mut Vec<u8>, name: &str, value: &str) {
    out.extend_from_slice(name.as_bytes());
    out.extend_from_slice(b": ");
    // A line break in a value would start another header, or another reply.
    out.extend(value.bytes().map(|byte| if byte.is_ascii_control() { b' ' } else { byte }));
    out.extend_from_slice(b"\r\n");
}

fn with_date(visit: impl FnOnce(&str)) {
    thread_local!(static LAST: RefCell<(u64, String)> = const { RefCell::new((u64::MAX, String::new())) });
    // `HttpDate` panics outside the years 1970 to 9999.
    let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().min(1 << 37);
    LAST.with_borrow_mut(|last| {
        if last.0 != seconds {
            let date = HttpDate::from(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds));
            *last = (seconds, date.to_string());
        }
        visit(&last.1);
    });
}

/// Only tiny_http's own `respond` writes the answer before it reads the rest of the body away.
pub fn send_then_skip_body(request: tiny_http::Request, reply: &Reply) {
    let headers =
        headers_of(reply).filter_map(|(name, value)| Header::from_bytes(name, value).ok());
    let body = reply.body.as_bytes();
    let response =
        Response::new(reply.status.into(), headers.collect(), body, Some(body.len()), None);
    let _ = request.respond(response);
}

/// A held poll's outlet, until it is answered.
struct Held {
    outlet: Option<Outlet>,
    is_excess: bool,
}

impl Responder for Held {
    fn reply(mut self: Box<Self>, reply: Reply) {
        if let Some(outlet) = self.outlet.take() {
            outlet.send(reply);
        }
    }

    fn can_wait(&self) -> bool {
        !self.is_excess && self.outlet.as_ref().is_some_and(|outlet| !outlet.ticket.is_forgotten())
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if let Some(outlet) = self.outlet.take() {
            outlet.send(unanswered());
        }
    }
}
