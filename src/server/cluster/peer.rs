//! Another node, as this one calls it.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crossbeam_channel::Sender;
use serde::de::DeserializeOwned;

use super::{DATA_CHANGE, SECRET_HEADER};
use crate::client::{Client, Method, Request};
use crate::server::catalog::Catalog;
use crate::server::error::Result;
use crate::server::threads;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Its thread ends when the last clone is dropped.
#[derive(Clone)]
pub(super) struct Peer {
    client: Client,
    secret: Arc<str>,
    /// Holds one nudge, so that any number of commits during a call cost one more.
    nudges: Sender<()>,
    /// Our heartbeats in a row at which the database showed it as down.
    pub missed_beats: u32,
}

impl Peer {
    pub fn start(client: Client, secret: Arc<str>, catalog: Arc<Catalog>) -> Result<Self> {
        let (nudges, waiting) = crossbeam_channel::bounded(1);
        let (caller, proof) = (client.clone(), secret.clone());
        threads::spawn("nudge", move || {
            let mut pause = FIRST_PAUSE;
            // A lost nudge is not repeated: the peer reads every second by itself.
            for () in waiting {
                let nudge = Request::new(Method::GET, DATA_CHANGE)
                    .param("revision", &catalog.revision().to_string())
                    .header(SECRET_HEADER, &*proof);
                let Err(error) = caller.call(&nudge) else {
                    pause = FIRST_PAUSE;
                    continue;
                };
                if pause == FIRST_PAUSE {
                    log::warn!("cannot tell another node of a change: {error}");
                }
                thread::sleep(pause);
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        })?;
        Ok(Self { client, secret, nudges, missed_beats: 0 })
    }

    pub fn nudge(&self) {
        let _ = self.nudges.try_send(());
    }

    fn ask<T: DeserializeOwned>(&self, request: Request) -> Result<T, String> {
        let response = self.client.call(&request.header(SECRET_HEADER, &*self.secret));
        let response = response.map_err(|error| error.to_string())?;
        serde_json::from_slice(&response.body).map_err(|error| error.to_string())
    }
}

/// Asks them all at once, so that several silent nodes cost one timeout.
pub(super) fn ask_each<T: DeserializeOwned + Send>(
    peers: &[Peer],
    request: impl Fn() -> Request,
) -> Vec<Result<T, String>> {
    thread::scope(|scope| {
        let calls = peers.iter().map(|peer| {
            let request = request();
            thread::Builder::new().spawn_scoped(scope, move || peer.ask(request))
        });
        let calls: Vec<_> = calls.collect();
        let answers = calls.into_iter().map(|call| call.ok()?.join().ok());
        answers.map(|answer| answer.unwrap_or_else(|| Err("no thread to call it".into()))).collect()
    })
}
