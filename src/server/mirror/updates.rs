//! Storing what upstream says of a key, and remembering when it says nothing or that fails.

use std::sync::Arc;
use std::time::Instant;

use super::{Mirror, Trouble};
use crate::client::{self, Config, Update};
use crate::protocol::{Key, Metadata, Publish};
use crate::server::catalog::edits;
use crate::server::error::Result;
use crate::server::store::{Actor, Transaction};

/// Larger updates go to the disk one by one.
const SMALL_BYTES: usize = 16 << 10;
/// Stored in `config_tags`, so that it is still known after an offline restart.
pub(super) const BETA_LABEL: &str = "upstream-beta";

impl Mirror {
    /// Runs on the polling thread, which it holds back while the disk is behind.
    pub(super) fn receive(self: Arc<Self>, key: Key, update: Update) {
        self.note_account(if let Update::Failed(error) = &update { Some(error) } else { None });
        let config = match update {
            Update::Value(config) => Some(config),
            Update::Current if self.has_seen(&key) => return self.settle(&key, None),
            Update::Current | Update::Absent => None,
            // A mirror reads no failover files.
            Update::Unknown => return,
            Update::Failed(error) => {
                if !locks_out(&error) {
                    log::warn!("upstream does not give {key}: {error}");
                }
                return self.settle(&key, Some(error.to_string()));
            }
        };
        let is_small = config.as_ref().is_none_or(|config| config.content().len() <= SMALL_BYTES);
        let edit = self.copy(key.clone(), config.as_ref().map(publish_of));
        if is_small && self.in_flight.0.send(()).is_ok() {
            self.catalog.clone().submit(edit, move |result| {
                let _ = self.in_flight.1.try_recv();
                self.stored(&key, result);
            });
        } else {
            self.stored(&key, self.catalog.commit(edit));
        }
    }

    /// The edit that stores upstream's content, or that it has none.
    pub(super) fn copy(
        &self,
        key: Key,
        theirs: Option<Publish>,
    ) -> impl FnOnce(&mut Transaction) -> Result<()> + Send + use<> {
        let source = self.catalog.upstream().unwrap_or_default().into();
        move |tx| edits::copy(tx, key, theirs, &Actor { author: "upstream".into(), source })
    }

    fn stored(&self, key: &Key, result: Result<()>) {
        match result {
            Ok(()) => self.settle(key, None),
            Err(error) => self.break_off(key, error.to_string()),
        }
    }

    /// Leaves `key` to the next upkeep.
    pub(super) fn break_off(&self, key: &Key, cause: String) {
        if let Some(watched) = self.state().keys.get_mut(key) {
            watched.is_broken = true;
        }
        self.settle(key, Some(cause));
    }

    /// Notes whether `key` is current, and lets the gets that wait for it go on.
    fn settle(&self, key: &Key, cause: Option<String>) {
        if let Some(watched) = self.state().keys.get_mut(key) {
            match cause {
                Some(cause) => {
                    let since = watched.trouble.take().map_or_else(Instant::now, |old| old.since);
                    watched.trouble = Some(Box::new(Trouble { cause, since }));
                }
                None if watched.is_broken => {}
                None => (watched.trouble, watched.was_current) = (None, true),
            }
        }
        self.waits.end(key);
    }

    /// Takes any answer from upstream as a sign of whether it accepts the mirror's account.
    pub(super) fn note_account(&self, refusal: Option<&client::Error>) {
        let now = refusal.filter(|error| locks_out(error)).map(ToString::to_string);
        let before = std::mem::replace(&mut self.state().locked_out, now.clone());
        match (before, now) {
            (None, Some(cause)) => log::error!("upstream does not accept this mirror: {cause}"),
            (Some(_), None) => log::info!("upstream accepts this mirror again"),
            _ => {}
        }
    }
}

/// Whether the refusal is of the account as a whole, and not of one key.
fn locks_out(error: &client::Error) -> bool {
    match error {
        client::Error::Login { .. } => true,
        client::Error::Forbidden { .. } => !error.is_lack_of_permission(),
        _ => false,
    }
}

pub(super) fn publish_of(config: &Config) -> Publish {
    Publish::new(config.content()).metadata(Metadata {
        config_type: Some(config.declared_type()),
        config_tags: config.is_beta().then(|| BETA_LABEL.into()),
        encrypted_data_key: config.encrypted_data_key().map(String::from),
        ..Metadata::default()
    })
}
