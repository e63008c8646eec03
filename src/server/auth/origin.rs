//! Where a request comes from, and whether an open server may take it.

use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use crate::protocol::Invalid;
use crate::server::error::{Error, Result};
use crate::server::exchange::Request;

const FORWARDING_HEADERS: [&str; 6] =
    ["X-Forwarded-For", "X-Real-IP", "Forwarded", "X-Forwarded-Host", "X-Forwarded-Proto", "Via"];

/// An address, or a range of them such as `10.0.0.0/8`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Network {
    /// IPv4 addresses are mapped into IPv6.
    address: u128,
    host_bits: u32,
}

impl Network {
    fn contains(self, address: IpAddr) -> bool {
        (Self::from(address).address ^ self.address).unbounded_shr(self.host_bits) == 0
    }
}

impl From<IpAddr> for Network {
    fn from(address: IpAddr) -> Self {
        let address = match address {
            IpAddr::V4(address) => address.to_ipv6_mapped(),
            IpAddr::V6(address) => address,
        };
        Self { address: address.to_bits(), host_bits: 0 }
    }
}

impl FromStr for Network {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parse = || {
            let (address, prefix) =
                text.split_once('/').map_or((text, None), |(a, p)| (a, Some(p)));
            let address: IpAddr = address.parse().ok()?;
            let bits: u32 = if address.is_ipv4() { 32 } else { 128 };
            let host_bits =
                prefix.map_or(Some(0), |prefix| bits.checked_sub(prefix.parse().ok()?))?;
            Some(Self { host_bits, ..address.into() })
        };
        parse().ok_or_else(|| Invalid::value("network", text, "use an address or address/prefix"))
    }
}

/// The rightmost address on the request's way that is not a trusted proxy.
pub(crate) fn client_address(request: &dyn Request, proxies: &[Network]) -> IpAddr {
    let is_trusted =
        |address: IpAddr| address.is_loopback() || proxies.iter().any(|net| net.contains(address));
    let mut client = request.peer().to_canonical();
    let header =
        ["X-Forwarded-For", "X-Real-IP"].into_iter().find(|name| request.header(name).is_some());
    let Some(header) = header else { return client };
    let lines: Vec<&str> = request.headers(header).collect();
    for hop in lines.iter().rev().flat_map(|line| line.rsplit(',')).map(str::trim) {
        match hop.parse().or_else(|_| hop.parse().map(|with_port: SocketAddr| with_port.ip())) {
            Ok(address) if is_trusted(client) => client = IpAddr::to_canonical(&address),
            _ => break,
        }
    }
    client
}

/// Without access control, any page that the user visits could otherwise write configs.
pub(crate) fn refuse_cross_site(request: &dyn Request) -> Result<()> {
    let is_foreign = match (request.header("Sec-Fetch-Site"), request.header("Origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => {
            origin.split_once("://").map(|(_, host)| host) != request.header("Host")
        }
        (None, None) => false,
    };
    if is_foreign {
        return Err(Error::Forbidden(
            "cross-site requests are refused while access control is off".into(),
        ));
    }
    Ok(())
}

/// A server that is open only because it listens on loopback must not be opened further by a local
/// proxy, or by a name that a web page has pointed at 127.0.0.1.
pub(crate) fn refuse_remote(request: &dyn Request) -> Result<()> {
    let cause = if !request.header("Host").is_none_or(is_local_host) {
        "the Host header does not name this machine's loopback"
    } else if FORWARDING_HEADERS.iter().any(|name| request.header(name).is_some()) {
        "the request was forwarded by a proxy"
    } else {
        return Ok(());
    };
    Err(Error::Forbidden(format!(
        "{cause}, and access control is off; start the server with --auth on, or --auth off to allow this"
    )))
}

fn is_local_host(host: &str) -> bool {
    let without_port =
        host.rsplit_once(':').filter(|(_, port)| port.bytes().all(|b| b.is_ascii_digit()));
    let name = without_port.map_or(host, |(name, _)| name).trim_matches(['[', ']']);
    name.parse().is_ok_and(|address: IpAddr| address.to_canonical().is_loopback())
        || name.eq_ignore_ascii_case("localhost")
}
