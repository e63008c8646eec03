//! What the client has learnt about its servers from their answers, and from their silence.

use std::time::{Duration, Instant};

use crate::client::Error;

/// A call that took this long to fail is one that later gets should be spared.
const SLOW_FAILURE: Duration = Duration::from_millis(100);
/// After this long without a new failure, a get tries the servers itself again.
const OUTAGE_REMEMBERED: Duration = Duration::from_secs(10);
const PROBE_EVERY: Duration = Duration::from_secs(1);

/// How a client's latest calls and polls went.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Status {
    /// Whether a server answered the latest of them. False before the first.
    pub up: bool,
    /// The server in use.
    pub server: String,
    /// When a server last answered. While a poll is held, that can be a whole hold ago.
    pub last_answer: Option<Instant>,
    /// Why the servers count as down, if they do.
    pub problem: Option<Error>,
}

#[derive(Default)]
pub(super) struct Link {
    last_answer: Option<Instant>,
    outage: Option<Outage>,
    /// The furthest that this client has seen of a cluster's store.
    revision: Option<(String, u64)>,
}

struct Outage {
    error: Error,
    slow: bool,
    seen: Instant,
    probed: Instant,
}

impl Link {
    pub fn answered(&mut self) {
        self.last_answer = Some(Instant::now());
        self.outage = None;
    }

    pub fn failed(&mut self, error: &Error, began: Instant) {
        // Other calls get through, so the trouble is with this one alone.
        if self.last_answer.is_some_and(|answered| answered > began) {
            return;
        }
        let seen = Instant::now();
        let slow = seen - began > SLOW_FAILURE && matches!(error, Error::Unreachable { .. });
        let probed = self.outage.as_ref().map_or(seen, |outage| outage.probed);
        self.outage = Some(Outage { error: error.clone(), slow, seen, probed });
    }

    /// The outage that a get would only wait out again, and whether to look for its end now.
    ///
    /// Servers that fail at once cost nothing to try, so they are always tried.
    pub fn known_outage(&mut self) -> Option<(Error, bool)> {
        let outage = self.outage.as_mut()?;
        if !outage.slow || outage.seen.elapsed() > OUTAGE_REMEMBERED {
            return None;
        }
        let probe_is_due = outage.probed.elapsed() > PROBE_EVERY;
        if probe_is_due {
            outage.probed = Instant::now();
        }
        Some((outage.error.clone(), probe_is_due))
    }

    pub fn status(&self, server: String) -> Status {
        let problem = self.outage.as_ref().map(|outage| outage.error.clone());
        let up = problem.is_none() && self.last_answer.is_some();
        Status { up, server, last_answer: self.last_answer, problem }
    }

    pub fn revision_header(&self) -> Option<String> {
        self.revision.as_ref().map(|(store, revision)| format!("{store}:{revision}"))
    }

    pub fn note_revision(&mut self, header: &str) {
        let Some((store, revision)) = header.rsplit_once(':') else { return };
        let Ok(revision) = revision.parse::<u64>() else { return };
        match &mut self.revision {
            Some((known, furthest)) if known == store => *furthest = revision.max(*furthest),
            other => *other = Some((store.into(), revision)),
        }
    }
}
