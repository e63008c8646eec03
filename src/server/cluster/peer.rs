//! Another node, as this one calls it.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crossbeam_channel::Sender;
use serde::de::DeserializeOwned;

use super::{DATA_CHANGE, SECRET_HEADER};
use crate::client::{self, Client, Method, Request};
use crate::server::error::{Error, Result};
use crate::server::threads;

const TIMEOUT: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Its thread ends when the last clone is dropped.
#[derive(Clone)]
pub(super) struct Peer {
    client: Client,
    secret: Arc<str>,
    /// Holds one nudge, so that any number of commits during a call cost one more.
    nudges: Sender<()>,
}

impl Peer {
    pub fn start(settings: client::Builder, secret: Arc<str>) -> Result<Self> {
        let client = settings.without_files().timeout(TIMEOUT).build();
        let client = client.map_err(|error| Error::Settings(error.to_string()))?;
        let (nudges, waiting) = crossbeam_channel::bounded(1);
        let (caller, nudge) = (
            client.clone(),
            Request::new(Method::GET, DATA_CHANGE).header(SECRET_HEADER, &*secret),
        );
        threads::spawn("nudge", move || {
            let mut pause = FIRST_PAUSE;
            // A lost nudge is not repeated: the peer reads every second by itself.
            for () in waiting {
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
        Ok(Self { client, secret, nudges })
    }

    pub fn nudge(&self) {
        let _ = self.nudges.try_send(());
    }

    pub fn ask<T: DeserializeOwned>(&self, request: Request) -> Option<T> {
        let response = self.client.call(&request.header(SECRET_HEADER, &*self.secret));
        let response =
            response.inspect_err(|error| log::warn!("cannot ask another node: {error}")).ok()?;
        serde_json::from_slice(&response.body).ok()
    }
}
