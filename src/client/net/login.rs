//! The token, and when to get a new one.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::request::{Failure, Method, Request, Response};
use crate::client::Error;
use crate::locks::Unpoisoned;
use crate::protocol::admin::Login;
use crate::protocol::wire;

/// Keeps a wrong password below the server's limit of ten failures a minute.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(10);
/// A login that failed for any other reason is tried again sooner.
const PAUSE_AFTER_FAULT: Duration = Duration::from_secs(1);

pub(super) struct Session {
    user: String,
    password: String,
    /// Locked during a login, so that a hundred calls make one.
    last: Mutex<Option<Attempt>>,
}

struct Attempt {
    ended: Instant,
    /// For how long this outcome is used without trying again.
    stands: Duration,
    outcome: Result<Pass, Failure>,
}

/// What a login that reached the server gave.
#[derive(Clone)]
pub(super) enum Pass {
    /// The value of the `Authorization` header.
    Bearer(String),
    /// No token. The call goes without one, since a server with access control off may have no
    /// working login; if it is refused, this is why.
    Denied(Error),
}

impl Session {
    pub fn new((user, password): (String, String)) -> Self {
        Self { user, password, last: Mutex::default() }
    }

    /// The pass to send. Logs in through `send` if there is none, or it is near its end.
    pub fn pass(
        &self,
        send: impl FnOnce(&Request) -> Result<Response, Failure>,
    ) -> Result<Pass, Failure> {
        let asked = Instant::now();
        let mut last = self.last.lock().unpoisoned();
        // An attempt that ended while we waited for the lock counts as ours.
        let stands = |last: &&Attempt| last.ended > asked || last.ended.elapsed() < last.stands;
        if let Some(attempt) = last.as_ref().filter(stands) {
            return attempt.outcome.clone();
        }
        let request = Request::new(Method::POST, wire::LOGIN)
            .param("username", &self.user)
            .param("password", &self.password)
            .answer_limit(1 << 20);
        let (stands, outcome) = self.judge(send(&request));
        *last = Some(Attempt { ended: Instant::now(), stands, outcome: outcome.clone() });
        outcome
    }

    fn judge(&self, answer: Result<Response, Failure>) -> (Duration, Result<Pass, Failure>) {
        let denied = |message| Ok(Pass::Denied(Error::Login { user: self.user.clone(), message }));
        let failure = match answer.map(|answer| serde_json::from_slice::<Login>(&answer.body)) {
            Ok(Ok(login)) => {
                let lasts = Duration::from_secs(login.token_ttl.clamp(1, u32::MAX.into()));
                return (lasts * 4 / 5, Ok(Pass::Bearer(format!("Bearer {}", login.access_token))));
            }
            Ok(Err(_)) => return (PAUSE_AFTER_FAULT, denied("the answer has no token".into())),
            Err(failure) => failure,
        };
        match failure.error {
            Error::Forbidden { message, .. } => (PAUSE_AFTER_REFUSAL, denied(message)),
            // The call itself was not sent, and the next server may do better.
            Error::Unreachable { .. } | Error::Server { status: 503, .. } => {
                (Duration::ZERO, Err(Failure { maybe_done: false, ..failure }))
            }
            Error::Server { status: 429, message } => (PAUSE_AFTER_FAULT, denied(message)),
            error => (PAUSE_AFTER_REFUSAL, denied(error.to_string())),
        }
    }

    /// Drops a token that the server refused, unless another call has replaced it already.
    pub fn forget(&self, refused: &str) {
        let is_refused = |last: &mut Attempt| matches!(&last.outcome, Ok(Pass::Bearer(bearer)) if bearer == refused);
        self.last.lock().unpoisoned().take_if(is_refused);
    }
}
