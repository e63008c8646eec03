//! Requests and replies as the API sees them, free of any HTTP library.

use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::Arc;

/// A request whose body has arrived whole.
pub(crate) trait Request: Send {
    /// In upper case.
    fn method(&self) -> &str;
    /// The path and the query string, not decoded.
    fn target(&self) -> &str;
    /// Every value of a header, whatever the case of its name.
    fn headers<'a>(&'a self, name: &'static str) -> Box<dyn Iterator<Item = &'a str> + 'a>;
    /// The first value of a header, whatever the case of its name.
    fn header(&self, name: &'static str) -> Option<&str>;
    /// The other end of the connection.
    fn peer(&self) -> IpAddr;
    /// Moves the body out. It counts against the budget for bodies until `reply` or `park`.
    fn take_body(&mut self) -> Vec<u8>;
    /// Frees all that a long hold does not need. Only a poll that will be held has `held_keys`,
    /// and lets the connection's next request start.
    fn park(self: Box<Self>, held_keys: Option<usize>) -> Box<dyn Responder>;
    /// See [`Responder::reply`].
    fn reply(self: Box<Self>, reply: Reply);
}

/// The way back to a client. Dropping it, or a [`Request`], unanswered sends a 500.
pub(crate) trait Responder: Send {
    /// Never waits for the client, so any thread may call it.
    fn reply(self: Box<Self>, reply: Reply);
    /// False once the connection is cut or reset, and if it may not hold this poll.
    fn can_wait(&self) -> bool;
}

/// What the HTTP layer hands requests to.
pub(crate) trait Handler: Send + Sync {
    /// Returns promptly: work that can wait goes to another thread with the request.
    fn handle(self: Arc<Self>, request: Box<dyn Request>);
    /// Counts a request or a connection that the HTTP layer refused by itself.
    fn refused(&self, reason: &'static str);
    /// Says that some parked requests [can wait](Responder::can_wait) no longer.
    fn connections_lost(&self) {}
    /// Says, once, that bad clients have tied up so many threads and descriptors for good that
    /// only a new process will get them back.
    fn worn_out(&self) {}
}

pub(crate) const TEXT: &str = "text/plain;charset=UTF-8";
pub(crate) const JSON: &str = "application/json;charset=UTF-8";

/// The HTTP layer adds `Content-Length`, `Date`, `Connection` and `X-Content-Type-Options`.
#[derive(Clone)]
pub(crate) struct Reply {
    pub status: u16,
    pub content_type: &'static str,
    pub headers: Vec<(&'static str, Cow<'static, str>)>,
    pub body: Body,
}

#[derive(Clone)]
pub(crate) enum Body {
    Static(&'static [u8]),
    Owned(Vec<u8>),
    /// A config's content: one copy however many replies carry it.
    Shared(Arc<str>),
}

impl Body {
    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Static(bytes) => bytes,
            Self::Owned(bytes) => bytes,
            Self::Shared(text) => text.as_bytes(),
        }
    }
}

impl From<&'static str> for Body {
    fn from(text: &'static str) -> Self {
        Self::Static(text.as_bytes())
    }
}

impl From<String> for Body {
    fn from(text: String) -> Self {
        Self::Owned(text.into_bytes())
    }
}

impl Reply {
    pub fn new(status: u16, content_type: &'static str, body: impl Into<Body>) -> Self {
        Self { status, content_type, headers: Vec::new(), body: body.into() }
    }

    /// An error in Nacos's words. A 503 also says when to try again.
    pub fn error(status: u16, cause: impl std::fmt::Display) -> Self {
        let reply = Self::new(status, TEXT, format!("caused: {cause};"));
        if status == 503 { reply.header("Retry-After", "1") } else { reply }
    }

    pub fn header(mut self, name: &'static str, value: impl Into<Cow<'static, str>>) -> Self {
        self.headers.push((name, value.into()));
        self
    }
}
