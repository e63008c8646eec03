//! One request to one server, within its time and size limits.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use ureq::Timeout;
pub(crate) use ureq::http::Method;
use ureq::http::{self, HeaderMap};

use super::agent::Agent;
use super::servers::Server;
use crate::Key;
use crate::client::Error;
use crate::protocol::{form, limits};

/// A transfer that is slower than this, beyond the timeout, counts as stalled.
const SLOWEST_BYTES_PER_SECOND: f64 = 2048.0;
/// An upload that looks finished may still be in socket buffers. It gets this long to drain.
const LONGEST_DRAIN: Duration = Duration::from_secs(30);

/// A call to any server of the list. It has no `Debug`, since it may hold secrets.
pub(crate) struct Request {
    pub(super) method: Method,
    path: String,
    form: String,
    headers: Vec<(&'static str, String)>,
    body: Option<(&'static str, Vec<u8>)>,
    timeout: Option<Duration>,
    answer_limit: usize,
    pub(super) hold: Option<Duration>,
    pub(super) repeatable: bool,
}

impl Request {
    /// `path` follows the context path.
    pub fn new(method: Method, path: &str) -> Self {
        Self {
            repeatable: method == Method::GET,
            method,
            path: path.into(),
            form: String::new(),
            headers: Vec::new(),
            body: None,
            timeout: None,
            answer_limit: limits::ARCHIVE_BYTES,
            hold: None,
        }
    }

    /// Goes in the body of a POST or PUT that has no other, and in the query otherwise.
    pub fn param(mut self, name: &str, value: &str) -> Self {
        form::append(&mut self.form, name, value);
        self
    }

    /// A long parameter, encoded piece by piece so that it is never in memory twice.
    pub(in crate::client) fn long_param(
        mut self,
        name: &str,
        pieces: impl Iterator<Item = String>,
    ) -> Self {
        form::append(&mut self.form, name, "");
        pieces.for_each(|piece| urlencoding::Encoded(piece).append_to(&mut self.form));
        self.form.shrink_to_fit();
        self
    }

    /// Adds `dataId`, `group` and `tenant`.
    pub fn key(self, key: &Key) -> Self {
        self.param("dataId", key.data_id()).param("group", key.group()).namespace(key.namespace())
    }

    /// Adds `tenant`, unless the namespace is the default one.
    pub fn namespace(self, namespace: &str) -> Self {
        if namespace.is_empty() { self } else { self.param("tenant", namespace) }
    }

    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    #[cfg(feature = "archive")]
    pub fn body(self, content_type: &'static str, bytes: Vec<u8>) -> Self {
        Self { body: Some((content_type, bytes)), ..self }
    }

    /// How long the server may take to answer, if that is longer than the client's timeout.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// It may be sent again even if a server may have acted on it. A GET is so from the start.
    pub fn repeatable(self) -> Self {
        Self { repeatable: true, ..self }
    }

    pub(in crate::client) fn answer_limit(self, bytes: usize) -> Self {
        Self { answer_limit: bytes, ..self }
    }

    /// The server may hold it this long. Its failure says little, since proxies cut idle requests.
    pub(in crate::client) fn held(self, hold: Duration) -> Self {
        Self { hold: Some(hold), ..self }
    }

    pub(super) fn send(
        &self,
        agent: &Agent,
        server: &Server,
        timeout: Duration,
        more_headers: &[(&'static str, String)],
    ) -> Result<Response, Failure> {
        let (query, body) = match (&self.body, &self.method) {
            (Some((content_type, bytes)), _) => (&*self.form, Some((*content_type, &**bytes))),
            (None, &Method::POST | &Method::PUT) => {
                let content_type = "application/x-www-form-urlencoded;charset=UTF-8";
                ("", Some((content_type, self.form.as_bytes())))
            }
            (None, _) => (&*self.form, None),
        };
        let separator = if query.is_empty() { "" } else { "?" };
        let url = format!("{}{}{separator}{query}", server.url, self.path);
        let mut head = http::Request::builder().method(&self.method).uri(url);
        for (name, value) in self.headers.iter().chain(more_headers) {
            head = head.header(*name, value);
        }

        let upload = transfer_time(body.map_or(0, |(_, bytes)| bytes.len()));
        let patience = self.timeout.unwrap_or_default().max(timeout);
        let answer = patience + self.hold.unwrap_or_default() + (upload / 16).min(LONGEST_DRAIN);
        let deadlines = Deadlines { timeout, upload, answer, resolves: server.needs_lookup };
        let sent = match body {
            Some((content_type, bytes)) => {
                deadlines.run(agent, head.header("Content-Type", content_type).body(bytes))
            }
            None => deadlines.run(agent, head.body(())),
        };
        let received = sent.and_then(|response| self.receive(response, patience));
        received.map_err(|cause| Failure::of_transport(server, &cause))
    }

    fn receive(
        &self,
        response: http::Response<ureq::Body>,
        patience: Duration,
    ) -> Result<Response, ureq::Error> {
        let (head, source) = response.into_parts();
        let announced = source.content_length().unwrap_or_default();
        let mut body = Vec::with_capacity(announced.min(limits::CONTENT_BYTES as u64) as usize);
        let (mut source, started) = (source.into_reader(), Instant::now());
        let mut chunk = [0; 16 << 10];
        loop {
            let count = source.read(&mut chunk)?;
            if count == 0 {
                return Ok(Response { status: head.status, headers: head.headers, body });
            }
            body.extend_from_slice(&chunk[..count]);
            if body.len() > self.answer_limit {
                return Err(ureq::Error::BodyExceedsLimit(self.answer_limit as u64));
            }
            if started.elapsed() > patience + transfer_time(body.len()) {
                return Err(ureq::Error::Timeout(Timeout::RecvBody));
            }
        }
    }
}

fn transfer_time(bytes: usize) -> Duration {
    Duration::from_secs_f64(bytes as f64 / SLOWEST_BYTES_PER_SECOND)
}

struct Deadlines {
    timeout: Duration,
    upload: Duration,
    answer: Duration,
    resolves: bool,
}

impl Deadlines {
    fn run(
        &self,
        agent: &Agent,
        request: http::Result<http::Request<impl ureq::AsSendBody>>,
    ) -> Result<http::Response<ureq::Body>, ureq::Error> {
        let request = agent
            .ureq
            .configure_request(request?)
            // A limit on the look-up costs a thread per request, which an IP address can spare.
            .timeout_resolve(self.resolves.then_some(self.timeout))
            .timeout_connect(Some(self.timeout))
            .timeout_per_write(Some(self.timeout))
            .timeout_send_body(Some(self.timeout + self.upload))
            .timeout_recv_response(Some(self.answer))
            .timeout_per_read(Some(self.answer));
        agent.ureq.run(request.build())
    }
}

/// A server's whole answer.
pub(crate) struct Response {
    pub(super) status: http::StatusCode,
    headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Response {
    /// A header's value, unless it is empty.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok().filter(|value| !value.is_empty())
    }

    pub(in crate::client) fn is_web_page(&self) -> bool {
        self.header("Content-Type").is_some_and(|media| media.starts_with("text/html"))
    }
}

/// An error from one server, with what it means for trying again.
#[derive(Clone)]
pub(super) struct Failure {
    pub error: Error,
    /// The server may have acted on the request.
    pub maybe_done: bool,
    /// The connection ended early, as a pooled one does when the server has just closed it.
    pub cut: bool,
}

impl Failure {
    /// The server answered, and did not act.
    pub fn declined(error: Error) -> Self {
        Self { error, maybe_done: false, cut: false }
    }

    /// What came back is not an answer of this protocol.
    pub fn unusable(server: &Server, cause: String) -> Self {
        let error = Error::Unreachable { server: server.url.clone(), cause };
        Self { error, maybe_done: true, cut: false }
    }

    fn of_transport(server: &Server, cause: &ureq::Error) -> Self {
        use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};

        let (text, maybe_done, cut) = match cause {
            ureq::Error::Io(cause) => {
                let kind = cause.kind();
                let cut = matches!(
                    kind,
                    BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof
                );
                // A refused connection and a failed look-up come before anything is sent.
                let unsent = kind == io::ErrorKind::ConnectionRefused
                    || cause.to_string().starts_with("failed to lookup address");
                (cause.to_string(), !unsent, cut)
            }
            ureq::Error::Timeout(Timeout::Resolve | Timeout::Connect)
            | ureq::Error::HostNotFound => (cause.to_string(), false, false),
            _ => (cause.to_string(), true, false),
        };
        Self { maybe_done, cut, ..Self::unusable(server, text) }
    }
}
