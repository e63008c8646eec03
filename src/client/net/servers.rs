//! The list of servers, given or looked up, and which of them is in use.

use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ureq::http::Uri;

use super::agent::{Agent, needs_tls_feature};
use super::request::{Method, Request};
use super::status_codes;
use crate::client::{Error, spawn};
use crate::locks::Unpoisoned;
use crate::protocol::{Invalid, form};

const USUAL_CONTEXT: &str = "/nacos";
const LOOK_UP_EVERY: Duration = Duration::from_secs(30);

#[derive(PartialEq)]
pub(super) struct Server {
    /// Up to and including the context path.
    pub url: String,
    pub needs_lookup: bool,
    host: String,
    authority: String,
    path: String,
}

impl Server {
    fn parse(address: &str, default_port: u16, default_path: &str) -> Result<Self, Error> {
        if address.contains('@') {
            let cause = "a server address cannot hold a user name or password; give them apart";
            return Err(Error::Setup(cause.into()));
        }
        let invalid = || {
            let rule = "use host, host:port or an http or https URL";
            Error::Setup(Invalid::value("server address", address, rule).to_string())
        };
        let is_url = address.contains("://");
        let url = if is_url { address.to_owned() } else { format!("http://{address}") };
        let uri: Uri = url.parse().map_err(|_| invalid())?;
        let (Some(scheme @ ("http" | "https")), Some(host), Some(authority), None) =
            (uri.scheme_str(), uri.host(), uri.authority(), uri.query())
        else {
            return Err(invalid());
        };
        if scheme == "https" && !cfg!(feature = "tls") {
            return Err(needs_tls_feature(address));
        }
        let authority = match uri.port_u16() {
            None if authority != host || host.is_empty() => return Err(invalid()),
            None if !is_url => format!("{host}:{default_port}"),
            _ => authority.to_string(),
        };
        let path = if uri.path() == "/" { default_path } else { uri.path() };
        let path = match path.trim_matches('/') {
            "" => String::new(),
            path => format!("/{path}"),
        };
        let url = format!("{scheme}://{authority}{path}");
        if host.is_empty() || url.parse::<Uri>().is_err() {
            return Err(invalid());
        }
        let needs_lookup = host.trim_matches(['[', ']']).parse::<IpAddr>().is_err();
        Ok(Self { url, needs_lookup, host: host.into(), authority, path })
    }
}

fn parse_list(list: &str, context_path: &str) -> Result<Vec<Arc<Server>>, Error> {
    let addresses = list.split([',', '\n']).map(str::trim).filter(|address| !address.is_empty());
    let servers = addresses.map(|address| Server::parse(address, 8848, context_path).map(Arc::new));
    let servers: Vec<_> = servers.collect::<Result<_, _>>()?;
    if servers.is_empty() {
        return Err(Error::Setup("the list of servers is empty".into()));
    }
    Ok(servers)
}

/// What keeps one set of servers' files apart from another's.
#[derive(Clone)]
pub(in crate::client) struct Identity {
    /// The name that the Java client gives to these servers.
    pub name: String,
    /// What that name leaves out; empty in the usual case.
    pub rest: String,
}

pub(in crate::client) struct Servers {
    identity: Identity,
    endpoint: Option<Arc<Endpoint>>,
    ring: Arc<Mutex<Ring>>,
}

#[derive(Default)]
struct Ring {
    /// The one in use comes first.
    servers: Vec<Arc<Server>>,
    looked_up: Option<Instant>,
}

impl Ring {
    /// Shuffles, so that clients spread over a cluster, but stays with the server in use.
    fn replace(&mut self, mut servers: Vec<Arc<Server>>) {
        fastrand::shuffle(&mut servers);
        servers.sort_by_key(|server| Some(server) != self.servers.first());
        self.servers = servers;
    }
}

struct Endpoint {
    server: Server,
    context_path: String,
}

impl Endpoint {
    fn look_up(&self, agent: &Agent, timeout: Duration) -> Result<Vec<Arc<Server>>, Error> {
        let request = Request::new(Method::GET, "").answer_limit(1 << 20);
        let answer = request.send(agent, &self.server, timeout, &[]).map_err(|f| f.error)?;
        let servers = if answer.status == 200 {
            parse_list(&String::from_utf8_lossy(&answer.body), &self.context_path)
        } else {
            Err(status_codes::failure(&self.server, &Method::GET, &answer).error)
        };
        let server = self.server.url.clone();
        servers.map_err(|error| Error::Unreachable { server, cause: error.to_string() })
    }
}

