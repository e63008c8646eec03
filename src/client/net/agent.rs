//! ureq's settings, and connections that can be cut from another thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ureq::config::{Config, ConfigBuilder};
use ureq::typestate::AgentScope;

use crate::client::Error;

/// How many gets a shard makes at once, and so how many connections are worth keeping.
pub(in crate::client) const PARALLEL_GETS: usize = 8;

/// A pool of connections.
#[derive(Clone)]
pub(in crate::client) struct Agent {
    pub(super) ureq: ureq::Agent,
    shut_down: Arc<AtomicBool>,
}

impl Agent {
    pub(super) fn new(config: Config) -> Self {
        Self { ureq: config.into(), shut_down: Arc::default() }
    }

    /// Fails the requests in flight and all later ones.
    pub fn shutdown(&self) {
        self.shut_down.store(true, Ordering::SeqCst);
        self.ureq.clone().shutdown();
    }

    /// If so, a failed request says nothing about the server.
    pub(super) fn is_shut_down(&self) -> bool {
        self.shut_down.load(Ordering::SeqCst)
    }
}

/// How connections reach the servers.
#[derive(Clone, Default)]
pub(in crate::client) struct Route {
    pub proxy: Option<String>,
    pub ca_certificate: Option<Vec<u8>>,
}

pub(in crate::client) fn agent_config(route: &Route) -> Result<Config, Error> {
    // The URL is not quoted, since it may hold a password.
    let proxy = route.proxy.as_deref().map(|url| {
        let proxy = ureq::Proxy::new(url).ok();
        let usable = [ureq::ProxyProtocol::Http, ureq::ProxyProtocol::Https];
        let proxy = proxy.filter(|proxy| usable.contains(&proxy.protocol()));
        proxy.ok_or_else(|| Error::Setup("invalid proxy: use http://host:port".into()))
    });
    let config = Config::builder()
        .proxy(proxy.transpose()?)
        .http_status_as_error(false)
        .max_redirects(0)
        .user_agent(concat!("tinacos/", env!("CARGO_PKG_VERSION")))
        .input_buffer_size(32 << 10)
        .output_buffer_size(32 << 10)
        .max_response_header_size(32 << 10)
        .max_idle_connections(2 * PARALLEL_GETS)
        .max_idle_connections_per_host(2 * PARALLEL_GETS);
    Ok(with_tls(config, route.ca_certificate.as_deref())?.build())
}

pub(super) fn needs_tls_feature(what: &str) -> Error {
    Error::Setup(format!("{what} needs TLS: build tinacos with `--features tls`"))
}

#[cfg(not(feature = "tls"))]
fn with_tls(
    config: ConfigBuilder<AgentScope>,
    ca_certificate: Option<&[u8]>,
) -> Result<ConfigBuilder<AgentScope>, Error> {
    ca_certificate.map_or(Ok(config), |_| Err(needs_tls_feature("a CA certificate")))
}

#[cfg(feature = "tls")]
fn with_tls(
    config: ConfigBuilder<AgentScope>,
    ca_certificate: Option<&[u8]>,
) -> Result<ConfigBuilder<AgentScope>, Error> {
    use ureq::tls::{PemItem, RootCerts, TlsConfig};

    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but is small and cross-builds"
    )]
    let provider = rustls::crypto::ring::default_provider();
    let mut tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider.into());
    if let Some(pem) = ca_certificate {
        let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem);
        let roots: Vec<_> = ureq::tls::parse_pem(pem)
            .map_while(Result::ok)
            .filter_map(
                |item| if let PemItem::Certificate(root) = item { Some(root) } else { None },
            )
            .collect();
        if roots.is_empty() {
            return Err(Error::Setup("the CA file holds no PEM certificate".into()));
        }
        tls = tls.root_certs(RootCerts::new_with_certs(&roots));
    }
    Ok(config.tls_config(tls.build()))
}
