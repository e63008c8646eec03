//! Access control: recognising callers by token or password.

pub(crate) mod accounts;
mod first_start;
pub(crate) mod origin;
pub(crate) mod password;
pub(crate) mod permission;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use blake2::Blake2bMac;
use blake2::digest::consts::U32;
use blake2::digest::{KeyInit, Mac};

pub(crate) use self::first_start::{ensure_admin, secret};
use self::password::Throttle;
pub(crate) use self::permission::{Action, Caller};
use super::catalog::Catalog;
use super::error::{Error, Result};
use super::store::now_millis;

/// How far the clocks of a cluster's nodes may differ, in milliseconds.
const CLOCK_SKEW: u64 = 300_000;

type Signer = Blake2bMac<U32>;

pub(crate) struct Auth {
    catalog: Arc<Catalog>,
    signer: Signer,
    pub token_ttl: Duration,
    throttle: Throttle,
}

/// A name and password that only the slow hash can judge.
pub(crate) struct Attempt {
    name: String,
    password: String,
    source: IpAddr,
    /// Whether it has already been counted as a failure.
    counted: bool,
}

/// Nacos's words for missing or wrong credentials.
pub(crate) fn unknown_user() -> Error {
    Error::Forbidden("unknown user!".into())
}

impl Auth {
    pub fn new(catalog: Arc<Catalog>, token_ttl: Duration) -> Result<Self> {
        let signer = Signer::new_from_slice(&secret(&catalog, "signing key")?)
            .map_err(|cause| Error::Damaged(format!("the signing key: {cause}")))?;
        Ok(Self { catalog, signer, token_ttl, throttle: Throttle::default() })
    }

    /// A keyed digest. The first part says what it is for, and none but the last may hold a 0.
    fn digest(&self, parts: &[&[u8]]) -> Signer {
        let add = |signer: Signer, part| signer.chain_update(part).chain_update([0]);
        parts.iter().fold(self.signer.clone(), add)
    }

    /// Covers the password's hash, so a token ends with the password or the user.
    fn token_digest(&self, caller: &Caller, expiry: &[u8; 8]) -> Signer {
        let hash = caller.user().map_or("", |user| &user.hash);
        self.digest(&[
            b"token",
            caller.name().unwrap_or_default().as_bytes(),
            hash.as_bytes(),
            expiry,
        ])
    }

    fn latest_expiry(&self) -> u64 {
        now_millis().saturating_add(self.token_ttl.as_millis().try_into().unwrap_or(u64::MAX))
    }

    /// The expiry, the digest and the name, in URL-safe base64.
    pub fn issue(&self, caller: &Caller) -> String {
        let expiry = self.latest_expiry().to_be_bytes();
        let digest = self.token_digest(caller, &expiry).finalize().into_bytes();
        let name = caller.name().unwrap_or_default().as_bytes();
        URL_SAFE_NO_PAD.encode([&expiry, &digest[..], name].concat())
    }

    pub fn by_token(&self, token: &str) -> Result<Caller> {
        let verify = || {
            let bytes = URL_SAFE_NO_PAD.decode(token).ok()?;
            let (expiry, rest) = bytes.split_first_chunk()?;
            let (digest, name) = rest.split_at_checked(32)?;
            let caller = Caller::named(&self.catalog.directory(), str::from_utf8(name).ok()?)?;
            self.token_digest(&caller, expiry).verify_slice(digest).ok()?;
            Some((caller, u64::from_be_bytes(*expiry)))
        };
        let (caller, expiry) = verify().ok_or_else(|| Error::Forbidden("token invalid!".into()))?;
        // A box that boots in 1970 must not take every old token for a good one.
        if !(now_millis()..=self.latest_expiry().saturating_add(CLOCK_SKEW)).contains(&expiry) {
            return Err(Error::Forbidden("token expired!".into()));
        }
        Ok(caller)
    }

    fn password_digest(&self, password: &str) -> Signer {
        self.digest(&[b"password", password.as_bytes()])
    }

    /// Whether `password` is the one that the slow hash confirmed; `None` if it confirmed none yet.
    fn is_confirmed(&self, caller: &Caller, password: &str) -> Option<bool> {
        let confirmed = caller.user()?.confirmed.get()?;
        Some(self.password_digest(password).verify_slice(confirmed).is_ok())
    }

    /// Recognises a password that was right before, as some SDKs send it with every request.
    pub fn by_password(
        &self,
        name: &str,
        password: &str,
        source: IpAddr,
    ) -> Result<Result<Caller, Attempt>> {
        self.throttle.check(source)?;
        if name.len().max(password.len()) > password::MAX_PASSWORD_BYTES {
            return Err(unknown_user());
        }
        let caller = Caller::named(&self.catalog.directory(), name).unwrap_or_default();
        let is_right = self.is_confirmed(&caller, password);
        match is_right {
            Some(true) => return Ok(Ok(caller)),
            // Counted now, or guesses could be tried here faster than the hashes count them.
            Some(false) => self.throttle.fail(source),
            None => {}
        }
        Ok(Err(Attempt {
            name: name.into(),
            password: password.into(),
            source,
            counted: is_right.is_some(),
        }))
    }

    /// Takes tens of milliseconds, so one thread of its own does it.
    pub fn judge(&self, Attempt { name, password, source, counted }: Attempt) -> Result<Caller> {
        if !counted {
            self.throttle.check(source)?;
        }
        let caller = Caller::named(&self.catalog.directory(), &name).unwrap_or_default();
        let stored = caller.user().map(|user| user.hash.as_str());
        // A fleet that logs in at once with one account needs one hash.
        if self.is_confirmed(&caller, &password) != Some(true)
            && !password::verify(&password, stored)
        {
            if !counted {
                self.throttle.fail(source);
            }
            return Err(unknown_user());
        }
        if let Some(user) = caller.user() {
            user.confirmed
                .get_or_init(|| self.password_digest(&password).finalize().into_bytes().into());
        }
        Ok(caller)
    }
}

fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Error::Unavailable(format!("no random bytes: {cause}")))?;
    Ok(bytes)
}