impl Servers {
    pub fn listed(list: &str, context_path: &str) -> Result<Self, Error> {
        let servers = parse_list(list, context_path)?;
        let names: Vec<_> = servers.iter().map(|s| s.authority.replace(':', "_")).collect();
        let paths = servers.iter().map(|server| &server.path);
        let identity = Identity {
            name: format!("fixed-{}", names.join("-")),
            rest: paths.filter(|path| *path != USUAL_CONTEXT).map(|p| format!("{p}/")).collect(),
        };
        let mut ring = Ring::default();
        ring.replace(servers);
        Ok(Self { identity, endpoint: None, ring: Arc::new(ring.into()) })
    }

    pub fn from_endpoint(
        address: &str,
        context_path: &str,
        namespace: &str,
    ) -> Result<Self, Error> {
        let mut server = Server::parse(address.trim(), 8080, "/nacos/serverlist")?;
        let identity =
            Identity { name: server.host.clone(), rest: format!("{} {context_path}", server.url) };
        if !namespace.is_empty() {
            let mut query = String::new();
            form::append(&mut query, "namespace", namespace);
            server.url = format!("{}?{query}", server.url);
        }
        let endpoint = Endpoint { server, context_path: context_path.into() };
        Ok(Self { identity, endpoint: Some(endpoint.into()), ring: Arc::default() })
    }

    pub fn identity(&self) -> Identity {
        self.identity.clone()
    }

    /// The URL of the server in use, or of the address server until it has answered.
    pub(super) fn in_use(&self) -> String {
        let first = self.ring.lock().unpoisoned().servers.first().map(|server| server.url.clone());
        first.or_else(|| Some(self.endpoint.as_ref()?.server.url.clone())).unwrap_or_default()
    }

    /// The servers in the order in which to try them; never none.
    pub(super) fn to_try(
        &self,
        agent: &Agent,
        timeout: Duration,
    ) -> Result<Vec<Arc<Server>>, Error> {
        let mut ring = self.ring.lock().unpoisoned();
        let Some(endpoint) = &self.endpoint else { return Ok(ring.servers.clone()) };
        if ring.servers.is_empty() {
            drop(ring);
            let servers = endpoint.look_up(agent, timeout)?;
            ring = self.ring.lock().unpoisoned();
            ring.replace(servers);
            ring.looked_up = Some(Instant::now());
        } else if ring.looked_up.is_none_or(|then| then.elapsed() > LOOK_UP_EVERY) {
            ring.looked_up = Some(Instant::now());
            let (endpoint, agent, ring) = (endpoint.clone(), agent.clone(), self.ring.clone());
            // The list that we have serves meanwhile, and also if this fails.
            let _ = spawn("lookup", move || match endpoint.look_up(&agent, timeout) {
                Ok(servers) => ring.lock().unpoisoned().replace(servers),
                Err(error) => log::debug!("keeping the list of servers: {error}"),
            });
        }
        Ok(ring.servers.clone())
    }

    /// Moves on from a server that failed, unless another call has done so already.
    pub(super) fn pass_over(&self, failed: &Arc<Server>) {
        let mut ring = self.ring.lock().unpoisoned();
        if ring.servers.first() == Some(failed) {
            ring.servers.rotate_left(1);
        }
    }

    /// When every server fails, the address server may know of others.
    pub(super) fn doubt_list(&self) {
        let mut ring = self.ring.lock().unpoisoned();
        ring.looked_up.take_if(|then| then.elapsed() > Duration::from_secs(1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_get_their_defaults() {
        for (address, url) in [
            ("a", "http://a:8848/nacos"),
            ("a:1", "http://a:1/nacos"),
            ("[::1]", "http://[::1]:8848/nacos"),
            ("HTTP://a", "http://a/nacos"),
            ("http://a:1/", "http://a:1/nacos"),
            ("a:1/conf/x/", "http://a:1/conf/x"),
        ] {
            assert_eq!(Server::parse(address, 8848, "nacos").unwrap().url, url);
        }
        for bad in ["a:b", "a:70000", "ftp://a", "http://", ":1", "a b", "a?x=1", "::1", "u:p@a"] {
            assert!(Server::parse(bad, 8848, "nacos").is_err(), "{bad}");
        }
    }

    #[test]
    fn servers_are_named_as_the_java_client_names_them() {
        let identity = Servers::listed("a:8848, b,http://c", "/nacos").unwrap().identity();
        assert_eq!((&*identity.name, &*identity.rest), ("fixed-a_8848-b_8848-c", ""));
    }
}
