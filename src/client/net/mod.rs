//! Gets a request to a server that answers it: failover, login and the state of the link.

mod agent;
mod link;
mod login;
mod request;
mod servers;
mod status_codes;

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

pub(super) use self::agent::{Agent, PARALLEL_GETS, Route, agent_config};
pub use self::link::Status;
pub(crate) use self::request::{Method, Request, Response};
pub(super) use self::servers::{Identity, Servers};

use self::link::Link;
use self::login::{Pass, Session};
use self::request::Failure;
use self::servers::Server;
use super::Error;
use crate::locks::Unpoisoned;
use crate::protocol::wire;

pub(super) struct Transport {
    servers: Servers,
    agent: Agent,
    timeout: Duration,
    session: Option<Session>,
    link: Mutex<Link>,
}

impl Transport {
    pub fn new(
        servers: Servers,
        config: ureq::config::Config,
        timeout: Duration,
        credentials: Option<(String, String)>,
    ) -> Self {
        let (agent, session) = (Agent::new(config), credentials.map(Session::new));
        Self { servers, agent, timeout, session, link: Mutex::default() }
    }

    /// The connections that ordinary calls share.
    pub fn agent(&self) -> &Agent {
        &self.agent
    }

    /// Connections of their own, which can be shut down without harm to other calls.
    pub fn new_agent(&self) -> Agent {
        Agent::new(self.agent.ureq.config().clone())
    }

    pub fn close(&self) {
        self.agent.shutdown();
    }

    pub fn status(&self) -> Status {
        let server = self.servers.in_use();
        self.link().status(server)
    }

    /// See [`Link::known_outage`].
    pub fn known_outage(&self) -> Option<(Error, bool)> {
        self.link().known_outage()
    }

    /// Counts the servers as down, by a request that was sent at `began`.
    pub fn note_outage(&self, error: &Error, began: Instant) {
        self.servers.doubt_list();
        self.link().failed(error, began);
    }

    fn link(&self) -> MutexGuard<'_, Link> {
        self.link.lock().unpoisoned()
    }

    pub fn call(&self, request: &Request) -> Result<Response, Error> {
        self.exchange(&self.agent, request, Ok)
    }

    /// Tries each server once, until one gives a verdict or an answer that `read` accepts.
    pub fn exchange<T>(
        &self,
        agent: &Agent,
        request: &Request,
        read: impl Fn(Response) -> Result<T, String>,
    ) -> Result<T, Error> {
        let silent_since = Cell::new(Instant::now());
        let outcome = self.try_servers(agent, request, |answer| {
            let read = read(answer);
            // A slow download of damaged content must not make other gets give up unasked.
            silent_since.set(Instant::now());
            read
        });
        match &outcome {
            Err(_) if agent.is_shut_down() => {}
            Err(error @ Error::Unreachable { .. }) if request.hold.is_none() => {
                self.note_outage(error, silent_since.get());
            }
            Err(error) if error.is_outage() => {}
            _ => self.link().answered(),
        }
        outcome
    }

    fn try_servers<T>(
        &self,
        agent: &Agent,
        request: &Request,
        read: impl Fn(Response) -> Result<T, String>,
    ) -> Result<T, Error> {
        let mut servers = self.servers.to_try(&self.agent, self.timeout)?.into_iter().peekable();
        // A hold is not repeated: the shard follows a failed one with a quick poll.
        let may_repeat = request.repeatable && request.hold.is_none();
        while let Some(server) = servers.next() {
            let attempt = || {
                let answer = self.send_as_user(agent, &server, request)?;
                read(answer).map_err(|cause| Failure::unusable(&server, cause))
            };
            let outcome = match attempt() {
                Err(failure) if failure.cut && may_repeat => attempt(),
                outcome => outcome,
            };
            let failure = match outcome {
                Ok(value) => return Ok(value),
                Err(failure) => failure,
            };
            if !failure.error.is_outage() || request.hold.is_some() || agent.is_shut_down() {
                return Err(failure.error);
            }
            self.servers.pass_over(&server);
            if servers.peek().is_none() || failure.maybe_done && !may_repeat {
                return Err(failure.error);
            }
            log::debug!("trying the next server: {}", failure.error);
        }
        Err(Error::Setup("the list of servers is empty".into()))
    }

    /// Sends with a token if there are credentials, and once more with a new one if it is refused.
    fn send_as_user(
        &self,
        agent: &Agent,
        server: &Server,
        request: &Request,
    ) -> Result<Response, Failure> {
        let Some(session) = &self.session else { return self.send(agent, server, request, None) };
        let mut may_log_in_again = true;
        loop {
            // Not on `agent`: others wait for this login, and a shard's agent may be shut down.
            let pass = session.pass(|login| self.send(&self.agent, server, login, None))?;
            let bearer = if let Pass::Bearer(bearer) = &pass { Some(&**bearer) } else { None };
            let failure = match self.send(agent, server, request, bearer) {
                Err(failure @ Failure { error: Error::Forbidden { .. }, .. }) => failure,
                outcome => return outcome,
            };
            match pass {
                Pass::Denied(error) => return Err(Failure::declined(error)),
                Pass::Bearer(_) if failure.error.is_lack_of_permission() => return Err(failure),
                Pass::Bearer(bearer) if may_log_in_again => session.forget(&bearer),
                Pass::Bearer(_) => return Err(failure),
            }
            may_log_in_again = false;
        }
    }

    fn send(
        &self,
        agent: &Agent,
        server: &Server,
        request: &Request,
        bearer: Option<&str>,
    ) -> Result<Response, Failure> {
        let revision = self.link().revision_header().map(|revision| (wire::REVISION, revision));
        let bearer = bearer.map(|bearer| ("Authorization", bearer.to_owned()));
        let headers: Vec<_> = revision.into_iter().chain(bearer).collect();
        let answer = request.send(agent, server, self.timeout, &headers)?;
        if let Some(revision) = answer.header(wire::REVISION) {
            self.link().note_revision(revision);
        }
        if answer.status != 200 {
            return Err(status_codes::failure(server, &request.method, &answer));
        }
        Ok(answer)
    }
}
