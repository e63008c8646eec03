//! Some servers ignore a write's audience or precondition, overwrite the config for everyone, and
//! answer `true`. Such writes are preceded, once per client, by a question that exposes them.

use std::sync::OnceLock;

use serde::Deserialize;

use super::{Error, Method, Request, Shared};
use crate::Key;
use crate::protocol::wire;

#[derive(Default)]
pub(super) struct Abilities {
    variants: OnceLock<bool>,
    compare_and_set: OnceLock<bool>,
}

#[derive(Deserialize)]
struct State {
    version: String,
    /// Only tinacos names itself. Its version is not a Nacos version.
    product: Option<String>,
}

impl Shared {
    /// r-nacos has no betas, tags or compare-and-set. It takes a query for a beta as a plain get.
    pub(super) fn require_variants(&self, key: &Key) -> Result<(), Error> {
        let missing = "betas, tags and compare-and-set";
        require(&self.abilities.variants, missing, || {
            let request = Request::new(Method::GET, wire::CONFIGS).key(key).param("beta", "true");
            match self.transport.call(&request) {
                Ok(answer) => Ok(answer.header(wire::CONTENT_MD5).is_none()),
                Err(error) if error.is_absence() => Ok(false),
                // An account may be allowed to write and not to read.
                Err(error) if error.is_lack_of_permission() => Ok(true),
                Err(error) => Err(error),
            }
        })
    }

    /// Nacos reads `casMd5` since 2.3.
    pub(super) fn require_compare_and_set(&self) -> Result<(), Error> {
        require(&self.abilities.compare_and_set, "compare-and-set", || {
            let request = Request::new(Method::GET, "/v1/console/server/state");
            let state = match self.transport.call(&request) {
                Ok(answer) => serde_json::from_slice::<State>(&answer.body).ok(),
                Err(Error::Forbidden { .. } | Error::Server { status: 404, .. }) => None,
                Err(error) => return Err(error),
            };
            let too_old = ["1.", "2.0.", "2.1.", "2.2."];
            let nacos = state.filter(|state| state.product.is_none());
            Ok(!nacos.is_some_and(|state| too_old.iter().any(|v| state.version.starts_with(v))))
        })
    }
}

fn require(
    known: &OnceLock<bool>,
    what: &str,
    ask: impl FnOnce() -> Result<bool, Error>,
) -> Result<(), Error> {
    let able = known.get().copied().map_or_else(ask, Ok)?;
    if *known.get_or_init(|| able) {
        return Ok(());
    }
    Err(Error::Unsupported(format!("this server ignores {what}, so nothing was written")))
}
