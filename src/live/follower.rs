//! Decides which of a config's values become the live one.

use std::any::type_name;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use arc_swap::ArcSwap;
use serde::de::DeserializeOwned;

use super::Error;
use crate::client::{Client, Config, Source, Update};
use crate::locks::Unpoisoned;
use crate::{ConfigType, Key, Md5, format};

pub(super) struct Version<T> {
    /// Shared by versions that differ only in their source.
    pub value: Arc<T>,
    /// `None` for the fallback.
    pub config: Option<Config>,
}

impl<T> Clone for Version<T> {
    fn clone(&self) -> Self {
        Self { value: self.value.clone(), config: self.config.clone() }
    }
}

/// What the handles read.
pub(super) struct Slot<T> {
    pub version: ArcSwap<Version<T>>,
    /// Its lock is also held for each change of version, so that no waiter misses one.
    problem: Mutex<Option<Error>>,
    pub changed: Condvar,
}

impl<T> Slot<T> {
    pub fn new(first: Version<T>) -> Self {
        let (problem, changed) = Default::default();
        Self { version: ArcSwap::from_pointee(first), problem, changed }
    }

    pub fn problem(&self) -> MutexGuard<'_, Option<Error>> {
        self.problem.lock().unpoisoned()
    }

    fn set(&self, version: Version<T>) {
        let mut problem = self.problem();
        *problem = None;
        let replaced = self.version.swap(version.into());
        // Dropping a value runs the user's code, so the lock goes first.
        drop((problem, replaced));
        self.changed.notify_all();
    }
}

type Check<T> = Box<dyn FnMut(&T) -> Result<(), String> + Send>;
type Report = Box<dyn FnMut(&Error) + Send>;

/// The user's choices.
pub(super) struct Rules<T> {
    pub config_type: Option<ConfigType>,
    pub check: Check<T>,
    pub report: Report,
}

pub(super) struct Follower<T> {
    pub client: Client,
    pub key: Key,
    rules: Rules<T>,
    /// The state that the problem is about, which is not judged or reported a second time.
    refused: Option<Option<Md5>>,
    /// The last good value that was no override, or else the fallback.
    standby: Option<Version<T>>,
}

impl<T: DeserializeOwned> Follower<T> {
    pub fn new(client: Client, key: Key, rules: Rules<T>, fallback: Option<T>) -> Self {
        let standby = fallback.map(|value| Version { value: value.into(), config: None });
        Self { client, key, rules, refused: None, standby }
    }

    pub fn judge(&mut self, config: Config) -> Result<Version<T>, Error> {
        let config_type = self.rules.config_type.unwrap_or(config.config_type());
        let value = format::parse(config_type, config.content())
            .map_err(|error| Error::Syntax(self.key.clone(), error))?;
        (self.rules.check)(&value).map_err(|reason| Error::Rejected(self.key.clone(), reason))?;
        Ok(Version { value: Arc::new(value), config: Some(config) })
    }

    pub fn last_good(&mut self) -> Option<Version<T>> {
        let copy = self.client.last_good(&self.key, type_name::<T>());
        copy.and_then(|copy| self.judge(copy).ok()).or_else(|| self.standby.clone())
    }

    /// An operator's override is not kept, since it must end when its file is removed.
    fn keep(&mut self, version: Version<T>) {
        if let Some(config) = version.config.as_ref().filter(|c| c.source() != Source::Failover) {
            self.client.save_last_good(config, type_name::<T>());
            self.standby = Some(version);
        }
    }

    pub fn take(&mut self, slot: &Slot<T>, update: Update) {
        let current = slot.version.load_full();
        let held = current.config.as_ref();
        let new = match update {
            Update::Value(config) => Some(config),
            Update::Absent => None,
            Update::Current => return,
            Update::Unknown => {
                self.refused = None;
                return self.last_good().into_iter().for_each(|version| slot.set(version));
            }
            Update::Failed(error) => {
                self.refused = None;
                return self.report(slot, error.into());
            }
        };
        let (state, source) = (new.as_ref().map(Config::md5), new.as_ref().map(Config::source));
        let is_held = state.is_some() && state == held.map(Config::md5);
        let held_source = held.map(Config::source);
        let outcome = match new {
            _ if self.refused == Some(state) => return,
            // The watch starts from the snapshot of what the server has just sent.
            _ if is_held
                && (held_source, source) == (Some(Source::Server), Some(Source::Snapshot)) =>
            {
                return;
            }
            config if is_held => Ok(Version { value: current.value.clone(), config }),
            Some(config) => self.judge(config),
            None => Err(Error::NotFound(self.key.clone())),
        };
        self.refused = outcome.is_err().then_some(state);
        match outcome {
            Ok(version) => {
                slot.set(version.clone());
                self.keep(version);
            }
            Err(error) => {
                let override_ended = held_source == Some(Source::Failover) && source != held_source;
                if override_ended && let Some(version) = self.last_good() {
                    slot.set(version);
                }
                self.report(slot, error);
            }
        }
    }

    fn report(&mut self, slot: &Slot<T>, error: Error) {
        match &error {
            // The user's own reason may quote content.
            Error::Rejected(key, _) => {
                log::warn!("keeping the last good value: {key} failed its check")
            }
            error => log::warn!("keeping the last good value: {error}"),
        }
        *slot.problem() = Some(error.clone());
        (self.rules.report)(&error);
    }
}
