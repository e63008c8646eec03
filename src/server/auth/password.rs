//! Slow hashes, and the count of failed logins.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use argon2::{Algorithm, Argon2, Params, PasswordHasher, PasswordVerifier, Version};

use super::random;
use crate::locks::Unpoisoned;
use crate::server::error::{Error, Result};

pub(super) const MAX_PASSWORD_BYTES: usize = 1024;
const MAX_FAILURES: u32 = 10;
const WINDOW: Duration = Duration::from_secs(60);
const MAX_SOURCES: usize = 20_000;

/// Argon2id with 7 MiB and five passes, a cost that a small box can spare.
pub(crate) fn hash(password: &str) -> Result<String> {
    if password.trim().is_empty() || password.len() > MAX_PASSWORD_BYTES {
        return Err(Error::malformed(format_args!(
            "a password has 1 to {MAX_PASSWORD_BYTES} bytes"
        )));
    }
    let failed = |cause: &dyn std::fmt::Display| {
        Error::Unavailable(format!("cannot hash a password: {cause}"))
    };
    let params = Params::new(7 * 1024, 5, 1, None).map_err(|cause| failed(&cause))?;
    let hasher = Argon2::new(Algorithm::Argon2id, Version::V0x13, params);
    let hash = hasher.hash_password_with_salt(password.as_bytes(), &random::<16>()?);
    Ok(hash.map_err(|cause| failed(&cause))?.to_string())
}

/// Takes as long without a hash, so that timing does not tell which users exist.
pub(super) fn verify(password: &str, stored: Option<&str>) -> bool {
    match stored {
        Some(stored) => Argon2::default().verify_password(password.as_bytes(), stored).is_ok(),
        None => {
            let _ = std::hint::black_box(hash(password));
            false
        }
    }
}

/// Failures of each source, with the time of the first.
#[derive(Default)]
pub(super) struct Throttle(Mutex<HashMap<IpAddr, (Instant, u32)>>);

impl Throttle {
    pub fn check(&self, source: IpAddr) -> Result<()> {
        match self.0.lock().unpoisoned().get(&network(source)) {
            Some(&(since, failures)) if failures >= MAX_FAILURES && since.elapsed() < WINDOW => {
                Err(Error::Throttled)
            }
            _ => Ok(()),
        }
    }

    pub fn fail(&self, source: IpAddr) {
        let mut sources = self.0.lock().unpoisoned();
        // Only as many sources can fail within the window as hashes fit in it, so this frees room.
        if sources.len() >= MAX_SOURCES {
            sources.retain(|_, (since, _)| since.elapsed() < WINDOW);
        }
        let (since, failures) = sources.entry(network(source)).or_insert((Instant::now(), 0));
        if since.elapsed() >= WINDOW {
            (*since, *failures) = (Instant::now(), 0);
        }
        *failures += 1;
        if *failures == MAX_FAILURES {
            log::warn!(
                "{MAX_FAILURES} failed logins from {source}; refusing its passwords for a while"
            );
        }
    }
}

/// One IPv6 host has a whole /64 to choose addresses from.
fn network(source: IpAddr) -> IpAddr {
    match source {
        IpAddr::V4(_) => source,
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
    }
}
